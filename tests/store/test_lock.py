import errno
import fcntl

import pytest

from distopt.store import Folder, StoreError, lock


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_file_system_without_locks_keeps_out_a_live_run_but_not_a_killed_one(
    tmp_path, monkeypatch, code
):
    def flock(*_):
        raise OSError(code, "no locks here")

    monkeypatch.setattr(fcntl, "flock", flock)
    monkeypatch.setattr(lock.lease.__wrapped__, "__defaults__", (1,))
    folder = Folder(tmp_path)
    for name in (".lock", "_lease/killed"):
        folder.write(name, b"")
    with lock.exclusive(folder), pytest.raises(StoreError, match="in use by another run"):
        lock.lease(folder, 20).__enter__()
