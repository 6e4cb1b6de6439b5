"""Tests rows of levels against many excluded combinations at once, with a bit for each."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from distopt.arrays import Bools, Floats, Ints

Masks = Mapping[int, Bools]
"""A condition: for each of its columns, the levels that meet it."""

_WORDS_AT_ONCE = 1_000_000
"""Rows are tested in chunks that take about this many 64-bit words, to bound the memory."""


class LevelRuns:
    """A column's levels, cut into runs of adjacent ones that no rule tells apart.

    Args:
        weights: The chance of each level in a draw without rules.
        masks: The levels that each rule names.
    """

    def __init__(self, weights: Floats, masks: Sequence[Bools]) -> None:
        cuts = np.zeros(len(weights) - 1, bool)
        for mask in masks:
            cuts |= mask[1:] != mask[:-1]
        self.of: Ints = np.concatenate([[0], np.cumsum(cuts)])
        """The run of each level."""
        self.first: Ints = np.concatenate([[0], np.flatnonzero(cuts) + 1])
        self.last: Ints = np.append(self.first[1:], len(weights)) - 1
        self.weights: Floats = np.add.reduceat(weights, self.first)
        self._below = np.cumsum(weights) - weights

    def __len__(self) -> int:
        return len(self.first)

    def draw(self, weights: Floats, rng: np.random.Generator) -> Ints:
        """Draw a run by each row of `weights`, and a level within it."""
        sums = np.cumsum(weights, axis=1)
        runs = (sums > rng.random((len(sums), 1)) * sums[:, -1:]).argmax(1)
        first = self.first[runs]
        places = self._below[first] + rng.random(len(runs)) * self.weights[runs]
        levels = np.searchsorted(self._below, places, "right") - 1
        return np.asarray(np.clip(levels, first, self.last[runs]))

    def nearest(self, wanted: Ints, allowed: Bools) -> Ints:
        """Return the level nearest to each `wanted` among the runs that its row allows."""
        options = np.clip(wanted[:, None], self.first, self.last)
        misses = np.where(allowed, np.abs(options - wanted[:, None]), len(self.of))
        levels: Ints = options[np.arange(len(options)), misses.argmin(1)]
        return levels


class Exclusions:
    """Conditions that no design may meet. Columns are counted by their place in `columns`.

    Args:
        weights: For each column, the chance of each level in a draw without rules.
        rules: One or more conditions on these columns.
    """

    def __init__(self, weights: Mapping[int, Floats], rules: Sequence[Masks]) -> None:
        self.columns = sorted(weights)
        self.runs = [LevelRuns(weights[j], [r[j] for r in rules if j in r]) for j in self.columns]
        place = {j: i for i, j in enumerate(self.columns)}
        self.by_run: list[Masks] = [
            {place[j]: mask[self.runs[place[j]].first] for j, mask in rule.items()}
            for rule in rules
        ]
        """The rules as the runs that meet them, by place."""
        starts = np.cumsum([0, *map(len, self.runs)])
        met = np.ones((starts[-1], len(rules)), bool)
        for k, rule in enumerate(self.by_run):
            for i, mask in rule.items():
                met[starts[i] : starts[i + 1], k] = mask
        self._met, self._starts = _packed(met), starts
        """A row for each run of each column, with a bit for each rule that it meets."""
        self._rows = np.concatenate([r.of + at for r, at in zip(self.runs, starts, strict=False)])
        self._offsets = np.cumsum([0, *(len(runs.of) for runs in self.runs)])[:-1]
        words = self._met.shape[1] * max(len(self.runs), *map(len, self.runs))
        self._chunk = _WORDS_AT_ONCE // words + 1
        last = np.array([max(rule) for rule in self.by_run])
        self._ending = _packed(np.arange(len(self.columns))[:, None] == last)

    def _meeting(self, levels: Ints, places: Ints | slice) -> Iterator[Ints]:
        """Yield, for a chunk of rows at a time, the rules that each meets at `places`."""
        rows = self._rows[(levels[:, self.columns] + self._offsets)[:, places]]
        for start in range(0, max(len(rows), 1), self._chunk):
            yield np.bitwise_and.reduce(self._met[rows[start : start + self._chunk].T])

    def allow(self, levels: Ints) -> Bools:
        """Tell which rows break no rule."""
        return np.concatenate([~met.any(1) for met in self._meeting(levels, slice(None))])

    def after_earlier(self, levels: Ints, i: int) -> Bools:
        """Tell which runs of column i complete no rule with the columns before it: (n, runs)."""
        return self._open_runs(levels, i, slice(i), self._ending[i])

    def beside_others(self, levels: Ints, i: int) -> Bools:
        """Tell which runs of column i break no rule if all other columns stay: (n, runs)."""
        return self._open_runs(levels, i, np.delete(np.arange(len(self.columns)), i), -1)

    def _open_runs(self, levels: Ints, i: int, known: Ints | slice, rules: Ints | int) -> Bools:
        own = self._met[self._starts[i] : self._starts[i + 1]] & rules
        return np.vstack([~(met[:, None] & own).any(2) for met in self._meeting(levels, known)])


def _packed(bits: Bools) -> Ints:
    """Pack each row into 64-bit words."""
    padded = np.ascontiguousarray(np.pad(bits, ((0, 0), (0, -bits.shape[1] % 64))))
    return np.packbits(padded, axis=1).view(np.int64)
