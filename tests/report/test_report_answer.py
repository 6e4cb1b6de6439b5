"""`distopt best`, and what the report and the export make of a user's own problem."""

import csv
import json
import re
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reporting import HEAT, MARKUP, at, in_chromium, job, run, words_of

from distopt.evaluation import UserObjective
from distopt.goals import Goal, Goals
from distopt.report import load_cases
from distopt.report.analysis import Analysis
from distopt.report.answer import Experiments
from distopt.report.effects import moved
from distopt.report.summary import Summary
from distopt.report.terminal import print_summary
from distopt.report.timeline import timelines
from distopt.space import Mixture, Range, Space

STIFF, LIGHT = Goal("modulus", "maximize"), Goal("density", at_most=8)
STORED = Path(__file__).parents[1] / "stored"


@pytest.fixture
def best(capsys):
    def printed(*args):
        run("best", *args)
        return capsys.readouterr().out

    return printed


def summary_of(*folders):
    (case,) = load_cases(*folders)
    return Summary(case)


def test_the_best_meets_the_limits_and_comes_with_its_outputs_and_files(tmp_path, best):
    runs = [at(1, modulus=300, density=9), at(2, modulus=200, density=7, steps=41), at(3)]
    runs[1]["files"], runs[2]["error"] = "files/2", "ended with exit code 3: no licence"
    printed = best(job(tmp_path, runs, [STIFF, LIGHT]))
    assert (
        "Best so far:\n  Evaluation 2: modulus = 200, density = 7\n    T = 2\n"
        f"    Also: steps = 41\n    Files: {tmp_path}/files/2\n"
        "  Evaluation 1: modulus = 300, density = 9 (does not meet the limits)\n"
    ) in printed
    assert "1 failed like this: ended with exit code 3 | no licence" in printed
    assert "Evaluation 1" not in best(tmp_path, "-n", 1)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("runs", "words"),
    [
        ([at(1, modulus=1, density=9), at(2, modulus=0, density=8.5)], "No design meets every"),
        ([at(1, modulus=1)], "not known to meet the limits"),
        ([at(1), at(2)], "No design has a result yet"),
        ([at(1, density=7)], "No best design yet"),
    ],
)
def test_no_answer_is_said_plainly(tmp_path, best, runs, words):
    assert words in best(job(tmp_path, runs, [STIFF, LIGHT]))
    run("report", tmp_path)
    page = words_of(tmp_path / "report.html")
    assert words in page
    assert not re.search(r"Best so far|\b(nan|None|inf)\b", page)


def test_replicates_are_averaged_across_seeds_and_methods(tmp_path, best):
    lucky = {("a", 0): 110, ("a", 1): 60, ("b", 0): 62, ("b", 1): 58}
    trials = {key: [at(1, modulus=value), at(2, modulus=100)] for key, value in lucky.items()}
    first, second = re.findall(r"  (Mean of .*)", best(job(tmp_path, trials, [STIFF])))
    assert first.startswith("Mean of evaluations 2 (a, seed 0), 2 (a, seed 1), 2 (b, seed 0)")
    assert first.endswith("modulus = 100")
    assert second.endswith("modulus = 72.5")


def test_an_earlier_result_may_be_best_but_not_at_a_retired_level(tmp_path, best):
    gas = {"type": "choice", "name": "gas", "levels": ["Ar", "N2"]}
    earlier = [
        {"source": "old.csv", "design": json.dumps({"gas": level}), "outcomes": {"modulus": value}}
        for level, value in [("He", 9), ("N2", 5)]
    ]
    runs = [{"design": {"gas": "Ar"}, "outputs": {"modulus": 3}}]
    printed = best(job(tmp_path, runs, [STIFF], [gas], earlier))
    assert "Best so far:\n  Earlier result (old.csv): modulus = 5\n    gas = N2" in printed
    assert "He" not in printed.partition("Best so far")[2]


def test_the_front_runs_from_one_end_to_the_other(tmp_path, best):
    runs = [at(t, modulus=t, cost=t * t) for t in (3, 1, 5, 2, 4)] + [at(6, modulus=0, cost=2)]
    job(tmp_path, runs, [STIFF, Goal("cost", "minimize")])
    assert re.findall(r"T = (\d)", best(tmp_path)) == list("54321")
    printed = best(tmp_path, "--top", 3)
    assert "Pareto front, 5 designs; 3 from end to end:" in printed
    assert re.findall(r"T = (\d)", printed) == list("531")


def test_close_leaders_and_fine_designs_keep_their_digits(tmp_path, best):
    gap = {"type": "range", "name": "T", "low": 1000, "high": 1001}
    runs = [at(1000.00015, value=-3051.204121), at(1000.0002, value=-3051.204339)]
    printed = best(job(tmp_path, runs, variables=[gap]))
    assert re.search(
        r"-3051.2043\d*\n    T = 1000.0002\n.*-3051.2041\d*\n    T = 1000.00015", printed
    )


def test_results_behind_a_gap_show_at_once_but_are_not_compared_early(tmp_path, best):
    runs = [at(1, value=5), at(3, value=1) | {"evaluation": 3}]
    job(tmp_path, runs, budget=9, ending=None)
    assert re.search("still running.*Best so far:\n  Evaluation 3: value = 1", best(tmp_path), re.S)
    run("export", tmp_path, "--out", tmp_path / "all.csv")
    rows = csv.DictReader((tmp_path / "all.csv").read_text().splitlines())
    assert [(row["evaluation"], row["best"]) for row in rows] == [("1", "5.0"), ("3", "1.0")]
    assert summary_of(tmp_path).case.methods["auto"].best_at(2) == {}


def test_a_repeated_seed_with_other_designs_still_counts_for_the_answer(tmp_path, best):
    first = job(tmp_path / "first", [at(1, value=5), at(2, value=4)], parallel=2)
    second = job(tmp_path / "second", [at(1, value=5), at(3, value=1)], parallel=8)
    assert f"Evaluation 2 (in {second}): value = 1" in best(first, second)
    assert "2 evaluations." in best(first, first)


@pytest.mark.parametrize("folder", ["0.1.0/results", "0.2.0/results", "0.2.0/interrupted"])
def test_folders_of_past_releases_have_a_best_design(best, folder):
    (case, *_) = load_cases(STORED / folder)
    value = case.problem.sign * min(np.nanmin(case.problem.sign * t.value) for t in case.trials)
    found = re.search(r"Best so far:\n.*: value = (\S+)", best(STORED / folder))
    assert float(found[1]) == pytest.approx(value, rel=1e-5)


def test_one_trial_ends_with_its_best_design_and_no_statistics(tmp_path, capsys):
    print_summary(load_cases(job(tmp_path, [at(7, value=2)])))
    assert capsys.readouterr().out.strip().splitlines() == [
        "alloy",
        "1 evaluation. Goals: minimize value.",
        "Best so far:",
        "  Evaluation 1: value = 2",
        "    T = 7",
    ]


def test_a_suspect_that_leads_is_marked_and_a_repeat_offered(tmp_path, best):
    runs = [at(t, modulus=(100 + t) * (10 if t == 30 else 1)) for t in range(0, 90, 3)]
    printed = best(job(tmp_path, [at(99), *runs], [STIFF]))
    assert "Best so far:\n  Evaluation 12: modulus = 1300 (suspect)" in printed
    assert printed.count("suspect:") == 1
    assert "If true, it is the best: check it, or repeat it" in printed
    assert summary_of(tmp_path).analysis.through.startswith("Evaluation 31,")


def test_failures_are_grouped_by_reason_and_placed(tmp_path):
    def failed(heat, error):
        return at(heat) | {"error": error}

    log = (
        "ended with exit code {}: step 1\nE = -3.2e-0{}\nno convergence in /tmp/r{}x after {} steps"
    )
    runs = [at(t, value=t) for t in range(60)]
    runs += [failed(t, log.format(1, t % 7, t, 3 * t)) for t in range(90, 98)]
    runs += [failed(t, "took longer than 60 s") for t in (4, 31, 44, 70)]
    runs += [failed(99, log.format(137, 1, 1, 1))]
    found = summary_of(job(tmp_path, runs)).failures
    assert [len(each.members) for each in found] == [8, 4, 1]
    assert found[0].evaluations == "61, 62, 63, 64 and 4 more"
    assert found[0].reason.endswith("no convergence in /tmp/r90x after 270 steps")
    assert [each.region for each in found] == [
        "T from 90 to 97, as do none of the 60 that succeeded", "", "",
    ]  # fmt: skip


def test_an_objectives_own_errors_are_told_apart_by_their_cause(tmp_path):
    (tmp_path / "sim.py").write_text(
        "import json, sys\n"
        "def raises(design):\n"
        "    print('stage', 'abc'[design['T']]); raise ValueError(f'melted at {design[\"T\"]}')\n"
        "if __name__ == '__main__':\n"
        "    print('MPI_ABORT', file=sys.stderr); print(sys.argv[1]); sys.exit(1)\n"
    )
    objectives = [UserObjective("sim.py:raises", files=["sim.py"])] * 2 + [
        UserObjective(command=[sys.executable, "sim.py", words], files=["sim.py"])
        for words in ("no SCF", "no disk")
    ]
    objectives.append(UserObjective(command=[sys.executable, "sim.py"]))
    runs = [
        at(k) | {"error": each.evaluate({"T": k}, tmp_path, k, "").error}
        for k, each in enumerate(objectives)
    ]
    *reasons, unshipped = (each.reason for each in summary_of(job(tmp_path / "out", runs)).failures)
    assert unshipped.endswith("Add it to `files`.]")
    assert reasons == [
        "ValueError: melted at 0 (sim.py, line 3)",
        "ended with exit code 1 | MPI_ABORT | no SCF",
        "ended with exit code 1 | MPI_ABORT | no disk",
    ]


def timeline(folder, spans, **settings):
    runs = [at(k, value=k) | {"seconds": span} for k, span in enumerate(spans)]
    (line,) = timelines(summary_of(job(folder, runs, **settings)).case)
    return line


def test_slots_that_were_asked_for_and_never_filled_are_idle(tmp_path):
    spans = [(0, 10), (0, 2), (10, 20), (10, 14)]
    line = timeline(tmp_path / "batch", spans, batch=2)
    assert (line.lanes.tolist(), line.busy(), line.busy(to_the_end=False)) == (
        [0, 1, 0, 1], 26 / 40, 12 / 20,
    )  # fmt: skip
    assert timeline(tmp_path / "many", spans, parallel=4).busy() == 26 / 80
    assert timeline(tmp_path / "auto", spans, parallel="auto").busy() == 26 / 40


def test_the_night_between_two_runs_is_not_idle_time(tmp_path):
    line = timeline(tmp_path, [(0, 10), (40_000, 40_010), (40_000, 40_010)], parallel=2)
    assert (line.slots, line.busy(), line.finish.max()) == ([1, 2], 1, 20)


def test_the_export_has_every_goal_and_output(tmp_path):
    runs = [
        at(1, error=0.5, modulus=200, status="=ok", T=3, cell=[1, 2], odd=float("nan")),
        at(2) | {"error": "no licence", "node": "n1", "files": "files/2", "seconds": (0, 1.5)},
    ]
    job(tmp_path, runs, [Goal("error", at_most=1), STIFF])
    for name in ("all.csv", "all.xlsx"):
        run("export", tmp_path, "--out", tmp_path / name)
    header, *rows = (row[4:] for row in csv.reader((tmp_path / "all.csv").read_text().splitlines()))
    times = "2027-01-01T00:00:00.000000Z", "2027-01-01T00:00:01.500000Z"
    assert dict(zip(header, zip(*rows, strict=True), strict=True)) == {
        "evaluation": ("1", "2"),
        "status": ("ok", "failed"),
        "value": ("200.0", ""),
        "best": ("200.0", "200.0"),
        "T": ("1", "2"),
        "error": ("", "no licence"),
        "error (goal)": ("0.5", ""),
        "modulus": ("200.0", ""),
        "started": ("", times[0]),
        "finished": ("", times[1]),
        "node": ("", "n1"),
        "files": ("", f"{tmp_path}/files/2"),
        "status (output)": ("'=ok", ""),
        "T (output)": ("3", ""),
        "cell": ("[1, 2]", ""),
        "odd": ("", ""),
    }
    sheet = openpyxl.load_workbook(tmp_path / "all.xlsx").active
    assert [cell.value for cell in sheet[1]][4:] == header


@pytest.fixture(scope="module")
def alloy(tmp_path_factory):
    """Cobalt stiffens most, heat has a peak, one quench helps, and the rate does nothing."""
    variables = [
        {"type": "mixture", "components": dict.fromkeys(["Fe", "Co", "Ni"], (0, 1)), "step": 0.01},
        HEAT,
        {"type": "range", "name": "rate", "low": 0.001, "high": 10, "log": True},
        {"type": "choice", "name": "quench", "levels": ["air", MARKUP, "oil"]},
    ]
    space = Space([Mixture(variables[0]["components"], 0.01), Range("T", 0, 100, 1)])
    rng, runs = np.random.default_rng(0), []
    for k, d in enumerate(space.decode(space.values(space.sample(rng, 40)))):
        d |= {"rate": 10 ** rng.uniform(-3, 1), "quench": MARKUP if k % 2 else "air"}
        modulus = 200 + 100 * d["Co"] - (d["T"] - 60) ** 2 / 100 + 10 * (k % 2)
        outputs = {"modulus": modulus, "density": 7.5 + d["Ni"], MARKUP: MARKUP} if k else {}
        runs.append({"design": d, "outputs": outputs, "seconds": (k, k + 1), "error": MARKUP})
    folder = job(tmp_path_factory.mktemp("alloy"), runs, [STIFF, LIGHT], variables)
    run("report", folder)
    return folder


def test_the_model_finds_what_matters_and_each_effect(alloy):
    analysis = summary_of(alloy).analysis
    modulus, density = analysis.influences
    assert [next(iter(each.importance)) for each in (modulus, density)] == ["Co", "Ni"]
    assert modulus.importance["rate"] < 0.01
    effects = {each.sweep.name: each for each in modulus.effects}
    heat, cobalt, quench = effects["T"], effects["Co"], effects["quench"]
    assert heat.sweep.values[heat.middle.argmax()] == pytest.approx(60, abs=6)
    best = analysis.answer.best[0]
    through = heat.middle[heat.sweep.values.index(best.design["T"])]
    assert through == pytest.approx(best.outcomes[0], abs=2)
    assert np.polyfit(cobalt.sweep.values, cobalt.middle, 1)[0] == pytest.approx(100, rel=0.15)
    assert quench.middle[1] - quench.middle[0] == pytest.approx(10, abs=2)
    assert quench.sweep.tried.tolist() == [True, True, False]
    ternary = analysis.ternaries[0]
    assert ternary.names[0] == "Co"
    assert ternary.amounts.sum(1) == pytest.approx(1)
    assert np.corrcoef(ternary.amounts[:, 0], ternary.middle)[0, 1] > 0.98


def test_the_report_leads_with_the_answer(alloy, tmp_path):
    page = (alloy / "report.html").read_text(encoding="utf-8")
    assert re.findall("<h3>(.*?)</h3>", page) == [
        "Best so far",
        "What matters",
        "Each variable's effect",
        "How far to trust the model",
        "Failures",
        "Slots",
        "The run",
    ]
    assert not re.search("Holm|95 %|[Ss]eeds", words_of(alloy / "report.html"))
    kinds = {"trade-offs", "curves", "importance", "effects", "effects2", "ternary", "trust"}
    kinds.add("timeline")
    assert {path.stem for path in (alloy / "figures").iterdir()} == {f"{k}-alloy" for k in kinds}
    assert in_chromium(alloy / "report.html", tmp_path) == "8,8,1,distopt report,true,true,true"


def test_a_long_run_is_modelled_from_its_leaders_its_extremes_and_its_whole_space():
    rng = np.random.default_rng(0)
    x = np.append(np.linspace(0.01, 0.99, 20), rng.normal(0.55, 0.001, 5000))
    y = np.abs(x - 0.55)[:, None] + rng.random((len(x), 1))
    space, goals = Space([Range("x", 0, 1)]), Goals([Goal("value", "minimize")])
    designs = [{"x": each} for each in x.tolist()]
    exact = np.full(y.shape, np.nan), np.zeros(y.shape, int)
    experiments = Experiments(space, goals, designs, y, *exact, "row", np.arange(len(x)) + 1)
    rows = Analysis(experiments).subset.rows
    assert len(rows) == 1000
    assert {y.argmin(), y.argmax()} <= set(rows)
    assert len(set(np.floor(x[rows] * 10))) == 10


@settings(derandomize=True, max_examples=50, deadline=None)
@given(
    st.lists(st.integers(0, 4), min_size=3, max_size=3).filter(any), st.floats(0, 1), st.booleans()
)
def test_a_mixtures_other_components_make_room_in_proportion(parts, value, partial):
    mixture = Mixture(dict.fromkeys("abc", (0, 1)), partial=partial)
    design = dict(zip("abc", np.array(parts) / (12 if partial else sum(parts)), strict=True))
    space, donor = Space([mixture]), np.array([[0, 0.5, 0.5]])
    ((a, b, c),) = moved(space, space.encode([design]), "a", np.array([value]), donor)
    assert a == value
    assert b * design["c"] == pytest.approx(c * design["b"])
    assert a + b + c == pytest.approx(min(1, a + design["b"] + design["c"]) if partial else 1)


def test_a_component_at_its_bound_stays_while_others_can_make_room():
    space = Space([Mixture({"a": (0, 1), "b": (0.1, 1), "c": (0, 0.5), "d": (0, 1), "e": (0, 1)})])
    x = np.tile([0.2, 0.1, 0.5, 0.2, 0], (3, 1))
    less, more, too_much = moved(space, x, "a", np.array([0.05, 0.55, 0.95]), x)
    assert less == pytest.approx([0.05, 0.15, 0.5, 0.3, 0])
    assert more == pytest.approx([0.55, 0.1, 0.25, 0.1, 0])
    assert too_much.sum() == pytest.approx(1)
    assert space.breaches(too_much[None])
