"""The driver's bookkeeping, on a cluster and a clock that the test controls."""

from contextlib import contextmanager
from itertools import pairwise
from types import SimpleNamespace

import pytest

from distopt.job import Job, Plan
from distopt.job.admission import admit
from distopt.runtime import Watcher, dispatch
from distopt.runtime.dispatch import MAX_STALLS, Dispatcher
from distopt.runtime.recorder import Report
from distopt.store import Folder, load
from distopt.store.writer import writing


class OneNode:
    may_grow = False

    def __init__(self):
        self.ended = {}

    def nodes(self):
        return [{"CPU": 1.0}]

    def collect(self, closing):
        ended, self.ended = self.ended, {}
        return ended, dict.fromkeys(ended, 0)


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now, time=lambda: clock.now)
    monkeypatch.setattr(dispatch, "time", clock)
    return clock


@contextmanager
def dispatching(folder):
    plan = Plan(Job(budget=90, methods=["random"], problems=[{"name": "ackley", "dims": [1]}]))
    with writing(folder) as writer:
        [key] = admit(plan, writer)
        dispatcher = Dispatcher(plan, [key], writer, cluster := OneNode(), Watcher())
        dispatcher.start(0)

        def evaluate(cost=None):
            row = {"evaluation": writer.count(key) + 1, "round": 0, "x": [0], "value": 1.0}
            row |= {**key._asdict(), "status": "ok", "cost": cost}
            cluster.ended = {key: Report(evaluations=[row])}

        yield dispatcher, key, evaluate
        writer.flush()


def test_a_trial_fails_only_when_it_keeps_being_lost_with_no_new_evaluation(tmp_path):
    with dispatching(Folder(tmp_path)) as (dispatcher, key, evaluate):
        for _ in range(2 * MAX_STALLS):
            assert dispatcher.next().key == key
            evaluate()
            dispatcher.lost(key, "node died")
        for _ in range(MAX_STALLS - 1):
            assert not dispatcher.failed
            assert dispatcher.next().key == key
            dispatcher.lost(key, "node died")
        assert dispatcher.done
    [row] = load(tmp_path).trials.to_pylist()
    assert row["error"] == f"lost {MAX_STALLS} times at evaluation {2 * MAX_STALLS + 1}: node died"
    assert (row["status"], row["attempts"]) == ("failed", 3 * MAX_STALLS - 1)


def test_progress_counts_what_a_fidelity_costs(tmp_path):
    for spent in (0.25, 0.5):
        with dispatching(Folder(tmp_path)) as (dispatcher, _, evaluate):
            evaluate(cost=0.25)
            dispatcher.collect()
            assert dispatcher.progress.evaluated == spent


@pytest.mark.parametrize(("place", "gap"), [("gs://bucket/x", 1), ("s3://bucket/x", 0.125)])
def test_an_object_is_rewritten_as_often_as_its_store_allows(tmp_path, clock, place, gap):
    writes = []

    class Timed(Folder):
        def __str__(self):
            return place

        def write(self, name, data):
            writes.extend([clock.now] * name.startswith("evaluations/"))
            super().write(name, data)

    with dispatching(Timed(tmp_path)) as (dispatcher, _, evaluate):
        dispatcher.next()
        for step in range(40):
            if step < 28:
                evaluate()
            clock.now += 0.125
            dispatcher.tick()
        assert load(tmp_path).evaluations.num_rows == 28
        assert min(b - a for a, b in pairwise(writes)) == gap
