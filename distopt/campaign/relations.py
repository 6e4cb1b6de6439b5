"""Whether a column follows from others, exactly or in part. A free setting does neither."""

from collections.abc import Sequence

import numpy as np
from scipy.special import betainc, xlogy

from distopt.arrays import Floats, Ints
from distopt.campaign.bounds import last_digit
from distopt.campaign.columns import VERDICTS, DraftColumn

CHANCE = 1e-4
"""A pattern counts once it is less likely than this to arise among unrelated columns."""
MOST_ROWS = 2000
MOST_TERMS = 200
"""A regression takes no more rows and terms than these, which keeps it quick."""
FEWEST_ROWS = 8
"""Fewer rows could be ordered alike by chance: one in 20,000 for eight distinct values."""
TRACKING = 0.95
"""The correlation from which two columns look like two measures of one property."""
FREE_CHANCE, FREE_ROWS = 0.2, 30
"""A column varies freely if its F-test's p is above this, with this many degrees of freedom."""


def grouping(columns: Sequence[DraftColumn]) -> Ints:
    """Number the rows, alike where all these columns agree."""
    return np.unique(np.column_stack([c.codes for c in columns]), axis=0, return_inverse=True)[1]


def determines(groups: Ints, codes: Ints) -> bool:
    """Say whether rows of one group always share their code."""
    return len(np.unique(groups * (codes.max() + 1) + codes)) == len(np.unique(groups))


def surely_determines(groups: Ints, codes: Ints, chance: float = CHANCE) -> bool:
    """Say whether rows of one group share their code, and too often for that to be chance."""
    agree = float(((np.bincount(codes) / len(codes)) ** 2).sum())
    return agree ** (len(groups) - len(np.unique(groups))) < chance and determines(groups, codes)


def rises_or_falls_with(column: DraftColumn, other: DraftColumn) -> bool:
    """Say whether two columns order the rows alike, as a value and its logarithm do."""
    codes, others = column.codes, other.codes
    alike = np.array_equal(codes, others) or np.array_equal(codes, others.max() - others)
    return alike and column.distinct >= 3 and len(codes) >= FEWEST_ROWS


def tracks(column: DraftColumn, other: DraftColumn) -> bool:
    """Say whether two columns are nearly proportional, as two measures of one property are."""
    if column.numbers is None or other.numbers is None:
        return False
    both = ~np.isnan(column.numbers + other.numbers)
    first, second = column.numbers[both], other.numbers[both]
    varied = both.sum() >= FEWEST_ROWS and np.ptp(first) > 0 and np.ptp(second) > 0
    return bool(varied and abs(np.corrcoef(first, second)[0, 1]) > TRACKING)


def grades(column: DraftColumn, goal: DraftColumn) -> bool:
    """Say whether a column of two verdicts, such as pass and fail, parts high results from low."""
    verdicts = {level.casefold() for level in column.spellings.values()}
    if goal.numbers is None or len(verdicts) != 2 or not verdicts <= VERDICTS:
        return False
    ranked = column.codes[np.argsort(goal.numbers)[: len(goal.values)]]
    return len(ranked) >= FEWEST_ROWS and np.count_nonzero(np.diff(ranked)) == 1


def is_computed(column: DraftColumn, terms: Floats, *, log: bool = False) -> bool:
    """Say whether a column, or its logarithm, is linear in `terms` but for its rounding."""
    values = column.values
    if column.distinct < 5 or (log and values.min() <= 0):
        return False
    rounding = max(last_digit(values), 1e-3 * values.std()) / (values if log else 1)
    residuals, _, chance = _regression(np.log(values) if log else values, terms)
    within = np.abs(residuals) <= np.broadcast_to(rounding, values.shape)[: len(residuals)]
    return chance < CHANCE**1.5 and bool(within.all())


def dependence(column: DraftColumn, terms: Floats) -> bool | None:
    """Say whether `terms` predict a column's ranks; None where there are too few rows to tell."""
    ranks = np.searchsorted(np.sort(column.values), column.values).astype(float)
    _, spare, chance = _regression(ranks, terms)
    if chance < 10 * CHANCE:
        return True
    return False if chance > FREE_CHANCE and spare >= FREE_ROWS else None


def terms_of(columns: Sequence[DraftColumn]) -> Floats:
    """Return numbers as they are and a term for each level of a text: (rows, terms)."""
    return np.column_stack(
        [
            np.nan_to_num(c.numbers)
            if c.numbers is not None
            else c.codes[:, None] == np.arange(min(c.distinct, MOST_TERMS))
            for c in columns
        ]
    ).astype(float)


def with_entropy(amounts: Floats) -> Floats:
    """Add the ideal entropy of mixing to a mixture's amounts."""
    shares = amounts / np.maximum(amounts.sum(1, keepdims=True), 1e-300)
    return np.column_stack([shares, xlogy(shares, shares).sum(1)])


def _regression(values: Floats, terms: Floats) -> tuple[Floats, int, float]:
    """Fit least squares. Return the residuals, their degrees of freedom, and the F-test's p."""
    values, terms = values[:MOST_ROWS], terms[:MOST_ROWS, -MOST_TERMS:]
    values, terms = values - values.mean(), (terms - terms.mean(0)) / (terms.std(0) + 1e-300)
    weights, _, rank, _ = np.linalg.lstsq(terms, values, rcond=1e-7)
    residuals = values - terms @ weights
    spare = len(np.unique(np.column_stack([terms, values]), axis=0)) - int(rank) - 1
    if spare < 2 or not rank or not values.any():
        return residuals, spare, 1.0
    unexplained = min(float(residuals @ residuals / (values @ values)), 1.0)
    return residuals, spare, float(betainc(spare / 2, rank / 2, unexplained))
