"""Rows that the others contradict, and making a row's design again."""

from collections.abc import Iterator, Sequence

import numpy as np

from distopt.campaign.forecast import can_predict
from distopt.campaign.record import Record
from distopt.errors import InputError
from distopt.space import Design
from distopt.study import Study
from distopt.words import count, show

SHOWN = 8


def name_suspects(record: Record, study: Study, awaited: Sequence[Design]) -> Iterator[str]:
    """Name the suspect rows, and offer a repeat of each that leads, unless one is `awaited`.

    `study` has been told all of the record's results.
    """
    if not can_predict(record):
        return
    told, standings = np.flatnonzero(~record.waiting), record.standings
    leaders = standings.front if record.campaign.goals.pareto else standings.ranking[:1]
    leading = {row for k in leaders for row in standings.rows[k]}
    suspects = sorted(study.forecaster.suspects(), key=lambda each: told[each.row] not in leading)
    for each in suspects[:SHOWN]:
        row = told[each.row]
        number = record.table.rows[row]
        line = (
            f"Row {number} is suspect: {each.goal} = {show(each.measured)}, where the other "
            f"results suggest about {show(each.expected, 3)}."
        )
        if record.designs[row] in awaited:
            line += " A repeat of it is under way."
        elif row in leading:
            line += (
                " It would otherwise be the best: check it for a slip, or have it made again "
                f"with `suggest --repeat {number}`."
            )
        yield line
    if len(suspects) > SHOWN:
        yield f"So are {count(len(suspects) - SHOWN, 'more result')}."


def designs_to_repeat(record: Record, numbers: Sequence[int]) -> list[Design]:
    """Return the designs of these rows, numbered as the spreadsheet shows them."""
    rows = record.table.rows
    for number in (each for each in numbers if each not in rows):
        raise InputError(
            f"{record.table.where} has no sample in row {number}. Give --repeat the number that "
            "the spreadsheet shows beside the row."
        )
    return [record.designs[rows.index(number)] for number in numbers]
