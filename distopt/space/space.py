"""The space of designs."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Final

import numpy as np

from distopt.arrays import Bools, Floats, Ints
from distopt.errors import InputError
from distopt.space.candidates import admit, breaches, describe
from distopt.space.coding import Coding, Design
from distopt.space.lattice import Lattice
from distopt.space.plain import rows_of
from distopt.space.pool import MAX_CANDIDATES, Pool
from distopt.space.presolve import constrain
from distopt.space.product import Product
from distopt.space.variables import Choice, Constraint, Mixture, Range, Variable

MAX_FEATURES = 500
"""Limit on the variables of a space; an unordered choice counts once for each level."""


class Space:
    """Every design that may be tried: `variables` in any combination that meets `constraints`.

    With `candidates`, only those of them that lie within the bounds and meet the constraints;
    they need not lie on the steps. Wherever designs are taken, they may be dictionaries, Series, a
    data frame or a structured array. A space never changes once it is built.

    Inside, a design is a row of integer `levels` on the `lattice`, and `x` is the same row in the
    user's units, with an unordered choice as its level's index.
    """

    def __init__(
        self,
        variables: Iterable[Variable],
        constraints: Iterable[Constraint] = (),
        candidates: Iterable[Any] | None = None,
    ) -> None:
        self.variables: Final = tuple(variables)
        self.constraints: Final = tuple(constraints)
        _check(self.variables, self.constraints)
        self.coding = Coding(self.variables)
        self.names: Final = self.coding.names
        if self.coding.edges[-1] > MAX_FEATURES:
            raise InputError(
                f"the space has {self.coding.edges[-1]:,} variables, counting each level of an "
                f"unordered choice; the limit is {MAX_FEATURES}. Fix or merge some of them."
            )
        self.candidates_only = candidates is not None
        self._candidates: Floats = np.empty((0, len(self.names)))
        self._dropped: dict[str, int] = {}
        self.lattice: Lattice
        if candidates is not None:
            self._candidates = self.encode(_candidate_rows(candidates))
            kept, self._dropped = admit(len(self._candidates), self.breaches(self._candidates))
            self.lattice = Pool(self._candidates[kept], self.coding)
        elif self.constraints:
            self.lattice, self.coding = constrain(self.variables, self.constraints)
        else:
            self.lattice = Product(self.variables)

    @classmethod
    def from_candidates(cls, candidates: Iterable[Any]) -> "Space":
        """Return the space of only these designs; columns of numbers are ordered, others not."""
        rows = _candidate_rows(candidates)
        return cls(describe(rows), candidates=rows)

    @property
    def candidates(self) -> list[Design] | None:
        """The candidates as they were given, the dropped ones included; None without any."""
        return self.decode(self._candidates) if self.candidates_only else None

    @property
    def dropped(self) -> dict[str, int]:
        """How many candidates are left out, by cause. Each counts once, under its first cause."""
        return dict(self._dropped)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Space)
            and (self.names, self.variables) == (other.names, other.variables)
            and self.constraints == other.constraints
            and np.array_equal(self._candidates, other._candidates)
        )

    def __hash__(self) -> int:
        return hash(self.names)

    def __repr__(self) -> str:
        return f"Space({list(self.variables)!r}, constraints={list(self.constraints)!r})"

    def plain(self, designs: Iterable[Any]) -> list[Design]:
        """Check designs, feasible or not, and return them as dictionaries of Python's values."""
        return self.decode(self.encode(designs))

    def encode(self, designs: Iterable[Any]) -> Floats:
        """Return the `x` of each design, feasible or not."""
        return self.coding.encode(designs)

    def decode(self, x: Floats) -> list[Design]:
        """Return each `x` as `{name: value}`."""
        return self.coding.decode(x)

    def features(self, x: Floats) -> Floats:
        """Return what models see of each `x`: if feasible, a point of the unit cube."""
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

    def breaches(self, x: Floats) -> dict[str, Bools]:
        """Return each bound or constraint that rows of `x` break, in words, and which rows do.

        Steps and a mixture's total do not count, since measured designs seldom meet them exactly.
        """
        return breaches(x, self.variables, self.constraints, self.coding)

    def locate(self, x: Floats) -> tuple[Ints, Bools]:
        """Return `nearest(x)`, and which rows of `x` are those very designs."""
        levels = self.nearest(x)
        gaps = np.abs(self.features_at(levels) - self.features(x))
        return levels, gaps.max(1) < 2e-7


def _candidate_rows(candidates: Iterable[Any]) -> list[Mapping[str, Any]]:
    rows = rows_of(candidates)
    if not rows:
        raise InputError("the space is empty: give the candidates as one or more {name: value}")
    if len(rows) > MAX_CANDIDATES:
        raise InputError(f"{len(rows):,} candidates is past the limit of {MAX_CANDIDATES:,}")
    return rows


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
