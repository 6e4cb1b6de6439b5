"""Telling rows of means, totals and spreads from samples, which may have the same names."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from decimal import Decimal
from functools import cached_property

import numpy as np

from distopt.arrays import Floats
from distopt.errors import InputError
from distopt.tables.cells import as_text, fold
from distopt.tables.table import Table

Statistic = Callable[[Floats], Sequence[float]]


def _spreads(values: Floats) -> list[float]:
    sd, mean = float(values.std(ddof=1)), abs(float(values.mean())) or np.inf
    return [sd, float(values.std()), sd / len(values) ** 0.5, sd**2, sd / mean, 100 * sd / mean]


_MEANS = "means?|averages?|avg|mittelwert|moyenne|media|média|平均值?"
_TOTALS = "totals?|subtotal|sum|summe|gesamt|somme|suma|合计|合計|总计"
_SPREADS = (
    r"sd|s\.d|std?[. _]*dev(?:iation|\.[sp])?|std|standard (?:deviation|error)"
    "|std[. ]*err(?:or)?|sem?|σ|variance|var|cv|rsd"
    "|stabw|standardabweichung|écart[ -]type|标准差|標準偏差"
)
_STATISTICS: dict[str, Statistic] = {
    _MEANS: lambda v: [v.mean()],
    _TOTALS: lambda v: [v.sum()],
    _SPREADS: _spreads,
    "median": lambda v: [np.median(v)],
    "min|minimum": lambda v: [v.min()],
    "max|maximum": lambda v: [v.max()],
    "range": lambda v: [np.ptp(v)],
    "count|n": lambda v: [len(v)],
}
_LABEL = re.compile(
    rf"(?:grand |overall )?(?:{'|'.join(f'({words})' for words in _STATISTICS)})"
    r"(?: values?| ?%| of \D+| ?(?:±|\+/-).*| ?\(.*\))?[.:]?",
    re.IGNORECASE,
)
STALE = 0.1
"""How far a summary may be from today's value, in standard deviations of its column."""
LOOSE = 0.5
"""The same, for a row that is at least like a summary."""
MOST_LABELS = 100
"""A column with more such texts holds names or notes."""
CHECKED = 20
"""The most rows of one label whose numbers are compared with those above them."""


def without_summaries(table: Table, labels: Sequence[str] | None) -> Table:
    """Skip the rows that have one of these labels or, if none are given, that summarise others."""
    if labels is None:
        summaries, doubted = _Finder(table).find()
    else:
        wanted = set(map(fold, labels))
        summaries, doubted = sorted(_labelled(table, lambda text: fold(text) in wanted)), []
    table = table.without(summaries, "of summaries")
    return replace(table, notes=(*table.notes, *doubted))


def _labelled(table: Table, is_label: Callable[[str], object]) -> dict[int, tuple[int, str]]:
    """Return the column and text of the first label in each row that has one."""
    found: dict[int, tuple[int, str]] = {}
    for j, cells in enumerate(table.columns):
        texts = {cell for cell in set(cells) if isinstance(cell, str) and is_label(cell)}
        if 0 < len(texts) <= MOST_LABELS:
            for i, cell in enumerate(cells):
                if isinstance(cell, str) and cell in texts:
                    found.setdefault(i, (j, cell))
    return found


def _kind(label: str) -> str:
    """Return the key in `_STATISTICS` of what a label names."""
    match = _LABEL.fullmatch(label)
    return list(_STATISTICS)[((match and match.lastindex) or 1) - 1]


class _Finder:
    """A row is a summary if its numbers say so, or if it has such a label and stands apart."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._labels = _labelled(table, _LABEL.fullmatch)
        self._groups: dict[tuple[int, str], list[int]] = {}
        for i, label in sorted(self._labels.items()):
            self._groups.setdefault(label, []).append(i)

    def find(self) -> tuple[list[int], list[str]]:
        """Return the summaries, and a note for each closing row that only looks like one."""
        found = {*self._by_label(), *self._by_numbers_alone()}
        closing: list[int] = []
        for i in range(len(self._table) - 1, 0, -1):
            if i not in found and not (self._is_unique(i) and self._starts_with_label(i)):
                break
            closing.insert(0, i)
        for i in closing:
            if i in found or self._opens_a_block(i):
                found.update(range(i, len(self._table)))
                break
        return sorted(found), [self._doubt(i) for i in closing if i not in found]

    def _opens_a_block(self, i: int) -> bool:
        """Say whether a mean or total starts the closing rows, though its numbers are stale."""
        rest = range(i, len(self._table))
        kinds = {k: _kind(self._labels[k][1]) for k in rest if k in self._labels}
        if kinds[i] not in (_MEANS, _TOTALS) or any(map(self._is_apart, rest[1:])):
            return False
        # Without an empty row above, one of them must be nothing like a sample.
        return self._is_apart(i) or any(
            self._is_off(k) if kind == _TOTALS else self._share(k, LOOSE) > 0.5
            for k, kind in kinds.items()
            if kind in (_TOTALS, _SPREADS)
        )

    def _by_label(self) -> Iterator[int]:
        for rows in self._groups.values():
            last = rows[-1]
            if len(rows) == 1 and not self._starts_with_label(last) and self._is_inner(last):
                continue  # A level among samples, whose numbers could agree only by chance.
            agree = [self._share(i) == 1 or self._lacks_cells(i) for i in rows[:CHECKED]]
            if 2 * sum(agree) > len(agree):
                yield from rows
            elif (self._is_apart(last) or self._is_unique(last - 1)) and self._share(last) == 1:
                yield last  # below samples of the same name

    def _by_numbers_alone(self) -> Iterator[int]:
        """Yield the last rows that are exact summaries, if set apart or named much like one."""
        size, first = len(self._table), self._table.columns[:1]
        last = range(max(size - 8, 3), size)
        named = [i for i in last if _LABEL.fullmatch(as_text(first[0][i]).partition(" ")[0])]
        start = min([*[i for i in last if self._is_apart(i)][-1:], *named], default=size)
        for i in range(start, size):
            label = as_text(first[0][i])
            unlike_a_sample = not re.search(r"\d", label) and label not in first[0][:start]
            if unlike_a_sample and np.isfinite(self._numbers[i]).sum() > 1:
                kinds = (_MEANS, _TOTALS, _SPREADS)
                if any(self._agreement(i, range(start), kind, 0) == 1 for kind in kinds):
                    yield i

    def _doubt(self, i: int) -> str:
        """Return the note on a closing row that is kept, or raise if there is no telling."""
        table, (j, text) = self._table, self._labels[i]
        quoted = json.dumps(text, ensure_ascii=False)
        skip = f"summaries = [{quoted}] (with init, --summaries {quoted})"
        is_choice = 2 * len(set(table.columns[j])) <= len(table)
        if (self._share(i) > 0.5 or self._share(i, LOOSE) == 1) and not is_choice:
            raise InputError(
                f"{table.place(i, table.names[j])}: {text!r} could be a sample or a summary of "
                f"the rows above it. Skip it with {skip}, or keep it with summaries = []."
            )
        return f"Row {table.rows[i]} ({text!r}) is read as a sample. If it is none, set {skip}."

    @cached_property
    def _numbers(self) -> Floats:
        table = self._table
        return np.column_stack([table.likely_numbers(j) for j in range(len(table.columns))])

    def _share(self, i: int, slack: float = STALE) -> float:
        """Return the share of a row's numbers that are what its label says, of the rows above."""
        plain = [k for k in range(i) if k not in self._labels]
        # Samples above may have such labels too, and a mean may be of the last few replicates.
        before_block = range(plain[-1] + 1 if plain else 0)
        previous = max((k for k in self._groups[self._labels[i]] if k < i), default=-1)
        blocks = (plain, before_block, [k for k in plain if k > previous])
        return max(self._agreement(i, rows, _kind(self._labels[i][1]), slack) for rows in blocks)

    def _agreement(self, i: int, rows: Sequence[int], kind: str, slack: float) -> float:
        agree = []
        columns = self._numbers[list(rows)].T
        for value, column in zip(self._numbers[i].tolist(), columns, strict=True):
            if np.isfinite(value) and len(values := column[np.isfinite(column)]) > 1:
                last_digit = 10.0 ** int(Decimal(as_text(value)).as_tuple().exponent)
                tolerance = max(0.51 * last_digit, (slack + 1e-9) * values.std())
                agree.append([abs(value - each) <= tolerance for each in _STATISTICS[kind](values)])
        # Of the kinds of spread, one must hold for all columns.
        return float(np.mean(agree, axis=0).max()) if agree else 0.0

    def _is_off(self, i: int) -> bool:
        """Say whether most of a row's numbers lie outside those of the rows above."""
        row, above = self._numbers[i], self._numbers[:i]
        inside = (above <= row).any(0) & (above >= row).any(0)
        return bool(2 * inside.sum() < np.isfinite(row).sum())

    def _is_inner(self, i: int) -> bool:
        return i + 1 < len(self._table) and i + 1 not in self._labels

    def _is_unique(self, i: int) -> bool:
        return i in self._labels and len(self._groups[self._labels[i]]) == 1

    def _is_apart(self, i: int) -> bool:
        return i > 0 and self._table.rows[i] > self._table.rows[i - 1] + 1

    def _starts_with_label(self, i: int) -> bool:
        return all(column[i] == "" for column in self._table.columns[: self._labels[i][0]])

    def _lacks_cells(self, i: int) -> bool:
        """Say whether a row that starts with its label skips a column that every sample fills."""
        columns = self._table.columns
        last = max(j for j, column in enumerate(columns) if column[i] != "")
        samples = [k for k in range(len(self._table)) if k not in self._labels]
        return (
            bool(samples)
            and self._starts_with_label(i)
            and any(c[i] == "" and all(c[k] != "" for k in samples) for c in columns[:last])
        )
