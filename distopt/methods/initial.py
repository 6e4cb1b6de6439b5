"""A study's first designs: few, and spread over the space.

Each design is the one that most lowers the discrepancy between the designs so far and a uniform
sample of the space (kernel herding; Chen, Welling and Smola 2010). The kernel measures how evenly
each variable is covered and, with less weight, each pair of variables. Every prefix is thus well
spread. Unlike a maximin design, which flees to the corners of a space of many variables, this one
keeps the distribution of random designs, and only removes their clumps and gaps.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distopt.arrays import Floats, Ints
from distopt.history import Diagnostics, History, keys
from distopt.methods.base import Proposal
from distopt.methods.random import RandomSearch
from distopt.randomness import Role, stream
from distopt.space import Space
from distopt.space.coding import Labels, Scale
from distopt.space.pool import MAX_CANDIDATES

_FEWEST, _FEWEST_DISCRETE, _MOST = 5, 8, 12
"""Bounds on the default number of first designs: see `default_size`."""
_SAMPLE = 4096
"""The random designs from which each variable's options are taken."""
_OPTIONS = 512
"""Values that one variable chooses from, and the most designs that are spread."""
_SPREAD_CELLS, _FEWEST_SPREAD = 8192, 64
"""Designs × variables that are spread, which bounds the time; and the designs that always are."""
_CELLS = 32_768
"""Options × variables of a mixture, a constrained group or a list of candidates."""
_REFERENCE = 512
"""Options that stand for the uniform distribution."""
_FEW_LEVELS = 32
"""A number with more values than this is no factor of a factorial table."""
_TRIES, _RETRY_UP_TO = 8, 256
"""Each design is the best of so many tries, until designs × groups reach the second number."""
_PAIR_WEIGHT = 0.7
"""Of the pairs of variables in the discrepancy, beside the single ones."""
_BALANCE_WEIGHT = 1e4
"""So large that no gain in discrepancy pays for using a level again before the others."""
_TIE_WEIGHT = 1e-3
"""Of the random number that decides between equally good options."""
_TREND_WEIGHT = 3.6
"""Of the product of two positions in the kernel, which keeps variables uncorrelated."""

Singles = NDArray[np.float32]


def default_size(space: Space) -> int:
    """Return how many designs to measure before a model chooses: from 5 to 12.

    Over ranges a model chooses better than any fixed design almost at once. Choices and lists of
    candidates repay a few more first designs, and one for each level of a choice that is not large.
    """
    chosen = (space.lattice.high > space.lattice.low) & ~np.isin(space.names, space.context)
    varying = int(chosen.sum())
    columns = [each for each in space.coding.columns if each.name not in space.context]
    choices = [each.count for each in columns if isinstance(each, Labels)]
    fewest = _FEWEST_DISCRETE if choices or space.candidates_only else _FEWEST
    return min(max(fewest, 2 + varying // 2, *(n for n in choices if n <= _MOST)), _MOST)


class SpaceFilling:
    """Proposes designs that fill the gaps between those told and pending.

    How the asks are split into batches does not change the designs. Past 512 designs (fewer with
    over 16 variables) they are uniformly random, which by then leaves no gap that matters.
    """

    def __init__(self, space: Space, seed: int) -> None:
        self._space, self._seed = space, seed
        self._random = RandomSearch(space, seed, Role.INITIAL)
        self._capacity = min(max(_SPREAD_CELLS // len(space.names), _FEWEST_SPREAD), _OPTIONS)
        self._groups: list[_Group] = []
        self._size = -1
        """How many designs the groups have been shown."""
        self._proposed: Ints = np.empty((0, len(space.names)), np.int64)

    def propose(self, history: History, n: int) -> Proposal:
        """Return fewer than `n` designs only where no more are left."""
        chosen: dict[bytes, Ints] = {}
        if history.space is not self._space:  # Other values are fixed.
            self._space, self._groups, self._size = history.space, [], -1
        if len(history) < self._capacity:
            if self._size != len(history) or history.is_new(self._proposed).any():
                self._start(history)
            while len(chosen) < n and self._size < self._capacity:
                design = self._next(history, chosen)
                if len(design) == 0:
                    break
                chosen[keys(design)[0]] = design
                self._show(self._marked(design))
            self._proposed = np.vstack([self._proposed, *chosen.values()])
        rest = self._random.draw(history, n - len(chosen), chosen)
        return Proposal(np.vstack([*chosen.values(), rest]), Diagnostics("initial"))

    def _start(self, history: History) -> None:
        """Take stock of a history that holds other designs than those proposed here."""
        if not self._groups:
            sample = self._marked(_sample(self._space, stream(self._seed, Role.INITIAL, 1)))
            self._groups = [
                _Group(self._space, columns, sample, self._capacity)
                for columns in self._space.lattice.groups
            ]
        for group in self._groups:
            group.clear()
        self._size, self._proposed = 0, self._proposed[:0]
        known = np.vstack([history.levels, self._space.nearest(history.pending)])
        self._show(self._marked(known, np.vstack([history.x, history.pending])))

    def _marked(self, designs: Ints, x: Floats | None = None) -> Ints:
        """Give a variable that does not exist the level −1, lest it count as its lowest.

        `x` holds the designs as they were made, if that was under other fixed values.
        """
        x = self._space.values(designs) if x is None else x
        return np.where(self._space.coding.active(x), designs, -1)

    def _show(self, designs: Ints) -> None:
        for group in self._groups:
            group.add(designs[:, group.columns], self._size)
        self._size += len(designs)

    def _next(self, history: History, chosen: dict[bytes, Ints]) -> Ints:
        """Return the best of a few tries; if none of them is new, a random design."""
        rng = stream(self._seed, Role.INITIAL, 2, self._size)

        def is_new(design: Ints) -> bool:
            return keys(design)[0] not in chosen and bool(history.is_new(design)[0])

        early = len(self._groups) > 1 and 0 < self._size * len(self._groups) < _RETRY_UP_TO
        tries = [self._build(is_new, rng) for _ in range(_TRIES if early else 1)]
        score, design = min(tries, key=lambda each: each[0])
        return design if score < np.inf else self._random.draw(history, 1, chosen)

    def _build(
        self, is_new: Callable[[Ints], bool], rng: np.random.Generator
    ) -> tuple[float, Ints]:
        """Settle the groups in a random order. The score is infinite if the design is known."""
        weight = _PAIR_WEIGHT / math.sqrt(len(self._space.names))
        design = np.zeros((1, len(self._space.names)), np.int64)
        total, similarity = 0.0, np.zeros(self._size, np.float32)
        *others, last = (self._groups[i] for i in rng.permutation(len(self._groups)))
        for group in others:
            scores = group.scores(similarity, weight, rng)
            best = scores.argmin()
            design[0, group.columns] = group.options[best].clip(0)
            similarity += group.similarity[: self._size, best]
            total += scores[best]
        scores = last.scores(similarity, weight, rng)
        for best in np.argsort(scores):
            design[0, last.columns] = last.options[best].clip(0)
            if is_new(design):
                return total + scores[best], design
        return np.inf, design


def _sample(space: Space, rng: np.random.Generator) -> Ints:
    """Draw designs; of a list of candidates take them all, shuffled, so that no level is missed."""
    every = space.lattice.listing(MAX_CANDIDATES) if space.candidates_only else None
    return space.sample(rng, _SAMPLE) if every is None else rng.permutation(every)


def _is_factor(levels: Ints) -> bool:
    """Tell whether a number has a few, about equally common values, as in a factorial table.

    Rare values, such as an element that few candidates hold, are not worth a first design each.
    """
    counts = np.unique(levels[levels >= 0], return_counts=True)[1]
    return 0 < len(counts) <= _FEW_LEVELS and bool(counts.max() <= 2 * counts.min())


class _Group:
    """Variables that must be set together, their options, and how each option would add up.

    A number's position is its quantile among the options, so that mixtures, constraints and log
    scales need no rule of their own.
    """

    def __init__(self, space: Space, columns: list[int], sample: Ints, capacity: int) -> None:
        self.columns, sample = columns, sample[:, columns]
        coders = [space.coding.columns[j] for j in columns]
        self._unordered = [isinstance(coder, Labels) for coder in coders]
        sizes = (space.lattice.high - space.lattice.low + 1)[columns]
        uniform = len(columns) == 1 and not (type(coders[0]) is Scale and coders[0].log)
        self._balanced = [
            j
            for j in range(len(columns))
            if uniform or self._unordered[j] or _is_factor(sample[:, j])
        ]
        if len(columns) > 1:
            count = min(max(_CELLS // len(columns), _OPTIONS), _SAMPLE)
            firsts = [np.unique(sample[:, j], return_index=True)[1] for j in self._balanced]
            rows = np.unique(np.concatenate([np.arange(min(count, len(sample))), *firsts]))
            self.options: Ints = sample[rows]
        elif uniform and sizes[0] <= _OPTIONS:
            self.options = np.unique(sample, axis=0)
        else:
            self.options = _evenly(np.sort(sample, axis=0), _OPTIONS)
        self._sorted = np.sort(self.options, axis=0).T
        self._positions = self._locate(self.options)
        # Centred on the uniform sample, the similarities of a well spread design sum to nothing.
        kernel = self._kernel(_evenly(self._positions.T, _REFERENCE).T)
        self._means = kernel.mean(0)
        self._mean = float(self._means.mean())
        centred = kernel - kernel.mean(1, keepdims=True) - self._means + self._mean
        self._expected_square = (centred**2).mean(0)
        trend = ((self._positions[np.logical_not(self._unordered)] - 0.5) ** 2).sum(0)
        self._own = len(columns) + _TREND_WEIGHT * trend - 2 * self._means + self._mean
        self.similarity: Singles = np.empty((capacity, len(self.options)), np.float32)
        """Between each design so far and each option."""
        self.clear()

    def clear(self) -> None:
        """Forget the designs."""
        self._singles = self._own / 2.0
        self._pairs = self._own**2 / 2.0 - self._expected_square

    def add(self, levels: Ints, start: int) -> None:
        """Count in some designs, the first of which has the number `start`."""
        kernel = self._kernel(self._locate(levels))
        centred = kernel - kernel.mean(1, keepdims=True) - self._means + self._mean
        self.similarity[start : start + len(levels)] = centred
        uses = sum(
            ((levels[:, j, None] == self.options[:, j]) & (self.options[:, j] >= 0)).sum(0)
            for j in self._balanced
        )
        self._singles = self._singles + centred.sum(0, dtype=float) + _BALANCE_WEIGHT * uses
        self._pairs = self._pairs + (centred**2).sum(0) - len(levels) * self._expected_square

    def scores(self, others: Singles, weight: float, rng: np.random.Generator) -> Floats:
        """Return the discrepancy that each option would add, but for a constant.

        With `s` its similarity to a design so far, and `others` that of the groups already
        settled, this is the sum over the designs of `s + weight * (others + s) ** 2`.
        """
        ties = rng.random(len(self.options))
        if len(others) == 0:
            return ties
        across = others @ self.similarity[: len(others)]
        return np.asarray(self._singles + weight * (self._pairs + 2 * across) + _TIE_WEIGHT * ties)

    def _locate(self, levels: Ints) -> Singles:
        """(n, variables) -> (variables, n): a label's index, or a number's quantile."""
        positions = levels.T.astype(np.float32)
        for j, ordered in enumerate(self._sorted):
            if not self._unordered[j]:
                ranks = sum(ordered.searchsorted(levels[:, j], side) for side in ("left", "right"))
                positions[j] = ranks / (2 * len(ordered))
        return positions

    def _kernel(self, positions: Singles) -> Singles:
        """Sum each variable's similarity to the options: (variables, n) -> (n, options)."""
        total = np.zeros((positions.shape[1], len(self.options)), np.float32)
        for unordered, given, own in zip(self._unordered, positions, self._positions, strict=True):
            gaps = np.abs(given[:, None] - own)
            if unordered:
                total += gaps == 0
            else:  # The wrap-around discrepancy (Hickernell 1998), which favours no position.
                total += 1 - 6 * gaps * (1 - gaps)
                total += np.outer(_TREND_WEIGHT * (given - 0.5), own - 0.5)
        return total


def _evenly(rows: NDArray[Any], count: int) -> NDArray[Any]:
    """Return at most `count` of the rows, at equal distances."""
    count = min(count, len(rows))
    return rows[(2 * np.arange(count) + 1) * len(rows) // (2 * count)]
