"""What is printed of a job: who won each case, and its best designs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from distopt.console import printable, progress
from distopt.report.cases import Case
from distopt.report.summary import Summary
from distopt.words import count

_NOTHING = "No trial has stored a result yet."
_LEADERS, _ALONG_FRONT, _REASONS = 3, 12, 3
"""What a summary has room for: best designs, designs along a front, and reasons for failure."""


def print_summary(cases: Sequence[Case | Summary], console: Console | None = None) -> None:
    """Print how each case's trials compare, if there are several, and end with its best design."""
    console = console or Console()
    for summary in _introduced(cases, console):
        if summary.compares and any(len(trial.y) for trial in summary.case.trials):
            _print_comparison(summary, console)
        own = summary.case.problem.is_own
        _print_answer(summary, _LEADERS if own else 1, _ALONG_FRONT, console)


def print_best(cases: Sequence[Case], leaders: int, along_front: int) -> None:
    """Print each case's leaders or front and, of the user's own problem, what explains them."""
    console = Console()
    for summary in _introduced(cases, console):
        _print_answer(summary, leaders, along_front, console)
        if summary.case.problem.is_own:
            with progress("Working out each variable's effect"):
                lines = list(summary.analysis.lines()) if summary.analysis.influences else []
            for line in lines:
                _say(console, line)


def _introduced(cases: Sequence[Case | Summary], console: Console) -> Iterator[Summary]:
    """Yield each case, having printed its title and what is unfinished or failed in it."""
    if not cases:
        _say(console, _NOTHING)
    for case in cases:
        summary = case if isinstance(case, Summary) else Summary(case)
        _say(console, summary.case.title, "bold")
        _say(console, summary.tally)
        for note in summary.notes():
            _say(console, note, "yellow")
        for each in summary.failures[:_REASONS]:
            _say(console, f"{len(each.members):,} failed like this: {each.reason}", "yellow")
        if others := summary.failures[_REASONS:]:
            _say(console, f"The report and the export have {count(len(others), 'other reason')}.")
        yield summary
        console.print()


def _print_comparison(summary: Summary, console: Console) -> None:
    standings = summary.standings()
    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for index, name in enumerate(standings.header):
        table.add_column(name, justify="right" if index else "left", overflow="fold")
    for row in standings.rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    _say(console, standings.caption, "dim")
    console.print(table)
    if len(summary.case.methods) > 1:
        _say(console, summary.verdict, "green")
    for caveat in summary.caveats():
        _say(console, caveat, "yellow")


def _print_answer(summary: Summary, leaders: int, along_front: int, console: Console) -> None:
    with progress("Modelling the results"):
        lines = list(replace(summary.answer, leaders=leaders, along_front=along_front).lines())
        if summary.case.problem.is_own:
            lines += summary.analysis.sources + summary.analysis.prospects
    for line in lines:
        _say(console, line)


def _say(console: Console, text: str, style: str = "") -> None:
    """Print text, in which Rich reads no markup, without breaking its line."""
    console.print(Text(printable(text), style=style), soft_wrap=True)
