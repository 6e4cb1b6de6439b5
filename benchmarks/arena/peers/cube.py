"""A space as the unit cube that a continuous optimiser searches."""

import numpy as np

from distopt.arrays import Floats
from distopt.space import Design, Mixture, Space


class Cube:
    """Each number is scaled to [0, 1], and a choice between labels is one-hot.

    A batch of points in the cube has shape (n, dim).
    """

    def __init__(self, space: Space) -> None:
        self.space = space
        self.dim = int(space.coding.edges[-1])

    def points(self, designs: list[Design]) -> Floats:
        """Return where designs lie in the cube."""
        return self.space.features(self.space.encode(designs))

    def designs(self, points: Floats) -> list[Design]:
        """Return the feasible design nearest to each point."""
        return self.space.decode(onto(self.space, self.space.coding.invert(points)))

    def snap(self, points: Floats) -> Floats:
        """Move each point to its nearest feasible design."""
        return self.space.features(onto(self.space, self.space.coding.invert(points)))

    def sample(self, rng: np.random.Generator, n: int) -> Floats:
        """Draw feasible points uniformly."""
        return self.space.features_at(self.space.sample(rng, n))

    def sums(self) -> list[tuple[list[int], Floats, float]]:
        """Return each mixture's sum as an equation in the cube: axes, weights and total."""
        equations = []
        for columns, total in _mixtures(self.space):
            corners = self.space.coding.invert(np.outer([0, 1], np.ones(self.dim)))
            low, high = corners[:, columns]
            axes = self.space.coding.edges[columns].tolist()
            equations.append((axes, high - low, total - float(low.sum())))
        return equations


def _mixtures(space: Space) -> list[tuple[list[int], float]]:
    """Return the columns and the total of each mixture that must reach its total."""
    return [
        ([space.names.index(name) for name in variable.names], variable.total)
        for variable in space.variables
        if isinstance(variable, Mixture) and not variable.partial
    ]


def onto(space: Space, x: Floats) -> Floats:
    """Scale each mixture's amounts to its total, then round to a feasible design."""
    x = x.copy()
    for columns, total in _mixtures(space):
        weights = x[:, columns] + 1e-12  # all zeros become equal parts
        x[:, columns] = weights * total / weights.sum(axis=1, keepdims=True)
    return space.values(space.nearest(x))


def listed(space: Space) -> Floats:
    """Return the `x` of every design in a space of candidates."""
    levels = space.lattice.listing(10**9)
    assert levels is not None
    return space.values(levels)


def unseen(points: Floats, seen: Floats) -> Floats:
    """Return the distinct rows of `points` that are not in `seen`, in their order."""

    def keys(rows: Floats) -> list[bytes]:
        return [row.tobytes() for row in np.rint(rows * 1e9).astype(np.int64)]

    known = set(keys(seen))
    fresh = {key: i for i, key in enumerate(keys(points)) if key not in known}
    return points[list(fresh.values())]
