"""The default method: a structured GP, searched on the lattice with changing boldness."""

import numpy as np

from distopt.acquisition.batch import Batch
from distopt.acquisition.cloud import cloud
from distopt.acquisition.evolution import evolve
from distopt.arrays import Floats, Ints
from distopt.history import Diagnostics, History
from distopt.methods.base import Context
from distopt.methods.modelled import Modelled
from distopt.methods.settings import AutoSettings
from distopt.randomness import Role, stream
from distopt.team import InlineTeam

_LEADERS = 16
_GENERATIONS = {"exploit": 6, "near": 1, "far": 4, "front": 12}
_DRAWS = {"far": 200, "front": 600}
_PATIENCE = 6
"""Evaluations without a better design after which "near" draws from a cloud."""


class Auto(Modelled):
    """Each design takes the next turn.

    "exploit" seeks the best predicted value. "near" seeks the greatest expected improvement within
    a few moves of the best design, and "far" seeks it anywhere. A Pareto front spans several
    basins, which those would miss, so there every turn is a longer "far".

    Where the model misleads, as in a rotated valley, its own best moves stop paying. "near" then
    lets it choose only among random steps, which shrink as the data grows.
    """

    def __init__(self, settings: AutoSettings, context: Context) -> None:
        super().__init__(settings.name, settings, context, InlineTeam())
        self._turns = ("front",) if context.goals.pareto else settings.turns

    def _fill(self, batch: Batch, history: History, n: int, diagnostics: Diagnostics) -> None:
        leaders = history.levels[batch.prior.ranking[:_LEADERS]]
        stalled = len(history) - batch.prior.ranking[0] > _PATIENCE
        with diagnostics.timing("search_s"):
            for number in range(len(history), len(history) + n):
                rng = stream(self._seed, Role.SEARCH, number)
                turn = self._turns[number % len(self._turns)]
                if stalled and turn == "near":
                    added = batch.add_best(cloud(self._space.lattice, leaders[0], number, rng))
                else:
                    added = batch.add_first(self._search(batch, leaders, turn, rng))
                if not added:  # all that it found is known
                    batch.add_first(self._search(batch, leaders, "far", rng))

    def _search(self, batch: Batch, leaders: Ints, turn: str, rng: np.random.Generator) -> Ints:
        def score(levels: Ints) -> Floats:
            features, belief = self._space.features_at(levels), batch.belief
            return -belief.loss(features) if turn == "exploit" else belief.log_ei(features)

        if turn in _DRAWS:
            leaders = np.vstack([leaders, self._space.sample(rng, _DRAWS[turn])])
        return evolve(score, self._space.lattice, leaders[0], leaders, _GENERATIONS[turn], rng)
