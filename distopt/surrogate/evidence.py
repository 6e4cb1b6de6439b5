"""How well hyperparameters explain some data; the best ones, and samples of the plausible ones."""

import math
from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import minimize
from scipy.special import boxcox

from distopt.arrays import Floats
from distopt.surrogate.kernel import Inputs, Kernel, matern
from distopt.surrogate.prior import ROUGH_LENGTHS
from distopt.surrogate.warp import Warp

_POWER_SD = 0.5
_KERNEL_BOUND, _POWER_BOUND = 6.0, 3.0
"""How far a fit may go from the prior's median, in its standard deviations."""
_NUDGE = 1e-5
_NARROWEST_ANGLE = 1e-3


def factorise(matrix: Floats, noise: float, scale: float | None = None) -> Floats:
    """Return the lower Cholesky factor of matrix + noise I.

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


class Evidence:
    """The marginal likelihood of `values`, in their own units.

    It is a function of `theta`: the kernel's hyperparameters, then one for the warp's power. All
    are standard normal a priori.
    """

    def __init__(self, inputs: Inputs, values: Floats, warp: Warp) -> None:
        self._inputs, self._prior = inputs, inputs.prior
        self._ratios, self._unit = warp.ratios(values), warp.unit
        self._log_ratios = float(np.log(self._ratios).sum())
        self._rough = None
        if knots := inputs.knots:
            units = np.eye(len(ROUGH_LENGTHS))
            self._rough = np.stack([knots.look_up(knots.table(unit)).ravel() for unit in units])

    def _standardised(self, power: float) -> tuple[Floats, float]:
        """The warped values, and the logarithm of the warp's Jacobian."""
        bent, n = boxcox(self._ratios, power), len(self._ratios)
        bent -= bent.sum() / n
        sd = math.sqrt(bent @ bent / n)
        return np.asarray(bent / sd, float), (power - 1) * self._log_ratios - n * math.log(
            sd * self._unit
        )

    def _density(self, kernel: Kernel, matrix: Floats, z: Floats) -> tuple[float, Floats, Floats]:
        """Log N(z; 0, K) up to a constant, the factor of K, and K⁻¹ z."""
        if self._rough is not None:
            matrix += (kernel.scales.rough @ self._rough).reshape(matrix.shape)
        factor = factorise(matrix, kernel.noise)
        alpha = lapack.dpotrs(factor, z, lower=True)[0]
        return -(z @ alpha) / 2 - np.log(factor.diagonal()).sum(), factor, alpha

    def with_gradient(self, theta: Floats) -> tuple[float, Floats]:
        """Return the log likelihood and its gradient (Rasmussen and Williams 2006, eq. 5.9)."""
        kernel, power = Kernel(self._prior, theta[:-1]), power_at(theta)
        points, (z, jacobian) = kernel.points(self._inputs), self._standardised(power)
        correlation, slope = matern(points.scaled, points.scaled)
        density, factor, alpha = self._density(
            kernel, kernel.covariance(points, points, correlation), z
        )
        triangle = lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
        np.fill_diagonal(triangle, triangle.diagonal() / 2)
        weights = np.outer(alpha, alpha)  # twice the derivative by the covariance matrix
        weights -= triangle
        weights -= triangle.T
        by = kernel.by_scales(self._inputs, points, kernel.pull(points, points, weights, slope))
        by.noise[:] = kernel.scales.noise * weights.trace() / 2
        by.variance[:] = kernel.scales.variance * np.vdot(weights, correlation) / 2
        if self._rough is not None:
            by.rough[:] = kernel.scales.rough * (self._rough @ weights.ravel()) / 2
        nudged, nudged_jacobian = self._standardised(power + _NUDGE)
        by_power = (nudged_jacobian - jacobian - alpha @ (nudged - z)) / _NUDGE
        return density + jacobian, np.append(self._prior.gradient(by), _POWER_SD * by_power)

    def maximise(self, start: Floats, steps: int, warps: bool) -> tuple[Floats, float]:
        """Climb the posterior density by L-BFGS-B; return the maximum, and its logarithm there."""
        scale = len(self._ratios) ** 0.5

        def loss(theta: Floats) -> tuple[float, Floats]:
            likelihood, gradient = self.with_gradient(theta)
            if not (math.isfinite(likelihood) and np.isfinite(gradient).all()):
                raise FloatingPointError("the likelihood is not finite")
            gradient[-1] *= warps
            return (theta @ theta / 2 - likelihood - units) / scale, (theta - gradient) / scale

        units = -self._standardised(1.0)[1]  # Without them, the tolerance is the same in any units.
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
        z = self._standardised(power_at(start))[0]

        def log_likelihood(theta: Floats) -> float:
            kernel = Kernel(self._prior, theta)
            points = kernel.points(self._inputs)
            return self._density(kernel, kernel.covariance(points, points), z)[0]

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
