"""The user's table as a campaign's history."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from distopt.arrays import Bools, Floats, Ints
from distopt.campaign.columns import names_samples
from distopt.campaign.file import Campaign
from distopt.errors import InputError
from distopt.fidelities import KEY as FIDELITY
from distopt.problems.designs import TableResults, column_of, read_designs, read_results
from distopt.space import Design, Mixture, Range
from distopt.standings import Standings
from distopt.study import Study
from distopt.tables import Table, is_blank, listing, match_level
from distopt.words import count

ID_COLUMN = "suggestion"
"""The column, optional in the user's table, that names the suggestion a row answers."""


@dataclass(frozen=True)
class Record:
    """One entry for each row of the table that says anything about the campaign's columns.

    With fidelities, it holds the rows at the real one, and a record of each cheaper one.
    """

    campaign: Campaign
    table: Table
    designs: list[Design]
    results: TableResults
    id_column: str | None = None
    """The column in which the user names the samples."""
    fidelity: str | None = None
    cheaper: Mapping[str, "Record"] = field(default_factory=dict)

    @classmethod
    def read(cls, campaign: Campaign) -> "Record":
        return cls.of(campaign, _read(campaign))

    @classmethod
    def of(cls, campaign: Campaign, table: Table) -> "Record":
        _check_distinct(table, campaign.names)
        designs = read_designs(table, campaign.space.variables)
        results = read_results(table, campaign.goals)
        whole = cls(campaign.knowing(designs), table, designs, results, _id_column(campaign, table))
        if (real := campaign.fidelities.real) is None:
            return whole
        fidelities = np.array(_fidelities(campaign, table), object)
        parts = {name: whole._at(name, fidelities == name) for name in campaign.fidelities.costs}
        return replace(parts.pop(real), cheaper=parts)

    def _at(self, fidelity: str, rows: Bools) -> "Record":
        table, designs, results = self.table.only(rows), self.select(rows), self.results.only(rows)
        return replace(self, table=table, designs=designs, results=results, fidelity=fidelity)

    @property
    def parts(self) -> list["Record"]:
        """The record of each fidelity, this one first."""
        return [self, *self.cheaper.values()]

    @property
    def outcomes(self) -> Floats:
        """(rows, goals), with NaN where a goal was not measured."""
        return self.results.y

    @property
    def sd(self) -> Floats:
        """The known error of each outcome, or NaN."""
        return self.results.sd

    @property
    def censored(self) -> Ints:
        """For each outcome, -1 if the true value lies below it, +1 if above, and else 0."""
        return self.results.censored

    @property
    def measured(self) -> Bools:
        """Rows with at least one result."""
        return self.results.measured

    @property
    def failed(self) -> Bools:
        """Rows with no result that say "failed"."""
        return self.results.failed

    @property
    def waiting(self) -> Bools:
        """Rows whose results are still to come."""
        return ~self.measured & ~self.failed

    @cached_property
    def x(self) -> Floats:
        return self.campaign.space.encode(self.designs)

    @cached_property
    def groups(self) -> Ints:
        """A number for each row, shared by the replicates of a design, whatever their context."""
        chosen = self.x[:, self.campaign.chosen]
        return np.unique(chosen, axis=0, return_inverse=True)[1].astype(np.int64)

    @cached_property
    def ids(self) -> list[str]:
        """The suggestion that each row names, or ``""``."""
        if ID_COLUMN not in self.table:
            return [""] * len(self.table)
        return [text.upper() for text in self.table.texts(ID_COLUMN)]

    @cached_property
    def labels(self) -> list[str]:
        """The user's own name for each row's sample, or ``""``."""
        return self.table.texts(self.id_column) if self.id_column else [""] * len(self.table)

    @cached_property
    def context(self) -> Design:
        """Each context's value in the last row that records it."""
        found = {}
        for name in self.campaign.space.context:
            recorded = [
                (number, design[name])
                for part in self.parts
                for number, design, text in zip(
                    part.table.rows, part.designs, part._texts(name), strict=True
                )
                if design[name] is not None and not is_blank(text)
            ]
            if recorded:
                found[name] = max(recorded)[1]
        return found

    @cached_property
    def standings(self) -> Standings:
        """The measured designs, whose `rows` index this record's."""
        goals, variables = self.campaign.goals, self.campaign.space.variables
        return Standings.of(goals, variables, self.designs, self.outcomes, self.censored)

    def find(self, sample: str) -> tuple["Record", int]:
        """Return the record and index of a sample, given by its row's number or by its own id."""
        for part in self.parts:
            if sample.isdecimal() and int(sample) in part.table.rows:
                return part, part.table.rows.index(int(sample))
        for part in self.parts:
            if not sample.isdecimal() and (label := match_level(sample, set(part.labels) - {""})):
                return part, part.labels.index(label)
        own = f", or its {self.id_column!r} if that is no number" if self.id_column else ""
        raise InputError(
            f"{self.table.where} has no sample {'in row ' * sample.isdecimal()}{sample}. Give the "
            f"number that the spreadsheet shows beside the row{own}."
        )

    def rows_of(self, design: Design) -> list[int]:
        """Return the rows that have this very design, in any context."""
        same = np.isclose(self.x, self.campaign.space.encode([design]), rtol=1e-12, atol=0)
        return np.flatnonzero(same[:, self.campaign.chosen].all(1)).tolist()

    def select(self, rows: Bools) -> list[Design]:
        return [self.designs[i] for i in np.flatnonzero(rows)]

    def study(self, method: str | None = None) -> Study:
        """Return a study that has been told the sources, and every result and failure."""
        study = self.campaign.new_study(method)
        for source in self.campaign.sources:
            study.tell(source.designs, source.results, source=source.name)
        for part in self.parts:
            if (told := ~part.waiting).any():
                designs = [at_fidelity(each, part.fidelity) for each in part.select(told)]
                study.tell(designs, part.results.told(told))
        return study

    def summary(self) -> str:
        """Say in a line what the table holds, and in a line each what was left out of it."""
        table, campaign = self.table, self.campaign
        used = [ID_COLUMN, self.id_column, *campaign.more_columns]
        known = {table.find(name) for name in used if name and name in table}
        unused = [repr(name) for name in table.unused() if name not in known]
        lines = [*self.notes(), *([f"Columns not used: {listing(unused)}."] if unused else [])]
        return "\n".join([self.counts(), *(f"  {line}" for line in lines), *campaign.notes])

    def notes(self) -> Iterator[str]:
        """Yield a sentence for each thing that was left out of the table, or assumed."""
        yield from (*self.table.notes, *self.results.notes)
        for name, part in self.cheaper.items():
            yield f"At fidelity {name!r}: {part._kinds()}"
        for variable in self.campaign.space.variables:
            if isinstance(variable, Mixture) or not (variable.when or variable.context):
                continue
            name, texts = variable.name, self._texts(variable.name)
            active = np.array([design[name] is not None for design in self.designs], bool)
            blank = np.array(list(map(is_blank, texts)), bool)
            if variable.context and (gaps := blank & active).any():
                value = self.designs[int(gaps.argmax())][name]
                yield f"An empty {name!r} is taken for {value!r}: {self.table.name_rows(gaps)}."
            skipped = np.array([text.casefold() in ("0", "0.0", "none") for text in texts], bool)
            if (ignored := ~active & ~blank & ~skipped).any():
                rows = self.table.name_rows(ignored)
                yield f"{name!r} is ignored where its `when` does not hold: {rows}."

    def counts(self) -> str:
        """Say in one line how many rows there are, of each kind."""
        name = "No table" if self.campaign.table is None else self.table.where
        real = f", at fidelity {self.fidelity!r}" if self.fidelity else ""
        return f"{name}{real}: {self._kinds()}"

    def _kinds(self) -> str:
        if not self.designs:
            return "no samples yet."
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
            "with a known error": np.isfinite(self.sd).any(1).sum(),
            "with a result that is only a bound": self.censored.any(1).sum(),
            "with only some results": partly.sum(),
            "failed": self.failed.sum(),
            "still without a result": self.waiting.sum(),
        }
        notes = "; ".join(f"{number:,} {kind}" for kind, number in kinds.items() if number)
        return f"{count(len(self.designs), 'row')}, all used" + (f" ({notes})." if notes else ".")

    def _texts(self, variable: str) -> list[str]:
        return self.table.texts(column_of(self.table, variable))


def at_fidelity(design: Design, fidelity: str | None) -> Design:
    """Return a design as a study takes it: with its fidelity, if there are any."""
    return design if fidelity is None else design | {FIDELITY: fidelity}


def _read(campaign: Campaign) -> Table:
    path, settings = campaign.table, campaign.settings
    if path is None:
        own_id = [settings.id] if settings.id else []
        return Table.empty(Path(), [*campaign.names, *campaign.more_columns, *own_id])
    if not path.exists():
        raise InputError(
            f"{campaign.path}: the table {path} does not exist. Correct the path, which is "
            "relative to the campaign file. To start with no data, leave `table` out, or "
            "save a table that holds only the column names."
        )
    return settings.read(path, settings, results=True)


def _fidelities(campaign: Campaign, table: Table) -> list[str]:
    """Return each row's fidelity. None is assumed, or a cheap result could become the best."""
    names = list(campaign.fidelities.costs)
    remedy = f"Say how each row was measured: {listing(map(repr, names))}."
    if FIDELITY not in table:
        raise InputError(f"{table.where} needs a column {FIDELITY!r}. {remedy}")
    texts = table.texts(FIDELITY)
    found = {}
    for text in dict.fromkeys(texts):
        if (name := match_level(text, names)) is None:
            fault = f"{text!r} is no fidelity" if text else "the cell is empty"
            raise InputError(f"{table.place(texts.index(text), FIDELITY)}: {fault}. {remedy}")
        found[text] = name
    return [found[text] for text in texts]


def _id_column(campaign: Campaign, table: Table) -> str | None:
    """Return the column that the campaign names, or else the first that holds ids."""
    if (given := campaign.settings.id) is not None:
        return table.find(given) if given else None
    unused = (name for name in table.unused() if table.names.count(name) == 1)
    found = next((name for name in unused if names_samples(name, table.texts(name))), None)
    return found or (table.find(ID_COLUMN) if ID_COLUMN in table else None)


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
