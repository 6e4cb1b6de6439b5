"""What a method loses by choosing designs before it has the earlier results.

    python -m benchmarks.arena.batches auto

Runs are paired by instance.
"""

import numpy as np

from benchmarks.arena import harness
from benchmarks.arena.runs import Pace
from benchmarks.arena.standings import log_regrets


def main() -> None:
    parser = harness.parser(__doc__, seeds=2)
    parser.add_argument("--sizes", type=int, nargs="+", default=[4, 16])
    harness.add_problems(parser, ["bbob"])
    arguments = parser.parse_args()
    names, seeds = harness.expand(arguments.problems), harness.seeds(arguments)
    logs, rows = [], []
    for size in (1, *arguments.sizes):
        runs = harness.play_all(names, arguments.method, seeds, Pace(size), arguments.processes)
        logs.append(np.array([log_regrets(run, n, [1])[0] for n in names for run in runs[n]]))
        rows.append([size, f"{np.exp(logs[-1].mean()):.3g}", harness.ratio(logs[-1] - logs[0])])
    print(harness.markdown(["Batch", "Final regret", "Over single designs"], rows))


if __name__ == "__main__":
    main()
