"""One thread for the numerical libraries.

Our matrices are too small for more threads to pay, and the thread count changes the order of
sums, and with it the designs that a seed gives.
"""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from typing import Any

from threadpoolctl import ThreadpoolController


@contextmanager
def single_threaded() -> Iterator[None]:
    """Hold the libraries loaded so far to one thread, then give the caller's settings back."""
    with ExitStack() as stack:
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
        stack.enter_context(_controller("scipy.linalg" in sys.modules).limit(limits=1))
        yield


@lru_cache(maxsize=1)
def _controller(with_scipy: bool) -> Any:
    """Find the BLAS libraries, which is slow; SciPy brings one more than NumPy."""
    return ThreadpoolController().select(user_api="blas")
