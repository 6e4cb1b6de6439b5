"""Fills a batch one design at a time, each chosen as if the earlier ones had been measured."""

import numpy as np
from scipy.spatial.distance import cdist

from distopt.arrays import Bools, Floats, Ints
from distopt.history import History
from distopt.surrogate.belief import Belief

RESOLUTION = 0.01
"""Designs that are out at one time differ by this share of some variable's range. Closer ones would
be the same experiment in most laboratories. Listed candidates need only be different."""
_CHUNK = 64
"""Ranked designs that are checked at first. One of them is nearly always new."""


class Batch:
    """The designs chosen so far, and the belief that takes them into account."""

    def __init__(self, history: History, belief: Belief) -> None:
        self._history, self._space = history, history.space
        self.prior = self._belief = belief
        self.levels: Ints = history.levels[:0]
        self._out = self._space.features(history.pending)
        self._assumed = len(self._out)
        self._gap = 0 if self._space.candidates_only else RESOLUTION * (1 - 1e-6)

    def __len__(self) -> int:
        return len(self.levels)

    @property
    def belief(self) -> Belief:
        if self._assumed < len(self._out):
            self._belief = self._belief.with_pending(self._out[self._assumed :])
            self._assumed = len(self._out)
        return self._belief

    def log_ei(self, levels: Ints) -> Floats:
        """Score designs as if those chosen so far had been measured."""
        return self.belief.log_ei(self._space.features_at(levels))

    def is_new(self, levels: Ints) -> Bools:
        """Tell which designs are not told, and stand apart from the pending and chosen ones."""
        new = self._history.is_new(levels)
        if len(self._out) and new.any():
            gaps = cdist(self._space.features_at(levels[new]), self._out, "chebyshev")
            new[new] = gaps.min(1) > self._gap
        return new

    def reserve(self, levels: Ints) -> None:
        """Count designs as pending that are chosen elsewhere."""
        self._out = np.vstack([self._out, self._space.features_at(levels)])

    def add_first(self, ranked: Ints) -> bool:
        """Add the first of `ranked` that is new, if any is."""
        start, size = 0, _CHUNK
        while len(part := ranked[start : start + size]):
            if (new := self.is_new(part)).any():
                self.reserve(first := part[[new.argmax()]])
                self.levels = np.vstack([self.levels, first])
                return True
            start, size = start + size, 4 * size
        return False

    def add_best(self, candidates: Ints) -> bool:
        """Add the new candidate with the greatest expected improvement, if any is new."""
        return self.add_first(candidates[np.argsort(-self.log_ei(candidates), kind="stable")])
