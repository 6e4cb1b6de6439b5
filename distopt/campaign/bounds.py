"""Bounds, steps and levels that hold the values in a table's columns."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from distopt.arrays import Floats
from distopt.problems.designs import SUM_TOLERANCE
from distopt.space import Choice, Mixture, Range

TOTALS = (100, 1)
MOST_COMPONENTS = 100
MOST_STEPS = 100
"""Of a range on a step of its own, where only most values lie on it. Ten times that for all."""
MOST_ADDED = 25
"""Of the levels that are added between the values of a step that can be skipped."""
FEW = 100
"""Fewer samples lie on a coarse step by habit, not because they must."""
STEPS_A_COMPONENT = 10
"""The fewest steps across the amounts of any one component."""
MOST_QUANTA = 2_000_000
"""Of components × steps in the total × (max_components + 1), for a mixture that is quick."""
USUAL_STEPS = 50
"""Of a range whose values show no step of their own."""
LOG_RATIO = 100
"""A range is logarithmic if it spans this factor, with half of its values in its lowest fifth."""
MOST_LOG_STEPS = 10_000
"""With more, a step would be finer than the one that a range without a step gets."""
MOST_DOSES = 12
"""Of the values of a choice that holds 0 and several decades."""
ON_STEP = 0.95, 0.75
"""The shares of the rows, and of the distinct values, that lie on a step which counts as theirs."""
FREEZING_KELVIN = 273
SKIP_GAP = 3
"""How many times the widest gap between other values 0 must be from them, to mean "skipped"."""
SUM_SLACK = 0.02
"""How far a row may miss a total of 1 or 100, as rounded amounts do."""
FITTING_ROWS = 0.8
"""The share of the rows that must have a mixture's total. The others are then named as slips."""
SAMPLED_ROWS = 500
"""About so many rows are searched for a mixture."""
FEWEST_COMPOSITIONS = 5
"""Fewer may share a sum by chance, unless they meet a usual total ten times more closely."""


def tidy(value: float) -> float:
    """Return a number as a person would type it: 0.3, and 5 in place of 5.0."""
    value = float(f"{value:.12g}")
    return int(value) if value.is_integer() and abs(value) < 1e15 else value


def round_step(at_most: float) -> float:
    """Return the largest of 1, 2 and 5 times a power of ten that is no more than this."""
    power = 10.0 ** math.floor(math.log10(at_most) + 1e-9)
    return max(factor * power for factor in (1, 2, 5) if factor * power <= at_most * (1 + 1e-8))


def last_digit(values: Floats) -> float:
    """Return the place of the last digit that the values need: 0.01 for 1.25, and 1 for 700."""
    largest = float(np.abs(values).max(initial=0)) or 1.0
    finest = 10 - math.floor(math.log10(largest))
    for places in range(finest):
        if np.abs(values - values.round(places)).max(initial=0) <= 1e-12 * largest:
            return 10.0**-places
    return 10.0 ** -max(finest, 0)


def common_step(values: Floats) -> float:
    """Return the largest step that leads from any of the values to any other; 0 if all agree."""
    digit = last_digit(values)
    multiples = np.rint(np.minimum((values - values.min()) / digit, 2.0**62)).astype(np.int64)
    return float(np.gcd.reduce(multiples)) * digit


def propose_number(name: str, values: Floats) -> Range | Choice:
    """Hold every value, on their own step if they have one and otherwise on a round one."""
    levels = np.unique(values)
    low, high = float(levels[0]), float(levels[-1])
    if tidy(low) == tidy(high):
        return Choice(name, [tidy(low)])
    decades = high >= LOG_RATIO * levels[int(low == 0)] and np.median(levels) < high / 5
    if (
        decades and low == 0 and len(levels) <= MOST_DOSES
    ):  # doses, which no step or logarithm can hold
        return Choice(name, list(map(tidy, levels.tolist())))
    if decades and low > 0:
        step = round_step(low)
        start, end = _bounds(low, high, 0, step)
        return Range(
            name, start, end, tidy(step) if high / step <= MOST_LOG_STEPS else None, log=True
        )
    span, own = high - low, common_step(levels)
    step = round_step(span / USUAL_STEPS)
    origin = float(levels[np.unique(values, return_counts=True)[1].argmax()])
    digit = last_digit(levels)
    gaps = np.rint(np.diff(levels)[:3] / digit) * digit
    coarse = [own, *gaps, *(step * factor for factor in (10, 5, 4, 2.5, 2, 1))]
    for each in sorted(coarse, reverse=True):
        if span / MOST_STEPS <= each <= 1.001 * span and _mostly_on(values, origin, each):
            start, end = _bounds(low, high, origin, each)
            if (start >= 0 or low < 0) and end - start >= each * (1 - 1e-10):
                return Range(name, start, end, tidy(each))
    if own and 1.5 < span / own <= 10 * MOST_STEPS:
        return Range(name, *_bounds(low, high, low, own), tidy(own))
    return Range(name, *_bounds(low, high, 0, step), tidy(step))


def _bounds(low: float, high: float, origin: float, step: float) -> tuple[float, float]:
    """Return a range's bounds. Its steps count from the lower, so only that must lie on one."""
    start, end = _around(low, high, origin, step)[0], _around(low, high, origin, step / 100)[1]
    return min(start, tidy(low)), end


def _around(low: float, high: float, origin: float, step: float) -> tuple[float, float]:
    """Return the closest points at or outside `low` and `high` of the steps from `origin`."""
    first, last = math.floor((low - origin) / step + 1e-9), math.ceil((high - origin) / step - 1e-9)
    digits = 9 - math.floor(math.log10(step))
    return tidy(round(origin + first * step, digits)), tidy(round(origin + last * step, digits))


def _mostly_on(values: Floats, start: float, step: float) -> bool:
    """Say whether nearly all the values, and most of the distinct ones, lie on a step."""
    levels, counts = np.unique(values, return_counts=True)
    steps = (levels - start) / step
    on = np.abs(steps - np.rint(steps)) < 1e-6
    return bool(np.average(on, weights=counts) >= ON_STEP[0] and on.mean() >= ON_STEP[1])


def zero_means_skipped(values: Floats, unit: str) -> bool:
    """Say whether 0 stands far apart from the rest, as "not annealed" does from 573 K upwards."""
    levels = np.unique(values[~np.isnan(values)])
    if len(levels) < 3 or levels[0] != 0:
        return False
    if unit == "K" and levels[1] > FREEZING_KELVIN:
        return True
    return bool(len(levels) > 3 and levels[1] > SKIP_GAP * np.diff(levels[1:]).max())


def propose_skippable(name: str, values: Floats) -> Choice:
    """Offer 0, the values seen and the steps between them, but nothing between 0 and the least."""
    levels = np.unique(values)
    span = propose_number(name, values[values != 0])
    if isinstance(span, Range) and span.step and not span.log:
        steps = np.arange(span.low, span.high, span.step)
        levels = np.append(levels, steps[steps > levels[1]][:: 1 + len(steps) // MOST_ADDED])
    return Choice(name, sorted(set(map(tidy, levels.tolist()))))


def with_midpoints(choice: Choice) -> Choice:
    """Add a level between each two of a step that can be skipped. Whole numbers stay whole."""
    made = np.array(choice.levels[1:])
    between = (made[1:] + made[:-1]) / 2
    if all(isinstance(level, int) for level in choice.levels):
        between = between[between % 1 == 0]
    return Choice(choice.name, sorted([*choice.levels, *map(tidy, between.tolist())]))


def find_mixture(
    columns: Mapping[str, Floats], kin: Sequence[Sequence[str]] = ()
) -> tuple[list[str], float] | None:
    """Return columns with the same sum in nearly every row, and that total.

    A sum near 1 or 100 may miss by 2 %, and any other not at all. Runs of neighbouring columns
    are tried, the sets in `kin`, and the set that least squares points to. Of those that fit, the
    closest wins, so that a trace component is not left out.
    """
    names = [name for name, values in columns.items() if not (values < 0).any()]
    if len(names) < 2:
        return None
    amounts = np.nan_to_num(np.column_stack([columns[name] for name in names]))
    amounts = amounts[:: 1 + len(amounts) // SAMPLED_ROWS]
    running = np.cumsum(np.column_stack([np.zeros(len(amounts)), amounts]), axis=1)
    varies = np.ptp(amounts, axis=0) > 0
    sets = [np.flatnonzero(np.isin(names, each)) for each in kin]
    for whole in TOTALS:
        possible = varies & (amounts.max(0) <= (1 + SUM_SLACK) * whole)
        weights = np.linalg.lstsq(amounts * possible, np.full(len(amounts), whole))[0]
        sets.append(np.flatnonzero(np.abs(weights - 1) < 0.25))  # Members get 1, and others 0.
    for start in range(len(names) - 1):
        low, high = np.quantile(
            running[:, start + 2 : start + MOST_COMPONENTS + 1] - running[:, [start]],
            [1 - FITTING_ROWS, FITTING_ROWS],
            axis=0,
        )
        ends = np.flatnonzero(high - low <= 2.05 * SUM_SLACK * high) + start + 2
        sets += [np.arange(start, end) for end in ends]
    found = []
    for members in (each for each in sets if varies[each].sum() >= 2):
        own = amounts[:, members]
        sums = own.sum(1)
        middle = float(np.median(sums))
        total = next((t for t in TOTALS if abs(middle / t - 1) <= SUM_SLACK), None)
        is_round = math.isclose(middle, float(f"{middle:.3g}"), rel_tol=1e-12)
        if total is None and not (is_round and varies[members].all() and _is_varied(own, middle)):
            continue
        misses = np.abs(sums / (total or middle or 1) - 1)
        fits = misses <= (SUM_SLACK if total else 0) + 1e-9
        # The sum must be steadier than its parts, or it is just one large, steady column.
        enough = fits.mean() >= FITTING_ROWS and (
            len(sums) >= FEWEST_COMPOSITIONS or misses.max() <= SUM_SLACK / 10
        )
        if enough and sums[fits].std() < 0.5 * own[fits].std(0).max():
            error = round(float(np.minimum(misses, SUM_SLACK).mean()), 9)
            found.append((total is None, error, -len(members), members.tolist(), total or middle))
    if not found:
        return None
    *_, best, best_total = min(found)
    return [names[j] for j in best], tidy(best_total)


def _is_varied(amounts: Floats, total: float) -> bool:
    """Say whether there are enough compositions, and no mere traces, to trust an unusual total."""
    return (
        len(np.unique(amounts, axis=0)) >= FEWEST_COMPOSITIONS
        and np.ptp(amounts, axis=0).min() > total / 1000
    )


def propose_mixture(columns: Mapping[str, Floats], total: float) -> list[Mixture | Range | Choice]:
    """Bound each component by the amounts seen, and their number by the most in one sample.

    Where traces need too fine a step for a mixture and one component is the balance of the rest,
    each of the rest becomes a variable, and the balance is left out.
    """
    amounts = np.nan_to_num(np.column_stack(list(columns.values())))
    amounts = amounts[np.abs(amounts.sum(1) / total - 1) <= SUM_TOLERANCE]
    most = int((amounts > 0).sum(1).max())
    limited = most < np.sum(amounts.any(0))
    steps = _mixture_steps(amounts, total)
    quick = [s for s in steps if len(columns) * total / s * (most * limited + 1) <= MOST_QUANTA]
    main = int(amounts.mean(0).argmax())
    if len(quick) < len(steps) and np.delete(amounts.max(0), main).sum() <= total / 2:
        return [propose_number(n, amounts[:, j]) for j, n in enumerate(columns) if j != main]
    step = (quick or steps[:1])[-1]
    bounds = [_around(each.min(), each.max(), 0, step) for each in amounts.T]
    components = dict(zip(columns, bounds, strict=True))
    return [Mixture(components, tidy(step), total, most if limited else None)]


def _mixture_steps(amounts: Floats, total: float) -> list[float]:
    """Return steps that divide the total, from the amounts' own to what the narrowest needs."""
    power = 10.0 ** math.floor(math.log10(total) + 1e-9)
    ladder = [power * digit / 10**k for k in range(1, 10) for digit in (5, 2.5, 2, 1)]
    ladder = [s for s in ladder if abs(total / s - round(total / s)) < 1e-6] or [total / 1000]
    coarsest = total / (2 if len(np.unique(amounts, axis=0)) >= FEW else 100)
    present = amounts[amounts > 0]
    own = (s for s in ladder if total / 500 < s <= coarsest and _mostly_on(present, 0, s))
    first = next(own, None) or next((s for s in ladder if s <= total / 999), ladder[-1])
    # No component needs a step finer than the one that its own amounts lie on.
    varying = [each for each in amounts.T if np.ptp(each) > 1e-9 * total]
    needs = (max(np.ptp(v) / STEPS_A_COMPONENT, common_step(np.append(v, 0))) for v in varying)
    needed = min(needs, default=first)
    steps = [first]
    for step in (s for s in ladder if s < first and math.isclose(s, round_step(s))):
        if steps[-1] > needed * (1 + 1e-9):
            steps.append(step)
    return steps
