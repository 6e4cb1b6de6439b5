import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import distopt
from distopt import Choice, DistoptError, Goal, InputError, Range, Space, Study

PLANE = Space([Range("x", 0, 1, step=0.01), Range("y", 0, 1, step=0.01)])


def test_importing_and_help_load_neither_ray_nor_torch():
    code = (
        "import sys, distopt, distopt.cli; distopt.Study\n"
        "try: distopt.cli.main(['--help'])\n"
        "except SystemExit: sys.exit(bool({'ray', 'torch'} & set(sys.modules)))"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, "Usage" in done.stdout) == (0, True)


@given(st.lists(st.integers(1, 70), min_size=1, max_size=4))
def test_initial_designs_do_not_depend_on_batches_or_reloads(sizes):
    designs = []
    for size in sizes:
        reloaded = Study(PLANE, initial=1000)
        reloaded.reserve(designs)
        designs += reloaded.ask(size)
    assert designs == Study(PLANE, initial=1000).ask(sum(sizes))


def test_told_designs_count_towards_the_initial_ones():
    study = Study(PLANE, initial=4)
    study.tell([{"x": 0.123456, "y": 7}, {"x": -1, "y": 0.5}, {"x": 0.5, "y": 0.5}], [3, 1, 2])
    study.ask(1)
    assert study.diagnostics.method == "initial"
    study.ask(1)
    assert study.diagnostics.method == "auto"
    assert (study.best.design, study.best.value) == ({"x": -1, "y": 0.5}, 1)


def test_pending_designs_are_answered_or_withdrawn():
    study = Study(Space([Range("x", 0, 1, step=0.25)]), "random")
    assert len(study.ask(9)) == 5
    study.tell({"x": 0.247}, 1.0)
    study.withdraw([{"x": 1.0}])
    assert sorted(design["x"] for design in study.pending) == [0, 0.5, 0.75]
    assert study.best.design == {"x": 0.247}
    assert study.ask(9) == [{"x": 1.0}]


def test_a_result_answers_only_its_own_design():
    study = Study(Space([Range("x", -1, 1, step=1)]), "random")
    study.ask(3)
    study.tell({"x": 0}, 1.0)
    assert sorted(design["x"] for design in study.pending) == [-1, 1]


@pytest.mark.parametrize("penalty", [1e12, 1e308])
def test_one_huge_value_does_not_blind_the_default_method(penalty):
    study = Study(PLANE, initial=10)
    study.tell({"x": 0.9, "y": 0.9}, penalty)

    def bowl(designs):
        return [(each["x"] - 0.3) ** 2 + (each["y"] - 0.6) ** 2 for each in designs]

    for _ in study.rounds(bowl, budget=30):
        assert study.diagnostics.fallback is None
    assert study.best.value < 0.001


def test_measured_levels_outside_a_choice_are_kept_but_not_proposed():
    space = Space([Choice("n", [1, 2, 4]), Choice("gas", ["Ar", "N2"], retired=["H2"])])
    study = Study(space, initial=2)
    study.tell([{"n": 3, "gas": "H2"}, {"n": 1, "gas": "Ar"}], [0, 1])
    assert study.results[0].design == {"n": 3, "gas": "H2"}
    assert study.best.design == {"n": 1, "gas": "Ar"}  # H2 cannot be used again.
    assert {(d["n"], d["gas"]) for d in study.ask(9)} == {
        (1, "N2"), (2, "Ar"), (2, "N2"), (4, "Ar"), (4, "N2")
    }  # fmt: skip


@pytest.mark.parametrize(
    ("designs", "values", "message"),
    [
        ([{"x": 0, "y": 0}], [1, 2], "1 designs but 2 values"),
        ([{"x": 0, "y": 0}, {"x": 0}], [1, 2], "design 2: no value for"),
        ([{"x": 0, "Y": 0}], [1], "Did you mean 'y'"),
        ([{"x": "a", "y": 0}], [1], "finite number"),
        ([{"x": 0, "y": 0}], ["1"], "must be a number"),
    ],
)
def test_a_bad_tell_records_nothing(designs, values, message):
    study = Study(PLANE)
    with pytest.raises(InputError, match=message):
        study.tell(designs, values)
    assert study.results == []
    with pytest.raises(DistoptError, match="no best design"):
        _ = study.best


@pytest.mark.parametrize(("direction", "target"), [("minimize", 0.1), ("maximize", 0.9)])
def test_a_run_stops_at_its_target_or_budget(direction, target):
    def run(**options):
        return distopt.optimize(
            lambda d: d["x"], PLANE, 103, "random", direction=direction, **options
        )

    values = np.array([result.value for result in run(target=target).results])
    met = values <= target if direction == "minimize" else values >= target
    assert met.tolist() == [False] * (len(met) - 1) + [True]
    assert len(run(batch=7).results) == 103


def test_an_error_in_the_objective_loses_no_evaluation():
    answers = iter(range(6))
    with pytest.raises(ZeroDivisionError) as caught:
        distopt.optimize(lambda d: 1 / (5 - next(answers)), PLANE, 20, batch=4)
    assert len(caught.value.study.results) == 5


def test_an_error_on_one_thread_loses_no_evaluation():
    calls = []

    def objective(design):
        calls.append(design)
        return 1 / (calls.index(design) != 9)

    with pytest.raises(ZeroDivisionError) as caught:
        distopt.optimize(objective, PLANE, 90, "random", parallel=4)
    assert 9 <= len(caught.value.study.results) == len(calls) - 1 < 89


def test_a_slot_is_refilled_while_a_slow_evaluation_runs():
    calls, others_done = [], threading.Event()

    def objective(design):
        calls.append(design)
        if len(calls) == 14:
            others_done.set()
        assert design is not calls[0] or others_done.wait(60)
        return design["x"]

    study = distopt.optimize(objective, PLANE, 14, parallel=2, initial=4)
    assert sorted(each.id for each in study.experiments) == list(range(1, 15))
    assert len({tuple(each.design.values()) for each in study.results}) == 14
    assert study.diagnostics.method == "auto"


def test_a_study_past_what_a_gp_can_hold_is_modelled_from_a_subset():
    space = Space([Range("x", 0, 1), Range("y", 0, 1)])
    x = np.random.default_rng(0).random((8000, 2))
    study = Study(space)
    study.tell(space.decode(x[:7000]), np.hypot(*(x[:7000] - 0.3).T) ** 2)
    study.reserve(space.decode(x[7000:]))
    window = study.history.window()
    assert (len(window), len(window.x) < 400, len(window.pending) < 200) == (8000, True, True)
    assert window.y.min() == study.best.value
    designs = study.ask(4)
    assert min(np.hypot(each["x"] - 0.3, each["y"] - 0.3) for each in designs) < 0.02
    assert (study.diagnostics.method, study.diagnostics.fallback) == ("auto", None)


def test_the_best_is_the_best_mean_of_replicates():
    space = Space([Choice("c", ["A", "B"])])
    a, b = {"c": "A"}, {"c": "B"}
    study = Study(space, direction="maximize")
    study.tell([a] * 4 + [b] * 5, [110, 60, 62, 58, 100, 101, 99, 100, None])
    assert (study.best.design, study.best.value, study.best.ids) == (b, 100, (5, 6, 7, 8))
    assert not study.has_reached(105)

    study = Study(space, goals=[Goal("s", "maximize"), Goal("e", at_least=20)])
    lucky = [{"s": 9, "e": 21}, {"s": 9, "e": 11}]
    study.tell([a, a, b, b], [*lucky, {"s": 5}, {"e": 20}])  # B's goals were told apart.
    assert (study.best.outcomes, study.best.meets_limits) == ({"s": 5, "e": 20}, True)
    assert [each.design for each in study.front] == [b]


def test_a_mistyped_result_is_named():
    x = np.random.default_rng(0).random((30, 2))
    y = 50 + 40 * x[:, 0] + 30 * np.sin(3 * x[:, 1])
    study = Study(PLANE, direction="maximize")
    assert study.suspects == []
    study.tell(PLANE.decode(x), y * np.where(np.arange(30) == 7, 10, 1))
    assert study.suspects == [study.results[7]]


def test_threads_may_share_a_study():
    space = Space([Range("x", 0, 11, step=1), Range("y", 0, 3, step=1)])
    study = Study(space, initial=40)

    def work(_):
        asked = []
        for _ in range(6):
            designs = study.ask(2)
            study.tell(designs, [each["x"] - each["y"] for each in designs])
            asked += designs
            assert study.best.value <= designs[0]["x"]
        return asked

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            asked = [tuple(d.values()) for each in pool.map(work, range(4)) for d in each]
    finally:
        sys.setswitchinterval(interval)
    assert (len(asked), len(set(asked)), study.pending) == (48, 48, [])
    assert all(each.value == each.design["x"] - each.design["y"] for each in study.results)


def test_numpy_and_pandas_values_are_told_as_pythons():
    space = Space([Choice("on", [True, False]), Range("t", 0, 9, step=1)])
    frame = pd.DataFrame({"on": [True, False], "t": [1, 2], "a": [0.1, None], "b": [3, 4]})
    frame = frame.astype({"a": "Float32"})
    plain = [{"on": True, "t": 1}, {"on": False, "t": 2}]
    for values in (frame["a"], frame[["a"]], np.array([[0.1], [np.nan]], np.float32)):
        study = Study(space)
        study.tell(frame[["on", "t"]], values)
        study.tell({"on": np.True_, "t": np.int64(3)}, np.float32(0.7))
        study.tell(frame[["on", "t"]].iloc[0], np.array(0.3))
        assert json.dumps([each.design for each in study.results][:2]) == json.dumps(plain)
        np.testing.assert_array_equal(
            [each.value for each in study.results], [0.1, np.nan, 0.7, 0.3]
        )
    study = Study(space, goals=[Goal("b", "maximize"), Goal("a", at_most=np.float32(0.1))])
    study.tell(frame[["on", "t"]], frame[["a", "b"]])
    assert (study.best.outcomes, study.best.meets_limits) == ({"b": 3, "a": 0.1}, True)


def test_a_region_that_fails_is_left():
    study = distopt.optimize(
        lambda d: np.nan if d["x"] < 0.4 else d["x"] + (d["y"] - 0.5) ** 2, PLANE, 26, initial=12
    )
    assert study.best.value < 0.45
    # The optimum lies on the edge of the region, so some probes cross it.
    assert study.history.failed[12:].mean() <= 0.5


def two_outcomes(design):
    return {"strength": 1000 * design["x"], "strain": 1 - design["x"] - (design["y"] - 0.3) ** 2}


def pursue(*goals):
    return distopt.optimize(two_outcomes, PLANE, 30, initial=8, batch=2, goals=goals)


def test_a_limit_on_an_outcome_is_kept():
    best = pursue(Goal("strength", "maximize"), Goal("strain", at_least=0.4)).best
    assert best.meets_limits
    assert 580 <= best.value <= 600


def test_a_target_is_hit():
    best = pursue(Goal("strength", target=730), Goal("strain", at_least=0.2)).best
    assert best.value == pytest.approx(730)


def test_weights_apply_to_scaled_outcomes():
    best = pursue(Goal("strength", "maximize", weight=1), Goal("strain", "maximize", weight=3)).best
    assert best.design["x"] == 0


def test_the_front_is_found_along_its_length():
    front = pursue(Goal("strength", "maximize"), Goal("strain", "maximize")).front
    on_it = sorted(r.design["x"] for r in front if abs(r.design["y"] - 0.3) < 0.1)
    assert np.diff([0, *on_it, 1]).max() < 0.2


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), min_size=1, max_size=12))
def test_the_front_is_what_nothing_dominates(points):
    study = Study(PLANE, goals=[Goal("a", "minimize"), Goal("b", "maximize")])
    study.tell([{"x": i, "y": 0} for i in range(len(points))], points)
    front = [each.design["x"] for each in study.front]
    beaten = [any(q != p and q[0] <= p[0] and q[1] >= p[1] for q in points) for p in points]
    assert sorted(front) == [i for i, lost in enumerate(beaten) if not lost]


@pytest.mark.parametrize("bend", [lambda y: y, lambda y: np.exp(3 * y)])
def test_predicted_intervals_cover_new_measurements(bend):
    rng = np.random.default_rng(0)
    x = rng.random((450, 2))
    y = bend(np.sin(4 * x[:, 0]) + x[:, 1] + rng.normal(0, 0.1, 450))
    study = Study(PLANE, direction="maximize")
    study.tell(PLANE.decode(x[:150]), y[:150])
    fresh = study.predict(PLANE.decode(x[150:]))["value"]
    for truth, prediction in [(y[150:], fresh), study.forecaster.held_out("value")]:
        low, high = prediction.interval(0.9)
        assert 0.83 < ((low < truth) & (truth < high)).mean() < 0.96
        assert np.corrcoef(prediction.mean, truth)[0, 1] > 0.9
    assert fresh.chance(at_least=np.median(y)).mean() == pytest.approx(0.5, abs=0.07)
