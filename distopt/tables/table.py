"""A table's columns by name, as numbers or as text, with errors that name the cell."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from distopt.arrays import Bools, Floats, Ints
from distopt.errors import InputError
from distopt.tables.cells import (
    DITTO,
    FAILED,
    NOT_DETECTED,
    UNSAVED_FORMULA,
    Cell,
    Percent,
    as_text,
    censoring,
    fold,
    is_balance,
    is_blank,
    is_error,
    readings,
    split_cell,
    unit_in,
    unit_of,
)
from distopt.tables.spellings import match_level, near_miss
from distopt.tables.write import Dialect

Means = Mapping[str, float | str | Mapping[str, float | str]]
"""What a cell's text stands for, as ``{text: value}`` or, in one column, ``{column: {...}}``."""

STATUS = "status"
"""A column in which "failed" marks the whole row."""
LISTED = 10
"""The most names or rows that a message lists."""
UNIT_ROWS = 1000
"""How many of a column's cells are searched for a unit. More would only take longer."""

_SIGNED = re.compile(r"(?:±|\+/?-) ?(.+)")

T = TypeVar("T")


def locate(path: Path, sheet: str | None) -> str:
    """Name a file, and its sheet if it has sheets, for a message."""
    return str(path) if sheet is None else f"{path}, sheet {sheet!r}"


def key(name: str, value: str) -> str:
    """Spell a setting for a message, as the key of a campaign or job file and as a flag."""
    return f'{name} = "{value}" (with init, --{name} {value})'


def meaning(text: str, value: object) -> str:
    """Spell the setting that says what a cell's text stands for."""
    typed, meant, flag = (
        json.dumps(v, ensure_ascii=False) for v in (text, value, f"{text}={value}")
    )
    return f"means = {{ {typed} = {meant} }} (with init, --means {flag})"


def listing(items: Iterable[object]) -> str:
    """List the first few items, and count the rest."""
    texts = list(map(str, items))
    more = f" and {len(texts) - LISTED:,} more" if len(texts) > LISTED else ""
    return ", ".join(texts[:LISTED]) + more


def skipped(rows: Sequence[tuple[int, Sequence[Cell]]], reason: str) -> tuple[str, ...]:
    """Return the note that counts these rows and names each by its number and its first cell."""
    firsts = ((number, next(c for c in cells if c != "")) for number, cells in rows)
    named = listing(f"{number} ({as_text(cell)[:30]!r})" for number, cell in firsts)
    size = "1 row" if len(rows) == 1 else f"{len(rows):,} rows"
    return (f"Skipped {size} {reason}: {named}.",) if rows else ()


@dataclass(frozen=True)
class Heading:
    """A column's name, with what a header of several rows adds to it."""

    name: str
    aliases: tuple[str, ...] = ()
    unit: str = ""
    given: bool = True
    """False where the column has no header, and is named by its letter."""


class MeasuredColumn(NamedTuple):
    """A column of results. Each array has an entry for each row."""

    values: Floats
    """NaN where nothing was measured."""
    sd: Floats
    """NaN where the error is not known."""
    censored: Ints
    """-1 where the true value is below the one given, +1 where it is above, and else 0."""
    notes: tuple[str, ...]
    """A sentence for each thing that was assumed."""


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
    _parsed: dict[int, dict[Cell, dict[str, float]]] = field(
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
            j, texts = self._position(name), list(map(as_text, values))
            numbers = self._values(j, self._decimal_mark(j))
            found = {c for c in numbers if numbers[c] in values or match_level(as_text(c), texts)}
            for text in texts if not found else ():
                if close := near_miss(text, set(self.texts(name))):
                    slips.append(f"No row has {text!r}. Did you mean {close!r}?")
            chosen &= self._rows_with(j, found)
            gaps |= self._rows_with(j, {""} - found)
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
            meant = {_spelling(text): v for text, v in {**everywhere, **own.get(j, {})}.items()}
            found = {c: meant[_spelling(c)] for c in set(cells) if _spelling(c) in meant}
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
        wanted = self._among(self.texts(name), rows)
        for text in dict.fromkeys(wanted):
            if text is not None and (not text or is_error(text) or text.casefold() in DITTO):
                raise InputError(f"{self.place(wanted.index(text), name)}: {_no_value(text)}")
        return [text or "" for text in wanted]

    def failed(self, name: str) -> Bools:
        """Say for each row whether the cell reads "failed" or "NaN".

        An empty cell counts too, where a column named ``status`` says "failed".
        """
        texts = self.texts(name)
        states = self.texts(STATUS) if len(self._positions(STATUS)) == 1 else texts
        pairs = zip(texts, states, strict=True)
        return np.array([(text or state).casefold() in FAILED for text, state in pairs], bool)

    def is_numeric(self, name: str) -> bool:
        """Say whether most of what a column holds is numbers.

        Cells such as ``<5`` count for neither side, since they may be results or levels.
        """
        j = self._position(name)
        found = self._readings(j)
        numbers = others = 0
        for cell, n in Counter(self.columns[j]).items():
            if found[cell]:
                numbers += 0 if censoring(cell) else n
            elif not (is_blank(cell) or is_balance(cell) or _spelling(cell) == "n.d."):
                others += n
        return numbers > others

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
        numbers = self._numbers(name, required, rows)
        for i in np.flatnonzero(self._censored(name) * ~np.isnan(numbers))[:1]:
            text = self.texts(name)[i]
            raise InputError(
                f"{self.place(i, name)}: {text!r} is only a bound, and this column needs a value. "
                f"Type one, or say which number it stands for, as in {meaning(text, 0)}."
            )
        return numbers

    def measurements(self, name: str, sd: str | None = None) -> MeasuredColumn:
        """Return a column of results, whose cells may be like ``450 ± 12`` or ``<0.1``.

        Args:
            name: The column.
            sd: A column of errors, for the cells that have none of their own.

        Raises:
            InputError: As `numbers` does, and for a negative error.
        """
        values, j = self._numbers(name, False, None), self._position(name)
        unit, mark = self._unit(j), self._decimal_mark(j) or self.dialect.decimal
        errors, in_percent = np.full(len(self), np.nan), np.zeros(len(self), bool)
        if sd is not None:
            errors, k = self.errors(sd, ~np.isnan(values)), self._position(sd)
            in_percent = self._marked_percent(k) | ("%" in self._unit(k))
        is_percentage = "%" in unit or self.is_percent(name)
        for i, cell in enumerate(self.columns[j]):
            if isinstance(cell, str) and values[i] == values[i]:
                parts = split_cell(cell)
                is_percentage |= parts.value.endswith("%")
                if found := readings(parts.error, unit):
                    marks = self._readings(j)[cell]
                    errors[i] = found[mark if mark in marks else next(iter(marks))]
                    in_percent[i] = parts.error.endswith("%")
        notes = []
        if in_percent.any() and not is_percentage:
            if unit or (np.abs(values) > 100).any():
                errors[in_percent] *= np.abs(values[in_percent]) / 100
            else:
                notes.append(
                    f"In {self.find(name)!r}, 45 ± 2 % is read as 43 to 47. If the errors are a "
                    "share of each value, give the column's unit in its name."
                )
        return MeasuredColumn(values, errors, self._censored(name), tuple(notes))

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

    def balance(self, name: str) -> Bools:
        """Say for each row whether the cell reads "bal.", "remainder" or the like."""
        j = self._position(name)
        words = {cell for cell, found in self._readings(j).items() if not found}
        return self._rows_with(j, set(filter(is_balance, words)))

    def amounts(self, names: Sequence[str], total: float) -> Floats:
        """Return a mixture's columns, of shape (rows, names).

        An empty cell is 0, and ``bal.`` is what the row's other amounts leave of `total`.

        Raises:
            InputError: As `numbers` does, and for a row whose balance cannot be worked out.
        """
        rest = np.column_stack([self.balance(name) for name in names])
        given = [self.numbers(name, rows=~rest[:, j]) for j, name in enumerate(names)]
        amounts = np.nan_to_num(np.column_stack(given))
        left = np.round(total - amounts.sum(1), 12)
        for i in np.flatnonzero((rest.sum(1) > 1) | (rest.any(1) & (left < 0)))[:1]:
            first, *others = (self.find(names[j]) for j in np.flatnonzero(rest[i]))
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
        values = self._values(position, self._decimal_mark(position) or self.dialect.decimal)
        return np.array([values[cell] for cell in self.columns[position]], dtype=np.float64)

    def matrix(self, names: Sequence[str], *, required: bool = False) -> Floats:
        """Return several columns as numbers, of shape (rows, names)."""
        return np.column_stack([self.numbers(name, required=required) for name in names])

    def _numbers(self, name: str, required: bool, rows: Bools | None) -> Floats:
        j = self._position(name)
        cells, values = self._among(self.columns[j], rows), self._values(j, self._decimal_mark(j))
        for cell in dict.fromkeys(cells):
            if (
                cell is not None
                and values[cell] != values[cell]
                and (required or not is_blank(cell))
            ):
                complaint = _complaint(cell, self._readings(j)[cell], required=required)
                raise InputError(f"{self.place(cells.index(cell), name)}: {complaint}")
        numbers = np.array([np.nan if c is None else values[c] for c in cells], dtype=np.float64)
        self._check_percents(name, numbers)
        return numbers

    @staticmethod
    def _among(cells: Sequence[T], rows: Bools | None) -> Sequence[T | None]:
        """Return the cells, with None outside `rows`."""
        if rows is None or rows.all():
            return cells
        return [cell if wanted else None for cell, wanted in zip(cells, rows, strict=True)]

    def _rows_with(self, j: int, cells: Set[Cell]) -> Bools:
        if not cells:
            return np.zeros(len(self), bool)
        return np.array([cell in cells for cell in self.columns[j]])

    def _censored(self, name: str) -> Ints:
        j = self._position(name)
        signs = {cell: sign for cell in self._readings(j) if (sign := censoring(cell))}
        return np.array([signs.get(cell, 0) for cell in self.columns[j]], dtype=np.int64)

    def _marked_percent(self, j: int) -> Bools:
        """Say for each row whether the cell shows a percent sign."""
        return np.array([isinstance(c, Percent) or "%" in str(c) for c in self.columns[j]], bool)

    def _unit(self, j: int) -> str:
        sample = self.columns[j][:UNIT_ROWS]
        return self.headings[j].unit or unit_of(self.names[j]) or unit_in(sample)

    def _readings(self, j: int) -> dict[Cell, dict[str, float]]:
        if j not in self._parsed:
            unit = self._unit(j)
            self._parsed[j] = {c: readings(c, unit) for c in dict.fromkeys(self.columns[j])}
        return self._parsed[j]

    def _values(self, j: int, mark: str | None) -> dict[Cell, float]:
        """Return each distinct cell's one value or, of two, that under `mark`; NaN for none."""
        values = {}
        for cell, found in self._readings(j).items():
            distinct = set(found.values())
            values[cell] = distinct.pop() if len(distinct) == 1 else found.get(mark or "", np.nan)
        return values

    def _decimal_mark(self, j: int) -> str | None:
        """Settle 1.040 or 1,040 by the column's other numbers, or by those of the used columns."""
        found = self._readings(j).values()
        doubtful = [each for each in found if len(each) == 2 and each["."] != each[","]]
        if self.decimal or not doubtful:
            return self.decimal
        if marks := self._marks_of(j) or self._marks:
            return next(iter(marks)) if len(marks) == 1 else None
        # Points are the usual mark, except among semicolons, or where 1.040 stands beside 820.
        points = all(abs(each["."]) < abs(each[","]) for each in doubtful)
        hundreds = any(each["."] == each[","] and abs(each["."]) >= 100 for each in found if each)
        return "." if points and self.separator != ";" and not hundreds else None

    def _marks_of(self, j: int) -> set[str]:
        """Return the decimal marks that some cell of a column can only be read with."""
        return {mark for found in self._readings(j).values() if len(found) == 1 for mark in found}

    @cached_property
    def _marks(self) -> set[str]:
        return {m for name in self.used for j in self._positions(name) for m in self._marks_of(j)}

    def _check_percents(self, name: str, numbers: Floats) -> None:
        """Refuse a bare 0.28 among 31 % and 25 %: it is likely to be a fraction."""
        j = self._position(name)
        cells, typed = self.columns[j], "%" not in self._unit(j)
        if not self.is_percent(name) and not any("%" in str(c)[-1:] for c in self._readings(j)):
            return
        marked = np.array([isinstance(c, Percent) or (typed and "%" in str(c)) for c in cells])
        sizes = np.where(numbers == 0, np.nan, np.abs(numbers))
        if (marked & (sizes > 0)).any():
            small = ~marked & (sizes <= 1) & (sizes < np.nanmin(sizes[marked]))
            for i in np.flatnonzero(small)[:1]:
                stored = f", or read every cell as stored: {key('percent', 'stored')}"
                raise InputError(
                    f"{self.place(i, name)}: {numbers[i]:g}, among percentages, could be "
                    f"{numbers[i]:g} % or {100 * numbers[i]:g} %. Type it with its percent sign"
                    f"{stored if self.is_percent(name) else ''}."
                )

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


def _spelling(cell: Cell) -> str:
    """Return a cell's text, with one spelling for all the words for "not detected"."""
    text = as_text(cell)
    return "n.d." if text.casefold() in NOT_DETECTED and text != "Nd" else text


def _no_value(text: str) -> str:
    if text == UNSAVED_FORMULA:
        return (
            "the formula has no saved value. Open the workbook in a spreadsheet program and "
            "save it there, or type the value."
        )
    if text.casefold() in DITTO:
        return f"{text!r} stands for the cell above, which sorting would change. Type the value."
    if text:
        return f"{text!r} is a spreadsheet's error. Correct its formula, or type the value."
    return "the cell is empty. Fill it in, or remove the row."


def _complaint(cell: Cell, found: dict[str, float], *, required: bool) -> str:
    text = as_text(cell)[:60]
    if found:
        low, high = sorted(found.values(), key=abs)
        return (
            f"{text!r} could be {low:g} or {high:g}. Name the decimal mark: "
            f'{key("decimal", ",")} for {found[","]:g}, or "." for {found["."]:g}.'
        )
    if not text or text.startswith("#") or text.casefold() in DITTO:
        return _no_value(text)
    if is_balance(cell):
        return (
            f"{text!r} stands for the rest of a mixture, but this column is not declared as a "
            "component of one. Declare the mixture, or type the number."
        )
    if _spelling(cell) == "n.d." and not required:
        return (
            f"{text!r} could mean that none was detected, that the experiment failed, or that "
            f'it was not measured. Say which: {meaning(text, 0)}, or with "failed" or "n/a" '
            'in place of 0, or a detection limit such as "<0.1".'
        )
    blank = "" if required else ', leave the cell empty, write "failed"'
    return (
        f"{text!r} is not a number. Write the number alone{blank}, or say which number it stands "
        f"for, as in {meaning(text, 0)}."
    )
