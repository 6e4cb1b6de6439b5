"""The `distopt` command: parse, call, print. Commands import what they need when they run."""

import atexit
import gc
import io
import sys

import typer

from distopt import __version__
from distopt.cli import campaign, examples, job, oracle, report, run
from distopt.errors import DistoptError
from distopt.files import restore_home

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command()(run.run)
app.command()(report.best)
app.command()(report.report)
app.command()(report.export)
app.command()(examples.examples)
app.add_typer(campaign.app, name="campaign")
app.add_typer(job.app, name="job")
app.add_typer(oracle.app, name="oracle")


@app.callback(invoke_without_command=True)
def _root(version: bool = typer.Option(False, "--version", help="Show the version.")) -> None:
    """Find the best material design in the fewest experiments."""
    if version:
        print(f"distopt {__version__}")
        raise typer.Exit


def main(args: list[str] | None = None) -> None:
    """Run the command line. A refusal is a message on standard error and exit code 2."""
    # Importing SciPy, pandas or Ray makes a great many objects that all stay alive. Searching them
    # for garbage, again and again and once more at exit, would take a fifth of a short command.
    usual = gc.get_threshold()
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):  # A name such as σ must not end a command.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    restore_home()
    try:
        app(args, prog_name="distopt")
    except DistoptError as error:
        print(f"error: {error}", file=sys.stderr)
        raise SystemExit(2) from None
    finally:
        gc.set_threshold(*usual)
