"""Division of measured alloys into training, validation and test rows."""

from typing import NamedTuple

import numpy as np

from distopt.arrays import Floats, Ints

HELD_OUT = 0.15
FOLDS = 5


class Split(NamedTuple):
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
