"""Writing a table, in which text stays text."""

import codecs
import csv
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path

from distopt.errors import InputError
from distopt.files import replacing

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def check_format(path: Path) -> None:
    """Refuse a file name that `write_table` could not write."""
    if path.suffix.lower() not in (".csv", ".xlsx"):
        raise InputError(f"{path}: tables are written as .csv or .xlsx. Use one of those endings.")


def write_table(path: Path, names: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a CSV file or a workbook, whole or not at all. None is an empty cell."""
    check_format(path)
    with replacing(path) as draft:
        if path.suffix.lower() == ".xlsx":
            _workbook(draft, names, rows)
        else:
            _delimited(draft, chain([names], rows))


def _delimited(path: Path, rows: Iterable[Sequence[object]]) -> None:
    ascii_only = True
    with path.open("w", encoding="utf-8", newline="") as file:
        bare, quoted = csv.writer(file), csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        for row in rows:
            text = "".join(cell for cell in row if isinstance(cell, str))
            ascii_only &= text.isascii()
            # A spreadsheet set to split at semicolons or tabs would start a cell at a bare one.
            writer = quoted if ";" in text or "\t" in text else bare
            writer.writerow([_defused(c) if isinstance(c, str) else c for c in row])
    if not ascii_only:  # Excel reads UTF-8 only after a byte-order mark.
        path.write_bytes(codecs.BOM_UTF8 + path.read_bytes())


def _defused(text: str) -> str:
    return f"'{text}" if text.lstrip(" ").startswith(FORMULA_STARTS) else text


def _workbook(path: Path, names: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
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

    header = [text(name) for name in names]
    for number, (name, cell) in enumerate(zip(names, header, strict=True), 1):
        cell.font = Font(bold=True)
        sheet.column_dimensions[get_column_letter(number)].width = max(9, len(name) + 3)
    sheet.freeze_panes = "A2"
    sheet.append(header)
    for row in rows:
        sheet.append([text(value) if isinstance(value, str) else value for value in row])
    book.save(path)
