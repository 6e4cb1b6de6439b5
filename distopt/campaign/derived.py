"""Recognising columns that follow from others, and so cannot be chosen freely."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from distopt.campaign import relations
from distopt.campaign.columns import SETTINGS, DraftColumn

MOST_ORIGINS = 20
"""The most columns of numbers that are tried as the origins of another."""
MOST_PAIRED = 10
"""The most that are tried in pairs."""
OWN_VALUES = 0.7
"""A column with a distinct value for this share of the compositions is a property of them."""


class Derivation(NamedTuple):
    """Why a column is derived."""

    reason: str
    sure: bool = True
    rival: DraftColumn | None = None
    """An origin that, by their values, could as well be derived from this column."""


def names(columns: Sequence[DraftColumn]) -> str:
    return ", ".join(c.name for c in columns[:3]) + (", ..." if len(columns) > 3 else "")


class FreeColumns:
    """The mixtures, and the columns so far found to be free."""

    def __init__(
        self, mixtures: Sequence[Sequence[DraftColumn]], columns: Sequence[DraftColumn]
    ) -> None:
        self._mixtures = mixtures
        self._choices: list[DraftColumn] = []
        self._numbers: list[DraftColumn] = []
        planned = [*(c for c in columns if c.is_planned), *(c for m in mixtures for c in m)]
        groups = relations.grouping(planned or columns)
        self._designs = np.unique(groups, return_index=True)[1]
        """A row of each design. Replicates are no evidence that one setting fixes another."""

    def add(self, column: DraftColumn) -> None:
        if column.numbers is None or column.is_coded:
            self._choices.append(column)
        if column.numbers is not None:
            self._numbers = [*self._numbers, column][-MOST_ORIGINS:]

    def explain(self, column: DraftColumn) -> Derivation | None:
        """Say what a column without gaps follows from, if anything."""
        found = self._from_a_choice(column)
        if found or column.numbers is None:
            return found
        return self._from_a_mixture(column) or self._from_numbers(column)

    def _fix(self, origins: Sequence[DraftColumn], column: DraftColumn) -> bool:
        groups = relations.grouping(origins)
        return relations.surely_determines(groups[self._designs], column.codes[self._designs])

    def _from_a_choice(self, column: DraftColumn) -> Derivation | None:
        """Recognise another name for a choice's levels, such as SMILES, or a property of each."""
        for other in self._choices:
            if relations.determines(other.codes, column.codes):
                akin, same = column.shares_a_word(other), other.distinct == column.distinct
                renames = same and column.distinct > 2
                if (
                    (same and akin)
                    or (renames and relations.surely_determines(other.codes, column.codes))
                    or self._fix([other], column)
                ):
                    return Derivation(
                        f"it follows from {other.name}", akin or not column.names_a_setting
                    )
        return None

    def _from_a_mixture(self, column: DraftColumn) -> Derivation | None:
        for members in self._mixtures:
            amounts = relations.terms_of(members)
            if np.allclose(column.values, amounts.sum(1), rtol=1e-4):
                return Derivation(f"it is the sum of {names(members)}")
            # A process may be the same for each composition, but would not differ for every one.
            own = column.distinct > OWN_VALUES * len(np.unique(amounts, axis=0))
            if relations.is_computed(column, relations.with_entropy(amounts)) or (
                own and not column.says(SETTINGS) and self._fix(members, column)
            ):
                return Derivation(f"it is computed from {names(members)}")
        return None

    def _from_numbers(self, column: DraftColumn) -> Derivation | None:
        for other in self._numbers:
            if relations.rises_or_falls_with(column, other):
                sure = column.shares_a_word(other) or not column.says(SETTINGS)
                return Derivation(
                    f"it moves in step with {other.name}", sure, _rival(column, [other])
                )
        everything = [*self._numbers, *(c for members in self._mixtures for c in members)]
        positive = [c for c in self._numbers if c.values.min() > 0]
        for origins, log in ((everything, False), (positive, True)):
            if _is_computed(column, origins, log):
                for each in list(origins):  # Name only those that it needs.
                    fewer = [c for c in origins if c is not each]
                    origins = fewer if _is_computed(column, fewer, log) else origins
                rival = _rival(column, [c for c in origins if c in self._numbers])
                return Derivation(f"it is computed from {names(origins)}", True, rival)
        return self.from_a_pair(column)

    def from_a_pair(self, column: DraftColumn) -> Derivation | None:
        """Recognise any function of two settings that each have fewer values."""
        simpler = [c for c in self._numbers if c.is_planned and c.distinct < column.distinct]
        for pair in combinations([] if column.says(SETTINGS) else simpler[:MOST_PAIRED], 2):
            if self._fix(pair, column):
                return Derivation(f"it follows from {names(pair)}")
        return None


def plainness(column: DraftColumn) -> tuple[float, float]:
    """Sort first what looks most chosen: few values, and round ones. Scattered ones all tie."""
    return (column.distinct, round(column.digits)) if column.is_planned else (np.inf, 0)


def _rival(column: DraftColumn, origins: Sequence[DraftColumn]) -> DraftColumn | None:
    """Return the last of the origins that are no plainer than the column."""
    return next((c for c in reversed(origins) if plainness(c) >= plainness(column)), None)


def _is_computed(column: DraftColumn, origins: Sequence[DraftColumn], log: bool) -> bool:
    """Test for a weighted sum of the origins or, with `log`, for a product of their powers."""
    if not origins:
        return False
    terms = relations.terms_of(origins)
    return relations.is_computed(column, np.log(terms) if log else terms, log=log)


def same_mixture(one: Sequence[DraftColumn], other: Sequence[DraftColumn]) -> bool:
    """Say whether two mixtures differ only by a factor for each component, as at% and wt% do."""
    if len(one) != len(other):
        return False
    first, second = relations.terms_of(one), relations.terms_of(other)
    varying = (first.std(0) > 0) & (second.std(0) > 0)
    pairs = zip(first.T[varying], second.T[varying], strict=True)
    return len(first) > 4 and varying.any() and all(np.corrcoef(a, b)[0, 1] > 0.9 for a, b in pairs)
