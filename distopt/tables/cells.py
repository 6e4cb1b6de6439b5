"""What one cell says: a name, a number in either decimal convention, or nothing."""

import math
import re
import unicodedata
from collections.abc import Iterable

Cell = float | str
"""A workbook's number, or stripped text. An empty cell is ``""``."""

FAILED = frozenset({"failed", "fail", "nan"})
"""Words for an experiment that was made and gave no value."""

NOT_MEASURED = FAILED | {"", "n/a", "#n/a", "na", "n.a.", "n.d.", "-", "\u2013", "\u2014"}


def _pattern(mark: str, group: str) -> re.Pattern[str]:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{group} ]\d{{3}})+)"
    return re.compile(rf"[+-]?(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?", re.ASCII)


_CONVENTIONS = {".": (_pattern(".", ","), ","), ",": (_pattern(",", "."), ".")}


def fold(name: str) -> str:
    """Return a name without what people vary in it: case, spacing and character width.

    The apostrophe that keeps a spreadsheet from reading text as a formula goes too.
    """
    plain = unicodedata.normalize("NFKC", name).casefold().removeprefix("'")
    return re.sub(r"[\s_]+|(?<=\w)-(?=\w)", "", plain)


def as_text(cell: Cell) -> str:
    """Return a cell as it reads on the screen: 7, not 7.0."""
    return cell if isinstance(cell, str) else f"{cell:.15g}"


def is_blank(cell: Cell) -> bool:
    """Say whether a cell is empty, or holds one of the usual words for "no value"."""
    return isinstance(cell, str) and cell.casefold() in NOT_MEASURED


def readings(cell: Cell, unit: str = "") -> dict[str, float]:
    """Return the cell's finite value under each decimal mark that can read it.

    ``"1.5"`` has one reading, ``"15"`` two equal ones, ``"1,500"`` two that differ, and
    text has none. `unit` may follow the number.
    """
    if not isinstance(cell, str):
        return dict.fromkeys(_CONVENTIONS, cell) if math.isfinite(cell) else {}
    text = unicodedata.normalize("NFKC", cell).replace("\u2212", "-")
    text = text.removesuffix(unit if text.endswith(unit) else "%" * ("%" in unit)).strip()
    found = {}
    for mark, (pattern, group) in _CONVENTIONS.items():
        if pattern.fullmatch(text):
            value = float(text.replace(group, "").replace(" ", "").replace(mark, "."))
            if math.isfinite(value):
                found[mark] = value
    return found


def plain(cell: Cell) -> Cell | None:
    """Return a number where that loses nothing, as it would from "007" or "1,5"."""
    if isinstance(cell, str) and re.fullmatch(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?", cell):
        return float(cell) if "." in cell else int(cell)
    return None if cell == "" else cell


def decimal_marks(all_readings: Iterable[dict[str, float]]) -> set[str]:
    """Return the decimal marks that some cell can only be read with."""
    return {mark for found in all_readings if len(found) == 1 for mark in found}


def unit_of(name: str) -> str:
    """Return the unit in a column's name: ``MPa`` from ``YS (MPa)`` or ``YS [MPa]``."""
    match = re.search(r"[(\[]([^\d()\[\]][^()\[\]]*)[)\]]$", unicodedata.normalize("NFKC", name))
    return match[1].strip() if match else ""
