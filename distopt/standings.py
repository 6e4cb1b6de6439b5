"""The one rule for which design is best, which meet the limits, and which form the front."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from distopt.arrays import Bools, Floats, Ints
from distopt.goals import Goals
from distopt.space import Choice, Variable


@dataclass(frozen=True)
class Standings:
    """The distinct designs that have a measurement, each judged by the mean of its replicates.

    `ranking` and `front` index those designs. Neither holds one at a retired level, which cannot
    be made again.
    """

    goals: Goals
    rows: list[list[int]]
    """The positions of each design's measurements among those given."""
    y: Floats
    """Each goal's mean over the rows that measured it, or NaN: (designs, goals)."""
    retired: Bools
    censored: Ints
    """-1 where a replicate lies below what was recorded of it, 1 where above, and otherwise 0."""

    @classmethod
    def of(
        cls,
        goals: Goals,
        variables: Iterable[Variable],
        designs: Sequence[Mapping[str, Any]],
        y: Floats,
        censored: Ints | None = None,
    ) -> "Standings":
        """Group `designs`, whose outcomes `y` are (rows, goals) with NaN where not measured."""
        variables = list(variables)
        names = [name for variable in variables for name in variable.names]
        measured = ~np.isnan(y)
        replicates: dict[tuple[object, ...], list[int]] = {}
        for row in np.flatnonzero(measured.any(1)).tolist():
            key = tuple([_setting(designs[row][name]) for name in names])
            replicates.setdefault(key, []).append(row)
        rows = list(replicates.values())
        order = np.array([row for each in rows for row in each], np.int64)
        starts = np.cumsum([0, *map(len, rows)])[:-1]
        sums = np.add.reduceat(np.where(measured, y, 0.0)[order], starts)
        counts = np.add.reduceat(measured[order].astype(float), starts)
        choices = [each for each in variables if isinstance(each, Choice) and each.retired]
        retired = [any(designs[own[0]][c.name] in c.retired for c in choices) for own in rows]
        sides = np.zeros(y.shape, np.int64) if censored is None else censored
        below, above = (np.logical_or.reduceat(sides[order] == k, starts) for k in (-1, 1))
        # Replicates with opposite bounds show nothing, so the side that may hide the worse counts.
        worse = [g.sign if g.direction else 1 if g.at_least is None else -1 for g in goals]
        sides = np.where(below & above, np.array(worse, np.int64), 1 * above - 1 * below)
        means = sums / np.where(counts, counts, np.nan)
        return cls(goals, rows, means, np.array(retired, bool), sides)

    @cached_property
    def values(self) -> Floats:
        """Each design's one objective, or else its figure of merit."""
        return self.goals.values(self.y)

    @cached_property
    def meets_limits(self) -> Bools:
        return self.goals.meet_limits(self.y, self.censored)

    @cached_property
    def flattered(self) -> Bools:
        """Which designs have an objective that is known only to be worse than recorded."""
        each = [g.is_flattered(c) for g, c in zip(self.goals, self.censored.T, strict=True)]
        return np.asarray(np.any(each, axis=0))

    @cached_property
    def ranking(self) -> Ints:
        """The designs that have every objective: by distance from the limits, then by merit.

        One whose bound may hide a worse value comes after those that were measured.
        """
        bounds_first = np.argsort(~self.censored.any(1), kind="stable")  # ">80" beats 80.
        order = bounds_first[self.goals.ranking(self.y[bounds_first])]
        met = self.meets_limits[order]
        order = order[np.lexsort((self.flattered[order] & met, ~met))]
        return order[~self.retired[order]]

    @cached_property
    def front(self) -> Ints:
        """The designs that meet the limits and that no other beats in every objective."""
        losses, left = self.goals.losses(self.y), self.ranking[self.meets_limits[self.ranking]]
        if not self.flattered[left].all():
            left = left[~self.flattered[left]]
        kept = []
        while len(left):  # The best by any positive weighting is never dominated.
            best, left = left[0], left[1:]
            kept.append(best)
            others = losses[left]
            left = left[~((losses[best] <= others).all(1) & (losses[best] < others).any(1))]
        return np.array(kept, np.int64)


def _setting(value: object) -> object:
    """Make 0.3 and 0.1 + 0.2 one setting."""
    return float(f"{value:.13g}") if isinstance(value, float) else value
