"""The Ray task that runs one evaluation. Each slot's worker imports this, so it imports little."""

import time
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any

import ray

from distopt.evaluation import Evaluation, UserObjective
from distopt.runtime import shipping


def evaluate(
    objective: UserObjective,
    folder: Path,
    design: dict[str, Any],
    id: int,
    trial: str,
    deadline: float,
) -> tuple[Evaluation, dict[str, Any]] | None:
    """Return the evaluation with when and where it ran; None if its turn came too late."""
    if time.time() >= deadline:
        return None
    started = datetime.now(UTC)
    evaluation = objective.evaluate(design, shipping.root() / folder, id, trial)
    return evaluation, {"started": started, "finished": datetime.now(UTC), "node": node()}


@cache
def node() -> str:
    """Name the node that this process runs on."""
    address = ray.util.get_node_ip_address()  # type: ignore[no-untyped-call]
    return f"{address}/{ray.get_runtime_context().get_node_id()[:8]}"
