"""What the campaign tests share: a small laboratory, and the command line in this process."""

import contextlib
import csv
import io
import json
from pathlib import Path

import numpy as np

from distopt.cli import main

VARIABLES = """
[[variables]]
type = "mixture"
total = 100
step = 1
components = { Fe = [0, 80], Co = [0, 80], Ni = [0, 80] }

[[variables]]
type = "range"
name = "T"
low = 700
high = 1200
step = 25

[[variables]]
type = "choice"
name = "quench"
levels = ["air", "water"]
"""
STRONGEST = '[[goals]]\ncolumn = "YS"\ndirection = "maximize"\n'
DUCTILE = '[[goals]]\ncolumn = "El"\nat_least = 30\n'
NAMES = ["Fe", "Co", "Ni", "T", "quench"]


def properties(design):
    """Cobalt strengthens and embrittles; the quench does nothing."""
    co, heat = float(design["Co"]), float(design["T"])
    return {"YS": round(400 + 8 * co - ((heat - 950) / 25) ** 2, 1), "El": round(50 - co / 2, 1)}


def samples(n=14, seed=0):
    rng = np.random.default_rng(seed)
    rows = []
    for _ in range(n):
        fe, co, ni = (10 + rng.multinomial(70, rng.dirichlet([1, 1, 1]))).tolist()
        heat, quench = int(rng.choice(range(700, 1201, 25))), str(rng.choice(["air", "water"]))
        design = dict(zip(NAMES, [fe, co, ni, heat, quench], strict=True))
        rows.append(design | properties(design))
    return rows


def write_csv(path, rows, names=None):
    names = names or list(dict.fromkeys(name for row in rows for name in row))
    with open(path, "w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, names)
        writer.writeheader()
        writer.writerows(rows)


def read_csv(path):
    with open(path, newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def command(*args, code=0):
    """Run `distopt campaign ...`, check its exit code, and return all that it printed."""
    printed = io.StringIO()
    with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
        try:
            main(["campaign", *map(str, args)])
            found = 0
        except SystemExit as exit_:
            found = exit_.code or 0
    assert found == code, printed.getvalue()
    return printed.getvalue()


class Lab:
    """A campaign file and its table, in a folder. The method is random unless a test says."""

    def __init__(self, folder, rows=(), variables=VARIABLES, goals=STRONGEST, head=None):
        self.folder, self.rows = Path(folder), list(rows)
        self.folder.mkdir(exist_ok=True)
        self.file, self.table = self.folder / "lab.toml", self.folder / "lab.csv"
        self.ledger = self.folder / "lab.pending.json"
        head = 'method = "random"' if head is None else head
        self.file.write_text(f'table = "lab.csv"\n{head}\n{variables}\n{goals}', encoding="utf-8")
        self.save()

    def save(self):
        write_csv(self.table, self.rows, None if self.rows else [*NAMES, "YS", "El"])

    def add(self, *rows):
        self.rows += rows
        self.save()

    def run(self, verb, *args, code=0):
        return command(verb, self.file, *args, code=code)

    def suggest(self, n=4, *args):
        out = self.folder / f"next-{len(list(self.folder.glob('next-*')))}.csv"
        self.printed = self.run("suggest", "-n", n, "--out", out, *args)
        return read_csv(out)

    def record(self):
        from distopt.campaign.file import Campaign
        from distopt.campaign.record import Record

        return Record.read(Campaign.load(self.file))

    def pending(self):
        from distopt.campaign.pending import Ledger

        return [each.id for each in Ledger.load(self.ledger).pending(self.record())]

    def stored(self):
        return json.loads(self.ledger.read_text())["suggestions"]


def design_of(row, names=NAMES):
    """Return a row of suggestions as a design."""
    return {name: row[name] if name == "quench" else float(row[name]) for name in names}
