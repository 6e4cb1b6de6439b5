"""Gather what a cluster's nodes need of a job, since they share no file system with us."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import distopt
from distopt.errors import InputError

MAX_BYTES = 400 << 20  # below Ray's own limit for a working directory


def stage(folder: Path, names: Iterable[str], into: Path) -> tuple[Path, dict[str, Any]]:
    """Copy the named files of `folder`, keeping their layout.

    Returns where `folder` lies within the copy, and the runtime environment that ships it along
    with this package. Copies are shipped, as Ray leaves out whatever a `.gitignore` names.
    """
    paths = {Path(os.path.normpath(folder / name)) for name in names if not os.path.isabs(name)}
    if (size := sum(path.stat().st_size for path in paths)) > MAX_BYTES:
        raise InputError(
            f"the job's files come to {size >> 20} MiB, and at most {MAX_BYTES >> 20} can be "
            "shipped. Put the large ones on the nodes, and refer to them by absolute paths."
        )
    root = Path(os.path.commonpath([folder, *paths]))
    work = into / "work"
    (work / folder.relative_to(root)).mkdir(parents=True)
    (work / folder.relative_to(root) / ".distopt").touch()  # keeps the folder in Ray's archive
    for path in paths:
        copy = work / path.relative_to(root)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, copy)
    package = shutil.copytree(
        Path(distopt.__file__).parent,
        into / "distopt",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    return folder.relative_to(root), {"working_dir": str(work), "py_modules": [str(package)]}
