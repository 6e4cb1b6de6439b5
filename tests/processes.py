"""Helpers for tests that start, watch and end real processes."""

import os
import socket
import subprocess
import sys
import time
from contextlib import suppress

import psutil

from distopt.store import load, read_table


def start(*words, **environment):
    """Start `distopt` as a user would, with its output and errors in one pipe."""
    return subprocess.Popen(
        [sys.executable, "-m", "distopt", *map(str, words)],
        env={**os.environ, **environment},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    )


def finish(process, code=0):
    try:
        output, _ = process.communicate(timeout=400)
    finally:
        process.kill()
    assert process.returncode == code, output
    return output


def wait_for(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "the awaited condition never came"
        time.sleep(0.05)
    return found


def alive(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def descendants(pid):
    return psutil.Process(pid).children(recursive=True)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def stored(folder):
    begun = (folder / "manifest.json").exists()
    return begun and read_table(folder, "evaluations", ["evaluation"]).num_rows


def designs_and_values(folder, problem, method, seed):
    table = load(folder).evaluations.sort_by("evaluation").to_pylist()
    wanted = (problem, method, seed)
    return [(r["x"], r["value"]) for r in table if (r["problem"], r["method"], r["seed"]) == wanted]


def as_studied(study):
    """What `designs_and_values` should give for a study run in this process."""
    return list(zip(study.history.x.tolist(), study.history.y[:, 0].tolist(), strict=True))
