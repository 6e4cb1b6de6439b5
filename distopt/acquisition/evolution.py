"""Searches the lattice by combining the moves that score well."""

from collections.abc import Callable

import numpy as np

from distopt.arrays import Floats, Ints
from distopt.history import distinct
from distopt.space.lattice import Lattice

_ELITE = 24
_CHILDREN = 128


def evolve(
    score: Callable[[Ints], Floats],
    lattice: Lattice,
    origin: Ints,
    others: Ints,
    generations: int,
    rng: np.random.Generator,
) -> Ints:
    """Return the designs found from `origin` and `others`, highest score first.

    All neighbours of the origin are scored once. Each generation then adds to a leading design
    another one's move from the origin, the difference between two, or one or two more steps.
    Differences follow valleys that no single move does, and they keep a mixture's total.
    """
    neighbours = lattice.neighbours(origin, rng)
    found = np.vstack([neighbours, others])
    scores = score(found)
    helpful = neighbours[np.argsort(-scores[: len(neighbours)], kind="stable")[: 4 * _ELITE]]
    steps = np.vstack([helpful - origin, origin - helpful, np.zeros_like(origin)])
    for _ in range(generations):
        leaders = distinct(found[np.argsort(-scores, kind="stable")[: 4 * _ELITE]])[:_ELITE]
        a, b, c = leaders[(len(leaders) * rng.random((3, _CHILDREN)) ** 2).astype(int)]
        step, other_step = steps[rng.integers(len(steps), size=(2, _CHILDREN))]
        kind = rng.integers(4, size=(_CHILDREN, 1))
        moves = np.choose(kind, [b - origin, b - c, step, step + other_step])
        children = distinct(lattice.shift(a, moves))
        found, scores = np.vstack([found, children]), np.concatenate([scores, score(children)])
    ranked: Ints = found[np.argsort(-scores, kind="stable")]
    return ranked
