"""How dearly each design is measured."""

from collections import Counter

import numpy as np
import pytest

from distopt import Goal, Range, Space, Study, optimize

GRID = Space([Range(name, 0, 1, step=0.05) for name in "ab"])
COSTS = {"rough": 0.1, "real": 1}


def real(design):
    return (design["a"] - 0.7) ** 2 + 2 * (design["b"] - 0.25) ** 2


def related(design):
    return (
        real(design) * (1 if design["fidelity"] == "real" else 1.3)
        + 0.02 * (design["fidelity"] == "rough") * design["a"]
    )


def useless(design):
    noise = np.random.default_rng([round(100 * design[name]) for name in "ab"]).random()
    return noise if design["fidelity"] == "rough" else real(design)


def counts(study):
    return Counter(each.design["fidelity"] for each in study.results)


@pytest.mark.parametrize("pace", [{"batch": 1}, {"batch": 5}, {"parallel": 4}])
def test_a_small_budget_is_spent_on_screening_and_ends_with_the_leader_verified(pace):
    study = optimize(related, GRID, 4, fidelities=COSTS, **pace)
    assert study.results[-1].design["fidelity"] == "real"
    assert counts(study)["rough"] >= 10
    assert study.best.value <= 0.0051


@pytest.mark.parametrize("budget", [1, 1.35])
def test_even_the_least_budget_buys_a_real_result(budget):
    assert counts(optimize(related, GRID, budget, batch=4, fidelities=COSTS))["real"] == 1


@pytest.mark.parametrize("seed", range(3))
def test_a_useless_fidelity_is_given_up(seed):
    study = optimize(useless, GRID, 16, batch=2, seed=seed, fidelities=COSTS)
    assert counts(study)["real"] >= 11
    assert study.best.value <= 0.0051


def test_three_fidelities_form_a_ladder():
    study = optimize(related, GRID, 4, batch=2, fidelities={"rough": 0.02, "fair": 0.2, "real": 1})
    used = counts(study)
    assert used["rough"] > used["fair"] > 0 < used["real"]
    assert study.best.value <= 0.0051


def test_a_goal_that_only_the_real_fidelity_measures_is_respected():
    def measure(design):
        return {"y": related(design), "z": design["a"] if design["fidelity"] == "real" else None}

    goals = [Goal("y", "minimize"), Goal("z", at_most=0.52)]
    study = optimize(measure, GRID, 10, batch=2, goals=goals, fidelities=COSTS)
    assert study.best.meets_limits
    assert study.best.value < 0.08


def test_earlier_real_results_are_measured_cheaply_first():
    study = Study(GRID, fidelities=COSTS)
    told = [{"a": a, "b": a, "fidelity": "real"} for a in (0.0, 0.5, 1.0)]
    study.tell(told, list(map(real, told)))
    assert sorted(study.ask(3), key=lambda each: each["a"]) == [
        each | {"fidelity": "rough"} for each in told
    ]


def test_a_finished_screen_is_verified_from_the_top_without_repeats():
    small = Space([Range(name, 0, 1, step=0.25) for name in "ab"])
    study = Study(small, fidelities=COSTS)
    screen = study.ask(25, fixed={"fidelity": "rough"})
    study.tell(screen, list(map(related, screen)))
    asked = [*study.ask(2), *study.ask(2)]
    assert asked == [each | {"fidelity": "real"} for each in sorted(screen, key=related)[:4]]


def test_failures_at_either_fidelity_are_survived():
    def measure(design):
        fails = design["a"] > 0.6 if design["fidelity"] == "real" else design["b"] > 0.7
        return None if fails else related(design)

    study = optimize(measure, GRID, 12, batch=2, fidelities=COSTS)
    assert study.best.value < 0.1


def test_a_fidelity_that_always_fails_is_given_up():
    def measure(design):
        return real(design) if design["fidelity"] == "real" else None

    assert counts(optimize(measure, GRID, 6, batch=2, fidelities=COSTS)) == {"rough": 10, "real": 5}
