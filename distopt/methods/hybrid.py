"""One method, then another."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from distopt.history import History
from distopt.methods.base import Method, Proposal, WarmStarting
from distopt.threads import single_threaded


class Hybrid:
    """The first method chooses designs up to number `switch`; the second goes on from its data."""

    def __init__(self, first: Method, build_second: Callable[[], Method], switch: int) -> None:
        self._first, self._build_second, self._switch = first, build_second, switch

    @cached_property
    def _second(self) -> Method:
        """Built at the switch, since it takes over the team's roles from the first."""
        return self._build_second()

    def _propose_late(self, history: History, n: int) -> Proposal:
        second = self._second
        with single_threaded():  # Again, since building it may have loaded SciPy's BLAS.
            return second.propose(history, n)

    def can_start(self, history: History) -> bool:
        due = self._first if len(history) < self._switch else self._second
        return isinstance(due, WarmStarting) and due.can_start(history)

    def propose(self, history: History, n: int) -> Proposal:
        before = self._switch - len(history)
        if before <= 0:
            return self._propose_late(history, n)
        early = self._first.propose(history, min(n, before))
        if n <= before:
            return early
        reserved = history.reserve(history.space.values(early.levels), early.levels)
        try:
            late = self._propose_late(history, n - before)
        finally:
            history.withdraw(reserved)
        return Proposal(np.vstack([early.levels, late.levels]), late.diagnostics)
