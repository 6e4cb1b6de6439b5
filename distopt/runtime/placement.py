"""What a trial asks of the cluster, and whether the cluster can give it."""

import math
from dataclasses import dataclass

from distopt.fidelities import Fidelities
from distopt.job import Contender, Job, PlannedProblem
from distopt.store import MethodRecord, ProblemRecord

Resources = dict[str, float]

# With placement = "auto", problems with fewer variables run inline: their rollouts are short beside
# the actors' calls. Measured by benchmarks/cluster/rollout_workers.py: see docs/methods.md.
MIN_DIM_FOR_ACTORS = 100

# A trial that waits for the user's objective holds no CPU, which the objective needs. Ray wants
# it to hold something.
_WAITING = {"memory": float(512 << 20)}


@dataclass(frozen=True, order=True)
class Placement:
    cpus: int
    """Held for the whole trial, each on whichever node has one."""
    rollout_workers: int
    """0 runs the method inline."""

    @property
    def bundles(self) -> list[Resources]:
        return [{"CPU": 1.0} for _ in range(self.cpus)] or [dict(_WAITING)]


def place(
    job: Job, case: PlannedProblem, contender: Contender, cpus: float, trials: int
) -> Placement:
    """Place one of `trials` that share `cpus`."""
    share = min(int(cpus // trials), job.rollout_workers)
    pays = share >= 2 and case.record.dim >= MIN_DIM_FOR_ACTORS and not case.user_objective
    actors = contender.settings.uses_team and (
        job.placement == "actors" or (job.placement == "auto" and pays)
    )
    held = 0 if case.user_objective else max(share, 1) if actors else 1
    return Placement(held, job.rollout_workers if actors else 0)


def needs(case: PlannedProblem) -> Resources:
    """Return what one node must have for the case's trials to advance."""
    if (user := case.user_objective) is None:
        return {"CPU": 1.0}
    wanted = {"CPU": user.cpus, "GPU": user.gpus, "memory": user.memory}
    return {name: float(amount) for name, amount in wanted.items() if amount}


def width(method: MethodRecord, problem: ProblemRecord, room: int, sharing: int) -> int:
    """Count the evaluations that a trial wants at once, as one of `sharing` with `room` slots."""
    fidelities = Fidelities(problem.fidelities)
    if method.parallel == "auto":  # No wider, or the first cheap designs would use up the budget.
        most = fidelities.affordable(method.budget, fidelities.real)
        return min(max(math.ceil(room / max(sharing, 1)), 1), most)
    return min(method.parallel or method.batch, fidelities.affordable(method.budget))


def with_queue(room: int) -> int:
    """Return `room` and a few more, which wait: they fill gaps, and make a cluster grow."""
    return room + max(1, room // 4)


def slots(wanted: Resources, nodes: list[Resources]) -> int:
    """Count how many times the nodes can supply `wanted` at once."""
    held = {"memory": 2 * _WAITING["memory"]}  # by the trials that wait for those evaluations

    def room(node: Resources) -> float:
        return min((node.get(name, 0) - held.get(name, 0)) / each for name, each in wanted.items())

    return sum(max(math.floor(room(node) + 1e-9), 0) for node in nodes)
