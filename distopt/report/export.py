"""Evaluations as a flat table, with a column for each variable, goal and extra output."""

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from distopt.errors import InputError
from distopt.report.cases import Case, Trial
from distopt.store import KEYS, ProblemRecord
from distopt.tables import fold, write_table

# Fixed names stand between the kinds of column, so that a reader can tell the kinds apart.
BEFORE_VARIABLES = (*KEYS, "evaluation", "status", "value", "best")
BEFORE_GOALS = ("error",)
BEFORE_EXTRAS = ("started", "finished", "node", "files")
WORKBOOK_ROWS, MOST_COLUMNS = 1_048_575, 16_384  # Excel's limits, less the header

Column = list[Any]


def export(cases: Sequence[Case], path: Path) -> int:
    """Write a row an evaluation as CSV or a workbook, and return the number of rows."""
    trials = [(case.problem, trial) for case in cases for trial in case.trials]
    count = sum(len(trial.y) for _, trial in trials)
    if path.suffix.lower() == ".xlsx" and count > WORKBOOK_ROWS:
        raise InputError(f"{path}: {count:,} rows are more than a sheet holds. Write a .csv file.")
    variables = _distinct(each.name for case in cases for each in case.problem.variables)
    goals = _distinct(name for case in cases for name in _goal_names(case.problem))
    extras = _distinct(name for _, trial in trials for each in _extras(trial) for name in each)
    header = _header(variables, goals, extras)
    if len(header) > MOST_COLUMNS:
        raise InputError(
            f"{path}: {len(extras):,} differently named outputs need more than {MOST_COLUMNS:,} "
            "columns. Read them from the `extras` column of distopt.load_results instead."
        )
    rows = (row for each in trials for row in _rows(*each, variables, goals, extras))
    write_table(path, header, rows)
    return count


def _distinct(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(names))


def _goal_names(problem: ProblemRecord) -> list[str]:
    """Name the goals, but for one that the `value` column already stands for by name."""
    names = [goal.name for goal in problem.goals]
    return [] if names == ["value"] else names


def _extras(trial: Trial) -> list[dict[str, Any]]:
    return [json.loads(text) if text else {} for text in trial.column("extras").to_pylist()]


def _header(variables: list[str], goals: list[str], extras: list[str]) -> list[str]:
    """A name that is taken by another kind of column has its own kind added."""
    kinds = {
        "variable": (BEFORE_VARIABLES, variables),
        "goal": (BEFORE_GOALS, goals),
        "output": (BEFORE_EXTRAS, extras),
    }
    taken, header = {fold(name) for fixed, _ in kinds.values() for name in fixed}, list[str]()
    for kind, (fixed, names) in kinds.items():
        header += [*fixed, *(f"{n} ({kind})" if fold(n) in taken else n for n in names)]
        taken.update(map(fold, header))
    return header


def _rows(
    problem: ProblemRecord, trial: Trial, variables: list[str], goals: list[str], extras: list[str]
) -> Iterator[tuple[Any, ...]]:
    blank: Column = [None] * len(trial.y)
    designs, outputs = problem.designs(trial.x), _extras(trial)
    outcomes = dict(zip(_goal_names(problem), trial.y.T, strict=False))
    stored = {n: trial.column(n).to_pylist() for n in ("status", *BEFORE_GOALS, *BEFORE_EXTRAS)}
    columns: list[Iterable[Any]] = [
        *([part] * len(trial.y) for part in trial.key),
        trial.evaluation.tolist(),
        stored["status"],
        *(map(_cell, column.tolist()) for column in (trial.value, trial.best)),
        *([design.get(name) for design in designs] for name in variables),
        stored["error"],
        *(map(_cell, outcomes[name].tolist()) if name in outcomes else blank for name in goals),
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
