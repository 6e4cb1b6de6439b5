"""What the model makes of each variable: how much it matters, and its effect near one design."""

import math
from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from distopt.arrays import Bools, Floats
from distopt.report.subset import Subset, apart
from distopt.report.trust import LEVEL, median, root_mean_square
from distopt.space import Choice, Design, Mixture, Range, Variable

SHUFFLED, _FEWEST, _IN_ALL = 500, 20, 10_000
"""How many predictions measure what one variable matters; fewer where there are many variables."""
MOST_EFFECTS = 24
POINTS = 41
"""On the line of a number's effect."""


@dataclass(frozen=True)
class Effect:
    """One goal's prediction as one variable runs through `values` and the others stay."""

    name: str
    variable: Variable
    values: list[Any]
    middle: Floats
    low: Floats
    high: Floats
    tried: Bools
    """Which values lie within the measured ones or, for a choice, were measured."""


def importance(subset: Subset, rng: np.random.Generator) -> dict[str, dict[str, float]]:
    """Return, by goal, each variable's share of how much predictions move when it is shuffled.

    This is the total-effect index of Sobol', over the measured designs. The largest comes first.
    """
    space, study = subset.space, subset.whole
    size = min(SHUFFLED, max(_FEWEST, _IN_ALL // len(space.names)))
    drawn = rng.choice(apart(space, subset.designs), (2, size))
    designs, donors = ([subset.designs[i] for i in rows] for rows in drawn)
    before = study.predict(designs)
    moved: dict[str, dict[str, float]] = {goal: {} for goal in subset.goals.names}
    for variable in space.variables:
        for name in variable.names:
            pairs = zip(designs, donors, strict=True)
            after = study.predict([moved_to(variable, name, d[name], one, d) for one, d in pairs])
            for goal, each in moved.items():
                each[name] = root_mean_square(median(after[goal]) - median(before[goal]))
    # Where every result is the same, predictions move by rounding errors alone.
    varies = dict(zip(moved, np.nanmax(subset.y, 0) > np.nanmin(subset.y, 0), strict=True))
    return {goal: _shares(each) if varies[goal] else {} for goal, each in moved.items()}


def _shares(moved: dict[str, float]) -> dict[str, float]:
    whole = math.hypot(*moved.values())
    order = sorted(moved, key=moved.__getitem__, reverse=True)
    return {name: (moved[name] / whole) ** 2 for name in order} if whole else {}


def effects(subset: Subset, anchor: Design, names: Container[str]) -> dict[str, dict[str, Effect]]:
    """Return, by goal and name, the effect of each of `names` that can vary, through `anchor`."""
    found: dict[str, dict[str, Effect]] = {goal: {} for goal in subset.goals.names}
    for variable in subset.space.variables:
        for name in (each for each in variable.names if each in names):
            values, tried = _values(variable, name, anchor, [d[name] for d in subset.designs])
            if len(values) < 2:
                continue
            donor = (
                min(subset.designs, key=lambda d: d[name])
                if isinstance(variable, Mixture)
                else anchor
            )
            designs = [moved_to(variable, name, value, anchor, donor) for value in values]
            if isinstance(variable, Mixture):
                tried = _within(variable, designs, subset.designs)
            for goal, each in subset.whole.predict(designs).items():
                band = each.interval(LEVEL)
                found[goal][name] = Effect(name, variable, values, median(each), *band, tried)
    return found


def moved_to(variable: Variable, name: str, value: Any, design: Design, donor: Design) -> Design:
    """Return the design with one value replaced. A mixture's other components make room.

    They keep their proportions or, where the component stood alone, take those of `donor`.
    """
    changed = design | {name: value}
    if not isinstance(variable, Mixture):
        return changed
    others = [other for other in variable.names if other != name]
    if variable.partial:
        amounts = np.array([design[other] for other in others], float)
        room = min(amounts.sum(), variable.total - value)
    else:
        rest = design if any(design[other] for other in others) else donor
        amounts = np.array([rest[other] for other in others], float)
        room = variable.total - value
    shares = amounts / (amounts.sum() or 1.0)
    return changed | dict(zip(others, (max(room, 0) * shares).tolist(), strict=True))


def _within(mixture: Mixture, designs: list[Design], measured: list[Design]) -> Bools:
    """Tell which designs have every component within its measured amounts."""
    new, old = (
        np.array([[design[name] for name in mixture.names] for design in each])
        for each in (designs, measured)
    )
    return np.asarray(np.isclose(new, new.clip(old.min(0), old.max(0)), rtol=0.01).all(1))


def _values(
    variable: Variable, name: str, anchor: Design, measured: Sequence[Any]
) -> tuple[list[Any], Bools]:
    """Return where to predict, over the bounds and all that was measured, and what was tried."""
    if isinstance(variable, Choice):
        seen = dict.fromkeys(measured)
        levels = list(dict.fromkeys([*variable.levels, *seen]))
        levels = sorted(levels) if variable.ordered else levels
        return levels, np.array([level in seen for level in levels])
    least, most = min(measured), max(measured)
    if isinstance(variable, Range):
        low, high = min(variable.low, least), max(variable.high, most)
        if variable.log:
            low = low if low > 0 else variable.low
        grid = (np.geomspace if variable.log else np.linspace)(low, high, POINTS)
    else:
        low, high = variable.components[name]
        grid = np.linspace(min(low, least), max(min(high, variable.total), most), POINTS)
    values = np.unique([*grid, *np.clip([least, most, anchor[name]], grid[0], grid[-1])])
    return values.tolist(), (least <= values) & (values <= most)
