"""One writer at a time for a results folder."""

import errno
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path

import filelock

from distopt.store.folder import Folder, StoreError

LEASE_SECONDS = 30.0
# What `flock` answers on Lustre without its flock option, and on NFS without lockd.
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)

Check = Callable[[], None]


def exclusive(folder: Folder) -> AbstractContextManager[Check]:
    """Hold the folder. Call what this yields before a write: it raises if the hold was lost."""
    return _file_lock(folder, folder.local) if folder.local else lease(folder)


def _in_use(folder: Folder) -> StoreError:
    return StoreError(
        f"{folder} is in use by another run. Wait for it or stop it, or choose another folder."
    )


@contextmanager
def _file_lock(folder: Folder, path: Path) -> Iterator[Check]:
    """The system drops this lock with its process, so a killed run leaves none behind.

    A file system without locks is held by a lease instead.
    """
    lock = filelock.FileLock(path / ".lock", fallback_to_soft=False)  # which a kill leaves
    try:
        path.mkdir(parents=True, exist_ok=True)
        lock.acquire(timeout=1)
    except filelock.Timeout:
        raise _in_use(folder) from None
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise StoreError(
                f"{folder}: cannot write here: {error.strerror}. "
                "Choose a folder that you can write to."
            ) from error
    try:
        with nullcontext(lambda: None) if lock.is_locked else lease(folder) as check:
            yield check
    finally:
        lock.release()


@contextmanager
def lease(folder: Folder, seconds: float = LEASE_SECONDS) -> Iterator[Check]:
    """Hold a store that has no locks, by a file that is rewritten while its owner lives.

    Each claimant writes its file before it looks for others, so two cannot both miss the other.
    A file unchanged for `seconds` is a dead run's, and is removed. No clocks are compared.
    """
    own = f"_lease/{uuid.uuid4().hex}"
    renewed = time.monotonic()
    finished = threading.Event()
    renewing = threading.Lock()

    def check() -> None:
        nonlocal renewed
        with renewing:
            now = time.monotonic()
            if now - renewed < seconds / 10:
                return
            if folder.read(own) is None:
                raise StoreError(f"{folder}: another run took over while this one was cut off.")
            folder.write(own, repr(now).encode())
            renewed = now

    def keep_renewing() -> None:
        while not finished.wait(seconds / 10):
            with suppress(StoreError):  # the next write reports it
                check()

    folder.write(own, b"new")
    renewer = threading.Thread(target=keep_renewing, daemon=True)
    renewer.start()
    try:
        others = {name: folder.read(name) for name in folder.names("_lease") if name != own}
        deadline = time.monotonic() + seconds
        while others and time.monotonic() < deadline:
            time.sleep(seconds / 30)
            for name, before in list(others.items()):
                if (content := folder.read(name)) is None:
                    del others[name]
                elif content != before:
                    raise _in_use(folder)
        for name in others:
            folder.delete(name)
        yield check
    finally:
        finished.set()
        renewer.join()
        with suppress(StoreError):
            folder.delete(own)
