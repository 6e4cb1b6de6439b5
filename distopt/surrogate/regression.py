"""GP regression whose hyperparameters carry over from one fit to the next."""

import math
from dataclasses import dataclass, replace

import numpy as np

from distopt.arrays import Floats, Ints
from distopt.surrogate.evidence import Evidence, power_at
from distopt.surrogate.frame import Frame
from distopt.surrogate.kernel import Kernel
from distopt.surrogate.posterior import Posterior
from distopt.surrogate.prior import Prior
from distopt.surrogate.warp import Warp

TUNED_ON = 400
"""Hyperparameters are fitted on at most this many designs; predictions use all of them."""
_WARM_STEPS, _COLD_STEPS = 12, 30
_RESTART_GROWTH = 1.5
_BETTER_SHARE, _MOST_SLOPES = 0.6, 100
"""The best designs, at which the directions are measured."""
OPT = {"steps": 6}


@dataclass(frozen=True)
class Fit:
    """One posterior for each sample of the hyperparameters, and the warp that they share."""

    members: tuple[Posterior, ...]
    warp: Warp

    @property
    def fitted(self) -> Floats:
        """The mean at the designs that were fitted."""
        return np.mean([member.fitted for member in self.members], 0)

    def mean(self, features: Floats) -> Floats:
        return np.mean([member.mean(features) for member in self.members], 0)

    def moments(self, features: Floats) -> Floats:
        """Return the members' average mean and variance, without noise: (m, d) -> (2, m)."""
        return np.mean([member.moments(features) for member in self.members], 0)

    def gradient(self, features: Floats, by_mean: Floats, by_variance: Floats) -> Floats:
        """Return the gradient of by_mean × mean + by_variance × variance at each design."""
        return np.mean([each.gradient(features, by_mean, by_variance) for each in self.members], 0)

    def with_pending(self, features: Floats) -> "Fit":
        return replace(self, members=tuple(each.with_pending(features) for each in self.members))

    def measurement(self, features: Floats) -> Floats:
        """Return the mean and variance of a new measurement: (m, d) -> (2, m)."""
        return _mixed(
            [each.moments(features) + np.array([[0], [each.noise]]) for each in self.members]
        )

    def held_out(self, groups: Ints) -> Floats:
        """Return the error and its variance when each group is predicted from the others."""
        return _mixed([member.held_out(groups) for member in self.members])


def _mixed(moments: list[Floats]) -> Floats:
    """The mean and variance of an even mixture."""
    means, variances = np.swapaxes(moments, 0, 1)
    return np.array([means.mean(0), variances.mean(0) + means.var(0)])


def spread_evenly(values: Floats, most: int) -> Ints:
    """Return up to `most` rows at even steps through the values' order, the least first."""
    places = np.linspace(0, len(values) - 1, min(len(values), most)).round().astype(int)
    return np.argsort(values, kind="stable")[places]


class Regression:
    """Holds the most probable hyperparameters and, if asked to, samples around them."""

    def __init__(self, prior: Prior, warps: bool, from_zero: bool = False) -> None:
        self._prior, self._warps, self._from_zero = prior, warps, from_zero
        self.reset()

    def reset(self) -> None:
        """Return to the prior's medians."""
        self._theta = np.zeros(self._prior.size + 1)
        self._samples = self._theta[None]
        self._directions: Floats | None = None
        self._last: Posterior | None = None
        self._restarted_at = 0

    def tune(
        self,
        features: Floats,
        values: Floats,
        samples: int = 1,
        rng: np.random.Generator | None = None,
    ) -> float:
        """Fit the hyperparameters; return their log posterior density, for each design.

        Raises:
            FloatingPointError: The fit failed, and the hyperparameters are unchanged.
        """
        if np.ptp(values) == 0:
            return math.inf
        rows, directions = spread_evenly(values, TUNED_ON), None
        if self._prior.adaptive and self._last:
            better = rows[: math.ceil(_BETTER_SHARE * len(rows))]
            directions = self._last.directions(features[better[:_MOST_SLOPES]])
        frame, warp = (
            Frame.around(features, self._prior.is_amount),
            Warp.of(values, self._from_zero),
        )
        evidence = Evidence(self._prior, frame, features[rows], values[rows], warp, directions)
        starts = [(self._theta, _WARM_STEPS)] if self._restarted_at else []
        if len(values) > _RESTART_GROWTH * self._restarted_at:
            starts.append((np.zeros_like(self._theta), _COLD_STEPS))
            self._restarted_at = len(values)
        found = [evidence.maximise(start, steps, self._warps) for start, steps in starts]
        theta, density = max(found, key=lambda each: each[1])
        drawn = (
            evidence.sample(theta, samples, OPT["steps"], rng)
            if rng and samples > 1
            else theta[None]
        )
        self._theta, self._samples, self._directions = theta, drawn, directions
        return density / len(rows)

    def condition(self, features: Floats, values: Floats) -> Fit:
        """Return the posteriors under the present hyperparameters."""
        frame = Frame.around(features, self._prior.is_amount)
        warp = Warp.of(values, self._from_zero).bent(values, power_at(self._theta))
        kernels = [
            Kernel(self._prior, each[:-1], frame, self._directions) for each in self._samples
        ]
        fit = Fit(tuple(Posterior(kernel, features, warp(values)) for kernel in kernels), warp)
        self._last = fit.members[0]
        return fit
