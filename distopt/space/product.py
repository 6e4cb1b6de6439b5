"""The lattice of independent variables: every combination of their levels."""

import math
from collections.abc import Sequence

import numpy as np

from distopt.arrays import Bools, Floats, Ints
from distopt.space.axis import Axis
from distopt.space.coding import Coding
from distopt.space.simplex import Simplex
from distopt.space.variables import Mixture, Variable


class Product:
    """A `Lattice` of axes and simplices side by side."""

    def __init__(self, variables: Sequence[Variable]) -> None:
        self.variables, coding = variables, Coding(variables)
        self.blocks: list[tuple[Axis | Simplex, slice]] = []
        start = 0
        for variable in variables:
            column = coding.columns[start]
            block = Simplex(variable) if isinstance(variable, Mixture) else Axis(variable, column)
            self.blocks.append((block, slice(start, start + block.width)))
            start += block.width
        self._owners = [(block, at) for block, at in self.blocks for _ in range(block.width)]
        self.low: Ints = np.concatenate([block.low for block, _ in self.blocks])
        self.high: Ints = np.concatenate([block.high for block, _ in self.blocks])
        free = [at.start + j for block, at in self.blocks for j in range(block.decisions)]
        self.decisions = [j for j in free if self.low[j] < self.high[j]]
        self.groups = [list(range(at.start, at.stop)) for _, at in self.blocks]
        self.steps: Floats = np.array([block.step for block, _ in self._owners])
        self._simplices = [(block, at) for block, at in self.blocks if isinstance(block, Simplex)]
        grids = [block.grid(j) for block, _ in self.blocks for j in range(block.width)]
        self._grids: Floats = np.concatenate(grids)
        self._starts = np.cumsum(self.high + 1) - (self.high + 1)

    def values(self, levels: Ints) -> Floats:
        return self._grids[self._starts + levels]

    def nearest(self, x: Floats) -> Ints:
        return np.hstack([block.nearest(x[:, at]) for block, at in self.blocks])

    def contains(self, levels: Ints) -> Bools:
        inside = np.asarray(((self.low <= levels) & (levels <= self.high)).all(1))
        for block, at in self._simplices:
            inside &= block.contains(levels[:, at])
        return inside

    def sample(self, rng: np.random.Generator, n: int) -> Ints:
        return np.hstack([block.sample(rng, n) for block, _ in self.blocks])

    def listing(self, most: int) -> Ints | None:
        return combinations(self.blocks, len(self.low), most)

    def span(self, levels: Ints, column: int) -> tuple[Ints, Ints]:
        block, at = self._owners[column]
        return block.span(levels[:, at], column - at.start)

    def assign(self, levels: Ints, column: int, wanted: Ints) -> Ints:
        block, at = self._owners[column]
        changed = levels.copy()
        changed[:, at] = block.assign(levels[:, at], column - at.start, wanted)
        return changed

    def neighbours(self, levels: Ints, rng: np.random.Generator) -> Ints:
        parts = [block.neighbours(levels[at], rng) for block, at in self.blocks]
        found, row = np.tile(levels, (sum(map(len, parts)), 1)), 0
        for part, (_, at) in zip(parts, self.blocks, strict=True):
            found[row : row + len(part), at] = part
            row += len(part)
        return found

    def shift(self, levels: Ints, moves: Ints) -> Ints:
        moved: Ints = np.clip(levels + moves, self.low, self.high)
        for block, at in self._simplices:
            if (broken := ~block.contains(moved[:, at])).any():
                moved[broken, at] = block.closest_to(moved[broken, at])
        return moved

    def perturb(self, levels: Ints, columns: list[int], rng: np.random.Generator) -> Ints:
        """A symmetric random move in one or two of the columns, which may leave the lattice."""
        moved = levels.copy()
        for index in rng.choice(columns, size=rng.integers(1, 3)):
            block, at = self._owners[index]
            moved[:, at] = block.perturb(moved[:, at], rng)
        return moved

    def sliding(self, levels: Ints) -> Bools:
        """Tell which columns of each design can move with no variable coming or going."""
        return np.ones(levels.shape, bool)


def combinations(
    blocks: Sequence[tuple[Axis | Simplex, slice]], width: int, most: int
) -> Ints | None:
    """Return every combination of the blocks, with 0 in other columns; None if over `most`."""
    count = math.prod(block.size for block, _ in blocks)
    if count > most:
        return None
    ranks, levels = np.arange(count), np.zeros((count, width), np.int64)
    for block, at in blocks:
        levels[:, at] = block.unrank(np.arange(block.size))[ranks % block.size]
        ranks = ranks // block.size
    return levels
