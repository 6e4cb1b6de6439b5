"""Statistics on plain numbers: paired tests, Holm's correction, intervals and spread."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from distopt.arrays import Floats
from distopt.errors import InputError
from distopt.space import Space

CONFIDENCE = 0.95
_ENUMERATED = 13  # the most pairs for which SciPy's signed-rank test is exact despite ties


@dataclass(frozen=True)
class Paired:
    """A comparison of a with b over the `n` seeds that both have. None means undefined.

    Tests are two-sided, and need two seeds and a difference in at least one of them.
    """

    n: int
    only_a: tuple[int, ...]
    only_b: tuple[int, ...]
    a_higher: int = 0
    b_higher: int = 0
    mean_a: float | None = None
    mean_b: float | None = None
    mean_difference: float | None = None  # a - b
    low: float | None = None  # the 95 % interval of the mean difference
    high: float | None = None
    p_t: float | None = None
    p_wilcoxon: float | None = None


def paired(a: Mapping[int, float], b: Mapping[int, float]) -> Paired:
    """Compare two measures, each `{seed: value}`. A NaN counts as a missing seed.

    Args:
        a: One method's measure, such as `Runs.best_at()` returns.
        b: Another's.

    Returns:
        Their mean difference, its interval and the paired tests.

    Example:
        >>> result = paired({0: 3.0, 1: 5.0, 2: 4.0}, {0: 2.0, 1: 2.0})
        >>> result.n, result.mean_difference, result.only_a
        (2, 2.0, (2,))
    """
    from scipy import stats  # half a second, which `best` and `export` do without

    seeds_a, seeds_b = ({s for s, v in side.items() if not math.isnan(v)} for side in (a, b))
    seeds = sorted(seeds_a & seeds_b)
    only = tuple(sorted(seeds_a - seeds_b)), tuple(sorted(seeds_b - seeds_a))
    if not seeds:
        return Paired(0, *only)
    x, y = (np.array([side[seed] for seed in seeds], dtype=np.float64) for side in (a, b))
    if np.isinf([x, y]).any():
        raise InputError("cannot compare infinite values. Cap them first, at the budget say.")
    difference = x - y
    mean, low, high = (_defined(each) for each in mean_interval(difference))
    p_t = p_wilcoxon = None
    if len(seeds) > 1 and difference.any():
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", RuntimeWarning)  # differences that hardly vary
            p_t = _defined(stats.ttest_rel(x, y).pvalue)
            p_wilcoxon = _signed_rank_p(difference)
    higher = int((difference > 0).sum()), int((difference < 0).sum())
    means = float(x.mean()), float(y.mean())
    return Paired(len(seeds), *only, *higher, *means, mean, low, high, p_t, p_wilcoxon)


def _signed_rank_p(difference: Floats) -> float | None:
    """Return the p-value of `scipy.stats.wilcoxon`.

    For a few seeds with ties SciPy tries every pattern of signs in turn, which takes it seconds.
    """
    from scipy import stats

    if len(difference) > _ENUMERATED:
        return _defined(stats.wilcoxon(difference).pvalue)
    nonzero = difference[difference != 0]
    ranks = stats.rankdata(np.abs(nonzero))
    sums = np.zeros(1)
    for rank in ranks:
        sums = np.concatenate([sums, sums + rank])
    observed = ranks[nonzero > 0].sum()
    return min(1.0, 2 * float(min(np.mean(sums <= observed), np.mean(sums >= observed))))


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Adjust a family of p-values by Holm's step-down rule.

    Args:
        p_values: The family. A None is not a test.

    Returns:
        The adjusted values, in the same order.

    Example:
        >>> holm([0.01, None, 0.04])
        [0.02, None, 0.04]
    """
    tests = sorted((p, index) for index, p in enumerate(p_values) if p is not None)
    adjusted: list[float | None] = [None] * len(p_values)
    floor = 0.0
    for rank, (p, index) in enumerate(tests):
        adjusted[index] = floor = min(1.0, max(floor, p * (len(tests) - rank)))
    return adjusted


def mean_interval(values: ArrayLike) -> tuple[Floats, Floats, Floats]:
    """Average over seeds.

    Args:
        values: A number, or a row of them, for each seed.

    Returns:
        The mean, and the two ends of its 95 % t interval, which one seed leaves NaN.

    Example:
        >>> [round(float(each), 1) for each in mean_interval([9, 10, 11])]
        [10.0, 7.5, 12.5]
    """
    rows = np.asarray(values, dtype=np.float64)
    n, mean = len(rows), rows.mean(axis=0)
    if n < 2:
        return mean, mean * np.nan, mean * np.nan
    half = stdtrit(n - 1, (1 + CONFIDENCE) / 2) * rows.std(axis=0, ddof=1) / math.sqrt(n)
    return mean, mean - half, mean + half


def unit_coordinates(x: Floats, space: Space) -> Floats:
    """Scale designs so that each variable's extremes, or two named levels, lie 1 apart."""
    widths = np.diff(space.coding.edges)
    lengths: Floats = np.repeat(np.where(widths > 1, math.sqrt(2), 1.0), widths)
    return space.features(x) / lengths


def spread(points: Floats, dim: int) -> float:
    """Return the root mean square distance between two `unit_coordinates`, per variable.

    Args:
        points: A row a design, as `Runs.chosen()` returns them.
        dim: The number of variables.

    Returns:
        0 for one design repeated, and about 0.41 for uniform samples of a box.

    Example:
        >>> spread(np.array([[0.0, 0.0], [1.0, 1.0]]), 2)
        1.0
    """
    return math.sqrt(2 * points.var(axis=0, ddof=1).sum() / dim) if len(points) > 1 else math.nan


def _defined(value: ArrayLike) -> float | None:
    number = float(np.asarray(value))
    return number if math.isfinite(number) else None
