"""How far to trust the model: predictions of results that it was not shown."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from distopt.arrays import Bools, Floats, Ints
from distopt.report.subset import Subset
from distopt.words import show

if TYPE_CHECKING:
    from distopt.surrogate.forecast import Prediction

FOLDS = 5
ENOUGH = 10
"""The fewest distinct measured designs worth cross-validating."""
LEVEL = 0.9
_GOOD, _POOR = 0.7, 0.3  # R²
_HONEST = 0.85, 0.97  # coverage


@dataclass(frozen=True)
class Trust:
    """One goal's held-out predictions, an entry for each result that is not suspect."""

    goal: str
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
        if not np.ptp(self.measured):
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
        r2 = "below -1" if self.r2 < -1 else f"{self.r2:.2f}"
        fit = "" if np.isnan(self.r2) else f"R² {r2}, "
        return (
            f"{fit}typical error {show(self.error, 3)}, "
            f"{self.coverage:.0%} of results inside their {LEVEL:.0%} intervals"
        )

    @property
    def verdict(self) -> str:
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
        if abs(self.coverage - LEVEL) <= margin or _HONEST[0] <= self.coverage <= _HONEST[1]:
            return f"{skill}."
        return f"{skill}. Its intervals are too {'narrow' if self.coverage < LEVEL else 'wide'}."


def root_mean_square(values: Floats) -> float:
    """Squares would overflow for a result such as 1e300, which stands for "very bad"."""
    return float(np.hypot.reduce(values) / np.sqrt(len(values)))


def median(prediction: "Prediction") -> Floats:
    """Return the middle prediction. A wide log-normal's mean would lie outside its own band."""
    return prediction.interval(0.0)[0]


def can_cross_validate(subset: Subset) -> bool:
    return all(len(set(subset.groups[rows])) >= ENOUGH for rows in np.isfinite(subset.y).T)


def cross_validate(subset: Subset, rng: np.random.Generator) -> list[Trust]:
    """Refit the model without each fifth of the designs, and predict that fifth.

    Replicates are held out together. Suspect results are told like any other but not scored:
    one slip would otherwise be most of the error.
    """
    names, known = subset.goals.names, np.isfinite(subset.y)
    predicted, low, high = np.full((3, *known.shape), np.nan)
    for held in _folds(subset.groups, known, rng):
        predictions = subset.study(~held).predict(subset.select(held))
        for j, name in enumerate(names):
            predicted[held, j] = median(predictions[name])
            low[held, j], high[held, j] = predictions[name].interval(LEVEL)
    scored = known & ~subset.is_suspect
    return [
        Trust(name, *(each[scored[:, j], j] for each in (subset.y, predicted, low, high)))
        for j, name in enumerate(names)
    ]


def _folds(groups: Ints, known: Bools, rng: np.random.Generator) -> Iterator[Bools]:
    """Deal the designs into folds, so that even the rarest goal is spread over all of them."""
    rarest = groups[known[:, known.sum(0).argmin()]]
    order = rng.permutation(np.unique(groups))
    order = order[np.argsort(~np.isin(order, rarest), kind="stable")]
    for fold in range(FOLDS):
        yield np.isin(groups, order[fold::FOLDS])
