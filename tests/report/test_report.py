import csv
import io
import math
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from matplotlib.figure import Figure
from PIL import Image
from reporting import MARKUP, in_chromium, run, words_of
from rich.console import Console
from scipy import stats

import distopt
from benchmarks.synthetic_sweep import add_trial, method, problem, write_sweep
from distopt.errors import InputError
from distopt.report import compare, load_cases
from distopt.report.summary import Summary
from distopt.report.terminal import print_summary
from distopt.store import Column, Folder, Manifest, TrialKey
from distopt.store.writer import writing

NAN = math.nan


def store(folder, trials, methods=None, record=None):
    """Write {(label, seed): values, or the arguments of add_trial} as a results folder."""
    record = record or problem()
    methods = methods or [method(label, 3) for label in dict.fromkeys(k[0] for k in trials)]
    with writing(Folder(folder)) as writer:
        writer.save_manifest(Manifest(problems=[record], methods=methods))
        for (label, seed), trial in trials.items():
            given = trial if isinstance(trial, dict) else {"values": trial}
            add_trial(writer, TrialKey(record.name, record.dim, label, seed), **given)
        writer.flush()
    return folder


def finals(**by_label):
    return {(k, seed): [50, v, 60] for k, each in by_label.items() for seed, v in enumerate(each)}


def summary_of(*folders, at=None):
    (case,) = load_cases(*folders)
    return Summary(case, at)


def printed(*folders):
    console = Console(file=io.StringIO(), width=200)
    print_summary(load_cases(*folders), console)
    return console.file.getvalue()


@pytest.fixture(scope="module")
def reported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    methods = [method("random"), method("dqn"), method(MARKUP, name="dqn", batch=4)]
    problems = [problem("../<b>bowl", dim) for dim in (2, 5)]
    write_sweep(folder, problems, {"random": 0, "dqn": 4, MARKUP: 1}, methods, range(8))
    run("report", folder)
    return folder


def test_stored_p_values_are_scipys_on_the_stored_evaluations(reported):
    raw = distopt.load_results(reported, pandas=True)
    best = raw.groupby(["dim", "method", "seed"])["value"].min()
    rows = pq.read_table(reported / "comparisons.parquet").to_pylist()
    assert len(rows) == 6
    for row in rows:
        a, b = best[row["dim"], row["method_a"]], best[row["dim"], row["method_b"]]
        assert (row["n"], row["evaluation"]) == (8, 20)
        assert row["mean_difference"] == pytest.approx((a - b).mean())
        assert row["p_t"] == stats.ttest_rel(a, b).pvalue
        assert row["p_wilcoxon"] == pytest.approx(stats.wilcoxon(a, b).pvalue)
    first = min(rows[:3], key=lambda row: row["p_t"])
    assert first["p_t_holm"] == pytest.approx(3 * first["p_t"])


def test_every_figure_is_written_as_png_and_svg_with_labels_as_text(reported):
    kinds = ["curves", "dimension", "target", "ei", "spread", "batch", "cost"]
    names = {f"{kind}-b-bowl.{ending}" for kind in kinds for ending in ("png", "svg")}
    assert {path.name for path in (reported / "figures").iterdir()} == names
    for kind in kinds:
        with Image.open(reported / "figures" / f"{kind}-b-bowl.png") as image:
            assert image.width > 1300
        drawing = ElementTree.parse(reported / "figures" / f"{kind}-b-bowl.svg").getroot()
        text = "".join(drawing.itertext())
        assert "../<b>bowl" in text
        assert "mathdefault" not in text
        assert kind == "batch" or "_<script>" in text


def test_chromium_shows_every_figure_and_runs_no_label(reported, tmp_path):
    assert in_chromium(reported / "report.html", tmp_path) == "7,7,1,distopt report,true,true,true"


def test_the_terminal_shows_labels_as_text(reported):
    text = printed(reported)
    assert "[/b]" in text
    assert "\x1b" not in text


@pytest.mark.parametrize(("direction", "sign"), [("minimize", 1), ("maximize", -1)])
def test_the_winner_follows_the_direction(tmp_path, direction, sign):
    trials = finals(a=[9, 8, 9.5, 9, 8], b=[1, 2, 1, 3, 1])
    trials = {key: sign * np.array(values) for key, values in trials.items()}
    summary = summary_of(store(tmp_path, trials, record=problem(direction=direction)))
    assert summary.verdict == "After 3 evaluations, b beats a."
    assert [row[0] for row in summary.standings().rows] == ["b", "a"]
    assert summary.comparisons[0].result.mean_difference == pytest.approx(sign * 7.1)
    assert summary.case.methods["b"].evaluations_to(sign * 2) == {
        0: 2, 1: 2, 2: 2, 3: math.inf, 4: 2,
    }  # fmt: skip


def test_a_lead_that_holms_correction_removes_is_not_a_win(tmp_path):
    trials = finals(a=[5, 6, 7, 8], b=[4, 4, 4, 4], c=[9, 1, 12, 2])
    summary = summary_of(store(tmp_path, trials))
    pair = summary.comparisons[0]
    assert pair.result.p_t < 0.05 < pair.p_t_holm
    assert summary.verdict == "After 3 evaluations, b is ahead of a and c, but not significantly."


def test_unequal_budgets_are_compared_at_the_smaller(tmp_path):
    falling = np.array([9.0, 8, 7, 0, 0, 0])
    trials = {("short", s): [9, 5, 4 + s / 10] for s in range(5)}
    trials |= {("long", s): falling + s / 7 for s in range(5)}
    trials |= {("flat", s): np.full(6, 6 + s / 9) for s in range(5)}
    folder = store(tmp_path, trials, [method("short", 3), method("long", 6), method("flat", 6)])
    (case,) = load_cases(folder)
    assert [(c.evaluation, c.winner) for c in compare(case)] == [
        (3, "short"), (3, "short"), (6, "long"),
    ]  # fmt: skip
    assert [(c.evaluation, c.winner) for c in compare(case, at=1)][2] == (1, "flat")
    assert case.methods["short"].best_at(4) == {}


def test_a_trial_that_met_its_target_counts_and_a_broken_one_is_unpaired(tmp_path):
    trials = finals(a=[5, 6, 7, 8, 9]) | {
        ("b", 0): [0.0],
        ("b", 1): [3, NAN, 2],
        ("b", 2): {"values": [1], "status": "failed", "error": "Traceback\nOSError: furnace cold"},
        ("b", 3): {"values": [1, 1], "status": None},
    }
    summary = summary_of(store(tmp_path, trials, record=problem(target=0.0)))
    result = summary.comparisons[0].result
    assert (result.n, result.only_a, result.mean_difference) == (2, (2, 3, 4), 4.5)
    assert summary.case.methods["b"].curves().tolist() == [[0, 0, 0], [3, 3, 2]]
    text = printed(tmp_path)
    assert "b: seed 2 failed: OSError: furnace cold" in text
    assert "b: seed 3 still running" in text
    assert "Left unpaired: seeds 2–4, where b has no result." in text


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("trials", "statement"),
    [
        (finals(a=[1, 2], b=[1, 2]), "Identical results in every seed."),
        (finals(a=[1], b=[2]), "Only one seed, so no test. a is ahead in it."),
        (finals(a=[1, 2], b=[2, 3]), "No significant difference. Every seed differs by 1"),
        (finals(a=[1]) | {("b", 0): [NAN] * 3}, "No seed has a result for both"),
        ({("a", 0): {"values": [], "status": "failed"}}, "nothing to compare"),
        ({(k, 0): {"values": [NAN, 2], "status": None} for k in "ab"}, "still running"),
        ({}, "No trial has stored a result yet."),
    ],
)
def test_thin_results_give_a_plain_statement(tmp_path, capsys, trials, statement):
    run("report", store(tmp_path, trials, [method(k, 3, initial=1, name="random") for k in "ab"]))
    words = words_of(tmp_path / "report.html")
    assert statement in words
    assert not re.search(r"\b(nan|NaN|None|inf)\b", words + capsys.readouterr().out)
    for row in pq.read_table(tmp_path / "comparisons.parquet").to_pylist():
        assert not any(isinstance(cell, float) and math.isnan(cell) for cell in row.values())
        assert row["winner"] is None


def test_folders_pool_seeds_and_count_a_repeated_one_once(tmp_path):
    broken = {("a", 1): {"values": [0], "status": "failed"}}
    first = store(tmp_path / "first", finals(a=[1]) | broken)
    second = store(tmp_path / "second", finals(a=[1, 2, 3], b=[4, 4, 4]))
    summary = summary_of(first, second)
    assert summary.case.methods["a"].best_at() == {0: 1, 1: 2, 2: 3}
    assert summary.comparisons[0].result.n == 3
    assert "repeats 2 of the seeds" in next(summary.notes())
    assert distopt.load_results(first, second)["folder"].unique().to_pylist() == [
        str(first), str(second),
    ]  # fmt: skip


def test_folders_with_other_settings_under_one_name_are_kept_apart(tmp_path):
    first = store(tmp_path / "first", finals(a=[1, 2]))
    tuned = [method("a", 3, settings={"updates": 0})]
    second = store(tmp_path / "second", finals(a=[3, 5]), tuned)
    more = store(tmp_path / "more", {("a", 2): [7, 7, 7]}, tuned)
    other = store(tmp_path / "other", finals(a=[3, 4]), record=problem(sources={"f.py": "1"}))
    same, unlike = load_cases(first, second, more, other)
    assert {label: runs.best_at() for label, runs in same.methods.items()} == {
        "a": {0: 1, 1: 2},
        "a [second]": {0: 3, 1: 5, 2: 7},
    }
    assert unlike.problem.name == "bowl [other]"


@pytest.fixture
def furnace(tmp_path):
    variables = [Column(name="value", low=0, high=9), Column(name="gas", levels=["Ar", "=1+1"])]
    trials = {
        ("a", 1): [7, 7, 7],
        ("a", 0): {"values": [NAN, 0.1, 2], "x": np.array([[1, 0], [0.3, 1], [3, 0]])},
    }
    return store(tmp_path / "results", trials, record=problem("furnace", variables=variables))


def test_the_best_design_is_given_by_name(furnace):
    assert dict(summary_of(furnace).best_designs().rows) == {
        "Value": "0.1", "Seed": "0", "Evaluation": "2", "value": "0.3", "gas": "=1+1",
    }  # fmt: skip


def test_export_has_a_column_a_variable(furnace, tmp_path, capsys):
    out = tmp_path / "out.csv"
    run("export", furnace, store(tmp_path / "bowl", finals(b=[1])), "--out", out)
    header, *rows = csv.reader(out.read_text().splitlines())
    assert ",".join(header[4:]) == (
        "evaluation,status,value,best,value (variable),gas,x0,x1,error,started,finished,node,files"
    )
    assert rows[0] == ["furnace", "2", "a", "0", "1", "failed", "", "", "1.0", "Ar", *[""] * 7]
    assert rows[1][4:10] == ["2", "ok", "0.1", "0.1", "0.3", "'=1+1"]
    assert len(rows) == 9
    run("export", furnace, "--out", out, code=2)
    run("export", furnace, "--out", out, "--overwrite", "--problem", "furnce", code=2)
    assert "Did you mean 'furnace'" in capsys.readouterr().err
    assert len(out.read_text().splitlines()) == 10


def test_figures_and_tables_of_several_seeds_need_several(tmp_path):
    run("report", store(tmp_path, finals(a=[1], b=[2])))
    assert {path.name for path in (tmp_path / "figures").glob("*.svg")} == {"curves-bowl.svg"}
    assert not re.search("interval|Holm|Seeds", words_of(tmp_path / "report.html"))


def test_seeds_of_a_built_in_problem_are_not_replicates(tmp_path):
    x = np.full((1, 2), 0.5)
    trials = {("a", seed): {"values": [value], "x": x} for seed, value in enumerate([9, 1])}
    assert "Evaluation 1 (seed 1): value = 1\n" in printed(store(tmp_path, trials))


@pytest.mark.parametrize(
    "name",
    ["report.html", "comparisons.parquet", "figures/curves-bowl.png", "figures/curves-bowl.svg"],
)
def test_the_users_own_file_is_not_replaced(tmp_path, capsys, name):
    folder, mine = store(tmp_path / "results", finals(a=[1])), tmp_path / "out" / name
    mine.parent.mkdir(parents=True)
    mine.write_text("<title>distopt report</title>, drawn with Matplotlib")
    run("report", folder, "--out", tmp_path / "out", code=2)
    assert f"{name} exists" in capsys.readouterr().err
    assert [path for path in (tmp_path / "out").rglob("*") if path.is_file()] == [mine]
    assert mine.read_text().endswith("Matplotlib")


def test_an_earlier_report_is_replaced_with_its_figures(tmp_path):
    folder, figures = store(tmp_path, finals(a=[1])), tmp_path / "figures"
    # What 0.2.0 wrote names no maker.
    (tmp_path / "report.html").write_text(
        """<meta content="style-src 'unsafe-inline'">\n<title>distopt report</title>"""
        + "".join(f'<span class="file">figures/{k}-bowl.svg</span>' for k in ("curves", "cost"))
    )
    figures.mkdir()
    for name in ("curves-bowl.png", "curves-bowl.svg", "cost-bowl.svg", "mine.svg"):
        Figure((1, 1)).savefig(figures / name)
    run("report", folder)
    assert {p.name for p in figures.iterdir()} == {"curves-bowl.png", "curves-bowl.svg", "mine.svg"}
    (tmp_path / "report.html").unlink()
    run("report", folder)
    Figure((1, 1)).savefig(figures / "curves-bowl.png")
    run("report", folder, code=2)
    run("report", folder, "--overwrite")


def test_results_load_in_one_call_and_in_order(furnace):
    table = distopt.load_results(furnace)
    assert isinstance(table, pa.Table)
    assert table["value"].to_pylist() == [None, 0.1, 2, 7, 7, 7]
    assert distopt.load_results(furnace, table="trials", pandas=True)["seed"].tolist() == [0, 1]
    with pytest.raises(InputError, match="holds no results"):
        distopt.load_results(furnace / "evaluations")


def test_statistics_load_neither_matplotlib_nor_torch_nor_ray():
    code = (
        "import sys, distopt.report.terminal; "
        "sys.exit(bool({'matplotlib', 'torch', 'ray'} & set(sys.modules)))"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_manuals_examples_run(tmp_path, monkeypatch, capsys):
    page = (Path(__file__).parents[2] / "docs" / "report.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    paces = {"dqn": 5, "bo-logei": 0}
    methods = [method(label, 60) for label in paces]
    write_sweep(Path("results/quickstart"), [problem("hea", 10)], paces, methods, range(3))
    for code in re.findall("```python(.*?)```", page, flags=re.S):
        exec(code, {})
    assert "dqn is better" in capsys.readouterr().out
    run(*re.search("^distopt (export results/quickstart.*)", page, flags=re.M)[1].split())
    assert len(Path("alloys.csv").read_text().splitlines()) == 1 + 2 * 3 * 60
