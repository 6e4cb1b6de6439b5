import itertools
import pickle
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from distopt import Choice, Constraint, InputError, Mixture, Range, Space, optimize


def rng():
    return np.random.default_rng(0)


def equal(weights, total, within=0):
    return Constraint(weights, at_least=total - within, at_most=total + within)


def ranges(names, low=0, high=10, **options):
    return [Range(name, low, high, **options) for name in names]


def mixture(names, **options):
    return Mixture(dict.fromkeys(names, (0, 1)), **options)


def drawn(space, n=200):
    return space.values(space.sample(rng(), n))


def assert_met(space, x):
    """Check designs against the declaration, with none of the space's own tests."""
    columns = dict(zip(space.names, x.T, strict=True))
    for limit in space.constraints:
        terms = np.array([weight * columns[name] for name, weight in limit.weights.items()])
        total, slack = terms.sum(0), 1e-10 * np.abs(terms).sum(0)
        assert limit.at_least is None or (total >= limit.at_least - slack).all()
        assert limit.at_most is None or (total <= limit.at_most + slack).all()
    for each in space.variables:
        values = np.array([columns[name] for name in each.names])
        if isinstance(each, Choice):
            assert np.isin(values, each.levels).all()
            continue
        if isinstance(each, Mixture):
            np.testing.assert_allclose(values.sum(0), 1)
            assert values.min() >= 0
            assert (values > 0).sum(0).max() <= (each.max_components or len(values))
        else:
            assert each.low <= values.min() <= values.max() <= each.high
        if each.step:
            np.testing.assert_allclose(values / each.step, np.rint(values / each.step), atol=1e-9)


TWO = {"a": 58.44, "b": 74.55}
THREE = {**TWO, "c": 110.98}
MASS = {"a": 55.845, "b": 58.933, "c": 51.996}
VALENCE = {"a": 8, "b": 9, "c": 10, "d": 6, "e": 3}
THIN = {
    "line": (ranges("ab"), [equal(TWO, 400)]),
    "line in two halves": (
        ranges("ab"),
        [Constraint(TWO, at_most=400), Constraint({"a": -116.88, "b": -149.1}, at_most=-800)],
    ),
    "line in wide bounds": (ranges("ab", high=1e5), [equal(TWO, 400)]),
    "two equalities": (ranges("abcd"), [equal(THREE, 400), equal({"a": 1, "d": -1.37}, 1)]),
    "an equality that follows from two": (
        ranges("abc"),
        [
            equal({"a": 1, "b": 1 / 3}, 4),
            equal({"b": 1, "c": 0.7}, 5),
            equal({"a": 1, "b": 4 / 3, "c": 0.7}, 9),
        ],
    ),
    "inequalities that close a circle": (
        ranges("abc"),
        [
            Constraint({"a": 1, "b": -1.2371}, at_most=0),
            Constraint({"b": 1.2371, "c": -0.7713}, at_most=0),
            Constraint({"c": 0.7713, "a": -1}, at_most=0),
        ],
    ),
    "band within a step": (ranges("ab"), [equal(TWO, 400, 1e-4)]),
    "band": (ranges("abc"), [equal(THREE, 400, 0.2)]),
    "sliver": (ranges("a"), [equal({"a": 1}, 1.23414, 2e-5)]),
    "one range with steps": ([Range("a", 0, 10, 0.01), Range("b", 0, 10)], [equal(TWO, 400)]),
    "steps": (ranges("abcd", step=0.01), [equal({**THREE, "d": 40.08}, 1000)]),
    "choice": (
        [Choice("a", [1, 2, 5, 17, 40]), *ranges("bc", high=200, step=1)],
        [equal({"a": 3, "b": 1, "c": 2}, 250)],
    ),
    "mixture": ([mixture("abc")], [equal(MASS, 56.1)]),
    "mixture with steps": ([mixture("abcde", step=0.01)], [equal(VALENCE, 8)]),
    "sparse mixture": ([mixture("abcde", step=0.002, max_components=3)], [equal(VALENCE, 8)]),
    "mixture and range": (
        [mixture("abc", step=0.01), *ranges("t")],
        [equal({**MASS, "t": 3.7}, 70)],
    ),
    "log ratio": (ranges("ab", 1e-12, 1e-3, log=True), [equal({"a": 3, "b": -1}, 0)]),
    "log band": (ranges("ab", 1e-12, 1e-3, log=True), [equal({"a": 1, "b": 1}, 1e-6, 1e-8)]),
    "log wedge": (
        ranges("ab", 1e-12, 1e-3, log=True),
        [Constraint({"b": 1, "a": -3}, at_most=0), Constraint({"b": 1, "a": -2.99999}, at_least=0)],
    ),
}


@pytest.mark.parametrize("name", THIN)
def test_a_thin_region_holds_many_designs_and_moves_stay_in_it(name):
    space = Space(*THIN[name])
    lattice, levels = space.lattice, space.sample(rng(), 100)
    assert len(np.unique(space.values(levels), axis=0)) > 70
    neighbours = lattice.neighbours(levels[0], rng())
    assert len(np.unique(neighbours, axis=0)) > 5
    column = lattice.decisions[0]
    assigned = lattice.assign(levels, column, levels[::-1, column])
    assert (assigned[:, column] != levels[:, column]).mean() > 0.5
    anywhere = space.coding.invert(rng().random((30, len(space.names))))
    shifted = lattice.shift(levels, (levels[::-1] - levels) // 3)
    x = space.values(np.vstack([levels, neighbours, assigned, shifted, space.nearest(anywhere)]))
    assert_met(space, x)
    assert space.contains(space.encode(space.decode(x))).all()


@pytest.mark.parametrize("within", [0, 1e-4, 0.2])
def test_a_line_is_sampled_from_end_to_end(within):
    x = drawn(Space(ranges("ab"), [equal(TWO, 400, within)]))
    assert stats.kstest(x[:, 0] * 58.44 / 400, "uniform").statistic < 0.15


def test_a_solved_range_has_clean_decimals():
    x = drawn(Space(ranges("ab", high=1), [equal({"a": 1, "b": 1}, 0.9)]))
    np.testing.assert_array_equal(x, x.round(4))


def test_a_design_off_a_line_moves_straight_onto_it():
    space = Space(ranges("ab"), [equal({"a": 1, "b": 1}, 10)])
    assert space.values(space.nearest(np.array([[3.0, 3], [9, 5]]))).tolist() == [[5, 5], [7, 3]]


def test_the_far_apart_solutions_on_steps_are_all_found_and_equally_likely():
    space = Space(ranges("abc", step=0.01), [equal(THREE, 400)])
    a, b = np.mgrid[:1001, :1001]
    rest = 4_000_000 - 5844 * a - 7455 * b
    solutions = np.argwhere((rest >= 0) & (rest % 11098 == 0))
    counts = Counter(map(tuple, space.sample(rng(), 50 * len(solutions))[:, :2].tolist()))
    assert set(counts) == set(map(tuple, solutions.tolist()))
    assert 20 < min(counts.values()) <= max(counts.values()) < 100


@settings(max_examples=25)
@given(st.lists(st.integers(-40, 40), min_size=3, max_size=3), st.integers(-90, 90), st.booleans())
def test_on_steps_a_space_is_empty_only_if_no_design_exists(weights, total, band):
    axes = [range(13), range(13), [0, 1, 3, 10]]
    designs = {d for d in itertools.product(*axes) if abs(np.dot(d, weights) - total) <= band}
    variables = [*ranges("ab", high=12, step=1), Choice("c", axes[2])]
    limit = equal(dict(zip("abc", weights, strict=True)), total, int(band))
    if not designs:
        with pytest.raises(InputError, match="the space is empty"):
            Space(variables, [limit])
    else:
        assert set(map(tuple, drawn(Space(variables, [limit]), 20).tolist())) <= designs


@settings(max_examples=25)
@given(st.integers(0, 10**6))
def test_constraints_that_some_point_meets_give_designs_at_any_magnitude(seed):
    random = np.random.default_rng(seed)
    lows = 10.0 ** random.integers(-20, 3, 4)
    point = lows * 10 ** random.uniform(0, 4, 4)
    variables = [
        Range(name, low, low * 1e4, log=bool(random.integers(2)))
        for name, low in zip("abcd", lows, strict=True)
    ]
    constraints = []
    for kind in random.integers(3, size=3):
        at = random.choice(4, random.integers(2, 5), replace=False)
        shares = random.normal(size=len(at))
        weights = {"abcd"[j]: share / point[j] for j, share in zip(at, shares, strict=True)}
        room = 10 ** random.uniform(-7, -1) * bool(kind)
        least = None if kind == 2 else shares.sum() - room
        constraints.append(Constraint(weights, shares.sum() + room, least))
    space = Space(variables, constraints)
    assert_met(space, drawn(space, 20))


def test_tiny_log_ranges_are_sampled_by_decade():
    variables = [*ranges("pq", 2e-10, 1e-6, log=True), Range("r", 1e-19, 1e-14, log=True)]
    limits = [{"q": 1, "p": -3}, {"r": 1, "p": -3e-13, "q": -3e-13}]
    space = Space(variables, [Constraint(weights, at_most=0) for weights in limits])
    x = drawn(space, 400)
    assert_met(space, x)
    p, q, r = every = drawn(Space(variables), 100_000).T
    exact = every[:, (q <= 3 * p) & (r <= 3e-13 * (p + q))]
    for ours, reference in zip(x.T, exact, strict=True):
        assert stats.ks_2samp(ours, reference).statistic < 0.12


@pytest.mark.parametrize(
    ("variables", "limit", "message"),
    [
        (
            ranges("ab", step=0.1),
            equal(TWO, 400),
            r"steps.*58.44 a \+ 74.55 b = 400.*smaller steps",
        ),
        (ranges("ab", high=10**5, step=1), equal({"a": 2, "b": 4}, 70_001), "smaller steps"),
        (ranges("ab"), equal(TWO, 4000), "widen the bounds"),
        (ranges("ab", 1e-19, 1e-14, log=True), Constraint({"a": 1, "b": -1e-6}, 0), "widen"),
        (ranges("a"), Constraint({"a": 1}, at_most=1, at_least=2), "Loosen"),
    ],
)
def test_an_empty_space_is_refused_with_its_remedy(variables, limit, message):
    with pytest.raises(InputError, match=f"the space is empty: .*{message}"):
        Space(variables, [limit])


@pytest.mark.parametrize("method", ["auto", "bo-logei", "dqn"])
@pytest.mark.parametrize("name", ["line in wide bounds", "steps"])
def test_methods_optimise_along_an_equality(name, method):
    space = Space(*THIN[name])
    x = drawn(space, 2000)
    target = x[((x - 0.7 * x.mean(0) - 0.3 * x[0]) ** 2).sum(1).argmin()]

    def distance(design):
        return float(((space.encode([design])[0] - target) ** 2).sum())

    study = optimize(distance, space, budget=20, method=method, batch=2, initial=6)
    assert_met(space, study.history.x)
    at_random = np.median(((x - target) ** 2).sum(1).reshape(-1, 20).min(1))
    assert study.best.value < at_random / 4


def test_doses_over_decades_are_optimised():
    doses = [0, 1e-5, 1e-4, 1e-3, 1e-2, 0.1, 1]
    space = Space([Choice(name, doses) for name in "abc"])

    def miss(design):
        return sum((doses.index(design[n]) - i) ** 2 for i, n in enumerate("abc", 1))

    assert optimize(miss, space, budget=22, batch=2, initial=6).best.value == 0


@pytest.mark.parametrize("method", ["auto", "bo-logei", "dqn"])
def test_a_space_with_read_only_arrays_gives_the_same_designs(method):
    """That is how a space reaches an actor through Ray's object store."""
    space = Space(
        [Range(name, 0, 20, step=1) for name in "abc"],
        [Constraint({"a": 1, "b": 2, "c": 1}, at_most=25)],
    )
    buffers = []
    data = pickle.dumps(space, 5, buffer_callback=buffers.append)
    frozen = pickle.loads(data, buffers=map(bytes, buffers))
    one, other = (
        optimize(lambda d: -d["a"] * d["b"] - d["c"], each, 12, method, 4).results
        for each in (frozen, space)
    )
    assert one == other
