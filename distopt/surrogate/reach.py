"""Keeps a cautious study's proposals near its measurements, and apart from each other."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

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

    graded: Tensor
    """The features that reach applies to. One that was only ever 0 or 1, such as a choice's level,
    cannot be approached by degrees: an untried level would stay out of reach for ever."""
    measured: Tensor
    pending: Tensor
    spacing: float
    """How far 95 % of the measured designs are, at most, from their nearest neighbours."""

    @classmethod
    def of(cls, features: Tensor) -> "Reach":
        graded = ((features != 0) & (features != 1)).any(0)
        measured = torch.unique(features * graded, dim=0)
        gaps = torch.cdist(measured, measured).fill_diagonal_(torch.inf).amin(1)
        return cls(graded, measured, features[:0], float(gaps.nan_to_num(posinf=0).quantile(0.95)))

    def assuming(self, pending: Tensor) -> "Reach":
        return replace(self, pending=torch.cat([self.pending, pending]))

    def penalty(self, x: Tensor) -> Tensor:
        nearest = torch.cdist(x * self.graded, self.measured).amin(1)
        excess = (nearest / max(self.spacing, _LEAST_REACH) - 1).relu()
        if len(self.pending):
            apart = max(_APART * self.spacing, _LEAST_APART)
            excess = excess + (1 - torch.cdist(x, self.pending).amin(1) / apart).relu()
        return _WEIGHT * excess
