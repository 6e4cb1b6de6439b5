"""What Ray and the store add to a sweep, on the CPUs of this machine.

python benchmarks/cluster/overhead.py pool [TRIALS]     against a bare process pool
python benchmarks/cluster/overhead.py memory [TRIALS]   the driver's memory over tiny trials
"""

import multiprocessing
import re
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from distopt import optimize
from distopt.problems import build
from distopt.store import load, read_table

PROBLEM, DIM, BUDGET, BATCH = "rastrigin-shifted", 10, 76, 4  # a `dqn` trial of about 2 s
JOB = f"""
budget = {{budget}}
batch = {BATCH}
seeds = {{seeds}}
methods = ["{{method}}"]
[[problems]]
name = "{PROBLEM}"
dims = [{DIM}]
"""


def one(seed: int) -> float:
    problem = build(PROBLEM, DIM, seed)
    return optimize(problem.objective, problem.space, BUDGET, "dqn", BATCH, seed).best.value


def start(folder: Path, **settings: object) -> subprocess.Popen[bytes]:
    (folder / "job.toml").write_text(JOB.format(**settings))
    words = ["distopt", "run", "job.toml", "--out", "out", "--cpus", "2"]
    return subprocess.Popen([sys.executable, "-m", *words], cwd=folder, stdout=subprocess.DEVNULL)


def busy_seconds() -> float:
    """CPU time of the whole machine, which also shows whether anything else was running."""
    user, nice, system = Path("/proc/stat").read_text().split()[1:4]
    return (int(user) + int(nice) + int(system)) / 100


def pool(folder: Path, trials: int = 200) -> bool:
    marks = [(time.monotonic(), busy_seconds())]
    with multiprocessing.get_context("spawn").Pool(2) as processes:
        bests = processes.map(one, range(trials), chunksize=1)
    marks.append((time.monotonic(), busy_seconds()))
    assert start(folder, budget=BUDGET, seeds=trials, method="dqn").wait() == 0
    marks.append((time.monotonic(), busy_seconds()))
    assert load(folder / "out").trials.sort_by("seed")["best"].to_pylist() == bests
    walls = []
    for name, before, after in zip(("Bare pool", "distopt run"), marks, marks[1:], strict=False):
        walls.append(after[0] - before[0])
        print(f"{name}: {walls[-1]:.1f} s, {after[1] - before[1]:.0f} CPU s on the machine")
    print(
        f"{trials} trials of {2 * walls[0] / trials:.2f} s: {walls[1] / walls[0]:.3f} times as long"
    )
    return walls[1] <= 1.15 * walls[0]


def memory(folder: Path, trials: int = 5000) -> bool:
    began, driver = time.monotonic(), start(folder, budget=8, seeds=trials, method="random")
    peaks: dict[int, float] = {}  # by fifth of the sweep
    while driver.poll() is None:
        status = Path(f"/proc/{driver.pid}/status").read_text()
        times = Path(f"/proc/{driver.pid}/stat").read_text().split()[13:15]
        done = read_table(folder / "out", "trials", ["seed"]).num_rows
        if 0 < done < trials and (found := re.search(r"VmRSS:\s+(\d+)", status)):
            fifth = 5 * done // trials
            peaks[fifth] = max(peaks.get(fifth, 0), int(found[1]) / 1024)
        time.sleep(1)
    assert driver.returncode == 0
    print("Driver's peak MiB in each fifth:", *(f"{peak:.0f}" for peak in peaks.values()))
    print(f"{trials} trials in {time.monotonic() - began:.0f} s")
    print(f"Driver's CPU: {10 * sum(map(int, times)) / trials:.1f} ms a trial")
    print("Parquet files:", len(list((folder / "out").rglob("*.parquet"))))
    return peaks[4] <= 1.1 * peaks[0]


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        measure = {"pool": pool, "memory": memory}[sys.argv[1]]
        sys.exit(not measure(Path(scratch), *map(int, sys.argv[2:])))
