"""Writing a table, in which text stays text."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path

from distopt.errors import InputError
from distopt.files import replacing

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def check_format(path: Path) -> None:
    """Refuse a file name that `write_table` could not write."""
    if path.suffix.lower() not in (".csv", ".xlsx"):
        raise InputError(
            f"{path}: tables are written as .csv or .xlsx. Use one of those endings."
        )


def write_table(
    path: Path, names: Sequence[str], rows: Iterable[Sequence[object]]
) -> None:
    """Write a CSV file or a workbook, whole or not at all. None is an empty cell."""
    check_format(path)
    render = _workbook if path.suffix.lower() == ".xlsx" else _delimited
    content = render([names, *rows])
    with replacing(path) as temporary:
        temporary.write_bytes(content)


def _delimited(rows: list[Sequence[object]]) -> bytes:
    def defused(cell: object) -> object:
        formula = isinstance(cell, str) and cell.lstrip(" ").startswith(FORMULA_STARTS)
        return f"'{cell}" if formula else cell

    cells = [[defused(cell) for cell in row] for row in rows]
    # A spreadsheet set to split at semicolons or tabs would start a new cell at a bare one.
    splits = any(
        isinstance(c, str) and (";" in c or "\t" in c) for row in cells for c in row
    )
    buffer = io.StringIO()
    csv.writer(
        buffer, quoting=csv.QUOTE_NONNUMERIC if splits else csv.QUOTE_MINIMAL
    ).writerows(cells)
    text = buffer.getvalue()
    # Excel reads UTF-8 only after a byte-order mark, which plain ASCII does not need.
    return text.encode("ascii" if text.isascii() else "utf-8-sig")


def _workbook(rows: list[Sequence[object]]) -> bytes:
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
    from openpyxl.styles import Font
    from openpyxl.utils import get_column_letter

    book = Workbook()
    sheet = book.worksheets[0]
    for row in rows:
        sheet.append(
            [
                ILLEGAL_CHARACTERS_RE.sub(" ", c) if isinstance(c, str) else c
                for c in row
            ]
        )
    for cells in sheet.iter_rows():
        for cell in cells:
            if isinstance(cell.value, str):
                cell.data_type = (
                    "s"  # openpyxl takes text that starts with "=" for a formula
                )
    for number, name in enumerate(rows[0], 1):
        sheet.cell(1, number).font = Font(bold=True)
        sheet.column_dimensions[get_column_letter(number)].width = max(
            9, len(str(name)) + 3
        )
    sheet.freeze_panes = "A2"
    buffer = io.BytesIO()
    book.save(buffer)
    return buffer.getvalue()
