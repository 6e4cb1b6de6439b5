"""Suggestions stay pending until answered, whatever happens to the command."""

import json
import os
import signal
import subprocess
import sys

import pytest
from campaigning import NAMES, Lab, design_of, properties, read_csv, samples

# Runs the command line, and dies at the given one of its steps that touch the disk for good.
KILLED = """
import os, signal, sys
from distopt.cli import main
import distopt.campaign.suggest

def run(step, args):
    left = [step]
    def fatal(call):
        def wrapped(*args, **kwargs):
            for after in (False, True):
                result = call(*args, **kwargs) if after else None
                left[0] -= 1
                if left[0] < 0:
                    os.kill(os.getpid(), signal.SIGKILL)
            return result
        return wrapped
    os.replace = fatal(os.replace)
    main(args)

for step, campaign in enumerate(sys.argv[1:]):
    if (child := os.fork()) == 0:
        sys.stdout = open(os.devnull, "w")
        run(step, ["campaign", "suggest", campaign])
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
"""


def made(row, **changes):
    design = design_of(row) | changes
    return design | properties(design)


def test_pending_suggestions_are_not_repeated(tmp_path):
    variables = '[[variables]]\ntype = "range"\nname = "T"\nlow = 700\nhigh = 900\nstep = 25\n'
    lab = Lab(tmp_path, variables=variables)
    first = lab.suggest(4)
    lab.run("withdraw", "s2")
    lab.add({"T": float(first[0]["T"]) + 1, "YS": 500})
    assert lab.pending() == ["S3", "S4"]
    second = lab.suggest(9)
    assert sorted(int(row["T"]) for row in first + second) == list(range(700, 901, 25))
    assert [row["suggestion"] for row in second] == ["S5", "S6", "S7", "S8", "S9"]


def test_a_row_answers_by_id_or_by_being_close_and_editing_it_corrects_that(tmp_path):
    lab = Lab(tmp_path)
    one, two, three, _ = lab.suggest()
    lab.add(made(one, T=float(one["T"]) + 40) | {"suggestion": "s1"})
    lab.add(made(two, Fe=float(two["Fe"]) + 0.7, T=float(two["T"]) - 3))
    lab.add(made(three, quench={"air": "water", "water": "air"}[three["quench"]]))
    assert lab.pending() == ["S3", "S4"]
    lab.rows = [lab.rows[0], made(three)]
    lab.save()
    assert lab.pending() == ["S2", "S4"]


def test_one_sample_answers_one_suggestion_and_an_older_sample_none(tmp_path):
    variables = '[[variables]]\ntype = "range"\nname = "T"\nlow = 0\nhigh = 1000\nstep = 1\n'
    variables += "[[constraints]]\nweights = { T = 1 }\nat_most = 3\n"
    lab = Lab(tmp_path, [{"T": 0, "YS": 1}], variables)
    ids = {int(row["T"]): row["suggestion"] for row in lab.suggest(3)}
    assert len(lab.pending()) == 3
    lab.add({"T": 2.1, "YS": 1}, {"T": 2.1, "YS": 2})
    assert set(lab.pending()) == {ids[1], ids[3]}


def test_a_filled_in_suggestions_file_serves_as_the_table(tmp_path):
    lab = Lab(tmp_path)
    rows = lab.suggest()
    lab.add(*(row | {"YS": 500} for row in rows[:3]), rows[3])
    assert lab.pending() == []
    assert "Pending: 1\n  S4 (row 5) (in the table, no result yet)" in lab.run("status")
    lab.ledger.unlink()
    later = lab.suggest()
    assert later[0]["suggestion"] == "S5"
    assert not [row for row in later if design_of(row) in map(design_of, rows)]


def test_withdrawing(tmp_path):
    lab = Lab(tmp_path)
    lab.suggest()
    assert "unknown pending suggestion 'S9'" in lab.run("withdraw", "S1", "S9", code=2)
    assert "--all" in lab.run("withdraw", code=2)
    assert len(lab.pending()) == 4
    assert "S1, S2, S3, S4" in lab.run("withdraw", "--all")
    assert lab.pending() == []


def test_suggestions_outlive_a_change_of_variables(tmp_path):
    lab = Lab(tmp_path)
    lab.suggest(1)
    lab.file.write_text(lab.file.read_text().replace('name = "T"', 'name = "El"'))
    assert len(lab.suggest(1)) == 1
    assert "S1 (made before the variables changed)" in lab.run("status")


def test_no_file_is_overwritten_unasked_and_the_table_never(tmp_path):
    lab, out = Lab(tmp_path, samples(2)), tmp_path / "next.csv"
    lab.run("suggest", "--out", out)
    before = out.read_bytes(), lab.table.read_bytes(), lab.ledger.read_bytes()
    assert "--overwrite" in lab.run("suggest", "--out", out, code=2)
    os.link(lab.table, tmp_path / "link.csv")
    for own in (lab.table, tmp_path / "link.csv"):
        assert "belongs to" in lab.run("suggest", "--out", own, "--overwrite", code=2)
    assert "no folder" in lab.run("suggest", "--out", tmp_path / "no" / "x.csv", code=2)
    assert ".csv or .xlsx" in lab.run("suggest", "--out", tmp_path / "x.pdf", code=2)
    assert (out.read_bytes(), lab.table.read_bytes(), lab.ledger.read_bytes()) == before
    lab.run("suggest", "--out", out, "--overwrite")
    assert read_csv(out)[0]["suggestion"] == "S5"
    assert len(lab.pending()) == 8


@pytest.mark.parametrize(
    ("text", "message"), [('{"format": 2}', "Upgrade distopt"), ('{"form', "is damaged")]
)
def test_an_unreadable_pending_file_is_refused_and_kept(text, message, tmp_path):
    lab = Lab(tmp_path)
    lab.ledger.write_text(text)
    assert message in lab.run("suggest", code=2)
    assert lab.ledger.read_text() == text


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and SIGKILL")
def test_a_kill_at_any_step_loses_nothing(tmp_path):
    unbroken, *labs = (Lab(tmp_path / str(step)) for step in range(7))
    for lab in (unbroken, *labs):
        lab.run("suggest")
    unbroken.run("suggest")
    unbroken.run("suggest")
    ran = subprocess.run(
        [sys.executable, "-c", KILLED, *(lab.file for lab in labs)], capture_output=True, text=True
    )
    assert ran.stdout.split() == [str(-signal.SIGKILL)] * 6, ran.stderr
    for lab in labs:
        while not (lab.folder / "lab-batch-3.csv").exists():
            lab.run("suggest")
        assert lab.stored() == unbroken.stored()
        for path in unbroken.folder.glob("lab-batch-*"):
            assert (lab.folder / path.name).read_bytes() == path.read_bytes()


def test_commands_at_once_share_out_different_designs(tmp_path):
    lab = Lab(tmp_path)
    start = [sys.executable, "-m", "distopt", "campaign", "suggest", lab.file, "-n", "50"]
    running = [subprocess.Popen(start, stdout=subprocess.DEVNULL) for _ in range(3)]
    assert [each.wait() for each in running] == [0, 0, 0]
    rows = [row for path in tmp_path.glob("lab-batch-*") for row in read_csv(path)]
    assert len({tuple(row[name] for name in NAMES) for row in rows}) == 150
    assert sorted(row["suggestion"] for row in rows) == sorted(lab.pending())
    assert json.loads(lab.ledger.read_text())["format"] == 1


def test_an_id_answers_only_a_design_like_its_own(tmp_path):
    ours = Lab(tmp_path / "ours")
    theirs = Lab(tmp_path / "theirs", head='method = "random"\nseed = 5')
    (own,), (other,) = ours.suggest(1), theirs.suggest(1)
    ours.add(made(other) | {"suggestion": "S1"})
    assert ours.pending() == ["S1"]
    ours.suggest(1)
    assert "S1 stays pending: its id is in row 2, but with another design" in ours.printed
    ours.add(made(own) | {"suggestion": "S2"})
    assert ours.pending() == ["S2"]


def test_closeness_follows_each_components_own_range(tmp_path):
    variables = '[[variables]]\ntype = "mixture"\ntotal = 100\nstep = 0.002\n'
    variables += "components = { Fe = [98, 99], Mn = [1, 2], Nb = [0.01, 0.05] }\n"
    lab = Lab(tmp_path, [{"Fe": 98.5, "Mn": 1.47, "Nb": 0.03, "YS": 1}], variables)
    steel = design_of(lab.suggest(1)[0], ["Fe", "Mn", "Nb"])
    for shift, pending in ((0.015, ["S1"]), (0.002, [])):
        lab.add(steel | {"Nb": steel["Nb"] + shift, "Fe": steel["Fe"] - shift, "YS": 2})
        assert lab.pending() == pending


def test_a_number_near_a_level_answers_it_and_another_level_does_not(tmp_path):
    choice = '[[variables]]\ntype = "choice"\nname = "T"\nlevels = [0, 920, 930]\n'
    lab = Lab(tmp_path, [{"T": 0, "YS": 1}, {"T": 930, "YS": 2}], variables=choice)
    assert lab.suggest(1)[0]["T"] == "920"
    lab.add({"suggestion": "S1", "T": 930, "YS": 3})
    assert lab.pending() == ["S1"]
    lab.add({"T": 922, "YS": 3})
    assert lab.pending() == []
