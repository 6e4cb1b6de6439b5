"""Gather what a cluster's nodes need of a job, since they share no file system with us."""

import os
import shutil
from collections.abc import Collection
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import distopt
from distopt.errors import InputError
from distopt.files import common_folder, copy_files

MAX_BYTES = 400 << 20  # below Ray's own limit for a package
MAX_SUBMITTED_BYTES = 99 << 20  # the Jobs API takes an archive of 100 MiB, uncompressed
_ENTRY_BYTES = 128  # what an archive adds for a file, beside its name twice

# The files travel inside a Python package. As a working directory they would not be safe: each
# node unpacks that afresh, under the feet of any other node that shares its disk.
PACKAGE = "distopt_job"
_MAIN = """\
import os
from distopt.cli import main
from distopt.runtime.handover import take_secrets
from distopt.runtime.shipping import root

take_secrets()
os.chdir(root())
main()
"""


@cache
def root() -> Path:
    """Return where this node has the shipped files; failing that, where this process started."""
    if (spec := find_spec(PACKAGE)) and spec.origin:
        return Path(spec.origin).parent / "files"
    try:
        return Path.cwd()
    except FileNotFoundError:  # a working directory that has been unpacked again
        return Path(os.environ["PWD"])


def check_size(folder: Path, names: Collection[str], limit: int) -> None:
    top, paths = common_folder(folder, names)
    sizes = {path.relative_to(top): path.stat().st_size for path in paths}
    total = sum(size + _ENTRY_BYTES + 2 * len(bytes(name)) for name, size in sizes.items())
    if total > limit:
        largest = max(sizes, key=sizes.__getitem__)
        raise InputError(
            f"the job's files come to {total / (1 << 20):,.1f} MiB, and at most {limit >> 20} can "
            f"be shipped. Put the large ones, such as {largest}, on the nodes, and refer to them "
            "by absolute paths."
        )


def stage(folder: Path, names: Collection[str], into: Path) -> tuple[Path, dict[str, Any]]:
    """Copy the named files of `folder`, keeping their layout.

    Returns where `folder` lies within `root()`, and the runtime environment that ships it along
    with this package. Copies are shipped, as Ray leaves out whatever a `.gitignore` names.
    """
    check_size(folder, names, MAX_BYTES)
    work = into / PACKAGE / "files"
    within = copy_files(folder, names, work)
    (work / within / ".distopt").touch()  # keeps the folder in Ray's archive
    (work.parent / "__init__.py").touch()
    (work.parent / "__main__.py").write_bytes(_MAIN.encode())
    package = shutil.copytree(
        Path(distopt.__file__).parent,
        into / "distopt",
        ignore=shutil.ignore_patterns("__pycache__", "examples"),
    )
    return within, {"py_modules": [str(package), str(work.parent)]}
