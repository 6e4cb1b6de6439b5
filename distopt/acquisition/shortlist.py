"""Candidates that serve a whole batch, and are scored again only when they might be best."""

import numpy as np

from distopt.acquisition.batch import Batch
from distopt.arrays import Floats, Ints

_CHUNK = 128
"""Candidates that are scored again at once. Fewer would cost as much in overhead."""


class Shortlist:
    """Lazy greedy selection (Minoux 1978).

    A design's expected improvement falls as others join the batch, so its last score bounds its
    present one. Only the designs whose bound beats the best present score are scored again.
    """

    def __init__(self, batch: Batch) -> None:
        self._batch, self._levels = batch, batch.levels[:0]
        self._scores: Floats = np.empty(0)
        self._scored_at: Ints = np.empty(0, np.int64)
        """The batch's size when each was last scored."""

    def __len__(self) -> int:
        return len(self._levels)

    def extend(self, levels: Ints, scores: Floats) -> None:
        """Add designs with their present log EI."""
        self._levels = np.vstack([self._levels, levels])
        self._scores = np.append(self._scores, scores)
        self._scored_at = np.append(self._scored_at, np.full(len(levels), len(self._batch)))

    def best(self) -> Ints:
        """Return the leading designs that are new, best first; none if none is left."""
        while len(self):
            rows = np.argsort(-self._scores, kind="stable")[:_CHUNK]
            if not (new := self._batch.is_new(self._levels[rows])).all():
                kept = np.delete(np.arange(len(self)), rows[~new])
                self._levels, self._scores = self._levels[kept], self._scores[kept]
                self._scored_at = self._scored_at[kept]
                continue
            stale = rows[self._scored_at[rows] < len(self._batch)]
            if rows[0] not in stale:
                return self._levels[rows]
            self._scores[stale] = self._batch.log_ei(self._levels[stale])
            self._scored_at[stale] = len(self._batch)
        return self._levels
