"""One bad value cannot steer the model, and its intervals mean what they say."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.robustness import FUNCTIONS, Function, cube, finds_bump
from distopt import Goal, Mixture, Space, Study, optimize
from distopt.direction import sign
from distopt.surrogate import forecast

BOWL, PLANE = FUNCTIONS["bowl"], cube(2)


def named(study):
    return [suspect.row for suspect in study.forecaster.suspects()]


@pytest.mark.parametrize(
    ("name", "factors"),
    [("bowl", [10]), ("Friedman", [0.1]), ("cost", [-1]), ("cost", [10]), ("alloy", [10, 0.1])],
)
def test_a_typo_is_named_and_steers_neither_the_batch_nor_predictions(name, factors):
    function, regrets = FUNCTIONS[name], []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        (x, y), (new, truth) = function.draw(rng, 30, 0.03), function.draw(rng, 2000)
        rows = sorted(np.argsort(y)[[20, 15][: len(factors)]])
        typed = y.copy()
        typed[rows] *= factors
        clean, spoilt = function.study(x, y), function.study(x, typed)
        assert (named(clean), named(spoilt)) == ([], rows)
        suspect = spoilt.forecaster.suspects()[0]
        assert (suspect.goal, suspect.measured) == ("value", typed[rows[0]])
        assert suspect.expected == pytest.approx(y[rows[0]], abs=y.std())
        designs = function.space.decode(new[:50])
        before, after = (
            each.predict(designs)["value"].mean - truth[:50] for each in (clean, spoilt)
        )
        assert np.abs(after).mean() < 1.5 * np.abs(before).mean() + 0.02 * truth.std()
        least = (sign(function.direction) * truth).min() - 0.05 * truth.std()
        without = function.study(np.delete(x, rows, 0), np.delete(y, rows))
        regrets.append(
            [max(function.losses(each.ask(4)).mean() - least, 0) for each in (without, spoilt)]
        )
    regret_without, spoilt_regret = np.mean(regrets, 0)
    assert spoilt_regret <= 2 * regret_without + 0.05 * truth.std()


def test_a_typo_in_one_of_several_goals_is_named_by_its_row_among_all_told():
    x, strength = BOWL.draw(np.random.default_rng(0), 30)
    density = 7 + x.sum(1)
    density[:3], density[11] = np.nan, density[11] / 10
    study = Study(BOWL.space, goals=[Goal("strength", "maximize"), Goal("density", at_most=8.2)])
    results = [{"strength": a, "density": b} for a, b in zip(strength, density, strict=True)]
    study.tell(BOWL.space.decode(x), results)
    assert [(each.row, each.goal) for each in study.forecaster.suspects()] == [(11, "density")]
    assert study.space.encode(study.ask(1)).sum() < 1.3


def test_a_typo_that_arrives_in_a_running_study_is_left_out_at_once():
    x, y = BOWL.draw(np.random.default_rng(0), 60)
    study = BOWL.study(x, y)
    study.ask(1)
    study.tell(BOWL.space.decode(np.array([[0.9, 0.9, 0.5]])), [4352.5])
    assert -BOWL.losses(study.ask(1))[0] > 900


@pytest.mark.parametrize("distance", [0, 0.02])
def test_a_replicate_or_a_neighbour_confirms_a_surprise(distance):
    x, y = BOWL.draw(np.random.default_rng(0), 30, 0.05)
    y[4] *= 10
    study = BOWL.study(x, y)
    assert named(study) == [4]
    study.tell(BOWL.space.decode(x[[4]] - distance), [0.97 * y[4]])
    assert named(study) == []


def test_an_exact_repeat_in_a_running_study_confirms_a_surprise():
    x, y = BOWL.draw(np.random.default_rng(0), 30, 0.05)
    y[4] *= 10
    study = BOWL.study(x, y)
    study.withdraw(study.ask(1))
    study.tell(BOWL.space.decode(x[[4]]), [y[4]])
    assert np.linalg.norm(BOWL.space.encode(study.ask(3)) - x[4], axis=1).min() < 0.1


def test_a_replicate_that_disagrees_leaves_the_typo_named():
    x, y = BOWL.draw(np.random.default_rng(0), 30, 0.05)
    assert named(BOWL.study(np.vstack([x, x[4]]), np.append(y, 10 * y[4]))) == [30]


@pytest.mark.parametrize("height", [3, 9, 100])  # at 9, its first result looks like a typo
def test_a_real_narrow_peak_is_climbed_from_cold_starts(height):
    x = np.random.default_rng(1).random((20, 2))
    top = x[7] + 0.01

    def at(u):
        return 1 + 0.2 * u[:, 0] + height * np.exp(-((u - top) ** 2).sum(1) / 0.03**2)

    peak = Function(PLANE, "maximize", at)
    while len(x) < 56:
        x = np.vstack([x, PLANE.encode(peak.study(x, at(x)).ask(4))])
    assert at(x).max() > 0.95 * at(top[None])[0]
    assert named(peak.study(x, at(x))) == []


def test_honest_results_are_rarely_named():
    alarms = 0
    for seed, function in enumerate(FUNCTIONS.values()):
        x, y = function.draw(np.random.default_rng(seed), 40, 0.1 * (seed % 2))
        for values in (y, np.exp(2 * (y - y.mean()) / y.std())):
            alarms += len(named(function.study(x, values)))
    assert alarms <= 1


def test_far_off_results_are_not_named_for_differing_from_a_tight_cluster():
    rng = np.random.default_rng(0)
    x = np.vstack([rng.random((15, 4)), 0.5 + 0.02 * rng.standard_normal((85, 4))])
    u = 8 * x - 3
    y = (100 * (u[:, 1:] - u[:, :-1] ** 2) ** 2 + (1 - u[:, :-1]) ** 2).sum(1)
    assert named(Function(cube(4), "minimize", None).study(x, y)) == []


def test_the_best_of_a_converged_search_is_not_named():
    assert named(optimize(lambda d: (d["x0"] - 0.3) ** 2 + abs(d["x1"] - 0.6), PLANE, 50)) == []


@pytest.mark.parametrize(("n", "seeds"), [(3, 8), (4, 8), (8, 5), (15, 3), (30, 2)])
def test_intervals_hold_nine_in_ten_new_results(n, seeds):
    inside = []
    for number, function in enumerate([*FUNCTIONS.values()] * seeds):
        x, y = function.draw(np.random.default_rng([n, number]), n + 100, 0.1 * (number % 3))
        study = function.study(x[:n], y[:n])
        low, high = study.predict(function.space.decode(x[n:]))["value"].interval(0.9)
        inside.append((low <= y[n:]) & (y[n:] <= high))
        assert np.median(high - low) < 30 * np.ptp(y)
    assert 0.85 <= np.mean(inside) <= 0.97


@settings(max_examples=20)
@given(st.lists(st.floats(-3, 6), min_size=2, max_size=9), st.booleans())
def test_no_prediction_is_absurd(powers, positive):
    y = 10 ** np.array(powers) - (0 if positive else 10)
    x = 0.1 * np.random.default_rng(0).random((len(y), 2))
    study = Function(PLANE, "maximize", None).study(x, y)
    prediction = study.predict(PLANE.decode(np.array([[0.05, 0.05], [1, 1]])))["value"]
    figures = [prediction.mean, prediction.sd, *prediction.interval(0.9)]
    assert np.abs(figures).max() <= 1e5 * max(np.abs(y).max(), 1)
    assert (prediction.sd > 0).all()
    chances = prediction.chance(at_most=y[0] * 1.01 + 1e-9), prediction.chance(y[0] * 1.01 + 1e-9)
    np.testing.assert_allclose(sum(chances), 1)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("goal", [Goal("value", "maximize"), Goal("value", target=0.5)])
@pytest.mark.parametrize("steepness", [30, 3000])
def test_results_over_hundreds_of_decades_overflow_nothing(goal, steepness):
    x = np.random.default_rng(0).random((20, 2))
    study = Study(PLANE, goals=[goal])
    study.tell(PLANE.decode(x), 1e-200 * np.exp(-steepness * (x[:, 0] - 0.5) ** 2))
    prediction = study.predict(study.ask(2))["value"]
    assert study.diagnostics.fallback is None
    assert np.isfinite([prediction.mean, prediction.sd]).all()


def rate(design):
    return 10 ** (4 * design["x0"] + 2 * design["x1"] ** 2 - 3)


def valley(design):
    return 1e-3 + 1e3 * (design["x0"] - design["x1"]) ** 2


@pytest.mark.parametrize(("objective", "target"), [(rate, 50), (rate, 0.02), (valley, 50)])
def test_a_target_is_hit_across_six_decades_and_nothing_is_predicted_negative(objective, target):
    study = optimize(objective, PLANE, 36, batch=4, goals=[Goal("value", target=target)])
    assert study.best.value == pytest.approx(target, rel=0.02)
    anywhere = PLANE.decode(np.random.default_rng(0).random((300, 2)))
    prediction = study.predict(anywhere)["value"]
    assert min(prediction.mean.min(), prediction.interval(0.99)[0].min()) > 0


@pytest.mark.parametrize("noise", [0, 0.01])
def test_a_flat_function_is_explored_until_its_bump_is_found(noise):
    assert sum(finds_bump(2, noise, "auto", seed) for seed in range(6)) >= (5 if noise else 6)


@pytest.mark.parametrize(("power", "least"), [(1, 2), (1, 0.1), (0.5, 0.1)])
def test_what_a_trace_changes_is_learned_from_the_data(power, least):
    space = Space([Mixture({"Ni": (0, 20), "Cr": (0, 20), "Fe": (0, 100)}, total=100, step=0.1)])
    rng = np.random.default_rng(0)
    amounts = least * (20 / least) ** rng.random((82, 2)) * (rng.random((82, 2)) < 0.7)
    amounts[-2:] = [[8, 0], [8, 0.1]]
    y = np.sin(amounts[:, 0] / 6) + 8 * (amounts[:, 1] / 20) ** power
    designs = space.decode(np.column_stack([amounts, 100 - amounts.sum(1)]))
    study = Study(space)
    study.tell(designs[:-2], y[:-2] + 0.05 * rng.standard_normal(80))
    before, after = study.predict(designs[-2:])["value"].mean
    assert after - before == pytest.approx(y[-1] - y[-2], rel=0.25)


def test_a_subset_is_modelled_past_the_limit_and_every_row_is_still_screened(monkeypatch):
    monkeypatch.setattr(forecast, "most_modelled", lambda variables: 100)
    x, y = BOWL.draw(np.random.default_rng(0), 1500, 0.05)
    y[[5, 1400]] *= 10
    study = BOWL.study(x, y)
    assert named(study) == [5, 1400]
    np.testing.assert_allclose(study.forecaster.held_out("value")[1].mean, BOWL.at(x), atol=40)


def test_too_few_results_have_no_suspects():
    study = Study(PLANE)
    assert named(study) == []
    study.tell(PLANE.decode(np.eye(2)), [1, 1000])
    assert named(study) == []


def test_results_that_span_decades_stay_positive_when_the_highest_is_suspect():
    study, designs = Study(PLANE), PLANE.decode(np.random.default_rng(0).random((30, 2)))
    study.tell(designs, [90, *(0.05 + sum(each.values()) for each in designs[1:])])
    assert named(study) == [0]
    corner = study.predict(PLANE.decode(np.full((1, 2), -0.5)))["value"]
    assert corner.interval()[0][0] > 0
