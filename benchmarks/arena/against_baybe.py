"""One of our methods beside BayBE's stored runs on the measured tables.

    DISTOPT_DATA=... python -m benchmarks.arena.against_baybe auto

Both start from the same 5 random designs, and go on in batches of 5. A run of BayBE that is not
stored, or that began from other designs, is recorded first: that needs `pip install baybe`.
"""

from benchmarks.arena import harness, runs
from benchmarks.arena.runs import Pace, Run
from benchmarks.arena.tables import BATCH, BUDGET, NAMES, table_case

_PEER = "benchmarks.arena.peers.baybe_pool:BayBE"
_POINTS = (15, 25, BUDGET)


def pair(name: str, method: runs.Method, seed: int) -> tuple[Run, Run]:
    """Return BayBE's run and ours."""
    return runs.beside("baybe", _PEER, name, table_case(name), method, seed, Pace(BATCH))


def main() -> None:
    arguments = harness.parser(__doc__, seeds=3).parse_args()
    tasks = [(name, arguments.method, seed) for seed in harness.seeds(arguments) for name in NAMES]
    pairs = harness.in_pool(pair, tasks, arguments.processes)
    print(harness.duel("Best rank so far", "BayBE", arguments.method, pairs, _POINTS))


if __name__ == "__main__":
    main()
