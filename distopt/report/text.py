"""Numbers, lists and users' labels as text."""

import math
from collections.abc import Iterable, Sequence
from itertools import groupby

MISSING = "–"


def number(value: float | None, digits: int = 4) -> str:
    """Round to significant digits, with a dash for a value that is not there."""
    if value is None or math.isnan(value):
        return MISSING
    large = 10**digits - 0.5 <= abs(value) < 1e7
    return (f"{value:,.0f}" if large else f"{value + 0.0:.{digits}g}").replace("-", "−")


def digits_to_separate(values: Sequence[float]) -> int:
    """Return enough significant digits to show how the values differ, and at least four."""
    if len(set(values)) < 2:
        return 4
    ratio = max(map(abs, values)) / (max(values) - min(values))
    return min(12, max(4, 2 + math.ceil(math.log10(ratio))))


def interval(low: float | None, high: float | None, digits: int = 4) -> str:
    ends = number(low, digits), number(high, digits)
    return MISSING if MISSING in ends else " to ".join(ends)


def p_value(p: float | None) -> str:
    return "< 1e−16" if p is not None and p < 1e-16 else number(p, 2)


def listed(names: Sequence[str]) -> str:
    """Join as "a, b and c"."""
    return " and ".join([", ".join(names[:-1]), names[-1]] if len(names) > 1 else names)


def seed_list(seeds: Iterable[int]) -> str:
    """Name seeds, with runs shortened: "seeds 0–3, 7"."""
    ordered = sorted(seeds)
    groups = groupby(enumerate(ordered), lambda pair: pair[1] - pair[0])
    runs = [[seed for _, seed in group] for _, group in groups]
    parts = [f"{run[0]}–{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]
    return f"seed{'s' if len(ordered) > 1 else ''} {', '.join(parts)}"
