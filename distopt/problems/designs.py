"""A table's rows as designs, exactly as they were made."""

from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

import numpy as np

from distopt.arrays import Floats
from distopt.errors import InputError
from distopt.space import Choice, Design, Mixture, Variable
from distopt.tables import Table, fold, listing, match_level, meaning, merge_spellings

SUM_TOLERANCE = 0.05
"""How far a measured mixture may miss its total, as a share of it."""


def read_designs(table: Table, variables: Sequence[Variable]) -> list[Design]:
    """Return a design for each row. Bounds and steps do not apply; what cannot be right raises."""
    columns: dict[str, list[Any]] = {}
    for variable in variables:
        if isinstance(variable, Mixture):
            columns.update(zip(variable.names, _amounts(table, variable).T.tolist(), strict=True))
        elif isinstance(variable, Choice):
            columns[variable.name] = (_sizes if variable.ordered else _levels)(table, variable)
        else:
            columns[variable.name] = table.numbers(
                _column(table, variable.name), required=True
            ).tolist()
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def with_retired(variables: Sequence[Variable], designs: Sequence[Design]) -> tuple[Variable, ...]:
    """Return the variables, with each level that the designs hold and no choice offers retired."""

    def widened(choice: Choice) -> Choice:
        seen = dict.fromkeys([*choice.retired, *(design[choice.name] for design in designs)])
        return replace(choice, retired=[level for level in seen if level not in choice.levels])

    return tuple(widened(v) if isinstance(v, Choice) and not v.ordered else v for v in variables)


def _column(table: Table, name: str) -> str:
    """Return a variable's column. `distopt export` marks one whose name it also has a use for."""
    marked = f"{name} (variable)"
    return marked if marked in table else name


def _amounts(table: Table, mixture: Mixture) -> Floats:
    """Return (rows, components). An empty cell is an absent component."""
    names = [_column(table, name) for name in mixture.names]
    amounts = np.nan_to_num(table.matrix(names))
    for row, column in np.argwhere(amounts < 0)[:1]:
        raise InputError(
            f"{table.place(row, names[column])}: {amounts[row, column]:g} is negative, "
            "which no amount can be. Correct it."
        )
    sums, total = amounts.sum(1), mixture.total
    if mixture.partial:
        # The total of a partial mixture is only today's limit; the whole is 1 or 100.
        wrong = sums > max(total, 1 if total <= 1 else 100) * (1 + SUM_TOLERANCE)
    else:
        wrong = np.abs(sums - total) > total * SUM_TOLERANCE
    for row in np.flatnonzero(wrong)[:1]:
        culprits = np.flatnonzero(amounts[row] > total * (1 + SUM_TOLERANCE))
        place = (
            table.place(row, names[culprits[0]])
            if len(culprits) == 1
            else f"{table.place(row)}, columns {', '.join(map(repr, mixture.names))}"
        )
        others = listing(table.rows[i] for i in np.flatnonzero(wrong)[1:])
        raise InputError(
            f"{place}: the mixture sums to {sums[row]:g}, but its total is {total:g}. "
            "Correct the amounts; if the sample holds something else, add that to the mixture, "
            "with bounds [0, 0] to keep it out of suggestions."
            + (f" Other rows that miss the total: {others}." if others else "")
        )
    return amounts


def _sizes(table: Table, choice: Choice) -> list[Any]:
    """Return each row's number. One that shows as a level, as 0.30000000000000004 does, is it."""
    values = table.numbers(_column(table, choice.name), required=True).tolist()
    levels = {f"{level:.12g}": float(level) for level in (*choice.levels, *choice.retired)}
    return [levels.get(f"{value:.12g}", value) for value in values]


def _levels(table: Table, choice: Choice) -> list[Any]:
    """Return each row's level. A level no longer offered is kept, unless it looks like a slip."""
    column = _column(table, choice.name)
    texts = table.labels(column)
    known = {str(level): level for level in (*choice.levels, *choice.retired)}
    folded = {fold(text): text for text in known}
    levels = {}
    for text in dict.fromkeys(texts):
        if (spelling := text if text in known else match_level(text, known)) is not None:
            levels[text] = known[spelling]
            continue
        close = get_close_matches(fold(text), folded, n=1, cutoff=0.8)
        # Names that differ in a number, such as "mould 1" and "mould 2", are no slips.
        if close and _digits(fold(text)) == _digits(close[0]):
            raise InputError(
                f"{table.place(texts.index(text), column)}: {text!r} is not a level. Did you mean "
                f"{folded[close[0]]!r}? If so, correct it, or set {meaning(text, folded[close[0]])}"
                ". If it is another thing, add it to the choice's `levels` or `retired`."
            )
    levels |= merge_spellings(text for text in texts if text not in levels)
    return [levels[text] for text in texts]


def _digits(text: str) -> str:
    return "".join(filter(str.isdigit, text))
