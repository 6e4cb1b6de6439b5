"""The searches between which `auto` shares its designs."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from distopt.acquisition.batch import Batch
from distopt.acquisition.evolution import evolve
from distopt.acquisition.shortlist import Shortlist
from distopt.acquisition.trust_region import Subspace, TrustRegion
from distopt.arrays import Floats, Ints
from distopt.history import History

_LEADERS = 16
"""The best designs, from which a global search starts."""
_MOST_DIMENSIONS = 64
"""Beyond this, the local model would hold too few results for each dimension."""
_START = 3
"""The local search waits for this many results for each dimension."""
_FIRST_OF_FRONT, _LATER_OF_FRONT = (12, 600), (3, 64)
"""Generations and random designs for a batch's first design on a Pareto front, and for each later
one, which starts from all that the earlier searches found."""
_NEIGHBOURS_OF_FRONT = 128
"""The moves from one design that such a later search tries."""


class SearchState:
    """What the searches share while they fill one batch."""

    def __init__(self, history: History, batch: Batch) -> None:
        self.history, self.batch, self.space = history, batch, history.space
        self.shortlist = Shortlist(batch)

    @cached_property
    def leaders(self) -> Ints:
        """The best designs by the model; with fixed values, as they would be under those."""
        return self.history.levels[self.batch.prior.ranking[:_LEADERS]]

    @cached_property
    def losses(self) -> Floats:
        """Each told design's measured figure of merit, smaller being better; NaN if unusable."""
        goals, y = self.history.goals, self.history.y
        losses = goals.losses(y) @ goals.factors(y)
        return np.where(self.history.failed | self.batch.prior.suspect, np.nan, losses)

    @cached_property
    def centre(self) -> Ints | None:
        """The best measured design, or None while no result meets the limits.

        If that one was measured under other values than the fixed ones, they may be why it is
        best, and the model chooses in its place.
        """
        history, ranking = self.history, self.batch.prior.ranking
        eligible = ~np.isnan(self.losses) & ~(history.goals.shortfall(history.y) > 0)
        if not eligible.any():
            return None
        row = np.where(eligible, self.losses, np.inf).argmin()
        fixed = np.isin(self.space.names, list(self.space.fixed))
        if (history.x[row] != self.space.values(history.levels[[row]])[0])[fixed].any():
            row = ranking[eligible[ranking]][0]
        return np.asarray(history.levels[row])


class Search(Protocol):
    """One way to choose a design."""

    def add(self, state: SearchState, rng: np.random.Generator) -> bool:
        """Add one design to the batch, or return False to pass."""


@dataclass(frozen=True)
class Evolution:
    """Evolves the best designs, and `draws` random ones, on the model of the whole space."""

    generations: int
    draws: int = 0
    width: float | None = None
    """Seek the lowest bound at so many standard deviations, not the best expected improvement."""

    def add(self, state: SearchState, rng: np.random.Generator) -> bool:
        space, batch, starts = state.space, state.batch, state.leaders

        def score(levels: Ints) -> Floats:
            if self.width is None:
                return batch.log_ei(levels)
            return -batch.belief.lower_bound(space.features_at(levels), self.width)

        if self.draws:
            starts = np.vstack([starts, space.sample(rng, self.draws)])
        neighbours = space.lattice.neighbours(starts[0], rng)
        found, _ = evolve(score, space.lattice, starts, neighbours, self.generations, rng)
        return state.batch.add_first(found)


class Front:
    """Evolves designs all over the space, since a Pareto front spans several basins."""

    def add(self, state: SearchState, rng: np.random.Generator) -> bool:
        space, known = state.space, state.shortlist.best()
        generations, draws = _LATER_OF_FRONT if len(known) else _FIRST_OF_FRONT
        starts = np.vstack([known[:_LEADERS], state.leaders, space.sample(rng, draws)])
        neighbours = space.lattice.neighbours(starts[0], rng)
        if len(known):
            neighbours = rng.permutation(neighbours)[:_NEIGHBOURS_OF_FRONT]
        found, scores = evolve(
            state.batch.log_ei, space.lattice, starts, neighbours, generations, rng
        )
        state.shortlist.extend(found, scores)
        return state.batch.add_first(found)


@dataclass(frozen=True)
class Exhaustive:
    """Takes the greatest expected improvement among all of a few designs."""

    designs: Ints

    def add(self, state: SearchState, rng: np.random.Generator) -> bool:
        if len(state.shortlist) == 0:
            state.shortlist.extend(self.designs, state.batch.log_ei(self.designs))
        return state.batch.add_first(state.shortlist.best())


class Local:
    """Refines the best measured design in a trust region. It passes while results are too few."""

    def __init__(self) -> None:
        self._regions: dict[bytes, TrustRegion] = {}
        """One for each set of variables that has been free."""
        self._subspace: Subspace | None = None
        self._state: SearchState | None = None
        self._region: TrustRegion | None = None

    def add(self, state: SearchState, rng: np.random.Generator) -> bool:
        try:
            if state is not self._state:
                self._state, self._region = state, self._fitted(state)
            if self._region and not self._region.add(state.batch, rng):
                self._region = None
        except np.linalg.LinAlgError:  # The next round starts again from the priors.
            self._regions, self._region = {}, None
        return self._region is not None

    def _fitted(self, state: SearchState) -> TrustRegion | None:
        """Return the region around the best design, if there are enough results to model it."""
        history, centre = state.history, state.centre
        if centre is None:
            return None
        free = self._subspace = Subspace.around(history, centre, self._subspace)
        if free.is_point or free.size > min(_MOST_DIMENSIONS, len(history.x) / _START):
            return None
        region = self._regions.setdefault(free.key, TrustRegion(free, history.goals))
        return region if region.fit(history, state.losses, centre) else None
