"""What one cell says: a name, a number in either decimal convention, a measurement, or nothing."""

import math
import re
import unicodedata
from collections.abc import Sequence

from distopt.measurements import Parts, side, split_measurement

Cell = float | str
"""A workbook's number, or stripped text. An empty cell is ``""``."""


class Percent(float):
    """A workbook's number in a percent format, as it is shown: 31 where 0.31 is stored."""


FAILED = frozenset({"failed", "fail", "nan"})
"""Words for an experiment that was made and gave no value."""

DASHES = "-\u2013\u2014"
NOT_MEASURED = FAILED | {"", "n/a", "#n/a", "na", "n.a.", *DASHES}

NOT_DETECTED = frozenset({"n.d.", "n.d", "n. d.", "nd", "n/d", "not detected", "n.r.", "nr", "bdl"})
"""Words that some use for a result of nothing, and others for a result that nobody took."""

DITTO = frozenset({'"', "''", "〃", "”", "″", "ditto", "dito", "dto.", "idem", "same as above"})

_BALANCE = re.compile(
    r"(?:bal|balanced?|rem|remainder|remaining|rest[eo]?|base|matrix|q\. ?s|qs"
    r"|(?:ad|to) 100 ?%?|余量?|残部?)\.?",
    re.IGNORECASE,
)

UNSAVED_FORMULA = "#UNSAVED!"
"""Stands for a formula whose workbook holds no value for it."""

SUPERSCRIPTS = "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻"

# Unicode's own normalisation would also make 102 of 10², and 4551 of 455 with a footnote mark.
_AS_ASCII = {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)} | {
    ord(char): plain
    for chars, plain in {"\u2212\u2013": "-", "\xa0\u2009\u202f\u3000'\u2019": " "}.items()
    for char in chars
}
_POWER = re.compile(rf"(?:(.+?) ?[x×*·⋅] ?|([+-]?))10(?:\^\(?([+-]?[0-9]+)\)?|([{SUPERSCRIPTS}]+))")


def _pattern(mark: str, group: str) -> re.Pattern[str]:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{group} ]\d{{3}})+)"
    return re.compile(rf"[+-]?(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?", re.ASCII)


PLAIN_DECIMAL = re.compile(r"-?[0-9]+\.(?:[0-9]{1,2}|[0-9]{4,})|-?0\.[0-9]{3}")
"""Matches the numbers that `float` reads, and in which the point cannot part thousands."""
_WITH_UNIT = re.compile(r"[-\u2212]?[\d.,]+(?:\s|(?=[°℃]))((?:[°℃]|[^\W\d])+(?:/[^\W\d]+)?%?)")
_CONVENTIONS = {".": (_pattern(".", ","), ","), ",": (_pattern(",", "."), ".")}


def fold(name: str) -> str:
    """Return a column's name without what people vary in it: case, spacing and character width.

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


def is_error(text: str) -> bool:
    """Say whether a cell shows a spreadsheet's error, or is a formula with no saved value."""
    return bool(re.fullmatch(r"#[A-Z/0]+[!?]", text))


def spelling(cell: Cell) -> str:
    """Return a cell's text, with one spelling for all the words for "not detected"."""
    text = as_text(cell)
    return "n.d." if text.casefold() in NOT_DETECTED and text != "Nd" else text


def is_balance(cell: Cell) -> bool:
    """Say whether a cell gives its component whatever the others leave, as ``bal.`` does."""
    return isinstance(cell, str) and bool(_BALANCE.fullmatch(cell))


def split_cell(text: str) -> Parts:
    """Split off an error or a bound. Text that has neither is returned whole, as the value."""
    parts = split_measurement(text := text.translate(_AS_ASCII))
    # In 1.2 ± 0.1 × 10⁻³ the power may or may not belong to both.
    is_ambiguous = parts.error and _POWER.match(parts.error) and not _POWER.match(parts.value)
    return Parts(text) if is_ambiguous else parts


def censoring(cell: Cell) -> int:
    """Return -1 for a cell such as ``<0.1``, +1 for ``>1000``, and 0 for any other."""
    may_be = isinstance(cell, str) and not cell[:1].isdecimal()
    return side(split_cell(str(cell)).censored) if may_be else 0


def readings(cell: Cell, unit: str = "") -> dict[str, float]:
    """Return the cell's finite value under each decimal mark that can read it.

    ``"1.5"`` has one reading, ``"15"`` two equal ones, ``"1,500"`` two that differ, and
    text has none. `unit` or a percent sign may follow the number. ``450 ± 12`` reads as 450,
    and ``<0.1`` as 0.1.
    """
    if not isinstance(cell, str):
        return dict.fromkeys(_CONVENTIONS, float(cell)) if math.isfinite(cell) else {}
    value, error, _ = split_cell(cell)
    found = _number(value, unit)
    if error:
        errors = _number(error, unit)
        return {mark: each for mark, each in found.items() if errors.get(mark, -1) >= 0}
    return found


def _number(text: str, unit: str) -> dict[str, float]:
    if not text[-1:].isdecimal() or unit[-1:].isdecimal():
        text = _without_unit(text, unit)
    if "10" in text and (power := _POWER.fullmatch(text)):
        exponent = power[3] or unicodedata.normalize("NFKC", power[4]).translate(_AS_ASCII)
        text = f"{power[1] or power[2] + '1'}e{exponent}"
    text = text.strip()
    found = {}
    for mark, (pattern, group) in _CONVENTIONS.items():
        if pattern.fullmatch(text):
            value = float(text.replace(group, "").replace(" ", "").replace(mark, "."))
            if math.isfinite(value):
                found[mark] = value
    return found


def _without_unit(text: str, unit: str) -> str:
    for start in range(max(len(text) - len(unit), 1), len(text)):
        if unicodedata.normalize("NFKC", text[start:]) == unit:  # One sign may stand for °C.
            return text[:start].strip()
    return text.removesuffix("%").strip()


def unit_of(name: str) -> str:
    """Return the unit in a column's name: ``MPa`` from ``YS (MPa)`` or ``YS [MPa]``."""
    plain = unicodedata.normalize("NFKC", name)
    match = re.search(r"[(\[]((?:1/)?[^\d()\[\]][^()\[\]]*)[)\]]$", plain)
    return match[1].strip() if match else ""


def unit_in(cells: Sequence[Cell]) -> str:
    """Return the one unit that follows the number in most cells: ``°C`` from ``60 °C``."""
    texts = (c for c in cells if isinstance(c, str) and not c[-1:].isdecimal())
    ends = (parts.error or parts.value for parts in map(split_cell, texts))
    units = [match[1] for text in ends if (match := _WITH_UNIT.fullmatch(text))]
    is_usual = len(set(units)) == 1 and 2 * len(units) > len(cells) - cells.count("")
    return unicodedata.normalize("NFKC", units[0]) if is_usual else ""


def column_letter(index: int) -> str:
    """Name a column, counted from 0, as a spreadsheet does."""
    return (column_letter(index // 26 - 1) if index >= 26 else "") + chr(ord("A") + index % 26)
