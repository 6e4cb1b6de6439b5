"""Replaying methods on the user's own table, as if its samples were still to be made."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from distopt import runtime
from distopt.arrays import Floats
from distopt.campaign.file import Campaign
from distopt.campaign.record import Record
from distopt.campaign.savings import advice
from distopt.direction import Direction
from distopt.errors import DistoptError, InputError, unknown
from distopt.goals import Goals
from distopt.job import Job
from distopt.methods import resolve
from distopt.report import write_report
from distopt.report.writing import PAGE
from distopt.settings import parse
from distopt.space import Design
from distopt.tables import fold, write_table
from distopt.words import count, wish

RIVALS = ("bo-logei", "dqn")
FEWEST_DESIGNS = 12
BUDGET = 60


@dataclass(frozen=True)
class Scores:
    """The table's distinct designs, each with the one number that the methods optimise."""

    name: str
    meaning: str
    direction: Direction
    designs: list[Design]
    values: Floats

    @classmethod
    def of(cls, record: Record, only: str | None = None) -> "Scores":
        goals = record.campaign.goals
        standings = record.standings
        y = standings.y
        if only is not None:
            j = _position(goals, only)
            goals, y = Goals([goals[j]]), y[:, [j]]
        known = np.isfinite(y).all(1) & ~standings.retired
        designs = [record.designs[standings.rows[k][0]] for k in np.flatnonzero(known)]
        y = y[known]
        if len(y) < FEWEST_DESIGNS:
            raise InputError(
                f"{record.campaign.path}: a backtest needs {FEWEST_DESIGNS} different designs "
                f"with every goal measured, and the table has {len(y)}. Add rows, or pick one "
                "goal with --goal."
            )
        meaning = "; ".join(map(wish, goals))
        if len(goals) == 1 and goals[0].direction and not goals[0].is_limited:
            return cls(goals[0].name, meaning, goals[0].direction, designs, y[:, 0])
        if goals.pareto:
            meaning += ", weighted equally"
        loss, shortfall = goals.losses(y) @ goals.factors(y), goals.shortfall(y)
        if (met := shortfall == 0).any() and not met.all():
            meaning += ". A design outside the limits scores below every one inside"
        floor = loss[met].max() if met.any() else 0.0
        loss = np.where(met, loss, floor + shortfall * (loss.std() or 1.0))
        return cls("campaign score", meaning, "maximize", designs, -loss)


def backtest(
    path: Path,
    out: Path | None = None,
    *,
    methods: Sequence[str] = (),
    seeds: int = 16,
    budget: int | None = None,
    batch: int = 4,
    goal: str | None = None,
    watcher: runtime.Watcher | None = None,
    say: Callable[[str], None] = print,
) -> None:
    """Run the methods through a sweep, write its report, and say which to use."""
    campaign = Campaign.load(path)
    record = Record.read(campaign)
    say(record.summary())
    scores = Scores.of(record, goal)
    size = len(scores.designs)
    if unfit := len(record.standings.rows) - size:
        say(f"Left out: {count(unfit, 'design')} at a retired level, or without every result.")
    budget = min(budget or min(BUDGET, size // 2), size)
    initial = max(2, min(record.campaign.new_study().initial, budget // 2))
    own = resolve(campaign.settings.method).name
    entries: dict[str, Any] = {name: name for name in ("random", own, *(methods or RIVALS))}
    for name in entries:
        resolve(campaign.settings.method if name == own else name, "--method")
    entries[own] = campaign.settings.method

    rows = [
        [*d.values(), value]
        for d, value in zip(scores.designs, scores.values.tolist(), strict=True)
    ]
    names = [*campaign.space.names, scores.name]
    data = _digest(names, rows)
    # Other data or settings get another folder, and the same ones resume.
    settings = _digest(data, budget, initial, batch, scores.direction, entries[own])
    out = out or path.with_name(f"{path.stem}-backtest-{settings}")
    table = out.resolve() / f"designs-{data}.csv"
    if any(other != table for other in table.parent.glob("designs-*.csv")):
        raise InputError(f"{out} holds a backtest of other data. Choose another --out.")
    problem: dict[str, Any] = {
        "name": _one_line(scores.name),
        "table": str(table),
        "direction": scores.direction,
    }
    problem |= {"decimal": ".", "summaries": []}  # It is our own table, and leaves nothing open.
    # First designs that are spread would make the baseline more than random picks.
    keys = {"budget": budget, "initial": initial, "initial_design": "random", "batch": batch}
    job = parse(
        Job,
        {**keys, "seeds": seeds, "methods": list(entries.values()), "problems": [problem]},
        "backtest",
    )
    out.mkdir(parents=True, exist_ok=True)
    write_table(table, names, rows)

    say(f"Goal: {scores.meaning}.")
    say(
        f"Each method picks {budget} of the {size:,} designs, {initial} at random and then "
        f"{batch} at a time, with {count(seeds, 'seed')}."
    )
    failed = runtime.run(job, out, watcher=watcher).failed
    (summary,) = write_report(out)
    if failed:
        key, error = next(iter(failed.items()))
        raise DistoptError(f"{count(len(failed), 'trial')} failed, such as {key}: {error}")
    runs = {label: summary.case.methods[label] for label in entries}
    for line in advice(runs, own, scores.values, scores.direction):
        say(line)
    say(f"\nFigures and tests: {out / PAGE}")


def _position(goals: Goals, name: str) -> int:
    folded = [fold(each) for each in goals.names]
    if fold(name) not in folded:
        raise unknown("goal", name, goals.names)
    return folded.index(fold(name))


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:8]


def _one_line(name: str) -> str:
    return " ".join(name.split())[:200]
