"""The lattice of one range or choice."""

import math
from decimal import Decimal

import numpy as np

from distopt.arrays import Floats, Ints
from distopt.space.coding import Labels, Ordinal, Scale, closest, steps_in
from distopt.space.variables import Choice, Range

FINE_LEVELS = 10_000
"""The fewest levels of a range without a step."""
_ALL_NEIGHBOURS_UP_TO = 64
_STEP_SIZES, _GRID_POINTS = 12, 24
"""Of the neighbours on a longer axis. With steps both ways, they are about as many."""


def decimals(*numbers: float) -> int:
    """Return how many decimal places it takes to write all of `numbers`."""
    return max(0, *(-int(Decimal(repr(float(each))).as_tuple().exponent) for each in numbers))


class Axis:
    """One column whose level is a position in a list of values, sorted where they have an order.

    Like `Simplex`, it takes and returns `(designs, its own columns)` arrays.
    """

    width = 1
    decisions = 1

    def __init__(self, variable: Range | Choice, column: Scale | Labels) -> None:
        self._column = column
        self._log = isinstance(variable, Range) and variable.log
        self._ordered = isinstance(column, Scale)
        if isinstance(variable, Range):
            self.numbers = _grid(variable)
        elif isinstance(column, Ordinal):
            self.numbers = column.levels
        else:
            self.numbers = np.arange(len(variable.levels), dtype=float)
        self.size = len(self.numbers)
        # A range without a step also has its bounds as levels, wherever they fall.
        regular = (
            self.numbers[1:-1]
            if isinstance(variable, Range) and not variable.step
            else self.numbers
        )
        gaps = np.diff(regular)
        even = len(gaps) and np.allclose(gaps, gaps[0], rtol=1e-6, atol=0)
        self.step = float(np.ptp(regular) / len(gaps)) if even else 0.0
        """The distance between levels, or 0 if it varies."""
        self.low, self.high = np.array([0]), np.array([self.size - 1])

    def grid(self, column: int) -> Floats:
        return self.numbers

    def nearest(self, x: Floats) -> Ints:
        return closest(self.numbers, x)

    def sample(self, rng: np.random.Generator, n: int) -> Ints:
        if self._log:
            return self.nearest(self._column.invert(rng.random((n, 1))))[:, None]
        return rng.integers(self.size, size=(n, 1))

    @property
    def weights(self) -> Floats:
        """The chance of each level in a sample."""
        if not self._log:
            return np.full(self.size, 1 / self.size)
        edges = self._column.features((self.numbers[1:] + self.numbers[:-1]) / 2)[:, 0]
        return np.diff(edges, prepend=0, append=1)

    def unrank(self, ranks: Ints) -> Ints:
        return ranks[:, None]

    def span(self, levels: Ints, column: int) -> tuple[Ints, Ints]:
        return np.zeros(len(levels), int), np.full(len(levels), self.size - 1)

    def assign(self, levels: Ints, column: int, wanted: Ints) -> Ints:
        return np.clip(wanted, 0, self.size - 1)[:, None]

    def neighbours(self, levels: Ints, rng: np.random.Generator) -> Ints:
        """Every other level; on a fine axis, steps of every size and a shifted coarse grid."""
        if self.size <= _ALL_NEIGHBOURS_UP_TO or not self._ordered:
            found = np.arange(self.size)
        else:
            powers = (np.arange(_STEP_SIZES) + rng.random()) / (_STEP_SIZES + 1)
            steps = (self.size**powers).astype(int)
            grid = ((np.arange(_GRID_POINTS) + rng.random()) * self.size / _GRID_POINTS).astype(int)
            near = levels[0] + np.concatenate([steps, -steps, [1, -1]])
            found = np.unique(np.clip([*near, *grid, 0, self.size], 0, self.size - 1))
        others: Ints = found[found != levels[0], None]
        return others

    def perturb(self, levels: Ints, rng: np.random.Generator) -> Ints:
        """A symmetric random move of any size, which may leave the axis."""
        steps = (self.size ** rng.random(levels.shape)).astype(int)
        return levels + np.where(rng.random(levels.shape) < 0.5, steps, -steps)


def _grid(variable: Range) -> Floats:
    low, high, step = variable.low, variable.high, variable.step
    if low == high:
        return np.array([low], float)
    if step is not None:
        count = steps_in(low, high, step) + 1
        return np.round(low + step * np.arange(count, dtype=float), decimals(low, step)) + 0.0
    if variable.log:
        inner = np.array([float(f"{x:.4e}") for x in np.geomspace(low, high, FINE_LEVELS + 1)])
    else:
        exponent = math.floor(math.log10((high - low) / FINE_LEVELS))
        steps = (float(f"{digit}e{exponent}") for digit in (5, 2, 1))
        step = next(each for each in steps if (high - low) / each >= FINE_LEVELS * (1 - 1e-9))
        multiples = np.arange(math.ceil(low / step), math.floor(high / step) + 1, dtype=float)
        inner = np.round(multiples * step, decimals(step)) + 0.0
    return np.unique(np.concatenate([[low, high], inner[(inner > low) & (inner < high)]]))
