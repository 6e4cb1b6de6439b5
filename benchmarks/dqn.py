"""How well `dqn` does at 10 dimensions, with its training on and off, and what it costs.

python -m benchmarks.dqn [--seeds 16] [--processes 2] [--no-cost]
"""

import argparse

import numpy as np

from benchmarks.arena import cpu, harness
from benchmarks.arena.cases import BUDGET, PEERS
from benchmarks.arena.runs import Pace
from benchmarks.hea_optimum import best_fom
from distopt.report import paired

PROBLEMS = ("ackley-shifted", "rastrigin-shifted", "hea")
BATCH = 4


def results(seeds: range, processes: int) -> str:
    """Median best values after `BUDGET` evaluations; for the alloy, the gap to the best FOM."""
    trained, untrained = (
        harness.play_all(PROBLEMS, method, seeds, Pace(BATCH), processes)
        for method in ("dqn", {"name": "dqn", "updates": 0})
    )
    rows = []
    for name in PROBLEMS:
        on, off = (
            np.array([run.steps[-1][1] for run in runs[name]]) for runs in (trained, untrained)
        )
        title = name
        if name == "hea":
            on, off = (100 * (1 + scores / best_fom(10)) for scores in (on, off))
            title = f"hea, % below the best FOM ({best_fom(10):.4f})"
        p = paired(dict(enumerate(on)), dict(enumerate(off))).p_wilcoxon
        rows.append([title, f"{np.median(on):.2f}", f"{np.median(off):.2f}", f"{p or 1:.1g}"])
    return harness.markdown(["Problem", "`dqn`", "`updates = 0`", "p (Wilcoxon)"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=16)
    parser.add_argument("--processes", type=int, default=2)
    parser.add_argument("--no-cost", action="store_true", help="skip the slow BoTorch run")
    arguments = parser.parse_args()
    print(results(range(arguments.seeds), arguments.processes), flush=True)
    if not arguments.no_cost:
        stock, _ = harness.alone(cpu.cost, PEERS["botorch-logei"], 1, 1, BUDGET)
        ours, mib = harness.alone(cpu.cost, "dqn", BATCH, 3, BUDGET)
        print(f"\n{ours:.1f} CPU s a run and {mib:.0f} MiB at the peak.", end=" ")
        print(f"The stock BoTorch loop takes {stock:.0f} s, {stock / ours:.1f} times as long.")


if __name__ == "__main__":
    main()
