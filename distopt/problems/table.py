"""A table of measurements as a problem: only its own designs may be tried."""

import logging
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np

from distopt.direction import Direction, best
from distopt.errors import InputError
from distopt.problems.base import Problem
from distopt.space import Design, Space
from distopt.tables import Table, listing, merge_spellings, read_table

_LOG = logging.getLogger(__name__)
_Key = tuple[float | str, ...]


@dataclass(frozen=True)
class _RowValues:
    names: tuple[str, ...]
    values: dict[_Key, float]

    def __call__(self, design: Design) -> float:
        try:
            return self.values[tuple(design[name] for name in self.names)]
        except KeyError:
            raise InputError(f"{design} is not a row of the table. Give one that is.") from None


def table_problem(
    path: str | PathLike[str],
    direction: Direction = "minimize",
    *,
    name: str | None = None,
    column: str | None = None,
    inputs: Sequence[str] | None = None,
    say: Callable[[str], object] = _LOG.warning,
    **reading: Any,
) -> Problem:
    """Return the problem of finding the table's best design. Replicates are averaged.

    A row with an empty value is left out. A design that only ever "failed" stays, and fails.

    Args:
        path: A CSV file or a workbook.
        direction: Whether low or high values are better.
        name: The problem's name; by default the file's.
        column: The column to optimise; by default the last.
        inputs: The columns that make a design; by default all the others.
        say: Is given a sentence for each thing that is left out or assumed.
        reading: Options of `read_table`, such as `sheet`, `columns`, `decimal` and `means`.
    """
    if direction not in ("minimize", "maximize"):
        raise InputError(f"direction must be 'minimize' or 'maximize'; found {direction!r}")
    expect = [*(inputs or ()), *([column] if column else [])]
    table = read_table(path, expect=expect, **reading)
    column, names = _roles(table, column, inputs, reading.get("where", ()))
    table = table.holding([*names, column])
    unmeasured = np.isnan(table.measurements(column).values) & ~table.failed(column)
    table = table.without(np.flatnonzero(unmeasured).tolist(), f"with no value of {column!r}")
    notes, measured_column = list(table.notes), table.measurements(column)
    if (bounds := measured_column.censored != 0).any():
        notes.append(f"A result such as <0.1 counts as its bound: {table.name_rows(bounds)}.")
    if unused := table.unused():
        notes.append(f"Columns not used: {listing(map(repr, unused))}.")

    replicates: dict[_Key, list[float]] = {}
    keys = zip(*(_settings(table, each, notes) for each in names), strict=True)
    for key, value in zip(keys, measured_column.values.tolist(), strict=True):
        replicates.setdefault(key, []).extend([] if math.isnan(value) else [value])
    means = {key: math.fsum(v) / len(v) if v else math.nan for key, v in replicates.items()}
    measured = [value for value in means.values() if not math.isnan(value)]
    if not measured:
        raise InputError(
            f"{table.where}: column {column!r} holds no number. "
            "Set `column` to the one to optimise."
        )

    for note in notes:
        say(f"{table.where}: {note}")
    space = Space.from_candidates(dict(zip(names, key, strict=True)) for key in means)
    optimum = best(direction, *measured)
    lookup = _RowValues(names, means)
    return Problem(name or table.path.stem, len(names), space, direction, lookup, optimum)


def _roles(
    table: Table, column: str | None, inputs: Sequence[str] | None, selectors: Iterable[str]
) -> tuple[str, tuple[str, ...]]:
    """Return the value's column and the design's columns, as the table spells them."""
    named = [heading.name for heading in table.headings if heading.given]
    if column is None and not table.is_numeric(named[-1]):
        raise InputError(
            f"{table.where}: the last column, {named[-1]!r}, does not hold numbers. "
            "Set `column` to the one to optimise, and `inputs` to those that make a design."
        )
    column = table.find(column or named[-1])
    if inputs is None:
        constant = {table.find(name) for name in selectors if len(set(table.texts(name))) == 1}
        inputs = [name for name in named if name != column and name not in constant]
    names = tuple(dict.fromkeys(table.find(name) for name in inputs))
    if column in names:
        raise InputError(
            f"{table.where}: {column!r} is the column to optimise, so it cannot be in `inputs`. "
            "Remove it there, or set `column`."
        )
    if not names:
        raise InputError(f"{table.where} needs a column beside {column!r} to describe a design.")
    return column, names


def _settings(table: Table, name: str, notes: list[str]) -> Sequence[float | str]:
    """Read one column of the designs. 0.3 and 0.30000000000000004 are the same setting."""
    if table.is_numeric(name):
        return [float(f"{value:.14g}") for value in table.numbers(name, required=True)]
    texts = table.texts(name)
    if "" in texts:
        raise InputError(
            f"{table.place(texts.index(''), name)}: the cell is empty. Fill it in, or list the "
            "columns that make a design in `inputs`."
        )
    levels = merge_spellings(table.labels(name))
    notes += [f"{text!r} is read as {level!r}." for text, level in levels.items() if text != level]
    return [levels[text] for text in texts]
