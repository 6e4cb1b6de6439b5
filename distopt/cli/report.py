"""`distopt report` and `distopt export`: results for people and for spreadsheets."""

from pathlib import Path
from typing import Annotated

import typer

from distopt.errors import InputError, unknown

Folders = Annotated[
    list[str], typer.Argument(metavar="DIR...", help="Folders that `distopt run` wrote.")
]


def report(
    folders: Folders,
    out: Annotated[
        str | None, typer.Option(help="Where to write the report; by default the first folder.")
    ] = None,
    at: Annotated[
        int | None, typer.Option(min=1, help="Compare at this evaluation, before the budget ends.")
    ] = None,
) -> None:
    """Write report.html, comparisons.parquet and figures, and print who won."""
    from distopt.report.terminal import print_summary
    from distopt.report.writing import COMPARISONS, FIGURES, PAGE, write_report
    from distopt.store import Folder

    print_summary(write_report(folders, out, at))
    place = str(Folder(folders[0] if out is None else out)).rstrip("/")
    typer.echo(f"Wrote {place}/{PAGE}, with {COMPARISONS} and {FIGURES}/ beside it.")


def export(
    folders: Folders,
    out: Annotated[Path, typer.Option(help="The .csv or .xlsx file to write.")],
    problem: Annotated[str | None, typer.Option(help="Only this problem.")] = None,
    dim: Annotated[int | None, typer.Option(help="Only this dimension.")] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace the file if it exists.")
    ] = False,
) -> None:
    """Write every evaluation as a table with a column a variable."""
    from distopt.report import load_cases
    from distopt.report.export import export as write
    from distopt.tables import check_format

    check_format(out)
    if out.exists() and not overwrite:
        raise InputError(f"{out} exists. Choose another name, or add --overwrite.")
    cases = load_cases(*folders)
    for field, wanted in (("name", problem), ("dim", dim)):
        known = dict.fromkeys(getattr(case.problem, field) for case in cases)
        if wanted is not None and wanted not in known:
            raise unknown("problem" if field == "name" else "dimension", wanted, known)
        cases = [case for case in cases if wanted in (None, getattr(case.problem, field))]
    try:
        count = write(cases, out)
    except OSError as error:
        raise InputError(f"cannot write {out}: {error.strerror}. Choose another --out.") from None
    typer.echo(f"Wrote {count:,} evaluations to {out}.")
