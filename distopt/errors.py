"""The errors that distopt raises on purpose."""

from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path


class DistoptError(Exception):
    """A fault whose message tells the user what to do about it."""


class InputError(DistoptError, ValueError):
    """Something the user supplied cannot be right."""


class SpaceExhausted(DistoptError):
    """Every feasible design has been evaluated or is pending."""


def unknown(kind: str, name: object, known: Iterable[object]) -> InputError:
    """Return the error for a name that is not among `known`, with the likeliest correction."""
    names = [str(each) for each in known]
    lowered = {each.lower(): each for each in names}
    close = get_close_matches(str(name).lower(), lowered, n=1)
    hint = f" Did you mean {lowered[close[0]]!r}?" if close else ""
    listed = ", ".join(names[:40]) + (", ..." if len(names) > 40 else "")
    return InputError(f"unknown {kind} {name!r}.{hint} Choose from: {listed}")


def check_version(path: Path | str, found: object, known: int) -> None:
    """Refuse a file that a later distopt wrote."""
    if isinstance(found, int) and found > known:
        raise InputError(
            f"{path} has format {found}, and this distopt reads format {known}. Upgrade distopt."
        )
