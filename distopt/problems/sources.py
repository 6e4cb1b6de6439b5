"""A source: a table of results from elsewhere, read in a study's own terms."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path

import numpy as np

from distopt.errors import InputError, unknown
from distopt.fidelities import KEY
from distopt.goals import Goal, Goals
from distopt.measurements import Measurement
from distopt.problems.designs import (
    check_one_fidelity,
    column_of,
    marked_goal,
    read_designs,
    read_results,
    with_exported_errors,
)
from distopt.problems.table_keys import SourceTable
from distopt.space import Choice, Design, Mixture, Variable
from distopt.tables import Table, listing, read_table
from distopt.words import count


@dataclass(frozen=True)
class Source:
    """The rows of a source that have a result, as `Study.tell` takes them."""

    name: str
    designs: list[Design]
    """They may hold levels that the study lacks: see `with_retired`."""
    results: list[dict[str, Measurement]]
    notes: tuple[str, ...]
    """A line that counts the results, and one for each thing that was left out or assumed."""


def read_source(
    folder: Path,
    keys: SourceTable,
    variables: Sequence[Variable],
    goals: Sequence[Goal],
    rescale: Callable[[Table], Table] = lambda table: table,
) -> Source:
    """Read a source. It needs every variable but the contexts, and at least one goal.

    Args:
        folder: What the table's path is relative to.
        keys: The `[[sources]]` entry.
        variables: The study's.
        goals: The study's. An `sd` that is a number is not applied, since the scale may differ.
        rescale: Is given the table, and returns it with percentages on the study's scale.

    Raises:
        InputError: A column is missing, a cell cannot be read, or no row has a result.
    """
    goals = Goals(goals).on_any_scale()
    try:
        table = rescale(_table(folder / Path(keys.table).expanduser(), keys, variables, goals))
        goals = with_exported_errors(table, goals, [name for v in variables for name in v.names])
        results = read_results(table, goals, partial=True)
        if not (measured := results.measured).any():
            remedy = "Correct `where`" if keys.where and not len(table) else "Add some"
            fault = f"{table.where} has no row with a result. {remedy}, or remove the source."
            raise InputError(" ".join([fault, *table.notes]))
        designs = read_designs(table.only(measured), variables, foreign=True)
    except InputError as error:
        raise InputError(f"source {keys.name!r}: {error}") from None

    remarks = [*table.notes, *results.notes, *_new_levels(variables, designs)]
    errors = {table.find(g.sd) for g in goals if isinstance(g.sd, str) and g.sd in table}
    # One that is left out, such as the substrate, may call for `where`.
    if unused := [name for name in table.unused() if name not in (*errors, *(keys.where or ()))]:
        remarks.append(f"Columns not used: {listing(map(repr, unused))}.")
    if not measured.all():
        remarks.append(f"Left out, with no result: {table.name_rows(~measured)}.")
    if lacking := [g.name for g, y in zip(goals, results.y.T, strict=True) if np.isnan(y).all()]:
        remarks.append(f"It says nothing of {listing(map(repr, lacking))}.")
    head = f"Source {keys.name!r}: {count(len(designs), 'result')} from {table.where}."
    notes = (head, *(f"  {remark}" for remark in remarks))
    return Source(keys.name, designs, results.told(measured), notes)


def _table(
    path: Path, keys: SourceTable, variables: Sequence[Variable], goals: Sequence[Goal]
) -> Table:
    """Return the source's rows, under the study's column names."""
    names = [name for variable in variables for name in variable.names]
    outcomes = [goal.name for goal in goals]
    errors = [goal.sd for goal in goals if isinstance(goal.sd, str)]
    for name in set(keys.rename.values()) - {*names, *outcomes, *errors}:
        raise InputError(f"rename: {unknown('variable or goal', name, [*names, *outcomes])}")
    for name in keys.defaults.keys() - set(names):
        raise InputError(f"defaults: {unknown('variable', name, names)}")

    table = read_table(path, expect=[*names, *outcomes, *keys.rename], **keys.reading)
    marked = {column: name for name in outcomes if (column := marked_goal(table, name))}
    table = table.renamed(
        {k: v for k, v in marked.items() if v not in keys.rename.values()} | keys.rename
    )
    recorded = [name for name in [*names, *outcomes] if name in table]
    contexts = [v.name for v in variables if not isinstance(v, Mixture) and v.context]
    table = table.holding(recorded) if recorded else table
    if KEY not in (*names, *outcomes):
        check_one_fidelity(table, "Make a source of each")
    table = table.with_defaults(dict.fromkeys(contexts, "") | keys.defaults)
    table = replace(table, used=(*table.used, *contexts, *keys.defaults))
    if missing := [name for name in names if column_of(table, name) not in table]:
        raise InputError(
            f"{_lacks(table, missing)} If it was the same in every row, say what it was: "
            f"defaults = {{ {_quoted(missing[0])} = ... }}."
        )
    if not any(name in table for name in outcomes):
        raise InputError(f"{_lacks(table, outcomes)} A source needs at least one goal.")
    return table


def _lacks(table: Table, missing: Sequence[str]) -> str:
    others = table.unused()
    theirs = next(iter(get_close_matches(missing[0], others, n=1)), "its name")
    return (
        f"{table.where} has no column {listing(map(repr, missing))}. "
        + (f"Its other columns are {listing(map(repr, others))}. " if others else "")
        + f"If one has another name there, add rename = {{ {_quoted(theirs)} = "
        + f"{_quoted(missing[0])} }} to the source."
    )


def _quoted(name: str) -> str:
    return json.dumps(name, ensure_ascii=False)


def _new_levels(variables: Sequence[Variable], designs: Sequence[Design]) -> Iterator[str]:
    for choice in variables:
        if isinstance(choice, Choice) and not choice.ordered and not choice.context:
            seen = dict.fromkeys(design[choice.name] for design in designs)
            if new := [each for each in seen if each not in (None, *choice.every_level)]:
                yield (
                    f"Levels of {choice.name!r} that inform the model, but are never suggested: "
                    f"{listing(map(repr, new))}."
                )
