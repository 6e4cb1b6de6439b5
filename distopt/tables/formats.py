"""What a workbook shows beyond its values.

Calamine reads the values of every kind of workbook, but tells nothing of number formats or
formulas, and fills the whole rectangle between a sheet's outermost cells. This looks first.
"""

import io
import posixpath
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import product
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element
from xml.parsers import expat

from distopt.errors import InputError
from distopt.tables.cells import SUPERSCRIPTS, column_letter, fold

MAX_AREA = 3_000_000
"""Limit on the cells between the corners of a sheet, where fewer than a tenth hold anything."""
MAX_CELLS = 20_000_000

_BUILT_IN_PERCENTS = {"9": "0%", "10": "0.00%"}
_RAISED = str.maketrans("0123456789+-\u2212\u2013", SUPERSCRIPTS + 2 * SUPERSCRIPTS[-1])


@dataclass
class Formats:
    """Of one sheet. Rows and columns count from 0."""

    percents: list[tuple[int, int]] = field(default_factory=list)
    unsaved: list[tuple[int, int]] = field(default_factory=list)
    """Formulas that have no value."""
    merged: list[tuple[int, int, int]] = field(default_factory=list)
    """The first row, last row and first column of each merged range."""
    raised: dict[str, str] = field(default_factory=dict)
    """Texts with a power typed as a superscript: 10³ by its bare characters, 103."""
    filled: int = 0
    lowest: tuple[int, int] = (0, 0)
    rightmost: tuple[int, int] = (0, 0)

    def fill(self, row: int, column: int, cells: int = 1) -> None:
        """Count cells that hold something, of which this is the last."""
        self.filled += cells
        if row >= self.lowest[0]:
            self.lowest = row, column
        if column > self.rightmost[1]:
            self.rightmost = row, column

    def check_extent(self, where: str) -> None:
        """Refuse a sheet that would take far more memory than its table needs."""
        area = (self.lowest[0] + 1) * (self.rightmost[1] + 1)
        if area > min(max(MAX_AREA, 10 * self.filled), MAX_CELLS):
            corners = {f"{column_letter(j)}{i + 1}" for i, j in (self.lowest, self.rightmost)}
            raise InputError(
                f"{where} reaches to cell {' and '.join(sorted(corners))}, and so spans "
                f"{area:,} cells, of which {self.filled:,} are filled. The limit is "
                f"{MAX_CELLS:,}, or {MAX_AREA:,} if most are empty. Delete stray cells far from "
                "the table, or copy the table to a new workbook."
            )


def read_formats(path: Path, sheet: str | None) -> dict[str, Formats]:
    """Return the formats of at least the named sheet, or else of every visible one."""
    if not zipfile.is_zipfile(path):
        return dict(_xls(path))
    with zipfile.ZipFile(path) as archive:
        return dict(_ods(archive) if "content.xml" in archive.namelist() else _xlsx(archive, sheet))


def _is_percent(code: str) -> bool:
    """Say whether a number format multiplies by 100. A quoted or escaped sign only decorates."""
    return "%" in re.sub(r'"[^"]*"|[\\_*].|\[[^\]]*\]', "", code).split(";")[0]


def _xls(path: Path) -> Iterator[tuple[str, Formats]]:
    import xlrd

    try:
        book = xlrd.open_workbook(path, io.StringIO(), formatting_info=True, ragged_rows=True)
    except (xlrd.XLRDError, xlrd.compdoc.CompDocError) as error:
        raise ValueError(error) from error
    percent = [_is_percent(book.format_map[xf.format_key].format_str or "") for xf in book.xf_list]
    for sheet in book.sheets():
        formats = Formats(merged=[(a, b - 1, j) for a, b, j, _ in sheet.merged_cells])
        for i in range(sheet.nrows):
            for j, cell in enumerate(sheet.row(i)):
                if cell.value != "":
                    formats.fill(i, j)
                    if percent[cell.xf_index]:
                        formats.percents.append((i, j))
        yield sheet.name, formats


def _attributes(element: Element) -> dict[str, str]:
    return {name.rpartition("}")[2]: value for name, value in element.items()}


def _ods(archive: zipfile.ZipFile) -> Iterator[tuple[str, Formats]]:
    formats, i = Formats(), 0
    with archive.open("content.xml") as content:
        for _, element in ElementTree.iterparse(content):
            if element.tag.endswith("}table"):
                yield _attributes(element)["name"], formats
                formats, i = Formats(), 0
            elif element.tag.endswith("}table-row"):
                height = int(_attributes(element).get("number-rows-repeated", 1))
                _ods_row(element, range(i, i + height), formats)
                i += height
                element.clear()


def _ods_row(row: Element, rows: range, formats: Formats) -> None:
    j = 0
    for cell in map(_attributes, row):
        columns = range(j, j + int(cell.get("number-columns-repeated", 1)))
        if "value-type" in cell or "formula" in cell:
            formats.fill(rows[-1], columns[-1], len(rows) * len(columns))
            if formats.filled > MAX_CELLS:
                return
            if "value-type" not in cell:
                formats.unsaved += product(rows, columns)
            elif cell["value-type"] == "percentage":
                formats.percents += product(rows, columns)
            if (span := int(cell.get("number-rows-spanned", 1))) > 1:
                formats.merged.append((rows[0], rows[0] + span - 1, j))
        j = columns.stop


def _xlsx(archive: zipfile.ZipFile, wanted: str | None) -> Iterator[tuple[str, Formats]]:
    parts = {name.replace("\\", "/").lower(): name for name in archive.namelist()}

    def read(name: str) -> bytes:
        path = posixpath.normpath(posixpath.join("/xl", name)).lstrip("/").lower()
        return archive.read(parts[path]) if path in parts else b"<absent/>"

    styles, book, links = (
        ElementTree.fromstring(read(name))
        for name in ("styles.xml", "workbook.xml", "_rels/workbook.xml.rels")
    )
    custom = styles.iterfind("{*}numFmts/{*}numFmt")
    codes = _BUILT_IN_PERCENTS | {e.get("numFmtId", ""): e.get("formatCode", "") for e in custom}
    percents = {
        str(index)
        for index, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf"))
        if _is_percent(codes.get(style.get("numFmtId", ""), ""))
    }
    # Programs that write formulas without computing them ask for this, and may store 0 for each.
    uncomputed = any(e.get("fullCalcOnLoad") in ("1", "true") for e in book.iterfind("{*}calcPr"))
    targets = {link.get("Id"): link.get("Target", "") for link in links}
    shared = _raised(read("sharedStrings.xml"))
    for sheet in map(_attributes, book.iterfind("{*}sheets/{*}sheet")):
        visible = sheet.get("state", "visible") == "visible"
        if visible if wanted is None else fold(sheet["name"]) == fold(wanted):
            xml = read(targets[sheet["id"]])
            formats = _SheetScan(percents).run(xml, zero_is_unsaved=uncomputed)
            formats.raised = shared | _raised(xml)
            yield sheet["name"], formats


def _raised(xml: bytes) -> dict[str, str]:
    """Map each rich text in which a superscript follows a digit to what it shows."""
    found = {}
    if b"superscript" in xml:
        for text in ElementTree.fromstring(xml).iterfind(".//{*}r/.."):
            bare = shown = ""
            for run in text.iterfind("{*}r"):
                part = run.findtext("{*}t", "")
                is_raised = run.find("{*}rPr/{*}vertAlign[@val='superscript']") is not None
                shown += part.translate(_RAISED) if is_raised and shown[-1:].isdigit() else part
                bare += part
            found[bare.strip()] = shown.strip()
    return found


@cache
def _column_index(letters: str) -> int:
    return sum((ord(char) - 64) * 26**k for k, char in enumerate(reversed(letters.upper()))) - 1


def _position(reference: str) -> tuple[int, int]:
    """Return the row and column of a reference such as B7."""
    letters = reference.rstrip("0123456789")
    return int(reference[len(letters) :]) - 1, _column_index(letters)


class _SheetScan:
    """One pass over a worksheet's XML, which builds no tree."""

    def __init__(self, percent_styles: set[str]) -> None:
        self._percent_styles = percent_styles
        self._formats = Formats()
        self._row = self._column = -1
        self._cell: dict[str, str] = {}
        self._formulas: dict[tuple[int, int], str] = {}
        """The saved value of each formula that does not give text."""
        self._parser = expat.ParserCreate()
        self._parser.StartElementHandler = self._start

    def run(self, xml: bytes, *, zero_is_unsaved: bool) -> Formats:
        self._parser.Parse(xml, True)
        values = {cell: value.strip() for cell, value in self._formulas.items()}
        placeholders = zero_is_unsaved and set(values.values()) == {"0"}
        self._formats.unsaved = [
            cell for cell, value in values.items() if placeholders or not value
        ]
        return self._formats

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        if ":" in tag:
            tag = tag.partition(":")[2]
        if tag == "c":
            self._cell, self._parser.CharacterDataHandler = attributes, None
            if "r" in attributes:
                self._row, self._column = _position(attributes["r"])
            else:
                self._column += 1
        elif tag in ("v", "is"):
            self._formats.fill(self._row, self._column)
            if self._cell.get("s", "0") in self._percent_styles:
                self._formats.percents.append((self._row, self._column))
            if (self._row, self._column) in self._formulas:
                self._parser.CharacterDataHandler = self._formula_value
        elif tag == "f" and self._cell and self._cell.get("t") not in ("str", "inlineStr"):
            self._formats.fill(self._row, self._column)
            self._formulas[self._row, self._column] = ""
        elif tag == "row":
            self._row, self._column = int(attributes.get("r", self._row + 2)) - 1, -1
        elif tag == "mergeCell":
            first, _, last = attributes["ref"].partition(":")
            (top, left), (bottom, _) = _position(first), _position(last or first)
            self._formats.merged.append((top, bottom, left))
        elif tag == "extLst":  # Its elements use the same names for other things.
            self._cell, self._parser.CharacterDataHandler = {}, None

    def _formula_value(self, text: str) -> None:
        self._formulas[self._row, self._column] += text
