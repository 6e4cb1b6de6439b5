"""GP regression whose hyperparameters carry over from one fit to the next."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from distopt.arrays import Floats, Ints
from distopt.surrogate.evidence import Evidence, power_at
from distopt.surrogate.frame import Frame
from distopt.surrogate.kernel import Inputs, Kernel
from distopt.surrogate.model import Fit, Model, Observations
from distopt.surrogate.noise import Noise
from distopt.surrogate.posterior import Posterior
from distopt.surrogate.prior import Prior
from distopt.surrogate.warp import Warp

TUNED_ON = 400
"""Hyperparameters are fitted on at most this many designs; predictions use all of them."""
_WARM_STEPS, _COLD_STEPS = 12, 30
_RESTART_GROWTH = 1.5
_SAMPLES_APART = 5
_FEW_CENSORED = 0.1
"""The stand-ins for bounds depend on the hyperparameters. With more than this share of them, both
are fitted a second time."""
_SHARES = (1.0, 0.02)
"""Where only some errors are known, those results have one of these shares of the learned noise:
their errors either come on top of a scatter that all have, or take its place."""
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
    slack: Floats | float = 0.0
    """What each censored row's stand-in adds to its variance."""
    usual: float = 0.0
    """The known variance that a new measurement will have, if every one so far had its own."""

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
        moments[:, 1] += [[member.noise + self.usual] for member in self.members]
        return _mixed(moments)

    def held_out(self, groups: Ints) -> Floats:
        """Return the mean and variance of each measurement, predicted from the other groups."""
        errors, variances = _mixed(np.array([member.held_out(groups) for member in self.members]))
        return np.array([self.members[0].z - errors, np.maximum(variances - self.slack, 1e-12)])


def _mixed(moments: Floats) -> Floats:
    """The mean and variance of an even mixture."""
    means, variances = np.swapaxes(moments, 0, 1)
    return np.array([means.mean(0), variances.mean(0) + means.var(0)])


def spread_evenly(values: Floats, most: int) -> Ints:
    """Return up to `most` rows at even steps through the values' order, the least first."""
    places = np.linspace(0, len(values) - 1, min(len(values), most)).round().astype(int)
    return np.asarray(np.argsort(values, kind="stable")[places])


class Regression:
    """The built-in `Model`: the most probable hyperparameters and, if asked, samples around them.

    Args:
        prior: The kernel.
        warps: Whether to learn a Box-Cox power.
        from_zero: Whether positive values may have the warp's origin at 0.
        samples: The most samples of the hyperparameters to average over.
        tuned_on: The most results that the hyperparameters are fitted on.
    """

    def __init__(
        self,
        prior: Prior,
        warps: bool,
        from_zero: bool = False,
        samples: int = 0,
        tuned_on: int = TUNED_ON,
    ) -> None:
        self._prior, self._warps, self._from_zero = prior, warps, from_zero
        self._most_samples, self._tuned_on = samples, tuned_on
        self.reset()

    def reset(self) -> None:
        """Return to the prior's medians."""
        self._theta = np.zeros(self._prior.size + 1)
        self._samples = self._theta[None, :-1]
        self._share = 1.0
        self._last: tuple[Floats, GpFit] | None = None
        """The last fit to plain data under the present hyperparameters, and its designs."""
        self._restarted_at = 0

    def tune(self, data: Observations, rng: np.random.Generator | None = None) -> float:
        """Fit the hyperparameters; return their log posterior density, for each design.

        With `rng`, and while the results are few, later fits average over samples of them.

        Raises:
            FloatingPointError: The fit failed, and the hyperparameters are unchanged.
        """
        if np.ptp(data.y) == 0:
            return math.inf
        some, warp = data[spread_evenly(data.y, self._tuned_on)], Warp.of(data.y, self._from_zero)
        inputs = Inputs(self._prior, Frame.around(data.x, self._prior.is_amount), some.x)

        def climb(start: Floats, steps: int, noise: Noise | None) -> tuple[Floats, float]:
            return Evidence(inputs, some.y, warp, noise).maximise(start, steps, self._warps)

        def noise_at(theta: Floats, share: float) -> Noise | None:
            return _noise(theta, share, inputs, some, warp.bent(some.y, power_at(theta)))

        starts = [(self._theta, _WARM_STEPS)] if self._restarted_at else []
        if len(data) > _RESTART_GROWTH * self._restarted_at:
            starts.append((np.zeros_like(self._theta), _COLD_STEPS))
            self._restarted_at = len(data)
        share, noise = self._share, noise_at(self._theta, self._share)
        theta, density = max((climb(*start, noise) for start in starts), key=lambda each: each[1])
        if some.censored.mean() > _FEW_CENSORED:
            noise = noise_at(theta, share)
            theta, density = climb(theta, _WARM_STEPS, noise)
        known = ~np.isnan(some.sd)
        if noise and known.any() and not known.all():
            other = _SHARES[1 - _SHARES.index(share)]
            found = climb(theta, _WARM_STEPS, noise.with_share(known, other))
            if found[1] > density:
                (theta, density), share = found, other
        samples = theta[None, :-1]
        count = min(self._most_samples, self._most_samples * _ROWS_A_SAMPLE // len(data))
        if rng and count >= _FEWEST_SAMPLES:
            evidence = Evidence(inputs, some.y, warp, noise_at(theta, share))
            samples = evidence.sample(theta, count, _SAMPLES_APART, rng)
        self._theta, self._samples, self._share, self._last = theta, samples, share, None
        return density / len(some)

    def condition(self, data: Observations) -> GpFit:
        """Return the posteriors under the present hyperparameters.

        If plain results were only appended since the last time, its factors are extended.
        """
        warp = Warp.of(data.y, self._from_zero).bent(data.y, power_at(self._theta))
        z, (known, last) = warp(data.y), self._last or (data.x, None)
        appended = len(known) < len(z) and np.array_equal(known, data.x[: len(known)])
        if last and appended and data.is_plain:
            inputs = last.inputs(data.x[len(known) :])
            members = tuple(each.with_results(inputs, z) for each in last.members)
            fit = GpFit(members, last.frame, warp)
        else:
            fit = self._condition_anew(data, warp)
        self._last = (data.x, fit) if data.is_plain else None
        return fit

    def _condition_anew(self, data: Observations, warp: Warp) -> GpFit:
        frame = Frame.around(data.x, self._prior.is_amount)
        inputs, z = Inputs(self._prior, frame, data.x), warp(data.y)
        kernels = [Kernel(self._prior, each) for each in self._samples]
        if (noise := _noise(self._theta, self._share, inputs, data, warp)) is None:
            return GpFit(tuple(Posterior(each, inputs, z) for each in kernels), frame, warp)
        slopes = warp.slope(data.y)
        members = tuple(
            Posterior(each, inputs, z + noise.shift, noise.variances(each.noise, slopes))
            for each in kernels
        )
        errors = (data.sd * slopes)[~noise.censored]
        usual = float(np.nan_to_num(np.median(errors))) ** 2 if len(errors) else 0.0
        return GpFit(members, frame, warp, noise.slack, usual)


def _noise(
    theta: Floats, share: float, inputs: Inputs, data: Observations, warp: Warp
) -> Noise | None:
    """The data's errors, and the stand-ins for its bounds under these hyperparameters."""
    if data.is_plain:
        return None
    noise = Noise.of(data).with_share(~np.isnan(data.sd), share)
    if not noise.censored.any():
        return noise
    kernel, rows = Kernel(inputs.prior, theta[:-1]), np.flatnonzero(noise.censored)
    variances = noise.variances(kernel.noise, warp.slope(data.y))
    errors, covariance = Posterior(kernel, inputs, warp(data.y), variances).without(rows)
    return noise.with_sites(-errors, covariance, data.censored[rows])


class Imputing:
    """Hands a `Model` that knows no bounds the built-in GP's stand-ins for them, with errors."""

    def __init__(self, model: Model, prior: Prior) -> None:
        self._model, self._judge = model, Regression(prior, warps=False)

    def reset(self) -> None:
        self._model.reset()
        self._judge.reset()

    def tune(self, data: Observations, rng: np.random.Generator) -> object:
        if data.censored.any():
            self._judge.tune(data)
        return self._model.tune(self._imputed(data), rng)

    def condition(self, data: Observations) -> Fit:
        return self._model.condition(self._imputed(data))

    def _imputed(self, data: Observations) -> Observations:
        if not data.censored.any():
            return data
        fit = self._judge.condition(data)
        sd = np.hypot(np.nan_to_num(data.sd), np.sqrt(fit.slack) * fit.warp.spread)
        return Observations(
            data.x,
            np.where(data.censored, fit.warp.inverse(fit.members[0].z), data.y),
            np.where(data.censored, sd, data.sd),
            np.zeros_like(data.censored),
        )
