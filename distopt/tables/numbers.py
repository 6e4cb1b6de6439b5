"""One column as numbers: its decimal mark, its percentages, and its errors and bounds."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from distopt.arrays import Bools, Floats, Ints
from distopt.errors import InputError
from distopt.tables.cells import (
    PLAIN_DECIMAL,
    Cell,
    Percent,
    as_text,
    censoring,
    is_balance,
    is_blank,
    readings,
    spelling,
    split_cell,
)
from distopt.tables.messages import key, meaning, no_number


class MeasuredColumn(NamedTuple):
    """A column of results. Each array has an entry for each row."""

    values: Floats
    """NaN where nothing was measured."""
    sd: Floats
    """NaN where the error is not known."""
    censored: Ints
    """-1 where the true value is below the one given, +1 where it is above, and else 0."""
    notes: tuple[str, ...]
    """A sentence for each thing that was assumed."""


class NumberColumn:
    """Cells read under both decimal marks. `place` names a row's cell for a message."""

    def __init__(self, cells: Sequence[Cell], unit: str, place: Callable[[int], str]) -> None:
        self._cells, self.unit, self._place = cells, unit, place
        is_plain = PLAIN_DECIMAL.fullmatch  # Most cells of a long table are, and need no more.
        self._texts = {
            c: readings(c, unit) for c in set(cells) if type(c) is str and not is_plain(c)
        }
        texts = self._texts
        point = [texts[c].get(".", np.nan) if c in texts else float(c) for c in cells]
        comma = [
            texts[c].get(",", np.nan) if c in texts else np.nan if type(c) is str else c
            for c in cells
        ]
        both = np.array([point, comma], np.float64)
        self._point, self._comma = np.where(np.isfinite(both), both, np.nan)
        self._ambiguous = np.abs(self._point - self._comma) > 0

    @cached_property
    def marks(self) -> set[str]:
        """The decimal marks that some cell can only be read with."""
        point, comma = ~np.isnan(self._point), ~np.isnan(self._comma)
        return {mark for mark, only in ((".", point & ~comma), (",", comma & ~point)) if only.any()}

    def settle(self, elsewhere: Callable[[], set[str]], separator: str | None) -> str | None:
        """Return the mark that 1.040 or 1,040 has, by the other cells or by marks `elsewhere`."""
        if not self._ambiguous.any():
            return None
        if marks := self.marks or elsewhere():
            return next(iter(marks)) if len(marks) == 1 else None
        # Points are the usual mark, except among semicolons, or where 1.040 stands beside 820.
        points = (np.abs(self._point) < np.abs(self._comma))[self._ambiguous].all()
        hundreds = (np.abs(self._point[self._point == self._comma]) >= 100).any()
        return "." if points and separator != ";" and not hundreds else None

    def values(self, mark: str | None) -> Floats:
        """Return each cell's one value or, of two, that under `mark`; NaN for none."""
        chosen = {".": self._point, ",": self._comma, None: np.nan}[mark]
        return np.asarray(np.where(self._ambiguous, chosen, np.fmax(self._point, self._comma)))

    def rows_where(self, test: Callable[[str], object]) -> Bools:
        """Return the rows whose text passes a test, which no plain decimal may pass."""
        found = set(filter(test, self._texts))
        return np.array(
            [c in found for c in self._cells] if found else [0] * len(self._cells), bool
        )

    @cached_property
    def censored(self) -> Ints:
        above = self.rows_where(lambda text: censoring(text) > 0)
        return above.astype(np.int64) - self.rows_where(lambda text: censoring(text) < 0)

    @cached_property
    def formatted(self) -> Bools:
        """The rows in a workbook's percent format."""
        return np.array([type(cell) is Percent for cell in self._cells], bool)

    @property
    def is_numeric(self) -> bool:
        """Whether most cells are numbers. One such as ``<5`` may also be a level, so is neither."""
        readable = ~np.isnan(self.values("."))
        neither = self.rows_where(lambda t: is_blank(t) or is_balance(t) or spelling(t) == "n.d.")
        return bool((readable & (self.censored == 0)).sum() > (~readable & ~neither).sum())

    def checked(self, mark: str | None, rows: Bools | None, *, required: bool) -> Floats:
        """Return the values in `rows`, of which only blank cells may be NaN, unless `required`."""
        rows = np.ones(len(self._cells), bool) if rows is None else rows
        values = np.where(rows, self.values(mark), np.nan)
        if (lacking := rows & np.isnan(values)).any():
            for i in _indices(lacking if required else lacking & ~self.rows_where(is_blank)):
                text = as_text(self._cells[i])
                raise InputError(
                    f"{self._place(i)}: {no_number(text, self._texts.get(text), required)}"
                )
        self._check_percents(values)
        return values

    def refuse_bounds(self, values: Floats) -> None:
        for i in _indices(self.censored * ~np.isnan(values)):
            text = as_text(self._cells[i])
            raise InputError(
                f"{self._place(i)}: {text!r} is only a bound, and this column needs a value. "
                f"Type one, or say which number it stands for, as in {meaning(text, 0)}."
            )

    def errors(self, values: Floats, mark: str) -> tuple[Floats, Bools]:
        """Return the error that follows each value, or NaN, and which have a percent sign."""
        errors, in_percent = np.full(len(values), np.nan), np.zeros(len(values), bool)
        for i in _indices(self.rows_where(lambda t: split_cell(t).error) & ~np.isnan(values)):
            marks, error = self._texts[str(self._cells[i])], split_cell(str(self._cells[i])).error
            errors[i] = readings(error, self.unit)[mark if mark in marks else next(iter(marks))]
            in_percent[i] = error.endswith("%")
        return errors, in_percent

    @property
    def in_percent(self) -> Bools:
        """The rows whose value is a percentage: by its sign, its format or the column's unit."""
        signed = self.rows_where(lambda text: split_cell(text).value.endswith("%"))
        return signed | self.formatted | ("%" in self.unit)

    def _check_percents(self, values: Floats) -> None:
        """Refuse a bare 0.28 among 31 % and 25 %: it is likely to be a fraction."""
        marked = self.formatted | self.rows_where(lambda t: "%" in t and "%" not in self.unit)
        sizes = np.where(values == 0, np.nan, np.abs(values))
        if (marked & (sizes > 0)).any():
            for i in _indices(~marked & (sizes <= 1) & (sizes < np.nanmin(sizes[marked]))):
                stored = f", or read every cell as stored: {key('percent', 'stored')}"
                raise InputError(
                    f"{self._place(i)}: {values[i]:g}, among percentages, could be {values[i]:g} % "
                    f"or {100 * values[i]:g} %. Type it with its percent sign"
                    f"{stored if self.formatted.any() else ''}."
                )


def _indices(rows: Bools | Ints) -> list[int]:
    return np.flatnonzero(rows).tolist()
