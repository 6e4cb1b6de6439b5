"""Shares designs between the local search and the global ones, by what each has lately gained."""

import numpy as np

from distopt.arrays import Floats, Ints
from distopt.history import keys

_LEAST, _MOST = 0.2, 0.8
"""Bounds on the local share. Each side keeps enough designs to show that it has become useful."""
_UNTRIED = 0.25
"""The local share while no result is known to be either side's, as in a study built anew."""
_MEMORY, _RECENT = 0.95, 60
"""A result counts this much less than the next one, and only so many count."""
_GOLDEN = (5**0.5 - 1) / 2


class Allotment:
    """Credits a design with its gain over the best result known when it was chosen.

    That makes the credit independent of the order in which results arrive.
    """

    def __init__(self) -> None:
        self._chosen: dict[bytes, tuple[bool, float]] = {}

    def record(self, design: Ints, local: bool, best: float) -> None:
        self._chosen[keys(design[None])[0]] = (local, best)

    def share(self, levels: Ints, merits: Floats) -> float:
        """Return the local search's share, given the told designs in order. Less is better."""
        gains, counts = np.zeros(2), np.zeros(2)
        latest = zip(keys(levels[::-1][:_RECENT]), merits[::-1].tolist(), strict=False)
        for age, (key, merit) in enumerate(latest):
            if key in self._chosen:
                local, best = self._chosen[key]
                counts[int(local)] += _MEMORY**age
                gains[int(local)] += _MEMORY**age * (best - merit if merit < best < np.inf else 0)
        if not counts.any():
            return _UNTRIED
        rates = gains / np.where(counts > 0, counts, 1)
        return _LEAST + (_MOST - _LEAST) * (float(rates[1] / rates.sum()) if rates.any() else 0.5)

    @staticmethod
    def is_due(number: int, share: float) -> bool:
        """Whether design `number` is local. Multiples of the golden ratio spread those evenly."""
        return number * _GOLDEN % 1 < share
