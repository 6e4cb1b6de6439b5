"""`dqn` beside `auto`, `bo-logei` and itself untrained. docs/methods.md has the results.

python -m benchmarks.dqn sizes      20, 50 and 100 variables, and a mixture of 30 components
python -m benchmarks.dqn limits     optima on linear constraints
python -m benchmarks.dqn batches    large batches
python -m benchmarks.dqn untrained  50 variables, with and without training
python -m benchmarks.dqn ten        10 variables, with and without training
python -m benchmarks.dqn cost       CPU time at 10 variables, beside the stock BoTorch loop's
"""

import argparse
import json
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.arena import cpu, harness
from benchmarks.arena.cases import BUDGET, PEERS
from benchmarks.arena.runs import Method
from benchmarks.hea_optimum import best_fom
from distopt import Constraint, Mixture, Range, Space, Study, problems
from distopt.space import Design

FUNCTIONS = [
    f"{function}-{form}"
    for form in ("shifted", "rotated")
    for function in ("ackley", "rastrigin", "rosenbrock")
]
UNTRAINED = {"name": "dqn", "updates": 0}
INITIAL = 20
FLOOR = 0.01
"""In a ratio, a smaller regret counts as this: about one step from a mixture's optimum."""

Regret = Callable[[Design], float]


class Setup(NamedTuple):
    problem: str
    dim: int
    batch: int = 16
    budget: int = 400


def mixture(names: list[str], rng: np.random.Generator) -> tuple[Space, Regret]:
    """A rotated bowl of condition 10, about a composition from which many components are absent."""
    quanta, dim = 200, len(names)
    centre = rng.multinomial(quanta, rng.dirichlet(np.full(dim, 0.5))) / quanta
    rotation, weights = np.linalg.qr(rng.normal(size=(dim, dim)))[0], np.geomspace(1, 10, dim)

    def regret(design: Design) -> float:
        return float(100 * weights @ (rotation @ ([design[n] for n in names] - centre)) ** 2)

    return Space([Mixture(dict.fromkeys(names, (0, 1)), step=1 / quanta)]), regret


def limited(names: list[str], rng: np.random.Generator, limits: int) -> tuple[Space, Regret]:
    """A bowl whose bottom is out of bounds, so that the optimum lies on every linear limit."""
    centre, shape = rng.integers(5, 40, len(names)), (limits, len(names))
    rows = rng.integers(1, 4, shape) * (rng.random(shape) < (0.6 if limits > 1 else 1))
    constraints = [
        Constraint(
            {n: int(w) for n, w in zip(names, row, strict=True) if w}, at_most=int(row @ centre)
        )
        for row in rows
    ]

    def regret(design: Design) -> float:
        z = [design[n] for n in names] - centre
        return float(z @ z - 6 / limits * (rows @ z).sum())

    return Space([Range(n, 0, 50, step=1) for n in names], constraints), regret


def instance(setup: Setup, seed: int) -> tuple[Space, Regret]:
    names, rng = [f"x{i + 1}" for i in range(setup.dim)], np.random.default_rng([seed, setup.dim])
    if setup.problem == "mixture":
        return mixture(names, rng)
    if setup.problem.startswith("limits-"):
        return limited(names, rng, int(setup.problem.removeprefix("limits-")))
    problem = problems.build(setup.problem, setup.dim, seed)
    if setup.problem == "hea":  # in % of the best figure of merit
        best = best_fom(setup.dim)
        return problem.space, lambda design: 100 * (1 - problem.objective(design) / best)
    return problem.space, problem.objective


def play(setup: Setup, method: Method, seed: int) -> tuple[float, float]:
    """Return a run's final regret and its CPU seconds."""
    space, regret = instance(setup, seed)
    began, study = time.process_time(), Study(space, method, seed=seed, initial=INITIAL)
    while left := setup.budget - len(study.history.y):
        designs = study.ask(min(setup.batch, left) if left < setup.budget else INITIAL)
        study.tell(designs, map(regret, designs))
    return float(study.history.y.min()), time.process_time() - began


class Runs:
    """Plays each run once. With a file, finished runs are kept there for the next call."""

    def __init__(self, seeds: range, file: Path | None) -> None:
        self._seeds, self._file = seeds, file
        lines = file.read_text().splitlines() if file and file.exists() else []
        self._done: dict[str, tuple[float, float]] = dict(map(json.loads, lines))

    def __call__(self, setups: list[Setup], method: Method) -> np.ndarray:
        """Return the regrets and the CPU seconds: (2, setups × seeds)."""
        return np.transpose([self._one(s, method, seed) for s in setups for seed in self._seeds])

    def _one(self, setup: Setup, method: Method, seed: int) -> tuple[float, float]:
        if (key := json.dumps([*setup, method, seed])) not in self._done:
            self._done[key] = play(setup, method, seed)
            if self._file:
                with self._file.open("a") as file:
                    print(json.dumps([key, self._done[key]]), file=file)
        return self._done[key]


def compare(runs: Runs, groups: dict[str, list[Setup]], peers: list[Method]) -> Iterator[str]:
    """Yield a table of each problem's median regret, and one of each group's ratios and costs."""
    methods: list[Method] = ["dqn", *peers]
    labels = [f"`{harness.label(method)}`" for method in methods]
    yield harness.markdown(
        ["Problem", "Variables", "Batch", "Budget", *labels],
        (
            [*setup, *(f"{np.median(runs([setup], method)[0]):.4g}" for method in methods)]
            for setups in groups.values()
            for setup in setups
        ),
    )
    rows = []
    for title, setups in groups.items():
        regrets, seconds = np.transpose([runs(setups, method) for method in methods], (1, 0, 2))
        ours, *theirs = np.log(np.maximum(regrets, FLOOR))
        costs = " / ".join(f"{each:.1f}" for each in seconds.mean(1))
        rows.append([title, *(harness.ratio(ours - each) for each in theirs), costs])
    yield harness.markdown(["", *(f"Over {label}" for label in labels[1:]), "CPU s a run"], rows)


def cost() -> str:
    stock, _ = harness.alone(cpu.cost, PEERS["botorch-logei"], 1, 1, BUDGET)
    ours, mib = harness.alone(cpu.cost, "dqn", 4, 3, BUDGET)
    return (
        f"{ours:.2f} CPU s a run and {mib:.0f} MiB at the peak. "
        f"The stock BoTorch loop takes {stock:.0f} s, {stock / ours:.1f} times as long."
    )


SUITES: dict[str, tuple[dict[str, list[Setup]], list[Method]]] = {
    "sizes": (
        {
            **{f"{d} variables": [Setup(name, d) for name in FUNCTIONS] for d in (20, 50, 100)},
            "Mixture": [Setup("mixture", 30)],
        },
        ["auto", "bo-logei"],
    ),
    "limits": (
        {
            f"{budget} evaluations": [Setup(f"limits-{n}", 20, budget=budget) for n in (1, 3)]
            for budget in (68, 212)
        },
        ["auto"],
    ),
    "batches": ({"Batches of 96": [Setup(name, 20, 96, 404) for name in FUNCTIONS]}, ["auto"]),
    "untrained": (
        {"All": [*(Setup(name, 50) for name in FUNCTIONS[:3]), Setup("mixture", 30)]},
        [UNTRAINED],
    ),
    "ten": (
        {name: [Setup(name, 10, 4, 200)] for name in (*FUNCTIONS[:2], "hea")},
        [UNTRAINED],
    ),
}
"""Each has groups of problems, and the methods that `dqn` is compared with."""


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("suite", choices=[*SUITES, "cost"])
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--first-seed", type=int, default=1, help="seed 0 chose the defaults")
    parser.add_argument("--keep", type=Path, help="a file for finished runs, to resume from")
    arguments = parser.parse_args()
    if arguments.suite == "cost":
        print(cost())
        return
    harness.warm_up("dqn")
    first = arguments.first_seed
    runs = Runs(range(first, first + arguments.seeds), arguments.keep)
    print(*compare(runs, *SUITES[arguments.suite]), sep="\n\n")


if __name__ == "__main__":
    main()
