"""The searches between which `auto` shares its designs."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from distopt.acquisition.batch import Batch
from distopt.acquisition.evolution import evolve
from distopt.acquisition.trust_region import Directions, TrustRegion
from distopt.arrays import Floats, Ints
from distopt.history import History

_LEADERS = 16
_MOST_DIMENSIONS = 64
"""Beyond this, the local model would hold too few results for each dimension."""
_START = 3
"""The local search waits for this many results for each dimension."""


class Situation:
    """One round, as every turn sees it."""

    def __init__(self, history: History, batch: Batch) -> None:
        self.history, self.batch = history, batch
        self.leaders: Ints = history.levels[batch.prior.ranking[:_LEADERS]]

    @cached_property
    def losses(self) -> Floats:
        """Each told design's measured figure of merit, smaller being better; NaN if unusable."""
        goals, y = self.history.goals, self.history.y
        losses = goals.losses(y) @ goals.factors(y)
        return np.where(self.history.failed | self.batch.prior.suspect, np.nan, losses)

    @cached_property
    def merits(self) -> Floats:
        """The losses, but infinite for a design that cannot be the best."""
        history = self.history
        barred = np.isnan(self.losses) | (history.goals.shortfall(history.y) > 0)
        return np.where(barred, np.inf, self.losses)


class Turn(Protocol):
    def add(self, situation: Situation, rng: np.random.Generator) -> bool:
        """Add one design to the batch, or return False to pass."""


@dataclass(frozen=True)
class Evolution:
    """Evolves the best designs, and `draws` random ones, on the model of the whole space."""

    generations: int
    draws: int = 0
    greedy: bool = False
    """Seek the best predicted value, and not the greatest expected improvement."""

    def add(self, situation: Situation, rng: np.random.Generator) -> bool:
        batch, space, starts = situation.batch, situation.history.space, situation.leaders

        def score(levels: Ints) -> Floats:
            features = space.features_at(levels)
            return -batch.belief.loss(features) if self.greedy else batch.belief.log_ei(features)

        if self.draws:
            starts = np.vstack([starts, space.sample(rng, self.draws)])
        return batch.add_first(
            evolve(score, space.lattice, starts[0], starts, self.generations, rng)
        )


@dataclass(frozen=True)
class Exhaustive:
    """Takes the greatest expected improvement among all of a few designs."""

    designs: Ints

    def add(self, situation: Situation, rng: np.random.Generator) -> bool:
        return situation.batch.add_best(self.designs)


class Local:
    """Refines the best measured design in a trust region. It passes while results are too few."""

    def __init__(self, free: Directions) -> None:
        self._free = free
        self._region: TrustRegion | None = None
        self._situation: Situation | None = None
        self._ready = False

    def add(self, situation: Situation, rng: np.random.Generator) -> bool:
        history, free = situation.history, self._free
        if not 0 < free.size <= min(_MOST_DIMENSIONS, len(history.x) / _START):
            return False
        region = self._region = self._region or TrustRegion(free, history)
        try:
            if situation is not self._situation:
                self._situation, best = situation, int(situation.merits.argmin())
                feasible = bool(np.isfinite(situation.merits[best]))
                self._ready = feasible and region.fit(history, situation.losses, best)
            self._ready = self._ready and region.add(situation.batch, rng)
        except np.linalg.LinAlgError:  # The next round starts again from the priors.
            self._region, self._ready = None, False
        return self._ready
