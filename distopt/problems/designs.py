"""A table's rows as designs, exactly as they were made, and as their results."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from distopt.arrays import Bools, Floats, Ints
from distopt.errors import InputError
from distopt.fidelities import KEY
from distopt.goals import Goal
from distopt.measurements import CENSORING, Measurement
from distopt.space import Choice, Design, Mixture, Range, Variable
from distopt.space.coding import Coding, Labels
from distopt.space.foreign import usual_context
from distopt.tables import Cell, Table, listing, match_level, meaning, merge_spellings, near_miss

SUM_TOLERANCE = 0.05
"""How far a measured mixture may miss its total, as a share of it."""


def read_designs(
    table: Table, variables: Sequence[Variable], *, foreign: bool = False
) -> list[Design]:
    """Return a design for each row. Bounds and steps do not apply.

    A variable is None in the rows in which its `when` does not hold, whatever the cell says.
    A context that a row leaves empty is the median of the others, or the level "not recorded".

    Args:
        table: It has a column for each variable and each component.
        variables: What to read.
        foreign: Whether the table is someone else's, so that an unknown level is expected and is
            not suspected of being a slip.

    Raises:
        InputError: For a cell that cannot be right.
    """
    columns: dict[str, list[Any]] = {}
    coding = Coding(variables)
    # A condition names all of a variable's ancestors, so this order has each after them.
    depth = {coding.names[j]: len(condition) for j, condition in coding.conditions.items()}
    for variable in sorted(variables, key=lambda variable: depth.get(variable.names[0], 0)):
        if isinstance(variable, Mixture):
            columns.update(zip(variable.names, _amounts(table, variable).T.tolist(), strict=True))
            continue
        active = _active(coding, variable.name, columns, len(table))
        name = column_of(table, variable.name)
        own = (
            table.with_defaults({name: _usual(table, name, variable)})
            if variable.context
            else table
        )
        if isinstance(variable, Range):
            values = own.numbers(name, required=True, rows=active).tolist()
        elif variable.ordered:
            values = _sizes(own.numbers(name, required=True, rows=active), variable)
        else:
            values = _levels(own, name, variable, active, foreign)
        for row in np.flatnonzero(~active):
            values[row] = None
        columns[variable.name] = values
    rows = zip(*(columns[name] for name in coding.names), strict=True)
    return [dict(zip(coding.names, row, strict=True)) for row in rows]


def column_of(table: Table, name: str) -> str:
    """Return a variable's column. `distopt export` marks one whose name it also has a use for."""
    marked = f"{name} (variable)"
    return marked if marked in table else name


def marked_goal(table: Table, name: str) -> str | None:
    """Return a goal's column, if `distopt export` has marked it as it does a variable's."""
    return next((each for each in (f"{name} (goal)", f"{name} (output)") if each in table), None)


def with_exported_errors(table: Table, goals: Sequence[Goal], names: Sequence[str]) -> list[Goal]:
    """Point each goal at the known errors that `distopt export` writes beside it, if any.

    `names` are the variables, whose columns hold no errors.
    """
    return [
        replace(goal, sd=name)
        if (name := f"{goal.name} sd") in table and name not in names
        else goal
        for goal in goals
    ]


def check_one_fidelity(table: Table, remedy: str, rows: Bools | slice = slice(None)) -> None:
    """Refuse rows that say they were measured at different fidelities, and so on other scales."""
    if KEY in table and len(set(np.array(table.texts(KEY))[rows])) > 1:
        raise InputError(
            f"{table.where} holds results of several fidelities. {remedy} "
            f'with where = {{ {KEY} = "NAME" }}.'
        )


@dataclass(frozen=True)
class TableResults:
    """What a table's rows measured. The arrays are (rows, goals)."""

    names: list[str]
    y: Floats
    """NaN where a goal was not measured."""
    sd: Floats
    """NaN where the error is not known."""
    censored: Ints
    """-1 where the true value lies below `y`, +1 where above, and else 0."""
    failed: Bools
    """The rows with no result that say "failed"."""
    notes: tuple[str, ...]

    @property
    def measured(self) -> Bools:
        """The rows with at least one result."""
        return np.logical_not(np.isnan(self.y).all(1))

    def only(self, rows: Bools) -> "TableResults":
        """Return the results of these rows."""
        y, sd, censored, failed = (
            self.y[rows],
            self.sd[rows],
            self.censored[rows],
            self.failed[rows],
        )
        return replace(self, y=y, sd=sd, censored=censored, failed=failed)

    def told(self, rows: Bools | slice = slice(None)) -> list[dict[str, Measurement]]:
        """Return what each of these rows measured, as `Study.tell` takes it."""
        arrays = (each[rows].tolist() for each in (self.y, self.sd, self.censored))
        return [
            {
                name: Measurement(value, None if math.isnan(sd) else sd, CENSORING[side])
                for name, value, sd, side in zip(self.names, *row, strict=True)
                if not math.isnan(value)
            }
            for row in zip(*arrays, strict=True)
        ]


def read_results(
    table: Table,
    goals: Sequence[Goal],
    columns: Mapping[str, str] | None = None,
    *,
    partial: bool = False,
) -> TableResults:
    """Return each goal's values, errors and bounds.

    An error is the cell's own, as in `450 ± 12`, or else that which the goal's `sd` gives.

    Args:
        table: The results.
        goals: What to read.
        columns: The column of each goal that does not have one of its own name.
        partial: Whether the columns of a goal, and of its errors, may be missing.
    """
    shape = len(table), len(goals)
    y, sd, censored = np.full(shape, np.nan), np.full(shape, np.nan), np.zeros(shape, np.int64)
    failed, notes = np.zeros(len(table), bool), list[str]()
    for j, goal in enumerate(goals):
        name = (columns or {}).get(goal.name, goal.name)
        if partial and name not in table:
            continue
        errors = goal.sd if isinstance(goal.sd, str) and (goal.sd in table or not partial) else None
        y[:, j], sd[:, j], censored[:, j], assumed = table.measurements(name, errors)
        if isinstance(goal.sd, int | float):
            sd[np.isnan(sd[:, j]) & ~np.isnan(y[:, j]), j] = goal.sd
        failed |= table.failed(name)
        notes += assumed
    failed &= np.isnan(y).all(1)
    return TableResults([goal.name for goal in goals], y, sd, censored, failed, tuple(notes))


def _active(coding: Coding, name: str, columns: Mapping[str, list[Any]], size: int) -> Bools:
    """Say in which rows a variable exists, given the columns that its `when` depends on."""
    active = np.ones(size, bool)
    for parent, levels in coding.conditions.get(coding.index[name], {}).items():
        column = coding.columns[coding.index[parent]]
        if isinstance(column, Labels):  # Its values may be levels that the coding lacks.
            active &= np.array([value in levels for value in columns[parent]], bool)
        else:
            active &= column.is_among(np.nan_to_num(np.array(columns[parent], float)), levels)
    return active


def _usual(table: Table, name: str, context: Range | Choice) -> Cell:
    """Return what stands in for a context in the rows that leave it empty."""
    labelled = isinstance(context, Choice) and not context.ordered
    return usual_context(context, [] if labelled else table.numbers(name).tolist())


def _amounts(table: Table, mixture: Mixture) -> Floats:
    """Return (rows, components). An empty cell is an absent component."""
    names = [column_of(table, name) for name in mixture.names]
    amounts = table.amounts(names, mixture.total)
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


def _sizes(numbers: Floats, choice: Choice) -> list[Any]:
    """Return each row's number. One that shows as a level, as 0.30000000000000004 does, is it."""
    levels = {f"{level:.12g}": float(level) for level in choice.every_level}
    return [levels.get(f"{value:.12g}", value) for value in numbers.tolist()]


def _levels(table: Table, column: str, choice: Choice, active: Bools, foreign: bool) -> list[Any]:
    """Return each row's level. A level no longer offered is kept, unless it looks like a slip."""
    texts = table.labels(column, active)
    known = {str(level): level for level in choice.every_level}
    levels: dict[str, Any] = {"": None}
    for text in filter(None, dict.fromkeys(texts)):
        if (spelling := text if text in known else match_level(text, known)) is not None:
            levels[text] = known[spelling]
        elif not foreign and (close := near_miss(text, known)):
            raise InputError(
                f"{table.place(texts.index(text), column)}: {text!r} is not a level. Did you mean "
                f"{close!r}? If so, correct it, or set {meaning(text, close)}. "
                "If it is another thing, add it to the choice's `levels` or `retired`."
            )
    levels |= merge_spellings(text for text in texts if text not in levels)
    return [levels[text] for text in texts]
