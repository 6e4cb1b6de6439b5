"""`distopt run`: run a job file here, or on the cluster that this machine is part of."""

import shutil
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from distopt.console import printable
from distopt.runtime.progress import Progress, Watcher

if TYPE_CHECKING:
    from distopt.store import TrialKey

JobFile = Annotated[Path, typer.Argument(metavar="JOB.toml", help="The job file.")]
Wait = Annotated[
    float, typer.Option(min=0, help="Seconds to wait for a cluster node that can run the job.")
]
AcceptEdits = Annotated[
    bool,
    typer.Option(
        "--accept-edits",
        help="Resume although the objective's files, timeout, env or start_from changed.",
    ),
]

_LOG_SECONDS = 10.0
"""How often the progress is written to an output that is not a terminal."""
_MOST_NOTES = 50
"""More notes about single trials would scroll everything else off a terminal."""
_SHOWN_BESTS = 3
"""The problems whose best value fits on the progress line: those that improved last."""


def run(
    job: JobFile,
    out: Annotated[str, typer.Option(help="Results folder, or a URI such as s3://bucket/path.")],
    address: Annotated[
        str | None, typer.Option(help="Join a Ray cluster: the head's host:port, or 'auto'.")
    ] = None,
    cpus: Annotated[
        int | None, typer.Option(min=1, help="CPUs to use here. By default, all allotted.")
    ] = None,
    dashboard: Annotated[bool, typer.Option(help="Serve Ray's dashboard on loopback.")] = True,
    wait: Wait = 20.0,
    accept_edits: AcceptEdits = False,
    report: Annotated[
        bool, typer.Option("--report", help="Also write report.html among the results.")
    ] = False,
) -> None:
    """Run every method on every problem with every seed. Running again does what is missing."""
    from distopt import runtime

    terminal = Terminal()
    try:
        summary = runtime.run(
            job,
            out,
            address,
            cpus=cpus,
            dashboard=dashboard,
            wait=wait,
            accept_edits=accept_edits,
            watcher=terminal,
        )
    except KeyboardInterrupt:
        terminal.say("Stopped. What was evaluated is stored; run the same command to go on.")
        raise typer.Exit(130) from None
    finally:
        terminal.end_line()
    if summary.out_of_time:
        terminal.say(
            f"The time limit ended {summary.out_of_time} of {summary.trials} trials early. "
            "Run the same command to go on."
        )
    if not summary.ran:
        terminal.say(f"Nothing to run: all {summary.trials} trials are already stored.")
    _conclude(out, report, terminal)
    if summary.failed:
        key, error = next(iter(summary.failed.items()))
        message = f"{len(summary.failed)} of {summary.trials} trials failed, such as {key}: {error}"
        print(f"error: {printable(message)}", file=sys.stderr)
        print("Each has its row in the trials table. Running again retries them.", file=sys.stderr)
        raise typer.Exit(1)


def _conclude(out: str, report: bool, terminal: "Terminal") -> None:
    """Print how the methods compare and the best designs, then where to find more."""
    from distopt.report import load_cases, write_report
    from distopt.report.terminal import print_summary
    from distopt.report.writing import PAGE
    from distopt.store import Folder

    print()
    place = str(Folder(out)).rstrip("/")
    print_summary(write_report(out) if report else load_cases(out))
    if report:
        terminal.say(f"Results are in {place}. For figures and tests, open {place}/{PAGE}")
    else:
        terminal.say(
            f"Results are in {place}. For more, give it to `distopt best` or `distopt report`."
        )


class Terminal(Watcher):
    """Keeps one progress line up to date on a terminal, and adds one now and then to a log."""

    def __init__(self) -> None:
        self._live = sys.stdout.isatty()
        self._open = False
        self._printed = -_LOG_SECONDS
        self._notes = 0

    def started(self, dashboard: str | None, cpus: float) -> None:
        self.say(f"Ray is ready, with {cpus:g} CPUs.")
        if dashboard:
            self.say(f"Dashboard: {dashboard} (for its token, run: ray get-auth-token)")

    def advanced(self, progress: Progress) -> None:
        line = progress_line(progress)
        if self._live:
            width = shutil.get_terminal_size().columns - 1
            print(f"\r{line[:width]}\x1b[K", end="", flush=True)
            self._open = True
        elif progress.finished == progress.trials and not progress.running:
            if self._printed != float("inf"):
                self.say(line)
            self._printed = float("inf")
        elif time.monotonic() - self._printed >= _LOG_SECONDS:
            self.say(line)
            self._printed = time.monotonic()

    def noted(self, key: "TrialKey | None", message: str) -> None:
        self._notes += 1
        if key is None or not self._live or self._notes <= _MOST_NOTES:
            self.say(f"{key}: {message}" if key else message)

    def say(self, text: str) -> None:
        self.end_line()
        print(printable(text), flush=True)

    def end_line(self) -> None:
        if self._open:
            print()
        self._open = False


def progress_line(progress: Progress) -> str:
    """Say in one line how far a job is."""
    trials = f"{progress.finished}/{progress.trials} trials"
    trials += f", {progress.running} running" if progress.running else ""
    trials += f", {progress.failed} failed" if progress.failed else ""
    parts = [trials, f"{100 * progress.evaluated // progress.evaluations:.0f}%"]
    if progress.slots:
        parts.append(f"{progress.busy}/{progress.slots} slots busy")
    if progress.finished < progress.trials and (left := progress.seconds_left) is not None:
        minutes, seconds = divmod(round(left), 60)
        parts.append(f"{minutes // 60}:{minutes % 60:02}:{seconds:02} left")
    if progress.failed_evaluations:
        parts.append(f"{progress.failed_evaluations} evaluations failed")
    if latest := list(progress.best.items())[::-1][:_SHOWN_BESTS]:
        parts.append("best " + ", ".join(f"{n}/{dim}d {value:.5g}" for (n, dim), value in latest))
    return " | ".join(parts)
