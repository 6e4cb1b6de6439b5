"""Append to a results folder, and say what an earlier run left in it.

A table grows by atomic rewrites of its newest file, until that is large enough to leave and start
another. So files are few, and at no moment does a reader meet half a file or a row twice.
"""

import uuid
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from distopt.errors import InputError
from distopt.store import migration
from distopt.store.best import with_best
from distopt.store.folder import Folder, StoreError
from distopt.store.lock import Check, exclusive
from distopt.store.manifest import FILE, FORMAT_VERSION, Manifest
from distopt.store.parts import read_part, write_part
from distopt.store.reader import check_counts, gather, read_parts
from distopt.store.schema import KEYS, SCHEMAS, TRIAL_TABLES, Row, TrialKey, belonging
from distopt.store.spool import Spool

# A file is left once it is this large, or once rewriting it has cost this much in all.
_FILE_BYTES = 4 << 20
_REWRITTEN_BYTES = 128 << 20
_EARLIER = "earlier/part-000001.parquet"


@dataclass
class Stored:
    """What the store holds of a trial that has not finished."""

    evaluations: list[Row] = field(default_factory=list)
    rounds: set[int] = field(default_factory=set)


@dataclass
class _Open:
    evaluations: set[int] = field(default_factory=set)
    rounds: set[int] = field(default_factory=set)
    parts: set[str] = field(default_factory=set)
    lacks_best: bool = False
    spent: float = 0

    def add(self, row: Row, part: str) -> None:
        self.evaluations.add(row["evaluation"])
        self.spent += row.get("cost") or 1
        self.parts.add(part)
        self.lacks_best |= row.get("best") is None


class _Newest:
    """The file that a table's new rows go to."""

    def __init__(self, table: str, number: int) -> None:
        self.number = number
        self.name = f"{table}/part-{number:06d}-{uuid.uuid4().hex[:6]}.parquet"
        self.rows = SCHEMAS[table].empty_table()
        self.waiting: list[Row] = []
        self.rewritten = 0


class Writer:
    """The one writer of a folder. Rows are buffered until `flush`."""

    def __init__(self, folder: Folder, check: Check) -> None:
        self.folder, self._check = folder, check
        data = folder.read(FILE)
        if data is None and any(folder.names(table) for table in SCHEMAS):
            raise InputError(
                f"{folder} holds tables but no {FILE}, so their settings are unknown. "
                "Choose another folder."
            )
        self.manifest = Manifest() if data is None else Manifest.from_bytes(data, str(folder))
        self._newest = {t: _Newest(t, len(folder.names(t)) + 1) for t in TRIAL_TABLES}
        self._open: defaultdict[TrialKey, _Open] = defaultdict(_Open)
        columns = [*KEYS, "status", "evaluations", "stopped", "cost"]
        trials = gather(folder, self.manifest, "trials", columns).to_pylist()
        check_counts(folder, gather(folder, self.manifest, "evaluations", KEYS), trials)
        self.finished = {TrialKey.of(row): row for row in trials if row["status"] == "ok"}
        self.failed = {TrialKey.of(row) for row in trials if row["status"] != "ok"}
        self.successful = {key for key, row in self.finished.items() if row["evaluations"] != 0}
        """The trials with at least one evaluation that succeeded."""
        self._files: dict[str, bytes] = {}
        self._lacking_best: dict[TrialKey, set[str]] = {}
        """The trials that were closed before each row had its `best`, and the parts they are in."""
        self._spool = Spool(folder, self.manifest.id)
        self._scan()
        self._recover()

    def _recover(self) -> None:
        """Store what an earlier run on this machine could not."""
        rows, files = self._spool.load()
        self._spooled = bool(rows)
        if rows:
            self.add_files(files)
            self.add_evaluations(row for row in rows if TrialKey.of(row) not in self.finished)
            self.flush()
            self._scan()

    def _scan(self) -> None:
        """Learn what is stored of the trials that have not finished."""

        def unfinished(table: str, *columns: str) -> Iterator[tuple[str, TrialKey, Row]]:
            for name, part in read_parts(self.folder, self.manifest, table, [*KEYS, *columns]):
                for row in part.filter(pc.invert(belonging(part, self.finished))).to_pylist():
                    yield name, TrialKey.of(row), row

        self._open.clear()
        columns = ("evaluation", "value", "best", "status", "cost")
        for name, key, row in unfinished("evaluations", *columns):
            self._open[key].add(row, name)
            if row["value"] is not None or row["status"] == "ok":
                self.successful.add(key)
        for _, key, row in unfinished("rounds", "round"):
            self._open[key].rounds.add(row["round"])

    @property
    def started(self) -> set[TrialKey]:
        """The trials that have anything in the store."""
        return {*self.finished, *self.failed, *self._open}

    def count(self, key: TrialKey) -> int:
        """Return how many evaluations an unfinished trial has so far."""
        return len(self._open[key].evaluations) if key in self._open else 0

    def spent(self, key: TrialKey) -> float:
        """Return how much of its budget an unfinished trial has spent so far."""
        return self._open[key].spent if key in self._open else 0

    def save_manifest(self, new: Manifest) -> None:
        self.upgrade()
        self._save(new, self.manifest.parts)

    def _save(self, manifest: Manifest, parts: Iterable[str]) -> None:
        update = {"parts": sorted(parts), "format_version": FORMAT_VERSION}
        self._check()
        self.folder.write(FILE, (new := manifest.model_copy(update=update)).to_bytes())
        self.manifest = new

    def upgrade(self) -> None:
        """Bring an older format up to date, in steps that each leave it reading the same."""
        if self.manifest.format_version == FORMAT_VERSION:
            return
        for table in TRIAL_TABLES:
            for name, part in read_parts(self.folder, self.manifest, table):
                if name == migration.EARLY:
                    name = self._newest[table].name
                    self._newest[table] = _Newest(table, self._newest[table].number + 1)
                self._check()
                write_part(self.folder, name, part)
        self.folder.delete(migration.EARLY)
        self._save(self.manifest, [n for table in TRIAL_TABLES for n in self.folder.names(table)])
        self._scan()

    def save_earlier(self, problems: Collection[tuple[str, int]], rows: list[Row]) -> None:
        """Replace the rows that these problems start from."""
        held = gather(self.folder, self.manifest, "earlier", SCHEMAS["earlier"].names).to_pylist()
        rows = [row for row in held if (row["problem"], row["dim"]) not in problems] + rows
        table = pa.Table.from_pylist(rows, SCHEMAS["earlier"])
        if table.to_pylist() != held:
            self._write(_EARLIER, table)

    def reopen(self, keys: Collection[TrialKey]) -> None:
        """Ready trials to run again, or to go on; call it before adding rows.

        Each loses its row in `trials`. One that failed with no successful evaluation starts
        afresh, as the cause may have been mended; any other keeps its evaluations.
        """
        self.discard([key for key in keys if key in self.failed and key not in self.successful])
        ended = [key for key in keys if key in self.failed or key in self.finished]
        self._remove("trials", ended)
        self._forget(ended)

    def discard(self, keys: Collection[TrialKey]) -> None:
        """Remove all that is stored of trials with no result; call it before adding rows."""
        if keys:
            table = gather(self.folder, self.manifest, "evaluations", [*KEYS, "files"])
            for place in table.filter(belonging(table, keys))["files"].drop_null().to_pylist():
                for name in self.folder.walk(place):
                    self.folder.delete(name)
        # The row in `trials` goes last: while it stays, the next run repeats the removal.
        for name in TRIAL_TABLES:
            self._remove(name, keys)
        self._forget(keys)

    def _forget(self, keys: Collection[TrialKey]) -> None:
        if keys:
            self.failed.difference_update(keys)
            for key in keys:
                self.finished.pop(key, None)
            self._scan()

    def _remove(self, table: str, keys: Collection[TrialKey]) -> None:
        for name, part in read_parts(self.folder, self.manifest, table) if keys else ():
            kept = part.filter(pc.invert(belonging(part, keys)))
            if kept.num_rows < part.num_rows:
                self._write(name, kept)

    def recall(self, key: TrialKey) -> Stored:
        """Return what a trial needs to go on from where it was."""
        if key not in self._open:
            return Stored()
        self.flush()
        parts = self._read(self._open[key].parts).values()
        rows = [row for part in parts for row in part.filter(belonging(part, [key])).to_pylist()]
        return Stored(sorted(rows, key=lambda row: row["evaluation"]), set(self._open[key].rounds))

    def _read(self, names: Iterable[str]) -> dict[str, pa.Table]:
        found = {name: read_part(self.folder, name) for name in sorted(names)}
        schema = SCHEMAS["evaluations"]
        return {name: migration.conform(part, schema) for name, part in found.items() if part}

    def add_evaluations(self, rows: Iterable[Row]) -> None:
        """Add rows in any order. One that is already stored is ignored."""
        newest = self._newest["evaluations"]
        for row in rows:
            trial = self._open[TrialKey.of(row)]
            if row["evaluation"] not in trial.evaluations:
                trial.add(row, newest.name)
                newest.waiting.append(row)

    def add_files(self, files: Mapping[str, bytes]) -> None:
        """Add evaluations' own files, which are written before the rows that name them."""
        self._files.update(files)

    def add_rounds(self, rows: Iterable[Row]) -> None:
        for row in rows:
            trial = self._open[TrialKey.of(row)]
            if row["round"] not in trial.rounds:
                trial.rounds.add(row["round"])
                self._newest["rounds"].waiting.append(row)

    def add_trial(self, row: Row) -> None:
        """Close a trial, as "ok" or "failed"."""
        key = TrialKey.of(row)
        if self._open[key].lacks_best:
            self._lacking_best[key] = self._open[key].parts
        self._newest["trials"].waiting.append(row)
        if row["status"] == "ok":
            del self._open[key]
        else:
            self.failed.add(key)

    def flush(self, evaluations_only: bool = False) -> None:
        """Write what is buffered. A trial's own row goes last, and marks it complete.

        Evaluations that cannot be written stay buffered, and are also put on this machine's own
        disk, where the next writer of the folder finds them.
        """
        try:
            self._check()
            for name in list(self._files):
                self.folder.write(name, self._files[name])
                del self._files[name]
            self._append("evaluations")
        except StoreError:
            with suppress(StoreError, OSError):  # The first error is the one to report.
                self._spool.save(self._newest["evaluations"].waiting, self._files)
                self._spooled = True
            raise
        if self._spooled:
            self._spool.clear()
            self._spooled = False
        if not evaluations_only:
            for key in list(self._lacking_best):
                self._fill_best(key, self._read(self._lacking_best[key]))
                del self._lacking_best[key]
            self._append("rounds")
            self._append("trials")

    def _append(self, table: str) -> None:
        newest = self._newest[table]
        if not newest.waiting:
            return
        new = pa.Table.from_pylist(newest.waiting, SCHEMAS[table])
        self._write(newest.name, pa.concat_tables([newest.rows, new]).combine_chunks())
        newest.waiting = []
        newest.rewritten += newest.rows.nbytes
        if newest.rows.nbytes > _FILE_BYTES or newest.rewritten > _REWRITTEN_BYTES:
            self._newest[table] = _Newest(table, newest.number + 1)

    def _fill_best(self, key: TrialKey, parts: dict[str, pa.Table]) -> None:
        """Store the `best` of evaluations that finished before an earlier one."""
        whole, start = with_best(pa.concat_tables(parts.values()), self.manifest, only=key), 0
        for name, part in parts.items():
            filled = whole.slice(start, len(part))
            start += len(part)
            if not filled["best"].equals(part["best"]):
                self._write(name, filled)

    def _write(self, name: str, rows: pa.Table) -> None:
        self._check()
        write_part(self.folder, name, rows)
        if name not in self.manifest.parts:
            self._save(self.manifest, [*self.manifest.parts, name])
        for newest in self._newest.values():
            if newest.name == name:
                newest.rows = rows


@contextmanager
def writing(folder: Folder) -> Iterator[Writer]:
    """Hold a folder and yield its writer."""
    with exclusive(folder) as check:
        yield Writer(folder, check)
