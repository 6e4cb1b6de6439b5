"""Writing a table, in which text stays text."""

import codecs
import csv
import html
import io
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, starmap
from pathlib import Path
from typing import Any

from distopt.errors import InputError
from distopt.files import replacing
from distopt.tables.cells import Percent

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")

_SHEET = "xl/worksheets/sheet1.xml"
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_LONGEST_TEXT = 32_767  # Excel's limit for a cell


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
    """openpyxl makes the workbook and its header, and the rows are written into that sheet's XML.

    Its own objects for each cell would take seven times as long.
    """
    import zipfile

    from openpyxl.utils import get_column_letter

    skeleton, percent_style = _empty_workbook(names)
    letters = [get_column_letter(number) for number in range(1, len(names) + 1)]
    percents = [name in dialect.percents for name in names]

    def row_xml(number: int, row: Sequence[object]) -> str:
        cells = [
            f'<c r="{letter}{number}"{_cell_xml(value, percent, percent_style)}</c>'
            for letter, percent, value in zip(letters, percents, row, strict=False)
            if value is not None or percent
        ]
        return f'<row r="{number}">{"".join(cells)}</row>'

    with (
        zipfile.ZipFile(skeleton) as parts,
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as book,
    ):
        for name in parts.namelist():
            if name != _SHEET:
                book.writestr(name, parts.read(name))
        before, end, after = parts.read(_SHEET).decode().rpartition("</sheetData>")
        with io.TextIOWrapper(book.open(_SHEET, "w"), "utf-8", newline="") as sheet:
            sheet.write(before)
            sheet.writelines(starmap(row_xml, enumerate(rows, 2)))
            sheet.write(end + after)


def _empty_workbook(names: Sequence[str]) -> tuple[io.BytesIO, int]:
    """Return a workbook that has only a header, and the number of its style for percents."""
    from openpyxl import Workbook
    from openpyxl.cell.cell import WriteOnlyCell
    from openpyxl.styles import Font
    from openpyxl.utils import get_column_letter

    book = Workbook(write_only=True)
    sheet = book.create_sheet()
    header = [WriteOnlyCell(sheet, _NOT_IN_XML.sub(" ", name)) for name in names]
    for number, (name, cell) in enumerate(zip(names, header, strict=True), 1):
        cell.data_type = "s"  # openpyxl takes text that starts with "=" for a formula
        cell.font = Font(bold=True)
        sheet.column_dimensions[get_column_letter(number)].width = max(9, len(name) + 3)
    sheet.freeze_panes = "A2"
    sheet.append(header)
    percent = WriteOnlyCell(sheet)
    percent.number_format = "0.0####%"
    style, file = percent.style_id, io.BytesIO()
    book.save(file)
    return file, style


def _cell_xml(value: Any, percent: bool, percent_style: int) -> str:
    """Return what lies between a cell's address and its end tag (ECMA-376, part 1, 18.3.1.4)."""
    if isinstance(value, str):
        text = html.escape(_NOT_IN_XML.sub(" ", value[:_LONGEST_TEXT]), quote=False)
        text = text.replace("\r", "&#13;")
        return f' t="inlineStr"><is><t xml:space="preserve">{text}</t></is>'
    if isinstance(value, bool):
        return f' t="b"><v>{value:d}</v>'
    is_number = value is not None and math.isfinite(value)
    if percent or isinstance(value, Percent):
        return f' s="{percent_style}">' + (f"<v>{value / 100:.15g}</v>" if is_number else "")
    return f"><v>{value:.16g}</v>" if is_number else ">"
