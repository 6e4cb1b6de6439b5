"""Print the tests of docs/reproduction.md, and copy their figures to docs/figures/.

python -m benchmarks.reproduction.verdicts [--out results/reproduction] [--figures docs/figures]
"""

import argparse
import shutil
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.arena.harness import markdown
from distopt.report import Runs, holm, load_cases, paired

Values = Mapping[int, float]
Test = tuple[str, Values, Values]
FUNCTIONS = ("ackley", "rastrigin", "ackley-shifted", "rastrigin-shifted")


@cache
def _runs(folder: Path) -> dict[tuple[str, int, str], Runs]:
    return {
        (case.problem.name, case.problem.dim, label): runs
        for case in (load_cases(folder) if folder.exists() else [])
        for label, runs in case.methods.items()
    }


class Results:
    """Per-seed measures from all the folders of a reproduction, each from the longest run."""

    def __init__(self, out: Path) -> None:
        self._folders = [each.parent for each in sorted(out.glob("*/manifest.json"))]

    def runs(self, problem: str, dim: int, method: str, batch: int | None = 4) -> list[Runs]:
        found = (_runs(folder).get((problem, dim, method)) for folder in self._folders)
        kept = [runs for runs in found if runs and batch in (None, runs.method.batch)]
        return sorted(kept, key=lambda runs: runs.method.budget)

    def test(
        self, problem: str, dim: int, at: int, a: str, b: str, measure: str = "best_at"
    ) -> Test:
        first, second = (
            {
                s: v
                for runs in self.runs(problem, dim, m)
                for s, v in getattr(runs, measure)(at).items()
            }
            for m in (a, b)
        )
        return f"{problem}, {dim}-D | {at} | `{a}` | `{b}`", first, second


def claims(results: Results) -> Iterator[tuple[str, list[Test]]]:
    """Yield each claim's family of tests; `a` is the method that the claim favours."""
    test, pair = results.test, ("dqn-paper", "bo-ei")
    sizes = [(4, 60), (6, 60), (8, 60), (10, 60), (10, 100), (10, 200)]
    single = [results.runs("rastrigin", 10, m, 1)[0].best_at(100) for m in ("dqn-paper-1", "bo-ei")]
    yield (
        "1",
        [
            *(test(name, dim, at, *pair) for name in FUNCTIONS for dim, at in sizes),
            ("rastrigin, 10-D | 100, one a round | `dqn-paper` | `bo-ei`", *single),
        ],
    )
    pairs = {"ackley": ("bo-logei", "bo-ei"), "rastrigin": ("dqn-paper", "bo-logei")}
    yield "3", [test(n, 10, at, *pairs[n.split("-")[0]]) for n in FUNCTIONS for at in (100, 200)]
    yield "4", [test(name, 10, at, *pair, "spread") for name in FUNCTIONS for at in (100, 200)]
    yield "5", [test(name, 10, 200, "hybrid-paper", b) for name in FUNCTIONS[1::2] for b in pair]
    online = ("dqn-online", "bo-ei")
    long = [results.runs("hea", 10, method)[-1].best_at() for method in online]
    yield (
        "6",
        [
            *(test("hea", dim, 100, *online) for dim in (4, 6, 8, 10)),
            test("hea", 10, 200, *online),
            ("hea, 10-D | 1500 and 200 | `dqn-online` | `bo-ei`", *long),
            test("hea", 10, 1500, "dqn-online", "random"),
        ],
    )
    rivals = ("dqn-paper", "bo-logei")
    places = [*((name, 200) for name in FUNCTIONS), ("hea", 100)]
    yield "dqn", [test(name, 10, at, "dqn", b) for name, at in places for b in rivals]
    by_size = {n: results.runs("rastrigin", 10, f"dqn-paper-{n}", None) for n in (1, 2, 4, 8, 16)}
    finals = {n: runs[0].best_at() for n, runs in by_size.items() if runs}
    yield (
        "batch",
        [(f"rastrigin, 10-D | 100 | {n} | 1", finals[n], finals[1]) for n in finals if n > 1],
    )


def table(tests: list[Test]) -> str:
    """Paired t-tests, with Holm's correction over the table. Tests with no runs are left out."""
    found = [(name, each) for name, a, b in tests if (each := paired(a, b)).n > 1]
    rows = [
        [
            name,
            each.n,
            f"{each.mean_a:.3g}",
            f"{each.mean_b:.3g}",
            "all tie"
            if p is None
            else f"{each.mean_difference:.2g} ({each.low:.2g} to {each.high:.2g})",
            *("" if value is None else f"{value:.1g}" for value in (each.p_t, p)),
        ]
        for (name, each), p in zip(found, holm([each.p_t for _, each in found]), strict=True)
    ]
    header = ["Problem", "Evaluations", "a", "b", "Seeds", "Mean a", "Mean b"]
    return markdown([*header, "a − b (95 % interval)", "p", "p, Holm"], rows)


def ei_decay(results: Results) -> str:
    """Compare log EI over the last twenty iterations with that over the first twenty."""
    tests = []
    for runs in results.runs("rastrigin", 10, "bo-ei", batch=1):
        log10 = runs.diagnostic("log_ei") / np.log(10)
        late, early = log10.tail(20).median().to_dict(), log10.head(20).median().to_dict()
        tests.append(("rastrigin, 10-D | 220 | log₁₀ EI, last 20 | first 20", late, early))
    return table(tests)


def copy_figures(out: Path, figures: Path) -> None:
    from distopt.report import write_report

    wanted = {
        "functions": ["curves-rastrigin", "curves-ackley-shifted", "spread-rastrigin"],
        "dimensions": ["dimension-rastrigin"],
        "ei": ["ei-rastrigin"],
        "alloy-long": ["curves-hea"],
        "batch": ["batch-rastrigin"],
    }
    figures.mkdir(parents=True, exist_ok=True)
    for folder, names in wanted.items():
        write_report([out / folder])
        for name in names:
            shutil.copy(out / folder / "figures" / f"{name}.png", figures)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("results/reproduction"))
    parser.add_argument("--figures", type=Path)
    arguments = parser.parse_args()
    results = Results(arguments.out)
    for claim, tests in claims(results):
        print(f"## {claim}\n\n{table(tests)}\n")
    print(f"## 2\n\n{ei_decay(results)}")
    if arguments.figures:
        copy_figures(arguments.out, arguments.figures)


if __name__ == "__main__":
    main()
