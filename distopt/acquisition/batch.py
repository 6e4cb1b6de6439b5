"""Fills a batch one design at a time, each chosen as if the earlier ones had been measured."""

import numpy as np

from distopt.arrays import Bools, Ints
from distopt.history import History, keys
from distopt.surrogate.belief import Belief


class Batch:
    """The designs chosen so far, and the belief that takes them into account."""

    def __init__(self, history: History, belief: Belief) -> None:
        self._history, self._space = history, history.space
        self.prior = self._belief = belief
        self._assumed = 0
        self.levels: Ints = history.levels[:0]

    def __len__(self) -> int:
        return len(self.levels)

    @property
    def belief(self) -> Belief:
        if self._assumed < len(self):
            self._belief = self._belief.with_pending(
                self._space.features_at(self.levels[self._assumed :])
            )
            self._assumed = len(self)
        return self._belief

    def is_new(self, levels: Ints) -> Bools:
        new = self._history.is_new(levels)
        chosen = set(keys(self.levels))
        return new & np.array([key not in chosen for key in keys(levels)], bool) if chosen else new

    def add(self, design: Ints) -> None:
        self.levels = np.vstack([self.levels, design])

    def add_first(self, ranked: Ints) -> bool:
        """Add the first of `ranked` that is new, if any is."""
        for part in (ranked[:64], ranked[64:]):
            if (new := self.is_new(part)).any():
                self.add(part[new.argmax()])
                return True
        return False

    def add_best(self, candidates: Ints) -> bool:
        """Add the new candidate with the greatest expected improvement, if any is new."""
        candidates = candidates[self.is_new(candidates)]
        if len(candidates):
            self.add(candidates[self.belief.log_ei(self._space.features_at(candidates)).argmax()])
        return len(candidates) > 0
