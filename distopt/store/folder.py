"""Whole-file reads and atomic writes in a local folder or an object store."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import pyarrow as pa
from pyarrow import fs

from distopt.errors import DistoptError, InputError
from distopt.files import replacing

Location = str | os.PathLike[str]


class StoreError(DistoptError):
    """The results cannot be read or written."""


def is_uri(location: Location) -> bool:
    return "://" in os.fspath(location)


def redacted(location: str) -> str:
    """Leave out the keys that a URI may hold, before an `@` or in its query."""
    return re.sub(r"://[^?]*@", "://", location).partition("?")[0] if is_uri(location) else location


class Folder:
    """A place for results. File names are relative to it, with `/` between their parts."""

    def __init__(self, location: Location) -> None:
        text = os.fspath(location)
        self._fs: fs.FileSystem
        if is_uri(text):
            self._shown = redacted(text)
            try:
                self._fs, root = fs.FileSystem.from_uri(text)
            except (OSError, pa.ArrowException) as error:
                reason = str(error).replace(text, self._shown)
                raise InputError(
                    f"{self}: {reason}. Give a folder, or a URI such as s3://bucket/results."
                ) from None
        else:
            self._shown = text
            self._fs, root = fs.LocalFileSystem(), os.path.abspath(os.path.expanduser(text))
        self._root = root.rstrip("/")
        self.local = Path(root) if isinstance(self._fs, fs.LocalFileSystem) else None

    def __str__(self) -> str:
        return self._shown

    def is_same(self, other: "Folder") -> bool:
        if self.local and other.local:
            return self.local.resolve() == other.local.resolve()
        return str(self).rstrip("/") == str(other).rstrip("/")

    def read(self, name: str) -> bytes | None:
        """Return a file's bytes, or None if there is none.

        One open serves the whole read, so a writer that replaces the file does no harm.
        """
        with self._reporting("read", name), suppress(FileNotFoundError, NotADirectoryError):
            if self.local:
                return (self.local / name).read_bytes()
            with self._fs.open_input_stream(f"{self._root}/{name}", compression=None) as stream:
                return bytes(stream.read())
        return None

    def write(self, name: str, data: bytes) -> None:
        """Store a file, so that a reader sees its old content or its new, never a part."""
        with self._reporting("write", name):
            if self.local:
                path = self.local / name
                path.parent.mkdir(parents=True, exist_ok=True)
                with replacing(path) as temporary:
                    temporary.write_bytes(data)
                return
            target = f"{self._root}/{name}"
            # Object stores publish a file when it is complete. HDFS needs a rename.
            head, _, tail = target.rpartition("/")
            draft = f"{head}/.{tail}.tmp" if self._fs.type_name == "hdfs" else target
            with self._fs.open_output_stream(draft, compression=None) as stream:
                stream.write(data)
            if draft != target:
                self._fs.move(draft, target)

    def delete(self, name: str) -> None:
        with self._reporting("delete", name), suppress(FileNotFoundError):
            self._fs.delete_file(f"{self._root}/{name}")

    def names(self, under: str) -> list[str]:
        """List a subfolder's files in order, leaving out hidden ones as `pyarrow.dataset` does."""
        hidden = (f"{under}/.", f"{under}/_")
        return [name for name in self.walk(under, recursive=False) if not name.startswith(hidden)]

    def walk(self, under: str, recursive: bool = True) -> list[str]:
        """List in order every file in a subfolder and below it."""
        selector = fs.FileSelector(f"{self._root}/{under}", True, recursive)
        with self._reporting("list", under):
            found = self._fs.get_file_info(selector)
        return sorted(info.path[len(self._root) + 1 :] for info in found if info.is_file)

    @contextmanager
    def _reporting(self, verb: str, name: str) -> Iterator[None]:
        try:
            yield
        except (OSError, pa.ArrowException) as error:
            reason = getattr(error, "strerror", None) or error
            raise StoreError(
                f"{self}: cannot {verb} {name}: {reason}. What is already stored is intact. Check "
                "that the place can be reached, has room and allows it, then run the command again."
            ) from error
