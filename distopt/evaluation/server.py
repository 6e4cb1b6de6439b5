"""The process that imports the user's function once, and then answers design after design."""

import ctypes
import os
import resource
import signal
import sys
import time
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

from distopt.errors import InputError
from distopt.evaluation import outputs, supervisor
from distopt.evaluation.supervisor import Message
from distopt.importing import load_object

# Of the grace period, what the function's own children get before it is unwound.
_CHILDREN_SHARE = 0.8


def serve() -> None:
    reference, descriptor = sys.argv[2], int(sys.argv[3])
    del sys.argv[1:]
    sys.path.insert(0, os.getcwd())
    os.set_inheritable(descriptor, False)
    signal.signal(signal.SIGTERM, _unwind)
    os.register_at_fork(after_in_child=_restore_sigterm)
    channel, libc = Connection(descriptor), ctypes.CDLL(None)

    def reply(answer: Message) -> None:
        libc.fflush(None)  # what compiled code printed belongs to this evaluation
        peak = supervisor.peak_bytes(resource.getrusage(resource.RUSAGE_SELF))
        supervisor.send(channel, {"answer": answer, "peak": peak})

    try:
        if not callable(function := load_object(reference)):
            raise InputError(f"{reference} is not a function")
    except InputError as error:
        reply({"error": str(error)})
        return
    reply({})
    while True:
        request = supervisor.receive(channel)
        os.chdir(request["folder"])
        os.environ.update(request["environment"])
        reply(_call(function, request["design"]))


def _call(function: Callable[[Any], Any], design: Any) -> Message:
    try:
        return {"outputs": outputs.of_value(function(design))}
    except outputs.EvaluationFailed as error:
        return {"error": str(error)}
    except Exception as error:
        cause = "out of memory: " if isinstance(error, MemoryError) else ""
        return {"error": cause + outputs.describe(error), "traceback": traceback.format_exc()}


def _unwind(number: int, frame: object) -> None:
    """Let the function's `finally` blocks run.

    Its children were signalled too, and go first: `subprocess.run` kills its child as it unwinds.
    """
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    deadline = time.monotonic() + _CHILDREN_SHARE * supervisor.GRACE_SECONDS
    while supervisor.living_descendants() and time.monotonic() < deadline:
        time.sleep(0.05)
    raise SystemExit(128 + number)


def _restore_sigterm() -> None:
    if signal.getsignal(signal.SIGTERM) is _unwind:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
