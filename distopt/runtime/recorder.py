"""A trial's experiments as rows of the store, and back. Knows nothing of Ray."""

import json
import re
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from functools import reduce

from distopt.experiments import Experiment
from distopt.fidelities import KEY
from distopt.loop import Round
from distopt.store import PHASES, ProblemRecord, TrialKey
from distopt.store.best import best_after
from distopt.store.records import experiment_of, uncertainty
from distopt.store.schema import Row
from distopt.store.writer import Stored


@dataclass(repr=False)
class Report:
    """What there is to tell the driver about a trial."""

    evaluations: list[Row] = field(default_factory=list)
    files: dict[str, bytes] = field(default_factory=dict)
    rounds: list[Row] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    deadline: float | None = None
    """When the time limit ends, from the trial that started the clock."""
    trial: Row | None = None


class Recorder:
    """Knows a trial's experiments that have ended, and gathers the new ones in a `report`."""

    def __init__(
        self, key: TrialKey, problem: ProblemRecord, ended: Iterable[Experiment], next_round: int
    ) -> None:
        self._key, self._problem, self.next_round = key, problem, next_round
        self.report = Report()
        self.known: dict[int, Experiment] = {}
        self.measured: set[str] = set()
        """The goals that any of them measured."""
        self.measured_really: set[str] = set()
        """Those that one measured at the real fidelity."""
        self._settled = 0
        """The last id before the first that has not ended. Only up to there is `best` known."""
        self._best: float | None = None
        self._phases = dict.fromkeys(PHASES, 0.0)
        self._named_goals = [goal.name for goal in problem.goals] != ["value"]
        for experiment in ended:
            self.learn(experiment)
        self._resumed = len(self.known)

    @classmethod
    def of(cls, key: TrialKey, problem: ProblemRecord, stored: Stored) -> "Recorder":
        """Go on from what the store holds."""
        designs = problem.designs([row["x"] for row in stored.evaluations])
        last = max([-1, *stored.rounds, *(row["round"] for row in stored.evaluations)])
        return cls(key, problem, map(experiment_of, stored.evaluations, designs), last + 1)

    def learn(self, experiment: Experiment) -> None:
        """Take note of an experiment whose row is stored by someone else."""
        self.known[experiment.id] = experiment
        self.measured.update(experiment.outcomes)
        if self._problem.real_fidelity in (None, experiment.design.get(KEY)):
            self.measured_really.update(experiment.outcomes)
        while following := self.known.get(self._settled + 1):
            self._settled, self._best = following.id, self._after(self._best, following)

    def add(
        self,
        experiment: Experiment,
        round_: int,
        details: Row | None = None,
        files: Mapping[str, bytes] | None = None,
    ) -> Experiment:
        """Record an experiment that has ended, with more columns and its own files."""
        place = f"{files_of(self._key)}/{experiment.id}" if files else None
        in_order = experiment.id == self._settled + 1
        self.report.evaluations.append(
            {
                **self._key._asdict(),
                **self._results(experiment),
                "evaluation": experiment.id,
                "round": round_,
                "cost": self._problem.fidelities.get(experiment.design.get(KEY, "")),
                "x": self._problem.x(experiment.design),
                "best": self._after(self._best, experiment) if in_order else None,
                "status": "ok" if experiment.outcomes else "failed",
                "error": experiment.error,
                "extras": json.dumps(experiment.extras) if experiment.extras else None,
                "files": place,
                **(details or {}),
            }
        )
        self.report.files.update({f"{place}/{name}": data for name, data in (files or {}).items()})
        self.learn(experiment)
        return experiment

    def add_round(self, round_: Round) -> None:
        figures = asdict(round_.diagnostics)
        figures["proposer"] = figures.pop("method")
        for phase in PHASES:
            self._phases[phase] += figures[phase]
        place = {"round": round_.index, "evaluation": max(each.id for each in round_.experiments)}
        self.report.rounds.append({**self._key._asdict(), **place, **figures})
        self.next_round = max(self.next_round, round_.index + 1)

    def take(self) -> Report:
        """Return what has been gathered, and start afresh."""
        report, self.report = self.report, Report()
        return report

    def totals(self) -> Row:
        """Return the part of the trial's row that its evaluations give."""
        unsettled = (each for each in self.known.values() if each.id > self._settled)
        return {
            "evaluations": len(self.known),
            "failed_evaluations": sum(not each.outcomes for each in self.known.values()),
            "best": reduce(self._after, unsettled, self._best),
            "resumed": self._resumed,
            **self._phases,
        }

    def _results(self, experiment: Experiment) -> Row:
        return {
            "value": experiment.outcomes.get(self._problem.leading.name),
            "outcomes": list(experiment.outcomes.items()) if self._named_goals else None,
            "fidelity": experiment.design[KEY] if self._problem.fidelities else None,
            **uncertainty(experiment),
        }

    def _after(self, best: float | None, experiment: Experiment) -> float | None:
        return best_after(self._problem, best, self._results(experiment))


def files_of(key: TrialKey) -> str:
    """Return the folder, within the results, that has one for each of a trial's evaluations."""
    return f"files/{_folder_name(key.problem)}/{_folder_name(key.method)}/seed{key.seed}"


def _folder_name(name: str) -> str:
    """Keep a name that is safe on any system, and give any other a safe one of its own."""
    safe = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:60]
    return name if name == safe else f"{safe}_{zlib.crc32(name.encode()):08x}"
