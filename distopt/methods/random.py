"""Uniform random designs: a method, initial designs, and the top-up of a short batch."""

from collections.abc import Collection
from typing import Literal

import numpy as np

from distopt.arrays import Ints
from distopt.history import Diagnostics, History, distinct, keys
from distopt.methods.base import MethodSettings, Proposal
from distopt.randomness import Role, stream
from distopt.space import Space

_BLOCK = 64
_LIST_UP_TO = 1_000_000
_PATIENCE = 6


class RandomSearch:
    """Walks one endless sequence of draws, so the batch size does not change the designs."""

    def __init__(self, space: Space, seed: int, role: Role = Role.SEARCH) -> None:
        self._space, self._seed, self._role = space, seed, role
        self._blocks = 0
        self._queue: Ints = np.empty((0, len(space.names)), np.int64)

    def propose(self, history: History, n: int) -> Proposal:
        """Return fewer than `n` designs only where no more are left."""
        return Proposal(self.draw(history, n), Diagnostics("random"))

    def draw(self, history: History, n: int, taken: Collection[bytes] = ()) -> Ints:
        """Return up to `n` designs that are neither in `history` nor among the keys `taken`."""
        if history.space is not self._space:  # Other values are fixed.
            self._space, self._queue = history.space, self._queue[:0]
        seen, misses = set(taken), 0
        found = [self._take(history, n, seen)]
        n -= len(found[0])
        while n > 0 and misses < _PATIENCE:
            rng = stream(self._seed, self._role, chunk=self._blocks)
            self._blocks += 1
            every = self._space.lattice.listing(_LIST_UP_TO) if misses else None
            if every is not None:
                self._queue, misses = rng.permutation(every), _PATIENCE
            else:
                self._queue = distinct(self._space.sample(rng, _BLOCK + misses * len(history)))
            found.append(self._take(history, n, seen))
            n -= len(found[-1])
            # A block with nothing new means that few designs are left, unless the history is
            # long enough to hold this very sequence, as it does in a study that was reloaded.
            misses += len(found[-1]) == 0 and self._blocks * _BLOCK > len(history)
        return np.vstack(found)

    def _take(self, history: History, n: int, seen: set[bytes]) -> Ints:
        """Pop up to `n` new designs, looking no further than that: the queue may be a long list."""
        found = [self._queue[:0]]
        while n > 0 and len(self._queue):
            head = self._queue[: max(n, _BLOCK)]
            names = keys(head)
            new = [i for i in np.flatnonzero(history.is_new(head)) if names[i] not in seen][:n]
            seen.update(names[i] for i in new)
            found.append(head[new])
            n -= len(new)
            self._queue = self._queue[len(head) if n else new[-1] + 1 :]
        return np.vstack(found)


class RandomSettings(MethodSettings):
    name: Literal["random"] = "random"
