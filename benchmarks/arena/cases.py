"""The arena's problems and peers, and how a run on each problem is scored."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from benchmarks.arena import suite
from benchmarks.arena.peers.cube import listed
from distopt import InputError, problems
from distopt.direction import sign
from distopt.problems import Problem
from distopt.space import Design

PEERS = {
    "botorch-logei": "benchmarks.arena.peers.botorch_loops:LogEI",
    "botorch-turbo": "benchmarks.arena.peers.botorch_loops:TuRBO",
    "optuna-gp": "benchmarks.arena.peers.optuna_samplers:GP",
    "optuna-tpe": "benchmarks.arena.peers.optuna_samplers:TPE",
    "cma-es": "benchmarks.arena.peers.optuna_samplers:CMA",
    "cobyqa": "cobyqa",
    "lq-cma-es": "lq-cma-es",
}
DIM = 10
BUDGET = 200

MAIN = (
    "ackley-shifted",
    "rastrigin-shifted",
    "ackley-rotated",
    "rastrigin-rotated",
    "rosenbrock-shifted",
    "hea",
)
OTHERS = (
    *(f"bbob-{number}" for number in (1, 3, 7, 8, 11, 15, 17, 21)),
    "ackley-noisy",
    "rosenbrock-mixed",
    "rastrigin-continuous",
)
SUITE = {
    "bbob": suite.names("bbob", [DIM], "plain"),
    "sizes": suite.names("bbob", [3, 5, 20], "plain"),
    **{form: suite.names("bbob", [10, 3, 20, 5], form) for form in suite.FORMS[1:]},
    "affine": suite.names("affine", [DIM], "plain"),
}
"""The groups of 24 functions. `affine` is for tuning alone."""
SEEDS = {group: 3 if group == "bbob" else 1 for group in SUITE if group != "affine"}
"""The groups that are scored, and how many instances of each function the peers have run."""
GROUPS = {**SUITE, "main": MAIN, "others": OTHERS}
FLOOR = 1e-3
"""In the suite, a smaller regret counts as this."""


@dataclass(frozen=True)
class Case:
    """A problem's instance with its budget. Whatever the direction, a lower `score` is better.

    The score is a table's rank (1 is the best design), a function's noise-free regret, or, where
    no optimum is known, the value, negated if it is maximised.
    """

    problem: Problem
    score: Callable[[Design], float]
    budget: int = BUDGET
    initial: int = 20
    enough: float = 0.0
    """A regret at which a run may stop."""


def case(name: str, seed: int) -> Case:
    """Return the arena's problem `name` for a seed."""
    if not any(name in group for group in GROUPS.values()):
        raise InputError(f"{name!r} is not in the arena. See benchmarks/arena/README.md.")
    if name == "hea":
        return _hea_case()
    if name in MAIN + OTHERS:
        problem = problems.build(name, DIM, seed)
        return function_case(_with_reachable_optimum(problem) if name == "bbob-1" else problem)
    budget = budget_of(name)
    whole = function_case(suite.build(name, seed), budget)
    return replace(whole, initial=budget // 10, enough=FLOOR)


def budget_of(name: str) -> int:
    """Return a problem's evaluations: 20 for each variable, and at most `BUDGET`."""
    return min(20 * int(name.split("/")[1]), BUDGET) if "/" in name else BUDGET


def _with_reachable_optimum(sphere: Problem) -> Problem:
    """Count regret from the best design, not from the optimum between the levels.

    Good optimisers all end on that design, and their medians would only compare the instances.
    """
    best, lattice = sphere.space.sample(np.random.default_rng(0), 1)[0], sphere.space.lattice
    for _ in range(DIM):  # each move settles one variable
        moves = np.vstack([best, lattice.neighbours(best, np.random.default_rng(0))])
        values = [sphere.objective(design) for design in sphere.space.decode(lattice.values(moves))]
        best = moves[np.argmin(values)]
    return replace(sphere, optimum=min(values))


def function_case(problem: Problem, budget: int = BUDGET) -> Case:
    """Score a problem by regret."""
    truth = problem.noise_free or problem.objective
    floor = problem.optimum or 0.0
    return Case(problem, lambda design: sign(problem.direction) * (truth(design) - floor), budget)


def ranked_case(problem: Problem) -> Case:
    """Score a table by rank, which also keeps its measurements out of the stored curves."""
    designs = problem.space.decode(listed(problem.space))
    ordered = np.sort([sign(problem.direction) * problem.objective(design) for design in designs])

    def rank(design: Design) -> float:
        return float(
            1 + np.searchsorted(ordered, sign(problem.direction) * problem.objective(design))
        )

    return Case(problem, rank)


@cache
def _hea_case() -> Case:
    return function_case(problems.build("hea", DIM, seed=0))
