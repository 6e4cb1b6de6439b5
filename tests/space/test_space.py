import itertools
import json
import pickle
from collections import Counter
from dataclasses import asdict

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from pydantic import TypeAdapter
from scipy import stats

from distopt import Choice, Constraint, InputError, Mixture, Range, Space
from distopt.space import Variable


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


def test_an_unlisted_number_is_kept_and_leaves_the_space_as_it_was():
    space, fresh = (Space([Choice("n", [8, 1, 2.5], retired=[16])]) for _ in range(2))
    before = pickle.dumps(space)
    x = space.encode([{"n": 8.0}, {"n": 3.25}, {"n": 16}])
    assert x[:, 0].tolist() == [8, 3.25, 16]
    assert pickle.dumps(space) == before
    assert repr(fresh.decode(x)) == repr([{"n": 8}, {"n": 3.25}, {"n": 16}])
    assert fresh.contains(x).tolist() == [True, False, False]


def test_whole_numbers_too_long_for_a_float_stay_apart():
    designs = [{"id": 2**60}, {"id": 2**60 + 1}]
    assert Space.from_candidates(designs).plain(designs) == designs


PLAIN = [
    {"t": 300, "dose": 0.1, "x": 0.7, "gas": "Ar", "dry": True},
    {"t": 350, "dose": 0.3, "x": 0.2, "gas": "N2", "dry": False},
]
FRAME = pd.DataFrame(PLAIN, index=[7, 3]).astype({"dose": "float32", "x": "float32"})
FORMS = {
    "frame": FRAME,
    "nullable frame": FRAME.convert_dtypes(),
    "categorical frame": FRAME.astype("category"),
    "arrow": pa.Table.from_pandas(FRAME, preserve_index=False),
    "structured": FRAME.to_records(index=False),
    "series": [FRAME.iloc[0], FRAME.iloc[1]],
    "series of dictionaries": pd.Series(PLAIN),
    "named tuples": list(pd.DataFrame(PLAIN).itertuples(index=False)),
    "0-d arrays": [{np.str_(k): np.array(v) for k, v in row.items()} for row in PLAIN],
    "scalars": [{k: np.array(v)[()] for k, v in row.items()} for row in PLAIN],
}


@pytest.mark.parametrize("form", FORMS)
def test_numpy_and_pandas_designs_are_pythons(form):
    variables = [Range("t", 300, 400, 10), Choice("dose", [0.1, 0.3]), Range("x", 0, 1)]
    variables += [Choice("gas", ["Ar", "N2"]), Choice("dry", [False, True])]
    assert repr(Space(variables).plain(FORMS[form])) == repr(PLAIN)
    assert repr(Space(variables, candidates=FORMS[form]).candidates) == repr(PLAIN)
    assert repr(Space.from_candidates(FORMS[form])) == repr(Space.from_candidates(PLAIN))


def test_a_level_widened_from_single_precision_is_that_level():
    row = pd.DataFrame({"n": [3], "dose": np.float32([0.1])}).iloc[0]
    space = Space([Choice("n", [1, 3]), Choice("dose", [0.1, 0.2])])
    assert repr(space.plain(row)) == repr([{"n": 3, "dose": 0.1}])


@pytest.mark.parametrize("missing", [pd.NA, pd.NaT, None, np.nan, np.ma.masked])
@pytest.mark.parametrize("name", PLAIN[0])
def test_a_missing_value_is_refused_with_its_place(name, missing):
    designs = [PLAIN[0], {**PLAIN[1], name: missing}]
    for read in (Space.from_candidates(PLAIN).encode, Space.from_candidates):
        with pytest.raises(InputError, match=f"design 2: .*'{name}'"):
            read(designs)


def test_a_space_declared_with_arrays_is_plain_and_survives_json():
    bounds = np.float32([0, 0.6])
    space = Space(
        [
            Range(np.str_("t"), *np.array([1, 9, 2]), log=np.False_),
            Range("x", *np.float32([0.1, 0.7, 0.1])),
            Choice("dose", pd.Series([0.1, 0.3], dtype="float32"), retired=np.array([5])),
            Choice("gas", pd.Series(["Ar", "N2", "Ar"]).unique()),
            Mixture(
                pd.Series({"a": bounds, "b": bounds}), np.float32(0.1), max_components=np.int8(2)
            ),
        ],
        [Constraint(pd.Series({"a": 0.1, "t": 1}, dtype="float32"), at_most=np.array(8))],
        [{"t": t, "x": 0.2, "dose": 0.1, "gas": "Ar", "a": 0.5, "b": 0.5} for t in np.arange(11)],
    )
    declared = [[asdict(each) for each in part] for part in (space.variables, space.constraints)]
    variables, constraints, candidates = json.loads(json.dumps([*declared, space.candidates]))
    assert (variables[1]["high"], variables[2]["levels"]) == (0.7, [0.1, 0.3])
    assert variables[4]["components"]["a"] == [0, 0.6]
    variables = TypeAdapter(list[Variable]).validate_python(variables)
    constraints = [Constraint(**each) for each in constraints]
    assert Space(variables, constraints, candidates) == space
    assert Space(variables, constraints, candidates[1:]) != space


def test_dropped_candidates_are_counted_by_cause():
    variables = [Range("p", 1e-12, 1, log=True), Choice("n", [1, 2], retired=[3])]
    variables += [Choice("gas", ["Ar"], retired=["H2"])]
    variables += [Mixture(dict.fromkeys("abc", (0, 1)), max_components=2, min_amount=0.2)]
    good = {"p": 0.1, "n": 1, "gas": "Ar", "a": 0.5, "b": 0.5, "c": 0}
    faults = [{"p": 0}, {"p": 2, "n": 3}, {"n": 3}, {"n": 1.5}, {"gas": "H2"}, {"c": 0.3}]
    faults += [{"a": 0.1, "b": 0.9}, {"a": 0.8, "b": 0.2}, {}]
    limit = Constraint({"a": 1, "b": -2}, at_most=0)
    space = Space(variables, [limit], [good | each for each in faults])
    assert space.dropped == {
        "with 'p' outside 1e-12 to 1": 2,
        "with a retired level of 'n'": 1,
        "with an unlisted level of 'n'": 1,
        "with a retired level of 'gas'": 1,
        "with more than 2 components (max_components) in the mixture of a, b, c": 1,
        "with an amount below 0.2 (min_amount) in the mixture of a, b, c": 1,
        "breaking a - 2 b <= 0": 1,
    }
    assert space.decode(space.values(space.lattice.listing(9))) == [good]


@pytest.mark.parametrize(
    "levels",
    [
        [1e-5, 1e-4, 1e-3, 1e-2, 0.1, 1],
        [0, 1e-5, 1e-4, 1e-3, 1e-2, 0.1, 1],
        [90, 99, 99.9, 99.99],
        [-100, -10, -1, 0, 1, 10, 100],
        [1, 2, 3, 4, 500],
        [0, *np.geomspace(1e-9, 1, 40)],
    ],
)
def test_uneven_numbers_are_modelled_evenly(levels):
    designs = [{"dose": level} for level in levels]
    for space in (Space([Choice("dose", levels[::-1])]), Space.from_candidates(designs)):
        x = space.encode(designs)
        np.testing.assert_allclose(space.features(x)[:, 0], np.linspace(0, 1, len(x)), atol=1e-9)
        np.testing.assert_array_equal(space.coding.invert(space.features(x)), x)
        told = np.sort([*(x[1:] + x[:-1])[:, 0] / 2, x.min() - 1, x.max() + 1, x.max() * 1e6])
        features = space.features(told[:, None])[:, 0]
        assert (np.diff(features) > 0).all()
        assert np.abs(features).max() < 20


def test_even_numbers_are_modelled_by_size():
    space = Space([Choice("t", [20, 30, 60, 100])])
    assert space.features(np.array([[30.0], [120]]))[:, 0].tolist() == [0.125, 1.25]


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
