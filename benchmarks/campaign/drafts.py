"""How often `distopt campaign init` takes just the settings of a published table for variables.

    DISTOPT_DATA=FOLDER python benchmarks/campaign/drafts.py [--subsets 20] [--seed 0] [--verbose]

Each table is drafted whole, for each of its results as the goal, and in random subsets of 20 to
100 rows: as they are, with derived, coded and bookkeeping columns added, and with those in any
order. A wrong draft is "flagged" if init said that it was unsure of every column that it got wrong.
"""

import argparse
import os
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from scipy.special import xlogy

from distopt.campaign.file import Campaign
from distopt.campaign.init import init
from distopt.campaign.record import Record
from distopt.errors import InputError
from distopt.goals import Goal
from distopt.space import Choice
from distopt.tables import read_table, write_table

PLATE = ["Ni", "Fe", "Co", "M1", "M2", "M3", "overpotential"]
# The settings, the components among them, and the results, as ranges of columns.
TABLES = {
    "hea_wang2023.xlsx": (range(1, 15), range(1, 11), range(15, 18)),
    "oer_plate_3496.csv": (range(6), range(6), [6]),
    "oer_plate_3851.csv": (range(6), range(6), [6]),
    "crossed_barrel.csv": (range(4), [], [4]),
    "perovskite.csv": (range(3), range(3), [3]),
    "arylation.csv": (range(5), [], [5]),
    "buchwald_hartwig.csv": (range(4), [], [4]),
    "redoxmers.csv": (range(4), [], range(4, 7)),
    "lnp3.csv": (range(5), [], range(5, 8)),
    "mf_cofs.csv": (range(14), range(4, 14), [14, 15]),
    "mf_hoip.csv": (range(3), [], [3, 4]),
}


def derived(columns, settings, components, goal, rng):
    """Return columns that are computed from the settings or the goal, under plain names or none."""
    found = {}
    if components:
        shares = np.array([columns[name] for name in components], float).T
        shares /= shares.sum(1, keepdims=True)
        radii = rng.uniform(120, 145, len(components))
        spread = shares * (1 - radii / (shares @ radii)[:, None]) ** 2
        found["VEC"] = (shares @ rng.permutation(12)[: len(components)]).round(2)
        found["Tm (K)"] = (shares @ rng.uniform(900, 2900, len(components))).round()
        found["dSmix"] = (-8.314 * xlogy(shares, shares).sum(1)).round(2)
        found["delta (%)"] = (100 * spread.sum(1) ** 0.5).round(2)
        found["q1"] = (shares @ rng.uniform(2, 10, len(components))).round(3)
    others = [name for name in settings if name not in components]
    numeric = [name for name in others if not isinstance(columns[name][0], str)]
    varied = [name for name in numeric if len(set(columns[name])) > 2]
    for name in varied[:1]:
        found[f"{name} (other unit)"] = (1.8 * np.array(columns[name]) + 32).round(6)
    if len(varied) > 1:
        found["q2"] = (np.array(columns[varied[-1]]) * columns[varied[-2]]).round(6)
    for name in [name for name in others if name not in numeric][:1]:
        masses = {level: round(rng.uniform(40, 400), 2) for level in sorted(set(columns[name]))}
        found["MW"] = [masses[level] for level in columns[name]]
    found[f"{goal} normalised"] = (np.array(columns[goal]) / max(columns[goal])).round(4)
    return found


def bookkeeping(size, rng):
    days = np.sort(rng.integers(0, 300, size))
    return {
        "Run": np.arange(size) + 1,
        "Sample ID": [f"K-{number}" for number in rng.permutation(900)[:size] + 100],
        "Date": (np.datetime64("2025-01-06") + days).astype(str),
        "Batch": np.arange(size) // 8 + 1,
        "Operator": rng.choice(["AB", "CD", "EF"], size),
        "Replicate": rng.integers(1, 4, size),
        "Comment": rng.choice(["", "", "", "ok", "see notebook"], size),
    }


def extended(columns, settings, components, goal, rng):
    """Add some columns of each kind. Return the table, and the names of the coded settings."""
    size = len(columns[goal])

    def some(found):
        return {name: values for name, values in found.items() if rng.random() < 0.6}

    labels = some(bookkeeping(size, rng))
    first = some(labels)
    name = str(rng.choice(["Catalyst", "Crucible type", "Supplier code", "Rig"]))
    coded = {name: rng.permutation(np.resize([1, 2, 3, 5, 7], size))}
    computed = some(derived(columns, settings, components, goal, rng))
    early = some({name: values for name, values in computed.items() if goal not in name})
    last = max(map(list(columns).index, settings)) + 1
    before, after = (dict(list(columns.items())[part]) for part in (slice(last), slice(last, None)))
    return first | before | coded | early | after | computed | labels, list(coded)


def judge(columns, settings, codes, goal, folder):
    """Draft a campaign. Return the verdict, how many doubts it voiced, and what it got wrong."""
    rows = zip(*(np.asarray(values, object).tolist() for values in columns.values()), strict=True)
    write_table(folder / "table.csv", list(columns), rows)
    said, out = [], folder / "campaign.toml"
    try:
        init(folder / "table.csv", out, [Goal(goal, "maximize")], overwrite=True, say=said.append)
    except InputError as error:
        return "refused", 0, [str(error)]
    record = Record.read(Campaign.load(out))
    space = record.campaign.space
    constant = {name for name in settings if len(set(columns[name])) == 1}
    wrong = (set(space.names) ^ {*settings, *codes}) - constant
    wrong |= {
        v.names[0] for v in space.variables if v.names[0] in codes and not isinstance(v, Choice)
    }
    doubts = [line for line in said if "run again with" in line]
    lines = [line for line in said if any(f" {name}" in line for name in wrong)]
    if len(record.designs) < len(columns[goal]) or " outside " in record.counts():
        return "loses rows", len(doubts), [record.counts()]
    if not wrong:
        return "right", len(doubts), []
    flagged = all(any(f' "{name}"' in line for line in doubts) for name in wrong)
    return "flagged" if flagged else "wrong", len(doubts), lines


def trials(path, subsets, rng):
    """Yield the kind of each trial, with the arguments of `judge`."""
    table = read_table(path, columns=PLATE if "plate" in path.name else None)
    whole = {
        name: table.numbers(name).tolist() if table.is_numeric(name) else table.texts(name)
        for name in table.names
    }
    settings, components, results = ([table.names[j] for j in each] for each in TABLES[path.name])
    for goal in results:
        yield "whole", whole, settings, [], goal
    for _ in range(subsets):
        rows = rng.choice(len(table), rng.integers(20, 101), replace=False)
        subset = {name: [values[i] for i in rows] for name, values in whole.items()}
        goal = str(rng.choice(results))
        yield "subsets", subset, settings, [], goal
        columns, codes = extended(subset, settings, components, goal, rng)
        yield "columns added", columns, settings, codes, goal
        shuffled = {str(name): columns[name] for name in rng.permutation(list(columns))}
        yield "and shuffled", shuffled, settings, codes, goal


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--subsets", type=int, default=20, help="of each table")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--verbose", action="store_true", help="show what was wrong")
    options = parser.parse_args()
    rng, counts = np.random.default_rng(options.seed), {}
    with tempfile.TemporaryDirectory() as folder:
        for name in TABLES:
            path = Path(os.environ["DISTOPT_DATA"]) / name
            for kind, columns, *truth in trials(path, options.subsets, rng):
                verdict, doubts, lines = judge(columns, *truth, Path(folder))
                counts.setdefault(kind, Counter()).update({verdict: 1, "with doubts": doubts > 0})
                for line in lines if options.verbose else ():
                    print(f"{kind}, {verdict}, {name}, {len(columns[truth[-1]])} rows: {line}")
    verdicts = ["right", "flagged", "wrong", "loses rows", "refused", "with doubts"]
    print(f"{'':14}", *(f"{verdict:>11}" for verdict in verdicts))
    for kind, counted in counts.items():
        print(f"{kind:14}", *(f"{counted[verdict]:11}" for verdict in verdicts))


if __name__ == "__main__":
    main()
