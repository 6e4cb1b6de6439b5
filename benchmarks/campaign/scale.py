"""The CPU time and peak memory of campaign commands on large inputs, as whole processes.

    python benchmarks/campaign/scale.py [everything] [wide] [--command status] [--against FOLDER]

"everything" has 500 rows, a source of 500, two goals, rules, descriptors, errors and fidelities.
"wide" has 3,000 rows of 200 ranges. FOLDER holds another release, which is run on "wide" too.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import tomlkit

from distopt.campaign.file import Campaign
from distopt.tables import write_table

EVERYTHING = """
fidelities = { coupon = 0.2, tensile = 1 }
constraints = [
    { forbid = { quench = "water", flux = ["F1", "F2"] } },
    { weights = { Co = 1, Ni = 1 }, at_most = 60 },
]
goals = [
    { column = "YS", direction = "maximize", sd = "YS error" },
    { column = "El", at_least = 20 },
]

[[variables]]
type = "mixture"
total = 100
step = 0.5
min_amount = { Cr = 5, Al = 1 }
components = { Fe = [20, 100], Co = [0, 40], Ni = [0, 40], Cr = [0, 25], Al = [0, 10] }

[[variables]]
type = "choice"
name = "flux"
levels = ["F1", "F2", "F3", "F4", "F5", "F6", "F7", "F8", "F9", "F10", "F11", "F12"]
descriptors = "fluxes.csv"

[[variables]]
type = "choice"
name = "quench"
levels = ["air", "oil", "water"]

[[variables]]
type = "choice"
name = "annealed"
levels = ["no", "yes"]

[[variables]]
type = "range"
name = "hours"
low = 1
high = 8
step = 1
when = { annealed = "yes" }

[[variables]]
type = "range"
name = "furnace"
low = 700
high = 1200
step = 25
shared = true

[[variables]]
type = "range"
name = "humidity"
low = 20
high = 80
step = 1
context = true
"""


def measured(campaign, count, rng):
    """Return random designs, and two results of each between about -1 and 1."""
    space = Campaign.load(campaign).space
    x = space.values(space.sample(rng, count))
    features = space.features(x)
    waves = np.random.default_rng(11).normal(size=(2, features.shape[1], 20))
    results = np.sin(4 * features @ waves / len(space.names) ** 0.5).mean(2).T * 4
    return space.decode(x), results + rng.normal(0, 0.03, results.shape)


def everything(campaign, rng):
    folder = campaign.parent
    described = ([f"F{k}", *rng.normal(size=200).round(4).tolist()] for k in range(1, 13))
    write_table(folder / "fluxes.csv", ["flux", *(f"d{j}" for j in range(200))], described)
    campaign.write_text(EVERYTHING, encoding="utf-8")
    for name, factor in (("samples.xlsx", 1), ("earlier.csv", 0.001)):
        designs, results = measured(campaign, 500, rng)
        rows = []
        for k, (design, (first, second)) in enumerate(zip(designs, results, strict=True)):
            strength, elongation = round(900 + 150 * first), round(20 + 6 * second, 1)
            cells = [
                f">{1100 * factor:g}" if strength > 1100 else strength * factor,
                int(rng.integers(3, 9)) * factor,
                f"{elongation} ± 0.3",
            ]
            fidelity = "coupon" if k % 3 == 0 else "tensile"
            rows.append([f"A{k}", *(design | {"Fe": "bal."}).values(), *cells, fidelity])
        write_table(
            folder / name, ["Sample", *designs[0], "YS", "YS error", "El", "fidelity"], rows
        )
    source = '[[sources]]\nname = "earlier"\ntable = "earlier.csv"\n'
    campaign.write_text(f'table = "samples.xlsx"\n{EVERYTHING}\n{source}', encoding="utf-8")


def wide(campaign, rng):
    keys = {
        "table": "samples.csv",
        "variables": [{"type": "range", "name": f"v{j}", "low": 0, "high": 1} for j in range(200)],
        "goals": [{"column": "y", "direction": "minimize"}],
    }
    campaign.write_text(tomlkit.dumps(keys), encoding="utf-8")
    designs, results = measured(campaign, 3000, rng)
    rows = (
        [*design.values(), y] for design, y in zip(designs, results[:, 0].tolist(), strict=True)
    )
    write_table(campaign.with_name("samples.csv"), [*designs[0], "y"], rows)


def cost(command, campaign, release=None):
    """Return the CPU seconds and the peak MiB of one command, which finds nothing pending."""
    for earlier in [*campaign.parent.glob("*pending*"), *campaign.parent.glob("*batch*")]:
        earlier.unlink()
    env = os.environ | {"OMP_NUM_THREADS": "1"} | ({"PYTHONPATH": release} if release else {})
    words = sys.executable, "-m", "distopt", "campaign", command, campaign
    child = subprocess.Popen(words, stdout=subprocess.DEVNULL, cwd=campaign.parent, env=env)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"{command} failed on {campaign}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main():
    inputs = {"everything": everything, "wide": wide}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("inputs", nargs="*", default=list(inputs))
    parser.add_argument("--command", default="suggest", choices=["suggest", "status"])
    parser.add_argument("--against", metavar="FOLDER")
    options = parser.parse_args()
    for name in options.inputs:
        with tempfile.TemporaryDirectory() as folder:
            campaign = Path(folder) / "campaign.toml"
            inputs[name](campaign, np.random.default_rng(0))
            seconds, mib = cost(options.command, campaign)
            print(f"{name}: {seconds:.1f} CPU s, {mib:,.0f} MiB", flush=True)
            if options.against and name == "wide":
                before, memory = cost(options.command, campaign, options.against)
                print(
                    f"  against {before:.1f} CPU s and {memory:,.0f} MiB: "
                    f"ratios {seconds / before:.2f} and {mib / memory:.2f}"
                )


if __name__ == "__main__":
    main()
