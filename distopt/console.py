"""What reaches a terminal: users' text made harmless, and a bar for work that proves slow."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_DELAY_SECONDS = 2.0


def printable(text: str, keep: str = "") -> str:
    """Blank the control characters not in `keep`: they would drive a terminal, or break an SVG."""
    return "".join(char if char.isprintable() or char in keep else " " for char in text)


@contextmanager
def progress(
    label: str, total: float | None = None, enabled: bool = True
) -> Iterator[Callable[..., None]]:
    """Yield `update(completed=, advance=, description=)`. Without a `total`, the bar pulses.

    It is drawn on standard error if that is a terminal or a notebook, and erased at the end.
    """
    if not enabled or not ((sys.stderr and sys.stderr.isatty()) or "ipykernel" in sys.modules):
        yield lambda **changes: None
        return
    from rich import progress as rich
    from rich.console import Console

    bar = rich.Progress(
        rich.TextColumn("{task.description}", markup=False),
        rich.BarColumn(),
        rich.TaskProgressColumn(),
        rich.TimeRemainingColumn() if total else rich.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=bool(sys.stdout and sys.stdout.isatty()),
        refresh_per_second=4,
    )
    task, timer = bar.add_task(label, total=total), threading.Timer(_DELAY_SECONDS, bar.start)
    timer.start()
    try:
        yield lambda **changes: bar.update(task, **changes)
    finally:
        timer.cancel()
        timer.join()
        if bar.live.is_started:
            bar.stop()
