"""Decide where a sweep runs, without loading Ray."""

import json
import os
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from distopt.errors import InputError
from distopt.job import Plan
from distopt.store.folder import Location, is_uri

# Ray sets this for the entry point of a submitted job.
JOB_CONFIG = "RAY_JOB_CONFIG_JSON_ENV_VAR"
# A container's CPU time in each period, and the period, under cgroups 2 and 1.
_CPU_QUOTAS = (
    ["/sys/fs/cgroup/cpu.max"],
    ["/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "/sys/fs/cgroup/cpu/cpu.cfs_period_us"],
)


@dataclass(frozen=True)
class Target:
    """A cluster at `address`, one that this process is already `connected` to, or a private Ray."""

    address: str | None = None
    connected: bool = False
    cpus: int | None = None
    dashboard: bool = False

    @property
    def embedded(self) -> bool:
        return self.address is None and not self.connected


def choose(address: str | None, cpus: int | None, dashboard: bool) -> Target:
    """Join a cluster only when asked to: `RAY_ADDRESS` counts inside a submitted job alone."""
    if address is not None and "://" in address:
        raise InputError(
            f"--address takes the head's host:port, or 'auto'; found {address!r}. "
            "To use a cluster from outside it, run `distopt job submit`."
        )
    if address is None and JOB_CONFIG in os.environ:
        address = os.environ.get("RAY_ADDRESS", "auto")
    connected = "ray" in sys.modules and sys.modules["ray"].is_initialized()
    if not connected and address in (None, "local"):
        return Target(cpus=cpus, dashboard=dashboard)
    if cpus is not None:
        raise InputError("--cpus is for a run on this machine. A cluster has its own; remove it.")
    return Target(address, connected)


def submitted_environment() -> dict[str, Any]:
    """Return the runtime environment of the submitted job that this process is, if it is one."""
    return dict(json.loads(os.environ.get(JOB_CONFIG, "{}")).get("runtime_env") or {})


def check_lasting(out: Location) -> None:
    """Refuse a place for a submitted job's results that Ray would delete. The head is POSIX."""
    if not (is_uri(out) or os.fspath(out).startswith(("/", "~"))):
        raise InputError(
            f"--out {os.fspath(out)!r} is relative, and would land in a temporary folder on the "
            "cluster. Give an absolute folder on the head node, or a URI such as s3://bucket/results."
        )


def allotted_cpus() -> int:
    """Count the CPUs that the affinity mask, a container's quota and SLURM allow."""
    affinity = getattr(os, "sched_getaffinity", None)
    limits = [len(affinity(0)) if affinity else os.cpu_count() or 1]
    for files in _CPU_QUOTAS:
        with suppress(OSError, ValueError):  # No quota is "max", or negative.
            quota, period = map(int, b" ".join(Path(each).read_bytes() for each in files).split())
            if quota > 0:
                limits.append(quota // period)
    for name in ("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE"):
        if os.environ.get(name, "").isdecimal():
            limits.append(int(os.environ[name]))
    return max(1, min(limits))


def check_cpus(plan: Plan, cpus: int) -> None:
    for case in plan.cases.values():
        if case.user_objective and case.user_objective.cpus > cpus:
            raise InputError(
                f"{plan.job.where}: problem {case.record.name!r} needs "
                f"{case.user_objective.cpus:g} CPUs for an evaluation, and this run has {cpus}. "
                "Lower `cpus`, or submit the job to a cluster with larger nodes."
            )
