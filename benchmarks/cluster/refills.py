"""Refills against rounds and against Optuna, on 32 slots of a virtual clock.

    python -m benchmarks.cluster.refills [--budget 320] [--seeds 1] [--method auto]

Evaluations of the arena's 17 functions take 2 to 20 s, the same for all at each evaluation number,
and each optimiser's own CPU time is charged. Optuna's TPE is driven as Tune's `OptunaSearch` does
it, a new trial for each free slot, without Tune's own overhead. `slots.py` runs the real things.
"""

import argparse
import math
from collections.abc import Sequence
from functools import partial

import numpy as np
import optuna
from scipy import stats

from benchmarks.arena.cases import MAIN, OTHERS, Case, case
from benchmarks.arena.peers.optuna_samplers import TPE
from benchmarks.cluster.virtual import VirtualCluster
from distopt import Space, Study
from distopt.direction import sign
from distopt.loop import drive
from distopt.space import Design

SLOTS = 32
FLOOR = 1e-3
"""Smaller regrets count as this."""


class AsynchronousTpe(TPE):
    """Matches each result to its own trial, in whatever order they end."""

    def __init__(self, space: Space, seed: int) -> None:
        super().__init__(space, seed)
        self._trials: dict[str, list[optuna.Trial]] = {}

    def ask(self, n: int) -> list[Design]:
        designs = super().ask(n)
        for design in designs:
            self._trials.setdefault(repr(design), []).append(self._open.popleft())
        return designs

    def tell(self, designs: list[Design], values: Sequence[float]) -> None:
        for design, value in zip(designs, values, strict=True):
            if trials := self._trials.get(repr(design)):
                self._open.append(trials.pop())
            super().tell([design], [value])


def curve(given: Case, seed: int, budget: int, method: str, refills: bool) -> np.ndarray:
    """Return the time at which each evaluation ended, and the score of the best-looking design."""
    problem = given.problem
    study = Study(problem.space, method, problem.direction, seed)
    seconds = np.random.default_rng(seed).uniform(2, 20, budget + 1)
    cluster = VirtualCluster(
        lambda each: each.ended(study.goals, problem.objective(each.design)), seconds.__getitem__
    )
    for _ in drive(study, cluster, budget, SLOTS, (lambda: SLOTS) if refills else None):
        pass
    points, best, score = [], math.inf, math.inf
    for span in cluster.spans:
        experiment = study.log.experiments[span.id]
        if (loss := sign(problem.direction) * experiment.outcomes["value"]) < best:
            best, score = loss, given.score(experiment.design)
        points.append((span.finished, score))
    return np.array(points)


def time_ratio(ours: np.ndarray, theirs: np.ndarray) -> float:
    """Divide our time to the value that they end at by their run's. Never is infinite."""
    there = ours[ours[:, 1] <= theirs[-1, 1] + 1e-12, 0]
    return float(there[0] / theirs[-1, 0]) if len(there) else math.inf


def summary(ratios: list[float]) -> str:
    logs = np.log(ratios)
    half = stats.t.ppf(0.975, len(logs) - 1) * stats.sem(logs)
    low, mean, high = np.exp(logs.mean() + np.array([-half, 0, half]))
    return f"{mean:.2f} (95 %: {low:.2f} to {high:.2f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--budget", type=int, default=320)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--method", default="auto")
    options = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    tpe = "benchmarks.cluster.refills:AsynchronousTpe"
    found: dict[str, list[float]] = {"rounds": [], "optuna": [], "regret": []}
    print(f"{'Problem':<22}{'Refills':>10}{'Rounds':>10}{'Optuna':>10}  Time to their end")
    for name in (*MAIN, *OTHERS):
        for seed in range(options.seeds):
            given = case(name, seed)
            run = partial(curve, given, seed, options.budget)
            ours, rounds, peer = (
                run(options.method, True),
                run(options.method, False),
                run(tpe, True),
            )
            found["rounds"].append(time_ratio(ours, rounds))
            found["optuna"].append(time_ratio(ours, peer))
            if given.problem.optimum is not None:
                found["regret"].append(max(ours[-1, 1], FLOOR) / max(rounds[-1, 1], FLOOR))
            ends = "".join(f"{each[-1, 1]:>10.4g}" for each in (ours, rounds, peer))
            print(
                f"{name:<22}{ends}  {found['rounds'][-1]:.2f} {found['optuna'][-1]:.2f}", flush=True
            )
    for rival in ("rounds", "optuna"):
        ratios = np.array(found[rival])
        print(
            f"Wall time over {rival}: median {np.median(ratios):.2f}; of {len(ratios)} runs, "
            f"{np.sum(ratios <= 0.5)} within half and {np.isinf(ratios).sum()} never"
        )
    print(f"Regret over rounds, for the same evaluations: {summary(found['regret'])}")


if __name__ == "__main__":
    main()
