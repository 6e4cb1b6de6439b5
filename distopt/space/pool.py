"""The lattice of a list of candidate designs."""

import numpy as np

from distopt.arrays import Floats, Ints
from distopt.space.coding import Coding, closest

MAX_CANDIDATES = 1_000_000
_MAX_NEIGHBOURS = 4096


class Pool:
    """A `Lattice` of given designs. A column's level is the rank of its value in that column."""

    def __init__(self, x: Floats, coding: Coding) -> None:
        self._coding = coding
        grids, ranks = zip(*(np.unique(column, return_inverse=True) for column in x.T), strict=True)
        self._grids: tuple[Floats, ...] = grids
        self._rows: Ints = np.unique(np.column_stack(ranks), axis=0)
        self._features = coding.features(self.values(self._rows))
        self.low: Ints = np.zeros(x.shape[1], np.int64)
        self.high: Ints = self._rows.max(0)
        self.groups = [list(range(x.shape[1]))]
        # The sorted rows form a tree. A branch is named by its first row, and column j's keys
        # order the rows by their branch before that column, then by their level in it.
        self._keys, self.decisions = [], []
        branch = np.zeros(len(self._rows), np.int64)
        for j, grid in enumerate(grids):
            self._keys.append(branch * len(grid) + self._rows[:, j])
            finer = np.searchsorted(self._keys[j], self._keys[j])
            self.decisions += [j] * bool((finer != branch).any())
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
