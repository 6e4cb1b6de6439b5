"""Evaluations as a flat table, with a column for each variable, goal and extra output."""

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from distopt.arrays import Floats, Ints
from distopt.console import progress
from distopt.errors import InputError
from distopt.fidelities import KEY
from distopt.report.cases import Case, Trial
from distopt.report.text import BOUNDS
from distopt.store import KEYS, ProblemRecord
from distopt.tables import fold, write_table

# Fixed names stand between the kinds of column, so that a reader can tell the kinds apart.
BEFORE_VARIABLES = (*KEYS, "evaluation", "status", "value", "best")
FIDELITY_COLUMNS = (KEY, "cost")
BEFORE_GOALS = ("error",)
BEFORE_EXTRAS = ("started", "finished", "node", "files")
WORKBOOK_ROWS, MOST_COLUMNS = 1_048_575, 16_384  # Excel's limits, less the header
_ROWS_A_STEP = 1000  # of the progress bar


def export(cases: Sequence[Case], path: Path) -> int:
    """Write a row an evaluation as CSV or a workbook, and return the number of rows."""
    trials = [(case.problem, trial) for case in cases for trial in case.trials]
    count = sum(len(trial.y) for _, trial in trials)
    if path.suffix.lower() == ".xlsx" and count > WORKBOOK_ROWS:
        raise InputError(f"{path}: {count:,} rows are more than a sheet holds. Write a .csv file.")
    variables = _distinct(each.name for case in cases for each in case.problem.variables)
    goals = _distinct(name for case in cases for name in _goal_names(case.problem))
    goals += _distinct(name for each in trials for name in _errors(*each))
    priced = FIDELITY_COLUMNS if any(case.problem.fidelities for case in cases) else ()
    extras = _distinct(name for _, trial in trials for each in _extras(trial) for name in each)
    header = _header(priced, variables, goals, extras)
    if len(header) > MOST_COLUMNS:
        raise InputError(
            f"{path}: {len(extras):,} differently named outputs need more than {MOST_COLUMNS:,} "
            "columns. Read them from the `extras` column of distopt.load_results instead."
        )
    with progress("Exporting", count) as update:

        def rows() -> Iterator[tuple[Any, ...]]:
            for each in trials:
                own = _rows(*each, priced, variables, goals, extras)
                while some := list(islice(own, _ROWS_A_STEP)):
                    yield from some
                    update(advance=len(some))

        write_table(path, header, rows())
    return count


def _distinct(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(names))


def _goal_names(problem: ProblemRecord) -> list[str]:
    """Name the goals, but for one that the `value` column already stands for by name."""
    names = [goal.name for goal in problem.goals]
    return [] if names == ["value"] else names


def _errors(problem: ProblemRecord, trial: Trial) -> dict[str, Floats]:
    """Return the known errors of each goal that has any, under their column's name."""
    columns = zip(problem.goals, trial.sd.T, strict=True)
    return {f"{goal.name} sd": sd for goal, sd in columns if not np.isnan(sd).all()}


def _results(values: Floats, censored: Ints) -> list[Any]:
    """Return a goal's cells. A bound is text, such as "<0.1", so that it passes for no number."""
    cells = list(map(_cell, values.tolist()))
    for row in np.flatnonzero(censored):
        cells[row] = f"{BOUNDS[censored[row]]}{cells[row]}"
    return cells


def _extras(trial: Trial) -> list[dict[str, Any]]:
    return [json.loads(text) if text else {} for text in trial.column("extras").to_pylist()]


def _header(
    priced: Sequence[str], variables: list[str], goals: list[str], extras: list[str]
) -> list[str]:
    """A name that is taken by another kind of column has its own kind added."""
    kinds = {
        "variable": ((*BEFORE_VARIABLES, *priced), variables),
        "goal": (BEFORE_GOALS, goals),
        "output": (BEFORE_EXTRAS, extras),
    }
    taken, header = {fold(name) for fixed, _ in kinds.values() for name in fixed}, list[str]()
    for kind, (fixed, names) in kinds.items():
        header += [*fixed, *(f"{n} ({kind})" if fold(n) in taken else n for n in names)]
        taken.update(map(fold, header))
    return header


def _rows(
    problem: ProblemRecord,
    trial: Trial,
    priced: Sequence[str],
    variables: list[str],
    goals: list[str],
    extras: list[str],
) -> Iterator[tuple[Any, ...]]:
    blank: list[Any] = [None] * len(trial.y)
    designs, outputs = problem.designs(trial.x), _extras(trial)
    results = list(map(_results, trial.outcomes.T, trial.censored.T))
    outcomes = dict(zip(_goal_names(problem), results, strict=False))
    outcomes |= {n: list(map(_cell, sd.tolist())) for n, sd in _errors(problem, trial).items()}
    stored = {n: trial.column(n).to_pylist() for n in ("status", *BEFORE_GOALS, *BEFORE_EXTRAS)}
    columns: list[Iterable[Any]] = [
        *([part] * len(trial.y) for part in trial.key),
        trial.evaluation.tolist(),
        stored["status"],
        results[problem.goals.index(problem.leading)],
        map(_cell, trial.best.tolist()),
        *(trial.column(name).to_pylist() for name in priced),
        *([design.get(name) for design in designs] for name in variables),
        stored["error"],
        *(outcomes.get(name, blank) for name in goals),
        *(map(_cell, stored[name]) for name in ("started", "finished", "node")),
        map(trial.place, stored["files"]),
        *([_cell(each.get(name)) for each in outputs] for name in extras),
    ]
    return zip(*columns, strict=True)


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%dT%H:%M:%S.%f}Z"
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value
