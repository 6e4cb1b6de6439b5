"""The lattice of variables under `when` and `Forbid`.

Think of every variable as having a level, whether it exists or not. A rule then excludes a block
of combinations, as its variables' conditions are part of it, and no rule depends on the level of
an inactive variable. Designs are those combinations with each inactive variable at level 0.
"""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from distopt.arrays import Bools, Floats, Ints
from distopt.space.diagram import Contradiction, Diagram
from distopt.space.exclusions import Exclusions, LevelRuns, Masks
from distopt.space.product import Product, combinations
from distopt.space.variables import Variable

_PAIRED_MOVES = 2048
"""How many pairs of moves are tried, of which the first alone would break a rule."""
_ACTIVATIONS = 3
"""With how many random levels a neighbour tries the variables that it activates."""
_REDRAWS = 0.1
"""The share of a random walk's moves that draw tied variables anew, to pass between islands."""


class Logic:
    """Conditions and exclusions on the levels of columns, of which parents come first.

    Args:
        weights: For each column that they concern, each level's chance in a draw without rules.
        conditions: All that must hold for each conditional column to be active.
        excluded: The conditions that no design may meet.

    Raises:
        Contradiction: If no combination of levels is left.
    """

    def __init__(
        self,
        weights: Mapping[int, Floats],
        conditions: Mapping[int, Masks],
        excluded: Sequence[Masks],
    ) -> None:
        self.weights, self.conditions = weights, conditions
        self.excluded: list[Masks] = []
        for rule in (each for each in excluded if all(mask.any() for mask in each.values())):
            self.excluded.append({j: mask for j, mask in rule.items() if not mask.all()})
            if not self.excluded[-1]:
                raise Contradiction(list(rule))
        named = {j: weights[j] for rule in self.excluded for j in rule}
        self.exclusions = Exclusions(named, self.excluded) if named else None
        self.diagrams = [
            Diagram({j: weights[j] for j in group}, [r for r in self.excluded if min(r) in group])
            for group in _connected(self.excluded)
        ]
        self.groups = _connected([*self.excluded, *([j, *c] for j, c in conditions.items())])
        """The columns that conditions and exclusions tie together."""

    def product(self, variables: Sequence[Variable]) -> Product:
        """Return the combinations of the variables' levels that are allowed."""
        return Conditional(variables, self) if self.groups else Product(variables)


def _connected(links: Iterable[Iterable[int]]) -> list[list[int]]:
    """Join the sets of columns that overlap."""
    groups: list[set[int]] = []
    for link in map(set, links):
        touched = [group for group in groups if group & link]
        groups = [*(group for group in groups if not group & link), link.union(*touched)]
    return sorted(map(sorted, groups))


class Conditional(Product):
    """A `Product` without the excluded combinations. An inactive variable has the value 0."""

    def __init__(self, variables: Sequence[Variable], logic: Logic) -> None:
        super().__init__(variables)
        self.logic = logic
        self._diagrams = {j: diagram for diagram in logic.diagrams for j in diagram.columns}
        self._tied = sorted(j for group in logic.groups for j in group)
        # Activity is on every hot path, so all conditions are looked up in one table.
        self._children, conditions = list(logic.conditions), logic.conditions.values()
        self._parents = [j for condition in conditions for j in condition]
        masks = [mask for condition in conditions for mask in condition.values()]
        self._masks = np.concatenate([*masks, np.zeros(0, bool)])
        self._offsets = np.cumsum([0, *map(len, masks)])[:-1]
        self._firsts = np.cumsum([0, *map(len, conditions)])[:-1]
        self._logarithmic = [j for j in self._children if np.ptp(logic.weights[j]) > 0]
        self.groups = sorted([*logic.groups, *(g for g in self.groups if g[0] not in self._tied)])

    def _active(self, levels: Ints) -> Bools:
        active = np.ones(levels.shape, bool)
        if self._children:
            # A random move may leave an axis, and is refused later.
            places = np.clip(levels[:, self._parents], 0, self.high[self._parents]) + self._offsets
            met = self._masks[places]
            active[:, self._children] = np.logical_and.reduceat(met, self._firsts, axis=1)
        return active

    def _blanked(self, levels: Ints) -> Ints:
        return levels * self._active(levels)

    def _filled(self, levels: Ints, rng: np.random.Generator) -> Ints:
        """Give each inactive variable a random level, which it takes if a move activates it."""
        drawn = levels.copy()
        sizes = self.high[self._children] + 1
        drawn[:, self._children] = rng.random((len(levels), len(sizes))) * sizes
        for j in self._logarithmic:
            drawn[:, [j]] = self._owners[j][0].sample(rng, len(levels))
        return np.where(self._active(levels), levels, drawn)

    def _allows(self, levels: Ints) -> Bools:
        rules = self.logic.exclusions
        return rules.allow(levels) if rules else np.ones(len(levels), bool)

    def _mended(self, levels: Ints) -> Ints:
        if not self._allows(levels).all():
            for diagram in self.logic.diagrams:
                diagram.mend(levels)
        return self._blanked(levels)

    def _options(self, levels: Ints, column: int) -> tuple[LevelRuns, Bools]:
        if column in self._diagrams:
            return self._diagrams[column].options(levels, column)
        return LevelRuns(self.logic.weights[column], []), np.ones((len(levels), 1), bool)

    def values(self, levels: Ints) -> Floats:
        return np.where(self._active(levels), super().values(levels), 0.0)

    def nearest(self, x: Floats) -> Ints:
        return self._mended(super().nearest(x))

    def contains(self, levels: Ints) -> Bools:
        inside = super().contains(levels) & (self._blanked(levels) == levels).all(1)
        inside[inside] = self._allows(levels[inside])
        return np.asarray(inside)

    def sample(self, rng: np.random.Generator, n: int) -> Ints:
        levels = super().sample(rng, n)
        for diagram in self.logic.diagrams:
            diagram.redraw(levels, rng)
        return self._blanked(levels)

    def listing(self, most: int) -> Ints | None:
        free = [(block, at) for block, at in self.blocks if at.start not in self._tied]
        if (others := combinations(free, len(self.low), most)) is None:
            return None
        found = np.zeros((1, len(self.low)), np.int64)
        for j in self._tied:
            runs, allowed = self._options(found, j)
            exists = self._active(found)[:, j]
            allowed[~exists] = np.arange(len(runs)) == 0
            rows, run = np.nonzero(allowed)
            counts = np.where(exists[rows], (runs.last - runs.first + 1)[run], 1)
            if int(counts.sum()) * len(others) > most:
                return None
            found = found[rows.repeat(counts)]
            before = np.cumsum(counts) - counts
            found[:, j] = np.arange(len(found)) + (runs.first[run] - before).repeat(counts)
        every: Ints = (others[:, None] + found).reshape(-1, len(self.low))
        return every

    def span(self, levels: Ints, column: int) -> tuple[Ints, Ints]:
        low, high = super().span(levels, column)
        if column in self._diagrams:
            runs, allowed = self._options(levels, column)
            low, high = runs.nearest(low, allowed), runs.nearest(high, allowed)
        exists = self._active(levels)[:, column]
        return low * exists, high * exists

    def assign(self, levels: Ints, column: int, wanted: Ints) -> Ints:
        changed = super().assign(levels, column, wanted)
        if column in self._diagrams:
            stuck = ~self._diagrams[column].mend(changed, start=column)
            changed[stuck] = levels[stuck]
        return self._blanked(changed)

    def neighbours(self, levels: Ints, rng: np.random.Generator) -> Ints:
        """Single moves. One that breaks a rule is mended, and tried with a second move."""
        single = super().neighbours(levels, rng)
        single = single[(self._blanked(single) != levels).any(1)]
        activating = single[(self._active(single) & ~self._active(levels[None])).any(1)]
        moves = np.vstack([single, activating.repeat(_ACTIVATIONS, axis=0)]) - levels
        starts = self._filled(np.tile(levels, (len(moves) - len(single), 1)), rng)
        found = np.vstack([single, starts + moves[len(single) :]])
        if len(broken := found[~self._allows(found)]):
            tied = moves[moves[:, self._tied].any(1)]
            first = broken[rng.integers(len(broken), size=_PAIRED_MOVES)]
            double = first + tied[rng.integers(len(tied), size=_PAIRED_MOVES)]
            double = self._blanked(double[Product.contains(self, double)])
            double = double[self._allows(double)][: len(single)]
            found = np.vstack([found, double])
        distinct: Ints = np.unique(self._mended(found), axis=0)
        return distinct.compress((distinct != levels).any(1), axis=0)

    def shift(self, levels: Ints, moves: Ints) -> Ints:
        return self._mended(super().shift(levels, moves))

    def perturb(self, levels: Ints, columns: list[int], rng: np.random.Generator) -> Ints:
        moved = self._filled(levels, rng)
        diagrams = [each for each in self.logic.diagrams if each.columns[0] in columns]
        if diagrams and rng.random() < _REDRAWS:
            diagrams[rng.integers(len(diagrams))].redraw(moved, rng)
            return self._blanked(moved)
        return self._blanked(super().perturb(moved, columns, rng))

    def sliding(self, levels: Ints) -> Bools:
        active = self._active(levels)
        active[:, self._parents] = False
        return active
