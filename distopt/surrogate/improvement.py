"""How much a normally distributed outcome is expected to gain, in logarithms."""

import math

import numpy as np
from scipy.special import erfcx, log_ndtr, ndtr

from distopt.arrays import Floats, Ints

_CERTAIN = 20.0
"""So many standard deviations from zero, the expected improvement is the gap itself."""
_HOPELESS = -1e4
"""Beyond this many, 1 + u Φ(u) / φ(u) is lost to rounding."""
_UNDERFLOW = -30.0
"""The log gain below which the hypervolume no longer ranks designs."""
_MARGIN = 1e-3
"""The reference point lies this far beyond the worst losses, so that every result adds volume."""
_CELLS = 2**16
"""Boxes × designs that are scored at once: few enough to stay in the processor's cache."""
_LEAST_VARIANCE = 1e-12
"""Keeps a variance positive under rounding."""
_TINY = 1e-300
"""Stands for 0 under a logarithm."""


def log_ei(gap: Floats, sd: Floats) -> Floats:
    """Return log E[max(0, G)] for G ~ N(gap, sd²), accurate far into the tail.

    With u = gap / sd, EI = sd φ(u) (1 + u Φ(u) / φ(u)), and the ratio is a scaled erfc (Ament et
    al., NeurIPS 2023).
    """
    width = np.maximum(sd, gap / _CERTAIN)
    u = gap / width
    near = np.maximum(u, _HOPELESS)
    ratio = (math.pi / 2) ** 0.5 * erfcx(near * -(0.5**0.5))
    return np.asarray(np.log(width * (1 + near * ratio)) - 0.5 * (u * u + math.log(2 * math.pi)))


def log_chance(mean: Floats, sd: Floats, low: float, high: float) -> Floats:
    """Return log P(low < Y < high) for Y ~ N(mean, sd²)."""
    if math.isinf(low) or math.isinf(high):
        return log_ndtr((high - mean if math.isinf(low) else mean - low) / sd)
    distance, half = np.abs(mean - (low + high) / 2), (high - low) / 2
    outer, inner = (log_ndtr((edge - distance) / sd) for edge in (half, -half))
    return outer + np.log(_TINY - np.expm1(inner - outer))


def folded(mean: Floats, variance: Floats) -> tuple[Floats, Floats]:
    """Return the mean and variance of |Y| for a normal Y."""
    size = np.abs(mean) + 2 * np.exp(log_ei(-np.abs(mean), np.sqrt(variance)))
    return size, np.maximum(mean**2 + variance - size**2, _LEAST_VARIANCE)


class Hypervolume:
    """The expected hypervolume improvement over `losses`, for independent objectives.

    The volume is counted up to the `worst` loss of each objective. The part that is not yet
    dominated is split into boxes. A design gains Π (EI(upper) − EI(lower)) in each, with a factor
    for each objective (Yang et al. 2019).
    """

    def __init__(self, losses: Floats, worst: Floats) -> None:
        from moocore import is_nondominated

        front = losses[is_nondominated(losses)]
        order = front.argsort(0, kind="stable")
        self._edges = np.vstack([np.take_along_axis(front, order, 0), worst + _MARGIN]).T
        self._lower, self._upper = _free_boxes(order.argsort(0) + 1)

    def log_gain(self, mean: Floats, variance: Floats) -> Floats:
        """(m, objectives) twice -> (m,). Where the gain underflows, lower losses rank higher."""
        rows = max(1, _CELLS // len(self._lower))
        parts = [slice(start, start + rows) for start in range(0, len(mean) or 1, rows)]
        gain = np.concatenate([self._gain(mean[part], np.sqrt(variance[part])) for part in parts])
        return np.asarray(np.logaddexp(np.log(np.maximum(gain, _TINY)), _UNDERFLOW - mean.sum(1)))

    def _gain(self, mean: Floats, sd: Floats) -> Floats:
        volumes = np.ones((len(self._lower), len(mean)))
        ei = np.zeros((self._edges.shape[1] + 1, len(mean)))  # Rank 0 is −∞, which gains nothing.
        for j, edges in enumerate(self._edges):
            u = ((edges[:, None] - mean[:, j]) / sd[:, j]).clip(-_CERTAIN)
            density = np.exp(np.minimum(u, _CERTAIN) ** 2 / -2) / (2 * math.pi) ** 0.5
            ei[1:] = sd[:, j] * (u * ndtr(u) + density)
            volumes *= ei[self._upper[:, j]] - ei[self._lower[:, j]]
        return np.asarray(volumes.sum(0))


def _free_boxes(ranks: Ints) -> tuple[Ints, Ints]:
    """Split what a front does not dominate into boxes: their lower and upper corners.

    The front and the corners are given as ranks in each objective, which have no ties: 0 is −∞, 1
    the least loss, and one more than the last is the reference point. There is a box below each
    local upper bound, and the points that define the bound give its other corner (Lacour,
    Klamroth and Fonseca 2017).
    """
    count, objectives = ranks.shape
    own = np.eye(objectives, dtype=bool)
    # defining[b, k] is the point that sets bound b in objective k, so the bound is the diagonal.
    defining = (count + 1) * own[None].astype(np.int64)
    for point in ranks[ranks[:, 0].argsort()]:
        beaten = (point < defining[:, own]).all(1)
        bounds, lowered = np.nonzero(point > np.where(own, 0, defining[beaten]).max(1))
        new = defining[beaten][bounds]
        new[np.arange(len(new)), lowered] = point
        defining = np.concatenate([defining[~beaten], new])
    return np.triu(defining, 1).max(1), defining[:, own]
