"""A lattice that was built from rearranged or fixed variables, in the columns of its space."""

from collections.abc import Mapping, Sequence

import numpy as np

from distopt.arrays import Floats, Ints
from distopt.space.coding import Coding
from distopt.space.lattice import Lattice


class Embedded:
    """A `Lattice` that translates for an inner one.

    Args:
        inner: A lattice whose column i is the space's column `order[i]`.
        order: The space's columns, parents first.
        coding: The space's coding.
        pinned: The level and the `x` of each column that has one level in `inner`.
        zeroed: The columns that `inner` takes to be 0 where they are inactive.
    """

    def __init__(
        self,
        inner: Lattice,
        order: Sequence[int],
        coding: Coding,
        pinned: Mapping[int, tuple[int, float]],
        zeroed: Sequence[int] = (),
    ) -> None:
        self._inner, self._coding, self._zeroed = inner, coding, list(zeroed)
        self._order, self._places = np.array(order), np.argsort(order)
        self._pinned = list(pinned)
        self._levels = np.array([level for level, _ in pinned.values()], np.int64)
        self._x = np.array([x for _, x in pinned.values()], float)
        self._optional = np.isin(self._pinned, list(coding.conditions))
        self.low, self.high = inner.low[self._places], inner.high[self._places]
        self.low[self._pinned] = np.where(self._optional, 0, self._levels)
        self.high[self._pinned] = self._levels
        self.decisions = [order[i] for i in inner.decisions]
        self.groups = [sorted(order[i] for i in group) for group in inner.groups]

    def _inward(self, levels: Ints) -> Ints:
        inner = levels[..., self._order]
        inner[..., self._places[self._pinned]] = 0
        return inner

    def _outward(self, inner: Ints) -> Ints:
        levels = inner[:, self._places]
        levels[:, self._pinned] = self._levels
        if self._optional.any():
            levels[:, self._pinned] *= self._coding.active(self._values(inner))[:, self._pinned]
        return levels

    def _values(self, inner: Ints) -> Floats:
        x = self._inner.values(inner)[:, self._places]
        x[:, self._pinned] = self._x
        return x

    def values(self, levels: Ints) -> Floats:
        return self._coding.canonical(self._values(self._inward(levels)))

    def nearest(self, x: Floats) -> Ints:
        x = np.array(x, float)
        blank = ~self._coding.active(x) & (x == self._coding.canonical(x))
        x[:, self._pinned] = self._x
        x[:, self._zeroed] *= ~blank[:, self._zeroed]
        return self._outward(self._inner.nearest(x[:, self._order]))

    def sample(self, rng: np.random.Generator, n: int) -> Ints:
        return self._outward(self._inner.sample(rng, n))

    def listing(self, most: int) -> Ints | None:
        every = self._inner.listing(most)
        return None if every is None else self._outward(every)

    def span(self, levels: Ints, column: int) -> tuple[Ints, Ints]:
        if column in self._pinned:
            only = self._outward(self._inward(levels))[:, column]
            return only, only
        return self._inner.span(self._inward(levels), int(self._places[column]))

    def assign(self, levels: Ints, column: int, wanted: Ints) -> Ints:
        inner = self._inward(levels)
        if column not in self._pinned:
            inner = self._inner.assign(inner, int(self._places[column]), wanted)
        return self._outward(inner)

    def neighbours(self, levels: Ints, rng: np.random.Generator) -> Ints:
        return self._outward(self._inner.neighbours(self._inward(levels), rng))

    def shift(self, levels: Ints, moves: Ints) -> Ints:
        return self._outward(self._inner.shift(self._inward(levels), self._inward(moves)))
