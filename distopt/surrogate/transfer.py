"""Uses related results as a trend: outcome = Σ weight × source's prediction + a residual.

Each source is fitted alone, on its own scale. `relate` weighs the evidence that the study's own
results follow the sources, run against them, or have nothing to do with them. The residual is left
to the study's own model, whichever that is.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import helmert
from scipy.spatial import KDTree
from scipy.special import logit, logsumexp, softmax

from distopt.arrays import Floats, Ints
from distopt.surrogate.frame import Frame
from distopt.surrogate.kernel import Inputs, Kernel
from distopt.surrogate.model import Fit, Observations
from distopt.surrogate.posterior import prior_covariance
from distopt.surrogate.prior import Prior
from distopt.surrogate.regression import GpFit, spread_evenly
from distopt.surrogate.warp import Warp

_WEIGHED_ON, _REFERENCE = 200, 48
"""The most results that are compared with a source, and the designs that stand for a source."""
_SIGNIFICANT = 2.8
"""A source has a pattern if its held-out predictions correlate with it by so many standard errors.
Its hyperparameters have seen those results, so chance alone gives more than the usual 2."""
_LEAST_UNSEEN = 0.1
_MOST_PENDING = 300

# The hypotheses form a grid of the correlation, the spread and the noise.
_FISHER = np.linspace(-5, 5, 51)[:, None]
"""The inverse hyperbolic tangent of the correlation between trend and outcome, over the space."""
_LOG_SPREADS = np.linspace(-7, 2, 200)
"""The spread of the study's own results, over that of the outcome in the whole space."""
_SPREAD_PRIOR = (math.log(0.6), 1.0)
"""A search's results vary less than random ones do. The mean and sd of the logarithm."""
_SAME_UNITS_SD, _SAME_UNITS = 0.35, 0.9
"""How far the logarithm of a cheaper fidelity's scale is from the real one's, and how surely."""
_OFFSET_SD, _ANY_OFFSET = 0.3, 0.2
"""The usual offset between two fidelities in standard deviations, and the weight of all others."""
_NOISES = np.array([0.002, 0.03, 0.3, 3.0])[:, None]
"""The residual's noise, as a share of its smooth part."""


@dataclass(frozen=True)
class Expectation:
    """What is believed of a source before any result of the study's own."""

    related: float
    """The chance that it has anything to do with the outcome."""
    correlation: float
    """The median if so, for a source that is known everywhere."""
    reversed: float
    """The chance, if so, that it runs the wrong way."""


_PATTERNED = Expectation(related=0.85, correlation=0.85, reversed=0.2)
_PATTERNLESS = Expectation(related=0.05, correlation=0.85, reversed=0.2)
_FIDELITY = Expectation(related=0.85, correlation=0.95, reversed=0.02)
_FISHER_SD = 0.7


class Lookup:
    """A cheaper fidelity's standardised measurements, read at the nearest measured design."""

    def __init__(self, data: Observations) -> None:
        self.warp = Warp.of(data.y)
        self._tree, self.fitted = KDTree(data.x), self.warp(data.y)

    def mean(self, features: Floats) -> Floats:
        return np.asarray(self.fitted[self._tree.query(features)[1]])

    def gradient(self, features: Floats, by_mean: Floats, by_variance: Floats) -> Floats:
        return np.zeros_like(features)


@dataclass(frozen=True)
class Trend:
    """What one source says about one outcome, with smaller better."""

    fit: GpFit | Lookup
    log: bool
    """Whether the fit is to logarithms."""
    designs: Floats
    """The source's designs, from its best to its worst."""
    expectation: Expectation
    uncertainty: float = 0.0
    """The fit's mean variance at a design that it has not seen."""

    @classmethod
    def fitted(cls, fit: GpFit, log: bool, features: Floats) -> "Trend":
        """Return the trend of a GP that was fitted at these designs."""
        designs, groups = np.unique(features, axis=0, return_inverse=True)
        mean, variance = fit.held_out(groups.ravel())
        patterned = correlation(mean, fit.members[0].z) * len(designs) ** 0.5 > _SIGNIFICANT
        return cls(
            fit,
            log,
            features[fit.fitted.argsort()],
            _PATTERNED if patterned else _PATTERNLESS,
            float(variance.mean()) - fit.members[0].noise,
        )

    @classmethod
    def measured(cls, data: Observations) -> "Trend":
        """Return the trend of a cheaper fidelity, for use at the designs that it has measured."""
        return cls(Lookup(data), False, data.x[data.y.argsort()], _FIDELITY)

    @property
    def sd(self) -> float:
        """The spread of the predictions: below 1 as far as the source is noisy."""
        return float(self.fit.fitted.std())

    @property
    def is_promising(self) -> bool:
        """Whether it deserves to be followed until results say otherwise."""
        return self.expectation.related > 0.5


def predictions(trends: list[Trend], features: Floats) -> Floats:
    """Return each source's prediction: (m, d) -> (m, sources)."""
    return np.column_stack([each.fit.mean(features) for each in trends])


def correlation(a: Floats, b: Floats) -> float:
    """Return Pearson's correlation, or 0 if either side does not vary."""
    if len(a) < 2 or (scale := a.std() * b.std()) == 0:
        return 0.0
    return float(np.mean((a - a.mean()) * (b - b.mean())) / scale)


@dataclass(frozen=True)
class Relation:
    """How the study's standardised results follow the sources; an entry for each source."""

    chance: float
    """That they follow any of them."""
    weights: Floats
    covariance: Floats
    """Of the weights."""
    support: Floats
    """The logarithm of the Bayes factor for each source on its own, against none."""
    alone: Floats
    """The weight that each would have on its own."""

    @property
    def holds(self) -> bool:
        """Whether the sources are more likely to be of use than not. If not, they are ignored."""
        return self.chance > 0.5


def relate(
    prior: Prior, trends: list[Trend], features: Floats, values: Floats, warp: Warp
) -> Relation:
    """Average over each source alone, their sum, and none, by the evidence of the results.

    Under each hypothesis z = constant + (r × trend + √(1 − r²) × residual) / spread, where the
    residual is a GP with the prior's median hyperparameters. z is `warp(values)`.
    """
    z = warp(values)
    rows = spread_evenly(z, _WEIGHED_ON)
    reference = np.vstack([each.designs for each in trends])
    reference = reference[:: 1 + len(reference) // _REFERENCE]
    both = np.vstack([features[rows], reference])
    kernel = Kernel(prior, np.zeros(prior.size))
    matrix = prior_covariance(kernel, Inputs(prior, Frame.around(both, prior.is_amount), both))
    among_reference = matrix[len(rows) :, len(rows) :]
    matrix /= max(among_reference.diagonal().mean() - among_reference.mean(), 1e-3)
    contrasts = helmert(len(rows))  # They remove the constant.
    eigenvalues, vectors = np.linalg.eigh(
        contrasts @ matrix[: len(rows), : len(rows)] @ contrasts.T
    )
    rotation, variances = vectors.T @ contrasts, np.maximum(eigenvalues, 0) + _NOISES
    own, at_reference = np.split(predictions(trends, both), [len(rows)])

    def weigh(direction: Floats, trend: Trend) -> tuple[float, float, float]:
        series, scale = (rotation @ z[rows], rotation @ own @ direction), trend.fit.warp
        if not isinstance(trend.fit, Lookup):
            return _weigh(*series, variances, trend, None)
        factor, mean, square = _weigh(*series, variances, trend, warp.spread / scale.spread)
        return factor + level_evidence(scale(values[rows]), own @ direction), mean, square

    directions = np.diag([1 / each.sd for each in trends])
    found = [weigh(*each) for each in zip(directions, trends, strict=True)]
    support, alone, _ = np.transpose(found)
    odds = logit([each.expectation.related for each in trends])
    summed = (np.sign(alone) * (odds + support > 0)) @ directions
    if np.count_nonzero(summed) > 1 and (size := (at_reference @ summed).std()) > 0:
        leader = int(odds.argmax())
        directions = np.vstack([directions, summed / size])
        found.append(weigh(directions[-1], trends[leader]))
        odds = np.append(odds, odds[leader])
    factors, means, squares = np.transpose(found)
    shares = softmax(np.append(odds + factors, 0))[:-1]
    weights = (shares * means) @ directions
    covariance = (directions.T * shares * squares) @ directions - np.outer(weights, weights)
    return Relation(float(shares.sum()), weights, covariance, support, alone)


def level_evidence(real: Floats, cheap: Floats) -> float:
    """Return the log Bayes factor for a relation that the mere level of some results gives.

    Both are standardised by all results of the cheap fidelity. If that is of no use, its best
    designs turn out average. The two may differ by an offset, so this never counts for much.
    """
    sd = math.hypot(_OFFSET_SD, len(real) ** -0.5)
    related, unrelated = (
        float(_density(each.mean(), 0, sd)) + _ANY_OFFSET for each in (real - cheap, real)
    )
    return math.log(related / unrelated)


def _weigh(
    z: Floats, m: Floats, variances: Floats, trend: Trend, same_units: float | None
) -> tuple[float, float, float]:
    """The log Bayes factor for a relation, and the mean and mean square of the weight on `m`.

    Both series are in the residual's eigenbasis, where it has `variances` for each noise.
    `same_units` is the spread that `z` would have if the source were in the outcome's units.
    """
    expected, r = trend.expectation, np.tanh(_FISHER)
    centre = math.atanh(expected.correlation * min(trend.sd, 1))
    by_r = (1 - expected.reversed) * _density(_FISHER, centre, _FISHER_SD)
    by_r += expected.reversed * _density(_FISHER, -centre, _FISHER_SD)
    by_spread = _density(_LOG_SPREADS, *_SPREAD_PRIOR)
    if same_units:
        alike = _density(_LOG_SPREADS, math.log(same_units), _SAME_UNITS_SD)
        by_spread = _SAME_UNITS * alike + (1 - _SAME_UNITS) * by_spread
    weight = r * np.exp(-_LOG_SPREADS)
    residual = (1 - r**2) * np.exp(-2 * _LOG_SPREADS) / (1 + _NOISES[:, None])
    zz, zm, mm, log_det = (
        each.sum(1)[:, None, None]
        for each in (z * z / variances, z * m / variances, m * m / variances, np.log(variances))
    )
    misfit = (zz - 2 * weight * zm + weight**2 * mm) / residual
    log_joint = np.log(by_spread) - (misfit + len(z) * np.log(residual) + log_det) / 2
    unrelated = logsumexp(log_joint[:, len(r) // 2])
    log_joint += np.log(by_r / by_r.sum())
    posterior = softmax(log_joint).sum(0)
    return (
        float(logsumexp(log_joint) - unrelated),
        float(np.vdot(posterior, weight)),
        float(np.vdot(posterior, weight**2)),
    )


def _density(x: Floats, mean: float, sd: float) -> Floats:
    return np.exp(-(((x - mean) / sd) ** 2) / 2) / sd


@dataclass(frozen=True)
class TransferFit:
    """The sources' weighted predictions, plus `offset` + `scale` × the fit to what they leave."""

    warp: Warp
    trends: list[Trend]
    weights: Floats
    covariance: Floats
    """Of the weights."""
    told: Floats
    """Each source's prediction at the observations: (n, sources)."""
    residual: Fit
    offset: float
    scale: float
    unseen: tuple[tuple[float, GpFit], ...] = ()
    """Sources whose variance adds to the residual's, each with its factor."""

    def with_source_variance(self, features: Floats) -> "TransferFit":
        """Count in as much of the sources' uncertainty as the residual at these designs hides.

        Where a study repeats a source's designs, its residual shows nothing of that source's
        errors elsewhere.
        """
        designs, unseen = np.unique(features, axis=0), []
        designs = designs[:: 1 + len(designs) // _MOST_PENDING]
        for weight, trend in zip(self.weights, self.trends, strict=True):
            if isinstance(trend.fit, GpFit) and trend.uncertainty > 0:
                hidden = 1 - trend.fit.moments(designs)[1].mean() / trend.uncertainty
                if hidden > _LEAST_UNSEEN:
                    unseen.append((hidden * weight**2, trend.fit.with_pending(designs)))
        return replace(self, unseen=tuple(unseen))

    def _added(self, sources: Floats, residual: Floats) -> Floats:
        return sources @ self.weights + self.offset + self.scale * residual

    @property
    def fitted(self) -> Floats:
        return self._added(self.told, self.residual.fitted[: len(self.told)])

    def mean(self, features: Floats) -> Floats:
        return self._added(predictions(self.trends, features), self.residual.mean(features))

    def _moments(self, features: Floats, sources: Floats, residual: Floats) -> Floats:
        hidden = sum(factor * fit.moments(features)[1] for factor, fit in self.unseen)
        return np.array([self._added(sources, residual[0]), self.scale**2 * residual[1] + hidden])

    def moments(self, features: Floats) -> Floats:
        return self._moments(
            features, predictions(self.trends, features), self.residual.moments(features)
        )

    def measurement(self, features: Floats) -> Floats:
        """Return the moments of a new measurement, with the doubt about the weights."""
        sources = predictions(self.trends, features)
        moments = self._moments(features, sources, self.residual.measurement(features))
        if len(self.told):
            leverage = sources - self.told.mean(0)
            moments[1] += np.vecdot(leverage @ self.covariance, leverage)
        return moments

    def held_out(self, groups: Ints) -> Floats:
        """Return what `GpFit.held_out` does, which the residual must be. The weights stay."""
        assert isinstance(self.residual, GpFit)
        mean, variance = self.residual.held_out(groups)
        return np.array([self._added(self.told, mean), self.scale**2 * variance])

    def gradient(self, features: Floats, by_mean: Floats, by_variance: Floats) -> Floats:
        zeros = np.zeros_like(by_mean)
        total = self.residual.gradient(features, self.scale * by_mean, self.scale**2 * by_variance)
        for weight, trend in zip(self.weights, self.trends, strict=True):
            total = total + trend.fit.gradient(features, weight * by_mean, zeros)
        for factor, fit in self.unseen:
            total = total + fit.gradient(features, zeros, factor * by_variance)
        return total

    def with_pending(self, features: Floats) -> "TransferFit":
        unseen = tuple((factor, fit.with_pending(features)) for factor, fit in self.unseen)
        return replace(self, residual=self.residual.with_pending(features), unseen=unseen)
