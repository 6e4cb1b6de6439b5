"""The log of a study: its experiments, and what happened to them in which order.

The log holds the user's own values, and everything else about a study is derived from it.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count, islice
from typing import Any, Literal

import numpy as np

from distopt.arrays import Floats, Ints
from distopt.errors import InputError, unknown
from distopt.goals import Goals
from distopt.measurements import Censoring, Measurement, side
from distopt.space import Choice, Design, Mixture, Range, Variable
from distopt.space.plain import is_number, plain_value


@dataclass(frozen=True)
class Experiment:
    """One design, made once. A replicate is another experiment.

    Attributes:
        id: From 1, in the order begun. Earlier results and those of sources count down from -1.
        design: `{name: value}`.
        state: "pending", "done", "failed" or "withdrawn".
        outcomes: The goals that were measured.
        extras: Outputs that are no goal.
        error: What went wrong.
        sd: The known errors of the outcomes.
        censored: The outcomes that are only bounds: "<" where the true value lies below.
        source: Where it came from, if it only informs the model.

    Example:
        >>> from distopt import Range, Space, Study
        >>> study = Study(Space([Range("x", 0, 1)]))
        >>> [experiment] = study.start(1)
        >>> study.finish([experiment.ended(study.goals, "<0.1")])
        >>> study.experiments[0].outcomes, study.experiments[0].censored
        ({'value': 0.1}, {'value': '<'})
    """

    id: int
    design: Design
    state: Literal["pending", "done", "failed", "withdrawn"] = "pending"
    outcomes: dict[str, float] = field(default_factory=dict)
    extras: dict[str, Any] = field(default_factory=dict)
    error: str | None = None
    sd: dict[str, float] = field(default_factory=dict)
    censored: dict[str, Censoring] = field(default_factory=dict)
    source: str | None = None

    @property
    def is_told(self) -> bool:
        return self.state in ("done", "failed")

    @property
    def measurements(self) -> dict[str, Measurement]:
        """Each outcome together with its error and its censoring."""
        return {
            name: Measurement(value, self.sd.get(name), self.censored.get(name))
            for name, value in self.outcomes.items()
        }

    def ended(self, goals: Goals, result: Any, sd: Any = None, **details: Any) -> "Experiment":
        """Return the experiment with a result and its known errors, as `Study.tell` takes them."""
        found = (goals if self.source is None else goals.on_any_scale()).read(result, sd).items()
        return replace(
            self,
            state="done" if found else "failed",
            outcomes={name: each.value for name, each in found},
            sd={name: each.sd for name, each in found if each.sd is not None},
            censored={name: each.censored for name, each in found if each.censored},
            **details,
        )

    def in_context(
        self, variables: Iterable[Variable], outputs: Mapping[str, Any]
    ) -> tuple["Experiment", dict[str, Any]]:
        """Move the context that an objective reports into the design; return its other outputs."""
        design, others = dict(self.design), dict(outputs)
        for each in variables:
            if isinstance(each, Mixture) or not each.context or each.name not in others:
                continue
            value = plain_value(others.pop(each.name))
            if isinstance(each, Choice) and value not in each.levels:
                raise unknown(f"level of {each.name!r}", value, each.levels)
            if isinstance(each, Range) and not is_number(value):
                raise InputError(f"{each.name!r} must be a finite number; found {value!r:.80}")
            design[each.name] = value
        return replace(self, design=design), others


def outcome_arrays(experiments: Sequence[Experiment], goals: Goals) -> tuple[Floats, Floats, Ints]:
    """Return the `y`, `sd` and `censored` of a `History`, each (experiments, goals)."""
    names, shape = goals.names, (len(experiments), len(goals))
    y = [each.outcomes.get(name, np.nan) for each in experiments for name in names]
    sd = [each.sd.get(name, np.nan) for each in experiments for name in names]
    sides = [side(each.censored.get(name)) for each in experiments for name in names]
    return np.reshape(y, shape), np.reshape(sd, shape), np.array(sides, np.int64).reshape(shape)


@dataclass(frozen=True)
class Event:
    """Experiments as they stood after one call on the study."""

    experiments: tuple[Experiment, ...]
    asked: int = 0
    """If the method proposed them, how many it was asked for."""
    fixed: Design = field(default_factory=dict)
    """The values that it was held to."""
    allowance: float | None = None
    """The most that they were allowed to cost, where fidelities differ in cost."""
    expected: Design = field(default_factory=dict)
    """The contexts that it was given in place of the last recorded ones."""


class Log:
    def __init__(self) -> None:
        self.events: list[Event] = []
        self.experiments: dict[int, Experiment] = {}
        """Each as it stands now, by id."""
        self.told: list[Experiment] = []
        """The study's own that have a result or failed, in the order told."""
        self.lowest_id = 0
        self._first_free = 1

    def append(self, event: Event) -> None:
        self.events.append(event)
        for experiment in event.experiments:
            self.experiments[experiment.id] = experiment
            self.lowest_id = min(self.lowest_id, experiment.id)
            if experiment.is_told and experiment.source is None:
                self.told.append(experiment)
        while self._first_free in self.experiments:
            self._first_free += 1

    def free_ids(self, n: int) -> Iterator[int]:
        """Yield the lowest unused ids, so that a resumed study fills the gaps that it was left."""
        return islice((id for id in count(self._first_free) if id not in self.experiments), n)
