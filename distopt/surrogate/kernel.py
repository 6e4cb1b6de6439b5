"""The covariance between designs, and its derivatives by the designs and by the scales.

    k(a, b) = 1 + variance × Matérn(|scaled a − scaled b|)
                + trend(a) · trend(b) + (pairs(a) · pairs(b))² + Σ rough(a_j, b_j)

The plain kernels end with the first line.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from distopt.arrays import Floats, Ints
from distopt.surrogate.frame import Frame
from distopt.surrogate.prior import ROUGH_LENGTHS, Prior, Scales

_OFFSET_VARIANCE = 1.0
"""Of the unknown constant mean."""
_KNOTS = 101
_FARTHEST = 60.0
"""The exponentials of greater distances would be subnormal, and slow all that follows."""


class Points(NamedTuple):
    """Designs as each term of the kernel sees them, a row a design."""

    x: Floats
    scaled: Floats
    trend: Floats
    pairs: Floats


def matern(a: Floats, b: Floats) -> tuple[Floats, Floats]:
    """Return the Matérn 5/2 correlation, (m, d), (n, d) -> (m, n), and its slope.

    With r = √5 |a − b| they are (1 + r + r²/3) exp(−r) and (1 + r) exp(−r). The gradient of the
    correlation by a is −5/3 × slope × (a − b).
    """
    squares = a @ (-10 * b.T)
    squares += 5 * np.einsum("ij,ij->i", a, a)[:, None]
    squares += 5 * np.einsum("ij,ij->i", b, b)
    np.clip(squares, 0, _FARTHEST**2, out=squares)
    slope = np.sqrt(squares)
    decay = np.exp(-slope)
    slope += 1
    slope *= decay
    squares *= decay
    squares /= 3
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
        position = x.clip(0, 1) * (_KNOTS - 1)
        self._below: Ints = np.minimum(position.astype(np.int64), _KNOTS - 2)
        self._share = position - self._below
        self._rows = self._below * x.shape[1] + np.arange(x.shape[1])

    def table(self, weights: Floats) -> Floats:
        """Return the weighted terms between each knot of each variable and these designs."""
        profile = (weights @ _rough_profiles()).reshape(_KNOTS, _KNOTS)
        table = np.diff(profile).take(self._below.T, axis=1)
        table *= self._share.T
        table += profile.take(self._below.T, axis=1)
        return table.reshape(-1, len(self._below))

    def look_up(self, table: Floats) -> Floats:
        """Interpolate a table, or its product with a vector, and sum over the variables."""
        m, d = self._rows.shape
        shares = np.hstack([1 - self._share, self._share]).ravel()
        rows = np.hstack([self._rows, self._rows + d]).ravel()
        return csr_array((shares, rows, 2 * d * np.arange(m + 1)), (m, len(table))) @ table

    def gradient(self, table: Floats, weights: Floats) -> Floats:
        """Return the gradient of each row of `weights * look_up(table)`, summed: (m, d)."""
        at_knots, designs = weights @ table.T, np.arange(len(weights))[:, None]
        above = self._rows + self._rows.shape[1]
        return (_KNOTS - 1) * (at_knots[designs, above] - at_knots[designs, self._rows])

    def variance(self, weights: Floats) -> tuple[Floats, Floats]:
        """Return the terms between each design and itself, and their gradient."""
        same, adjacent = weights @ _rough_profiles()[:, :2]
        sag = 2 * (same - adjacent)
        variance = (same - sag * self._share * (1 - self._share)).sum(1)
        return variance, (_KNOTS - 1) * sag * (2 * self._share - 1)


class Kernel:
    """A kernel with its hyperparameters set.

    The one-variable terms are left to `Knots`, since their tables are worth keeping.
    """

    def __init__(
        self, prior: Prior, hyperparameters: Floats, frame: Frame, directions: Floats | None = None
    ) -> None:
        """Distance counts for more along the columns of `directions`."""
        self.prior, self.frame, self.scales = prior, frame, prior.scales(hyperparameters)
        self.noise = float(self.scales.noise[0]) + prior.least_noise
        self._power = float(self.scales.power[0]) if prior.structured else 1.0
        self._directions = None if directions is None else directions * self.scales.turn

    def points(self, features: Floats) -> Points:
        x, scales = self.frame(features), self.scales
        stretched = self.frame.stretch(x, self._power)
        scaled = stretched * scales.distance
        if not self.prior.structured:
            return Points(x, scaled, x[:, :0], x[:, :0])
        if self._directions is not None:
            scaled = np.hstack([scaled, stretched @ self._directions])
        centred = self._centred(stretched)
        squares = 2 * centred[:, self.prior.numeric] ** 2 - 1
        bowl = squares.sum(1, keepdims=True)
        trend = np.hstack([centred * scales.linear, squares * scales.square, bowl * scales.bowl])
        return Points(x, scaled, trend, centred * scales.pairs)

    def knots(self, points: Points) -> Knots | None:
        """Return what the one-variable terms need, if the kernel has any."""
        has_terms = self.prior.structured and len(self.prior.numeric)
        return Knots(points.x[:, self.prior.numeric]) if has_terms else None

    def _centred(self, x: Floats) -> Floats:
        return np.where(self.prior.is_level, x, 2 * x - 1)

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
        return matrix

    def variance(self, a: Points) -> Floats:
        """Return the diagonal of `covariance(a, a)`."""
        trend, pairs = (np.einsum("ij,ij->i", each, each) for each in (a.trend, a.pairs))
        return self.scales.variance[0] + _OFFSET_VARIANCE + trend + pairs**2

    def pull(self, a: Points, b: Points, weights: Floats, slope: Floats | None = None) -> Points:
        """Return the derivatives of `(weights * covariance(a, b)).sum()` by the parts of `a`."""
        pull = weights * (matern(a.scaled, b.scaled)[1] if slope is None else slope)
        towards = pull @ b.scaled - pull.sum(1, keepdims=True) * a.scaled
        by_pairs = 2 * (weights * (a.pairs @ b.pairs.T)) @ b.pairs
        return Points(a.x, 5 / 3 * self.scales.variance[0] * towards, weights @ b.trend, by_pairs)

    def pull_variance(self, a: Points, weights: Floats) -> Points:
        """Return the derivatives of `weights @ variance(a)` by the parts of `a`."""
        by_pairs = 4 * (a.pairs**2).sum(1, keepdims=True) * a.pairs
        column = weights[:, None]
        return Points(a.x, np.zeros_like(a.scaled), 2 * column * a.trend, column * by_pairs)

    def by_features(self, pull: Points) -> Floats:
        """Carry derivatives by the parts of some points to their features."""
        by_x = self._by_stretched(pull) * self.frame.slopes(pull.x, self._power)[0]
        return by_x / self.frame.extent

    def _by_stretched(self, pull: Points) -> Floats:
        scales, numeric, d = self.scales, self.prior.numeric, pull.x.shape[1]
        gradient = pull.scaled[:, :d] * scales.distance
        if not self.prior.structured:
            return gradient
        if self._directions is not None:
            gradient += pull.scaled[:, d:] @ self._directions.T
        centred = self._centred(self.frame.stretch(pull.x, self._power))
        by_centred = pull.trend[:, :d] * scales.linear + pull.pairs * scales.pairs
        by_squares = pull.trend[:, d:-1] * scales.square + pull.trend[:, -1:] * scales.bowl
        by_centred[:, numeric] += 4 * centred[:, numeric] * by_squares
        return gradient + np.where(self.prior.is_level, 1, 2) * by_centred

    def by_scales(self, a: Points, pull: Points) -> Scales:
        """Carry derivatives by the parts of `a` to the logarithms of the scales behind them."""
        by, d = self.prior.zeros(), a.x.shape[1]
        scaled, trend, pairs = (np.einsum("ij,ij->j", a[k], pull[k]) for k in (1, 2, 3))
        by.distance[:], by.turn[:] = scaled[:d], scaled[d:].sum()
        by.linear[:], by.square[:], by.bowl[:], by.pairs[:] = (
            trend[:d],
            trend[d:-1],
            trend[-1:],
            pairs,
        )
        if len(self.frame.amounts):
            by.power[:] = np.vdot(self._by_stretched(pull), self.frame.slopes(a.x, self._power)[1])
        return by
