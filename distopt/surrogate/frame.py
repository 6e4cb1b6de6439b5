"""The map from a design's features to the unit cube that a kernel sees."""

from dataclasses import dataclass

import numpy as np

from distopt.arrays import Bools, Floats, Ints

_LEAST_TRACE = 1e-4
"""Smaller amounts are not stretched apart, since the stretch's slope would grow without bound."""
_NUDGE = 1e-6
"""The step of a finite difference."""


@dataclass(frozen=True)
class Frame:
    """Makes the box around both the space and the data the unit cube.

    It can stretch small amounts of a mixture's components, since a trace may change a material out
    of proportion. Below the least amount that was measured the data cannot show that, so there the
    stretch levels off.
    """

    origin: Floats
    extent: Floats
    amounts: Ints
    """The features that are amounts of a component that may be absent."""
    traces: Floats
    """The least amount of each that was measured, apart from none."""

    @classmethod
    def around(cls, features: Floats, is_amount: Bools) -> "Frame":
        origin = np.minimum(features.min(0), 0)
        extent = np.maximum(features.max(0), 1) - origin
        amounts = np.flatnonzero(is_amount)
        measured = ((features - origin) / extent)[:, amounts]
        traces = measured.min(0, where=measured > 0, initial=1.0)
        return cls(origin, extent, amounts, np.maximum(traces, _LEAST_TRACE))

    def __call__(self, features: Floats) -> Floats:
        return (features - self.origin) / self.extent

    def stretch(self, x: Floats, power: float) -> Floats:
        """Raise the amounts in `x`, which lies in the cube, to a power; 0 and 1 stay in place."""
        if len(self.amounts) == 0:
            return x
        amounts, stretched = x[:, self.amounts], x.copy()
        size = np.hypot(amounts, self.traces) / np.hypot(1, self.traces)
        stretched[:, self.amounts] = amounts * size ** (power - 1)
        return stretched

    def slopes(self, x: Floats, power: float) -> tuple[Floats, Floats]:
        """Return the derivatives of `stretch` by `x` and by the logarithm of the power."""
        by_x = self.stretch(x + _NUDGE, power) - self.stretch(x - _NUDGE, power)
        by_power = self.stretch(x, power * (1 + _NUDGE)) - self.stretch(x, power * (1 - _NUDGE))
        return by_x / (2 * _NUDGE), by_power / (2 * _NUDGE)
