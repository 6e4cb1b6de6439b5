"""The next batch.

Suggestions enter the pending file before their own file is written, and are marked as written
afterwards. Those that a crash left unmarked lead the next batch, so none is lost or made twice.
"""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from distopt.campaign.file import Campaign, relative
from distopt.campaign.flags import read_fixed
from distopt.campaign.forecast import Forecast, forecast, remarks
from distopt.campaign.pending import Ledger, Suggestion, fits, locked
from distopt.campaign.record import ID_COLUMN, Record, at_fidelity
from distopt.console import progress
from distopt.errors import InputError, SpaceExhausted
from distopt.space import Design, Space
from distopt.study import Study
from distopt.tables import WORKBOOKS, check_format, read_table, write_table
from distopt.words import count, describe, show

SHOWN = 12
"""The most suggestions listed in the terminal."""


def suggest(
    path: Path,
    n: int,
    out: Path | None = None,
    *,
    method: str | None = None,
    repeat: Sequence[str] = (),
    fix: Sequence[str] = (),
    overwrite: bool = False,
    say: Callable[[str], None] = print,
) -> None:
    """Write the next batch, and keep it as pending.

    Args:
        path: The campaign file.
        n: The size of the batch. It is smaller only if fewer designs are left.
        out: The file to write. By default it is named after the campaign.
        method: In place of the campaign's.
        repeat: Samples to make again, by row number or by their own id. They come first.
        fix: Values that every new design must have, each as `NAME=VALUE`.
        overwrite: Whether `out` may be replaced.
        say: Is given each line of the account.
    """
    if len(repeat) > n:
        raise InputError(f"{len(repeat)} repeats do not fit in a batch of {n}. Raise -n.")
    campaign = Campaign.load(path)
    given = read_fixed(fix, campaign.space, list(campaign.fidelities.costs))
    with locked(campaign, say) as ledger, progress("Choosing the designs") as update:
        ledger = ledger.having(_delivered(ledger, campaign), written=True)
        out = out or _default_name(campaign, ledger.next_batch)
        check_format(out)
        campaign.check_output(out, overwrite=overwrite)
        record = Record.read(campaign.knowing([given, *ledger.contexts(campaign)]))
        campaign, space = record.campaign, record.campaign.space
        for line in (record.summary(), *ledger.misnamed(record)):
            say(line)

        fixed = record.context | given
        again = [_again(record, sample, fixed) for sample in repeat]
        _share(fixed, again, space)
        pending = [each for each in ledger.pending(record) if fits(each, campaign)]
        owed: list[Suggestion] = []
        for each in pending:
            if len(again) + len(owed) < n and _is_owed(each, space, fixed):
                owed.append(each)
                _share(fixed, [each.design], space)

        study = record.study(method)
        waiting = [at_fidelity(d, p.fidelity) for p in record.parts for d in p.select(p.waiting)]
        # What is pending will be made from today on, whatever context it was suggested for.
        unmade = [_today(each.asked(campaign), fixed, space) for each in pending]
        study.reserve([*waiting, *unmade, *again])
        before = [
            _today(each.asked(campaign), fixed if each.withdrawn else {}, space)
            for each in ledger.suggestions
        ]
        assumed = {name: fixed.pop(name) for name in record.context if name not in given}
        designs = _ask(study, n - len(again) - len(owed), fixed, assumed, before)
        batch = owed + ledger.extended(again + designs, record)
        if not batch:
            raise SpaceExhausted(
                f"{path}: every design that it allows is in the table or has been suggested. "
                + ("Fix fewer values, widen" if given else "Widen")
                + " a range, use a finer step, or add candidates."
            )
        update(description="Predicting their results")
        expected = forecast(record, study, [each.design for each in batch])
        awaited = [*record.select(record.waiting), *(each.design for each in (*pending, *batch))]
        notes = remarks(record, study, awaited)
        marks = [_repeated(each, record) for each in batch]

        home = campaign.pending_file
        filed = {"file": relative(out, home.parent), "batch": ledger.next_batch}
        ledger.having(batch, **filed).save(home)
        _write(out, batch, marks, expected, record)
        ledger.having(batch, **filed, written=True).save(home)

    for line in (*_listed(batch, marks, expected, space), *notes):
        say(line)
    for name in space.context:
        if name not in given and (value := batch[-1].design[name]) is not None:
            origin = "as last recorded" if name in record.context else "as no row records it"
            say(f'This assumes {name} = {show(value)}, {origin}. If not, add --fix "{name}=VALUE".')
    if designs and study.diagnostics.method == "initial":
        say(
            f"These are first designs, chosen without a model. One takes over at {study.initial} "
            "designs, once every goal has two results."
        )
    if study.diagnostics.fallback:
        say(f"Fallback: {study.diagnostics.fallback}.")
    if len(batch) < n:
        alike = " with these values" if given or space.shared else ""
        say(f"Only {count(len(batch), 'design')} remained{alike}.")
    earlier = len(pending) - len(owed)
    say(
        f"Wrote {count(len(batch), 'suggestion')} to {out}."
        + (f" Still pending from before: {earlier}." if earlier else "")
    )


def _again(record: Record, sample: str, fixed: Design) -> Design:
    """Return a sample's design, in today's context."""
    part, row = record.find(sample)
    space = record.campaign.space
    (design,) = space.plain([part.designs[row]])
    return at_fidelity(_today(design, fixed, space), part.fidelity)


def _today(design: Design, fixed: Design, space: Space) -> Design:
    """Return a design with the contexts that are `fixed`, where it has them."""
    return design | {n: fixed[n] for n in space.context if n in fixed and design.get(n) is not None}


def _share(fixed: Design, designs: Sequence[Design], space: Space) -> None:
    """Fix each shared variable at the value that these designs of the batch have."""
    for design in designs:
        for name in space.shared:
            if (value := design[name]) is not None and fixed.setdefault(name, value) != value:
                raise InputError(
                    f"{name!r} is shared, so one batch cannot have both {show(fixed[name])} and "
                    f"{show(value)}. Make that repeat in a batch of its own."
                )


def _is_owed(suggestion: Suggestion, space: Space, fixed: Design) -> bool:
    """Say whether a suggestion was never handed out, and can be in this batch."""
    if suggestion.written:
        return False
    design = at_fidelity(suggestion.design, suggestion.fidelity)
    agrees = all(design.get(name) in (None, value) for name, value in fixed.items())
    return agrees and bool(
        suggestion.repeats or space.contains(space.encode([suggestion.design]))[0]
    )


def _ask(
    study: Study, n: int, fixed: Design, assumed: Design, before: Sequence[Design]
) -> list[Design]:
    """Ask for `n` designs, passing over any that was suggested `before`."""
    used = {frozenset(design.items()) for design in before}
    designs: list[Design] = []
    try:
        while len(designs) < n:
            asked = [each.design for each in study.start(n - len(designs), fixed, expected=assumed)]
            designs += [design for design in asked if frozenset(design.items()) not in used]
            _share(fixed, designs, study.space)
    except SpaceExhausted:
        pass
    return designs


def _listed(
    batch: list[Suggestion], marks: list[str | None], expected: Forecast, space: Space
) -> Iterator[str]:
    for each, mark, line in zip(batch[:SHOWN], marks, expected.lines, strict=False):
        name = f"{each.id}, a repeat of {mark}" if mark else each.id
        yield f"{name}: {describe(at_fidelity(each.design, each.fidelity), space)}"
        if line:
            yield f"    {line}"


def _write(
    out: Path, batch: list[Suggestion], marks: list[str | None], expected: Forecast, record: Record
) -> None:
    campaign = record.campaign
    own = list(dict.fromkeys([*campaign.names, *campaign.more_columns]))
    # The goals' columns are left empty, so that a row can be filled in and pasted. It has the
    # values by which `where` will pick it.
    where = {n: v for n, v in (campaign.settings.where or {}).items() if not isinstance(v, list)}
    cells = (where | at_fidelity(each.design, each.fidelity) for each in batch)
    names = [ID_COLUMN, *own, *expected.names]
    rows = [
        [each.id, *map(values.get, own), *more]
        for each, values, more in zip(batch, cells, expected.rows, strict=True)
    ]
    if any(marks):
        names.append("repeat of")
        rows = [[*row, mark] for row, mark in zip(rows, marks, strict=True)]
    write_table(out, names, rows, record.table.dialect)


def _repeated(suggestion: Suggestion, record: Record) -> str | None:
    """Name the sample that a suggestion repeats, if any."""
    part = suggestion.part_of(record)
    for row in part.rows_of(suggestion.design)[:1] if suggestion.repeats else ():
        place = f"row {part.table.rows[row]}"
        return f"{part.labels[row]} ({place})" if part.labels[row] else place
    return None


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
