"""Results folders of made-up runs, written by the real store, to test and time the report."""

import json
import zlib
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np

from distopt.arrays import Floats
from distopt.goals import Goal
from distopt.store import (
    EVALUATIONS,
    Column,
    Folder,
    Manifest,
    MethodRecord,
    ProblemRecord,
    TrialKey,
)
from distopt.store.writer import Writer, writing


def problem(name: str = "bowl", dim: int = 2, **fields: object) -> ProblemRecord:
    variables = [Column(name=f"x{i}", low=0, high=1) for i in range(dim)]
    defaults = {"name": name, "dim": dim, "direction": "minimize", "variables": variables}
    return ProblemRecord.model_validate(defaults | fields)


def method(label: str, budget: int = 20, **fields: object) -> MethodRecord:
    defaults = {"label": label, "name": label, "budget": budget, "batch": 1, "initial": 4}
    return MethodRecord.model_validate(defaults | fields)


def add_trial(
    writer: Writer,
    key: TrialKey,
    values: Sequence[float] | Floats,
    x: Floats | None = None,
    status: str | None = "ok",
    error: str | None = None,
    stopped: str | None = None,
) -> None:
    """Store one trial. A NaN is a failed evaluation, and no `status` leaves it running."""
    record = writer.manifest.problem(key.problem, key.dim)
    settings = writer.manifest.method(key.method)
    if x is None:
        x = np.random.default_rng(key.seed).random((len(values), len(record.variables)))
    running = np.fmin if record.direction == "minimize" else np.fmax
    measured = np.array(values, dtype=float)
    stored = [
        [None if np.isnan(v) else v for v in a.tolist()]
        for a in (measured, running.accumulate(measured))
    ]
    keys = key._asdict()
    rounds = np.maximum(
        0, (np.arange(len(values)) - settings.initial_on(record)) // settings.batch + 1
    ).tolist()
    writer.add_evaluations(
        keys
        | {"evaluation": count, "round": round_, "x": design, "value": value, "best": best}
        | {"status": "failed" if value is None else "ok"}
        for count, (round_, design, value, best) in enumerate(
            zip(rounds, x.tolist(), *stored, strict=True), 1
        )
    )
    if settings.name != "random":
        ends = {round_: count for count, round_ in enumerate(rounds, 1) if round_}
        logs = -np.linspace(0, 8, len(ends)) * (1 + key.seed % 5 / 5)
        writer.add_rounds(
            keys | {"round": round_, "evaluation": count, "ei": np.exp(log), "log_ei": log}
            for (round_, count), log in zip(ends.items(), logs.tolist(), strict=True)
        )
    if status:
        seconds = 0.01 * len(values) * (1 + key.seed % 7 / 7) / settings.batch
        cost = {"cpu_seconds": seconds, "wall_seconds": seconds, "fit_s": seconds / 2}
        if stopped is None and status == "ok":
            early = "exhausted" if record.target is None else "target"
            stopped = early if len(values) < settings.budget else "budget"
        writer.add_trial(keys | cost | {"status": status, "error": error, "stopped": stopped})


def simulator(
    variables: Sequence[Mapping[str, Any]], goals: Sequence[Goal] = (), name: str = "alloy"
) -> ProblemRecord:
    """Return the record of a user's own problem, with variables as a job file declares them."""
    columns = []
    for each in variables:
        if each["type"] == "mixture":
            columns += [Column(name=n, low=a, high=b) for n, (a, b) in each["components"].items()]
        else:
            columns.append(Column.model_validate(each))
    direction = next((goal.direction for goal in goals if goal.is_objective), None) or "minimize"
    settings = {"command": ["simulate"], "variables": variables}
    return problem(
        name, len(columns), variables=columns, goals=goals, direction=direction, settings=settings
    )


def add_simulations(writer: Writer, key: TrialKey, runs: Iterable[Mapping[str, Any]]) -> None:
    """Store evaluations of a `simulator`, leaving its trial running.

    A run has a "design", and may have "outputs", "seconds" (its start and end) and stored columns.
    """
    record = writer.manifest.problem(key.problem, key.dim)
    names = [goal.name for goal in record.goals]
    epoch, rows = datetime(2027, 1, 1, tzinfo=UTC), []
    for count, run in enumerate(runs, 1):
        outputs = run.get("outputs", {})
        outcomes = {name: outputs[name] for name in names if name in outputs}
        extras = {name: value for name, value in outputs.items() if name not in names}
        row = key._asdict() | {"evaluation": count, "x": record.x(run["design"])}
        row |= {
            "value": outcomes.get(record.leading.name),
            "status": "ok" if outcomes else "failed",
        }
        row |= {"outcomes": None if names == ["value"] else outcomes}
        row |= {"extras": json.dumps(extras) if extras else None}
        for name, seconds in zip(("started", "finished"), run.get("seconds", ()), strict=False):
            row[name] = epoch + timedelta(seconds=seconds)
        row["cost"] = record.fidelities.get(run.get("fidelity", ""))
        rows.append(row | {name: run[name] for name in EVALUATIONS.names if name in run})
    writer.add_evaluations(rows)


def write_sweep(
    folder: Path,
    problems: Sequence[ProblemRecord],
    paces: Mapping[str, float],
    methods: Sequence[MethodRecord],
    seeds: Sequence[int],
) -> Path:
    """Store runs that close in on a bowl's centre, each method at its own pace."""
    with writing(Folder(folder)) as writer:
        writer.save_manifest(Manifest(problems=problems, methods=methods, seeds=seeds))
        for record in problems:
            for settings in methods:
                for seed in seeds:
                    key = TrialKey(record.name, record.dim, settings.label, seed)
                    rng = np.random.default_rng(zlib.crc32(str(key).encode()))
                    radius = np.exp(-paces[settings.label] * np.linspace(0, 1, settings.budget))
                    offsets = radius[:, None] * rng.uniform(-0.5, 0.5, (len(radius), record.dim))
                    add_trial(writer, key, (offsets**2).sum(axis=1), 0.5 + offsets)
                writer.flush()
    return folder
