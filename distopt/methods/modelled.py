"""The round that all methods with a surrogate share: fit, choose, report."""

import math
from abc import ABC, abstractmethod

import numpy as np
from scipy.spatial.distance import cdist

from distopt.acquisition.batch import Batch
from distopt.arrays import Ints
from distopt.history import Diagnostics, History, distinct
from distopt.methods.base import Context, Proposal
from distopt.methods.initial import SpaceFilling
from distopt.randomness import Role, stream
from distopt.surrogate.belief import Belief
from distopt.surrogate.options import SurrogateOptions
from distopt.surrogate.surrogate import Surrogate
from distopt.team import Team

_BESIDE, _CHECKED = 0.01, 0.04
"""A check lies at least this far from its suspect, and is not needed if a design is this near."""


class Modelled(ABC):
    def __init__(self, name: str, options: SurrogateOptions, context: Context, team: Team) -> None:
        self._name, self._space, self._seed, self._team = name, context.space, context.seed, team
        coding = context.space.coding
        self._surrogate = team.hire(
            "surrogate", Surrogate, options, context.goals, coding, self._seed, context.cautious
        )
        self._space_filling = SpaceFilling(self._space, self._seed)

    def propose(self, history: History, n: int) -> Proposal:
        diagnostics, window = Diagnostics(self._name), history.window()
        with diagnostics.timing("fit_s"):
            pending = self._space.features(window.pending)
            self._published = self._surrogate.call(
                Surrogate.fit, window.features, window.y, pending
            )
            batch = Batch(history, self._team.get(self._published))
        belief = batch.prior
        levels = self._check(batch, window)
        if exploring := min(_exploring(belief, len(history), n), n - len(levels)):
            spread = self._space_filling.propose(history, exploring).levels
            levels = np.vstack([levels, spread[belief.permits(self._space.features_at(spread))]])
        if len(levels) < n:
            batch.reserve(levels)
            self._fill(batch, window, n - len(levels), diagnostics)
        levels = distinct(np.vstack([batch.levels, levels]))
        features, diagnostics.fallback = self._space.features_at(levels), belief.fallback
        if len(levels) == 0:
            return Proposal(levels, diagnostics)
        diagnostics.log_ei = float(belief.log_ei(features[:1])[0])
        diagnostics.ei = math.exp(diagnostics.log_ei)
        return Proposal(levels, diagnostics, belief.forecast(features))

    def _check(self, batch: Batch, history: History) -> Ints:
        """Return a design next to a result that seems too good to be true, if one needs it.

        The result may be a narrow peak, which its neighbour would confirm.
        """
        for row in batch.prior.unconfirmed:
            rng = stream(self._seed, Role.SURROGATE, len(history), 1)
            near = self._space.lattice.neighbours(history.levels[row], rng)
            near, suspect = near[batch.is_new(near)], history.features[[row]]
            distances = cdist(suspect, self._space.features_at(near))[0]
            distances[distances < _BESIDE] = np.inf
            known = np.vstack([history.features, self._space.features(history.pending)])
            nearest = cdist(suspect, np.delete(known, row, 0)).min()
            if nearest > max(distances.min(initial=np.inf) * (1 + 1e-9), _CHECKED):
                return near[[distances.argmin()]]
        return history.levels[:0]

    @abstractmethod
    def _fill(self, batch: Batch, history: History, n: int, diagnostics: Diagnostics) -> None:
        """Add up to `n` designs to the empty batch."""


def _exploring(belief: Belief, start: int, n: int) -> int:
    """Return how many of the `n` designs numbered from `start` should just fill the space."""
    if belief.flat:
        return n
    # A faint trend may lie under the noise, so the model keeps every third design.
    return sum(number % 3 > 0 for number in range(start, start + n)) if belief.only_noise else 0
