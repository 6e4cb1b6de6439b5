"""Find the user's files that a job names."""

import glob
import hashlib
import os
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from distopt.errors import InputError
from distopt.job.inputs import CODE, InputFinder
from distopt.job.mentions import Mention


def references(settings: Mapping[str, Any]) -> Iterator[str]:
    """Yield each `"module:Class"` and surrogate in a method's settings, and in its parts'."""
    name = settings.get("name")
    if isinstance(name, str) and ":" in name:
        yield name
        return
    if ":" in (surrogate := settings.get("surrogate") or ""):
        yield surrogate
    for value in settings.values():
        if isinstance(value, Mapping):
            yield from references(value)


def of_reference(folder: Path, reference: str) -> list[str]:
    """Return the code behind a method's `"file.py:name"` or `"module:name"`.

    A method runs in the job's own folder, so the other files that it names may be its state.
    """
    return [name for name in of_objective(folder, reference, ()) if name.endswith(CODE)]


def of_objective(
    folder: Path,
    objective: str | None,
    command: Sequence[str],
    keep: Sequence[str] = (),
    env: Mapping[str, str] | None = None,
) -> list[str]:
    """Return the files that a function or a command needs, as far as its code shows.

    They are its scripts, the modules that those import from near the job, and the files that any
    of them names, but for those that it writes. Names are relative to `folder`. An absolute one is
    code that the nodes have, to be watched and not shipped.
    """
    inputs = InputFinder(folder)
    for key, value in (env or {}).items():
        if key == "PYTHONPATH":
            inputs.follow([Mention("search", each) for each in value.split(os.pathsep)])
        else:
            inputs.take_arguments([f"{key}={value}"])
    if objective is None:
        inputs.take_arguments(command)
    else:
        source, _, name = objective.rpartition(":")
        if not source or not name:
            raise InputError(f"{objective!r} must look like 'file.py:name' or 'module:name'")
        if source.endswith(".py"):
            inputs.take_script(source)
        else:
            inputs.follow([Mention("import", source)])
    # A manifest records a file of the command as the command spells it.
    spelled = {posixpath.normpath(word): word for word in command}
    return [spelled.get(name, name) for name in inputs.names(keep)]


def matching(folder: Path, patterns: Sequence[str]) -> list[str]:
    """Expand names, folders and wildcards into files."""
    names = []
    for pattern in patterns:
        if os.path.exists(folder / pattern):
            pattern = glob.escape(pattern) + ("/**" if os.path.isdir(folder / pattern) else "")
        found = [
            name
            for name in sorted(glob.glob(pattern, root_dir=folder, recursive=True))
            if os.path.isfile(folder / name) and "__pycache__" not in name
        ]
        if not found:
            raise InputError(f"{pattern!r} matches no file in {folder}. Correct it, or remove it.")
        names += found
    return names


def digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]
    except OSError as error:
        raise InputError(
            f"{path}: {error.strerror}. Paths are relative to the job file's folder."
        ) from None
