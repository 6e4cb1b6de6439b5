"""Run the jobs of jobs/paper/ at reduced sizes. A rerun does only what is missing.

python -m benchmarks.reproduction.run [PART ...] [--out results/reproduction] [--cpus N]
"""

import argparse
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from distopt.job import Job
from distopt.runtime import run
from distopt.settings import read_toml

JOBS = Path(__file__).parents[2] / "jobs" / "paper"
CENTRED = ("ackley", "rastrigin")


@dataclass(frozen=True)
class Cut:
    """A part of one full-size job. Cuts that share trials share a results folder."""

    job: str
    folder: str
    budget: int
    seeds: int | range
    methods: tuple[str, ...]
    dims: tuple[int, ...] = (10,)
    problems: tuple[str, ...] | None = None

    def build(self) -> Job:
        full = read_toml(JOBS / f"{self.job}.toml")
        methods = [each for each in full["methods"] if _label(each) in self.methods]
        problems = [
            {**each, "dims": list(self.dims)}
            for each in full["problems"]
            if self.problems is None or each["name"] in self.problems
        ]
        sizes = {"budget": self.budget, "seeds": self.seeds, "placement": "inline"}
        return Job.model_validate({**full, **sizes, "methods": methods, "problems": problems})


def _label(method: Any) -> str:
    return str(method if isinstance(method, str) else method.get("label", method["name"]))


PAPER = ("bo-ei", "dqn-paper")
BATCHES = tuple(f"dqn-paper-{size}" for size in (1, 2, 4, 8, 16))
SHIFTED = ("ackley-shifted", "rastrigin-shifted")
PARTS = {
    "paper": [
        Cut("6-alloy", "alloy", 100, 64, ("bo-ei", "dqn-online", "random")),
        Cut("6-alloy", "alloy-long", 1500, 16, ("dqn-online", "random")),
        Cut("3-log-ei", "functions", 200, 16, (*PAPER, "bo-logei"), problems=CENTRED),
        Cut("3-log-ei", "functions", 200, 16, PAPER, problems=SHIFTED),
        Cut("5-hybrid", "functions", 200, 16, ("hybrid-paper",)),
        # A shorter run is the start of a longer one, so these add to the 16 seeds above.
        Cut("3-log-ei", "more-seeds", 100, range(16, 64), (*PAPER, "bo-logei"), problems=CENTRED),
        Cut("1-dimensions", "dimensions", 60, 16, PAPER, dims=(4, 6, 8), problems=CENTRED),
        Cut("6-alloy", "alloy", 100, 16, ("bo-ei", "dqn-online"), dims=(4, 6, 8)),
        Cut("batch-size", "batch", 100, 16, BATCHES, problems=CENTRED),
        Cut("2-ei-decay", "ei", 220, 16, ("bo-ei",), problems=CENTRED),
        Cut("6-alloy", "alloy-long", 200, 16, ("bo-ei",)),
    ],
    "beside": [
        Cut("3-log-ei", "functions", 200, 16, ("dqn",), problems=CENTRED),
        Cut("6-alloy", "alloy", 100, 16, ("dqn-paper", "bo-logei", "dqn")),
    ],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=", ".join(PARTS))
    parser.add_argument("--out", type=Path, default=Path("results/reproduction"))
    parser.add_argument("--cpus", type=int)
    arguments = parser.parse_args()
    for cut in (cut for part in arguments.parts for cut in PARTS[part]):
        run(cut.build(), arguments.out / cut.folder, cpus=arguments.cpus, dashboard=False)


if __name__ == "__main__":
    main()
