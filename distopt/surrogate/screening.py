"""Finds the results that the others contradict, such as a mistyped one.

A wrong value hides in a model that was fitted to it. So doubtful results are first set aside, and
judged by a GP that has not seen them. Those that it cannot convict are let back in, and the rest
are judged again. That GP learns a power transform, so that a long tail is no surprise to it.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.distance import cdist

from distopt.arrays import Bools, Floats, Ints
from distopt.surrogate.model import Observations
from distopt.surrogate.prior import Prior
from distopt.surrogate.regression import Regression, spread_evenly
from distopt.surrogate.warp import LARGEST

FEWEST = 6
"""Results of a goal that it takes to doubt one of them."""
_TUNED_ON, _MOST_JUDGES = 150, 1000
"""The most results that the judging GP is tuned on, and conditioned on."""
_JUDGED_CELLS, _FEWEST_JUDGES = 80_000, 400
"""With many features it is conditioned on fewer: results × features, but at least so many."""
_SLIPS = np.array([-1, 10, 100, 1000, 1e6, 0.1, 0.01, 0.001, 1e-6])
"""The factors by which a wrong sign, decimal point or prefix changes a value."""

# Surprises, in standard deviations of a prediction from the other results:
_DOUBTFUL = 2.2
_SLIPPED, _MAYBE_SLIPPED = 4.5, 7.0
"""They convict a value that would be no surprise once a slip is undone: the first if the
prediction is sharp, the second if many values would fit it."""
_WILD = 10.0
"""It convicts any value."""
_UNSURPRISING = 3.0
_SHARP = 9 / 11
"""Half the width over the middle, for a range whose ends are a factor of ten apart."""

MATERIAL = 0.5
"""An error smaller than this many standard deviations of the results steers nothing."""
_EXTREME = 3.0
"""So many times the bulk's half width from the median, a value is set aside before any fit."""
_NEIGHBOURS, _ECHO = 3, 0.1
"""A result is confirmed if one of its nearest neighbours shows this share of its surprise."""
_ROUNDS = 3
_FEW = 4.5
"""With so many judges, a surprise counts half."""


@dataclass(frozen=True)
class Verdict:
    """A result that the others contradict."""

    row: int
    expected: float
    slipped: bool
    """Whether a wrong sign or power of ten would explain it."""


@dataclass(frozen=True)
class _CrossCheck:
    """Every result beside its prediction from the results that are not set aside."""

    expected: Floats
    surprise: Floats
    """The error in standard deviations, positive for a value above what was expected."""
    leniency: float
    """The factor by which those standard deviations were widened, for heavy tails or few rows."""
    material: Bools
    undone: Floats
    """The size of the surprise that is left when the most fitting slip is undone."""
    sharp: Bools
    """Whether the prediction fixes the sign and the power of ten, so that a slip can be told."""

    @property
    def slipped(self) -> Bools:
        return self.undone < _UNSURPRISING


def screen(prior: Prior, data: Observations, only_extreme: bool = False) -> list[Verdict]:
    """Return the results that the others contradict and no neighbour confirms, in order.

    A result may miss by its known error. A censored one is never named. With `only_extreme`, no
    GP is fitted unless a value lies far outside the bulk of them.
    """
    features, values = data.x, data.y
    if len(values) < FEWEST or np.ptp(values) == 0:
        return []
    values = values.clip(-LARGEST, LARGEST)
    # A search leaves tight clusters of like values, which would make every other one look odd.
    weights = isolation(features)
    count = int(weights.sum() ** 2 / (weights**2).sum())
    most = max(min(3, len(values) // 5), count // 10)
    judge = _Judge(prior, replace(data, y=values), weights)
    distance = np.abs(values - weighted_quantile(values, 0.5, weights))
    extreme = distance > _EXTREME * weighted_quantile(distance, 0.75, weights)
    aside = _greatest(distance, extreme & (data.censored == 0), most)
    if (only_extreme and not aside.any()) or (trial := judge.hear(aside)) is None:
        return []
    size = np.abs(trial.surprise) * trial.leniency  # The tails may be the doubtful results' own.
    doubtful = _greatest(size, trial.material & (size > _DOUBTFUL), most)
    for _ in range(_ROUNDS):
        if not doubtful.any():
            return []
        if (doubtful != aside).any() and (trial := judge.hear(aside := doubtful)) is None:
            return []
        doubtful = _convicted(trial, aside, features)
        if (doubtful == aside).all():
            break
    rows = np.flatnonzero(doubtful).tolist()
    slipped = trial.undone < 2 * _UNSURPRISING  # Once convicted, a rough match is telling enough.
    return [Verdict(row, float(trial.expected[row]), bool(slipped[row])) for row in rows]


def isolation(features: Floats) -> Floats:
    """Return a weight for each design: its distance from the nearest other, of at most 1,000."""
    others = np.unique(features[:: 1 + len(features) // _MOST_JUDGES], axis=0)
    if len(others) < 2:
        return np.ones(len(features))
    parts = (cdist(part, others) for part in np.array_split(features, 1 + len(features) // 1000))
    return np.concatenate([each.min(1, where=each > 0, initial=np.inf) for each in parts])


def weighted_quantile(values: Floats, share: float, weights: Floats) -> float:
    return float(np.quantile(values, share, weights=weights, method="inverted_cdf"))


def _greatest(sizes: Floats, eligible: Bools, most: int) -> Bools:
    chosen = np.zeros(len(sizes), bool)
    chosen[np.argsort(-sizes * eligible, kind="stable")[:most]] = True
    return chosen & eligible


class _Judge:
    def __init__(self, prior: Prior, data: Observations, weights: Floats) -> None:
        self._data, self._values, self._weights = data, data.y, weights
        self._regressions = {sign: Regression(prior, True, from_zero=True) for sign in (1, -1)}

    def hear(self, aside: Bools) -> _CrossCheck | None:
        """Fit the results that are not set aside. If they are all alike, they can judge nothing."""
        kept = np.flatnonzero(~aside)
        trusted = self._values[kept]
        if np.ptp(trusted) == 0:
            return None
        sign = 1 if trusted.mean() >= np.median(trusted) else -1  # The warp tames a high tail.
        regression, values = self._regressions[sign], sign * self._values
        judges = min(_MOST_JUDGES, max(_JUDGED_CELLS // self._data.x.shape[1], _FEWEST_JUDGES))
        few, rows = (kept[spread_evenly(values[kept], n)] for n in (_TUNED_ON, judges))
        signed = replace(self._data, y=values, censored=sign * self._data.censored)
        regression.tune(signed[few])
        fit = regression.condition(signed[rows])
        z = fit.warp.with_log_tail(values, values[kept].max())
        others = np.setdiff1d(np.arange(len(values)), rows)
        mean, variance = np.empty((2, len(values)))
        mean[rows], variance[rows] = fit.held_out(np.arange(len(rows)))
        mean[others], variance[others] = fit.measurement(signed.x[others])
        z = np.where(signed.censored, mean, z)
        # The error of a result that was set aside counts on the way to what was expected.
        own = np.nan_to_num(signed.sd[others])
        way = np.abs(values[others] - fit.warp.inverse(mean[others]))
        variance[others] += (own * (z - mean)[others] / np.maximum(way, own).clip(1e-300)) ** 2
        # Few results say little about their own spread, and real ones have heavy tails.
        sizes = np.abs(z - mean)[rows] / variance[rows] ** 0.5
        tail = weighted_quantile(sizes, 0.95, self._weights[rows]) / 2  # about 1 for a normal
        leniency = max(1.0, tail) * (1 + _FEW**2 / len(rows) ** 2)
        sd = leniency * variance**0.5
        undone = fit.warp(values[:, None] / _SLIPS)
        expected = sign * fit.warp.inverse(mean)
        low, high = (fit.warp.inverse(mean + side * _UNSURPRISING * sd) for side in (-1, 1))
        return _CrossCheck(
            expected,
            sign * (z - mean) / sd,
            leniency,
            np.abs(self._values - expected) > MATERIAL * trusted.std(),
            np.abs(undone - mean[:, None]).min(1) / sd,
            high - low < _SHARP * np.abs(high + low),
        )


def _convicted(trial: _CrossCheck, aside: Bools, features: Floats) -> Bools:
    needed = np.where(trial.slipped, np.where(trial.sharp, _SLIPPED, _MAYBE_SLIPPED), _WILD)
    convicted = aside & trial.material & (np.abs(trial.surprise) > needed)
    for row in np.flatnonzero(convicted).tolist():
        convicted[row] = not _is_confirmed(trial, row, features)
    return convicted


def _nearest(features: Floats, row: int, count: int) -> Ints:
    distances = cdist(features[[row]], features)[0]
    distances[row] = np.inf
    return np.flatnonzero(distances <= np.partition(distances, count - 1)[count - 1] * (1 + 1e-9))


def _is_confirmed(trial: _CrossCheck, row: int, features: Floats) -> bool:
    """Whether results close by are surprising in the same direction.

    Two slips may lie near each other by chance, so they must be each other's very nearest.
    """
    near, own = _nearest(features, row, _NEIGHBOURS), trial.surprise[row]
    echoes = near[trial.surprise[near] * np.sign(own) > max(_UNSURPRISING, _ECHO * abs(own))]
    if len(echoes) != 1 or not trial.slipped[[row, *echoes]].all():
        return len(echoes) > 0
    return echoes[0] in _nearest(features, row, 1) and row in _nearest(features, echoes[0], 1)
