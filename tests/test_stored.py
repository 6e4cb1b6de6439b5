"""What a release stored still opens. Each folder of `stored/` was written by that release."""

import shutil
from pathlib import Path

import pytest
from campaigning import command, read_csv

from distopt.runtime import run
from distopt.store import load

RELEASES = sorted(Path(__file__).with_name("stored").iterdir())


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def folder(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "stored")


def test_results_open_whole_and_their_job_finds_nothing_to_do(folder):
    results = load(folder / "results")
    assert [len(each) for each in (results.trials, results.evaluations)] == [4, 40]
    summary = run(folder / "job.toml", folder / "results")
    assert (summary.trials, summary.ran) == (4, 0)


def test_a_campaign_goes_on_from_its_pending_suggestions(folder):
    command("suggest", folder / "campaign.toml", "-n", 1, "--out", folder / "next.csv")
    assert [row["suggestion"] for row in read_csv(folder / "next.csv")] == ["S3"]
