"""The log of a study: its experiments, and what happened to them in which order.

The log holds the user's own values, and everything else about a study is derived from it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import count, islice
from math import isnan
from typing import Any, Literal

from distopt.goals import Goals
from distopt.space import Design


@dataclass(frozen=True)
class Experiment:
    """One design, made once. A replicate is another experiment."""

    id: int
    """From 1, in the order begun. Results that a study started from count down from -1."""
    design: Design
    state: Literal["pending", "done", "failed", "withdrawn"] = "pending"
    outcomes: dict[str, float] = field(default_factory=dict)
    """The goals that were measured."""
    extras: dict[str, Any] = field(default_factory=dict)
    """Outputs that are no goal."""
    error: str | None = None

    @property
    def is_told(self) -> bool:
        return self.state in ("done", "failed")

    def ended(self, goals: Goals, result: Any, **details: Any) -> "Experiment":
        """Return the experiment with a result, as `Goals.row` reads it."""
        row = zip(goals.names, goals.row(result), strict=True)
        outcomes = {name: value for name, value in row if not isnan(value)}
        return replace(self, state="done" if outcomes else "failed", outcomes=outcomes, **details)


@dataclass(frozen=True)
class Event:
    """Experiments as they stood after one call on the study."""

    experiments: tuple[Experiment, ...]
    asked: int = 0
    """If the method proposed them, how many it was asked for."""


class Log:
    def __init__(self) -> None:
        self.events: list[Event] = []
        self.experiments: dict[int, Experiment] = {}
        """Each as it stands now, by id."""
        self.told: list[Experiment] = []
        """In the order told, which is that of the history's rows."""
        self.spent = 0
        """How many of those count against a budget."""
        self._first_free = 1

    def append(self, event: Event) -> None:
        self.events.append(event)
        for experiment in event.experiments:
            self.experiments[experiment.id] = experiment
            if experiment.is_told:
                self.told.append(experiment)
                self.spent += experiment.id > 0
        while self._first_free in self.experiments:
            self._first_free += 1

    def free_ids(self, n: int) -> Iterator[int]:
        """Yield the lowest unused ids, so that a resumed study fills the gaps that it was left."""
        return islice((id for id in count(self._first_free) if id not in self.experiments), n)
