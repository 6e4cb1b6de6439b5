"""How well hyperparameters explain some data; the best ones, and samples of the plausible ones."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import minimize
from scipy.special import boxcox

from distopt.arrays import Floats
from distopt.surrogate.kernel import Inputs, Kernel, matern
from distopt.surrogate.noise import Noise
from distopt.surrogate.prior import ROUGH_LENGTHS
from distopt.surrogate.warp import Warp

_POWER_SD = 0.5
_KERNEL_BOUND, _POWER_BOUND = 6.0, 3.0
"""How far a fit may go from the prior's median, in its standard deviations."""
_NUDGE = 1e-5
_NARROWEST_ANGLE = 1e-3


def factorise(matrix: Floats, noise: Floats | float, scale: float | None = None) -> Floats:
    """Return the lower Cholesky factor of `matrix` with `noise` added to its diagonal.

    If it must, it adds jitter in proportion to `scale`: the size of the numbers that the matrix was
    computed from, by default its own.
    """
    for jitter in (0, 1e-10, 1e-8, 1e-6, 1e-4):
        noisy = matrix.copy()
        noisy.flat[:: len(noisy) + 1] += (
            noise + jitter * (scale or matrix.max()) if jitter else noise
        )
        factor, failed = lapack.dpotrf(noisy.T, lower=True, overwrite_a=True)
        if not failed and math.isfinite(factor[-1, -1]):
            return np.asarray(factor)
    raise FloatingPointError("the covariance matrix is not positive definite")


def power_at(theta: Floats) -> float:
    """Return the warp's power, which the last entry of the hyperparameters sets."""
    return 1 + _POWER_SD * float(theta[-1])


class _Standardised(NamedTuple):
    """The observations under one power of the warp."""

    z: Floats
    jacobian: float
    """The logarithm of the warp's Jacobian."""
    known: Floats | float
    """The variance that each has besides the learned noise."""


class Evidence:
    """The marginal likelihood of `values`, in their own units.

    It is a function of `theta`: the kernel's hyperparameters, then one for the warp's power. All
    are standard normal a priori.
    """

    def __init__(
        self, inputs: Inputs, values: Floats, warp: Warp, noise: Noise | None = None
    ) -> None:
        self._inputs, self._prior, self._noise = inputs, inputs.prior, noise
        self._ratios, self._unit = warp.ratios(values), warp.unit
        measured = self._ratios[~noise.censored] if noise else self._ratios
        self._log_ratios, self._measured = float(np.log(measured).sum()), len(measured)
        self._share = noise.share if noise else np.ones(len(values))
        self._rough = None
        if knots := inputs.knots:
            units = np.eye(len(ROUGH_LENGTHS))
            self._rough = np.stack([knots.covariance(unit).ravel() for unit in units])

    def _standardised(self, power: float) -> _Standardised:
        bent, n = boxcox(self._ratios, power), len(self._ratios)
        bent -= bent.sum() / n
        sd = math.sqrt(bent @ bent / n)
        z, spread = np.asarray(bent / sd, float), sd * self._unit
        jacobian = (power - 1) * self._log_ratios - self._measured * math.log(spread)
        if self._noise is None:
            return _Standardised(z, jacobian, 0.0)
        known = self._noise.variances(0, self._ratios ** (power - 1) / spread)
        return _Standardised(z + self._noise.shift, jacobian, known)

    def _density(
        self, kernel: Kernel, matrix: Floats, data: _Standardised
    ) -> tuple[float, Floats, Floats]:
        """Log N(z; 0, K) up to a constant, the factor of K, and K⁻¹ z."""
        if self._rough is not None:
            matrix += (kernel.scales.rough @ self._rough).reshape(matrix.shape)
        factor = factorise(matrix, self._share * kernel.noise + data.known)
        alpha = lapack.dpotrs(factor, data.z, lower=True)[0]
        return -(data.z @ alpha) / 2 - np.log(factor.diagonal()).sum(), factor, alpha

    def with_gradient(self, theta: Floats) -> tuple[float, Floats]:
        """Return the log likelihood and its gradient (Rasmussen and Williams 2006, eq. 5.9)."""
        kernel, power = Kernel(self._prior, theta[:-1]), power_at(theta)
        points, data = kernel.points(self._inputs), self._standardised(power)
        correlation, slope = matern(points.scaled, points.scaled)
        density, factor, alpha = self._density(
            kernel, kernel.covariance(points, points, correlation), data
        )
        triangle = lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
        np.fill_diagonal(triangle, triangle.diagonal() / 2)
        weights = np.outer(alpha, alpha)  # twice the derivative by the covariance matrix
        weights -= triangle
        weights -= triangle.T
        by = kernel.by_scales(self._inputs, points, kernel.pull(points, points, weights, slope))
        by.noise[:] = kernel.scales.noise * (self._share * weights.diagonal()).sum() / 2
        by.variance[:] = kernel.scales.variance * np.vdot(weights, correlation) / 2
        if self._rough is not None:
            by.rough[:] = kernel.scales.rough * (self._rough @ weights.ravel()) / 2
        nudged = self._standardised(power + _NUDGE)
        change = nudged.jacobian - data.jacobian - alpha @ (nudged.z - data.z)
        change += ((nudged.known - data.known) * weights.diagonal()).sum() / 2
        gradient = np.append(self._prior.gradient(by), _POWER_SD * (change / _NUDGE))
        return density + data.jacobian, gradient

    def maximise(self, start: Floats, steps: int, warps: bool) -> tuple[Floats, float]:
        """Climb the posterior density by L-BFGS-B; return the maximum, and its logarithm there."""
        scale = len(self._ratios) ** 0.5

        def loss(theta: Floats) -> tuple[float, Floats]:
            likelihood, gradient = self.with_gradient(theta)
            if not (math.isfinite(likelihood) and np.isfinite(gradient).all()):
                raise FloatingPointError("the likelihood is not finite")
            gradient[-1] *= warps
            return (theta @ theta / 2 - likelihood - units) / scale, (theta - gradient) / scale

        # Without the values' units, the tolerance means the same in any.
        units = -self._standardised(1.0).jacobian
        bounds = [(-_KERNEL_BOUND, _KERNEL_BOUND)] * self._prior.size
        found = minimize(
            loss,
            start,
            jac=True,
            method="L-BFGS-B",
            bounds=[*bounds, (-_POWER_BOUND, _POWER_BOUND)],
            options={"maxfun": steps, "ftol": 1e-5, "gtol": 0.02},
        )
        return found.x, -float(found.fun) * scale - units

    def sample(self, start: Floats, count: int, steps: int, rng: np.random.Generator) -> Floats:
        """Draw `count` rows of the kernel's hyperparameters, `steps` apart, from `start` on.

        They all keep its warp, so that their predictions share a scale.
        """
        data = self._standardised(power_at(start))

        def log_likelihood(theta: Floats) -> float:
            kernel = Kernel(self._prior, theta)
            points = kernel.points(self._inputs)
            return self._density(kernel, kernel.covariance(points, points), data)[0]

        theta, height, drawn = start[:-1], log_likelihood(start[:-1]), []
        for _ in range(count):
            for _ in range(steps):
                theta, height = _slice_step(log_likelihood, theta, height, rng)
            drawn.append(theta)
        return np.array(drawn)


def _slice_step(
    log_likelihood: Callable[[Floats], float],
    theta: Floats,
    height: float,
    rng: np.random.Generator,
) -> tuple[Floats, float]:
    """One step of elliptical slice sampling (Murray et al. 2010), under a standard normal."""
    other, level = rng.standard_normal(len(theta)), height - rng.exponential()
    high = 2 * math.pi * rng.random()
    low, angle = high - 2 * math.pi, high
    while high - low > _NARROWEST_ANGLE:
        proposal = theta * math.cos(angle) + other * math.sin(angle)
        if (found := log_likelihood(proposal)) > level:
            return proposal, found
        low, high = (angle, high) if angle < 0 else (low, angle)
        angle = low + (high - low) * rng.random()
    return theta, height
