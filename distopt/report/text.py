"""Numbers, lists and users' labels as text."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from distopt.arrays import Ints

MISSING = "–"
BOUNDS = {-1: "<", 0: "", 1: ">"}
"""What stands before a result, by its `censored`."""


@dataclass(frozen=True)
class Listing:
    """Cells as text. The columns at the positions in `words` are words, and the others numbers."""

    caption: str
    header: list[str]
    rows: list[list[str]]
    words: tuple[int, ...] = (0,)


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


def clipped(text: str, most: int) -> str:
    """Put text on one line of at most so many characters."""
    line = " ".join(text.split())
    return line if len(line) <= most else f"{line[: most - 1]}…"


def capitalised(text: str) -> str:
    """Raise the first letter and, unlike `str.capitalize`, leave a goal's name as it is."""
    return text[:1].upper() + text[1:]


def seed_list(seeds: Iterable[int]) -> str:
    """Name seeds, with runs shortened: "seeds 0–3, 7"."""
    ordered = sorted(seeds)
    groups = groupby(enumerate(ordered), lambda pair: pair[1] - pair[0])
    runs = [[seed for _, seed in group] for _, group in groups]
    parts = [f"{run[0]}–{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]
    return f"seed{'s' if len(ordered) > 1 else ''} {', '.join(parts)}"


def thinned(length: int, most: int) -> Ints:
    """Return at most `most` evenly spaced positions, the first and the last among them."""
    return np.linspace(0, length - 1, min(length, most)).round().astype(np.int64)
