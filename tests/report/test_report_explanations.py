"""A campaign's explanations: of its suggestions, and of its variables under the rules."""

import re

import numpy as np
import pytest
from campaigning import DUCTILE, STRONGEST, Lab, samples
from reporting import MARKUP, words_of

from distopt.campaign.file import Campaign
from distopt.campaign.status import Status
from distopt.report.answer_figures import draw_answer

RULES = """
[[variables]]
type = "choice"
name = "base"
levels = ["a", "b", "c", "new"]

[[variables]]
type = "choice"
name = "solvent"
levels = ["water", "oil"]

[[variables]]
type = "choice"
name = "annealed"
levels = ["no", "yes"]

[[variables]]
type = "range"
name = "hours"
low = 1
high = 8
step = 1
when = { annealed = "yes" }

[[variables]]
type = "range"
name = "humidity"
low = 0
high = 100
context = true

[[constraints]]
forbid = { solvent = "water", base = "c" }
"""


@pytest.fixture(scope="module")
def ruled(tmp_path_factory):
    """Base c is best but forbidden in water, which is better still. Annealing does harm."""
    rng, rows = np.random.default_rng(0), []
    while len(rows) < 60:
        base, water, annealed = rng.integers(3), rng.integers(2), rng.integers(2)
        hours, humidity = rng.integers(1, 9), rng.integers(30, 70)
        value = 100 + 5 * base + 20 * water + humidity / 10 - annealed * (10 + (hours - 5) ** 2)
        row = {"Sample": f"K-{len(rows) + 1}", "base": "abc"[base], "humidity": humidity}
        row |= {"solvent": ["oil", "water"][water], "annealed": ["no", "yes"][annealed]}
        if not (water and base == 2):
            rows.append(row | {"hours": hours if annealed else "", "YS": value})
    return Lab(tmp_path_factory.mktemp("ruled"), rows, RULES)


def test_effects_keep_to_the_rules(ruled):
    analysis = Status.of(Campaign.load(ruled.file)).analysis
    effects = {each.sweep.name: each for each in analysis.influences[0].effects}
    base, hours, humidity = effects["base"], effects["hours"], effects["humidity"]
    assert base.sweep.allowed.tolist() == [True, True, False, True]
    assert base.middle[2] > base.middle[1]
    assert [base.setting(place) for place in base.order if place != 0] in (
        ["b", "new (untried)"],
        ["new (untried)", "b"],
    )
    assert analysis.answer.best[0].design["hours"] is None
    assert re.fullmatch(r"hours \(from K-\d+ \(row \d+\)\)", analysis.title(hours))
    assert hours.sweep.values == list(range(1, 9))
    assert hours.sweep.values[hours.best] == 5
    assert (analysis.title(humidity), humidity.best) == ("humidity (context)", None)
    assert str(humidity).startswith("highest at 100 (untried)")


def test_no_page_shows_a_value_that_does_not_exist(ruled):
    ruled.suggest(4)
    text = ruled.run("status") + words_of(ruled.folder / "lab-status.html")
    assert not re.search(r"\b(None|nan)\b", text)
    assert re.search(r"Best so far:\n  K-\d+ \(row \d+\): YS", text)


def test_each_suggestion_has_a_chance_and_a_purpose(tmp_path):
    rows = samples(20)
    lab = Lab(tmp_path, rows, head="")
    worst = 2 + min(range(20), key=lambda i: rows[i]["YS"])
    repeat, first = lab.suggest(2, "--repeat", worst)
    assert repeat["purpose"] == "confirms"
    assert first["purpose"] in ("refines", "explores")
    chance = float(first["chance of beating the best"])
    assert chance > 0.5 > 0.01 > float(repeat["chance of beating the best"])
    phrase = f"{first['purpose']}; chance of beating the best: "
    assert phrase in lab.printed
    assert "Little is left" not in lab.printed
    assert phrase in lab.run("status")
    assert "confirms" in words_of(tmp_path / "lab-status.html")


def test_a_finished_search_is_said_to_be_so(tmp_path):
    line = '[[variables]]\ntype = "range"\nname = "T"\nlow = 0\nhigh = 100\nstep = 1\n'
    lab = Lab(tmp_path, [{"T": t, "YS": 900 - (t - 60) ** 2 / 9} for t in range(0, 101, 5)], line)
    lab.suggest(1)
    for text in (lab.printed, lab.run("status"), words_of(tmp_path / "lab-status.html")):
        assert re.search(r"Little is left to gain: 9\d% sure .* more than [\d.]+ in YS", text)


def test_figures_have_every_pair_of_goals_and_name_suspects_by_their_id(tmp_path):
    rows = [row | {"Sample": f"K-{i}", "cost": row["Ni"]} for i, row in enumerate(samples(30))]
    rows[7] |= {"YS": 10 * rows[7]["YS"], "Sample": MARKUP}
    rows[3]["El"], rows[4]["El"] = f"<{rows[3]['El'] + 1}", f"{rows[4]['El']} ± 2"
    goals = STRONGEST + DUCTILE + '[[goals]]\ncolumn = "cost"\nat_most = 60\n'
    status = Status.of(Campaign.load(Lab(tmp_path, rows, goals=goals).file))
    assert re.match(r"_<script>.* \(row 9\) is suspect", next(status.analysis.answer.doubts()))
    pairs = draw_answer(status.analysis).results[0]
    axes = [(each.get_ylabel(), each.get_xlabel()) for each in pairs.figure.axes]
    assert axes == [("YS", "El"), ("YS", "cost"), ("El", "cost")]
    assert b"Known only to lie below" in pairs.svg
    assert b"_&lt;script&gt;" in pairs.svg
    assert "known errors" in pairs.caption
    assert "1 suspect result or 1 censored result" in status.analysis.basis
