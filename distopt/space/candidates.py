"""Lists of candidates: the variables that describe one, and which of its rows a space admits."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from distopt.arrays import Bools, Floats
from distopt.errors import InputError
from distopt.space.coding import Coding, Labels, Ordinal, Scale, spacing
from distopt.space.limits import Limits
from distopt.space.plain import is_number, plain_value
from distopt.space.variables import MAX_LEVELS, Choice, Constraint, Mixture, Range, Variable

_ROUNDING = 1e-9


def describe(rows: Sequence[Mapping[str, Any]]) -> list[Variable]:
    """Return a variable for each column: a range for evenly spread numbers, else a choice."""
    variables: list[Variable] = []
    for name in rows[0]:
        # Empty cells are passed over here, and refused with their row when the rows are encoded.
        cells = (plain_value(row.get(name)) for row in rows)
        values = [each for each in cells if isinstance(each, str | bool) or is_number(each)] or [0]
        levels = list(dict.fromkeys(values))
        if any(isinstance(each, str | bool) for each in values):
            variables.append(Choice(name, levels))
            continue
        levels.sort()
        numbers = np.unique(np.array(levels, float))
        if len(numbers) < len(levels) or spacing(numbers) != "linear":
            variables.append(Choice(name, levels))
            continue
        low, high = levels[0], levels[-1]
        whole = all(isinstance(each, int) for each in values) and high - low < MAX_LEVELS
        variables.append(Range(name, low, high, step=1 if whole else None))
    return variables


def breaches(
    x: Floats, variables: Sequence[Variable], constraints: Sequence[Constraint], coding: Coding
) -> dict[str, Bools]:
    """Return each rule that some row of `x` breaks, and which rows do."""
    held = Limits.of(constraints, coding).each_holds(x).T
    rules = [
        *_bounds(x, variables, coding),
        *((f"breaking {c.label}", met) for c, met in zip(constraints, held, strict=True)),
    ]
    return {cause: ~met for cause, met in rules if not met.all()}


def admit(count: int, faults: Mapping[str, Bools]) -> tuple[Bools, dict[str, int]]:
    """Return which candidates may be proposed, and count the others by their first fault."""
    kept, dropped = np.ones(count, bool), {}
    for cause, broken in faults.items():
        if (kept & broken).any():
            dropped[cause] = int((kept & broken).sum())
        kept &= ~broken
    if not kept.any():
        causes = "; ".join(f"{n:,} {cause}" for cause, n in dropped.items())
        raise InputError(
            "the space is empty: no candidate lies within the bounds and meets the "
            f"constraints ({causes}). Add candidates, or loosen these."
        )
    return kept, dropped


def _bounds(
    x: Floats, variables: Sequence[Variable], coding: Coding
) -> Iterator[tuple[str, Bools]]:
    """Yield each rule of the variables, in words that can follow a count, and who meets it."""
    retired = {each.name: each.retired for each in variables if isinstance(each, Choice)}
    for column, values in zip(coding.columns, x.T, strict=True):
        name = column.name
        if isinstance(column, Labels):
            yield f"with a retired level of {name!r}", values < column.count
        elif isinstance(column, Ordinal):
            yield f"with a retired level of {name!r}", ~np.isin(values, retired[name])
            yield f"with an unlisted level of {name!r}", np.isin(values, column.levels)
        else:
            bounds = f"{column.low:.12g} to {column.high:.12g}"
            yield f"with {name!r} outside {bounds}", _within(values, column)
    for mixture in (each for each in variables if isinstance(each, Mixture)):
        amounts = x[:, [coding.names.index(name) for name in mixture.names]]
        if most := mixture.max_components:
            cause = f"with more than {most} components (max_components) in the {mixture.label}"
            yield cause, (amounts > 0).sum(1) <= most
        if least := mixture.min_amount:
            cause = f"with an amount below {least:.12g} (min_amount) in the {mixture.label}"
            yield cause, np.asarray(((amounts == 0) | (amounts >= least * (1 - _ROUNDING))).all(1))


def _within(values: Floats, scale: Scale) -> Bools:
    slack = _ROUNDING * (scale.high - scale.low)
    low = scale.low * (1 - _ROUNDING) if scale.log else scale.low - slack
    return (values >= low) & (values <= scale.high + slack)
