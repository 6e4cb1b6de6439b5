"""Drafting a campaign file from a table."""

import tomllib

import numpy as np
import pytest
from campaigning import command, read_csv, samples, write_csv
from hypothesis import given
from hypothesis import strategies as st

from distopt.campaign.bounds import find_mixture, propose_number
from distopt.campaign.file import Campaign
from distopt.space import Choice, Range, Space


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def drafted(rows, *flags):
    write_csv("past.csv", rows)
    printed = command("init", "past.csv", "--overwrite", *flags)
    with open("campaign.toml", "rb") as file:
        return tomllib.load(file), printed


def names(draft):
    return [n for v in draft["variables"] for n in v.get("components") or [v["name"]]]


def test_settings_become_variables_and_results_and_labels_do_not():
    rng = np.random.default_rng(0)
    rows = [
        {"Sample no": i + 100, "k": i, "furnace": 2} | row | {"q7": rng.random(), "notes": "ok"}
        for i, row in enumerate(samples(30))
    ]
    for order in (1, -1):
        turned = [dict(list(row.items())[::order]) for row in rows]
        draft, printed = drafted(turned, "--maximize", "el", "--at-most", "El=45")
        assert sorted(names(draft)) == ["Co", "Fe", "Ni", "T", "quench"]
        assert draft["goals"] == [{"column": "El", "direction": "maximize", "at_most": 45}]
        assert printed.count("Left out") == 6
    kinds = {each["type"]: each for each in draft["variables"]}
    assert (kinds["mixture"]["total"], kinds["mixture"]["step"]) == (100, 1)
    assert kinds["range"]["step"] == 25
    assert kinds["choice"]["levels"] == ["air", "water"]


def test_guesses_can_be_overruled():
    flags = "--variable", "El", "--ignore", "quench", "--range", "T=600:1400:50"
    draft, _ = drafted(samples(), "--maximize", "YS", *flags)
    assert names(draft) == ["T", "Fe", "Co", "Ni", "El"]
    assert draft["variables"][0]["high"] == 1400


def test_columns_of_scattered_settings_are_all_kept():
    rows = [dict(zip("abcy", row, strict=True)) for row in np.random.default_rng(0).random((30, 4))]
    assert names(drafted(rows, "--minimize", "y")[0]) == ["a", "b", "c"]


def test_a_zero_for_a_skipped_step_is_not_suggested():
    steps = [(0, 0), (900, 1), (950, 2), (1000, 3), (1050, 1), (0, 0), (1100, 4)]
    rows = [{"anneal": t, "hours": h, "y": t + h} for t, h in steps]
    draft, _ = drafted(rows, "--maximize", "y")
    assert [(each["low"], each["high"]) for each in draft["variables"]] == [(900, 1100), (1, 4)]


def test_a_table_that_holds_a_whole_grid_gets_finer_steps():
    rows = [{"T": t, "time": h, "y": t * h} for t in (700, 800, 900) for h in (1, 2, 3)]
    draft, _ = drafted(rows, "--maximize", "y")
    assert [each["step"] for each in draft["variables"]] == [50, 1]


def test_any_name_survives_the_campaign_file():
    name = 'a "b" \\\n[[goals]]\x7f# 温度'
    draft, _ = drafted(
        [{name: i % 3, "notes\nx = 1": "a", "y": i} for i in range(6)], "--target", "y=2"
    )
    assert names(draft) == [name]


def test_a_campaign_can_start_with_no_data(tmp_path):
    flags = "--mixture", "A,B,C=1", "--range", "T=300:900:25", "--choice", "gas=Ar,N2"
    assert "does not exist" in command("init", "new.xlsx", "--maximize", "y", code=2)
    command("init", "new.xlsx", "--maximize", "y", *flags)
    command("suggest", "campaign.toml", "--out", "next.csv")
    rows = read_csv("next.csv")
    assert [round(sum(float(row[name]) for name in "ABC"), 9) for row in rows] == [1] * 4
    assert Campaign.load(tmp_path / "campaign.toml").space.names == ("A", "B", "C", "T", "gas")


def test_init_asks_for_what_it_lacks_and_keeps_an_existing_file():
    write_csv("past.csv", samples())
    assert "--maximize COLUMN" in command("init", "past.csv", code=2)
    assert "COLUMN=NUMBER" in command("init", "past.csv", "--at-least", "El>20", code=2)
    command("init", "past.csv", "--maximize", "YS")
    assert "exists" in command("init", "past.csv", "--maximize", "El", code=2)


@given(st.integers(0, 10**6), st.integers(2, 8), st.sampled_from([1, 100]))
def test_a_mixture_is_found_wherever_its_columns_stand(seed, size, total):
    rng = np.random.default_rng(seed)
    amounts = rng.dirichlet([0.01] + [1] * size, 40).round(4) * total
    amounts = amounts[:, amounts.any(0)]
    columns = {f"m{j}": column for j, column in enumerate(amounts.T)}
    members = set(columns)
    columns |= {"T": rng.uniform(300, 900, 40), "hours": rng.uniform(0, 1, 40)}
    found = find_mixture({name: columns[name] for name in rng.permutation(list(columns))})
    assert (set(found[0]), found[1]) == (members, total)


@given(st.lists(st.floats(-1e6, 1e6).map(lambda v: round(v, 4)), min_size=1, max_size=20))
def test_a_proposed_range_is_valid_and_holds_the_values(values):
    variable = propose_number("a", np.array(values))
    Space([variable])
    if isinstance(variable, Choice):
        assert set(variable.levels) == set(values)
    else:
        margin = max(np.ptp(values), variable.step or 0)
        assert min(values) - margin <= variable.low <= min(values)
        assert max(values) <= variable.high <= max(values) + margin / 50
        assert variable.low >= 0 or min(values) < 0


def test_values_over_decades_get_a_log_range():
    assert propose_number("t", np.array([0.1, 0.5, 1, 2, 50])) == Range("t", 0.1, 50, 0.1, log=True)
