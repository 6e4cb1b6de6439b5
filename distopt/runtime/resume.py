"""Run a trial's study on from what is stored of it. Knows nothing of Ray."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from distopt.errors import DistoptError, InputError
from distopt.evaluation import describe
from distopt.experiments import Experiment
from distopt.goals import Goals, measured
from distopt.loop import Evaluator, InTurn, drive
from distopt.runtime.recorder import Recorder
from distopt.space import Design, Variable
from distopt.store.schema import Row
from distopt.study import Study


@dataclass(frozen=True)
class Allowance:
    """How long a trial runs, and how many evaluations at once."""

    budget: int
    batch: int = 1
    slots: Callable[[], int] | None = None
    target: float | None = None
    deadline: float = math.inf
    """As `time.time` gives it."""
    give_up_after: int = 10
    fixed: Design | None = None


def run_study(
    new_study: Callable[[], Study],
    evaluator: Evaluator,
    recorder: Recorder,
    allowance: Allowance,
    running: Sequence[Experiment] = (),
) -> Row:
    """Spend the allowance, and return why the trial stopped and whether it diverged.

    Rounds are replayed, with their results taken from the store, so that an interruption changes
    no design. Where a replayed ask differs, the stored designs stand. Refills depend on the order
    in which evaluations happened to end, so there the stored results are simply told.

    `running` is what an earlier attempt started, and the evaluator has still to return.
    """

    def judged_by() -> list[Experiment]:
        """A cheaper fidelity need not measure every goal, and cannot stand in for the real one."""
        known = recorder.known.values()
        return [each for each in known if study.fidelities.is_real(each) or not recorder.measured]

    def lacking() -> list[str]:
        return [name for name in study.goals.names if name not in recorder.measured_really]

    def hopeless() -> bool:
        return bool(lacking()) and len(judged_by()) >= allowance.give_up_after

    def play(evaluator: Evaluator, first_round: int) -> None:
        for each in drive(
            study,
            evaluator,
            allowance.budget,
            allowance.batch,
            allowance.slots,
            target=allowance.target,
            fixed=allowance.fixed,
            halt=lambda: time.time() >= allowance.deadline or hopeless(),
            first_round=first_round,
            running=running,
        ):
            recorder.add_round(each)

    study, diverged, ended = new_study(), False, set[int]()
    if allowance.slots is None:
        while any(each.id not in ended for each in running):
            ended.update(each.id for each in evaluator.wait())
        running = ()
        try:
            play(_FromStore(recorder.known, evaluator, study.space.context), 0)
        except _Diverged:
            study, diverged = new_study(), True
    if allowance.slots or diverged:
        study.finish(sorted(recorder.known.values(), key=lambda each: each.id))
        play(evaluator, recorder.next_round)

    if lacking() and (tried := judged_by()):
        last = max(tried, key=lambda each: each.id).error
        which = "" if len(tried) == len(recorder.known) else f" at {study.fidelities.real!r}"
        what = f"lacked {lacking()[0]!r}" if recorder.measured_really else "failed"
        raise DistoptError(
            f"all {len(tried)} evaluations{which} {what}, so the trial was stopped. "
            f"The last: {last}"
        )
    if study.has_reached(allowance.target):
        stopped = "target"
    elif not study.fidelities.affordable(allowance.budget - study.spent, study.fidelities.real):
        stopped = "budget"
    else:
        stopped = "time_limit" if time.time() >= allowance.deadline else "exhausted"
    cost = study.spent if study.fidelities.costs else None
    return {"stopped": stopped, "diverged": diverged, "cost": cost}


class _Diverged(Exception):
    """Another release, another kind of CPU or an unseeded optimiser proposes other designs."""


class _FromStore:
    """Answers from the stored experiments, and passes on only the others."""

    def __init__(
        self, stored: Mapping[int, Experiment], evaluator: Evaluator, context: Sequence[str]
    ) -> None:
        self._stored, self._evaluator = dict(stored), evaluator
        self._reported = dict.fromkeys(context)
        """What an evaluation may have found to be other than it was asked at."""
        self._ready: list[Experiment] = []

    def start(self, experiments: Sequence[Experiment], round_: int) -> None:
        new = [each for each in experiments if each.id not in self._stored]
        known = [each for each in experiments if each.id in self._stored]
        self._ready = [self._stored.pop(each.id) for each in known]
        asked, stored = ([e.design | self._reported for e in each] for each in (known, self._ready))
        if asked != stored:
            raise _Diverged
        if new and self._stored:  # A gap before later rounds: one of those may hold its design.
            raise _Diverged
        if new:
            self._evaluator.start(new, round_)

    def wait(self) -> list[Experiment]:
        ready, self._ready = self._ready, []
        return ready or self._evaluator.wait()


class InTrial(InTurn):
    """Evaluates a built-in problem or a table in the trial's own process."""

    def __init__(
        self,
        objective: Callable[[Design], float],
        goals: Goals,
        recorder: Recorder,
        meanwhile: Callable[[Recorder], None] = lambda recorder: None,
    ) -> None:
        super().__init__(self._call)
        self._meanwhile = meanwhile
        self._objective, self._goals, self._recorder = objective, goals, recorder
        self._rounds: dict[int, int] = {}

    def start(self, experiments: Sequence[Experiment], round_: int) -> None:
        self._meanwhile(self._recorder)
        self._rounds.update((each.id, round_) for each in experiments)
        super().start(experiments, round_)

    def _call(self, experiment: Experiment) -> Experiment:
        try:
            value = float(self._objective(dict(experiment.design)))
            ended = judged(experiment, self._goals, {"value": value})
        except Exception as error:
            ended = replace(experiment, state="failed", error=describe(error))
        return self._recorder.add(ended, self._rounds.pop(experiment.id))


def judged(
    experiment: Experiment,
    goals: Goals,
    outputs: Mapping[str, Any],
    variables: Sequence[Variable] = (),
) -> Experiment:
    """End an experiment with what its objective gave: goals, their errors, context and extras."""
    if outputs.keys() == {"value", "sd", "censored"} and not goals.error_names:
        outputs = {"value": outputs}  # a bare Measurement
    if len(goals) == 1 and list(outputs) == ["value"]:  # A lone goal may come as a bare number.
        outputs = {goals.names[0]: outputs["value"]}
    try:
        experiment, outputs = experiment.in_context(variables, outputs)
        outcomes = measured(goals, outputs)
    except InputError as error:
        return replace(experiment, state="failed", extras=dict(outputs), error=str(error))
    extras = {name: value for name, value in outputs.items() if name not in goals.names}
    faults = []
    for name in (name for name in goals.names if name not in outcomes):
        if name in outputs:
            where = f" for {name!r}" * (name != "value")
            faults.append(f"returned {outputs[name]!r:.200}{where}, not a finite number")
        else:
            faults.append(
                f"returned no {name!r}, only {', '.join(map(repr, outputs)) or '{}':.200}"
            )
    return experiment.ended(goals, outcomes, extras=extras, error="; ".join(faults) or None)
