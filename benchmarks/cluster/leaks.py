"""Count the CPUs that stay reserved after many jobs, and after killed drivers.

    sudo .venv/bin/python benchmarks/cluster/leaks.py [JOBS]

Two workers have four CPUs each, and each evaluation takes a whole worker. Exits with 1 at a leak.
"""

import sys

from testbed import Testbed, wait_for

JOB = """
budget = {budget}
batch = 4
seeds = 2
methods = ["random"]

[[problems]]
name = "whole-node"
command = ["sh", "-c", "{script}"]
cpus = 4
variables = [{{ type = "range", name = "t", low = 0, high = 1 }}]
"""
# Its trials hold CPUs themselves, and more of them wait than fit.
SWEEP = 'budget = 2000\nseeds = 24\nmethods = ["random"]\n[[problems]]\nname = "ackley"\ndims = [2]'
KILLS = 2


def main() -> None:
    jobs = int(sys.argv[1]) if sys.argv[1:] else 30
    with Testbed(2, cpus=4) as bed:

        def check(after: str) -> None:
            print(f"After {after}: {(held := bed.reserved()):g} CPUs reserved", flush=True)
            if held:
                sys.exit(1)

        (bed.laptop / "job.toml").write_text(JOB.format(budget=2, script="echo 1"))
        for number in range(1, jobs + 1):
            bed.job("submit", "job.toml", "--out", bed.results / str(number), "--follow")
            if number % 5 == 0 or number == jobs:
                check(f"{number} jobs")
        slow = JOB.format(budget=400, script="sleep 1; echo 1")
        for number, text in enumerate([slow, SWEEP] * KILLS, 1):
            (bed.laptop / "job.toml").write_text(text)
            bed.submit("job.toml", out := bed.results / f"killed-{number}")
            wait_for((out / "evaluations").exists)
            bed.kill_driver()
            check(f"killed driver {number}")


if __name__ == "__main__":
    main()
