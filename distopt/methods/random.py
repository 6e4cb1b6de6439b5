"""Uniform random designs: a method, and every study's initial designs."""

from typing import Literal

import numpy as np

from distopt.arrays import Ints
from distopt.history import Diagnostics, History, distinct
from distopt.methods.base import Context, Method, MethodSettings, Proposal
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
        queue, misses = self._queue[history.is_new(self._queue)], 0
        while len(queue) < n and misses < _PATIENCE:
            rng = stream(self._seed, self._role, chunk=self._blocks)
            self._blocks += 1
            every = self._space.lattice.listing(_LIST_UP_TO) if misses else None
            if every is not None:
                drawn, misses = rng.permutation(every), _PATIENCE
            else:
                drawn = self._space.sample(rng, _BLOCK + misses * len(history))
            longer = distinct(np.vstack([queue, drawn[history.is_new(drawn)]]))
            # A block with nothing new means that few designs are left, unless the history is
            # long enough to hold this very sequence, as it does in a study that was reloaded.
            misses += len(longer) == len(queue) and self._blocks * _BLOCK > len(history)
            queue = longer
        self._queue = queue[n:]
        return Proposal(queue[:n], Diagnostics("random"))


class RandomSettings(MethodSettings):
    name: Literal["random"] = "random"

    def build(self, context: Context) -> Method:
        return RandomSearch(context.space, context.seed)
