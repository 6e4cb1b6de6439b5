"""One of our methods beside BayBE's stored runs on the measured tables.

    DISTOPT_DATA=... python -m benchmarks.arena.against_baybe auto

Both start from the same 5 random designs, and go on in batches of 5. A run of BayBE that is not
stored, or that began from other designs, is recorded first: that needs `pip install baybe`.
"""

import numpy as np

from benchmarks.arena import harness, runs
from benchmarks.arena.runs import Pace, Run
from benchmarks.arena.tables import BATCH, BUDGET, NAMES, table_case

_PEER = "benchmarks.arena.peers.baybe_pool:BayBE"
_POINTS = (15, 25, BUDGET)


def pair(name: str, method: runs.Method, seed: int) -> tuple[Run, Run]:
    """Return BayBE's run and ours."""
    case, theirs = table_case(name), runs.load(runs.STORE, "baybe").get((name, seed))
    ours = runs.play(case, method, seed, Pace(BATCH), stop_early=True)
    if theirs is None or theirs.start != ours.start:
        theirs = runs.play(case, _PEER, seed, Pace(BATCH), stop_early=True)
        runs.save(runs.STORE, "baybe", name, seed, theirs)
    return theirs, ours


def main() -> None:
    arguments = harness.parser(__doc__, seeds=3).parse_args()
    tasks = [(name, arguments.method, seed) for seed in harness.seeds(arguments) for name in NAMES]
    pairs = harness.in_pool(pair, tasks, arguments.processes)
    logs = np.log([[run.curve(BUDGET)[np.array(_POINTS) - 1] for run in each] for each in pairs])
    theirs, ours = logs.swapaxes(0, 1)
    rows = [
        ["BayBE", *np.exp(theirs.mean(0)).round(2)],
        [f"`{harness.label(arguments.method)}`", *np.exp(ours.mean(0)).round(2)],
        ["Ours over BayBE's", *map(harness.ratio, (ours - theirs).T)],
    ]
    print(harness.markdown(["Best rank so far", *(f"At {n}" for n in _POINTS)], rows))


if __name__ == "__main__":
    main()
