"""The summary that is printed: who won each case."""

from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from distopt.report.cases import Case
from distopt.report.summary import Summary
from distopt.text import printable


def print_summary(cases: Sequence[Case | Summary], console: Console | None = None) -> None:
    """Print each case's standings, its verdict, and what was left out."""
    console = console or Console()
    if not cases:
        console.print("No trial has stored a result yet.")
    for case in cases:
        summary = case if isinstance(case, Summary) else Summary(case)
        standings = summary.standings()
        table = Table(box=box.SIMPLE_HEAD, show_edge=False)
        for index, name in enumerate(standings.header):
            table.add_column(name, justify="right" if index else "left", overflow="fold")
        for row in standings.rows:
            table.add_row(*map(_plain, row))
        console.print(_plain(summary.case.title, "bold"))
        console.print(_plain(standings.caption, "dim"))
        console.print(table)
        console.print(_plain(summary.verdict, "green"), soft_wrap=True)
        for note in summary.notes():
            console.print(_plain(note, "yellow"), soft_wrap=True)
        console.print()


def _plain(text: str, style: str = "") -> Text:
    """Wrap text so that Rich reads no markup in it."""
    return Text(printable(text), style=style)
