"""Run a job into a results folder."""

import os
from dataclasses import dataclass

from distopt.job import Job, Plan
from distopt.job.admission import admit
from distopt.runtime import machine
from distopt.runtime.progress import Watcher
from distopt.store import Folder, TrialKey
from distopt.store.folder import Location
from distopt.store.writer import writing


@dataclass(frozen=True)
class RunSummary:
    """How a call of `run` ended."""

    trials: int
    ran: int
    """The trials that were missing when this run began."""
    failed: dict[TrialKey, str]
    out_of_time: int = 0
    """The trials that `time_limit` cut short, or kept from starting."""


def run(
    job: Job | str | os.PathLike[str],
    out: Location,
    address: str | None = None,
    *,
    cpus: int | None = None,
    dashboard: bool = False,
    wait: float = 20.0,
    accept_edits: bool = False,
    watcher: Watcher | None = None,
) -> RunSummary:
    """Run the trials of `job` that `out` does not hold yet.

    Args:
        job: A `Job`, or the path of a job file.
        out: A folder, or a `pyarrow.fs` URI.
        address: A running Ray cluster. Without it, the run uses the cluster that it was submitted
            to or that this process is connected to, or else starts a private Ray on this machine.
        cpus: How many CPUs the private Ray gets; by default, all that this process may use.
        dashboard: Whether the private Ray serves its dashboard.
        wait: Seconds to wait for a cluster to have a node that can run the job.
        accept_edits: Go on although a file that the job names was edited since the last run.
        watcher: Hears of the progress.

    Returns:
        How many trials ran, and which failed. The results themselves are in `out`.

    Example:
        >>> from distopt.runtime import run
        >>> run("jobs/quickstart.toml", "results/quickstart").failed  # doctest: +SKIP
        {}
    """
    if machine.submitted_environment().get("working_dir"):
        machine.check_lasting(out)
    plan = Plan(job if isinstance(job, Job) else Job.read(job))
    plan.check_output(out)
    target = machine.choose(address, cpus, dashboard)
    if target.embedded:
        machine.check_cpus(plan, cpus or machine.allotted_cpus())
        plan.try_imports()
    with writing(Folder(out)) as writer:
        missing = admit(plan, writer, accept_edits)
        if not missing:
            return RunSummary(len(plan), 0, {})

        from distopt.runtime.session import connect
        from distopt.runtime.sweep import sweep

        with connect(target, plan) as session:
            ended = sweep(plan, missing, writer, session, wait, watcher or Watcher())
    return RunSummary(len(plan), len(missing), ended.failed, len(ended.out_of_time))
