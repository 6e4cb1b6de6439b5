"""Sources, fidelities, known errors and bounds, as a study records them."""

import io
import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from distopt import Choice, Goal, InputError, Measurement, Range, Space, Study, optimize
from distopt.loop import InTurn, drive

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


@pytest.mark.parametrize("candidates", [None, [{"ligand": k, "x": 0.5} for k in "abc"]])
def test_a_source_may_have_other_levels_and_lack_the_context(candidates):
    variables = [Choice("ligand", list("abc")), Range("x", 0, 1)]
    variables += [Range("humidity", 0, 100, context=True), Choice("lot", ["1", "2"], context=True)]
    study = Study(space := Space(variables, candidates=candidates))
    [asked] = study.ask(1)
    rows = [{"ligand": k, "x": x / 4} for k in "abz" for x in range(4)]
    with pytest.raises(InputError, match="result 12: a value must be a number"):
        study.tell(rows, [*range(11), "high"], source="old")
    assert study.space is space
    study.tell([{**rows[0], "humidity": 20}, *rows[1:]], range(12), source="old")
    last = study.experiments[-1].design
    assert last == {"ligand": "z", "x": 0.75, "humidity": 20, "lot": "not recorded"}
    assert study.pending == [asked]
    study.tell(asked, 3)
    loaded, designs = Study.from_dict(study.to_dict()), study.ask(2)
    assert loaded.ask(2) == designs
    assert {(each["ligand"] in "abc", each["lot"]) for each in designs} == {(True, "1")}


@pytest.mark.parametrize("design", [{"lot": 1}, {"lot": "Fresh"}, {"lot": math.nan}, {}])
def test_a_level_that_a_source_garbles_or_lacks_is_refused(design):
    with pytest.raises(InputError, match=r"design 1: .*'lot'"):
        Study(Space([Choice("lot", ["1", "fresh"])])).tell([design], [1], source="old")


def test_the_usual_error_is_not_that_of_a_source():
    study = Study(Space([Range("x", 0, 1)]), goals=[Goal("y", "maximize", sd=12)])
    study.tell([{"x": 0}, {"x": 1}], [0.001, "0.002 ± 0.0001"], source="old")
    assert [each.sd for each in study.experiments] == [{}, {"y": 0.0001}]


@pytest.mark.parametrize("form", [lambda t: t.y, lambda t: t[["y"]], lambda t: np.array(t.y, str)])
def test_a_column_that_one_bound_turned_into_text_is_read(form):
    table = pd.read_csv(io.StringIO("x,y\n0,<0.1\n0.5,3.2\n1,\n"))
    study = Study(Space([Range("x", 0, 1)]))
    study.tell(table[["x"]], form(table))
    told = [[*map(str, each.measurements.values())] for each in study.experiments]
    assert told == [["<0.1"], ["3.2"], []]


def test_opposite_bounds_of_one_design_reach_nothing():
    study = Study(Space([Range("x", 0, 1)]), direction="maximize")
    study.tell([{"x": 0}] * 2 + [{"x": 1}], ["<5", ">7", 1])
    assert (study.best.design, study.has_reached(6)) == ({"x": 1}, False)


def test_cheap_designs_count_towards_the_first_round():
    study = Study(Space([Range("x", 0, 1)]), fidelities={"cheap": 0.1, "real": 1}, initial=3)
    rounds = study.rounds(lambda designs: [each["x"] for each in designs], 20, batch=6)
    assert [len(next(rounds).designs) for _ in range(2)] == [3, 6]


def test_the_last_real_measurement_waits_for_the_cheap_ones_that_are_running():
    study = Study(Space([Range("x", 0, 30, step=1)]), fidelities={"cheap": 0.1, "real": 1})
    one_by_one = InTurn(lambda each: each.ended(study.goals, each.design["x"]))
    list(drive(study, one_by_one, budget=2, slots=lambda: 16))
    *cheap, last = sorted(study.results, key=lambda each: each.design["fidelity"])
    assert (len(cheap), last.value) == (10, min(each.value for each in cheap))


def test_the_first_real_measurement_is_of_a_design_that_met_the_limits():
    goals = [Goal("y", "maximize"), Goal("mass", at_most=50)]
    study = Study(SPACE, goals=goals, fidelities=COSTS)
    told = at(0, 20, 45, 51, 70, 99, fidelity="coarse")
    study.tell(told, [{"y": 3 * d["t"] ** 2, "mass": d["t"]} for d in told])
    assert study.ask(1, {"fidelity": "fine"}) == at(45, fidelity="fine")


@pytest.mark.parametrize("screened", [0, 1, 12])
def test_the_model_also_chooses_under_a_fixed_fidelity(screened):
    study, proposers = Study(SPACE, fidelities=COSTS), []
    coarse = at(*range(3, 99, 8), fidelity="coarse")[:screened]
    study.tell(coarse, [*map(bowl, coarse)])
    for _ in range(6):
        designs = study.ask(1, {"fidelity": "fine"}) + study.ask(1, {"fidelity": "fine"})
        study.tell(designs, [*map(bowl, designs)])
        proposers.append(study.diagnostics.method)
    assert proposers[3:] == ["auto"] * 3
    assert (study.best.design["t"], len({r.design["t"] for r in study.results[screened:]})) == (
        61,
        12,
    )
