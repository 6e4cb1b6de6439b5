"""Runs the user's evaluations as Ray tasks, wherever the cluster has room."""

import queue
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import ray

from distopt.evaluation import UserObjective, describe
from distopt.experiments import Experiment
from distopt.goals import Goals
from distopt.runtime import task
from distopt.runtime.actors import root_cause
from distopt.runtime.recorder import Recorder
from distopt.runtime.resume import judged
from distopt.store import TrialKey

MAX_LOSSES = 5
"""An evaluation fails once its worker or its node has been lost this often."""
_POLL_SECONDS = 2.0
_OUT_OF_MEMORY = (
    "out of memory: Ray stopped it, as its node was nearly full. Set `memory` to what it needs."
)

# Ray's own retries would repeat for ever a task that its memory monitor kills.
_evaluate: Any = ray.remote(max_retries=0, scheduling_strategy="DEFAULT")(task.evaluate)


@dataclass(frozen=True)
class _Attempt:
    experiment: Experiment
    round_: int
    losses: int = 0


class OnCluster:
    """An `Evaluator` that records each experiment the moment that it ends.

    `before_start` is called ahead of each ask's experiments, and may wait or raise.
    """

    def __init__(
        self,
        objective: UserObjective,
        folder: Path,
        key: TrialKey,
        goals: Goals,
        recorder: Recorder,
        deadline: float,
        before_start: Callable[[], None],
    ) -> None:
        self._goals, self._recorder, self._before_start = goals, recorder, before_start
        remote = _evaluate.options(
            name=f"evaluate {key}",
            num_cpus=objective.cpus,
            num_gpus=objective.gpus,
            memory=objective.memory,
        ).remote
        self._submit = partial(
            remote, ray.put(objective), folder, trial=str(key), deadline=deadline
        )
        self._news: queue.SimpleQueue[Experiment | _Attempt | Exception] = queue.SimpleQueue()
        self._out = 0
        self._warned = False

    def start(self, experiments: Sequence[Experiment], round_: int) -> None:
        self._before_start()
        self._recorder.count_running(len(experiments))
        for each in experiments:
            self._launch(_Attempt(each, round_))
            self._out += 1

    def wait(self) -> list[Experiment]:
        """Return all that has ended. It gives up after a while, as more slots may have come."""
        ended: list[Experiment] = []
        with suppress(queue.Empty):
            while True:
                news = self._news.get(block=not ended, timeout=_POLL_SECONDS)
                if isinstance(news, _Attempt):
                    self._launch(news)
                    continue
                self._out -= 1
                if isinstance(news, Exception):
                    raise news
                ended.append(news)
        self._recorder.check()
        return ended

    def drain(self) -> None:
        """Let the running evaluations end and be recorded, though the trial cannot go on."""
        while self._out:
            self.wait()

    def _launch(self, attempt: _Attempt) -> None:
        reference = self._submit(attempt.experiment.design, attempt.experiment.id)
        # The callback keeps the reference, and so the task's result, alive.
        reference.future().add_done_callback(partial(self._arrive, attempt, reference))

    def _arrive(self, attempt: _Attempt, _: object, future: Future[Any]) -> None:
        """Called on one of Ray's threads."""
        try:
            news = self._outcome(attempt, future)
            if isinstance(news, Experiment):
                self._recorder.count_running(-1)
            self._news.put(news)
        except Exception as error:
            self._news.put(error)

    def _outcome(self, attempt: _Attempt, future: Future[Any]) -> Experiment | _Attempt:
        experiment, record = attempt.experiment, self._recorder.add
        if error := future.exception():
            if isinstance(cause := root_cause(error), ray.exceptions.OutOfMemoryError):
                reason = _OUT_OF_MEMORY
            elif attempt.losses + 1 < MAX_LOSSES:
                return replace(attempt, losses=attempt.losses + 1)
            else:
                reason = f"lost {MAX_LOSSES} times: {describe(cause)[:500]}"
            return record(replace(experiment, state="failed", error=reason), attempt.round_)
        if future.result() is None:
            return replace(experiment, state="withdrawn")
        evaluation, details = future.result()
        if evaluation.left_out and not self._warned:
            self._warned = True
            names = ", ".join(evaluation.left_out[:5])
            self._recorder.note(f"evaluation {experiment.id}: too large to keep: {names}")
        if evaluation.error is None:
            ended = judged(experiment, self._goals, evaluation.outputs)
        else:
            ended = replace(experiment, state="failed", error=evaluation.error)
        return record(ended, attempt.round_, details, evaluation.files)
