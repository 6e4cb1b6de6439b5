"""Start a private Ray that talks to nothing outside this machine, or join a cluster."""

import logging
import os
import secrets
import site
import socket
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, chdir, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray

from distopt.errors import DistoptError
from distopt.files import HOME_VARIABLE, REAL_HOME
from distopt.job import Plan
from distopt.runtime import ray_internals, shipping
from distopt.runtime.machine import Target, allotted_cpus, submitted_environment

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
    # A worker between two evaluations keeps its process, and the objective that it has imported.
    "RAY_idle_worker_killing_time_threshold_ms": "60000",
    **{f"{library}_NUM_THREADS": "1" for library in ("OMP", "MKL", "OPENBLAS")},
}
_QUIET: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
_LONGEST_TEMPORARY_PATH = 15
"""Ray's sockets lie 88 bytes deeper, and a socket's path is limited to 104 on macOS."""


@dataclass(frozen=True)
class Session:
    target: Target
    folder: Path
    """The job's folder as workers see it: absolute, or relative to `shipping.root()`."""
    scratch: Path
    dashboard: str | None = None


@contextmanager
def environment(values: Mapping[str, str]) -> Iterator[None]:
    """Set environment variables for the length of a `with` block."""
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values.keys() - before.keys():
            os.environ.pop(name, None)
        os.environ.update(before)


@contextmanager
def connect(target: Target, plan: Plan) -> Iterator[Session]:
    parent = tempfile.gettempdir()
    if os.name == "posix" and len(os.fsencode(parent)) > _LONGEST_TEMPORARY_PATH:
        parent = "/tmp"
    with ExitStack() as stack:
        made = tempfile.TemporaryDirectory(prefix="distopt", dir=parent, ignore_cleanup_errors=True)
        scratch, folder = Path(stack.enter_context(made)), plan.job.folder
        if target.connected:
            yield Session(target, folder, scratch)
            return
        stack.callback(ray.shutdown)
        if target.embedded:
            url = _start_private(scratch, target)
        else:
            folder, url = _join(str(target.address), plan, scratch)
            stack.enter_context(chdir(scratch))  # a submitted job's own folder may be replaced
        yield Session(target, folder, scratch, f"http://{url}" if url else None)


@contextmanager
def offline(scratch: Path | None) -> Iterator[None]:
    """Keep the Ray nodes started within on loopback. A head needs a `scratch` folder.

    A head asks the cloud providers' metadata addresses where it runs, even with usage statistics
    off, unless `~/ray_bootstrap_config.yaml` exists. So it gets a home folder that holds one.
    Its own files go there too, so that no other `ray.init()` on the machine finds and joins it.
    """
    values = dict(_OFFLINE)
    if scratch:
        (scratch / "ray_bootstrap_config.yaml").write_bytes(b"{}\n")
        values |= _token() | {
            HOME_VARIABLE: str(scratch),
            REAL_HOME: str(Path.home()),
            "PYTHONUSERBASE": site.getuserbase(),
            "RAY_TMPDIR": str(scratch),
        }
    with environment(values), ray_internals.on_loopback():
        yield


def _token() -> dict[str, str]:
    """Point Ray to the token in the real home folder, where `ray get-auth-token` looks."""
    given = os.environ.keys() & {"RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH"}
    if given or os.environ.get("RAY_AUTH_MODE", "").lower() == "disabled":
        return {}
    path = Path.home() / ".ray" / "auth_token"
    try:
        path.parent.mkdir(0o700, exist_ok=True)
        with suppress(FileExistsError):
            path.touch(0o600, exist_ok=False)
            path.write_bytes(secrets.token_hex(32).encode())
    except OSError as error:
        raise DistoptError(
            f"cannot write Ray's token to {path}: {error.strerror}. Set RAY_AUTH_TOKEN to a long "
            "random text instead."
        ) from error
    return {"RAY_AUTH_TOKEN_PATH": str(path)}


def _start_private(scratch: Path, target: Target) -> str | None:
    """Start Ray, and return its dashboard's address."""
    home = str(Path.home())
    with offline(scratch):
        try:
            context = ray.init(
                "local",
                num_cpus=target.cpus or allotted_cpus(),
                include_dashboard=target.dashboard,
                runtime_env={"env_vars": {HOME_VARIABLE: home}},
                **_QUIET,
            )
        except Exception as error:
            raise DistoptError(
                f"Ray did not start: {error} On a busy machine, try again with --no-dashboard."
            ) from error
    return context.dashboard_url if target.dashboard else None


def _join(address: str, plan: Plan, scratch: Path) -> tuple[Path, str | None]:
    given = submitted_environment()
    folder = plan.job.folder
    runtime_env: dict[str, Any] = {}
    if not given.get("py_modules") and not given.get("working_dir"):
        folder, runtime_env = shipping.stage(folder, plan.files, scratch / "shipped")
    elif folder.is_relative_to(shipping.root()):  # the submitted job brought the files along
        folder = folder.relative_to(shipping.root())
    try:
        with ray_internals.on_loopback() if _is_on_loopback(address) else nullcontext():
            return folder, ray.init(address, runtime_env=runtime_env, **_QUIET).dashboard_url
    except (OSError, OverflowError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        raise _unreachable(address, error) from None


def _is_on_loopback(address: str) -> bool:
    """Tell a cluster whose nodes have no other address. Fails at once if nothing answers."""
    host, _, port = address.rpartition(":")
    if not port.isdecimal():
        return False
    # Ray would keep trying for many minutes.
    socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
    return ray_internals.node_addresses(address) <= {"127.0.0.1"}


def _unreachable(address: str, error: Exception) -> DistoptError:
    return DistoptError(
        f"cannot join the Ray cluster at {address}: {error}. Run this on one of its nodes with "
        "the head's host:port, or use `distopt job submit`."
    )
