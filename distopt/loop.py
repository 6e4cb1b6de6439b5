"""The one loop of asking, evaluating and telling: in rounds, or refilling slots as they free."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from distopt.arrays import Floats
from distopt.errors import InputError, SpaceExhausted
from distopt.experiments import Experiment
from distopt.goals import Goals
from distopt.history import Diagnostics
from distopt.space import Design

if TYPE_CHECKING:
    from distopt.study import Study


class Evaluator(Protocol):
    """Carries experiments out, wherever that is done."""

    def start(self, experiments: Sequence[Experiment], round_: int) -> None:
        """Begin the experiments of one ask."""

    def wait(self) -> list[Experiment]:
        """Wait for experiments to end, and return them. It may give up early and return none."""


@dataclass(frozen=True)
class Round:
    """The designs of one ask, evaluated and told. Rounds count from 0."""

    index: int
    experiments: list[Experiment]
    x: Floats
    values: Floats
    diagnostics: Diagnostics

    @property
    def designs(self) -> list[Design]:
        return [dict(each.design) for each in self.experiments]


@dataclass
class _Running:
    """A round that has experiments still out."""

    index: int | None
    diagnostics: Diagnostics
    forecasts: dict[int, float]
    """What the model expected of the first goal, for each experiment still out."""
    rows: list[int] = field(default_factory=list)
    """Where the others stand in the history."""
    errors: list[float] = field(default_factory=list)


def drive(
    study: "Study",
    evaluator: Evaluator,
    budget: int,
    batch: int = 1,
    slots: Callable[[], int] | None = None,
    *,
    target: float | None = None,
    halt: Callable[[], bool] = lambda: False,
    first_round: int = 0,
    running: Sequence[Experiment] = (),
) -> Iterator[Round]:
    """Spend `budget` evaluations, and yield each round once all of it has been told.

    Without `slots`, a round of `batch` is told when it has ended, in the order asked, so a seed
    gives the same designs however long each takes. With `slots`, that many are kept running.

    Nothing new starts once `target` is reached, `halt` says so or no design is left. What is
    running then is waited for. So is what was already `running`, which belongs to no round.
    """
    study.finish(running)
    out = {each.id: _Running(None, Diagnostics(), {each.id: np.nan}) for each in running}
    index, stopping = first_round, study.has_reached(target)
    while True:
        stopping = stopping or halt()
        free = _free(slots(), len(out)) if slots else 0 if out else study.round_size(batch)
        n = 0 if stopping else min(free, budget - study.spent - len(out))
        if n > 0:
            try:
                started = study.start(n)
            except SpaceExhausted:
                stopping = True
                continue
            ids = [each.id for each in started]
            forecasts = dict(zip(ids, study.last_forecast.tolist(), strict=False))
            out.update(dict.fromkeys(ids, _Running(index, study.diagnostics, forecasts)))
            evaluator.start(started, index)
            index += 1
        if not out:
            return
        ended: list[Experiment] = []
        told = len(study.history.x)
        try:
            with next(iter(out.values())).diagnostics.timing("evaluate_s"):
                ended += evaluator.wait()
                while not slots and len(ended) < len(out):
                    ended += evaluator.wait()
        finally:  # An error in one evaluation does not lose the others.
            study.finish(ended := sorted(ended, key=lambda each: each.id))
        stopping = stopping or study.has_reached(target, since=told)
        yield from _close(study, out, ended, told)


def _free(slots: int, running: int) -> int:
    """Count the slots to refill now. Of hundreds, a hundredth are gathered to share one fit."""
    return slots - running if slots - running >= slots // 100 else 0


def _close(
    study: "Study", running: dict[int, _Running], ended: list[Experiment], row: int
) -> Iterator[Round]:
    """Note what ended, the first of it in `row` of the history, and yield the rounds it ends."""
    history = study.history
    for experiment in ended:
        own = running.pop(experiment.id)
        forecast = own.forecasts.pop(experiment.id)
        if experiment.is_told:
            own.rows.append(row)
            own.errors.append(history.y[row, 0] - forecast)
            row += 1
        if own.forecasts or not own.rows or own.index is None:
            continue
        if errors := [each for each in own.errors if np.isfinite(each)]:
            own.diagnostics.gp_error = float(np.hypot.reduce(errors) / len(errors) ** 0.5)
        values = study.goals.values(history.y)[own.rows]
        experiments = [study.log.told[each] for each in own.rows]
        yield Round(own.index, experiments, history.x[own.rows], values, own.diagnostics)


class InTurn:
    """Evaluates in this thread, the oldest experiment first."""

    def __init__(self, evaluate: Callable[[Experiment], Experiment]) -> None:
        self._evaluate = evaluate
        self._queue: deque[Experiment] = deque()

    def start(self, experiments: Sequence[Experiment], round_: int) -> None:
        self._queue.extend(experiments)

    def wait(self) -> list[Experiment]:
        return [self._evaluate(self._queue.popleft())]


class Together:
    """Hands each round's designs to one call."""

    def __init__(self, evaluate: Callable[[list[Design]], Any], goals: Goals) -> None:
        self._evaluate, self._goals = evaluate, goals
        self._round: Sequence[Experiment] = ()

    def start(self, experiments: Sequence[Experiment], round_: int) -> None:
        self._round = experiments

    def wait(self) -> list[Experiment]:
        results = self._evaluate([dict(each.design) for each in self._round])
        return with_results(self._round, self._goals, results)


class OnThreads:
    """Evaluates on an executor. After an error, those still running are returned before it."""

    def __init__(
        self, evaluate: Callable[[Experiment], Experiment], executor: futures.Executor
    ) -> None:
        self._evaluate, self._executor = evaluate, executor
        self._running: set[futures.Future[Experiment]] = set()
        self._error: BaseException | None = None

    def has_failed(self) -> bool:
        return self._error is not None

    def start(self, experiments: Sequence[Experiment], round_: int) -> None:
        self._running.update(self._executor.submit(self._evaluate, each) for each in experiments)

    def wait(self) -> list[Experiment]:
        if self._error and not self._running:
            raise self._error
        done, self._running = futures.wait(self._running, return_when=futures.FIRST_COMPLETED)
        self._error = self._error or next(filter(None, (each.exception() for each in done)), None)
        return [each.result() for each in done if not each.exception()]


def with_results(experiments: Sequence[Experiment], goals: Goals, results: Any) -> list[Experiment]:
    """End each experiment with its entry of a list, array, column or data frame of results."""
    listed = goals.listed(results)
    if len(listed) != len(experiments):
        raise InputError(
            f"{len(experiments)} designs but {len(listed)} values. Give one value for each."
        )
    return [each.ended(goals, result) for each, result in zip(experiments, listed, strict=True)]
