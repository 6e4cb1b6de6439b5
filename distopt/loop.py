"""The one loop of asking, evaluating and telling: in rounds, or refilling slots as they free."""

from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent import futures
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from distopt.arrays import Floats
from distopt.errors import InputError, SpaceExhausted
from distopt.experiments import Experiment, outcome_arrays
from distopt.goals import Goals
from distopt.history import Diagnostics
from distopt.space import Design, Space
from distopt.space.plain import plain_list

if TYPE_CHECKING:
    from distopt.study import Study

_REFILL_PARTS = 100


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
    told: list[Experiment] = field(default_factory=list)
    errors: list[float] = field(default_factory=list)


def drive(
    study: "Study",
    evaluator: Evaluator,
    budget: float,
    batch: int = 1,
    slots: Callable[[], int] | None = None,
    *,
    target: float | None = None,
    fixed: Design | None = None,
    halt: Callable[[], bool] = lambda: False,
    first_round: int = 0,
    running: Sequence[Experiment] = (),
) -> Iterator[Round]:
    """Spend `budget`, and yield each round once all of it has been told.

    The budget counts evaluations or, with fidelities, their cost.

    Without `slots`, a round of `batch` is told when it has ended, in the order asked, so a seed
    gives the same designs however long each takes. With `slots`, that many are kept running.

    Nothing new starts once `target` is reached, `halt` says so or no design is left. What is
    running then is waited for. So is what was already `running`, which belongs to no round.
    """
    study.finish(running)
    out = {each.id: _Running(None, Diagnostics(), {each.id: np.nan}) for each in running}
    committed = Counter(map(study.fidelities.of, running))
    index, stopping = first_round, study.has_reached(target)
    while True:
        stopping = stopping or halt()
        free = _free(slots(), len(out)) if slots else 0 if out else study.round_size(batch)
        left = budget - study.spent - study.fidelities.total(committed)
        waiting = stopping or study.fidelities.must_wait(left, committed)
        n = 0 if waiting else min(free, study.fidelities.affordable(left))
        if n > 0:
            try:
                started = study.start(n, fixed, left)
            except SpaceExhausted:
                stopping = True
                continue
            committed.update(map(study.fidelities.of, started))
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
        committed.subtract(map(study.fidelities.of, ended))
        yield from _close(study, out, ended)


def check_refills(space: Space, fixed: Design) -> None:
    """Refuse to refill slots one by one where a variable must be the same for a whole batch."""
    for name in (name for name in space.shared if name not in fixed):
        raise InputError(
            f"{name!r} is shared by a batch, and `parallel` has no batches. Use `batch`, or fix it."
        )


def _free(slots: int, running: int) -> int:
    """Count the slots to refill now. Of hundreds, a hundredth are gathered to share one fit."""
    return slots - running if slots - running >= slots // _REFILL_PARTS else 0


def _close(
    study: "Study", running: dict[int, _Running], ended: list[Experiment]
) -> Iterator[Round]:
    """Note what ended, and yield the rounds that it ends."""
    first = study.goals.names[0]
    for experiment in ended:
        own = running.pop(experiment.id)
        forecast = own.forecasts.pop(experiment.id)
        if experiment.is_told:
            own.told.append(experiment)
            if study.fidelities.is_real(experiment):
                own.errors.append(experiment.outcomes.get(first, np.nan) - forecast)
        if own.forecasts or not own.told or own.index is None:
            continue
        if errors := [each for each in own.errors if np.isfinite(each)]:
            own.diagnostics.gp_error = float(np.hypot.reduce(errors) / len(errors) ** 0.5)
        x = study.encode([each.design for each in own.told])
        values = study.goals.values(outcome_arrays(own.told, study.goals)[0], study.history.y)
        yield Round(own.index, own.told, x, values, own.diagnostics)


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


def with_results(
    experiments: Sequence[Experiment], goals: Goals, results: Any, sd: Any = None
) -> list[Experiment]:
    """End each experiment with its entry of a list, array, column or data frame of results.

    `sd` is laid out in the same way, or is one error, or `{goal: error}`, for all of them.
    """
    listed = goals.listed(results)
    alike = isinstance(sd, Mapping) or plain_list(sd) is None
    errors = [sd] * len(experiments) if alike else goals.listed(sd)
    for what, given in (("values", listed), ("values of sd", errors)):
        if len(given) != len(experiments):
            raise InputError(
                f"{len(experiments)} designs but {len(given)} {what}. Give one value for each."
            )
    ended: list[Experiment] = []
    try:
        for each, result, error in zip(experiments, listed, errors, strict=True):
            ended.append(each.ended(goals, result, error))
    except InputError as fault:
        raise InputError(f"result {len(ended) + 1}: {fault}") from None
    return ended
