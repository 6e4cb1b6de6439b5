"""Refills, rounds and Tune with Optuna's sampler, on 32 real slots with sleeps of 2 to 20 s.

    python -m benchmarks.cluster.slots [--budget 320] [parallel] [batch] [tune]

The function is shifted Rastrigin in 10 variables. Each run's clock starts at its first evaluation.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.cluster.virtual import busy_share
from distopt.store import read_table

SLOTS, DIM = 32, 10
SIMULATOR = """
import math, random, time

def simulate(design):
    z = [design[f"x{i}"] - (i % 7 - 3) * 0.8 for i in range(len(design))]
    time.sleep(random.Random(repr(z)).uniform(2, 20))
    return sum(v * v + 10 * (1 - math.cos(2 * math.pi * v)) for v in z)
"""


def ours(folder: Path, pace: str, budget: int) -> np.ndarray:
    """Return each evaluation's start, end and value."""
    axis = '{{ type = "range", name = "x{}", low = -5, high = 5, step = 0.2 }}'
    axes = ", ".join(map(axis.format, range(DIM)))
    (folder / "simulator.py").write_text(SIMULATOR)
    (folder / "job.toml").write_text(
        f'budget = {budget}\n{pace} = {SLOTS}\n[[problems]]\nname = "sleep"\n'
        f'objective = "simulator.py:simulate"\nvariables = [{axes}]'
    )
    words = ["run", folder / "job.toml", "--out", folder / pace, "--cpus", SLOTS, "--no-dashboard"]
    subprocess.run(
        [sys.executable, "-m", "distopt", *map(str, words)], check=True, stdout=sys.stderr
    )
    rows = read_table(folder / pace, "evaluations").to_pylist()
    return np.array(
        [(r["started"].timestamp(), r["finished"].timestamp(), r["value"]) for r in rows]
    )


def tune_with_optuna(folder: Path, budget: int) -> np.ndarray:
    """Tune's own way, given reused actors and room to start all its trials at once."""
    import ray
    from ray import tune
    from ray.tune.search.optuna import OptunaSearch

    from distopt.runtime.session import offline

    def trainable(config: dict[str, int]) -> dict[str, float]:
        names: dict[str, object] = {}
        exec(SIMULATOR, names)
        started, value = time.time(), names["simulate"]({k: 0.2 * v for k, v in config.items()})
        with open(folder / "tune.jsonl", "a") as log:
            print(json.dumps([started, time.time(), value]), file=log)
        return {"value": value}

    os.environ["TUNE_MAX_PENDING_TRIALS_PG"] = str(SLOTS)
    with offline(folder):
        ray.init("local", num_cpus=SLOTS, include_dashboard=False)
    try:
        tune.Tuner(
            trainable,
            param_space={f"x{i}": tune.randint(-25, 26) for i in range(DIM)},
            tune_config=tune.TuneConfig(
                metric="value",
                mode="min",
                search_alg=OptunaSearch(seed=0),
                num_samples=budget,
                max_concurrent_trials=SLOTS,
                reuse_actors=True,
            ),
            run_config=tune.RunConfig(storage_path=str(folder / "tune"), verbose=0),
        ).fit()
    finally:
        ray.shutdown()
    return np.array([json.loads(line) for line in (folder / "tune.jsonl").open()])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--budget", type=int, default=320)
    parser.add_argument("kinds", nargs="*", default=["parallel", "batch", "tune"])
    options = parser.parse_args()
    refills = None
    for kind in options.kinds:
        with TemporaryDirectory(dir="/tmp") as scratch:
            folder, budget = Path(scratch), options.budget
            rows = (
                tune_with_optuna(folder, budget) if kind == "tune" else ours(folder, kind, budget)
            )
        rows[:, :2] -= rows[:, 0].min()
        started, finished, values = rows.T
        line = f"{kind}: {busy_share(started, finished, SLOTS):.1%} busy, "
        line += f"ends at {values.min():.4g} after {finished.max():.0f} s"
        if kind == "parallel":
            refills = rows
        elif refills is not None:
            there = refills[refills[:, 2] <= values.min() + 1e-9, 1].min(initial=np.inf)
            line += f"; parallel is there after {there:.0f} s, {there / finished.max():.2f} of that"
        print(line, flush=True)


if __name__ == "__main__":
    main()
