"""Whole trials through `distopt run` on one CPU, beside the same trials in a Python loop."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.arena.harness import markdown
from benchmarks.timing.clock import of_command, of_function
from benchmarks.timing.inputs import Input, landscape, toml, write_designs
from distopt import optimize
from distopt.job import Job, Plan
from distopt.methods import METHODS
from distopt.settings import load_object

BUDGET, BATCH = 60, 4
BUILT_IN = {
    "ranges": ("ackley-continuous", 8),
    "ranges and choices": ("rastrigin-mixed", 8),
    "mixture": ("hea", 8),
}


def in_python(job: Path) -> Callable[[], object]:
    plan, bowl = Plan(Job.read(job)), load_object(f"{job.parent}/own.py:bowl")

    def work() -> None:
        for key in plan:
            case, contender = plan.cases[key[:2]], plan.contenders[key.method]
            if case.user_space:
                run = partial(optimize, bowl, case.user_space)
            else:
                problem = case.build(key.seed)
                run = partial(optimize, problem.objective, problem.space)
            run(BUDGET, contender.settings, BATCH, key.seed, case.record.direction)

    return work


def table(scratch: Path) -> str:
    pool = Input("table")
    assert pool.listed
    write_designs(scratch / "pool.csv", pool.listed, landscape(pool.space(), pool.listed))
    (scratch / "own.py").write_text(
        "def bowl(design): return sum((value - 11) ** 2 for value in design.values())"
    )
    problems = {kind: f'name = "{name}"\ndims = [{dim}]' for kind, (name, dim) in BUILT_IN.items()}
    problems["table"] = 'name = "pool"\ntable = "pool.csv"'
    problems["constrained, your own objective"] = (
        f'name = "own"\nobjective = "own.py:bowl"\n{Input("constrained").declaration()}'
    )

    def run(name: str, problem: str, methods: list[str], budget: int, seeds: int) -> list[float]:
        (job := scratch / f"{name}.toml").write_text(
            f"budget = {budget}\nbatch = {BATCH}\nseeds = {seeds}\nmethods = {toml(methods)}\n"
            f"[[problems]]\n{problem}"
        )
        cost = of_command(scratch, "run", job, "--out", name, "--cpus", 1, "--no-dashboard")
        return [of_function(in_python, job).seconds, cost.seconds, cost.mib]

    start = min(run(f"start{n}", problems["ranges"], ["bo-logei"], 2, 1)[1] for n in range(2))
    rows = []
    for kind, problem in problems.items():
        plain, whole, mib = run(kind, problem, list(METHODS), BUDGET, 2)
        added = whole - start - plain
        each = 1000 * added / (2 * len(METHODS) * BUDGET)
        figures = f"{plain:.1f}", f"{whole - start:.1f}", f"{added / plain:+.0%}", f"{each:.1f}"
        rows.append([kind, *figures, f"{mib:.0f}"])
    header = ["Space", "Python, s", "`run`, s", "Added", "ms an evaluation", "Peak MiB"]
    return (
        f"Every method with 2 seeds and {BUDGET} evaluations, less the {start:.1f} s of a job with "
        f"no work, which starts Ray and a worker:\n\n{markdown(header, rows)}"
    )
