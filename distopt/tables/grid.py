"""Files as grids of cells, before anything is known of headers or numbers."""

import csv
import io
import re
import unicodedata
import zipfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from xml.etree.ElementTree import ParseError
from xml.parsers.expat import ExpatError

import chardet
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from distopt.errors import InputError
from distopt.tables.cells import UNSAVED_FORMULA, Cell, Percent, fold
from distopt.tables.formats import Formats, read_formats
from distopt.tables.messages import key, locate

SheetRow = tuple[int, list[Cell]]
"""A row's number as a spreadsheet shows it, and its cells from column A on."""

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
"""A few letters in a header cannot tell the many other code pages from Windows-1252."""
MAX_BYTES = 200 * 2**20
"""The largest table read; for a workbook, after unpacking."""
MAX_LINES = 1_100_000
"""Of a text file: a little more than a spreadsheet holds."""
_SNIFFED_ROWS = 100
"""Enough to show the separator, even below a page of titles."""


@dataclass(frozen=True)
class Grid:
    """The rows that hold anything, of one sheet or of a text file."""

    rows: list[SheetRow]
    sheet: str | None = None
    separator: str | None = None
    notes: tuple[str, ...] = ()


def read_grids(path: Path, sheet: str | None, encoding: str | None) -> list[Grid]:
    """Return the named sheet, or else every visible one. A text file is one sheet, unnamed."""
    try:
        _check_size(path, path.stat().st_size)
        if path.suffix.lower() in WORKBOOKS:
            return list(_workbook(path, sheet))
        if sheet is not None:
            raise InputError(f"{path} is not a workbook, so it has no sheet {sheet!r}.")
        return [_delimited(path, encoding)]
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}.") from error


def _check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"{path} holds {size / 2**20:.0f} MiB, and the limit is {MAX_BYTES // 2**20} MiB. "
            "Save the samples' rows and columns as a file of their own."
        )


def _delimited(path: Path, encoding: str | None) -> Grid:
    data = path.read_bytes()
    if (lines := data.count(b"\n")) > MAX_LINES:
        raise InputError(
            f"{path} has {lines:,} lines, and the limit is {MAX_LINES:,}. "
            "Save the samples' rows as a file of their own."
        )
    found = encoding or _encoding_of(data)
    remedy = f'save it as "CSV UTF-8", or name its encoding: {key("encoding", "cp1251")}'
    try:
        text = io.TextIOWrapper(io.BytesIO(data), found).read().removeprefix("\ufeff")
    except (UnicodeError, LookupError) as error:
        raise InputError(f"{path} cannot be read as {found} text. Please {remedy}.") from error
    guessed = encoding is None and "1252" in found
    notes = [f"Read as Windows-1252. If letters look wrong, {remedy}."] if guessed else []

    text = _composed(text)
    hint = re.match(r"sep=(.)\n", text)
    separator = hint[1] if hint else max("\t;,|", key=lambda s: _regular_rows(text, s))
    rows: list[SheetRow] = []
    number = 0
    try:
        for number, fields in enumerate(_fields(text, separator, strict=True), 1):
            cells: list[Cell] = [field.strip() for field in fields]
            if any(cells) and not (hint and number == 1):
                rows.append((number, cells))
    except csv.Error as error:
        raise InputError(
            f"{path}, row {number + 1}: {error}. Look there for a quotation mark without its pair."
        ) from error
    return Grid(rows, separator=separator, notes=tuple(notes))


def _composed(text: str) -> str:
    """Drop what does not show, and join accents to their letters, which macOS stores apart."""
    return unicodedata.normalize("NFC", text.replace("\0", "").replace("\u200b", ""))


def _encoding_of(data: bytes) -> str:
    found = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=ENCODINGS)
    return found["encoding"] or "utf-8"


def _fields(text: str, separator: str, *, strict: bool) -> Iterator[list[str]]:
    # Spaces after a closing quotation mark would otherwise be an error at the end of a line.
    lines = (line.rstrip(" \n") + "\n" for line in io.StringIO(text))
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _regular_rows(text: str, separator: str) -> int:
    """Count the first rows that this separator splits into the same number of fields."""
    rows = islice(
        _fields(text[: csv.field_size_limit() - 1], separator, strict=False), _SNIFFED_ROWS
    )
    return max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)


def _workbook(path: Path, sheet: str | None) -> Iterator[Grid]:
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                _check_size(path, sum(part.file_size for part in archive.infolist()))
        formats = read_formats(path, sheet)
        for name, own in formats.items():
            own.check_extent(locate(path, name))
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
            for name in names:
                values = book.get_sheet_by_name(name, load_merged_cells=False)
                yield Grid(_shown(values, formats[name]), name)
    except InputError:
        raise
    except (
        CalamineError,
        zipfile.BadZipFile,
        ExpatError,
        ParseError,
        KeyError,
        ValueError,
    ) as error:
        raise InputError(
            f"{path} cannot be read as a workbook ({error}). "
            "Save it again as .xlsx, without a password."
        ) from error


def _shown(sheet: CalamineSheet, formats: Formats) -> list[SheetRow]:
    """Return the sheet's values as its formats show them."""
    top, left = sheet.start or (0, 0)
    margin: list[Cell] = [""] * left
    values: Sequence[Sequence[object]] = sheet.to_python(preserve_errors=True)
    rows = {
        number: margin + [_cell(value, formats) for value in row]
        for number, row in enumerate(values, top)
        if row.count("") < len(row)
    }
    for i, j in formats.percents:
        if j < len(rows.get(i, ())) and isinstance(stored := rows[i][j], float):
            rows[i][j] = Percent(f"{100 * stored:.15g}")
    for i, j in formats.unsaved:
        cells = rows.setdefault(i, [])
        cells += [""] * (j + 1 - len(cells))
        cells[j] = UNSAVED_FORMULA
    # A cell merged downwards speaks for each of its rows.
    for first, last, j in formats.merged:
        if j < len(rows.get(first, ())):
            for i in range(first + 1, min(last + 1, top + sheet.height)):
                if j < len(rows.get(i, ())):
                    rows[i][j] = rows[first][j]
    return [(i + 1, rows[i]) for i in sorted(rows) if rows[i].count("") < len(rows[i])]


def _cell(value: object, formats: Formats) -> Cell:
    if isinstance(value, float):
        return value
    if isinstance(value, CellError):
        return value.value
    if isinstance(value, int) and not isinstance(value, bool):
        return float(value)
    return formats.raised.get(text := _composed(str(value)).strip(), text)
