import math
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from distopt.errors import InputError
from distopt.report import holm, paired, spread
from distopt.report.statistics import unit_coordinates
from distopt.report.text import digits_to_separate, number, seed_list
from distopt.space import Choice, Range, Space


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@given(st.integers(2, 16) | st.integers(2, 70), st.integers(0, 10**6), st.booleans())
def test_p_values_and_intervals_are_scipys(n, seed, ties):
    rng = np.random.default_rng(seed)
    a, b = rng.integers(0, 5, (2, n)) if ties else rng.normal(size=(2, n))
    a[0] = 9
    result = paired(dict(enumerate(a)), dict(reversed([*enumerate(b)])))
    expected = stats.ttest_rel(a, b)
    assert result.p_t == expected.pvalue
    if not (ties and 7 < n < 14):  # where SciPy takes seconds
        assert result.p_wilcoxon == pytest.approx(stats.wilcoxon(a, b).pvalue, rel=1e-12)
    assert result.mean_difference == pytest.approx(np.mean(a - b))
    assert (result.low, result.high) == pytest.approx(tuple(expected.confidence_interval()))


def test_only_shared_seeds_are_paired_and_the_others_are_named():
    result = paired({0: 1.0, 1: 5.0, 2: math.nan, 7: 100.0}, {0: 2.0, 1: 2.0, 2: 9.0, 3: 9.0})
    assert (result.n, result.only_a, result.only_b) == (2, (7,), (2, 3))
    assert (result.mean_difference, result.a_higher, result.b_higher) == (1.0, 1, 1)


@pytest.mark.parametrize(
    ("a", "b"), [({}, {}), ({0: 1.0}, {1: 2.0}), ({0: 1.0}, {0: 2.0}), ({0: 1, 1: 2}, {0: 1, 1: 2})]
)
def test_an_undefined_test_is_none_and_never_nan(a, b):
    result = paired(a, b)
    assert result.p_t is None
    assert result.p_wilcoxon is None
    assert "nan" not in repr(result)


def test_a_target_never_reached_is_not_silently_dropped():
    with pytest.raises(InputError, match="infinite"):
        paired({0: 5, 1: math.inf}, {0: 4, 1: 7})


def test_holm_on_a_worked_example():
    adjusted = holm([0.01, 0.04, None, 0.03, 0.005, 0.9])
    assert adjusted == pytest.approx([0.04, 0.09, None, 0.09, 0.025, 0.9])


@given(st.lists(st.floats(0, 1), min_size=1, max_size=6))
def test_holm_is_closed_testing_with_bonferroni(p):
    subsets = [s for size in range(1, len(p) + 1) for s in combinations(range(len(p)), size)]
    closed = [
        max(min(1, len(s) * min(p[j] for j in s)) for s in subsets if i in s) for i in range(len(p))
    ]
    assert holm(p) == pytest.approx(closed)


@given(st.integers(2, 20), st.integers(0, 999))
def test_spread_is_the_distance_between_designs_whatever_their_units(n, seed):
    rng = np.random.default_rng(seed)
    unit, gas, passes = rng.random(n), rng.integers(0, 3, n), rng.integers(0, 3, n)
    variables = [
        Range("t", 300, 900),
        Choice("gas", ["Ar", "N2", "air"]),
        Choice("passes", [1, 2, 5]),
        Range("fixed", 1, 1),
    ]
    space = Space(variables)
    x = space.encode(
        {"t": 300 + 600 * u, "gas": ["Ar", "N2", "air"][g], "passes": [1, 2, 5][p], "fixed": 1}
        for u, g, p in zip(unit, gas, passes, strict=True)
    )
    count = np.array([1, 2, 5])[passes] / 4
    squares = [
        (unit[i] - unit[j]) ** 2 + (gas[i] != gas[j]) + (count[i] - count[j]) ** 2
        for i, j in combinations(range(n), 2)
    ]
    assert spread(unit_coordinates(x, space), 4) == pytest.approx(math.sqrt(np.mean(squares) / 4))


def test_close_values_are_printed_apart():
    values = [-3051.20412, -3051.20433]
    assert len({number(value, digits_to_separate(values)) for value in values}) == 2


def test_runs_of_seeds_are_shortened():
    assert seed_list([9, 0, 1, 2, 7]) == "seeds 0–2, 7, 9"


def test_a_logarithmic_range_spreads_in_decades():
    space = Space([Range("rate", 1e-6, 1e-2, log=True)])
    assert spread(unit_coordinates(np.array([[1e-6], [1e-5]]), space), 1) == pytest.approx(0.25)
