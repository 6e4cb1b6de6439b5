"""The user's table as a campaign's history."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from distopt.arrays import Bools, Floats, Ints
from distopt.campaign.file import Campaign
from distopt.errors import InputError
from distopt.problems.designs import read_designs
from distopt.space import Design
from distopt.study import Study
from distopt.tables import Table, read_table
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
        table = _read(campaign).holding(campaign.names)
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

    @property
    def ids(self) -> list[str]:
        """The suggestion that each row names, or ``""``."""
        if ID_COLUMN not in self.table:
            return [""] * len(self.table)
        return [text.upper() for text in self.table.texts(ID_COLUMN)]

    def replicates(self) -> tuple[list[list[int]], Floats]:
        """Return the rows of each measured design, and their mean outcomes: (designs, goals)."""
        members: dict[int, list[int]] = {}
        for row in np.flatnonzero(self.measured).tolist():
            members.setdefault(self.groups[row], []).append(row)
        sums, counts = np.zeros((2, *self.outcomes.shape))
        np.add.at(sums, self.groups, np.nan_to_num(self.outcomes))
        np.add.at(counts, self.groups, np.isfinite(self.outcomes))
        means = sums / np.where(counts > 0, counts, np.nan)
        return list(members.values()), means[list(members)]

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
        """Say in one line what the table holds."""
        name = "No table" if self.campaign.table is None else self.table.where
        if not self.designs:
            return f"{name}: no samples yet."
        partly = self.measured & np.isnan(self.outcomes).any(1)
        kinds = {
            "repeating an earlier design": len(self.designs) - self.groups.max() - 1,
            "outside today's ranges, steps or constraints": np.sum(
                ~self.campaign.space.contains(self.x)
            ),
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
        return Table(Path(), None, campaign.names, [], [[] for _ in campaign.names])
    if not path.exists():
        raise InputError(
            f"{campaign.path}: the table {path} does not exist. Correct the path, which is "
            "relative to the campaign file. To start with no data, leave `table` out, or "
            "save a table that holds only the column names."
        )
    return read_table(path, settings.sheet, settings.columns, expect=campaign.names)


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
