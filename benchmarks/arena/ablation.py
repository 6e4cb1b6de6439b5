"""What each of `auto`'s searches is worth: the arena again, with one part taken away.

    python -m benchmarks.arena.ablation

Runs are paired by instance. Regret is averaged in logarithms over each half of the budget, after
the initial designs.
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

_HALVES = np.linspace(0.15, 0.5, 8).tolist(), np.linspace(0.5, 1, 11).tolist()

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
    """Return the logarithm of each run's regret: (problems, seeds, halves)."""
    tasks = [(part, name, seed) for name in names for seed in seeds]
    runs = zip(tasks, harness.in_pool(play_without, tasks, processes), strict=True)
    logs = [[log_regrets(run, name, half).mean() for half in _HALVES] for (_, name, _), run in runs]
    return np.reshape(logs, (len(names), len(seeds), len(_HALVES)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    harness.add_problems(parser, ["bbob", "choices"])
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--processes", type=int, default=2)
    arguments = parser.parse_args()
    names, seeds = harness.expand(arguments.problems), range(arguments.seeds)

    whole = scores("nothing", names, seeds, arguments.processes)
    print(
        harness.markdown(
            ["Without", "Regret in the first half, times", "In the second", "Hurts most, times"], []
        )
    )
    for part in list(PARTS)[1:]:
        changes = scores(part, names, seeds, arguments.processes) - whole
        each, halves = changes.mean((1, 2)), map(harness.ratio, np.moveaxis(changes, 2, 0))
        worst = f"{names[each.argmax()]}: {np.exp(each.max()):.3g}"
        print("|", " | ".join([part, *halves, worst]), "|", flush=True)


if __name__ == "__main__":
    main()
