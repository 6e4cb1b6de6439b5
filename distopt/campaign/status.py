"""Where a campaign stands: the best so far, the front, what is pending, and the model's record."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from distopt.campaign.answer import table_experiments
from distopt.campaign.file import Campaign
from distopt.campaign.pending import Ledger, Suggestion, fits
from distopt.campaign.record import Record
from distopt.report.analysis import Analysis
from distopt.space import Design
from distopt.words import describe, wish

LEADERS = 3
SHOWN = 12
"""The most entries of one list shown in the terminal."""


@dataclass(frozen=True)
class Status:
    record: Record
    pending: list[Suggestion]
    misnamed: list[str]
    """A sentence for each pending suggestion whose id a row of another design has."""
    analysis: Analysis

    @classmethod
    def of(cls, campaign: Campaign) -> "Status":
        record = Record.read(campaign)
        # The pending file is only ever replaced whole, so reading it needs no lock.
        ledger = Ledger.load(campaign.pending_file)
        pending = ledger.pending(record)
        awaited = [*record.select(record.waiting), *(each.design for each in pending)]
        analysis = Analysis(table_experiments(record, awaited), campaign.settings.seed)
        return cls(record, pending, list(ledger.misnamed(record)), analysis)

    @property
    def campaign(self) -> Campaign:
        return self.record.campaign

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
        repeat = "a repeat, " if suggestion.repeats else ""
        return f"{repeat}{suggestion.made}, {suggestion.file}"

    def lines(self) -> Iterator[str]:
        """Yield the status as the terminal shows it."""
        campaign = self.campaign
        yield self.record.summary()
        yield f"Goals: {'; '.join(map(wish, campaign.goals))}"
        yield ""
        yield from replace(self.analysis.answer, leaders=LEADERS, along_front=SHOWN).lines()
        waiting = self.waiting
        yield f"\nPending: {len(waiting) or 'nothing'}"
        for name, note, design in waiting[:SHOWN]:
            yield f"  {name} ({note}): {describe(design, campaign.space)}"
        if len(waiting) > SHOWN:
            yield f"  and {len(waiting) - SHOWN} more, on the page"
        yield from self.misnamed
        yield ""
        yield from self.analysis.lines()
