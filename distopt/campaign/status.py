"""Where a campaign stands: the best so far, the front, what is pending, and the model's record.

It is printed, and written as one HTML page that needs no other file and runs no script.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from distopt import __version__
from distopt.advice import Explanation
from distopt.campaign.answer import sample_ids, table_experiments
from distopt.campaign.file import Campaign
from distopt.campaign.pending import Ledger, Suggestion, fits
from distopt.campaign.record import Record, at_fidelity
from distopt.console import progress
from distopt.files import replacing
from distopt.report.analysis import Analysis
from distopt.report.answer_figures import draw_answer
from distopt.report.templates import page_environment
from distopt.space import Design
from distopt.words import describe, wish

LEADERS = 3
GENERATOR = "distopt campaign status"
SHOWN = 12
"""The most entries of one list shown in the terminal."""


class Awaited(NamedTuple):
    """A design whose result is to come. One that no longer fits the space has no explanation."""

    name: str
    note: str
    design: Design
    explanation: Explanation | None


@dataclass(frozen=True)
class Status:
    record: Record
    pending: list[Suggestion]
    misnamed: list[str]
    """A sentence for each pending suggestion whose id a row of another design has."""
    analysis: Analysis

    @classmethod
    def of(cls, campaign: Campaign) -> "Status":
        # The pending file is only ever replaced whole, so reading it needs no lock.
        ledger = Ledger.load(campaign.pending_file)
        record = Record.read(campaign.knowing(ledger.contexts(campaign)))
        pending = ledger.pending(record)
        awaited = [*record.select(record.waiting), *(each.design for each in pending)]
        sources = record.study().history.sources if record.cheaper or campaign.sources else {}
        analysis = Analysis(table_experiments(record, awaited, sources), campaign.settings.seed)
        return cls(record, pending, list(ledger.misnamed(record)), analysis)

    @property
    def campaign(self) -> Campaign:
        return self.record.campaign

    @cached_property
    def waiting(self) -> list[Awaited]:
        """Everything that awaits a result, as the present model sees it."""
        entries = [
            (each.id, self._note(each), each.design, each.fidelity, fits(each, self.campaign))
            for each in self.pending
        ]
        for part in self.record.parts:
            ids = sample_ids(part)
            for i in np.flatnonzero(part.waiting):
                label, number = ids[i], part.table.rows[i]
                name = f"{label} (row {number})" if label else f"Row {number}"
                note = "in the table, no result yet"
                entries.append((name, note, part.designs[i], part.fidelity, True))
        x = self.campaign.space.encode([design for _, _, design, _, fit in entries if fit])
        explanations = iter(self.analysis.subset.adviser.explain(x))
        return [
            Awaited(name, note, at_fidelity(design, fidelity), next(explanations) if fit else None)
            for name, note, design, fidelity, fit in entries
        ]

    def _note(self, suggestion: Suggestion) -> str:
        if not fits(suggestion, self.campaign):
            return "made before the variables changed"
        if not suggestion.written:
            return "interrupted; `suggest` hands it out if its file is missing"
        repeat = "a repeat, " if suggestion.repeats else ""
        return f"{repeat}{suggestion.made}, {suggestion.file}"

    def lines(self) -> list[str]:
        """Return the status as the terminal shows it."""
        with progress("Modelling the results"):
            return list(self._lines())

    def _lines(self) -> Iterator[str]:
        campaign = self.campaign
        yield self.record.summary()
        yield f"Goals: {'; '.join(map(wish, campaign.goals))}"
        yield ""
        yield from replace(self.analysis.answer, leaders=LEADERS, along_front=SHOWN).lines()
        yield from self.analysis.prospects
        waiting = self.waiting
        yield f"\nPending: {len(waiting) or 'nothing'}"
        for name, note, design, explanation in waiting[:SHOWN]:
            yield f"  {name} ({note}): {describe(design, campaign.space)}"
            if explanation and explanation.chance is not None:
                yield f"    {explanation}"
        if len(waiting) > SHOWN:
            yield f"  and {len(waiting) - SHOWN} more, on the page"
        yield from self.misnamed
        yield ""
        yield from self.analysis.lines()
        yield from self.analysis.sources


def page_path(campaign: Campaign, out: Path | None, *, overwrite: bool) -> Path:
    """Return where the page goes. It may replace an earlier status page, but nothing else."""
    path = out or campaign.path.with_name(f"{campaign.path.stem}-status.html")
    if path.is_file():
        with path.open("rb") as file:
            overwrite |= f'content="{GENERATOR}"'.encode() in file.read(500)
    campaign.check_output(path, overwrite=overwrite)
    return path


def write_page(status: Status, path: Path) -> None:
    template = page_environment(__package__).get_template("status.html")
    with progress("Drawing the figures"):
        figures = draw_answer(status.analysis)
    text = template.render(
        status=status,
        campaign=status.campaign,
        figures=figures,
        generator=GENERATOR,
        version=__version__,
    )
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")
