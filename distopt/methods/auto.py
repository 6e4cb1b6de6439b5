"""The default method: a GP of the whole space finds a basin, and a local one descends it."""

import numpy as np

from distopt.acquisition.allotment import Allotment
from distopt.acquisition.batch import Batch
from distopt.acquisition.searches import Evolution, Exhaustive, Front, Local, Search, SearchState
from distopt.history import Diagnostics, History
from distopt.methods.base import Context
from distopt.methods.modelled import Modelled
from distopt.methods.settings import AutoSettings
from distopt.randomness import Role, stream
from distopt.space import Space
from distopt.space.coding import Scale
from distopt.team import InlineTeam

_GLOBAL: dict[str, Search] = {
    "exploit": Evolution(generations=3, greedy=True),
    "near": Evolution(generations=1),
    "far": Evolution(generations=4, draws=200),
}
TURNS = ("exploit", "far", "local")
"""The default, wherever a space has small steps to take."""
_FEW = 4096
"""A space of at most this many designs is searched whole."""


class Auto(Modelled):
    """Shares designs between the local search and the others, by what each has lately gained.

    The others search the GP of the whole space, in rotation. They also take the designs that the
    local search passes on.
    """

    def __init__(self, settings: AutoSettings, context: Context) -> None:
        super().__init__(settings.name, settings, context, InlineTeam())
        self._turns, self._pareto = settings.turns, context.goals.pareto
        self._local, self._allotment = Local(), Allotment()
        self._plan_for(context.space)

    def _plan_for(self, space: Space) -> None:
        """Choose the searches: the widest, the global ones that rotate, and the local one."""
        self._planned = space
        self._widest = Front() if self._pareto else _GLOBAL["far"]
        turns = () if self._pareto else self._turns
        if not turns and (every := space.lattice.listing(_FEW)) is not None:
            self._widest, turns = Exhaustive(every), ()
        steps = _has_small_steps(space)
        if turns is None:
            turns = TURNS if steps else ()
        self._rotation = [_GLOBAL[name] for name in turns if name != "local"]
        self._is_local = steps and "local" in turns

    def _fill(self, batch: Batch, history: History, n: int, diagnostics: Diagnostics) -> None:
        with diagnostics.timing("search_s"):
            if history.space is not self._planned:
                self._plan_for(history.space)
            state = SearchState(history, batch)
            merits = state.merits
            share = self._allotment.share(history.levels, merits) if self._rotation else 1
            for number in range(len(history), len(history) + n):
                rng = stream(self._seed, Role.SEARCH, number)
                due = self._is_local and Allotment.is_due(number, share)
                local = due and self._local.add(state, rng)
                if not (local or self._rotate(state, number, rng)):
                    return
                self._allotment.record(batch.levels[-1], local, merits.min())

    def _rotate(self, state: SearchState, number: int, rng: np.random.Generator) -> bool:
        searches = self._rotation or [self._widest]
        return searches[number % len(searches)].add(state, rng) or self._widest.add(state, rng)


def _has_small_steps(space: Space) -> bool:
    """Whether some number is free. Neither listed candidates nor labels have steps between them."""
    numbers = [isinstance(column, Scale) for column in space.coding.columns]
    return not space.candidates_only and bool(
        (space.lattice.high > space.lattice.low)[numbers].any()
    )
