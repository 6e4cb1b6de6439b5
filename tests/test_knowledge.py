"""Sources, fidelities, known errors and bounds, as a study records them."""

import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from distopt import Goal, InputError, Measurement, Range, Space, Study, optimize

SPACE = Space([Range("t", 0, 99, step=1)])
COSTS = {"fine": 1, "coarse": 0.1}


def at(*values, **more):
    return [{"t": value, **more} for value in values]


def bowl(design):
    return (design["t"] - 61) ** 2 / 100 - 50 * (design.get("fidelity") == "coarse")


@given(
    st.floats(-1e300, 1e300).map(lambda v: float(f"{v:.11g}")),
    st.none() | st.integers(0, 99).map(float),
    st.sampled_from([None, "<", ">"]),
)
def test_a_measurement_reads_back_from_its_text(value, sd, censored):
    measurement = Measurement(value, None if censored else sd, censored)
    assert Measurement.parse(str(measurement)) == (
        measurement if censored or sd is not None else None
    )


@pytest.mark.parametrize(
    ("values", "sd", "goal_sd", "expected"),
    [
        ([1, 2], [0.5, None], None, [0.5, np.nan]),
        ([1, 2], np.array([0.5, 2]), 9, [0.5, 2]),
        ([1, 2], 3, None, [3, 3]),
        ([1, 2], {"y": 3}, None, [3, 3]),
        ([1, 2], pd.DataFrame({"y": [1, np.nan]}), 7, [1, 7]),
        (["1 ± 0.5", Measurement(2, 4)], None, 7, [0.5, 4]),
        ([{"y": 1, "error": 0.5}, {"y": 2}], None, "error", [0.5, np.nan]),
    ],
)
def test_errors_may_be_given_in_many_forms(values, sd, goal_sd, expected):
    study = Study(SPACE, goals=[Goal("y", "minimize", sd=goal_sd)])
    study.tell(at(1, 2), values, sd=sd)
    np.testing.assert_array_equal(study.history.sd[:, 0], expected)
    assert study.history.y[:, 0].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sd": [1]}, "2 designs but 1 values of sd"),
        ({"sd": [1, -1]}, "sd must be a finite number from 0"),
        ({"sd": [1, "big"]}, "must be a number"),
        ({"source": ""}, "a source needs a name"),
        ({"source": 7}, "a source needs a name"),
    ],
)
def test_a_bad_tell_records_nothing(options, message):
    study = Study(SPACE)
    with pytest.raises(InputError, match=message):
        study.tell(at(1, 2), [1, 2], **options)
    assert study.experiments == []
    assert study.history.sources == {}


def test_a_bound_counts_only_for_what_it_shows():
    study = Study(SPACE, goals=[Goal("yield", "maximize"), Goal("lead", at_most=8)])
    results = [("<50", 1), (30, "<2"), (90, ">5"), (20, 1)]
    study.tell(at(0, 1, 2, 3), results)
    assert [each.meets_limits for each in study.results] == [True, True, False, True]
    assert (study.best.design, study.best.censored) == ({"t": 1}, {"lead": "<"})
    assert not study.has_reached(40)
    study.tell(at(5, 4), [(40, 1), (">40", 1)])
    assert study.best.design == {"t": 4}
    assert study.has_reached(40)


def test_a_source_is_never_best_known_or_spent():
    small = Space([Range("t", 0, 5, step=1)])
    study = Study(small)
    study.tell(at(*range(6)), [-1000 - t for t in range(6)], source="last year")
    assert (study.spent, study.results) == (0, [])
    designs = study.ask(6)
    assert sorted(each["t"] for each in designs) == list(range(6))
    study.tell(designs[:1], [-2000], source="a model")
    assert len(study.pending) == 6
    study.tell(designs, [each["t"] for each in designs])
    assert (study.best.value, study.spent) == (0, 6)


@pytest.mark.parametrize("method", ["auto", "random"])
@pytest.mark.parametrize("pace", [{"batch": 1}, {"batch": 4}, {"parallel": 3}])
def test_a_budget_counts_cost_and_only_the_real_fidelity_is_best(method, pace):
    study = optimize(bowl, SPACE, 5.5, method, fidelities=COSTS, **pace)
    cost = math.fsum(COSTS[each.design["fidelity"]] for each in study.results)
    assert 4.5 < cost <= 5.5 + 1e-9
    assert study.spent == pytest.approx(cost)
    assert study.best.design["fidelity"] == "fine"
    assert any(each.value < 0 for each in study.results) == (method == "auto")


@pytest.mark.parametrize("method", ["auto", "random"])
def test_a_design_may_be_pending_at_each_fidelity(method):
    study = Study(SPACE, method, fidelities=COSTS)
    [cheap] = study.ask(1, fixed={"fidelity": "coarse", "t": 5})
    [real] = study.ask(1, fixed={"fidelity": "fine", "t": 5})
    study.tell(real, 1.0)
    assert study.pending == [cheap] == at(5, fidelity="coarse")
    study.withdraw(cheap)
    assert study.pending == []
    with pytest.raises(InputError, match="no value for 'fidelity'"):
        study.tell(at(6), [1.0])


@pytest.mark.parametrize(
    ("costs", "message"),
    [({"a": 1, "b": 1}, "cost the same"), ({"a": 0}, "above 0"), (["a"], "give fidelities as")],
)
def test_bad_fidelities_are_refused(costs, message):
    with pytest.raises(InputError, match=message):
        Study(SPACE, fidelities=costs)


def test_a_saved_study_keeps_all_that_it_knew(tmp_path):
    study = Study(SPACE, fidelities=COSTS)
    study.tell(
        at(*range(0, 99, 9)), [bowl(each) * 7 for each in at(*range(0, 99, 9))], source="old"
    )
    study.tell(at(3, 97, fidelity="fine"), [">30", "13 ± 2"])
    list(study.rounds(lambda designs: [*map(bowl, designs)], budget=4, batch=3))
    study.ask(1, fixed={"fidelity": "coarse"})
    study.save(tmp_path / "study.json")
    loaded = Study.load(tmp_path / "study.json")
    assert (loaded.experiments, loaded.spent) == (study.experiments, study.spent)
    assert loaded.ask(3) == study.ask(3)


def test_the_data_frame_has_a_row_for_each_experiment():
    study = Study(Space([Range("state", 0, 9, step=1)]), initial=0)
    assert list(study.to_dataframe()) == ["state", "value", "state (experiment)"]
    study.tell([{"state": 1}, {"state": 2}, {"state": 3}], ["<2", "4 ± 1", None])
    study.tell({"state": 1}, 9.0, source="old")
    frame = study.to_dataframe()
    assert frame.index.tolist() == [1, 2, 3, -1]
    assert frame["state (experiment)"].tolist() == ["done", "done", "failed", "done"]
    assert (frame["value censored"][1], frame["value sd"][2], frame["source"][-1]) == (
        "<",
        1,
        "old",
    )
    assert frame["value"].dtype == float
