"""What each of `auto`'s searches is worth: the arena again, with one part taken away.

    python -m benchmarks.arena.ablation

Runs are paired by instance. Regret is averaged in logarithms over the second half of the budget.
"""

import argparse
from typing import Any
from unittest.mock import patch

import numpy as np

from benchmarks.arena import harness
from benchmarks.arena.cases import case
from benchmarks.arena.runs import Run, play
from benchmarks.arena.standings import log_regrets
from distopt.arrays import Floats
from distopt.methods.auto import TURNS

_SHARES = np.linspace(0.5, 1, 11).tolist()

PARTS: dict[str, dict[str, Any] | tuple[str, Any]] = {
    "nothing": {},
    **{f"`{turn}` turn": {"turns": [each for each in TURNS if each != turn]} for turn in TURNS},
    "local metric": ("local_model._FORGETTING", 1.0),
}
"""Each part's removal: settings, or a name in `distopt.acquisition` and what replaces it."""


def play_without(part: str, name: str, seed: int) -> Run:
    removal = PARTS[part]
    if isinstance(removal, dict):
        return play(case(name, seed), {"name": "auto", **removal}, seed, stop_early=True)
    with patch(f"distopt.acquisition.{removal[0]}", removal[1]):
        return play(case(name, seed), "auto", seed, stop_early=True)


def scores(part: str, names: list[str], seeds: range, processes: int) -> Floats:
    """Return the logarithm of each run's regret: (problems, seeds)."""
    tasks = [(part, name, seed) for name in names for seed in seeds]
    runs = zip(tasks, harness.in_pool(play_without, tasks, processes), strict=True)
    logs = [log_regrets(run, name, _SHARES).mean() for (_, name, _), run in runs]
    return np.reshape(logs, (len(names), len(seeds)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    harness.add_problems(parser, ["bbob", "choices"])
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--processes", type=int, default=2)
    arguments = parser.parse_args()
    names, seeds = harness.expand(arguments.problems), range(arguments.seeds)

    whole = scores("nothing", names, seeds, arguments.processes)
    print(harness.markdown(["Without", "Regret, times", "Hurts most, times"], []))
    for part in list(PARTS)[1:]:
        changes = scores(part, names, seeds, arguments.processes) - whole
        worst = f"{names[changes.mean(1).argmax()]}: {np.exp(changes.mean(1).max()):.3g}"
        print(f"| {part} | {harness.ratio(changes)} | {worst} |", flush=True)


if __name__ == "__main__":
    main()
