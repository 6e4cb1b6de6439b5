"""Load stored results, whole or not at all. Safe while a sweep is still writing them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from distopt.errors import InputError
from distopt.store import best, migration
from distopt.store.folder import Folder, Location, StoreError
from distopt.store.manifest import FILE, Manifest
from distopt.store.parts import read_part
from distopt.store.schema import KEYS, SCHEMAS, Row, TrialKey, belonging


@dataclass(frozen=True)
class Results:
    """A results folder in memory. Rows are in no set order; `.to_pandas()` converts a table.

    A trial that is still running, or was interrupted, has evaluations but no row in `trials`.
    """

    manifest: Manifest
    evaluations: pa.Table
    rounds: pa.Table
    trials: pa.Table
    earlier: pa.Table


def load(location: Location | Folder) -> Results:
    """Read the manifest and all the tables, safely even while a job is writing them.

    Args:
        location: A results folder, as a path or a URI.

    Returns:
        Its `manifest`, and `trials`, `evaluations`, `rounds` and `earlier` as `pyarrow.Table`s.

    Example:
        >>> load("results/quickstart").evaluations.to_pandas()  # doctest: +SKIP
    """
    folder = _folder(location)
    # The reverse of the order of writing, so that whatever is read has all it refers to.
    tables = {name: read_table(folder, name) for name in reversed(SCHEMAS)}
    return Results(read_manifest(folder), **tables)


def read_manifest(location: Location | Folder) -> Manifest:
    folder = _folder(location)
    data = folder.read(FILE)
    if data is None:
        raise InputError(
            f"{folder} holds no results: it has no {FILE}. "
            "Give the folder that `distopt run --out` wrote."
        )
    return Manifest.from_bytes(data, str(folder))


def read_table(
    location: Location | Folder, table: str, columns: Sequence[str] | None = None
) -> pa.Table:
    """Read "evaluations", "rounds", "trials" or "earlier"; with `columns`, only those."""
    folder = _folder(location)
    manifest, names = read_manifest(folder), list(columns or SCHEMAS[table].names)
    if table != "evaluations":
        return gather(folder, manifest, table, names)
    trials = gather(folder, manifest, "trials", [*KEYS, "status", "evaluations"]).to_pylist()
    needed = best.COLUMNS if "best" in names else KEYS
    whole = gather(folder, manifest, table, [*dict.fromkeys([*names, *needed])])
    check_counts(folder, whole, trials)
    return (best.with_best(whole, manifest) if "best" in names else whole).select(names)


def gather(folder: Folder, manifest: Manifest, table: str, columns: list[str]) -> pa.Table:
    """Return a table's rows as they are stored."""
    parts = [part for _, part in read_parts(folder, manifest, table, columns)]
    return pa.concat_tables(parts or [SCHEMAS[table].empty_table().select(columns)])


def read_parts(
    folder: Folder, manifest: Manifest, table: str, columns: list[str] | None = None
) -> Iterator[tuple[str, pa.Table]]:
    """Yield each file of a table, in today's columns, with its name."""
    names = [name for name in folder.names(table) if name.endswith(".parquet")]
    for name in sorted(set(manifest.parts).difference(names)):
        if name.startswith(f"{table}/"):
            raise StoreError(
                f"{folder}: {name} is missing, so the results are not whole. Restore it."
            )
    columns = columns or SCHEMAS[table].names
    if manifest.format_version == 1:
        yield from ((n, part.select(columns)) for n, part in _old(folder, manifest, table, names))
        return
    schema = pa.schema(map(SCHEMAS[table].field, columns))
    for name in names:
        if (part := read_part(folder, name, columns)) is not None:
            yield name, migration.conform(part, schema)


def check_counts(folder: Folder, evaluations: pa.Table, trials: Sequence[Row]) -> None:
    """Refuse evaluations that fall short of what their finished trials counted."""
    groups = evaluations.select(KEYS).group_by(KEYS).aggregate([([], "count_all")]).to_pylist()
    counts = {TrialKey.of(row): row["count_all"] for row in groups}
    for trial in trials:
        found = counts.get(key := TrialKey.of(trial), 0)
        if trial["status"] == "ok" and found < (trial["evaluations"] or 0):
            raise StoreError(
                f"{folder}: {key} finished with {trial['evaluations']:,} evaluations, and only "
                f"{found:,} are stored. Restore the files of evaluations/."
            )


def _old(
    folder: Folder, manifest: Manifest, table: str, names: list[str]
) -> Iterator[tuple[str, pa.Table]]:
    """Yield the parts of a table of format 1, with its early evaluations as the last."""
    schema = SCHEMAS[table]
    early = read_part(folder, migration.EARLY) if table == "evaluations" else None
    rows = (
        {(TrialKey.of(row), row["evaluation"]): row for row in early.to_pylist()} if early else {}
    )
    for name in names:
        if (part := read_part(folder, name)) is None:
            continue
        part = migration.conform(part, schema)
        yield name, migration.with_reasons(part, manifest) if table == "trials" else part
        if rows:  # A run that was killed may have stored a row in both places.
            for row in pc.filter(part, belonging(part, {key for key, _ in rows})).to_pylist():
                rows.pop((TrialKey.of(row), row["evaluation"]), None)
    if rows:
        yield migration.EARLY, pa.Table.from_pylist(list(rows.values()), schema)


def _folder(location: Location | Folder) -> Folder:
    return location if isinstance(location, Folder) else Folder(location)
