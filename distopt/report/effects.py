"""What the model makes of each variable: how much it matters, and its effect near one design."""

import math
from collections.abc import Container, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from distopt.arrays import Bools, Floats, Ints
from distopt.goals import Goal
from distopt.report.subset import Subset, apart
from distopt.report.trust import LEVEL, root_mean_square
from distopt.space import Choice, Mixture, Range, Space, Variable
from distopt.words import show

SHUFFLED, _FEWEST, _IN_ALL = 500, 20, 10_000
"""How many predictions measure what one variable matters; fewer where there are many variables."""
POINTS = 41
"""On the line of a number's effect."""
FEW_NUMBERS = 6
"""A choice of more numbers than this is shown as a line."""
DIVISIONS = 30
"""Of each side of a ternary map."""


@dataclass(frozen=True)
class Sweep:
    """One variable run through `values`, while the others stay as in one measured design."""

    name: str
    variable: Variable
    through: int
    """That design, by its place in the subset's standings."""
    values: list[Any]
    x: Floats
    tried: Bools
    """Which values lie within the measured ones or, for a choice, were measured."""
    allowed: Bools
    """Which break no rule that the design itself keeps."""

    @property
    def is_context(self) -> bool:
        return not isinstance(self.variable, Mixture) and self.variable.context


@dataclass(frozen=True)
class Effect:
    """One goal's median prediction along a sweep, and the band that should hold a new result."""

    sweep: Sweep
    goal: Goal
    middle: Floats
    low: Floats
    high: Floats

    @property
    def _is_chosen(self) -> bool:
        return self.goal.is_objective and not self.sweep.is_context

    @property
    def order(self) -> Ints:
        """The allowed values' places, best first; highest first where there is no best."""
        loss = self.goal.loss(self.middle) if self._is_chosen else -self.middle
        order = np.argsort(loss, kind="stable")
        return order[self.sweep.allowed[order]]

    @property
    def best(self) -> int | None:
        """The best value's place. A context has none, nor has a goal that is only limited."""
        return int(self.order[0]) if self._is_chosen and len(self.order) else None

    def setting(self, place: int) -> str:
        """Word one of the values, and say if it is untried."""
        sweep = self.sweep
        value = show(sweep.values[place], 6 if isinstance(sweep.variable, Choice) else 3)
        return value if sweep.tried[place] else f"{value} (untried)"

    def prediction(self, place: int) -> str:
        """Word a prediction and its band, to the band's second digit."""
        numbers = [float(each[place]) for each in (self.middle, self.low, self.high)]
        if 0 < (width := numbers[2] - numbers[1]) < math.inf and numbers[2] < 10 * abs(numbers[0]):
            numbers = [round(each, 1 - math.floor(math.log10(width))) + 0.0 for each in numbers]
            return "{} ({} to {})".format(*(show(each, 12) for each in numbers))
        return "{} ({} to {})".format(*(show(each, 3) for each in numbers))

    def __str__(self) -> str:
        if len(order := self.order) < 2:
            return "the rules allow no other value there"
        ends = ("best", "worst") if self._is_chosen else ("highest", "lowest")
        return "; ".join(
            f"{end} at {self.setting(place)}: {self.prediction(place)}"
            for end, place in zip(ends, order[[0, -1]], strict=True)
        )


@dataclass(frozen=True)
class Ternary:
    """One goal's median prediction as three components share out their sum in one design."""

    goal: Goal
    names: list[str]
    through: int
    """That design, by its place in the subset's standings."""
    corners: Floats
    """The amounts at each corner of the map: (3, 3)."""
    amounts: Floats
    """(points, 3)"""
    middle: Floats
    allowed: Bools


def is_scale(variable: Variable) -> bool:
    """Tell whether a variable's effect is a line, rather than a row of levels."""
    return not isinstance(variable, Choice) or (
        variable.ordered and len(variable.levels) > FEW_NUMBERS
    )


def importance(subset: Subset, rng: np.random.Generator) -> dict[str, dict[str, float]]:
    """Return, by goal, each variable's share of how much predictions move when it is shuffled.

    This is the total-effect index of Sobol', over the measured designs. The largest comes first.
    """
    space, y = subset.space, subset.history.y
    size = min(SHUFFLED, max(_FEWEST, _IN_ALL // len(space.names)))
    x, donors = subset.history.x[rng.choice(apart(subset.history.features), (2, size))]
    # A variable that comes to exist takes a measured value, and one that is shuffled does too.
    x, donors = (_with_measured_values(subset, each, rng) for each in (x, donors))
    batches = [
        x,
        *(moved(space, x, name, donors[:, j], donors) for j, name in enumerate(space.names)),
    ]
    medians = subset.medians(np.vstack(batches))
    shares = {}
    for (goal, flat), results in zip(medians.items(), y.T, strict=True):
        before, *after = flat.reshape(len(batches), size)
        moves = {n: root_mean_square(a - before) for n, a in zip(space.names, after, strict=True)}
        # Where every result is the same, predictions move by rounding errors alone.
        shares[goal] = _shares(moves) if np.nanmax(results) > np.nanmin(results) else {}
    return shares


def _with_measured_values(subset: Subset, x: Floats, rng: np.random.Generator) -> Floats:
    """Give each variable that does not exist in a design a value from one in which it does."""
    x, absent = x.copy(), ~subset.space.coding.active(x)
    for j in np.flatnonzero(absent.any(0) & subset.active.any(0)):
        x[absent[:, j], j] = rng.choice(
            subset.history.x[subset.active[:, j], j], absent[:, j].sum()
        )
    return x


def _shares(moves: dict[str, float]) -> dict[str, float]:
    whole = math.hypot(*moves.values())
    order = sorted(moves, key=moves.__getitem__, reverse=True)
    return {name: (moves[name] / whole) ** 2 for name in order} if whole else {}


def effects(subset: Subset, names: Container[str]) -> dict[str, dict[str, Effect]]:
    """Return, by goal and name, the effect of each of `names` that can vary."""
    found: dict[str, dict[str, Effect]] = {goal: {} for goal in subset.goals.names}
    for sweep in _sweeps(subset, names):
        predictions = subset.forecaster.predict(subset.space.features(sweep.x))
        for goal in subset.goals:
            own = predictions[goal.name]
            found[goal.name][sweep.name] = Effect(sweep, goal, own.at(0), *own.interval(LEVEL))
    return found


def _sweeps(subset: Subset, names: Container[str]) -> Iterator[Sweep]:
    """Sweep each variable through the best design that is not suspect and in which it exists."""
    space, measured, leaders = subset.space, subset.history.x, subset.leading_rows
    if not len(leaders):
        return
    exists, columns = subset.active[leaders], np.arange(len(space.names))
    first = exists.argmax(0)
    # A variable that a sweep brings into being takes its value in the best design that has it.
    standby = measured[leaders[first], columns]
    for variable in space.variables:
        for name in (each for each in variable.names if each in names):
            j = space.coding.index[name]
            if not exists[:, j].any():
                continue
            base = np.where(exists[first[j]], measured[leaders[first[j]]], standby)
            grid, tried = _grid(space, variable, name, base[j], measured[subset.active[:, j], j])
            if len(grid) < 2:
                continue
            donor = measured[[measured[:, j].argmin()]]
            x = moved(space, np.tile(base, (len(grid), 1)), name, grid, donor)
            allowed = _allowed(space, x, base)
            if isinstance(variable, Mixture):
                own = [space.coding.index[each] for each in variable.names]
                nearest = x[:, own].clip(measured[:, own].min(0), measured[:, own].max(0))
                tried = np.asarray(np.isclose(x[:, own], nearest, rtol=0.01).all(1))
            elif isinstance(variable, Choice) and space.candidates_only:
                allowed &= space.contains(x) | ~space.contains(base[None])
            values = list(map(space.coding.columns[j].decode, grid.tolist()))
            yield Sweep(name, variable, int(subset.leaders[first[j]]), values, x, tried, allowed)


def _allowed(space: Space, x: Floats, base: Floats) -> Bools:
    """Tell which designs break no rule, but for one that `base` and all of them break."""
    allowed = np.ones(len(x), bool)
    for broken in space.breaches(np.vstack([base, x])).values():
        if not broken.all():
            allowed &= ~broken[1:]
    return allowed


def moved(space: Space, x: Floats, name: str, values: Floats, donors: Floats) -> Floats:
    """Return designs with one column replaced. A mixture's other components make room.

    They keep their proportions as far as their bounds allow or, where the component stood alone,
    take those of `donors`.
    """
    x, index = x.copy(), space.coding.index
    x[:, index[name]] = values
    for mixture in space.variables:
        if isinstance(mixture, Mixture) and name in mixture.components:
            names = [other for other in mixture.names if other != name]
            others = [index[other] for other in names]
            amounts, room = x[:, others], mixture.total - values
            if mixture.partial:
                room = np.minimum(room, amounts.sum(1))
            else:
                amounts = np.where(amounts.any(1, keepdims=True), amounts, donors[:, others])
            low, high = np.reshape([mixture.components[other] for other in names], (-1, 2)).T
            least = np.array([mixture.min_amounts.get(other) or 0 for other in names])
            bounds = np.minimum(np.maximum(low, least), amounts), np.maximum(high, amounts)
            x[:, others] = _scaled(amounts, np.maximum(room, 0), *bounds)
    return x


def _scaled(amounts: Floats, totals: Floats, low: Floats, high: Floats) -> Floats:
    """Scale each row to its total. An amount stops at its bound while others can still move."""
    sums = amounts.sum(1)
    amounts = amounts * (totals / np.where(sums, sums, 1))[:, None]
    for _ in range(amounts.shape[1]):
        within = amounts.clip(low, high)
        gaps = (amounts - within).sum(1, keepdims=True)
        free = within * np.where(gaps > 0, within < high, within > low)
        if not (rows := free.any(1) & (within != amounts).any(1)).any():
            break
        amounts[rows] = within[rows] + gaps[rows] * free[rows] / free[rows].sum(1, keepdims=True)
    return amounts


def _grid(
    space: Space, variable: Variable, name: str, at: float, measured: Floats
) -> tuple[Floats, Bools]:
    """Return where to predict, over the bounds and all that was measured, and what was tried."""
    if isinstance(variable, Choice):
        encode = space.coding.columns[space.coding.index[name]].encode
        if is_scale(variable):
            levels = np.union1d(list(map(encode, variable.levels)), at)
            return levels, (measured.min() <= levels) & (levels <= measured.max())
        levels = np.union1d(list(map(encode, variable.levels)), measured)
        return levels, np.isin(levels, measured)
    least, most = measured.min(), measured.max()
    if isinstance(variable, Range):
        bounds, step = (variable.low, variable.high), variable.step
        low, high = min(variable.low, least), max(variable.high, most)
        if variable.log:
            low = low if low > 0 else variable.low
        grid = (np.geomspace if variable.log else np.linspace)(low, high, POINTS)
    else:
        bounds, step = variable.components[name], variable.step
        grid = np.linspace(min(bounds[0], least), max(min(bounds[1], variable.total), most), POINTS)
    ends = grid[0], grid[-1]
    if step:  # so that the best value is one that can be made
        grid = bounds[0] + step * np.round((grid - bounds[0]) / step)
    values = np.unique(np.clip([*grid, *bounds, least, most, at], *ends))
    return values, (least <= values) & (values <= most)


def ternary(subset: Subset, goal: Goal, ranked: list[str]) -> Ternary | None:
    """Map a goal over the first three of `ranked` that are components of one mixture."""
    space, measured = subset.space, subset.history.x
    for mixture, names in _trios(space, ranked):
        columns = [space.coding.index[name] for name in names]
        lows = np.array([mixture.components[name][0] for name in names])
        lows = np.minimum(lows, measured[:, columns].min(0))
        free = measured[subset.leading_rows][:, columns].sum(1) - lows.sum()
        for place in np.flatnonzero(free > 0)[:1]:
            base, corners = measured[subset.leading_rows[place]], lows + free[place] * np.eye(3)
            a, b = np.triu_indices(DIVISIONS + 1)
            amounts = np.column_stack([a, b - a, DIVISIONS - b]) @ corners / DIVISIONS
            x = np.tile(base, (len(amounts), 1))
            x[:, columns] = amounts
            middle, allowed = subset.medians(x)[goal.name], _allowed(space, x, base)
            return Ternary(
                goal, names, int(subset.leaders[place]), corners, amounts, middle, allowed
            )
    return None


def _trios(space: Space, ranked: list[str]) -> list[tuple[Mixture, list[str]]]:
    """Return each mixture with its three first components that can vary, the foremost first."""
    trios = []
    for mixture in (each for each in space.variables if isinstance(each, Mixture)):
        varying = {name for name, (low, high) in mixture.components.items() if low < high}
        if len(names := [name for name in ranked if name in varying]) >= 3:
            trios.append((mixture, names[:3]))
    return sorted(trios, key=lambda each: ranked.index(each[1][0]))
