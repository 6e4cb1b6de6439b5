"""The replay buffer that all rollout workers fill."""

import numpy as np

from distopt.arrays import Ints
from distopt.rl.task import Transitions

CAPACITY = 200_000


class Replay:
    """Holds the latest `CAPACITY` transitions."""

    def __init__(self) -> None:
        self._parts: list[Transitions] = []

    def clear(self) -> None:
        self._parts = []

    def add(self, transitions: Transitions) -> tuple[int, float]:
        """Return how many transitions are now held, and the sum of the new rewards."""
        self._parts.append(transitions)
        return min(sum(map(len, self._parts)), CAPACITY), float(transitions.reward.sum())

    def sample(self, batches: int, size: int, rng: np.random.Generator) -> tuple[Transitions, Ints]:
        """Draw many batches in one call: the transitions used, and (batches, size) rows of them."""
        if len(self._parts) > 1:
            held = Transitions.join(self._parts)
            self._parts = [held[np.arange(len(held))[-CAPACITY:]] if len(held) > CAPACITY else held]
        drawn = rng.integers(len(self._parts[0]), size=batches * size)
        used = np.zeros(len(self._parts[0]), bool)
        used[drawn] = True
        rows = used.cumsum()[drawn] - 1
        return self._parts[0][np.flatnonzero(used)], rows.reshape(batches, size)
