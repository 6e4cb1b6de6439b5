"""What is said about a case, in words and tables, for the page and the terminal alike."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from statistics import median_low
from typing import Any

import numpy as np

from distopt.report.cases import Case
from distopt.report.comparisons import Comparison, compare, verdict
from distopt.report.statistics import mean_interval
from distopt.report.text import MISSING, digits_to_separate, interval, number, p_value, seed_list
from distopt.store import PHASES, Column

_SHOWN_ERRORS = 5


@dataclass(frozen=True)
class Table:
    """Cells as text. The columns at the positions in `words` are words, and the others numbers."""

    caption: str
    header: list[str]
    rows: list[list[str]]
    words: tuple[int, ...] = (0,)


@dataclass(frozen=True)
class Summary:
    """A case, judged no later than evaluation `at`."""

    case: Case
    at: int | None = None

    @cached_property
    def evaluation(self) -> int:
        return self.case.common_evaluation(self.at)

    @cached_property
    def comparisons(self) -> list[Comparison]:
        return compare(self.case, self.at)

    @property
    def verdict(self) -> str:
        return verdict(self.case, self.comparisons, self.at)

    @property
    def better(self) -> str:
        return "lower" if self.case.problem.direction == "minimize" else "higher"

    @cached_property
    def digits(self) -> int:
        return digits_to_separate([v for each in self.case.ranking(self.at).values() for v in each])

    def standings(self) -> Table:
        rows = []
        for label, values in self.case.ranking(self.at).items():
            cells = [MISSING] * 3
            if len(values):
                mean, low, high = map(float, mean_interval(values))
                median = number(float(np.median(values)), self.digits)
                cells = [number(mean, self.digits), interval(low, high, self.digits), median]
            rows.append([label, str(len(values)), *cells])
        caption = f"Best value after {self.evaluation:,} evaluations ({self.better} is better)"
        return Table(caption, ["Method", "Seeds", "Mean", "95 % interval", "Median"], rows)

    def tests(self) -> Table:
        header = ["A", "B", "Evaluation", "Seeds", "Mean A − B", "95 % interval"]
        header += ["p (t)", "Holm", "p (Wilcoxon)", "Holm", "Outcome"]
        rows = []
        for each in self.comparisons:
            result = each.result
            p_values = result.p_t, each.p_t_holm, result.p_wilcoxon, each.p_wilcoxon_holm
            counts = f"{each.evaluation:,}", str(result.n)
            gap = number(result.mean_difference, 3), interval(result.low, result.high, 3)
            pair = each.method_a, each.method_b
            rows.append([*pair, *counts, *gap, *map(p_value, p_values), each.statement])
        return Table("Paired tests on the best value", header, rows, words=(0, 1, 10))

    def search(self) -> Table:
        target, rows = self.case.target(self.at), []
        if target is None:
            return Table("", [], [])
        for label, runs in self.case.methods.items():
            if needed := [*runs.evaluations_to(target, self.evaluation).values()]:
                median = median_low(needed)
                spreads = [*runs.spread(self.evaluation).values()]
                reached = f"{sum(map(math.isfinite, needed))} of {len(needed)}"
                typical = number(median) if math.isfinite(median) else f"over {self.evaluation:,}"
                width = number(float(np.mean(spreads)), 3) if spreads else MISSING
                rows.append([label, reached, typical, width])
        caption = (
            f"Reaching {number(target, self.digits)} within {self.evaluation:,} evaluations, "
            "and the spread of the designs"
        )
        return Table(
            caption, ["Method", "Seeds that reach it", "Evaluations until half do", "Spread"], rows
        )

    def best_designs(self) -> Table:
        """Return each method's best design in any seed, finished or not, a column a method."""
        problem, columns = self.case.problem, {}
        sign = problem.sign
        for label, runs in self.case.methods.items():
            leaders = [
                (float(np.nanmin(values)), int(np.nanargmin(values)), seed)
                for seed, trial in runs.trials.items()
                if not np.isnan(values := sign * trial.value).all()
            ]
            if leaders:
                value, index, seed = min(leaders)
                design = map(_shown, problem.variables, runs.trials[seed].x[index])
                found = number(sign * value, self.digits + 2), str(seed), f"{index + 1:,}"
                columns[label] = [*found, *design]
        names = ["Value", "Seed", "Evaluation", *(each.name for each in problem.variables)]
        rows = [list(row) for row in zip(names, *columns.values(), strict=True)] if columns else []
        return Table(
            "The best design that each method found, within its own budget", ["", *columns], rows
        )

    def cost(self) -> Table:
        rows = []
        for label, runs in self.case.methods.items():
            if runs.cost():
                seconds = (
                    [*runs.cost(k).values()] for k in ("cpu_seconds", "wall_seconds", *PHASES)
                )
                medians = (number(float(np.median(s)), 3) if any(s) else MISSING for s in seconds)
                rows.append([label, f"{runs.method.budget:,}", str(runs.method.batch), *medians])
        phases = [phase.removesuffix("_s").capitalize() for phase in PHASES]
        header = ["Method", "Budget", "Batch", "CPU", "Wall", *phases]
        return Table("Median seconds a finished trial; phases in wall time", header, rows)

    def notes(self) -> Iterator[str]:
        """Yield what a reader must know of missing, failed and unpaired runs."""
        yield from self.case.notes
        for label, runs in self.case.methods.items():
            trials = runs.trials
            if seeds := [s for s, trial in trials.items() if trial.status == "unfinished"]:
                yield f"{label}: {seed_list(seeds)} still running, or interrupted."
            failures: dict[str, list[int]] = {}
            for seed, trial in trials.items():
                if trial.status == "failed":
                    lines = str(trial.summary["error"] or "").strip().splitlines()
                    failures.setdefault(lines[-1][:300] if lines else "no message", []).append(seed)
            for error, seeds in list(failures.items())[:_SHOWN_ERRORS]:
                yield f"{label}: {seed_list(seeds)} failed: {error}"
            if others := [s for each in list(failures.values())[_SHOWN_ERRORS:] for s in each]:
                yield f"{label}: {seed_list(others)} failed with other errors."
            if lost := sum(int(np.isnan(trial.value).sum()) for trial in trials.values()):
                yield f"{label}: {lost:,} of its evaluations failed; they count against the budget."
            lacking = {
                seed
                for each in self.comparisons
                for side, seeds_of_other in (
                    (each.method_a, each.result.only_b),
                    (each.method_b, each.result.only_a),
                )
                if side == label
                for seed in seeds_of_other
            }
            if lacking:
                yield f"Left unpaired: {seed_list(lacking)}, where {label} has no result."
        if self.case.problem.target is not None:
            yield (
                f"Trials stop on reaching {number(self.case.problem.target, self.digits)}, "
                "and keep that result to the end of the budget."
            )


def level_of(variable: Column, value: float) -> Any:
    """Return an entry of `x` as the user wrote it: a choice's level, or else the number."""
    return variable.levels[int(value)] if variable.levels else value


def _shown(variable: Column, value: float) -> str:
    level = level_of(variable, value)
    return f"{level:.12g}".replace("-", "−") if isinstance(level, float) else str(level)
