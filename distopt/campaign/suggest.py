"""The next batch.

Suggestions enter the pending file before their own file is written, and are marked as written
afterwards. Those that a crash left unmarked lead the next batch, so none is lost or made twice.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from distopt.campaign.answer import table_experiments
from distopt.campaign.file import Campaign, relative
from distopt.campaign.forecast import Forecast, can_predict, forecast
from distopt.campaign.pending import Ledger, Suggestion, fits, locked
from distopt.campaign.record import ID_COLUMN, Record
from distopt.errors import InputError, SpaceExhausted
from distopt.report.answer import Answer
from distopt.space import Design
from distopt.study import Study
from distopt.tables import WORKBOOKS, check_format, read_table, write_table
from distopt.words import count, describe

SHOWN = 12
"""The most suggestions listed in the terminal."""


def suggest(
    path: Path,
    n: int,
    out: Path | None = None,
    *,
    method: str | None = None,
    repeat: Sequence[int] = (),
    overwrite: bool = False,
    say: Callable[[str], None] = print,
) -> None:
    """Write up to `n` suggestions to `out`, and keep them as pending.

    They are new designs, but for those of the table's rows in `repeat`, which come first.
    """
    if len(repeat) > n:
        raise InputError(f"{len(repeat)} repeats do not fit in a batch of {n}. Raise -n.")
    campaign = Campaign.load(path)
    with locked(campaign, say) as ledger:
        ledger = ledger.having(_delivered(ledger, campaign), written=True)
        out = out or _default_name(campaign, ledger.next_batch)
        check_format(out)
        campaign.check_output(out, overwrite=overwrite)
        record = Record.read(campaign)
        campaign = record.campaign
        for line in (record.summary(), *ledger.misnamed(record)):
            say(line)

        pending = [each for each in ledger.pending(record) if fits(each, campaign)]
        study = record.study(method)
        again = [record.design_in(number) for number in repeat]
        awaited = [*record.select(record.waiting), *(each.design for each in pending), *again]
        study.reserve(awaited)
        owed = [each for each in pending if not each.written and _feasible(each, campaign)]
        owed = owed[: n - len(again)]
        designs = _ask(study, n - len(again) - len(owed), ledger)
        batch = owed + ledger.extended(again + designs, record)
        if not batch:
            raise SpaceExhausted(
                f"{path}: every design that it allows is in the table or has been suggested. "
                "Widen a range, use a finer step, or add candidates."
            )
        expected = forecast(record, study, [each.design for each in batch])

        doubts = _doubts(record, study, awaited)
        marks = [_repeated(each, record) for each in batch]

        home = campaign.pending_file
        filed = {"file": relative(out, home.parent), "batch": ledger.next_batch}
        ledger.having(batch, **filed).save(home)
        _write(out, batch, marks, expected, record)
        ledger.having(batch, **filed, written=True).save(home)

    for line in doubts:
        say(line)
    for each, mark, line in zip(batch[:SHOWN], marks, expected.lines, strict=False):
        name = f"{each.id}, a repeat of {mark}" if mark else each.id
        say(f"{name}: {describe(each.design, campaign.space)}")
        if line:
            say(f"    {line}")
    if designs and study.diagnostics.method == "initial":
        say(
            f"These are first designs, chosen without a model. One takes over at {study.initial} "
            "designs, once every goal has two results."
        )
    if study.diagnostics.fallback:
        say(f"Fallback: {study.diagnostics.fallback}.")
    if len(batch) < n:
        say(f"Only {count(len(batch), 'design')} remained.")
    earlier = len(pending) - len(owed)
    say(
        f"Wrote {count(len(batch), 'suggestion')} to {out}."
        + (f" Still pending from before: {earlier}." if earlier else "")
    )


def _doubts(record: Record, study: Study, awaited: list[Design]) -> list[str]:
    """Name the suspect rows, and offer a repeat of each that leads, unless one is awaited."""
    if not can_predict(record):
        return []
    told = np.flatnonzero(~record.waiting)
    suspects = [replace(each, row=int(told[each.row])) for each in study.forecaster.suspects()]
    return list(Answer(table_experiments(record, awaited), suspects).doubts())


def _write(
    out: Path, batch: list[Suggestion], marks: list[str | None], expected: Forecast, record: Record
) -> None:
    campaign = record.campaign
    names = [ID_COLUMN, *campaign.names, *expected.names]
    # The goals' own columns are left empty, so that a row can be filled in and pasted.
    blanks = [None] * len(campaign.goals)
    rows = [
        [each.id, *(each.design[name] for name in campaign.space.names), *blanks, *more]
        for each, more in zip(batch, expected.rows, strict=True)
    ]
    if any(marks):
        names.append("repeat of")
        rows = [[*row, mark] for row, mark in zip(rows, marks, strict=True)]
    write_table(out, names, rows, record.table.dialect)


def _ask(study: Study, n: int, ledger: Ledger) -> list[Design]:
    """Ask for `n` designs, passing over any that was once suggested and then let go."""
    before = {frozenset(each.design.items()) for each in ledger.suggestions}
    designs: list[Design] = []
    try:
        while len(designs) < n:
            designs += [
                d for d in study.ask(n - len(designs)) if frozenset(d.items()) not in before
            ]
    except SpaceExhausted:
        pass
    return designs


def _feasible(suggestion: Suggestion, campaign: Campaign) -> bool:
    space = campaign.space
    return bool(suggestion.repeats or space.contains(space.encode([suggestion.design]))[0])


def _repeated(suggestion: Suggestion, record: Record) -> str | None:
    """Name the row that a suggestion repeats, if any."""
    rows = record.rows_of(suggestion.design) if suggestion.repeats else []
    return f"row {record.table.rows[rows[0]]}" if rows else None


def _delivered(ledger: Ledger, campaign: Campaign) -> list[Suggestion]:
    """Return the unmarked suggestions whose file was completed just before a crash."""
    unmarked = [each for each in ledger.suggestions if not each.written]
    found = {}
    for name in {each.file for each in unmarked}:
        try:
            found[name] = read_table(campaign.pending_file.parent / name).texts(ID_COLUMN)
        except InputError:
            found[name] = []
    return [each for each in unmarked if each.id in found[each.file]]


def _default_name(campaign: Campaign, batch: int) -> Path:
    """Name the batch after the campaign, in the format of its table."""
    own = campaign.table.suffix.lower() if campaign.table else ".csv"
    ending = ".xlsx" if own in WORKBOOKS else ".tsv" if own == ".tsv" else ".csv"
    return campaign.path.with_name(f"{campaign.path.stem}-batch-{batch}{ending}")
