"""Stored results arranged for comparison: problem and size, then method, then seed."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from distopt.arrays import Bools, Floats, Ints
from distopt.report.measure import Measure
from distopt.report.statistics import spread, unit_coordinates
from distopt.report.text import number
from distopt.space import Design, Space
from distopt.store import Folder, MethodRecord, ProblemRecord, TrialKey

_ROUNDING = 1e-9
"""Of a sum of costs, so that ten at 0.1 fit a budget of 1."""


def cost_step(problem: ProblemRecord) -> float:
    """Return the step in which runs are compared: one evaluation or, with fidelities, a round cost.

    That is the power of ten at or below the cost of the real fidelity.
    """
    return 10.0 ** math.floor(math.log10(max(problem.fidelities.values(), default=1)))


def in_steps(problem: ProblemRecord, cost: Floats | float) -> Any:
    """Return the first step by which each cost has been spent."""
    return np.ceil(np.asarray(cost) / cost_step(problem) - _ROUNDING).astype(np.int64)


@dataclass(frozen=True)
class Trial:
    """One run. The arrays have a row a stored evaluation, with NaN for a value that is missing."""

    key: TrialKey  # under the names that the report shows
    evaluation: Ints  # with gaps, while earlier ones are still running
    x: Floats
    outcomes: Floats  # a column a goal, at whichever fidelity
    sd: Floats  # like `outcomes`: the known errors
    censored: Ints  # like `outcomes`: -1 where the true value lies below, 1 where above
    real: Bools  # false at a cheaper fidelity
    y: Floats  # the outcomes that count: real, and no bound that may hide a worse value
    spent: Floats  # the cost so far; without fidelities, the count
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
        return np.flatnonzero(np.isnan(self.outcomes).all(1))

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
    """A result that the problem started from, or one of a source or a cheaper fidelity."""

    source: str
    design: Design
    outcomes: list[float]
    sd: list[float]
    censored: list[int]


def arrays_of(results: Sequence[Earlier], goals: int) -> tuple[Floats, Floats, Ints]:
    """Return the `outcomes`, `sd` and `censored` of some results, each (results, goals)."""
    cells = [(each.outcomes, each.sd, each.censored) for each in results]
    y, sd, censored = np.reshape(cells, (-1, 3, goals)).swapaxes(0, 1)
    return y, sd, censored.astype(np.int64)


@dataclass(frozen=True)
class Runs:
    """One method's trials on one problem at one size. Each figure is `{seed: value}`.

    A trial's "best" is its score by `measure`: with one plain goal, its best value. With
    fidelities, what is called an evaluation here is one `cost_step` of cost.
    """

    problem: ProblemRecord
    method: MethodRecord
    trials: dict[int, Trial]
    measure: Measure

    @cached_property
    def _scores(self) -> dict[int, Floats]:
        """Each trial's score after each step."""
        scores = {}
        for seed, trial in sorted(self.trials.items()):
            scores[seed] = self._by_step(trial, self.measure.so_far(trial.y[: trial.settled]))
        return scores

    def _by_step(self, trial: Trial, running: Floats) -> Floats:
        """Turn a figure after each evaluation into one after each step; NaN before the first."""
        if not self.problem.fidelities:
            return running
        done = self._done_by(trial, np.arange(1, self._reach(trial) + 1))
        return np.asarray(np.append(np.nan, running)[done])

    def _done_by(self, trial: Trial, steps: Ints | int) -> Any:
        """Count a trial's evaluations that are paid for within so many steps."""
        paid = in_steps(self.problem, trial.spent[: trial.settled])
        return np.searchsorted(paid, steps, side="right")

    def _reach(self, trial: Trial) -> int:
        """Return how many steps a trial's result is known for."""
        if not (self.problem.fidelities and trial.settled):
            return trial.settled
        spent, dearest = trial.spent[trial.settled - 1], max(self.problem.fidelities.values())
        spent_all = (
            trial.summary.get("stopped") == "budget" and self.method.budget - spent < dearest
        )
        return self.budget if spent_all else int(in_steps(self.problem, spent))

    @cached_property
    def budget(self) -> int:
        return int(in_steps(self.problem, self.method.budget))

    @cached_property
    def _space(self) -> Space:
        return self.problem.space()

    @cached_property
    def length(self) -> int:
        """The budget or, where a time limit or a smaller budget ended a trial, its length."""
        ended = (t for t in self.trials.values() if t.status == "ok" and not t.is_final)
        return min([self.budget, *(self._reach(t) for t in ended if t.settled)])

    def end(self, at: int | None = None) -> int:
        """Return the last evaluation that every finished trial stands for, or an earlier `at`."""
        return min(self.length, int(in_steps(self.problem, at))) if at else self.length

    def reaching(self, evaluation: int) -> dict[int, Trial]:
        """Return the trials whose outcome after so many evaluations is known.

        One that ended at its target or with the space used up keeps its result to the end of its
        budget. Any other counts only as far as it got.
        """
        return {
            seed: trial
            for seed, trial in sorted(self.trials.items())
            if self._reach(trial) >= evaluation > 0
            or (trial.is_final and trial.settled and 0 < evaluation <= self.budget)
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
            scored = self._by_step(
                trial, self.measure.has_scored(trial.y[: trial.settled]).astype(float)
            )
            hits = np.flatnonzero(reached & (scored[:count] == 1))
            found[seed] = float(hits[0] + 1) if len(hits) else math.inf
        return found

    def chosen(self, evaluation: int | None = None) -> dict[int, Floats]:
        """Return the `unit_coordinates` of the designs so far, without the initial ones."""
        count = self.length if evaluation is None else evaluation
        first = self.method.initial_on(self.problem)
        return {
            seed: self._coordinates(trial.x[first : self._done_by(trial, count)])
            for seed, trial in self.reaching(count).items()
        }

    def _coordinates(self, x: Floats) -> Floats:
        # Only a choice and a variable that does not exist are not stored as the space holds them.
        if any(column.levels for column in self.problem.variables) or np.isnan(x).any():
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
        lengths = sorted(self._reach(trial) for trial in self.trials.values() if trial.settled)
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
    related: list[Earlier]
    """Results from before the job that only inform its model. `source` names their kind."""
    notes: list[str]  # on repeated seeds and absent methods

    @property
    def title(self) -> str:
        problem = self.problem
        return problem.name if problem.is_own else f"{problem.name}, dimension {problem.dim}"

    def after(self, steps: int) -> str:
        """Word a point in the runs: "40 evaluations" or, with fidelities, "a cost of 40"."""
        amount = self.amount(steps)
        return f"a cost of {amount}" if self.problem.fidelities else f"{amount} evaluations"

    def amount(self, steps: float) -> str:
        """Word so many steps as a number of evaluations, or as a cost."""
        return (
            number(steps * cost_step(self.problem)) if self.problem.fidelities else f"{steps:,.0f}"
        )

    @property
    def axis(self) -> str:
        """What the runs are compared along."""
        return "Cost" if self.problem.fidelities else "Evaluations"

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
