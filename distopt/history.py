"""The record of a study: what was asked and told. Everything else is rebuilt from it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from time import perf_counter
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from distopt.arrays import Bools, Floats, Ints
from distopt.goals import Goals
from distopt.space import Space

Phase = Literal["fit_s", "rollout_s", "learn_s", "search_s", "evaluate_s"]


@dataclass
class Diagnostics:
    """How one round went; None where a figure does not apply to the method."""

    method: str = "initial"
    ei: float | None = None
    """Expected improvement of the round's first design, in standard deviations of the values."""
    log_ei: float | None = None
    loss: float | None = None
    """The DQN's mean training loss."""
    episode_return: float | None = None
    epsilon: float | None = None
    gp_error: float | None = None
    """Root mean square error of the GP's forecast for the designs just measured."""
    transitions: int | None = None
    replay_size: int | None = None
    fallback: str | None = None
    """What went wrong, and what was done instead."""
    fit_s: float = 0.0
    rollout_s: float = 0.0
    learn_s: float = 0.0
    search_s: float = 0.0
    evaluate_s: float = 0.0

    @contextmanager
    def timing(self, phase: Phase) -> Iterator[None]:
        """Add the wall time of a block to a phase."""
        start = perf_counter()
        yield
        setattr(self, phase, getattr(self, phase) + perf_counter() - start)


class History:
    """Told designs in order, as they were measured, and the designs still pending."""

    def __init__(self, space: Space, goals: Goals) -> None:
        self.space, self.goals = space, goals
        self.x: Floats = np.empty((0, len(space.names)))
        self.features: Floats = space.features(self.x)
        self.levels: Ints = np.empty(self.x.shape, np.int64)
        """The feasible design nearest to each `x`."""
        self.y: Floats = np.empty((0, len(goals)))
        """A column for each goal, NaN where it was not measured."""
        self._pending: dict[bytes, Floats] = {}
        self._told: set[bytes] = set()
        self._room: list[NDArray[Any]] = [self.x, self.features, self.levels, self.y]

    def __len__(self) -> int:
        """Count the designs told and pending."""
        return len(self.x) + len(self._pending)

    @property
    def pending(self) -> Floats:
        """The `x` of each design that awaits its result."""
        return np.array(list(self._pending.values())).reshape(-1, self.x.shape[1])

    @property
    def failed(self) -> Bools:
        return np.asarray(np.isnan(self.y).all(1))

    def is_new(self, levels: Ints) -> Bools:
        """Tell which designs are neither told nor pending."""
        return np.array(
            [k not in self._told and k not in self._pending for k in keys(levels)], bool
        )

    def reserve(self, x: Floats, levels: Ints | None = None) -> None:
        """Mark designs as pending; `levels` are theirs, if they are known to be feasible."""
        names = self._names(x, *self.space.locate(x)) if levels is None else keys(levels)
        self._pending.update(zip(names, x, strict=True))

    def withdraw(self, x: Floats) -> None:
        """Forget pending designs, so that they may be proposed again."""
        for name in self._names(x, *self.space.locate(x)):
            self._pending.pop(name, None)

    @staticmethod
    def _names(x: Floats, levels: Ints, exact: Bools) -> list[bytes]:
        """Name a design by its levels or, if it is off the lattice, by its numbers."""
        rows = zip(x, keys(levels), exact, strict=True)
        return [key if on_lattice else b"x" + row.tobytes() for row, key, on_lattice in rows]

    def record(self, x: Floats, y: Floats) -> None:
        """Add results. One that rounds to a pending design answers it, and is kept as measured."""
        levels, exact = self.space.locate(x)
        features = self.space.features(x)
        within = np.abs(features - 0.5).max(1) < 0.51
        for name, key, near in zip(
            self._names(x, levels, exact), keys(levels), within, strict=True
        ):
            answered = key if near and name not in self._pending and key in self._pending else name
            self._pending.pop(answered, None)
            self._told.add(answered)
        self._append(x, features, levels, y)

    def _append(self, *columns: NDArray[Any]) -> None:
        """The arrays are views of larger ones, so that a long run does not copy them each round."""
        start, stop = len(self.x), len(self.x) + len(columns[0])
        if stop > len(self._room[0]):
            self._room = [np.pad(each[:start], ((0, stop), (0, 0))) for each in self._room]
        for room, rows in zip(self._room, columns, strict=True):
            room[start:stop] = rows
        self.x, self.features, self.levels, self.y = (room[:stop] for room in self._room)


def keys(levels: Ints) -> list[bytes]:
    """Return a hashable name for each row of levels."""
    rows = np.ascontiguousarray(levels, np.int64)
    names: list[bytes] = rows.view(f"V{8 * rows.shape[1]}").ravel().tolist()
    return names


def distinct(levels: Ints) -> Ints:
    """Drop repeated rows, keeping the order."""
    first = {key: row for row, key in reversed(list(enumerate(keys(levels))))}
    return levels[sorted(first.values())]
