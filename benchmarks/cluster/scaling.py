"""Throughput on 1, 2 and 3 workers with an objective that sleeps; the others join mid-sweep.

    sudo .venv/bin/python benchmarks/cluster/scaling.py

Each rate is of stored evaluations, once the sweep is in its stride. Fails below 90 % of linear.
"""

import sys
import time

from testbed import Testbed, wait_for

from distopt.store import read_table

SLEEP, SETTLE, WINDOW = 2.0, 20.0, 50.0
JOB = """
budget = 16
initial = 4
batch = 4
seeds = 64
methods = ["random"]

[[problems]]
name = "sleep"
objective = "sleep.py:f"
variables = [{ type = "range", name = "t", low = 0, high = 1 }]
"""
CODE = f"import time\ndef f(design):\n    time.sleep({SLEEP})\n    return design['t']\n"


def main() -> None:
    with Testbed(1) as bed:
        (bed.laptop / "job.toml").write_text(JOB)
        (bed.laptop / "sleep.py").write_text(CODE)
        out = bed.results / "sleep"
        job = bed.submit("job.toml", out)

        def stored() -> int:
            begun = (out / "manifest.json").exists()
            return begun and read_table(out, "evaluations", ["seed"]).num_rows

        def next_arrival() -> tuple[float, int]:
            before = stored()
            count = wait_for(lambda: (now := stored()) > before and now)
            return time.monotonic(), count

        wait_for(stored)
        rates = []
        for workers in (1, 2, 3):
            if workers > 1:
                bed.add_worker()
            time.sleep(SETTLE)
            began, first = next_arrival()
            time.sleep(WINDOW)
            ended, last = next_arrival()
            rates.append((last - first) / (ended - began))
            share = rates[-1] / (workers * rates[0])
            print(
                f"{workers} workers: {rates[-1]:.2f} evaluations/s, {share:.0%} of linear",
                flush=True,
            )
        bed.job("stop", job)
        nodes = set(read_table(out, "trials", ["node"])["node"].to_pylist())
        print(f"Trials finished on {len(nodes)} nodes")
    sys.exit(share < 0.9)


if __name__ == "__main__":
    main()
