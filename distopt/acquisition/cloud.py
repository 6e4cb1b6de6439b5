"""Random designs around one design, for steps in every variable at once."""

import numpy as np

from distopt.arrays import Ints
from distopt.space.lattice import Lattice

_SIZE = 600


def cloud(lattice: Lattice, centre: Ints, told: int, rng: np.random.Generator) -> Ints:
    """Move `centre` by a share of the differences between random designs.

    The share falls with the designs `told` for each variable. Such differences have the space's
    own shape: they keep a mixture's total. A fraction of a level is the chance of moving one.
    """
    spread = min(1.2 * len(lattice.decisions) / told * rng.lognormal(0, 0.3), 0.5)
    a, b = np.split(lattice.sample(rng, 2 * _SIZE), 2)
    moves = np.floor(spread * (a - b) + rng.random(a.shape)).astype(np.int64)
    return lattice.shift(np.tile(centre, (_SIZE, 1)), moves)
