"""One Parquet file of a table, written so that any damage to it is noticed.

Parquet's own checksums cover the pages' data, and serve other readers too. A flipped bit in a
page's header or in the footer escapes them, so each file also holds a checksum of all its bytes.
"""

import zlib

import pyarrow as pa
import pyarrow.parquet as pq

from distopt.store.folder import Folder, StoreError

_KEY = "distopt.crc32"
_MARK = b"distopt-crc32:"
_BLANK = b"00000000"


def write_part(folder: Folder, name: str, table: pa.Table) -> None:
    buffer = pa.BufferOutputStream()
    options = {"compression": "zstd", "write_page_checksum": True}
    with pq.ParquetWriter(buffer, table.schema, **options) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata({_KEY: _MARK + _BLANK})
    head, _, tail = buffer.getvalue().to_pybytes().rpartition(_MARK + _BLANK)
    folder.write(name, head + _MARK + _checksum(head, tail) + tail)


def read_part(folder: Folder, name: str, columns: list[str] | None = None) -> pa.Table | None:
    """Return those of `columns` that the file has, or None if there is no file."""
    data = folder.read(name)
    if data is None:
        return None
    # Arrow's threads abort the process if they let go of Python's bytes while it is exiting.
    copy = pa.BufferOutputStream()
    copy.write(data)
    head, marked, rest = data.rpartition(_MARK)
    try:
        if marked and rest[: len(_BLANK)] != _checksum(head, rest[len(_BLANK) :]):
            raise OSError("its checksum does not match")
        file = pq.ParquetFile(pa.BufferReader(copy.getvalue()), page_checksum_verification=True)
        return file.read(columns=columns).replace_schema_metadata()
    except (OSError, ValueError, pa.ArrowException) as error:
        raise StoreError(f"{folder}: {name} is damaged ({error}). Restore it.") from error


def _checksum(head: bytes, tail: bytes) -> bytes:
    return b"%08x" % zlib.crc32(tail, zlib.crc32(head))
