"""Predictions for people: in their units, with measurement noise, and checked on held-out data."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from distopt.arrays import Floats, Ints
from distopt.errors import DistoptError
from distopt.history import MAX_MODELLED, History
from distopt.space.coding import Coding
from distopt.surrogate.options import SurrogateOptions
from distopt.surrogate.outcome import Outcome, OutcomeModel
from distopt.surrogate.prior import Prior
from distopt.surrogate.regression import spread_evenly
from distopt.surrogate.screening import Verdict, isolation, screen, weighted_quantile
from distopt.threads import single_threaded

_EFFORT = 2
_LEVEL = 0.9
"""The coverage at which intervals are calibrated."""
_BY_CHANCE = 1.5
"""Over the root of their number: how far held-out errors may be off, in logarithms, by chance."""
_NARROWEST = 0.2
_FEWEST_DEGREES = 2.5
_NEAR_ZERO = 0.01
"""Results that come within this share of their greatest to 0, and never pass it, cannot."""
_HEADROOM, _UPPER_TAIL = math.log(100), math.log(10)
"""In logarithms: the least that a prediction may pass the results by, and the most that its upper
tail may pass both them and its own median by."""
_NODES = ndtri((np.arange(32) + 0.5) / 32)
_NODES /= _NODES.std()
"""Equally likely normal deviates. Exact log-normal moments would be ruled by the farthest tail."""


@dataclass(frozen=True)
class Prediction:
    """What measuring each of some designs may give: a normal or, if `log`, a log-normal.

    What would fall beyond `floor` or `ceiling`, which are on the scale of `centre`, lies on them.
    """

    centre: Floats
    width: Floats
    log: bool
    floor: float = -math.inf
    ceiling: Floats | float = math.inf

    def _at(self, deviate: float) -> Floats:
        value = np.clip(self.centre + deviate * self.width, self.floor, self.ceiling)
        return np.exp(value) if self.log else value

    @cached_property
    def mean(self) -> Floats:
        median = self._at(0)
        return median + sum(self._at(node) - median for node in _NODES) / len(_NODES)

    @cached_property
    def sd(self) -> Floats:
        squares = sum((self._at(node) - self.mean) ** 2 for node in _NODES)
        # A prediction that lies wholly on a bound is no surer than the model behind it.
        least = _NARROWEST * (self.mean * np.minimum(self.width, 1) if self.log else self.width)
        return np.maximum(np.sqrt(squares / len(_NODES)), least)

    def interval(self, coverage: float = 0.9) -> tuple[Floats, Floats]:
        """Return the central interval that holds a measurement with this probability."""
        deviate = ndtri(0.5 + coverage / 2)
        return self._at(-deviate), self._at(deviate)

    def chance(self, at_least: float | None = None, at_most: float | None = None) -> Floats:
        """Return the probability that a measurement lies within the limits."""
        edges = np.array(
            [-np.inf if at_least is None else at_least, np.inf if at_most is None else at_most]
        )
        low, high = np.log(np.maximum(edges, 1e-300)) if self.log else edges
        upper = np.where(high >= self.ceiling, 1, ndtr((high - self.centre) / self.width))
        lower = np.where(low <= self.floor, 0, ndtr((low - self.centre) / self.width))
        return np.where((high < self.floor) | (low > self.ceiling), 0, upper - lower)


@dataclass(frozen=True)
class Suspect:
    """A measurement that the others contradict. `row` counts the results in the order told."""

    row: int
    goal: str
    measured: float
    expected: float


class Forecaster:
    """A structured GP for each goal, whichever method proposes the designs.

    It holds the results told when it was made, and fits each goal when first asked about it.
    """

    def __init__(self, history: History) -> None:
        self._goals = {
            name: _GoalForecaster(name, history.space.coding, history.features, column)
            for name, column in zip(history.goals.names, history.y.T, strict=True)
        }

    def predict(self, features: Floats) -> dict[str, Prediction]:
        """Return a prediction for each goal."""
        with single_threaded():
            return {name: goal.predict(features) for name, goal in self._goals.items()}

    def suspects(self) -> list[Suspect]:
        """Return the measurements that the others contradict, which predictions leave out."""
        with single_threaded():
            found = [
                Suspect(int(goal.rows[each.row]), name, float(goal.values[each.row]), each.expected)
                for name, goal in self._goals.items()
                for each in goal.verdicts
            ]
        return sorted(found, key=lambda suspect: suspect.row)

    def held_out(self, name: str) -> tuple[Floats, Prediction]:
        """Return a goal's measurements, and the prediction of each from all other designs.

        Replicates of a design are left out together. The hyperparameters stay those of all data.
        """
        with single_threaded():
            return self._goals[name].values, self._goals[name].held_out()


class _GoalForecaster:
    def __init__(self, name: str, coding: Coding, features: Floats, column: Floats) -> None:
        self._name, self._coding = name, coding
        self.rows = np.flatnonzero(~np.isnan(column))
        self._features, self.values = features[self.rows], column[self.rows]

    @cached_property
    def verdicts(self) -> list[Verdict]:
        return screen(Prior("structured", self._coding), self._features, self.values)

    @cached_property
    def _modelled(self) -> Ints:
        """The results that the GP is given."""
        if len(self.values) < 2:
            raise DistoptError(f"predicting {self._name!r} takes at least two measurements of it")
        trusted = np.delete(np.arange(len(self.values)), [each.row for each in self.verdicts])
        return trusted[spread_evenly(self.values[trusted], MAX_MODELLED)]

    @cached_property
    def _model(self) -> OutcomeModel:
        options = SurrogateOptions(warp=False)
        outcome = Outcome(options, self._coding, 0, may_log=True, screens=False, effort=_EFFORT)
        return outcome.fit(self._features[self._modelled], self.values[self._modelled])

    @cached_property
    def _errors(self) -> Floats:
        """The modelled results' held-out errors, and their variances."""
        groups = np.unique(self._features[self._modelled], axis=0, return_inverse=True)[1]
        return self._model.fit.held_out(groups.ravel())

    @cached_property
    def _widening(self) -> float:
        """The factor on the GP's standard deviations that makes its intervals hold.

        Few results say little about their own spread, as Student's t accounts for. Many show by
        their held-out errors how far the GP is off. Each counts by its distance from the others,
        since a tight cluster says nothing about new designs.
        """
        n, quantile = len(self._modelled), 0.5 + _LEVEL / 2
        student = stdtrit(max(n - 1, _FEWEST_DEGREES), quantile) / ndtri(quantile)
        if np.ptp(self.values[self._modelled]) == 0:
            return float(student)
        (errors, variances), gaps = self._errors, isolation(self._features[self._modelled])
        found = weighted_quantile(np.abs(errors) / variances**0.5, _LEVEL, gaps)
        off = math.log(max(found / ndtri(quantile), _NARROWEST))
        chance = _BY_CHANCE * np.linalg.norm(gaps) / gaps.sum()
        return float(student * math.exp(off - np.clip(off, -chance, chance)))

    def predict(self, features: Floats) -> Prediction:
        return self._in_units(*self._model.fit.measurement(features))

    def held_out(self) -> Prediction:
        modelled, moments = self._modelled, np.empty((2, len(self.values)))
        errors, variances = self._errors
        moments[:, modelled] = self._model.standardise(self.values[modelled]) - errors, variances
        others = np.delete(np.arange(len(self.values)), modelled)
        moments[:, others] = self._model.fit.measurement(self._features[others])
        return self._in_units(*moments)

    def _in_units(self, mean: Floats, variance: Floats) -> Prediction:
        warp, log, values = self._model.fit.warp, self._model.log, self.values[self._modelled]
        low, high = float(values.min()), float(values.max())
        centre, width = warp.inverse(mean), self._widening * warp.spread * np.sqrt(variance)
        if not log:
            floor = _NEAR_ZERO * low if 0 <= low < _NEAR_ZERO * high else -math.inf
            return Prediction(centre, width, False, floor)
        low, high = math.log(low), math.log(high)
        headroom = max((high - low) / 2, _HEADROOM)
        ceiling = np.minimum(np.maximum(centre, high) + _UPPER_TAIL, high + headroom)
        return Prediction(centre, width, True, low - headroom, ceiling)
