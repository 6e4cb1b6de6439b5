"""Lists of designs: the variables that describe one, and the rules that its rows break."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from distopt.arrays import Bools, Floats
from distopt.errors import InputError
from distopt.space.coding import Coding, Labels, Ordinal, Scale, spacing
from distopt.space.conditions import forbidden
from distopt.space.limits import Limits
from distopt.space.plain import is_number, plain_value
from distopt.space.variables import (
    MAX_LEVELS,
    Choice,
    Constraint,
    Forbid,
    Mixture,
    Range,
    Rule,
    Variable,
)

_ROUNDING = 1e-9
"""A value may pass its bound by this share, which is only rounding."""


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
    x: Floats, variables: Sequence[Variable], rules: Sequence[Rule], coding: Coding
) -> dict[str, Bools]:
    """Return each bound or rule that some row of `x` breaks, and which rows do."""
    x = coding.canonical(x)
    return _faults(_bounds(x, variables, coding)) | broken_rules(x, variables, rules, coding)


def broken_rules(
    x: Floats, variables: Sequence[Variable], rules: Sequence[Rule], coding: Coding
) -> dict[str, Bools]:
    """Return each `Constraint` or `Forbid` that some row of `x` breaks, and which rows do."""
    constraints = [each for each in rules if isinstance(each, Constraint)]
    weighed = x * coding.active(x) if coding.conditions else x
    held = Limits.of(constraints, coding).each_holds(weighed).T
    forbids = [each for each in rules if isinstance(each, Forbid)]
    linear = ((f"breaking {c.label}", met) for c, met in zip(constraints, held, strict=True))
    logical = (
        (f"with the forbidden {each.label}", ~coding.holds(combination, x))
        for each, combination in zip(forbids, forbidden(variables, forbids), strict=True)
    )
    return _faults(chain(linear, logical))


def _faults(verdicts: Iterable[tuple[str, Bools]]) -> dict[str, Bools]:
    faults: dict[str, Bools] = {}
    for cause, met in verdicts:
        if not met.all():
            faults[cause] = faults.get(cause, False) | ~met
    return faults


def admit(count: int, faults: Mapping[str, Bools]) -> tuple[Bools, dict[str, int]]:
    """Return which candidates may be proposed, and count the others by their first fault.

    Each fault is (candidates, contexts). A candidate stays if it has no fault in some context.
    """
    allowed, dropped = np.ones((count, 1), bool), {}
    for cause, broken in faults.items():
        before, allowed = allowed.any(1), allowed & ~broken
        if lost := int((before & ~allowed.any(1)).sum()):
            dropped[cause] = lost
    kept = np.asarray(allowed.any(1))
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
            yield f"with {name!r} outside {bounds}", within(values, column)
    for mixture in (each for each in variables if isinstance(each, Mixture)):
        amounts = x[:, [coding.names.index(name) for name in mixture.names]]
        if most := mixture.max_components:
            cause = f"with more than {most} components (max_components) in the {mixture.label}"
            yield cause, (amounts > 0).sum(1) <= most
        for (name, least), amount in zip(mixture.min_amounts.items(), amounts.T, strict=True):
            what = repr(name) if isinstance(mixture.min_amount, Mapping) else "an amount"
            if least:
                cause = f"with {what} below {least:.12g} (min_amount) in the {mixture.label}"
                yield cause, (amount == 0) | (amount >= least * (1 - _ROUNDING))


def within(values: Floats, scale: Scale) -> Bools:
    """Tell which values lie within the bounds of a column, give or take rounding."""
    slack = _ROUNDING * (scale.high - scale.low)
    low = scale.low * (1 - _ROUNDING) if scale.log else scale.low - slack
    return (values >= low) & (values <= scale.high + slack)
