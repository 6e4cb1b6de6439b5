"""The default method: a GP of the whole space finds a basin, and a local one descends it."""

import numpy as np

from distopt.acquisition.allotment import Allotment
from distopt.acquisition.batch import Batch
from distopt.acquisition.trust_region import Chart
from distopt.acquisition.turns import Evolution, Exhaustive, Local, Situation, Turn
from distopt.history import Diagnostics, History
from distopt.methods.base import Context
from distopt.methods.modelled import Modelled
from distopt.methods.settings import AutoSettings
from distopt.randomness import Role, stream
from distopt.team import InlineTeam

_TURNS: dict[str, Turn] = {
    "exploit": Evolution(generations=3, greedy=True),
    "near": Evolution(generations=1),
    "far": Evolution(generations=4, draws=200),
}
TURNS = ("exploit", "far", "local")
"""The default, wherever a space has small steps to take."""
_FEW = 4096
_FRONT = Evolution(generations=12, draws=600)
"""A Pareto front spans several basins, which searches from the best design would miss."""


class Auto(Modelled):
    """Shares designs between the local search and the others, by what each has lately gained.

    The others search the GP of the whole space, in rotation. They also take the designs that the
    local search passes on.
    """

    def __init__(self, settings: AutoSettings, context: Context) -> None:
        super().__init__(settings.name, settings, context, InlineTeam())
        space, pareto = context.space, context.goals.pareto
        self._widest = _FRONT if pareto else _TURNS["far"]
        named = () if pareto else settings.turns
        if not named and (every := space.lattice.listing(_FEW)) is not None:
            self._widest, named = Exhaustive(every), ()
        # Listed candidates have no small steps between them, and neither have labels.
        chart = None if space.candidates_only or named == () else Chart(space)
        if named is None:
            named = TURNS if chart and chart.size else ()
        self._rotation = [_TURNS[name] for name in named if name != "local"]
        self._local = Local(chart) if chart and "local" in named else None
        self._allotment = Allotment()
        self._rotated = 0

    def _fill(self, batch: Batch, history: History, n: int, diagnostics: Diagnostics) -> None:
        with diagnostics.timing("search_s"):
            situation = Situation(history, batch)
            share = self._allotment.share(history.levels, situation.merits) if self._rotation else 1
            self._rotated = self._rotated or len(history)  # A study may be built anew each round.
            for number in range(len(history), len(history) + n):
                rng = stream(self._seed, Role.SEARCH, number)
                due = self._local if Allotment.is_due(number, share) else None
                local = due is not None and due.add(situation, rng)
                if not (local or self._rotate(situation, rng)):
                    return
                self._allotment.record(batch.levels[-1], local, situation.merits.min())

    def _rotate(self, situation: Situation, rng: np.random.Generator) -> bool:
        turns = self._rotation or [self._widest]
        turn = turns[self._rotated % len(turns)]
        self._rotated += 1
        return turn.add(situation, rng) or self._widest.add(situation, rng)
