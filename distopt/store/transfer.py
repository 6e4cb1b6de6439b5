"""Copy a results folder as pages of text, which is all that Ray's Jobs API can carry back.

The receiver says which files it holds, by digests of their names and contents. A page then has a
line for each file, `file DIGEST NAME BASE64` or `same DIGEST`, and ends with `more LINES` or
`end LINES`. It may instead be an `error`.
"""

import base64
import hashlib
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from tempfile import TemporaryDirectory
from urllib.parse import quote, unquote

from distopt.errors import DistoptError, InputError
from distopt.files import is_draft
from distopt.store import manifest
from distopt.store.folder import Folder, Location, StoreError
from distopt.store.lock import exclusive
from distopt.store.migration import EARLY
from distopt.store.parts import read_part
from distopt.store.reader import read_manifest, read_table
from distopt.store.schema import SCHEMAS

PAGE_CHARACTERS = 32 << 20
_MARK = "distopt-transfer"
_FILES = "files"
# The reverse of the order of writing, so that a copy of a running sweep has all it refers to.
_ORDER = [manifest.FILE, "trials", "rounds", EARLY, "evaluations", "earlier", _FILES]
_PART = re.compile(rf"({'|'.join(SCHEMAS)})/[\w-]+\.parquet")


def pages(location: Location, held: bytes, size: int = PAGE_CHARACTERS) -> Iterator[str]:
    """Yield the pages of a folder, each of about `size` characters or of one large file."""
    known = set(held.decode().split())
    lines: list[str] = []
    room = size
    try:
        read_manifest(folder := Folder(location))
        for name, digest, data in _contents(folder):
            if digest in known:
                lines.append(f"same {digest}")
            else:
                lines.append(f"file {digest} {quote(name)} {base64.b64encode(data).decode()}")
            if (room := room - len(lines[-1])) <= 0:
                yield _page([*lines, f"more {len(lines)}"])
                lines, room = [], size
        yield _page([*lines, f"end {len(lines)}"])
    except DistoptError as error:
        yield _page([f"error {quote(str(error))}"])


def receive(get_pages: Callable[[bytes], Iterable[str]], destination: Folder) -> int:
    """Make a copy, or bring an earlier one up to date. Returns the bytes that it lacked.

    Kept files are written as they come, so a transfer that breaks off has not been in vain. The
    tables wait until all has arrived.
    """
    with exclusive(destination), TemporaryDirectory() as scratch:
        held = {digest: name for name, digest, _ in _contents(destination)}
        spool, size, checked = Folder(scratch), 0, False
        there: set[str] = set()
        for name, data in _arrivals(get_pages(" ".join(held).encode()), held):
            is_kept = name.startswith(f"{_FILES}/")
            if is_kept and not checked:
                _check(spool, destination, there)
                checked = True
            there.add(name)
            if data is not None:
                (destination if is_kept else spool).write(name, data)
                size += len(data)
        if not checked:
            _check(spool, destination, there)
        before = _evaluations_with_files(destination)
        for name in reversed(list(_names(spool))):
            if (data := spool.read(name)) is not None:
                destination.write(name, data)
            elif name == EARLY and name not in there:
                destination.delete(name)
        # Those of a trial that was started afresh. Whatever else lies there may be the user's own.
        for place, _ in before - _evaluations_with_files(destination) if before else ():
            for name in set(destination.walk(place)) - there:
                destination.delete(name)
    return size


def _check(spool: Folder, destination: Folder, there: set[str]) -> None:
    """Refuse to replace other results, or to replace good tables by damaged ones."""
    old = None if destination.read(manifest.FILE) is None else read_manifest(destination)
    data = spool.read(manifest.FILE)
    new = old if data is None else manifest.Manifest.from_bytes(data, "the cluster's folder")
    if new is None:
        raise _not_whole("")
    if missing := sorted(set(new.parts) - there):
        raise StoreError(f"on the cluster: {missing[0]} is missing. Restore it.")
    parts = {name for table in SCHEMAS for name in _listed(destination, table)}
    if (old and old.id != new.id) or parts - there:
        raise InputError(f"{destination} holds other results. Choose another --out folder.")
    for name in filter(_PART.fullmatch, there):
        try:
            read_part(spool, name)
        except StoreError:
            raise StoreError(f"on the cluster: {name} is damaged. Restore it.") from None


def _evaluations_with_files(folder: Folder) -> set[tuple[str, object]]:
    with suppress(DistoptError):  # no copy yet, or a damaged one
        rows = read_table(folder, "evaluations", [_FILES, "started"]).to_pylist()
        return {(r[_FILES], r["started"]) for r in rows if r[_FILES] and _is_kept(r[_FILES])}
    return set()


def _arrivals(texts: Iterable[str], held: dict[str, str]) -> Iterator[tuple[str, bytes | None]]:
    """Yield each file's name, with its content unless that is already held."""
    for text in texts:
        files, ended = _unpack(text, held)
        yield from files
        if ended:
            return
    raise _not_whole("")


def _unpack(text: str, held: dict[str, str]) -> tuple[list[tuple[str, bytes | None]], bool]:
    files: list[tuple[str, bytes | None]] = []
    with suppress(ValueError):
        for line in text.splitlines():
            match line.split(" "):
                case [mark, *_] if mark != _MARK:
                    continue
                case [_, "same", digest] if digest in held:
                    files.append((held[digest], None))
                case [_, "file", digest, quoted, content]:
                    name, data = unquote(quoted), base64.b64decode(content)
                    if not _is_allowed(name) or _digest(name, data) != digest:
                        break
                    files.append((_local(name), data))
                case [_, "more" | "end" as word, lines] if int(lines) == len(files):
                    return files, word == "end"
                case [_, "error", message]:
                    raise DistoptError(f"on the cluster: {unquote(message)}")
                case _:
                    break
    raise _not_whole(text)


def _not_whole(text: str) -> DistoptError:
    ending = [line for line in text.splitlines() if not line.startswith(_MARK)][-3:]
    return DistoptError(f"the results did not arrive whole. Fetch again. {' '.join(ending)[-500:]}")


def _page(lines: list[str]) -> str:
    return "".join(f"{_MARK} {line}\n" for line in lines)


def _contents(folder: Folder) -> Iterator[tuple[str, str, bytes]]:
    for name in _names(folder):
        if (data := folder.read(name)) is not None:
            yield name, _digest(name, data), data


def _names(folder: Folder) -> Iterator[str]:
    for each in _ORDER:  # each is listed only once those before it have been read
        yield from _listed(folder, each)


def _listed(folder: Folder, under: str) -> list[str]:
    if under == _FILES:
        return [name for name in folder.walk(under) if not is_draft(name)]
    return list(filter(_PART.fullmatch, folder.names(under))) if under in SCHEMAS else [under]


def _digest(name: str, data: bytes) -> str:
    digest = hashlib.sha256(name.encode() + b"\0")
    digest.update(data)
    return digest.hexdigest()[:32]


def _is_allowed(name: str) -> bool:
    return name in (manifest.FILE, EARLY) or bool(_PART.fullmatch(name)) or _is_kept(name)


def _is_kept(name: str) -> bool:
    """Tell a name that leads into `files/`, and not out of it again."""
    first, *rest = name.split("/")
    return first == _FILES and bool(rest) and "\0" not in name and not {"", ".", ".."} & set(rest)


def _local(name: str) -> str:
    """Escape what Windows would take for a folder, a drive or a stream, or would refuse."""
    if os.name != "nt":
        return name
    return re.sub(r'[\\:*?"<>|\x00-\x1f]|[. ](?=/|$)', lambda m: f"%{ord(m[0]):02X}", name)
