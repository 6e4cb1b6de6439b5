"""The CPU time of a batch of 4 from the 501-alloy workbook, as whole processes, against BayBE.

    python benchmarks/campaign/speed.py --baybe PYTHON

PYTHON is an interpreter with `baybe` and `openpyxl` installed, and the same build of torch. The
workbook, hea_wang2023.xlsx, is taken from the folder in $DISTOPT_DATA.
"""

import argparse
import os
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

GOAL = "YS(Mpa)"


def cpu_seconds(*command):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    one_thread = {"OMP_NUM_THREADS": "1"}
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env=os.environ | one_thread)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--baybe", required=True, metavar="PYTHON")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    workbook = Path(os.environ["DISTOPT_DATA"]) / "hea_wang2023.xlsx"
    distopt = sys.executable, "-m", "distopt", "campaign"
    peer = options.baybe, Path(__file__).with_name("with_baybe.py"), workbook, GOAL
    times = []
    for seed in range(options.repeats):
        with tempfile.TemporaryDirectory() as folder:
            campaign = Path(folder) / "alloys.toml"
            cpu_seconds(*distopt, "init", workbook, "--maximize", GOAL, "--out", campaign)
            campaign.write_text(f"seed = {seed}\n{campaign.read_text()}")
            own = cpu_seconds(*distopt, "suggest", campaign, "-n", "4")
            times.append((own, cpu_seconds(*peer, str(seed))))
        print("seed {}: distopt {:.1f} CPU s, BayBE {:.1f}".format(seed, *times[-1]), flush=True)
    mine, theirs = map(statistics.median, zip(*times, strict=True))
    print(f"median: {mine:.1f} against {theirs:.1f} CPU s, ratio {mine / theirs:.2f}")
    raise SystemExit(int(3 * mine > theirs))


if __name__ == "__main__":
    main()
