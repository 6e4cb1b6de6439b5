"""Moves points onto linear constraints, as if no variable had steps."""

import numpy as np

from distopt.arrays import Bools, Floats
from distopt.space.limits import Box, Limits

_ROUNDS = 6
_RIDGE = 1e-12


def project(
    x: Floats, limits: Limits, box: Box, movable: Bools | bool = True, margin: Floats | float = 0.0
) -> Floats:
    """Return a point near each `x` that meets the limits, as far as a few rounds can find one.

    Each round is a least-squares step in the `movable` columns, each measured by its extent. A
    column that meets its bound stays there, and a row that was broken once is held from then on.
    `margin` is the share of each column's extent that a later rounding may cost.
    """
    weighed = limits.weights.any(0)
    x = np.where(weighed, np.clip(x, box.low, box.high), x)
    free = np.broadcast_to(movable & weighed, x.shape).copy()
    active = np.tile(limits.thin(box), (len(x), 1))
    for _ in range(_ROUNDS):
        broken = ~limits.each_holds(x)
        rows = np.flatnonzero(broken.any(1))
        if len(rows) == 0:
            break
        active |= broken
        extent = box.extent(x[rows]) * free[rows]
        inset = np.minimum(
            (extent * margin) @ np.abs(limits.weights.T), (limits.high - limits.low) / 2
        )
        sums = x[rows] @ limits.weights.T
        misses = np.clip(sums, limits.low + inset, limits.high - inset) - sums
        slopes = limits.weights * extent[:, None] * active[rows, :, None]
        lengths = np.linalg.norm(slopes, axis=2)
        lengths[lengths == 0] = np.inf
        slopes /= lengths[:, :, None]
        normal = slopes @ slopes.transpose(0, 2, 1) + _RIDGE * np.eye(len(limits))
        forces = np.linalg.solve(normal, (misses / lengths)[:, :, None])
        moved = x[rows] + extent * (slopes * forces).sum(1)
        x[rows] = np.where(weighed, np.clip(moved, box.low, box.high), moved)
        free[rows] &= x[rows] == moved
    return x
