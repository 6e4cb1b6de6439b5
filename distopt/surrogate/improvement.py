"""How much a normally distributed outcome is expected to gain, in logarithms."""

import math

import numpy as np
from scipy.special import erfcx, log_ndtr

from distopt.arrays import Floats

_CERTAIN = 20.0
"""So many standard deviations from zero, the expected improvement is the gap itself."""
_HOPELESS = -1e4
"""Beyond this many, 1 + u Φ(u) / φ(u) is lost to rounding."""
_UNDERFLOW = -30.0
"""The log gain below which the hypervolume no longer ranks designs."""
_CELLS = 2**20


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
    return outer + np.log(1e-300 - np.expm1(inner - outer))


def folded(mean: Floats, variance: Floats) -> tuple[Floats, Floats]:
    """Return the mean and variance of |Y| for a normal Y."""
    size = np.abs(mean) + 2 * np.exp(log_ei(-np.abs(mean), np.sqrt(variance)))
    return size, np.maximum(mean**2 + variance - size**2, 1e-12)


class Hypervolume:
    """The expected hypervolume improvement over `losses`, for independent objectives.

    The volume is counted up to the `worst` loss of each objective. BoTorch splits the part that is
    not yet dominated into boxes. A design gains Π (EI(upper) − EI(lower)) in each, with a factor
    for each objective (Yang et al. 2019).
    """

    def __init__(self, losses: Floats, worst: Floats) -> None:
        import torch
        from botorch.utils.multi_objective.box_decompositions import FastNondominatedPartitioning

        boxes = FastNondominatedPartitioning(torch.tensor(-worst - 1e-3), torch.tensor(-losses))
        corners = np.maximum(-boxes.get_hypercell_bounds().numpy(), -1e10)  # upper, then lower
        self._edges = [np.unique(each, return_inverse=True) for each in corners.transpose(2, 0, 1)]
        self._rows = max(1, _CELLS // corners.shape[1])

    def log_gain(self, mean: Floats, variance: Floats) -> Floats:
        """(m, objectives) twice -> (m,). Where the gain underflows, lower losses rank higher."""
        parts = [slice(start, start + self._rows) for start in range(0, len(mean), self._rows)]
        gain = np.concatenate([self._gain(mean[part], np.sqrt(variance[part])) for part in parts])
        return np.asarray(np.logaddexp(np.log(np.maximum(gain, 1e-300)), _UNDERFLOW - mean.sum(1)))

    def _gain(self, mean: Floats, sd: Floats) -> Floats:
        volumes = np.ones((1, 1))
        for j, (edges, (upper, lower)) in enumerate(self._edges):
            ei = np.exp(log_ei(edges - mean[:, j, None], sd[:, j, None]))
            volumes = volumes * (ei[:, upper] - ei[:, lower])
        return np.asarray(volumes.sum(1))
