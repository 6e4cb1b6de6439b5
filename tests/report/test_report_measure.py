"""Comparing methods fairly: on several goals, with limits, and where trials end unevenly."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reporting import at, job

from distopt.goals import Goal
from distopt.report import compare, load_cases
from distopt.report.measure import hypervolumes
from distopt.report.summary import Summary

STIFF, CHEAP = Goal("modulus", "maximize"), Goal("cost", "minimize")


def case_of(folder, goals, **by_label):
    """Each method is a list of trials, and each trial a list of (modulus, cost)."""
    trials = {
        (label, seed): [at(k, modulus=m, cost=c) for k, (m, c) in enumerate(points)]
        for label, each in by_label.items()
        for seed, points in enumerate(each)
    }
    (case,) = load_cases(job(folder, trials, goals, initial=0))
    return case


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.integers(2, 4), st.integers(1, 300), st.integers(0, 99))
def test_hypervolume_counts_the_dominated_cells_of_a_grid(goals, n, seed):
    points = np.random.default_rng(seed).integers(0, 8, (n, goals))
    dominated, counts = np.zeros([6] * goals, bool), []
    for point in points:
        dominated[tuple(slice(start, None) for start in point)] = True
        counts.append(dominated.mean())
    np.testing.assert_allclose(hypervolumes(points / 6), counts, atol=1e-12)


def test_a_wide_front_beats_the_highest_single_value(tmp_path):
    wide = [[(9, 9), (8 + s / 10, 3), (4, 0)] for s in range(3)]
    narrow = [[(10, 10), (9.5, 10), (9.9, 10)]] * 3
    case = case_of(tmp_path, [STIFF, CHEAP], narrow=narrow, wide=wide)
    assert compare(case)[0].winner == "wide"
    # The box reaches a tenth beyond the common front, which spans 6 by 10.
    assert case.methods["narrow"].best_at()[0] == pytest.approx(6.6 * 1 / (6.6 * 11))
    assert Summary(case).tests().caption == "Paired tests on the hypervolume"


def test_a_figure_of_merit_has_the_same_scales_in_every_trial(tmp_path):
    goals = [Goal("modulus", "maximize", weight=2), Goal("cost", "minimize", weight=1)]
    case = case_of(tmp_path, goals, a=[[(10, 1), (0, 2)]], b=[[(10, 1), (9, 50)]])
    merit = 2 * 10 / np.std([10, 0, 10, 9]) - 1 / np.std([1, 2, 1, 50])
    assert [runs.best_at()[0] for runs in case.methods.values()] == pytest.approx([merit] * 2)


def test_missing_the_limits_is_no_way_to_drop_a_bad_seed(tmp_path):
    goals = [STIFF, Goal("cost", at_most=5)]
    reckless = [[(99, 9), (7, 1)], [(99, 9), (98, 9)]]
    case = case_of(tmp_path, goals, careful=[[(2, 1), (6, 1)]] * 2, reckless=reckless)
    runs = case.methods["reckless"]
    assert runs.best_at() == {0: 7, 1: 2}
    assert runs.evaluations_to(2) == {0: 2, 1: math.inf}
    assert (compare(case)[0].result.n, compare(case)[0].ahead) == (2, "careful")


def test_a_target_is_judged_by_distance_and_bare_limits_by_count(tmp_path):
    trials = {"over": [[(51, 1), (58, 1)]], "under": [[(10, 1), (47, 9)]]}
    near = case_of(tmp_path / "near", [Goal("modulus", target=50)], **trials)
    within = case_of(tmp_path / "within", [Goal("cost", at_most=5)], **trials)
    for case, scores in ((near, [1, 3]), (within, [2, 1])):
        assert [runs.best_at()[0] for runs in case.methods.values()] == scores
        assert compare(case)[0].ahead == "over"


def test_trials_that_a_time_limit_ended_are_compared_where_the_shortest_did(tmp_path):
    values = {("slow", 0): [5, 4], ("slow", 1): [5, 3, 1], ("quick", 0): [9, 8, 0, 0]}
    trials = {key: [at(v, value=v) for v in each] for key, each in values.items()}
    (case,) = load_cases(job(tmp_path, trials, budget=100, ending="time_limit"))
    (pair,) = compare(case)
    assert (pair.evaluation, pair.ahead) == (2, "slow")
    assert case.methods["slow"].best_at() == {0: 4, 1: 3}
    assert case.methods["slow"].best_at(100) == {}


def test_folders_pool_whatever_their_budget_and_parallel(tmp_path):
    short = job(tmp_path / "short", {("a", 0): [at(1, value=5)]}, parallel=2)
    long = job(tmp_path / "long", {("a", 1): [at(1, value=4), at(2, value=0)]}, parallel="auto")
    (case,) = load_cases(short, long)
    assert {label: runs.best_at() for label, runs in case.methods.items()} == {"a": {0: 5, 1: 4}}


def test_methods_that_all_beat_another_are_named_together(tmp_path):
    values = {"a": [1, 2, 1.1, 2], "b": [2, 1, 2, 1.2], "c": [20, 21, 22, 20]}
    trials = {(m, s): [at(1, value=v)] for m, own in values.items() for s, v in enumerate(own)}
    (case,) = load_cases(job(tmp_path, trials))
    assert Summary(case).verdict.endswith(
        "a and b each beat c. Of those, a is ahead, but not significantly."
    )
