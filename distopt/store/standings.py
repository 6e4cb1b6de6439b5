"""Who won: each method's median final value, over the seeds that all of them finished."""

from collections import defaultdict
from dataclasses import dataclass
from statistics import median

from distopt.store.reader import Location, read_manifest, read_table
from distopt.store.schema import KEYS


@dataclass(frozen=True)
class Standing:
    problem: str
    dim: int
    seeds: int
    medians: dict[str, float]  # by label
    winners: list[str]  # several in a tie


def standings(location: Location) -> list[Standing]:
    manifest = read_manifest(location)
    finals: defaultdict[tuple[str, int, str], dict[int, float]] = defaultdict(dict)
    for row in read_table(location, "trials", [*KEYS, "status", "best"]).to_pylist():
        if row["status"] == "ok":
            finals[row["problem"], row["dim"], row["method"]][row["seed"]] = row["best"]
    found = []
    for problem in manifest.problems:
        runs = {
            method.label: values
            for method in manifest.methods
            if (values := finals.get((problem.name, problem.dim, method.label)))
        }
        if runs and (seeds := set.intersection(*map(set, runs.values()))):
            medians = {label: median(run[seed] for seed in seeds) for label, run in runs.items()}
            top = (min if problem.direction == "minimize" else max)(medians.values())
            winners = [label for label, value in medians.items() if value == top]
            found.append(Standing(problem.name, problem.dim, len(seeds), medians, winners))
    return found
