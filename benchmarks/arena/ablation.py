"""What each part of `auto` is worth: the arena again, with that part taken away.

    python -m benchmarks.arena.ablation

Runs are paired by problem and seed. Regret is averaged in logarithms over evaluations 41 to 200.
"""

import argparse
import math
import os
from contextlib import AbstractContextManager, nullcontext
from typing import Any
from unittest.mock import patch

import numpy as np

from benchmarks.arena import harness
from benchmarks.arena.cases import BUDGET, MAIN, OTHERS, TABLES, case
from benchmarks.arena.runs import Run, play
from distopt.arrays import Floats
from distopt.surrogate.prior import PRIORS

FUNCTIONS = [name for name in MAIN + OTHERS if name != "hea"]  # it has no known optimum
_FLOOR = 0.3
"""Added to regret, so that an optimum has a logarithm: about one level's worth."""


def _without_terms(word: str) -> AbstractContextManager[Any]:
    return patch.dict(PRIORS, {name: (1e-12, 0.1) for name in PRIORS if name.startswith(word)})


# Each part's removal: other settings, or a patch where users have no reason to want a setting.
PARTS: dict[str, dict[str, Any] | AbstractContextManager[Any]] = {
    "nothing": {},
    "nothing, as a control": {"turns": ["near", "far", "exploit"]},  # other luck, same parts
    "one-variable terms": _without_terms("rough"),
    "shared curvature": _without_terms("bowl"),
    "pairwise terms": _without_terms("pairs"),
    "learned directions": {"kernel": "structured"},
    "all structure": {"kernel": "matern"},
    "warp": {"warp": False},
    "`exploit` turn": {"turns": ["near", "far"]},
    "`near` turn": {"turns": ["exploit", "far"]},
    "`far` turn": {"turns": ["exploit", "near"]},
    "cloud": patch("distopt.methods.auto._PATIENCE", math.inf),
}


def play_without(part: str, name: str, seed: int) -> Run:
    removal = PARTS[part]
    settings, patched = (removal, nullcontext()) if isinstance(removal, dict) else ({}, removal)
    with patched:
        return play(case(name, seed), {"name": "auto", **settings}, seed, stop_early=True)


def scores(part: str, names: list[str], seeds: range, processes: int) -> Floats:
    """Return the log of each run's regret, or on a table of its hits: (problems, seeds)."""
    tasks = [(part, name, seed) for name in names for seed in seeds]
    logs = [
        np.log(run.curve(BUDGET)[40:] + _FLOOR).mean() if run.hits is None else np.log1p(run.hits)
        for run in harness.in_pool(play_without, tasks, processes)
    ]
    return np.reshape(logs, (len(names), len(seeds)))


def ratio(changes: Floats) -> str:
    """Spell the mean of paired changes in logarithms as a ratio, with its standard error."""
    error = math.sqrt(changes.var(1, ddof=1).sum() / changes.shape[1]) / len(changes)
    return f"{math.exp(changes.mean()):.2f} ± {math.exp(changes.mean()) * error:.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=4, help="tables get four times as many")
    parser.add_argument("--processes", type=int, default=2)
    arguments = parser.parse_args()
    groups = [(FUNCTIONS, range(arguments.seeds))]
    if "DISTOPT_DATA" in os.environ:
        groups.append((list(TABLES), range(4 * arguments.seeds)))

    def measure(part: str) -> list[Floats]:
        return [scores(part, names, seeds, arguments.processes) for names, seeds in groups]

    whole = measure("nothing")
    header = ["Without", "Regret, times", "Hurts most", "Top 5 % found on tables, times"]
    print(harness.markdown(header[: 2 + len(groups)], []))
    for part in list(PARTS)[1:]:
        regret, *hits = (less - full for less, full in zip(measure(part), whole, strict=True))
        worst = f"{FUNCTIONS[regret.mean(1).argmax()]}: {math.exp(regret.mean(1).max()):.1f}"
        print("|", " | ".join([part, ratio(regret), worst, *map(ratio, hits)]), "|", flush=True)


if __name__ == "__main__":
    main()
