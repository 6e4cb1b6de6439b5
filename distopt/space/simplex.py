"""The lattice of one mixture: whole quanta with a fixed total."""

import math
from functools import cached_property

import numpy as np

from distopt.arrays import Bools, Floats, Ints
from distopt.errors import InputError
from distopt.space.axis import decimals
from distopt.space.counting import Ranking
from distopt.space.variables import Mixture

MAX_CELLS = 10_000_000
"""Limit on components × steps in the total × (max_components + 1), the counts to keep."""
_MAX_NEIGHBOURS = 1500
"""Their number grows with the square of the components, and each is scored by a model."""
_TRANSFER_SIZES = 4
"""Amounts tried for each pair of components, spread on a logarithmic scale."""
_SWAPS = 0.2
"""The share of random moves that swap two amounts, which brings in an absent component."""
_TIE_BREAK = 1e-9
"""Components that all weigh nothing share what is left in proportion to their upper bounds."""
_DIGITS = 14
"""Of the total, to which amounts off the steps are rounded."""
_WHOLE = 1e-6
"""An amount within this many steps of a multiple of the step is that multiple."""


class Simplex:
    """Columns whose levels are quanta of a mixture.

    A partial mixture has one more, hidden component that takes up what is left. The arrays that
    describe components include it; the `levels` that come and go do not.
    """

    def __init__(self, mixture: Mixture) -> None:
        self.total, self.width = mixture.quanta, len(mixture.components)
        self.step = mixture.total / self.total
        self._decimals = min(decimals(float(f"{self.step:.14g}")), decimals(mixture.total) + 14)
        self.partial = mixture.partial
        self.decisions = self.width - (not self.partial)
        self.sparse = (mixture.max_components or self.width) < self.width
        self.slots = int(mixture.max_components or 0) * self.sparse
        if self.width * (self.total + 1) * (self.slots + 1) > MAX_CELLS:
            raise InputError(
                f"{mixture.label}: components × steps in the total × (max_components + 1) is "
                f"past the limit of {MAX_CELLS:,}. Use a larger step."
            )
        bounds = np.array(list(mixture.components.values()))
        smallest = np.array(list(mixture.min_amounts.values()))
        if self.partial:
            bounds, smallest = np.vstack([bounds, (0, mixture.total)]), np.append(smallest, 0)
        offsets = self._fit_to_fixed(bounds, mixture.total)
        self._bounds, self._offsets = bounds, offsets[: self.width]
        low, least = (self._quanta(each - offsets, np.ceil) for each in (bounds[:, 0], smallest))
        self._high = self._quanta(np.minimum(bounds[:, 1], mixture.total) - offsets, np.floor)
        real = np.arange(len(low)) < self.width
        self.least = np.maximum(np.maximum(low, least), 1)
        self.optional = (low == 0) & (offsets == 0)
        self._cost = (real & self.sparse).astype(int)
        self.gapless = not self.sparse and bool((self.least[self.optional] == 1).all())
        self.low, self.high = (self.least * ~self.optional)[real], self._high[real]
        self._reach = self._reachable_sums()
        self._refuse_if_empty(mixture)

    def _quanta(self, amounts: Floats, rounding: np.ufunc) -> Ints:
        quanta = amounts / self.step
        whole = np.abs(quanta - np.rint(quanta)) <= _WHOLE
        return np.where(whole, np.rint(quanta), rounding(quanta)).astype(int)

    def _fit_to_fixed(self, bounds: Floats, total: float) -> Floats:
        """Let components that are fixed between two steps keep their amounts.

        Of the components that are always present, the widest makes up the difference. If there is
        none, the step is stretched, since no other component should have to be present.

        Returns:
            How far each component's amounts lie above its whole quanta.
        """
        low, high = bounds.T
        fixed, offsets = low == high, np.zeros(len(bounds))
        if (self._quanta(low, np.ceil) == self._quanta(low, np.floor))[fixed].all():
            return offsets
        levels = np.maximum(np.rint(low / self.step), low > 0)[fixed]
        left = total - math.fsum(low[fixed])
        quanta = int(self._quanta(np.array(left), np.floor))
        if not self.partial and left > _WHOLE * self.step:
            quanta = max(round(left / self.step), 1)
            widths = (high - low) * (low > 0)
            if widths.max() >= self.step:
                offsets[widths.argmax()] = left - quanta * self.step
            else:
                self.step = left / quanta
        offsets[fixed] = low[fixed] - levels * self.step
        self.total = int(levels.sum()) + quanta
        self._decimals = _DIGITS - math.ceil(math.log10(total))
        return offsets

    def _reachable_sums(self) -> list[tuple[Ints, Ints, Ints]]:
        """For each j, the sums that components `j:` can take, as intervals: their least and
        greatest sums, and the slots that each needs. Without gaps there is one interval."""
        intervals = [(0, 0, 0)]
        reach = [intervals]
        rules = zip(
            *(a.tolist() for a in (self.least, self._high, self.optional, self._cost)), strict=True
        )
        for least, high, optional, cost in reversed(list(rules)):
            present = [
                (slots + cost, fewest + least, most + high)
                for slots, fewest, most in intervals
                if least <= high and slots + cost <= self.slots
            ]
            intervals = _merged([*intervals, *present] if optional else present)
            reach.insert(0, intervals)
        tables = (np.array(each, np.int64).reshape(-1, 3).T for each in reach)
        return [(fewest, most, slots) for slots, fewest, most in tables]

    def _refuse_if_empty(self, mixture: Mixture) -> None:
        for name, low, high in zip(mixture.names, self.low, self.high, strict=True):
            if low > high:
                raise InputError(
                    f"{mixture.label} is empty: no allowed multiple of the step {self.step:g} "
                    f"lies within the bounds of {name!r}. Widen them, or use a smaller step."
                )
        fewest, most, _ = self._reach[0]
        if not ((fewest <= self.total) & (self.total <= most)).any():
            rules = [f"step {self.step:g}"]
            if self.sparse:
                rules.append(f"max_components {self.slots}")
            if mixture.min_amount:
                rules.append(f"min_amount {mixture.min_amount}")
            raise InputError(
                f"{mixture.label} is empty: within the bounds, no amounts sum to "
                f"{mixture.total:g} with {' and '.join(rules)}. Loosen one of these."
            )

    @cached_property
    def _ranking(self) -> Ranking:
        return Ranking(self.least, self._high, self.optional, self._cost, self.slots, self.total)

    @property
    def size(self) -> int:
        return self._ranking.size

    def sample(self, rng: np.random.Generator, n: int) -> Ints:
        return self._ranking.sample(rng, n)[:, : self.width]

    def unrank(self, ranks: Ints) -> Ints:
        return self._ranking.unrank(ranks)[:, : self.width]

    def grid(self, column: int) -> Floats:
        """Return the amount at each level of a component."""
        amounts = np.arange(self.high[column] + 1) * self.step + self._offsets[column]
        amounts, (low, high) = np.round(amounts, self._decimals), self._bounds[column]
        if low == high and self._offsets[column]:
            amounts[-1] = low
        return np.asarray(amounts)

    def contains(self, levels: Ints) -> Bools:
        full = self._padded(levels)
        within = (full >= self.least) & (full <= self._high) | (full == 0) & self.optional
        inside: Bools = within.all(1) & (full.sum(1) == self.total)
        inside &= (full > 0) @ self._cost <= self.slots
        return inside

    def nearest(self, x: Floats) -> Ints:
        return self.closest_to((x - self._offsets) / self.step)

    def closest_to(self, quanta: Floats | Ints) -> Ints:
        """Return a mixture near each row of quanta, which need not be whole or sum to the total."""
        amounts = np.maximum(quanta, 0.0)
        if self.sparse:
            priority = np.where(self.optional[: self.width], -amounts, -np.inf)
            amounts = amounts * (priority.argsort(1, kind="stable").argsort(1) < self.slots)
        if self.partial:
            amounts = np.column_stack([amounts, np.maximum(self.total - amounts.sum(1), 0)])
        return self._complete(np.zeros(amounts.shape, np.int64), 0, amounts)

    def span(self, levels: Ints, column: int) -> tuple[Ints, Ints]:
        left, slots = self._budget(levels, column)
        low = self._allowed(column, left, slots, np.zeros_like(left))
        return low, self._allowed(column, left, slots, left)

    def assign(self, levels: Ints, column: int, wanted: Ints) -> Ints:
        """Set one amount as near to `wanted` as it may be; later ones keep their proportions."""
        before = self._padded(levels)
        after = before.copy()
        after[:, column] = self._allowed(column, *self._budget(levels, column), wanted)
        return self._complete(after, column + 1, before.astype(float))

    def neighbours(self, levels: Ints, rng: np.random.Generator) -> Ints:
        """Transfers between each pair of components: of several sizes, and of all that fits."""
        full = self._padded(levels[None])[0]
        spare, room = full - self.least * ~self.optional, self._high - full
        giver, taker = np.nonzero(np.outer(spare > 0, room > 0) & ~np.eye(len(full), dtype=bool))
        most = np.minimum(spare[giver], room[taker])[:, None]
        powers = (np.arange(_TRANSFER_SIZES) + rng.random(most.shape)) / _TRANSFER_SIZES
        sizes = np.sort(np.hstack([(most**powers).astype(int), most]), axis=1)
        sizes = np.maximum(sizes, (self.least - full)[taker, None])
        pair, rung = np.nonzero(np.diff(sizes, prepend=0))
        if len(pair) > _MAX_NEIGHBOURS:
            kept = rng.choice(len(pair), _MAX_NEIGHBOURS, replace=False)
            pair, rung = pair[kept], rung[kept]
        moved = self._transfer(
            np.tile(full, (len(pair), 1)), giver[pair], taker[pair], sizes[pair, rung]
        )
        return moved[self.contains(moved)]

    def perturb(self, levels: Ints, rng: np.random.Generator) -> Ints:
        """A symmetric random move, a transfer or a swap, which may leave the simplex."""
        full, rows = self._padded(levels), np.arange(len(levels))
        giver, taker = rng.integers(full.shape[1], size=(2, len(full)))
        amount = (self.total ** rng.random(len(full))).astype(int)
        swap = full[rows, giver] - full[rows, taker]
        return self._transfer(
            full, giver, taker, np.where(rng.random(len(full)) < _SWAPS, swap, amount)
        )

    def _transfer(self, full: Ints, giver: Ints, taker: Ints, amount: Ints) -> Ints:
        rows, moved = np.arange(len(full)), full.copy()
        moved[rows, giver] -= amount
        moved[rows, taker] += amount
        return moved[:, : self.width]

    def _padded(self, levels: Ints) -> Ints:
        return np.column_stack([levels, self.total - levels.sum(1)]) if self.partial else levels

    def _budget(self, levels: Ints, column: int) -> tuple[Ints, Ints]:
        """The quanta and slots that the components before `column` leave."""
        prefix = levels[:, :column]
        return self.total - prefix.sum(1), self.slots - (prefix > 0) @ self._cost[:column]

    def _allowed(self, j: int, left: Ints, slots: Ints, wanted: Ints) -> Ints:
        """The amount of component j nearest to `wanted` after which the rest can be completed."""
        fewest, most, needed = self._reach[j + 1]
        if self.gapless:
            low = np.maximum(left - most[0], 0 if self.optional[j] else self.least[j])
            high = np.minimum(left - fewest[0], self._high[j])
            return np.asarray(np.minimum(np.maximum(wanted, low), high))
        left, slots, wanted = left[:, None], slots[:, None], wanted[:, None]
        low = np.maximum(left - most, self.least[j])
        high = np.minimum(left - fewest, self._high[j])
        may_skip = ((fewest <= left) & (left <= most) & (needed <= slots)).any(1) & self.optional[j]
        options = np.column_stack([np.zeros_like(left), np.clip(wanted, low, high)])
        valid = np.column_stack([may_skip, (low <= high) & (needed + self._cost[j] <= slots)])
        miss = np.where(valid, np.abs(options - wanted), np.iinfo(np.int64).max)
        chosen: Ints = options[np.arange(len(options)), miss.argmin(1)]
        return chosen

    def _complete(self, full: Ints, start: int, weights: Floats) -> Ints:
        """Share what columns `:start` leave among the others, in proportion to `weights`."""
        left, slots = self._budget(full, start)
        weights = weights + _TIE_BREAK * (self._high + 1)
        shares = weights / np.cumsum(weights[:, ::-1], axis=1)[:, ::-1]
        for j in range(start, self.width):
            wanted = np.rint(left * shares[:, j]).astype(np.int64)
            full[:, j] = amount = self._allowed(j, left, slots, wanted)
            left, slots = left - amount, slots - (amount > 0) * self._cost[j]
        return full[:, : self.width]


def _merged(intervals: list[tuple[int, int, int]]) -> list[tuple[int, int, int]]:
    """Join the intervals `(slots, least, greatest)` that touch and need as many slots."""
    merged: list[tuple[int, int, int]] = []
    for slots, least, greatest in sorted(intervals):
        if merged and merged[-1][0] == slots and least <= merged[-1][2] + 1:
            merged[-1] = (slots, merged[-1][1], max(greatest, merged[-1][2]))
        else:
            merged.append((slots, least, greatest))
    return merged
