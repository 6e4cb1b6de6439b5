"""Ackley, Rastrigin and Rosenbrock on [-5, 5], in several variants. Each has its minimum at 0."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from distopt.arrays import Floats
from distopt.problems.base import Problem
from distopt.randomness import Role, stream
from distopt.space import Choice, Design, Range, Space

BOUND, STEP = 5.0, 0.2
"""Every variable runs from −BOUND to BOUND, by default on 51 levels."""
_MAX_SHIFT = 3.0
"""How far an optimum may lie from the centre in each variable, which keeps it off the bounds."""
_LABELS = ("a", "b", "c", "d", "e")


def ackley(z: Floats) -> float:
    """Ackley's function, its terms paired so that it is exactly 0 at the origin."""
    funnel = 20 * (1 - np.exp(-0.2 * np.sqrt(np.mean(z**2))))
    ripples = np.exp(1.0) - np.exp(np.mean(np.cos(2 * np.pi * z)))
    return float(funnel + ripples)


def rastrigin(z: Floats) -> float:
    """Rastrigin's function."""
    return float(np.sum(z**2 + 10 * (1 - np.cos(2 * np.pi * z))))


def rosenbrock(z: Floats) -> float:
    """Rosenbrock's function at 0.4 z + 1, which puts its minimum at the origin."""
    u = 0.4 * z + 1
    return float(np.sum(100 * (u[1:] - u[:-1] ** 2) ** 2 + (1 - u[:-1]) ** 2))


_FUNCTIONS = {"ackley": ackley, "rastrigin": rastrigin, "rosenbrock": rosenbrock}
_NOISE_SD = {"ackley": 0.3, "rastrigin": 3.0, "rosenbrock": 5.0}
"""Of the noisy variants: each is about what separates good designs of its function."""
_VARIANTS = ("", "-shifted", "-rotated", "-noisy", "-mixed", "-continuous")
NAMES = tuple(function + variant for function in _FUNCTIONS for variant in _VARIANTS)


def axes(dim: int, step: float | None = STEP) -> list[Range]:
    """Return the variables x1, x2, ... on [-5, 5]."""
    return [Range(f"x{i + 1}", -BOUND, BOUND, step=step) for i in range(dim)]


@dataclass(frozen=True, eq=False)
class _Landscape:
    """A function moved to `centre`, and turned about it."""

    function: Callable[[Floats], float]
    centre: Floats
    rotation: Floats | None
    hidden: dict[str, dict[str, float]]  # for each choice, the coordinate behind each label

    def point(self, design: Design) -> Floats:
        names = (f"x{i + 1}" for i in range(len(self.centre)))
        return np.array(
            [self.hidden[n][design[n]] if n in self.hidden else design[n] for n in names], float
        )

    def __call__(self, design: Design) -> float:
        z = self.point(design) - self.centre
        return self.function(z if self.rotation is None else self.rotation @ z)


@dataclass(frozen=True)
class _Noisy:
    """Gaussian noise drawn from the seed and the design, so that order does not matter."""

    landscape: _Landscape
    sd: float
    seed: int

    def __call__(self, design: Design) -> float:
        point = self.landscape.point(design) + 0.0  # -0.0 and 0.0 are one design
        address = int.from_bytes(hashlib.sha256(point.astype("<f8").tobytes()).digest()[:8], "big")
        noise = stream(self.seed, Role.PROBLEM, 1, address).normal(0, self.sd)
        return self.landscape(design) + float(noise)


def _rotation(rng: np.random.Generator, dim: int) -> Floats:
    """Draw an orthogonal matrix uniformly (Mezzadri 2007)."""
    q, r = np.linalg.qr(rng.normal(size=(dim, dim)))
    return np.asarray(q * np.sign(np.diag(r)), dtype=np.float64)


def hidden_coordinates(rng: np.random.Generator, best: float) -> dict[str, float]:
    """Put the labels 2 apart across the range, one of them at `best`, in a random order."""
    spread = (best + BOUND) % 2 - BOUND + 2.0 * np.arange(len(_LABELS))
    spread[np.abs(spread - best).argmin()] = best
    return dict(zip(_LABELS, rng.permutation(spread).tolist(), strict=True))


def function_problem(name: str, dim: int, seed: int, step: float = STEP) -> Problem:
    """Return the instance of `name`, one of `NAMES`, that `seed` draws."""
    function, _, variant = name.partition("-")
    rng = stream(seed, Role.PROBLEM)
    if variant == "continuous":
        centre = rng.uniform(-_MAX_SHIFT, _MAX_SHIFT, dim)
    elif variant:
        reach = round(_MAX_SHIFT / step)
        centre = np.round(rng.integers(-reach, reach + 1, dim) * step, 10)
    else:
        centre = np.zeros(dim)
    rotation = _rotation(rng, dim) if variant == "rotated" else None

    variables: list[Range | Choice] = list(axes(dim, None if variant == "continuous" else step))
    hidden = {}
    if variant == "mixed":
        for i in range(1, dim, 2):
            hidden[variables[i].name] = hidden_coordinates(rng, centre[i])
            variables[i] = Choice(variables[i].name, _LABELS)

    space = Space(variables)
    landscape = _Landscape(_FUNCTIONS[function], centre, rotation, hidden)
    if variant == "noisy":
        noisy = _Noisy(landscape, _NOISE_SD[function], seed)
        return Problem(name, dim, space, "minimize", noisy, 0.0, noise_free=landscape)
    return Problem(name, dim, space, "minimize", landscape, 0.0)
