"""One design in three forms: the user's dictionary, a row of numbers `x`, and model features."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from distopt.arrays import Bools, Floats
from distopt.errors import InputError, unknown
from distopt.space.variables import Choice, Mixture, Range, Variable, is_number

Design = dict[str, Any]


class Scale:
    """Codes a number: `x` is the number, and its feature runs from 0 to 1 over the bounds."""

    width = 1

    def __init__(self, name: str, low: float, high: float, log: bool, whole: bool) -> None:
        self.name, self.low, self.high, self.log, self._whole = name, low, high, log, whole
        self._origin = float(self._bend(np.array(low)))
        # A fixed variable still needs a scale, since earlier measurements may have varied it.
        self.span = float(self._bend(np.array(high))) - self._origin or max(abs(self._origin), 1.0)

    def _bend(self, x: Floats) -> Floats:
        # Measured data may hold a 0 that a log range excludes: it lies a decade below the range.
        return np.log(np.where(x > 0, x, self.low / 10)) if self.log else x

    def encode(self, value: object) -> float:
        if not is_number(value):
            raise InputError(f"{self.name!r} must be a finite number; found {value!r}")
        return float(value)  # type: ignore[arg-type]

    def decode(self, x: float) -> Any:
        return int(x) if self._whole and x.is_integer() else x

    def numbers(self, x: Floats) -> Floats:
        return x

    def features(self, x: Floats) -> Floats:
        return ((self._bend(x) - self._origin) / self.span)[:, None]

    def invert(self, features: Floats) -> Floats:
        bent = self._origin + features[:, 0] * self.span
        return np.exp(bent) if self.log else bent


class Levels:
    """Codes a choice: `x` is the level's index; features are its size, or one for each level.

    An ordered choice accepts a measured number between or beyond its levels. Its `x` is then
    `len(levels) + k` for the k-th such number met, so the number itself is kept.
    """

    def __init__(self, choice: Choice) -> None:
        self.name, self.ordered, self.count = choice.name, choice.ordered, len(choice.levels)
        self._levels = [*choice.levels, *choice.retired]
        self._index = {level: index for index, level in enumerate(self._levels)}
        self.width = 1 if self.ordered or len(self._levels) <= 2 else len(self._levels)
        if self.ordered:
            self._scale = Scale(self.name, min(choice.levels), max(choice.levels), False, False)

    def encode(self, value: Any) -> float:
        if self.ordered and is_number(value) and value not in self._index:
            self._index[value] = len(self._levels)
            self._levels.append(value)
        try:
            return float(self._index[value])
        except (KeyError, TypeError):
            raise unknown(f"level of {self.name!r}", value, self._levels[: self.count]) from None

    def decode(self, x: float) -> Any:
        return self._levels[round(x)]

    def numbers(self, x: Floats) -> Floats:
        """Return the levels' own numbers; for an unordered choice, their indices."""
        return np.array(self._levels, float)[np.rint(x).astype(int)] if self.ordered else x

    def features(self, x: Floats) -> Floats:
        if self.ordered:
            return self._scale.features(self.numbers(x))
        return x[:, None] if self.width == 1 else 1.0 * (x[:, None] == np.arange(self.width))

    def invert(self, features: Floats) -> Floats:
        own = self.features(np.arange(self.count, dtype=float))
        closest: Floats = ((own**2).sum(1) - 2 * features @ own.T).argmin(1).astype(float)
        return closest


class Coding:
    """Translates whole designs; a column for each range, choice and mixture component."""

    def __init__(self, variables: Sequence[Variable]) -> None:
        self.columns = [column for variable in variables for column in _columns(variable)]
        self.names = tuple(column.name for column in self.columns)
        self.edges = np.cumsum([0] + [column.width for column in self.columns])
        """Column j owns the features from `edges[j]` up to `edges[j + 1]`."""
        # Features are on every hot path, so plain numbers and labels are each coded all at once.
        plain = [c if isinstance(c, Scale) and not c.log else None for c in self.columns]
        widths = np.diff(self.edges)
        self._others = [j for j, column in enumerate(plain) if column is None and widths[j] == 1]
        self._sources = np.repeat(np.arange(len(plain)), widths)
        self._one_hot = widths[self._sources] > 1
        self._places = np.arange(self.edges[-1]) - self.edges[self._sources]
        self._lows, self._spans = np.array(
            [(c.low, c.span) if c else (0, 1) for c in plain], float
        ).T
        mixtures = [each.components for each in variables if isinstance(each, Mixture)]
        optional = [name for each in mixtures for name, (low, _) in each.items() if low == 0]
        self.amounts: Bools = np.isin(self.names, optional)[self._sources]
        """Which features are amounts of a mixture's component, counted from none."""

    def encode(self, designs: Iterable[Mapping[str, Any]]) -> Floats:
        rows = []
        for number, design in enumerate(designs, 1):
            try:
                rows.append(self._encode(design))
            except InputError as error:
                raise InputError(f"design {number}: {error}") from None
        return np.array(rows, float).reshape(-1, len(self.columns))

    def _encode(self, design: Mapping[str, Any]) -> list[float]:
        if not isinstance(design, Mapping):
            raise InputError(f"expected a dictionary of {{name: value}}; found {design!r:.80}")
        if extra := design.keys() - self.names:
            raise unknown("variable", min(extra, key=str), self.names)
        if len(design) < len(self.names):
            raise InputError(
                f"no value for {[n for n in self.names if n not in design]}. Add them."
            )
        return [column.encode(design[column.name]) for column in self.columns]

    def decode(self, x: Floats) -> list[Design]:
        return [
            {each.name: each.decode(value) for each, value in zip(self.columns, row, strict=True)}
            for row in np.asarray(x, float).tolist()
        ]

    def features(self, x: Floats) -> Floats:
        features: Floats = ((x - self._lows) / self._spans).take(self._sources, axis=1)
        if self._one_hot.any():
            np.copyto(features, features == self._places, where=self._one_hot)
        for j in self._others:
            features[:, self.edges[j] : self.edges[j + 1]] = self.columns[j].features(x[:, j])
        return features

    def invert(self, features: Floats) -> Floats:
        """Return the `x` whose features are closest."""
        parts = np.split(features, self.edges[1:-1], axis=1)
        return np.column_stack([c.invert(p) for c, p in zip(self.columns, parts, strict=True)])


def _columns(variable: Variable) -> list[Scale | Levels]:
    match variable:
        case Range():
            return [Scale(variable.name, variable.low, variable.high, variable.log, variable.whole)]
        case Choice():
            return [Levels(variable)]
        case Mixture():
            return [
                Scale(name, low, min(high, variable.total), log=False, whole=False)
                for name, (low, high) in variable.components.items()
            ]
