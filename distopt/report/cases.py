"""Stored results arranged for comparison: problem and size, then method, then seed."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from distopt.arrays import Floats, Ints
from distopt.report.measure import Measure
from distopt.report.statistics import spread, unit_coordinates
from distopt.space import Design, Space
from distopt.store import Folder, MethodRecord, ProblemRecord, TrialKey


@dataclass(frozen=True)
class Trial:
    """One run. The arrays have a row a stored evaluation, with NaN for a value that is missing."""

    key: TrialKey  # under the names that the report shows
    evaluation: Ints  # with gaps, while earlier ones are still running
    x: Floats
    y: Floats  # a column a goal
    value: Floats
    best: Floats
    diagnostics: Mapping[str, Floats]  # a row a round
    summary: Mapping[str, Any]  # its row of the trials table; empty until it ends
    folder: Folder
    table: pa.Table  # the evaluations of the whole folder
    rows: Ints  # its own among those

    @property
    def status(self) -> str:
        """One of "ok", "failed" and "unfinished"."""
        return str(self.summary.get("status", "unfinished"))

    @property
    def is_final(self) -> bool:
        """Whether more budget would change nothing: it met its target, or used up the space."""
        return self.status == "ok" and self.summary["stopped"] in ("target", "exhausted")

    @cached_property
    def settled(self) -> int:
        """How many evaluations come before the first that is still to finish."""
        in_place = self.evaluation == np.arange(1, len(self.rows) + 1)
        return len(self.rows) if self.status == "ok" else int(in_place.sum())

    @property
    def failed(self) -> Ints:
        """The positions of the evaluations that measured nothing."""
        return np.flatnonzero(np.isnan(self.y).all(1))

    def column(self, name: str) -> pa.ChunkedArray:
        """Return its part of a stored column."""
        return self.table[name].take(self.rows)

    def text(self, name: str, position: int) -> str | None:
        """Return one evaluation's entry in a stored column of text."""
        cell: str | None = self.table[name][int(self.rows[position])].as_py()
        return cell

    def place(self, files: str | None) -> str | None:
        """Return an entry of the `files` column as a path that the user can open."""
        return files and f"{str(self.folder).rstrip('/')}/{files}"


class Earlier(NamedTuple):
    """A result that the problem started from."""

    source: str
    design: Design
    outcomes: list[float]


@dataclass(frozen=True)
class Runs:
    """One method's trials on one problem at one size. Each figure is `{seed: value}`.

    A trial's "best" is its score by `measure`: with one plain goal, its best value.
    """

    problem: ProblemRecord
    method: MethodRecord
    trials: dict[int, Trial]
    measure: Measure

    @cached_property
    def _scores(self) -> dict[int, Floats]:
        trials = sorted(self.trials.items())
        return {seed: self.measure.so_far(each.y[: each.settled]) for seed, each in trials}

    @cached_property
    def _space(self) -> Space:
        return self.problem.space()

    @cached_property
    def length(self) -> int:
        """The budget or, where a time limit or a smaller budget ended a trial, its length."""
        ended = (t for t in self.trials.values() if t.status == "ok" and not t.is_final)
        return min([self.method.budget, *(t.settled for t in ended if t.settled)])

    def end(self, at: int | None = None) -> int:
        """Return the last evaluation that every finished trial stands for, or an earlier `at`."""
        return min(self.length, at or self.length)

    def reaching(self, evaluation: int) -> dict[int, Trial]:
        """Return the trials whose outcome after so many evaluations is known.

        One that ended at its target or with the space used up keeps its result to the end of its
        budget. Any other counts only as far as it got.
        """
        return {
            seed: trial
            for seed, trial in sorted(self.trials.items())
            if trial.settled >= evaluation > 0
            or (trial.is_final and trial.settled and 0 < evaluation <= self.method.budget)
        }

    def best_at(self, evaluation: int | None = None) -> dict[int, float]:
        """Return the best after so many evaluations, by default at the `end`."""
        count = self.length if evaluation is None else evaluation
        found = {seed: float(self._scores[seed][:count][-1]) for seed in self.reaching(count)}
        return {seed: value for seed, value in found.items() if not math.isnan(value)}

    def evaluations_to(self, target: float, within: int | None = None) -> dict[int, float]:
        """Return the first evaluation at least as good as `target`, or infinity for none."""
        count = self.length if within is None else within
        sign = self.measure.sign
        found = {}
        for seed, trial in self.reaching(count).items():
            reached = sign * self._scores[seed][:count] <= sign * target
            hits = np.flatnonzero(reached & self.measure.has_scored(trial.y[: len(reached)]))
            found[seed] = float(hits[0] + 1) if len(hits) else math.inf
        return found

    def chosen(self, evaluation: int | None = None) -> dict[int, Floats]:
        """Return the `unit_coordinates` of the designs so far, without the initial ones."""
        count = self.length if evaluation is None else evaluation
        rows = slice(self.method.initial_on(self.problem), count)
        return {s: self._coordinates(trial.x[rows]) for s, trial in self.reaching(count).items()}

    def _coordinates(self, x: Floats) -> Floats:
        # A number is stored as the space holds it, and only a choice needs translating.
        if any(column.levels for column in self.problem.variables):
            x = self._space.encode(self.problem.designs(x))
        return unit_coordinates(x, self._space)

    def spread(self, evaluation: int | None = None) -> dict[int, float]:
        """Return the `statistics.spread` of the chosen designs."""
        chosen, dim = self.chosen(evaluation), len(self.problem.variables)
        return {seed: spread(points, dim) for seed, points in chosen.items() if len(points) > 1}

    def curves(self) -> Floats:
        """Return the best so far, (seeds, evaluations), of the same seeds from end to end.

        These are the finished trials or, while there are none, the half that has got furthest.
        """
        lengths = sorted(trial.settled for trial in self.trials.values() if trial.settled)
        if not lengths:
            return np.empty((0, 0))
        end = self.length if self.best_at() else lengths[len(lengths) // 2]
        bests = [self._scores[seed][:end] for seed in self.best_at(end)]
        rows = [np.pad(best, (0, end - len(best)), mode="edge") for best in bests]
        return np.array(rows).reshape(len(rows), end)

    def diagnostic(self, name: str) -> pd.DataFrame:
        """Return a column of the rounds table, with a row an evaluation and a column a seed."""
        series = {
            seed: pd.Series(rounds[name], index=rounds["evaluation"].astype(np.int64))
            for seed, trial in sorted(self.trials.items())
            if (rounds := trial.diagnostics) and not np.isnan(rounds[name]).all()
        }
        return pd.DataFrame(series).dropna(how="all")

    def cost(self, name: str = "cpu_seconds") -> dict[int, float]:
        """Return a column of the trials table, for the trials that finished."""
        return {
            seed: float(trial.summary[name])
            for seed, trial in sorted(self.trials.items())
            if trial.status == "ok" and trial.summary[name] is not None
        }


@dataclass(frozen=True)
class Case:
    """One problem at one size, with each method's runs under its label."""

    problem: ProblemRecord
    methods: dict[str, Runs]
    measure: Measure
    trials: list[Trial]
    """Those of `methods`, and any that repeats a seed of another folder with other results."""
    earlier: list[Earlier]
    notes: list[str]  # on repeated seeds and absent methods

    @property
    def title(self) -> str:
        problem = self.problem
        return problem.name if problem.is_own else f"{problem.name}, dimension {problem.dim}"

    def name_of(self, trial: Trial) -> str:
        """Say what tells a trial from the case's others: nothing, if it is the only one."""
        key, parts = trial.key, []
        if len(self.methods) > 1:
            parts.append(key.method)
        if len(self._seeds) > 1:
            parts.append(f"seed {key.seed}")
        if self.methods[key.method].trials[key.seed] is not trial:
            parts.append(f"in {trial.folder}")
        return ", ".join(parts)

    @cached_property
    def _seeds(self) -> set[int]:
        return {trial.key.seed for trial in self.trials}

    def common_evaluation(self, at: int | None = None) -> int:
        """Return the last evaluation that every method stands for, and no later than `at`."""
        return min((runs.end(at) for runs in self.methods.values()), default=0)

    def ranking(self, at: int | None = None) -> dict[str, Floats]:
        """Return each method's best values at the common evaluation, the best mean first."""
        count, sign = self.common_evaluation(at), self.measure.sign
        values = {k: np.array([*runs.best_at(count).values()]) for k, runs in self.methods.items()}
        order = {k: sign * each.mean() if len(each) else math.inf for k, each in values.items()}
        return {label: values[label] for label in sorted(order, key=order.__getitem__)}

    def target(self, at: int | None = None) -> float | None:
        """Return the job's target or, without one, the second best of the methods' medians."""
        if self.problem.target is not None:
            return self.problem.target
        sign = self.measure.sign
        medians = sorted(sign * np.median(each) for each in self.ranking(at).values() if len(each))
        return float(sign * medians[:2][-1]) if medians else None
