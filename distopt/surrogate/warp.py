"""The map from measured values to the standardised ones that a GP sees."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from distopt.arrays import Floats

_OFFSET = 0.1


def positive(values: Floats) -> tuple[float, float]:
    """Return the origin and unit that put the least value at `_OFFSET` and the median 1 above."""
    gaps = values - values.min()
    unit = float(np.median(gaps) or gaps.max() or 1.0)
    return float(values.min()) - _OFFSET * unit, unit


def box_cox(logs: Tensor, power: Tensor) -> Tensor:
    """Return (u^power − 1) / power, given log u."""
    power = torch.where(power.abs() < 1e-6, power + 2e-6, power)
    return torch.expm1(power * logs) / power


@dataclass(frozen=True)
class Warp:
    """z = (box_cox((value − origin) / unit) − mean) / sd, which rises with the value.

    Values are those to be minimised. A power below 1 compresses the bad ones; 1 is a plain
    standardisation.
    """

    origin: float
    unit: float
    power: float
    mean: float = 0.0
    sd: float = 1.0

    @classmethod
    def of(cls, values: Floats, power: float) -> "Warp":
        origin, unit = positive(values)
        bent = cls(origin, unit, power)(values)
        return cls(origin, unit, power, float(bent.mean()), float(bent.std()) or 1.0)

    def __call__(self, values: Floats) -> Floats:
        u = (values - self.origin) / self.unit
        if self.power != 1:
            logs = torch.tensor(np.log(np.maximum(u, 1e-9)))
            u = 1 + box_cox(logs, logs.new_tensor(self.power)).numpy()
        return (u - self.mean) / self.sd

    def inverse(self, z: Floats) -> Floats:
        u = z * self.sd + self.mean
        if self.power != 1:
            power = self.power + 2e-6 * (abs(self.power) < 1e-6)
            u = np.exp(np.minimum(np.log1p(np.maximum(power * (u - 1), 1e-12 - 1)) / power, 200))
        return self.origin + self.unit * u
