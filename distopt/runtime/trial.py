"""What Ray Tune runs for each trial, and the task that runs each of the user's evaluations."""

import os
import time
import traceback
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

import ray
from ray import tune

from distopt.job import Case, Contender
from distopt.job.plan import inside
from distopt.problems.user import UserObjective, describe
from distopt.runtime import shipping
from distopt.runtime.actors import RayTeam, is_loss
from distopt.runtime.ledger import Ledger, Outcome, Report, in_turn, outcome_of
from distopt.runtime.placement import Placement
from distopt.space import Design
from distopt.store import TrialKey
from distopt.store.schema import Row
from distopt.store.writer import Stored
from distopt.study import Study


@dataclass(repr=False)
class Task:
    """One attempt at a trial. It is no mapping, so that Tune does not look inside it."""

    key: TrialKey
    placement: Placement
    attempt: int = 1
    stored: Stored = field(default_factory=Stored)


@dataclass(frozen=True)
class Setup:
    """What all the trials of a sweep share. Each case is fetched only by those that need it."""

    cases: dict[tuple[str, int], "ray.ObjectRef[Case]"]
    contenders: dict[str, Contender]
    folder: Path
    give_up_after: int
    bulk_seconds: float


def run_trial(config: dict[str, Task], setup: Setup) -> None:
    """A fault in the code is the trial's result. A lost process is raised, to be retried."""
    task = config.pop("task")  # or Tune would send it back with every report
    key, contender = task.key, setup.contenders[task.key.method]
    # This actor serves many trials, so it is an empty call that names this one in the dashboard.
    ray.get_runtime_context().current_actor.get_config.options(name=f"trial {key}").remote()
    case = _case(setup.cases[key.problem, key.dim])
    team = _team(task.placement.rollout_workers) if task.placement.rollout_workers else None
    if team:
        team.start_trial(str(key))
    if contender.settings.uses_surrogate or contender.settings.uses_team:
        import botorch  # noqa: F401  # before the clock starts: it is no trial's own cost

    def send(report: Report) -> None:
        tune.report({"report": report, "done": report.trial is not None})

    row: Row = {**key._asdict(), "status": "ok", "attempts": task.attempt, "node": _node()}
    os.chdir(shipping.root())
    ledger, began, cpu = None, time.monotonic(), time.process_time()
    try:
        with inside(shipping.root() / setup.folder):
            problem, user = case.build(key.seed), case.user_objective
            evaluator = (
                partial(_in_parallel, user, setup.folder, key)
                if user
                else in_turn(problem.objective)
            )

            def evaluate(designs: dict[int, Design]) -> Any:
                if team:
                    team.check()
                return evaluator(designs)

            ledger = Ledger(
                key, problem, task.stored, evaluate, send, bool(user), setup.bulk_seconds
            )
            method = contender.record
            study = partial(
                Study,
                problem.space,
                contender.settings,
                problem.direction,
                key.seed,
                method.initial,
            )
            ledger.run(partial(study, team=team), method, case.record.target, setup.give_up_after)
    except Exception as error:
        if team:
            team.check()
        if is_loss(error):
            raise
        traceback.print_exc()
        row |= {"status": "failed", "error": describe(error)}
    report = ledger.report if ledger else Report()
    report.trial = {
        **row,
        **(ledger.totals() if ledger else {}),
        "actors": len(team.roles) if team else 0,
        "cpu_seconds": time.process_time() - cpu + (team.cpu_seconds if team else 0.0),
        "wall_seconds": time.monotonic() - began,
    }
    send(report)


@cache
def _team(rollout_workers: int) -> RayTeam:
    """Tune reuses a trial's process for the next, and with it this team."""
    return RayTeam(rollout_workers)


@cache
def _case(reference: "ray.ObjectRef[Case]") -> Case:
    return ray.get(reference)


@cache
def _node() -> str:
    address = ray.util.get_node_ip_address()  # type: ignore[no-untyped-call]
    return f"{address}/{ray.get_runtime_context().get_node_id()[:8]}"


def _evaluate(objective: UserObjective, folder: Path, design: Design) -> Outcome:
    os.chdir(shipping.root() / folder)
    return outcome_of(objective, design)


# The objective has a process of its own, so Ray retries only what the cluster itself lost.
_remote_evaluate: Any = ray.remote(max_retries=5, scheduling_strategy="DEFAULT")(_evaluate)


def _in_parallel(
    objective: UserObjective, folder: Path, key: TrialKey, designs: dict[int, Design]
) -> Iterator[tuple[int, Outcome]]:
    running = {
        _remote_evaluate.options(
            name=f"evaluate {key}", num_cpus=objective.cpus, num_gpus=objective.gpus
        ).remote(objective, folder, design): number
        for number, design in designs.items()
    }
    lost = None
    while running:
        [finished], _ = ray.wait(list(running))
        number = running.pop(finished)
        try:
            yield number, ray.get(finished)
        except ray.exceptions.RayError as error:
            lost = error  # the rest of the batch is still worth keeping
    if lost:
        raise lost
