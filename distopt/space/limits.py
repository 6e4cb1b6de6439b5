"""Linear constraints on `x` as a matrix, the box of bounds that they act in, and projection."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from distopt.arrays import Bools, Floats, Ints
from distopt.errors import InputError, unknown
from distopt.space.coding import Coding, Labels
from distopt.space.conditions import when_of
from distopt.space.variables import Choice, Constraint, Mixture, Range, Variable

ROUNDING = 1e-12
"""A sum meets its limit give or take this share of the size of its terms."""
_THIN = 0.05
"""A band is thin if it allows at most this share of what its sum could vary."""
_PROPAGATIONS, _SETTLED = 50, 0.99
"""Bound propagation ends after so many rounds, or once each width keeps this share of itself."""
_PROJECTIONS = 6
"""Each round of a projection can pin more columns at their bounds; more rounds seldom help."""
_RIDGE = 1e-12
"""Keeps the normal equations solvable where rows repeat each other."""


class Infeasible(Exception):
    """No design meets the constraints. `proven` is false if the search only gave up."""

    def __init__(self, proven: bool = True, between_steps: bool = False) -> None:
        self.proven, self.between_steps = proven, between_steps


@dataclass(frozen=True)
class Box:
    """The bounds of each column; 0 for an unordered choice, which no constraint can weigh."""

    low: Floats
    high: Floats
    continuous: Bools
    """The ranges that have no step."""
    log: Bools
    """Those of them that have a log scale."""
    conditional: Bools
    """The variables with `when`. Their bounds are widened to 0, which they count as if inactive."""

    @classmethod
    def of(cls, variables: Sequence[Variable]) -> "Box":
        rows: list[tuple[float, float, bool, bool]] = []
        for each in variables:
            match each:
                case Range():
                    continuous = each.step is None and each.low < each.high
                    rows.append((each.low, each.high, continuous, continuous and each.log))
                case Choice():
                    numbers = each.levels if each.ordered else [0]
                    rows.append((min(numbers), max(numbers), False, False))
                case Mixture():
                    bounds = each.components.values()
                    rows += [(low, min(high, each.total), False, False) for low, high in bounds]
        table = np.array(rows, float).T
        conditional = np.array([bool(when_of(each)) for each in variables for _ in each.names])
        low = np.where(conditional, np.minimum(table[0], 0), table[0])
        high = np.where(conditional, np.maximum(table[1], 0), table[1])
        return cls(low, high, table[2] > 0, (table[3] > 0) & ~conditional, conditional)

    def extent(self, x: Floats) -> Floats:
        """Return each column's width; on a log scale, as it appears from `x`."""
        decades = np.log(np.where(self.log, self.high, 1) / np.where(self.log, self.low, 1))
        return np.where(self.log, np.clip(x, self.low, self.high) * decades, self.high - self.low)


@dataclass(frozen=True)
class Limits:
    """`low <= weights @ x <= high`, give or take rounding; a row for each constraint."""

    weights: Floats
    low: Floats
    high: Floats

    @classmethod
    def of(cls, constraints: Sequence[Constraint], coding: Coding) -> "Limits":
        weights = np.zeros((len(constraints), len(coding.names)))
        for row, constraint in zip(weights, constraints, strict=True):
            for name, weight in constraint.weights.items():
                if name not in coding.names:
                    raise unknown("variable in a constraint", name, coding.names)
                if isinstance(coding.columns[coding.names.index(name)], Labels):
                    raise InputError(
                        f"a constraint cannot weigh {name!r}: its levels are not numbers"
                    )
                row[coding.names.index(name)] = weight
        low = [-np.inf if c.at_least is None else c.at_least for c in constraints]
        high = [np.inf if c.at_most is None else c.at_most for c in constraints]
        return cls(weights, np.array(low, float), np.array(high, float))

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, rows: Bools | Ints) -> "Limits":
        return Limits(self.weights[rows], self.low[rows], self.high[rows])

    def __add__(self, other: "Limits") -> "Limits":
        return Limits(
            np.vstack([self.weights, other.weights]),
            np.concatenate([self.low, other.low]),
            np.concatenate([self.high, other.high]),
        )

    @property
    def columns(self) -> Ints:
        """The columns that some constraint weighs."""
        return np.flatnonzero(self.weights.any(0))

    def each_holds(self, x: Floats) -> Bools:
        """Tell which constraints each design meets: (n, columns) -> (n, constraints)."""
        sums, slack = x @ self.weights.T, ROUNDING * np.abs(x) @ np.abs(self.weights.T)
        held: Bools = (sums >= self.low - slack) & (sums <= self.high + slack)
        return held

    def hold(self, x: Floats) -> Bools:
        return np.asarray(self.each_holds(x).all(1))

    def totals(self, variables: Sequence[Variable]) -> "Limits":
        """Return a row for the total of each mixture whose components these constraints weigh."""
        owners = np.array([i for i, each in enumerate(variables) for _ in each.names])
        mixtures = {
            i: each
            for i, each in enumerate(variables)
            if isinstance(each, Mixture) and i in owners[self.columns]
        }
        return Limits(
            1.0 * (np.array(list(mixtures))[:, None] == owners),
            np.array(
                [-np.inf if each.partial else each.total for each in mixtures.values()], float
            ),
            np.array([each.total for each in mixtures.values()], float),
        )

    def merged(self) -> "Limits":
        """Join rows that are multiples of each other: two of them may form an equality."""
        rows: dict[tuple[str, ...], tuple[Floats, float, float]] = {}
        for weights, low, high in zip(self.weights, self.low, self.high, strict=True):
            unit = next(iter(weights[weights != 0]), 1.0)
            scaled, (least, most) = weights / unit + 0.0, sorted([low / unit, high / unit])
            key = tuple(f"{each:.13g}" for each in scaled)
            _, known_least, known_most = rows.get(key, (scaled, least, most))
            least, most = max(least, known_least), min(most, known_most)
            if low > high or least - most > ROUNDING * abs(most):
                raise Infeasible
            if not weights.any() and not least <= 0 <= most:
                raise Infeasible
            rows[key] = (scaled, min(least, most), most)
        kept = [row for row in rows.values() if row[0].any()]
        matrix = np.array([row[0] for row in kept]).reshape(-1, self.weights.shape[1])
        return Limits(matrix, *np.array([row[1:] for row in kept]).reshape(-1, 2).T)

    def reach(self, box: Box) -> Floats:
        """Return how far each sum can vary within the box."""
        return np.abs(self.weights) @ (box.high - box.low)

    def thin(self, box: Box) -> Bools:
        """Tell which rows are equalities or narrow bands, which a move of one variable breaks."""
        return self.high - self.low <= _THIN * self.reach(box)

    def tighten(self, box: Box) -> Box:
        """Shrink the box by bound propagation, which unlike a solver is exact at any magnitude."""
        low, high = box.low.copy(), box.high.copy()
        for _ in range(_PROPAGATIONS):
            before = high - low
            for weights, least, most in zip(self.weights, self.low, self.high, strict=True):
                at = np.flatnonzero(weights)
                lesser, greater = np.sort(weights[at] * np.array([low[at], high[at]]), axis=0)
                floor = least - (greater.sum() - greater) - ROUNDING * np.abs(greater).sum()
                ceiling = most - (lesser.sum() - lesser) + ROUNDING * np.abs(lesser).sum()
                ends = np.array([floor, ceiling]) / weights[at]
                ends = np.where(weights[at] > 0, ends, ends[::-1])
                low[at], high[at] = np.maximum(low[at], ends[0]), np.minimum(high[at], ends[1])
                if (low > high).any():
                    raise Infeasible
            if (high - low >= _SETTLED * before).all():
                break
        return replace(box, low=low, high=high)


def project(
    x: Floats, limits: Limits, box: Box, movable: Bools | bool = True, margin: Floats | float = 0.0
) -> Floats:
    """Return a point near each `x` that meets the limits, as far as a few rounds can find one.

    Each round is a least-squares step in the `movable` columns, each measured by its extent. A
    column that meets its bound stays there, and a row that was broken once is held from then on.
    `margin` is the share of each column's extent that a later rounding may cost.
    """
    weighed = limits.weights.any(0)
    x = np.where(weighed, np.clip(x, box.low, box.high), x)
    free = np.broadcast_to(movable & weighed, x.shape).copy()
    active = np.tile(limits.thin(box), (len(x), 1))
    for _ in range(_PROJECTIONS):
        broken = ~limits.each_holds(x)
        rows = np.flatnonzero(broken.any(1))
        if len(rows) == 0:
            break
        active |= broken
        extent = box.extent(x[rows]) * free[rows]
        inset = np.minimum(
            (extent * margin) @ np.abs(limits.weights.T), (limits.high - limits.low) / 2
        )
        sums = x[rows] @ limits.weights.T
        misses = np.clip(sums, limits.low + inset, limits.high - inset) - sums
        slopes = limits.weights * extent[:, None] * active[rows, :, None]
        lengths = np.linalg.norm(slopes, axis=2)
        lengths[lengths == 0] = np.inf
        slopes /= lengths[:, :, None]
        normal = slopes @ slopes.transpose(0, 2, 1) + _RIDGE * np.eye(len(limits))
        forces = np.linalg.solve(normal, (misses / lengths)[:, :, None])
        moved = x[rows] + extent * (slopes * forces).sum(1)
        x[rows] = np.where(weighed, np.clip(moved, box.low, box.high), moved)
        free[rows] &= x[rows] == moved
    return x
