"""Experiments as stored rows, and back."""

import json
from collections.abc import Iterable, Sequence

from distopt.experiments import Experiment
from distopt.fidelities import KEY
from distopt.space import Design
from distopt.store.schema import Row


def uncertainty(experiment: Experiment) -> Row:
    """Return the columns `sd` and `censored`."""
    return {
        "sd": [*experiment.sd.items()] or None,
        "censored": [*experiment.censored.items()] or None,
    }


def earlier_rows(problem: str, dim: int, earlier: Iterable[tuple[str, Experiment]]) -> list[Row]:
    """Return the rows of `earlier` for experiments, each given with where it came from."""
    return [
        {
            "problem": problem,
            "dim": dim,
            "source": origin,
            "design": json.dumps(each.design),
            "outcomes": each.outcomes,
            "related": each.source is not None or None,
            **uncertainty(each),
        }
        for origin, each in earlier
    ]


def earlier_experiments(rows: Sequence[Row]) -> list[Experiment]:
    """Return one problem's rows of `earlier`, ready for `Study.finish`."""
    return [
        experiment_of({**row, "evaluation": -number}, json.loads(row["design"]))
        for number, row in enumerate(rows, 1)
    ]


def experiment_of(row: Row, design: Design) -> Experiment:
    """Return the experiment in a row of `evaluations`, given the design that its `x` stands for."""
    pairs = [("value", row["value"])] if row["outcomes"] is None else row["outcomes"]
    outcomes = {name: value for name, value in pairs if value is not None}
    return Experiment(
        row["evaluation"],
        design | {KEY: row["fidelity"]} if row.get("fidelity") else design,
        "done" if outcomes else "failed",
        outcomes,
        json.loads(row.get("extras") or "{}"),
        row.get("error"),
        dict(row.get("sd") or {}),
        dict(row.get("censored") or {}),
        row["source"] if row.get("related") else None,
    )
