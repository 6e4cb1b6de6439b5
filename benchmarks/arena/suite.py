"""The BBOB functions and their many-affine mixtures, each in five kinds of space.

A problem is named `FUNCTION/VARIABLES/FORM`, as in `bbob-7/10/plain` or `affine-3/5/noise`.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from distopt import Choice, Mixture, Range, Space
from distopt.arrays import Floats
from distopt.problems import Problem
from distopt.problems.functions import STEP, axes, hidden_coordinates
from distopt.randomness import Role, stream
from distopt.space import Design

FORMS = ("plain", "steps", "noise", "choices", "mixture")
NUMBERS = range(1, 25)
_NOISE = 0.03
"""The noise's standard deviation, as a share of the regret that a tenth of all designs beat."""


def names(family: str, dims: Sequence[int], form: str) -> tuple[str, ...]:
    """Name the 24 functions of a family, which take their sizes from `dims` in turn."""
    return tuple(f"{family}-{n}/{dims[n % len(dims)]}/{form}" for n in NUMBERS)


def build(name: str, seed: int) -> Problem:
    """Return the instance that `seed` draws. Its values are regrets, so its optimum is 0."""
    import ioh

    function_name, size, form = name.split("/")
    family, number = function_name.split("-")
    dim, rng = int(size), stream(seed, Role.PROBLEM, int(number))
    function: Any = (
        ioh.get_problem(int(number), seed + 1, dim)
        if family == "bbob"
        else ioh.problem.ManyAffine(len(NUMBERS) * seed + int(number), dim)
    )
    space, point = _SPACES.get(form, _box)(np.array(function.optimum.x), rng)
    least = float(function.optimum.y)

    def regret(design: Design) -> float:
        return max(float(function(point(design))) - least, 0.0)

    problem = Problem(name, dim, space, "minimize", regret, 0.0)
    return _with_noise(problem, rng) if form == "noise" else problem


Embedding = tuple[Space, Callable[[Design], Floats]]
"""A space, and the map from its designs to the function's arguments."""


def _box(optimum: Floats, rng: np.random.Generator, step: float | None = None) -> Embedding:
    space = Space(axes(len(optimum), step))
    return space, lambda design: np.array([design[name] for name in space.names], float)


def _steps(optimum: Floats, rng: np.random.Generator) -> Embedding:
    return _box(optimum, rng, STEP)


def _choices(optimum: Floats, rng: np.random.Generator) -> Embedding:
    """Every third variable is one of five labels, which stand for coordinates in a hidden order."""
    ranges = axes(len(optimum), None)
    hidden = {ranges[j].name: hidden_coordinates(rng, optimum[j]) for j in range(1, len(ranges), 3)}
    variables: list[Range | Choice] = [
        Choice(each.name, list(hidden[each.name])) if each.name in hidden else each
        for each in ranges
    ]
    space = Space(variables)
    return space, lambda design: np.array(
        [hidden[n][design[n]] if n in hidden else design[n] for n in space.names], float
    )


def _mixture(optimum: Floats, rng: np.random.Generator) -> Embedding:
    """One more component than variables, with the optimum at a random composition."""
    count = len(optimum) + 1
    space = Space([Mixture({f"x{j + 1}": (0, 1) for j in range(count)}, step=0.001)])
    best = space.values(space.sample(rng, 1))[0]
    scale = 2 * count  # An amount's standard deviation is about 1 / count.
    return space, lambda design: optimum + scale * (space.encode([design])[0] - best)[:-1]


_SPACES = {"steps": _steps, "choices": _choices, "mixture": _mixture}


def _with_noise(problem: Problem, rng: np.random.Generator) -> Problem:
    space, truth = problem.space, problem.objective
    regrets = [truth(design) for design in space.decode(space.values(space.sample(rng, 200)))]
    sd = _NOISE * float(np.quantile(regrets, 0.1))
    return replace(
        problem, objective=lambda design: truth(design) + rng.normal(0, sd), noise_free=truth
    )
