"""Copy a results folder through a text log, which is all that Ray's Jobs API can carry back.

`python -m distopt.store.transfer LOCATION AFTER` prints one page of it.
"""

import base64
import hashlib
import re
import sys
from collections.abc import Callable, Iterator
from tempfile import TemporaryDirectory

from distopt.errors import DistoptError, InputError
from distopt.store import manifest
from distopt.store.folder import Folder
from distopt.store.reader import read_manifest
from distopt.store.schema import SCHEMAS
from distopt.store.writer import EARLY, writing

PAGE_BYTES = 24 << 20
_MARK = "distopt-transfer"
# The reverse of the order of writing, so that a copy of a running sweep is consistent.
_ORDER = [manifest.FILE, "trials", "rounds", EARLY, "evaluations"]
_NAME = re.compile(rf"{manifest.FILE}|{EARLY}|({'|'.join(SCHEMAS)})/[\w-]+\.parquet")


def page(folder: Folder, after: str = "", size: int = PAGE_BYTES) -> Iterator[str]:
    """Yield a line for each file that follows the one named `after`, up to about `size` bytes."""
    read_manifest(folder)
    for name in _names(folder):
        if (after and _rank(name) <= _rank(after)) or (data := folder.read(name)) is None:
            continue
        digest, text = hashlib.sha256(data).hexdigest(), base64.b64encode(data).decode()
        yield f"{_MARK} file {name} {digest} {text}"
        if (size := size - len(data)) <= 0:
            yield f"{_MARK} more"
            return
    yield f"{_MARK} end"


def receive(get_page: Callable[[str], str], destination: Folder) -> int:
    """Copy page after page, and return the bytes. An earlier copy is brought up to date."""
    with writing(destination) as writer, TemporaryDirectory() as scratch:
        spool, size, last, ended = Folder(scratch), 0, "", False
        while not ended:
            files, ended = _unpack(get_page(last))
            for last, data in files.items():
                spool.write(last, data)
                size += len(data)
        names = list(_names(spool))
        held = destination.read(manifest.FILE) is not None
        if (held and writer.manifest.id != read_manifest(spool).id) or (
            set(_names(destination)) - set(names)
        ):
            raise InputError(f"{destination} holds other results. Choose another --out folder.")
        for name in [manifest.FILE, *reversed(names[1:])]:
            if (content := spool.read(name)) is None:
                destination.delete(name)
            else:
                destination.write(name, content)
    return size


def _unpack(log: str) -> tuple[dict[str, bytes], bool]:
    files = {}
    for line in log.splitlines():
        mark, _, rest = line.partition(" ")
        match rest.split(" ") if mark == _MARK else []:
            case ["file", name, digest, text] if _NAME.fullmatch(name) and len(text) % 4 == 0:
                files[name] = base64.b64decode(text)
                if hashlib.sha256(files[name]).hexdigest() != digest:
                    break
            case ["more" | "end" as word]:
                return files, word == "end"
            case ["error", *words]:
                raise DistoptError(f"on the cluster: {' '.join(words)}")
            case [_, *_]:
                break
    ending = [line for line in log.splitlines() if not line.startswith(_MARK)][-3:]
    raise DistoptError(f"the results did not arrive whole. Fetch again. {' '.join(ending)[-500:]}")


def _names(folder: Folder) -> Iterator[str]:
    for part in _ORDER:
        yield from filter(_NAME.fullmatch, folder.names(part) if part in SCHEMAS else [part])


def _rank(name: str) -> tuple[int, str]:
    return _ORDER.index(name.partition("/")[0]), name


if __name__ == "__main__":
    try:
        for each in page(Folder(sys.argv[1]), sys.argv[2]):
            print(each)
    except DistoptError as error:
        print(_MARK, "error", *str(error).split())
