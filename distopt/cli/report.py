"""`distopt best`, `report` and `export`: results for people and for spreadsheets."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from distopt.errors import InputError, unknown

if TYPE_CHECKING:
    from distopt.report import Case

Folders = Annotated[
    list[str], typer.Argument(metavar="DIR...", help="Folders that `distopt run` wrote.")
]
Problem = Annotated[str | None, typer.Option(help="Only this problem.")]
Dim = Annotated[int | None, typer.Option(help="Only this dimension.")]

_LEADERS, _ALONG_FRONT = 5, 50


def best(
    folders: Folders,
    top: Annotated[
        int | None,
        typer.Option(
            "--top",
            "-n",
            min=1,
            help=f"How many designs. Default: {_LEADERS}, or {_ALONG_FRONT} along a front.",
        ),
    ] = None,
    problem: Problem = None,
    dim: Dim = None,
) -> None:
    """Print the best designs or the Pareto front, and what explains them, even while a job runs."""
    from distopt.report.terminal import print_best

    print_best(_cases(folders, problem, dim), top or _LEADERS, top or _ALONG_FRONT)


def report(
    folders: Folders,
    out: Annotated[
        str | None, typer.Option(help="Where to write the report; by default the first folder.")
    ] = None,
    at: Annotated[
        int | None,
        typer.Option(min=1, help="Compare at this evaluation, or this cost with fidelities."),
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Also replace files that are not a report's.")
    ] = False,
) -> None:
    """Write report.html, comparisons.parquet and figures, and print the outcome."""
    from distopt.report.terminal import print_summary
    from distopt.report.writing import COMPARISONS, FIGURES, PAGE, write_report
    from distopt.store import Folder

    print_summary(write_report(folders, out, at, overwrite=overwrite))
    place = str(Folder(folders[0] if out is None else out)).rstrip("/")
    typer.echo(f"Wrote {place}/{PAGE}, with {COMPARISONS} and {FIGURES}/ beside it.")


def export(
    folders: Folders,
    out: Annotated[Path, typer.Option(help="The .csv or .xlsx file to write.")],
    problem: Problem = None,
    dim: Dim = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace the file if it exists.")
    ] = False,
) -> None:
    """Write every evaluation as a table with a column for each variable, goal and output."""
    from distopt.report.export import export as write
    from distopt.tables import check_format

    check_format(out)
    if out.exists() and not overwrite:
        raise InputError(f"{out} exists. Choose another name, or add --overwrite.")
    cases = _cases(folders, problem, dim)
    try:
        count = write(cases, out)
    except OSError as error:
        raise InputError(f"cannot write {out}: {error.strerror}. Choose another --out.") from None
    typer.echo(f"Wrote {count:,} evaluations to {out}.")


def _cases(folders: list[str], problem: str | None, dim: int | None) -> list["Case"]:
    from distopt.report import load_cases

    cases = load_cases(*folders)
    for field, wanted in (("name", problem), ("dim", dim)):
        known = dict.fromkeys(getattr(case.problem, field) for case in cases)
        if wanted is not None and wanted not in known:
            raise unknown("problem" if field == "name" else "dimension", wanted, known)
        cases = [case for case in cases if wanted in (None, getattr(case.problem, field))]
    return cases
