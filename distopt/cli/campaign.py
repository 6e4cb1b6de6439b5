"""`distopt campaign`: plan real experiments from a spreadsheet."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from distopt.console import printable
from distopt.errors import DistoptError, InputError

app = typer.Typer(no_args_is_help=True, help="Plan real experiments from a spreadsheet.")


def _repeated(metavar: str, text: str, *names: str, panel: str = "Goals (repeatable)") -> Any:
    return typer.Option(*names, metavar=metavar, help=text, rich_help_panel=panel)


def _overrule(metavar: str, text: str, *names: str) -> Any:
    return _repeated(metavar, text, *names, panel="Variables, in place of the guesses (repeatable)")


def _known(metavar: str, text: str) -> Any:
    return _repeated(metavar, text, panel="Other knowledge (repeatable)")


CampaignFile = Annotated[Path, typer.Argument(help="The campaign file.")]
Texts = list[str] | None


def _reading(metavar: str, text: str) -> Any:
    return _repeated(metavar, text, panel="Reading the table, where it leaves something open")


SheetFlag = Annotated[str | None, _reading("NAME", "The sheet, where several could be the table.")]
ColumnsFlag = Annotated[str | None, _reading("A,B,C", "Column names, for a file without a header.")]
EncodingFlag = Annotated[str | None, _reading("NAME", "If not UTF-8, UTF-16 or Windows-1252.")]
DecimalFlag = Annotated[str | None, _reading(".|,", "The decimal mark.")]
PercentFlag = Annotated[str | None, _reading("shown|stored", "Is a workbook's 31 % 31, or 0.31?")]
MeansFlag = Annotated[Texts, _reading("TEXT=VALUE", "What a text stands for: n.d.=0 (repeatable).")]
SummariesFlag = Annotated[str | None, _reading("A,B", 'Labels of rows to skip, or "" for none.')]
WhereFlag = Annotated[Texts, _reading("COLUMN=VALUE", "Read only these rows (repeatable).")]
OverwriteFlag = Annotated[bool, typer.Option("--overwrite", help="Replace --out if it exists.")]


def _keys(context: typer.Context) -> Any:
    """Return the flags above, as the command in `context` was given them."""
    from distopt.campaign.flags import read_keys

    return read_keys(context.params)


def _say(line: str) -> None:
    print(printable(line, keep="\n"), flush=True)


@contextmanager
def _writing() -> Iterator[None]:
    """Turn the system's refusal of a file into a message."""
    try:
        yield
    except OSError as error:
        name = error.filename2 or error.filename
        if name is None and isinstance(error, BrokenPipeError):
            raise
        raise DistoptError(
            f"{name or 'cannot write'}: {error.strerror}. Close the file if it is open in "
            "another program, and check that its folder can be written to."
        ) from error


@app.command()
def init(
    context: typer.Context,
    table: Annotated[Path, typer.Argument(help="Past samples, as CSV or a workbook.")],
    out: Annotated[Path, typer.Option(help="The campaign file to write.")] = Path("campaign.toml"),
    maximize: Annotated[Texts, _repeated("COLUMN", "Higher is better.")] = None,
    minimize: Annotated[Texts, _repeated("COLUMN", "Lower is better.")] = None,
    target: Annotated[Texts, _repeated("COLUMN=NUMBER", "Closer is better.")] = None,
    at_least: Annotated[Texts, _repeated("COLUMN=NUMBER", "A lower limit on a result.")] = None,
    at_most: Annotated[Texts, _repeated("COLUMN=NUMBER", "An upper limit on a result.")] = None,
    weight: Annotated[Texts, _repeated("COLUMN=NUMBER", "Weight in a figure of merit.")] = None,
    sd: Annotated[
        Texts, _repeated("COLUMN=ERROR", "Its known error: a number or a column.")
    ] = None,
    variable: Annotated[Texts, _overrule("COLUMN", "Take this column for a variable.")] = None,
    ignore: Annotated[Texts, _overrule("COLUMN", "Leave this column out.")] = None,
    mixture: Annotated[Texts, _overrule("A,B,C=TOTAL", "Amounts with a fixed sum.")] = None,
    range_: Annotated[Texts, _overrule("NAME=LOW:HIGH:STEP", "A number.", "--range")] = None,
    choice: Annotated[Texts, _overrule("NAME=A,B", "One of these levels.")] = None,
    recorded: Annotated[
        Texts, _overrule("COLUMN", "Recorded and modelled, but never chosen.", "--context")
    ] = None,
    shared: Annotated[Texts, _overrule("COLUMN", "One value for a whole batch.")] = None,
    source: Annotated[list[Path] | None, _known("TABLE", "Results from elsewhere.")] = None,
    source_where: Annotated[Texts, _known("COLUMN=VALUE", "Only these rows of them.")] = None,
    descriptors: Annotated[Texts, _known("CHOICE=TABLE", "Numbers for each level.")] = None,
    fidelity: Annotated[
        Texts, _known("NAME=COST", "A way to measure; the dearest is real.")
    ] = None,
    sheet: SheetFlag = None,
    columns: ColumnsFlag = None,
    encoding: EncodingFlag = None,
    decimal: DecimalFlag = None,
    percent: PercentFlag = None,
    means: MeansFlag = None,
    summaries: SummariesFlag = None,
    where: WhereFlag = None,
    overwrite: OverwriteFlag = False,
) -> None:
    """Draft a campaign file from a table's columns.

    To start with no data, name a new table and declare the variables, or give a --source.
    """
    from distopt.campaign import flags
    from distopt.campaign.init import Overrides, init

    goals = flags.read_goals(
        {"maximize": maximize or [], "minimize": minimize or []},
        {
            "target": target or [],
            "at_least": at_least or [],
            "at_most": at_most or [],
            "weight": weight or [],
            "sd": sd or [],
        },
    )
    overrides = Overrides(
        declared=[
            *map(flags.read_mixture, mixture or []),
            *map(flags.read_range, range_ or []),
            *map(flags.read_choice, choice or []),
        ],
        keep=variable or [],
        ignore=ignore or [],
        context=recorded or [],
        shared=shared or [],
        descriptors={
            name: Path(str(file))
            for name, file in flags.read_pairs(
                descriptors or [], "--descriptors CHOICE=TABLE"
            ).items()
        },
        fidelities=flags.read_pairs(fidelity or [], "--fidelity NAME=COST"),
    )
    with _writing():
        init(
            table,
            out,
            goals,
            overrides,
            sources=source or [],
            source_where=flags.read_where(source_where or [], "--source-where"),
            keys=_keys(context),
            overwrite=overwrite,
            say=_say,
        )


@app.command()
def suggest(
    campaign: CampaignFile,
    n: Annotated[int, typer.Option("-n", "--number", min=1, max=1000, help="Batch size.")] = 4,
    out: Annotated[
        Path | None, typer.Option(help="A .csv or .xlsx file. Default: CAMPAIGN-batch-N.")
    ] = None,
    method: Annotated[str | None, typer.Option(help="In place of the campaign's.")] = None,
    repeat: Annotated[
        Texts,
        typer.Option(metavar="ROW", help="Make this row's design again, by its number or its id."),
    ] = None,
    fix: Annotated[
        Texts,
        typer.Option(
            metavar="NAME=VALUE", help="Today's context, or a value that every design must have."
        ),
    ] = None,
    overwrite: OverwriteFlag = False,
) -> None:
    """Write the next designs to make. They stay pending until a row of the table answers them."""
    from distopt.campaign.suggest import suggest

    with _writing():
        suggest(
            campaign,
            n,
            out,
            method=method,
            repeat=repeat or (),
            fix=fix or (),
            overwrite=overwrite,
            say=_say,
        )


@app.command()
def withdraw(
    campaign: CampaignFile,
    ids: Annotated[Texts, typer.Argument(help="Suggestions, such as S3 S4.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Every pending one.")] = False,
) -> None:
    """Give up pending suggestions that will not be made."""
    from distopt.campaign.pending import withdraw

    if bool(ids) == everything:
        raise InputError("name the suggestions to withdraw, such as S3 S4, or give --all.")
    with _writing():
        withdrawn = withdraw(campaign, ids or None, _say)
    _say(f"Withdrew {', '.join(each.id for each in withdrawn) or 'nothing'}.")


@app.command()
def status(
    campaign: CampaignFile,
    out: Annotated[
        Path | None, typer.Option("--out", "--html", help="The page. Default: CAMPAIGN-status.html")
    ] = None,
    overwrite: OverwriteFlag = False,
) -> None:
    """Show the best so far, what is pending, and how far to trust the model; also as a page."""
    from distopt.campaign.file import Campaign
    from distopt.campaign.status import Status, page_path, write_page

    loaded = Campaign.load(campaign)
    with _writing():
        page = page_path(loaded, out, overwrite=overwrite)
        found = Status.of(loaded)
        for line in found.lines():
            _say(line)
        write_page(found, page)
    _say(f"\nWrote {page}.")


@app.command()
def predict(
    context: typer.Context,
    campaign: CampaignFile,
    candidates: Annotated[Path, typer.Argument(help="A table with a column for each variable.")],
    out: Annotated[Path | None, typer.Option(help="Also write a .csv or .xlsx file.")] = None,
    sheet: SheetFlag = None,
    columns: ColumnsFlag = None,
    encoding: EncodingFlag = None,
    decimal: DecimalFlag = None,
    percent: PercentFlag = None,
    means: MeansFlag = None,
    summaries: SummariesFlag = None,
    where: WhereFlag = None,
    overwrite: OverwriteFlag = False,
) -> None:
    """Predict the goals for your own candidates."""
    from distopt.campaign.predict import predict

    with _writing():
        predict(campaign, candidates, out, keys=_keys(context), overwrite=overwrite, say=_say)


@app.command()
def backtest(
    campaign: CampaignFile,
    out: Annotated[
        Path | None, typer.Option(help="The results folder. Default: CAMPAIGN-backtest-ID.")
    ] = None,
    method: Annotated[
        Texts,
        typer.Option(help="Beside random and the campaign's own. Default: bo-logei and dqn."),
    ] = None,
    seeds: Annotated[int, typer.Option(min=2, help="Replays of each method.")] = 16,
    budget: Annotated[
        int | None, typer.Option(min=4, help="Picks a replay. Default: half the designs, up to 60.")
    ] = None,
    batch: Annotated[int, typer.Option(min=1, help="Picks at a time.")] = 4,
    goal: Annotated[str | None, typer.Option(metavar="COLUMN", help="Only this goal.")] = None,
    cpus: Annotated[int | None, typer.Option(min=1, help="Processes. Default: all CPUs.")] = None,
) -> None:
    """Replay methods on your table, and say which to use and what it saves over random picks."""
    from distopt.campaign.backtest import backtest

    with _writing():
        backtest(
            campaign,
            out,
            methods=method or (),
            seeds=seeds,
            budget=budget,
            batch=batch,
            goal=goal,
            cpus=cpus,
            say=_say,
        )
