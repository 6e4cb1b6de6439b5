"""A table's columns by name, as numbers or as text, with errors that name the cell."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from distopt.arrays import Bools, Floats
from distopt.errors import InputError
from distopt.tables.cells import (
    DITTO,
    FAILED,
    Cell,
    Percent,
    as_text,
    fold,
    is_balance,
    is_blank,
    is_error,
    spelling,
    unit_in,
    unit_of,
)
from distopt.tables.messages import listing, locate, no_value, skipped
from distopt.tables.numbers import MeasuredColumn, NumberColumn
from distopt.tables.spellings import match_level, near_miss
from distopt.tables.write import Dialect

Means = Mapping[str, float | str | Mapping[str, float | str]]
"""What a cell's text stands for, as ``{text: value}`` or, in one column, ``{column: {...}}``."""

STATUS = "status"
"""A column in which "failed" marks the whole row."""
UNIT_ROWS = 1000
"""How many of a column's cells are searched for a unit. More would only take longer."""

_SIGNED = re.compile(r"(?:±|\+/?-) ?(.+)")


@dataclass(frozen=True)
class Heading:
    """A column's name, with what a header of several rows adds to it."""

    name: str
    aliases: tuple[str, ...] = ()
    unit: str = ""
    given: bool = True
    """False where the column has no header, and is named by its letter."""


@dataclass(frozen=True)
class Table:
    """The data rows of one sheet.

    A column is found by its exact name or else whatever its case and spacing. Cells are judged
    only when their column is asked for, so other columns may hold anything.
    """

    path: Path
    sheet: str | None
    headings: list[Heading]
    rows: list[int]
    """Each data row's number, as a spreadsheet shows it."""
    columns: list[list[Cell]]
    notes: tuple[str, ...] = ()
    """A sentence for each thing that was left out or assumed, to be shown to the user."""
    separator: str | None = None
    decimal: str | None = None
    """The decimal mark, if the user has named it."""
    used: tuple[str, ...] = ()
    """The columns whose numbers may show which decimal mark the others use."""
    _parsed: dict[int, NumberColumn] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    @classmethod
    def empty(cls, path: Path, names: Sequence[str]) -> "Table":
        return cls(path, None, [Heading(name) for name in names], [], [[] for _ in names])

    def __len__(self) -> int:
        return len(self.rows)

    def __contains__(self, name: str) -> bool:
        return bool(self._positions(name))

    @cached_property
    def names(self) -> list[str]:
        return [heading.name for heading in self.headings]

    @property
    def where(self) -> str:
        """The file and sheet, for a message."""
        return locate(self.path, self.sheet)

    def place(self, index: int, name: str | None = None) -> str:
        """Name a data row (counted from 0), or one cell of it, for a message."""
        row = f"{self.where}, row {self.rows[index]}"
        return row if name is None else f"{row}, column {self.find(name)!r}"

    def name_rows(self, chosen: Bools) -> str:
        """Name some data rows by their numbers, for a message."""
        numbers = [self.rows[i] for i in np.flatnonzero(chosen)]
        return f"row{'' if len(numbers) == 1 else 's'} {listing(numbers)}"

    def find(self, name: str) -> str:
        """Return a column's name as the table spells it."""
        return self.heading(name).name

    def heading(self, name: str) -> Heading:
        return self.headings[self._position(name)]

    def unit(self, name: str) -> str:
        return self._unit(self._position(name))

    def holding(self, names: Sequence[str]) -> "Table":
        """Return the table as used for these columns: without the rows that are empty in all."""
        columns = [self.columns[self._position(name)] for name in names]
        empty = [i for i in range(len(self)) if all(column[i] == "" for column in columns)]
        return replace(self.without(empty, "with nothing in the columns used"), used=tuple(names))

    def without(self, indices: Sequence[int], reason: str) -> "Table":
        """Return the table without these rows, and with a note of them."""
        if not indices:
            return self
        gone = np.isin(np.arange(len(self)), indices)
        rows = [(self.rows[i], [c[i] for c in self.columns]) for i in np.flatnonzero(gone)]
        return replace(self.only(~gone), notes=self.notes + skipped(rows, reason))

    def where_equal(self, wanted: Mapping[str, Sequence[Cell]]) -> "Table":
        """Return the rows that have, in each of these columns, one of its values."""
        chosen, gaps, slips = np.ones(len(self), bool), np.zeros(len(self), bool), []
        for name, values in wanted.items():
            cells, texts = self.texts(name), list(map(as_text, values))
            spelled = {cell for cell in set(cells) if match_level(cell, texts) is not None}
            numbers = [value for value in values if not isinstance(value, str)]
            found = np.isin(self.likely_numbers(self._position(name)), numbers)
            found |= np.array([cell in spelled for cell in cells], bool)
            for text in texts if not found.any() else ():
                if close := near_miss(text, set(cells)):
                    slips.append(f"No row has {text!r}. Did you mean {close!r}?")
            chosen &= found
            gaps |= ~found & np.array([not cell for cell in cells], bool)
        columns = listing(repr(self.find(name)) for name in wanted)
        notes = [f"Kept {chosen.sum():,} of {len(self):,} rows, by {columns}.", *slips]
        if gaps.any():
            notes.append(f"Left out for an empty cell there: {self.name_rows(gaps)}.")
        return replace(self.only(chosen), notes=(*self.notes, *notes))

    def only(self, rows: Bools) -> "Table":
        """Return the table with just these rows."""
        kept = np.flatnonzero(rows).tolist()
        return replace(
            self,
            rows=[self.rows[i] for i in kept],
            columns=[[column[i] for i in kept] for column in self.columns],
        )

    def above(self, other: "Table") -> "Table":
        """Return this table's columns, each continued by the other's cells, or by empty ones."""
        below = [
            other.columns[found[0]] if (found := other._positions(name)) else [""] * len(other)
            for name in self.names
        ]
        columns = [[*own, *more] for own, more in zip(self.columns, below, strict=True)]
        return replace(self, rows=[*self.rows, *other.rows], columns=columns)

    def renamed(self, names: Mapping[str, str]) -> "Table":
        """Return the table with columns under new names, which no other column then has."""
        new = {self._position(old): name for old, name in names.items()}
        taken = {j for name in names.values() for j in self._positions(name)} - new.keys()
        new |= {j: f"{self.names[j]} (replaced)" for j in taken}
        headings = [
            Heading(new[j], unit=self._unit(j)) if j in new else heading
            for j, heading in enumerate(self.headings)
        ]
        return replace(self, headings=headings)

    def with_defaults(self, values: Mapping[str, Cell]) -> "Table":
        """Return the table with each value in its column's empty cells, or in a new column."""
        headings, columns = list(self.headings), list(self.columns)
        for name, value in values.items():
            if name in self:
                j = self._position(name)
                columns[j] = [value if is_blank(cell) else cell for cell in columns[j]]
            else:
                headings.append(Heading(name))
                columns.append([value] * len(self))
        return replace(self, headings=headings, columns=columns) if values else self

    def unused(self) -> list[str]:
        """Return the columns that hold something and are not among those used."""
        used = {j for name in self.used for j in self._positions(name)}
        return [
            name
            for j, (name, cells) in enumerate(zip(self.names, self.columns, strict=True))
            if j not in used and cells.count("") < len(cells)
        ]

    def translated(self, means: Means) -> "Table":
        """Return the table with each text in `means` replaced by what it stands for."""
        everywhere = {text: v for text, v in means.items() if not isinstance(v, Mapping)}
        own = {
            self._position(n): v for n, v in means.items() if isinstance(v, Mapping) and n in self
        }
        columns = []
        for j, cells in enumerate(self.columns):
            meant = {spelling(text): v for text, v in {**everywhere, **own.get(j, {})}.items()}
            found = {c: meant[spelling(c)] for c in set(cells) if spelling(c) in meant}
            columns.append([found.get(cell, cell) for cell in cells])
        return replace(self, columns=columns)

    def is_percent(self, name: str) -> bool:
        """Say whether a column has cells in a workbook's percent format."""
        return Percent in set(map(type, self.columns[self._position(name)]))

    def as_stored(self) -> "Table":
        """Return the table with percent formats ignored, so that 31 % is 0.31."""
        columns: list[list[Cell]] = [
            [float(f"{c / 100:.15g}") if isinstance(c, Percent) else c for c in cells]
            for cells in self.columns
        ]
        return replace(self, columns=columns)

    @cached_property
    def dialect(self) -> Dialect:
        """How a file is written so that the program that saved this table reads it alike."""
        marks = {self.decimal} if self.decimal else self._marks
        usual = "," if self.separator == ";" else "."
        mark = next(iter(marks)) if len(marks) == 1 and self.separator else usual
        percents = frozenset(
            n for n in self.used if len(self._positions(n)) == 1 and self.is_percent(n)
        )
        return Dialect(self.separator or ",", mark, percents)

    def items(self) -> Iterator[tuple[str, list[Cell | None]]]:
        """Yield each column to be copied: plain numbers as numbers, and the rest as it stands."""
        mark = self.dialect.decimal
        number = re.compile(rf"-?(?:0|[1-9][0-9]{{0,14}})([{mark}][0-9]+)?")

        def copied(cell: Cell) -> Cell | None:
            if isinstance(cell, str) and (match := number.fullmatch(cell)):
                return float(cell.replace(mark, ".")) if match[1] else int(cell)
            return None if cell == "" else cell

        for name, cells in zip(self.names, self.columns, strict=True):
            yield name, list(map(copied, cells))

    def texts(self, name: str) -> list[str]:
        """Return a column as text, with ``""`` for an empty cell."""
        return [as_text(cell) for cell in self.columns[self._position(name)]]

    def labels(self, name: str, rows: Bools | None = None) -> list[str]:
        """Return a column as text, refusing a cell that is empty or that shows no value.

        With `rows`, only those are read, and the others are ``""``.
        """
        texts = self.texts(name)
        rows = np.ones(len(self), bool) if rows is None else rows
        faulty = {t for t in set(texts) if not t or is_error(t) or t.casefold() in DITTO}
        for i in (i for i, text in enumerate(texts) if text in faulty and rows[i]):
            raise InputError(f"{self.place(i, name)}: {no_value(texts[i])}")
        return [text if wanted else "" for text, wanted in zip(texts, rows, strict=True)]

    def failed(self, name: str) -> Bools:
        """Say for each row whether the cell reads "failed" or "NaN".

        An empty cell counts too, where a column named ``status`` says "failed".
        """
        texts = self.texts(name)
        states = self.texts(STATUS) if len(self._positions(STATUS)) == 1 else texts
        pairs = zip(texts, states, strict=True)
        return np.array([(text or state).casefold() in FAILED for text, state in pairs], bool)

    def is_numeric(self, name: str) -> bool:
        """Say whether most of what a column holds is numbers."""
        return self._column(self._position(name)).is_numeric

    def numbers(self, name: str, *, required: bool = False, rows: Bools | None = None) -> Floats:
        """Return a column as numbers. ``700 ± 5`` is 700.

        Args:
            name: The column.
            required: Whether every cell must have a value.
            rows: The rows to read. The others may hold anything.

        Returns:
            A number for each row; NaN where it was not read, or is empty, "n/a" or "failed".

        Raises:
            InputError: For any other text, for a bound such as ``<0.1``, for a number that can be
                read in two ways, and for a cell without a value if `required`.
        """
        j = self._position(name)
        numbers = self._column(j).checked(self._decimal_mark(j), rows, required=required)
        self._column(j).refuse_bounds(numbers)
        return numbers

    def measurements(self, name: str, sd: str | None = None) -> MeasuredColumn:
        """Return a column of results, whose cells may be like ``450 ± 12`` or ``<0.1``.

        Args:
            name: The column.
            sd: A column of errors, for the cells that have none of their own.

        Raises:
            InputError: As `numbers` does, and for a negative error.
        """
        column, mark = self._column(j := self._position(name)), self._decimal_mark(j)
        values = column.checked(mark, None, required=False)
        errors, in_percent = column.errors(values, mark or self.dialect.decimal)
        if sd is not None:
            lacking = np.isnan(errors) & ~np.isnan(values)
            errors = np.where(lacking, self.errors(sd, lacking), errors)
            in_percent |= lacking & self._column(self._position(sd)).in_percent
        notes = []
        if in_percent.any() and not column.in_percent.any():
            if column.unit or (np.abs(values) > 100).any():
                errors[in_percent] *= np.abs(values[in_percent]) / 100
            else:
                notes.append(
                    f"In {self.find(name)!r}, 45 ± 2 % is read as 43 to 47. If the errors are a "
                    "share of each value, give the column's unit in its name."
                )
        return MeasuredColumn(values, errors, column.censored, tuple(notes))

    def errors(self, name: str, rows: Bools) -> Floats:
        """Return a column of standard deviations, in these rows. A cell may start with ±."""
        cells = dict.fromkeys(self.columns[self._position(name)])
        bare = {c: m[1] for c in cells if isinstance(c, str) and (m := _SIGNED.fullmatch(c))}
        errors = (self.translated({name: bare}) if bare else self).numbers(name, rows=rows)
        for i in np.flatnonzero(errors < 0)[:1]:
            raise InputError(
                f"{self.place(i, name)}: {errors[i]:g} is negative, which no error can be. "
                "Correct it."
            )
        return errors

    def amounts(self, names: Sequence[str], total: float) -> Floats:
        """Return a mixture's columns, of shape (rows, names).

        An empty cell is 0, and ``bal.`` is what the row's other amounts leave of `total`.

        Raises:
            InputError: As `numbers` does, and for a row whose balance cannot be worked out.
        """
        rest = np.column_stack(
            [self._column(self._position(n)).rows_where(is_balance) for n in names]
        )
        given = [self.numbers(name, rows=~rest[:, j]) for j, name in enumerate(names)]
        amounts = np.nan_to_num(np.column_stack(given))
        left = np.round(total - amounts.sum(1), 12)
        for i in np.flatnonzero((rest.sum(1) > 1) | (rest.any(1) & (left < 0)))[:1]:
            first, *others = (self.find(names[j]) for j in np.flatnonzero(rest[i]).tolist())
            raise InputError(
                f"{self.place(i, first)}: "
                + (
                    f"{others[0]!r} is the balance too. Type the amount of one of them."
                    if others
                    else f"the other amounts sum to {total - left[i]:g}, so no balance is left "
                    f"of {total:g}. Correct them, or the mixture's total."
                )
            )
        return np.where(rest, left[:, None], amounts)

    def likely_numbers(self, position: int) -> Floats:
        """Return the likeliest number in each cell of a column, or NaN. Only guesses use this."""
        return self._column(position).values(self._decimal_mark(position) or self.dialect.decimal)

    def matrix(self, names: Sequence[str], *, required: bool = False) -> Floats:
        """Return several columns as numbers, of shape (rows, names)."""
        return np.column_stack([self.numbers(name, required=required) for name in names])

    def _unit(self, j: int) -> str:
        sample = self.columns[j][:UNIT_ROWS]
        return self.headings[j].unit or unit_of(self.names[j]) or unit_in(sample)

    def _column(self, j: int) -> NumberColumn:
        if j not in self._parsed:
            place = partial(self.place, name=self.names[j])
            self._parsed[j] = NumberColumn(self.columns[j], self._unit(j), place)
        return self._parsed[j]

    def _decimal_mark(self, j: int) -> str | None:
        return self.decimal or self._column(j).settle(lambda: self._marks, self.separator)

    @cached_property
    def _marks(self) -> set[str]:
        """The decimal marks that the columns in use show."""
        return {
            m for name in self.used for j in self._positions(name) for m in self._column(j).marks
        }

    def _positions(self, name: str) -> list[int]:
        exact, folded, aliases = self._indexes
        return exact.get(name) or folded.get(fold(name)) or aliases.get(fold(name), [])

    @cached_property
    def _indexes(self) -> tuple[dict[str, list[int]], ...]:
        exact, folded, aliases = indexes = tuple(dict[str, list[int]]() for _ in range(3))
        for j, heading in enumerate(self.headings):
            exact.setdefault(heading.name, []).append(j)
            folded.setdefault(fold(heading.name), []).append(j)
            for alias in set(map(fold, heading.aliases)):
                aliases.setdefault(alias, []).append(j)
        return indexes

    def _position(self, name: str) -> int:
        positions = self._positions(name)
        if len(positions) > 1:
            raise InputError(
                f"{self.where} has {len(positions)} columns named {name!r}. Rename all but one."
            )
        if not positions:
            close = get_close_matches(name, self.names, n=1)
            raise InputError(
                f"{self.where} has no column {name!r}. "
                + (f"Did you mean {close[0]!r}? " if close else "")
                + " ".join([f"Its columns are {', '.join(map(repr, self.names))}.", *self.notes])
            )
        return positions[0]
