"""The actor that runs all of a job's evaluations of the user's objectives.

Ray ends a task with the process that started it. So trials start none themselves: they ask this
actor, which lives beside the driver. A trial that is lost then takes no running evaluation with
it, and each result reaches the store whatever its trial is doing.
"""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from distopt.errors import DistoptError
from distopt.evaluation import UserObjective, describe
from distopt.experiments import Experiment
from distopt.goals import Goals
from distopt.runtime import task
from distopt.runtime.actors import root_cause
from distopt.runtime.recorder import Recorder, Report
from distopt.runtime.resume import judged
from distopt.space import Variable
from distopt.store import ProblemRecord, TrialKey
from distopt.store.writer import Stored

MAX_LOSSES = 5
"""An evaluation fails once its worker or its node has been lost this often."""
_POLL_SECONDS = 2.0
_MOST_CALLS = 100_000  # Each trial has a call waiting, and none may queue behind the others.
# Nothing new starts while this much awaits the driver.
_MOST_ROWS, _MOST_BYTES = 1000, 256 << 20
_OUT_OF_MEMORY = (
    "out of memory: Ray stopped it, as its node was nearly full. Set `memory` to what it needs."
)

# Ray's own retries would repeat for ever a task that its memory monitor kills.
_evaluate: Any = ray.remote(max_retries=0, scheduling_strategy="DEFAULT")(task.evaluate)


@dataclass
class _TrialState:
    recorder: Recorder
    goals: Goals
    variables: Sequence[Variable]
    submit: Callable[..., Any]
    attempt: int = 0
    running: dict[int, Experiment] = field(default_factory=dict)
    ended: list[Experiment] = field(default_factory=list)
    """What the trial has not heard of yet."""
    arrived: asyncio.Event = field(default_factory=asyncio.Event)
    warned: bool = False


class Broker:
    def __init__(
        self, problems: dict[tuple[str, int], tuple[ProblemRecord, UserObjective]], folder: Path
    ) -> None:
        self._problems, self._folder = problems, folder
        self._objectives = {name: ray.put(objective) for name, (_, objective) in problems.items()}
        self._trials: dict[TrialKey, _TrialState] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._fault: BaseException | None = None
        self._rows = self._bytes = 0

    async def attach(
        self, key: TrialKey, attempt: int, stored: Stored, deadline: float
    ) -> tuple[list[Experiment], list[Experiment], int]:
        """Hand a trial to an attempt: what has ended, what is running, and the next round."""
        if key not in self._trials:
            problem, objective = self._problems[key[:2]]
            remote = _evaluate.options(
                name=f"evaluate {key}",
                num_cpus=objective.cpus,
                num_gpus=objective.gpus,
                memory=objective.memory,
            ).remote
            submit = partial(
                remote, self._objectives[key[:2]], self._folder, trial=str(key), deadline=deadline
            )
            self._trials[key] = _TrialState(
                Recorder.of(key, problem, stored),
                Goals(problem.goals),
                problem.declaration.variables,
                submit,
            )
        trial = self._trials[key]
        trial.attempt, trial.ended = attempt, []
        known = trial.recorder.known
        return [*known.values()], [*trial.running.values()], trial.recorder.next_round

    async def start(
        self, key: TrialKey, attempt: int, experiments: Sequence[Experiment], round_: int
    ) -> None:
        while self._rows > _MOST_ROWS or self._bytes > _MOST_BYTES:
            await asyncio.sleep(0.05)
        trial = self._own(key, attempt)
        trial.recorder.next_round = max(trial.recorder.next_round, round_ + 1)
        for experiment in experiments:
            trial.running[experiment.id] = experiment
            self._tasks.add(running := asyncio.create_task(self._run(trial, experiment, round_)))
            running.add_done_callback(self._forget)

    async def wait(self, key: TrialKey, attempt: int) -> list[Experiment]:
        """Return what has ended. It gives up after a while, as more slots may have come."""
        if not (trial := self._own(key, attempt)).ended:
            trial.arrived.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(trial.arrived.wait(), _POLL_SECONDS)
        ended, trial.ended = self._own(key, attempt).ended, []
        return ended

    async def collect(
        self, closing: TrialKey | None = None
    ) -> tuple[dict[TrialKey, Report], dict[TrialKey, int]]:
        """Give the driver the new rows, and how many evaluations each trial has out."""
        if self._fault:
            raise self._fault
        trials, self._rows, self._bytes = self._trials.items(), 0, 0
        reports = {key: t.recorder.take() for key, t in trials if t.recorder.report.evaluations}
        if closing in self._trials and not self._trials[closing].running:
            del self._trials[closing]
        return reports, {key: len(trial.running) for key, trial in trials}

    def _own(self, key: TrialKey, attempt: int) -> _TrialState:
        """Refuse an attempt that was given up for lost, and yet lives."""
        if key not in self._trials or self._trials[key].attempt != attempt:
            raise DistoptError(f"{key} has been started again elsewhere")
        return self._trials[key]

    def _forget(self, done: asyncio.Task[None]) -> None:
        self._tasks.discard(done)
        if not done.cancelled():
            self._fault = self._fault or done.exception()

    async def _run(self, trial: _TrialState, experiment: Experiment, round_: int) -> None:
        ended = await self._evaluated(trial, experiment, round_)
        del trial.running[experiment.id]
        trial.ended.append(ended)
        trial.arrived.set()

    async def _evaluated(
        self, trial: _TrialState, experiment: Experiment, round_: int
    ) -> Experiment:
        recorder = trial.recorder
        for losses in range(1, MAX_LOSSES + 1):
            try:
                answer = await trial.submit(experiment.design, experiment.id)
                break
            except ray.exceptions.RayError as error:
                full = isinstance(cause := root_cause(error), ray.exceptions.OutOfMemoryError)
                if full or losses == MAX_LOSSES:
                    why = _OUT_OF_MEMORY if full else f"lost {losses} times: {describe(cause):.500}"
                    return recorder.add(replace(experiment, state="failed", error=why), round_)
        if answer is None:
            return replace(experiment, state="withdrawn")
        evaluation, details = answer
        if evaluation.left_out and not trial.warned:
            names, trial.warned = ", ".join(evaluation.left_out[:5]), True
            recorder.report.notes.append(f"evaluation {experiment.id}: too large to keep: {names}")
        if evaluation.error is None:
            ended = judged(experiment, trial.goals, evaluation.outputs, trial.variables)
        else:
            ended = replace(experiment, state="failed", error=evaluation.error)
        self._rows += 1
        self._bytes += sum(map(len, evaluation.files.values()))
        return recorder.add(ended, round_, details, evaluation.files)


def start_broker(
    problems: dict[tuple[str, int], tuple[ProblemRecord, UserObjective]], folder: Path, name: str
) -> Any:
    """Start the actor on this node, and return its handle."""
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    actor: Any = ray.remote(num_cpus=0, max_restarts=0)(Broker)
    options = {"name": name, "scheduling_strategy": here, "max_concurrency": _MOST_CALLS}
    return actor.options(**options).remote(problems, folder)


class Brokered:
    """An attempt's `Evaluator`. `meanwhile` is called when its evaluations are under way."""

    def __init__(
        self,
        broker: Any,
        key: TrialKey,
        attempt: int,
        problem: ProblemRecord,
        stored: Stored,
        deadline: float,
        meanwhile: Callable[[Recorder], None],
    ) -> None:
        self._broker, self._caller, self._meanwhile = broker, (key, attempt), meanwhile
        ended, running, next_round = ray.get(broker.attach.remote(key, attempt, stored, deadline))
        self.recorder = Recorder(key, problem, ended, next_round)
        self.running: dict[int, Experiment] = {each.id: each for each in running}

    def start(self, experiments: Sequence[Experiment], round_: int) -> None:
        ray.get(self._broker.start.remote(*self._caller, experiments, round_))
        self.running.update((each.id, each) for each in experiments)

    def wait(self) -> list[Experiment]:
        self._meanwhile(self.recorder)
        ended: list[Experiment] = ray.get(self._broker.wait.remote(*self._caller))
        for experiment in ended:
            del self.running[experiment.id]
            if experiment.is_told:
                self.recorder.learn(experiment)
        return ended

    def drain(self) -> None:
        """Wait for all that is running."""
        while self.running:
            self.wait()
