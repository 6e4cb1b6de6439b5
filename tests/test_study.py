import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import distopt
from distopt import Choice, DistoptError, Goal, InputError, Range, Space, Study
from distopt.goals import Goals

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
    assert study.ask(1) == Study(PLANE).ask(1)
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
    assert study.best.design == {"n": 3, "gas": "H2"}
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


def test_too_many_observations_are_refused_before_any_is_paid_for():
    with pytest.raises(InputError, match="at most 5,000"):
        distopt.optimize(pytest.fail, PLANE, budget=5001)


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
    front = Goals([Goal("a", "minimize"), Goal("b", "maximize")]).front(np.array(points, float))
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
