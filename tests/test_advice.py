"""Each design's chance and purpose, and what is left to gain."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from distopt import Choice, Goal, Range, Space, Study
from distopt.advice import Adviser
from distopt.surrogate.forecast import Prediction

LINE = Space([Range("x", 0, 100, step=1)])


def told(xs, f, space=LINE, **options):
    study = Study(space, "random", **options)
    study.tell([{"x": x} for x in xs], [f(x) for x in xs])
    return study


def chances(study, *xs):
    return [each.chance for each in study.explain([{"x": x} for x in xs])]


class Fixed:
    """A forecaster whose predictions are standard normals around given centres."""

    def __init__(self, study, centres):
        self.study, self.centres = study, dict(zip(study.goals.names, centres, strict=True))

    def suspects(self):
        return []

    def predict(self, features):
        return {n: Prediction(np.array([c]), np.ones(1), False) for n, c in self.centres.items()}

    def held_out(self, name):
        values = self.study.history.y[:, self.study.goals.names.index(name)]
        errors = np.random.default_rng(list(map(ord, name))).normal(size=len(values))
        return values, Prediction(values + errors, np.ones(len(values)), False)


GOALS = {
    "maximum": [Goal("a", "maximize")],
    "capped": [Goal("a", "maximize", at_most=1.5)],
    "target": [Goal("a", target=0.3)],
    "limit": [Goal("b", at_least=0), Goal("a", "minimize")],
    "limits": [Goal("a", at_least=0), Goal("b", at_most=0.5)],
    "merit": [Goal("a", "maximize", weight=2), Goal("b", target=1, weight=1, scale=3)],
    "front": [Goal("a", "maximize"), Goal("b", "minimize"), Goal("c", "maximize", at_least=-1)],
}


@pytest.mark.parametrize("kind", GOALS)
@settings(derandomize=True, max_examples=5, deadline=None)
@given(st.integers(0, 1000))
def test_the_chance_before_calibration_is_that_of_taking_the_lead(kind, seed):
    rng, size = np.random.default_rng(seed), len(GOALS[kind])
    study = told(range(100), lambda _: 0.3 * rng.normal(size=size), goals=GOALS[kind])
    goals, y, centres = study.goals, study.history.y, rng.uniform(-1, 1, size)
    forecaster = Fixed(study, centres)
    adviser = Adviser(study.history, forecaster, study.adviser._standings)
    (stated,) = adviser._chances(forecaster.predict(None), adviser._ties)
    draws = centres + rng.normal(size=(4000, size))
    old, new = goals.losses(y[goals.shortfall(y) == 0]), goals.losses(draws)
    if not goals.pareto:
        old, new = (each @ goals.factors(y)[:, None] for each in (old, new))
    ahead = ~(new[:, None] >= old).all(2).any(1) if goals.objectives else True
    assert stated == pytest.approx((ahead & (goals.shortfall(draws) == 0)).mean(), abs=0.06)


def test_a_design_confirms_refines_or_explores():
    study = told(range(0, 60, 4), lambda x: -((x - 42) ** 2), direction="maximize")
    old, near, far = study.explain([{"x": x} for x in (40, 42, 95)])
    assert [each.purpose for each in (old, near, far)] == ["confirms", "refines", "explores"]
    assert near.chance > 0.5 > 0.05 > far.chance
    assert str(near).startswith("refines; chance of beating the best: ")


def test_a_design_that_only_a_source_has_measured_is_confirmed():
    study = Study(LINE, "random")
    study.tell([{"x": 7}], [1.0], source="last year")
    assert list(map(str, study.explain([{"x": 7}, {"x": 8}]))) == ["confirms", "explores"]
    assert study.outlook is None


def test_a_mistyped_best_is_not_what_must_be_beaten():
    study = told(
        range(0, 60, 2), lambda x: (100 + x) * (10 if x == 20 else 1), direction="maximize"
    )
    assert study.best.design == {"x": 20}
    assert chances(study, 64)[0] > 0.8


def test_until_a_design_meets_the_limits_the_chance_is_of_that():
    goals = [Goal("cost", "minimize"), Goal("YS", at_least=70)]
    study = told(range(0, 60, 4), lambda x: [x, x], goals=goals)
    assert study.adviser.aim == "meeting the limits"
    low, high = chances(study, 30, 80)
    assert low < 0.01 < 0.7 < high
    assert study.outlook is None


def test_goals_that_go_against_each_other_are_seldom_both_met():
    noise = np.random.default_rng(0).normal(size=101)
    goals = [Goal("a", at_least=0), Goal("b", at_least=0)]
    (opposed,) = chances(told(range(60), lambda x: [noise[x], -noise[x]], goals=goals), 70)
    (alike,) = chances(told(range(60), lambda x: [noise[x], noise[x]], goals=goals), 70)
    assert opposed < 0.12 < 0.4 < alike


@pytest.mark.parametrize("space", [LINE, Space([Range("x", 0, 100)])])
def test_little_is_left_only_once_the_peak_is_found(space):
    def peak(x):
        return 100 - (x - 80) ** 2 / 100

    climbing = told(range(0, 40, 3), peak, space, direction="maximize").outlook
    arrived = told(range(0, 101, 5), peak, space, direction="maximize").outlook
    assert climbing.probability < 0.5
    assert str(climbing).startswith("Chance that some design beats the best by more than")
    assert arrived.little_left
    assert arrived.margins == {"value": pytest.approx(0.05 * (100 - peak(25)))}
    assert str(arrived).startswith("Little is left to gain: 9")


def test_a_better_context_is_no_gain():
    dose, wet = Range("x", 0, 100, step=10), Range("wet", 0, 100, step=1, context=True)
    designs = [{"x": x, "wet": w} for x in range(0, 101, 10) for w in (40, 55, 70)]
    outlooks = []
    for each in (wet, replace(wet, context=False)):
        study = Study(Space([dose, each]), "random", "maximize")
        study.tell(designs, [d["wet"] - abs(d["x"] - 50) / 2 for d in designs])
        outlooks.append(study.outlook.little_left)
    assert outlooks == [True, False]


def test_an_untried_level_leaves_something_to_gain():
    designs = [{"x": x, "gas": gas} for x in range(0, 101, 10) for gas in "ab"]
    outlooks = []
    for levels in ("ab", "abc"):
        study = Study(Space([*LINE.variables, Choice("gas", list(levels))]), "random")
        study.tell(designs, [9 + (d["x"] / 10 - 5) ** 2 + 20 * (d["gas"] == "a") for d in designs])
        outlooks.append(study.outlook.little_left)
    assert outlooks == [True, False]


@pytest.mark.parametrize("result", [0.0, "<5"])
def test_results_that_are_all_alike_give_no_odds(result):
    study = told(range(0, 100, 5), lambda _: result, direction="maximize")
    assert (chances(study, 7), study.outlook) == ([None], None)


def test_what_is_left_beyond_a_bound_is_not_judged():
    study = told(range(0, 100, 5), lambda x: ">80" if x > 80 else x, direction="maximize")
    assert study.outlook is None


def test_a_tiny_result_that_can_fall_by_decades_leaves_much_to_gain():
    outlook = told(range(0, 60, 4), lambda x: 10 ** (-x / 6)).outlook
    assert outlook.margins["value"] < 10 ** (-56 / 6)
    assert outlook.probability < 0.1
