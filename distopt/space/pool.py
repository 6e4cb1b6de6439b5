"""The lattice of a list of candidate designs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distopt.arrays import Floats, Ints
from distopt.space.coding import Coding, closest
from distopt.space.product import Product

MAX_CANDIDATES = 1_000_000
_MAX_NEIGHBOURS = 4096
"""As many as a model scores in a few milliseconds."""


class Pool:
    """A `Lattice` of given designs. A column's level is its value's place in its sorted grid."""

    def __init__(self, x: Floats, coding: Coding, grids: Sequence[Floats]) -> None:
        self._coding, self._grids = coding, grids
        ranks = [np.searchsorted(grid, column) for grid, column in zip(grids, x.T, strict=True)]
        self._rows: Ints = np.unique(np.column_stack(ranks), axis=0)
        self._features = coding.features(self.values(self._rows))
        self.low: Ints = self._rows.min(0)
        self.high: Ints = self._rows.max(0)
        self.groups = [list(range(x.shape[1]))]
        # The sorted rows form a tree. A branch is named by its first row, and column j's keys
        # order the rows by their branch before that column, then by their level in it.
        self._keys, self.decisions = [], []
        branch = np.zeros(len(self._rows), np.int64)
        for j, grid in enumerate(grids):
            self._keys.append(branch * len(grid) + self._rows[:, j])
            finer = np.searchsorted(self._keys[j], self._keys[j])
            if (finer != branch).any():
                self.decisions.append(j)
            branch = finer

    def values(self, levels: Ints) -> Floats:
        return np.column_stack([grid[levels[:, j]] for j, grid in enumerate(self._grids)])

    def nearest(self, x: Floats) -> Ints:
        wanted = np.column_stack([closest(grid, x[:, j]) for j, grid in enumerate(self._grids)])
        found = self._rows[self._descend(wanted, wanted.shape[1])]
        for row in np.flatnonzero((found != wanted).any(1)):
            found[row] = self._rows[self._distances(x[row]).argmin()]
        return found

    def sample(self, rng: np.random.Generator, n: int) -> Ints:
        return self._rows[rng.integers(len(self._rows), size=n)]

    def listing(self, most: int) -> Ints | None:
        return self._rows if len(self._rows) <= most else None

    def span(self, levels: Ints, column: int) -> tuple[Ints, Ints]:
        first, last = self._extent(self._descend(levels, column), column)
        return self._rows[first, column], self._rows[last, column]

    def assign(self, levels: Ints, column: int, wanted: Ints) -> Ints:
        target = levels.copy()
        target[:, column] = wanted
        return self._rows[self._descend(target, target.shape[1])]

    def shift(self, levels: Ints, moves: Ints) -> Ints:
        return self._rows[self._descend(levels + moves, levels.shape[1])]

    def neighbours(self, levels: Ints, rng: np.random.Generator) -> Ints:
        """Every candidate; of a large pool, the closest ones and as many at random."""
        if len(self._rows) <= _MAX_NEIGHBOURS:
            return self._rows
        half = _MAX_NEIGHBOURS // 2
        near = np.argpartition(self._distances(self.values(levels[None])[0]), half)[:half]
        return np.vstack([self._rows[near], self.sample(rng, half)])

    def _distances(self, x: Floats) -> Floats:
        gaps = self._features - self._coding.features(x[None])
        squares: Floats = np.einsum("ij,ij->i", gaps, gaps)
        return squares

    def _extent(self, branch: Ints, j: int) -> tuple[Ints, Ints]:
        return branch, np.searchsorted(self._keys[j], (branch + 1) * len(self._grids[j])) - 1

    def _descend(self, wanted: Ints, depth: int) -> Ints:
        """Follow the nearest branch through the first `depth` columns."""
        branch = np.zeros(len(wanted), np.int64)
        for j, keys in enumerate(self._keys[:depth]):
            first, last = self._extent(branch, j)
            key = np.clip(branch * len(self._grids[j]) + wanted[:, j], keys[first], keys[last])
            branch = np.searchsorted(keys, keys[closest(keys, key)])
        return branch


class Crossed:
    """A `Lattice` of each candidate with each design of a product, which fills the columns `at`.

    In the pool these columns have one level.
    """

    def __init__(self, pool: Pool, product: Product, at: list[int]) -> None:
        self._pool, self._product, self._at = pool, product, at
        self.low, self.high = self._join(pool.low, product.low), self._join(pool.high, product.high)
        self.decisions = [*pool.decisions, *(at[j] for j in product.decisions)]
        listed = [j for j in pool.groups[0] if j not in at]
        self.groups = [listed, *([j] for j in at)]

    def _join(self, listed: NDArray[Any], crossed: NDArray[Any] | int) -> NDArray[Any]:
        joined = listed.copy()
        joined[..., self._at] = crossed
        return joined

    def values(self, levels: Ints) -> Floats:
        listed = self._pool.values(self._join(levels, 0))
        return self._join(listed, self._product.values(levels[:, self._at]))

    def nearest(self, x: Floats) -> Ints:
        return self._join(self._pool.nearest(x), self._product.nearest(x[:, self._at]))

    def sample(self, rng: np.random.Generator, n: int) -> Ints:
        return self._join(self._pool.sample(rng, n), self._product.sample(rng, n))

    def listing(self, most: int) -> Ints | None:
        listed = self._pool.listing(most)
        crossed = None if listed is None else self._product.listing(most // len(listed))
        if listed is None or crossed is None:
            return None
        return self._join(listed.repeat(len(crossed), 0), np.tile(crossed, (len(listed), 1)))

    def span(self, levels: Ints, column: int) -> tuple[Ints, Ints]:
        if column in self._at:
            return self._product.span(levels[:, self._at], self._at.index(column))
        return self._pool.span(levels, column)

    def assign(self, levels: Ints, column: int, wanted: Ints) -> Ints:
        crossed = levels[:, self._at]
        if column in self._at:
            return self._join(levels, self._product.assign(crossed, self._at.index(column), wanted))
        return self._join(self._pool.assign(levels, column, wanted), crossed)

    def neighbours(self, levels: Ints, rng: np.random.Generator) -> Ints:
        listed = self._pool.neighbours(self._join(levels, 0), rng)
        crossed = self._product.neighbours(levels[self._at], rng)
        same = np.tile(levels, (len(crossed), 1))
        return np.vstack([self._join(listed, levels[self._at]), self._join(same, crossed)])

    def shift(self, levels: Ints, moves: Ints) -> Ints:
        crossed = self._product.shift(levels[:, self._at], moves[:, self._at])
        return self._join(self._pool.shift(levels, moves), crossed)
