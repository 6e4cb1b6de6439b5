"""What is said about a case, in words and tables, for the page and the terminal alike."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from statistics import median_low

import numpy as np

from distopt.fidelities import KEY
from distopt.report.analysis import Analysis
from distopt.report.answer import Answer
from distopt.report.cases import Case
from distopt.report.comparisons import Comparison, compare, verdict
from distopt.report.experiments import EXACT, experiments_of
from distopt.report.failures import Failure, failures
from distopt.report.statistics import mean_interval
from distopt.report.text import (
    BOUNDS,
    MISSING,
    Listing,
    capitalised,
    digits_to_separate,
    interval,
    number,
    p_value,
    seed_list,
)
from distopt.store import PHASES
from distopt.words import count, show, wish

_SHOWN_ERRORS = 5


@dataclass(frozen=True)
class Summary:
    """A case, judged no later than evaluation `at`."""

    case: Case
    at: int | None = None

    @property
    def several_seeds(self) -> bool:
        return any(len(runs.trials) > 1 for runs in self.case.methods.values())

    @property
    def compares(self) -> bool:
        """Whether there is more than one trial to set side by side."""
        return self.several_seeds or len(self.case.methods) > 1

    @cached_property
    def analysis(self) -> Analysis:
        """The answer and its model, for the user's own problem."""
        return Analysis(experiments_of(self.case, self.case.trials))

    @cached_property
    def answer(self) -> Answer:
        """The best designs. Of a built-in problem, those of the seed that did best.

        Each seed may draw its own instance of such a problem, so their results are no replicates.
        """
        case = self.case
        if case.problem.is_own:
            return self.analysis.answer
        trials = case.trials
        if trials and not case.problem.settings:
            sign = case.problem.sign
            leader = min(
                trials, key=lambda t: np.fmin.reduce(sign * t.value[t.real], initial=np.inf)
            )
            trials = [trial for trial in trials if trial.key.seed == leader.key.seed]
        return Answer(experiments_of(case, trials))

    @cached_property
    def failures(self) -> list[Failure]:
        return failures(self.case)

    @property
    def tally(self) -> str:
        """Say in one line what was evaluated, and what for."""
        case, trials = self.case, self.case.trials
        parts = [count(sum(len(trial.y) for trial in trials), "evaluation")]
        if len(trials) > 1:
            parts[0] += f" in {len(trials):,} trials"
        if case.problem.fidelities:
            made = Counter(name for trial in trials for name in trial.column(KEY).to_pylist())
            cost = sum(made[name] * each for name, each in case.problem.fidelities.items())
            kinds = ", ".join(f"{made[name]:,} {name}" for name in case.problem.fidelities)
            parts[0] += f" ({kinds}) at a cost of {number(cost)}"
        if failed := sum(len(trial.failed) for trial in trials):
            parts.append(f"{failed:,} failed")
        if case.earlier:
            parts.append(f"and {count(len(case.earlier), 'earlier result')}")
        return f"{', '.join(parts)}. Goals: {'; '.join(map(wish, case.problem.goals))}."

    @property
    def outcome(self) -> str:
        """The case in a sentence or two, for the overview of a report."""
        if not self.case.problem.is_own:
            return self.verdict
        answer = self.answer
        found = answer.front_heading if answer.front else answer.heading
        if answer.best and not answer.front:
            found += f": {answer.results(answer.best[0])}"
        return f"{found}. {self.verdict}" if len(self.case.methods) > 1 else f"{found}."

    @property
    def measure(self) -> str:
        """What trials are compared on, to begin a caption or a label."""
        return capitalised(self.case.measure.name)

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
        return "lower" if self.case.measure.sign > 0 else "higher"

    @cached_property
    def digits(self) -> int:
        return digits_to_separate([v for each in self.case.ranking(self.at).values() for v in each])

    def standings(self) -> Listing:
        rows = []
        for label, values in self.case.ranking(self.at).items():
            cells = [MISSING] * 3
            if len(values):
                mean, low, high = map(float, mean_interval(values))
                median = number(float(np.median(values)), self.digits)
                cells = [number(mean, self.digits), interval(low, high, self.digits), median]
            rows.append([label, str(len(values)), *cells])
        caption = f"{self.measure} after {self.case.after(self.evaluation)}"
        caption += f" ({self.better} is better)"
        if not self.several_seeds:
            return Listing(caption, ["Method", "Result"], [[row[0], row[2]] for row in rows])
        return Listing(caption, ["Method", "Seeds", "Mean", "95 % interval", "Median"], rows)

    def tests(self) -> Listing:
        if not self.several_seeds:
            rows = []
            for each in self.comparisons:
                cells = self.case.amount(each.evaluation), number(each.result.mean_difference, 3)
                rows.append([each.method_a, each.method_b, *cells, each.statement])
            header = ["A", "B", self.case.axis, "A − B", "Outcome"]
            return Listing(f"Differences in the {self.case.measure.name}", header, rows, (0, 1, 4))
        header = ["A", "B", self.case.axis, "Seeds", "Mean A − B", "95 % interval"]
        header += ["p (t)", "Holm", "p (Wilcoxon)", "Holm", "Outcome"]
        rows = []
        for each in self.comparisons:
            result = each.result
            p_values = result.p_t, each.p_t_holm, result.p_wilcoxon, each.p_wilcoxon_holm
            counts = self.case.amount(each.evaluation), str(result.n)
            gap = number(result.mean_difference, 3), interval(result.low, result.high, 3)
            pair = each.method_a, each.method_b
            rows.append([*pair, *counts, *gap, *map(p_value, p_values), each.statement])
        return Listing(
            f"Paired tests on the {self.case.measure.name}", header, rows, words=(0, 1, 10)
        )

    def search(self) -> Listing:
        target, rows = self.case.target(self.at), []
        if target is None or not self.several_seeds:
            return Listing("", [], [])
        for label, runs in self.case.methods.items():
            if needed := [*runs.evaluations_to(target, self.evaluation).values()]:
                median = median_low(needed)
                spreads = [*runs.spread(self.evaluation).values()]
                reached = f"{sum(map(math.isfinite, needed))} of {len(needed)}"
                typical = self.case.amount(min(median, self.evaluation))
                typical = typical if math.isfinite(median) else f"over {typical}"
                width = number(float(np.mean(spreads)), 3) if spreads else MISSING
                rows.append([label, reached, typical, width])
        caption = (
            f"Reaching {number(target, self.digits)} within {self.case.after(self.evaluation)}, "
            "and the spread of the designs"
        )
        return Listing(
            caption,
            ["Method", "Seeds that reach it", f"{self.case.axis} until half do", "Spread"],
            rows,
        )

    def best_designs(self) -> Listing:
        """Return each method's best design in any seed, finished or not, a column a method."""
        case, columns = self.case, {}
        problem = case.problem
        for label, runs in case.methods.items():
            leaders = [
                (float(np.nanmin(losses)), int(np.nanargmin(losses)), seed)
                for seed, trial in runs.trials.items()
                if not np.isnan(losses := case.measure.loss(trial.y)).all()
            ]
            if leaders:
                _, index, seed = min(leaders)
                trial = runs.trials[seed]
                (design,) = problem.designs(trial.x[index])
                results = (
                    BOUNDS[side] + number(each, self.digits + 2)
                    for each, side in zip(
                        trial.y[index].tolist(), trial.censored[index], strict=True
                    )
                )
                values = (
                    MISSING if value is None else show(value, EXACT) for value in design.values()
                )
                columns[label] = [*results, str(seed), f"{trial.evaluation[index]:,}", *values]
        goals = ["Value" if goal.name == "value" else goal.name for goal in problem.goals]
        names = [*goals, "Seed", "Evaluation", *(each.name for each in problem.variables)]
        rows = [list(row) for row in zip(names, *columns.values(), strict=True)] if columns else []
        return Listing(
            "The best design that each method found, within its own budget", ["", *columns], rows
        )

    def cost(self) -> Listing:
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
        what = "Median seconds" if self.several_seeds else "Seconds"
        return Listing(f"{what} a finished trial; phases in wall time", header, rows)

    def notes(self) -> Iterator[str]:
        """Yield what a reader must know of missing, failed and shortened runs."""
        yield from self.case.notes
        for label, runs in self.case.methods.items():
            trials = runs.trials
            if seeds := [s for s, trial in trials.items() if trial.status == "unfinished"]:
                yield f"{label}: {seed_list(seeds)} still running, or interrupted."
            if seeds := [s for s, t in trials.items() if t.summary.get("stopped") == "time_limit"]:
                yield f"{label}: {seed_list(seeds)} ended at the time limit."
            errors: dict[str, list[int]] = {}
            for seed, trial in trials.items():
                if trial.status == "failed":
                    lines = str(trial.summary["error"] or "").strip().splitlines()
                    errors.setdefault(lines[-1][:300] if lines else "no message", []).append(seed)
            for error, seeds in list(errors.items())[:_SHOWN_ERRORS]:
                yield f"{label}: {seed_list(seeds)} failed: {error}"
            if others := [s for each in list(errors.values())[_SHOWN_ERRORS:] for s in each]:
                yield f"{label}: {seed_list(others)} failed with other errors."

    def caveats(self) -> Iterator[str]:
        """Yield what a reader must know of the comparison."""
        if self.case.measure.explanation:
            yield self.case.measure.explanation
        for label, runs in self.case.methods.items():
            if runs.length < runs.budget:
                yield (
                    f"{label}: compared after at most {self.case.after(runs.length)}, where its "
                    f"shortest trial ended. Its budget is {runs.method.budget:,}."
                )
            if lost := sum(len(trial.failed) for trial in runs.trials.values()):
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
