"""Print the paired tests of docs/reproduction.md, and draw its figures.

python -m benchmarks.reproduction.verdicts [--full] [--out results/paper] [--figures docs/figures]
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.arena.harness import markdown
from benchmarks.reproduction.results import BySeed, Results
from distopt import DistoptError
from distopt.report import holm, paired

FUNCTIONS = ("ackley", "rastrigin")
BASELINES = ("bo-paper", "bo-logei")
"""The paper's baseline, and a competent one."""
FIRST_ROUND = 21
"""The first evaluation that a model chooses."""


class Test(NamedTuple):
    """A comparison, in which `a` is what the claim favours. One of no claim has "" for it."""

    claim: str
    where: str
    a: str
    b: str
    values_a: BySeed
    values_b: BySeed


class Claims:
    """Spells out the tests of each claim."""

    def __init__(self, results: Results) -> None:
        self._results = results

    def main(self) -> Iterator[Test]:
        """Yield the tests that the verdicts rest on."""
        for name in FUNCTIONS:
            yield from (self._best("1", name, 10, 200, "dqn-literal", b) for b in BASELINES)
        yield from (self._ei("rastrigin", 220, method) for method in BASELINES)
        yield self._best("3", "ackley", 10, 200, "bo-paper-logei", "bo-paper")
        yield self._best("3", "ackley", 10, 200, "bo-logei", "bo-ei")
        yield self._best("3", "rastrigin", 10, 200, "dqn-literal", "bo-paper-logei")
        for name in FUNCTIONS:
            yield from (self._spread(name, 10, b) for b in BASELINES)
        for b in ("dqn-literal", *BASELINES):
            yield self._best("5", "rastrigin", 10, 400, "hybrid-paper", b)
        yield self._best("6", "hea", 10, 1500, "dqn-online", "bo-paper")
        yield self._best("6", "hea", 10, 1500, "dqn-online", "bo-logei", b_at=200)

    def one_a_round(self) -> Iterator[Test]:
        """Yield the tests of what batches do to claim 1. A label with "-1" ran without them."""
        yield self._best("1", "rastrigin", 10, 100, "dqn-literal-1", "bo-paper-1")
        yield self._best("1", "rastrigin", 10, 100, "dqn-literal-1", "dqn-literal")
        yield self._best("1", "ackley", 10, 200, "dqn-literal", "bo-paper-1")

    def our_dqn(self) -> Iterator[Test]:
        """Yield the tests of `dqn` against the competent baseline."""
        for name in (*FUNCTIONS, *(f"{each}-shifted" for each in FUNCTIONS), "hea"):
            yield self._best("", name, 10, 200, "dqn", "bo-logei")

    def full(self) -> Iterator[Test]:
        """Yield each claim's tests on every problem, size and budget."""
        places = sorted({(name, dim) for name, dim, _ in self._results.runs if name != "hea"})
        for claim, a in (("1", "dqn-literal"), ("", "dqn")):
            for name, dim in places:
                for at in (100, 200, 400):
                    yield from (self._best(claim, name, dim, at, a, b) for b in BASELINES)
        for name, at in (("ackley", 200), ("rastrigin", 220), ("rastrigin", 400), ("hea", 200)):
            yield from (self._ei(name, at, method) for method in BASELINES)
        yield self._ei("hea", 1500, "bo-paper")
        for at in (100, 200):
            for name in FUNCTIONS:
                yield self._best("3", name, 10, at, "bo-paper-logei", "bo-paper")
                yield self._best("3", name, 10, at, "bo-logei", "bo-ei")
                yield self._best("3", name, 10, at, "dqn-literal", "bo-paper-logei")
        for name, dim in places:
            yield from (self._spread(name, dim, b) for b in BASELINES)
        for at in (200, 400):
            for b in ("dqn-literal", *BASELINES):
                yield self._best("5", "rastrigin", 10, at, "hybrid-paper", b)
        for at in (100, 200, 500, 1000, 1500):
            yield from (self._best("6", "hea", 10, at, "dqn-online", b) for b in BASELINES)

    def _best(
        self, claim: str, name: str, dim: int, at: int, a: str, b: str, b_at: int | None = None
    ) -> Test:
        best, late = self._results.best, f" at {b_at}" if b_at else ""
        values = best(name, dim, a, at), best(name, dim, b, b_at or at)
        return Test(claim, f"{name} {dim}-D, best at {at}", f"`{a}`", f"`{b}`{late}", *values)

    def _ei(self, name: str, at: int, method: str) -> Test:
        values = (self._results.log_ei(name, 10, method, each) for each in (at, FIRST_ROUND))
        return Test("2", f"{name} 10-D, log₁₀ EI", f"`{method}` at {at}", "at the start", *values)

    def _spread(self, name: str, dim: int, b: str) -> Test:
        values = (self._results.spread(name, dim, each, 200) for each in ("dqn-literal", b))
        return Test("4", f"{name} {dim}-D, spread to 200", "`dqn-literal`", f"`{b}`", *values)


def table(tests: list[Test]) -> str:
    """Paired t-tests, with Holm's correction over the table. Tests with no runs are left out."""
    found = [(test, each) for test in tests if (each := paired(test.values_a, test.values_b)).n > 1]
    rows = [
        [
            *test[:4],
            each.n,
            f"{each.mean_a:#.3g}",
            f"{each.mean_b:#.3g}",
            f"{each.mean_difference:.2g} ({each.low:.2g} to {each.high:.2g})",
            "all tie" if p is None else f"{p:.1g}",
        ]
        for (test, each), p in zip(found, holm([each.p_t for _, each in found]), strict=True)
    ]
    header = ["Claim", "Measure", "a", "b", "Seeds", "Mean a", "Mean b"]
    header += ["a − b (95 % interval)", "p, Holm"]
    first = 0 if any(test.claim for test in tests) else 1
    return markdown(header[first:], [row[first:] for row in rows])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("results/paper"))
    parser.add_argument("--full", action="store_true", help="a table for each claim")
    parser.add_argument("--figures", type=Path, help="the folder to draw them into")
    arguments = parser.parse_args()
    try:
        results = Results(arguments.out)
    except DistoptError as error:
        parser.error(str(error))
    claims = Claims(results)
    if arguments.full:
        tests = list(claims.full())
        numbers = dict.fromkeys(test.claim for test in tests)
        families = [[test for test in tests if test.claim == number] for number in numbers]
    else:
        families = [list(each) for each in (claims.main(), claims.one_a_round(), claims.our_dqn())]
    print("\n\n".join(map(table, families)))
    if arguments.figures:
        from benchmarks.reproduction.figures import draw

        draw(results, arguments.figures)


if __name__ == "__main__":
    main()
