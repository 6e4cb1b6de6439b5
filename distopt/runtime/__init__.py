"""Everything that touches Ray. Importing this package loads nothing; starting work loads Ray."""

from typing import TYPE_CHECKING, Any

from distopt.runtime.progress import Progress, Watcher

if TYPE_CHECKING:
    from distopt.runtime.entry import RunSummary, run

__all__ = ["Progress", "RunSummary", "Watcher", "run"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from distopt.runtime import entry

    return getattr(entry, name)
