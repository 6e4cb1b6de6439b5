"""The replay buffer that all rollout workers fill."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from distopt.arrays import Ints
from distopt.rl.network import Singles

CAPACITY = 200_000


@dataclass(frozen=True)
class Experience:
    """Arrays with a row for each step taken. Each kind of agent adds what it learns from."""

    state: Singles
    reward: Singles

    def __len__(self) -> int:
        return len(self.reward)

    def __getitem__(self, rows: Ints) -> Self:
        return type(self)(*(column.take(rows, 0) for column in vars(self).values()))

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(each).values() for each in parts), strict=True)))


class Replay:
    """Holds the latest `CAPACITY` steps."""

    def __init__(self) -> None:
        self._parts: list[Experience] = []

    def clear(self) -> None:
        self._parts = []

    def add(self, steps: Experience) -> tuple[int, float]:
        """Return how many steps are now held, and the sum of the new rewards."""
        self._parts.append(steps)
        return min(sum(map(len, self._parts)), CAPACITY), float(steps.reward.sum())

    def sample(self, batches: int, size: int, rng: np.random.Generator) -> tuple[Experience, Ints]:
        """Draw many batches in one call: the steps used, and (batches, size) rows of them."""
        held = self._parts[0].join(self._parts)
        if len(held) > CAPACITY:
            held = held[np.arange(len(held) - CAPACITY, len(held))]
        self._parts = [held]
        drawn = rng.integers(len(held), size=batches * size)
        used = np.zeros(len(held), bool)
        used[drawn] = True
        rows = used.cumsum()[drawn] - 1
        return held[np.flatnonzero(used)], rows.reshape(batches, size)
