"""The results that a problem starts from: those of an earlier job, or a table's rows."""

import json
import math
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow.compute as pc

from distopt import store
from distopt.errors import InputError
from distopt.experiments import Experiment
from distopt.goals import Goals
from distopt.job.file import ProblemSpec
from distopt.problems.designs import read_designs
from distopt.space import Design, Variable
from distopt.space.plain import is_number
from distopt.store import Folder, ProblemRecord
from distopt.store.folder import is_uri, redacted
from distopt.store.manifest import FILE
from distopt.store.migration import EARLY
from distopt.tables import Table, read_table
from distopt.words import count

_Rows = Iterator[tuple[Design, Mapping[str, Any]]]


@dataclass(frozen=True)
class Earlier:
    """What one entry of `start_from` holds."""

    source: str
    results: list[tuple[Design, dict[str, float]]]
    """Each design with the goals that were measured on it; none if it failed."""
    notes: list[str]
    """What was taken, and what was left out."""
    files: list[str]
    """What to ship, for a cluster to read the same."""


def is_elsewhere(source: str) -> bool:
    """Tell a source that a cluster reads for itself."""
    return is_uri(source) or os.path.isabs(source) or source.startswith("~")


def read_earlier(folder: Path, source: str, spec: ProblemSpec, goals: Goals) -> Earlier:
    """Read one source, given relative to the job's `folder`."""
    path = folder / os.path.expanduser(source)
    notes: list[str] = []
    if is_uri(source) or path.is_dir():
        results = Folder(source if is_uri(source) else path)
        rows = _from_results(results, spec.name, spec.variables, goals)
        names = [FILE, EARLY] + [
            name for table in ("earlier", "evaluations", "trials") for name in results.names(table)
        ]
        files = [f"{source}/{name}" for name in names if (path / name).is_file()]
    else:
        names = [name for each in spec.variables for name in each.names]
        table = read_table(path, expect=[*names, *goals.names], **spec.reading).holding(names)
        rows, files = _from_table(table, spec.name, spec.variables, goals), [source]
        notes += table.notes
    kept, left_out = [], 0
    for design, outputs in rows:
        outcomes = {
            name: float(outputs[name]) for name in goals.names if is_number(outputs.get(name))
        }
        if outcomes or not outputs:
            kept.append((design, outcomes))
        else:
            left_out += 1
    if not any(outcomes for _, outcomes in kept):
        raise InputError(
            f"{redacted(source)} has no result for {', '.join(map(repr, goals.names))}. "
            "Name the goals as it does, or remove it from `start_from`."
        )
    shown = redacted(source)
    rest = f", leaving out {count(left_out, 'row')} with no result" if left_out else ""
    notes.append(
        f"Problem {spec.name!r} starts from {count(len(kept), 'result')} in {shown}{rest}."
    )
    return Earlier(shown, kept, notes, [] if is_elsewhere(source) else files)


def as_experiments(sources: Sequence[Earlier]) -> list[tuple[str, Experiment]]:
    """Number the results. One that several sources hold, as a folder and its export do, is one."""
    experiments: list[tuple[str, Experiment]] = []
    taken: Counter[object] = Counter()
    for each in sources:
        repeated = taken.copy()
        for design, outcomes in each.results:
            repeated[key := (frozenset(design.items()), frozenset(outcomes.items()))] -= 1
            if repeated[key] < 0:
                taken[key] += 1
                state: Literal["done", "failed"] = "done" if outcomes else "failed"
                experiment = Experiment(-1 - len(experiments), design, state, outcomes)
                experiments.append((each.source, experiment))
    return experiments


def _from_results(folder: Folder, name: str, variables: Sequence[Variable], goals: Goals) -> _Rows:
    """Yield each evaluation's outputs, none if it failed. An extra output may be a goal now."""
    record = _problem(folder, name, {n for each in variables for n in each.names})
    own = (pc.field("problem") == record.name) & (pc.field("dim") == record.dim)
    theirs = [goal.name for goal in record.goals]
    # A lone goal need not have been named.
    alike = len(goals) == len(theirs) == 1 and "value" in (theirs[0], goals.names[0])

    def outputs(found: dict[str, Any]) -> dict[str, Any]:
        return {goals.names[0]: found.get(theirs[0]), **found} if alike and found else found

    for row in store.read_table(folder, "earlier").filter(own).to_pylist():
        yield json.loads(row["design"]), outputs(dict(row["outcomes"]))
    table = store.read_table(folder, "evaluations").filter(own)
    rows = table.sort_by([(key, "ascending") for key in ("method", "seed", "evaluation")])
    for row, design in zip(rows.to_pylist(), record.designs(rows["x"].to_pylist()), strict=True):
        found = json.loads(row["extras"] or "{}") | dict(row["outcomes"] or {"value": row["value"]})
        yield design, outputs(found if row["status"] == "ok" else {})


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


def _from_table(table: Table, problem: str, variables: Sequence[Variable], goals: Goals) -> _Rows:
    names = [name for each in variables for name in each.names]
    columns = {name: _goal_column(table, name, names, len(goals)) for name in goals.names}
    values = table.matrix(list(columns.values()))
    failed = np.any([table.failed(column) for column in columns.values()], axis=0)
    wanted = np.ones(len(table), bool)
    exported = all(name in table for name in store.KEYS)
    if exported and len(set(problems := table.texts("problem"))) > 1:
        if problem not in problems:
            raise InputError(
                f"{table.where} holds several problems, and none is {problem!r}. "
                "Export one of them with --problem."
            )
        wanted = np.array(problems) == problem
    designs = read_designs(table, variables)
    for row in np.flatnonzero(wanted):
        outputs = dict(zip(columns, values[row].tolist(), strict=True))
        empty = all(map(math.isnan, outputs.values()))
        yield designs[row], {} if failed[row] and empty else outputs


def _goal_column(table: Table, goal: str, variables: Sequence[str], goals: int) -> str:
    """Find a goal's column. A goal that the job does not name may have the only one left."""
    for marked in (f"{goal} (goal)", f"{goal} (output)"):
        if marked in table:  # `distopt export` has its own use for the plain name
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
