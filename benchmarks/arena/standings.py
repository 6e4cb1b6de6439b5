"""What the peers' stored runs say, and how a curve compares with them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from benchmarks.arena import runs
from benchmarks.arena.cases import BUDGET, FLOOR, PEERS, budget_of
from benchmarks.arena.record import plan
from benchmarks.arena.runs import Run
from distopt.arrays import Floats


def median_curve(some: Iterable[Run], budget: int = BUDGET) -> Floats:
    """Return the median score after each evaluation."""
    return np.asarray(np.median([run.curve(budget) for run in some], axis=0))


def log_regrets(run: Run, name: str, shares: Sequence[float]) -> Floats:
    """Return the logarithm of a run's regret after each share of its budget."""
    budget = budget_of(name)
    regrets = run.curve(budget)[[round(share * budget) - 1 for share in shares]]
    return np.asarray(np.log(np.maximum(regrets, FLOOR)))


def evaluations_to(curve: Floats, level: float) -> int | None:
    """Return the evaluation from which `curve` stays at or below `level`; None if it ends above.

    With noise a curve can rise again, and a lucky dip does not count.
    """
    above = np.flatnonzero(curve > level)
    first = int(above[-1]) + 2 if len(above) else 1
    return first if first <= len(curve) else None


def speed_up(ours: Floats, peer: Floats) -> float:
    """Return the budget over the evaluations that `ours` needs to reach the end of `peer`.

    If it never does, the roles are swapped and the result is inverted, so it is below 1.
    """
    if needed := evaluations_to(ours, peer[-1]):
        return len(ours) / needed
    return min(evaluations_to(peer, ours[-1]) or len(peer), len(peer) - 1) / len(peer)


class Standings:
    """The peers' runs on the problems `names`, less those that began differently from today's."""

    def __init__(self, names: Sequence[str], store: Path = runs.STORE) -> None:
        self.runs: dict[str, dict[str, dict[int, Run]]] = {name: {} for name in names}
        """By problem, peer and seed."""
        present = set()
        self.stale = 0
        for peer in PEERS:
            for (name, seed), run in runs.load(store, peer).items():
                if name not in self.runs:
                    continue
                if runs.is_current(run, name, seed):
                    self.runs[name].setdefault(peer, {})[seed] = run
                    present.add((peer, name, seed))
                else:
                    self.stale += 1
        self.missing = [task for task in plan() if task[1] in self.runs and task not in present]

    def best(self, name: str) -> Floats | None:
        """Return the median curve of the peer that ends best on a function."""
        curves = [median_curve(some.values()) for some in self.runs[name].values()]
        return min(curves, key=lambda curve: curve[-1], default=None)

    def gaps(self) -> str:
        """Say which of the planned runs are missing."""
        if not self.missing:
            return "Every planned peer run is stored."
        counts: dict[str, dict[str, int]] = defaultdict(lambda: defaultdict(int))
        for peer, name, _ in self.missing:
            counts[peer][name] += 1
        stale = f" ({self.stale} stored ones began from other designs)" if self.stale else ""
        lines = [
            f"**Peer runs missing: {len(self.missing)}{stale}.** Until "
            "`python -m benchmarks.arena.record` has run them, the figures may flatter us.\n"
        ]
        for peer, names in counts.items():
            lines.append(f"- {peer}: " + ", ".join(f"{n} ({k})" for n, k in names.items()))
        return "\n".join(lines)
