"""Append to a results folder, and say what an earlier run left in it.

A table grows by atomic rewrites of its newest file, until that is large enough to leave and start
another. So files are few, and at no moment does a reader meet half a file or a row twice.
"""

import uuid
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from distopt.errors import InputError
from distopt.store import manifest
from distopt.store.folder import Folder
from distopt.store.lock import Check, exclusive
from distopt.store.manifest import Manifest
from distopt.store.reader import read_file, read_parts, read_table
from distopt.store.schema import EVALUATIONS, KEYS, SCHEMAS, Row, TrialKey

# Evaluations that finished before an earlier one of their batch wait here, as `best` is not known.
EARLY = "early.parquet"

# A file is left once it is this large, or once rewriting it has cost this much in all.
_FILE_BYTES = 4 << 20
_REWRITTEN_BYTES = 128 << 20


@dataclass
class Stored:
    """What the store holds of a trial that has not finished."""

    evaluations: list[Row] = field(default_factory=list)
    early: list[Row] = field(default_factory=list)


@dataclass
class _Open:
    evaluations: int = 0
    rounds: int = 0
    files: set[str] = field(default_factory=set)
    early: dict[int, Row] = field(default_factory=dict)


class _Appender:
    def __init__(self, folder: Folder, table: str) -> None:
        self._folder, self._table = folder, table
        self.waiting: list[Row] = []
        self._number = len(folder.names(table))
        self._start_file()

    def _start_file(self) -> None:
        self._number += 1
        self.name = f"{self._table}/part-{self._number:06d}-{uuid.uuid4().hex[:6]}.parquet"
        self._rows = SCHEMAS[self._table].empty_table()
        self._rewritten = 0

    def flush(self) -> None:
        if not self.waiting:
            return
        new = pa.Table.from_pylist(self.waiting, SCHEMAS[self._table])
        rows = pa.concat_tables([self._rows, new]).combine_chunks()
        _write(self._folder, self.name, rows)
        self._rows, self.waiting = rows, []
        self._rewritten += rows.nbytes
        if rows.nbytes > _FILE_BYTES or self._rewritten > _REWRITTEN_BYTES:
            self._start_file()


class Writer:
    """The one writer of a folder. Rows are buffered until `flush`."""

    def __init__(self, folder: Folder, check: Check) -> None:
        self.folder, self._check = folder, check
        data = folder.read(manifest.FILE)
        if data is None and any(folder.names(table) for table in SCHEMAS):
            raise InputError(
                f"{folder} holds tables but no {manifest.FILE}, so their settings are unknown. "
                "Choose another folder."
            )
        self.manifest = Manifest() if data is None else Manifest.from_bytes(data, str(folder))
        self._tables = {table: _Appender(folder, table) for table in SCHEMAS}
        self._open: defaultdict[TrialKey, _Open] = defaultdict(_Open)
        self._early_changed = False
        self.finished: set[TrialKey] = set()
        self.failed: set[TrialKey] = set()
        for row in read_table(folder, "trials", [*KEYS, "status"]).to_pylist():
            (self.finished if row["status"] == "ok" else self.failed).add(TrialKey.of(row))
        # Trials with at least one evaluation that succeeded.
        self.fruitful = set(self.finished)
        self._scan()

    def _scan(self) -> None:
        done = _labels(self.finished)
        for name, part in read_parts(self.folder, "evaluations", [*KEYS, "evaluation", "value"]):
            for row in part.filter(pc.invert(_among(part, done))).to_pylist():
                trial = self._open[key := TrialKey.of(row)]
                trial.evaluations = max(trial.evaluations, row["evaluation"])
                trial.files.add(name)
                if row["value"] is not None:
                    self.fruitful.add(key)
        for _, part in read_parts(self.folder, "rounds", [*KEYS, "round"]):
            for row in part.filter(pc.invert(_among(part, done))).to_pylist():
                trial = self._open[TrialKey.of(row)]
                trial.rounds = max(trial.rounds, row["round"] + 1)
        early = read_file(self.folder, EARLY)
        self._early_changed = early is not None
        for row in [] if early is None else early.to_pylist():
            if TrialKey.of(row) not in self.finished:
                self.add_early([row])
                if row["value"] is not None:
                    self.fruitful.add(TrialKey.of(row))

    @property
    def started(self) -> set[TrialKey]:
        """The trials that have anything in the store."""
        return {*self.finished, *self.failed, *self._open}

    def count(self, key: TrialKey) -> int:
        """Return how many evaluations an unfinished trial has so far."""
        return self._open[key].evaluations if key in self._open else 0

    def save_manifest(self, new: Manifest) -> None:
        self._check()
        self.folder.write(manifest.FILE, new.to_bytes())
        self.manifest = new

    def reopen(self, keys: Collection[TrialKey]) -> None:
        """Ready trials to run again; call it before adding rows.

        A failed one loses its row in `trials`. If none of its evaluations succeeded it starts
        afresh, as the cause may have been mended; otherwise it keeps them.
        """
        self.discard([key for key in keys if key in self.failed and key not in self.fruitful])
        self._remove("trials", self.failed.intersection(keys))
        self.failed.difference_update(keys)

    def discard(self, keys: Collection[TrialKey]) -> None:
        """Remove every row of trials that have not finished; call it before adding rows."""
        # The row in `trials` goes last: while it stays, the next run repeats the removal.
        for table in SCHEMAS:
            self._remove(table, keys)
            for key in keys:
                self._early_changed |= bool(self._open.pop(key, _Open()).early)
            self.flush()
        self.failed.difference_update(keys)

    def _remove(self, table: str, keys: Collection[TrialKey]) -> None:
        if not keys:
            return
        labels = _labels(keys)
        for name, part in read_parts(self.folder, table):
            kept = part.filter(pc.invert(_among(part, labels)))
            if kept.num_rows < part.num_rows:
                self._check()
                _write(self.folder, name, kept)

    def recall(self, key: TrialKey) -> Stored:
        """Return what a trial needs to go on from where it was."""
        if key not in self._open:
            return Stored()
        self.flush()
        trial, label = self._open[key], _labels([key])
        rows: list[Row] = []
        for name in trial.files:
            if (part := read_file(self.folder, name)) is not None:
                rows += part.filter(_among(part, label)).to_pylist()
        rows.sort(key=lambda row: row["evaluation"])
        return Stored(rows, list(trial.early.values()))

    def add_evaluations(self, rows: Iterable[Row]) -> None:
        """Add rows in each trial's order. One that is already stored is ignored."""
        table = self._tables["evaluations"]
        for row in rows:
            trial = self._open[TrialKey.of(row)]
            if row["evaluation"] == trial.evaluations + 1:
                trial.evaluations += 1
                trial.files.add(table.name)
                table.waiting.append(row)
                self._early_changed |= trial.early.pop(row["evaluation"], None) is not None

    def add_early(self, rows: Iterable[Row]) -> None:
        for row in rows:
            trial = self._open[TrialKey.of(row)]
            if row["evaluation"] > trial.evaluations:
                trial.early[row["evaluation"]] = row
                self._early_changed = True

    def add_rounds(self, rows: Iterable[Row]) -> None:
        for row in rows:
            trial = self._open[TrialKey.of(row)]
            if row["round"] >= trial.rounds:
                trial.rounds = row["round"] + 1
                self._tables["rounds"].waiting.append(row)

    def add_trial(self, row: Row) -> None:
        """Close a trial, as "ok" or "failed"."""
        key = TrialKey.of(row)
        self._tables["trials"].waiting.append(row)
        if row["status"] == "ok":
            self._early_changed |= bool(self._open.pop(key, _Open()).early)
        else:
            self.failed.add(key)

    def flush(self, evaluations_only: bool = False) -> None:
        """Write what is buffered. A trial's own row goes last, and marks it complete."""
        self._check()
        self._tables["evaluations"].flush()
        if self._early_changed:
            rows = [row for trial in self._open.values() for row in trial.early.values()]
            if rows:
                _write(self.folder, EARLY, pa.Table.from_pylist(rows, EVALUATIONS))
            else:
                self.folder.delete(EARLY)
            self._early_changed = False
        if not evaluations_only:
            self._tables["rounds"].flush()
            self._tables["trials"].flush()


@contextmanager
def writing(folder: Folder) -> Iterator[Writer]:
    """Hold a folder and yield its writer."""
    with exclusive(folder) as check:
        yield Writer(folder, check)


def _write(folder: Folder, name: str, table: pa.Table) -> None:
    buffer = pa.BufferOutputStream()
    pq.write_table(table, buffer, compression="zstd")
    folder.write(name, buffer.getvalue().to_pybytes())


def _labels(keys: Iterable[TrialKey]) -> pa.Array:
    return pa.array(["\0".join(map(str, key)) for key in keys], pa.string())


def _among(table: pa.Table, labels: pa.Array) -> pa.ChunkedArray:
    parts = [table[name].cast(pa.string()) for name in KEYS]
    return pc.is_in(pc.binary_join_element_wise(*parts, "\0"), labels)
