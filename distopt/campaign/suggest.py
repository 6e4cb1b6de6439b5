"""The next batch.

Suggestions enter the pending file before their own file is written, and are marked as written
afterwards. Those that a crash left unmarked lead the next batch, so none is lost or made twice.
"""

from collections.abc import Callable
from pathlib import Path

from distopt.campaign.file import Campaign, relative
from distopt.campaign.forecast import forecast
from distopt.campaign.pending import Ledger, Suggestion, fits, locked
from distopt.campaign.record import ID_COLUMN, Record
from distopt.errors import InputError, SpaceExhausted
from distopt.space import Design
from distopt.study import Study
from distopt.tables import check_format, read_table, write_table
from distopt.words import count, describe

SHOWN = 12
"""The most suggestions listed in the terminal."""


def suggest(
    path: Path,
    n: int,
    out: Path | None = None,
    *,
    method: str | None = None,
    overwrite: bool = False,
    say: Callable[[str], None] = print,
) -> None:
    """Write up to `n` new suggestions to `out`, and keep them as pending."""
    campaign = Campaign.load(path)
    with locked(campaign, say) as ledger:
        ledger = ledger.having(_delivered(ledger, campaign), written=True)
        out = out or _default_name(campaign, ledger.next_batch)
        check_format(out)
        campaign.check_output(out, overwrite=overwrite)
        record = Record.read(campaign)
        campaign = record.campaign
        say(record.summary())

        pending = [each for each in ledger.pending(record) if fits(each, campaign)]
        study = record.study(method)
        study.reserve(record.select(record.waiting) + [each.design for each in pending])
        owed = [each for each in pending if not each.written and _feasible(each, campaign)][:n]
        designs = _ask(study, n - len(owed), ledger)
        batch = owed + ledger.extended(designs, record)
        if not batch:
            raise SpaceExhausted(
                f"{path}: every design that it allows is in the table or has been suggested. "
                "Widen a range, use a finer step, or add candidates."
            )
        expected = forecast(record, study, [each.design for each in batch])

        home = campaign.pending_file
        filed = {"file": relative(out, home.parent), "batch": ledger.next_batch}
        ledger.having(batch, **filed).save(home)
        # The goals' own columns are left empty, so that a row can be filled in and pasted.
        blanks = [None] * len(campaign.goals)
        write_table(
            out,
            [ID_COLUMN, *campaign.names, *expected.names],
            [
                [each.id, *(each.design[name] for name in campaign.space.names), *blanks, *more]
                for each, more in zip(batch, expected.rows, strict=True)
            ],
        )
        ledger.having(batch, **filed, written=True).save(home)

    for each, line in zip(batch[:SHOWN], expected.lines, strict=False):
        say(f"{each.id}: {describe(each.design, campaign.space)}")
        if line:
            say(f"    {line}")
    if designs and study.diagnostics.method == "initial":
        say(
            f"These are spread at random. A model takes over at {campaign.settings.initial} "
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
    return bool(campaign.space.contains(campaign.space.encode([suggestion.design]))[0])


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
    text = campaign.table is None or campaign.table.suffix.lower() in (".csv", ".tsv", ".txt")
    name = f"{campaign.path.stem}-batch-{batch}{'.csv' if text else '.xlsx'}"
    return campaign.path.with_name(name)
