"""Keeps a cautious study's proposals near its measurements, and apart from each other."""

import torch
from torch import Tensor

_WEIGHT = 20.0
_LEAST_REACH = 0.4
_APART = 0.4


class Reach:
    """A penalty on designs farther from every measurement than measurements are from each other.

    A GP's trend terms grow without bound away from its data, and expected improvement follows
    them into corners that no one would make. Distances are between features.
    """

    def __init__(self, measured: Tensor, pending: Tensor, radius: float) -> None:
        self._measured, self._pending, self._radius = measured, pending, radius

    @classmethod
    def of(cls, features: Tensor) -> "Reach":
        measured = features.unique(dim=0)
        gaps = (
            torch.cdist(measured, measured).fill_diagonal_(torch.inf).amin(1).nan_to_num(posinf=0)
        )
        return cls(measured, measured[:0], max(float(gaps.quantile(0.95)), _LEAST_REACH))

    def assuming(self, pending: Tensor) -> "Reach":
        return Reach(self._measured, torch.cat([self._pending, pending]), self._radius)

    def penalty(self, x: Tensor) -> Tensor:
        excess = (torch.cdist(x, self._measured).amin(1) / self._radius - 1).relu()
        if len(self._pending):
            crowding = 1 - torch.cdist(x, self._pending).amin(1) / (_APART * self._radius)
            excess = excess + crowding.relu()
        return _WEIGHT * excess
