"""The best figure of merit that a multi-start search of the alloy oracle finds.

python -m benchmarks.hea_optimum
"""

from functools import cache
from itertools import permutations
from typing import NamedTuple

import numpy as np
from scipy.optimize import LinearConstraint, minimize

from distopt.arrays import Floats
from distopt.problems.hea import hea_fom, hea_problem
from distopt.problems.hea.alloys import ELEMENTS_BY_SIZE, STEP, UPPER_LIMITS

POLISHED = 8
"""How many of the best ends climb the lattice."""
_NUDGE = 1e-4
"""The step of a central difference: far above the oracle's rounding, and below a lattice step."""


class Optimum(NamedTuple):
    fom: float
    design: dict[str, float]
    share: float  # of the starts that ended within 0.1 % of it


def best_fom(dim: int) -> float:
    """Return the best figure of merit found on the lattice of `dim` elements."""
    return search(dim).fom


@cache
def search(dim: int, starts: int = 128, seed: int = 0) -> Optimum:
    """Ascend by SLSQP from uniform random alloys, then climb the lattice from the best ends."""
    space = hea_problem(dim).space
    upper = np.array([UPPER_LIMITS[name] for name in space.names])
    origins = space.values(space.sample(np.random.default_rng(seed), starts))
    ends = space.values(space.nearest(np.array([_ascend(x, upper) for x in origins])))
    reached = hea_fom(ends)
    peaks = np.array([_climb(x, upper) for x in ends[np.argsort(-reached)[:POLISHED]]])
    foms = hea_fom(peaks)
    design = space.decode(peaks)[foms.argmax()]
    return Optimum(float(foms.max()), design, float(np.mean(reached >= 0.999 * foms.max())))


def _ascend(start: Floats, upper: Floats) -> Floats:
    nudges = _NUDGE * np.eye(len(start))

    def descent(x: Floats) -> tuple[float, Floats]:
        foms = hea_fom(np.vstack([x, x + nudges, x - nudges]))
        ahead, behind = foms[1:].reshape(2, -1)
        return -foms[0], (behind - ahead) / (2 * _NUDGE)

    whole = LinearConstraint(np.ones(len(start)), 1, 1)
    bounds = [(0, limit) for limit in upper]
    return minimize(descent, start, jac=True, method="SLSQP", bounds=bounds, constraints=whole).x


def _climb(x: Floats, upper: Floats) -> Floats:
    """Take the best transfer between two elements until none gains."""
    unit = np.eye(len(x))
    transfers = [size * STEP * (a - b) for a, b in permutations(unit, 2) for size in (1, 8)]
    while True:
        near = (x + np.array([np.zeros(len(x)), *transfers])).round(3)
        near = near[((near >= 0) & (near <= upper)).all(axis=1)]
        best = hea_fom(near).argmax()
        if best == 0:
            return near[0]
        x = near[best]


if __name__ == "__main__":
    for size in ELEMENTS_BY_SIZE:
        found = search(size)
        alloy = ", ".join(f"{name} {amount:g}" for name, amount in found.design.items() if amount)
        print(f"{size:>2} elements: {found.fom:.5f} ({found.share:.0%} of starts)  {alloy}")
