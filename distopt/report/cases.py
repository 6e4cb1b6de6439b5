"""Stored results arranged for comparison: problem and size, then method, then seed."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from distopt.arrays import Floats
from distopt.report.statistics import spread
from distopt.store import MethodRecord, ProblemRecord


@dataclass(frozen=True)
class Trial:
    """One run. The arrays have a row an evaluation, with NaN for a value that is missing."""

    x: Floats
    value: Floats
    best: Floats
    diagnostics: Mapping[str, Floats]  # a row a round
    summary: Mapping[str, Any]  # its row of the trials table; empty until it ends

    @property
    def status(self) -> str:
        """One of "ok", "failed" and "unfinished"."""
        return str(self.summary.get("status", "unfinished"))


@dataclass(frozen=True)
class Runs:
    """One method's trials on one problem at one size. Each measure is `{seed: value}`."""

    problem: ProblemRecord
    method: MethodRecord
    trials: dict[int, Trial] = field(default_factory=dict)

    def end(self, at: int | None = None) -> int:
        """Return the last evaluation of the budget, or `at` if that comes first."""
        return min(self.method.budget, at or self.method.budget)

    def reaching(self, evaluation: int) -> dict[int, Trial]:
        """Return the trials whose outcome after so many evaluations is known.

        One that ended early, at its target or with the space used up, keeps its result to the
        end of its budget. One that failed or is still running counts only as far as it got.
        """
        return {
            seed: trial
            for seed, trial in sorted(self.trials.items())
            if len(trial.best) >= evaluation > 0
            or (trial.status == "ok" and len(trial.best) and 0 < evaluation <= self.method.budget)
        }

    def best_at(self, evaluation: int | None = None) -> dict[int, float]:
        """Return the best value after so many evaluations, by default the whole budget."""
        count = self.method.budget if evaluation is None else evaluation
        found = {seed: float(t.best[:count][-1]) for seed, t in self.reaching(count).items()}
        return {seed: value for seed, value in found.items() if not math.isnan(value)}

    def evaluations_to(self, target: float, within: int | None = None) -> dict[int, float]:
        """Return the first evaluation at least as good as `target`, or infinity for none."""
        count = self.method.budget if within is None else within
        sign = self.problem.sign
        found = {}
        for seed, trial in self.reaching(count).items():
            hits = np.flatnonzero(sign * trial.best[:count] <= sign * target)
            found[seed] = float(hits[0] + 1) if len(hits) else math.inf
        return found

    def chosen(self, evaluation: int | None = None) -> dict[int, Floats]:
        """Return the designs up to an evaluation, without the random initial ones."""
        count = self.method.budget if evaluation is None else evaluation
        return {s: t.x[self.method.initial : count] for s, t in self.reaching(count).items()}

    def spread(self, evaluation: int | None = None) -> dict[int, float]:
        """Return the `statistics.spread` of the chosen designs."""
        variables = self.problem.variables
        return {s: spread(x, variables) for s, x in self.chosen(evaluation).items() if len(x) > 1}

    def curves(self) -> Floats:
        """Return the best so far, (seeds, evaluations), of the same seeds from end to end.

        These are the finished trials or, while there are none, the half that has got furthest.
        """
        lengths = sorted(len(t.best) for t in self.trials.values() if len(t.best))
        if not lengths:
            return np.empty((0, 0))
        end = self.method.budget if self.best_at() else lengths[len(lengths) // 2]
        bests = [self.trials[seed].best[:end] for seed in self.best_at(end)]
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
    methods: dict[str, Runs] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # on repeated seeds and absent methods

    @property
    def title(self) -> str:
        return f"{self.problem.name}, dimension {self.problem.dim}"

    def common_evaluation(self, at: int | None = None) -> int:
        """Return the last evaluation within every method's budget, and no later than `at`."""
        return min(runs.end(at) for runs in self.methods.values())

    def ranking(self, at: int | None = None) -> dict[str, Floats]:
        """Return each method's best values at the common evaluation, the best mean first."""
        count, sign = self.common_evaluation(at), self.problem.sign
        values = {k: np.array([*runs.best_at(count).values()]) for k, runs in self.methods.items()}
        order = {k: sign * each.mean() if len(each) else math.inf for k, each in values.items()}
        return {label: values[label] for label in sorted(order, key=order.__getitem__)}

    def target(self, at: int | None = None) -> float | None:
        """Return the job's target or, without one, the second best of the methods' medians."""
        if self.problem.target is not None:
            return self.problem.target
        sign = self.problem.sign
        medians = sorted(sign * np.median(each) for each in self.ranking(at).values() if len(each))
        return float(sign * medians[:2][-1]) if medians else None
