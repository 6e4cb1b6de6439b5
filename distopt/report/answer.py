"""The answer of a campaign or a job: its best designs, its front, and the results in doubt."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from distopt.arrays import Bools, Floats, Ints
from distopt.goals import Goals
from distopt.history import History
from distopt.report.text import BOUNDS, clipped, digits_to_separate, listed, thinned
from distopt.space import Design, Space
from distopt.standings import Standings
from distopt.words import count, describe, show

if TYPE_CHECKING:
    from distopt.surrogate.forecast import Suspect

_NAMED = 8
"""The most replicates, or suspects, that are named one by one."""
_EXTRAS, _EXTRA_CHARACTERS, _ID_CHARACTERS = 12, 60, 40
"""The most extra outputs that are shown, and the most characters of one and of an id."""


class Details(NamedTuple):
    """What an experiment gave beside its outcomes."""

    extras: Mapping[str, Any] = {}
    files: str | None = None

    def lines(self) -> Iterator[str]:
        if extras := list(self.extras.items()):
            shown = (f"{k} = {clipped(show(v), _EXTRA_CHARACTERS)}" for k, v in extras[:_EXTRAS])
            yield f"Also: {', '.join(shown)}{', …' if len(extras) > _EXTRAS else ''}"
        if self.files:
            yield f"Files: {self.files}"


@dataclass(frozen=True)
class Experiments:
    """What was tried and measured, a row an experiment. `y` is (rows, goals), NaN if unmeasured."""

    space: Space
    goals: Goals
    designs: Sequence[Design]
    y: Floats
    sd: Floats
    """The known error of each `y`, or NaN."""
    censored: Ints
    """-1 where the true value lies below `y`, 1 where above, and otherwise 0."""
    noun: str
    """What the user calls a row: "row" or "evaluation"."""
    numbers: Ints
    """Each row's number, as the user knows it; 0 for a result from earlier work."""
    origin: Callable[[int], str] = lambda _: ""
    """What else tells a row from others of the same number, such as its seed or source."""
    details: Callable[[int], Details] = lambda _: Details()
    digits: int = 6
    """The significant digits to which a design is shown."""
    repeat: Callable[[int], str] = lambda _: "repeat it before you rely on it"
    """Tells the user how to repeat a row."""
    awaited: Sequence[Design] = ()
    """The designs whose results are on their way."""
    spent: Floats | None = None
    """With fidelities, the cost of its trial up to and with each row."""
    ids: Sequence[str] = ()
    """Each row's name in the user's own id column, if there is one; empty where it has none."""
    sources: Mapping[str, History] = field(default_factory=dict)
    """Related results and cheaper fidelities, which inform the model and are never best."""

    @cached_property
    def standings(self) -> Standings:
        return Standings.of(self.goals, self.space.variables, self.designs, self.y, self.censored)

    @cached_property
    def measured(self) -> Bools:
        """The rows with at least one result."""
        return np.logical_not(np.isnan(self.y).all(1))

    def label(self, rows: Sequence[int]) -> str:
        """Name a row or a design's replicates: "Row 5", "Mean of rows 3, 4", "A-12 (row 5)"."""
        if self.ids and (
            ids := list(dict.fromkeys(self.ids[row] for row in rows if self.ids[row]))
        ):
            numbers = self._numbered(rows)
            named = ", ".join(clipped(each, _ID_CHARACTERS) for each in ids[:_NAMED])
            return f"{named} ({numbers[0].lower()}{numbers[1:]})"
        return self._numbered(rows)

    def tag(self, row: int) -> str:
        """Name a row in as few characters as a figure has room for."""
        if self.ids and self.ids[row]:
            return self.ids[row]
        return f"{self.noun} {self.numbers[row]}" if self.numbers[row] else self.origin(row)

    @cached_property
    def mean_sd(self) -> Floats:
        """The error of each of the standings' means, where that of every replicate is known."""
        errors = np.full(self.standings.y.shape, np.nan)
        if np.isfinite(self.sd).any():
            for error, rows in zip(errors, self.standings.rows, strict=True):
                measured = ~np.isnan(self.y[rows])
                total = np.hypot.reduce(np.where(measured, self.sd[rows], 0))
                np.divide(total, measured.sum(0), out=error, where=measured.any(0))
        return errors

    def _numbered(self, rows: Sequence[int]) -> str:
        numbered = [row for row in rows if self.numbers[row]]
        names = ", ".join(map(self._name, numbered[:_NAMED]))
        sources = ", ".join(dict.fromkeys(self.origin(r) for r in rows if not self.numbers[r]))
        if len(rows) == 1:
            return f"{self.noun.capitalize()} {names}" if names else f"Earlier result ({sources})"
        parts = [f"{self.noun}{'s' if len(numbered) > 1 else ''} {names}"] if names else []
        if len(numbered) > _NAMED:
            parts.append(f"{len(numbered) - _NAMED:,} more")
        if sources:
            parts.append(f"{count(len(rows) - len(numbered), 'earlier result')} ({sources})")
        return f"Mean of {listed(parts)}"

    def _name(self, row: int) -> str:
        origin = self.origin(row)
        return f"{self.numbers[row]} ({origin})" if origin else str(self.numbers[row])


@dataclass(frozen=True)
class Sample:
    """A design, with the mean of its replicates."""

    label: str
    design: Design
    outcomes: list[float]
    sd: list[float]
    censored: list[int]
    meets_limits: bool
    suspect: bool
    remarks: str
    """What a reader must know beside the outcomes, in brackets, or nothing."""
    details: list[str]
    """Lines on the extra outputs and the files of the first replicate that has either."""


@dataclass(frozen=True)
class Answer:
    """The standings in words. A suspect keeps its place, since it may be real, and is marked."""

    experiments: Experiments
    suspects: Sequence["Suspect"] = ()
    leaders: int = 5
    along_front: int = 100

    @cached_property
    def best(self) -> list[Sample]:
        return [self.sample(k) for k in self.experiments.standings.ranking[: self.leaders]]

    @cached_property
    def whole_front(self) -> Ints:
        """The distinct designs of the Pareto front, by the first objective, if one is asked for."""
        goals, standings = self.experiments.goals, self.experiments.standings
        if not goals.pareto:
            return np.arange(0)
        losses = goals.losses(standings.y[standings.front])
        return standings.front[np.argsort(losses[:, 0], kind="stable")]

    @cached_property
    def front(self) -> list[Sample]:
        """The front or, of a long one, `along_front` designs from one end to the other."""
        shown = thinned(len(self.whole_front), self.along_front)
        return [self.sample(k) for k in self.whole_front[shown]]

    @property
    def front_heading(self) -> str:
        size, shown = len(self.whole_front), len(self.front)
        some = f"; {shown} from end to end" if shown < size else ""
        return f"Pareto front, {count(size, 'design')}{some}"

    @cached_property
    def _suspect_rows(self) -> set[int]:
        return {suspect.row for suspect in self.suspects}

    def is_suspect(self, index: int) -> bool:
        """Tell whether a result of one of the standings' distinct designs is suspect."""
        return not self._suspect_rows.isdisjoint(self.experiments.standings.rows[index])

    def sample(self, index: int) -> Sample:
        """Return one of the standings' distinct designs."""
        experiments = self.experiments
        standings = experiments.standings
        rows = standings.rows[index]
        details = next(filter(any, map(experiments.details, rows)), Details())
        return Sample(
            experiments.label(rows),
            experiments.designs[rows[0]],
            standings.y[index].tolist(),
            experiments.mean_sd[index].tolist(),
            standings.censored[index].tolist(),
            bool(standings.meets_limits[index]),
            self.is_suspect(index),
            self._remarks(index),
            list(details.lines()),
        )

    def _remarks(self, index: int) -> str:
        goals, standings = self.experiments.goals, self.experiments.standings
        remarks = []
        if not standings.meets_limits[index]:
            results = zip(goals, standings.y[index], strict=True)
            missed = any(y < goal.limits[0] or y > goal.limits[1] for goal, y in results)
            remarks.append(f"{'does not' if missed else 'not known to'} meet the limits")
        if self.is_suspect(index):
            remarks.append("suspect")
        return f" ({'; '.join(remarks)})" if remarks else ""

    @property
    def heading(self) -> str:
        """The title of `best`, or why it is empty."""
        goals = self.experiments.goals
        if not self.best:
            if not self.experiments.measured.any():
                return "No design has a result yet"
            return "No best design yet: each one lacks an objective or has a retired level"
        if not self.best[0].meets_limits:
            return "No design meets every limit yet. The closest"
        if goals.pareto:
            return "Best so far, with the goals weighted equally"
        if not goals.objectives:
            return "Within the limits"
        return "Best so far" + (", by figure of merit" if len(goals.objectives) > 1 else "")

    @cached_property
    def digits(self) -> list[int]:
        """For each goal, enough significant digits to tell the leaders apart."""
        y = np.array([each.outcomes for each in (*self.best, *self.front)])
        columns = y.reshape(-1, len(self.experiments.goals)).T
        return [max(6, digits_to_separate(each[~np.isnan(each)].tolist())) for each in columns]

    def outcomes(self, sample: Sample) -> list[str]:
        """Word each outcome: "450", "450 ± 12" or "<0.1"."""
        parts = zip(sample.outcomes, sample.sd, sample.censored, self.digits, strict=True)
        return [
            BOUNDS[side]
            + show(value, digits)
            + (f" ± {show(sd, 3)}" if sd > 0 and not side else "")
            for value, sd, side, digits in parts
        ]

    def results(self, sample: Sample) -> str:
        results = zip(self.experiments.goals.names, self.outcomes(sample), strict=True)
        phrases = (
            f"{name} {value[0]} {value[1:]}" if value[0] in "<>" else f"{name} = {value}"
            for name, value in results
        )
        return ", ".join(phrases) + sample.remarks

    def doubts(self) -> Iterator[str]:
        """Name each suspect, and offer to repeat those that lead."""
        experiments = self.experiments
        standings = experiments.standings
        leaders = self.whole_front if len(self.whole_front) else standings.ranking[:1]
        leading = {row for k in leaders for row in standings.rows[k]}
        for each in sorted(self.suspects, key=lambda each: each.row not in leading)[:_NAMED]:
            digits = digits_to_separate([each.measured, each.expected]) - 1
            line = (
                f"{experiments.label([each.row])} is suspect: {each.goal} = {show(each.measured)}, "
                f"where the other results suggest about {show(each.expected, digits)}."
            )
            if experiments.designs[each.row] in experiments.awaited:
                line += " A repeat of it is under way."
            elif each.row in leading:
                place = "on the front" if len(self.whole_front) else "the best"
                line += f" If true, it is {place}: check it, or {experiments.repeat(each.row)}."
            yield line
        if len(self.suspects) > _NAMED:
            yield f"So are {count(len(self.suspects) - _NAMED, 'more result')}."

    def lines(self) -> Iterator[str]:
        """Yield the answer as the terminal shows it: the front if there is one, or the leaders."""
        shown = self.front or self.best
        yield f"{self.front_heading if self.front else self.heading}{':' if shown else '.'}"
        space, digits = self.experiments.space, self.experiments.digits
        for sample in shown:
            yield f"  {sample.label}: {self.results(sample)}"
            for line in (describe(sample.design, space, digits), *sample.details):
                yield f"    {line}"
        yield from self.doubts()
