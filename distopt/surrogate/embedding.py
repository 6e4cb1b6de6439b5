"""The descriptors of a choice's levels, as further coordinates for a kernel."""

import numpy as np

from distopt.arrays import Floats, Ints
from distopt.space.coding import Coding

_MOST_KEPT, _KEPT_A_LEVEL = 32, 2
"""So many descriptors, in all and for each level, keep their own axes, so that each has a relevance
of its own. Few results could not tell more of them apart."""
_MOST_COMPONENTS = 16
"""The principal components that stand for a wider table."""
_ROUNDING = 1e-9
"""A descriptor or a component that varies by less than this share of its size is constant."""


class Embedding:
    """A linear map from a design's features to its levels' descriptors.

    Attributes:
        matrix: (features, coordinates).
        columns: The variable that each coordinate describes.
        sizes: Each coordinate's standard deviation over that variable's levels.
    """

    def __init__(self, coding: Coding) -> None:
        blocks, features = [], coding.edges[-1]
        self.columns: Ints = np.empty(0, np.int64)
        self.sizes: Floats = np.empty(0)
        for column, table in coding.descriptors.items():
            # Whatever describes two levels, it only says that they differ.
            if len(table) > 2:
                block = coordinates(table)
                before, after = coding.edges[column], features - coding.edges[column + 1]
                blocks.append(np.pad(block, ((before, after), (0, 0))))
                self.columns = np.append(self.columns, np.full(block.shape[1], column))
                self.sizes = np.append(self.sizes, block.std(0))
        self.matrix: Floats = np.hstack([np.empty((features, 0)), *blocks])


def coordinates(table: Floats) -> Floats:
    """Standardise a table of descriptors: (levels, descriptors) -> (levels, coordinates).

    Constant descriptors are dropped, and a missing value is taken as average. The levels end up as
    far apart, on average, as their one-hot features are.
    """
    known = ~np.isnan(table)
    scaled = np.where(known, table, 0)
    scaled /= np.maximum(np.abs(scaled).max(0), np.finfo(float).tiny)
    centred = known * (scaled - scaled.sum(0) / np.maximum(known.sum(0), 1))
    sizes = np.linalg.norm(centred, axis=0)
    result = centred[:, sizes > _ROUNDING] / sizes[sizes > _ROUNDING]
    if result.shape[1] > min(_MOST_KEPT, _KEPT_A_LEVEL * len(table)):
        axes, sizes, _ = np.linalg.svd(result, full_matrices=False)
        result = (axes * sizes)[:, sizes > _ROUNDING * sizes[0]][:, :_MOST_COMPONENTS]
    return np.asarray(result * (len(table) - 1) ** 0.5 / (np.linalg.norm(result) or 1))
