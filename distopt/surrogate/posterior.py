"""A GP conditioned on data, as an immutable value."""

import copy

import numpy as np
from scipy.linalg import blas, lapack

from distopt.arrays import Floats, Ints
from distopt.surrogate.evidence import factorise
from distopt.surrogate.kernel import Inputs, Kernel, Points

_ROWS = 128
"""Of the covariance matrix made at once, which bounds the memory of its intermediate terms."""
_EXACT = 1e-6
_LEAST_VARIANCE = 1e-12


def prior_covariance(kernel: Kernel, inputs: Inputs, table: Floats | None = None) -> Floats:
    """Return the covariance matrix of some designs, without noise. `table` is their knots'."""
    points, knots = kernel.points(inputs), inputs.knots
    matrix = np.zeros((len(inputs),) * 2)
    if knots:
        matrix = knots.look_up(knots.table(kernel.scales.rough) if table is None else table)
    for start in range(0, len(inputs), _ROWS):
        part = Points(*(each[start : start + _ROWS] for each in points))
        matrix[start : start + _ROWS] += kernel.covariance(part, points)
    return matrix


class Posterior:
    """The latent function, given standardised values `z` at `inputs`.

    It keeps L⁻¹, for the Cholesky factor L of the data's covariance. More designs add rows to that.
    `noises` are the values' variances, by default all the kernel's noise.
    """

    def __init__(
        self, kernel: Kernel, inputs: Inputs, z: Floats, noises: Floats | None = None
    ) -> None:
        self.kernel, self.noise = kernel, kernel.noise
        self._noises = kernel.noise if noises is None else noises
        self._points, self._table = kernel.points(inputs), self._table_of(inputs)
        matrix = prior_covariance(kernel, inputs, self._table)
        self._whitener = _inverse_factor(matrix, self._noises)
        self._weigh(z)

    def _weigh(self, z: Floats) -> None:
        self.z, self._told = z, self._points
        self._alpha = (self._whitener @ z) @ self._whitener
        self._rough_mean = self._table @ self._alpha
        self.fitted = z - self._noises * self._alpha
        """The mean at the told designs."""

    def _table_of(self, inputs: Inputs) -> Floats:
        knots = inputs.knots
        return knots.table(self.kernel.scales.rough) if knots else np.empty((0, len(inputs)))

    def _cross(self, inputs: Inputs, points: Points) -> Floats:
        cross = self.kernel.covariance(points, self._points)
        if inputs.knots:
            cross += inputs.knots.look_up(self._table)
        return cross

    def _whiten(self, cross: Floats) -> Floats:
        """Return cross L⁻ᵀ, in the place of `cross`."""
        return blas.dtrmm(1.0, self._whitener, cross.T, lower=True, overwrite_b=True).T

    def mean(self, inputs: Inputs) -> Floats:
        """Return the means alone, which is several times cheaper than `moments`."""
        mean = self.kernel.covariance(self.kernel.points(inputs), self._told) @ self._alpha
        return mean + inputs.knots.look_up(self._rough_mean) if inputs.knots else mean

    def moments(self, inputs: Inputs) -> Floats:
        """Return the means, and the variances without noise: (2, m)."""
        points = self.kernel.points(inputs)
        cross, variance = self._cross(inputs, points), self.kernel.variance(points)
        if inputs.knots:
            variance += inputs.knots.variance(self.kernel.scales.rough)
        mean = cross[:, : len(self._alpha)] @ self._alpha
        whitened = self._whiten(cross)
        variance -= np.vecdot(whitened, whitened)
        return np.array([mean, np.maximum(variance, _LEAST_VARIANCE)])

    def gradient(self, inputs: Inputs, by_mean: Floats, by_variance: Floats) -> Floats:
        """Return the gradient of by_mean × mean + by_variance × variance at each design."""
        kernel, points = self.kernel, self.kernel.points(inputs)
        solved = self._whiten(self._cross(inputs, points)) @ self._whitener
        weights = -2 * by_variance[:, None] * solved
        weights[:, : len(self._alpha)] += np.outer(by_mean, self._alpha)
        pulls = (
            kernel.pull(points, self._points, weights),
            kernel.pull_variance(points, by_variance),
        )
        gradient = kernel.by_features(inputs, Points(*map(np.add, *pulls)))
        if knots := inputs.knots:
            by_x = knots.gradient(self._table, weights)
            by_x += by_variance[:, None] * knots.variance_gradient(kernel.scales.rough)
            gradient[:, kernel.prior.numeric] += by_x / inputs.frame.extent[kernel.prior.numeric]
        return gradient

    def with_results(self, inputs: Inputs, z: Floats) -> "Posterior":
        """Return the posterior with more told designs; `z` holds the old values and the new.

        All of them must have the kernel's noise.
        """
        grown = self._extended(inputs, self.noise)
        grown._weigh(z)
        return grown

    def with_pending(self, inputs: Inputs) -> "Posterior":
        """Return the posterior after finding just what was expected: the Kriging believer.

        The measurement is taken as exact: a noisy one would hardly discourage its own repeat.
        """
        return self._extended(inputs, _EXACT)

    def _extended(self, inputs: Inputs, noise: float) -> "Posterior":
        grown, new, n = copy.copy(self), self.kernel.points(inputs), len(self._whitener)
        grown._points = Points(*map(np.concatenate, zip(self._points, new, strict=True)))
        grown._table = np.concatenate([self._table, self._table_of(inputs)], 1)
        cross = grown._cross(inputs, new)
        left = self._whiten(cross[:, :n].copy())
        remaining = cross[:, n:] - left @ left.T
        corner = _inverse_factor(remaining, noise, scale=float(cross.max()))
        grown._whitener = np.zeros((cross.shape[1],) * 2, order="F")
        grown._whitener[:n, :n], grown._whitener[n:, n:] = self._whitener, corner
        grown._whitener[n:, :n] = -corner @ left @ self._whitener
        return grown

    def held_out(self, groups: Ints) -> Floats:
        """Predict each row from the other groups: the errors, and the variances with noise.

        See Rasmussen and Williams 2006, eq. 5.12, here for blocks of rows.
        """
        variances = 1 / np.einsum("ij,ij->j", self._whitener, self._whitener)
        errors = variances * self._alpha
        for group in np.flatnonzero(np.bincount(groups) > 1):
            errors[rows], covariance = self.without(rows := np.flatnonzero(groups == group))
            variances[rows] = covariance.diagonal()
        return np.array([errors, variances])

    def without(self, rows: Ints) -> tuple[Floats, Floats]:
        """Predict some rows jointly from the rest: the errors, and their covariance with noise."""
        columns = self._whitener[:, rows]
        covariance = np.asarray(np.linalg.inv(columns.T @ columns), float)
        return covariance @ self._alpha[rows], covariance


def _inverse_factor(matrix: Floats, noise: Floats | float, scale: float | None = None) -> Floats:
    return np.asarray(
        lapack.dtrtri(factorise(matrix, noise, scale), lower=True, overwrite_c=True)[0]
    )
