"""Time `distopt report` on 100,000 and a million evaluations, and check its p-values.

python -m benchmarks.report_scale

Exits with 1 unless the larger report takes under 2 GiB and at most 12 times the CPU of the
smaller, and every p-value equals what SciPy makes of the stored evaluations. The same bounds hold
for `best`, `report` and `export` on 5,000 and 50,000 evaluations of a user's own simulator.
Last, it times `report` on 1,000 evaluations of 500 variables.
"""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

PACES = {"random": 0.0, "slow": 1.0, "slow-twin": 1.0, "fast": 1.3}

# The ways in which a sweep grows: (problems, seeds, budget), for 100,000 and then a million.
SHAPES = {
    "more seeds": [(1, 125, 200), (1, 1250, 200)],
    "longer runs": [(1, 25, 1000), (1, 25, 10_000)],
    "more problems": [(1, 125, 200), (10, 125, 200)],
}


def write(folder: Path, problems: int, seeds: int, budget: int) -> None:
    from benchmarks.synthetic_sweep import method, problem, write_sweep

    records = [problem(f"bowl-{index}", 10) for index in range(problems)]
    methods = [method(label, budget, initial=20) for label in PACES]
    write_sweep(folder, records, PACES, methods, list(range(seeds)))


def write_simulated(folder: Path, budget: int, variables: int = 10) -> None:
    """Store one trial on 1,000 slots, with a front of two goals, and failures."""
    import numpy as np

    from benchmarks.synthetic_sweep import add_simulations, method, simulator
    from distopt.goals import Goal
    from distopt.store import Folder, Manifest, TrialKey
    from distopt.store.writer import writing

    names, slots = [f"x{index}" for index in range(variables)], 1000
    ranges = [{"type": "range", "name": name, "low": 0, "high": 1} for name in names]
    record = simulator(ranges, [Goal("a", "minimize"), Goal("b", "minimize")])
    rng, runs = np.random.default_rng(0), []
    ends = rng.uniform(30, 90, (budget // slots, slots)).cumsum(0).ravel().tolist()
    for index, x in enumerate(rng.random((budget, len(names)))):
        outputs = {"a": float((x**2).sum()), "b": float(((x - 1) ** 2).sum()), "steps": index}
        run = {"outputs": outputs} if x[0] < 0.95 else {"error": f"diverged at {x[0]}"}
        seconds = ends[index - slots] if index >= slots else 0.0, ends[index]
        runs.append(run | {"design": dict(zip(names, x, strict=True)), "seconds": seconds})
    with writing(Folder(folder)) as writer:
        methods = [method("auto", budget, parallel=slots)]
        writer.save_manifest(Manifest(problems=[record], methods=methods))
        key = TrialKey(record.name, record.dim, "auto", 0)
        add_simulations(writer, key, runs)
        writer.add_trial(key._asdict() | {"status": "ok", "stopped": "budget"})
        writer.flush()


def measure(folder: Path, verb: str = "report") -> tuple[float, float]:
    """Return the CPU seconds and the peak GiB of the command."""
    command = [sys.executable, "-m", "distopt", verb, str(folder)]
    if verb == "export":
        command += ["--out", str(folder / "all.csv")]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        sys.exit(f"{' '.join(command)} failed")
    unit = 2**30 if sys.platform == "darwin" else 2**20
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / unit


def p_values_that_differ(folder: Path) -> tuple[int, int]:
    """Test again from the raw table, with none of the report's code. Return (unequal, all)."""
    import pandas as pd
    from scipy import stats

    raw = pd.read_parquet(folder / "evaluations", columns=["problem", "method", "seed", "value"])
    finals = raw.groupby(["problem", "method", "seed"])["value"].min()
    equal = []
    for row in pd.read_parquet(folder / "comparisons.parquet").itertuples():
        a, b = finals[row.problem, row.method_a], finals[row.problem, row.method_b]
        equal += [row.p_t == stats.ttest_rel(a, b).pvalue]
        equal += [row.p_wilcoxon == stats.wilcoxon(a, b).pvalue]
    return equal.count(False), len(equal)


def main() -> bool:
    # A child's peak memory starts from its parent's, so the heavy work is kept out of this one.
    results, passed = {}, True
    with tempfile.TemporaryDirectory() as scratch, multiprocessing.Pool(1) as pool:
        for shape in dict.fromkeys(shape for pair in SHAPES.values() for shape in pair):
            folder = Path(scratch, "-".join(map(str, shape)))
            pool.apply(write, (folder, *shape))
            results[shape] = measure(folder)
            unequal, checked = pool.apply(p_values_that_differ, (folder,))
            print(f"{folder.name}: {unequal} of {checked} p-values differ from SciPy's", flush=True)
            passed &= checked > 0 and unequal == 0
        pairs = {name: [results[shape] for shape in pair] for name, pair in SHAPES.items()}
        for budget in (5_000, 50_000):
            pool.apply(write_simulated, (folder := Path(scratch, str(budget)), budget))
            for verb in ("best", "report", "export"):
                pairs.setdefault(f"{verb}, of a simulator", []).append(measure(folder, verb))
        pool.apply(write_simulated, (folder := Path(scratch, "wide"), 1_000, 500))
        print("report on 500 variables: {:.1f} CPU s, {:.2f} GiB".format(*measure(folder)))
    for name, ((before, _), (after, memory)) in pairs.items():
        print(
            f"{name}: {before:.1f} to {after:.1f} CPU s ({after / before:.1f}x), {memory:.2f} GiB"
        )
        passed &= after <= 12 * before and memory < 2
    return passed


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
