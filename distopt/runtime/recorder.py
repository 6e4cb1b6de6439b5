"""A trial's experiments as rows of the store, and back. Knows nothing of Ray."""

import json
import re
import threading
import zlib
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field

from distopt.experiments import Experiment
from distopt.loop import Round
from distopt.store import PHASES, ProblemRecord, TrialKey
from distopt.store.best import best_after
from distopt.store.schema import Row
from distopt.store.writer import Stored


@dataclass(repr=False)
class Report:
    """What a trial has to say to the driver."""

    evaluations: list[Row] = field(default_factory=list)
    files: dict[str, bytes] = field(default_factory=dict)
    rounds: list[Row] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    running: int = 0
    """How many of the user's evaluations it has out."""
    deadline: float | None = None
    """When the time limit ends, from the trial that started the clock."""
    trial: Row | None = None


class Recorder:
    """Turns experiments into rows as they end, on any thread, and sends them on from its own.

    So an evaluation is stored at once, even while the trial's thread is busy choosing designs.
    Reports leave at most every `interval` seconds. `send` returns once one has been stored.
    """

    def __init__(
        self,
        key: TrialKey,
        problem: ProblemRecord,
        stored: Stored,
        send: Callable[[Report], None],
        interval: float = 0.0,
    ) -> None:
        self._key, self._problem, self._send, self._interval = key, problem, send, interval
        designs = problem.designs([row["x"] for row in stored.evaluations])
        self.known = {e.id: e for e in map(_experiment, stored.evaluations, designs)}
        """The trial's experiments that have ended, by id."""
        self.measured = {name for each in self.known.values() for name in each.outcomes}
        """The goals that any of them measured."""
        self._resumed = len(self.known)
        self.next_round = 1 + max([-1, *stored.rounds, *(r["round"] for r in stored.evaluations)])
        self._phases = dict.fromkeys(PHASES, 0.0)
        self._named_goals = [goal.name for goal in problem.goals] != ["value"]

        self._ahead = {row["evaluation"]: row for row in stored.evaluations}
        """The rows behind the first evaluation that has not ended, where `best` is not known."""
        self._settled = 0
        self._best: float | None = None
        self._settle()

        self._changed = threading.Condition()
        self._report, self._due, self._closed = Report(), False, False
        self._running = self._unsent = 0
        self._fault: BaseException | None = None
        self._sender = threading.Thread(target=self._keep_sending, daemon=True)
        self._sender.start()

    def add(
        self,
        experiment: Experiment,
        round_: int,
        details: Row | None = None,
        files: Mapping[str, bytes] | None = None,
    ) -> Experiment:
        """Record an experiment that has ended, with more columns and its own files."""
        place = f"{files_of(self._key)}/{experiment.id}" if files else None
        row = {
            **self._key._asdict(),
            "evaluation": experiment.id,
            "round": round_,
            "x": self._problem.x(experiment.design),
            "value": experiment.outcomes.get(self._problem.leading.name),
            "best": None,
            "status": "ok" if experiment.outcomes else "failed",
            "error": experiment.error,
            "outcomes": list(experiment.outcomes.items()) if self._named_goals else None,
            "extras": json.dumps(experiment.extras) if experiment.extras else None,
            "files": place,
            **(details or {}),
        }
        with self._changed:
            self.known[experiment.id], self._ahead[experiment.id] = experiment, row
            self.measured.update(experiment.outcomes)
            self.next_round = max(self.next_round, round_ + 1)
            if experiment.id == self._settled + 1:
                row["best"] = best_after(self._problem, self._best, row)
            self._settle()
            self._report.evaluations.append(row)
            self._report.files.update({f"{place}/{n}": data for n, data in (files or {}).items()})
            self._unsent += 1
            self._wake()
        return experiment

    def _settle(self) -> None:
        while (row := self._ahead.pop(self._settled + 1, None)) is not None:
            self._settled += 1
            self._best = best_after(self._problem, self._best, row)

    def add_round(self, round_: Round) -> None:
        figures = asdict(round_.diagnostics)
        figures["proposer"] = figures.pop("method")
        for phase in PHASES:
            self._phases[phase] += figures[phase]
        place = {"round": round_.index, "evaluation": max(each.id for each in round_.experiments)}
        with self._changed:
            self._report.rounds.append({**self._key._asdict(), **place, **figures})

    def note(self, message: str) -> None:
        with self._changed:
            self._report.notes.append(message)

    def count_running(self, change: int) -> None:
        with self._changed:
            self._running += change
            self._wake()

    def catch_up(self, unsent: int = 0) -> None:
        """Wait until at most so many evaluations are still to be stored."""
        with self._changed:
            self._changed.wait_for(lambda: self._unsent <= unsent or self._fault)
        self.check()

    def check(self) -> None:
        """Raise what ended the sending, if anything did."""
        if self._fault:
            raise self._fault

    def close(self) -> Report:
        """Stop sending, and return what has not been sent."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        self._sender.join()
        self.check()
        return self._report

    def totals(self) -> Row:
        """Return the part of the trial's row that its evaluations give."""
        best = self._best
        for row in self._ahead.values():
            best = best_after(self._problem, best, row)
        return {
            "evaluations": len(self.known),
            "failed_evaluations": sum(not each.outcomes for each in self.known.values()),
            "best": best,
            "resumed": self._resumed,
            **self._phases,
        }

    def _wake(self) -> None:
        if not self._due:
            self._due = True
            self._changed.notify_all()

    def _keep_sending(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._closed, self._interval)
                self._changed.wait_for(lambda: self._closed or self._due)
                if self._closed:
                    return
                report, self._report, self._due = self._report, Report(), False
                report.running = self._running
            fault = None
            try:
                self._send(report)
            except BaseException as error:  # Tune ends a trial by raising SystemExit here.
                fault = error
            with self._changed:
                self._unsent -= len(report.evaluations)
                self._fault = fault
                self._changed.notify_all()
            if fault:
                return


def files_of(key: TrialKey) -> str:
    """Return the folder, within the results, that has one for each of a trial's evaluations."""
    return f"files/{_folder_name(key.problem)}/{_folder_name(key.method)}/seed{key.seed}"


def _folder_name(name: str) -> str:
    """Keep a name that is safe on any system, and give any other a safe one of its own."""
    safe = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:60]
    return name if name == safe else f"{safe}_{zlib.crc32(name.encode()):08x}"


def _experiment(row: Row, design: dict[str, object]) -> Experiment:
    outcomes = {"value": row["value"]} if row.get("outcomes") is None else dict(row["outcomes"])
    outcomes = {name: value for name, value in outcomes.items() if value is not None}
    extras = json.loads(row.get("extras") or "{}")
    state = "done" if outcomes else "failed"
    return Experiment(row["evaluation"], design, state, outcomes, extras, row.get("error"))  # type: ignore[arg-type]
