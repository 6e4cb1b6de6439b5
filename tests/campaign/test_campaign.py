"""Suggesting, reading history as measured, predicting and the status."""

import csv
import re
import subprocess
import sys

import numpy as np
import openpyxl
import pytest
from campaigning import (
    DUCTILE,
    NAMES,
    STRONGEST,
    VARIABLES,
    Lab,
    design_of,
    properties,
    read_csv,
    samples,
    write_csv,
)

from distopt.tables import read_table

PARETO = STRONGEST + '[[goals]]\ncolumn = "El"\ndirection = "maximize"\n'
METHODS = ["auto", "random", "bo-ei", "bo-logei", "dqn", "dqn-paper", "dqn-online", "hybrid"]


@pytest.mark.parametrize("method", METHODS)
def test_every_method_suggests_new_designs_within_the_constraints(method, tmp_path):
    variables = VARIABLES.replace("step = 1\n", "step = 1\nmax_components = 2\nmin_amount = 25\n")
    variables += "[[constraints]]\nweights = { Co = 1, Ni = 0.5 }\nat_most = 55\n"
    lab = Lab(tmp_path, samples(), variables, STRONGEST + DUCTILE)
    before = lab.table.read_bytes()
    designs = [design_of(row) for row in lab.suggest(3, "--method", method)]
    assert len({tuple(design.values()) for design in designs}) == 3
    for design in designs:
        amounts = sorted(design[name] for name in ("Fe", "Co", "Ni"))
        assert (sum(amounts), amounts[0]) == (100, 0)
        assert amounts[1] >= 25
        assert design["Co"] + design["Ni"] / 2 <= 55
    assert lab.table.read_bytes() == before


def test_suggestions_are_the_strongest_that_keep_the_limit(tmp_path):
    lab = Lab(tmp_path, samples(20), goals=STRONGEST + DUCTILE, head="")
    rows = lab.suggest()
    assert list(rows[0]) == [
        *["suggestion", *NAMES, "YS", "El", "predicted YS", "sd of YS"],
        *["predicted El", "sd of El", "chance El >= 30"],
        *["chance of beating the best", "purpose", "extrapolates"],
    ]
    made = [properties(row) for row in rows]
    past = max(row["YS"] for row in lab.rows if row["El"] >= 30)
    assert max(each["YS"] for each in made if each["El"] >= 30) > past
    assert min(each["El"] for each in made) > 27
    for row, truth in zip(rows, made, strict=True):
        assert float(row["predicted YS"]) == pytest.approx(truth["YS"], abs=30)


def test_suggestions_stay_within_reach_yet_try_a_new_level(tmp_path):
    variables = """
        [[variables]]
        type = "range"
        name = "T"
        low = 0
        high = 1000
        step = 1
        [[variables]]
        type = "choice"
        name = "quench"
        levels = ["air", "water", "oil"]
    """
    rows = [{"T": t, "quench": "air", "YS": t % 7} for t in range(10, 110, 10)]
    careful, bold = (
        Lab(tmp_path / flag, rows, variables, head=f"cautious = {flag}").suggest(6)
        for flag in ("true", "false")
    )
    assert 100 < max(int(row["T"]) for row in careful) < 550 < max(int(row["T"]) for row in bold)
    assert {row["quench"] for row in careful} != {"air"}


def test_a_target_is_approached(tmp_path):
    lab = Lab(tmp_path, samples(20), goals='[[goals]]\ncolumn = "El"\ntarget = 21.5\n', head="")
    assert min(abs(properties(row)["El"] - 21.5) for row in lab.suggest(2)) <= 1


def test_only_candidates_are_suggested_until_none_is_left(tmp_path):
    lab = Lab(tmp_path, samples(), head='candidates = "stock.csv"')
    stock = [{name: row[name] for name in NAMES} for row in samples(3, seed=5)]
    write_csv(tmp_path / "stock.csv", [*stock, {name: lab.rows[0][name] for name in NAMES}])
    rows = lab.suggest(5)
    assert sorted(map(str, map(design_of, rows))) == sorted(map(str, map(design_of, stock)))
    assert "Only 3 designs remained" in lab.printed
    assert "every design that it allows" in lab.run("suggest", code=2)


def test_all_history_is_used_as_it_was_measured(tmp_path):
    base = {"Fe": 30, "Co": 30, "Ni": 40, "T": 900, "quench": "air", "YS": 600, "El": 30}
    rows = [
        base,
        base | {"YS": 620, "quench": " AIR"},
        base | {"Fe": 29.53, "Co": 30.37},
        base | {"Fe": 95, "Co": "", "Ni": 5, "T": 1900},
        base | {"quench": "oil"},
        base | {"T": 925, "El": ""},
        base | {"T": 950, "YS": "failed", "El": ""},
        base | {"T": 975, "YS": "", "El": ""},
        dict.fromkeys(base, "") | {"notes": "the furnace was repaired here"},
    ]
    lab = Lab(tmp_path, rows, goals=STRONGEST + DUCTILE, head="initial = 2")
    told = lab.record().study().results
    assert [each.design["Fe"] for each in told] == [30, 30, 29.53, 95, 30, 30, 30]
    assert (told[3].design["T"], told[4].design["quench"]) == (1900, "oil")
    np.testing.assert_array_equal([each.value for each in told], [600, 620, *[600] * 4, np.nan])
    assert {row["quench"] for row in lab.suggest()} <= {"air", "water"}
    assert lab.printed.splitlines()[0].endswith(
        "8 rows, all used (1 repeating an earlier design; 1 with 'Fe' outside 0 to 80; "
        "1 with 'T' outside 700 to 1200; 1 with a retired level of 'quench'; "
        "1 with only some results; 1 failed; 1 still without a result)."
    )
    assert "Skipped 1 row of remarks or column names: 10 ('the furnace was" in lab.printed


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"YS": "high"}, "row 4, column 'YS': 'high' is not a number"),
        ({"T": ""}, "row 4, column 'T': the cell is empty"),
        ({"Fe": 5, "Co": 10, "Ni": 10}, "row 4, columns 'Fe', 'Co', 'Ni': the mixture sums to 25"),
        ({"Fe": -5, "Co": 55, "Ni": 50}, "row 4, column 'Fe': -5 is negative"),
        ({"quench": "watre"}, "row 4, column 'quench': 'watre' is not a level. Did you mean"),
    ],
)
def test_what_cannot_be_right_stops_the_command_and_is_named(change, message, tmp_path):
    rows = samples()
    rows[2] |= change
    lab = Lab(tmp_path, rows)
    assert f"lab.csv, {message}" in lab.run("suggest", code=2)
    assert not list(tmp_path.glob("*batch*"))
    assert not lab.ledger.exists()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('column = "YS"', 'colum = "YS"', "Did you mean 'column'"),
        ('column = "YS"', 'column = "T"', "'T' is both a variable and a goal"),
        ('column = "YS"', 'column = "YSS"', "no column 'YSS'. Did you mean 'YS'"),
        ('"random"', '"dqm"', "Did you mean 'dqn'"),
        ('"lab.csv"', '"lob.csv"', "lob.csv does not exist"),
        ("method", "format = 2\nmethod", "format 2.*Upgrade"),
        ("Ni = ", "CO = ", "one column, 'Co', for both 'Co' and 'CO'"),
    ],
)
def test_a_wrong_campaign_file_is_refused_with_a_remedy(old, new, message, tmp_path):
    lab = Lab(tmp_path, samples())
    lab.file.write_text(lab.file.read_text().replace(old, new))
    assert re.search(message, lab.run("suggest", code=2))


def test_a_table_saved_another_way_gives_the_same_suggestions(tmp_path):
    clean, messy = (Lab(tmp_path / name, samples(), head="") for name in ("clean", "messy"))
    lines = [";".join(reversed(line.split(","))) for line in clean.table.read_text().splitlines()]
    text = "\r\n".join(["Our alloys", "", lines[0].upper(), *lines[1:4], "", *lines[4:], ";;;"])
    messy.table.write_text(text.replace(".", ",").replace("air", "Air"), encoding="utf-8-sig")
    assert len(clean.suggest()) == len(messy.suggest()) == 4
    ours, theirs = (lab.folder.joinpath("next-0.csv").read_text() for lab in (clean, messy))
    cells = [[cell.replace(".", ",") for cell in row] for row in csv.reader(ours.splitlines())]
    assert [line.split(";") for line in theirs.splitlines()] == cells


def test_users_text_stays_text_in_every_output(tmp_path):
    level, goal = "=HYPERLINK(1)\x1b[2J", "<script>[red]$x^$"
    rows = [{"Fe": 50, "Co": 50, "Ni": 0, "T": 700, "quench": level, goal: 1}]
    variables = VARIABLES.replace('"air", "water"', '"=HYPERLINK(1)\\u001b[2J"')
    lab = Lab(tmp_path, rows, variables, STRONGEST.replace("YS", goal))
    (row,) = lab.suggest(1)
    assert row["quench"] == f"'{level}"
    printed = lab.printed + lab.run("suggest", "--out", tmp_path / "next.xlsx") + lab.run("status")
    assert "\x1b" not in printed
    assert goal in printed
    sheet = openpyxl.load_workbook(tmp_path / "next.xlsx").active
    assert "f" not in {cell.data_type for cells in sheet for cell in cells}
    assert "<script>" not in (tmp_path / "lab-status.html").read_text()
    lab.add({name: row[name] for name in NAMES} | {goal: 2})
    assert lab.record().designs[1]["quench"] == level


def test_predict_scores_candidates_and_flags_extrapolation(tmp_path):
    lab = Lab(tmp_path, samples(20), goals=STRONGEST + DUCTILE)
    low, high = (f(lab.rows, key=lambda row: row["Co"]) for f in (min, max))
    ideas = [{"name": "007"} | design_of(row) for row in (low, high, low | {"T": 1500})]
    write_csv(tmp_path / "ideas.csv", ideas)
    lab.run("predict", tmp_path / "ideas.csv", "--out", tmp_path / "scored.csv")
    rows = read_csv(tmp_path / "scored.csv")
    assert rows[0]["name"] == "007"
    assert float(rows[1]["predicted YS"]) == pytest.approx(high["YS"], rel=0.02)
    assert [round(float(row["chance El >= 30"])) for row in rows[:2]] == [1, 0]
    assert [row["extrapolates"] for row in rows[:2]] == ["no", "no"]
    assert rows[2]["extrapolates"] == "yes: beyond the measured values of T"
    assert float(rows[2]["sd of YS"]) > float(rows[0]["sd of YS"])
    assert not lab.ledger.exists()
    args = "predict", tmp_path / "ideas.csv", "--out", tmp_path / "ideas.csv", "--overwrite"
    assert "holds the candidates" in lab.run(*args, code=2)


def test_a_long_table_is_modelled(tmp_path):
    lab = Lab(tmp_path, samples(20) * 251, head="")
    (row,) = lab.suggest(1)
    assert "5,020 rows, all used" in lab.printed
    assert float(row["predicted YS"]) == pytest.approx(properties(row)["YS"], rel=0.2)


def test_suggest_loads_neither_ray_nor_plotting(tmp_path):
    lab = Lab(tmp_path, samples(), head="")
    script = (
        "import sys, pathlib; from distopt.campaign.suggest import suggest\n"
        "suggest(pathlib.Path(sys.argv[1]), 1, say=len)\n"
        "print({'ray', 'matplotlib', 'pandas', 'pyarrow', 'openpyxl'} & set(sys.modules))"
    )
    ran = subprocess.run([sys.executable, "-c", script, lab.file], capture_output=True, text=True)
    assert ran.stdout.strip() == "set()", ran.stderr
    assert len(read_table(tmp_path / "lab-batch-1.csv")) == 1
