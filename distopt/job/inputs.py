"""Follow what an objective's scripts mention to the files that it reads."""

import fnmatch
import glob
import os
import posixpath
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path

from distopt.files import is_absolute, is_environment
from distopt.job import mentions
from distopt.job.mentions import UNKNOWN, Mention
from distopt.store import manifest

MAX_FOLDER_FILES = 1000
"""A folder or a wildcard with more must be listed under `files`."""
CODE = (".py", ".so", ".pyd")
_TEXT_BYTES = 256 << 10
_PYTHON_BYTES = 4 << 20
_MAX_DEPTH = 50  # of scripts that name each other; deeper ones wait their turn
_PROSE = (".md", ".rst", ".html", ".log", ".out")
# A wildcard that is sure to be about files: it has a folder, or an ending.
_SPECIFIC = re.compile(r"^[^*]+/|\.[A-Za-z]\w*$")
# With these endings, a name that is all computed could be any of the user's other files.
_COMMON = re.compile(rf"{UNKNOWN}+\.(csv|txt|json|log|out|toml|py|sh|xlsx|html|md|png)")


class InputFinder:
    """A file is an input unless the code writes it before it reads it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._roots = ["."]
        self._read: dict[str, None] = {}
        self._named: dict[str, None] = {}
        self._swept: dict[str, None] = {}  # through a folder, a wildcard or a computed name
        self._written: set[str] = set()
        self._appended: set[str] = set()
        self._certain: set[str] = set()  # code, and the command's own arguments
        self._scanned: set[str] = set()
        self._depth = 0
        self._entries = cache(self._list)
        self._modules = cache(self._find_modules)
        self._glob = cache(self._expand)
        self._is_barred = cache(self._holds_no_inputs)

    def take_script(self, name: str) -> None:
        self._certain.add(name)
        self._read[name] = None
        self._scan(name)

    def take_arguments(self, words: Sequence[str]) -> None:
        found = list(mentions.in_command(words))
        # Each is there before the program starts, whatever that does to it.
        for use, text in found:
            if use == "list" and (name := posixpath.normpath(text)) and self._is_file(name):
                self._read[name] = None
                self._certain.add(name)
        for word in words:
            if is_absolute(word) and word.endswith((".py", ".sh")) and os.path.isfile(word):
                self.take_script(word)
        self.follow(found)

    def follow(self, found: Iterable[Mention], script: str = "./-c") -> None:
        for use, text in dict.fromkeys(found):
            name = posixpath.normpath(text)
            if use == "import":
                self._import(text, script)
            elif use == "search":
                self._roots.append(name)
            elif use == "append":
                self._appended.add(name)
            elif use == "write":
                self._written.add(name)
            elif name not in self._written and not is_absolute(name):
                self._take(use, name, script)

    def names(self, keep: Sequence[str]) -> list[str]:
        """Return the inputs. What `keep` names is taken for an output of compiled code."""
        while waiting := [name for name in self._inputs(keep) if name not in self._scanned]:
            for name in waiting:
                self._scan(name)
        outputs = [each.replace(UNKNOWN, "*") for each in (*self._written, *self._appended, *keep)]
        outputs = [each for each in outputs if each.strip("*/.")]
        swept = [
            name
            for name in self._swept
            if not any(
                fnmatch.fnmatchcase(name, each) or name.startswith(f"{each}/") for each in outputs
            )
        ]
        return list(dict.fromkeys([*self._inputs(keep), *swept]))

    def _inputs(self, keep: Sequence[str]) -> list[str]:
        changed = self._written | self._appended
        kept = set(map(posixpath.normpath, keep)) - self._certain - changed
        named = [name for name in self._named if name not in changed]
        return [name for name in (*self._read, *named) if name not in kept]

    def _take(self, use: str, name: str, script: str) -> None:
        if name.startswith(f"{UNKNOWN}/"):  # in a folder that we cannot tell: try the likely ones
            for folder in (".", posixpath.dirname(script)):
                for each in self._matches(posixpath.join(folder, name[2:]), use):
                    if name not in self._appended:
                        self._swept[each] = None
        elif not self._is_file(name):
            self._swept |= dict.fromkeys(self._matches(name, use))
        elif use == "name" and not name.endswith((".py", ".sh")):
            self._named[name] = None
        else:
            self._read[name] = None
            self._scan(name)

    def _matches(self, name: str, use: str) -> list[str]:
        """Return the files behind a folder, a wildcard or a name that is partly computed."""
        if self._is_file(name):
            return [name]
        if is_absolute(name) or not re.search(r"\w", name):
            return []
        if use == "list" and os.path.isdir(self._folder / name):
            is_above = self._folder.is_relative_to(os.path.normpath(self._folder / name))
            return [] if is_above else self._glob(f"{glob.escape(name)}/**")
        pattern = re.sub(f"{UNKNOWN}+", "*", name if use == "list" else glob.escape(name))
        if pattern == name and (use != "list" or "*" not in name):
            return []
        is_specific = _SPECIFIC.search(pattern) or (use != "name" and pattern[0] != "*")
        return self._glob(pattern) if is_specific and not _COMMON.fullmatch(name) else []

    def _expand(self, pattern: str) -> list[str]:
        found = glob.iglob(pattern, root_dir=self._folder, recursive=True)
        files = filter(self._is_file, (Path(name).as_posix() for name in found))
        names = list(islice(files, MAX_FOLDER_FILES + 1))
        return sorted(names) if len(names) <= MAX_FOLDER_FILES else []

    def _import(self, module: str, script: str) -> None:
        parts = re.sub(f"{UNKNOWN}+", "*", module).lstrip(".").split(".")
        if level := len(module) - len(module.lstrip(".")):
            roots = [posixpath.normpath(script + "/.." * level)]
            self._import_from(roots[0], ["__init__"])
        else:
            roots = list(dict.fromkeys(self._roots)) if parts[0] != "*" else []
        for root in roots:
            self._import_from(root, parts)

    def _import_from(self, root: str, parts: list[str]) -> None:
        """Take each package on the way to a module, and the module. A part may be a wildcard."""
        for entry in self._modules(root, parts[0]) if parts else ():
            name = posixpath.normpath(posixpath.join(root, entry))
            if entry.endswith(CODE) and (entry.count(".") == 1 or not entry.endswith(".py")):
                self._certain.add(name)
                self._read[name] = None
                self._scan(name, imported=True)
            elif "." not in entry and not self._is_barred(name):
                self._import_from(name, ["__init__"])
                self._import_from(name, parts[1:])

    def _find_modules(self, root: str, stem: str) -> list[str]:
        entries = self._entries(root)
        return [*fnmatch.filter(entries, stem), *fnmatch.filter(entries, f"{stem}.*")]

    def _scan(self, name: str, imported: bool = False) -> None:
        if name in self._scanned or self._depth >= _MAX_DEPTH:
            return
        self._scanned.add(name)
        data = b""
        with suppress(OSError), (self._folder / name).open("rb") as file:
            data = file.read(_PYTHON_BYTES if name.endswith(".py") else _TEXT_BYTES)
        self._depth += 1
        if name.endswith(".py") or re.match(rb"#!.*python", data):
            if not imported:
                self._roots.append(posixpath.dirname(name) or ".")
            self.follow(mentions.in_python(data, name), name)
        elif b"\0" not in data and not name.endswith(_PROSE):
            self.follow(mentions.in_text(data.decode(errors="replace"), name), name)
        self._depth -= 1

    def _is_file(self, name: str) -> bool:
        first = name.partition("/")[0]
        return (
            (first == ".." or first in self._entries("."))
            and os.path.isfile(self._folder / name)
            and not self._is_barred(posixpath.dirname(name))
        )

    def _list(self, folder: str) -> dict[str, None]:
        try:
            return dict.fromkeys(sorted(os.listdir(self._folder / folder)))
        except (OSError, ValueError):
            return {}

    def _holds_no_inputs(self, folder: str) -> bool:
        """Tell a folder that is, or lies in, results, an installed environment or a cache."""
        last = posixpath.basename(folder)
        if last in ("", ".", ".."):
            return False
        path = self._folder / folder
        if last in ("__pycache__", ".git") or is_environment(path):
            return True
        with suppress(OSError), (path / manifest.FILE).open("rb") as file:
            if re.match(rb'\{\s*"format_version": \d+,\s*"id"', file.read(100)):
                return True
        return self._is_barred(posixpath.dirname(folder))
