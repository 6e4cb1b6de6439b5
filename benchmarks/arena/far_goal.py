"""Evaluations to the exact optimum of shifted 20-D Ackley and Rastrigin, in steps of 0.1.

python -m benchmarks.arena.far_goal auto
"""

import numpy as np

from benchmarks.arena import harness
from benchmarks.arena.cases import function_case
from benchmarks.arena.runs import Method, Run, play
from benchmarks.arena.standings import evaluations_to, median_curve
from distopt.problems.functions import function_problem


def attempt(name: str, method: Method, seed: int, budget: int) -> Run:
    """Run until the optimum is found or the budget is spent."""
    problem = function_problem(name, 20, seed, step=0.1)
    return play(function_case(problem, budget), method, seed, stop_early=True)


def main() -> None:
    parser = harness.parser(__doc__, seeds=16)
    parser.add_argument("--budget", type=int, default=600)
    arguments = parser.parse_args()
    budget = arguments.budget

    rows = []
    for name in ("ackley-shifted", "rastrigin-shifted"):
        tasks = [(name, arguments.method, seed, budget) for seed in harness.seeds(arguments)]
        runs = harness.in_pool(attempt, tasks, arguments.processes)
        needed = np.array([evaluations_to(run.curve(budget), 0) or np.inf for run in runs])
        counts = (np.median(needed), needed.min(), needed.max())
        rows.append(
            [
                name,
                f"{np.isfinite(needed).sum()} of {len(runs)}",
                *(f"{count:g}" if count < np.inf else f"> {budget}" for count in counts),
                f"{median_curve(runs, budget)[-1]:.3g}",
            ]
        )
    header = ["Problem", "Solved", "Evaluations: median", "fewest", "most", "Median final value"]
    print(f"`{harness.label(arguments.method)}`\n\n{harness.markdown(header, rows)}")


if __name__ == "__main__":
    main()
