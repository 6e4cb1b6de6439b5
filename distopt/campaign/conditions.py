"""Recognising a column that has a value only under some levels of another: its `when`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from distopt.arrays import Bools
from distopt.campaign import relations
from distopt.campaign.bounds import tidy
from distopt.campaign.columns import RESULTS, DraftColumn
from distopt.tables import is_blank

CHANCE = 0.02
"""A pattern counts once it is less likely than this by chance. Few pairs of columns are tried."""
_NOTHING = frozenset({"0", "none", "no"})


@dataclass(frozen=True)
class Dependence:
    """A column has values in just the `rows` in which its `parent` is at one of `levels`."""

    parent: str
    levels: list[Any]
    rows: Bools

    @property
    def when(self) -> dict[str, list[Any]]:
        return {self.parent: self.levels}


def find_condition(column: DraftColumn, columns: Sequence[DraftColumn]) -> Dependence | None:
    """Return the choice under whose levels, and only there, a column is blank, 0 or "none"."""
    parents = [c for c in columns if (c.numbers is None or c.is_coded) and not c.says(RESULTS)]
    for absent in _absences(column):
        if absent.all() or not absent.any():
            continue
        for parent in sorted(parents, key=lambda parent: parent.distinct):
            if _decides(parent, column, absent):
                levels = [parent.level(row) for row in np.flatnonzero(~absent).tolist()]
                ordered = sorted(set(levels if parent.numbers is None else map(tidy, levels)))
                return Dependence(parent.name, ordered, ~absent)
    return None


def _absences(column: DraftColumn) -> list[Bools]:
    """Return the rows that may lack the column: the blank ones, or those and the zeros."""
    blank = np.array(list(map(is_blank, column.texts)), bool)
    if column.numbers is None:
        return [blank, blank | [text.casefold() in _NOTHING for text in column.texts]]
    blank |= [text.casefold() in _NOTHING for text in column.texts] & ~column.zeros
    return [blank] if (column.values < 0).any() else [blank, blank | column.zeros]


def _decides(parent: DraftColumn, column: DraftColumn, absent: Bools) -> bool:
    if parent is column or any(not parent.texts[row] for row in np.flatnonzero(~absent)):
        return False
    # Two texts that are "none" in the same rows would each depend on the other.
    if column.numbers is None and (parent.distinct, parent.position) > (
        column.distinct,
        column.position,
    ):
        return False
    if relations.determines(parent.codes, column.codes):  # A property of each level may be 0 too.
        return False
    is_switch = parent.distinct == 2 and parent.says_yes_or_no
    return relations.surely_determines(
        parent.codes, absent.astype(np.int64), 1 if is_switch else CHANCE
    )
