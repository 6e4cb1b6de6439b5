"""The default method: a structured GP, searched on the lattice with changing boldness."""

import numpy as np

from distopt.acquisition.batch import Batch
from distopt.acquisition.evolution import evolve
from distopt.arrays import Floats, Ints
from distopt.history import Diagnostics, History
from distopt.methods.base import Context
from distopt.methods.modelled import Modelled
from distopt.methods.settings import AutoSettings
from distopt.randomness import Role, stream
from distopt.team import InlineTeam


class Auto(Modelled):
    def __init__(self, settings: AutoSettings, context: Context) -> None:
        super().__init__(settings.name, settings, context, InlineTeam())
        self._settings = settings

    def _fill(self, batch: Batch, history: History, n: int, diagnostics: Diagnostics) -> None:
        leaders = history.levels[batch.prior.ranking[:16]]
        with diagnostics.timing("search_s"):
            for number in range(len(history), len(history) + n):
                found = self._search(batch, leaders, number)
                batch.add(found[batch.is_new(found)][:1])

    def _search(self, batch: Batch, leaders: Ints, number: int) -> Ints:
        rng, turns = stream(self._seed, Role.SEARCH, number), self._settings.turns
        spread, generations, random = turns[number % len(turns)]

        def score(levels: Ints) -> Floats:
            features = batch.features(levels)
            return (
                batch.belief.promise(features, spread) if spread else -batch.belief.loss(features)
            )

        others = np.vstack([leaders, self._space.sample(rng, random)]) if random else leaders
        return evolve(score, self._space.lattice, leaders[0], others, generations, rng)
