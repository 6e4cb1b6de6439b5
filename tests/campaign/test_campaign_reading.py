"""What a campaign makes of its table: the keys that settle it, and all that it leaves out."""

import io
import json
import sys
import tomllib

import numpy as np
import openpyxl
import pytest
from campaigning import Lab, command, design_of, read_csv, samples, write_csv
from workbooks import save_workbook

from distopt.campaign.file import Campaign
from distopt.campaign.record import Record
from distopt.cli import main
from distopt.tables import read_table

RANGE = '[[variables]]\ntype = "range"\nname = "{}"\nlow = {}\nhigh = {}\nstep = {}\n'
GOAL = '[[goals]]\ncolumn = "El"\ndirection = "maximize"\n'


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def record(tmp_path):
    return lambda: Record.read(Campaign.load(tmp_path / "campaign.toml"))


def save_percentages():
    rows = [(0.2, 0.31), (0.4, 0.12), (0.6, 0.27), (0.8, 0.08), (0.4, 0.14)]
    save_workbook("t.xlsx", [["CR", "El"], *([(a, "0%"), (b, "0.0%")] for a, b in rows)])


def test_a_draft_takes_percentages_as_shown_and_its_batch_shows_them_too(record):
    save_percentages()
    command("init", "t.xlsx", "--maximize", "El", "--at-least", "El=25")
    assert record().standings.meets_limits.tolist() == [True, False, True, False]
    command("suggest", "campaign.toml", "-n", 1, "--method", "random")
    shown = read_table("campaign-batch-1.xlsx").numbers("CR")[0]
    assert 20 <= shown <= 80
    assert openpyxl.load_workbook("campaign-batch-1.xlsx").active["B2"].value == shown / 100


@pytest.mark.parametrize(
    ("bounds", "limit", "best"),
    [((0.2, 0.8, 0.1), 0.25, 0.31), ((20, 80, 10), 25, 31), ((0, 1, 0.1), None, 0.31)],
)
def test_a_file_without_the_key_keeps_the_scale_it_is_written_in(
    bounds, limit, best, record, tmp_path
):
    save_percentages()
    text = 'format = 1\ntable = "t.xlsx"\n' + RANGE.format("CR", *bounds) + GOAL
    (tmp_path / "campaign.toml").write_text(text + (f"at_least = {limit}" if limit else ""))
    assert record().outcomes.max() == best
    assert f"31 % is read as {best}" in record().summary()
    assert "outside" not in record().summary()


def test_a_file_in_both_scales_needs_the_key(record, tmp_path):
    save_percentages()
    text = 'table = "t.xlsx"\n' + RANGE.format("CR", 0.2, 0.8, 0.1) + GOAL + "at_least = 25"
    (tmp_path / "campaign.toml").write_text(text)
    assert 'percent = "shown"' in command("suggest", "campaign.toml", code=2)
    (tmp_path / "campaign.toml").write_text(f'percent = "stored"\n{text}')
    assert record().outcomes.max() == 0.31


def test_a_flag_settles_what_stops_a_draft_and_is_kept_in_the_file(record, tmp_path):
    (tmp_path / "t.csv").write_text("T;t;y\n40;1;820\n60;2;1.040\n80;4;n.d.\n99;1;910\n")
    start = "init", "t.csv", "--maximize", "y"
    assert "row 3, column 'y'" in command(*start, code=2)
    assert "row 4, column 'y'" in command(*start, "--decimal", ",", code=2)
    assert not (tmp_path / "campaign.toml").exists()
    command(*start, "--decimal", ",", "--means", "n.d.=0", "--summaries", "")
    assert record().outcomes.ravel().tolist() == [820, 1040, 0, 910]
    keys = tomllib.loads((tmp_path / "campaign.toml").read_text())
    assert (keys["decimal"], keys["means"], keys["summaries"]) == (",", {"n.d.": 0}, [])


def test_a_draft_prints_each_merge_and_a_campaign_asks_about_a_doubtful_one(record):
    gases = ["Co", "air", "air", "Air", "c1ccccc1", "C1CCCCC1"] * 2
    rows = [{"gas": gas, "T": 40 + 20 * (i % 4), "y": i} for i, gas in enumerate(gases)]
    write_csv("t.csv", rows)
    printed = command("init", "t.csv", "--maximize", "y")
    assert "one of C1CCCCC1, Co, air, c1ccccc1\n  Merged: 'Air' is read as 'air'" in printed
    write_csv("t.csv", [*rows, rows[0] | {"gas": "CO"}])
    printed = command("suggest", "campaign.toml", code=2)
    assert "row 14, column 'gas': 'CO' is not a level" in printed
    assert 'means = { "CO" = "Co" }' in printed


def test_rows_columns_and_candidates_that_are_left_out_are_counted_and_named(tmp_path):
    rows = [{"id": f"A{i}"} | row for i, row in enumerate(samples(6))]
    mean = {name: np.mean([row[name] for row in rows]) for name in ("T", "YS")}
    head = 'method = "random"\ncandidates = { table = "stock.csv", decimal = "," }'
    lab = Lab(tmp_path, [*rows, {"id": "Mean"} | mean], head=head)
    stock = ["Fe;Co;Ni;T;quench", "50;50;0;1.000;air", "90;5;5;800;air", "50;50;0;600;oil"]
    (tmp_path / "stock.csv").write_text("\n".join(stock))
    assert [row["T"] for row in lab.suggest()] == ["1000"]
    assert lab.printed.splitlines()[1:7] == [
        "  Skipped 1 row of summaries: 8 ('Mean').",
        "  Columns not used: 'El'.",
        f"{tmp_path / 'stock.csv'}: 2 of 3 candidates left out:",
        "  1 with 'Fe' outside 0 to 80: row 3.",
        "  1 with 'T' outside 700 to 1200: row 4.",
        "  1 with a retired level of 'quench': row 4.",
    ]


def test_a_trace_of_a_component_extrapolates(tmp_path):
    rows = [row | {"Fe": 0, "Ni": row["Ni"] + row["Fe"]} for row in samples(6, seed=1)]
    lab = Lab(tmp_path, samples(12) + rows)
    sample = design_of(rows[0])
    write_csv("ideas.csv", [sample, sample | {"Fe": 0.1, "Ni": sample["Ni"] - 0.1}])
    lab.run("predict", "ideas.csv", "--out", "scored.csv")
    flags = [row["extrapolates"] for row in read_csv("scored.csv")]
    assert flags == ["no", "yes: less Fe than any sample that has some"]


def test_a_suspect_row_is_named_and_its_repeat_is_marked_and_answered(tmp_path):
    rows = samples(30)
    true = rows[7]
    rows[7] = true | {"YS": 10 * true["YS"]}
    lab = Lab(tmp_path, [rows[0] | {"T": 725, "YS": ""}, *rows])
    lab.suggest(1)
    assert "Row 10 is suspect: YS = " in lab.printed
    assert "--repeat 10" in lab.printed
    assert "no sample in row 99" in lab.run("suggest", "--repeat", 99, code=2)
    repeat, new = lab.suggest(2, "--repeat", 10)
    assert (design_of(repeat), repeat["repeat of"]) == (design_of(true), "row 10")
    assert (new["repeat of"], "--repeat" in lab.printed) == ("", False)
    assert lab.pending() == ["S1", "S2", "S3"]
    for again in (true, rows[7]):  # whatever it measures
        lab.rows[31:] = [again]
        lab.save()
        assert lab.pending() == ["S1", "S3"]


def test_a_pending_file_of_an_earlier_release_keeps_its_meaning(tmp_path):
    """Its fingerprint is of the row at 0.4, which was close before the suggestion was made."""
    save_percentages()
    text = 'format = 1\ntable = "t.xlsx"\n' + RANGE.format("CR", 0.2, 0.8, 0.01) + GOAL
    (tmp_path / "campaign.toml").write_text(text)
    old = {"id": "S1", "batch": 1, "made": "2026-12-01", "file": "b.xlsx", "written": True}
    old |= {"withdrawn": False, "design": {"CR": 0.41}, "close_before": ["d2ff72fc3e"]}
    ledger = tmp_path / "campaign.pending.json"
    ledger.write_text(json.dumps({"format": 1, "suggestions": [old]}))
    assert "pending from before: 1" in command("suggest", "campaign.toml", "--method", "random")
    assert json.loads(ledger.read_text())["suggestions"][0] == old


def test_a_name_that_the_terminal_cannot_show_stops_nothing(monkeypatch):
    write_csv("t.csv", [{"T": 40 + 20 * (i % 3), "σy": i} for i in range(6)])
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252"))
    with pytest.raises(SystemExit, match="0"):
        main(["campaign", "init", "t.csv", "--maximize", "σy"])
    assert rb"Goal: maximize \u03c3y" in sys.stdout.buffer.getvalue()
