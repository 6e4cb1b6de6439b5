"""Published tables as pools of designs: how soon a method finds their best ones.

    DISTOPT_DATA=... python -m benchmarks.arena.tables auto

Each goal of a table, and each aryl halide of the Buchwald-Hartwig screen, is a problem of its own.
A run has 50 experiments in batches of 5, and is scored by the rank of its best design so far.
"""

import csv
import os
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.arena import harness
from benchmarks.arena.cases import Case, ranked_case
from benchmarks.arena.runs import Method
from distopt import InputError, Space, optimize
from distopt.arrays import Bools, Floats
from distopt.direction import Direction, best
from distopt.problems import Problem

BUDGET, BATCH = 50, 5


@dataclass(frozen=True)
class Source:
    """Where a problem lies in a file: its first `inputs` columns make a design."""

    file: str
    inputs: int
    goal: int
    direction: Direction
    group: int | None = None
    """Keeps the rows that have the n-th value of the first column, in order of appearance."""


SOURCES = {
    "oer-3496": Source("oer_plate_3496", 6, 6, "minimize"),
    "oer-3851": Source("oer_plate_3851", 6, 6, "minimize"),
    "crossed-barrel": Source("crossed_barrel", 4, 4, "maximize"),
    "perovskite": Source("perovskite", 3, 3, "minimize"),
    "arylation": Source("arylation", 5, 5, "maximize"),
    "redoxmer-absorption": Source("redoxmers", 4, 4, "minimize"),
    "redoxmer-potential": Source("redoxmers", 4, 5, "minimize"),
    "redoxmer-solvation": Source("redoxmers", 4, 6, "minimize"),
    "lipid-loading": Source("lnp3", 5, 5, "maximize"),
    "lipid-efficiency": Source("lnp3", 5, 6, "maximize"),
    "lipid-diameter": Source("lnp3", 5, 7, "minimize"),
    "framework": Source("mf_cofs", 14, 14, "maximize"),
    "band-gap": Source("mf_hoip", 3, 4, "minimize"),
    **{f"halide-{k + 1}": Source("buchwald_hartwig", 4, 4, "maximize", k) for k in range(15)},
}
NAMES = tuple(SOURCES)
TUNED = (
    *("oer-3496", "crossed-barrel", "arylation", "redoxmer-absorption", "redoxmer-solvation"),
    *("lipid-efficiency", "framework", "halide-1", "halide-5", "halide-8", "halide-12"),
)
"""The problems on which the surrogate's priors were chosen."""


def rows(file: str) -> list[list[str]]:
    """Return a file's rows, without its header if it has one."""
    if "DISTOPT_DATA" not in os.environ:
        raise InputError(f"Set DISTOPT_DATA to the folder that holds {file}.csv.")
    with Path(os.environ["DISTOPT_DATA"], f"{file}.csv").open(encoding="utf-8-sig") as lines:
        every = list(csv.reader(lines))
    return every if file.startswith("oer") else every[1:]


def _column(cells: tuple[str, ...]) -> list[float] | list[str]:
    try:
        return [round(float(cell), 12) for cell in cells]
    except ValueError:
        return list(cells)


def measurements(name: str) -> tuple[list[dict[str, float | str]], Floats]:
    """Return a problem's designs and results as published, replicates included."""
    source = SOURCES[name]
    kept, first = rows(source.file), 0
    if source.group is not None:
        wanted = list(dict.fromkeys(row[0] for row in kept))[source.group]
        kept, first = [row for row in kept if row[0] == wanted], 1
    columns = list(zip(*kept, strict=True))
    inputs = {f"x{j}": _column(columns[j]) for j in range(first, source.inputs)}
    designs = [dict(zip(inputs, row, strict=True)) for row in zip(*inputs.values(), strict=True)]
    return designs, np.array(columns[source.goal], float)


@cache
def table_case(name: str) -> Case:
    """Return the problem of finding a table's best design. Replicates are averaged."""
    designs, results = measurements(name)
    replicates, direction = defaultdict(list), SOURCES[name].direction
    for design, result in zip(designs, results, strict=True):
        replicates[frozenset(design.items())].append(result)
    means = {design: float(np.mean(each)) for design, each in replicates.items()}
    problem = Problem(
        name,
        len(designs[0]),
        Space.from_candidates(designs),
        direction,
        lambda design: means[frozenset(design.items())],
        best(direction, *means.values()),
    )
    return replace(ranked_case(problem), budget=BUDGET, initial=BATCH)


def ranks(name: str, method: Method, seed: int, own_start: bool) -> Floats:
    """Return the best rank after each experiment, from the default or 5 random first designs."""
    return ranks_on(table_case(name), method, seed, own_start)


def ranks_on(case: Case, method: Method, seed: int, own_start: bool) -> Floats:
    """Return `ranks` for a table's problem that was changed."""
    problem = case.problem
    study = optimize(
        problem.objective,
        problem.space,
        BUDGET,
        method,
        BATCH,
        seed,
        problem.direction,
        initial=None if own_start else BATCH,
        initial_design="space-filling" if own_start else "random",
        target=problem.optimum,
    )
    found = [case.score(result.design) for result in study.results]
    return np.minimum.accumulate(np.pad(found, (0, BUDGET - len(found)), "edge"))


def _first(reached: Bools) -> Floats:
    """The experiment, counted from 1, at which each row first holds; infinity if none."""
    return np.where(reached.any(-1), reached.argmax(-1) + 1, np.inf)


def score_tables(method: Method, seeds: range, processes: int) -> str:
    """Compare with `bo-logei` from 5 random designs, on the untuned and the tuned tables."""
    lineup = {
        "`bo-logei`, random start": ("bo-logei", False),
        f"`{harness.label(method)}`, same start": (method, False),
        f"`{harness.label(method)}`, by default": (method, True),
    }
    logs = {}
    for label, (spec, own_start) in lineup.items():
        tasks = [(name, spec, seed, own_start) for name in NAMES for seed in seeds]
        found = np.log(harness.in_pool(ranks, tasks, processes))
        logs[label] = found.reshape(len(NAMES), len(seeds), BUDGET)
    tuned, lines = np.isin(NAMES, TUNED), []
    for group, members in (("Not tuned on", ~tuned), ("Tuned on", tuned), ("All", tuned | True)):
        baseline = next(iter(logs.values()))[members]
        for label, each in logs.items():
            curve = each[members].mean((0, 1))
            matches = _first(curve <= baseline.mean((0, 1))[-1])
            change = harness.ratio((each[members] - baseline)[..., 14:].mean(2))
            at = [f"{rank:.2f}" for rank in np.exp(curve[[14, 24, 49]])]
            lines.append([f"{group} ({members.sum()})", label, *at, change, f"{matches:.0f}"])
    header = ["Tables", "Method", "At 15", "At 25", "At 50", "From 15 to 50, times", "Matches at"]
    return harness.markdown(header, lines)


def score_arylation(method: Method, seeds: range, processes: int) -> str:
    """Compare with the runs of EDBO and of chemists that Shields et al. (2021) recorded."""
    ordered = np.sort(measurements("arylation")[1])[::-1]
    found = harness.in_pool(ranks, [("arylation", method, seed, True) for seed in seeds], processes)
    yields = {f"`{harness.label(method)}`": ordered[np.array(found, int) - 1]}
    for label, file in (("EDBO", "edbo"), ("Chemists", "human")):
        stored = [
            [float(cell or 0) for cell in row[:BUDGET]]
            for row in rows(f"peer_arylation_{file}_runs")
        ]
        yields[label] = np.maximum.accumulate(stored, axis=1)
    lines = []
    for label, each in yields.items():
        first, means = _first(each >= 99), each.mean(0)
        best_yields, share = f"{means[19]:.1f} / {means[49]:.1f}", np.isfinite(first).mean()
        median = f"{np.median(first):.0f}" if share > 0.5 else "Never"
        lines.append([label, len(each), best_yields, f"{share:.0%}", median])
    header = ["Optimiser", "Runs", "Mean best yield at 20 / 50", "Reach 99 %", "Median experiments"]
    return harness.markdown(header, lines)


def main() -> None:
    parser = harness.parser(__doc__, seeds=10)
    parser.add_argument("--arylation-seeds", type=int, default=100)
    arguments = parser.parse_args()
    method, first, processes = arguments.method, arguments.first_seed, arguments.processes
    print(score_tables(method, harness.seeds(arguments), processes), end="\n\n", flush=True)
    print(score_arylation(method, range(first, first + arguments.arylation_seeds), processes))


if __name__ == "__main__":
    main()
