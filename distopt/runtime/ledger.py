"""One trial's evaluations, turned into rows. Knows nothing of Ray."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, field

import numpy as np

from distopt.direction import best
from distopt.errors import DistoptError
from distopt.problems import Problem
from distopt.problems.user import describe
from distopt.space import Design
from distopt.store import PHASES, MethodRecord, TrialKey
from distopt.store.schema import Row
from distopt.store.writer import Stored
from distopt.study import Study

Outcome = float | str
"""A finite value, or why there is none."""
Evaluator = Callable[[dict[int, Design]], Iterable[tuple[int, Outcome]]]
"""Takes designs by evaluation number, and yields their outcomes as they finish."""


@dataclass(repr=False)
class Report:
    """Rows on their way from a trial to the store."""

    evaluations: list[Row] = field(default_factory=list)
    early: list[Row] = field(default_factory=list)
    rounds: list[Row] = field(default_factory=list)
    trial: Row | None = None


class _Diverged(Exception):
    """The method no longer proposes the stored designs."""


def outcome_of(objective: Callable[[Design], float], design: Design) -> Outcome:
    try:
        value = float(objective(design))
    except Exception as error:
        return describe(error)
    return value if math.isfinite(value) else f"returned {value}, not a finite number"


def in_turn(objective: Callable[[Design], float]) -> Evaluator:
    """Evaluate in this process."""
    return lambda designs: ((n, outcome_of(objective, design)) for n, design in designs.items())


@dataclass
class Ledger:
    """Runs a study, answering from the `stored` evaluations before it pays for new ones.

    With `paid`, each outcome is sent as it arrives. Otherwise the stored ones are evaluated
    again, which keeps the noise of a noisy test function in step.
    """

    key: TrialKey
    problem: Problem
    stored: Stored
    evaluator: Evaluator
    send: Callable[[Report], None]
    paid: bool = False
    bulk_seconds: float = 2.0
    """How often rows that cost next to nothing are sent on."""

    def __post_init__(self) -> None:
        self.report = Report()
        self._known = {
            row["evaluation"]: row for row in self.stored.evaluations
        }
        self._resumed = len(self._known)
        self._count = self._failures = self._round = 0
        self._best: float | None = None
        self._last_error = ""
        self._diverged = False
        self._phases = dict.fromkeys(PHASES, 0.0)
        self._sent = time.monotonic()

    def run(
        self,
        new_study: Callable[[], Study],
        method: MethodRecord,
        target: float | None,
        give_up_after: int,
    ) -> None:
        def play(study: Study) -> None:
            for each in study.rounds(self._evaluate, method.budget, method.batch, target):
                figures = asdict(each.diagnostics)
                figures["proposer"] = figures.pop("method")
                self._end_round(figures)
                if self._best is None and self._count >= give_up_after:
                    return

        try:
            play(new_study())
        except _Diverged:
            play(self._adopt(new_study()))
        if self._best is None:
            raise DistoptError(
                f"all {self._count} evaluations failed, so the trial was stopped. "
                f"The last: {self._last_error}"
            )

    def totals(self) -> Row:
        """Return this ledger's part of the trial's row."""
        return {
            **self.key._asdict(),
            "evaluations": max(self._count, len(self.stored.evaluations)),
            "failed_evaluations": self._failures,
            "best": self._best,
            "optimum": self.problem.optimum,
            "resumed": self._resumed,
            "diverged": self._diverged,
            **self._phases,
        }

    def _evaluate(self, designs: list[Design]) -> list[float]:
        numbers = range(self._count + 1, self._count + 1 + len(designs))
        x = dict(zip(numbers, self.problem.space.encode(designs).tolist(), strict=True))
        rows = {n: self._known.pop(n, None) for n in numbers}
        if any(row and row["x"] != x[n] for n, row in rows.items()):
            raise _Diverged
        wanted = zip(numbers, designs, strict=True)
        outcomes = self.evaluator({n: each for n, each in wanted if not (self.paid and rows[n])})
        self._settle(rows)
        for n, outcome in outcomes:
            if rows[n] is None:
                rows[n] = row = self._row(n, x[n], outcome)
                if n > self._count + 1:
                    self.report.early.append(row)
                self._settle(rows)
                if self.paid:
                    self._send()
        return list(_values(row for row in rows.values() if row))

    def _row(self, number: int, x: list[float], outcome: Outcome) -> Row:
        failed = isinstance(outcome, str)
        return {
            **self.key._asdict(),
            "evaluation": number,
            "round": self._round,
            "x": x,
            "value": None if failed else outcome,
            "status": "failed" if failed else "ok",
            "error": outcome if failed else None,
        }

    def _settle(self, rows: dict[int, Row | None]) -> None:
        """Take the rows that come next in order, now that their `best` can be known."""
        direction = self.problem.direction
        while row := rows.get(self._count + 1):
            self._count += 1
            if (value := row["value"]) is None:
                self._failures += 1
                self._last_error = row["error"]
            else:
                self._best = value if self._best is None else best(direction, self._best, value)
            if self._count > len(self.stored.evaluations):
                self.report.evaluations.append(
                    {**row, "evaluation": self._count, "best": self._best}
                )

    def _end_round(self, figures: Row) -> None:
        for phase in PHASES:
            self._phases[phase] += figures[phase]
        place = {"round": self._round, "evaluation": self._count}
        self.report.rounds.append({**self.key._asdict(), **place, **figures})
        self._round += 1
        if time.monotonic() - self._sent > self.bulk_seconds:
            self._send()

    def _adopt(self, study: Study) -> Study:
        """Go on from the stored evaluations as they are, since a replay gives other designs.

        Another kind of CPU, another version of a library or an unseeded optimiser can cause that.
        """
        rows = list(self.stored.evaluations)
        taken = {tuple(row["x"]) for row in rows}
        early = sorted(self.report.early, key=lambda row: row["evaluation"])
        rows += [row for row in early if tuple(row["x"]) not in taken]
        self._known, self._diverged = {}, True
        self._round = rows[-1]["round"] + 1
        self._settle(dict(enumerate(rows, 1)))
        x = np.array([row["x"] for row in rows])
        study.tell(self.problem.space.decode(x), list(_values(rows)))
        return study

    def _send(self) -> None:
        report, self.report = self.report, Report()
        self.send(report)
        self._sent = time.monotonic()


def _values(rows: Iterable[Row]) -> Iterator[float]:
    return (math.nan if row["value"] is None else row["value"] for row in rows)
