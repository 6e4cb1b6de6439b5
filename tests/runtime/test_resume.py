"""Interrupting and resuming one trial, with a real store and no Ray."""

import random
import time
from dataclasses import replace
from functools import partial

import pyarrow.dataset
import pytest
from hypothesis import given
from hypothesis import strategies as st

from distopt import DistoptError, Experiment, Goal, Range, Space, Study
from distopt.goals import Goals
from distopt.loop import InTurn
from distopt.methods import METHODS
from distopt.problems import build
from distopt.runtime.recorder import Recorder
from distopt.runtime.resume import Allowance, InTrial, judged, run_study
from distopt.store import Column, Folder, Manifest, ProblemRecord, TrialKey, load
from distopt.store.writer import writing

KEY = TrialKey("p", 1, "random", 0)
ROUNDS = Allowance(budget=14, batch=4, give_up_after=5)
REFILLS = replace(ROUNDS, batch=1, slots=lambda: 4)
SPACE = Space([Range("t", 0, 999, step=1)])
VALUE = Goals([Goal("value", "maximize")])
SMALL = {"episodes": 4, "updates": 4, "head_start": 1, "proposals": 16}


class Killed(BaseException):
    pass


class Shuffled:
    """Ends the running experiments in a random order."""

    def __init__(self, recorder, goals, paid_for, stop_after, order, outputs):
        self.recorder, self.goals, self.paid_for = recorder, goals, paid_for
        self.stop_after, self.order, self.outputs = stop_after, random.Random(order), outputs
        self.running, self.sizes = [], []

    def start(self, experiments, round_):
        self.running += [(each, round_) for each in experiments]

    def wait(self):
        if len(self.paid_for) == self.stop_after:
            raise Killed
        self.sizes.append(len(self.running))
        each, round_ = self.running.pop(self.order.randrange(len(self.running)))
        self.paid_for.append(t := each.design["t"])
        return [self.recorder.add(judged(each, self.goals, self.outputs(t)), round_)]


def attempt(
    folder,
    paid_for,
    stop_after=None,
    order=0,
    seed=0,
    allowance=ROUNDS,
    method="random",
    goals=VALUE,
    outputs=lambda t: {"value": float(t) if t % 3 else "crashed"},
):
    made = []

    def evaluator(recorder):
        made.append(Shuffled(recorder, goals, paid_for, stop_after, order, outputs))
        return made[0]

    play(folder, SPACE, goals, evaluator, allowance, method, seed)
    return made[0]


def play(folder, space, goals, evaluator, allowance, method="random", seed=0):
    columns = [Column(name=name) for name in space.names]
    problem = ProblemRecord(name="p", dim=1, direction="maximize", variables=columns, goals=goals)
    with writing(Folder(folder)) as store:
        store.save_manifest(Manifest(problems=[problem]))
        store.reopen({KEY})

        recorder = Recorder.of(KEY, problem, store.recall(KEY))
        try:
            row = run_study(
                lambda: Study(space, method, seed=seed, initial=6, goals=goals),
                evaluator(recorder),
                recorder,
                allowance,
            )
        finally:
            store.add_evaluations(recorder.report.evaluations)
            store.add_rounds(recorder.report.rounds)
            store.flush()
        store.add_trial({**KEY._asdict(), "status": "ok", **row, **recorder.totals()})
        store.flush()


def table(folder):
    """The evaluations as they are stored, read without distopt."""
    stored = pyarrow.dataset.dataset(folder / "evaluations").to_table()
    return stored.sort_by("evaluation").to_pylist()


def ending(folder):
    [row] = load(folder).trials.to_pylist()
    return row["stopped"], row["diverged"], row["evaluations"]


@given(st.lists(st.integers(0, 13), max_size=3, unique=True), st.integers(0, 99))
def test_interruptions_change_nothing_and_nothing_is_paid_twice(tmp_path_factory, stops, order):
    folder, whole, pieces = tmp_path_factory.mktemp("trial"), [], []
    attempt(folder / "whole", whole)
    for stop in sorted(stops):
        with pytest.raises(Killed):
            attempt(folder / "pieces", pieces, stop, order)
    attempt(folder / "pieces", pieces, order=order)
    assert sorted(pieces) == sorted(whole)
    assert table(folder / "pieces") == table(folder / "whole")
    assert sorted(load(folder / "pieces").rounds["round"].to_pylist()) == [0, 1, 2, 3]


@given(
    st.lists(st.tuples(st.integers(0, 13), st.booleans()), max_size=3, unique_by=lambda s: s[0]),
    st.booleans(),
    st.integers(0, 99),
)
def test_rounds_and_refills_go_on_from_each_other(tmp_path_factory, stops, last, order):
    folder, paid_for = tmp_path_factory.mktemp("trial"), []
    for seed, (stop, refills) in enumerate(sorted(stops)):  # Another seed proposes other designs.
        with pytest.raises(Killed):
            attempt(folder, paid_for, stop, order, seed // 2, REFILLS if refills else ROUNDS)
    attempt(folder, paid_for, None, order, allowance=REFILLS if last else ROUNDS)
    rows = table(folder)
    assert [row["evaluation"] for row in rows] == list(range(1, 15))
    assert sorted(row["x"][0] for row in rows) == sorted(set(paid_for)) == sorted(paid_for)
    for n, row in enumerate(rows, 1):
        values = [each["value"] for each in rows[:n] if each["status"] == "ok"]
        assert row["best"] == max(values, default=None)
        assert (row["error"] is None) == bool(row["x"][0] % 3)


@pytest.mark.parametrize("allowance", [ROUNDS, REFILLS])
def test_a_new_attempt_takes_over_what_the_last_left_running(allowance):
    problem = ProblemRecord(name="p", dim=1, direction="maximize", variables=[Column(name="t")])
    recorder, paid_for = Recorder(KEY, problem, [], 0), []
    evaluator = Shuffled(recorder, VALUE, paid_for, 7, 0, lambda t: {"value": t})
    new_study = partial(Study, SPACE, "random", "maximize", initial=6)
    with pytest.raises(Killed):
        run_study(new_study, evaluator, recorder, allowance)
    evaluator.stop_after, running = None, [each for each, _ in evaluator.running]
    run_study(new_study, evaluator, recorder, allowance, running)
    assert len(running) >= 3
    assert all(recorder.known[each.id].design == each.design for each in running)
    assert (sorted(recorder.known), len(set(paid_for)), len(paid_for)) == ([*range(1, 15)], 14, 14)
    assert max(evaluator.sizes) == 4


@pytest.mark.parametrize("name", METHODS)
def test_every_method_keeps_its_slots_full(tmp_path, name):
    settings = {"dqn": SMALL, "dqn-paper": SMALL, "dqn-online": {"warmup": 4, "hidden": [8]}}
    settings["dqn-literal"] = {"episodes": 3, "warmup": 20}
    settings["hybrid"] = {"switch": 10, "second": {"name": "dqn", **SMALL}}
    method, paid_for = {"name": name, **settings.get(name, {})}, []
    evaluator = attempt(tmp_path, paid_for, allowance=REFILLS, method=method)
    assert evaluator.sizes == [4] * 11 + [3, 2, 1]
    assert len(set(paid_for)) == 14
    assert set(load(tmp_path).rounds["proposer"].to_pylist()) > {"initial"}


def test_a_raised_budget_gives_what_the_larger_one_would_have(tmp_path):
    paid_for = []
    attempt(tmp_path / "whole", [], method="auto")
    attempt(tmp_path / "raised", paid_for, allowance=replace(ROUNDS, budget=10), method="auto")
    assert ending(tmp_path / "raised") == ("budget", False, 10)
    attempt(tmp_path / "raised", paid_for, method="auto")
    assert (ending(tmp_path / "raised"), len(paid_for)) == (("budget", False, 14), 14)
    assert table(tmp_path / "raised") == table(tmp_path / "whole")


def test_a_trial_says_why_it_stopped_and_waits_for_what_is_running(tmp_path, monkeypatch):
    attempt(tmp_path / "target", [], allowance=replace(REFILLS, target=1))
    assert ending(tmp_path / "target")[0] == "target"
    assert 4 <= ending(tmp_path / "target")[2] < 14

    paid_for = []
    monkeypatch.setattr(time, "time", lambda: len(paid_for))
    attempt(tmp_path / "late", paid_for, allowance=replace(REFILLS, deadline=3))
    assert ending(tmp_path / "late") == ("time_limit", False, 6)


def test_goals_limits_and_extra_outputs_are_stored(tmp_path):
    goals = Goals([Goal("mass", at_most=500), Goal("stiffness", "maximize")])

    def outputs(t):
        return {"stiffness": 2 * t, "mass": t if t % 4 else None, "phase": "fcc"}

    attempt(tmp_path, [], goals=goals, outputs=outputs)
    rows = table(tmp_path)
    light = [t for row in rows if (t := row["x"][0]) <= 500 and t % 4]
    assert rows[-1]["best"] == 2 * max(light) < max(row["value"] for row in rows)
    for row in rows:
        t = row["x"][0]
        assert dict(row["outcomes"]) == {"stiffness": 2 * t} | ({"mass": t} if t % 4 else {})
        assert (row["value"], row["status"], row["extras"]) == (2 * t, "ok", '{"phase": "fcc"}')
        assert row["error"] == (None if t % 4 else "returned None for 'mass', not a finite number")


def test_a_lone_goal_may_be_a_bare_number():
    goals = Goals([Goal("hardness", "maximize")])
    assert judged(Experiment(1, {}), goals, {"value": 3}).outcomes == {"hardness": 3}
    assert "no 'hardness', only 'hardnes'" in judged(Experiment(1, {}), goals, {"hardnes": 3}).error


def test_a_trial_in_which_a_goal_never_comes_stops_early(tmp_path):
    paid_for = []
    with pytest.raises(DistoptError, match=r"all 6 evaluations failed.*no licence"):
        attempt(tmp_path / "a", paid_for, outputs=lambda t: {"value": "no licence"})
    assert len(paid_for) == 6
    goals = Goals([Goal("a", "maximize"), Goal("b", at_most=1)])
    with pytest.raises(DistoptError, match=r"all 6 evaluations lacked 'b'.*only 'a', 'B'"):
        attempt(tmp_path / "b", [], goals=goals, outputs=lambda t: {"a": t, "B": 0})


def test_a_noisy_test_function_resumes_with_the_same_noise(tmp_path):
    def run(folder, calls):
        problem = build("ackley-noisy", 3, 0)

        def objective(design):
            if not calls:
                raise Killed
            calls.pop()
            return problem.objective(design)

        play(folder, problem.space, VALUE, lambda r: InTrial(objective, VALUE, r), ROUNDS)

    run(tmp_path / "whole", [0] * 14)
    with pytest.raises(Killed):
        run(tmp_path / "pieces", [0] * 7)
    run(tmp_path / "pieces", [0] * 7)
    rows = table(tmp_path / "whole")
    assert table(tmp_path / "pieces") == rows
    problem = build("ackley-noisy", 3, 0)
    clean = map(problem.noise_free, problem.space.decode([row["x"] for row in rows]))
    noise = {round(row["value"] - each, 9) for row, each in zip(rows, clean, strict=True)}
    assert len(noise - {0}) == 14


def at_two_fidelities(outputs):
    goals = Goals([Goal("a", "maximize"), Goal("b", at_most=500)])
    costs = {"cheap": 0.01, "real": 1}
    problem = ProblemRecord(
        name="p", dim=1, direction="maximize", variables=[Column(name="t")], goals=goals
    )
    problem.fidelities = costs
    recorder = Recorder(KEY, problem, [], 0)
    evaluator = InTurn(lambda each: recorder.add(judged(each, goals, outputs(**each.design)), 0))
    study = partial(Study, SPACE, goals=goals, fidelities=costs)
    return run_study(study, evaluator, recorder, Allowance(3, batch=8, give_up_after=5))


def test_a_cheap_fidelity_need_not_measure_every_goal():
    row = at_two_fidelities(lambda t, fidelity: {"a": t} | ({"b": t} if fidelity == "real" else {}))
    assert row["stopped"] == "budget"


def test_cheap_results_do_not_hide_that_every_real_one_failed():
    with pytest.raises(DistoptError, match="evaluations at 'real' failed"):
        at_two_fidelities(lambda t, fidelity: {"a": t, "b": t} if fidelity == "cheap" else {})
