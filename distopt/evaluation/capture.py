"""Collect what an evaluation printed and the files that it is to keep, within a size."""

import glob
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from distopt.evaluation.secrets import Secrets
from distopt.evaluation.workspace import Workspace

MAX_BYTES = 64 << 20
"""Of one evaluation's `keep` files together."""
MAX_FILES = 1000
STREAM_BYTES = 1 << 20
"""Of its standard output, and of its standard error."""
NOTE = "left-out.txt"


def tail(path: Path, size: int) -> bytes:
    with path.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - size))
        return file.read(size)


def drain(path: Path, secrets: Secrets) -> bytes:
    """Empty a file of output, and return it, or else its start and its end."""
    if not (size := path.stat().st_size):
        return b""
    with path.open("r+b") as file:
        if size <= STREAM_BYTES:
            data = secrets.mask(file.read(size))
        else:  # a secret may lie across either cut
            first, last = STREAM_BYTES // 4, STREAM_BYTES - STREAM_BYTES // 4
            data = secrets.mask(file.read(first + secrets.longest))[:first]
            data += f"\n[distopt left out {size - STREAM_BYTES:,} bytes here]\n".encode()
            data += secrets.mask(tail(path, last + secrets.longest))[-last:]
        file.truncate(0)
    return bytes(data)


def kept(
    workspace: Workspace, patterns: Sequence[str], secrets: Secrets
) -> tuple[dict[str, bytes], dict[str, str]]:
    """Return the files that fit, smallest first, and the reason for each that is left out."""
    files: dict[str, bytes] = {}
    left_out = {}
    room = MAX_BYTES
    for size, name in sorted(set(_matching(workspace, patterns))):
        shown = secrets.mask(os.fsencode(name)).decode(errors="backslashreplace")
        if size > room:
            left_out[shown] = f"{size:,} bytes; an evaluation keeps {MAX_BYTES >> 20} MiB in all"
        elif len(files) == MAX_FILES:
            left_out[shown] = f"an evaluation keeps {MAX_FILES:,} files"
        else:
            try:
                with (workspace.folder / name).open("rb") as file:
                    files[shown] = secrets.mask(file.read(size))
                room -= size
            except OSError as error:
                left_out[shown] = str(error.strerror)
    return files, left_out


def add(files: dict[str, bytes], name: str, data: bytes) -> None:
    """Add a file of ours, unless it is empty. The user's files keep their own names."""
    taken = {each.partition("/")[0] for each in files}
    while name in taken:
        name = f"distopt-{name}"
    if data:
        files[name] = data


def _matching(workspace: Workspace, patterns: Sequence[str]) -> Iterator[tuple[int, str]]:
    folder = workspace.folder
    for pattern in patterns:
        is_name = os.path.lexists(folder / pattern)
        for match in [pattern] if is_name else glob.glob(pattern, root_dir=folder, recursive=True):
            within = (Path(top, n) for top, _, names in os.walk(folder / match) for n in names)
            for path in [folder / match, *within]:
                name = path.relative_to(folder).as_posix()
                if not os.path.isfile(path) or "__pycache__" in name:
                    continue
                if name == pattern or not workspace.is_untouched(name):
                    yield path.stat().st_size, name
