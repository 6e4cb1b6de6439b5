"""A cluster on a virtual clock: evaluations take no real time, and all else takes what it does."""

import heapq
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from distopt import Experiment


@dataclass(frozen=True, order=True)
class Span:
    """One evaluation's time in its slot."""

    finished: float
    started: float
    id: int


class VirtualCluster:
    """An `Evaluator` with a slot for whatever it is given.

    The CPU time that passes outside `evaluate` is added to the clock, and so is the wall time of
    `store`, which gets the experiments as they end.
    """

    def __init__(
        self,
        evaluate: Callable[[Experiment], Experiment],
        seconds: Callable[[int], float],
        store: Callable[[list[Experiment]], None] = lambda ended: None,
    ) -> None:
        self._evaluate, self._seconds, self._store = evaluate, seconds, store
        self._running: list[tuple[Span, Experiment]] = []
        self._left = time.process_time()
        self.clock = 0.0
        self.spans: list[Span] = []

    def _charge(self) -> None:
        self.clock += time.process_time() - self._left

    def start(self, experiments: Sequence[Experiment], round_: int) -> None:
        self._charge()
        for each in experiments:
            span = Span(self.clock + self._seconds(each.id), self.clock, each.id)
            heapq.heappush(self._running, (span, each))
        self._left = time.process_time()

    def wait(self) -> list[Experiment]:
        self._charge()
        self.clock, ended = max(self.clock, self._running[0][0].finished), []
        while self._running and self._running[0][0].finished <= self.clock:
            span, experiment = heapq.heappop(self._running)
            self.spans.append(span)
            ended.append(self._evaluate(experiment))
        began = time.perf_counter()
        self._store(ended)
        self.clock += time.perf_counter() - began
        self._left = time.process_time()
        return ended


def busy_share(started: np.ndarray, finished: np.ndarray, slots: int) -> float:
    """Return the share of slot time used, from when every slot has begun to the last start."""
    first, last = np.sort(started)[slots - 1], started.max()
    used = np.clip(finished, first, last) - np.clip(started, first, last)
    return float(used.sum() / (slots * (last - first)))
