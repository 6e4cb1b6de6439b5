"""The process that starts the user's program, holds it to its limits and cleans up after it.

It outlives a killed worker, which it learns of when its connection closes. It is run by its path
and imports nothing of distopt, so that it starts at once and stays small.

Each request is a JSON object, and gets one in reply:

    start     Run a program: its `command`, `environment`, `folder` and whether it `serves`.
    message   Pass this to the program that serves.
    neither   Reply with whether a program is `running`.

After the first two it waits, within the request's `timeout` and `memory`, for the program's
`answer`, its exit `code` or the limit at which it was `stopped`.
"""

import ctypes
import json
import math
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe, wait
from pathlib import Path
from typing import Any

import psutil

GRACE_SECONDS = 10.0
"""Between SIGTERM and SIGKILL."""
_MEMORY_GRACE_SECONDS = 1.0  # it may still be growing
# Just below the 95 % at which Ray starts to kill workers, whichever of them is to blame.
_FULL_SHARE = 0.94
_POLL_SECONDS = 0.05
_POLL_CPU_SHARE = 0.02
"""Memory is sampled less often if sampling would take more than this share of a CPU."""
_KILL_ROUNDS = 5
"""A process may fork between being listed and being killed, so the killing is repeated."""
_PR_SET_CHILD_SUBREAPER = 36
# A container's limit, its use and the prefix of its statistics, under cgroups 2 and 1.
_CGROUPS = (
    ("/sys/fs/cgroup", "memory.max", "memory.current", ""),
    ("/sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
)

Message = dict[str, Any]


def send(connection: Connection, message: Message) -> None:
    connection.send_bytes(json.dumps(message).encode())


def receive(connection: Connection) -> Message:
    return dict(json.loads(connection.recv_bytes()))


def peak_bytes(usage: Any) -> int:
    """Return the most that one process held, from its `struct rusage`."""
    return int(usage.ru_maxrss) * (1 if sys.platform == "darwin" else 1024)


def living_descendants() -> list[psutil.Process]:
    found = []
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


def remove(path: Path) -> None:
    """Delete a file or a tree, even one whose folders were made read-only."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    shutil.rmtree(path, ignore_errors=True)
    if path.exists():
        path.chmod(0o700)
        for each in path.iterdir():
            remove(each)
        path.rmdir()


def machine_memory() -> tuple[int, int]:
    """Return the bytes in use and in all, of the machine or of the container."""
    machine = psutil.virtual_memory()
    for root, limit, usage, prefix in _CGROUPS:
        with suppress(OSError, ValueError, KeyError):
            if (total := int(Path(root, limit).read_bytes())) < machine.total:
                stat = dict(
                    map(str.split, Path(root, "memory.stat").read_text("ascii").splitlines())
                )
                cache = int(stat[f"{prefix}inactive_file"]) + int(stat[f"{prefix}active_file"])
                return int(Path(root, usage).read_bytes()) - cache, total
    return machine.total - machine.available, machine.total


def _held_above(limit: float) -> int | None:
    """Return the resident bytes of all descendants, if they pass `limit`."""
    sizes = {}
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            sizes[process] = process.memory_info().rss
    if sum(sizes.values()) <= limit:
        return None
    for process in sizes:  # slower, but counts once the pages that processes share
        with suppress(psutil.AccessDenied, AttributeError):
            try:
                sizes[process] = process.memory_full_info().pss
            except psutil.NoSuchProcess:
                sizes[process] = 0
    return held if (held := sum(sizes.values())) > limit else None


def memory_fault(limit: int | None, cpus: float) -> Message | None:
    """Tell whether the program has passed its limit or, having none, is what fills the machine."""
    if limit:
        return {"stopped": "memory", "held": held} if (held := _held_above(limit)) else None
    used, total = machine_memory()
    if used > _FULL_SHARE * total:
        # Half its share by CPUs: whatever else runs here, some evaluation is then past it.
        share = min(1.0, cpus / (os.cpu_count() or 1)) * used / 2
        if held := _held_above(share):
            return {"stopped": "machine", "held": held, "total": total}
    return None


class _Supervisor:
    def __init__(self, client: Connection, scratch: Path) -> None:
        self._client, self._scratch = client, scratch
        self._program: subprocess.Popen[bytes] | None = None
        self._channel: Connection | None = None
        self._peak = 0
        self._told_to_end = False
        self._signals, wakeup = os.pipe()
        os.set_blocking(wakeup, False)
        signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda *_: setattr(self, "_told_to_end", True))
        signal.pthread_sigmask(signal.SIG_SETMASK, [])

    def serve(self) -> None:
        """Answer requests until the client has gone, or this process is told to end."""
        try:
            with suppress(EOFError, ConnectionError):
                send(self._client, {"pid": os.getpid()})
                while True:
                    if self._client in self._wait([self._client], None):
                        send(self._client, self._handle(receive(self._client)))
        finally:
            self._stop(GRACE_SECONDS)
            remove(self._scratch)

    def _handle(self, request: Message) -> Message:
        if "start" in request:
            self._stop(GRACE_SECONDS)
            try:
                self._start(**request["start"])
            except (OSError, ValueError) as error:
                return {"unstarted": getattr(error, "strerror", None) or str(error)}
        elif "message" in request and self._channel:
            with suppress(OSError):  # the wait for an answer finds out why
                send(self._channel, request["message"])
        else:
            return {"running": self._program is not None and self._program.returncode is None}
        reply = self._watch(request["timeout"], request["memory"], request["cpus"])
        if "answer" not in reply:
            self._stop(_MEMORY_GRACE_SECONDS if "held" in reply else GRACE_SECONDS)
        return reply

    def _start(
        self, command: list[str], environment: dict[str, str], folder: str, serves: bool
    ) -> None:
        self._channel, theirs = Pipe() if serves else (None, None)
        descriptors = [theirs.fileno()] if theirs else []
        with (
            open(os.devnull if serves else self._scratch / "stdin", "rb") as stdin,
            open(self._scratch / "stdout", "ab") as stdout,
            open(self._scratch / "stderr", "ab") as stderr,
        ):
            self._program = subprocess.Popen(
                [*command, *map(str, descriptors)],
                env=environment,
                cwd=folder,
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                pass_fds=descriptors,
                process_group=0,
            )

    def _watch(self, timeout: float | None, memory: int | None, cpus: float) -> Message:
        assert self._program is not None
        now = time.monotonic()
        deadline, due = now + (timeout or math.inf), now + _POLL_SECONDS
        channels = [self._channel] if self._channel else []
        reply: Message = {}
        while not reply:
            ready = self._wait([self._client, *channels], min(deadline, due) - now)
            now = time.monotonic()
            if self._client in ready:  # it sends nothing while it waits, so it has gone
                raise EOFError
            if channels and channels[0] in ready:
                try:
                    reply = receive(channels[0])
                except (EOFError, OSError):
                    channels = []
            elif self._program.returncode is not None:
                reply = {"code": self._program.returncode, "peak": self._peak}
            elif now >= deadline:
                return {"stopped": "timeout"}
            elif now >= due:
                began = time.process_time()
                if fault := memory_fault(memory, cpus):
                    return fault
                due = now + max(_POLL_SECONDS, (time.process_time() - began) / _POLL_CPU_SHARE)
        if memory and reply["peak"] > memory:  # between two looks
            return {"stopped": "memory", "held": reply["peak"]}
        return reply

    def _wait(self, connections: list[Connection], seconds: float | None) -> list[Any]:
        """Return the connections that can be read, as soon as one can or a child has ended."""
        ready = wait([*connections, self._signals], seconds)
        if self._signals in ready:
            os.read(self._signals, 4096)
            self._reap()
        if self._told_to_end:
            raise EOFError
        return ready

    def _reap(self) -> bool:
        """Collect the children that have ended, and tell whether any is left."""
        with suppress(ChildProcessError):
            while (ended := os.wait4(-1, os.WNOHANG))[0]:
                if self._program and ended[0] == self._program.pid:
                    self._program.returncode = os.waitstatus_to_exitcode(ended[1])
                    self._peak = peak_bytes(ended[2])
            return True
        return False

    def _stop(self, grace: float) -> None:
        """End the program and all that it started. What they start to clean up is let run."""
        if self._program is None:
            return
        for numbers in ((signal.SIGTERM, signal.SIGCONT), *[(signal.SIGKILL,)] * _KILL_ROUNDS):
            if not self._reap():
                break
            for process in living_descendants():
                for number in numbers:
                    with suppress(psutil.Error):
                        process.send_signal(number)
            deadline, grace = time.monotonic() + grace, 1.0
            while self._reap() and (left := deadline - time.monotonic()) > 0:
                if wait([self._signals], left):
                    os.read(self._signals, 4096)
        if sys.platform != "linux":  # orphans are not ours there, but most stay in the group
            with suppress(OSError):
                os.killpg(self._program.pid, signal.SIGKILL)
        self._program = self._channel = None


def _main(descriptor: str, scratch: str) -> None:
    # A Ray worker that exits kills its own children and its process group. So this forks: the
    # parent is the one killed, and until then keeps the program within the worker's process tree.
    if os.fork():
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        os.close(int(descriptor))
        with suppress(ChildProcessError):
            os.wait()
        os._exit(0)
    os.setsid()
    if sys.platform == "linux":  # orphans become our children, so none escapes
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    _Supervisor(Connection(int(descriptor)), Path(scratch)).serve()
    os._exit(0)


if __name__ == "__main__":
    _main(*sys.argv[1:])
