import itertools
from collections import Counter

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import stats

from distopt import Choice, Constraint, InputError, Mixture, Range, Space


def rng():
    return np.random.default_rng(0)


def rows(levels):
    return set(map(tuple, np.asarray(levels).tolist()))


@st.composite
def mixtures(draw):
    """The arguments of a small mixture, and its designs found by brute force."""
    total = draw(st.integers(2, 7))
    lows = draw(st.lists(st.sampled_from([0, 0, 0, 1, 2]), min_size=2, max_size=5))
    highs = [low + draw(st.integers(0, total)) for low in lows]
    most = draw(st.none() | st.integers(1, len(lows)))
    least = draw(st.sampled_from([None, 2, 3]))
    partial = draw(st.booleans())
    designs = {
        design
        for design in itertools.product(
            *(range(a, b + 1) for a, b in zip(lows, highs, strict=True))
        )
        if (sum(design) <= total if partial else sum(design) == total)
        and sum(each > 0 for each in design) <= (most or len(lows))
        and all(each == 0 or each >= (least or 0) for each in design)
    }
    components = {f"c{i}": bounds for i, bounds in enumerate(zip(lows, highs, strict=True))}
    return (components, 1, total, most, least, partial), designs


@given(mixtures())
def test_a_mixture_holds_exactly_its_feasible_designs(case):
    arguments, designs = case
    if not designs:
        with pytest.raises(InputError, match="empty"):
            Space([Mixture(*arguments)])
        return
    lattice = Space([Mixture(*arguments)]).lattice
    every = lattice.listing(10**6)
    assert len(every) == len(designs)
    assert rows(every) == designs
    np.testing.assert_array_equal(lattice.nearest(lattice.values(every)), every)
    assert rows(lattice.nearest(rng().normal(2, 4, (50, every.shape[1])))) <= designs
    assert rows(lattice.neighbours(every[len(every) // 2], rng())) <= designs


@given(mixtures(), st.booleans())
def test_every_decision_is_the_nearest_that_can_be_completed(case, as_pool):
    arguments, designs = case
    assume(designs)
    space = Space([Mixture(*arguments)])
    if as_pool:
        space = Space.from_candidates(space.decode(np.array(sorted(designs), float)))
        designs = rows(space.lattice.listing(10**6))
    levels = space.sample(rng(), 20)
    for column in space.lattice.decisions:
        wanted = rng().integers(-1, 9, len(levels))
        low, high = space.lattice.span(levels, column)
        after = space.lattice.assign(levels, column, wanted)
        assert rows(after) <= designs
        np.testing.assert_array_equal(after[:, :column], levels[:, :column])
        for i, row in enumerate(after.tolist()):
            allowed = [d[column] for d in designs if list(d[:column]) == row[:column]]
            assert (low[i], high[i]) == (min(allowed), max(allowed))
            assert abs(row[column] - wanted[i]) == min(abs(a - wanted[i]) for a in allowed)
        np.testing.assert_array_equal(space.lattice.assign(after, column, after[:, column]), after)
        levels = after


@pytest.mark.parametrize(
    ("options", "constraints"),
    [
        ({}, []),
        ({"max_components": 3, "min_amount": 0.2}, []),
        ({"partial": True}, []),
        ({}, [Constraint({"a": 1, "b": 2}, at_most=0.7)]),
    ],
)
def test_mixtures_are_sampled_uniformly(options, constraints):
    bounds = {"a": (0, 0.5), "b": (0.1, 0.6), "c": (0, 0.3), "d": (0, 1)}
    space = Space([Mixture(bounds, step=0.1, **options)], constraints)
    every = rows(space.lattice.listing(10**6))
    counts = Counter(map(tuple, space.sample(rng(), 40 * len(every)).tolist()))
    assert set(counts) == every
    assert stats.chisquare(list(counts.values())).pvalue > 0.001


ALLOY = Mixture(dict.fromkeys("abcdef", (0, 0.6)), step=0.01, max_components=5)
OTHERS = [Range("t", 300, 900, step=5), Range("rate", 0.01, 100, log=True), Choice("n", [8, 1, 2])]


@pytest.mark.parametrize(
    "constraints",
    [
        [Constraint({"a": 1, "b": 1}, at_most=0.5)],
        [Constraint({"a": 1, "b": 1}, at_most=0.5, at_least=0.5)],
        [Constraint({"a": 1, "f": 1}, at_least=0.97), Constraint({"t": 1, "n": 100}, at_most=520)],
        [Constraint({"t": 1, "a": 1000}, at_most=900, at_least=900)],
    ],
)
def test_constraints_hold_for_every_design_that_the_space_gives(constraints):
    space = Space([ALLOY, *OTHERS], constraints)
    levels = space.sample(rng(), 100)
    assert len(rows(levels)) > 90
    loose = Space([ALLOY, *OTHERS])
    found = [levels, space.nearest(loose.values(loose.sample(rng(), 50)))]
    found.append(space.lattice.neighbours(levels[0], rng()))
    for column in space.lattice.decisions:
        levels = space.lattice.assign(levels, column, rng().integers(0, 100, len(levels)))
        found.append(levels)
    x = space.values(np.vstack(found))
    assert loose.contains(x).all()
    for design, limit in itertools.product(space.decode(x), constraints):
        total = sum(weight * design[name] for name, weight in limit.weights.items())
        assert (limit.at_least or -np.inf) - 1e-9 <= total <= (limit.at_most or np.inf) + 1e-9


@given(st.integers(-50, 50), st.sampled_from([1, 2, 5, 25]), st.integers(0, 4), st.integers(1, 60))
def test_values_are_clean_decimals(start, stride, places, count):
    expected = [float(f"{start + i * stride}e-{places}") for i in range(count + 1)]
    space = Space([Range("x", expected[0], expected[-1], step=float(f"{stride}e-{places}"))])
    assert space.values(space.lattice.listing(100))[:, 0].tolist() == expected


def test_a_range_without_a_step_is_fine_and_reaches_both_ends():
    for variable in [Range("x", -0.123456, 7.1), Range("x", 1e-6, 3.0, log=True)]:
        space = Space([variable])
        x = space.values(space.lattice.listing(10**5))[:, 0]
        assert 10_000 <= len(x) <= 25_002
        assert (x[0], x[-1]) == (variable.low, variable.high)


def test_a_log_range_is_sampled_by_decade():
    space = Space([Range("x", 1, 10_000, step=1, log=True)])
    assert np.median(space.values(space.sample(rng(), 2000))) == pytest.approx(100, rel=0.3)


def test_designs_survive_coding():
    space = Space([ALLOY, *OTHERS, Choice("gas", ["N2", "Ar", "air"])])
    levels = space.sample(rng(), 30)
    designs = space.decode(space.values(levels))
    assert isinstance(designs[0]["t"], int)
    np.testing.assert_array_equal(space.nearest(space.encode(designs)), levels)
    features = space.features(space.encode(designs))
    np.testing.assert_array_equal(space.nearest(space.coding.invert(features)), levels)


def test_candidates_are_filtered_by_the_declared_space():
    candidates = [{"x": 0.13}, {"x": 0.7}, {"x": 2}, {"x": 0.13}]
    space = Space([Range("x", 0, 1, 0.1)], [Constraint({"x": 1}, at_most=0.5)], candidates)
    assert space.decode(space.values(space.lattice.listing(9))) == [{"x": 0.13}]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Space([]), "empty"),
        (lambda: Range("x", 2, 1), "Swap"),
        (lambda: Range("x", 0, 1, log=True), "above 0"),
        (lambda: Range("x", 0, 1, step=1e-12), "limit"),
        (lambda: Range("x", 0, float("inf")), "finite"),
        (lambda: Choice("x", []), "empty"),
        (lambda: Mixture({"a": (0.6, 1), "b": (0.6, 1)}), "lower bounds sum to 1.2"),
        (lambda: Mixture({"a": (0, 1), "b": (0, 1)}, step=0.3), "does not divide"),
        (lambda: Space([Mixture({"a": (0, 1), "b": (0, 1)}, step=1e-9)]), "limit"),
        (lambda: Space([Range("x", 0, 1), Choice("x", [1])]), "declared 2 times"),
        (lambda: Space([ALLOY], [Constraint({"A": 1}, at_most=1)]), "Did you mean 'a'"),
        (lambda: Space([ALLOY], [Constraint({"a": 1, "b": 1}, at_least=1.01)]), "empty"),
        (lambda: Space.from_candidates([{"a": 1, "b": 2}, {"a": 2}]), "design 2"),
    ],
)
def test_a_space_that_cannot_be_is_refused_with_its_cause(build, message):
    with pytest.raises(InputError, match=message):
        build()
