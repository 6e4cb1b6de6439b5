"""What a source of 100 rows saves or costs, on pairs of published tables.

    DISTOPT_DATA=... python -m benchmarks.knowledge.sources auto --seeds 10

A run has 40 experiments in batches of 2, and is scored by the rank of its best design so far. The
source is related, shuffled, reversed or unrelated, and always on a scale of its own.
"""

import json
from typing import get_args

import numpy as np

from benchmarks.arena import harness
from benchmarks.arena.runs import Method
from benchmarks.knowledge.baybe_task import STORE
from benchmarks.knowledge.pairs import SCORED, TUNED, Kind, pair
from distopt import Study
from distopt.arrays import Floats

BUDGET, BATCH = 40, 2
_SHOWN = np.array([4, 10, 20, 40])
_MATCHED = np.array([10, 20, 30])
"""The experiments without a source whose results a run with one must match."""


def ranks(name: str, method: Method, kind: Kind, seed: int) -> Floats:
    """Return the logarithm of the best rank after each batch."""
    tables = pair(name)
    results, study = tables.results(), Study(tables.space, method, seed=seed)
    if kind != "none":
        study.tell(*tables.source(kind, seed), source="related")
    found: list[int] = []
    while len(found) < BUDGET and 1 not in found:
        designs = study.ask(BATCH)
        values, places = zip(*(results[frozenset(each.items())] for each in designs), strict=True)
        study.tell(designs, values)
        found += places
    best = np.minimum.accumulate(np.pad(found, (0, BUDGET - len(found)), "edge"))
    return np.log(best[BATCH - 1 :: BATCH])


def _needed(curve: Floats, without: Floats) -> float:
    """The experiments that a mean curve needs to match another, over that one's."""
    counts = np.arange(BATCH, BUDGET + 1, BATCH)
    matched = np.interp(-without[_MATCHED // BATCH - 1], -curve, counts)
    own = np.interp(-without[_MATCHED // BATCH - 1], -without, counts)
    return float(np.exp(np.log(matched / own).mean()))


def needed(runs: Floats, without: Floats) -> str:
    """Spell `_needed` for paired runs, with its 95 % bootstrap interval."""
    draws = np.random.default_rng(0).integers(len(runs), size=(2000, len(runs)))
    found = [_needed(runs[each].mean(0), without[each].mean(0)) for each in draws]
    low, high = np.quantile(found, [0.025, 0.975])
    return f"{_needed(runs.mean(0), without.mean(0)):.2f} ({low:.2f} to {high:.2f})"


def _beside_baybe(logs: dict[Kind, Floats], tasks: list[tuple[str, int]]) -> str:
    """Compare with BayBE's stored runs, on the same rows of each source."""
    stored, rows = [json.loads(line) for line in STORE.read_text().splitlines()], []
    for kind in logs:
        runs = [
            run for run in stored if run["kind"] == kind and (run["pair"], run["seed"]) in tasks
        ]
        if runs:
            theirs = np.log([run["ranks"] for run in runs])
            ours = logs[kind][[tasks.index((run["pair"], run["seed"])) for run in runs]]
            ours, at = ours[:, : theirs.shape[1]], _SHOWN[:-1] // BATCH - 1
            both = zip(*np.exp([ours.mean(0)[at], theirs.mean(0)[at]]), strict=True)
            shown = [f"{own:.1f} / {other:.1f}" for own, other in both]
            rows.append([kind, len(runs), *shown, harness.ratio((ours - theirs).mean(1))])
    header = ["Source", "Runs", *(f"Ours / BayBE's at {n}" for n in _SHOWN[:-1]), "To 20, times"]
    return harness.markdown(header, rows)


def main() -> None:
    parser = harness.parser(__doc__, seeds=10)
    parser.add_argument("--tuned", action="store_true", help="the pairs that chose the model")
    arguments = parser.parse_args()
    names = TUNED if arguments.tuned else SCORED
    tasks = [(name, seed) for name in names for seed in harness.seeds(arguments)]
    logs: dict[Kind, Floats] = {}
    for kind in get_args(Kind):
        runs = [(name, arguments.method, kind, seed) for name, seed in tasks]
        logs[kind] = np.array(harness.in_pool(ranks, runs, arguments.processes))
    rows = [
        [kind, *np.exp(each.mean(0))[_SHOWN // BATCH - 1].round(1), needed(each, logs["none"])]
        for kind, each in logs.items()
    ]
    print(harness.markdown(["Source", *(f"At {n}" for n in _SHOWN), "Experiments, times"], rows))
    related, none = (
        logs[kind].reshape(len(names), -1, BUDGET // BATCH) for kind in ("related", "none")
    )
    rows = [[name, needed(*each)] for name, *each in zip(names, related, none, strict=True)]
    print("", harness.markdown(["Pair", "Experiments, times"], rows), sep="\n")
    print("", _beside_baybe(logs, tasks), sep="\n")


if __name__ == "__main__":
    main()
