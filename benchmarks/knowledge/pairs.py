"""Pairs of published tables: one to search, and a related one from which a source is drawn."""

from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np
from scipy.stats import rankdata

from benchmarks.arena.tables import measurements
from distopt import Space
from distopt.arrays import Floats
from distopt.space import Design

Kind = Literal["none", "related", "shuffled", "reversed", "unrelated"]
Table = tuple[list[Design], Floats]
"""Designs, and their results with smaller better."""

SCORED = {
    "arylation": ("arylation at 105", "arylation at 90 120"),
    "bromo-ethyl": ("halide-8", "halide-5"),
    "iodo-trifluoromethyl": ("halide-3", "halide-9"),
    "bromopyridine": ("halide-11", "halide-14"),
    "oer": ("oer-3851", "oer-3496"),
}
"""Each pair's target and source."""
TUNED = {
    "arylation-cold": ("arylation at 90", "arylation at 120"),
    "iodo-methoxy": ("halide-6", "halide-12"),
    "chloropyridine": ("halide-13", "halide-1"),
    "iodopyridine": ("halide-15", "halide-2"),
    "bromo-trifluoromethyl": ("halide-2", "halide-4"),
    "iodo-ethyl": ("halide-9", "halide-6"),
    "bromo-methoxy": ("halide-5", "halide-10"),
    "chloropyridine-2": ("halide-10", "halide-12"),
    "bromopyridine-3": ("halide-14", "halide-15"),
    "arylation-hot": ("arylation at 120", "arylation at 105"),
    "oer-back": ("oer-3496", "oer-3851"),
}
"""The pairs on which the model was chosen."""
SOURCE_ROWS = 100


def _table(name: str) -> Table:
    name, _, temperatures = name.partition(" at ")
    designs, values = measurements(name)
    if temperatures:
        kept = np.isin([each.pop("x4") for each in designs], list(map(float, temperatures.split())))
        designs, values = [designs[row] for row in np.flatnonzero(kept)], values[kept]
    return designs, values if name.startswith("oer") else -values


def _relabelled(designs: list[Design], rng: np.random.Generator) -> list[Design]:
    """Swap a mixture's components, or else each variable's levels: the pattern stays, but moves."""
    names = list(designs[0])
    if all(isinstance(value, float) for value in designs[0].values()):
        order = rng.permutation(names).tolist()
        return [dict(zip(names, map(each.__getitem__, order), strict=True)) for each in designs]
    swaps = {}
    for name in names:
        levels = sorted({each[name] for each in designs})
        swaps[name] = dict(zip(levels, rng.permutation(levels).tolist(), strict=True))
    return [{name: swaps[name][each[name]] for name in names} for each in designs]


@dataclass(frozen=True)
class Pair:
    space: Space
    target: Table
    related: Table

    def source(self, kind: Kind, seed: int, rows: int = SOURCE_ROWS) -> Table:
        """Draw rows of the related table, and put them on a scale of their own."""
        rng = np.random.default_rng(seed)
        designs, values = self.related
        drawn = rng.permutation(len(designs))[: 0 if kind == "none" else rows]
        values = values[rng.permutation(drawn) if kind == "shuffled" else drawn]
        designs = [designs[row] for row in drawn]
        if kind == "unrelated":
            designs = _relabelled(designs, rng)
        return designs, 7 + (-30 if kind == "reversed" else 30) * values

    def results(self) -> dict[frozenset[object], tuple[float, int]]:
        """Return each design's result and rank, by its items."""
        designs, values = self.target
        found = zip(values.tolist(), rankdata(values, "min").tolist(), strict=True)
        return dict(zip((frozenset(each.items()) for each in designs), found, strict=True))


@cache
def pair(name: str) -> Pair:
    target, related = map(_table, (SCORED | TUNED)[name])
    return Pair(Space.from_candidates(target[0]), target, related)
