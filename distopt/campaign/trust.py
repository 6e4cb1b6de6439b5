"""How far to trust the model: predictions of rows that it was not shown."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from distopt.arrays import Bools, Floats, Ints
from distopt.campaign.forecast import can_predict
from distopt.campaign.record import Record
from distopt.space import Mixture, Space
from distopt.study import MAX_OBSERVATIONS, Study
from distopt.words import show

FOLDS = 5
ENOUGH = 10
"""The fewest distinct measured designs worth cross-validating."""
UNCHECKED = (
    f"The model is checked when each goal is measured on at least {ENOUGH} designs, "
    f"in at most {MAX_OBSERVATIONS:,} rows."
)
LEVEL = 0.9
SHUFFLED = 300
"""About how many held-out predictions, over all folds, measure what one variable matters."""


@dataclass(frozen=True)
class Trust:
    """One goal's held-out predictions, an entry for each row that measured it."""

    goal: str
    rows: Ints
    measured: Floats
    predicted: Floats
    low: Floats
    high: Floats
    importance: dict[str, float]
    """Each variable's share of how much predictions move when it is shuffled, largest first."""

    @property
    def error(self) -> float:
        """The root mean square error."""
        return float(np.sqrt(np.mean((self.predicted - self.measured) ** 2)))

    @property
    def r2(self) -> float:
        spread = self.measured.var()
        return float(1 - self.error**2 / spread) if spread > 0 else np.nan

    @property
    def covered(self) -> Bools:
        return (self.low <= self.measured) & (self.measured <= self.high)

    @property
    def coverage(self) -> float:
        """The share of measurements inside their 90 % intervals."""
        return float(self.covered.mean())

    @property
    def figures(self) -> str:
        fit = "" if np.isnan(self.r2) else f"R² {self.r2:.2f}, "
        return (
            f"{fit}typical error {show(self.error, 3)}, "
            f"{self.coverage:.0%} of results inside their {LEVEL:.0%} intervals"
        )

    @property
    def verdict(self) -> str:
        if np.isnan(self.r2):
            return "Every result is the same, so there is nothing to predict yet."
        if self.r2 >= 0.7:
            skill = "The model predicts this well"
        elif self.r2 >= 0.3:
            skill = "The model has the trend, but single predictions are rough"
        else:
            skill = "The model predicts this poorly so far: take suggestions as exploration"
        # Coverage is itself uncertain, by this much at two standard errors.
        margin = max(0.05, 2 * np.sqrt(LEVEL * (1 - LEVEL) / len(self.rows)))
        if abs(self.coverage - LEVEL) <= margin:
            return f"{skill}."
        return f"{skill}. Its intervals are too {'narrow' if self.coverage < LEVEL else 'wide'}."


def cross_validate(record: Record) -> list[Trust]:
    """Refit the model without each fifth of the designs, and predict that fifth.

    Replicates are held out together. With too few results or too many, nothing is returned.
    """
    campaign, known = record.campaign, np.isfinite(record.outcomes)
    if not can_predict(record) or min(len(set(record.groups[rows])) for rows in known.T) < ENOUGH:
        return []
    space, names = campaign.space, campaign.goals.names
    rng = np.random.default_rng(campaign.settings.seed)
    predicted, low, high = np.full((3, *known.shape), np.nan)
    moved = np.zeros((len(space.names), len(names)))
    for held in _folds(record, known, rng):
        study = record.study("random", ~held)
        predictions = study.predict(record.select(held))
        for j, name in enumerate(names):
            predicted[held, j] = predictions[name].mean
            low[held, j], high[held, j] = predictions[name].interval(LEVEL)
        rows = rng.choice(np.flatnonzero(held), SHUFFLED // FOLDS)
        donors = record.x[rng.choice(np.flatnonzero(record.measured), len(rows))]
        shuffled = _predict_shuffled(study, record.x[rows], donors)
        moved += ((shuffled - predicted[rows]) ** 2).sum(1)
    shares = moved / np.where(moved.any(0), moved.sum(0), 1)
    return [
        Trust(
            name,
            np.array(record.table.rows)[known[:, j]],
            measured=record.outcomes[known[:, j], j],
            predicted=predicted[known[:, j], j],
            low=low[known[:, j], j],
            high=high[known[:, j], j],
            importance={space.names[i]: float(shares[i, j]) for i in np.argsort(-shares[:, j])},
        )
        for j, name in enumerate(names)
    ]


def _folds(record: Record, known: Bools, rng: np.random.Generator) -> Iterator[Bools]:
    """Deal the designs into folds, so that even the rarest goal is spread over all of them."""
    rarest = record.groups[known[:, known.sum(0).argmin()]]
    order = rng.permutation(np.unique(record.groups[record.measured]))
    order = order[np.argsort(~np.isin(order, rarest), kind="stable")]
    for fold in range(FOLDS):
        yield np.isin(record.groups, order[fold::FOLDS]) & record.measured


def _predict_shuffled(study: Study, x: Floats, donors: Floats) -> Floats:
    """Predict with each variable in turn taken from `donors`: (variables, designs, goals)."""
    space = study.space
    changed = np.vstack([_swap(space, x, donors, j) for j in range(len(space.names))])
    predictions = study.predict(space.decode(changed))
    means = np.column_stack([predictions[name].mean for name in study.goals.names])
    return means.reshape(len(space.names), len(x), -1)


def _swap(space: Space, x: Floats, donors: Floats, column: int) -> Floats:
    """Replace one column. In a mixture, the other components make room in proportion."""
    changed = x.copy()
    changed[:, column] = donors[:, column]
    for mixture in space.variables:
        if isinstance(mixture, Mixture) and space.names[column] in mixture.names:
            others = [j for j, n in enumerate(space.names) if n in mixture.names and j != column]
            # Where the component stood alone, the donor supplies the others' proportions too.
            rest = np.where(x[:, others].any(1, keepdims=True), x[:, others], donors[:, others])
            room = np.maximum(mixture.total - donors[:, column], 0)
            factor = room / np.maximum(rest.sum(1), 1e-300)
            factor = np.minimum(factor, 1) if mixture.partial else factor
            changed[:, others] = rest * factor[:, None]
    return changed
