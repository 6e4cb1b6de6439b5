"""Telling rows of means, totals and spreads from samples, which may have the same names.

A row is a summary if

1. it has a statistic's name, and its numbers are that statistic or it lacks cells;
2. under any name, it is exactly a mean, total or spread, and closes the table or adjoins
   another; or
3. it is one of the named rows that close the table, which together are no samples. Their numbers
   may be out of date.
"""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from decimal import Decimal
from functools import cached_property
from itertools import dropwhile, takewhile
from typing import NamedTuple

import numpy as np

from distopt.arrays import Floats
from distopt.errors import InputError
from distopt.tables.cells import as_text, fold
from distopt.tables.table import Table


class Statistic(NamedTuple):
    names: str
    """A regular expression."""
    variants: Callable[[Floats], Sequence[float]]


def _spreads(values: Floats) -> list[float]:
    sd, mean = float(values.std(ddof=1)), abs(float(values.mean())) or np.inf
    return [sd, float(values.std()), sd / len(values) ** 0.5, sd**2, sd / mean, 100 * sd / mean]


MEAN = Statistic(
    "means?|averages?|avg|mittelwert|moyenne|media|média|平均值?", lambda v: [v.mean()]
)
TOTAL = Statistic(
    "totals?|subtotal|sum|summe|gesamt|somme|suma|合计|合計|总计", lambda v: [v.sum()]
)
SPREAD = Statistic(
    r"sd|s\.d|std?[. _]*dev(?:iation|\.[sp])?|std|standard (?:deviation|error)"
    "|std[. ]*err(?:or)?|sem?|σ|variance|var|cv|rsd"
    "|stabw|standardabweichung|écart[ -]type|标准差|標準偏差",
    _spreads,
)
STATISTICS = (
    MEAN,
    TOTAL,
    SPREAD,
    Statistic("median", lambda v: [np.median(v)]),
    Statistic("min|minimum", lambda v: [v.min()]),
    Statistic("max|maximum", lambda v: [v.max()]),
    Statistic("range", lambda v: [np.ptp(v)]),
    Statistic("count|n", lambda v: [len(v)]),
)
_LABEL = re.compile(
    rf"(?:grand |overall )?(?:{'|'.join(f'({each.names})' for each in STATISTICS)})"
    r"(?:[.:]| \D.*|[(±+%].*)?",
    re.IGNORECASE,
)
STALE = 0.1
"""How far a summary may be from today's value, in standard deviations of its column."""
LOOSE = 0.5
"""The same, for a row that is at least like a summary."""
MOST_LABELS = 100
"""A column with more such texts holds names or notes."""
CHECKED = 20
"""The most rows, of one name or of none, that are compared with the others."""
_ROUNDING = 0.51
"""Of its last digit, by which a rounded number may be off: a half, and a margin."""


def without_summaries(table: Table, labels: Sequence[str] | None) -> Table:
    """Skip the rows that have one of these labels or, if none are given, that summarise others."""
    if labels is not None:
        wanted = set(map(fold, labels))
        return table.without(list(_rows_with(table, lambda t: fold(t) in wanted)), "of summaries")
    summaries, notes = _Finder(table).find()
    table = table.without(summaries, "of summaries")
    return replace(table, notes=(*table.notes, *notes))


def _rows_with(table: Table, is_label: Callable[[str], object]) -> dict[int, int]:
    """Return the rows that hold a label, in order, each with the column of its first."""
    found: dict[int, int] = {}
    for j, cells in reversed(list(enumerate(table.columns))):
        texts = {cell for cell in set(cells) if isinstance(cell, str) and is_label(cell)}
        if 0 < len(texts) <= MOST_LABELS:
            found |= {i: j for i, cell in enumerate(cells) if cell in texts}
    return dict(sorted(found.items()))


class _Finder:
    def __init__(self, table: Table) -> None:
        self._table = table
        self._named = _rows_with(table, _LABEL.fullmatch)
        self._plain = np.delete(np.arange(len(table)), list(self._named))
        self._namesakes: dict[tuple[int, str], list[int]] = {}
        for i, j in self._named.items():
            self._namesakes.setdefault((j, self._name(i)), []).append(i)

    def find(self) -> tuple[list[int], list[str]]:
        """Return the summaries, and a note for each closing row that only has the name of one."""
        found = {*self._by_name(), *self._by_numbers()}
        lone = {rows[0] for rows in self._namesakes.values() if len(rows) == 1}
        upwards = range(len(self._table) - 1, 0, -1)
        closing = [*takewhile(lambda i: i in found or (i in lone and self._leads(i)), upwards)]
        closing.reverse()
        block = [*dropwhile(lambda i: i not in found and not self._opens(i), closing)]
        if block and (
            self._is_apart(block[0]) or any(i in found or self._is_off(i) for i in block)
        ):
            found.update(block)
        return sorted(found), [self._doubt(i) for i in closing if i not in found]

    def _by_name(self) -> Iterator[int]:
        for rows in self._namesakes.values():
            if len(rows) == 1 and not self._leads(rows[0]) and (self._plain > rows[0]).any():
                continue  # A level or a note among samples, whose numbers agree only by chance.
            agree = [self._lacks_cells(i) or self._share(i, STALE) == 1 for i in rows[:CHECKED]]
            if 2 * sum(agree) > len(agree):
                yield from rows

    def _by_numbers(self) -> Iterator[int]:
        size, first = len(self._table), self._table.columns[:1]
        earliest = {cell: i for cells in first for i, cell in reversed(list(enumerate(cells)))}
        new = [i for cell, i in earliest.items() if not re.search(r"\d", as_text(cell))]
        # Other rows are samples, even with these numbers: the centre of a design is a mean too.
        starts = sorted({*new, *filter(self._is_apart, range(1, size))} - {0, 1, 2})
        for start in starts[-CHECKED:]:
            stop = start
            while stop < min(size, start + CHECKED) and self._is_exact(stop, start):
                stop += 1
            if stop == size or stop > start + 1:
                yield from range(start, stop)

    def _is_exact(self, i: int, samples: int) -> bool:
        """Say whether a row is exactly a statistic of the first rows, and not by chance."""
        row, above = self._numbers[i], self._numbers[:samples]
        given = np.flatnonzero(np.isfinite(row) & (np.fmax.reduce(above) > np.fmin.reduce(above)))
        skips_some = len(given) and (np.isnan(row) & np.isfinite(above).all(0))[: given[0]].any()
        # A sample may well hold every minimum, so such a row only continues a block.
        possible = (MEAN, TOTAL, SPREAD) if i == samples else STATISTICS
        return bool(len(given) > 1 or skips_some) and any(
            _agreement(row, above, each, 0) == 1 for each in possible
        )

    def _doubt(self, i: int) -> str:
        """Return the note on a closing row that is kept, or raise if there is no telling."""
        table, j, text = self._table, self._named[i], self._name(i)
        quoted = json.dumps(text, ensure_ascii=False)
        skip = f"summaries = [{quoted}] (with init, --summaries {quoted})"
        is_choice = 2 * len(set(table.columns[j])) <= len(table)
        if (self._share(i, STALE) > 0.5 or self._share(i, LOOSE) == 1) and not is_choice:
            raise InputError(
                f"{table.place(i, table.names[j])}: {text!r} could be a sample or a summary of "
                f"the rows above it. Skip it with {skip}, or keep it with summaries = []."
            )
        return f"Row {table.rows[i]} ({text!r}) is read as a sample. If it is none, set {skip}."

    @cached_property
    def _numbers(self) -> Floats:
        table = self._table
        return np.column_stack([table.likely_numbers(j) for j in range(len(table.columns))])

    def _name(self, i: int) -> str:
        return as_text(self._table.columns[self._named[i]][i])

    def _statistic(self, i: int) -> Statistic:
        match = _LABEL.fullmatch(self._name(i))
        return STATISTICS[((match and match.lastindex) or 1) - 1]

    def _share(self, i: int, slack: float) -> float:
        """Return the share of a named row's numbers that are what its name says."""
        above = self._plain[self._plain < i]
        latest = np.split(above, np.flatnonzero(np.diff(above) > 1) + 1)[-1]  # as of replicates
        with_namesakes = np.arange(above.max(initial=-1) + 1)
        return max(
            _agreement(self._numbers[i], self._numbers[rows], self._statistic(i), slack)
            for rows in (self._plain, above, latest, with_namesakes)
        )

    def _opens(self, i: int) -> bool:
        return self._statistic(i) in (MEAN, TOTAL)

    def _is_off(self, i: int) -> bool:
        """Say whether a total or a spread has numbers on another scale than the samples above."""
        row, above = self._numbers[i], self._numbers[self._plain[self._plain < i]]
        inside = (above <= row).any(0) & (above >= row).any(0)
        return self._statistic(i) in (TOTAL, SPREAD) and 2 * inside.sum() < np.isfinite(row).sum()

    def _is_apart(self, i: int) -> bool:
        return self._table.rows[i] > self._table.rows[i - 1] + 1

    def _leads(self, i: int) -> bool:
        return all(column[i] == "" for column in self._table.columns[: self._named[i]])

    def _lacks_cells(self, i: int) -> bool:
        """Say whether a row led by its name skips a cell, or number, that every sample has."""
        columns, samples = self._table.columns, self._plain
        last = max(j for j, column in enumerate(columns) if column[i] != "")
        if not len(samples) or not self._leads(i):
            return False
        numbered = np.isfinite(self._numbers[samples]).all(0).sum() > 1
        return bool(numbered and np.isnan(self._numbers[i]).all()) or any(
            c[i] == "" and all(c[k] != "" for k in samples) for c in columns[:last]
        )


def _agreement(row: Floats, samples: Floats, statistic: Statistic, slack: float) -> float:
    """Return the share of a row's numbers that are this statistic of the samples' columns."""
    agree = []
    for value, column in zip(row.tolist(), samples.T, strict=True):
        if np.isfinite(value) and len(values := column[np.isfinite(column)]) > 1:
            last_digit = 10.0 ** int(Decimal(as_text(value)).as_tuple().exponent)
            tolerance = max(_ROUNDING * last_digit, (slack + 1e-9) * values.std())
            agree.append([abs(value - each) <= tolerance for each in statistic.variants(values)])
    # Of the variants, one must hold for all columns.
    return float(np.mean(agree, axis=0).max()) if agree else 0.0
