"""Predictions for people: in their units, with measurement noise, and checked on held-out data."""

import math
import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
from scipy.special import logit, ndtr, ndtri, stdtrit

from distopt.arrays import Floats, Ints
from distopt.errors import DistoptError
from distopt.history import History, most_modelled
from distopt.space.coding import Coding
from distopt.surrogate.model import Observations
from distopt.surrogate.options import SurrogateOptions
from distopt.surrogate.outcome import Outcome, OutcomeModel
from distopt.surrogate.regression import GpFit, spread_evenly
from distopt.surrogate.screening import Verdict, isolation, weighted_quantile
from distopt.surrogate.surrogate import ResultArrays
from distopt.surrogate.transfer import TransferFit, correlation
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
_PERCENTAGE = re.compile(r"%|percent|^(yield|conversion|selectivity|purity|recovery|ee)$", re.I)
_NEARLY_ALL = 90.0
"""A percentage cannot fall below 0 nor, once a result has come this close, pass 100."""
_FEWEST_COMPARED, _TELLING = 4, math.log(3)
"""The results, and the logarithm of the Bayes factor, that it takes to judge a source."""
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

    def at(self, deviate: Floats | float) -> Floats:
        """Return the quantile at a normal deviate; (k, 1) deviates give (k, designs)."""
        value = np.clip(self.centre + deviate * self.width, self.floor, self.ceiling)
        return np.exp(value) if self.log else value

    @cached_property
    def mean(self) -> Floats:
        """What a measurement of each design is expected to give."""
        median = self.at(0)
        return median + sum(self.at(node) - median for node in _NODES) / len(_NODES)

    @cached_property
    def sd(self) -> Floats:
        """The standard deviation of such a measurement, its noise included."""
        squares = sum((self.at(node) - self.mean) ** 2 for node in _NODES)
        # A prediction that lies wholly on a bound is no surer than the model behind it.
        least = _NARROWEST * (self.mean * np.minimum(self.width, 1) if self.log else self.width)
        return np.maximum(np.sqrt(squares / len(_NODES)), least)

    def interval(self, coverage: float = 0.9) -> tuple[Floats, Floats]:
        """Return the central interval that holds a measurement with this probability."""
        deviate = ndtri(0.5 + coverage / 2)
        return self.at(-deviate), self.at(deviate)

    def chance(
        self, at_least: Floats | float | None = None, at_most: Floats | float | None = None
    ) -> Floats:
        """Return the probability that a measurement lies within the limits."""
        edges = -np.inf if at_least is None else at_least, np.inf if at_most is None else at_most
        low, high = (np.log(np.maximum(each, 1e-300)) if self.log else each for each in edges)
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


@dataclass(frozen=True)
class Usefulness:
    """What a source, or a cheaper fidelity, has proved worth for one goal.

    Attributes:
        source: Its name.
        goal: The goal's name.
        rows: How many results of the goal it holds.
        compared: How many of the study's own results it was compared with.
        correlation: Between those and what the source predicts for them, from -1 to 1.
        verdict: "reversed" is as useful as "helps", since the model turns the source around.
    """

    source: str
    goal: str
    rows: int
    compared: int
    correlation: float
    verdict: Literal["helps", "reversed", "no use", "too early"]

    def describe(self) -> str:
        """Return the verdict as a sentence.

        Example:
            >>> Usefulness("2026", "yield", 100, 12, 0.81, "helps").describe()
            "'2026' helps with yield: your 12 results follow its trend (correlation 0.81)."
        """
        name, goal = repr(self.source), self.goal
        yours, figure = f"your {self.compared} results", f"(correlation {self.correlation:.2f})"
        return {
            "helps": f"{name} helps with {goal}: {yours} follow its trend {figure}.",
            "reversed": f"{name} helps with {goal}, in reverse: {yours} run against it {figure}.",
            "no use": f"{name} is of no use for {goal} so far, and is left out.",
            "too early": f"It is too early to say whether {name} helps with {goal}.",
        }[self.verdict]


class Forecaster:
    """A structured GP for each goal, whichever method proposes the designs.

    It holds the results told when it was made, with their errors and bounds, and the sources. It
    fits each goal when first asked about it. Designs are features, as `Space.features` gives them.

    Args:
        history: The study's.
        screens: Whether to look for suspects, and leave them out.
    """

    def __init__(self, history: History, screens: bool = True) -> None:
        results = ResultArrays.of(history)
        sources = {name: ResultArrays.of(each) for name, each in history.sources.items()}
        self._goals = {
            name: _GoalForecaster(name, j, history.space.coding, results, sources, screens)
            for j, name in enumerate(history.goals.names)
        }

    def predict(self, features: Floats) -> dict[str, Prediction]:
        """Return a prediction for each goal."""
        with single_threaded():
            return {name: goal.predict(features) for name, goal in self._goals.items()}

    def median(self, features: Floats) -> dict[str, Floats]:
        """Return each goal's median prediction, which is several times cheaper than `predict`."""
        with single_threaded():
            return {name: goal.median(features) for name, goal in self._goals.items()}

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

    def usefulness(self) -> list[Usefulness]:
        """Return what each source has proved worth, for each goal of which it holds results."""
        with single_threaded():
            return [each for goal in self._goals.values() for each in goal.usefulness()]


class _GoalForecaster:
    def __init__(
        self,
        name: str,
        column: int,
        coding: Coding,
        results: ResultArrays,
        sources: dict[str, ResultArrays],
        screens: bool,
    ) -> None:
        self._name, self._coding, self._screens = name, coding, screens
        self.rows, self._data = results.rows(column), results.observations(column)
        self.values = self._data.y
        self._sources = {key: each.observations(column) for key, each in sources.items()}

    @cached_property
    def _outcome(self) -> Outcome:
        options = SurrogateOptions(warp=False)
        outcome = Outcome(options, self._coding, 0, may_log=True, screens=False, effort=_EFFORT)
        outcome.use_sources(self._sources)
        return outcome

    @cached_property
    def verdicts(self) -> list[Verdict]:
        return self._outcome.screen(self._data) if self._screens and len(self._data) else []

    @cached_property
    def _modelled(self) -> Ints:
        """The results that the GP is given."""
        if len(self.values) < 2:
            raise DistoptError(f"predicting {self._name!r} takes at least two measurements of it")
        trusted = np.delete(np.arange(len(self.values)), [each.row for each in self.verdicts])
        most = most_modelled(len(self._coding.names))
        return trusted[spread_evenly(self.values[trusted], most)]

    @cached_property
    def _given(self) -> Observations:
        return self._data[self._modelled]

    @cached_property
    def _model(self) -> OutcomeModel:
        return self._outcome.fit(self._given)

    @cached_property
    def _held_out(self) -> Floats:
        """The mean and variance of each modelled result, predicted from the other designs."""
        fit, groups = self._model.fit, np.unique(self._given.x, axis=0, return_inverse=True)[1]
        assert isinstance(fit, GpFit | TransferFit)
        return fit.held_out(groups.ravel())

    @cached_property
    def _widening(self) -> float:
        """The factor on the GP's standard deviations that makes its intervals hold.

        Few results say little about their own spread, as Student's t accounts for. Many show by
        their held-out errors how far the GP is off. Each counts by its distance from the others,
        since a tight cluster says nothing about new designs. A bound shows no error.
        """
        measured, quantile = self._given.censored == 0, 0.5 + _LEVEL / 2
        given = self._given[measured]
        student = stdtrit(max(len(given) - 1, _FEWEST_DEGREES), quantile) / ndtri(quantile)
        if len(given) == 0 or np.ptp(given.y) == 0:
            return float(student)
        (means, variances), gaps = self._held_out[:, measured], isolation(given.x)
        sizes = np.abs(self._model.standardise(given.y) - means) / variances**0.5
        off = math.log(max(weighted_quantile(sizes, _LEVEL, gaps) / ndtri(quantile), _NARROWEST))
        chance = _BY_CHANCE * np.linalg.norm(gaps) / gaps.sum()
        return float(student * math.exp(off - np.clip(off, -chance, chance)))

    def predict(self, features: Floats) -> Prediction:
        return self._in_units(*self._model.fit.measurement(features))

    def median(self, features: Floats) -> Floats:
        return self._in_units(self._model.fit.mean(features), np.zeros(len(features))).at(0)

    def held_out(self) -> Prediction:
        moments = np.empty((2, len(self.values)))
        moments[:, self._modelled] = self._held_out
        others = np.delete(np.arange(len(self.values)), self._modelled)
        moments[:, others] = self._model.fit.measurement(self._data.x[others])
        return self._in_units(*moments)

    def usefulness(self) -> list[Usefulness]:
        return [self._judge(name, len(data)) for name, data in self._sources.items() if len(data)]

    def _judge(self, source: str, rows: int) -> Usefulness:
        found = Usefulness(source, self._name, rows, len(self.values), 0.0, "too early")
        if (trend := self._outcome.trends.get(source)) is None:
            return replace(found, verdict="no use")
        if len(self.values) < _FEWEST_COMPARED or (relation := self._model.relation) is None:
            return found
        given, place = self._given, list(self._outcome.trends).index(source)
        figure = correlation(trend.fit.mean(given.x), self._model.standardise(given.y))
        found, support = (
            replace(found, compared=len(given), correlation=figure),
            relation.support[place],
        )
        if support + logit(trend.expectation.related) < 0:
            return replace(found, verdict="no use")
        if support < _TELLING or figure * relation.alone[place] <= 0:
            return found
        return replace(found, verdict="helps" if figure > 0 else "reversed")

    def _in_units(self, mean: Floats, variance: Floats) -> Prediction:
        warp, log, values = self._model.fit.warp, self._model.log, self._given.y
        low, high = float(values.min()), float(values.max())
        # Held-out errors that happen to be small do not make a measurement better than it is.
        least = np.nan_to_num(np.median(self._model.errors(self._given)))
        centre = warp.inverse(mean)
        width = warp.spread * np.maximum(self._widening * np.sqrt(variance), least)
        if not log:
            percentage = _PERCENTAGE.search(self._name) and low >= 0 and high <= 100
            # The suspects count here, since they may be the honest top of a long tail.
            floor = _NEAR_ZERO * low if 0 <= low < _NEAR_ZERO * self.values.max() else -math.inf
            ceiling = 100.0 if percentage and high >= _NEARLY_ALL else math.inf
            return Prediction(centre, width, False, 0.0 if percentage else floor, ceiling)
        low, high = math.log(low), math.log(high)
        headroom = max((high - low) / 2, _HEADROOM)
        tops = np.minimum(np.maximum(centre, high) + _UPPER_TAIL, high + headroom)
        return Prediction(centre, width, True, low - headroom, tops)
