"""Read one results folder or several, as tables or as cases."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import PurePath
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from distopt import store
from distopt.arrays import Floats, Ints
from distopt.errors import InputError, unknown
from distopt.experiments import outcome_arrays
from distopt.fidelities import KEY
from distopt.goals import Goal, Goals
from distopt.measurements import side
from distopt.report.cases import Case, Earlier, Runs, Trial, arrays_of
from distopt.report.measure import Measure
from distopt.store import KEYS, Folder, MethodRecord, ProblemRecord, TrialKey
from distopt.store.folder import Location
from distopt.store.records import earlier_experiments

_ORDER = {"evaluations": ["evaluation"], "rounds": ["round"], "trials": []}
_DIAGNOSTICS = [each.name for each in store.ROUNDS if pa.types.is_floating(each.type)]
# What may differ between two folders whose trials are still alike.
_FREE_OF_PROBLEM, _FREE_OF_METHOD = {"default_initial"}, {"budget", "parallel", "given"}


def load_results(
    *folders: Location,
    table: Literal["evaluations", "rounds", "trials"] = "evaluations",
    pandas: bool = False,
) -> Any:
    """Return a stored table as a `pyarrow.Table`, or with `pandas=True` as a `DataFrame`.

    Args:
        folders: Results folders, as paths or URIs.
        table: Which of their tables.
        pandas: Whether to return a `DataFrame`.

    Returns:
        The rows in order of problem, size, method, seed and evaluation. With several folders, a
        last column, `folder`, says where each row is from.

    Example:
        >>> load_results("results/alloy", table="trials", pandas=True)  # doctest: +SKIP
    """
    if table not in _ORDER:
        raise unknown("table", table, _ORDER)
    parts = []
    for folder in _folders(folders):
        part = store.read_table(folder, table).combine_chunks()
        part = part.sort_by([(name, "ascending") for name in (*KEYS, *_ORDER[table])])
        if len(folders) > 1:
            part = part.append_column("folder", pa.repeat(str(folder), len(part)))
        parts.append(part)
    whole = pa.concat_tables(parts)
    return whole.to_pandas() if pandas else whole


def load_cases(*folders: Location) -> list[Case]:
    """Return every problem and size that has results, in the order of the jobs.

    Folders that share a name and its settings pool their seeds. A name that a later folder uses
    for other settings has that folder added to it, so that unlike runs are never mixed.

    Args:
        folders: Results folders, as paths or URIs.

    Returns:
        A `Case` for each problem and size.

    Example:
        >>> [case.ranking() for case in load_cases("results/alloy")]  # doctest: +SKIP
    """
    pools: dict[tuple[str, int], _CaseBuilder] = {}
    problem_names, method_labels = _Names(), _Names()
    for folder in _folders(folders):
        results = store.load(folder)
        manifest, trials = results.manifest, _trials(results, folder)
        for name in dict.fromkeys(record.name for record in manifest.problems):
            sizes = {record.dim: record for record in manifest.problems if record.name == name}
            definitions = {dim: r.model_dump(exclude=_FREE_OF_PROBLEM) for dim, r in sizes.items()}
            shown = problem_names.claim(name, definitions, folder)
            for dim, record in sizes.items():
                problem = record.model_copy(update={"name": shown})
                pool = pools.setdefault((shown, dim), _CaseBuilder(problem))
                earlier, related = _earlier(results.earlier, record)
                pool.earlier, pool.related = pool.earlier or earlier, pool.related or related
                for method in manifest.methods:
                    if found := trials.get((name, dim, method.label)):
                        definition = {shown: method.model_dump(exclude=_FREE_OF_METHOD)}
                        label = method_labels.claim(method.label, definition, folder)
                        pool.add(method.model_copy(update={"label": label}), found, folder)
                    else:
                        pool.notes.append(f"{method.label}: {folder} has no results for it here.")
    order = {name: index for index, name in enumerate(dict.fromkeys(name for name, _ in pools))}
    ordered = (pools[key] for key in sorted(pools, key=lambda key: (order[key[0]], key[1])))
    return [pool.case() for pool in ordered if pool.methods or pool.earlier]


@dataclass
class _CaseBuilder:
    """Gathers one case from the folders."""

    problem: ProblemRecord
    methods: dict[str, MethodRecord] = field(default_factory=dict)
    trials: dict[str, dict[int, Trial]] = field(default_factory=dict)
    repeats: list[Trial] = field(default_factory=list)
    earlier: list[Earlier] = field(default_factory=list)
    related: list[Earlier] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add(self, method: MethodRecord, trials: Mapping[int, Trial], folder: Folder) -> None:
        """Of two trials with one seed, compare the more complete, or else the first."""
        label, problem = method.label, self.problem
        self.methods[label] = max(self.methods.get(label, method), method, key=lambda m: m.budget)
        held = self.trials.setdefault(label, {})
        if count := len(held.keys() & trials.keys()):
            self.notes.append(f"{label}: {folder} repeats {count} of the seeds, each counted once.")
        for seed, found in trials.items():
            trial = replace(found, key=TrialKey(problem.name, problem.dim, label, seed))
            if seed in held:
                rivals = held[seed], trial
                trial, other = sorted(rivals, key=lambda t: (t.status != "ok", -t.settled))
                if not _holds(trial, other):
                    self.repeats.append(other)
            held[seed] = trial

    def case(self) -> Case:
        goals = Goals(self.problem.goals)
        compared = [each[seed] for each in self.trials.values() for seed in sorted(each)]
        y, _, censored = arrays_of(self.earlier, len(goals))
        measure = Measure(goals, [trial.y for trial in compared], _counted(goals, y, censored))
        methods = {
            label: Runs(self.problem, method, self.trials[label], measure)
            for label, method in self.methods.items()
        }
        trials = compared + self.repeats
        return Case(self.problem, methods, measure, trials, self.earlier, self.related, self.notes)


def _holds(trial: Trial, other: Trial) -> bool:
    """Tell whether a trial has every evaluation of another, as a later copy of it would."""
    rows = np.isin(trial.evaluation, other.evaluation)
    pairs = (trial.x[rows], other.x), (trial.outcomes[rows], other.outcomes)
    return all(np.array_equal(*pair, equal_nan=True) for pair in pairs)


class _Names:
    """Gives a name to what a folder defines, apart from any other definition of that name."""

    def __init__(self) -> None:
        self._taken: dict[str, dict[Any, object]] = {}

    def claim(self, name: str, definitions: Mapping[Any, object], folder: Folder) -> str:
        earlier = [taken for taken in self._taken if taken.startswith(f"{name} [")]
        fresh = [f"{name} [{place}]" for place in (PurePath(str(folder)).name, folder)]
        for candidate in (name, *earlier, *fresh):
            known = self._taken.setdefault(candidate, {})
            same_kind = candidate in (name, *fresh) or known.keys() & definitions.keys()
            if same_kind and all(known.get(k, v) == v for k, v in definitions.items()):
                known.update(definitions)
                return candidate
        raise InputError(f"{folder}: {name!r} is taken by other settings. Report on it alone.")


def _folders(locations: Iterable[Location]) -> list[Folder]:
    folders = [Folder(location) for location in locations]
    if not folders:
        raise InputError("give at least one results folder")
    return folders


def _trials(results: store.Results, folder: Folder) -> dict[Hashable, dict[int, Trial]]:
    """Return a folder's trials under (problem, dim, method) and seed."""
    summaries = {TrialKey.of(row): row for row in results.trials.to_pylist()}
    rounds, table = results.rounds, results.evaluations
    round_rows, rows = _rows_by_trial(rounds), _rows_by_trial(table)
    diagnostics = {name: _numbers(rounds[name]) for name in ("evaluation", *_DIAGNOSTICS)}
    counts, value, best = (_numbers(table[name]) for name in ("evaluation", "value", "best"))
    designs = table["x"].combine_chunks()
    flat, starts = _numbers(designs.values), designs.offsets.to_numpy()
    table = table.drop_columns(["x", *KEYS]).combine_chunks()
    problems = {(record.name, record.dim): record for record in results.manifest.problems}

    @cache
    def by_goal(column: str, goal: str) -> Floats:
        if table[column].null_count == len(table):
            return np.broadcast_to(np.nan, len(table))
        cells = pc.map_lookup(table[column], goal, "first")
        if column == "censored":
            cells = pc.if_else(pc.equal(cells, "<"), side("<"), side(">"))
        return _numbers(cells)

    trials: dict[Hashable, dict[int, Trial]] = defaultdict(dict)
    for key in dict.fromkeys([*rows, *summaries]):
        own, problem = rows.get(key, np.arange(0)), problems[key.problem, key.dim]
        outcomes, sd, sides = (
            np.column_stack([by_goal(column, goal.name)[own] for goal in problem.goals])
            for column in ("outcomes", "sd", "censored")
        )
        outcomes[:, problem.goals.index(problem.leading)] = value[own]
        censored, real, spent = (
            np.nan_to_num(sides).astype(np.int64),
            np.ones(len(own), bool),
            counts[own],
        )
        if problem.fidelities:
            real = table[KEY].take(own).to_numpy() == problem.real_fidelity
            spent = np.cumsum(_numbers(table["cost"].take(own)))
        trials[key[:3]][key.seed] = Trial(
            key,
            evaluation=counts[own].astype(np.int64),
            x=flat[starts[own, None] + np.arange(len(problem.variables))],
            outcomes=outcomes,
            sd=sd,
            censored=censored,
            real=real,
            y=np.where(real[:, None], _counted(problem.goals, outcomes, censored), np.nan),
            spent=spent,
            value=value[own],
            best=best[own],
            diagnostics={
                k: v[round_rows[key]] for k, v in diagnostics.items() if key in round_rows
            },
            summary=summaries.get(key, {}),
            folder=folder,
            table=table,
            rows=own,
        )
    return trials


def _counted(goals: Sequence[Goal], y: Floats, censored: Ints) -> Floats:
    """Blank each bound that may hide a worse value, or one outside the limits."""
    if not censored.any():
        return y
    sides = zip(goals, censored.T, strict=True)
    unsure = np.column_stack([g.is_flattered(own) | g.may_miss_limits(own) for g, own in sides])
    return np.where(unsure, np.nan, y)


def _earlier(table: pa.Table, problem: ProblemRecord) -> tuple[list[Earlier], list[Earlier]]:
    """Return a problem's own earlier results, and those of sources and cheaper fidelities."""
    rows = [r for r in table.to_pylist() if (r["problem"], r["dim"]) == (problem.name, problem.dim)]
    experiments, own, related = earlier_experiments(rows), [], []
    arrays = (each.tolist() for each in outcome_arrays(experiments, Goals(problem.goals)))
    for row, each, y, sd, censored in zip(rows, experiments, *arrays, strict=True):
        design = dict(each.design)
        fidelity = design.pop(KEY, None) if problem.fidelities else None
        if kind := each.source or (fidelity != problem.real_fidelity and fidelity):
            related.append(Earlier(kind, design, y, sd, censored))
        else:
            own.append(Earlier(row["source"], design, y, sd, censored))
    return own, related


def _rows_by_trial(table: pa.Table) -> dict[TrialKey, Ints]:
    """Return each trial's row numbers, in order of evaluation and without repeats."""
    frame = table.select(KEYS).to_pandas(strings_to_categorical=True)
    counts = table["evaluation"].to_numpy()
    return {
        TrialKey(problem, int(dim), method, int(seed)): rows[
            np.unique(counts[rows], return_index=True)[1]
        ]
        for (problem, dim, method, seed), rows in frame.groupby(KEYS, observed=True).indices.items()
    }


def _numbers(column: Any) -> Floats:
    return np.asarray(column.to_numpy(zero_copy_only=False), dtype=np.float64)
