"""The time and peak memory of a function or a command, each in a process of its own."""

import multiprocessing
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from benchmarks.arena.harness import peak_mib

# A forked process finds these loaded, so that start-up is timed once and apart.
_LOADED = ["distopt.cli", "distopt.campaign.suggest", "distopt.methods.auto"]
_LOADED += ["distopt.methods.bo", "distopt.methods.dqn", "distopt.surrogate.forecast"]


@dataclass(frozen=True)
class Cost:
    seconds: float
    mib: float


def of_function(prepare: Callable[..., Callable[[], object]], *arguments: Any) -> Cost:
    """Return the CPU time of the function that `prepare(*arguments)` returns."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(_LOADED)
    with context.Pool(1) as pool:
        return pool.apply(_call, (prepare, *arguments))


def _call(prepare: Callable[..., Callable[[], object]], *arguments: Any) -> Cost:
    work = prepare(*arguments)
    began = time.process_time()
    work()
    return Cost(time.process_time() - began, peak_mib())


def of_command(folder: Path, *words: object, code: int = 0, cap: int | None = None) -> Cost:
    """Return the wall time of `distopt WORDS`, which must end with `code` within `cap` bytes."""

    def limit() -> None:
        if cap:
            resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))

    command, began = [sys.executable, "-m", "distopt", *map(str, words)], time.monotonic()
    with TemporaryFile("w+") as log:
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log, preexec_fn=limit)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.monotonic() - began, os.waitstatus_to_exitcode(status)
        log.seek(0)
        if process.returncode != code:
            sys.exit(f"{' '.join(command)} ended with {process.returncode}:\n{log.read()[-2000:]}")
    return Cost(seconds, usage.ru_maxrss / 1024)
