"""How far to trust the model: predictions of results that it was not shown."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from distopt.arrays import Bools, Floats
from distopt.history import History, has_results
from distopt.report.subset import Subset
from distopt.standings import Standings
from distopt.words import show

FOLDS = 5
ENOUGH = 10
"""The fewest distinct measured designs worth cross-validating."""
_QUICK, _SCORED = 20_000, 75
"""Past so many rows × features, folds are fitted only until so many results are scored, which
gives the coverage to 3.5 points."""
LEVEL = 0.9
"""The coverage of every interval and band."""
_GOOD, _POOR = 0.7, 0.3
"""The R² from which a model predicts well, and below which poorly."""
_CALIBRATED = 0.85, 0.97
"""Coverages too close to `LEVEL` to be worth a warning, however many results show them."""


@dataclass(frozen=True)
class Trust:
    """One goal's held-out predictions, an entry for each result that is scored."""

    folds: int
    measured: Floats
    predicted: Floats
    low: Floats
    high: Floats

    @property
    def error(self) -> float:
        """The root mean square error."""
        return root_mean_square(self.predicted - self.measured)

    @property
    def r2(self) -> float:
        if not len(self.measured) or not np.ptp(self.measured):
            return np.nan
        ratio = self.error / root_mean_square(self.measured - self.measured.mean())
        return 1 - ratio * ratio

    @property
    def is_poor(self) -> bool:
        return self.r2 < _POOR

    @property
    def covered(self) -> Bools:
        return (self.low <= self.measured) & (self.measured <= self.high)

    @property
    def coverage(self) -> float:
        """The share of measurements inside their 90 % intervals."""
        return float(self.covered.mean())

    @property
    def figures(self) -> str:
        if not len(self.measured):
            return "no exact result to check it on"
        r2 = "below -1" if self.r2 < -1 else f"{self.r2:.2f}"
        fit = "" if np.isnan(self.r2) else f"R² {r2}, "
        return (
            f"{fit}typical error {show(self.error, 3)}, "
            f"{self.coverage:.0%} of results inside their {LEVEL:.0%} intervals"
        )

    @property
    def verdict(self) -> str:
        if not len(self.measured):
            return "Every result is a bound."
        if np.isnan(self.r2):
            return "Every result is the same, so there is nothing to predict yet."
        if self.r2 >= _GOOD:
            skill = "The model predicts this well"
        elif not self.is_poor:
            skill = "The model has the trend, but single predictions are rough"
        else:
            skill = "The model predicts this poorly so far: take its proposals as exploration"
        # Coverage is itself uncertain, by this much at two standard errors.
        margin = 2 * np.sqrt(LEVEL * (1 - LEVEL) / len(self.measured))
        if (
            abs(self.coverage - LEVEL) <= margin
            or _CALIBRATED[0] <= self.coverage <= _CALIBRATED[1]
        ):
            return f"{skill}."
        return f"{skill}. Its intervals are too {'narrow' if self.coverage < LEVEL else 'wide'}."


def root_mean_square(values: Floats) -> float:
    """Squares would overflow for a result such as 1e300, which stands for "very bad"."""
    return float(np.hypot.reduce(values) / np.sqrt(len(values)))


def can_cross_validate(subset: Subset) -> bool:
    return has_results(subset.standings.y, ENOUGH)


def cross_validate(subset: Subset, rng: np.random.Generator) -> list[Trust]:
    """Refit the model without each fifth of the designs, and predict that fifth.

    Replicates are held out together. Suspect results are neither told nor scored: one slip would
    otherwise be most of the error. A censored result is told, but has no error to score.
    """
    from distopt.surrogate.forecast import Forecaster

    whole, names = subset.history, subset.goals.names
    y = np.where(subset.is_suspect, np.nan, whole.y)
    exact = np.isfinite(y) & (whole.censored == 0)
    predicted, low, high = np.full((3, *y.shape), np.nan)
    scored, folds = np.zeros(y.shape, bool), 0
    for held in _folds(subset.standings, len(y), rng):
        history, told = History(subset.space, subset.goals), ~held
        history.sources = whole.sources
        history.record(whole.x[told], y[told], (), whole.sd[told], whole.censored[told])
        predictions = Forecaster(history, screens=False).predict(whole.features[held])
        for j, name in enumerate(names):
            predicted[held, j] = predictions[name].at(0)
            low[held, j], high[held, j] = predictions[name].interval(LEVEL)
        scored[held], folds = exact[held], folds + 1
        if whole.features.size > _QUICK and scored.sum(0).min() >= _SCORED:
            break
    return [
        Trust(folds, *(each[rows, j] for each in (y, predicted, low, high)))
        for j, rows in enumerate(scored.T)
    ]


def _folds(standings: Standings, rows: int, rng: np.random.Generator) -> Iterator[Bools]:
    """Deal the designs into folds, so that even the rarest goal is spread over all of them."""
    known = np.isfinite(standings.y)
    order = rng.permutation(len(known))
    order = order[np.argsort(~known[order, known.sum(0).argmin()], kind="stable")]
    for fold in range(FOLDS):
        yield np.isin(np.arange(rows), [r for k in order[fold::FOLDS] for r in standings.rows[k]])
