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
from statistics import mean, median
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from distopt import Study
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
MODELLED = [Load(50, 4, 8), Load(50, 4, 64)]


class Rounds(NamedTuple):
    median: float
    mean: float
    designs: bytes


def round_seconds(load: Load, team: Team, clock: Callable[[], float]) -> Rounds:
    problem = build("rastrigin-shifted", load.dim, 0)
    method = {"name": "dqn", "episodes": load.episodes}
    study = Study(problem.space, method, initial=INITIAL, initial_design="random", team=team)
    times = []
    for count in [INITIAL, *[load.batch] * (ROUNDS + 1)]:
        began = clock()
        designs = study.ask(count)
        times.append(clock() - began)
        study.tell(designs, map(problem.objective, designs))
    return Rounds(median(times[2:]), mean(times[2:]), study.history.x.tobytes())


class Timed(NamedTuple):
    value: Any
    ready: float


class ModelTeam:
    """Runs each call inline, and keeps the time as if every role had a core to itself."""

    def __init__(self, rollout_workers: int) -> None:
        self.rollout_workers = rollout_workers
        self._free: dict[str, float] = defaultdict(float)
        self._offset = 0.0

    def now(self) -> float:
        """Return the driver's time: its own CPU seconds, and its waits."""
        return time.process_time() + self._offset

    def hire(self, role: str, cls: Callable[..., Any], *args: Any) -> Any:
        return _ModelHandle(self, role, cls(*args))

    def run(self, role: str, method: Callable[..., Any], args: tuple[Any, ...]) -> Timed:
        inputs = [each if isinstance(each, Timed) else Timed(each, 0) for each in args]
        start = max(self.now(), self._free[role], *(each.ready for each in inputs)) + CALL_S
        began = time.process_time()
        value = method(*(each.value for each in inputs))
        spent = time.process_time() - began
        self._offset += CALL_S - spent
        self._free[role] = start + spent
        return Timed(value, start + spent)

    def get(self, ticket: Timed) -> Any:
        """Wait for every call so far, as `RayTeam` does."""
        self._offset += max(max(self._free.values()) - self.now(), 0)
        return ticket.value


class _ModelHandle(NamedTuple):
    team: ModelTeam
    role: str
    target: Any

    def call(self, method: Callable[..., Any], *args: Any) -> Timed:
        return self.team.run(self.role, getattr(self.target, method.__name__), args)


def row(load: Load, inline: Rounds, others: list[Rounds]) -> None:
    """Print the inline seconds, and the others' speed-ups: by the median (by the mean)."""
    assert all(each.designs == inline.designs for each in others), "a placement changed a design"
    gains = [f"{inline.median / o.median:.2f} ({inline.mean / o.mean:.2f})" for o in others]
    print("", *load, f"{inline.median:.3f} ({inline.mean:.3f})", *gains, "", sep=" | ", flush=True)


def model() -> None:
    print("Variables, batch, episodes; inline seconds; speed-up with 2, 8 and 32 workers")
    for load in MODELLED:
        teams = [ModelTeam(workers) for workers in (2, 8, 32)]
        inline = round_seconds(load, InlineTeam(), time.process_time)
        row(load, inline, [round_seconds(load, team, team.now) for team in teams])


def measure() -> None:
    import ray

    from distopt.runtime.actors import RayTeam
    from distopt.runtime.session import offline

    with TemporaryDirectory(dir="/tmp") as scratch:
        with offline(Path(scratch)):
            ray.init("local", include_dashboard=False, _temp_dir=scratch, logging_level="error")
        team = RayTeam(2)
        round_seconds(MEASURED[0], team, time.monotonic)  # The actors start, and import.
        print("Variables, batch, episodes; inline seconds; speed-up with 1 and 2 workers")
        for load in MEASURED:
            inline, others = round_seconds(load, InlineTeam(), time.monotonic), []
            for team.rollout_workers in (1, 2):
                others.append(round_seconds(load, team, time.monotonic))
            row(load, inline, others)
        ray.shutdown()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", action="store_true")
    (model if parser.parse_args().model else measure)()
