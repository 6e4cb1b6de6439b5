"""One of our methods beside HEBO's stored runs on the 24 BBOB functions in 10 variables.

    python -m benchmarks.arena.against_hebo auto

Both start from the same 20 random designs, and go on in batches of 4. A run of HEBO that is not
stored, or that began from other designs, is recorded first: that needs
`pip install --no-deps HEBO && pip install pymoo disjoint-set`.
"""

from dataclasses import replace

from benchmarks.arena import harness, runs
from benchmarks.arena.cases import FLOOR, SUITE, case
from benchmarks.arena.runs import Pace, Run

_PEER = "benchmarks.arena.peers.hebo_box:Hebo"
_POINTS = (50, 80)
"""A run of HEBO takes half a CPU minute to get this far."""


def pair(name: str, method: runs.Method, seed: int) -> tuple[Run, Run]:
    """Return HEBO's run and ours."""
    short = replace(case(name, seed), budget=_POINTS[-1])
    return runs.beside("hebo", _PEER, name, short, method, seed, Pace(4))


def main() -> None:
    arguments = harness.parser(__doc__, seeds=1).parse_args()
    seeds = harness.seeds(arguments)
    tasks = [(name, arguments.method, seed) for seed in seeds for name in SUITE["bbob"]]
    pairs = harness.in_pool(pair, tasks, arguments.processes)
    print(harness.duel("Regret", "HEBO", arguments.method, pairs, _POINTS, FLOOR))


if __name__ == "__main__":
    main()
