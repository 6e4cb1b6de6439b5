"""Measured alloys, read from a table like that of Wang et al. (2023), and split for training."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from distopt.arrays import Floats, Ints
from distopt.errors import InputError
from distopt.problems.hea.alloys import ELEMENTS, PROCESS, PROPERTY_SCALES
from distopt.tables import read_table

COMPOSITION = tuple(f"{symbol}(at%)" for symbol in ELEMENTS)
MIN_COMPOSITIONS = 20
MAX_ALLOYS = 20_000
_SUM_TOLERANCE = 1.0  # at%
HELD_OUT = 0.15
"""The share of the rows for validation, and likewise for testing."""
FOLDS = 5


def read_alloys(path: Path, sheet: str | None = None) -> tuple[Floats, dict[str, Floats]]:
    """Return the networks' inputs, (alloys, elements + process), and each measured property."""
    table = read_table(path, sheet, expect=[*COMPOSITION, *PROCESS, *PROPERTY_SCALES])
    if len(table) > MAX_ALLOYS:
        raise InputError(
            f"{table.where} has {len(table):,} alloys; the limit is {MAX_ALLOYS:,}. Use fewer."
        )
    percents = table.matrix(COMPOSITION, required=True)
    wrong = (np.abs(percents.sum(axis=1) - 100) > _SUM_TOLERANCE) | (percents < 0).any(axis=1)
    if wrong.any():
        row = int(wrong.argmax())
        raise InputError(
            f"{table.place(row)}: the elements sum to {percents[row].sum():g} and the smallest is "
            f"{percents[row].min():g}. Give atomic percentages, none negative, that sum to 100."
        )
    fractions = percents / 100
    compositions = len(np.unique(composition_groups(fractions)))
    if compositions < MIN_COMPOSITIONS:
        raise InputError(
            f"{table.where} has {compositions} different compositions. "
            f"Training and testing need at least {MIN_COMPOSITIONS}."
        )
    inputs = np.hstack([fractions, table.matrix(list(PROCESS), required=True)])
    return inputs, {name: table.numbers(name, required=True) for name in PROPERTY_SCALES}


class Split(NamedTuple):
    """Row numbers."""

    train: Ints
    validation: Ints
    test: Ints


def random_split(rows: int, seed: int) -> Split:
    """Split rows 70/15/15 at random."""
    held_out = round(HELD_OUT * rows)
    order = np.random.default_rng(seed).permutation(rows)
    test, validation, train = np.split(order, [held_out, 2 * held_out])
    return Split(train, validation, test)


def composition_groups(fractions: Floats) -> Ints:
    """Number the compositions, taking those that agree to 0.1 at% as one."""
    return np.unique(fractions.round(3), axis=0, return_inverse=True)[1]


def folds(groups: Ints, seed: int) -> list[Split]:
    """Test every row once, and keep the rows of a group on one side of every split."""
    rng = np.random.default_rng(seed)
    names = rng.permutation(np.unique(groups))
    splits = []
    for test in np.array_split(names, FOLDS):
        rest = rng.permutation(np.setdiff1d(names, test))
        validation, train = np.split(rest, [round(HELD_OUT * len(rest))])
        rows = (np.flatnonzero(np.isin(groups, part)) for part in (train, validation, test))
        splits.append(Split(*rows))
    return splits
