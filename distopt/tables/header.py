"""Finding a table's header, which may take several rows, and naming its columns."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise, zip_longest

from distopt.tables.cells import (
    DASHES,
    FAILED,
    NOT_DETECTED,
    Cell,
    as_text,
    censoring,
    fold,
    is_blank,
    readings,
    unit_of,
)
from distopt.tables.grid import SheetRow
from distopt.tables.table import Heading

HEADER_WITHIN = 100
"""How many rows of titles and notes may stand above the header."""

_RESULTS = (FAILED | NOT_DETECTED) - {"nd", "nr"}
"""Words that only a sample's row holds. Nd is an element, and Nr a number."""
_NOT_A_NAME = re.compile(
    r"(?:[\W\d]|(?:mean|average|avg|sd|std|error|value|min|max|[MG]Pa|HV)\b).*", re.I
)
"""Matches what says nothing without the group above it, such as "mean" or "°C"."""


def filled(cells: Sequence[Cell]) -> list[Cell]:
    return [cell for cell in cells if cell != ""]


def has_number(cells: Sequence[Cell]) -> bool:
    """Say whether a row holds a number. A bound does not count: ``<45`` may name a column."""
    return any(readings(cell) and not censoring(cell) for cell in cells)


def matches(cells: Sequence[Cell], wanted: set[str]) -> int:
    """Count the wanted names, folded, that a row holds."""
    return len(wanted & {fold(as_text(cell)) for cell in cells}) if wanted else 0


def first_data(rows: list[SheetRow]) -> int:
    """Return the index of the first wide row that holds a number; past the top if none does."""
    top = [cells for _, cells in rows[:HEADER_WITHIN]]
    widths, numeric = [len(filled(cells)) for cells in top], list(map(has_number, top))
    widest = max((n for n, has in zip(widths, numeric, strict=True) if has), default=0)
    # Above a full row of names, a number belongs to a title.
    full = next((i for i, n in enumerate(widths) if n >= widest), 0)
    start = full if top and not numeric[full] else 0
    wide = (i for i in range(start, len(top)) if 2 * widths[i] > widest and numeric[i])
    return next(wide, len(top))


def find_header(rows: list[SheetRow], wanted: set[str]) -> slice | None:
    """Return the header's rows: the fullest row of names, and the neighbours that add to it."""
    main = _main_row(rows, wanted)
    if main is None:
        return None
    start, stop = main, main + 1
    while stop < min(main + 3, len(rows) - 1) and _continues(rows[start:stop], rows[stop:]):
        stop += 1
    while start > max(main - 2, 0) and _completes(rows[start - 1], rows[start:stop], wanted):
        start -= 1
    return slice(start, stop)


def headings(header: Sequence[SheetRow]) -> list[Heading]:
    """Name each column from the rows of the header. One that has no name gets ``""``."""
    top, *lower = ([as_text(cell) for cell in cells] for _, cells in header)
    found = [Heading(text) for text in top]
    for texts in lower:
        found = _joined(found, [text if text.strip(DASHES) else "" for text in texts])
    return found


def _main_row(rows: list[SheetRow], wanted: set[str]) -> int | None:
    top = [cells for _, cells in rows[:HEADER_WITHIN]]
    counts = [matches(cells, wanted) for cells in top]
    if max(counts, default=0) > 1:
        return counts.index(max(counts))
    # One wanted name may also stand in a title, or in front of a row of numbers.
    for i in (i for i, (this, below) in enumerate(pairwise(counts)) if this > below):
        names = filled(top[i])
        is_full = all(len(names) >= len(filled(cells)) for cells in top[i:])
        if is_full and sum(not readings(name) for name in names) > 2:
            return i
    first = first_data(rows)
    fullest = max(range(first), key=lambda i: len(set(filled(top[i]))), default=None)
    if fullest is None or first == len(top):
        return fullest
    # With its neighbours, a header names most of the columns. A title does not.
    near = top[max(fullest - 1, 0) : min(fullest + 2, first)]
    named = {j for cells in near for j, cell in enumerate(cells) if cell != ""}
    return fullest if counts[fullest] or 2 * len(named) > len(filled(top[first])) else None


def _lacking(names: Sequence[str]) -> set[int]:
    """Return the columns that have no name, or one that another has too."""
    counts = Counter(names)
    return {j for j, name in enumerate(names) if not name or counts[name] > 1}


def _continues(header: list[SheetRow], rest: list[SheetRow]) -> bool:
    """Say whether the next row is units, above numbers, or names for columns that lack one."""
    cells, names = rest[0][1], [heading.name for heading in headings(header)]
    if has_number(cells) or any(as_text(c).casefold() in _RESULTS for c in cells):
        return False
    if any(map(censoring, cells)) and not _lacking(names):
        return False
    words = {j for j, cell in enumerate(cells) if not is_blank(cell)}
    words -= {j for j, name in enumerate(names) if cells[j : j + 1] == [name]}  # merged downwards
    below = [row for _, row in rest[1:HEADER_WITHIN]]
    numeric = {j for j in words if any(j < len(row) and readings(row[j]) for row in below)}
    fills = any(j >= len(names) for j in words) or bool(words & _lacking(names))
    recurs = any(row[j : j + 1] == [cells[j]] for row in below for j in words)
    return (fills and not recurs) or (bool(numeric) and numeric == words)


def _completes(row: SheetRow, header: list[SheetRow], wanted: set[str]) -> bool:
    """Say whether the row just above the header names columns that the header does not."""
    number, cells = row
    names = [heading.name for heading in headings(header)]
    if number + 1 != header[0][0] or has_number(cells):
        return False
    names += [""] * (len(cells) - len(names))
    given = {j for j, cell in enumerate(cells) if cell != ""}
    repeats = any(names[j] for j in _lacking(names))
    missing = matches(cells, wanted - set(map(fold, names)))
    return given != {0} and (repeats or bool(missing or given & _lacking(names)))


def _joined(upper: list[Heading], texts: list[str]) -> list[Heading]:
    """Join headings to the row below them.

    Either they are the names, with units below, or they are groups, which may span columns.
    """
    pairs = [(above or Heading(""), text or "") for above, text in zip_longest(upper, texts)]
    groups: list[str] = []
    for above, text in pairs:
        groups.append(above.name or (groups[-1] if groups and text else ""))
    spans, repeats = Counter(groups), Counter(texts)
    # Under groups, a row with no gaps holds every column's name.
    grouped = any(text and (not above.name or spans[above.name] > 1) for above, text in pairs)
    all_names = grouped and all(text for above, text in pairs if above.name)
    joined = []
    for (above, text), group in zip(pairs, groups, strict=True):
        whole = f"{group} {text}"
        aliases = tuple(filter(None, (*above.aliases, above.name, text, whole)))
        if not text or text == group:
            joined.append(above)
        elif not group:
            joined.append(Heading(text))
        elif spans[group] == 1 and not all_names:
            unit = unit_of(text) or text
            joined.append(Heading(group, (*aliases, f"{group} ({unit})"), unit))
        else:
            alone = repeats[text] == 1 and not _NOT_A_NAME.fullmatch(text)
            joined.append(Heading(text if alone else whole, aliases))
    return joined
