"""The arena's problems and peers, and how a run on each problem is scored."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.arena import suite
from benchmarks.arena.peers.cube import listed
from distopt import InputError, problems
from distopt.direction import Direction, sign
from distopt.problems import Problem
from distopt.space import Design

PEERS = {
    "botorch-logei": "benchmarks.arena.peers.botorch_loops:LogEI",
    "botorch-turbo": "benchmarks.arena.peers.botorch_loops:TuRBO",
    "optuna-gp": "benchmarks.arena.peers.optuna_samplers:GP",
    "optuna-tpe": "benchmarks.arena.peers.optuna_samplers:TPE",
    "cma-es": "benchmarks.arena.peers.optuna_samplers:CMA",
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
# Each table's direction, and its columns if it has no header. Its file is $DISTOPT_DATA/NAME.csv.
TABLES: dict[str, tuple[Direction, list[str] | None]] = {
    "oer_plate_3496": ("minimize", ["Ni", "Fe", "Co", "Mn", "Ce", "La", "overpotential"]),
    "oer_plate_3851": ("minimize", ["Ni", "Fe", "Co", "Ta", "Mn", "Cu", "overpotential"]),
    "crossed_barrel": ("maximize", None),
    "perovskite": ("minimize", None),
}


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
    top: int | None = None  # how many of a table's designs make its best 5 %


def case(name: str, seed: int) -> Case:
    """Return the arena's problem `name` for a seed."""
    if name in TABLES:
        return _table_case(name)
    if "/" in name:
        problem = suite.build(name, seed)
        size = min(problem.dim, DIM)
        return replace(function_case(problem, BUDGET * size // DIM), initial=2 * size)
    if name not in MAIN + OTHERS:
        known = ", ".join((*MAIN, *OTHERS, *TABLES))
        raise InputError(f"{name!r} is not in the arena. Choose from: {known}.")
    if name == "hea":
        return _hea_case()
    problem = problems.build(name, DIM, seed)
    return function_case(_with_reachable_optimum(problem) if name == "bbob-1" else problem)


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

    return Case(problem, rank, budget=60, initial=5, top=max(1, round(0.05 * len(ordered))))


@cache
def _hea_case() -> Case:
    return function_case(problems.build("hea", DIM, seed=0))


@cache
def _table_case(name: str) -> Case:
    from distopt.problems.table import table_problem

    if "DISTOPT_DATA" not in os.environ:
        raise InputError(f"Set DISTOPT_DATA to the folder that holds {name}.csv.")
    direction, columns = TABLES[name]
    path = Path(os.environ["DISTOPT_DATA"], f"{name}.csv")
    return ranked_case(table_problem(path, direction, columns=columns))
