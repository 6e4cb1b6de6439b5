"""Interrupting and resuming one trial, with a real store and no Ray."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from distopt import DistoptError, Range, Space, Study
from distopt.problems import Problem, build
from distopt.runtime.ledger import Ledger, in_turn
from distopt.store import Folder, MethodRecord, TrialKey, load
from distopt.store.writer import writing

KEY = TrialKey("p", 1, "random", 0)
METHOD = MethodRecord(label="random", name="random", budget=14, batch=4, initial=6)
SPACE = Space([Range("t", 0, 999, step=1)])


class Killed(BaseException):
    pass


def attempt(folder, paid_for, stop_after=None, order=0, seed=0, outcome=None):
    """Run the trial, with each batch finishing in a shuffled order."""

    def evaluator(designs):
        for number in random.Random(order).sample(list(designs), len(designs)):
            if len(paid_for) == stop_after:
                raise Killed
            paid_for.append(t := designs[number]["t"])
            yield number, outcome or (float(t) if t % 3 else "crashed")

    problem = Problem("p", 1, SPACE, "maximize", None)
    play(folder, problem, evaluator, True, seed)


def play(folder, problem, evaluator, paid, seed=0):
    with writing(Folder(folder)) as store:
        store.save_manifest(store.manifest)

        def send(report):
            store.add_early(report.early)
            store.add_evaluations(report.evaluations)
            store.add_rounds(report.rounds)
            store.flush()

        ledger = Ledger(KEY, problem, store.recall(KEY), evaluator, send, paid)
        try:
            ledger.run(
                lambda: Study(problem.space, "random", problem.direction, seed, 6), METHOD, None, 5
            )
        finally:
            send(ledger.report)


def table(folder):
    return load(folder).evaluations.sort_by("evaluation").to_pylist()


@given(st.lists(st.integers(0, 13), max_size=3, unique=True), st.integers(0, 99))
def test_interruptions_change_nothing_and_nothing_is_paid_twice(tmp_path_factory, stops, order):
    folder, whole, pieces = tmp_path_factory.mktemp("ledger"), [], []
    attempt(folder / "whole", whole)
    for stop in sorted(stops):
        with pytest.raises(Killed):
            attempt(folder / "pieces", pieces, stop, order)
    attempt(folder / "pieces", pieces, order=order)
    assert sorted(pieces) == sorted(whole)
    assert table(folder / "pieces") == table(folder / "whole")
    assert sorted(load(folder / "pieces").rounds["round"].to_pylist()) == [0, 1, 2, 3]


def test_best_follows_the_direction_and_skips_failures(tmp_path):
    attempt(tmp_path, [])
    rows = table(tmp_path)
    assert {row["status"] for row in rows} == {"ok", "failed"}
    for n, row in enumerate(rows, 1):
        values = [each["value"] for each in rows[:n] if each["status"] == "ok"]
        assert row["best"] == max(values, default=None)
        assert row["error"] == (None if row["x"][0] % 3 else "crashed")


@given(st.integers(1, 13), st.integers(0, 99))
def test_a_method_that_does_not_repeat_itself_goes_on_from_the_store(tmp_path_factory, stop, order):
    folder, paid_for = tmp_path_factory.mktemp("ledger"), []
    with pytest.raises(Killed):
        attempt(folder, paid_for, stop, order)
    attempt(folder, paid_for, seed=1)
    rows = table(folder)
    assert [row["evaluation"] for row in rows] == list(range(1, 15))
    assert sorted(row["x"][0] for row in rows) == sorted(paid_for)


def test_a_trial_in_which_nothing_succeeds_stops_early(tmp_path):
    paid_for = []
    with pytest.raises(DistoptError, match=r"all 6 evaluations failed.*no licence"):
        attempt(tmp_path, paid_for, outcome="no licence")
    assert len(paid_for) == 6


def test_a_noisy_test_function_resumes_with_the_same_noise(tmp_path):
    def run(folder, calls):
        problem = build("ackley-noisy", 3, 0)

        def objective(design):
            if not calls:
                raise Killed
            calls.pop()
            return problem.objective(design)

        play(folder, problem, in_turn(objective), False)

    run(tmp_path / "whole", [0] * 14)
    with pytest.raises(Killed):
        run(tmp_path / "pieces", [0] * 7)
    run(tmp_path / "pieces", [0] * 14)
    assert table(tmp_path / "pieces") == table(tmp_path / "whole")
