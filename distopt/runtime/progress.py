"""How far a sweep has come."""

import time
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from distopt.store import TrialKey


@dataclass
class Progress:
    """Counts cover the whole job, earlier runs included."""

    trials: int
    finished: int
    evaluations: int
    evaluated: float
    """The budget of all trials, and how much of it is spent. Fidelities count their cost."""
    failed: int = 0
    running: int = 0
    busy: int = 0
    slots: int = 0
    """How many evaluations of the user's objective are running, and how many would fit."""
    failed_evaluations: int = 0
    """In this run only."""
    best: dict[tuple[str, int], float] = field(default_factory=dict)
    """By problem and size; the one that improved last comes last."""
    _since: tuple[float, float] | None = None

    def start_clock(self) -> None:
        """Mark when work began, so that start-up does not count towards the pace."""
        self._since = self._since or (time.monotonic(), self.evaluated)

    @property
    def seconds_left(self) -> float | None:
        """The time that the remaining evaluations take at this run's pace so far."""
        if self._since is None or self.evaluated <= self._since[1]:
            return None
        pace = (time.monotonic() - self._since[0]) / (self.evaluated - self._since[1])
        return pace * max(self.evaluations - self.evaluated, 0)


class Watcher:
    """Hears of a sweep as it goes. Override what is of interest.

    Example:
        >>> class Counting(Watcher):
        ...     def advanced(self, progress):
        ...         print(progress.finished, "of", progress.trials)
        >>> Counting().advanced(Progress(trials=4, finished=1, evaluations=40, evaluated=10))
        1 of 4
    """

    def started(self, dashboard: str | None, cpus: float) -> None:
        """Ray is ready."""

    def advanced(self, progress: Progress) -> None:
        """Called about once a second, and at the end."""

    def noted(self, key: "TrialKey | None", message: str) -> None:
        """A trial failed or is being retried, or there is something to know about the job."""
