"""A make-believe cross-coupling, for trying campaigns without a fume hood.

    python examples/coupling.py start                          # earlier.csv and ligands.csv
    python examples/coupling.py run batch.csv reactions.csv    # run a batch, and add its rows

The ligands, their descriptors and the yields are invented, and say nothing about real chemistry.
"""

import argparse
import csv
import zlib
from pathlib import Path

import numpy as np

from distopt.tables import read_table, write_table

SETTINGS = ["Ligand", "Base", "Solvent", "Additive", "Additive (mol%)", "T (°C)"]
YIELD = "Yield (%)"
DETECTION_LIMIT = 5
# Cone angle in degrees, and how strongly the ligand donates, from 0 to 1.
LIGANDS = {
    "L1": (132, 0.35),
    "L2": (145, 0.20),
    "L3": (150, 0.75),
    "L4": (163, 0.45),
    "L5": (170, 0.85),
    "L6": (182, 0.95),
    "L7": (194, 0.30),
    "L8": (205, 0.70),
}
BASES = {"K2CO3": 0.45, "K3PO4": 0.75, "Cs2CO3": 1.0, "NaOtBu": 0.6, "LiHMDS": 0.35}
SOLVENTS = {"toluene": 0.55, "dioxane": 1.0, "DMF": 0.4, "ethanol": 0.7}
# The cone angle and the temperature that suit each substrate, and its highest yield.
BROMIDE, CHLORIDE = (168, 85, 98), (176, 105, 88)


def true_yield(substrate, ligand, base, solvent, additive, loading, temperature):
    """A chloride needs a bulkier ligand and more heat than a bromide, and gives less."""
    best_cone, best_temperature, highest = substrate
    cone, donation = LIGANDS[ligand]
    catalyst = np.exp(-(((cone - best_cone) / 28) ** 2)) * (0.3 + 0.75 * donation)
    heat = np.exp(-(((temperature - best_temperature) / 45) ** 2))
    salt = 0.75 if additive == "none" else 0.7 + 0.3 * np.exp(-(((loading - 20) / 15) ** 2))
    return highest * min(catalyst, 1) * BASES[base] * SOLVENTS[solvent] * heat * salt


def measure(substrate, settings, rng):
    """Return a yield as it is written in a notebook: a whole number, or below the limit."""
    found = round(true_yield(substrate, *settings) + rng.normal(0, 1.5))
    return found if found >= DETECTION_LIMIT else f"<{DETECTION_LIMIT}"


def start():
    rng = np.random.default_rng(0)
    rows = []
    while len(rows) < 80:
        ligand, base, solvent = (str(rng.choice(list(each))) for each in (LIGANDS, BASES, SOLVENTS))
        if base in ("NaOtBu", "LiHMDS") and solvent in ("ethanol", "DMF"):
            continue
        additive = str(rng.choice(["none", "TBAB"]))
        loading = None if additive == "none" else int(rng.choice(range(5, 41, 5)))
        settings = [ligand, base, solvent, additive, loading, int(rng.choice(range(50, 121, 10)))]
        rows.append([f"Br-{len(rows) + 1:02}", *settings, measure(BROMIDE, settings, rng)])
    write_table(Path("earlier.csv"), ["Entry", *SETTINGS, YIELD], rows)
    described = [[name, *numbers] for name, numbers in LIGANDS.items()]
    write_table(Path("ligands.csv"), ["Ligand", "Cone angle", "Donation"], described)
    print(f"Wrote {len(rows)} reactions of the bromide to earlier.csv, and ligands.csv.")


def run(batch, notebook):
    """Run each suggestion on the chloride, and add its row to the notebook."""
    table = read_table(batch)
    columns = [*map(table.texts, SETTINGS[:4]), *map(table.numbers, SETTINGS[4:])]
    with notebook.open("a", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, read_table(notebook).names, extrasaction="ignore")
        for i, settings in enumerate(zip(*columns, strict=True)):
            row = {name: table.texts(name)[i] for name in ["suggestion", *SETTINGS]}
            rng = np.random.default_rng(zlib.crc32(repr(row).encode()))
            writer.writerow(row | {YIELD: measure(CHLORIDE, settings, rng)})
    print(f"Added {len(table)} reactions to {notebook}.")


def main(args=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("start")
    running = commands.add_parser("run")
    running.add_argument("batch", type=Path)
    running.add_argument("notebook", type=Path)
    options = parser.parse_args(args)
    if options.command == "run":
        run(options.batch, options.notebook)
    elif existing := [name for name in ("earlier.csv", "ligands.csv") if Path(name).exists()]:
        parser.error(f"{existing[0]} exists. Run this in another folder.")
    else:
        start()


if __name__ == "__main__":
    main()
