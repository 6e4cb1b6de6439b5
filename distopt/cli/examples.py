"""`distopt examples`: the example jobs, for those who have no clone."""

import shutil
from pathlib import Path
from typing import Annotated

import typer

from distopt.errors import InputError

_PACKAGE = Path(__file__).parents[1]
# A wheel has a copy of the clone's jobs/.
EXAMPLES = _PACKAGE / "examples" if (_PACKAGE / "examples").is_dir() else _PACKAGE.parent / "jobs"


def examples(
    folder: Annotated[Path, typer.Argument(help="A folder that does not exist yet.")] = Path(
        "jobs"
    ),
) -> None:
    """Copy the example jobs into a new folder."""
    try:
        shutil.copytree(EXAMPLES, folder, ignore=shutil.ignore_patterns("__pycache__"))
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror or error}. Name another folder.") from None
    for job in sorted(folder.rglob("*.toml")):
        print(job)
    print(f"To start: distopt run {folder / 'quickstart.toml'} --out results/quickstart")
