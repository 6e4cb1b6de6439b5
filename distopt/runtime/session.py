"""Start a private Ray that talks to nothing outside this machine, or join a cluster."""

import json
import logging
import os
import site
import socket
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch

import ray
from ray._private import ray_constants
from ray._private.authentication.authentication_token_setup import ensure_token_if_auth_enabled
from ray._private.utils import get_num_cpus

from distopt.errors import DistoptError
from distopt.job import Plan
from distopt.runtime import shipping
from distopt.runtime.machine import JOB_CONFIG, Target, allotted_cpus

_OFFLINE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
    # Despite its name it holds on Linux too: at 0, the node's address is 127.0.0.1.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    # Workers started ahead of time would lack our runtime environment, and never be used.
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
    # Workers keep the command's priority. At Ray's default, any busy program starves them.
    "RAY_worker_niceness": "0",
    **{f"{library}_NUM_THREADS": "1" for library in ("OMP", "MKL", "OPENBLAS")},
}
_QUIET: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}


@dataclass(frozen=True)
class Session:
    target: Target
    folder: Path
    """The job's folder as workers see it: absolute, or relative to where they start."""
    scratch: Path
    dashboard: str | None = None


def environment(values: Mapping[str, str]) -> Any:
    """Set environment variables for the length of a `with` block."""
    return patch.dict(os.environ, values)


@contextmanager
def connect(target: Target, plan: Plan) -> Iterator[Session]:
    # Ray's sockets go under this folder, and their paths are limited to about 100 bytes.
    parent = tempfile.gettempdir() if len(tempfile.gettempdir()) < 20 else "/tmp"
    with ExitStack() as stack:
        made = tempfile.TemporaryDirectory(prefix="distopt", dir=parent, ignore_cleanup_errors=True)
        scratch, folder = Path(stack.enter_context(made)), plan.job.folder
        if target.connected:
            yield Session(target, folder, scratch)
            return
        stack.callback(ray.shutdown)
        if target.embedded:
            url = start_private(scratch, target.cpus, target.dashboard)
        else:
            folder, url = _join(str(target.address), plan, scratch)
        yield Session(target, folder, scratch, f"http://{url}" if url else None)


def start_private(scratch: Path, cpus: int | None, dashboard: bool) -> str | None:
    """Start Ray on loopback, with files of its own, and return its dashboard's address.

    A head node asks the cloud providers' metadata addresses where it runs, even with usage
    statistics off, unless `~/ray_bootstrap_config.yaml` exists. So Ray's own processes get a home
    folder that holds one, and workers get the real one back.
    """
    home = Path.home()
    (scratch / "ray_bootstrap_config.yaml").write_text("{}\n")
    ensure_token_if_auth_enabled()  # in the real home, where `ray get-auth-token` looks
    (scratch / ".ray").symlink_to(home / ".ray")
    moved = {"HOME": str(scratch), "PYTHONUSERBASE": site.getuserbase()}
    with environment(_OFFLINE | moved), patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False):
        context = ray.init(
            "local",
            num_cpus=cpus or max(1, min(allotted_cpus(), int(get_num_cpus(True)))),
            include_dashboard=dashboard,
            runtime_env={"env_vars": {"HOME": str(home)}},
            _temp_dir=str(scratch),
            **_QUIET,
        )
    return context.dashboard_url if dashboard else None


def _join(address: str, plan: Plan, scratch: Path) -> tuple[Path, str | None]:
    host, _, port = address.rpartition(":")
    if port.isdecimal():
        try:  # Ray would keep trying for many minutes
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        except (OSError, OverflowError) as error:
            raise _unreachable(address, error) from None
    folder, shipped = shipping.stage(plan.job.folder, plan.files, scratch / "shipped")
    given = json.loads(os.environ.get(JOB_CONFIG, "{}")).get("runtime_env") or {}
    if "working_dir" in given:  # the submitted job brought its own, and we are in it
        folder = plan.job.folder
        folder = folder.relative_to(Path.cwd()) if folder.is_relative_to(Path.cwd()) else folder
    runtime_env = {key: value for key, value in shipped.items() if key not in given}
    try:
        return folder, ray.init(address, runtime_env=runtime_env, **_QUIET).dashboard_url
    except (ConnectionError, ValueError, RuntimeError) as error:
        raise _unreachable(address, error) from None


def _unreachable(address: str, error: Exception) -> DistoptError:
    return DistoptError(
        f"cannot join the Ray cluster at {address}: {error}. Run this on one of its nodes with "
        "the head's host:port, or use `distopt job submit`."
    )
