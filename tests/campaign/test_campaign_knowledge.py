"""Sources, rules, contexts, errors and fidelities, as a campaign's user meets them."""

import errno
import shutil
import sys
import tomllib

import numpy as np
import pytest
from campaigning import NAMES, STRONGEST, VARIABLES, Lab, command, read_csv, samples, write_csv
from hypothesis import given, settings
from hypothesis import strategies as st

from distopt import store
from distopt.campaign.file import Campaign

HOURS = """
[[variables]]
type = "range"
name = "hours"
low = 1
high = 8
step = 1
when = { quench = "air" }
"""
WEATHER = """
[[variables]]
type = "range"
name = "humidity"
low = 20
high = 60
context = true

[[variables]]
type = "choice"
name = "lot"
levels = ["L1"]
context = true
"""
SOURCE = '[[sources]]\nname = "last year"\ntable = "old.csv"\n'
SHARED = VARIABLES.replace("step = 25", "step = 25\nshared = true")
FIDELITIES = 'method = "random"\nfidelities = { quick = 0.1, tensile = 1 }'


def with_hours(rows, absent=""):
    return [
        r | {"hours": 1 + i % 8 if r["quench"] == "air" else absent} for i, r in enumerate(rows)
    ]


def with_weather(rows):
    return [row | {"humidity": 30 + i, "lot": "L1"} for i, row in enumerate(rows)]


def made(suggestion, **cells):
    return {name: suggestion[name] for name in NAMES} | {"YS": 500} | cells


def with_source(tmp_path, rows, keys="", own=(), **lab):
    write_csv(tmp_path / "old.csv", rows)
    lab.setdefault("goals", STRONGEST)
    return Lab(tmp_path, own, **lab | {"goals": lab["goals"] + SOURCE + keys})


def test_a_source_informs_the_first_batch_and_is_never_the_best(tmp_path):
    old = [row | {"YS": row["YS"] * 1000} for row in samples(30)]
    lab = with_source(tmp_path, old, head="")
    batch = lab.suggest(3)
    assert "Source 'last year': 30 results" in lab.printed
    assert np.mean([float(row["Co"]) for row in batch]) > 45
    lab.add(*samples(2, seed=1))
    study = lab.record().study()
    assert (study.best.value < 2000, study.spent) == (True, 2)


@pytest.mark.parametrize(
    ("drop", "keys", "message"),
    [
        ("T", "", "has no column 'T'. Its other columns are 'El'"),
        ("YS", "", "needs at least one goal"),
        ("", 'rename = { El = "Ys!" }', "rename: unknown variable or goal"),
        ("", "defaults = { heat = 1 }", "defaults: unknown variable"),
        ("", "where = { T = 1 }", "no row with a result. Correct `where`"),
        ("", 'where = { quench = "watre" }', "Did you mean 'water'"),
        ("", SOURCE, "two are named 'last year'"),
    ],
)
def test_a_source_that_cannot_be_used_is_refused_and_nothing_written(drop, keys, message, tmp_path):
    old = [{k: v for k, v in row.items() if k != drop} for row in samples()]
    lab = with_source(tmp_path, old, keys, samples())
    before = set(tmp_path.iterdir())
    printed = lab.run("suggest", code=2)
    assert ("lab.toml" in printed, message in printed) == (True, True), printed
    assert set(tmp_path.iterdir()) == before


def test_a_source_is_read_in_the_campaigns_terms(tmp_path):
    old = [
        {"series": "AB"[i % 2], "Fe": "bal.", "Co": 10 + i, "Ni": 20, "quench": "oil", "σ": 0.4 + i}
        for i in range(6)
    ]
    keys = 'where = { series = "A" }\nrename = { "σ" = "YS" }\ndefaults = { T = 900 }'
    goals = STRONGEST + 'sd = 5\n[[goals]]\ncolumn = "El"\nat_least = 30\n'
    lab = with_source(tmp_path, old, keys, samples(), goals=goals)
    (source,) = Campaign.load(lab.file).sources
    assert source.designs[1] == {"Fe": 68, "Co": 12, "Ni": 20, "T": 900, "quench": "oil"}
    assert [str(each["YS"]) for each in source.results] == ["0.4", "2.4", "4.4"]
    assert {row["quench"] for row in lab.suggest(20)} == {"air", "water"}
    assert "never suggested: 'oil'" in lab.printed
    assert "It says nothing of 'El'" in lab.printed
    assert "belongs to the campaign" in lab.run("suggest", "--out", tmp_path / "old.csv", code=2)


def test_a_level_that_only_a_source_has_keeps_its_descriptors(tmp_path):
    rates = [{"name": n, "rate": r} for n, r in (("air", 1), ("oil", 20), ("water", 90))]
    write_csv(tmp_path / "media.csv", rates)
    old = [row | {"quench": "oil"} for row in samples(3)]
    lab = with_source(tmp_path, old, variables=VARIABLES + 'descriptors = "media.csv"\n')
    assert Campaign.load(lab.file).space.coding.descriptors[4].ravel().tolist() == [1, 90, 20]


@pytest.mark.parametrize("absent", ["", "-", "n/a", 0, 2])
def test_an_inactive_variable_is_empty_in_suggestions_and_ignored_in_rows(absent, tmp_path):
    forbid = '[[constraints]]\nforbid = { quench = "air", hours = [1, 2, 3] }\n'
    lab = Lab(tmp_path, with_hours(samples(), absent), VARIABLES + HOURS + forbid)
    batch = lab.suggest(12)
    assert ("is ignored where" in lab.printed) == (absent == 2)
    assert {row["hours"] for row in batch if row["quench"] == "water"} == {""}
    assert min(int(row["hours"]) for row in batch if row["quench"] == "air") > 3
    lab.add(*(made(row, hours=row["hours"] or absent) for row in batch[1:]))
    assert lab.pending() == ["S1"]


def test_an_active_variable_needs_its_value(tmp_path):
    lab = Lab(tmp_path, [row | {"hours": ""} for row in samples()], VARIABLES + HOURS)
    assert "column 'hours': the cell is empty" in lab.run("suggest", code=2)


def test_a_context_is_the_last_recorded_or_the_one_given_and_never_blocks_an_answer(tmp_path):
    rows = with_weather(samples())
    rows[-1]["humidity"] = ""
    lab = Lab(tmp_path, rows, VARIABLES + WEATHER)
    first = lab.suggest(2)
    assert {(float(row["humidity"]), row["lot"]) for row in first} == {(42, "L1")}
    assert "This assumes humidity = 42, as last recorded" in lab.printed
    assert "An empty 'humidity' is taken for 36.0: row 15" in lab.printed
    second = lab.suggest(2, "--fix", "Humidity=85", "--fix", "lot=L2")
    assert {(float(row["humidity"]), row["lot"]) for row in second} == {(85, "L2")}
    assert "before the variables changed" not in lab.run("status")
    lab.add(*(made(row, humidity=25, lot="L3", YS=9000) for row in (first[0], second[0])))
    assert lab.run("withdraw", "--all") == "Withdrew S2, S4.\n"
    assert lab.record().study().best.design["lot"] == "L3"


def test_candidates_need_no_context_and_may_leave_inactive_cells_empty(tmp_path):
    stock = [{k: r[k] for k in [*NAMES, "hours"]} for r in with_hours(samples(6, seed=3))]
    write_csv(tmp_path / "stock.csv", stock)
    head = 'method = "random"\ncandidates = "stock.csv"'
    lab = Lab(tmp_path, with_weather(with_hours(samples())), VARIABLES + HOURS + WEATHER, head=head)
    batch = lab.suggest(9, "--fix", "humidity=50")
    assert sorted(row["hours"] for row in batch) == sorted(str(row["hours"]) for row in stock)
    assert {float(row["humidity"]) for row in batch} == {50}


def test_any_variable_can_be_fixed(tmp_path):
    lab = Lab(tmp_path, samples())
    batch = lab.suggest(5, "--fix", "quench=Water", "--fix", "Co=12", "--fix", "T=910")
    assert {(r["quench"], float(r["Co"]), float(r["T"])) for r in batch} == {("water", 12, 910)}


@pytest.mark.parametrize(
    ("fix", "message"),
    [
        ("quench", "--fix NAME=VALUE"),
        ("quenh=air", "Did you mean 'quench'"),
        ("quench=oil", "unknown level of 'quench'"),
        ("T=hot", "NAME=NUMBER for 'T'"),
        ("T=5000", "T"),
    ],
)
def test_a_value_that_cannot_be_fixed_is_refused(fix, message, tmp_path):
    lab = Lab(tmp_path, samples())
    assert message in lab.run("suggest", "--fix", fix, code=2)
    assert not lab.ledger.exists()


def test_a_shared_variable_has_one_value_in_a_batch_with_its_repeats(tmp_path):
    rows = [{"Sample": f"A{i}"} | row for i, row in enumerate(samples())]
    lab = Lab(tmp_path, rows, SHARED)
    assert len({row["T"] for row in lab.suggest(5)}) == 1
    batch = lab.suggest(4, "--repeat", "a3")
    assert {int(row["T"]) for row in batch} == {rows[3]["T"]}
    assert batch[0]["repeat of"] == "A3 (row 5)"
    assert "'T' is shared" in lab.run("suggest", "--repeat", 2, "--repeat", 3, code=2)


def test_errors_and_bounds_reach_the_study(tmp_path):
    cells = [("450 ± 12", 3), (500, 7), ("<300", ""), (">1000", ""), (600, "")]
    rows = [row | {"YS": ys, "error": e} for row, (ys, e) in zip(samples(5), cells, strict=True)]
    lab = Lab(tmp_path, rows, goals=STRONGEST + 'sd = "error"\n')
    history = lab.record().study().history
    np.testing.assert_equal(history.sd[:, 0], [12, 7, np.nan, np.nan, np.nan])
    assert history.censored[:, 0].tolist() == [0, 0, -1, 1, 0]
    assert lab.suggest(1)[0]["error"] == ""
    lab = Lab(tmp_path, rows, goals=STRONGEST + "sd = 20\n")
    assert lab.record().study().history.sd[:2, 0].tolist() == [12, 20]


def test_a_suggestion_is_answered_only_at_its_fidelity(tmp_path):
    rows = [row | {"fidelity": ("Quick", "tensile")[i % 2]} for i, row in enumerate(samples())]
    rows[0]["YS"] = 9000
    lab = Lab(tmp_path, rows, head=FIDELITIES)
    (real,), (cheap,) = lab.suggest(1), lab.suggest(1, "--fix", "fidelity=quick")
    assert (real["fidelity"], cheap["fidelity"]) == ("tensile", "quick")
    lab.add(made(real, fidelity="quick"), made(cheap, fidelity="quick"))
    assert lab.pending() == ["S1"]
    study = lab.record().study()
    assert (study.best.value < 9000, len(study.history.sources["quick"].x)) == (True, 9)
    lab.add(made(real, fidelity=""))
    assert "row 18, column 'fidelity': the cell is empty" in lab.run("suggest", code=2)
    assert "needs a column 'fidelity'" in Lab(tmp_path, samples(), head=FIDELITIES).run(
        "status", code=2
    )


@pytest.mark.parametrize(
    ("cells", "value", "written"),
    [("AB", '"B"', "B"), (("FALSE", "TRUE"), "true", "True"), (("1.5", "2.50"), "2.5", "2.5")],
)
def test_a_suggestion_carries_the_value_that_picks_its_row(cells, value, written, tmp_path):
    rows = [row | {"series": cells[i % 2]} for i, row in enumerate(samples())]
    lab = Lab(tmp_path, rows, head=f'method = "random"\nwhere = {{ series = {value} }}')
    assert lab.suggest(1)[0]["series"] == written
    assert "7 rows, all used" in lab.printed


def test_a_backtest_uses_the_sources_and_leaves_out_what_is_forbidden(tmp_path):
    forbid = '[[constraints]]\nforbid = { quench = "air", hours = 1 }\n'
    own, old = with_weather(with_hours(samples(40))), with_hours(samples(20, seed=1))
    variables = VARIABLES + HOURS + WEATHER + forbid
    lab = with_source(tmp_path, old, own=own, variables=variables, head="")
    printed = lab.run("backtest", "--method", "auto", "--seeds", 2, "--budget", 8, "--cpus", 1)
    forbidden = sum(row["hours"] == 1 for row in own)
    assert f"picks 8 of the {40 - forbidden} designs" in printed
    assert ("auto without sources" in printed, "averaged over humidity, lot" in printed) == (1, 1)


def test_a_backtest_is_the_same_in_one_process_as_in_several(tmp_path, monkeypatch):
    monkeypatch.setattr("distopt.campaign.replay._INLINE_SECONDS", 0)
    monkeypatch.setattr("distopt.campaign.backtest.write_report", lambda out: sys.exit(0))
    lab, values = Lab(tmp_path, samples(20)), []
    for cpus in (1, 2):
        out = tmp_path / f"on-{cpus}"
        lab.run("backtest", "--method", "random", "--seeds", 2, "--cpus", cpus, "--out", out)
        rows = store.read_table(store.Folder(out), "evaluations").to_pylist()
        values.append(sorted((row["seed"], row["evaluation"], row["value"]) for row in rows))
    assert (values[0], len(values[0])) == (values[1], 20)


def test_a_method_in_a_file_is_found_beside_the_campaign(tmp_path):
    (tmp_path / "own.py").write_text("raise RuntimeError('found it')")
    lab = Lab(tmp_path, samples(), head='method = { name = "own.py:Own" }')
    assert "found it" in lab.run("suggest", code=2)


def test_a_drive_without_locks_is_held_by_a_file(tmp_path, monkeypatch):
    def refuse(*args):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr("fcntl.flock", refuse)
    assert len(Lab(tmp_path, samples()).suggest(2)) == 2
    assert not list(tmp_path.glob(".*.busy"))


class TestDrafts:
    @pytest.fixture(autouse=True)
    def _in_a_folder_of_its_own(self, tmp_path, monkeypatch):
        monkeypatch.chdir(tmp_path)

    def drafted(self, rows, *flags):
        write_csv("past.csv", rows)
        self.printed = command("init", "past.csv", "--overwrite", "--maximize", "YS", *flags)
        with open("campaign.toml", "rb") as file:
            draft = tomllib.load(file)
        return draft, {each.get("name", "mixture"): each for each in draft["variables"]}

    @pytest.mark.parametrize("absent", ["", "-", "n/a", 0])
    def test_a_column_that_exists_under_one_level_gets_its_when(self, absent):
        rows = [
            {"annealed": "no", "hours": absent, "gas": absent}
            | (
                {"annealed": "yes", "hours": 2 + i % 5, "gas": ("Ar", "N2")[i % 4 // 2]}
                if i % 2
                else {}
            )
            | row
            for i, row in enumerate(samples(16))
        ]
        draft, found = self.drafted(rows)
        assert [found[name].get("when") for name in ("hours", "gas")] == [{"annealed": "yes"}] * 2
        assert (found["hours"]["low"], found["gas"]["levels"]) == (2, ["Ar", "N2"])
        assert ("constraints" in draft, "Unsure" in self.printed) == (False, False)
        assert self.drafted(rows, "--range", "hours=1:9")[1]["hours"]["when"] == {"annealed": "yes"}

    @settings(max_examples=20)
    @given(st.integers(0, 10**6), st.sampled_from(["", "-", "n/a", 0]), st.booleans())
    def test_nested_conditions_are_found_in_any_order_of_columns(self, seed, absent, declared):
        rng, rows = np.random.default_rng(seed), []
        for i in range(30):
            row = {"annealed": "No", "gas": absent, "flow": absent, "T": 700 + 50 * rng.integers(6)}
            if i % 3:
                row |= {"annealed": "Yes", "gas": ("vacuum", "Ar", "N2")[i // 3 % 3]}
                row["flow"] = absent if row["gas"] == "vacuum" else 10 * rng.integers(1, 5)
            rows.append(row)
        order = rng.permutation(list(rows[0])).tolist()
        rows = [{name: row[name] for name in order} | {"YS": rng.normal()} for row in rows]
        _, found = self.drafted(rows, *["--choice", "annealed=no,yes"] * declared)
        assert found["gas"]["when"] == {"annealed": "yes" if declared else "Yes"}
        assert found["flow"]["when"] == {"gas": ["Ar", "N2"]}
        assert "30 rows, all used" in self.printed

    def test_a_property_that_is_zero_for_some_levels_is_no_variable(self):
        charges = {"a": 0, "b": 1, "c": 2}
        levels = [{"ligand": k, "charge": charges[k]} for k in "abc" * 8]
        self.drafted([a | b for a, b in zip(levels, samples(24), strict=True)])
        assert "Left out: charge, as it follows from ligand" in self.printed

    def test_a_column_whose_parent_is_a_label_only_has_gaps(self):
        rows = [{"Operator": "AB"[i % 2], "flow": i % 2 * (1 + i % 3) or ""} for i in range(20)]
        _, found = self.drafted([a | b for a, b in zip(rows, samples(20), strict=True)])
        assert list(found) == ["mixture", "T", "quench"]

    def test_a_balance_makes_a_mixture(self):
        _, found = self.drafted([row | {"Fe": "bal."} for row in samples()])
        amounts = [row["Fe"] for row in samples()]
        assert found["mixture"]["components"]["Fe"] == [min(amounts), max(amounts)]
        assert (list(found), found["mixture"]["total"]) == (["mixture", "T", "quench"], 100)

    @pytest.mark.parametrize(
        ("column", "is_error"),
        [
            ("YS error", 1),
            ("SD", 1),
            ("±", 1),
            ("YS (SD)", 1),
            ("σy", 0),
            ("El error", 0),
            ("d", 0),
        ],
    )
    def test_a_column_of_errors_is_recognised(self, column, is_error):
        rows = [{k: r[k] for k in [*NAMES, "YS"]} | {column: r["El"] / 9} for r in samples()]
        assert self.drafted(rows)[0]["goals"][0].get("sd") == (column if is_error else None)

    def test_a_column_with_errors_in_its_cells_is_doubted_though_they_repeat(self):
        rows = [{"q": f"{10 * (1 + i % 3)} ± 1"} | row for i, row in enumerate(samples())]
        self.drafted(rows)
        assert "Unsure of q" in self.printed
        assert "its cells have errors or bounds" in self.printed

    def test_contexts_shared_settings_errors_and_fidelities_can_be_declared(self):
        rows = [row | {"fidelity": "ab"[i % 2]} for i, row in enumerate(with_weather(samples()))]
        flags = "--context", "Humidity", "--context", "lot", "--shared", "T", "--sd", "YS=9"
        draft, found = self.drafted(rows, *flags, "--fidelity", "a=0.1", "--fidelity", "b=1")
        assert [found["humidity"]["context"], found["lot"]["context"], found["T"]["shared"]] == [
            1
        ] * 3
        assert (draft["goals"][0]["sd"], draft["fidelities"]) == (9, {"a": 0.1, "b": 1})
        flags = "--overwrite", "--maximize", "YS", "--context", "Fe"
        assert "Fe" in command("init", "past.csv", *flags, "--mixture", "Fe,Co,Ni", code=2)

    def test_a_new_campaign_takes_its_variables_from_its_source(self):
        write_csv("old.csv", samples())
        command("init", "new.csv", "--maximize", "YS", "--source", "old.csv")
        assert read_csv("new.csv") == []
        shutil.copy("campaign.toml", "first.toml")
        draft, found = self.drafted(samples(2), "--source", "old.csv")
        assert draft["sources"] == [{"name": "old", "table": "old.csv"}]
        with open("first.toml", "rb") as file:
            assert list(found.values()) == tomllib.load(file)["variables"]

    def test_one_table_can_hold_the_campaign_and_its_source(self):
        rows = [{"series": "AB"[i % 2]} | row for i, row in enumerate(samples(30))]
        flags = "--where", "series=B", "--source", "past.csv", "--source-where", "series=A"
        draft, found = self.drafted(rows, *flags)
        assert (draft["where"], draft["sources"][0]["where"]) == ({"series": "B"}, {"series": "A"})
        assert ("series" in found, "15 results" in self.printed) == (False, True)


FEW = """
variables = [
    { type = "range", name = "T", low = 1, high = 8, step = 1 },
    { type = "range", name = "humidity", low = 20, high = 60, context = true },
]
"""


def test_another_days_humidity_does_not_make_a_sample_new(tmp_path):
    lab = Lab(tmp_path, [{"T": t, "humidity": 30 + t, "YS": t} for t in range(1, 6)], FEW)
    batch = lab.suggest(3)
    assert sorted((row["T"], float(row["humidity"])) for row in batch) == [(t, 35) for t in "678"]


def test_a_row_with_no_id_answers_the_repeat_of_a_suggestion(tmp_path):
    lab = Lab(tmp_path, samples(3))
    [first] = lab.suggest(1)
    lab.add(made(first))
    lab.suggest(1, "--repeat", 5)
    assert lab.pending() == ["S2"]
    lab.add(made(first, YS=510))
    assert lab.pending() == []
