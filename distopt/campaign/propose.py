"""Bounds, steps and levels proposed from the values in a table's columns."""

import math
from collections.abc import Mapping

import numpy as np

from distopt.arrays import Floats
from distopt.space import Choice, Mixture, Range

TOTALS = (100, 1)
MOST_STEPS = 100
FEW = 100


def find_mixture(columns: Mapping[str, Floats]) -> tuple[list[str], int] | None:
    """Return the columns that sum to 1 or 100 in nearly every row, and that total.

    Runs of neighbouring columns are tried, and the set that least squares points to. Of those
    that fit, the closest wins, so that a trace component is not left out.
    """
    names = [name for name, values in columns.items() if not (values < 0).any()]
    if len(names) < 2:
        return None
    amounts = np.nan_to_num(np.column_stack([columns[name] for name in names]))
    amounts = amounts[:: 1 + len(amounts) // 500]
    running = np.cumsum(np.column_stack([np.zeros(len(amounts)), amounts]), axis=1)
    varies = np.ptp(amounts, axis=0) > 0
    found = []
    for total in TOTALS:
        weights = np.linalg.lstsq(amounts, np.full(len(amounts), total))[0]
        sets = [np.flatnonzero(np.abs(weights - 1) < 0.25)]
        for start in range(len(names) - 1):
            sums = np.median(running[:, start + 2 :] - running[:, [start]], axis=0)
            ends = np.flatnonzero(np.abs(sums / total - 1) <= 0.02) + start + 2
            sets += [np.arange(start, end) for end in ends]
        for members in sets:
            misses = np.abs(amounts[:, members].sum(1) / total - 1)
            if varies[members].sum() >= 2 and np.mean(misses <= 0.02 + 1e-9) >= 0.8:
                error = round(float(np.minimum(misses, 0.02).mean()), 9)
                found.append((error, -len(members), members.tolist(), total))
    if not found:
        return None
    *_, best, total = min(found)
    return [names[j] for j in best], total


def propose_mixture(columns: Mapping[str, Floats], total: int) -> Mixture:
    """Bound each component by the amounts seen, and their number by the most in one sample."""
    amounts = np.nan_to_num(np.column_stack(list(columns.values())))
    sound = np.abs(amounts.sum(1) / total - 1) <= 0.05
    amounts = amounts[sound]
    on_step = (total / n for n in (2, 4, 5, 10, 20, 50, 100, 200))
    step = next((s for s in on_step if _mostly_on(amounts[amounts > 0], 0, s)), total / 1000)
    # A few samples lie on a coarse step by habit, not because they must.
    if len(np.unique(amounts, axis=0)) < FEW:
        step = min(step, total / 100)
    lows, highs = np.floor(amounts.min(0) / step + 1e-6), np.ceil(amounts.max(0) / step - 1e-6)
    bounds = [(tidy(a * step), tidy(b * step)) for a, b in zip(lows, highs, strict=True)]
    most = int((amounts > 0).sum(1).max())
    return Mixture(
        dict(zip(columns, bounds, strict=True)),
        step=tidy(step),
        total=total,
        max_components=most if most < np.sum(highs > 0) else None,
    )


def propose_number(name: str, values: Floats) -> Range | Choice:
    """Cover the values seen, on their own step if they have one and otherwise on a round one."""
    levels = np.unique(values)
    low, high = float(levels[0]), float(levels[-1])
    if len(levels) == 1:
        return Choice(name, [tidy(low)])
    log, span = _spans_decades(levels), high - low
    step = round_step(max(low, high / 10_000) if log else span / 50)
    own = [np.diff(levels).min(), *(step * factor for factor in (10, 5, 4, 2.5, 2, 1))]
    for each in sorted(own, reverse=True):
        if span / MOST_STEPS <= each <= span and _mostly_on(values, low, each) and not log:
            end = min(high, low + each * math.floor(span / each + 1e-6))
            return Range(name, tidy(low), tidy(end), tidy(each))
    start, end = math.ceil(low / step - 1e-6), math.floor(high / step + 1e-6)
    return Range(name, tidy(start * step), tidy(end * step), tidy(step), log=log)


def zero_means_skipped(values: Floats) -> bool:
    """Say whether 0 stands far apart from the rest, as "not annealed" does from 573 K upwards."""
    levels = np.unique(values)
    return bool(len(levels) > 3 and levels[0] == 0 and levels[1] > 3 * np.diff(levels[1:]).max())


def _mostly_on(values: Floats, start: float, step: float) -> bool:
    """Say whether nearly all the values, and most of the distinct ones, lie on a step."""
    levels, counts = np.unique(values, return_counts=True)
    steps = (levels - start) / step
    on = np.abs(steps - np.rint(steps)) < 1e-6
    return bool(np.average(on, weights=counts) >= 0.95 and on.mean() >= 0.75)


def round_step(at_most: float) -> float:
    """Return the largest of 1, 2 and 5 times a power of ten that is no more than this."""
    power = 10.0 ** math.floor(math.log10(at_most) + 1e-9)
    return max(factor * power for factor in (1, 2, 5) if factor * power <= at_most * (1 + 1e-8))


def tidy(value: float) -> float:
    """Return a number as a person would type it: 0.3, and 5 in place of 5.0."""
    value = float(f"{value:.12g}")
    return int(value) if value.is_integer() and abs(value) < 1e15 else value


def _spans_decades(levels: Floats) -> bool:
    """Say whether the values cover two decades, and crowd at the low end as on a log scale."""
    return bool(
        levels[0] > 0 and levels[-1] >= 100 * levels[0] and np.median(levels) < levels[-1] / 5
    )
