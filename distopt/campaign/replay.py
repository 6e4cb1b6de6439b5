"""Running a backtest's trials into a results folder, on this machine and without Ray."""

import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path

from distopt.console import progress
from distopt.errors import DistoptError
from distopt.evaluation import describe
from distopt.experiments import Experiment
from distopt.job import Contender, Plan
from distopt.job.admission import admit
from distopt.job.plan import inside
from distopt.loop import InTurn, drive
from distopt.measurements import Measurement
from distopt.runtime.recorder import Recorder, Report
from distopt.space import Design, Space
from distopt.store import Folder, ProblemRecord, TrialKey
from distopt.store.writer import writing
from distopt.study import Study

_INLINE_SECONDS = 3.0
"""Trials run in this process for so long, since starting others takes a second or two."""


@dataclass(frozen=True)
class HiddenTable:
    """A table whose results are revealed as a method picks its designs."""

    space: Space
    results: Mapping[tuple[object, ...], Measurement]
    """The score of each design, by its values in the order of the space's names."""
    sources: Mapping[str, tuple[list[Design], list[Measurement]]]
    uninformed: Collection[str]
    """The labels of the methods that are not told the sources."""

    def result(self, design: Design) -> Measurement:
        return self.results[tuple(design[name] for name in self.space.names)]

    def value(self, design: Design) -> float:
        return self.result(design).value

    def run(self, key: TrialKey, problem: ProblemRecord, method: Contender, folder: Path) -> Report:
        """Run one trial, whose method may name files in `folder`, and return its rows."""
        try:
            return self._run(key, problem, method, folder)
        except Exception as error:  # The method may be the user's own.
            raise DistoptError(f"the replay {key} failed: {describe(error)}") from error

    def _run(
        self, key: TrialKey, problem: ProblemRecord, method: Contender, folder: Path
    ) -> Report:
        began, cpu = time.monotonic(), time.process_time()
        recorder = Recorder(key, problem, (), 0)

        def evaluate(experiment: Experiment) -> Experiment:
            return experiment.ended(study.goals, self.result(experiment.design))

        with inside(folder):
            study = Study.from_spec(method.spec(problem, key.seed), self.space)
            if key.method not in self.uninformed:
                for name, (designs, results) in self.sources.items():
                    study.tell(designs, results, source=name)
            for round_ in drive(study, InTurn(evaluate), method.record.budget, method.record.batch):
                for experiment in round_.experiments:
                    recorder.add(experiment, round_.index)
                recorder.add_round(round_)
        recorder.report.trial = {
            **key._asdict(),
            **recorder.totals(),
            "status": "ok",
            "stopped": "budget" if study.spent >= method.record.budget else "exhausted",
            "optimum": problem.optimum,
            "attempts": 1,
            "actors": 0,
            "cpu_seconds": time.process_time() - cpu,
            "wall_seconds": time.monotonic() - began,
        }
        return recorder.report


def run_replays(replay: HiddenTable, plan: Plan, out: Path, cpus: int) -> None:
    """Run the trials of `plan` that `out` does not hold yet, and store each as it ends."""
    plan.try_imports()
    (case,) = plan.cases.values()
    with writing(Folder(out)) as writer, progress("Replaying", total=len(plan)) as update:
        missing = admit(plan, writer)
        writer.reopen(missing)
        update(completed=len(plan) - len(missing))
        trials = [
            (key, case.record, plan.contenders[key.method], plan.job.folder) for key in missing
        ]
        for report in _reports(replay, trials, cpus):
            writer.add_evaluations(report.evaluations)
            writer.add_rounds(report.rounds)
            writer.add_trial(report.trial or {})
            writer.flush()
            update(advance=1)


def _reports(
    replay: HiddenTable,
    trials: Sequence[tuple[TrialKey, ProblemRecord, Contender, Path]],
    cpus: int,
) -> Iterator[Report]:
    """Yield each trial's rows as it ends. They do not depend on the process that it ran in."""
    left, until = list(reversed(trials)), time.monotonic() + _INLINE_SECONDS
    while left and (min(cpus, len(left)) == 1 or time.monotonic() < until):
        yield replay.run(*left.pop())
    if not left:
        return
    context = multiprocessing.get_context("spawn")  # The one way that every system has.
    pool = ProcessPoolExecutor(min(cpus, len(left)), context, initializer=_follow_parent)
    try:
        for future in as_completed([pool.submit(replay.run, *each) for each in reversed(left)]):
            yield future.result()
    except BrokenExecutor:
        raise DistoptError(
            "a process of the backtest was ended, perhaps for lack of memory. What had finished "
            "is stored: run the same command to go on, with fewer --cpus."
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)


def _follow_parent() -> None:
    """Leave Ctrl-C to the process that started this one, and end if that is killed."""

    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=wait, daemon=True).start()
