"""The wording of notes and errors about tables."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from distopt.tables.cells import DITTO, UNSAVED_FORMULA, Cell, as_text, is_balance, spelling

LISTED = 10
"""The most names or rows that a message lists."""
_QUOTED = 60
"""The most characters of a cell that a message quotes."""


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
    named = listing(f"{number} ({as_text(cell)[: _QUOTED // 2]!r})" for number, cell in firsts)
    size = "1 row" if len(rows) == 1 else f"{len(rows):,} rows"
    return (f"Skipped {size} {reason}: {named}.",) if rows else ()


def no_value(text: str) -> str:
    """Say why a cell shows no value, and what to do about it."""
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


def no_number(text: str, found: Mapping[str, float] | None, required: bool) -> str:
    """Say why a cell with these readings gives no number, and what to do about it."""
    text = text[:_QUOTED]
    if found:
        low, high = sorted(found.values(), key=abs)
        return (
            f"{text!r} could be {low:g} or {high:g}. Name the decimal mark: "
            f'{key("decimal", ",")} for {found[","]:g}, or "." for {found["."]:g}.'
        )
    if not text or text.startswith("#") or text.casefold() in DITTO:
        return no_value(text)
    if is_balance(text):
        return (
            f"{text!r} stands for the rest of a mixture, but this column is not declared as a "
            "component of one. Declare the mixture, or type the number."
        )
    if spelling(text) == "n.d." and not required:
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
