"""Tell an earlier report's files, which a new one replaces, from the user's own."""

import re
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.parquet as pq

from distopt.errors import InputError
from distopt.report.canvas import CREATOR
from distopt.report.comparisons import SCHEMA
from distopt.store import Folder

_HEAD = 2000
"""How far into a page or a figure its metadata reach."""
_GENERATOR = f'<meta name="generator" content="{CREATOR}">'.encode()
# Up to 0.2.0, neither the page nor its figures named their maker.
_UNSIGNED = re.compile(rb"style-src 'unsafe-inline'\">\s*<title>distopt report</title>")
_NAMED = re.compile(rb'<span class="file">(figures/[a-z0-9-]+)\.svg</span>')


class EarlierReport:
    """What a folder holds of a report whose page is `page`."""

    def __init__(self, folder: Folder, page: str) -> None:
        self._folder, self._page = folder, page
        text = folder.read(page) or b""
        self._unsigned = _GENERATOR not in text[:_HEAD] and bool(_UNSIGNED.search(text[:_HEAD]))
        self._has_page = self._unsigned or _GENERATOR in text[:_HEAD]
        stems = _NAMED.findall(text) if self._has_page else []
        self._figures = {f"{stem.decode()}.{end}" for stem in stems for end in ("png", "svg")}

    def check(self, names: Iterable[str]) -> None:
        """Refuse to go on if any of these files exists and is not a report's."""
        for name in names:
            if (content := self._folder.read(name)) is not None and not self._wrote(name, content):
                raise InputError(
                    f"{str(self._folder).rstrip('/')}/{name} exists, and distopt did not write it. "
                    "Choose another --out, or replace it with --overwrite."
                )

    def remove_figures(self, keep: Iterable[str]) -> None:
        """Delete the earlier page's figures that the new one lacks, since they would mislead."""
        for name in self._figures.difference(keep):
            if self._wrote(name, self._folder.read(name) or b""):
                self._folder.delete(name)

    def _wrote(self, name: str, content: bytes) -> bool:
        if name == self._page:
            return self._has_page
        if name.endswith(".parquet"):
            try:
                return bool(pq.read_schema(pa.BufferReader(content)).names == SCHEMA.names)
            except (OSError, pa.ArrowException):
                return False
        if self._unsigned and name in self._figures and b"Matplotlib" in content[:_HEAD]:
            return True
        return CREATOR.encode() in content[:_HEAD]
