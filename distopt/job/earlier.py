"""What a problem knows beforehand: the results that it starts from, and its sources."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from distopt import store
from distopt.errors import InputError
from distopt.experiments import Experiment
from distopt.fidelities import KEY, Fidelities
from distopt.files import is_absolute
from distopt.goals import Goals, measured
from distopt.job.file import ProblemSpec
from distopt.problems.designs import (
    check_one_fidelity,
    marked_goal,
    read_designs,
    read_results,
    with_exported_errors,
)
from distopt.problems.sources import read_source
from distopt.problems.table_keys import SourceTable
from distopt.space import Variable
from distopt.store import Folder, ProblemRecord
from distopt.store.folder import is_uri, redacted
from distopt.store.manifest import FILE
from distopt.store.migration import EARLY
from distopt.store.records import earlier_experiments, experiment_of
from distopt.tables import Table, read_table
from distopt.words import count

_Rows = Iterator[Experiment | None]
"""Experiments that are yet to be numbered; None for a row that says nothing of the goals."""


@dataclass(frozen=True)
class PriorResults:
    """What one entry of `start_from` or `sources` holds."""

    origin: str
    results: list[Experiment]
    notes: list[str]
    """What was taken, and what was left out."""
    files: list[str]
    """What to ship, for a cluster to read the same."""


def is_elsewhere(source: str) -> bool:
    """Tell a source that a cluster reads for itself."""
    return is_uri(source) or is_absolute(source) or source.startswith("~")


def read_earlier(folder: Path, origin: str, spec: ProblemSpec, goals: Goals) -> PriorResults:
    """Read one entry of `start_from`, given relative to the job's `folder`."""
    fidelities, notes, shown = Fidelities(spec.fidelities), list[str](), redacted(origin)
    if results := _results_at(folder, origin):
        rows = list(_from_results(results, spec, goals, fidelities))
    else:
        names = [name for each in spec.variables for name in each.names]
        path = folder / os.path.expanduser(origin)
        table = read_table(path, expect=[*names, *goals.names], **spec.reading).holding(names)
        rows = list(_from_table(table, spec.name, spec.variables, goals, fidelities))
        notes += table.notes
    kept = [each for each in rows if each]
    if not any(each.outcomes for each in kept):
        raise InputError(
            f"{shown} has no result for {', '.join(map(repr, goals.names))}. "
            "Name the goals as it does, or remove it."
        )
    left_out = len(rows) - len(kept)
    rest = f", leaving out {count(left_out, 'row')} with no result" if left_out else ""
    notes.append(
        f"Problem {spec.name!r} starts from {count(len(kept), 'result')} in {shown}{rest}."
    )
    return PriorResults(shown, kept, notes, _files(folder, origin))


def read_related(folder: Path, keys: SourceTable, spec: ProblemSpec, goals: Goals) -> PriorResults:
    """Read one entry of `sources`: a table, or another job's results."""
    goals = goals.on_any_scale()
    if results := _results_at(folder, keys.table):
        for key in keys.model_fields_set - {"name", "table"}:
            raise InputError(f"{key!r} is for a table. Write {results} out with `distopt export`.")
        found = _from_results(results, spec, goals, Fidelities(None))
        if not (kept := [each for each in found if each and each.outcomes]):
            raise InputError(
                f"{results} has no result for {goals.names}. Name the goals as it does."
            )
        notes = [f"Source {keys.name!r}: {count(len(kept), 'result')} from {results}."]
    else:
        source = read_source(folder, keys, spec.variables, goals)
        pairs, notes = zip(source.designs, source.results, strict=True), list(source.notes)
        kept = [Experiment(0, design).ended(goals, result) for design, result in pairs]
    related = [replace(each, source=keys.name) for each in kept]
    return PriorResults(keys.name, related, notes, _files(folder, keys.table))


def _results_at(folder: Path, origin: str) -> Folder | None:
    path = folder / os.path.expanduser(origin)
    return Folder(origin) if is_uri(origin) else Folder(path) if path.is_dir() else None


def _files(folder: Path, origin: str) -> list[str]:
    if is_elsewhere(origin):
        return []
    if (results := _results_at(folder, origin)) is None:
        return [origin]
    parts = (
        name for table in ("earlier", "evaluations", "trials") for name in results.names(table)
    )
    return [f"{origin}/{n}" for n in (FILE, EARLY, *parts) if (folder / origin / n).is_file()]


def numbered(entries: Sequence[PriorResults]) -> list[tuple[str, Experiment]]:
    """Number the results. One that several entries hold, as a folder and its export do, is one."""
    experiments: list[tuple[str, Experiment]] = []
    taken: Counter[object] = Counter()
    for entry in entries:
        repeated = taken.copy()
        for each in entry.results:
            key = (each.source, frozenset(each.design.items()), frozenset(each.outcomes.items()))
            repeated[key] -= 1
            if repeated[key] < 0:
                taken[key] += 1
                experiments.append((entry.origin, replace(each, id=-1 - len(experiments))))
    return experiments


def _from_results(folder: Folder, spec: ProblemSpec, goals: Goals, fidelities: Fidelities) -> _Rows:
    """Yield a job's own results, and those that it started from. An output may be a goal now."""
    record = _problem(folder, spec.name, {n for each in spec.variables for n in each.names})
    if fidelities.costs and not record.fidelities:
        raise InputError(
            f"{folder} does not say at which fidelity its results were measured. Write it out with "
            f"`distopt export`, add a column {KEY!r}, and name that table."
        )
    own = (pc.field("problem") == record.name) & (pc.field("dim") == record.dim)
    theirs = [goal.name for goal in record.goals]
    # A lone goal need not have been named.
    alike = len(goals) == len(theirs) == 1 and "value" in (theirs[0], goals.names[0])
    table = store.read_table(folder, "evaluations").filter(own)
    rows = table.sort_by([(key, "ascending") for key in ("method", "seed", "evaluation")])
    for each in (
        *earlier_experiments(store.read_table(folder, "earlier").filter(own).to_pylist()),
        *map(experiment_of, rows.to_pylist(), record.designs(rows["x"].to_pylist())),
    ):
        design = dict(each.design)
        if fidelities.costs and each.source is None:
            fidelities.check(design[KEY])
        elif each.source or (record.fidelities and design.pop(KEY) != record.real_fidelity):
            continue
        outputs = each.extras | each.measurements if each.outcomes else {}
        if alike and outputs:
            outputs = {goals.names[0]: outputs.get(theirs[0]), **outputs}
        found = measured(goals, outputs)
        yield Experiment(0, design).ended(goals, found) if found or not outputs else None


def _problem(folder: Folder, name: str, names: set[str]) -> ProblemRecord:
    """Find the problem of that name, or else the only one, with these variables."""
    held = store.read_manifest(folder).problems
    fitting = [each for each in held if {column.name for column in each.variables} == names]
    found = [each for each in fitting if each.name == name] or fitting
    if len(found) == 1:
        return found[0]
    if found:
        raise InputError(
            f"{folder} has several problems with these variables: "
            f"{', '.join(repr(each.name) for each in found)}. Give this problem one of those names."
        )
    theirs = "; ".join(f"{p.name!r} has {', '.join(c.name for c in p.variables)}" for p in held)
    raise InputError(
        f"{folder} has no problem with just these variables ({theirs[:400]}). To start from it "
        "anyway, write it out with `distopt export`, add or remove columns, and name that table."
    )


def _from_table(
    table: Table, problem: str, variables: Sequence[Variable], goals: Goals, fidelities: Fidelities
) -> _Rows:
    names = [name for each in variables for name in each.names]
    columns = {name: _goal_column(table, name, names, len(goals)) for name in goals.names}
    results = read_results(table, with_exported_errors(table, goals, names), columns, partial=True)
    wanted = np.ones(len(table), bool)
    exported = all(name in table for name in store.KEYS)
    if exported and len(set(problems := table.texts("problem"))) > 1:
        if problem not in problems:
            raise InputError(
                f"{table.where} holds several problems, and none is {problem!r}. "
                "Export one of them with --problem."
            )
        wanted = np.array(problems) == problem
    designs, told = read_designs(table, variables), results.told()
    if fidelities.costs and KEY not in table:
        raise InputError(
            f"{table.where} has no column {KEY!r}. Add one that says how each row was measured: "
            f"{' or '.join(fidelities.costs)}."
        )
    if fidelities.costs:
        for row, name in enumerate(table.texts(KEY)):
            try:
                designs[row][KEY] = fidelities.check(name) if wanted[row] else name
            except InputError as error:
                raise InputError(f"{table.place(row, KEY)}: {error}") from None
    elif KEY not in names:
        check_one_fidelity(table, "Declare `fidelities`, or take only the real one", wanted)
    for row in np.flatnonzero(wanted).tolist():
        known = told[row] or results.failed[row]
        yield Experiment(0, designs[row]).ended(goals, told[row]) if known else None


def _goal_column(table: Table, goal: str, variables: Sequence[str], goals: int) -> str:
    """Find a goal's column. A goal that the job does not name may have the only one left."""
    if marked := marked_goal(table, goal):
        return marked
    if goal in table or (goal, goals) != ("value", 1):
        return table.find(goal)
    used = {table.find(name) for name in variables}
    others = [
        name
        for name in table.names
        if name not in used and table.heading(name).given and table.is_numeric(name)
    ]
    if len(others) != 1:
        raise InputError(
            f"{table.where} has no column 'value', and {len(others)} others of numbers. Name the "
            'result in the job, as in goals = [{ name = "COLUMN", direction = "maximize" }].'
        )
    return others[0]
