"""The map from a design's features to the inputs that a GP sees."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from distopt.arrays import Bools, Floats

_TRACE_POWER = 0.8
_SOFTENING = 1e-4
"""Keeps the slope finite at zero, for the methods that follow gradients."""


@dataclass(frozen=True)
class Frame:
    """Makes the box around both the space and the data the unit cube.

    Small amounts of a mixture's component are stretched. A trace changes a material out of
    proportion: the entropy of mixing and solution hardening both rise steeply from zero.
    """

    origin: Tensor
    extent: Tensor
    amounts: Tensor | None

    @classmethod
    def around(cls, features: Floats, amounts: Bools) -> "Frame":
        origin = torch.tensor(np.minimum(features.min(0), 0))
        extent = torch.tensor(np.maximum(features.max(0), 1)) - origin
        return cls(origin, extent, torch.tensor(amounts) if amounts.any() else None)

    def __call__(self, features: Tensor) -> Tensor:
        x = (features - self.origin) / self.extent
        if self.amounts is None:
            return x
        bent = x * (x.abs() + _SOFTENING) ** (_TRACE_POWER - 1)
        return torch.where(self.amounts, bent, x)
