"""A GP of the neighbourhood of one design: a quadratic, plus what a quadratic misses.

It sees only the nearest results, in coordinates that shrink with them and turn with the valley. So
it resolves detail that a model of the whole space cannot. Where the function is a quadratic it
takes Newton's steps, and where it is rough or noisy it averages.
"""

import copy

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.linalg.lapack import dtrtri

from distopt.arrays import Floats

_PRIOR = {
    "linear": 1.0,
    "square": 0.3,  # each variable's own curvature
    "quadratic": 0.3,
    "matern": 0.3,
    "remainder": 1e-3,  # noise that grows with the cube of the distance, as Taylor's remainder does
    "noise": 1e-2,
}
"""Each term's variance before any data. Distances are in radii, and values in their rise there."""
_SMOOTH = 4
"""The first four terms belong to the function, and the others to its measurement."""
_OFFSET_VARIANCE = 10.0
"""Of the unknown constant: wide enough to leave it to the data."""
_LENGTH = 1.8
"""The Matérn's length, in radii."""
_LARGEST = 1e8
"""A greater rise, such as a penalty, counts as this."""
_PSEUDO_COUNT, _PULL = 0.1, 0.05
"""How strongly a variance resists a change, and how strongly it returns to its prior."""
_LIKELIHOOD_RATE, _LONGEST_STEP = 0.01, 0.2
"""The step along the likelihood's gradient in the logarithm of the metric, and its bound."""
_CURVATURE_RATE, _FORGETTING = 0.04, 0.015
"""The power of the Hessian that each step multiplies the metric by, and the share that it loses."""
_THINNEST = 1e-4
"""The least ratio of the metric's axes."""
_ROWS = (7, 40, 200)
"""The results that are modelled: so many for each dimension, and at least and at most so many."""
_NEIGHBOURS = 2
"""Results for each dimension within the unit radius."""
_FEWEST_NEIGHBOURS = 4
"""Results within the unit radius in one dimension, where two would leave the radius to chance."""
_JITTER, _PENDING_JITTER = 1e-11, 1e-6
"""The share of its variance that a result, and a pending design, gets as noise, for rounding."""
_GROWTH, _VARIANCES = (0.2, 5), (1e-9, 1e6)
"""Bounds on the factor by which one step changes a variance, and on the variances."""
_LEAST_CURVATURE = 0.1
"""A flatter direction counts as curved by this share of the median, lest it stretch without end."""
_TINY = 1e-12
"""Keeps a variance or a curvature positive."""
_FARTHEST = 60.0
"""The exponentials of greater distances would be subnormal, and slow all that follows."""


class LocalFit:
    """The posterior around a centre. Designs are given as offsets from it, in features.

    Inside, `u = offsets @ whiten`, and the radius |u| = 1 holds two results for each dimension.
    """

    def __init__(self, offsets: Floats, values: Floats, metric: Floats, variances: Floats) -> None:
        """(n, features), (n,), (features, d), (terms,)."""
        d, distances = metric.shape[1], np.linalg.norm(offsets @ metric, axis=1)
        rows = np.argsort(distances, kind="stable")[: np.clip(_ROWS[0] * d, *_ROWS[1:])]
        inner = (
            distances
            <= np.sort(distances[distances > 0])[: max(_NEIGHBOURS * d, _FEWEST_NEIGHBOURS)][-1]
        )
        self.whiten = metric / distances[inner].max()
        self.unwhiten = np.linalg.pinv(self.whiten)
        self._widths = np.linalg.norm(self.whiten, axis=1)
        self._base = values[rows[0]]
        rises = np.abs(values[inner] - self._base)
        self._unit = float(np.median(rises) or rises.max() or 1.0)
        self._z = np.clip((values[rows] - self._base) / self._unit, -_LARGEST, _LARGEST)
        self._variances, self._offsets = variances, offsets[rows]

        self._u = self._offsets @ self.whiten
        self._terms = self._kernels(self._offsets, self._offsets)
        self._noises = np.stack([np.square(self._u).sum(1) ** 3, np.ones(len(rows))])
        matrix = self._weigh(self._terms)
        matrix.flat[:: len(rows) + 1] *= 1 + _JITTER
        matrix.flat[:: len(rows) + 1] += variances[_SMOOTH:] @ self._noises
        self._root: Floats = dtrtri(cholesky(matrix, lower=True, check_finite=False), lower=1)[0]
        self._alpha = self._root.T @ (self._root @ self._z)

    def _kernels(self, a: Floats, b: Floats) -> Floats:
        """Each smooth term at unit variance: (m, features), (n, features) -> (terms, m, n)."""
        u, v = a @ self.whiten, b @ self.whiten
        products, r = u @ v.T, _distances(u, v)
        squares = np.square(a * self._widths) @ np.square(b * self._widths).T
        return np.stack([products, squares, products**2, (1 + r + r * r / 3) * np.exp(-r)])

    def _weigh(self, terms: Floats) -> Floats:
        flat = self._variances[:_SMOOTH] @ terms.reshape(_SMOOTH, -1)
        return np.asarray(flat.reshape(terms.shape[1:]) + _OFFSET_VARIANCE)

    def predict(self, offsets: Floats) -> tuple[Floats, Floats]:
        """Return the mean and the standard deviation without noise, in the values' units."""
        cross = self._weigh(self._kernels(offsets, self._offsets))
        size = np.square(offsets @ self.whiten).sum(1)
        own = [size, np.square(np.square(offsets * self._widths)).sum(1), size**2, size**0]
        variance = self._weigh(np.stack(own)) - np.square(cross @ self._root.T).sum(1)
        mean = cross[:, : len(self._alpha)] @ self._alpha
        return self._base + self._unit * mean, self._unit * np.sqrt(np.maximum(variance, _TINY))

    def with_pending(self, offsets: Floats) -> "LocalFit":
        """Return the posterior once the nearest of these designs have turned out as predicted."""
        if len(offsets) == 0:
            return self
        nearest = np.argsort(np.linalg.norm(offsets @ self.whiten, axis=1), kind="stable")
        offsets, grown, n = offsets[nearest[: len(self._z)]], copy.copy(self), len(self._root)
        grown._offsets = np.vstack([self._offsets, offsets])
        cross = self._weigh(self._kernels(offsets, grown._offsets))
        left = cross[:, :n] @ self._root.T
        noise = _PENDING_JITTER * cross[:, n:].diagonal() + self._variances[-1]
        factor = cholesky(cross[:, n:] - left @ left.T + np.diag(noise), lower=True)
        rows = np.hstack([-left @ self._root, np.eye(len(offsets))])
        above = np.pad(self._root, ((0, 0), (0, len(offsets))))
        grown._root = np.vstack([above, solve_triangular(factor, rows, lower=True)])
        return grown

    def expansion(self) -> tuple[Floats, Floats]:
        """Return the mean's gradient and Hessian at the centre, with respect to u."""
        linear, square, quadratic, matern = self._variances[:_SMOOTH]
        u, alpha, k = self._u, self._alpha, 5 / _LENGTH**2
        r = np.sqrt(k * np.square(u).sum(1))
        decay = matern * k / 3 * alpha * np.exp(-r)
        axes = self.unwhiten * self._widths
        own = alpha @ np.square(self._offsets[: len(u)] * self._widths)
        hessian = (u.T * (2 * quadratic * alpha + k * decay)) @ u
        hessian += 2 * square * (axes * own) @ axes.T - (1 + r) @ decay * np.eye(u.shape[1])
        return (linear * alpha + (1 + r) * decay) @ u, hessian

    def better_hyperparameters(self) -> tuple[Floats, Floats]:
        """Take a step towards a greater likelihood: return the variances, and a map of u.

        The variances take a step of MacKay's fixed-point iteration. The map follows the
        likelihood's gradient, and stretches the directions in which the mean is most curved.
        """
        u, precision, outer = self._u, self._root.T @ self._root, np.outer(self._alpha, self._alpha)
        flat = self._terms.reshape(_SMOOTH, -1)
        wanted, used = (
            np.append(flat @ each.ravel(), self._noises @ each.diagonal()).clip(0) * self._variances
            for each in (outer, precision)
        )
        pull = _PULL * np.log(np.array([*_PRIOR.values()]) / self._variances)
        growth = (wanted + _PSEUDO_COUNT + pull.clip(0)) / (used + _PSEUDO_COUNT + (-pull).clip(0))
        variances = np.clip(self._variances * growth.clip(*_GROWTH), *_VARIANCES)

        *_, quadratic, matern = self._variances[:_SMOOTH]
        r, excess = _distances(u, u), outer - precision
        slopes = matern * 5 / 3 / _LENGTH**2 * excess * (1 + r) * np.exp(-r)
        pairs = slopes + quadratic * excess * self._terms[0] - np.diag(slopes.sum(1))
        rates, axes = np.linalg.eigh(2 * _LIKELIHOOD_RATE * u.T @ pairs @ u)
        likelier = (
            axes * np.exp((rates - rates.mean()).clip(-_LONGEST_STEP, _LONGEST_STEP)) @ axes.T
        )
        curvatures, axes = np.linalg.eigh(self.expansion()[1])
        sizes = np.abs(curvatures) + _LEAST_CURVATURE * np.median(np.abs(curvatures)) + _TINY
        return variances, axes * sizes**_CURVATURE_RATE @ axes.T @ likelier


class LocalModel:
    """Keeps the variances and the metric from one fit to the next."""

    def __init__(self, basis: Floats) -> None:
        """`basis` has orthonormal columns, which span the offsets: (features, d)."""
        self._basis, self._shape = basis, np.eye(basis.shape[1])
        self._variances = np.array([*_PRIOR.values()])
        self._last_used = self._basis @ self._shape, self._variances

    def fit(self, offsets: Floats, values: Floats, steps: int) -> LocalFit:
        """Fit `steps` times, improving the hyperparameters after each, and return the last fit.

        With no steps, the last fit's hyperparameters serve again, so asking twice changes nothing.
        """
        if steps <= 0:
            return LocalFit(offsets, values, *self._last_used)
        for _ in range(steps):
            self._last_used = self._basis @ self._shape, self._variances
            fit = LocalFit(offsets, values, *self._last_used)
            self._variances, stretch = fit.better_hyperparameters()
            axes, sizes, _ = np.linalg.svd(self._shape @ stretch)
            logs = np.log(np.maximum(sizes, _THINNEST * sizes[0])) * (1 - _FORGETTING)
            self._shape = axes * np.exp(logs - logs.mean()) @ axes.T
        return fit


def _distances(u: Floats, v: Floats) -> Floats:
    """The Matérn 5/2's argument, √5 |u − v| / length, kept where its exponential is normal."""
    squares = np.square(u).sum(1)[:, None] + np.square(v).sum(1) - 2 * u @ v.T
    return np.asarray(np.sqrt(np.clip(squares * (5 / _LENGTH**2), 0, _FARTHEST**2)))
