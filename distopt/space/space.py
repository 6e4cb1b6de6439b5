"""The space of designs."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from distopt.arrays import Bools, Floats, Ints
from distopt.errors import InputError
from distopt.space.coding import Coding, Design, Scale
from distopt.space.constrained import Constrained
from distopt.space.lattice import Lattice
from distopt.space.limits import Limits
from distopt.space.pool import MAX_CANDIDATES, Pool
from distopt.space.product import Product
from distopt.space.variables import Choice, Constraint, Mixture, Range, Variable, is_number

MAX_FEATURES = 500
"""Limit on the variables of a space; an unordered choice counts once for each level."""


class Space:
    """Every design that may be tried: `variables` in any combination that meets `constraints`.

    With `candidates`, only those of them that lie within the bounds and meet the constraints;
    they need not lie on the steps.

    Inside, a design is a row of integer `levels` on the `lattice`, and `x` is the same row in the
    user's units, with a choice as its level's index.
    """

    def __init__(
        self,
        variables: Iterable[Variable],
        constraints: Iterable[Constraint] = (),
        candidates: Iterable[Mapping[str, Any]] | None = None,
    ) -> None:
        self.variables, self.constraints = tuple(variables), tuple(constraints)
        _check(self.variables, self.constraints)
        self.coding = Coding(self.variables)
        self.names = self.coding.names
        if self.coding.edges[-1] > MAX_FEATURES:
            raise InputError(
                f"the space has {self.coding.edges[-1]:,} variables, counting each level of an "
                f"unordered choice; the limit is {MAX_FEATURES}. Fix or merge some of them."
            )
        limits = Limits(self.constraints, self.coding)
        self.candidates_only = candidates is not None
        self.lattice: Lattice
        if candidates is not None:
            self.lattice = Pool(self._admit(candidates, limits), self.coding)
        else:
            product = Product(self.variables, self.coding)
            self.lattice = Constrained(product, limits) if self.constraints else product

    @classmethod
    def from_candidates(cls, candidates: Iterable[Mapping[str, Any]]) -> "Space":
        """Return the space of only these designs; columns of numbers are ordered, others not."""
        rows = list(candidates)
        if not rows or not all(isinstance(row, Mapping) for row in rows):
            raise InputError("give the candidates as a list of one or more {name: value}")
        variables: list[Variable] = []
        for name in rows[0]:
            values = [row[name] for row in rows if name in row]
            if any(isinstance(value, str | bool) for value in values):
                variables.append(Choice(name, list(dict.fromkeys(values))))
                continue
            numbers = [value for value in values if is_number(value)] or [0]
            low, high = min(numbers), max(numbers)
            whole = all(isinstance(each, int) for each in numbers) and high - low < 1e6
            variables.append(Range(name, low, high, step=1 if whole else None))
        return cls(variables, candidates=rows)

    def _admit(self, candidates: Iterable[Mapping[str, Any]], limits: Limits) -> Floats:
        rows = list(candidates)
        if len(rows) > MAX_CANDIDATES:
            raise InputError(f"{len(rows):,} candidates is past the limit of {MAX_CANDIDATES:,}")
        x = self.encode(rows)
        kept = limits.hold(x)
        for column, values in zip(self.coding.columns, x.T, strict=True):
            if isinstance(column, Scale):
                slack = 1e-9 * (column.high - column.low)
                kept &= (values >= column.low - slack) & (values <= column.high + slack)
            else:
                kept &= values < column.count
        for mixture in (each for each in self.variables if isinstance(each, Mixture)):
            amounts = x[:, [self.names.index(name) for name in mixture.names]]
            kept &= (amounts > 0).sum(1) <= (mixture.max_components or amounts.shape[1])
            kept &= ((amounts == 0) | (amounts >= (mixture.min_amount or 0))).all(1)
        if not kept.any():
            raise InputError(
                "the space is empty: no candidate lies within the bounds and meets the "
                "constraints. Add candidates, or loosen these."
            )
        return x[kept]

    def __repr__(self) -> str:
        return f"Space({list(self.variables)!r}, constraints={list(self.constraints)!r})"

    def encode(self, designs: Iterable[Mapping[str, Any]]) -> Floats:
        """Return the `x` of each design, feasible or not."""
        return self.coding.encode(designs)

    def decode(self, x: Floats) -> list[Design]:
        """Return each `x` as `{name: value}`."""
        return self.coding.decode(x)

    def features(self, x: Floats) -> Floats:
        """Return what models see of each `x`: within the bounds, a point of the unit cube."""
        return self.coding.features(x)

    def values(self, levels: Ints) -> Floats:
        """Return the `x` of each row of levels."""
        return self.lattice.values(levels)

    def features_at(self, levels: Ints) -> Floats:
        """Return the features of each row of levels."""
        return self.features(self.values(levels))

    def sample(self, rng: np.random.Generator, n: int) -> Ints:
        """Draw the levels of `n` feasible designs uniformly."""
        return self.lattice.sample(rng, n)

    def nearest(self, x: Floats) -> Ints:
        """Return the levels of a feasible design close to each `x`."""
        return self.lattice.nearest(x)

    def contains(self, x: Floats) -> Bools:
        """Tell which rows of `x` are feasible designs, give or take rounding."""
        return self.locate(x)[1]

    def locate(self, x: Floats) -> tuple[Ints, Bools]:
        """Return `nearest(x)`, and which rows of `x` are those very designs."""
        levels = self.nearest(x)
        gaps = np.abs(self.features_at(levels) - self.features(x))
        return levels, gaps.max(1) < 2e-7


def _check(variables: Sequence[object], constraints: Sequence[object]) -> None:
    if not variables:
        raise InputError("the space is empty: declare at least one variable")
    names: Counter[str] = Counter()
    for variable in variables:
        if not isinstance(variable, Range | Choice | Mixture):
            raise InputError(f"a variable must be a Range, Choice or Mixture; found {variable!r}")
        names.update(variable.names)
    for name, count in names.items():
        if not isinstance(name, str) or not name:
            raise InputError(f"a variable's name must be text; found {name!r}")
        if count > 1:
            raise InputError(
                f"{name!r} is declared {count} times. Give each variable its own name."
            )
    for constraint in constraints:
        if not isinstance(constraint, Constraint):
            raise InputError(f"a constraint must be a Constraint; found {constraint!r}")
