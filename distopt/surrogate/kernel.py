"""The covariance between designs, and its derivatives by the designs and by the scales.

    k(a, b) = 1 + variance × Matérn(|scaled a − scaled b|)
                + trend(a) · trend(b) + (pairs(a) · pairs(b))² + Σ rough(a_j, b_j)

The plain kernels end with the first line. A design's descriptors count among its coordinates.
"""

from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from distopt.arrays import Floats, Ints
from distopt.surrogate.frame import Frame
from distopt.surrogate.prior import ROUGH_LENGTHS, Prior, Scales

_OFFSET_VARIANCE = 1.0
"""Of the unknown constant mean."""
_KNOTS = 101
"""Where the one-variable terms are tabulated: three knots to their shortest length scale."""
_CACHED, _TABULATED = 2**16, 2**20
"""Entries of a temporary array, and of a table that is used once. Larger ones leave the cache."""
_FARTHEST = 60.0
"""The exponentials of greater distances would be subnormal, and slow all that follows."""


class Points(NamedTuple):
    """Designs as each term of the kernel sees them, a row a design."""

    scaled: Floats
    trend: Floats
    pairs: Floats


def matern(a: Floats, b: Floats) -> tuple[Floats, Floats]:
    """Return the Matérn 5/2 correlation, (m, d), (n, d) -> (m, n), and its slope.

    With r = √5 |a − b| they are (1 + r + r²/3) exp(−r) and (1 + r) exp(−r). The gradient of the
    correlation by a is −5/3 × slope × (a − b).
    """
    left, right = np.ones((len(a), a.shape[1] + 2)), np.full((len(b), b.shape[1] + 2), 5.0)
    left[:, 2:], left[:, 0] = a, np.vecdot(a, a)
    right[:, 2:], right[:, 1] = -10 * b, 5 * np.vecdot(b, b)
    squares = left @ right.T  # 5 (|a|² + |b|² − 2 a · b), in one pass
    np.abs(squares, out=squares)  # Rounding may leave one just below 0.
    slope = np.sqrt(squares)
    decay = np.minimum(slope, _FARTHEST)
    np.exp(np.negative(decay, out=decay), out=decay)
    slope += 1
    slope *= decay
    squares *= decay
    squares *= 1 / 3
    squares += slope
    return squares, slope


@cache
def _rough_profiles() -> Floats:
    """One-variable Matérn correlations between the knots: (lengths, knots × knots)."""
    knots = np.linspace(0, 1, _KNOTS)[:, None]
    return np.stack([matern(knots / each, knots / each)[0].ravel() for each in ROUGH_LENGTHS])


class Knots:
    """Where designs lie between the knots on which the one-variable terms are tabulated.

    With a table against the measured designs, a new design costs two look-ups a variable, and no
    (m, n, d) array arises.
    """

    def __init__(self, x: Floats) -> None:
        self._x = x
        position = x.clip(0, 1) * (_KNOTS - 1)
        self._below: Ints = np.minimum(position.astype(np.int64), _KNOTS - 2)
        self._share = position - self._below
        self._rows = self._below * x.shape[1] + np.arange(x.shape[1])

    @cached_property
    def _interpolation(self) -> csr_array:
        m, d = self._rows.shape
        shares = np.concatenate([1 - self._share, self._share], 1).ravel()
        rows = np.concatenate([self._rows, self._rows + d], 1, dtype=np.int32).ravel()
        starts = 2 * d * np.arange(m + 1, dtype=np.int32)
        return csr_array((shares, rows, starts), (m, _KNOTS * d))

    def table(self, weights: Floats) -> Floats:
        """Return the weighted terms between each knot of each variable and these designs."""
        profile = (weights @ _rough_profiles()).reshape(_KNOTS, _KNOTS)
        slopes, below, share = np.diff(profile), self._below.T.ravel(), self._share.T.ravel()
        table = np.empty((_KNOTS, len(below)))
        step = max(_CACHED // max(len(below), 1), 1)
        for knots in (slice(start, start + step) for start in range(0, _KNOTS, step)):
            np.multiply(slopes[knots].take(below, axis=1), share, out=table[knots])
            table[knots] += profile[knots].take(below, axis=1)
        return table.reshape(-1, len(self._below))

    def covariance(self, weights: Floats) -> Floats:
        """Return the weighted terms among these designs, without a table of all the variables."""
        m, d = self._x.shape
        step = max(_TABULATED // (_KNOTS * m), 1)
        parts = (Knots(self._x[:, start : start + step]) for start in range(0, d, step))
        return sum((each.look_up(each.table(weights)) for each in parts), np.zeros((m, m)))

    def look_up(self, table: Floats) -> Floats:
        """Interpolate a table, or its product with a vector, and sum over the variables."""
        if table.ndim == 2:
            return np.asarray(self._interpolation @ table)
        below, above = table.take(self._rows), table.take(self._rows + self._rows.shape[1])
        return np.asarray(below.sum(1) + np.vecdot(above - below, self._share))

    def gradient(self, table: Floats, weights: Floats) -> Floats:
        """Return the gradient of each row of `weights * look_up(table)`, summed: (m, d)."""
        at_knots, designs = weights @ table.T, np.arange(len(weights))[:, None]
        above = self._rows + self._rows.shape[1]
        return np.asarray((_KNOTS - 1) * (at_knots[designs, above] - at_knots[designs, self._rows]))

    def variance(self, weights: Floats) -> Floats:
        """Return the terms between each design and itself, which sag between the knots."""
        same, adjacent = weights @ _rough_profiles()[:, :2]
        sags = np.vecdot(self._share, 1 - self._share)
        return np.asarray(same * self._share.shape[1] - 2 * (same - adjacent) * sags)

    def variance_gradient(self, weights: Floats) -> Floats:
        same, adjacent = weights @ _rough_profiles()[:, :2]
        return np.asarray(2 * (same - adjacent) * (_KNOTS - 1) * (2 * self._share - 1))


class Inputs:
    """Designs, prepared once for every kernel with the same prior and frame."""

    def __init__(self, prior: Prior, frame: Frame, features: Floats) -> None:
        self.prior, self.frame, self.x = prior, frame, frame(features)
        if len(prior.embedding.columns):
            self.x = np.hstack([self.x, features @ prior.embedding.matrix])
        has_rough_terms = prior.structured and len(prior.numeric)
        self.knots = Knots(self.x[:, prior.numeric]) if has_rough_terms else None
        self._bases: dict[float, tuple[Floats, Floats]] = {}

    def __len__(self) -> int:
        return len(self.x)

    def bases(self, power: float) -> tuple[Floats, Floats]:
        """Return the stretched `x`, and the trend's functions of it.

        Those are each input, centred, then the squares of the numbers and descriptors, then the sum
        of the numbers' squares.
        """
        if power not in self._bases:
            stretched = self.frame.stretch(self.x, power)
            centred = np.where(self.prior.is_level, stretched, 2 * stretched - 1)
            squares = 2 * centred[:, self.prior.curved] ** 2 - 1
            bowl = squares[:, : len(self.prior.numeric)].sum(1, keepdims=True)
            trend = np.concatenate([centred, squares, bowl], 1)
            self._bases = {power: (stretched, trend)}
        return self._bases[power]


class Kernel:
    """A kernel with its hyperparameters set.

    The one-variable terms are left to `Knots`, since their tables are worth keeping.
    """

    def __init__(self, prior: Prior, hyperparameters: Floats) -> None:
        self.prior, self.scales = prior, prior.scales(hyperparameters)
        self.noise = float(self.scales.noise[0]) + prior.least_noise
        self._power = float(self.scales.power[0]) if prior.structured else 1.0
        self._trend = np.concatenate([self.scales.linear, self.scales.square, self.scales.bowl])

    def points(self, inputs: Inputs) -> Points:
        if not self.prior.structured:
            return Points(inputs.x * self.scales.distance, inputs.x[:, :0], inputs.x[:, :0])
        stretched, trend = inputs.bases(self._power)
        centred = trend[:, : stretched.shape[1]]
        return Points(
            stretched * self.scales.distance, trend * self._trend, centred * self.scales.pairs
        )

    def covariance(self, a: Points, b: Points, correlation: Floats | None = None) -> Floats:
        """Return all but the one-variable terms: (m, n). The Matérn's part may be passed in."""
        if correlation is None:
            correlation = matern(a.scaled, b.scaled)[0]
        matrix = correlation * self.scales.variance[0]
        matrix += _OFFSET_VARIANCE
        if self.prior.structured:
            matrix += a.trend @ b.trend.T
            products = a.pairs @ b.pairs.T
            matrix += np.square(products, out=products)
        return np.asarray(matrix)

    def variance(self, a: Points) -> Floats:
        """Return the diagonal of `covariance(a, a)`."""
        trend, pairs = np.vecdot(a.trend, a.trend), np.vecdot(a.pairs, a.pairs)
        return np.asarray(self.scales.variance[0] + _OFFSET_VARIANCE + trend + pairs**2)

    def pull(self, a: Points, b: Points, weights: Floats, slope: Floats | None = None) -> Points:
        """Return the derivatives of `(weights * covariance(a, b)).sum()` by the parts of `a`."""
        pull = weights * (matern(a.scaled, b.scaled)[1] if slope is None else slope)
        towards = pull @ b.scaled - pull.sum(1, keepdims=True) * a.scaled
        by_pairs = 2 * (weights * (a.pairs @ b.pairs.T)) @ b.pairs
        return Points(5 / 3 * self.scales.variance[0] * towards, weights @ b.trend, by_pairs)

    def pull_variance(self, a: Points, weights: Floats) -> Points:
        """Return the derivatives of `weights @ variance(a)` by the parts of `a`."""
        by_pairs = 4 * (a.pairs**2).sum(1, keepdims=True) * a.pairs
        column = weights[:, None]
        return Points(np.zeros_like(a.scaled), 2 * column * a.trend, column * by_pairs)

    def by_features(self, inputs: Inputs, pull: Points) -> Floats:
        """Carry derivatives by the parts of some points to their features."""
        by_x = self._by_stretched(inputs, pull) * inputs.frame.slopes(inputs.x, self._power)[0]
        by_own, by_descriptors = np.split(by_x, [len(inputs.frame.extent)], axis=1)
        return by_own / inputs.frame.extent + by_descriptors @ self.prior.embedding.matrix.T

    def by_scales(self, inputs: Inputs, points: Points, pull: Points) -> Scales:
        """Carry derivatives by the parts of some points to the logarithms of the scales."""
        by, d = self.prior.zeros(), inputs.x.shape[1]
        scaled, trend, pairs = (
            np.einsum("ij,ij->j", *each) for each in zip(points, pull, strict=True)
        )
        by.distance[:], by.pairs[:] = scaled, pairs
        by.linear[:], by.square[:], by.bowl[:] = trend[:d], trend[d:-1], trend[-1:]
        if len(inputs.frame.amounts):
            slopes = inputs.frame.slopes(inputs.x, self._power)[1]
            by.power[:] = np.vdot(self._by_stretched(inputs, pull), slopes)
        return by

    def _by_stretched(self, inputs: Inputs, pull: Points) -> Floats:
        scales, curved, d = self.scales, self.prior.curved, inputs.x.shape[1]
        gradient = pull.scaled * scales.distance
        if not self.prior.structured:
            return gradient
        by_trend = pull.trend * self._trend
        by_centred = by_trend[:, :d] + pull.pairs * scales.pairs
        by_squares = by_trend[:, d:-1] + by_trend[:, -1:] * ~self.prior.is_level[curved]
        by_centred[:, curved] += 4 * inputs.bases(self._power)[1][:, curved] * by_squares
        return gradient + np.where(self.prior.is_level, 1, 2) * by_centred
