"""What a user declares: ranges, choices, mixtures, constraints and forbidden combinations."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from numbers import Integral
from typing import Annotated, Any, ClassVar, Literal

from pydantic import ConfigDict, Discriminator, Field, Tag

from distopt.errors import InputError, unknown
from distopt.space.descriptors import by_level
from distopt.space.plain import as_mapping, is_number, plain_list, plain_value

MAX_LEVELS = 1_000_001
_STORED_IF_SET = ("when", "shared", "context", "descriptors")
"""Keys that a stored declaration leaves out unless they are used, as release 0.3 wrote it."""


class Declared:
    """Lets pydantic read a dataclass from a TOML table, refusing unknown keys."""

    __pydantic_config__: ClassVar = ConfigDict(extra="forbid")

    def as_dict(self: Any) -> dict[str, Any]:
        """Return the declaration as it is stored."""
        return {
            key: each for key, each in asdict(self).items() if each or key not in _STORED_IF_SET
        }


def _make_plain(declared: Any) -> None:
    for each in fields(declared):
        object.__setattr__(declared, each.name, plain_value(getattr(declared, each.name)))


def _require_numbers(what: str, **values: object) -> None:
    for key, value in values.items():
        if value is not None and not is_number(value):
            raise InputError(f"{what}: {key} must be a finite number; found {value!r}")


def _is_level(value: object) -> bool:
    return isinstance(value, str | bool) or is_number(value)


def _condition(what: str, given: object) -> dict[str, tuple[Any, ...]]:
    """Return `{variable: a level, or a list of them}` with a tuple of levels for each variable."""
    if not (named := as_mapping(given)):
        raise InputError(f"{what} needs {{variable: a level or a list of them}}; found {given!r}")
    condition = {}
    for name, wanted in named.items():
        levels = plain_list(sorted(wanted, key=repr) if isinstance(wanted, set) else wanted)
        levels = [plain_value(wanted)] if levels is None else levels
        if not levels or isinstance(wanted, Mapping) or not all(map(_is_level, levels)):
            raise InputError(
                f"{what}: give {name!r} a level or a list of levels; found {wanted!r:.80}"
            )
        condition[plain_value(name)] = tuple(dict.fromkeys(levels))
    return condition


def in_words(condition: Mapping[str, Sequence[Any]]) -> str:
    """Spell a condition, such as `solvent = water and base = NaH or BuLi`."""
    return " and ".join(
        f"{name} = {' or '.join(map(str, levels[:6]))}{' or ...' if len(levels) > 6 else ''}"
        for name, levels in condition.items()
    )


def _check_roles(what: str, variable: "Range | Choice") -> None:
    for key in ("shared", "context"):
        if not isinstance(flag := getattr(variable, key), bool):
            raise InputError(f"{what}: {key} must be true or false; found {flag!r}")
    if variable.shared and variable.context:
        raise InputError(
            f"{what} is both shared and context. Keep shared if the method chooses one value for "
            "each batch, or context if the value is only recorded."
        )
    when = None if variable.when in (None, {}) else _condition(f"{what}: when", variable.when)
    object.__setattr__(variable, "when", when)


@dataclass(frozen=True)
class Range(Declared):
    """A number from `low` to `high`. Its values are `int` where `low` and `step` both are.

    Args:
        name: The key of its value in a design.
        low: The least value.
        high: The greatest value.
        step: The distance between values, counted from `low`. Without it the range gets a round
            step that gives 10,000 to 25,000 levels.
        log: Sample and model it on a logarithmic scale.
        when: `{variable: a level or a list of levels}`. The range exists only where all of these
            hold. Elsewhere it is None in a design, and 0 in a `Constraint`.
        shared: All designs of a batch get the same value, which the method chooses.
        context: The value is recorded and modelled, but never chosen.

    Example:
        >>> Range("hours", 1, 8, step=1, when={"annealed": "yes"}).when
        {'annealed': ('yes',)}
    """

    name: str
    low: int | float
    high: int | float
    step: int | float | None = None
    log: bool = False
    when: Mapping[str, Any] | None = field(default=None, kw_only=True, hash=False)
    shared: bool = field(default=False, kw_only=True)
    context: bool = field(default=False, kw_only=True)
    type: Literal["range"] = field(default="range", repr=False, kw_only=True)

    def __post_init__(self) -> None:
        _make_plain(self)
        what = f"range {self.name!r}"
        _check_roles(what, self)
        _require_numbers(what, low=self.low, high=self.high, step=self.step)
        if self.low > self.high:
            raise InputError(
                f"{what} is empty: low {self.low} is above high {self.high}. Swap them."
            )
        if self.log and self.low <= 0:
            raise InputError(f"{what}: a log range needs low above 0; found {self.low}")
        if self.step is None:
            return
        if self.step <= 0:
            raise InputError(f"{what}: step must be above 0; found {self.step}")
        if 0 < (self.high - self.low) / self.step < 1 - 1e-9:
            raise InputError(
                f"{what}: step {self.step} is wider than the range. Use a smaller one."
            )
        if (self.high - self.low) / self.step >= MAX_LEVELS:
            raise InputError(
                f"{what}: step {self.step} gives more than {MAX_LEVELS:,} levels, the limit. "
                "Use a larger step, or leave it out."
            )

    @property
    def names(self) -> tuple[str, ...]:
        return (self.name,)

    @property
    def whole(self) -> bool:
        """Whether every level is an integer."""
        return isinstance(self.low, Integral) and isinstance(self.step, Integral)


@dataclass(frozen=True)
class Choice(Declared):
    """One of `levels`. Numbers are modelled by their size; anything else as unordered.

    Args:
        name: The key of its value in a design.
        levels: Texts, numbers or truth values.
        retired: Levels that may occur in told designs, but are never proposed.
        descriptors: Numbers that describe each level, from which the model learns which levels
            are alike: `{level: {descriptor: number}}`, or a data frame with a row for each level.
            With them, levels that are numbers are mere labels.
        when: As for a `Range`.
        shared: As for a `Range`.
        context: As for a `Range`.

    Example:
        >>> cones = {"PPh3": {"cone": 145}, "PtBu3": {"cone": 182}}
        >>> Choice("ligand", ["PPh3", "PtBu3"], descriptors=cones).levels
        ('PPh3', 'PtBu3')
    """

    name: str
    levels: Sequence[Any]
    retired: Sequence[Any] = ()
    descriptors: Any = field(default=None, kw_only=True, hash=False, repr=False)
    when: Mapping[str, Any] | None = field(default=None, kw_only=True, hash=False)
    shared: bool = field(default=False, kw_only=True)
    context: bool = field(default=False, kw_only=True)
    type: Literal["choice"] = field(default="choice", repr=False, kw_only=True)

    def __post_init__(self) -> None:
        _make_plain(self)
        what = f"choice {self.name!r}"
        listed, retired = plain_list(self.levels), plain_list(self.retired)
        if not listed:
            raise InputError(f"{what} is empty: give levels as a list of one or more values")
        if retired is None:
            raise InputError(f"{what}: give retired as a list of levels; found {self.retired!r}")
        count, levels = len(listed), (*listed, *retired)
        for level in levels:
            if not _is_level(level):
                raise InputError(f"{what}: a level must be text or a number; found {level!r}")
        if len(set(levels)) < len(levels):
            raise InputError(f"{what} lists a level twice. Keep one of each.")
        object.__setattr__(self, "levels", levels[:count])
        object.__setattr__(self, "retired", levels[count:])
        _check_roles(what, self)
        if self.descriptors is not None:
            described = by_level(self.name, self.descriptors, self.levels, self.retired)
            object.__setattr__(self, "descriptors", described)

    @property
    def names(self) -> tuple[str, ...]:
        return (self.name,)

    @property
    def ordered(self) -> bool:
        """Whether the levels are numbers, and none so long that a float confuses it."""
        if self.descriptors:
            return False
        return all(is_number(each) and float(each) == each for each in self.every_level)

    @property
    def every_level(self) -> tuple[Any, ...]:
        """The levels, and then the retired ones."""
        return (*self.levels, *self.retired)


@dataclass(frozen=True)
class Mixture(Declared):
    """Amounts that sum to a total. Each component is a key of the design.

    Args:
        components: `{name: (low, high)}`.
        step: Amounts are multiples of it. The default is a thousandth of the total.
        total: The sum of the amounts.
        max_components: At most this many amounts are above 0.
        min_amount: The least amount of a component that is present: one number for all, or
            `{component: number}` for some.
        partial: The sum may fall short of the total.

    Example:
        >>> steel = Mixture({"Fe": (0.7, 1), "Cr": (0, 0.3)}, step=0.01, min_amount={"Cr": 0.11})
        >>> steel.min_amounts
        {'Fe': 0.0, 'Cr': 0.11}
    """

    components: Mapping[str, tuple[float, float]]
    step: float | None = None
    total: float = 1.0
    max_components: int | None = None
    min_amount: float | Mapping[str, float] | None = None
    partial: bool = False
    type: Literal["mixture"] = field(default="mixture", repr=False, kw_only=True)

    def __post_init__(self) -> None:
        _make_plain(self)
        if not (given := as_mapping(self.components)):
            raise InputError("a mixture is empty: give components as {name: (low, high)}")
        copy: dict[str, tuple[float, float]] = {}
        object.__setattr__(self, "components", given)
        what = self.label
        _require_numbers(what, step=self.step, total=self.total)
        for name, pair in given.items():
            bounds = plain_list(pair) or []
            if len(bounds) != 2 or not all(map(is_number, bounds)):
                raise InputError(f"{what}: {name!r} needs bounds (low, high); found {pair!r}")
            if not 0 <= bounds[0] <= bounds[1]:
                raise InputError(f"{what}: {name!r} needs 0 <= low <= high; found {pair!r}")
            copy[plain_value(name)] = (float(bounds[0]), float(bounds[1]))
        object.__setattr__(self, "components", copy)
        self._check_min_amount()
        if self.total <= 0 or (self.step is not None and self.step <= 0):
            raise InputError(f"{what}: total and step must be above 0")
        if self.step is not None and not math.isclose(self.quanta * self.step, self.total):
            raise InputError(
                f"{what}: step {self.step:g} does not divide the total {self.total:g}. "
                f"Use one that does, such as {self.total / 100:g}."
            )
        if self.max_components is not None and (
            not isinstance(self.max_components, Integral) or self.max_components < 1
        ):
            raise InputError(f"{what}: max_components must be a whole number from 1")
        lows, highs = (math.fsum(each) for each in zip(*copy.values(), strict=True))
        if lows > self.total * (1 + 1e-9):
            raise InputError(
                f"{what} is empty: the lower bounds sum to {lows:g}, past the total "
                f"{self.total:g}. Lower them, or raise the total."
            )
        if highs < self.total * (1 - 1e-9) and not self.partial:
            raise InputError(
                f"{what} is empty: the upper bounds sum to {highs:g}, short of the total "
                f"{self.total:g}. Raise them, or set partial to true."
            )

    def _check_min_amount(self) -> None:
        if (given := as_mapping(self.min_amount)) is None:
            _require_numbers(self.label, min_amount=self.min_amount)
            return
        amounts = {plain_value(name): plain_value(each) for name, each in given.items()}
        for name, least in amounts.items():
            if name not in self.components:
                raise InputError(
                    f"{self.label}: min_amount: {unknown('component', name, self.names)}"
                )
            if not is_number(least) or least < 0:
                raise InputError(
                    f"{self.label}: the min_amount of {name!r} must be a number from 0; "
                    f"found {least!r}"
                )
            if least > (high := self.components[name][1]) > 0:
                raise InputError(
                    f"{self.label}: the min_amount {least:g} of {name!r} is above its upper bound "
                    f"{high:g}. Lower the one, or raise the other."
                )
        object.__setattr__(self, "min_amount", amounts or None)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.components)

    @property
    def min_amounts(self) -> dict[str, float]:
        """The least amount of each component where it is present, or 0."""
        if isinstance(self.min_amount, Mapping):
            return {name: float(self.min_amount.get(name, 0)) for name in self.components}
        return dict.fromkeys(self.components, float(self.min_amount or 0))

    @property
    def label(self) -> str:
        """How messages refer to this mixture."""
        more = ", ..." if len(self.components) > 3 else ""
        return f"mixture of {', '.join(map(str, self.names[:3]))}{more}"

    @property
    def quanta(self) -> int:
        """How many steps make the total."""
        return 1000 if self.step is None else round(self.total / self.step)


@dataclass(frozen=True)
class Constraint(Declared):
    """A linear limit: `at_least <= sum(weight * value) <= at_most`.

    Args:
        weights: `{variable: weight}`, for ranges, components and choices of numbers. A variable
            whose `when` does not hold counts as 0.
        at_most: The greatest sum.
        at_least: The least sum. The same number as `at_most` makes an equality.

    Example:
        >>> Constraint({"Co": 1, "Ni": 2}, at_most=0.5).label
        'Co + 2 Ni <= 0.5'
    """

    weights: Mapping[str, float]
    at_most: float | None = None
    at_least: float | None = None

    def __post_init__(self) -> None:
        _make_plain(self)
        if not (given := as_mapping(self.weights)):
            raise InputError("a constraint needs weights, as {variable: weight}")
        weights = {plain_value(name): plain_value(weight) for name, weight in given.items()}
        object.__setattr__(self, "weights", weights)
        what = f"constraint on {', '.join(map(str, self.weights))}"
        _require_numbers(what, at_most=self.at_most, at_least=self.at_least)
        _require_numbers(what, **{f"the weight of {n}": w for n, w in self.weights.items()})
        if self.at_most is None and self.at_least is None:
            raise InputError(f"{what}: give at_most, at_least or both")

    @property
    def label(self) -> str:
        """The constraint as a formula, such as `a + 2 b <= 5`."""
        terms = (
            ("- " if w < 0 else "+ ") + (f"{name}" if abs(w) == 1 else f"{abs(w):.12g} {name}")
            for name, w in self.weights.items()
        )
        total = " ".join(terms).removeprefix("+ ")
        if self.at_least is None:
            return f"{total} <= {self.at_most:.12g}"
        if self.at_most is None:
            return f"{total} >= {self.at_least:.12g}"
        if self.at_least == self.at_most:
            return f"{total} = {self.at_most:.12g}"
        return f"{self.at_least:.12g} <= {total} <= {self.at_most:.12g}"


@dataclass(frozen=True)
class Forbid(Declared):
    """A combination of levels that is never proposed.

    Args:
        forbid: `{variable: a level or a list of levels}`, for choices and ranges with a step. A
            design is forbidden where all of these hold. A variable whose `when` does not hold has
            none of its levels.

    Example:
        >>> Forbid({"solvent": "water", "base": ["NaH", "BuLi"]}).label
        'solvent = water and base = NaH or BuLi'
    """

    forbid: Mapping[str, Any]

    def __post_init__(self) -> None:
        object.__setattr__(self, "forbid", _condition("forbid", self.forbid))

    @property
    def label(self) -> str:
        """The combination in words."""
        return in_words(self.forbid)


def _kind_of_rule(given: object) -> str:
    forbids = isinstance(given, Forbid) or (isinstance(given, Mapping) and "forbid" in given)
    return "Forbid" if forbids else "Constraint"


Variable = Annotated[Range | Choice | Mixture, Field(discriminator="type")]
Rule = Annotated[
    Annotated[Constraint, Tag("Constraint")] | Annotated[Forbid, Tag("Forbid")],
    Discriminator(_kind_of_rule),
]
