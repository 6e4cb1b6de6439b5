"""Drafting a campaign file from a table."""

import shlex
import tomllib
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from campaigning import command, read_csv, samples, write_csv
from hypothesis import given
from hypothesis import strategies as st

from distopt.campaign.bounds import find_mixture, propose_number
from distopt.campaign.file import Campaign
from distopt.cli import main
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
        assert printed.count("Left out:") == 6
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
    series = [dict(zip(["x1", "x2", "x3", "y"], row.values(), strict=True)) for row in rows]
    assert "Unsure" not in drafted(series, "--minimize", "y")[1]


def test_a_step_is_skipped_whole_or_made_as_in_the_table(tmp_path):
    steps = [(0, 0), (900, 1), (950, 2), (1000, 4), (1100, 1), (0, 0), (1100, 4)]
    rows = [{"anneal": t, "hours": h, "y": t + h} for t, h in steps]
    drafted(rows, "--maximize", "y")
    file = tmp_path / "campaign.toml"
    space = Campaign.load(file).space
    possible = {
        (d["anneal"], d["hours"])
        for d in space.decode(space.values(space.sample(np.random.default_rng(0), 500)))
    }
    assert possible == {(0, None), *product(range(900, 1101, 50), range(1, 5))}
    file.write_text('candidates = "past.csv"\n' + file.read_text())
    assert Campaign.load(file).space.dropped == {}


def test_a_whole_grid_with_a_skipped_step_gets_levels_between():
    rows = columns(anneal=[0, 500, 550, 600], y=noise())
    levels = drafted(rows, "--maximize", "y")[0]["variables"][0]["levels"]
    assert levels == [0, 500, 525, 550, 575, 600]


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


def columns(size=24, **makers):
    """Return rows whose columns are drawn from lists of levels, or computed from those before."""
    rng, made = np.random.default_rng(1), {}
    for name, maker in makers.items():
        values = maker(made) if callable(maker) else rng.permutation(np.resize(maker, size))
        made[name] = np.asarray(values)
    return [{name: values[i].item() for name, values in made.items()} for i in range(size)]


def noise(size=24, seed=2):
    return np.random.default_rng(seed).uniform(1, 99, size).round(2)


def test_a_draft_holds_every_row_and_every_such_candidate(tmp_path):
    rows = columns(
        charge=[-0.387, 0.113, 0.507], T=noise(), rate=[2e-6, 3.3e-4, 0.1], y=noise(seed=3)
    )
    assert "24 rows, all used.\n" in drafted(rows, "--maximize", "y")[1]
    file = tmp_path / "campaign.toml"
    file.write_text('candidates = "past.csv"\n' + file.read_text())
    assert Campaign.load(file).space.dropped == {}


def test_no_column_of_numbers_is_left_out_for_its_name_alone():
    settings = ["AgNO3 (mM)", "NO2", "Batch size", "Run time", "Index", "Current density"]
    rows = columns(**{name: [0.5, 1, 1.5] for name in settings}, Porosity=[10, 20], y=noise())
    draft, printed = drafted(rows, "--maximize", "y")
    assert names(draft) == [*settings, "Porosity"]
    assert printed.startswith("Unsure of Porosity. Taken for a variable")


def test_columns_that_follow_from_others_are_left_out_with_the_reason():
    shares = np.random.default_rng(0).multinomial(100, [0.3, 0.3, 0.4], 24) / 100
    weights = shares * [56, 59, 27]
    amounts = {name: (lambda _, j=j: 100 * shares[:, j]) for j, name in enumerate("ABC")}
    by_weight = {f"w{j}": lambda _, j=j: 100 * weights[:, j] / weights.sum(1) for j in range(3)}
    rows = columns(
        **amounts,
        **by_weight,
        p=lambda _: (shares @ [8, 9, 3]).round(2),
        q=lambda _: (-8.314 * (shares * np.log(shares)).sum(1)).round(3),
        ligand=["a", "b", "c"],
        cone=lambda made: [{"a": 145, "b": 182, "c": 170}[level] for level in made["ligand"]],
        power=[150, 200, 250, 300],
        speed=[600, 800, 1000],
        kW=lambda made: made["power"] / 1000,
        e=lambda made: (made["power"] / made["speed"]).round(3),
        y=noise(),
    )
    draft, printed = drafted(rows, "--maximize", "y")
    assert names(draft) == ["A", "B", "C", "ligand", "power", "speed"]
    assert "Unsure" not in printed
    for reason in (
        "w0, as it gives the mixture of A, B, C in other units",
        "p, as it is computed from A, B, C",
        "q, as it is computed from A, B, C",
        "cone, as it follows from ligand",
        "kW, as it moves in step with power",
        "e, as it is computed from speed, power",
    ):
        assert f"Left out: {reason}\n" in printed


def test_many_levels_are_a_choice_and_so_are_codes():
    additives = [f"additive {chr(97 + k)}{k}" for k in range(22)]
    levels = {"R": additives, "Catalyst": [1, 2, 4], "Rig": [1, 2, 3, 5, 7], "HCl": [1, 2, 5, 10]}
    draft, _ = drafted(columns(96, **levels, y=noise(96)), "--maximize", "y")
    found = [each.get("levels") for each in draft["variables"]]
    assert found == [sorted(additives), [1, 2, 4], [1, 2, 3, 5, 7], None]


def test_a_doubt_stands_first_with_the_flag_that_settles_it():
    rows = columns(T=[700, 800, 900], gas=["Ar", "N2"], d50=noise(seed=5), y=noise())
    draft, printed = drafted(rows, "--maximize", "y")
    first, second = printed.splitlines()[:2]
    assert (first.startswith("Unsure of d50. Left out"), names(draft)) == (True, ["T", "gas"])
    assert second.endswith('--variable "d50"')
    draft, printed = drafted(rows, "--maximize", "y", "--variable", "d50")
    assert ("Unsure" in printed, names(draft)) == (False, ["T", "gas", "d50"])


def test_of_two_equivalent_columns_the_plainer_is_the_variable():
    made = columns(v=[600, 800, 1000], gas=["Ar", "N2"], y=noise())
    rows = [{"q": round(np.log10(row["v"]), 3)} | row for row in made]
    draft, printed = drafted(rows, "--maximize", "y")
    assert (names(draft), "Unsure" in printed) == (["v", "gas"], False)


def test_a_product_is_left_out_though_it_stands_before_its_sources():
    made = columns(48, gas=["Ar", "N2"], T=[1, 2], y=noise(48), a=[0, 2, 5], b=[1, 3, 4])
    rows = [{"q": row["a"] * row["b"]} | row for row in made]
    assert "Left out: q, as it follows from a, b" in drafted(rows, "--maximize", "y")[1]


def test_places_settle_nothing_where_the_settings_stand_apart():
    rows = columns(
        a=noise(seed=5), b=lambda made: 2 * made["a"], T=[1, 2, 3], y=noise(), gas=["Ar", "N2"]
    )
    draft, printed = drafted(rows, "--maximize", "y")
    assert (names(draft), "Unsure of a. Taken" in printed) == (["a", "T", "gas"], True)
    (flags,) = (line.split("flag: ")[1] for line in printed.splitlines() if "--variable" in line)
    assert names(drafted(rows, "--maximize", "y", *shlex.split(flags))[0]) == ["b", "T", "gas"]


@pytest.mark.parametrize(
    ("values", "used", "start"),
    [
        (20240301 + np.arange(24) // 2, False, "Variable"),
        (45300 + np.arange(24) // 4, False, "Unsure of q"),
        (1 + np.arange(24) // 4, True, "Unsure of q"),
        (np.where(noise() > 50, "pass", "fail"), False, "Unsure of q"),
        (np.full(24, "#REF!"), False, "Unsure of q. Left out, as its formulas"),
    ],
)
def test_days_verdicts_and_errors_are_known_by_their_values(values, used, start):
    rows = columns(q=lambda _: values, T=[700, 800, 900], gas=["Ar", "N2"], y=lambda _: noise())
    draft, printed = drafted(rows, "--maximize", "y")
    assert ("q" in names(draft), printed[: len(start)]) == (used, start)


def test_long_irregular_numbers_are_codes():
    draft, _ = drafted(columns(q=[2024, 6061, 7075], r=[1100, 2500], y=noise()), "--maximize", "y")
    assert [each.get("levels") for each in draft["variables"]] == [[2024, 6061, 7075], None]


def steels(**ranges):
    rng = np.random.default_rng(0)
    amounts = {name: rng.uniform(low, high, 24).round(k) for name, (low, high, k) in ranges.items()}
    amounts = {"Fe": (100 - sum(amounts.values())).round(5), **amounts}
    return columns(**{name: (lambda _, v=v: v) for name, v in amounts.items()}, y=noise())


def test_steps_follow_the_narrowest_component():
    (mixture,) = drafted(steels(Mn=(0.9, 1.5, 2), Nb=(0.01, 0.05, 3)), "--maximize", "y")[0][
        "variables"
    ]
    assert (list(mixture["components"]), mixture["step"]) == (["Fe", "Mn", "Nb"], 0.002)
    draft, printed = drafted(steels(Mn=(0.9, 1.5, 2), B=(1e-4, 9e-4, 5)), "--maximize", "y")
    assert [each["step"] for each in draft["variables"]] == [0.01, 1e-5]
    assert "Left out: Fe, as it is the balance to 100" in printed


def test_amounts_with_any_fixed_sum_are_a_mixture():
    rows = columns(a=[5, 10, 15], b=[5, 10, 20], water=lambda m: 50 - m["a"] - m["b"], y=noise())
    (mixture,) = drafted(rows, "--maximize", "y")[0]["variables"]
    assert (list(mixture["components"]), mixture["total"]) == (["a", "b", "water"], 50)


def test_an_export_is_drafted_as_its_variables_and_its_failures_stay_failures(tmp_path):
    stored = Path(__file__).parents[1] / "stored" / "0.1.0" / "results"
    with pytest.raises(SystemExit, match="0"):
        main(["export", str(stored), "--out", "all.csv"])
    rows = read_csv("all.csv")
    header = list(rows[0])
    rows[3] |= {"status": "failed", "value": ""}
    draft, printed = drafted(
        [row | {"steps": 40 + i % 3} for i, row in enumerate(rows)], "--minimize", "value"
    )
    assert names(draft) == header[header.index("best") + 1 : header.index("error")] != []
    assert ("1 failed" in printed, "Unsure" in printed) == (True, False)
    write_csv("past.csv", [*rows, rows[0] | {"problem": "other"}])
    refusal = command("init", "past.csv", "--overwrite", "--minimize", "value", code=2)
    assert "holds several problems" in refusal
