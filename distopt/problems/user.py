"""The user's own objective: a Python function or a command, always run in a process of its own.

That is what lets a time limit be enforced, and tells a crash of the objective, which is a result,
from the loss of the machine under it, which is not.
"""

import atexit
import json
import math
import os
import shutil
import signal
import subprocess
import sys
import time
import traceback
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any, ClassVar

from distopt.errors import DistoptError, InputError
from distopt.settings import load_object
from distopt.space import Design

IMPORT_SECONDS = 600.0
_KEPT_SERVERS = 4
_TAIL_BYTES = 1 << 16
_MESSAGE_CHARACTERS = 500

# Leads a process group, and kills it when its input closes: that is, however its parent ends.
_WARDEN = "import os; os.read(0, 1); os.killpg(0, 9)"
_SERVER = (
    "import sys; sys.path.append(sys.argv[1]); from distopt.problems.user import serve; serve()"
)


class EvaluationFailed(DistoptError):
    """The objective gave no usable value for one design."""


@dataclass(frozen=True)
class UserObjective:
    """Evaluates `function`, or else `command`, in the current folder."""

    function: str | None = None
    command: tuple[str, ...] = ()
    cpus: float = 1.0
    gpus: float = 0.0
    timeout: float | None = None
    id: str = field(default_factory=lambda: uuid.uuid4().hex, repr=False)
    """Copies of this object share a process. A new one imports the function afresh."""

    def __call__(self, design: Design) -> float:
        """Return a finite value, or raise `EvaluationFailed` with the reason."""
        if self.function is None:
            return self._run_command(design)
        server = _Server.get(self.id, self.function, self._environment())
        try:
            return server.ask(design, self.timeout)
        finally:
            if self.gpus:  # the next evaluation on this GPU may be another process's
                server.close()

    def check(self) -> None:
        """Raise `InputError` if the objective cannot be started here. Evaluates nothing."""
        if self.function is not None:
            try:
                _Server(self.function, self._environment()).close()
            except EvaluationFailed as error:
                raise InputError(f"{error}. Correct `objective`, or the code it names.") from None
        elif not shutil.which(self.command[0], path=self._environment()["PATH"]):
            raise InputError(
                f"cannot run {self.command[0]!r}. Name a program on the PATH, or an executable "
                "file as ./name."
            )

    def _environment(self) -> dict[str, str]:
        threads = str(max(1, int(self.cpus)))
        return {
            **os.environ,
            **{f"{library}_NUM_THREADS": threads for library in ("OMP", "MKL", "OPENBLAS")},
            # "python" is then the one that runs distopt, whether or not its venv is activated.
            "PATH": os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()]),
        }

    def _run_command(self, design: Design) -> float:
        with TemporaryFile() as request, TemporaryFile() as output:
            request.write(json.dumps(design).encode() + b"\n")
            request.seek(0)
            child = _Child(self.command, self._environment(), stdin=request, stdout=output)
            try:
                if child.process.wait(self.timeout) != 0:
                    raise child.obituary()
            except subprocess.TimeoutExpired:
                raise _too_slow(self.timeout) from None
            finally:
                child.close()
            last = _drain(output).strip().rpartition("\n")[2]
        try:
            answer = json.loads(last) if last.startswith("{") else {"value": float(last)}
            return _finite(answer["value"])
        except (ValueError, KeyError):
            raise EvaluationFailed(
                f'its last line must be a number or {{"value": number}}; found {last!r:.200}'
            ) from None


class _Child:
    """A process whose descendants all end with `close`, or with this process."""

    def __init__(self, command: Sequence[str], environment: dict[str, str], **files: Any) -> None:
        self._warden = subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _WARDEN], stdin=subprocess.PIPE, process_group=0
        )
        self.log = TemporaryFile("a+b")  # noqa: SIM115
        try:
            self.process = subprocess.Popen(
                command,
                env=environment,
                process_group=self._warden.pid,
                stderr=self.log,
                **{"stdin": subprocess.DEVNULL, "stdout": self.log, **files},
            )
        except OSError as error:
            self._warden.communicate()
            self.log.close()
            raise EvaluationFailed(f"cannot run {command[0]!r}: {error.strerror}") from None

    def obituary(self) -> EvaluationFailed:
        """Say how the process ended, with its last words."""
        code = self.process.wait()
        if -code in (signal.SIGKILL, signal.SIGTERM):
            # If the whole node is being shut down, go with it rather than blame the design.
            time.sleep(1)
        how = f"exit code {code}" if code >= 0 else f"signal {-code} ({signal.strsignal(-code)})"
        words = _drain(self.log).strip()[-_MESSAGE_CHARACTERS:]
        return EvaluationFailed(f"ended with {how}" + (f": {words}" if words else ""))

    def close(self) -> None:
        if self.log.closed:
            return
        self.process.kill()
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._warden.pid, signal.SIGKILL)
        self._warden.communicate()
        self.process.wait()
        _drain(self.log)
        self.log.close()


class _Server:
    """A process that imports the function once, and then answers one design after another."""

    _running: ClassVar[dict[str, "_Server"]] = {}

    @classmethod
    def get(cls, id: str, function: str, environment: dict[str, str]) -> "_Server":
        server = cls._running.pop(id, None)
        if server and server.ended:
            server.close()
            server = None
        cls.dismiss(keep=_KEPT_SERVERS - 1)
        cls._running[id] = server or cls(function, environment)
        return cls._running[id]

    @classmethod
    def dismiss(cls, keep: int = 0) -> None:
        """End all but the most recently used."""
        while len(cls._running) > keep:
            cls._running.pop(next(iter(cls._running))).close()

    def __init__(self, function: str, environment: dict[str, str]) -> None:
        self._line, theirs = Pipe()
        with theirs:
            root, descriptor = str(Path(__file__).parents[2]), theirs.fileno()
            command = [sys.executable, "-u", "-c", _SERVER, root, function, str(descriptor)]
            self._child = _Child(command, environment, pass_fds=[descriptor])
        if "error" in (greeting := self._answer(IMPORT_SECONDS)):
            self.close()
            raise EvaluationFailed(greeting["error"])

    @property
    def ended(self) -> bool:
        return self._child.process.poll() is not None

    def ask(self, design: Design, timeout: float | None) -> float:
        with suppress(OSError):  # the wait for an answer finds out why
            self._line.send_bytes(json.dumps(design).encode())
        answer = self._answer(timeout)
        if "error" in answer:
            raise EvaluationFailed(answer["error"])
        return float(answer["value"])

    def _answer(self, timeout: float | None) -> Any:
        deadline = time.monotonic() + (timeout or math.inf)
        try:
            # Its own children may hold the pipe open, so the process is watched as well.
            while not self._line.poll(min(0.2, max(deadline - time.monotonic(), 0))):
                if self.ended:
                    raise EOFError
                if time.monotonic() >= deadline:
                    raise _too_slow(timeout)
            answer = json.loads(self._line.recv_bytes())
        except BaseException as error:
            died = isinstance(error, EOFError | OSError)
            if died:
                with suppress(subprocess.TimeoutExpired):
                    self._child.process.wait(5)
                self._child.process.kill()
            reason = self._child.obituary() if died else error
            self.close()
            raise reason from None
        _drain(self._child.log)
        return answer

    def close(self) -> None:
        self._child.close()
        self._line.close()


atexit.register(_Server.dismiss)


def serve() -> None:
    """The main program of a `_Server`."""
    reference, descriptor = sys.argv[2], int(sys.argv[3])
    del sys.argv[1:]
    os.set_inheritable(descriptor, False)
    line = Connection(descriptor)
    try:
        if not callable(function := load_object(reference)):
            raise InputError(f"{reference} is not a function")
    except InputError as error:
        line.send_bytes(json.dumps({"error": str(error)}).encode())
        return
    answer: dict[str, Any] = {}
    while True:
        line.send_bytes(json.dumps(answer).encode())
        design = json.loads(line.recv_bytes())
        try:
            answer = {"value": _finite(function(design))}
        except EvaluationFailed as error:
            answer = {"error": str(error)}
        except Exception as error:
            traceback.print_exc()
            answer = {"error": describe(error)[: 2 * _MESSAGE_CHARACTERS]}


def describe(error: BaseException) -> str:
    """Name an exception, and the line that raised it."""
    if isinstance(error, DistoptError):
        return str(error)
    frames = traceback.extract_tb(error.__traceback__)
    place = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
    text = f"{type(error).__name__}: {error}{place}"
    return text.encode(errors="replace").decode()


def _finite(value: Any) -> float:
    with suppress(TypeError, ValueError, OverflowError):
        if not isinstance(value, str) and math.isfinite(number := float(value)):
            return number
    raise EvaluationFailed(f"returned {value!r:.200}, not a finite number")


def _too_slow(timeout: float | None) -> EvaluationFailed:
    return EvaluationFailed(f"timed out: stopped at the time limit of {timeout:g} s")


def _drain(file: IO[bytes]) -> str:
    """Empty a file of output, and return its end, which is also copied to our own log."""
    file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES))
    text = file.read().decode(errors="replace")
    file.truncate(0)
    sys.stderr.write(text)
    return text
