"""The `best` column: the best value so far, among the evaluations that meet the limits.

It is stored as null for an evaluation that finishes before an earlier one, and worked out here.
"""

import math

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from distopt.measurements import side
from distopt.store.manifest import Manifest, ProblemRecord
from distopt.store.schema import KEYS, Row, TrialKey, belonging

COLUMNS = (*KEYS, "evaluation", "value", "outcomes", "censored", "fidelity", "best")
"""What `with_best` needs."""


def best_after(problem: ProblemRecord, best: float | None, row: Row) -> float | None:
    """Return the best value so far, given the one before this evaluation."""
    value: float | None = row["value"]
    if value is None or not problem.is_better(value, best):
        return best
    if row.get("fidelity") != problem.real_fidelity:
        return best
    outcomes, censored = (
        dict(row.get("outcomes") or {"value": value}),
        dict(row.get("censored") or {}),
    )
    for goal in problem.goals:
        low, high = goal.limits
        if goal.is_limited and not low <= outcomes.get(goal.name, math.nan) <= high:
            return best
        if goal.name in censored:
            bound = np.array(side(censored[goal.name]))
            if goal.may_miss_limits(bound) or goal.is_flattered(bound):
                return best
    return value


def with_best(table: pa.Table, manifest: Manifest, only: TrialKey | None = None) -> pa.Table:
    """Work `best` out afresh for each trial that lacks it somewhere.

    With `only`, do so for that trial alone, and only up to its first gap, where it is final.
    """
    lacking = table.select(KEYS).filter(pc.is_null(table["best"])).group_by(KEYS).aggregate([])
    problems = {(problem.name, problem.dim): problem for problem in manifest.problems}
    keys = [key for key in map(TrialKey.of, lacking.to_pylist()) if key[:2] in problems]
    keys = [key for key in keys if only in (None, key)]
    if not keys:
        return table
    positions = pc.indices_nonzero(belonging(table, keys).combine_chunks())
    rows = zip(table.select(COLUMNS).take(positions).to_pylist(), positions.tolist(), strict=True)
    column = table["best"].to_pylist()
    so_far: dict[TrialKey, tuple[int, float | None]] = {}
    for row, position in sorted(rows, key=lambda pair: pair[0]["evaluation"]):
        count, best = so_far.get(key := TrialKey.of(row), (0, None))
        if only is None or row["evaluation"] == count + 1:
            column[position] = best_after(problems[key[:2]], best, row)
            so_far[key] = count + 1, column[position]
    index = table.schema.get_field_index("best")
    return table.set_column(index, "best", pa.array(column, pa.float64()))
