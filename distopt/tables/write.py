"""Writing a table, in which text stays text."""

import codecs
import csv
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from distopt.errors import InputError
from distopt.files import replacing
from distopt.tables.cells import Percent

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@dataclass(frozen=True)
class Dialect:
    """How the user's spreadsheet writes a table."""

    separator: str = ","
    decimal: str = "."
    percents: frozenset[str] = frozenset()
    """The columns that a workbook keeps in a percent format, where 31 is stored as 0.31."""


def check_format(path: Path) -> None:
    """Refuse a file name that `write_table` could not write."""
    if path.suffix.lower() not in (".csv", ".tsv", ".xlsx"):
        raise InputError(
            f"{path}: tables are written as .tsv, .csv or .xlsx. Use one of those endings."
        )


def write_table(
    path: Path,
    names: Sequence[str],
    rows: Iterable[Sequence[object]],
    dialect: Dialect | None = None,
) -> None:
    """Write a text file or a workbook, whole or not at all. None is an empty cell."""
    check_format(path)
    dialect, ending = dialect or Dialect(), path.suffix.lower()
    with replacing(path) as draft:
        if ending == ".xlsx":
            _workbook(draft, names, rows, dialect)
        else:
            separator = "\t" if ending == ".tsv" else dialect.separator
            _delimited(draft, chain([names], rows), separator, dialect.decimal)


def _delimited(path: Path, rows: Iterable[Sequence[object]], separator: str, mark: str) -> None:
    ascii_only = True
    # A spreadsheet set to split at another separator would start a cell at a bare one.
    splits = re.compile(r"[;\t]" if separator == "," else r"[,;\t] *[-=+@]")
    with path.open("w", encoding="utf-8", newline="") as file:
        bare = csv.writer(file, delimiter=separator)
        quoted = csv.writer(file, delimiter=separator, quoting=csv.QUOTE_NONNUMERIC)
        for row in rows:
            text = "".join(cell for cell in row if isinstance(cell, str))
            ascii_only &= text.isascii()
            cells = [_defused(c) if isinstance(c, str) else c for c in row]
            if mark != ".":
                cells = [str(c).replace(".", mark) if isinstance(c, float) else c for c in cells]
            (quoted if splits.search(text) else bare).writerow(cells)
    if not ascii_only:  # Excel reads UTF-8 only after a byte-order mark.
        path.write_bytes(codecs.BOM_UTF8 + path.read_bytes())


def _defused(text: str) -> str:
    return f"'{text}" if text.lstrip(" ").startswith(FORMULA_STARTS) else text


def _workbook(
    path: Path, names: Sequence[str], rows: Iterable[Sequence[object]], dialect: Dialect
) -> None:
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, Cell, WriteOnlyCell
    from openpyxl.styles import Font
    from openpyxl.utils import get_column_letter

    book = Workbook(write_only=True)
    sheet = book.create_sheet()

    def text(value: str) -> Cell:
        cell = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub(" ", value))
        cell.data_type = "s"  # openpyxl takes text that starts with "=" for a formula
        return cell

    def shown(name: str, value: object) -> object:
        if isinstance(value, str):
            return text(value)
        if name not in dialect.percents and not isinstance(value, Percent):
            return value
        stored = float(f"{value / 100:.15g}") if isinstance(value, int | float) else None
        cell = WriteOnlyCell(sheet, stored)
        cell.number_format = "0.0####%"
        return cell

    header = [text(name) for name in names]
    for number, (name, cell) in enumerate(zip(names, header, strict=True), 1):
        cell.font = Font(bold=True)
        sheet.column_dimensions[get_column_letter(number)].width = max(9, len(name) + 3)
    sheet.freeze_panes = "A2"
    sheet.append(header)
    for row in rows:
        sheet.append(list(map(shown, names, row)))
    book.save(path)
