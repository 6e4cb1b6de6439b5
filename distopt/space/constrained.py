"""A product lattice cut down by linear constraints."""

import numpy as np

from distopt.arrays import Bools, Floats, Ints
from distopt.errors import InputError
from distopt.space.limits import Limits
from distopt.space.product import Product

_TRIAL_DRAWS = 4096
_ANCHORS = 256
_REJECTION_DOWN_TO = 0.02
_RETREATS = 5


class Constrained:
    """A `Lattice` of the designs in a product that satisfy some limits.

    Where at least one design in fifty does, samples are drawn by rejection and are exactly
    uniform. Otherwise they come from a symmetric random walk, which tends to uniform.
    """

    def __init__(self, product: Product, limits: Limits) -> None:
        self._product, self._limits = product, limits
        self.low, self.high, self.decisions = product.low, product.high, product.decisions
        free = [group for group in product.groups if not np.isin(group, limits.columns).any()]
        tied = [j for group in product.groups if group not in free for j in group]
        self.groups = [tied, *free] if tied else free
        rng = np.random.default_rng(0)  # The anchors belong to the space, not to a study's seed.
        trial = product.sample(rng, _TRIAL_DRAWS)
        found = trial[self._holds(trial)]
        self._yield = len(found) / _TRIAL_DRAWS
        if self._yield < _REJECTION_DOWN_TO:
            found = self._walk(self._seeds(found, rng), rng, sweeps=60)
        self._anchors = found[:_ANCHORS]

    def _seeds(self, found: Ints, rng: np.random.Generator) -> Ints:
        from distopt.space.witness import corners  # SciPy is slow to load and rarely needed.

        solved = corners(self._product, self._limits, rng)
        found = np.vstack([found, solved[self._feasible(solved)]])
        if len(found) == 0:
            raise InputError(
                "the space is empty: no design within the bounds and steps meets all the "
                "constraints. Loosen a constraint, or widen the bounds."
            )
        return found[np.arange(_ANCHORS) % len(found)]

    def _holds(self, levels: Ints) -> Bools:
        return self._limits.hold(self._product.values(levels))

    def _feasible(self, levels: Ints) -> Bools:
        inside = self._product.contains(levels)
        inside[inside] = self._holds(levels[inside])
        return inside

    def _walk(self, levels: Ints, rng: np.random.Generator, sweeps: int) -> Ints:
        for step in range(sweeps * len(self.low)):
            if step % 3:
                moved = self._product.jiggle(levels, rng)
            else:  # Along the difference of two walkers, which follows a thin or slanted region.
                first, second = levels[rng.integers(len(levels), size=(2, len(levels)))]
                common = np.maximum(np.gcd.reduce(first - second, axis=1, keepdims=True), 1)
                stride = np.ceil(common * rng.random(common.shape)).astype(int)
                moved = levels + (first - second) // common * stride
            levels = np.where(self._feasible(moved)[:, None], moved, levels)
        return levels

    def sample(self, rng: np.random.Generator, n: int) -> Ints:
        if self._yield < _REJECTION_DOWN_TO:
            starts = self._anchors[rng.integers(len(self._anchors), size=max(n, 16))]
            return self._walk(starts, rng, sweeps=10)[:n]
        found = self._anchors[:0]
        while len(found) < n:
            trial = self._product.sample(rng, int(1.2 * (n - len(found)) / self._yield) + 8)
            found = np.vstack([found, trial[self._holds(trial)]])
        return found[:n]

    def values(self, levels: Ints) -> Floats:
        return self._product.values(levels)

    def listing(self, most: int) -> Ints | None:
        every = self._product.listing(most)
        return None if every is None else every[self._holds(every)]

    def nearest(self, x: Floats) -> Ints:
        """Round each design; one that breaks a limit moves towards a feasible one."""
        levels = self._product.nearest(x)
        bad = np.flatnonzero(~self._holds(levels))
        if len(bad) == 0:
            return levels
        width = np.maximum(self.high - self.low, 1)
        anchors = self._anchors / width
        closest = ((anchors**2).sum(1) - 2 * (levels[bad] / width) @ anchors.T).argmin(1)
        good, outside = self._anchors[closest], levels[bad]
        for _ in range(10):
            middle = good
            for column in self.decisions:
                wanted = (good[:, column] + outside[:, column]) // 2
                middle = self._product.assign(middle, column, wanted)
            holds = self._holds(middle)[:, None]
            good, outside = np.where(holds, middle, good), np.where(holds, outside, middle)
        levels[bad] = good
        return levels

    def span(self, levels: Ints, column: int) -> tuple[Ints, Ints]:
        return self._product.span(levels, column)

    def assign(self, levels: Ints, column: int, wanted: Ints) -> Ints:
        """Shorten a move that breaks a limit; in the end, leave the design as it is."""
        changed, rows = levels.copy(), np.arange(len(levels))
        for _ in range(_RETREATS):
            tried = self._product.assign(levels[rows], column, wanted)
            holds = self._holds(tried)
            changed[rows[holds]] = tried[holds]
            if holds.all():
                break
            rows = rows[~holds]
            wanted = (wanted[~holds] + levels[rows, column]) // 2
        return changed

    def shift(self, levels: Ints, moves: Ints) -> Ints:
        moved = self._product.shift(levels, moves)
        return np.where(self._holds(moved)[:, None], moved, levels)

    def neighbours(self, levels: Ints, rng: np.random.Generator) -> Ints:
        """Single moves that keep the limits, and pairs of them, which can slide along a limit."""
        single = self._product.neighbours(levels, rng)
        holds = self._holds(single)
        if holds.all():
            return single
        first = single[rng.choice(np.flatnonzero(~holds), len(single))]
        double = first + single[rng.permutation(len(single))] - levels
        return np.vstack(
            [single[holds], double[self._feasible(double) & (double != levels).any(1)]]
        )
