"""Predictions for people: in their units, with measurement noise, and checked on held-out data."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import ndtr, ndtri

from distopt.arrays import Bools, Floats
from distopt.errors import DistoptError
from distopt.history import History
from distopt.surrogate.options import SurrogateOptions
from distopt.surrogate.regression import Fit, Regression
from distopt.threads import single_threaded

_AT_ONCE = 1024
_CLEARLY = 0.25
"""What logarithms must gain in log density, per measurement. Where they gain less, they predict
the highest values worse, by overshooting, and those are usually the ones that matter."""


@dataclass(frozen=True)
class Prediction:
    """What measuring each of some designs may give: a normal or, if `log`, a log-normal."""

    centre: Floats
    width: Floats
    log: bool

    @property
    def mean(self) -> Floats:
        return np.exp(self.centre + self.width**2 / 2) if self.log else self.centre

    @property
    def sd(self) -> Floats:
        return self.mean * np.sqrt(np.expm1(self.width**2)) if self.log else self.width

    def interval(self, coverage: float = 0.9) -> tuple[Floats, Floats]:
        """Return the central interval that holds a measurement with this probability."""
        reach = ndtri(0.5 + coverage / 2) * self.width
        low, high = self.centre - reach, self.centre + reach
        return (np.exp(low), np.exp(high)) if self.log else (low, high)

    def chance(self, at_least: float | None = None, at_most: float | None = None) -> Floats:
        """Return the probability that a measurement lies within the limits."""
        edges = np.array(
            [-np.inf if at_least is None else at_least, np.inf if at_most is None else at_most]
        )
        low, high = np.log(np.maximum(edges, 1e-300)) if self.log else edges
        upper, lower = (ndtr((edge - self.centre) / self.width) for edge in (high, low))
        return np.asarray(upper - lower)


@dataclass(frozen=True)
class Suspect:
    """A measurement that the others contradict. `row` counts the results in the order told."""

    row: int
    goal: str
    measured: float
    expected: float


class Forecaster:
    """A structured GP for each goal, whichever method proposes the designs."""

    def __init__(self, history: History) -> None:
        self._history, amounts = history, history.space.coding.amounts
        self._models: dict[str, tuple[Fit, bool]] = {}
        for name, values in zip(history.goals.names, history.y.T, strict=True):
            rows = ~np.isnan(values)
            if rows.sum() < 2:
                raise DistoptError(f"predicting {name!r} takes at least two measurements of it")
            with single_threaded():
                self._models[name] = _model(history.features[rows], values[rows], amounts)

    def predict(self, features: Floats) -> dict[str, Prediction]:
        """Return a prediction for each goal."""
        predictions = {}
        for name, (fit, log) in self._models.items():
            with single_threaded():
                parts = [fit.moments(part) for part in torch.tensor(features).split(_AT_ONCE)]
            mean, variance = (torch.cat(each) for each in zip(*parts, strict=True))
            predictions[name] = _in_units(
                fit, mean.numpy(), variance.numpy() + fit.posterior.noise, log
            )
        return predictions

    def suspects(self) -> list[Suspect]:
        """Return the measurements that the others contradict, in the order told."""
        found = []
        for name, values in zip(self._history.goals.names, self._history.y.T, strict=True):
            rows = np.flatnonzero(~np.isnan(values))
            measured, held_out = self.held_out(name)
            low, high = held_out.interval(1 - 1e-4)
            for i in np.flatnonzero((measured < low) | (measured > high)):
                found.append(
                    Suspect(int(rows[i]), name, float(measured[i]), float(held_out.mean[i]))
                )
        return sorted(found, key=lambda suspect: suspect.row)

    def held_out(self, name: str) -> tuple[Floats, Prediction]:
        """Return a goal's measurements, and the prediction of each from all other designs.

        Replicates of a design are left out together. The hyperparameters stay those of all data.
        """
        fit, log = self._models[name]
        values = self._history.y[:, self._history.goals.names.index(name)]
        features, values = self._history.features[~np.isnan(values)], values[~np.isnan(values)]
        mean, variance = fit.warp(np.log(values) if log else values), np.empty(len(values))
        groups = np.unique(features, axis=0, return_inverse=True)[1].ravel()
        precision = fit.posterior.precision()
        for group in range(groups.max() + 1):
            rows = np.flatnonzero(groups == group)
            errors, variances = fit.posterior.held_out(torch.tensor(rows), precision)
            mean[rows], variance[rows] = mean[rows] - errors.numpy(), variances.numpy()
        return values, _in_units(fit, mean, variance, log)


def _model(features: Floats, values: Floats, amounts: Bools) -> tuple[Fit, bool]:
    """Fit the values, or their logarithms if that explains them clearly better."""
    options = SurrogateOptions(warp=False)
    plain, logarithmic = Regression(options, amounts), Regression(options, amounts)
    fit = plain.fit(features, values)
    if values.min() > 0 and np.ptp(logs := np.log(values)) > 0:
        handicap = logs.mean() + _CLEARLY
        # The histogram alone must favour logarithms before a second fit is paid for.
        if np.log(values.std() / logs.std()) > handicap:
            other = logarithmic.fit(features, logs)
            if logarithmic.evidence - handicap > plain.evidence:
                return other, True
    return fit, False


def _in_units(fit: Fit, mean: Floats, variance: Floats, log: bool) -> Prediction:
    return Prediction(fit.warp.inverse(mean), np.sqrt(variance) * fit.warp.unit * fit.warp.sd, log)
