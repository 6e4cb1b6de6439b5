"""Evaluate a function or a command, always in a process and a folder of its own.

That is what lets limits be enforced, and tells a crash of the objective, which is a result, from
the loss of the machine under it, which is not.
"""

import json
import os
import re
import shutil
import signal
import sys
import time
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import distopt
from distopt.errors import DistoptError, InputError
from distopt.evaluation import capture, environment, outputs
from distopt.evaluation.outputs import Evaluation, EvaluationFailed
from distopt.evaluation.sandbox import Sandbox, borrowed
from distopt.evaluation.secrets import Secrets
from distopt.evaluation.supervisor import Message
from distopt.evaluation.workspace import Workspace
from distopt.files import copy_files

IMPORT_SECONDS = 600.0
"""How long a function's module may take to import; `timeout` is for an evaluation alone."""
_LOGGED_BYTES = 1 << 16
"""How much of an evaluation's output also goes to its worker's log."""
# A failure's text is a cell of the results, so it is kept short.
_LAST_LINES, _LAST_CHARACTERS, _REASON_CHARACTERS = 10, 500, 1000
_SHUTDOWN_SECONDS = 1.0
"""If a signal came because the node is shutting down, this process ends within this time."""
_SHELL_SIGNAL_OFFSET = 128
"""A shell reports death by a signal as this plus the signal's number."""
_SERVER = (
    "import sys; sys.path.append(sys.argv[1]); from distopt.evaluation.server import serve; serve()"
)


@dataclass(frozen=True)
class UserObjective:
    """Evaluates `function`, or else `command`. The fields are a job file's keys."""

    function: str | None = None
    command: Sequence[str] = ()
    cpus: float = 1.0
    gpus: float = 0.0
    timeout: float | None = None
    files: Sequence[str] = ()
    """What each evaluation's folder starts with, relative to the job's folder."""
    keep: Sequence[str] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    secrets: Sequence[str] = ()
    """Names of variables. Their values are read now, and travel with this object."""
    memory: int | None = None
    """In bytes."""
    copies: Path | None = None
    """Where `frozen` put the files."""
    id: str = field(default_factory=lambda: uuid.uuid4().hex, repr=False)
    """Copies of this object share a process. A new one imports the function afresh."""
    _secrets: Secrets = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        for pattern in self.keep:
            path = PurePosixPath(pattern)
            if not pattern or "\0" in pattern or path.is_absolute() or ".." in path.parts:
                raise InputError(
                    f"keep: {pattern!r} is not within the evaluation's folder. "
                    'Give a relative name or a wildcard, such as "OUTCAR" or "*.xyz".'
                )
        for name, value in self.env.items():
            if not re.fullmatch(r"[^=\0]+", name) or "\0" in value:
                raise InputError(f"env: {name!r} cannot be an environment variable. Correct it.")
            if name in self.secrets:
                raise InputError(f"{name} is under both `env` and `secrets`. Remove it from `env`.")
        object.__setattr__(self, "_secrets", Secrets(self.secrets))

    def frozen(self, folder: Path, scratch: Path) -> "UserObjective":
        """Copy the files under `scratch`, and return an objective that later edits do not reach."""
        try:
            copy_files(folder, self.files, copies := scratch / f"files-{self.id}")
        except OSError as error:
            raise _no_folder(error) from error
        return replace(self, copies=copies)

    def evaluate(self, design: dict[str, Any], folder: Path, number: int, trial: str) -> Evaluation:
        """Run one evaluation, on copies of the files in `folder`, the job's folder on this node.

        A fault of the objective is the result's `error`. Only a node that cannot give it a folder
        raises `DistoptError`.
        """
        folder = Path(os.path.abspath(folder))
        identity = {"DISTOPT_EVALUATION": str(number), "DISTOPT_TRIAL": trial}
        try:
            with borrowed((self.id, folder), partial(self._sandbox, folder)) as sandbox:
                workspace = sandbox.workspace
                workspace.fill()
                if self.function is not None and (failure := self._start_server(sandbox)):
                    return failure
                with workspace.named(f"evaluation-{number}-{uuid.uuid4().hex[:6]}"):
                    reply = self._run(sandbox, outputs.plain(design), folder, identity)
                    evaluation = self._collect(sandbox, reply, self.timeout)
                if self.function is not None and self.gpus:
                    sandbox.reusable = False  # the GPU's next evaluation may be another process's
                try:
                    workspace.clear()
                except OSError:
                    sandbox.reusable = False
                return evaluation
        except OSError as error:
            raise _no_folder(error) from error

    def check(self) -> None:
        """Raise `InputError` if the objective cannot be started from the current folder."""
        if os.name != "posix":
            raise InputError(
                "your own objective needs Linux or macOS. Submit the job to a cluster."
            )
        if self.function is None:
            if not shutil.which(self.command[0], path=environment.inherited(self.env)["PATH"]):
                raise InputError(
                    f"cannot run {self.command[0]!r}. Name a program on the PATH, or an executable "
                    "file as ./name."
                )
            return
        try:
            with borrowed(None, partial(self._sandbox, Path.cwd())) as sandbox:
                sandbox.reusable = False
                sandbox.workspace.fill()
                failure = self._start_server(sandbox)
        except OSError as error:
            raise _no_folder(error) from error
        if failure:
            raise InputError(f"{failure.error}. Correct `objective`, or the code it names.")

    def _sandbox(self, folder: Path) -> Sandbox:
        workspace = partial(Workspace, folder, self.files, copies=self.copies)
        sandbox = Sandbox(workspace, self.env.get("TMPDIR"))
        path = environment.inherited(self.env)["PATH"]
        named = [shutil.which(word, path=path) or word for word in self.command[:1]]
        scripts = [folder / name for name in (*self.files, *named, *self.command[1:])]
        sandbox.variables = environment.for_threads(
            self.cpus, self.env, self.command, scripts, sandbox.scratch / "bin"
        )
        return sandbox

    def _start_server(self, sandbox: Sandbox) -> Evaluation | None:
        """Have the function's process running, or return why it is not."""
        if sandbox.ask({}).get("running"):
            return None
        root = str(Path(distopt.__file__).parents[1])
        command = [sys.executable, "-P", "-u", "-c", _SERVER, root, str(self.function)]
        reply = self._start(sandbox, command, {}, IMPORT_SECONDS)
        if reply.get("answer") == {}:
            sandbox.workspace.include_imported()
            return None
        sandbox.reusable = False
        return self._collect(sandbox, reply, IMPORT_SECONDS)

    def _run(
        self, sandbox: Sandbox, design: dict[str, Any], job: Path, identity: dict[str, str]
    ) -> Message:
        here = sandbox.workspace.folder
        if self.function is not None:
            variables = identity | {"PWD": str(here)}
            message = {"design": design, "folder": str(here), "environment": variables}
            return sandbox.ask({"message": message, **self._limits(self.timeout)})
        sandbox.stdin.write_text(json.dumps(design) + "\n", "ascii")
        program, *arguments = self._secrets.fill(self.command)
        if os.sep in program and not os.path.exists(here / program):
            program = str(job / program)  # installed near the job, as in ../venv/bin
        return self._start(sandbox, [program, *arguments], identity, self.timeout)

    def _start(
        self, sandbox: Sandbox, command: list[str], identity: dict[str, str], timeout: float | None
    ) -> Message:
        here = str(sandbox.workspace.folder)
        variables = environment.inherited(self.env) | sandbox.variables | self._secrets.values
        start = {
            "command": command,
            "environment": variables | identity | {"PWD": here},
            "folder": here,
            "serves": self.function is not None,
        }
        return sandbox.ask({"start": start, **self._limits(timeout)})

    def _limits(self, timeout: float | None) -> Message:
        return {"timeout": timeout, "memory": self.memory, "cpus": self.cpus}

    def _collect(self, sandbox: Sandbox, reply: Message, timeout: float | None) -> Evaluation:
        """Gather all that the evaluation left, with the secrets masked before anything is cut."""
        secrets, found, error = self._secrets, {}, None
        try:
            found = secrets.mask(self._outputs(sandbox, reply, timeout))
        except EvaluationFailed as failure:
            error = outputs.plain(secrets.mask(str(failure)))[:_REASON_CHARACTERS]
        stdout, stderr = (capture.drain(path, secrets) for path in (sandbox.stdout, sandbox.stderr))
        if error is not None:
            error += _last_lines(stderr, ": ") + _last_lines(stdout, "\nits output ended: ")
            error = sandbox.workspace.explain(error)
        stderr += secrets.mask(
            reply.get("answer", {}).get("traceback", "").encode(errors="replace")
        )
        with suppress(OSError, UnicodeError):  # for the worker's log
            sys.stderr.write((stdout + stderr)[-_LOGGED_BYTES:].decode(errors="replace"))
        files, left_out = capture.kept(sandbox.workspace, self.keep, secrets)
        note = "".join(f"{name}: {reason}\n" for name, reason in left_out.items())
        capture.add(files, "stdout.txt", stdout)
        capture.add(files, "stderr.txt", stderr)
        capture.add(files, capture.NOTE, note.encode())
        return Evaluation(found, error, files, tuple(left_out))

    def _outputs(self, sandbox: Sandbox, reply: Message, timeout: float | None) -> dict[str, Any]:
        match reply:
            case {"answer": {"outputs": found}}:
                return dict(found)
            case {"code": 0} if self.function is None:
                return outputs.of_last_line(capture.tail(sandbox.stdout, outputs.MAX_LINE_BYTES))
            case {"answer": {"error": reason}}:
                pass
            case {"unstarted": cause}:
                reason = f"cannot run {(self.command or [sys.executable])[0]!r}: {cause}"
            case {"stopped": "timeout"}:
                reason = f"timed out: stopped at the time limit of {timeout:g} s"
            case {"stopped": "memory", "held": held}:
                reason = f"out of memory: it held {_mib(held)}, and `memory` is {_mib(self.memory)}"
            case {"stopped": "machine", "held": held, "total": total}:
                reason = f"out of memory: it held {_mib(held)} as the node's {_mib(total)} ran out"
            case _:
                reason = _exit_reason(reply["code"], reply["peak"])
        raise EvaluationFailed(reason)


def _exit_reason(code: int, peak: int) -> str:
    if -code in (signal.SIGKILL, signal.SIGTERM):
        time.sleep(_SHUTDOWN_SECONDS)  # A lost node is retried, and no failure of the design.
    how = f"exit code {code}" if code >= 0 else f"signal {-code} ({signal.strsignal(-code)})"
    if code in (-signal.SIGKILL, _SHELL_SIGNAL_OFFSET + signal.SIGKILL):
        how += f", as when the system runs out of memory; it held up to {_mib(peak)}"
    return f"ended with {how}"


def _last_lines(output: bytes, lead: str) -> str:
    text = output.rstrip()[-4 * _LAST_CHARACTERS :].decode(errors="replace").replace("\0", "")
    lines = "\n".join(text.splitlines()[-_LAST_LINES:])[-_LAST_CHARACTERS:].strip()
    return lead + lines if lines else ""


def _mib(size: int | None) -> str:
    return f"{(size or 0) / (1 << 20):,.0f} MiB"


def _no_folder(error: OSError) -> DistoptError:
    return DistoptError(
        f"cannot prepare a folder for an evaluation: {error}. Check that the job's files are in "
        "place, and that the temporary folder has room. TMPDIR under `env` chooses another."
    )
