"""The one number by which the trials of a problem are compared, whatever its goals."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from distopt.arrays import Bools, Floats
from distopt.goals import Goals

_MARGIN = 0.1
"""How far the reference point lies beyond the front, as a share of its distance from the ideal."""
_BLOCK = 128
"""Points that are compared with the front at once."""


@dataclass(frozen=True)
class Measure:
    """Scores any trial on scales taken from all of them. Each `y` is (evaluations, goals)."""

    goals: Goals
    trials: Sequence[Floats]
    earlier: Floats
    """The outcomes that every trial started from."""

    @property
    def name(self) -> str:
        goals = self.goals
        if not goals.objectives:
            return "count within the limits"
        if len(goals.objectives) > 1:
            return "hypervolume" if goals.pareto else "best figure of merit"
        goal = goals[goals.objectives[0]]
        return f"best {goal.name}" if goal.target is None else f"least miss of {goal.name}"

    @property
    def sign(self) -> float:
        """The factor that makes smaller better."""
        objectives = self.goals.objectives
        return self.goals[objectives[0]].sign if len(objectives) == 1 else -1

    @property
    def explanation(self) -> str:
        """What the name leaves unsaid, if anything."""
        goals, limited = self.goals, any(goal.is_limited for goal in self.goals)
        if not goals.objectives:
            return "Trials are compared on how many of their evaluations meet the limits."
        if goals.pareto:
            return (
                "Hypervolume is the share of one box, common to all trials, that a trial's front "
                "dominates." + (" Only designs within the limits count." * limited)
            )
        sentences = []
        if len(goals.objectives) > 1:
            sentences.append("The figure of merit scales each goal alike in all trials.")
        if limited:
            sentences.append(
                "Only designs within the limits count. Until a trial has one, it scores as the "
                "worst that any trial found."
            )
        return " ".join(sentences)

    def so_far(self, y: Floats) -> Floats:
        """Return a trial's score after each evaluation, or NaN while it has none."""
        goals = self.goals
        if not goals.objectives:
            return np.cumsum(self._counts(y), dtype=np.float64)
        if goals.pareto:
            both = np.vstack([self.earlier, y])
            return hypervolumes(self._in_unit_box(both))[len(self.earlier) :]
        best = np.fmin.accumulate(self.loss(y))
        if any(goal.is_limited for goal in goals):
            # Leaving out the trials that met no limit would reward a method for missing them.
            best = np.where(np.isnan(best), self._worst, best)
        return self.sign * best

    def has_scored(self, y: Floats) -> Bools:
        """Tell after which evaluations a trial has a design that counts."""
        return np.logical_or.accumulate(self._counts(y))

    @cached_property
    def _pooled(self) -> Floats:
        return np.vstack([self.earlier, *self.trials])

    @cached_property
    def _factors(self) -> Floats:
        return self.goals.factors(self._pooled)

    @cached_property
    def _worst(self) -> float:
        return float(np.fmax.reduce(self.loss(self._pooled), initial=np.nan))

    def _counts(self, y: Floats) -> Bools:
        """Mark the evaluations that meet the limits and have every objective."""
        return np.asarray((self.goals.shortfall(y) == 0) & np.isfinite(self.goals.losses(y)).all(1))

    def loss(self, y: Floats) -> Floats:
        """Return each evaluation's figure of merit with smaller better, or NaN if it has none."""
        return np.where(self._counts(y), self.goals.losses(y) @ self._factors, np.nan)

    @cached_property
    def _box(self) -> tuple[Floats, Floats]:
        """Return the ideal point, and the way from it to the reference point.

        The box holds the front of all trials together, and at least the better half of each
        objective's results, so that a weak method scores too.
        """
        from moocore import is_nondominated

        losses = self.goals.losses(self._pooled[self._counts(self._pooled)])
        if not len(losses):
            return np.zeros(losses.shape[1]), np.ones(losses.shape[1])
        nadir = losses[is_nondominated(losses)].max(0)
        span = np.maximum(nadir, np.median(losses, axis=0)) - losses.min(0)
        return losses.min(0), np.where(span > 0, span, 1.0) * (1 + _MARGIN)

    def _in_unit_box(self, y: Floats) -> Floats:
        ideal, span = self._box
        return np.where(self._counts(y)[:, None], (self.goals.losses(y) - ideal) / span, 1.0)


def hypervolumes(points: Floats) -> Floats:
    """Return the volume that the first 1, 2, ... points dominate, up to (1, ..., 1)."""
    from moocore import hypervolume

    reference, front = np.ones(points.shape[1]), points[:0]
    gains, inside = np.zeros(len(points)), np.flatnonzero((points < 1).all(1))
    for start in range(0, len(inside), _BLOCK):
        rows = inside[start : start + _BLOCK]
        # Most points are dominated on arrival, which is quicker to see for many at once.
        dominated = np.ones((len(rows), len(front)), bool)
        for new, held in zip(points[rows].T, front.T, strict=True):
            dominated &= held <= new[:, None]
        for row in rows[~dominated.any(1)]:
            point = points[row]
            if not (front <= point).all(1).any():
                shared = hypervolume(np.maximum(front, point), ref=reference) if len(front) else 0
                gains[row] = max(np.prod(1 - point) - shared, 0)
                front = np.vstack([front[(front < point).any(1)], point])
    return np.cumsum(gains)
