"""The default method: a GP of the whole space finds a basin, and a local one descends it."""

from collections.abc import Sequence

import numpy as np

from distopt.acquisition.allotment import Allotment
from distopt.acquisition.batch import Batch
from distopt.acquisition.trust_region import Directions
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
"""A space of at most this many designs is searched whole."""
_FRONT = Evolution(generations=12, draws=600)
"""A Pareto front spans several basins, which searches from the best design would miss."""


def _searches(
    turns: Sequence[str] | None, context: Context
) -> tuple[Turn, list[Turn], Local | None]:
    """Return the widest search, the global ones that rotate, and the local one."""
    space, pareto = context.space, context.goals.pareto
    if (pareto or not turns) and (every := space.lattice.listing(_FEW)) is not None:
        return Exhaustive(every), [], None
    if pareto:
        return _FRONT, [], None
    # Listed candidates have no small steps between them, and neither have labels.
    free = None if space.candidates_only else Directions(space)
    local = Local(free) if free and free.size else None
    turns = turns or (TURNS if local else ())
    rotation = [_TURNS[name] for name in turns if name != "local"]
    return _TURNS["far"], rotation, local if "local" in turns else None


class Auto(Modelled):
    """Shares designs between the local search and the others, by what each has lately gained.

    The others search the GP of the whole space, in rotation. They also take the designs that the
    local search passes on.
    """

    def __init__(self, settings: AutoSettings, context: Context) -> None:
        super().__init__(settings.name, settings, context, InlineTeam())
        self._widest, self._rotation, self._local = _searches(settings.turns, context)
        self._allotment = Allotment()

    def _fill(self, batch: Batch, history: History, n: int, diagnostics: Diagnostics) -> None:
        with diagnostics.timing("search_s"):
            situation = Situation(history, batch)
            merits = situation.merits
            share = self._allotment.share(history.levels, merits) if self._rotation else 1
            for number in range(len(history), len(history) + n):
                rng = stream(self._seed, Role.SEARCH, number)
                due = self._local if Allotment.is_due(number, share) else None
                local = due is not None and due.add(situation, rng)
                if not (local or self._rotate(situation, number, rng)):
                    return
                self._allotment.record(batch.levels[-1], local, merits.min())

    def _rotate(self, situation: Situation, number: int, rng: np.random.Generator) -> bool:
        turns = self._rotation or [self._widest]
        turn = turns[number % len(turns)]
        return turn.add(situation, rng) or self._widest.add(situation, rng)
