"""The high-entropy alloy problem: maximise a figure of merit that three networks predict."""

import numpy as np
from numpy.typing import ArrayLike

from distopt.arrays import Floats
from distopt.errors import InputError
from distopt.problems.base import Problem
from distopt.problems.hea.alloys import ELEMENTS, ELEMENTS_BY_SIZE, STEP, UPPER_LIMITS
from distopt.problems.hea.oracle import Oracle, shipped_oracle
from distopt.space import Design, Mixture, Space

__all__ = ["Oracle", "hea_fom", "hea_problem"]


def hea_problem(dim: int, oracle: Oracle | None = None) -> Problem:
    """Build the problem of finding the alloy with the highest figure of merit.

    Args:
        dim: The number of elements: 4, 6, 8 or 10.
        oracle: Networks that you trained, in place of the shipped ones.

    Returns:
        The problem, whose space is one mixture in steps of 0.001.

    Example:
        >>> problem = hea_problem(4)
        >>> round(problem.objective({"V": 0.217, "Cr": 0.4, "Mn": 0.282, "Fe": 0.101}), 4)
        0.4595
    """
    elements = elements_of(dim)
    space = Space([Mixture({name: (0.0, UPPER_LIMITS[name]) for name in elements}, step=STEP)])

    def objective(design: Design) -> float:
        return float(hea_fom([[design[name] for name in elements]], oracle)[0])

    return Problem("hea", dim, space, "maximize", objective)


def hea_fom(x: ArrayLike, oracle: Oracle | None = None) -> Floats:
    """Predict the figure of merit of many alloys at once.

    Args:
        x: Atomic fractions, (n, dim), in the columns of `hea_problem(dim)`.
        oracle: Networks that you trained, in place of the shipped ones.

    Returns:
        The figures of merit, (n,).

    Example:
        >>> hea_fom([[0.217, 0.4, 0.282, 0.101]]).round(4).tolist()
        [0.4595]
    """
    given = np.atleast_2d(np.asarray(x, dtype=np.float64))
    fractions = np.zeros((len(given), len(ELEMENTS)))
    fractions[:, [ELEMENTS.index(name) for name in elements_of(given.shape[1])]] = given
    return (oracle or shipped_oracle()).fom(fractions)


def elements_of(dim: int) -> tuple[str, ...]:
    """Return the symbols of the problem of this size."""
    if dim not in ELEMENTS_BY_SIZE:
        raise InputError(f"Problem 'hea' has no size {dim}. Use 4, 6, 8 or 10 elements.")
    return ELEMENTS_BY_SIZE[dim]
