"""One method on one case, reduced to a curve; and the file of such curves that each peer has."""

import json
import math
import os
import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

import distopt
from benchmarks.arena.cases import Case, case
from distopt.arrays import Floats
from distopt.direction import sign
from distopt.space import Design

Method = str | Mapping[str, Any]

STORE = Path(__file__).with_name("curves")
FORMAT = 1
_LIBRARIES = {
    "botorch-logei": ("botorch", "gpytorch", "torch"),
    "botorch-turbo": ("botorch", "gpytorch", "torch"),
    "optuna-gp": ("optuna", "torch"),
    "optuna-tpe": ("optuna",),
    "cma-es": ("optuna", "cmaes"),
}


@dataclass(frozen=True)
class Run:
    """What is kept of a run."""

    steps: list[tuple[int, float]]  # (evaluation, score) whenever another design looked best
    start: float  # the initial designs' mean score: it tells whether two runs began alike
    hits: int | None  # designs evaluated among a table's best 5 %
    cpu_s: float = math.nan  # not stored: only a ratio within one run means anything

    def curve(self, budget: int) -> Floats:
        """Return the score after each evaluation, from the first to `budget`."""
        curve = np.full(budget, np.inf)
        for evaluation, score in self.steps:
            curve[evaluation - 1 :] = score
        return curve


def play(case: Case, method: Method, seed: int, batch: int = 1, stop_early: bool = False) -> Run:
    """Run a method through `distopt.optimize`; with `stop_early`, only until it is optimal."""
    problem = case.problem
    designs: list[Design] = []
    values: list[float] = []

    def objective(design: Design) -> float:
        designs.append(design)
        values.append(problem.objective(design))
        return values[-1]

    final = stop_early and problem.noise_free is None and case.top is None
    began = time.process_time()
    distopt.optimize(
        objective,
        problem.space,
        budget=case.budget,
        method=method,
        batch=batch,
        seed=seed,
        direction=problem.direction,
        initial=case.initial,
        target=problem.optimum if final else None,
    )
    cpu_s = time.process_time() - began

    scores = [case.score(design) for design in designs]
    best = np.fmin.accumulate(sign(problem.direction) * np.array(values))
    improved = np.flatnonzero(best < np.append(np.inf, best[:-1]))
    return Run(
        steps=[(int(i) + 1, _compact(scores[i])) for i in improved],
        start=_compact(float(np.mean(scores[: case.initial]))),
        hits=None if case.top is None else sum(score <= case.top for score in scores),
        cpu_s=round(cpu_s, 2),
    )


def _compact(score: float) -> float:
    return float(f"{score:.7g}")


@cache
def _start(name: str, seed: int) -> float:
    today = case(name, seed)
    study = distopt.Study(today.problem.space, method="random", seed=seed, initial=today.initial)
    return float(np.mean([today.score(design) for design in study.ask(today.initial)]))


def is_current(run: Run, name: str, seed: int) -> bool:
    """Whether a stored run had the instance and initial designs that this seed gives today."""
    return math.isclose(run.start, _start(name, seed), rel_tol=1e-5)


def load(store: Path, peer: str) -> dict[tuple[str, int], Run]:
    """Return a peer's stored runs by problem and seed. A later line replaces an earlier one."""
    path = store / f"{peer}.jsonl"
    runs = {}
    for number, line in enumerate(path.read_text().splitlines() if path.exists() else [], 1):
        try:
            row = json.loads(line)
        except json.JSONDecodeError:
            raise distopt.InputError(f"{path}, line {number}: not JSON. Delete it.") from None
        if row["format"] > FORMAT:
            raise distopt.InputError(
                f"{path}, line {number}: format {row['format']} is newer than this code. Update it."
            )
        steps = [(evaluation, score) for evaluation, score in row["steps"]]
        runs[row["problem"], row["seed"]] = Run(steps, row["start"], row["hits"])
    return runs


def save(store: Path, peer: str, name: str, seed: int, run: Run) -> None:
    """Append a run in one write, so that several processes can share the file."""
    libraries = (*_LIBRARIES[peer], "scipy", *(["ioh"] if name.startswith("bbob") else []))
    versions = {library: version(library) for library in libraries}
    row = {"format": FORMAT, "problem": name, "seed": seed, **asdict(run), "versions": versions}
    del row["cpu_s"]
    store.mkdir(parents=True, exist_ok=True)
    with (store / f"{peer}.jsonl").open("ab", buffering=0) as file:
        file.write(json.dumps(row, separators=(",", ":")).encode() + b"\n")
        os.fsync(file.fileno())
