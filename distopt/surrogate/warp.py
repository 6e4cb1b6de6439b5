"""The map from measured values to the standardised ones that a GP sees."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import boxcox, inv_boxcox

from distopt.arrays import Floats

LARGEST = 1e50
"""Larger values, which stand for "very bad", would overflow when raised to a power."""
_OFFSET = 0.1
_FINEST = 1e-30
"""The least share of the values' range that is resolved, so that no power of a ratio overflows."""
_LARGEST_EXPONENT = 200.0


@dataclass(frozen=True)
class Warp:
    """z = (BoxCox((value − origin) / unit) − mean) / sd, which rises with the value.

    A power below 1 compresses high values, 0 takes logarithms, and 1 is a plain standardisation.
    Below `least`, the lowest (value − origin) / unit that it bends, the map goes on in a line.
    """

    origin: float
    unit: float
    least: float
    power: float = 1.0
    mean: float = 0.0
    sd: float = 1.0

    @classmethod
    def of(cls, values: Floats, from_zero: bool = False) -> "Warp":
        """Put the least value a little above the origin, and the median a unit higher.

        With `from_zero`, positive values that come closer to 0 than that have their origin there.
        """
        low = float(values.min())
        span = float(np.ptp(values))
        unit = float(np.median(values - low)) or span or _OFFSET * abs(low) or 1.0
        unit = max(unit, _FINEST * span)
        least = min(_OFFSET, max(low / unit, _FINEST)) if from_zero and low > 0 else _OFFSET
        return cls(low - least * unit, unit, least).bent(values, 1.0)

    def bent(self, values: Floats, power: float) -> "Warp":
        """Return the warp with another power, which standardises `values`."""
        bent = boxcox(self.ratios(values), power)
        return replace(self, power=power, mean=float(bent.mean()), sd=float(bent.std()) or 1.0)

    def ratios(self, values: Floats) -> Floats:
        """Return what is raised to the power."""
        return np.maximum((values - self.origin) / self.unit, self.least)

    def __call__(self, values: Floats) -> Floats:
        below = np.minimum((values - self.origin) / self.unit - self.least, 0)
        bent = boxcox(self.ratios(values), self.power) + below * self.least ** (self.power - 1)
        return np.asarray((bent - self.mean) / self.sd)

    def slope(self, values: Floats) -> Floats:
        """Return the derivative, which carries an error in the values to the standardised scale."""
        return self.ratios(values) ** (self.power - 1) / self.spread

    def with_log_tail(self, values: Floats, top: float) -> Floats:
        """Warp the values up to `top`, and go on from there in logarithms.

        Those count from the origin or from 0, whichever is farther.
        """
        reach = max(top - self.origin, abs(top))
        slope = self.slope(np.array(top))
        beyond = slope * reach * np.log1p(np.maximum(values - top, 0) / reach)
        return np.asarray(self(np.minimum(values, top)) + beyond)

    def inverse(self, z: Floats) -> Floats:
        bent, lowest = z * self.sd + self.mean, boxcox(self.least, self.power)
        below = np.minimum(bent - lowest, 0) / self.least ** (self.power - 1)
        highest = boxcox(np.exp(_LARGEST_EXPONENT / max(self.power, 1)), self.power) * (1 - 1e-9)
        ratios: Floats = inv_boxcox(bent.clip(lowest, highest), self.power) + below
        return self.origin + self.unit * ratios

    @property
    def spread(self) -> float:
        """What one standard deviation is in the values' units, if the power is 1."""
        return self.unit * self.sd
