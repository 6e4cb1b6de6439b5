"""Finding the table in a file: its sheet, its header, and the rows that are data."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from distopt.errors import InputError
from distopt.tables.cells import Cell, as_text, fold, is_blank, readings
from distopt.tables.grid import Grid, read_grids
from distopt.tables.table import Table, locate

HEADER_WITHIN = 100
"""How many rows of titles and notes may stand above the header."""

SUMMARIES = frozenset({"total", "totals", "sum", "mean", "average"})


def read_table(
    path: str | PathLike[str],
    sheet: str | None = None,
    columns: Sequence[str] | None = None,
    *,
    expect: Sequence[str] = (),
) -> Table:
    """Read a CSV file or a workbook, as people save them.

    Titles above the header, a row of units below it, empty rows and a closing row of totals
    are left out.

    Args:
        path: A workbook (.xlsx, .xlsm, .xls, .ods), or UTF-8 text with commas, semicolons or tabs.
        sheet: Needed only where several sheets could be the table.
        columns: Names for the columns of a file that has no header.
        expect: Names that the caller will ask for. They help to find the sheet and the header.
    """
    path = Path(path)
    wanted = {fold(name) for name in (*expect, *(columns or ()))}
    name, grid = _choose_sheet(path, list(read_grids(path, sheet)), wanted)
    where = locate(path, name)
    header = _header(grid, wanted)
    if columns is not None:
        names, body = list(columns), _below_given_names(where, grid, header, columns)
    elif not grid:
        raise InputError(f"{where} is empty. It needs at least a row of column names.")
    elif header is None:
        raise InputError(
            f"{where} has no header: row {grid[_first_data(grid)][0]} holds numbers, with no "
            "column names above it. Add a row of names, or name the columns in order with "
            '--columns a,b,c (in a campaign or job file, columns = ["a", "b", "c"]).'
        )
    else:
        names, body = [as_text(cell) for cell in grid[header][1]], grid[header + 1 :]
        if name is None:
            _check_widths(where, body, len(names))
    body = _without_summaries(_without_units([row for row in body if not _is_comment(row[1])]))
    kept = [j for j, column in enumerate(names) if column]
    body = [(n, row) for n, row in body if any(row[j] != "" for j in kept if j < len(row))]
    return Table(
        path,
        name,
        names=[names[j] for j in kept],
        rows=[number for number, _ in body],
        columns=[[row[j] if j < len(row) else "" for _, row in body] for j in kept],
    )


def _filled(row: list[Cell]) -> list[Cell]:
    return [cell for cell in row if cell != ""]


def _width(row: list[Cell]) -> int:
    return max(j + 1 for j, cell in enumerate(row) if cell != "")


def _has_number(row: list[Cell]) -> bool:
    return any(readings(cell) for cell in row)


def _matches(row: list[Cell], wanted: set[str]) -> int:
    return len(wanted & {fold(as_text(cell)) for cell in row}) if wanted else 0


def _first_data(grid: Grid) -> int:
    """Return the index of the first wide row that holds a number; past the top if none does."""
    top = [row for _, row in grid[:HEADER_WITHIN]]
    widths = [len(_filled(row)) for row in top]
    widest = max((n for n, row in zip(widths, top, strict=True) if _has_number(row)), default=0)
    # Above a full row of names, a number belongs to a title.
    full = next((i for i, n in enumerate(widths) if n >= widest), 0)
    start = full if top and not _has_number(top[full]) else 0
    wide = (i for i in range(start, len(top)) if 2 * widths[i] > widest and _has_number(top[i]))
    return next(wide, len(top))


def _header(grid: Grid, wanted: set[str]) -> int | None:
    """Return the index of the row of column names, if there is one."""
    top = [row for _, row in grid[:HEADER_WITHIN]]
    matches = [_matches(row, wanted) for row in top]
    if max(matches, default=0) > 1:
        return matches.index(max(matches))
    first = _first_data(grid)
    best = max(range(first), key=lambda i: len(set(_filled(top[i]))), default=None)
    if best is None or (
        first < len(top) and 2 * len(_filled(top[best])) <= len(_filled(top[first]))
    ):
        return None
    return best


def _choose_sheet(
    path: Path, sheets: list[tuple[str | None, Grid]], wanted: set[str]
) -> tuple[str | None, Grid]:
    def likeness(grid: Grid) -> tuple[int, bool, bool]:
        top = [row for _, row in grid[:HEADER_WITHIN]]
        return (
            max((_matches(row, wanted) for row in top), default=0),
            any(len(_filled(row)) > 1 and _has_number(row) for row in top),
            any(len(_filled(row)) > 1 for row in top),
        )

    if len(sheets) == 1:
        return sheets[0]
    scores = [likeness(grid) for _, grid in sheets]
    best = [sheet for sheet, score in zip(sheets, scores, strict=True) if score == max(scores)]
    if len(best) > 1 and any(max(scores)):
        raise InputError(
            f"{path} has several sheets that could be the table: "
            f"{', '.join(repr(name) for name, _ in best)}. "
            'Choose one with --sheet (in a campaign or job file, sheet = "...").'
        )
    return best[0]


def _below_given_names(where: str, grid: Grid, header: int | None, columns: Sequence[str]) -> Grid:
    """Return the data of a file whose columns the caller has named."""
    if header is not None:
        number, row = grid[header]
        if [fold(as_text(cell)) for cell in _filled(row)] != [fold(name) for name in columns]:
            raise InputError(
                f"{where}, row {number} is a header, with other names than those given. "
                "Leave out `columns`, which is for files without one."
            )
        body = grid[header + 1 :]
    else:
        # Only titles are skipped: a sparse first row is still data.
        body = grid[next((i for i, (_, row) in enumerate(grid) if _has_number(row)), 0) :]
    width = max((_width(row) for _, row in body), default=len(columns))
    if width != len(columns) and all(_width(row) != len(columns) for _, row in body):
        raise InputError(
            f"{where} has {width} columns, but {len(columns)} names were given. "
            "Give one name for each column, in order."
        )
    _check_widths(where, body, len(columns))
    return body


def _check_widths(where: str, body: Grid, width: int) -> None:
    for number, row in body:
        if len(row) > width and _width(row) > width and not _is_comment(row):
            raise InputError(
                f"{where}, row {number} has {_width(row)} cells, but there are {width} columns. "
                "Put quotation marks around a cell that holds the separator, or name the column."
            )


def _is_comment(row: list[Cell]) -> bool:
    return isinstance(row[0], str) and row[0].startswith(("# ", "```")) and not _has_number(row)


def _without_units(body: Grid) -> Grid:
    """Drop a first row that holds only words, each of them above a number."""
    if len(body) < 2 or _has_number(body[0][1]):
        return body
    below = [row for _, row in body[1:HEADER_WITHIN]]
    units = all(
        is_blank(cell) or any(j < len(row) and readings(row[j]) for row in below)
        for j, cell in enumerate(body[0][1])
    )
    return body[1:] if units else body


def _without_summaries(body: Grid) -> Grid:
    """Drop closing rows labelled "Total" or the like, unless samples carry that label too."""
    end = len(body)
    while end > 1:
        row = body[end - 1][1]
        label = _filled(row)[0]
        j = row.index(label)
        if fold(as_text(label)).rstrip(":") not in SUMMARIES or any(
            other[j : j + 1] == [label] for _, other in body[: end - 1]
        ):
            break
        end -= 1
    return body[:end]
