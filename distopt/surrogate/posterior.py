"""A GP conditioned on data, as an immutable value."""

import copy
from collections.abc import Iterator

import numpy as np
from scipy.linalg import blas, lapack

from distopt.arrays import Floats, Ints
from distopt.surrogate.evidence import factorise
from distopt.surrogate.kernel import Kernel, Points

_CELLS = 2**15
"""Entries of a cross-covariance made at once: few enough to stay in the processor's cache."""
_FEWEST_ROWS = 128
_EXACT = 1e-6
_LEAST_VARIANCE = 1e-12
_DIRECTIONS = 10


class Posterior:
    """The latent function, given standardised values `z` at `features`."""

    def __init__(self, kernel: Kernel, features: Floats, z: Floats) -> None:
        self.kernel, self.noise, self.z = kernel, kernel.noise, z
        self._points = self._told = kernel.points(features)
        self._table = self._table_of(self._points)
        matrix = np.vstack([self._cross(part) for part in self._parts(features)])
        factor = factorise(matrix, self.noise)
        self._alpha: Floats = lapack.dpotrs(factor, z, lower=True)[0]
        self._whitener: Floats = lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
        self._rough_mean = self._table @ self._alpha
        self.fitted = z - self.noise * self._alpha
        """The mean at `features`."""

    def _table_of(self, points: Points) -> Floats:
        knots = self.kernel.knots(points)
        return knots.table(self.kernel.scales.rough) if knots else np.empty((0, len(points.x)))

    def _parts(self, features: Floats) -> Iterator[Points]:
        rows = max(_CELLS // len(self._points.x), _FEWEST_ROWS)
        points = self.kernel.points(features)
        for start in range(0, max(len(features), 1), rows):
            yield Points(*(part[start : start + rows] for part in points))

    def _cross(self, points: Points) -> Floats:
        cross = self.kernel.covariance(points, self._points)
        if knots := self.kernel.knots(points):
            cross += knots.look_up(self._table)
        return cross

    def _whiten(self, cross: Floats) -> Floats:
        """Return cross L⁻ᵀ for the data's Cholesky factor L, in the place of `cross`."""
        return blas.dtrmm(1.0, self._whitener, cross.T, lower=True, overwrite_b=True).T

    def mean(self, features: Floats) -> Floats:
        """(m, d) -> (m,); several times cheaper than `moments`."""
        means = []
        for points in self._parts(features):
            mean = self.kernel.covariance(points, self._told) @ self._alpha
            knots = self.kernel.knots(points)
            means.append(mean + knots.look_up(self._rough_mean) if knots else mean)
        return np.concatenate(means)

    def moments(self, features: Floats) -> Floats:
        """Return the means, and the variances without noise: (m, d) -> (2, m)."""
        moments = []
        for points in self._parts(features):
            cross, variance = self._cross(points), self.kernel.variance(points)
            if knots := self.kernel.knots(points):
                variance += knots.variance(self.kernel.scales.rough)[0]
            mean = cross[:, : len(self._alpha)] @ self._alpha
            whitened = self._whiten(cross)
            variance -= np.einsum("ij,ij->i", whitened, whitened)
            moments.append([mean, np.maximum(variance, _LEAST_VARIANCE)])
        return np.hstack(moments)

    def gradient(self, features: Floats, by_mean: Floats, by_variance: Floats) -> Floats:
        """Return the gradient of by_mean × mean + by_variance × variance at each design."""
        kernel, points = self.kernel, self.kernel.points(features)
        weights = -2 * by_variance[:, None] * (self._whiten(self._cross(points)) @ self._whitener)
        weights[:, : len(self._alpha)] += np.outer(by_mean, self._alpha)
        gradient = kernel.by_features(kernel.pull(points, self._points, weights))
        if kernel.prior.structured:
            gradient += kernel.by_features(kernel.pull_variance(points, by_variance))
        if knots := kernel.knots(points):
            by_x = knots.gradient(self._table, weights)
            by_x += by_variance[:, None] * knots.variance(kernel.scales.rough)[1]
            gradient[:, kernel.prior.numeric] += by_x / kernel.frame.extent[kernel.prior.numeric]
        return gradient

    def with_pending(self, features: Floats) -> "Posterior":
        """Return the posterior after finding just what was expected: the Kriging believer.

        The measurement is taken as exact: a noisy one would hardly discourage its own repeat.
        """
        grown, new, n = copy.copy(self), self.kernel.points(features), len(self._points.x)
        grown._points = Points(*map(np.vstack, zip(self._points, new, strict=True)))
        grown._table = np.hstack([self._table, self._table_of(new)])
        cross = grown._cross(new)
        left = self._whiten(cross[:, :n].copy())
        remaining = cross[:, n:] - left @ left.T
        floor = _EXACT * max(
            1.0, 1e-3 * cross.max()
        )  # rounding errors grow with the prior variance
        corner = lapack.dtrtri(factorise(remaining, floor), lower=True)[0]
        grown._whitener = np.zeros((cross.shape[1],) * 2, order="F")
        grown._whitener[:n, :n] = self._whitener
        grown._whitener[n:] = np.hstack([-corner @ left @ self._whitener, corner])
        return grown

    def directions(self, features: Floats) -> Floats:
        """Return the principal directions of the mean's gradient, the strongest of length 1.

        They come from the average gradient outer product, which is large across a rotated valley
        and small along it.
        """
        ones = np.ones(len(features))
        slopes = self.gradient(features, ones, 0 * ones) * self.kernel.frame.extent
        slopes /= np.maximum(np.linalg.norm(slopes, axis=1, keepdims=True), 1e-12)
        _, sizes, axes = np.linalg.svd(slopes, full_matrices=False)
        return (axes.T * sizes / max(sizes[0], 1e-12))[:, :_DIRECTIONS]

    def held_out(self, groups: Ints) -> Floats:
        """Predict each row from the other groups: the errors, and the variances with noise.

        See Rasmussen and Williams 2006, eq. 5.12, here for blocks of rows.
        """
        variances = 1 / np.einsum("ij,ij->j", self._whitener, self._whitener)
        errors = variances * self._alpha
        for group in np.flatnonzero(np.bincount(groups) > 1):
            columns = self._whitener[:, rows := np.flatnonzero(groups == group)]
            covariance = np.linalg.inv(columns.T @ columns)
            errors[rows], variances[rows] = covariance @ self._alpha[rows], covariance.diagonal()
        return np.array([errors, variances])
