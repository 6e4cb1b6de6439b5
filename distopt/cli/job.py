"""`distopt job`: run a job file on a cluster, from a machine that reaches only its dashboard."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from distopt.cli.run import AcceptEdits, JobFile, Wait
from distopt.console import printable

if TYPE_CHECKING:
    from distopt.runtime.remote import JobClient

app = typer.Typer(no_args_is_help=True, help="Run a job on a Ray cluster, from outside it.")

Address = Annotated[
    str | None,
    typer.Option(help="The dashboard. By default $RAY_API_SERVER_ADDRESS, or 127.0.0.1:8265."),
]
Id = Annotated[str | None, typer.Argument(help="The job's id. By default, the latest job.")]
Follow = Annotated[
    bool, typer.Option("--follow", "-f", help="Show the log until the job ends; exit 1 on failure.")
]


@app.command()
def submit(
    job: JobFile,
    out: Annotated[str, typer.Option(help="An absolute folder on the head node, or a URI.")],
    address: Address = None,
    follow: Follow = False,
    wait: Wait = 600.0,
    accept_edits: AcceptEdits = False,
) -> None:
    """Ship the package, the job file and the files it names, and start it. Again: resume."""
    from distopt.runtime import remote

    plan = remote.prepare(job, out)
    cluster = remote.JobClient(address)
    options = ["--wait", f"{wait:g}", *["--accept-edits"] * accept_edits]
    started = cluster.submit(plan, out, options)
    print(f"Submitted {started.id}")
    print(f"{len(plan)} trials. Watch them at {cluster.address}/#/jobs/{started.id}", flush=True)
    if follow:
        _follow(cluster, started.id)


@app.command()
def status(
    id: Annotated[str | None, typer.Argument(help="The job's id. By default, all.")] = None,
    address: Address = None,
) -> None:
    """Show each job's state, and how far it has come."""
    from distopt.store.folder import redacted

    cluster = _connect(address)
    jobs = [cluster.status(id)] if id else cluster.submissions()
    if not jobs:
        print(f"{cluster.address} has no distopt job.")
    for job in jobs:
        print(printable(f"{job.id}  {job.state}  {redacted(job.out)}"))
        if id or not job.ended or job is jobs[-1]:
            log = cluster.logs(job.id)
            lines = re.findall(r"(?m)^\d+/\d+ trials.*", log)[-1:]
            if job.state == "FAILED":
                lines += re.findall(r"(?m)^error: .*", log)[-1:] or job.message.splitlines()[-1:]
            for line in lines:
                print(f"  {printable(line)}")


@app.command()
def logs(id: Id = None, address: Address = None, follow: Follow = False) -> None:
    """Print a job's log."""
    cluster = _connect(address)
    if follow:
        _follow(cluster, cluster.status(id).id)
    else:
        _show(cluster.logs(cluster.status(id).id))


@app.command()
def stop(id: Annotated[str, typer.Argument(help="The job's id.")], address: Address = None) -> None:
    """Stop a job. What it has evaluated stays, and submitting it again goes on from there."""
    cluster = _connect(address)
    print(f"{id}  {cluster.stop(cluster.status(id).id).state}")


@app.command()
def fetch(
    out: Annotated[Path, typer.Option(help="The folder to copy the results to.")],
    source: Annotated[
        str | None,
        typer.Argument(help="A job's id, or the --out it was given. By default, the latest job."),
    ] = None,
    address: Address = None,
) -> None:
    """Copy a job's results to this machine, whether or not it has finished."""
    from distopt.store import Folder, read_table

    cluster = _connect(address)
    size = cluster.fetch(
        source if source and "/" in source else cluster.status(source).out, Folder(out)
    )
    trials = read_table(out, "trials", ["status"]).num_rows
    print(f"Fetched {size / 1e6:.1f} MB that was new. {out} holds {trials} trials that have ended.")


def _connect(address: str | None) -> "JobClient":
    from distopt.runtime.remote import JobClient

    return JobClient(address)


def _follow(cluster: "JobClient", id: str) -> None:
    try:
        ended = cluster.follow(id, _show)
    except KeyboardInterrupt:
        print(f"\nThe job goes on. To stop it: distopt job stop {id}")
        raise typer.Exit(130) from None
    print(f"{id}  {ended.state}")
    if ended.state != "SUCCEEDED":
        raise typer.Exit(1)


def _show(text: str) -> None:
    print(printable(text, keep="\n"), end="", flush=True)
