"""The round that all methods with a surrogate share: fit, choose, report."""

import copy
import math
from abc import ABC, abstractmethod

import numpy as np
from scipy.spatial.distance import cdist

from distopt.acquisition.batch import Batch
from distopt.acquisition.evolution import evolve
from distopt.arrays import Floats, Ints
from distopt.history import Diagnostics, History, distinct
from distopt.methods.base import Context, Proposal
from distopt.methods.initial import SpaceFilling
from distopt.randomness import Role, stream
from distopt.surrogate.belief import Belief
from distopt.surrogate.options import SurrogateOptions
from distopt.surrogate.surrogate import Knowledge, Surrogate
from distopt.team import Team

_BESIDE, _CHECKED = 0.01, 0.04
"""A check lies at least this far from its suspect, and is not needed if a design is this near."""
_CONTROLLED = range(3, 12)
"""The numbers, from 0, of the designs that may be a control."""
_CONTROL_DRAWS = 24
"""The control is the source's worst of so many random designs."""
_LEADS, _DRAWS, _GENERATIONS = 64, 512, 4
"""The search from the sources starts from so many of their best designs, and of random ones."""
_LED_EVERY, _LED_UNTIL = 4, 64
"""Once the method can search from the study's own results, one design in the first number
still comes from that search, until there are as many as the second."""


class Modelled(ABC):
    """A method that chooses on a surrogate. A subclass supplies the search, as `_fill`."""

    def __init__(self, name: str, options: SurrogateOptions, context: Context, team: Team) -> None:
        self._name, self._space, self._seed, self._team = name, context.space, context.seed, team
        coding = context.space.coding
        self._surrogate = team.hire(
            "surrogate", Surrogate, options, context.goals, coding, self._seed, context.cautious
        )
        self._space_filling = SpaceFilling(self._space, self._seed)

    def can_start(self, history: History) -> bool:
        """Say whether the sources let it choose designs before the initial ones are in."""
        knowledge = Knowledge.of(history.window())
        return bool(self._team.get(self._surrogate.call(Surrogate.can_start, knowledge)))

    def propose(self, history: History, n: int) -> Proposal:
        """Choose up to `n` designs from `history.space`."""
        diagnostics, window, self._space = Diagnostics(self._name), history.window(), history.space
        with diagnostics.timing("fit_s"):
            self._published = self._surrogate.call(Surrogate.fit, Knowledge.of(window))
            batch = Batch(history, self._team.get(self._published))
        belief = batch.prior
        levels = self._check(batch, window)
        if exploring := min(_exploring(belief, len(history), n), n - len(levels)):
            spread = self._space_filling.propose(history, exploring).levels
            levels = np.vstack([levels, spread[belief.permits(self._space.features_at(spread))]])
        if len(levels) < n:
            batch.reserve(levels)
            if belief.sourced:
                with diagnostics.timing("search_s"):
                    levels = np.vstack([self._lead(batch, window, n - len(levels)), levels])
                batch.levels = batch.levels[:0]
        if len(levels) < n and not belief.borrowed:
            window = copy.copy(window)
            window.y = belief.estimates  # for searches that read the results themselves
            self._fill(batch, window, n - len(levels), diagnostics)
        levels = distinct(np.vstack([batch.levels, levels]))
        features, diagnostics.fallback = self._space.features_at(levels), belief.fallback
        if len(levels) == 0:
            return Proposal(levels, diagnostics)
        diagnostics.log_ei = float(belief.log_ei(features[:1])[0])
        diagnostics.ei = math.exp(diagnostics.log_ei)
        return Proposal(levels, diagnostics, belief.forecast(features)[:, 0])

    def _lead(self, batch: Batch, history: History, n: int) -> Ints:
        """Choose those of the next `n` designs that start from the sources, not from results."""
        space, belief = self._space, batch.prior
        for number in range(len(history), len(history) + n):
            rng = stream(self._seed, Role.SURROGATE, number, 2)
            if number in _CONTROLLED and self._control(batch, history, rng):
                continue
            if not belief.borrowed and (number >= _LED_UNTIL or (number + 1) % _LED_EVERY):
                continue

            def score(levels: Ints) -> Floats:
                features, now = space.features_at(levels), batch.belief
                return now.log_ei(features) if now.has_incumbent else -now.loss(features)

            known = [space.nearest(space.coding.invert(belief.leads(_LEADS))), history.levels]
            starts = np.vstack([*known, space.sample(rng, _DRAWS)])
            starts = starts[np.argsort(-score(starts), kind="stable")]
            near = space.lattice.neighbours(starts[0], rng)
            batch.add_first(evolve(score, space.lattice, starts, near, _GENERATIONS, rng)[0])
        return batch.levels

    def _control(self, batch: Batch, history: History, rng: np.random.Generator) -> bool:
        """Add a design that the sources call poor, if all so far are ones that they call good.

        Results from a source's best designs alone cannot show whether it points the right way.
        """
        space, belief = self._space, batch.prior
        drawn = space.sample(rng, _CONTROL_DRAWS)
        losses = belief.source_loss(features := space.features_at(drawn))
        tried = np.vstack([history.levels, space.nearest(history.pending), batch.levels])
        if belief.source_loss(space.features_at(tried)).max(initial=-np.inf) >= np.median(losses):
            return False
        order = np.argsort(-losses, kind="stable")
        return batch.add_first(drawn[order[belief.permits(features[order])]])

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
