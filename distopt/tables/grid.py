"""Files as grids of cells, before anything is known of headers or numbers."""

import csv
import io
import re
import zipfile
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from distopt.errors import InputError
from distopt.tables.cells import Cell, fold

Grid = list[tuple[int, list[Cell]]]
"""The rows that hold anything, each with its number as a spreadsheet shows it."""

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
MAX_BYTES = 200 * 2**20
"""The largest table read; for a workbook, after unpacking."""
MAX_LINES = 1_100_000
"""Of a text file: a little more than a spreadsheet holds."""


def read_grids(path: Path, sheet: str | None) -> Iterator[tuple[str | None, Grid]]:
    """Yield the named sheet, or else every visible one. A CSV file is one sheet, unnamed."""
    try:
        _check_size(path, path.stat().st_size)
        if path.suffix.lower() in WORKBOOKS:
            yield from _workbook(path, sheet)
        elif sheet is not None:
            raise InputError(f"{path} is not a workbook, so it has no sheet {sheet!r}.")
        else:
            yield None, _delimited(path)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}.") from error


def _check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"{path} holds {size / 2**20:.0f} MiB, and the limit is {MAX_BYTES // 2**20} MiB. "
            "Save the samples' rows and columns as a file of their own."
        )


def _delimited(path: Path) -> Grid:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(
            f'{path} is not UTF-8 text. Save it as "CSV UTF-8", or as an .xlsx workbook.'
        ) from error
    if (lines := text.count("\n")) > MAX_LINES:
        raise InputError(
            f"{path} has {lines:,} lines, and the limit is {MAX_LINES:,}. "
            "Save the samples' rows as a file of their own."
        )
    hint = re.match(r"sep=(.)\n", text)
    separator = hint[1] if hint else max("\t;,", key=lambda s: _regular_rows(text, s))
    grid: Grid = []
    number = 0
    try:
        for number, fields in enumerate(_fields(text, separator, strict=True), 1):
            row: list[Cell] = [field.strip() for field in fields]
            if any(row) and not (hint and number == 1):
                grid.append((number, row))
    except csv.Error as error:
        raise InputError(
            f"{path}, row {number + 1}: {error}. Look there for a quotation mark without its pair."
        ) from error
    return grid


def _fields(text: str, separator: str, *, strict: bool) -> Iterator[list[str]]:
    # Spaces after a closing quotation mark would otherwise be an error at the end of a line.
    lines = (line.rstrip(" \n") + "\n" for line in io.StringIO(text))
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _regular_rows(text: str, separator: str) -> int:
    """Count the first rows that this separator splits into the same number of fields."""
    rows = islice(_fields(text[: csv.field_size_limit() - 1], separator, strict=False), 100)
    return max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)


def _workbook(path: Path, sheet: str | None) -> Iterator[tuple[str, Grid]]:
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                _check_size(path, sum(part.file_size for part in archive.infolist()))
        with CalamineWorkbook.from_path(path) as book:
            names = [
                meta.name
                for meta in book.sheets_metadata
                if meta.typ == SheetTypeEnum.WorkSheet
                and (
                    meta.visible == SheetVisibleEnum.Visible
                    if sheet is None
                    else fold(meta.name) == fold(sheet)
                )
            ]
            if not names:
                known = ", ".join(map(repr, book.sheet_names))
                raise InputError(f"{path} has no sheet {sheet!r}. Its sheets are {known}.")
            merges = path.suffix.lower() != ".ods"
            for name in names:
                yield (name, _sheet(book.get_sheet_by_name(name, load_merged_cells=merges)))
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path} cannot be read as a workbook ({error}). "
            "Save it again as .xlsx, without a password or stray cells far from the table."
        ) from error


def _sheet(sheet: CalamineSheet) -> Grid:
    top, left = sheet.start or (0, 0)
    values: Sequence[Sequence[object]] = sheet.to_python(preserve_errors=True)
    rows = {
        number: [_cell(value) for value in row]
        for number, row in enumerate(values, top)
        if row.count("") < len(row)
    }
    # A cell merged downwards speaks for each of its rows.
    for (first, column), (last, _) in sheet.merged_cell_ranges or ():
        if first in rows and 0 <= column - left < len(rows[first]):
            for number in range(first + 1, min(last, top + sheet.height) + 1):
                if number in rows:
                    rows[number][column - left] = rows[first][column - left]
    return [(n + 1, row) for n, row in rows.items() if any(cell != "" for cell in row)]


def _cell(value: object) -> Cell:
    if isinstance(value, CellError):
        return value.value
    if isinstance(value, int | float) and not isinstance(value, bool):
        return float(value)
    return str(value).strip()
