"""The CPU time of one large batch for a front of four goals, and the hypervolume that it adds.

    python -m benchmarks.arena.large_batch auto

The problem is DTLZ2 (Deb et al. 2005) in 10 variables, after 200 random designs.
"""

import time

import numpy as np
from moocore import hypervolume

from benchmarks.arena import harness
from distopt import Goal, Range, Space, Study
from distopt.arrays import Floats

_TOLD, _ASKED, _GOALS = 200, 96, "abcd"
_OPTIMUM, _REFERENCE = 0.4, 1.5
"""The best value of the variables that set the distance to the front, and the reference point."""


def losses(x: Floats) -> Floats:
    """(n, 10) -> (n, 4). The front is the positive part of the unit sphere."""
    radius, angles = 1 + np.square(x[:, 3:] - _OPTIMUM).sum(1, keepdims=True), x[:, :3] * np.pi / 2
    ones = np.ones((len(x), 1))
    return radius * np.hstack([ones, np.cos(angles)]).cumprod(1) * np.hstack([np.sin(angles), ones])


def main() -> None:
    arguments = harness.parser(__doc__, seeds=1).parse_args()
    space, rows = Space([Range(f"x{i}", 0, 1) for i in range(10)]), []
    for seed in harness.seeds(arguments):
        goals = [Goal(name, "minimize") for name in _GOALS]
        study = Study(space, arguments.method, seed=seed, goals=goals)
        x = space.values(space.sample(np.random.default_rng(seed), _TOLD))
        study.tell(space.decode(x), [dict(zip(_GOALS, row, strict=True)) for row in losses(x)])
        began = time.process_time()
        grown = np.vstack([x, space.encode(study.ask(_ASKED))])
        seconds = time.process_time() - began
        volumes = (hypervolume(losses(each), ref=_REFERENCE) for each in (x, grown))
        rows.append([seed, f"{seconds:.1f}", *(f"{volume:.3f}" for volume in volumes)])
    print(harness.markdown(["Seed", "CPU s", "Hypervolume before", "After"], rows))


if __name__ == "__main__":
    main()
