"""What methods may ask about the feasible designs, whatever kind of space they form."""

from typing import Protocol

import numpy as np

from distopt.arrays import Floats, Ints


class Lattice(Protocol):
    """Feasible designs as rows of integer levels. Every row that it returns is feasible."""

    low: Ints
    """The lowest level of each column."""
    high: Ints
    """The highest level of each column."""
    decisions: list[int]
    """The columns that are chosen, in order: parents before their children. The others follow."""
    groups: list[list[int]]
    """The columns, split so that a design stays feasible if it takes a group from another."""

    def values(self, levels: Ints) -> Floats:
        """Return the `x` of each design."""

    def nearest(self, x: Floats) -> Ints:
        """Return a design close to each `x`: the same one, if that is feasible."""

    def sample(self, rng: np.random.Generator, n: int) -> Ints:
        """Draw `n` designs uniformly and independently, as if every variable were active."""

    def listing(self, most: int) -> Ints | None:
        """Return every design, or None if that means looking at more than `most`."""

    def span(self, levels: Ints, column: int) -> tuple[Ints, Ints]:
        """Bound the levels that `column` can take after the decisions before it."""

    def assign(self, levels: Ints, column: int, wanted: Ints) -> Ints:
        """Take one decision: set `column` to an allowed level near `wanted`.

        Earlier decisions stay, and later ones change as little as they must. A partial design is
        thus always a whole, feasible one, and no decision leads to a dead end.
        """

    def neighbours(self, levels: Ints, rng: np.random.Generator) -> Ints:
        """Return the designs one move from one design: (columns,) -> (m, columns)."""

    def shift(self, levels: Ints, moves: Ints) -> Ints:
        """Add to each design a difference between designs; where that cannot be, stay near."""
