"""Every pair of methods on a problem, tested on equal numbers of evaluations."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import combinations

import pyarrow as pa

from distopt.report.cases import Case
from distopt.report.statistics import Paired, holm, paired
from distopt.report.text import listed, number

ALPHA = 0.05

SCHEMA = pa.schema(
    [
        ("problem", pa.string()),
        ("dim", pa.int32()),
        ("method_a", pa.string()),
        ("method_b", pa.string()),
        ("evaluation", pa.int32()),
        ("n", pa.int32()),
        *((name, pa.float64()) for name in ("mean_a", "mean_b", "mean_difference", "low", "high")),
        *((name, pa.float64()) for name in ("p_t", "p_t_holm", "p_wilcoxon", "p_wilcoxon_holm")),
        *((name, pa.int32()) for name in ("a_higher", "b_higher")),
        *((name, pa.list_(pa.int64())) for name in ("only_a", "only_b")),
        ("winner", pa.string()),
        ("statement", pa.string()),
    ],
    metadata={"format_version": "1"},
)


@dataclass(frozen=True)
class Comparison:
    """Two methods' best values after `evaluation` evaluations each, paired by seed."""

    problem: str
    dim: int
    method_a: str
    method_b: str
    evaluation: int
    result: Paired
    p_t_holm: float | None
    p_wilcoxon_holm: float | None
    ahead: str | None  # the method with the better mean

    @property
    def constant(self) -> bool:
        """Whether the difference is the same in every seed, which leaves the t-test no variance."""
        low, high = self.result.low, self.result.high
        return low is not None and high is not None and math.isclose(low, high)

    @property
    def winner(self) -> str | None:
        """The method ahead, if the corrected test says that it is no accident."""
        p = self.p_wilcoxon_holm if self.constant else self.p_t_holm
        return self.ahead if p is not None and p < ALPHA else None

    @property
    def statement(self) -> str:
        """The outcome, in words."""
        result = self.result
        if result.n == 0:
            return "No seed has a result for both at that point."
        if not result.a_higher and not result.b_higher:
            return "Identical results" + (" in every seed." if result.n > 1 else " in one seed.")
        if result.n == 1:
            return f"Only one seed, so no test. {self.ahead} is ahead in it."
        outcome = f"{self.winner} is better." if self.winner else "No significant difference."
        if self.constant:
            gap = number(abs(result.mean_difference or 0))
            return f"{outcome} Every seed differs by {gap}, so Wilcoxon's test decides."
        return outcome


def compare(case: Case, at: int | None = None) -> list[Comparison]:
    """Compare each pair at the smaller of its two budgets, and no later than `at`.

    Holm's correction takes the pairs of the case as one family.

    Args:
        case: One problem at one size, from `load_cases`.
        at: An evaluation or, with fidelities, a cost.

    Returns:
        A `Comparison` for each pair of methods.

    Example:
        >>> [each.statement for each in compare(case, at=100)]  # doctest: +SKIP
    """
    pairs = []
    for (a, runs_a), (b, runs_b) in combinations(case.methods.items(), 2):
        count = min(runs_a.end(at), runs_b.end(at))
        pairs.append((a, b, count, paired(runs_a.best_at(count), runs_b.best_at(count))))
    p_t = holm([result.p_t for *_, result in pairs])
    p_wilcoxon = holm([result.p_wilcoxon for *_, result in pairs])
    problem, comparisons = case.problem, []
    for (a, b, count, result), t, wilcoxon in zip(pairs, p_t, p_wilcoxon, strict=True):
        gap = case.measure.sign * (result.mean_difference or 0.0)
        ahead = None if gap == 0 else a if gap < 0 else b
        comparisons.append(
            Comparison(problem.name, problem.dim, a, b, count, result, t, wilcoxon, ahead)
        )
    return comparisons


def verdict(case: Case, comparisons: Sequence[Comparison], at: int | None = None) -> str:
    """Say who won: how the method that is ahead in most pairs fares against each other one."""
    tested = [each for each in comparisons if each.result.n]
    if not tested:
        if len(case.methods) == 1:
            return "Only one method has results, so there is nothing to compare."
        return "No two methods have finished the same seed, so there is nothing to compare."
    if not any(each.result.a_higher or each.result.b_higher for each in tested):
        return "The methods' results are identical."
    leads = Counter(each.ahead for each in tested)
    entrants = {label for each in tested for label in (each.method_a, each.method_b)}
    leader = max((label for label in case.ranking(at) if label in entrants), key=leads.__getitem__)
    if tiers := _two_tiers(case, comparisons, leader):
        return tiers
    rivals: dict[tuple[int, str], list[str]] = {}
    for each in comparisons:
        if leader in (each.method_a, each.method_b):
            other = each.method_b if each.method_a == leader else each.method_a
            rivals.setdefault((each.evaluation, _relation(each, leader)), []).append(other)
    clauses: dict[int, list[str]] = {}
    for (count, relation), others in sorted(rivals.items()):
        clauses.setdefault(count, []).append(relation.format(listed(others)))
    return " ".join(
        f"After {case.after(count)}, {leader} {'; it '.join(parts)}."
        for count, parts in clauses.items()
    )


def _two_tiers(case: Case, comparisons: Sequence[Comparison], leader: str) -> str | None:
    """Word the outcome in which the leader and those that it is only ahead of beat all others."""
    pairs = {frozenset((each.method_a, each.method_b)): each for each in comparisons}
    own = {other: pairs[frozenset((leader, other))] for other in case.methods if other != leader}
    beaten = [other for other, pair in own.items() if pair.winner == leader]
    close = [other for other in own if other not in beaten]
    if not (beaten and close) or len({each.evaluation for each in comparisons}) > 1:
        return None
    if any(
        own[a].ahead != leader or pairs[frozenset((a, b))].winner != a
        for a in close
        for b in beaten
    ):
        return None
    return (
        f"After {case.after(comparisons[0].evaluation)}, {listed([leader, *close])} each beat "
        f"{listed(beaten)}. Of those, {leader} is ahead, but not significantly."
    )


def _relation(pair: Comparison, leader: str) -> str:
    result, side = pair.result, "ahead of" if pair.ahead == leader else "behind"
    if result.n == 0:
        return "shares no finished seed with {}"
    if not result.a_higher and not result.b_higher:
        return "has the same results as {}"
    if result.n == 1:
        return f"is {side} {{}} in one seed, which allows no test"
    if pair.winner:
        return "beats {}" if pair.winner == leader else "loses to {}"
    if pair.ahead is None:
        return "has the same mean as {}"
    return f"is {side} {{}}, but not significantly"


def to_table(comparisons: Sequence[Comparison]) -> pa.Table:
    """Return the rows of `comparisons.parquet`."""
    rows = [
        vars(each) | asdict(each.result) | {"winner": each.winner, "statement": each.statement}
        for each in comparisons
    ]
    return pa.Table.from_pylist(rows, schema=SCHEMA)
