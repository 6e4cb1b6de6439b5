"""Whole-numbered moves that keep to equalities and thin bands, by lattice basis reduction.

On steps, 58.44 a + 74.55 b = 400 is met only at far-apart points, which rounding never finds.
A basis in which breaking a constraint counts as a long way reduces to the short moves between
such points (Aardal, Hurkens and Lenstra 2000).
"""

import numpy as np

from distopt.arrays import Floats, Ints

_LOVASZ = 0.9
"""The δ of the Lovász condition: nearer 1 gives shorter moves, and more swaps."""
_MAX_SWAPS = 5_000
"""Rounding errors could otherwise keep the reduction swapping for ever."""
_EXACT = 1e-9
"""The share of a row's reach that counts as nothing."""


def reduce_basis(basis: Floats) -> Floats:
    """Return the whole-numbered matrix that turns the columns into short ones (LLL 1982)."""
    r = np.linalg.qr(basis, mode="r")
    size = len(r)
    stacked = np.vstack([r, np.eye(size)])
    k, swaps = 1, 0
    while k < size and swaps < _MAX_SWAPS:
        for j in reversed(range(k)):
            if multiple := round(stacked[j, k] / stacked[j, j]):
                stacked[:, k] -= float(multiple) * stacked[:, j]
        a, b = stacked[k - 1 : k + 1, k]
        if a * a + b * b >= _LOVASZ * stacked[k - 1, k - 1] ** 2:
            k += 1
            continue
        stacked[:, [k - 1, k]] = stacked[:, [k, k - 1]]
        stacked[k - 1 : k + 1] = (
            np.array([[a, b], [-b, a]]) / np.hypot(a, b) @ stacked[k - 1 : k + 1]
        )
        k, swaps = max(k - 1, 1), swaps + 1
    return stacked[size:]


class Basis:
    """The reduced moves of some columns.

    Args:
        slopes: What one level of each column adds to each sum: (rows, columns).
        widths: How much each sum may vary.
        extents: How many levels of each column count as the same distance.
    """

    def __init__(self, slopes: Floats, widths: Floats, extents: Floats) -> None:
        reach = np.abs(slopes) @ extents
        self._used = reach > 0
        slopes, reach = slopes[self._used] / reach[self._used, None], reach[self._used]
        widths = np.maximum(widths[self._used] / reach, _EXACT)
        # To keep moves short, a band weighs only as much as it takes for rounding to end inside it.
        weights, self._vectors = np.where(widths > _EXACT, 1, 1 / _EXACT), np.eye(len(extents))
        while True:
            basis = np.vstack([np.diag(1 / extents), weights[:, None] * slopes])
            self._vectors = self._vectors @ reduce_basis(basis @ self._vectors)
            q, self._r = np.linalg.qr(basis @ self._vectors)
            errors = np.abs(q[len(extents) :]) @ np.abs(np.diag(self._r)) / weights
            loose = (errors > widths) & (weights < 1 / _EXACT)
            if not loose.any():
                break
            weights[loose] *= 10
        aim = np.vstack([np.linalg.pinv(slopes * extents), np.diag(weights)])
        self._aim = (q.T @ aim / reach).T
        changes = np.abs(slopes @ self._vectors) / widths[:, None]
        travel = np.abs(self._vectors) / extents[:, None]
        room = 1 / np.vstack([changes, travel]).max(0)
        self.moves: Ints = self._vectors.T[room >= 1].astype(np.int64)
        """The moves that can keep every sum within its width."""
        self.strides: Floats = room[room >= 1]
        """How many times over each can."""

    def solve(self, changes: Floats) -> Ints:
        """Return short moves that change the sums by about so much (Babai's nearest plane)."""
        target = changes[:, self._used] @ self._aim
        multiples = np.zeros_like(target)
        for j in reversed(range(len(self._r))):
            multiples[:, j] = np.rint(target[:, j] / self._r[j, j])
            target -= multiples[:, j, None] * self._r[:, j]
        return np.asarray(np.clip(multiples @ self._vectors.T, -1e15, 1e15).astype(np.int64))
