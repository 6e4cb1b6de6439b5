"""One design in three forms: the user's dictionary, a row of numbers `x`, and model features."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from distopt.arrays import Bools, Floats, Ints
from distopt.errors import InputError, unknown
from distopt.space.conditions import Condition, conditions_of
from distopt.space.plain import is_missing, is_number, plain_value, rows_of
from distopt.space.variables import Choice, Mixture, Range, Variable, in_words

Design = dict[str, Any]

_EVEN_UP_TO = 5
"""Levels are evenly spaced while their widest gap is at most this many times their narrowest."""
_LOG_GAIN = 3
"""How many times more even the logarithms of levels must be, to be modelled in their place."""
_FEW_LEVELS = 12
"""More levels than this are judged by their quartiles."""
_SAME = 1e-12
"""Numbers that differ by this share of their size are one level, as 0.1 + 0.2 and 0.3 are."""


def closest(grid: Floats | Ints, x: Floats | Ints) -> Ints:
    """Return the index of the entry of the sorted `grid` that is closest to each `x`."""
    above = np.minimum(np.searchsorted(grid, x), len(grid) - 1)
    below = np.maximum(above - 1, 0)
    return np.where(x - grid[below] <= grid[above] - x, below, above)


def steps_in(low: float, high: float, step: float) -> int:
    """Return how many whole steps fit from `low` to `high`, give or take rounding."""
    return math.floor((high - low) / step + 1e-9)


def spacing(levels: Floats) -> Literal["linear", "log", "rank"]:
    """Return the scale on which sorted, distinct numbers lie about evenly.

    On a linear scale, doses of 0, 1e-5, 1e-4, ..., 1 would look alike to a model, but for the last
    two. Many levels are judged by their quartiles, since some always lie close by chance.
    """
    if len(levels) < 3:
        return "linear"
    if len(levels) > _FEW_LEVELS:
        levels = np.quantile(levels, np.linspace(0, 1, 5))
    gaps = np.diff(levels)
    unevenness = gaps.max() / gaps.min()
    if levels[0] > 0:
        gaps = np.log1p(gaps / levels[:-1])
        if gaps.max() / gaps.min() <= min(unevenness / _LOG_GAIN, _EVEN_UP_TO):
            return "log"
    return "linear" if unevenness <= _EVEN_UP_TO else "rank"


class Scale:
    """Codes a number: `x` is the number, and its feature runs from 0 to 1 over the bounds."""

    width = 1

    def __init__(
        self, name: str, low: float, high: float, log: bool, whole: bool, step: float | None = None
    ) -> None:
        self.name, self.low, self.high, self.log, self._whole = name, low, high, log, whole
        self.linear, self._step = not log, step
        self.focus(low, high)

    def focus(self, low: float, high: float) -> None:
        """Let the feature run from 0 to 1 between these numbers."""
        self.origin = float(self._bend(np.array(low)))
        # A fixed variable still needs a scale, since earlier measurements may have varied it.
        self.span = float(self._bend(np.array(high))) - self.origin or max(abs(self.origin), 1.0)

    def _bend(self, x: Floats) -> Floats:
        # Measured data may hold a 0 that a log range excludes: it lies a decade below the range.
        return np.log(np.where(x > 0, x, self.low / 10)) if self.log else x

    def encode(self, value: object) -> float:
        if not is_number(value):
            raise InputError(f"{self.name!r} must be a finite number; found {value!r}")
        return float(value)  # type: ignore[arg-type]

    def decode(self, x: float) -> Any:
        return int(x) if self._whole and x.is_integer() else x

    def is_among(self, x: Floats, levels: Sequence[Any]) -> Bools:
        """Tell which numbers are one of `levels`. A measured one counts as its nearest level."""
        x, numbers = self._rounded(x), np.sort(self._rounded(np.array(levels, float)))
        return np.abs(numbers[closest(numbers, x)] - x) <= _SAME * np.abs(x)

    def _rounded(self, x: Floats) -> Floats:
        """Return a number that is the same for all `x` with the same nearest level."""
        if self._step is None:
            return x
        return np.clip(
            np.ceil((x - self.low) / self._step - 0.5), 0, steps_in(self.low, self.high, self._step)
        )

    def features(self, x: Floats) -> Floats:
        return ((self._bend(x) - self.origin) / self.span)[:, None]

    def invert(self, features: Floats) -> Floats:
        bent = self.origin + features[:, 0] * self.span
        return np.exp(bent) if self.log else bent


class Ordinal(Scale):
    """Codes a choice of numbers: `x` is the number, listed or not.

    Its feature follows the number, its logarithm or its rank among the levels: see `spacing`.
    """

    def __init__(self, choice: Choice) -> None:
        self.levels: Floats = np.sort(np.array(choice.levels, float))
        self._declared = {float(level): level for level in choice.every_level}
        # A level that passed through single precision, as in a table of mixed types, is that level.
        with np.errstate(over="ignore"):
            singles = np.array(list(self._declared), np.float32).tolist()
        self._widened = {
            single: level
            for single, level in zip(singles, self._declared, strict=True)
            if single not in self._declared and not single.is_integer()
        }
        scale = spacing(self.levels)
        self._ranked = scale == "rank"
        low, high = self.levels[[0, -1]].tolist()
        whole = all(isinstance(level, int) for level in choice.levels)
        super().__init__(choice.name, low, high, scale == "log", whole)
        self.linear = scale == "linear"

    def _bend(self, x: Floats) -> Floats:
        if not self._ranked:
            return super()._bend(x)
        levels = self.levels
        below = np.maximum(levels[0] - x, 0) / (levels[1] - levels[0])
        above = np.maximum(x - levels[-1], 0) / (levels[-1] - levels[-2])
        # Beyond the levels a number counts in their outermost gap, and far ones by their logarithm.
        return np.asarray(np.interp(x, levels, np.arange(len(levels))) + np.arcsinh(above - below))

    def _rounded(self, x: Floats) -> Floats:
        return closest(np.sort(list(self._declared)), x).astype(float)

    def encode(self, value: object) -> float:
        number = super().encode(int(value) if isinstance(value, bool) else value)
        return self._widened.get(number, number)

    def decode(self, x: float) -> Any:
        return self._declared[x] if x in self._declared else super().decode(x)

    def invert(self, features: Floats) -> Floats:
        return self.levels[closest(self.features(self.levels)[:, 0], features[:, 0])]


class Labels:
    """Codes an unordered choice: `x` is the level's index, and each level has a feature."""

    low = 0.0

    def __init__(self, choice: Choice) -> None:
        self.name, self.count, self._levels = choice.name, len(choice.levels), choice.every_level
        self._index = {level: index for index, level in enumerate(self._levels)}
        self.width = 1 if len(self._levels) <= 2 else len(self._levels)

    def encode(self, value: Any) -> float:
        try:
            return float(self._index[value])
        except (KeyError, TypeError):
            raise unknown(f"level of {self.name!r}", value, self._levels[: self.count]) from None

    def decode(self, x: float) -> Any:
        return self._levels[round(x)]

    def is_among(self, x: Floats, levels: Sequence[Any]) -> Bools:
        wanted = np.zeros(len(self._levels), bool)
        wanted[[self._index[each] for each in levels]] = True
        return wanted.take(x.astype(int))

    def features(self, x: Floats) -> Floats:
        return x[:, None] if self.width == 1 else 1.0 * (x[:, None] == np.arange(self.width))

    def invert(self, features: Floats) -> Floats:
        own = self.features(np.arange(self.count, dtype=float))
        nearest: Floats = ((own**2).sum(1) - 2 * features @ own.T).argmin(1).astype(float)
        return nearest


class Coding:
    """Translates whole designs; a column for each range, choice and mixture component.

    The features of the ranges in `windows` run from 0 to 1 over these parts of them. A variable
    whose `when` does not hold is inactive: None in a design, and at its lowest level in `x`.
    """

    def __init__(
        self,
        variables: Sequence[Variable],
        windows: Mapping[str, tuple[float, float]] | None = None,
    ) -> None:
        self.columns = [column for variable in variables for column in _columns(variable)]
        for column in self.columns:
            if windows and column.name in windows and isinstance(column, Scale):
                column.focus(*windows[column.name])
        self.names = tuple(column.name for column in self.columns)
        self.edges = np.cumsum([0] + [column.width for column in self.columns])
        """Column j owns the features from `edges[j]` up to `edges[j + 1]`."""
        # Features are on every hot path, so plain numbers and labels are each coded all at once.
        plain = [c if isinstance(c, Scale) and c.linear else None for c in self.columns]
        widths = np.diff(self.edges)
        self._others = [j for j, column in enumerate(plain) if column is None and widths[j] == 1]
        self._sources = np.repeat(np.arange(len(plain)), widths)
        self._one_hot = widths[self._sources] > 1
        self._places = np.arange(self.edges[-1]) - self.edges[self._sources]
        self._origins, self._spans = np.array(
            [(c.origin, c.span) if c else (0, 1) for c in plain], float
        ).T
        mixtures = [each.components for each in variables if isinstance(each, Mixture)]
        optional = [name for each in mixtures for name, (low, _) in each.items() if low == 0]
        self.amounts: Bools = np.isin(self.names, optional)[self._sources]
        """Which features are amounts of a mixture's component, counted from none."""
        self.index = {name: j for j, name in enumerate(self.names)}
        self.conditions = {self.index[name]: c for name, c in conditions_of(variables).items()}
        """What must hold for each conditional column to be active; parents come first."""
        self.descriptors: dict[int, Floats] = {
            self.index[each.name]: _descriptor_table(each)
            for each in variables
            if isinstance(each, Choice) and each.descriptors
        }
        """By column: (levels and then retired ones, descriptors), NaN where one is missing."""

    def holds(self, condition: Condition, x: Floats) -> Bools:
        """Tell in which rows of `x` each variable of the condition is at one of its levels."""
        met = np.ones(len(x), bool)
        for name, levels in condition.items():
            j = self.index[name]
            met &= self.columns[j].is_among(x[:, j], levels) if levels else False
        return met

    def active(self, x: Floats) -> Bools:
        """Tell which variables exist in each design: (n, columns) -> (n, columns)."""
        active = np.ones(x.shape, bool)
        for j, condition in self.conditions.items():
            active[:, j] = self.holds(condition, x)
        return active

    def canonical(self, x: Floats) -> Floats:
        """Put inactive variables at their lowest level, so that they tell no designs apart."""
        if not self.conditions:
            return x
        return np.where(self.active(x), x, [column.low for column in self.columns])

    def lowest(self, names: Iterable[str]) -> Design:
        """Return the lowest level of each of these variables."""
        columns = (self.columns[self.index[name]] for name in names)
        return {column.name: column.decode(float(column.low)) for column in columns}

    def encode(self, designs: Any) -> Floats:
        """Return the `x` of each design. Whatever stands for an inactive variable is ignored."""
        given, rows, number = rows_of(designs), [], 0
        blank = self.lowest(self.names[j] for j in self.conditions)
        try:
            for number in range(len(given)):
                rows.append(self._encode({**given[number], **blank} if blank else given[number]))
            x = np.array(rows, float).reshape(-1, len(self.columns))
            for j, condition in self.conditions.items():
                for number in np.flatnonzero(self.holds(condition, x)).tolist():
                    x[number, j] = self._encode_active(j, given[number])
        except InputError as error:
            raise InputError(f"design {number + 1}: {error}") from None
        return x

    def _encode_active(self, j: int, design: Mapping[str, Any]) -> float:
        value = plain_value(design.get(self.names[j]))
        if is_missing(value):
            raise InputError(
                f"no value for {self.names[j]!r}, which exists where "
                f"{in_words(self.conditions[j])}. Add it."
            )
        return self.columns[j].encode(value)

    def _encode(self, design: Mapping[str, Any]) -> list[float]:
        if extra := design.keys() - self.names:
            raise unknown("variable", min(extra, key=str), self.names)
        if len(design) < len(self.names):
            raise InputError(
                f"no value for {[n for n in self.names if n not in design]}. Add them."
            )
        # A finite float is a range's own `x`. Most values are, and a call for each would be slow.
        return [
            value
            if type(value := design[column.name]) is float
            and type(column) is Scale
            and math.isfinite(value)
            else column.encode(plain_value(value))
            for column in self.columns
        ]

    def decode(self, x: Floats) -> list[Design]:
        x = np.asarray(x, float)
        designs = [
            {each.name: each.decode(value) for each, value in zip(self.columns, row, strict=True)}
            for row in x.tolist()
        ]
        if self.conditions and designs:
            for row, j in np.argwhere(~self.active(x)).tolist():
                designs[row][self.names[j]] = None
        return designs

    def features(self, x: Floats) -> Floats:
        x = self.canonical(x)
        features: Floats = ((x - self._origins) / self._spans).take(self._sources, axis=1)
        if self._one_hot.any():
            np.copyto(features, features == self._places, where=self._one_hot)
        for j in self._others:
            features[:, self.edges[j] : self.edges[j + 1]] = self.columns[j].features(x[:, j])
        return features

    def invert(self, features: Floats) -> Floats:
        """Return the `x` whose features are closest."""
        parts = np.split(features, self.edges[1:-1], axis=1)
        return np.column_stack([c.invert(p) for c, p in zip(self.columns, parts, strict=True)])


def _descriptor_table(choice: Choice) -> Floats:
    rows = [choice.descriptors.get(level, {}) for level in choice.every_level]
    names = dict.fromkeys(name for row in rows for name in row)
    return np.array([[row.get(name, np.nan) for name in names] for row in rows], float)


def _columns(variable: Variable) -> list[Scale | Labels]:
    match variable:
        case Range():
            return [
                Scale(
                    variable.name,
                    variable.low,
                    variable.high,
                    variable.log,
                    variable.whole,
                    variable.step,
                )
            ]
        case Choice():
            return [Ordinal(variable) if variable.ordered else Labels(variable)]
        case Mixture():
            return [
                Scale(name, low, min(high, variable.total), log=False, whole=False)
                for name, (low, high) in variable.components.items()
            ]
