"""Replaying methods on the user's own table, as if its samples were still to be made."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from distopt.arrays import Bools, Floats
from distopt.campaign.file import Campaign
from distopt.campaign.record import Record
from distopt.campaign.replay import HiddenTable, run_replays
from distopt.campaign.savings import advice
from distopt.direction import Direction, best
from distopt.errors import InputError, unknown
from distopt.goals import Goals
from distopt.job import Job, Plan
from distopt.measurements import CENSORING, Measurement
from distopt.methods import resolve
from distopt.problems import Problem
from distopt.problems.sources import Source
from distopt.report import write_report
from distopt.report.writing import PAGE
from distopt.runtime.machine import allotted_cpus
from distopt.settings import parse
from distopt.space import Choice, Design, Forbid, Mixture, Space, Variable
from distopt.space.candidates import broken_rules, describe
from distopt.standings import Standings
from distopt.tables import fold, write_table
from distopt.words import count, wish

RIVALS = ("bo-logei", "dqn")
FEWEST_DESIGNS = 12
"""With fewer, the first designs at random would be most of a replay."""
BUDGET = 60
_NAME_LENGTH = 200
"""The longest that a job allows."""


@dataclass(frozen=True)
class Scores:
    """The table's distinct designs, each with the one number that the methods optimise."""

    name: str
    meaning: str
    direction: Direction
    designs: list[Design]
    results: list[Measurement]
    goals: Goals
    """Those that the score is made from."""
    left_out: int

    @classmethod
    def of(cls, record: Record, only: str | None = None) -> "Scores":
        campaign = record.campaign
        columns = list(range(len(campaign.goals))) if only is None else [_position(campaign, only)]
        goals, variables = Goals(campaign.goals[j] for j in columns), _picked(campaign.space)
        y, censored = record.outcomes[:, columns], record.censored[:, columns]
        standings = Standings.of(goals, variables, record.designs, y, censored)
        first = [rows[0] for rows in standings.rows]
        known = np.isfinite(standings.y).all(1) & ~standings.retired & ~_forbidden(record)[first]
        if known.sum() < FEWEST_DESIGNS:
            raise InputError(
                f"{campaign.path}: a backtest needs {FEWEST_DESIGNS} different designs with every "
                f"goal measured, and the table has {known.sum()}. Add rows, or pick one goal with "
                "--goal."
            )
        kept, y = np.flatnonzero(known), standings.y[known]
        made = [record.designs[first[k]] for k in kept]
        names = [n for v in variables for n in v.names if any(d[n] is not None for d in made)]
        designs = [{name: design[name] for name in names} for design in made]
        meaning, left_out = "; ".join(map(wish, goals)), len(known) - len(kept)
        if (direction := _own_direction(goals)) is not None:
            errors = [_error_of_mean(record.sd[standings.rows[k], columns[0]]) for k in kept]
            sides = (CENSORING[side] for side in standings.censored[known, 0].tolist())
            results = list(map(Measurement, y[:, 0].tolist(), errors, sides))
            return cls(goals[0].name, meaning, direction, designs, results, goals, left_out)
        if goals.pareto:
            meaning += ", weighted equally"
        if 0 < (goals.shortfall(y) == 0).sum() < len(y):
            meaning += ". A design outside the limits scores below every one inside"
        results = list(map(Measurement, _merit(goals, y).tolist()))
        return cls("campaign score", meaning, "maximize", designs, results, goals, left_out)

    @property
    def values(self) -> Floats:
        return np.array([each.value for each in self.results])

    def of_source(self, source: Source) -> tuple[list[Design], list[Measurement]]:
        """Return the designs of a source that have every goal, each with its score."""
        names = self.goals.names
        rows = [i for i, result in enumerate(source.results) if result.keys() >= set(names)]
        designs = [{name: source.designs[i][name] for name in self.designs[0]} for i in rows]
        if _own_direction(self.goals) or not rows:
            return designs, [source.results[i][names[0]] for i in rows]
        y = np.array([[source.results[i][name].value for name in names] for i in rows])
        return designs, list(map(Measurement, _merit(self.goals, y).tolist()))


def backtest(
    path: Path,
    out: Path | None = None,
    *,
    methods: Sequence[str] = (),
    seeds: int = 16,
    budget: int | None = None,
    batch: int = 4,
    goal: str | None = None,
    cpus: int | None = None,
    say: Callable[[str], None] = print,
) -> None:
    """Replay the methods, write the report on them, and say which to use.

    Args:
        path: The campaign file.
        out: The results folder. By default it is named after the campaign and these settings.
        methods: Those to compare with the campaign's own and with random picks.
        seeds: How many replays each method gets.
        budget: How many designs a replay picks. By default half of them, up to 60.
        batch: How many it picks at a time.
        goal: The one goal to replay, in place of all.
        cpus: How many processes to use. By default, one for each CPU.
        say: Is given each line of the account.
    """
    record = Record.read(Campaign.load(path))
    campaign = record.campaign
    say(record.summary())
    scores = Scores.of(record, goal)
    size = len(scores.designs)
    budget = min(budget or min(BUDGET, size // 2), size)
    initial = max(2, min(campaign.new_study().initial, budget // 2))
    own = resolve(campaign.settings.method)
    entries: dict[str, Any] = {name: name for name in ("random", own.name, *(methods or RIVALS))}
    entries[own.name] = campaign.settings.method
    for entry in entries.values():
        resolve(entry, "--method")
    scored = ((source.name, scores.of_source(source)) for source in campaign.sources)
    sources = {name: each for name, each in scored if each[0]}
    uninformed = f"{own.name} without sources" if sources and own.uses_surrogate else None
    if uninformed:
        entries[uninformed] = {**own.given(), "label": uninformed}

    foreign = [design for designs, _ in sources.values() for design in designs]
    space = Space(list(_variables(campaign.space, scores.designs, foreign)), (), scores.designs)
    keys = (tuple(design[name] for name in space.names) for design in scores.designs)
    results = dict(zip(keys, scores.results, strict=True))
    replay = HiddenTable(space, results, sources, [uninformed] if uninformed else [])
    data = _digest([each.as_dict() for each in space.variables], scores.name, results, sources)
    # Other data or settings get another folder, and the same ones resume.
    settings = _digest(data, budget, initial, batch, scores.direction, entries[own.name])
    out = out or path.with_name(f"{path.stem}-backtest-{settings}")
    table = out.resolve() / f"designs-{data}.csv"
    if any(other != table for other in table.parent.glob("designs-*.csv")):
        raise InputError(f"{out} holds a backtest of other data. Choose another --out.")
    name, optimum = " ".join(scores.name.split()), best(scores.direction, *scores.values.tolist())
    problem = Problem(
        name[:_NAME_LENGTH], len(space.names), space, scores.direction, replay.value, optimum
    )
    # First designs that are spread would make the baseline more than random picks.
    job = {"budget": budget, "initial": initial, "initial_design": "random", "batch": batch}
    job |= {"seeds": seeds, "methods": list(entries.values()), "problems": [problem]}
    plan = Plan(parse(Job, job, "backtest"))
    out.mkdir(parents=True, exist_ok=True)
    write_table(table, [*space.names, scores.name], ([*k, v.value] for k, v in results.items()))

    for line in _omissions(record, scores):
        say(line)
    say(f"Goal: {scores.meaning}.")
    say(
        f"Each method picks {budget} of the {size:,} designs, {initial} at random and then "
        f"{batch} at a time, with {count(seeds, 'seed')}."
    )
    run_replays(replay, plan, out, cpus or allotted_cpus())
    (summary,) = write_report(out)
    runs = {label: summary.case.methods[label] for label in entries}
    for line in advice(runs, own.name, scores.values, scores.direction, uninformed):
        say(line)
    say(f"\nFigures and tests: {out / PAGE}")


def _omissions(record: Record, scores: Scores) -> Iterator[str]:
    if scores.left_out:
        designs = count(scores.left_out, "design")
        yield f"Left out: {designs} forbidden, at a retired level, or without every result."
    if record.cheaper:
        yield f"Only the rows at fidelity {record.fidelity!r} are replayed."
    if contexts := [n for n in record.campaign.space.context if n not in scores.designs[0]]:
        yield f"A design's results are averaged over {', '.join(contexts)}, which nobody chooses."


def _picked(space: Space) -> list[Variable]:
    """Return the variables that a replay picks: no context, unless a `when` depends on it."""
    parents = {name for condition in space.coding.conditions.values() for name in condition}
    return [
        v for v in space.variables if isinstance(v, Mixture) or not v.context or v.name in parents
    ]


def _variables(space: Space, designs: list[Design], foreign: list[Design]) -> Iterator[Variable]:
    """Describe the designs, whatever the campaign's bounds, so that `foreign` ones can be told.

    Each variable keeps its descriptors, its being shared, and its `when`, which is put in terms of
    the values that occur.
    """
    declared = {v.name: v for v in space.variables if not isinstance(v, Mixture)}
    parents = {name for variable in declared.values() for name in variable.when or ()}

    def seen(name: str, among: Sequence[Design]) -> list[Any]:
        return list(dict.fromkeys(each[name] for each in among if each[name] is not None))

    everything = designs + foreign
    for plain in describe(designs):
        (name,) = plain.names
        if (own := declared.get(name)) is None or isinstance(plain, Mixture):
            yield plain
            continue
        active = [design for design in everything if design[name] is not None]
        when = {parent: seen(parent, active) for parent in own.when or ()}
        if name in parents or (isinstance(own, Choice) and not own.ordered):
            descriptors = own.descriptors if isinstance(own, Choice) else None
            plain = Choice(name, seen(name, everything), descriptors=descriptors)
        yield replace(plain, when=when, shared=own.shared)


def _forbidden(record: Record) -> Bools:
    space = record.campaign.space
    rules = [each for each in space.constraints if isinstance(each, Forbid)]
    broken = broken_rules(record.x, space.variables, rules, space.coding).values()
    return np.asarray(np.any([np.zeros(len(record.x), bool), *broken], axis=0))


def _own_direction(goals: Goals) -> Direction | None:
    """Return the direction of a goal that is the score itself, or None if there is no such."""
    return goals[0].direction if len(goals) == 1 and not goals[0].is_limited else None


def _merit(goals: Goals, y: Floats) -> Floats:
    """Return the figure of merit, in which all designs outside the limits rank below the rest."""
    loss, shortfall = goals.losses(y) @ goals.factors(y), goals.shortfall(y)
    met = shortfall == 0
    floor = loss[met].max() if met.any() else 0.0
    return -np.where(met, loss, floor + shortfall * (loss.std() or 1.0))


def _error_of_mean(errors: Floats) -> float | None:
    return float(np.hypot.reduce(errors)) / len(errors) if np.isfinite(errors).all() else None


def _position(campaign: Campaign, goal: str) -> int:
    folded = [fold(each) for each in campaign.goals.names]
    if fold(goal) not in folded:
        raise unknown("goal", goal, campaign.goals.names)
    return folded.index(fold(goal))


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:8]
