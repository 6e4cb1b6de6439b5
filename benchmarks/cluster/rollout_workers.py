"""Seconds a round of `dqn` takes inline and on actors. docs/methods.md has the results.

    python benchmarks/cluster/rollout_workers.py           wall time; needs two idle cores
    python benchmarks/cluster/rollout_workers.py --model   a timed model of 2, 8 and 32 workers

One study at a time, on warm actors, over some rounds after the first. The median round does not
refit the GP's hyperparameters, and the mean has its share of those that do.
"""

import argparse
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from distopt import Study
from distopt.arrays import Floats
from distopt.problems import build
from distopt.team import InlineTeam, Team

INITIAL, ROUNDS = 100, 7
CALL_S = 0.0006
"""What a call to a Ray actor takes. The model charges it to the driver, and again as a delay."""


class Load(NamedTuple):
    dim: int
    batch: int
    episodes: int


MEASURED = [
    *(Load(dim, 4, 8) for dim in (10, 20, 50, 100)),
    Load(50, 16, 8),
    Load(50, 4, 16),
    Load(50, 4, 32),
]
MODELLED = [Load(50, 4, 8), Load(50, 16, 8), Load(50, 4, 64)]
WORKERS = (2, 8, 32)


def timed_rounds(
    load: Load, team: Team, clock: Callable[[], Any] = time.monotonic
) -> tuple[Floats, bytes]:
    """Return the seconds that each round took by the clock, and the designs."""
    problem = build("rastrigin-shifted", load.dim, 0)
    method = {"name": "dqn", "episodes": load.episodes}
    study = Study(problem.space, method, initial=INITIAL, initial_design="random", team=team)
    times = []
    for count in [INITIAL, *[load.batch] * (ROUNDS + 1)]:
        began = clock()
        designs = study.ask(count)
        times.append(clock() - began)
        study.tell(designs, map(problem.objective, designs))
    return np.array(times[2:]), study.history.x.tobytes()


def print_row(load: Load, seconds: Floats) -> None:
    """Print the first column's seconds and the others' speed-ups: by the median (by the mean)."""
    both = np.array([np.median(seconds, 0), seconds.mean(0)])
    gains = ("{:.2f} ({:.2f})".format(*each) for each in (both[:, :1] / both[:, 1:]).T)
    print("", *load, "{:.3f} ({:.3f})".format(*both[:, 0]), *gains, "", sep=" | ", flush=True)


class Timed(NamedTuple):
    value: Any
    ready: Floats


class ModelTeam:
    """Runs each call inline, and keeps time as if every actor had a core to itself.

    Each time is an array, with an entry for each number of workers in `WORKERS`.
    """

    rollout_workers = 1

    def __init__(self) -> None:
        self._free: dict[Any, float] = defaultdict(float)
        """When each actor will be idle, by the number of workers, the role and the worker."""
        self._ahead = np.zeros(len(WORKERS))
        """How far the modelled driver's time is from this process's CPU seconds."""
        self._last, self._chunks = np.zeros(len(WORKERS)), 0

    def clock(self) -> Floats:
        """Return the time inline, and then the driver's with each number of workers."""
        return time.process_time() + np.append(0, self._ahead)

    def hire(self, role: str, cls: Callable[..., Any], *args: Any) -> Any:
        return _ModelHandle(self, role, cls(*args))

    def run(self, role: str, method: Callable[..., Any], args: tuple[Any, ...]) -> Timed:
        self._chunks += (plays := role.startswith("rollout"))
        actors = [(count, role, self._chunks % count if plays else 0) for count in WORKERS]
        inputs = [each.ready for each in args if isinstance(each, Timed)]
        start = np.max([self.clock()[1:], [self._free[each] for each in actors], *inputs], 0)
        began = time.process_time()
        value = method(*(each.value if isinstance(each, Timed) else each for each in args))
        spent = time.process_time() - began
        ready = start + CALL_S + spent
        self._ahead += CALL_S - spent
        self._free.update(zip(actors, ready, strict=True))
        self._last = np.maximum(self._last, ready)
        return Timed(value, ready)

    def get(self, ticket: Timed) -> Any:
        """Wait for every call so far, as `RayTeam` does."""
        self._ahead += np.maximum(self._last - self.clock()[1:], 0)
        return ticket.value


class _ModelHandle(NamedTuple):
    team: ModelTeam
    role: str
    target: Any

    def call(self, method: Callable[..., Any], *args: Any) -> Timed:
        return self.team.run(self.role, getattr(self.target, method.__name__), args)


def model() -> None:
    print(f"Variables, batch, episodes; inline seconds; speed-up with {WORKERS} workers")
    for load in MODELLED:
        team = ModelTeam()
        print_row(load, timed_rounds(load, team, team.clock)[0])


def measure() -> None:
    import ray

    from distopt.runtime.actors import RayTeam
    from distopt.runtime.session import offline

    with TemporaryDirectory(dir="/tmp") as scratch:
        with offline(Path(scratch)):
            ray.init("local", include_dashboard=False, _temp_dir=scratch, logging_level="error")
        team = RayTeam(2)
        timed_rounds(MEASURED[0], team)  # The actors start, and import.
        print("Variables, batch, episodes; inline seconds; speed-up with 1 and 2 workers")
        for load in MEASURED:
            runs = [timed_rounds(load, InlineTeam())]
            for team.rollout_workers in (1, 2):
                runs.append(timed_rounds(load, team))
            seconds, designs = zip(*runs, strict=True)
            assert len(set(designs)) == 1, "a placement changed a design"
            print_row(load, np.transpose(seconds))
        ray.shutdown()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", action="store_true")
    (model if parser.parse_args().model else measure)()
