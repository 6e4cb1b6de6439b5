"""The folder that an evaluation runs in: copies of the job's files, and nothing else.

One directory serves evaluation after evaluation. Between them it loses all that was added, and
what was changed is copied again, so a large input that is only read is copied once. It is renamed
for each evaluation, and its first name is a link meanwhile. So a path that a module worked out
when it was imported, such as that of `__file__`, leads to the current evaluation's files.
"""

import os
import re
import shutil
import stat
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from distopt.evaluation.supervisor import remove
from distopt.files import common_folder, is_environment

# A copy is dated at least this long ago, so that a write shows however coarse the clock is.
_AGE_NS = 2 * 10**9
_NOT_FOUND = re.compile(
    r"(?i)no such file|not ?found|no module named|(?:not|n't|unable to) (?:open|find|exist)"
)

_Signature = tuple[int, int, int, int, int]


def _signature(status: os.stat_result) -> _Signature:
    return status.st_ino, status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _allow_running(path: Path) -> None:
    """Make a script executable. One that was submitted from Windows has lost that mode."""
    with path.open("rb") as file:
        if file.read(2) == b"#!":
            path.chmod(path.stat().st_mode | stat.S_IXUSR)


class Workspace:
    def __init__(self, job: Path, names: Sequence[str], scratch: Path, copies: Path | None) -> None:
        """`names` are relative to the folder `job`, and may lead out of it.

        They are taken from `copies`, as `copy_files` laid them out, if this node has that folder.
        """
        self._job, self._scratch = job, scratch
        top, paths = common_folder(job, names)
        self._home = self._root = scratch / "job"
        self._inner = job.relative_to(top)
        # All three are keyed by the path within the root.
        origin = copies if copies and copies.is_dir() else top
        self._sources = {str(name): origin / name for name in (p.relative_to(top) for p in paths)}
        self._links = {
            str(self._inner / each.name): Path(each)
            for each in os.scandir(job)
            if each.is_dir() and is_environment(Path(each))
        }
        self._placed: dict[str, _Signature] = {}
        self._folders = {
            str(parent)
            for name in (*self._sources, str(self._inner / "any"))
            for parent in Path(name).parents
        }

    @property
    def folder(self) -> Path:
        """The counterpart of the job's folder."""
        return self._root / self._inner

    def fill(self) -> None:
        """Copy whatever is missing."""
        for name in sorted(self._folders):
            (self._root / name).mkdir(exist_ok=True)
        for name in self._sources.keys() - self._placed.keys():
            shutil.copy2(self._sources[name], self._root / name)
            _allow_running(self._root / name)
            self._record_signature(name)
        for name in self._links.keys() - self._placed.keys():
            (self._root / name).symlink_to(self._links[name])
            self._placed[name] = _signature((self._root / name).lstat())

    def include_imported(self) -> None:
        """Make what a module wrote as it was imported part of every evaluation's folder."""
        for name, entry in self._entries(self._root):
            if entry.is_dir(follow_symlinks=False):
                self._folders.add(name)
            elif self._placed.get(name) == _signature(entry.stat(follow_symlinks=False)):
                continue
            elif entry.is_symlink():
                self._links[name] = Path(os.readlink(entry))
            elif entry.is_file():
                self._sources[name] = copy = self._scratch / "imported" / name
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(entry, copy)
                self._record_signature(name)
        self.clear()
        self.fill()

    @contextmanager
    def named(self, name: str) -> Iterator[None]:
        self._root = self._home.rename(self._scratch / name)
        self._home.symlink_to(name)
        try:
            yield
        finally:
            self._home.unlink()
            self._root.mkdir(exist_ok=True)  # the evaluation may have deleted it
            self._root = self._root.rename(self._home)

    def clear(self) -> None:
        """Remove all that is not as `fill` left it."""
        placed, self._placed = self._placed, {}
        for name, entry in self._entries(self._root):
            status = entry.stat(follow_symlinks=False)
            if name in self._folders and stat.S_ISDIR(status.st_mode):
                continue
            if _signature(status) == placed.get(name):
                self._placed[name] = placed[name]
            # A file that was only written to is overwritten in place: it may be an open log.
            elif not (
                name in self._sources
                and _signature(status)[:2] == placed.get(name, ())[:2]
                and status.st_nlink == 1
                and status.st_mode & stat.S_IWUSR
            ):
                remove(Path(entry))

    def is_untouched(self, name: str) -> bool:
        """Tell a file of `folder` that is as the evaluation found it."""
        placed = self._placed.get(str(self._inner / name))
        return placed is not None and placed == _signature((self.folder / name).lstat())

    def explain(self, failure: str) -> str:
        """Drop this folder's path from a failure's text, and say if a file seems to be lacking."""
        for root in (self.folder, self._home / self._inner):
            failure = failure.replace(f"{root}{os.sep}", "")
        return failure + self._advice(failure)

    def _advice(self, failure: str) -> str:
        if not _NOT_FOUND.search(failure):
            return ""
        words = re.findall(r"[\w./+@-]*\w", failure) + re.findall(r"'([^'\n]+)'", failure)
        for module in re.findall(r"No module named '([\w.]+)'", failure):
            words += [module.replace(".", "/") + ending for ending in (".py", "")]
        for word in reversed(words):
            if os.path.exists(self._job / word) and not os.path.lexists(self.folder / word):
                return (
                    f" [{word!r} lies beside the job, but an evaluation's folder has only the "
                    "job's own files. Add it to `files`.]"
                )
            within = os.path.dirname(word)
            if within and os.path.isdir(self._job / within) and not (self.folder / within).exists():
                return (
                    f" [An evaluation's folder starts without the folder {within!r}. Have the "
                    "objective make it, or add it to `files`.]"
                )
        return " [If it needs a file from beside the job, add that to `files`.]"

    def _record_signature(self, name: str) -> None:
        path = self._root / name
        dated = min(path.stat().st_mtime_ns, time.time_ns() - _AGE_NS)
        os.utime(path, ns=(dated, dated))
        self._placed[name] = _signature(path.lstat())

    def _entries(
        self, path: Path | str, prefix: str = ""
    ) -> Iterator[tuple[str, os.DirEntry[str]]]:
        """Walk the folders that the workspace starts with."""
        os.chmod(path, 0o700)
        for entry in list(os.scandir(path)):
            if entry.name == "__pycache__":  # it could outlive an edit to a module's copy
                remove(Path(entry))
                continue
            yield (name := prefix + entry.name), entry
            if name in self._folders and entry.is_dir(follow_symlinks=False):
                yield from self._entries(entry.path, name + os.sep)
