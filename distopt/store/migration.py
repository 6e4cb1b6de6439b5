"""Read results of format 1 as today's. The folder itself changes only when a run adds to it."""

from typing import TYPE_CHECKING, Any

import pyarrow as pa

from distopt.direction import sign
from distopt.store.schema import Row

if TYPE_CHECKING:
    from distopt.store.manifest import Manifest

EARLY = "early.parquet"
"""Where format 1 kept evaluations that finished before an earlier one of their batch."""

_FORMER_DEFAULTS: dict[str, dict[str, Any]] = {
    "auto": {"turns": ["exploit", "near", "far"]},
    "dqn": {
        "hidden": [64, 64],
        "knots": 16,
        "epsilon": [0.02, 0.6],
        "roaming": 0.25,
        "episodes": 384,
        "head_start": 6,
        "chunk": 48,
        "proposals": 256,
        "proposal_epsilon": [0.0, 0.3],
    },
}
"""By method, the settings whose default has changed since format 1, or that are gone."""


def upgrade_manifest(content: dict[str, Any]) -> dict[str, Any]:
    """Add what format 1 implied: its initial designs were random, and 20 unless the job said."""
    methods = [
        {**each, "initial_design": "random", "given": _given(each["settings"])}
        for each in content["methods"]
    ]
    return {**content, "methods": methods, "defaults": {"initial": 20, "initial_design": "random"}}


def _given(settings: dict[str, Any]) -> dict[str, Any]:
    """Leave out the former defaults. A setting that is still at its default may stay."""
    former = _FORMER_DEFAULTS.get(settings.get("name", ""), {})
    return {
        key: _given(value) if isinstance(value, dict) else value
        for key, value in settings.items()
        if key not in former or value != former[key]
    }


def conform(part: pa.Table, schema: pa.Schema) -> pa.Table:
    """Give a part the schema's columns, with nulls for those added since it was written."""
    held = set(part.column_names)
    columns = [part[f.name] if f.name in held else pa.nulls(len(part), f.type) for f in schema]
    return pa.table(columns, schema=schema)


def with_reasons(trials: pa.Table, manifest: "Manifest") -> pa.Table:
    """Fill in why each trial stopped, while the manifest still has the budget that it ran under."""
    budgets = {method.label: method.budget for method in manifest.methods}
    problems = {(problem.name, problem.dim): problem for problem in manifest.problems}

    def reason(row: Row) -> str | None:
        if row["stopped"] or row["status"] != "ok":
            return row["stopped"]  # type: ignore[no-any-return]
        problem = problems[row["problem"], row["dim"]]
        if problem.target is not None:
            gap = sign(problem.direction) * (row["best"] - problem.target)
            if gap <= 1e-12 * abs(problem.target):
                return "target"
        return "budget" if row["evaluations"] >= budgets[row["method"]] else "exhausted"

    reasons = pa.array(map(reason, trials.to_pylist()), pa.string())
    return trials.set_column(trials.schema.get_field_index("stopped"), "stopped", reasons)
