"""What a user declares: ranges, choices, mixtures and linear constraints."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from numbers import Integral
from typing import Annotated, Any, ClassVar, Literal

from pydantic import ConfigDict, Field

from distopt.errors import InputError
from distopt.space.plain import as_mapping, is_number, plain_list, plain_value

MAX_LEVELS = 1_000_001


class Declared:
    """Lets pydantic read a dataclass from a TOML table, refusing unknown keys."""

    __pydantic_config__: ClassVar = ConfigDict(extra="forbid")


def _make_plain(declared: Any) -> None:
    for each in fields(declared):
        object.__setattr__(declared, each.name, plain_value(getattr(declared, each.name)))


def _require_numbers(what: str, **values: object) -> None:
    for key, value in values.items():
        if value is not None and not is_number(value):
            raise InputError(f"{what}: {key} must be a finite number; found {value!r}")


@dataclass(frozen=True)
class Range(Declared):
    """A number from `low` to `high`, in steps of `step` counted from `low`.

    Without a step the range gets a round one that gives 10,000 to 25,000 levels. With `log`,
    designs are sampled and modelled on a logarithmic scale. Values are `int` where `low` and
    `step` both are.
    """

    name: str
    low: int | float
    high: int | float
    step: int | float | None = None
    log: bool = False
    type: Literal["range"] = field(default="range", repr=False, kw_only=True)

    def __post_init__(self) -> None:
        _make_plain(self)
        what = f"range {self.name!r}"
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

    `retired` levels may occur in told designs, but are never proposed.
    """

    name: str
    levels: Sequence[Any]
    retired: Sequence[Any] = ()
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
            if not (isinstance(level, str | bool) or is_number(level)):
                raise InputError(f"{what}: a level must be text or a number; found {level!r}")
        if len(set(levels)) < len(levels):
            raise InputError(f"{what} lists a level twice. Keep one of each.")
        object.__setattr__(self, "levels", levels[:count])
        object.__setattr__(self, "retired", levels[count:])

    @property
    def names(self) -> tuple[str, ...]:
        return (self.name,)

    @property
    def ordered(self) -> bool:
        """Whether the levels are numbers, and none so long that a float confuses it."""
        return all(is_number(each) and float(each) == each for each in self.every_level)

    @property
    def every_level(self) -> tuple[Any, ...]:
        """The levels, and then the retired ones."""
        return (*self.levels, *self.retired)


@dataclass(frozen=True)
class Mixture(Declared):
    """Amounts, each within its `(low, high)`, that sum to `total` in multiples of `step`.

    `step` defaults to a thousandth of the total. At most `max_components` amounts are above 0,
    and those are at least `min_amount`. With `partial`, the sum may fall short of the total.
    """

    components: Mapping[str, tuple[float, float]]
    step: float | None = None
    total: float = 1.0
    max_components: int | None = None
    min_amount: float | None = None
    partial: bool = False
    type: Literal["mixture"] = field(default="mixture", repr=False, kw_only=True)

    def __post_init__(self) -> None:
        _make_plain(self)
        if not (given := as_mapping(self.components)):
            raise InputError("a mixture is empty: give components as {name: (low, high)}")
        copy: dict[str, tuple[float, float]] = {}
        object.__setattr__(self, "components", given)
        what = self.label
        _require_numbers(what, step=self.step, total=self.total, min_amount=self.min_amount)
        for name, pair in given.items():
            bounds = plain_list(pair) or []
            if len(bounds) != 2 or not all(map(is_number, bounds)):
                raise InputError(f"{what}: {name!r} needs bounds (low, high); found {pair!r}")
            if not 0 <= bounds[0] <= bounds[1]:
                raise InputError(f"{what}: {name!r} needs 0 <= low <= high; found {pair!r}")
            copy[plain_value(name)] = (float(bounds[0]), float(bounds[1]))
        object.__setattr__(self, "components", copy)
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

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.components)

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
    """A linear limit: `at_least <= sum(weight * value) <= at_most` over the named variables."""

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


Variable = Annotated[Range | Choice | Mixture, Field(discriminator="type")]
