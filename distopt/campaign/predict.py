"""Scoring the user's own candidates."""

from collections.abc import Callable
from pathlib import Path

from distopt.advice import FEWEST_RESULTS
from distopt.campaign.file import Campaign
from distopt.campaign.forecast import can_predict, forecast
from distopt.campaign.record import Record
from distopt.console import progress
from distopt.errors import InputError
from distopt.problems.designs import read_designs
from distopt.problems.table_keys import TableKeys
from distopt.tables import check_format, write_table
from distopt.words import count, describe

SHOWN = 20


def predict(
    path: Path,
    candidates: Path,
    out: Path | None = None,
    *,
    keys: TableKeys | None = None,
    overwrite: bool = False,
    say: Callable[[str], None] = print,
) -> None:
    """Show the predictions for a table's rows; with `out`, write the table with them added."""
    campaign = Campaign.load(path)
    space = campaign.space
    table = campaign.settings.read(candidates, keys or TableKeys(), results=False)
    if out is not None:
        check_format(out)
        if out.exists() and out.samefile(candidates):
            raise InputError(f"{out} holds the candidates. Choose another --out.")
        campaign.check_output(out, overwrite=overwrite)
    if not len(table):
        raise InputError(f"{table.where} has no candidates. Add a row for each.")
    record = Record.read(campaign)
    designs = read_designs(table.with_defaults(record.context), space.variables)
    if (wider := record.campaign.knowing(designs)).space != record.campaign.space:
        record = Record.read(wider)
    say(record.summary())
    for note in table.notes:
        say(f"{table.where}: {note}")
    if not can_predict(record):
        real = f" at the fidelity {record.fidelity!r}" if record.fidelity else ""
        raise InputError(
            f"{path}: predictions need {FEWEST_RESULTS} results of every goal{real}. Add rows."
        )
    with progress("Predicting"):
        expected = forecast(record, record.study(), designs)

    shown = len(designs) if out is None else SHOWN
    for row, design, line in zip(table.rows[:shown], designs, expected.lines, strict=False):
        say(f"Row {row}: {describe(design, space)}")
        say(f"    {line}")
    if out is not None:
        # Earlier predictions, as in a file of suggestions, give way to the new ones.
        own = [(name, cells) for name, cells in table.items() if name not in expected.names]
        write_table(
            out,
            [name for name, _ in own] + expected.names,
            [[values[i] for _, values in own] + more for i, more in enumerate(expected.rows)],
            table.dialect,
        )
        say(f"Wrote {count(len(designs), 'prediction')} to {out}.")
