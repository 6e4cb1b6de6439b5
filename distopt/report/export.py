"""Evaluations as a flat table, with a column a variable."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

from distopt.errors import InputError
from distopt.report.cases import Case
from distopt.report.summary import level_of
from distopt.store import KEYS
from distopt.tables import fold, write_table

FIXED = (*KEYS, "evaluation", "status", "value", "best")
WORKBOOK_ROWS = 1_048_575  # Excel's limit, less the header


def export(cases: Sequence[Case], path: Path) -> int:
    """Write a row an evaluation as CSV or a workbook, and return the number of rows."""
    count = sum(
        len(trial.value)
        for case in cases
        for runs in case.methods.values()
        for trial in runs.trials.values()
    )
    if path.suffix.lower() == ".xlsx" and count > WORKBOOK_ROWS:
        raise InputError(f"{path}: {count:,} rows are more than a sheet holds. Write a .csv file.")
    names = list(dict.fromkeys(each.name for case in cases for each in case.problem.variables))
    reserved = {fold(name) for name in FIXED}
    header = [f"{name} (variable)" if fold(name) in reserved else name for name in names]
    write_table(path, [*FIXED, *header], (row for case in cases for row in _rows(case, names)))
    return count


def _rows(case: Case, names: Sequence[str]) -> Iterator[list[object]]:
    problem = case.problem
    position = {variable.name: index for index, variable in enumerate(problem.variables)}
    for label, runs in case.methods.items():
        for seed, trial in sorted(runs.trials.items()):
            own = [
                [level_of(variable, value) for value in values] if variable.levels else values
                for variable, values in zip(problem.variables, trial.x.T.tolist(), strict=True)
            ]
            blank = [None] * len(trial.x)
            columns = [own[position[name]] if name in position else blank for name in names]
            values, bests = (
                [None if math.isnan(each) else each for each in column.tolist()]
                for column in (trial.value, trial.best)
            )
            for count, cells in enumerate(zip(values, bests, *columns, strict=True), 1):
                status = "failed" if cells[0] is None else "ok"
                yield [problem.name, problem.dim, label, seed, count, status, *cells]
