"""Brings designs of a product back within linear constraints, and onto its steps."""

from functools import cached_property

import numpy as np

from distopt.arrays import Bools, Floats, Ints
from distopt.space.limits import Box, Limits, project
from distopt.space.product import Product
from distopt.space.reduction import Basis
from distopt.space.simplex import Simplex

_WIDEST_BASIS = 12
"""The most columns in a basis: reduction is slow on more."""
_SMALL_BASES = 12
"""How many bases of a few random columns are tried as well."""
_STIFFNESS = 30
"""How much less the column that was just decided gives way than those after it."""


class Repair:
    """Projects a design onto the constraints, rounds it, and mends what rounding broke.

    The mending is a short move in a `Basis`. One of all the columns would often push a column past
    its bound, or add a component to a mixture that is full, so bases of a few are tried as well.
    """

    def __init__(self, product: Product, limits: Limits, box: Box) -> None:
        self._product, self._limits, self._box = product, limits, box
        totals = limits.totals(product.variables)
        self._all = limits + totals
        thin = limits.thin(box)
        self._thin = limits[thin] + totals[totals.thin(box)]
        self._even = (product.steps > 0) & (product.low < product.high)
        self._columns = np.flatnonzero(self._even & self._thin.weights.any(0) & thin.any())
        self._margin: Floats = 0.5 / np.maximum(product.high - product.low, 1)
        self._gapped = box.conditional.copy()
        for block, at in product.blocks:
            self._gapped[at] |= isinstance(block, Simplex) and not block.gapless
        rigid = self._gapped | ~self._even & (product.low < product.high)
        self.incomplete = bool(limits[thin].weights[:, rigid].any())
        """Whether a thin row weighs uneven levels or what may be absent, which `moves` miss."""
        self._later: dict[int, list[tuple[Ints, Basis]]] = {}

    def feasible(self, levels: Ints) -> Bools:
        """Tell which rows of any integers are designs of the product that meet the limits."""
        inside = self._product.contains(levels)
        inside[inside] = self._limits.hold(self._product.values(levels[inside]))
        return inside

    def __call__(self, levels: Ints, decided: int | None = None) -> tuple[Ints, Bools]:
        """Return designs near those of the product, and which of them are feasible.

        Columns before `decided` stay as they are, and that one as nearly as it can.
        """
        product, start = self._product, decided or 0
        levels, good = levels.copy(), self.feasible(levels)
        movable = np.arange(levels.shape[1]) >= (0 if decided is None else decided + 1)
        # Uneven levels round far, so the second pass leaves them and makes up for it.
        for columns in (movable, movable & (self._even | self._box.log)):
            if good.all():
                return levels, good
            x = product.values(levels[~good])
            x = project(x, self._all, self._box, columns & ~(self._gapped & (x == 0)), self._margin)
            levels[~good, start:] = product.nearest(x)[:, start:]
            good = self.feasible(levels)
        rows = np.flatnonzero(~good)
        sums = product.values(levels[rows]) @ self._thin.weights.T
        changes = (self._thin.low + self._thin.high) / 2 - sums
        for at, basis in self._bases if decided is None else self._bases_from(decided):
            if len(rows) == 0:
                break
            tried = levels[rows]
            tried[:, at] += basis.solve(changes)
            mended = self.feasible(tried)
            levels[rows[mended]], good[rows[mended]] = tried[mended], True
            rows, changes = rows[~mended], changes[~mended]
        return levels, good

    @cached_property
    def moves(self) -> tuple[Ints, Floats]:
        """Short moves that keep the thin constraints, and how many times over each may."""
        moves, strides = [np.zeros((0, len(self._even)), np.int64)], [np.zeros(0)]
        for at, basis in self._bases:
            moves.append(np.zeros((len(basis.moves), len(self._even)), np.int64))
            moves[-1][:, at] = basis.moves
            strides.append(basis.strides)
        distinct, first = np.unique(np.vstack(moves), axis=0, return_index=True)
        return distinct, np.concatenate(strides)[first]

    @cached_property
    def _bases(self) -> list[tuple[Ints, Basis]]:
        """Bases that between them hold every column, then some of a few columns each."""
        rng, rows = np.random.default_rng(0), len(self._thin)
        order = self._columns[rng.permutation(len(self._columns))]
        widest = max(_WIDEST_BASIS, rows + 2)
        subsets = [np.roll(order, -i)[:widest] for i in range(0, len(order), widest - rows)]
        subsets += [rng.permutation(order)[: rows + i % 3] for i in range(_SMALL_BASES)]
        distinct = dict.fromkeys(tuple(sorted(each)) for each in subsets if len(each))
        return [self._basis(np.array(each)) for each in distinct]

    def _bases_from(self, decided: int) -> list[tuple[Ints, Basis]]:
        if decided not in self._later:
            at = self._columns[self._columns >= decided][:_WIDEST_BASIS]
            self._later[decided] = [self._basis(at, decided)] if len(at) else []
        return self._later[decided]

    def _basis(self, at: Ints, stiff: int | None = None) -> tuple[Ints, Basis]:
        steps = self._product.steps[at]
        extents = np.maximum((self._box.high - self._box.low)[at] / steps, 1)
        extents[at == stiff] /= _STIFFNESS
        widths = self._thin.high - self._thin.low
        return at, Basis(self._thin.weights[:, at] * steps, widths, extents)
