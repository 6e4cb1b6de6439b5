"""What Ray Tune runs for each trial."""

import copy
import math
import os
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import ray
from ray import tune

from distopt.evaluation import describe
from distopt.goals import Goals
from distopt.job import Contender, PlannedProblem
from distopt.job.plan import inside
from distopt.loop import Evaluator
from distopt.runtime import shipping
from distopt.runtime.actors import RayTeam, is_loss
from distopt.runtime.broker import Brokered
from distopt.runtime.placement import Placement, Resources, needs, slots, width, with_queue
from distopt.runtime.recorder import Recorder, Report
from distopt.runtime.resume import Allowance, InTrial, run_study
from distopt.runtime.task import node
from distopt.store import TrialKey
from distopt.store.schema import Row
from distopt.store.writer import Stored
from distopt.study import Study

_OWN_SECONDS = 1.0
"""How often a trial of the user's objective sends on the figures of its rounds."""
_NODES_SECONDS = 5.0
"""How long a trial goes by its last count of the cluster's slots."""


@dataclass(repr=False)
class Attempt:
    """One attempt at a trial. It is no mapping, so that Tune does not look inside it."""

    key: TrialKey
    placement: Placement
    number: int = 1
    stored: Stored = field(default_factory=Stored)
    sharing: int = 1
    """How many trials share the cluster's slots."""
    deadline: float | None = math.inf
    """None for the trial that starts the clock of the time limit."""


@dataclass(frozen=True)
class Setup:
    """What all the trials of a sweep share. Each case is fetched only by those that need it."""

    cases: dict[tuple[str, int], "ray.ObjectRef[PlannedProblem]"]
    contenders: dict[str, Contender]
    folder: Path
    give_up_after: int
    time_limit: float
    bulk_seconds: float
    """How often rows that cost next to nothing are sent on."""
    may_grow: bool
    broker: Any
    """The actor that runs the user's evaluations, if the job has any."""


def run_trial(config: dict[str, Attempt], setup: Setup) -> None:
    """A fault in the code is the trial's result. A lost process is raised, to be retried."""
    attempt = config.pop("attempt")  # or Tune would send it back with every report
    key, contender = attempt.key, setup.contenders[attempt.key.method]
    # This actor serves many trials, so it is an empty call that names this one in the dashboard.
    ray.get_runtime_context().current_actor.get_config.options(name=f"trial {key}").remote()
    case = _case(setup.cases[key.problem, key.dim])
    workers = attempt.placement.rollout_workers
    team = _team(workers, setup.folder) if workers else None
    if team:
        team.start_trial(str(key))
    # Before the clock starts: imports are no trial's own cost.
    if contender.settings.uses_surrogate:
        import_module("distopt.methods.auto")
        if getattr(contender.settings, "surrogate", None) == "botorch":
            import_module("distopt.surrogate.botorch_model")

    def send(report: Report) -> None:
        tune.report({"report": report, "done": report.trial is not None})

    if attempt.deadline is None:
        attempt.deadline = time.time() + setup.time_limit
        send(Report(deadline=attempt.deadline))
    os.chdir(shipping.root())
    began, cpu = time.monotonic(), time.process_time()
    sent, interval = began, _OWN_SECONDS if case.user_objective else setup.bulk_seconds

    def meanwhile(recorder: Recorder) -> None:
        nonlocal sent
        if team and team.loss:
            raise team.loss
        report = recorder.report
        if (report.evaluations or report.rounds) and time.monotonic() - sent > interval:
            send(recorder.take())
            sent = time.monotonic()

    row: Row = {**key._asdict(), "status": "ok", "attempts": attempt.number, "node": node()}
    brokered = None
    if case.user_objective:
        brokered = Brokered(
            setup.broker,
            key,
            attempt.number,
            case.record,
            attempt.stored,
            attempt.deadline,
            meanwhile,
        )
    recorder = brokered.recorder if brokered else Recorder.of(key, case.record, attempt.stored)
    try:
        with inside(shipping.root() / setup.folder):
            evaluator: Evaluator
            if brokered:
                space, evaluator = case.user_space, brokered
            else:
                problem = case.build(key.seed)
                space, row["optimum"] = problem.space, problem.optimum
                evaluator = InTrial(
                    problem.objective, Goals(case.record.goals), recorder, meanwhile
                )

            def new_study() -> Study:
                study = Study.from_spec(contender.spec(case.record, key.seed), space, team)
                study.finish(experiment for _, experiment in case.earlier)
                return study

            running = list(brokered.running.values()) if brokered else []
            allowance = _allowance(attempt, setup, case)
            row |= run_study(new_study, evaluator, recorder, allowance, running)
    except Exception as error:
        if loss := error if is_loss(error) else team.loss if team else None:
            send(recorder.take())
            raise loss from None
        traceback.print_exc()
        row |= {"status": "failed", "error": describe(error)}
        if brokered:  # What is running is paid for.
            brokered.drain()
    recorder.report.trial = {
        **row,
        **recorder.totals(),
        "actors": len(team.roles) if team else 0,
        "cpu_seconds": time.process_time() - cpu + (team.cpu_seconds if team else 0.0),
        "wall_seconds": time.monotonic() - began,
    }
    send(recorder.take())


def _allowance(attempt: Attempt, setup: Setup, case: PlannedProblem) -> Allowance:
    method = setup.contenders[attempt.key.method].record
    return Allowance(
        method.budget,
        method.batch,
        _slots(attempt, setup, case) if method.parallel else None,
        case.record.target,
        attempt.deadline or math.inf,
        setup.give_up_after,
        case.record.fixed,
    )


def _slots(attempt: Attempt, setup: Setup, case: PlannedProblem) -> Callable[[], int]:
    """Return how to learn how many evaluations to keep out, as nodes come and go."""
    method = setup.contenders[attempt.key.method].record
    if not case.user_objective:
        return lambda: width(method, case.record, 1, 1)
    counted, room = -math.inf, 0

    def count() -> int:
        nonlocal counted, room
        if time.monotonic() - counted > _NODES_SECONDS:
            counted, room = time.monotonic(), slots(needs(case), live_nodes())
        # A design that waits for a slot goes stale, but a few that wait make a cluster grow.
        most = with_queue(room) if setup.may_grow else room
        return max(1, min(width(method, case.record, room, attempt.sharing), most))

    return count


def live_nodes() -> list[Resources]:
    nodes = ray.nodes()  # type: ignore[no-untyped-call]
    return [each["Resources"] for each in nodes if each["Alive"]]


@cache
def _team(rollout_workers: int, folder: Path) -> RayTeam:
    """Tune reuses a trial's process for the next, and with it this team."""
    return RayTeam(rollout_workers, folder)


@cache
def _case(reference: "ray.ObjectRef[PlannedProblem]") -> PlannedProblem:
    """Return a copy, since the arrays in Ray's object store are read-only."""
    return copy.deepcopy(ray.get(reference))
