"""`start_from`: what a job takes from earlier results and from tables."""

import shutil
from pathlib import Path

import pytest
from campaigning import read_csv

from distopt import InputError
from distopt.cli import main
from distopt.job import Job, Plan
from distopt.job.admission import admit
from distopt.store import Folder, load
from distopt.store.writer import writing

JOB = """budget = 4
[[problems]]
name = "again"
command = ["true"]
start_from = {sources}
variables = [
    {{ type = "choice", name = "gas", levels = ["Ar", "He"] }},
    {{ type = "range", name = "t", low = 0, high = 500, step = 1 }},
    {{ type = "choice", name = "passes", levels = [1, 2, 4] }},
]
"""


@pytest.fixture
def plan(tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "stored/0.2.0/interrupted", tmp_path / "december")

    def plan(*sources, more="", **options):
        (tmp_path / "job.toml").write_text(JOB.format(sources=list(sources)) + more)
        return Plan(Job.read(tmp_path / "job.toml"), **options)

    return plan


def results(plan):
    [case] = plan.cases.values()
    return [(each.design, each.outcomes) for _, each in case.earlier]


def test_a_folder_and_its_export_give_the_same_results_once(plan, tmp_path):
    with pytest.raises(SystemExit, match="0"):
        main(["export", str(tmp_path / "december"), "--out", str(tmp_path / "december.csv")])
    rows = read_csv(tmp_path / "december.csv")
    expected = [
        ({"gas": row["gas"], "t": float(row["t"]), "passes": float(row["passes"])}, outcomes)
        for row in rows
        for outcomes in [{"value": float(row["value"])} if row["value"] else {}]
    ]
    assert len(expected) == 13 > sum(bool(outcomes) for _, outcomes in expected)
    for sources in (["december"], ["december.csv"], ["december", "december.csv"]):
        found = results(plan(*sources))
        assert len(found) == 13
        assert all(each in expected for each in found)
    [case] = plan("december").cases.values()
    assert case.user_space.variables[0].retired == ("N2",)
    assert {"december/manifest.json", "december/early.parquet"} < plan("december").files.keys()


def test_a_table_gives_replicates_failures_and_a_count_of_the_rest(plan, tmp_path):
    lines = ["T;Gas;passes;wear", "10;Ar;1;2,5", "10;Ar;1;2,5", "20;He;2;failed", "30;He;4;"]
    (tmp_path / "measured.csv").write_text("\n".join(lines))
    found = plan("measured.csv")
    assert [outcomes for _, outcomes in results(found)] == [{"value": 2.5}] * 2 + [{}]
    assert "starts from 3 results in measured.csv, leaving out 1 row" in found.notes[-1]


def test_they_are_stored_passed_on_and_watched(plan, tmp_path):
    (tmp_path / "measured.csv").write_text("t,gas,passes,wear\n10,Ar,1,2\n")
    with writing(Folder(tmp_path / "out")) as store:
        [key] = admit(plan("measured.csv"), store)
        store.add_evaluations(
            [{**key._asdict(), "evaluation": 1, "x": [1, 5, 2], "value": 1.0, "status": "ok"}]
        )
        store.flush()
    assert load(tmp_path / "out").earlier["source"].to_pylist() == ["measured.csv"]
    assert results(plan("out", more='goals = [{ name = "wear", direction = "minimize" }]')) == [
        ({"gas": "Ar", "t": 10, "passes": 1}, {"wear": 2}),
        ({"gas": "He", "t": 5, "passes": 4}, {"wear": 1}),
    ]
    with pytest.raises(InputError, match="where the results go"):
        plan("out").check_output(tmp_path / "out")
    (tmp_path / "measured.csv").write_text("t,gas,passes,wear\n10,Ar,1,3\n")
    with (
        writing(Folder(tmp_path / "out")) as store,
        pytest.raises(InputError, match="from changed"),
    ):
        admit(plan("measured.csv"), store)


def test_what_does_not_fit_is_refused_with_the_remedy(plan, tmp_path):
    goals = 'goals = [{ name = "a", direction = "minimize" }, { name = "b", at_most = 1 }]'
    with pytest.raises(InputError, match="start_from: december has no result for 'a', 'b'"):
        plan("december", more=goals)
    (tmp_path / "two.csv").write_text("t,gas,passes,wear,cost\n10,Ar,1,2,3\n")
    with pytest.raises(InputError, match="Name the result in the job"):
        plan("two.csv")
    shutil.copytree(Path(__file__).parents[1] / "stored/0.2.0/results", tmp_path / "other")
    with pytest.raises(InputError, match=r"no problem with just these variables.*x1, x2"):
        plan("other")
    assert results(plan("/on/the/head", elsewhere=True)) == []
