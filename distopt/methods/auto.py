"""The default method: a GP of the whole space finds a basin, and a local one descends it."""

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
    "exploit": Evolution(generations=3, width=0.5),
    "near": Evolution(generations=1),
    "far": Evolution(generations=4, draws=200),
}
"""The searches on the GP of the whole space, by their names in the setting `turns`."""
TURNS = ("exploit", "far", "local")
"""The default, wherever a space has small steps to take."""
_FEW = 4096
"""A space of at most this many designs is searched whole."""


class Auto(Modelled):
    """Several searches take turns to choose the designs. One that passes leaves it to the next."""

    def __init__(self, settings: AutoSettings, context: Context) -> None:
        super().__init__(settings.name, settings, context, InlineTeam())
        self._turns, self._pareto = settings.turns, context.goals.pareto
        self._searches: dict[str, Search] = {**_GLOBAL, "local": Local()}
        self._planned = context.space
        self._rotation, self._widest = self._plan(context.space)

    def _plan(self, space: Space) -> tuple[list[Search], Search]:
        """Return the searches that take turns in a space, and the widest one."""
        if (self._pareto or not self._turns) and (every := space.lattice.listing(_FEW)) is not None:
            return [], Exhaustive(every)
        if self._pareto:
            return [], Front()
        if _has_small_steps(space):
            turns = self._turns or TURNS
        else:
            turns = tuple(name for name in self._turns or () if name != "local")
        return [self._searches[name] for name in turns], _GLOBAL["far"]

    def _fill(self, batch: Batch, history: History, n: int, diagnostics: Diagnostics) -> None:
        with diagnostics.timing("search_s"):
            if history.space is not self._planned:
                self._planned = history.space
                self._rotation, self._widest = self._plan(history.space)
            state = SearchState(history, batch)
            for number in range(len(history), len(history) + n):
                rng = stream(self._seed, Role.SEARCH, number)
                due = number % (len(self._rotation) or 1)
                searches = [*self._rotation[due:], *self._rotation[:due], self._widest]
                if not any(search.add(state, rng) for search in searches):
                    return


def _has_small_steps(space: Space) -> bool:
    """Whether some number is free. Neither listed candidates nor labels have steps between them."""
    numbers = [isinstance(column, Scale) for column in space.coding.columns]
    return not space.candidates_only and bool(
        (space.lattice.high > space.lattice.low)[numbers].any()
    )
