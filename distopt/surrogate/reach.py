"""Keeps a cautious study's proposals near its measurements, and apart from each other."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.distance import cdist

from distopt.arrays import Bools, Floats

_WEIGHT = 20.0
_LEAST_REACH = 0.4
"""Lets a study grow out of a tight cluster of measurements."""
_APART, _LEAST_APART = 0.4, 0.02


@dataclass(frozen=True)
class Reach:
    """A penalty on designs farther from every measurement than measurements are from each other.

    A GP's trend terms grow without bound away from its data, and expected improvement follows
    them into corners that no one would make. Distances are between features.
    """

    graded: Bools
    """The features that reach applies to. One that was only ever 0 or 1, such as a choice's level,
    cannot be approached by degrees: an untried level would stay out of reach for ever."""
    measured: Floats
    pending: Floats
    spacing: float
    """How far 95 % of the measured designs are, at most, from their nearest neighbours."""

    @classmethod
    def of(cls, features: Floats) -> "Reach":
        graded = ((features != 0) & (features != 1)).any(0)
        measured = np.unique(features * graded, axis=0)
        gaps = np.sort(cdist(measured, measured))[:, :2].max(1)  # the first is a design's own 0
        return cls(graded, measured, features[:0], float(np.quantile(gaps, 0.95)))

    def with_pending(self, pending: Floats) -> "Reach":
        return replace(self, pending=np.vstack([self.pending, pending]))

    def penalty(self, features: Floats) -> tuple[Floats, Floats]:
        """Return the penalty and its gradient: (m, d) -> (m,), (m, d)."""
        reach = max(self.spacing, _LEAST_REACH)
        distance, away = _from_nearest(features * self.graded, self.measured)
        excess = np.maximum(distance / reach - 1, 0)
        gradient = away * (distance > reach)[:, None] / reach
        if len(self.pending):
            apart = max(_APART * self.spacing, _LEAST_APART)
            distance, away = _from_nearest(features, self.pending)
            excess += np.maximum(1 - distance / apart, 0)
            gradient -= away * (distance < apart)[:, None] / apart
        return _WEIGHT * excess, _WEIGHT * gradient


def _from_nearest(features: Floats, others: Floats) -> tuple[Floats, Floats]:
    """The distance from the nearest of `others`, and the unit vector that points away from it."""
    away = features - others[((others**2).sum(1) - 2 * features @ others.T).argmin(1)]
    distance = np.linalg.norm(away, axis=1)
    return distance, away / np.maximum(distance, 1e-12)[:, None]
