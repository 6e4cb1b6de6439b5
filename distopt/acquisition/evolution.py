"""Searches the lattice by combining the moves that score well."""

from collections.abc import Callable

import numpy as np

from distopt.arrays import Floats, Ints
from distopt.history import distinct
from distopt.space.lattice import Lattice

_ELITE, _CHILDREN = 24, 128
"""The parents and the children of a generation. Fewer children would cost as much in overhead."""


def evolve(
    score: Callable[[Ints], Floats],
    lattice: Lattice,
    starts: Ints,
    neighbours: Ints,
    generations: int,
    rng: np.random.Generator,
) -> tuple[Ints, Floats]:
    """Return the designs found from `starts`, and their scores, the highest first.

    The first start is the origin, and its `neighbours` are scored once. Each generation then adds
    to a leading design another one's move from the origin, the difference between two, or one or
    two more steps.
    Differences follow valleys that no single move does, and they keep a mixture's total.
    """
    origin, found = starts[0], np.vstack([neighbours, starts])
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
    order = np.argsort(-scores, kind="stable")
    return found[order], scores[order]
