"""The other commands as whole processes, and the refusal of input past each limit."""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.arena.harness import alone, markdown
from benchmarks.report_scale import write as write_sweep
from benchmarks.timing.clock import Cost, of_command
from benchmarks.timing.inputs import Input, write_designs
from distopt.problems.hea.alloys import PROCESS, PROPERTY_SCALES
from distopt.problems.hea.measurements import COMPOSITION
from distopt.tables import write_table

LOCAL = Path(__file__).parents[2] / "cluster" / "local.py"
PROBLEM = '[[problems]]\nname = "ackley"\ndims = [4]\n'
MEMORY_CAP = 2 << 30


def table(scratch: Path) -> str:
    command = partial(of_command, scratch)
    costs: dict[str, list[Cost]] = {"`--help`": [command("--help")]}

    def note(name: str, *words: object) -> None:
        costs.setdefault(name, []).append(command(*words))

    for factor in (1, 10):
        job, table, campaign = (f"{factor}{end}" for end in ("job.toml", ".xlsx", ".toml"))
        (scratch / job).write_text(
            f'budget = 20\nseeds = {100 * factor}\nmethods = ["random"]\n{PROBLEM}'
        )
        for name in ("`run`, 100 trials that do no work", "`run` again, with nothing left"):
            note(name, "run", job, "--out", f"run{factor}", "--no-dashboard")

        write_designs(scratch / table, *Input("mixture", observations=200 * factor).measured())
        words = "campaign", "init", table, "--minimize", "y", "--out", campaign
        note("`campaign init`, 200 rows", *words)
        note("`campaign suggest`", "campaign", "suggest", campaign)
        note("`campaign predict`", "campaign", "predict", campaign, table)
        note("`campaign status`", "campaign", "status", campaign)

        sweep = scratch / f"sweep{factor}"
        alone(write_sweep, sweep, 1, 25 * factor, 200)
        note("`report`, 20,000 evaluations", "report", sweep)
        for ending in ("csv", "xlsx"):
            note(f"`export` to .{ending}", "export", sweep, "--out", f"export{factor}.{ending}")

        _write_alloys(scratch / "alloys.csv", 500 * factor)
        words = "oracle", "train", "alloys.csv", "--out", f"oracle{factor}", "--epochs", 20
        note("`oracle train`, 500 alloys and 20 epochs", *words)
    with _cluster(scratch) as address:
        for factor in (1, 10):
            words = scratch / f"sweep{factor}", "--out", f"fetched{factor}", "--address", address
            note("`job fetch`, 20,000 evaluations", "job", "fetch", *words)

    rows = [
        [name, *[f"{cost.seconds:.1f} s, {cost.mib:.0f} MiB" for cost in both], ""][:3]
        for name, both in costs.items()
    ]
    return markdown(["Command", "Usual size", "Ten times that"], rows)


def _write_alloys(path: Path, count: int) -> None:
    rng = np.random.default_rng(0)
    percents = 100 * rng.dirichlet(np.ones(len(COMPOSITION)), count)
    others = rng.uniform(1, 1000, (count, len(PROCESS) + len(PROPERTY_SCALES)))
    rows = np.hstack([percents, others]).round(4).tolist()
    write_table(path, [*COMPOSITION, *PROCESS, *PROPERTY_SCALES], rows)


@contextmanager
def _cluster(scratch: Path) -> Iterator[str]:
    os.environ["RAY_AUTH_TOKEN"] = os.urandom(16).hex()
    script = [sys.executable, str(LOCAL), "--dir", str(scratch / "cluster")]
    ports = ["--port", "0", "--dashboard-port", "0", "--metrics-port", "0"]
    subprocess.run([*script, "start", "0", *ports], check=True, stdout=subprocess.DEVNULL)
    try:
        yield json.loads((scratch / "cluster" / "cluster.json").read_text())["dashboard"]
    finally:
        subprocess.run([*script, "stop"], check=True)


def refusals(scratch: Path) -> str:
    """Each must end with the exit code of a refusal, under a cap on memory."""

    def job(text: str) -> list[str]:
        (scratch / "job.toml").write_text(text)
        return ["run", "job.toml", "--out", "out"]

    def own(variables: str) -> list[str]:
        return job(f'budget = 9\n[[problems]]\nname = "p"\ncommand = ["true"]\n{variables}')

    def campaign(rows: int) -> list[str]:
        lines = (f"{i % 30 + 1},{i * 7 % 30 + 1},{i}.5\n" for i in range(rows))
        with (scratch / "table.csv").open("w") as file:
            file.write("v0,v1,y\n")
            file.writelines(lines)
        (scratch / "c.toml").write_text(
            f'table = "table.csv"\n{Input("ranges", variables=2).declaration()}'
            'goals = [{ column = "y", direction = "minimize" }]'
        )
        return ["campaign", "suggest", "c.toml"]

    cases: dict[str, Callable[[], list[str]]] = {
        "5,000 variables": lambda: own(Input("ranges", variables=5000).declaration()),
        "A billion levels": lambda: own(Input("ranges").declaration().replace("30", "1e9")),
        "A mixture of a billion steps": lambda: own(
            'variables = [{ type = "mixture", step = 1e-9, components = {a = [0, 1], b = [0, 1]} }]'
        ),
        "A budget of 5 million": lambda: job(f"budget = 5_000_000\n{PROBLEM}"),
        "A billion seeds": lambda: job(f"budget = 9\nseeds = {10**9}\n{PROBLEM}"),
        "A campaign of 10 million rows, 150 MiB": lambda: campaign(10_000_000),
        "A table of 300 MiB": lambda: campaign(20_000_000),
    }
    rows = []
    for name, prepare in cases.items():
        cost = of_command(scratch, *prepare(), code=2, cap=MEMORY_CAP)
        rows.append([name, f"{cost.seconds:.1f}", f"{cost.mib:.0f}"])
    return markdown(["Refused", "Seconds", "Peak MiB"], rows)
