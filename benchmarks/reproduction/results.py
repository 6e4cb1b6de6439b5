"""The results of all of jobs/paper/, looked up by problem and method."""

from pathlib import Path

import numpy as np

from distopt.errors import InputError
from distopt.report import Runs, load_cases

BySeed = dict[int, float]


class Results:
    """Reads each results folder under `out`. What was not run has no seeds."""

    def __init__(self, out: Path) -> None:
        self.runs: dict[tuple[str, int, str], Runs] = {
            (case.problem.name, case.problem.dim, label): runs
            for manifest in sorted(out.glob("*/manifest.json"))
            for case in load_cases(manifest.parent)
            for label, runs in case.methods.items()
        }
        if not self.runs:
            raise InputError(f"{out} holds no results folders. Run the jobs of jobs/paper/ first.")

    def best(self, problem: str, dim: int, method: str, at: int) -> BySeed:
        """Return the best value after `at` evaluations."""
        runs = self.runs.get((problem, dim, method))
        return runs.best_at(at) if runs else {}

    def spread(self, problem: str, dim: int, method: str, at: int) -> BySeed:
        """Return the spread of the designs chosen within `at` evaluations."""
        runs = self.runs.get((problem, dim, method))
        return runs.spread(at) if runs else {}

    def log_ei(self, problem: str, dim: int, method: str, at: int) -> BySeed:
        """Return log₁₀ EI, in standard deviations, in the round that holds evaluation `at`."""
        if (runs := self.runs.get((problem, dim, method))) is None:
            return {}
        rounds = runs.diagnostic("log_ei").loc[at:] / np.log(10)
        return rounds.iloc[0].to_dict() if len(rounds) else {}
