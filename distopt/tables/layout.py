"""Finding the table in a file: its sheet, its header, and the rows that are data."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Literal

from distopt.errors import InputError
from distopt.tables.cells import DASHES, Cell, as_text, column_letter, fold
from distopt.tables.grid import Grid, SheetRow, read_grids
from distopt.tables.header import (
    HEADER_WITHIN,
    filled,
    find_header,
    first_data,
    has_number,
    headings,
    matches,
)
from distopt.tables.messages import listing, locate, skipped
from distopt.tables.summaries import without_summaries
from distopt.tables.table import Heading, Means, Table


def read_table(
    path: str | PathLike[str],
    sheet: str | None = None,
    columns: Sequence[str] | None = None,
    *,
    expect: Sequence[str] = (),
    encoding: str | None = None,
    decimal: Literal[".", ","] | None = None,
    percent: Literal["shown", "stored"] | None = None,
    means: Means | None = None,
    summaries: Sequence[str] | None = None,
    where: Mapping[str, Cell | list[Cell]] | None = None,
) -> Table:
    """Read a CSV file or a workbook, as a spreadsheet shows it.

    Titles, remarks, repeats of the header and summaries are left out, and named in `Table.notes`.

    Args:
        path: A workbook (.xlsx, .xlsm, .xls, .ods), or text with commas, semicolons, tabs or bars.
        sheet: Needed only where several sheets could be the table.
        columns: Names for the columns of a file that has no header.
        expect: The columns that the caller will use. They help to find the sheet, the header and
            the decimal mark.
        encoding: Of a text file that is not UTF-8, UTF-16 or Windows-1252.
        decimal: The decimal mark, where the numbers do not show it.
        percent: With "stored", a workbook's cell that shows 31 % is 0.31.
        means: What texts such as "n.d." stand for.
        summaries: The labels of the rows that are no samples, in place of finding them.
        where: Keep only the rows that have this value, or one of these, in each column named.

    Returns:
        The table. Its cells are judged only when their column is asked for.

    Raises:
        InputError: The file cannot be read, or it leaves open where the table is.
    """
    path = Path(path)
    wanted = {fold(name) for name in (*expect, *(columns or ()), *(where or ()))}
    grids = read_grids(path, sheet, encoding)
    grid = _choose_sheet(path, grids, wanted)
    place, rows = locate(path, grid.sheet), grid.rows
    header = find_header(rows, wanted)
    if columns is not None:
        header, named = _given_names(place, grid, header, columns)
    elif not rows:
        raise InputError(f"{place} is empty. It needs at least a row of column names.")
    elif header is None:
        raise InputError(
            f"{place} has no header: row {rows[first_data(rows)][0]} holds numbers, with no "
            "column names above it. Add a row of names, or name the columns in order with "
            '--columns a,b,c (in a campaign or job file, columns = ["a", "b", "c"]).'
        )
    else:
        named = headings(rows[header])

    body, remarks = _split(rows[header.stop :], rows[header], len(filled([h.name for h in named])))
    if grid.separator or columns is not None:
        _check_widths(place, body, len(named))
    width = max([len(named), *(len(cells) for _, cells in body)])
    named += [Heading("")] * (width - len(named))
    cells = [[row[j] if j < len(row) else "" for _, row in body] for j in range(width)]
    kept = [j for j in range(width) if named[j].name or cells[j].count("") < len(body)]
    titled = [number for number, _ in rows[header]]
    others = [repr(each.sheet) for each in grids if each is not grid and each.rows]
    table = Table(
        path,
        grid.sheet,
        [named[j] if named[j].name else _unnamed(j) for j in kept],
        [number for number, _ in body],
        [cells[j] for j in kept],
        notes=(
            *grid.notes,
            *([f"Sheets not read: {listing(others)}."] if others else []),
            *skipped(rows[: header.start], "above the table"),
            *([f"Rows {listing(titled)} are read as the header."] if len(titled) > 1 else []),
            *skipped(remarks, "of remarks or column names"),
        ),
        separator=grid.separator,
        decimal=decimal,
        used=tuple(expect),
    )
    table = without_summaries(table.translated(means) if means else table, summaries)
    if percent == "stored":
        table = table.as_stored()
    if where:
        table = table.where_equal({n: v if isinstance(v, list) else [v] for n, v in where.items()})
    return table


def _unnamed(index: int) -> Heading:
    return Heading(f"column {column_letter(index)}", given=False)


def _width(cells: list[Cell]) -> int:
    return max(j + 1 for j, cell in enumerate(cells) if cell != "")


def _choose_sheet(path: Path, grids: list[Grid], wanted: set[str]) -> Grid:
    def likeness(grid: Grid) -> tuple[int, bool, bool]:
        top = [cells for _, cells in grid.rows[:HEADER_WITHIN]]
        return (
            max((matches(cells, wanted) for cells in top), default=0),
            any(len(filled(cells)) > 1 and has_number(cells) for cells in top),
            any(len(filled(cells)) > 1 for cells in top),
        )

    if len(grids) == 1:
        return grids[0]
    scores = list(map(likeness, grids))
    best = [grid for grid, score in zip(grids, scores, strict=True) if score == max(scores)]
    if len(best) > 1 and any(max(scores)):
        raise InputError(
            f"{path} has several sheets that could be the table: "
            f"{', '.join(repr(grid.sheet) for grid in best)}. "
            'Choose one with --sheet (in a campaign or job file, sheet = "...").'
        )
    return best[0]


def _given_names(
    where: str, grid: Grid, header: slice | None, columns: Sequence[str]
) -> tuple[slice, list[Heading]]:
    """Return the header, which may be empty, and the headings of columns that the caller names."""
    rows = grid.rows
    if header is not None:
        found = headings(rows[header])
        if [fold(each.name) for each in found if each.name] != list(map(fold, columns)):
            raise InputError(
                f"{where}, row {rows[header.start][0]} is a header, with other names than those "
                "given. Leave out `columns`, which is for files without one."
            )
        names = iter(columns)
        return header, [Heading(next(names) if each.name else "") for each in found]
    # Only titles are skipped: a sparse first row is still data.
    start = next((i for i, (_, cells) in enumerate(rows) if has_number(cells)), 0)
    # A sheet's table may start in any column.
    starts = (cells.index(filled(cells)[0]) for _, cells in rows[start:])
    margin = 0 if grid.separator else min(starts, default=0)
    widths = {_width(cells) - margin for _, cells in rows[start:]}
    if widths and len(columns) not in widths:
        raise InputError(
            f"{where} has {max(widths)} columns, but {len(columns)} names were given. "
            "Give one name for each column, in order."
        )
    return slice(start, start), [Heading(name) for name in [*[""] * margin, *columns]]


def _split(
    rows: list[SheetRow], header: list[SheetRow], width: int
) -> tuple[list[SheetRow], list[SheetRow]]:
    """Part the samples from comments, lone texts, dashes and repeats of the header."""
    names = {as_text(cell) for _, cells in header for cell in filled(cells)}
    body: list[SheetRow] = []
    remarks: list[SheetRow] = []
    for row in rows:
        cells = row[1]
        first, size = cells[0], len(cells) - cells.count("")
        comment = isinstance(first, str) and first.startswith(("# ", "```"))
        repeated = len(names.intersection(cells)) > max(size / 2, 1)
        ruled = all(isinstance(cell, str) and not cell.strip(DASHES) for cell in cells)
        is_remark = (
            repeated or ruled or ((comment or (size == 1 and width > 2)) and not has_number(cells))
        )
        (remarks if is_remark else body).append(row)
    return body, remarks


def _check_widths(where: str, body: list[SheetRow], width: int) -> None:
    for number, cells in body:
        if len(cells) > width and _width(cells) > width:
            raise InputError(
                f"{where}, row {number} has {_width(cells)} cells, but there are {width} columns. "
                "Put quotation marks around a cell that holds the separator, or name the column."
            )
