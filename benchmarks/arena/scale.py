"""The cost of one `ask` in a large study, beside one step of the stock BoTorch loop.

    python -m benchmarks.arena.scale auto

A study is told random designs of shifted Rastrigin. The ratio is for its first `ask`, which has
no earlier fit to start from. The stock loop starts afresh at every step.
"""

import argparse
import time
from statistics import mean

from benchmarks.arena import harness
from benchmarks.arena.cases import PEERS
from benchmarks.arena.runs import Method
from distopt import Study, problems


def ask_costs(method: Method, observations: int, dim: int, asks: int) -> tuple[list[float], float]:
    """Return the CPU seconds of `asks` successive asks, and the process's peak MiB."""
    harness.warm_up(method)
    problem = problems.build("rastrigin-shifted", dim, seed=0)
    study = Study(problem.space, method, initial=observations, initial_design="random")
    designs = study.ask(observations)
    seconds = []
    for _ in range(asks):
        study.tell(designs, [problem.objective(design) for design in designs])
        began = time.process_time()
        designs = study.ask(1)
        seconds.append(time.process_time() - began)
    return seconds, harness.peak_mib()


def _size(text: str) -> tuple[int, int]:
    observations, dim = text.split("x")
    return int(observations), int(dim)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("method", type=harness.method)
    parser.add_argument(
        "--sizes",
        type=_size,
        nargs="+",
        default=[(2000, 10), (200, 100)],
        help="observations x variables (default: 2000x10 200x100)",
    )
    arguments = parser.parse_args()

    rows = []
    for size in arguments.sizes:
        (first, *later), mib = harness.alone(ask_costs, arguments.method, *size, 11)
        (stock,), stock_mib = harness.alone(ask_costs, PEERS["botorch-logei"], *size, 1)
        seconds = (f"{each:.2f}" for each in (stock, first, mean(later)))
        rows.append([*size, *seconds, f"{stock / first:.1f}", f"{stock_mib:.0f}", f"{mib:.0f}"])
    ours = f"`{harness.label(arguments.method)}`"
    header = [
        *("Observations", "Variables", "BoTorch step, CPU s", f"{ours}: first ask"),
        *("mean of the next 10", "Times faster", "Peak MiB: BoTorch", ours),
    ]
    print(harness.markdown(header, rows))


if __name__ == "__main__":
    main()
