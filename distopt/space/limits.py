"""Linear constraints as a test on `x`."""

from collections.abc import Sequence

import numpy as np

from distopt.arrays import Bools, Floats
from distopt.errors import InputError, unknown
from distopt.space.coding import Coding, Labels
from distopt.space.variables import Constraint


class Limits:
    """`low <= weights @ numbers <= high`, give or take rounding; a row for each constraint."""

    def __init__(self, constraints: Sequence[Constraint], coding: Coding) -> None:
        self.weights = np.zeros((len(constraints), len(coding.names)))
        for row, constraint in zip(self.weights, constraints, strict=True):
            for name, weight in constraint.weights.items():
                if name not in coding.names:
                    raise unknown("variable in a constraint", name, coding.names)
                if isinstance(coding.columns[coding.names.index(name)], Labels):
                    raise InputError(
                        f"a constraint cannot weigh {name!r}: its levels are not numbers"
                    )
                row[coding.names.index(name)] = weight
        self.low = np.array([-np.inf if c.at_least is None else c.at_least for c in constraints])
        self.high = np.array([np.inf if c.at_most is None else c.at_most for c in constraints])
        self.columns = np.flatnonzero(self.weights.any(0))

    def each_holds(self, x: Floats) -> Bools:
        """Tell which constraints each design meets: (n, columns) -> (n, constraints)."""
        sums, slack = x @ self.weights.T, 1e-12 * np.abs(x) @ np.abs(self.weights.T)
        held: Bools = (sums >= self.low - slack) & (sums <= self.high + slack)
        return held

    def hold(self, x: Floats) -> Bools:
        return np.asarray(self.each_holds(x).all(1))
