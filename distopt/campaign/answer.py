"""A campaign's table as the experiments of an answer."""

from collections.abc import Mapping, Sequence

import numpy as np

from distopt.campaign.record import Record
from distopt.history import History
from distopt.report.answer import Experiments
from distopt.space import Design


def sample_ids(record: Record) -> list[str]:
    """Return the user's name for each sample. A bare number gets its column's name before it."""
    return [f"{record.id_column} {id}" if id.isdecimal() else id for id in record.labels]


def table_experiments(
    record: Record, awaited: Sequence[Design], sources: Mapping[str, History]
) -> Experiments:
    """`awaited` are the designs that are being made, which need no offer of a repeat."""
    campaign, numbers = record.campaign, np.array(record.table.rows, np.int64)
    return Experiments(
        campaign.space,
        campaign.goals,
        record.designs,
        record.outcomes,
        record.sd,
        record.censored,
        "row",
        numbers,
        repeat=lambda row: f"have it made again with `suggest --repeat {numbers[row]}`",
        awaited=awaited,
        ids=sample_ids(record),
        sources=sources,
    )
