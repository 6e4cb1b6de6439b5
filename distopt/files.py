"""Local files: replacing one so that a crash leaves the old or the new, and laying out copies."""

import os
import re
import shutil
import stat
import sys
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_STEM_CHARACTERS = 40  # so that a draft's name fits wherever the file's own does

HOME_VARIABLE = "USERPROFILE" if os.name == "nt" else "HOME"
REAL_HOME = "DISTOPT_REAL_HOME"
"""Set on a Ray head that was started with a scratch home folder, which is deleted with it."""


def restore_home() -> None:
    """Let `~` mean the user's own home folder again, in a job on such a head."""
    if real := os.environ.pop(REAL_HOME, None):
        os.environ[HOME_VARIABLE] = real


def is_absolute(name: str) -> bool:
    """Tell a path that is absolute here or on a cluster. To Windows, `/data` is not."""
    return name.startswith("/") or os.path.isabs(name)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a hidden path beside `path`, with its suffix, that replaces it on success.

    A file that exists keeps its mode, and its owner and group where we may set them. Until then
    its draft is open to us alone.
    """
    stem, suffix = path.stem[:_STEM_CHARACTERS], path.suffix[:16]
    draft = path.with_name(f".{stem}.{uuid.uuid4().hex[:8]}.draft{suffix}")
    try:
        old = path.stat()
    except FileNotFoundError:
        old = None
    try:
        if old:
            draft.touch(0o600, exist_ok=False)
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        if old:
            _copy_access(old, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def is_draft(name: str) -> bool:
    """Tell a file that `replacing` has not finished."""
    return re.search(r"(^|/)\.[^/]*\.[0-9a-f]{8}\.draft[^/]*$", name) is not None


def _copy_access(old: os.stat_result, draft: Path) -> None:
    mode, new = stat.S_IMODE(old.st_mode), draft.stat()
    if sys.platform != "win32" and new.st_gid != old.st_gid:
        try:
            os.chown(draft, -1, old.st_gid)
        except OSError:  # our own group gets no more than anyone had
            mode &= ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3
    with suppress(OSError):  # some file systems have no modes
        draft.chmod(mode)
    if sys.platform != "win32" and new.st_uid != old.st_uid:
        with suppress(OSError):
            os.chown(draft, old.st_uid, -1)


def common_folder(folder: Path, names: Iterable[str]) -> tuple[Path, set[Path]]:
    """Return the folder that holds `folder` and the files named from it, and those files.

    Copies keep their layout under it. An absolute name is left out: it is the node's own.
    """
    paths = {Path(os.path.normpath(folder / name)) for name in names if not is_absolute(name)}
    return Path(os.path.commonpath([folder, *paths])), paths


def copy_files(folder: Path, names: Iterable[str], into: Path) -> Path:
    """Copy the files named from `folder`, keeping their layout. Returns its place within `into`."""
    top, paths = common_folder(folder, names)
    (into / folder.relative_to(top)).mkdir(parents=True)
    for path in paths:
        copy = into / path.relative_to(top)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(path, copy)
    return folder.relative_to(top)


def is_environment(folder: Path) -> bool:
    """Tell a virtual or conda environment, which works only where it was installed."""
    return any(os.path.exists(folder / mark) for mark in ("pyvenv.cfg", "conda-meta"))
