"""GP regression whose hyperparameters carry over from one fit to the next."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from distopt.arrays import Floats, Ints
from distopt.surrogate.evidence import Evidence, power_at
from distopt.surrogate.frame import Frame
from distopt.surrogate.kernel import Inputs, Kernel
from distopt.surrogate.model import Observations
from distopt.surrogate.posterior import Posterior
from distopt.surrogate.prior import Prior
from distopt.surrogate.warp import Warp

TUNED_ON = 400
"""Hyperparameters are fitted on at most this many designs; predictions use all of them."""
_WARM_STEPS, _COLD_STEPS = 12, 30
_RESTART_GROWTH = 1.5
_SAMPLES_APART = 5
_ROWS_A_SAMPLE = 45
"""Past this many results, the samples of the hyperparameters get fewer in proportion."""
_FEWEST_SAMPLES = 3
"""Fewer would add more chance than they average out."""
_CELLS, _FEWEST_ROWS = 2**15, 128
"""Entries of a cross-covariance made at once: few enough to stay in the processor's cache."""


@dataclass(frozen=True)
class GpFit:
    """One posterior for each sample of the hyperparameters, and the warp that they share."""

    members: tuple[Posterior, ...]
    frame: Frame
    warp: Warp

    def inputs(self, features: Floats) -> Inputs:
        return Inputs(self.members[0].kernel.prior, self.frame, features)

    def _of_each(self, compute: Callable[[Posterior, Inputs], Floats], features: Floats) -> Floats:
        """Return what each member computes: (members, ..., designs)."""
        rows = max(_CELLS // len(self.members[0].z), _FEWEST_ROWS)
        parts = (self.inputs(features[at : at + rows]) for at in range(0, len(features) or 1, rows))
        return np.concatenate(
            [[compute(each, part) for each in self.members] for part in parts], -1
        )

    @property
    def fitted(self) -> Floats:
        """The mean at the designs that were fitted."""
        return np.asarray(np.array([member.fitted for member in self.members]).mean(0))

    def mean(self, features: Floats) -> Floats:
        return np.asarray(self._of_each(Posterior.mean, features).mean(0))

    def moments(self, features: Floats) -> Floats:
        """Return the members' average mean and variance, without noise: (m, d) -> (2, m)."""
        return np.asarray(self._of_each(Posterior.moments, features).mean(0))

    def gradient(self, features: Floats, by_mean: Floats, by_variance: Floats) -> Floats:
        """Return the gradient of by_mean × mean + by_variance × variance at each design."""
        inputs = self.inputs(features)
        return np.asarray(
            np.mean([each.gradient(inputs, by_mean, by_variance) for each in self.members], 0)
        )

    def with_pending(self, features: Floats) -> "GpFit":
        inputs = self.inputs(features)
        return replace(self, members=tuple(each.with_pending(inputs) for each in self.members))

    def measurement(self, features: Floats) -> Floats:
        """Return the mean and variance of a new measurement: (m, d) -> (2, m)."""
        moments = self._of_each(Posterior.moments, features)
        moments[:, 1] += [[member.noise] for member in self.members]
        return _mixed(moments)

    def held_out(self, groups: Ints) -> Floats:
        """Return the error and its variance when each group is predicted from the others."""
        return _mixed(np.array([member.held_out(groups) for member in self.members]))


def _mixed(moments: Floats) -> Floats:
    """The mean and variance of an even mixture."""
    means, variances = np.swapaxes(moments, 0, 1)
    return np.array([means.mean(0), variances.mean(0) + means.var(0)])


def spread_evenly(values: Floats, most: int) -> Ints:
    """Return up to `most` rows at even steps through the values' order, the least first."""
    places = np.linspace(0, len(values) - 1, min(len(values), most)).round().astype(int)
    return np.asarray(np.argsort(values, kind="stable")[places])


class Regression:
    """Holds the most probable hyperparameters and, if asked to, samples around them."""

    def __init__(
        self, prior: Prior, warps: bool, from_zero: bool = False, samples: int = 0
    ) -> None:
        self._most_samples = samples
        self._prior, self._warps, self._from_zero = prior, warps, from_zero
        self.reset()

    def reset(self) -> None:
        """Return to the prior's medians."""
        self._theta = np.zeros(self._prior.size + 1)
        self._samples = self._theta[None, :-1]
        self._last: tuple[Floats, GpFit] | None = None
        """The last fit under the present hyperparameters, and its designs."""
        self._restarted_at = 0

    def tune(self, data: Observations, rng: np.random.Generator | None = None) -> float:
        """Fit the hyperparameters; return their log posterior density, for each design.

        With `rng`, and while the results are few, later fits average over samples of them.

        Raises:
            FloatingPointError: The fit failed, and the hyperparameters are unchanged.
        """
        features, values = data.x, data.y
        if np.ptp(values) == 0:
            return math.inf
        rows = spread_evenly(values, TUNED_ON)
        frame = Frame.around(features, self._prior.is_amount)
        inputs, warp = Inputs(self._prior, frame, features[rows]), Warp.of(values, self._from_zero)
        evidence = Evidence(inputs, values[rows], warp)
        starts = [(self._theta, _WARM_STEPS)] if self._restarted_at else []
        if len(values) > _RESTART_GROWTH * self._restarted_at:
            starts.append((np.zeros_like(self._theta), _COLD_STEPS))
            self._restarted_at = len(values)
        found = [evidence.maximise(start, steps, self._warps) for start, steps in starts]
        theta, density = max(found, key=lambda each: each[1])
        self._samples = theta[None, :-1]
        samples = min(self._most_samples, self._most_samples * _ROWS_A_SAMPLE // len(values))
        if rng and samples >= _FEWEST_SAMPLES:
            self._samples = evidence.sample(theta, samples, _SAMPLES_APART, rng)
        self._theta, self._last = theta, None
        return density / len(rows)

    def condition(self, data: Observations) -> GpFit:
        """Return the posteriors under the present hyperparameters.

        If designs were only appended since the last time, its factors are extended.
        """
        features, values = data.x, data.y
        warp = Warp.of(values, self._from_zero).bent(values, power_at(self._theta))
        z, (known, last) = warp(values), self._last or (features, None)
        if last and len(known) < len(z) and np.array_equal(known, features[: len(known)]):
            frame, inputs = last.frame, last.inputs(features[len(known) :])
            members = [each.with_results(inputs, z) for each in last.members]
        else:
            frame = Frame.around(features, self._prior.is_amount)
            inputs = Inputs(self._prior, frame, features)
            members = [Posterior(Kernel(self._prior, each), inputs, z) for each in self._samples]
        self._last = features, GpFit(tuple(members), frame, warp)
        return self._last[1]
