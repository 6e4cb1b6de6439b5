"""A make-believe alloy workshop, for trying campaigns without a furnace.

    python examples/workshop.py start alloys.xlsx             # a workbook of 40 past samples
    python examples/workshop.py make next.xlsx alloys.xlsx    # make a batch, and add its rows

The alloys' behaviour is invented, and says nothing about real ones.
"""

import argparse
import zlib
from pathlib import Path

import numpy as np
from openpyxl import load_workbook

from distopt.tables import read_table, write_table

ELEMENTS = ["Fe (at%)", "Co (at%)", "Ni (at%)", "Cr (at%)", "Al (at%)"]
SETTINGS = [*ELEMENTS, "Anneal (K)", "Quench"]
COLUMNS = ["Sample", *SETTINGS, "Strength (MPa)", "Elongation (%)", "Notes"]


def measure(amounts, anneal, quench, rng):
    """Return strength and elongation, with noise. Ni-Al precipitates harden, near 950 K."""
    _, co, ni, cr, al = np.array(amounts) / 100
    precipitates = np.tanh(35 * ni * al) * np.exp(-(((anneal - 950) / 170) ** 2))
    brittle = 1 / (1 + np.exp(-40 * (cr + 1.5 * al - 0.4 * ni - 0.3)))
    strength = 300 + 700 * cr + 1400 * co * ni + 620 * precipitates + 0.45 * (1273 - anneal)
    strength += 40 * (quench == "water")
    elongation = (54 + 20 * ni - 0.03 * strength) * (1 - 0.75 * brittle)
    return round(strength * rng.normal(1, 0.02)), round(elongation * rng.normal(1, 0.04), 1)


def start(workbook):
    rng = np.random.default_rng(1)
    rows = []
    for number in range(1, 41):
        al = int(rng.choice([0, 0, 2, 4, 6, 8, 10, 12]))
        amounts = [*rng.multinomial(100 - al, rng.dirichlet([7, 4, 6, 5])).tolist(), al]
        anneal, quench = int(rng.choice(range(773, 1274, 50))), str(rng.choice(["air", "water"]))
        results = measure(amounts, anneal, quench, rng)
        rows.append([f"A{number:02}", *amounts, anneal, quench, *results, None])
    rows[6][-3:] = ["failed", "failed", "cracked in rolling"]
    rows[18][-2:] = [None, "extensometer slipped"]
    rows[27][1] -= 0.1
    write_table(workbook, COLUMNS, rows)
    print(f"Wrote {len(rows)} samples to {workbook}.")


def make(batch, workbook):
    """Weigh each suggestion out, a little inexactly, and add a row as a scientist would."""
    table, book = read_table(batch), load_workbook(workbook)
    sheet = book.worksheets[0]
    designs = table.matrix(ELEMENTS), table.numbers("Anneal (K)"), table.texts("Quench")
    for planned, anneal, quench in zip(*designs, strict=True):
        rng = np.random.default_rng(zlib.crc32(planned.tobytes()))
        weighed = planned * rng.normal(1, 0.005, len(planned))
        amounts = (100 * weighed / weighed.sum()).round(1).tolist()
        results = measure(amounts, anneal, quench, rng)
        sheet.append([f"A{sheet.max_row:02}", *amounts, anneal, quench, *results])
    book.save(workbook)
    print(f"Added {len(table)} samples to {workbook}.")


def main(args=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("start").add_argument("workbook", type=Path)
    making = commands.add_parser("make")
    making.add_argument("batch", type=Path)
    making.add_argument("workbook", type=Path)
    options = parser.parse_args(args)
    if options.command == "make":
        make(options.batch, options.workbook)
    elif options.workbook.exists():
        parser.error(f"{options.workbook} exists. Choose another name.")
    else:
        start(options.workbook)


if __name__ == "__main__":
    main()
