"""A place on the driver's own disk for evaluations that the results folder could not take."""

import hashlib
import os
import shutil
from collections.abc import Mapping
from pathlib import Path

import pyarrow as pa

from distopt.store.folder import Folder
from distopt.store.migration import conform
from distopt.store.parts import read_part, write_part
from distopt.store.schema import EVALUATIONS, Row

_ROWS = "evaluations.parquet"


class Spool:
    """Belongs to the results with this `id` at this place, and not to a copy of them."""

    def __init__(self, results: Folder, id: str) -> None:
        state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
        place = results.local.resolve() if results.local else results
        name = hashlib.sha256(os.fsencode(f"{id} {place}")).hexdigest()[:16]
        self._path = Path(state, "distopt", "unsaved", name)
        self._folder = Folder(self._path)
        self._files: set[str] = set()

    def save(self, rows: list[Row], files: Mapping[str, bytes]) -> None:
        self._path.mkdir(0o700, parents=True, exist_ok=True)
        for name in files.keys() - self._files:
            self._folder.write(name, files[name])
            self._files.add(name)
        write_part(self._folder, _ROWS, pa.Table.from_pylist(rows, EVALUATIONS))

    def load(self) -> tuple[list[Row], dict[str, bytes]]:
        if not os.path.isdir(self._path) or (rows := read_part(self._folder, _ROWS)) is None:
            return [], {}
        files = {name: self._folder.read(name) or b"" for name in self._folder.walk("files")}
        return conform(rows, EVALUATIONS).to_pylist(), files

    def clear(self) -> None:
        shutil.rmtree(self._path, ignore_errors=True)
        self._files.clear()
