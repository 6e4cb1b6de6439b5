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
from benchmarks.arena.peers.solvers import SOLVERS, solve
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
    "cobyqa": (),
    "lq-cma-es": ("cma",),
    "baybe": ("baybe", "botorch", "torch"),
    "hebo": ("hebo", "pymoo", "gpytorch", "torch"),
}


@dataclass(frozen=True)
class Run:
    """What is kept of a run."""

    steps: list[tuple[int, float]]  # (evaluation, score) whenever another design looked best
    start: float  # the initial designs' mean score: it tells whether two runs began alike
    cpu_s: float = math.nan  # not stored: only a ratio within one run means anything

    def curve(self, budget: int) -> Floats:
        """Return the score after each evaluation, from the first to `budget`."""
        curve = np.full(budget, np.inf)
        for evaluation, score in self.steps:
            curve[evaluation - 1 :] = score
        return curve


@dataclass(frozen=True)
class Pace:
    """How a run asks for designs."""

    batch: int = 1
    own_start: bool = False
    """Start from the study's default first designs, not from those that the peers share."""


def play(
    case: Case, method: Method, seed: int, pace: Pace = Pace(), stop_early: bool = False
) -> Run:
    """Run a method or a solver; with `stop_early`, only until its regret is small enough."""
    problem = case.problem
    designs: list[Design] = []
    values: list[float] = []

    def objective(design: Design) -> float:
        designs.append(design)
        values.append(sign(problem.direction) * problem.objective(design))
        return values[-1]

    began = time.process_time()
    if isinstance(method, str) and method in SOLVERS:
        solve(SOLVERS[method], objective, problem.space, _initial(case, seed), case.budget, seed)
    else:
        study = distopt.Study(problem.space, method, seed=seed, **_first_designs(case, pace))
        exact = stop_early and problem.noise_free is None and problem.optimum is not None
        for _ in study.rounds(lambda some: [*map(objective, some)], case.budget, pace.batch):
            if exact and min(values) - sign(problem.direction) * problem.optimum <= case.enough:
                break
    cpu_s = time.process_time() - began

    best = np.fmin.accumulate(values)
    improved = np.flatnonzero(best < np.append(np.inf, best[:-1]))
    return Run(
        steps=[(int(i) + 1, _compact(case.score(designs[i]))) for i in improved],
        start=_compact(float(np.mean([case.score(each) for each in designs[: case.initial]]))),
        cpu_s=round(cpu_s, 2),
    )


def _first_designs(case: Case, pace: Pace) -> dict[str, Any]:
    return {} if pace.own_start else {"initial": case.initial, "initial_design": "random"}


def _initial(case: Case, seed: int) -> list[Design]:
    study = distopt.Study(case.problem.space, "random", seed=seed, **_first_designs(case, Pace()))
    return study.ask(case.initial)


def _compact(score: float) -> float:
    return float(f"{score:.7g}")


@cache
def _start(name: str, seed: int) -> float:
    today = case(name, seed)
    return float(np.mean([today.score(design) for design in _initial(today, seed)]))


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
        runs[row["problem"], row["seed"]] = Run(steps, row["start"])
    return runs


def save(store: Path, peer: str, name: str, seed: int, run: Run) -> None:
    """Append a run in one write, so that several processes can share the file."""
    libraries = (
        *_LIBRARIES[peer],
        "scipy",
        *(["ioh"] if name.startswith(("bbob", "affine")) else []),
    )
    versions = {library: version(library) for library in libraries}
    row = {"format": FORMAT, "problem": name, "seed": seed, **asdict(run), "versions": versions}
    del row["cpu_s"]
    store.mkdir(parents=True, exist_ok=True)
    with (store / f"{peer}.jsonl").open("ab", buffering=0) as file:
        file.write(json.dumps(row, separators=(",", ":")).encode() + b"\n")
        os.fsync(file.fileno())


def beside(
    peer: str, spec: str, name: str, case: Case, method: Method, seed: int, pace: Pace
) -> tuple[Run, Run]:
    """Return a peer's stored run, which is recorded first if it must be, and the method's."""
    theirs, ours = load(STORE, peer).get((name, seed)), play(case, method, seed, pace, True)
    if theirs is None or theirs.start != ours.start:
        theirs = play(case, spec, seed, pace, stop_early=True)
        save(STORE, peer, name, seed, theirs)
    return theirs, ours
