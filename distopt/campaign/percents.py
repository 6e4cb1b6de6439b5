"""Whether a campaign means 31 or 0.31 by a workbook's cell that shows 31 %.

Without the key `percent`, the campaign's own bounds and limits decide. So a file written in
fractions keeps its meaning, and one written in percentages gets it.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from distopt.arrays import Floats
from distopt.errors import InputError
from distopt.goals import Goal
from distopt.space import Choice, Mixture, Range, Variable
from distopt.tables import Table, key, listing

SLACK = 3
"""By what factor a bound or limit may lie outside the values and still be on their scale."""


def settle_percents(table: Table, variables: Sequence[Variable], goals: Iterable[Goal]) -> Table:
    """Return the table on the campaign's scale, with a note that says which that is."""
    if not (names := sorted(table.dialect.percents)):
        return table
    stored = means_stored(table, variables, goals)
    how, value = ("stored", "0.31, to suit the bounds and limits") if stored else ("shown", "31")
    note = f'In {listing(names)}, 31 % is read as {value}. To say so, set percent = "{how}".'
    return replace(table.as_stored() if stored else table, notes=(*table.notes, note))


def means_stored(table: Table, variables: Sequence[Variable], goals: Iterable[Goal]) -> bool:
    """Say whether the bounds and limits are fractions, or raise if there is no telling."""
    fits = list(_fits(table, variables, goals))
    shown, stored = (all(each[k] for each in fits) for k in (1, 2))
    if fits and shown == stored:
        raise InputError(
            f"{table.where}, column {listing(repr(name) for name, _, _ in fits)}: the cells show "
            "percentages, and the bounds and limits do not tell whether 31 % is meant as 31 or "
            f'as 0.31. Set {key("percent", "shown")} for 31, or "stored" for 0.31.'
        )
    return not shown


def _fits(
    table: Table, variables: Sequence[Variable], goals: Iterable[Goal]
) -> Iterator[tuple[str, bool, bool]]:
    """Yield each percent column with a stated size, and whether that suits 31, and 0.31."""
    stated: list[tuple[Sequence[str], float, bool]] = []
    for variable in variables:
        match variable:
            case Mixture():
                stated.append((variable.names, variable.total, True))
            case Range():
                stated.append((variable.names, max(abs(variable.low), abs(variable.high)), True))
            case Choice(ordered=True):
                stated.append((variable.names, max(map(abs, variable.levels)), True))
    for goal in goals:
        numbers = (goal.target, goal.at_least, goal.at_most, goal.scale)
        stated.append(([goal.name], max(abs(each or 0) for each in numbers), False))
    for columns, size, is_largest in stated:
        name = next(filter(table.is_percent, columns), None)
        if size and name and len(shown := _sizes(table, columns)):
            # A bound is near the largest value, and a limit anywhere among them.
            least = shown.max() if is_largest else shown.min()
            fraction = size <= max(1, shown.max() * SLACK / 100)
            yield name, size >= least / SLACK or not fraction, fraction


def _sizes(table: Table, columns: Sequence[str]) -> Floats:
    """Return each row's sum of these columns, where it is not 0."""
    positions = (table.names.index(table.find(name)) for name in columns)
    sums: Floats = np.nansum([np.abs(table.likely_numbers(j)) for j in positions], axis=0)
    return sums[sums > 0]
