"""Load stored results. Safe while a sweep is still writing them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq

from distopt.errors import InputError
from distopt.store import manifest
from distopt.store.folder import Folder, Location, StoreError
from distopt.store.manifest import Manifest
from distopt.store.schema import SCHEMAS


@dataclass(frozen=True)
class Results:
    """A results folder in memory. Rows are in no set order; `.to_pandas()` converts a table.

    A trial that is still running, or was interrupted, has evaluations but no row in `trials`.
    """

    manifest: Manifest
    evaluations: pa.Table
    rounds: pa.Table
    trials: pa.Table


def load(location: Location | Folder) -> Results:
    """Read the manifest and all three tables."""
    folder = _folder(location)
    read_manifest(folder)
    # The reverse of the order of writing, so that whatever is read has all it refers to.
    trials, rounds, evaluations = (read_table(folder, name) for name in reversed(SCHEMAS))
    return Results(read_manifest(folder), evaluations, rounds, trials)


def read_manifest(location: Location | Folder) -> Manifest:
    folder = _folder(location)
    data = folder.read(manifest.FILE)
    if data is None:
        raise InputError(
            f"{folder} holds no results: it has no {manifest.FILE}. "
            "Give the folder that `distopt run --out` wrote."
        )
    return Manifest.from_bytes(data, str(folder))


def read_table(
    location: Location | Folder, table: str, columns: Sequence[str] | None = None
) -> pa.Table:
    """Read "evaluations", "rounds" or "trials"; with `columns`, only those."""
    empty = SCHEMAS[table].empty_table()
    parts = [part for _, part in read_parts(_folder(location), table, columns)]
    return pa.concat_tables(parts or [empty.select(columns) if columns else empty])


def read_parts(
    folder: Folder, table: str, columns: Sequence[str] | None = None
) -> Iterator[tuple[str, pa.Table]]:
    """Yield each file of a table with its name, holding one in memory at a time."""
    for name in folder.names(table):
        if name.endswith(".parquet") and (part := read_file(folder, name, columns)) is not None:
            yield name, part


def read_file(folder: Folder, name: str, columns: Sequence[str] | None = None) -> pa.Table | None:
    data = folder.read(name)
    if data is None:
        return None
    # Arrow's threads abort the process if they let go of Python's bytes while it is exiting.
    copy = pa.BufferOutputStream()
    copy.write(data)
    try:
        return pq.ParquetFile(pa.BufferReader(copy.getvalue())).read(columns=columns)
    except (OSError, pa.ArrowException) as error:
        raise StoreError(f"{folder}: {name} is damaged ({error}). Restore it.") from error


def _folder(location: Location | Folder) -> Folder:
    return location if isinstance(location, Folder) else Folder(location)
