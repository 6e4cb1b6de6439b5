"""A table's columns by name, as numbers or as text, with errors that name the cell."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from distopt.errors import InputError
from distopt.tables.cells import (
    FAILED,
    Cell,
    as_text,
    decimal_marks,
    fold,
    is_blank,
    plain,
    readings,
    unit_of,
)


def locate(path: Path, sheet: str | None) -> str:
    """Name a file, and its sheet if it has sheets, for a message."""
    return str(path) if sheet is None else f"{path}, sheet {sheet!r}"


@dataclass(frozen=True)
class Table:
    """The data rows of one sheet.

    A column is found by its exact name or else whatever its case and spacing. Cells are judged
    only when their column is asked for, so other columns may hold anything.
    """

    path: Path
    sheet: str | None
    names: list[str]
    rows: list[int]
    """Each data row's number, as a spreadsheet shows it."""
    columns: list[list[Cell]]

    def __len__(self) -> int:
        return len(self.rows)

    def __contains__(self, name: str) -> bool:
        return bool(self._positions(name))

    @property
    def where(self) -> str:
        """The file and sheet, for a message."""
        return locate(self.path, self.sheet)

    def place(self, index: int, name: str | None = None) -> str:
        """Name a data row (counted from 0), or one cell of it, for a message."""
        row = f"{self.where}, row {self.rows[index]}"
        return row if name is None else f"{row}, column {self.find(name)!r}"

    def find(self, name: str) -> str:
        """Return a column's name as the table spells it."""
        return self.names[self._position(name)]

    def holding(self, names: Sequence[str]) -> "Table":
        """Return the table without the rows that are empty in all of these columns."""
        columns = [self.columns[self._position(name)] for name in names]
        kept = [i for i in range(len(self)) if any(column[i] != "" for column in columns)]
        return replace(
            self,
            rows=[self.rows[i] for i in kept],
            columns=[[column[i] for i in kept] for column in self.columns],
        )

    def items(self) -> Iterator[tuple[str, list[Cell | None]]]:
        """Yield each column to be copied: plain numbers as numbers, and the rest as it stands."""
        for name, cells in zip(self.names, self.columns, strict=True):
            yield name, [plain(cell) for cell in cells]

    def texts(self, name: str) -> list[str]:
        """Return a column as text, with ``""`` for an empty cell."""
        return [as_text(cell) for cell in self.columns[self._position(name)]]

    def failed(self, name: str) -> NDArray[np.bool_]:
        """Say for each row whether the cell reads "failed" (or "NaN")."""
        return np.array([text.casefold() in FAILED for text in self.texts(name)], dtype=bool)

    def is_numeric(self, name: str) -> bool:
        """Say whether most of what a column holds is numbers."""
        cells = [cell for cell in self.columns[self._position(name)] if not is_blank(cell)]
        unit = unit_of(self.find(name))
        return 2 * sum(n for c, n in Counter(cells).items() if readings(c, unit)) > len(cells)

    def numbers(self, name: str, *, required: bool = False) -> NDArray[np.float64]:
        """Return a column as numbers, with NaN where a cell is empty, "n/a" or "failed".

        Raises:
            InputError: For any other text, and for a cell without a value if `required`.
        """
        cells = self.columns[self._position(name)]
        unit = unit_of(self.find(name))
        distinct = {cell: readings(cell, unit) for cell in dict.fromkeys(cells)}
        marks = decimal_marks(distinct.values())
        values: dict[Cell, float] = {}
        for cell, found in distinct.items():
            if len(set(found.values())) == 1:
                values[cell] = next(iter(found.values()))
            elif found and (mark := self._decimal_mark(as_text(cell), marks)):
                values[cell] = found[mark]
            elif is_blank(cell) and not required:
                values[cell] = np.nan
            else:
                place = self.place(cells.index(cell), name)
                raise InputError(f"{place}: {_complaint(cell, found, required=required)}")
        return np.array([values[cell] for cell in cells], dtype=np.float64)

    def matrix(self, names: Sequence[str], *, required: bool = False) -> NDArray[np.float64]:
        """Return several columns as numbers, of shape (rows, names)."""
        return np.column_stack([self.numbers(name, required=required) for name in names])

    def _decimal_mark(self, text: str, column_marks: set[str]) -> str | None:
        """Settle 1.234 or 1,234 by how the column's other numbers are written, or the table's."""
        marks = column_marks or self._marks
        if "." in text:
            doubted = "," in column_marks or marks == {","}
            return None if doubted else "."
        return next(iter(marks)) if len(marks) == 1 else None

    @cached_property
    def _marks(self) -> set[str]:
        return decimal_marks(readings(cell) for column in self.columns for cell in set(column))

    def _positions(self, name: str) -> list[int]:
        exact = [j for j, own in enumerate(self.names) if own == name]
        return exact or self._folded.get(fold(name), [])

    @cached_property
    def _folded(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for j, name in enumerate(self.names):
            positions.setdefault(fold(name), []).append(j)
        return positions

    def _position(self, name: str) -> int:
        positions = self._positions(name)
        if len(positions) > 1:
            raise InputError(
                f"{self.where} has {len(positions)} columns named {name!r}. Rename all but one."
            )
        if not positions:
            close = get_close_matches(name, self.names, n=1)
            raise InputError(
                f"{self.where} has no column {name!r}. "
                + (f"Did you mean {close[0]!r}? " if close else "")
                + f"Its columns are {', '.join(map(repr, self.names))}."
            )
        return positions[0]


def _complaint(cell: Cell, found: dict[str, float], *, required: bool) -> str:
    if found:
        low, high = sorted(found.values(), key=abs)
        return (
            f"{cell!r} could be {low:g} or {high:g}. "
            "Use one decimal mark throughout, and no mark between thousands."
        )
    if cell == "":
        return "the cell is empty. Fill in its number, or remove the row."
    remedy = "" if required else ', or leave the cell empty, or write "failed"'
    return f"{as_text(cell)[:60]!r} is not a number. Write the number alone{remedy}."
