"""Optimisers that call the objective themselves: SciPy's COBYQA and pycma's lq-CMA-ES.

Both start from the best initial design with a step of a fifth of each range, as the authors of
CMA-ES advise, and from a random design whenever they stop. All else is at its default.
"""

import warnings
from collections.abc import Callable
from contextlib import suppress

import numpy as np
from scipy.optimize import minimize

from benchmarks.arena.peers.cube import Cube
from distopt.arrays import Floats
from distopt.space import Design, Range, Space

Solver = Callable[[Callable[[Floats], float], Floats, np.random.Generator], None]
_STEP = 0.2


def cobyqa(function: Callable[[Floats], float], start: Floats, rng: np.random.Generator) -> None:
    bounds, options = [(0, 1)] * len(start), {"initial_tr_radius": _STEP}
    minimize(function, start, method="COBYQA", bounds=bounds, options=options)


def lq_cma_es(function: Callable[[Floats], float], start: Floats, rng: np.random.Generator) -> None:
    import cma

    options = {"bounds": [0, 1], "seed": int(rng.integers(1, 2**31)), "verbose": -9}
    cma.fmin_lq_surr2(function, start, _STEP, options)


SOLVERS: dict[str, Solver] = {"cobyqa": cobyqa, "lq-cma-es": lq_cma_es}


class _Spent(Exception):
    """The budget is used up."""


def solve(
    solver: Solver,
    objective: Callable[[Design], float],
    space: Space,
    initial: list[Design],
    budget: int,
    seed: int,
) -> None:
    """Minimise `objective` on `budget` designs. A design that is known costs nothing.

    Points are rounded to the space unless it has only ranges without steps.
    """
    cube, rng = Cube(space), np.random.default_rng(seed)
    exact = all(isinstance(each, Range) and each.step is None for each in space.variables)
    known = {tuple(design.values()): objective(design) for design in initial}
    start = cube.points(initial)[np.argmin(list(known.values()))]

    def function(point: Floats) -> float:
        points = np.clip(point, 0, 1)[None]
        [design] = space.decode(space.coding.invert(points)) if exact else cube.designs(points)
        if (key := tuple(design.values())) not in known:
            if len(known) == budget:
                raise _Spent
            known[key] = objective(design)
        return known[key]

    with suppress(_Spent), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        while True:
            solver(function, start, rng)
            start = cube.sample(rng, 1)[0]
