"""Equalities met exactly, by solving each for a range that has no step."""

from dataclasses import dataclass

import numpy as np

from distopt.arrays import Floats, Ints
from distopt.space.lattice import Lattice
from distopt.space.limits import ROUNDING, Box, Limits, project

_DIGITS = 15
"""The decimal digits that a float always holds."""
_NEGLIGIBLE = 1e-11
"""A range whose share of a sum is less than this is lost in the rounding of the other terms."""
_TINY = 1e-290
"""Stands for 0 where a size divides, or has its logarithm taken."""
_NEARLY = 0.01
"""A design whose solved columns are off by at most this share of their extent keeps its others."""


@dataclass(frozen=True)
class Substitution:
    """`x = matrix @ x + offsets`, in which the `solved` columns follow from the others."""

    solved: list[int]
    matrix: Floats
    offsets: Floats

    @classmethod
    def of(cls, limits: Limits, sums: Floats, box: Box) -> "Substitution":
        """Fix each row at its sum, where that is not NaN, by Gauss-Jordan elimination.

        A row is solved for the range that can move it most, whose bounds then exclude least.
        Equalities go before bands, and otherwise the rows that fix a range most precisely.
        """
        matrix, offsets, solved = np.eye(len(box.low)), np.zeros(len(box.low)), []
        sizes = np.maximum(np.abs(box.low), np.abs(box.high))
        left = ~np.isnan(sums)
        while True:
            rows = _product(limits.weights, matrix)
            shares = (
                np.abs(rows) * sizes / np.maximum(np.abs(limits.weights) @ sizes, _TINY)[:, None]
            )
            able = (shares >= _NEGLIGIBLE) & box.continuous & ~box.conditional & left[:, None]
            if not able.any():
                break
            precision = np.minimum(shares * able, 1).max(1)
            i = np.where(able.any(1), precision + (limits.low == limits.high), -1).argmax()
            row, weights, total, left[i] = rows[i], limits.weights[i], sums[i], False
            j = int(np.where(able[i], np.abs(row) * (box.high - box.low), -1).argmax())
            share = matrix[:, j] / row[j]
            offsets = offsets + share * (total - weights @ offsets)
            matrix = _difference(matrix, np.outer(share, row))
            solved.append(j)
        return cls(solved, matrix, offsets)

    def apply(self, limits: Limits, box: Box) -> Limits:
        """Return the limits, and the bounds of the solved columns, in terms of the others."""
        at = self.solved
        limits += Limits(np.eye(len(box.low))[at], box.low[at], box.high[at])
        shift = limits.weights @ self.offsets
        size = np.abs(limits.weights) @ np.abs(self.offsets)
        low, high = (
            np.where(np.abs(end - shift) <= ROUNDING * size, 0, end - shift)
            for end in (limits.low, limits.high)
        )
        return Limits(_product(limits.weights, self.matrix), low, high).merged()


def _product(a: Floats, b: Floats) -> Floats:
    """Return `a @ b`, with 0 where the terms cancel but for rounding."""
    return np.where(np.abs(a @ b) <= ROUNDING * np.abs(a) @ np.abs(b), 0, a @ b)


def _difference(a: Floats, b: Floats) -> Floats:
    return np.where(np.abs(a - b) <= ROUNDING * np.abs(b), 0, a - b)


class Solved:
    """A `Lattice` whose solved columns have one level, and a value that follows from the others."""

    def __init__(self, free: Lattice, substitution: Substitution, limits: Limits, box: Box) -> None:
        self._free, self._limits, self._box = free, limits, box
        self._at = at = substitution.solved
        self._slopes, self._offsets = substitution.matrix[at].T, substitution.offsets[at]
        self.low, self.high = free.low, free.high
        self.decisions, self.groups = free.decisions, free.groups

    def values(self, levels: Ints) -> Floats:
        x, at = self._free.values(levels), self._at
        solved = x @ self._slopes + self._offsets
        # Rounded to what its terms can vouch for, 1 - 0.7 is 0.3 and not 0.30000000000000004.
        size = np.maximum(np.abs(x) @ np.abs(self._slopes) + np.abs(self._offsets), _TINY)
        power = 10.0 ** (_DIGITS - np.ceil(np.log10(size)))
        x[:, at] = np.clip(np.rint(solved * power) / power, self._box.low[at], self._box.high[at])
        return x + 0.0

    def nearest(self, x: Floats) -> Ints:
        misses = np.abs(x @ self._slopes + self._offsets - x[:, self._at])
        far = (misses > _NEARLY * self._box.extent(x)[:, self._at]).any(1)
        if far.any():
            x = x.copy()
            x[far] = project(x[far], self._limits, self._box)
        return self._free.nearest(x)

    def sample(self, rng: np.random.Generator, n: int) -> Ints:
        return self._free.sample(rng, n)

    def listing(self, most: int) -> Ints | None:
        return self._free.listing(most)

    def span(self, levels: Ints, column: int) -> tuple[Ints, Ints]:
        return self._free.span(levels, column)

    def assign(self, levels: Ints, column: int, wanted: Ints) -> Ints:
        return self._free.assign(levels, column, wanted)

    def neighbours(self, levels: Ints, rng: np.random.Generator) -> Ints:
        return self._free.neighbours(levels, rng)

    def shift(self, levels: Ints, moves: Ints) -> Ints:
        return self._free.shift(levels, moves)
