"""What a release stored still opens, and goes on. Each folder of `stored/` is that release's."""

import shutil
from contextlib import suppress
from pathlib import Path

import pyarrow.dataset
import pytest
from campaigning import command, read_csv
from processes import finish, start

from distopt import InputError, Study
from distopt.runtime import run
from distopt.store import Folder, StoreError, load
from distopt.store.writer import writing

STORED = Path(__file__).with_name("stored")
SIZES = {"0.1.0": (4, 40), "0.2.0": (9, 54), "0.3.0": (1, 6)}


@pytest.fixture(params=SIZES)
def release(request):
    return request.param


def copy(release, tmp_path):
    return shutil.copytree(STORED / release, tmp_path / "stored")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


def rows(results):
    return sorted(results.evaluations.to_pylist(), key=lambda r: (r["method"], r["evaluation"]))


def test_results_open_whole_and_their_job_finds_nothing_to_do(release, tmp_path):
    folder = copy(release, tmp_path)
    results, before = load(folder / "results"), contents(folder)
    assert (len(results.trials), len(results.evaluations)) == SIZES[release]
    summary = run(folder / "job.toml", folder / "results")
    assert (summary.trials, summary.ran) == (SIZES[release][0], 0)
    assert contents(folder) == before


def test_a_saved_study_goes_on():
    study = Study.load(STORED / "0.3.0/study.json")
    states = [each.state for each in study.experiments]
    assert states == ["done", "done", "failed", "withdrawn", "pending"]
    assert study.start(1)[0].id == 6
    assert (study.best.value, len(study.pending)) == (1.0, 2)


def test_a_saved_study_keeps_its_knowledge_and_rules():
    study = Study.load(STORED / "0.4.0/study.json")
    source, real, cheap, pending = study.experiments
    assert (source.source, cheap.sd, pending.design["flow"]) == ("old", {"value": 1}, 5)
    assert (study.best.ids, study.best.censored, study.spent) == ((real.id,), {"value": "<"}, 1.25)
    assert study.ask(1)[0]["humidity"] == 40


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_a_campaign_goes_on_from_its_pending_suggestions(release, tmp_path):
    folder = copy(release, tmp_path)
    command("suggest", folder / "campaign.toml", "-n", 1, "--out", folder / "next.csv")
    assert [row["suggestion"] for row in read_csv(folder / "next.csv")] == ["S3"]


def test_a_setting_taken_out_of_an_old_job_is_noticed(tmp_path):
    job = copy("0.2.0", tmp_path) / "job.toml"
    job.write_text(job.read_text().replace(", updates = 0", ""))
    with pytest.raises(InputError, match="updates was 0"):
        run(job, job.with_name("results"))


def test_a_lost_part_of_old_results_is_noticed(tmp_path):
    results = copy("0.2.0", tmp_path) / "results"
    next((results / "evaluations").iterdir()).unlink()
    with pytest.raises(StoreError, match="only 0 are stored"):
        load(results)


@pytest.mark.parametrize("writes", range(5))
def test_a_migration_may_be_cut_short_anywhere(tmp_path, writes):
    out = copy("0.2.0", tmp_path) / "interrupted"
    before, folder, left = rows(load(out)), Folder(out), iter(range(writes))

    def write(name, data):
        if next(left, None) is None:
            raise KeyboardInterrupt
        Folder.write(folder, name, data)

    folder.write = write
    with suppress(KeyboardInterrupt), writing(folder) as store:
        store.upgrade()
    assert rows(load(out)) == before
    with writing(Folder(out)) as store:
        store.upgrade()
    assert (rows(load(out)), len(before)) == (before, 13)
    assert (load(out).manifest.format_version, (out / "early.parquet").exists()) == (2, False)


def test_interrupted_trials_go_on_and_pay_for_nothing_twice(tmp_path):
    folder, calls = copy("0.2.0", tmp_path), tmp_path / "calls"
    out = folder / "interrupted"
    before = rows(load(out))
    words = ("run", folder / "interrupted.toml", "--out", out, "--no-dashboard", "--cpus", 1)
    finish(start(*words, CALLS=str(calls)))
    after = pyarrow.dataset.dataset(out / "evaluations").to_table().to_pylist()
    by_number = {(row["method"], row["evaluation"]): row for row in after}
    assert sorted(by_number) == [(m, n) for m in ("auto", "random") for n in range(1, 13)]
    for old in before:
        assert by_number[old["method"], old["evaluation"]] | {"best": 0} == old | {"best": 0}
    assert len(calls.read_text().split()) == len(after) - len(before) == 11
    assert sum(row["started"] is not None for row in after) == 11
    diverged = {row["method"]: row["diverged"] for row in load(out).trials.to_pylist()}
    assert diverged["random"] is False
