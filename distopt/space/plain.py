"""Turns NumPy's and pandas' values and tables into Python's, without importing pandas."""

import math
from collections.abc import Iterable, Mapping
from decimal import Decimal
from fractions import Fraction
from numbers import Real
from typing import Any

import numpy as np

from distopt.errors import InputError

_PLAIN = (float, int, str, bool)


def is_number(value: object) -> bool:
    """Tell a finite number from text, a truth value or NaN."""
    # The plain types come first, since a test against an abstract class is ten times as slow.
    real = isinstance(value, (float, int, Real))
    return real and not isinstance(value, bool) and math.isfinite(value)  # type: ignore[arg-type]


def is_missing(value: object) -> bool:
    """Tell None, NaN and pandas' NA from a value."""
    nan = isinstance(value, float) and math.isnan(value)
    return value is None or nan or type(value).__name__ == "NAType"


def plain_value(value: Any) -> Any:
    """Return a scalar as Python's own number, text or truth value; anything else as it is."""
    if type(value) in _PLAIN:
        return value
    if isinstance(value, Decimal | Fraction):
        return float(value)
    if getattr(value, "ndim", None) == 0:
        value = np.asanyarray(value)[()]
    if isinstance(value, np.floating):
        return float(str(value))  # As printed: float32's 0.1 is 0.1, and not 0.10000000149.
    if isinstance(value, np.generic) and value.dtype.kind in "biuU":
        return value.item()
    return value


def plain_list(values: Any) -> list[Any] | None:
    """Return the plain values of a list, array or column; None for text or a single value."""
    if hasattr(values, "__array__"):
        values = np.asanyarray(values)  # Iterating over a column would widen its float32.
        if values.ndim == 0:
            return None
        if values.dtype == float or values.dtype.kind in "biuU":
            return list(values.tolist())
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        return None
    return [plain_value(each) for each in values]


def as_mapping(row: Any) -> Mapping[Any, Any] | None:
    """Return a dictionary, Series, named tuple or structured row by name; otherwise None."""
    if isinstance(row, dict | Mapping):
        return row
    if isinstance(row, tuple) and hasattr(row, "_fields"):
        return dict(zip(row._fields, row, strict=True))
    if isinstance(row, np.void | np.ndarray) and row.dtype.names and row.ndim == 0:
        return {name: row[name] for name in row.dtype.names}
    if hasattr(row, "keys") and getattr(row, "ndim", None) == 1:
        return dict(zip(_distinct(row.keys()), plain_list(row) or (), strict=True))
    return None


def is_design(value: Any) -> bool:
    """Tell one design from a collection of them, which a Series of dictionaries is."""
    if hasattr(value, "iloc") and value.ndim == 1:
        return len(value) > 0 and not isinstance(value.iloc[0], Mapping)
    return as_mapping(value) is not None


def rows_of(designs: Any) -> list[Mapping[Any, Any]]:
    """Return the designs of a list, a data frame or a structured array, or one design alone."""
    if is_design(designs):
        designs = [designs]
    elif hasattr(designs, "columns"):
        names = _distinct(getattr(designs, "column_names", designs.columns))  # Arrow's differ.
        columns = [plain_list(designs[name]) or () for name in names]
        return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
    elif isinstance(designs, str) or not isinstance(designs, Iterable):
        raise InputError(f"give the designs as a list of {{name: value}}; found {designs!r:.80}")
    rows = []
    for number, design in enumerate(designs, 1):
        if (row := as_mapping(design)) is None:
            raise InputError(
                f"design {number}: expected a dictionary of {{name: value}}; found {design!r:.80}"
            )
        rows.append(row)
    return rows


def _distinct(labels: Iterable[Any]) -> list[Any]:
    names = [plain_value(each) for each in labels]
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise InputError(f"there are two columns named {twice!r}. Keep one of them.")
    return names
