"""A supervisor and a workspace, which serve one objective's evaluations in turn."""

import atexit
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from pathlib import Path

import psutil

from distopt.evaluation import supervisor
from distopt.evaluation.supervisor import Message
from distopt.evaluation.workspace import Workspace

_KEPT_OBJECTIVES = 4


class Sandbox:
    """Everything that it started is ended, and its files removed, however this process ends."""

    def __init__(self, make_workspace: Callable[[Path], Workspace], parent: str | None) -> None:
        self.scratch = Path(tempfile.mkdtemp(prefix="distopt-", dir=parent)).resolve()
        self.stdin, self.stdout, self.stderr = (
            self.scratch / name for name in ("stdin", "stdout", "stderr")
        )
        self.stdout.touch()
        self.stderr.touch()
        self.workspace = make_workspace(self.scratch)
        self.variables: dict[str, str] = {}
        """Those of the environment that depend on the job's files."""
        self.reusable = True
        self._socket, theirs = socket.socketpair()
        self._socket.setblocking(True)
        self._channel = Connection(os.dup(self._socket.fileno()))
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", supervisor.__file__, str(theirs.fileno()), self.scratch],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                cwd="/",
            )
        self._pid = supervisor.receive(self._channel)["pid"]

    def ask(self, request: Message) -> Message:
        """Return the supervisor's reply. Its module describes both."""
        try:
            supervisor.send(self._channel, request)
            return supervisor.receive(self._channel)
        except (EOFError, OSError):
            self.reusable = False
            for pid in psutil.pids():
                with suppress(OSError):
                    if os.getsid(pid) == self._pid:
                        os.kill(pid, signal.SIGKILL)
            return {"code": -signal.SIGKILL, "peak": 0}

    def is_alive(self) -> bool:
        return not self._channel.poll()

    def close(self) -> None:
        """Wait until all has ended."""
        with self._socket, self._channel, suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)
            while self._socket.recv(1 << 16):
                pass
            supervisor.remove(self.scratch)  # in case the supervisor was killed
        self._process.wait()


_idle: dict[Hashable, list[Sandbox]] = {}
_lock = threading.Lock()


@contextmanager
def borrowed(key: Hashable, make: Callable[[], Sandbox]) -> Iterator[Sandbox]:
    """Lend a sandbox that was made under `key`, or else a new one."""
    with _lock:
        sandbox = _idle[key].pop() if _idle.get(key) else None
    if sandbox and not sandbox.is_alive():
        sandbox.close()
        sandbox = None
    sandbox = sandbox or make()
    try:
        yield sandbox
    except BaseException:
        sandbox.close()
        raise
    if not sandbox.reusable:
        sandbox.close()
        return
    with _lock:
        _idle[key] = [*_idle.pop(key, []), sandbox]
    close_idle(keep=_KEPT_OBJECTIVES)


@atexit.register
def close_idle(keep: int = 0) -> None:
    """Close the idle sandboxes of all but the latest `keep` objectives."""
    with _lock:
        stale = [_idle.pop(key) for key in list(_idle)[: max(0, len(_idle) - keep)]]
    for sandboxes in stale:
        for sandbox in sandboxes:
            sandbox.close()
