"""The space of designs."""

import copy
import itertools
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Final

import numpy as np

from distopt.arrays import Bools, Floats, Ints
from distopt.errors import InputError
from distopt.space.builder import Builder, PoolBuilder
from distopt.space.candidates import breaches, describe
from distopt.space.coding import Coding, Design
from distopt.space.conditions import check_conditions
from distopt.space.plain import rows_of
from distopt.space.pool import MAX_CANDIDATES
from distopt.space.presolve import windows
from distopt.space.variables import (
    Choice,
    Constraint,
    Forbid,
    Mixture,
    Range,
    Rule,
    Variable,
    in_words,
)

MAX_FEATURES = 500
"""Limit on the variables of a space; an unordered choice counts once for each level."""
_SAME_DESIGN = 2e-7
"""Features this close are one design: above single precision's error, below the finest step."""


class Space:
    """Every design that may be tried. A space never changes once it is built.

    Wherever designs are taken, they may be dictionaries, Series, a data frame or a structured
    array. Inside, a design is a row of integer `levels` on the `lattice`, and `x` is the same row
    in the user's units, with an unordered choice as its level's index.

    Args:
        variables: Ranges, choices and mixtures.
        constraints: `Constraint`s that every design meets, and combinations to `Forbid`.
        candidates: If given, the only designs. Those that break a bound or a constraint are
            dropped; they need not lie on the steps. Contexts are no part of them.

    Raises:
        InputError: If no design is left, or a rule names what the space lacks.

    Example:
        >>> annealed = Choice("annealed", ["no", "yes"])
        >>> space = Space([annealed, Range("hours", 1, 8, step=1, when={"annealed": "yes"})])
        >>> space.plain([{"annealed": "no", "hours": 2}])
        [{'annealed': 'no', 'hours': None}]
    """

    def __init__(
        self,
        variables: Iterable[Variable],
        constraints: Iterable[Rule] = (),
        candidates: Iterable[Any] | None = None,
    ) -> None:
        self.variables: Final = tuple(variables)
        self.constraints: Final = tuple(constraints)
        self.candidates_only = candidates is not None
        _check(self.variables, self.constraints)
        check_conditions(self.variables, self.constraints, self.candidates_only)
        single = [each for each in self.variables if not isinstance(each, Mixture)]
        self.shared: Final = tuple(each.name for each in single if each.shared)
        """The variables that have one value for a whole batch."""
        self.context: Final = tuple(each.name for each in single if each.context)
        """The variables that are recorded, but never chosen."""
        self.fixed: Mapping[str, Any] = {}
        """The values that `restrict` has fixed."""
        self.coding = Coding(self.variables)
        self.names: Final = self.coding.names
        if self.coding.edges[-1] > MAX_FEATURES:
            raise InputError(
                f"the space has {self.coding.edges[-1]:,} variables, counting each level of an "
                f"unordered choice; the limit is {MAX_FEATURES}. Fix or merge some of them."
            )
        self._candidates: Floats = np.empty((0, len(self.names)))
        self._dropped: dict[str, int] = {}
        if candidates is None:
            if linear := [each for each in self.constraints if isinstance(each, Constraint)]:
                self.coding = Coding(self.variables, windows(self.variables, linear))
            self._builder = Builder(self.variables, self.constraints, self.coding)
        else:
            self._candidates = self._encode_candidates(_candidate_rows(candidates))
            pools = PoolBuilder(self.variables, self.constraints, self.coding, self._candidates)
            self._builder, self._dropped = pools, pools.dropped
        self.lattice = self._builder.lattice({})

    def _encode_candidates(self, rows: list[Mapping[str, Any]]) -> Floats:
        """Encode candidates with each context at its lowest level, whatever they say of it."""
        for j, condition in self.coding.conditions.items():
            if self.names[j] not in self.context and (named := condition.keys() & self.context):
                raise InputError(
                    f"the when of {self.names[j]!r} names the context {min(named)!r}, which is no "
                    "part of the candidates. Remove that when, or forbid the combinations."
                )
        lowest = self.coding.lowest(self.context)
        return self.encode([{**row, **lowest} for row in rows] if lowest else rows)

    def restrict(self, fixed: Mapping[str, Any]) -> "Space":
        """Return the space of only those designs that have the `fixed` values.

        It has the same variables, coding and level numbers. Only a range without a step, or a
        mixture without one, may be numbered anew if a constraint weighs it.

        Args:
            fixed: `{variable or component: value}`. A value between two steps is kept exactly,
                and a context may lie outside its bounds. A value for a variable with `when` asks
                for designs in which it exists, and None for the others; but the value of a shared
                variable or a context applies wherever it exists.

        Raises:
            InputError: If no design has these values.

        Example:
            >>> space = Space([Range("T", 700, 900, step=100), Choice("gas", ["Ar", "N2"])])
            >>> warm = space.restrict({"T": 750})
            >>> warm.decode(warm.values(warm.lattice.listing(10)))
            [{'T': 750, 'gas': 'Ar'}, {'T': 750, 'gas': 'N2'}]
        """
        values = self._builder.checked(fixed)
        if values.items() <= self.fixed.items():
            return self
        part = copy.copy(self)
        part.fixed = {**self.fixed, **values}
        try:
            for name in (name for name in self.fixed if self.fixed[name] != part.fixed[name]):
                raise InputError(f"{name!r} is already fixed at {self.fixed[name]!r}.")
            part.lattice = self._builder.lattice(part.fixed)
        except InputError as error:
            said = in_words({name: [value] for name, value in part.fixed.items()})
            raise InputError(f"no design is left with {said}: {error}") from None
        return part

    @classmethod
    def from_candidates(cls, candidates: Iterable[Any]) -> "Space":
        """Return the space of only these designs; columns of numbers are ordered, others not."""
        rows = _candidate_rows(candidates)
        return cls(describe(rows), candidates=rows)

    @property
    def candidates(self) -> list[Design] | None:
        """The candidates as they were given, the dropped ones included; None without any."""
        if not self.candidates_only:
            return None
        designs = self.decode(self._candidates)
        for design, name in itertools.product(designs, self.context):
            del design[name]
        return designs

    @property
    def dropped(self) -> dict[str, int]:
        """How many candidates are left out, by cause. Each counts once, under its first cause."""
        return dict(self._dropped)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Space)
            and (self.names, self.variables) == (other.names, other.variables)
            and (self.constraints, self.fixed) == (other.constraints, other.fixed)
            and np.array_equal(self._candidates, other._candidates)
        )

    def __hash__(self) -> int:
        return hash(self.names)

    def __repr__(self) -> str:
        whole = f"Space({list(self.variables)!r}, constraints={list(self.constraints)!r})"
        return f"{whole}.restrict({self.fixed!r})" if self.fixed else whole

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
        return levels, gaps.max(1) < _SAME_DESIGN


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
        if not isinstance(constraint, Constraint | Forbid):
            raise InputError(f"a constraint must be a Constraint or a Forbid; found {constraint!r}")
