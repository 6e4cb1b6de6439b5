"""The user's table as a campaign's history."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from distopt.arrays import Bools, Floats, Ints
from distopt.campaign.file import Campaign
from distopt.errors import InputError
from distopt.problems.designs import read_designs
from distopt.space import Design, Range
from distopt.standings import Standings
from distopt.study import Study
from distopt.tables import Table, listing
from distopt.words import count

ID_COLUMN = "suggestion"
"""The column, optional in the user's table, that names the suggestion a row answers."""


@dataclass(frozen=True)
class Record:
    """One entry for each row of the table that says anything about the campaign's columns."""

    campaign: Campaign
    table: Table
    designs: list[Design]
    outcomes: Floats
    """(rows, goals), with NaN where a goal was not measured."""
    failed: Bools
    """Rows with no result that say "failed"."""

    @classmethod
    def read(cls, campaign: Campaign) -> "Record":
        return cls.of(campaign, _read(campaign))

    @classmethod
    def of(cls, campaign: Campaign, table: Table) -> "Record":
        _check_distinct(table, campaign.names)
        designs = read_designs(table, campaign.space.variables)
        outcomes = table.matrix(campaign.goals.names)
        failed = np.any([table.failed(name) for name in campaign.goals.names], axis=0)
        failed &= np.isnan(outcomes).all(1)
        return cls(campaign.knowing(designs), table, designs, outcomes, failed)

    @cached_property
    def x(self) -> Floats:
        return self.campaign.space.encode(self.designs)

    @cached_property
    def measured(self) -> Bools:
        """Rows with at least one result."""
        return np.logical_not(np.isnan(self.outcomes).all(axis=1))

    @property
    def waiting(self) -> Bools:
        """Rows whose results are still to come."""
        return ~self.measured & ~self.failed

    @cached_property
    def groups(self) -> Ints:
        """A number for each row, shared by the replicates of a design."""
        return np.unique(self.x, axis=0, return_inverse=True)[1].astype(np.int64)

    @cached_property
    def ids(self) -> list[str]:
        """The suggestion that each row names, or ``""``."""
        if ID_COLUMN not in self.table:
            return [""] * len(self.table)
        return [text.upper() for text in self.table.texts(ID_COLUMN)]

    @cached_property
    def standings(self) -> Standings:
        """The measured designs, whose `rows` index this record's."""
        campaign = self.campaign
        return Standings.of(campaign.goals, campaign.space.variables, self.designs, self.outcomes)

    def design_in(self, number: int) -> Design:
        """Return the design of a row, numbered as the spreadsheet shows it."""
        if number not in self.table.rows:
            raise InputError(
                f"{self.table.where} has no sample in row {number}. Give the number that the "
                "spreadsheet shows beside the row."
            )
        return self.designs[self.table.rows.index(number)]

    def rows_of(self, design: Design) -> list[int]:
        """Return the rows that have this very design."""
        same = np.isclose(self.x, self.campaign.space.encode([design]), rtol=1e-12, atol=0)
        return np.flatnonzero(same.all(1)).tolist()

    def select(self, rows: Bools) -> list[Design]:
        return [self.designs[i] for i in np.flatnonzero(rows)]

    def study(self, method: str | None = None, rows: Bools | None = None) -> Study:
        """Return a study that has been told every result and failure, or those among `rows`."""
        study = self.campaign.new_study(method)
        told = ~self.waiting if rows is None else rows & ~self.waiting
        if told.any():
            names = self.campaign.goals.names
            values = [dict(zip(names, row, strict=True)) for row in self.outcomes[told].tolist()]
            study.tell(self.select(told), values)
        return study

    def summary(self) -> str:
        """Say in a line what the table holds, and in a line each what was left out of it."""
        table = self.table
        unused = [repr(name) for name in table.unused() if name.casefold() != ID_COLUMN]
        lines = [*table.notes, *([f"Columns not used: {listing(unused)}."] if unused else [])]
        return "\n".join([self.counts(), *(f"  {line}" for line in lines), *self.campaign.notes])

    def counts(self) -> str:
        """Say in one line how many rows there are, of each kind."""
        name = "No table" if self.campaign.table is None else self.table.where
        if not self.designs:
            return f"{name}: no samples yet."
        x, skipped = self.x.copy(), np.zeros(len(self.x), bool)
        space = self.campaign.space
        for variable in space.variables:  # Below a range, 0 means that its step was skipped.
            if isinstance(variable, Range) and variable.low > 0:
                values = x[:, space.names.index(variable.name)]
                skipped |= values == 0
                values[values == 0] = variable.low
        partly = self.measured & np.isnan(self.outcomes).any(1)
        kinds = {
            "repeating an earlier design": len(self.designs) - self.groups.max() - 1,
            "with 0 for a skipped step": skipped.sum(),
            **{cause: rows.sum() for cause, rows in space.breaches(x).items()},
            "with only some results": partly.sum(),
            "failed": self.failed.sum(),
            "still without a result": self.waiting.sum(),
        }
        notes = "; ".join(f"{number:,} {kind}" for kind, number in kinds.items() if number)
        return f"{name}: {count(len(self.designs), 'row')}, all used" + (
            f" ({notes})." if notes else "."
        )


def _read(campaign: Campaign) -> Table:
    path, settings = campaign.table, campaign.settings
    if path is None:
        return Table.empty(Path(), campaign.names)
    if not path.exists():
        raise InputError(
            f"{campaign.path}: the table {path} does not exist. Correct the path, which is "
            "relative to the campaign file. To start with no data, leave `table` out, or "
            "save a table that holds only the column names."
        )
    return settings.read(path, settings, results=True)


def _check_distinct(table: Table, names: list[str]) -> None:
    """Refuse two names, such as Co and CO, that find the same column."""
    seen: dict[str, str] = {}
    for name in names:
        other = seen.setdefault(table.find(name), name)
        if other != name:
            raise InputError(
                f"{table.where} has one column, {table.find(name)!r}, for both {other!r} and "
                f"{name!r}. Add the missing one."
            )
