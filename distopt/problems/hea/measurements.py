"""Measured alloys, read from a table laid out like the workbook of Wang et al. (2023)."""

from pathlib import Path

import numpy as np

from distopt.arrays import Floats
from distopt.errors import InputError
from distopt.problems.hea.alloys import ELEMENTS, PROCESS, PROPERTY_SCALES
from distopt.problems.hea.splits import composition_groups
from distopt.tables import read_table

COMPOSITION = tuple(f"{symbol}(at%)" for symbol in ELEMENTS)
MIN_COMPOSITIONS = 20
MAX_ALLOYS = 20_000
_SUM_TOLERANCE = 1.0  # at%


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
