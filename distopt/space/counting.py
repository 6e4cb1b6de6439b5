"""Counts the mixtures of a simplex exactly, so that one can be picked by its rank."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from distopt.arrays import Bools, Ints


class Ranking:
    """Ranks the ways to share `total` quanta among components.

    Component j takes 0 if it is `optional`, or from `least[j]` to `high[j]` quanta, which uses
    `cost[j]` of the `slots`. Counts are Python integers: they pass 2**53 for ordinary alloys.
    """

    def __init__(
        self, least: Ints, high: Ints, optional: Bools, cost: Ints, slots: int, total: int
    ) -> None:
        self._rules = list(zip(least, high, optional, cost, strict=True))
        self._slots, self._total = slots, total
        ways = np.zeros((slots + 1, total + 1), object)
        ways[:, 0] = 1
        amounts = np.arange(total + 1)
        # _below[j][s, r]: the ways for components after j to take fewer than r quanta in s slots.
        self._below: list[NDArray[Any]] = []
        for fewest, most, may_skip, used in reversed(self._rules):
            below = np.zeros((slots + 1, total + 2), object)
            np.cumsum(ways, axis=1, out=below[:, 1:])
            self._below.insert(0, below)
            ways = ways if may_skip else np.zeros_like(ways)
            if fewest <= most and used <= slots:
                rest = below[: slots + 1 - used]
                top, bottom = np.maximum(amounts - fewest + 1, 0), np.maximum(amounts - most, 0)
                ways[used:] += rest[:, top] - rest[:, bottom]
        self.size = int(ways[slots, total])

    def unrank(self, ranks: NDArray[Any]) -> Ints:
        """Return the mixture of each rank in `range(size)`: (n,) -> (n, components)."""
        ranks = ranks.astype(object)
        left, slots = np.full(len(ranks), self._total), np.full(len(ranks), self._slots)
        levels = np.zeros((len(ranks), len(self._rules)), np.int64)
        for j, (_, most, may_skip, used) in enumerate(self._rules):
            below = self._below[j]
            skipping = (below[slots, left + 1] - below[slots, left]) * int(may_skip)
            present = ranks >= skipping
            slots = slots - used * present
            for s in np.unique(slots[present]):
                rows = present & (slots == s)
                target = ranks[rows] - skipping[rows] + below[s, np.maximum(left[rows] - most, 0)]
                rest = np.searchsorted(below[s], target, side="right") - 1
                ranks[rows] = target - below[s, rest]
                levels[rows, j] = left[rows] - rest
            left = left - levels[:, j]
        return levels

    def sample(self, rng: np.random.Generator, n: int) -> Ints:
        """Draw `n` mixtures uniformly."""
        length = self.size.bit_length() // 8 + 9
        data = rng.bytes(n * length)
        draws = [int.from_bytes(data[i * length : (i + 1) * length]) for i in range(n)]
        return self.unrank(np.array(draws, object) % self.size)
