"""A product lattice cut down by linear constraints."""

import numpy as np

from distopt.arrays import Bools, Floats, Ints
from distopt.space.limits import Box, Infeasible, Limits
from distopt.space.product import Product
from distopt.space.repair import Repair

_TRIAL_DRAWS = 4096
"""Draws that estimate the feasible share of the product."""
_WALKERS = 256
"""Feasible designs that are kept, to start walks from and to steer `nearest`."""
_FEWEST_WALKERS = 16
"""Even one draw walks with others, whose differences give it directions."""
_REJECTION_DOWN_TO = 0.02
"""Below this feasible share, a random walk is faster than rejection."""
_SPARE_SHARE, _SPARE_DRAWS = 1.2, 8
"""Rejection draws more than it expects to need, so that one round is mostly enough."""
_BURN_IN, _THINNING = 60, 10
"""Steps of the random walk for each variable, when the space is built and at each sample."""
_WALKED_VARIABLES = 30
"""The walk is no longer for more variables than this."""
_LONGEST_DIFFERENCE = 1.5
"""Shares of a difference are drawn up to this and cut at 1, so that some steps are whole."""
_RETREATS, _BISECTIONS = 5, 10
"""How often `assign` and `nearest` halve a move that breaks a limit."""


class OffGrid(Infeasible):
    """`x` meets the constraints, but no design near it on the lattice does."""

    def __init__(self, x: Floats) -> None:
        super().__init__(proven=False, between_steps=True)
        self.x = x


class Constrained:
    """A `Lattice` of the designs in a product that satisfy some limits.

    Where at least one design in fifty does, samples are drawn by rejection and are exactly
    uniform. Otherwise they come from a random walk, which tends to uniform, and a move that breaks
    a limit is repaired.
    """

    def __init__(self, product: Product, limits: Limits) -> None:
        self._product, self._limits = product, limits
        self._box = limits.tighten(Box.of(product.variables))
        self._repair = Repair(product, limits, self._box)
        self.low, self.high, self.decisions = product.low, product.high, product.decisions
        free = [group for group in product.groups if not limits.weights[:, group].any()]
        self._tied = [j for group in product.groups if group not in free for j in group]
        self.groups = [self._tied, *free]
        rng = np.random.default_rng(0)  # The walkers belong to the space, not to a study's seed.
        trial = product.sample(rng, _TRIAL_DRAWS)
        found = trial[self._holds(trial)]
        self._yield = len(found) / _TRIAL_DRAWS
        self._tight = self._yield < _REJECTION_DOWN_TO or bool(limits.thin(self._box).any())
        if self._yield < _REJECTION_DOWN_TO:
            found = np.vstack([found, self._starts(trial[: 2 * _WALKERS], solve=len(found) == 0)])
            found = self._walk(found[np.arange(_WALKERS) % len(found)], rng, _BURN_IN)
        self._walkers = found[:_WALKERS]

    def _starts(self, trial: Ints, solve: bool) -> Ints:
        """Repair random designs. If none is feasible and one must be found, ask a solver."""
        levels, good = self._repair(trial)
        if good.any() or not solve:
            return levels[good]
        from distopt.space.solver import interior_point  # SciPy is slow to load, and rarely needed.

        x = interior_point(self._product, self._limits, self._box)
        levels, good = self._repair(self._product.nearest(x[None]))
        if not good.any():
            raise OffGrid(x)
        return levels

    def _holds(self, levels: Ints) -> Bools:
        return self._limits.hold(self._product.values(levels))

    def _walk(self, levels: Ints, rng: np.random.Generator, sweeps: int) -> Ints:
        """Take Metropolis steps of each kind in turn."""
        kinds = [self._difference_step, self._single_step]
        kinds += [self._basis_step if len(self._repair.moves[0]) else self._single_step] * 2
        for step in range(sweeps * min(len(self._tied), _WALKED_VARIABLES)):
            moved = kinds[step % len(kinds)](levels, rng)
            levels = np.where(self._repair.feasible(moved)[:, None], moved, levels)
        return levels

    def _single_step(self, levels: Ints, rng: np.random.Generator) -> Ints:
        moved = self._product.perturb(levels, self._tied, rng)
        if self._repair.incomplete:  # Not symmetric, but the only way to those other designs.
            inside = self._product.contains(moved)
            moved[inside] = self._repair(moved[inside])[0]
        return moved

    def _difference_step(self, levels: Ints, rng: np.random.Generator) -> Ints:
        """Move along the difference of two walkers, which follows a slanted region."""
        first, second = levels[rng.integers(len(levels), size=(2, len(levels)))]
        # A whole difference keeps any equality, and a mixture's total.
        shares = np.minimum(_LONGEST_DIFFERENCE * rng.random((len(levels), 1)) ** 2, 1)
        return np.asarray(
            levels + np.rint((first - second) * shares) * self._product.sliding(levels), np.int64
        )

    def _basis_step(self, levels: Ints, rng: np.random.Generator) -> Ints:
        moves, strides = self._repair.moves
        picks = rng.integers(len(moves), size=len(levels))
        times = np.ceil(strides[picks] * rng.random(len(levels)) ** 3).astype(int)
        times *= rng.choice([-1, 1], len(levels))
        return np.asarray(levels + moves[picks] * times[:, None] * self._product.sliding(levels))

    def sample(self, rng: np.random.Generator, n: int) -> Ints:
        if self._yield < _REJECTION_DOWN_TO:
            starts = self._walkers[rng.integers(_WALKERS, size=max(n, _FEWEST_WALKERS))]
            found = self._product.sample(rng, n)
            found[:, self._tied] = self._walk(starts, rng, _THINNING)[:n, self._tied]
            return found
        found = self._walkers[:0]
        while len(found) < n:
            count = int(_SPARE_SHARE * (n - len(found)) / self._yield) + _SPARE_DRAWS
            trial = self._product.sample(rng, count)
            found = np.vstack([found, trial[self._holds(trial)]])
        return found[:n]

    def _kept(self, levels: Ints, decided: int | None = None) -> tuple[Ints, Bools]:
        """Return the designs, repaired where few moves would hold, and which are feasible."""
        return self._repair(levels, decided) if self._tight else (levels, self._holds(levels))

    def values(self, levels: Ints) -> Floats:
        return self._product.values(levels)

    def listing(self, most: int) -> Ints | None:
        every = self._product.listing(most)
        return None if every is None else every[self._holds(every)]

    def nearest(self, x: Floats) -> Ints:
        """Round each design; one that breaks a limit moves towards a feasible one."""
        levels, holds = self._kept(self._product.nearest(x))
        bad = np.flatnonzero(~holds)
        if len(bad) == 0:
            return levels
        tied, outside, good = self._tied, levels[bad], levels[bad]
        width = np.maximum(self.high - self.low, 1)[tied]
        walkers = self._walkers[:, tied] / width
        closest = ((walkers**2).sum(1) - 2 * (outside[:, tied] / width) @ walkers.T).argmin(1)
        good[:, tied] = self._walkers[closest][:, tied]
        for _ in range(_BISECTIONS):
            middle = good
            for column in self.decisions:
                wanted = (good[:, column] + outside[:, column]) // 2
                middle = self._product.assign(middle, column, wanted)
            kept, holds = self._kept(middle)
            good[holds], outside[~holds] = kept[holds], middle[~holds]
        levels[bad] = good
        return levels

    def span(self, levels: Ints, column: int) -> tuple[Ints, Ints]:
        return self._product.span(levels, column)

    def assign(self, levels: Ints, column: int, wanted: Ints) -> Ints:
        """Shorten a move that breaks a limit; in the end, leave the design as it is."""
        changed, rows = levels.copy(), np.arange(len(levels))
        for _ in range(_RETREATS):
            tried, holds = self._kept(self._product.assign(levels[rows], column, wanted), column)
            changed[rows[holds]] = tried[holds]
            if holds.all():
                break
            rows = rows[~holds]
            wanted = (wanted[~holds] + levels[rows, column]) // 2
        return changed

    def shift(self, levels: Ints, moves: Ints) -> Ints:
        moved, holds = self._kept(self._product.shift(levels, moves))
        return np.where(holds[:, None], moved, levels)

    def neighbours(self, levels: Ints, rng: np.random.Generator) -> Ints:
        """Single moves that keep the limits, and pairs of them, which can slide along a limit."""
        single = self._product.neighbours(levels, rng)
        holds = self._holds(single)
        if holds.all():
            return single
        first = single[rng.choice(np.flatnonzero(~holds), len(single))]
        double = first + single[rng.permutation(len(single))] - levels
        found = np.vstack(
            [double[self._repair.feasible(double)], self._along(levels, single[~holds])]
        )
        return np.vstack([single[holds], found[(found != levels).any(1)]])

    def _along(self, levels: Ints, broken: Ints) -> Ints:
        """Return the moves along thin constraints: repaired single ones, and the shortest."""
        repaired, holds = self._kept(broken)
        moves = self._repair.moves[0]
        short = levels + np.vstack([moves, -moves])
        return np.vstack([repaired[holds], short[self._repair.feasible(short)]])
