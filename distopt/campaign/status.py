"""Where a campaign stands: the best so far, the front, what is pending, and the model's record."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from distopt.arrays import Floats
from distopt.campaign.file import Campaign
from distopt.campaign.pending import Ledger, Suggestion, fits
from distopt.campaign.record import Record
from distopt.campaign.trust import FOLDS, UNCHECKED, Trust, cross_validate
from distopt.space import Design
from distopt.words import count, describe, show, wish

LEADERS = 5
SHOWN = 12
"""The most entries of one list shown in the terminal."""


@dataclass(frozen=True)
class Sample:
    """A design, with the mean of its replicates."""

    rows: list[int]
    design: Design
    outcomes: Floats
    meets_limits: bool

    @property
    def label(self) -> str:
        listed = ", ".join(map(str, self.rows[:8])) + (", ..." if len(self.rows) > 8 else "")
        return f"Row {listed}" if len(self.rows) == 1 else f"Mean of rows {listed}"


@dataclass(frozen=True)
class Status:
    record: Record
    samples: list[Sample]
    best: list[Sample]
    front: list[Sample]
    """Empty unless the goals ask for a Pareto front."""
    pending: list[Suggestion]
    trust: list[Trust]

    @classmethod
    def of(cls, campaign: Campaign) -> "Status":
        record, goals = Record.read(campaign), campaign.goals
        # The pending file is only ever replaced whole, so reading it needs no lock.
        pending = Ledger.load(campaign.pending_file).pending(record)
        members, y = record.replicates()
        met = goals.shortfall(y) == 0
        samples = [
            Sample([record.table.rows[i] for i in rows], record.designs[rows[0]], y[k], met[k])
            for k, rows in enumerate(members)
        ]
        front = goals.front(y) if goals.pareto else np.empty(0, int)
        front = front[np.argsort(goals.losses(y)[front, :1].ravel(), kind="stable")]
        best = [samples[k] for k in goals.ranking(y)[:LEADERS]]
        return cls(
            record, samples, best, [samples[k] for k in front], pending, cross_validate(record)
        )

    @property
    def campaign(self) -> Campaign:
        return self.record.campaign

    @property
    def best_heading(self) -> str:
        goals = self.campaign.goals
        if self.best and not self.best[0].meets_limits:
            return "No sample meets every limit yet. The closest"
        if goals.pareto:
            return "Best so far, with the goals weighted equally"
        return "Best so far" + (", by figure of merit" if len(goals.objectives) > 1 else "")

    @property
    def waiting(self) -> list[tuple[str, str, Design]]:
        """A name, a note and the design of everything that awaits a result."""
        record = self.record
        suggestions = [(each.id, self._note(each), dict(each.design)) for each in self.pending]
        return suggestions + [
            (f"Row {record.table.rows[i]}", "in the table, no result yet", record.designs[i])
            for i in np.flatnonzero(record.waiting)
        ]

    def _note(self, suggestion: Suggestion) -> str:
        if not fits(suggestion, self.campaign):
            return "made before the variables changed"
        if not suggestion.written:
            return "interrupted; `suggest` hands it out if its file is missing"
        return f"{suggestion.made}, {suggestion.file}"

    def lines(self) -> Iterator[str]:
        """Yield the status as the terminal shows it."""
        campaign = self.campaign
        yield self.record.summary()
        yield f"Goals: {'; '.join(map(wish, campaign.goals))}"
        if self.best:
            yield f"\n{self.best_heading}:"
            yield from self._samples(self.best[:3])
        if self.front:
            yield f"\nPareto front, {count(len(self.front), 'design')}:"
            yield from self._samples(self.front[:SHOWN])
            if len(self.front) > SHOWN:
                yield f"  and {len(self.front) - SHOWN} more, on the page"
        waiting = self.waiting
        yield f"\nPending: {len(waiting) or 'nothing'}"
        for name, note, design in waiting[:SHOWN]:
            yield f"  {name} ({note}): {describe(design, campaign.space)}"
        if len(waiting) > SHOWN:
            yield f"  and {len(waiting) - SHOWN} more, on the page"
        if not self.trust:
            yield f"\n{UNCHECKED}"
            return
        yield f"\nThe model, on rows that it was not shown ({FOLDS}-fold cross-validation):"
        for trust in self.trust:
            yield f"  {trust.goal}: {trust.figures}"
            yield f"    {trust.verdict}"
            leading = [f"{n} {s:.0%}" for n, s in list(trust.importance.items())[:5] if s >= 0.02]
            if leading:
                yield f"    What matters most: {', '.join(leading)}"

    def _samples(self, samples: list[Sample]) -> Iterator[str]:
        names = self.campaign.goals.names
        for sample in samples:
            results = zip(names, sample.outcomes.tolist(), strict=True)
            missed = "" if sample.meets_limits else " (does not meet the limits)"
            yield f"  {sample.label}: {', '.join(f'{n} = {show(v)}' for n, v in results)}{missed}"
            yield f"    {describe(sample.design, self.campaign.space)}"
