"""A campaign's status, in the terminal and as a page."""

import re

import numpy as np
import pytest
from campaigning import DUCTILE, STRONGEST, VARIABLES, Lab, command, samples
from reporting import words_of

from distopt.campaign.file import Campaign
from distopt.campaign.status import Status

PARETO = STRONGEST + '[[goals]]\ncolumn = "El"\ndirection = "maximize"\n'


def test_replicates_are_averaged_and_the_limits_kept(tmp_path):
    base = {"Fe": 30, "Co": 30, "Ni": 40, "quench": "air"}
    results = [(700, 990, 10), (725, 900, 35), (725, 500, 35), (750, 800, 31), (775, 600, 32)]
    rows = [base | dict(zip(["T", "YS", "El"], each, strict=True)) for each in results]
    limited = Lab(tmp_path / "a", rows, goals=STRONGEST + DUCTILE)
    limited.suggest(2)
    printed = limited.run("status")
    assert "Best so far:\n  Row 5: YS = 800, El = 31" in printed
    assert "Mean of rows 3, 4: YS = 700" in printed
    assert re.search(r"Pending: 2\n  S1 .*\n.*\n  S2 ", printed)
    front = Status.of(Campaign.load(Lab(tmp_path / "b", rows, goals=PARETO).file)).analysis.answer
    assert [sample.label for sample in front.front] == ["Row 2", "Row 5", "Mean of rows 3, 4"]


def test_a_retired_level_is_never_best(tmp_path):
    rows = samples(3)
    rows[0] |= {"quench": "brine", "YS": rows[1]["YS"] + rows[2]["YS"]}
    lab = Lab(tmp_path, rows, VARIABLES + 'retired = ["brine"]\n')
    printed = "\n".join(Status.of(Campaign.load(lab.file)).lines())
    assert sorted(re.findall(r"  (Row \d): YS", printed)) == ["Row 3", "Row 4"]


def test_a_model_to_trust_is_told_from_one_not_to(tmp_path):
    rng = np.random.default_rng(0)
    rows = [row | {"El": rng.normal(30, 5)} for row in samples(24)]
    # Replicates that agree would make noise look predictable, if they were not held out together.
    printed = Lab(tmp_path, rows + rows, goals=PARETO).run("status")
    assert re.search(r"YS: R² (0.9\d|1.00).*\n.*predicts this well.*\n.*most: Co", printed)
    assert re.search(r"El: R² (below|-|0.[012]).*\n.*predicts this poorly", printed)
    page = (tmp_path / "lab-status.html").read_text(encoding="utf-8")
    assert re.findall('<img alt="(.*?)"', page) == [
        "The goals against each other",
        "What matters",
        "Each variable&#39;s effect on YS",
        "Each variable&#39;s effect on El",
        "The three components that matter most",
        "Predicted against measured",
    ]
    assert 'id="front"' in page


def test_a_mistyped_result_is_named_by_its_row_and_a_repeat_offered(tmp_path):
    rows = samples(30)
    rows[2]["YS"] = ""
    rows[7]["YS"] *= 10
    lab = Lab(tmp_path, rows)
    for text in (lab.run("status"), words_of(tmp_path / "lab-status.html")):
        assert re.findall(r"(Row \d+) is suspect", text) == ["Row 9"]
        assert re.search(r"Row 9.*\(suspect\)", text)
        assert "suggest --repeat 9" in text
    lab.suggest(1, "--repeat", 9)
    status = Status.of(Campaign.load(lab.file))
    assert next(status.analysis.answer.doubts()).endswith("A repeat of it is under way.")
    assert status.waiting[0].note.startswith("a repeat")


@pytest.mark.filterwarnings("error")
def test_results_that_are_all_the_same_explain_nothing(tmp_path):
    printed = Lab(tmp_path, [row | {"YS": 0.1} for row in samples(12)]).run("status")
    assert "Every result is the same" in printed
    assert "matters" not in printed + words_of(tmp_path / "lab-status.html")


def test_the_page_replaces_only_an_earlier_page(tmp_path):
    lab = Lab(tmp_path)
    lab.run("status")
    assert "no samples yet" in lab.run("status")
    (tmp_path / "mine.html").write_text("my notes")
    assert "exists" in lab.run("status", "--out", tmp_path / "mine.html", code=2)
    assert (tmp_path / "mine.html").read_text() == "my notes"


def test_intervals_cover_held_out_alloys(data_dir, tmp_path):
    table, file = data_dir / "hea_wang2023.xlsx", tmp_path / "c.toml"
    command("init", table, "--maximize", "YS(Mpa)", "--out", file)
    (influences,) = Status.of(Campaign.load(file)).analysis.influences
    assert 0.85 <= influences.trust.coverage <= 0.95
