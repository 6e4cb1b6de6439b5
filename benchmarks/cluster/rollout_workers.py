"""Seconds a DQN round inline, and on actors with one and two rollout workers, by problem size.

    python benchmarks/cluster/rollout_workers.py [DIM ...]

One study at a time, on warm actors, so the second worker has a core to itself.
"""

import statistics
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import ray

from distopt import Study
from distopt.problems import build
from distopt.runtime.actors import RayTeam
from distopt.runtime.session import offline
from distopt.team import Team

INITIAL, ROUNDS, BATCH = 100, 5, 4


def round_seconds(dim: int, team: Team | None) -> tuple[float, list[list[float]]]:
    problem = build("rastrigin-shifted", dim, 0)
    study, times = Study(problem.space, "dqn", initial=INITIAL, team=team), []
    for count in [INITIAL, *[BATCH] * (ROUNDS + 1)]:
        began = time.monotonic()
        designs = study.ask(count)
        times.append(time.monotonic() - began)
        study.tell(designs, map(problem.objective, designs))
    return statistics.median(times[2:]), study.history.x.tolist()


def main() -> None:
    with TemporaryDirectory(dir="/tmp") as scratch:
        with offline(Path(scratch)):
            ray.init("local", include_dashboard=False, _temp_dir=scratch, logging_level="error")
        team = RayTeam(2)
        print("Variables  Inline  One worker  Two workers  Inline / two")
        for dim in map(int, sys.argv[1:] or (10, 20, 40, 80, 160)):
            found = [round_seconds(dim, None)]
            for team.rollout_workers in (1, 2):
                found.append(round_seconds(dim, team))
            (inline, one, two), designs = zip(*found, strict=True)
            assert designs[0] == designs[1] == designs[2]
            print(
                f"{dim:>9}{inline:>8.3f}{one:>12.3f}{two:>13.3f}{inline / two:>14.2f}", flush=True
            )
        ray.shutdown()


if __name__ == "__main__":
    main()
