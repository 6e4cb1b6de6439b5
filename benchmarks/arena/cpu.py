"""The CPU time and memory of a whole run, beside the stock BoTorch loop's.

    python -m benchmarks.arena.cpu auto dqn --batches 1 4

The problem is 10-D shifted Rastrigin, where BoTorch is quickest. No run stops early. Imports are
left out of the time and counted in the memory.
"""

import argparse
from dataclasses import replace
from statistics import mean

from benchmarks.arena import harness
from benchmarks.arena.cases import BUDGET, PEERS, case
from benchmarks.arena.runs import Method, Pace, play


def cost(method: Method, batch: int, seeds: int, budget: int) -> tuple[float, float]:
    """Return a run's mean CPU seconds, and the process's peak MiB."""
    harness.warm_up(method)
    seconds = [
        play(
            replace(case("rastrigin-shifted", seed), budget=budget), method, seed, Pace(batch)
        ).cpu_s
        for seed in range(seeds)
    ]
    return mean(seconds), harness.peak_mib()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", type=harness.method, nargs="+")
    parser.add_argument("--batches", type=int, nargs="+", default=[1], help="for our methods")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--peer-seeds", type=int, default=1)
    parser.add_argument("--budget", type=int, default=BUDGET)
    arguments = parser.parse_args()

    entries = [("stock BoTorch loop", PEERS["botorch-logei"], 1, arguments.peer_seeds)] + [
        (f"`{harness.label(method)}`", method, batch, arguments.seeds)
        for method in arguments.methods
        for batch in arguments.batches
    ]
    costs = [harness.alone(cost, *entry[1:], arguments.budget) for entry in entries]
    rows = [
        [name, batch, seeds, f"{cpu:.2f}", f"{costs[0][0] / max(cpu, 0.01):.1f}", f"{mib:.0f}"]
        for (name, _, batch, seeds), (cpu, mib) in zip(entries, costs, strict=True)
    ]
    seconds = f"CPU s for {arguments.budget} evaluations"
    header = ["Method", "Batch", "Seeds", seconds, "Times cheaper", "Peak MiB"]
    print(harness.markdown(header, rows))


if __name__ == "__main__":
    main()
