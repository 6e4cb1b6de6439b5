"""The authors' GP: one length scale, unit variance and no noise."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import blas, cho_solve
from scipy.optimize import minimize_scalar
from scipy.special import log_ndtr

from distopt.arrays import Floats
from distopt.surrogate.evidence import factorise
from distopt.surrogate.improvement import log_ei
from distopt.surrogate.kernel import matern
from distopt.surrogate.warp import LARGEST

_JITTER = 1e-6
"""What the authors add to the diagonal of the covariance matrix."""
_LENGTHS = (0.01, 100.0)
"""The length scale's bounds, in diameters of the space. Beyond them the likelihood is flat."""
_LEAST_VARIANCE = 1e-12


@dataclass(frozen=True)
class InterpolatingGP:
    """A Matérn 5/2 GP with unit variance and no noise, as scikit-learn's `Matern` gives.

    Rows of `x` beyond those of `alpha` are pending: they lower the variance and leave the mean.
    """

    length: float
    x: Floats
    factor: Floats
    """The Cholesky factor of the covariance of `x`."""
    alpha: Floats
    """K⁻¹ z for the rows that have values."""

    @classmethod
    def of(cls, length: float, x: Floats, z: Floats) -> "InterpolatingGP":
        """Condition on the standardised values `z` at `x`."""
        factor = factorise(matern(x / length, x / length)[0], _JITTER)
        return cls(length, x, factor, z[:0]).with_values(z)

    @classmethod
    def fit(cls, x: Floats, z: Floats, diameter: float) -> "InterpolatingGP":
        """Choose the length scale of greatest likelihood."""

        def loss(log_length: float) -> float:
            gp = cls.of(math.exp(log_length), x, z)
            return float(z @ gp.alpha / 2 + np.log(gp.factor.diagonal()).sum())

        low, high = np.log(np.multiply(_LENGTHS, diameter))
        found = minimize_scalar(loss, bounds=(low, high), method="bounded", options={"xatol": 0.02})
        return cls.of(math.exp(found.x), x, z)

    def with_values(self, z: Floats) -> "InterpolatingGP":
        """Give every row its value."""
        return replace(self, alpha=cho_solve((self.factor, True), z, check_finite=False))

    def with_pending(self, x: Floats) -> "InterpolatingGP":
        """Add rows without values."""
        if len(x) == 0:
            return self
        n, (_, covariance, whitened) = len(self.x), self._joint(x)
        factor = np.zeros((n + len(x),) * 2, order="F")
        factor[:n, :n], factor[n:, :n] = self.factor, whitened.T
        factor[n:, n:] = factorise(covariance, _JITTER, scale=1.0)
        return replace(self, x=np.vstack([self.x, x]), factor=factor)

    def moments(self, x: Floats) -> tuple[Floats, Floats]:
        """Return the means and the variances."""
        mean, whitened, _ = self._predict(x)
        return mean, _variance(whitened)

    def log_ei(self, x: Floats, best: float) -> tuple[Floats, Floats]:
        """Return the logarithm of the expected fall below `best`, and its gradient."""
        mean, whitened, slope = self._predict(x)
        sd = np.sqrt(_variance(whitened))
        score, u = log_ei(best - mean, sd), (best - mean) / sd
        # ∂EI/∂mean = −Φ(u) and ∂EI/∂sd = φ(u); dividing by EI gives those of its logarithm.
        by_mean = -np.exp(np.minimum(log_ndtr(u) - score, math.log(LARGEST)))
        by_sd = (1 + by_mean * (best - mean)) / sd  # since EI = (best − mean) Φ(u) + sd φ(u)
        solved = blas.dtrsm(1.0, self.factor, whitened, lower=True, trans_a=True, overwrite_b=True)
        weights = -(by_sd / sd)[:, None] * solved.T
        weights[:, : len(self.alpha)] += np.outer(by_mean, self.alpha)
        weights *= slope
        pull = weights @ self.x - weights.sum(1, keepdims=True) * x
        return score, 5 / 3 * pull / self.length**2

    def choose(self, points: Floats, best: float, n: int) -> tuple[list[int], list[float], float]:
        """Take up to `n` points by EI, each as if the earlier ones had turned out as predicted.

        Returns:
            Their rows, their log EI, and the best value once they are believed.
        """
        mean, covariance, _ = self._joint(points)
        rows: list[int] = []
        scores = []
        for _ in range(min(n, len(points))):
            score = log_ei(best - mean, np.sqrt(np.maximum(covariance.diagonal(), _LEAST_VARIANCE)))
            score[rows] = -np.inf
            rows.append(row := int(score.argmax()))
            scores.append(float(score[row]))
            own = covariance[row]
            covariance = covariance - np.outer(own, own) / (max(own[row], 0) + _JITTER)
            best = min(best, float(mean[row]))
        return rows, scores, best

    def _joint(self, x: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the means, their covariance matrix, and L⁻¹ times the covariance with the data."""
        mean, whitened, _ = self._predict(x)
        return mean, matern(x / self.length, x / self.length)[0] - whitened.T @ whitened, whitened

    def _predict(self, x: Floats) -> tuple[Floats, Floats, Floats]:
        cross, slope = matern(x / self.length, self.x / self.length)
        mean = cross[:, : len(self.alpha)] @ self.alpha
        return mean, blas.dtrsm(1.0, self.factor, cross.T, lower=True, overwrite_b=True), slope


def _variance(whitened: Floats) -> Floats:
    explained: Floats = np.einsum("ij,ij->j", whitened, whitened)
    return np.maximum(1 - explained, _LEAST_VARIANCE)
