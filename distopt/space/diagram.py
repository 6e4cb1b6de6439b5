"""The combinations of levels that no rule excludes, as a multi-valued decision diagram.

A layer's nodes are the distinct sets of rules that the earlier columns leave in force, and every
path through the layers is an allowed combination (Bergman et al., Decision Diagrams for
Optimization, 2016). Adding up the paths gives exact samples however rare allowed ones are.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from distopt.arrays import Bools, Floats, Ints
from distopt.space.exclusions import Exclusions, LevelRuns, Masks

_ARCS = (60_000, 600_000)
"""The most arcs in a layer: at first, and in a second try if the first one finds no path."""
_SWEEPS = 3
"""Of Gibbs sampling, after a draw from a diagram that had to drop nodes."""


class Contradiction(Exception):
    """The rules leave no levels for these columns. `proven` is false if the search gave up."""

    def __init__(self, columns: Sequence[int], proven: bool = True) -> None:
        self.columns, self.proven = columns, proven


class _States:
    """Writes what the earlier columns mean for the later ones as the bits of an integer.

    Each run has a bit that closes it, and above a column's runs lies a spare bit. A rule that is
    met so far, and names two or more later columns, has a bit for that remainder.
    """

    def __init__(self, sizes: Sequence[int], rules: Sequence[Masks]) -> None:
        self._sizes = sizes
        self._starts = [sum(sizes[:i]) + i for i in range(len(sizes) + 1)]
        self._ones = sum(1 << start for start in self._starts[:-1])
        self._spares = sum(1 << start - 1 for start in self._starts[1:])
        self._remainders: dict[tuple[tuple[int, int], ...], int] = {}
        self._triggers: list[dict[int, tuple[int, int]]] = [{} for _ in sizes]
        """For each column, by a remainder's bit: the runs that meet it, and the bits they set."""
        self.root = 0
        for rule in rules:
            runs = [
                (i, sum(1 << r for r in np.flatnonzero(rule[i]).tolist())) for i in sorted(rule)
            ]
            self.root |= self._bits(tuple(runs))

    def _bits(self, remainder: tuple[tuple[int, int], ...]) -> int:
        i, runs = remainder[0]
        if len(remainder) == 1:
            return runs << self._starts[i]
        if remainder not in self._remainders:
            effect = self._bits(remainder[1:])
            self._remainders[remainder] = place = self._starts[-1] + len(self._remainders)
            self._triggers[i][place] = (runs, effect)
        return 1 << self._remainders[remainder]

    def expand(self, i: int, states: Sequence[int]) -> tuple[Ints, list[int]]:
        """Return each state's child for each run of column i, or -1; and the children's states."""
        start, size, ones, spares = self._starts[i], self._sizes[i], self._ones, self._spares
        closers = [1 << start + run for run in range(size)]
        triggers = sum(1 << place for place in self._triggers[i])
        later = ~(sum(closers) | triggers)
        effects: dict[int, list[int]] = {}
        children: dict[int, int] = {}
        arcs = []
        for state in states:
            if (live := state & triggers) not in effects:
                effects[live] = self._effects(i, live)
            rest = state & later
            for closer, effect in zip(closers, effects[live], strict=True):
                child = rest | effect
                # Adding 1 to a column whose runs are all closed carries into its spare bit.
                dead = state & closer or (child + ones) & spares
                arcs.append(-1 if dead else children.setdefault(child, len(children)))
        return np.array(arcs, np.int64).reshape(-1, size), list(children)

    def _effects(self, i: int, live: int) -> list[int]:
        effects = [0] * self._sizes[i]
        for place in _set_bits(live):
            runs, effect = self._triggers[i][place]
            for run in _set_bits(runs):
                effects[run] |= effect
        return effects


def _set_bits(number: int) -> Iterator[int]:
    while number:
        yield (place := number.bit_length() - 1)
        number ^= 1 << place


class Diagram:
    """The allowed levels of some columns. It takes and returns whole rows of levels.

    Where many unrelated rules make a layer too wide, a weighted random part of its nodes is kept.
    The diagram is then not `exact`: its draws are spread by Gibbs sampling, and the levels that it
    offers break no rule so far, but may leave none for a later column.

    Args:
        weights: For each column, the chance of each level in a draw without rules.
        rules: The conditions that no design may meet.

    Raises:
        Contradiction: If every combination is excluded.
    """

    def __init__(self, weights: Mapping[int, Floats], rules: Sequence[Masks]) -> None:
        self._rules = Exclusions(weights, rules)
        self.columns, self._runs = self._rules.columns, self._rules.runs
        states = _States([len(runs) for runs in self._runs], self._rules.by_run)
        for arcs in _ARCS:
            if self._compile(states, arcs):
                return
            if self.exact:
                break
        raise Contradiction(self.columns, proven=self.exact)

    def _compile(self, states: _States, most_arcs: int) -> bool:
        """Build the layers, and tell whether a path leads through them."""
        rng = np.random.default_rng(0)  # The diagram belongs to the space, not to a study's seed.
        self.exact = True
        self._children: list[Ints] = []
        layer, boosts = [states.root], []
        reach: Floats = np.ones(1)
        for i, runs in enumerate(self._runs):
            children, layer = states.expand(i, layer)
            flow = (reach[:, None] * runs.weights)[children >= 0]
            reach = np.bincount(children[children >= 0], flow).astype(float)
            boost = np.ones(len(layer))
            width = most_arcs // len(self._runs[min(i + 1, len(self._runs) - 1)]) + 1
            if len(layer) > width:
                # Priority sampling (Duffield, Lund and Thorup 2007) keeps every sum unbiased.
                priority = reach / (1 - rng.random(len(layer)))
                order = np.argsort(-priority)
                kept, numbers = order[:width], np.full(len(layer) + 1, -1)
                numbers[kept] = np.arange(width)
                boost = np.maximum(priority[order[width]] / reach[kept], 1)
                children, layer = numbers[children], [layer[k] for k in kept.tolist()]
                reach, self.exact = reach[kept] * boost, False
            self._children.append(children)
            boosts.append(boost)
        self._chances: list[Floats] = []
        """For each node and run, the chance that a draw takes it and ends up allowed."""
        below = np.ones(len(layer))
        for i, runs in reversed(list(enumerate(self._runs))):
            self._chances.insert(
                0, np.append(below * boosts[i], 0)[self._children[i]] * runs.weights
            )
            below = self._chances[0].sum(1)
        return len(layer) > 0

    def _child(self, nodes: Ints, i: int, levels: Ints) -> Ints:
        return self._children[i][nodes, self._runs[i].of[levels[:, self.columns[i]]]]

    def options(self, levels: Ints, column: int) -> tuple[LevelRuns, Bools]:
        """Return a column's runs, and which of them each row may take after its earlier columns."""
        i = self.columns.index(column)
        if not self.exact:
            return self._runs[i], self._rules.after_earlier(levels, i)
        nodes = np.zeros(len(levels), np.int64)
        for before in range(i):
            nodes = self._child(nodes, before, levels)
        return self._runs[i], self._chances[i][nodes] > 0

    def mend(self, levels: Ints, start: int = 0) -> Bools:
        """Move each column from `start` on to its nearest allowed level, in place and in order.

        Returns:
            Which rows are now allowed: all of them, if the diagram is exact or `start` is 0.
        """
        good = self._rules.allow(levels)
        if good.all():
            return good
        broken = levels[~good]
        if not self.exact:
            for column in (j for j in self.columns if j >= start):
                runs, allowed = self.options(broken, column)
                broken[:, column] = runs.nearest(broken[:, column], allowed)
        if self.exact or start == 0:
            rows = ~self._rules.allow(broken)
            broken[rows] = self._follow(broken[rows])
        levels[~good] = broken
        return self._rules.allow(levels)

    def _follow(self, levels: Ints) -> Ints:
        """Take the nearest arc at each node. Columns that begin an allowed path stay."""
        nodes = np.zeros(len(levels), np.int64)
        for i, (runs, j) in enumerate(zip(self._runs, self.columns, strict=True)):
            levels[:, j] = runs.nearest(levels[:, j], self._chances[i][nodes] > 0)
            nodes = self._child(nodes, i, levels)
        return levels

    def redraw(self, levels: Ints, rng: np.random.Generator) -> None:
        """Draw the columns anew, in place, as if every draw that breaks a rule were rejected."""
        nodes = np.zeros(len(levels), np.int64)
        for i, (runs, j) in enumerate(zip(self._runs, self.columns, strict=True)):
            levels[:, j] = runs.draw(self._chances[i][nodes], rng)
            nodes = self._child(nodes, i, levels)
        for i in list(range(len(self.columns))) * (0 if self.exact else _SWEEPS):
            allowed = self._rules.beside_others(levels, i)
            levels[:, self.columns[i]] = self._runs[i].draw(allowed * self._runs[i].weights, rng)
