"""Rules one at a time: what a user may declare and tell, and what is refused."""

import itertools
import json
import math
import pickle
import random
import re
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pydantic import TypeAdapter

from distopt.errors import InputError
from distopt.space import Choice, Constraint, Forbid, Mixture, Range, Rule, Space, Variable
from distopt.space.descriptors import with_tables
from distopt.space.relaxation import Relaxation

ANNEALED = Choice("annealed", ["no", "yes"])
HOURS = Range("hours", 1, 8, step=1, when={"annealed": "yes"})
HUMIDITY = Range("humidity", 0, 100, context=True)


def drawn(space, n=400):
    return pd.DataFrame(space.decode(space.values(space.sample(np.random.default_rng(0), n))))


@pytest.mark.parametrize("stale", [None, math.nan, pd.NA, 5, 99, "n/a"])
def test_whatever_stands_for_an_inactive_variable_is_the_same_design(stale):
    space = Space([HOURS, ANNEALED])
    x = space.encode([{"annealed": "no", "hours": stale}, {"annealed": "no"}])
    np.testing.assert_array_equal(x[0], x[1])
    assert space.contains(x).all()
    assert space.decode(x)[0] == {"hours": None, "annealed": "no"}


def test_a_measured_number_counts_as_its_nearest_level():
    anneal = Choice("anneal", [0, 900, 1000])
    space = Space([anneal, Range("hours", 1, 8, when={"anneal": [900, 1000]})])
    told = [{"anneal": 912, "hours": 2}, {"anneal": 20, "hours": 2}]
    assert [each["hours"] for each in space.plain(told)] == [2, None]


@pytest.mark.parametrize("rules", [[], [Constraint({"t": 1, "u": 1}, at_most=0.05)]])
def test_a_fine_conditional_range_does_not_crowd_out_its_absence(rules):
    fine = Range("hours", 1, 8, when={"annealed": "yes"})
    space = Space([fine, ANNEALED, Range("t", 0, 1), Range("u", 0, 1)], rules)
    assert 0.4 < (drawn(space).annealed == "no").mean() < 0.6


def test_the_random_walk_keeps_the_share_of_an_inactive_variable():
    # Of the pairs (t, u), 66 meet the limit; of the triples with hours, 165 / 8 on average.
    variables = [HOURS, ANNEALED, Range("t", 0, 99, step=1), Range("u", 0, 99, step=1)]
    space = Space(variables, [Constraint({"hours": 1, "t": 1, "u": 1}, at_most=10)])
    with_hours = sum(math.comb(12 - hours, 2) for hours in range(1, 9)) / 8
    share = (drawn(space, 2000).annealed == "no").mean()
    assert share == pytest.approx(66 / (66 + with_hours), abs=0.06)


def test_an_equality_counts_an_inactive_variable_as_nothing():
    dopant = Range("dopant", 0.05, 0.3, when={"annealed": "yes"})
    variables = [dopant, ANNEALED, Range("a", 0, 1), Range("b", 0, 1)]
    space = Space(variables, [Constraint({"a": 1, "b": 1, "dopant": 1}, 1, 1)])
    for each in (space, space.restrict({"a": 1 / 3}), space.restrict({"b": 0.123456})):
        designs = drawn(each)
        np.testing.assert_allclose(designs.a + designs.b + designs.dopant.fillna(0), 1)
        assert set(designs.annealed) == {"no", "yes"}
        assert each.contains(each.encode(designs)).all()


def test_the_solver_finds_the_few_designs_that_rules_and_an_equality_leave():
    uses = [Choice(f"use {i}", [False, True]) for i in range(12)]
    amounts = [Range(f"x{i}", 50, 99, step=1, when={f"use {i}": True}) for i in range(12)]
    rules = [Constraint({each.name: 1 for each in amounts}, 60, 60)]
    rules += [Forbid({each.name: 60}) for each in amounts[1:]]
    designs = drawn(Space([*uses, *amounts], rules), 4).drop_duplicates()
    assert designs.x0.tolist() == [60]
    with pytest.raises(InputError, match="the space is empty"):
        Space([*uses, *amounts], [*rules, Forbid({"use 0": True})])


def test_a_thousand_rules_that_leave_one_design_in_a_million():
    draw, levels = random.Random(0), list("abcdefghij")
    variables = [Choice(f"v{i}", levels) for i in range(12)]
    pairs = itertools.product(itertools.combinations(variables, 2), levels, levels)
    rules = [Forbid({a.name: x, b.name: y}) for (a, b), x, y in pairs if draw.random() < 0.2]
    space, rng = Space(variables, rules), np.random.default_rng(0)
    start = levels = space.sample(rng, 200)
    for column in space.lattice.decisions:
        low, high = space.lattice.span(levels, column)
        levels = space.lattice.assign(levels, column, rng.integers(low, high + 1))
    found = np.vstack([start, levels, space.nearest(rng.integers(10, size=(50, 12)) * 1.0)])
    assert not space.breaches(space.values(found))
    assert len(np.unique(found, axis=0)) > 400


@pytest.mark.parametrize(
    ("iron", "options"),
    [((0.4, 1), {}), ((0, 1), {}), ((0, 1), {"max_components": 2}), ((0, 1), {"partial": True})],
)
@pytest.mark.parametrize("amount", [1 / 3, 0.004, 0.2])
def test_a_component_is_fixed_exactly(iron, options, amount):
    components = {"Cr": (0, 0.5), "Fe": iron, "Ni": (0, 1)}
    space = Space([Mixture(components, step=0.01, min_amount={"Ni": 0.1}, **options)])
    part = space.restrict({"Cr": amount})
    x = part.values(part.lattice.listing(10_000))
    assert (x[:, 0] == amount).all()
    assert x.sum(1).max() < 1 + 1e-12
    assert x.sum(1).min() > 1 - 1e-12 or "partial" in options
    assert not space.breaches(x)
    assert (x[:, 2] == 0).any()
    assert part.contains(x).all()
    if iron[0]:
        np.testing.assert_array_equal(x[:, 2], x[:, 2].round(2))


def test_a_context_is_no_part_of_the_candidates():
    listed = [{"t": 1.5}, {"t": 2, "humidity": 30}, {"t": 2, "humidity": None}]
    space = Space([Range("t", 0, 9), HUMIDITY], candidates=listed)
    assert space.candidates == [{"t": 1.5}, {"t": 2}, {"t": 2}]
    for humidity in (40.123, 104):
        part = space.restrict({"humidity": humidity})
        assert part.values(part.lattice.listing(9)).tolist() == [[1.5, humidity], [2, humidity]]
    assert space.contains(space.encode([{"t": 2, "humidity": 55}])).all()


def test_dropped_names_each_new_cause():
    variables = [ANNEALED, Mixture({"a": (0, 1), "b": (0, 1)}, min_amount={"a": 0.2})]
    listed = [{"annealed": x, "a": a, "b": 1 - a} for x in ("no", "yes") for a in (0.1, 0.9)]
    assert Space(variables, [Forbid({"annealed": "no"})], listed).dropped == {
        "with 'a' below 0.2 (min_amount) in the mixture of a, b": 2,
        "with the forbidden annealed = no": 1,
    }


def test_restricting_leaves_the_whole_space_alone():
    space = Space([ANNEALED, HOURS, HUMIDITY])
    part = pickle.loads(pickle.dumps(space.restrict({"humidity": 40}).restrict({"hours": 2.5})))
    assert (space.fixed, part.fixed) == ({}, {"humidity": 40, "hours": 2.5})
    assert drawn(part).drop_duplicates().to_numpy().tolist() == [["yes", 2.5, 40]]
    assert drawn(space).humidity.nunique() > 100


def test_the_relaxation_moves_nothing_fixed_or_inactive():
    mixture = Mixture({"a": (0, 1), "b": (0, 1), "c": (0, 1)})
    part = Space([ANNEALED, HOURS, HUMIDITY, mixture]).restrict({"humidity": 40, "b": 0.25})
    features = Relaxation(part).features(np.random.default_rng(0).random((50, 6)))
    np.testing.assert_allclose(features[:, [2, 4]], [[0.4, 0.25]] * 50)
    np.testing.assert_allclose(features[:, 3:].sum(1), 1)
    np.testing.assert_array_equal(features[:, 1] == 0, features[:, 0] < 0.5)


def test_declarations_survive_json_and_add_no_keys_unless_used():
    described = Choice("n", [1, 2.5], descriptors={1: {"a": 1, "b": math.nan}, 2.5: {"b": 2}})
    variables = [ANNEALED, HOURS, HUMIDITY, described, Mixture({"a": (0, 1)}, min_amount={"a": 1})]
    rules = [Forbid({"n": 1, "hours": [1, 2]}), Constraint({"hours": 1}, 4)]
    for kind, declared in ((Variable, variables), (Rule, rules)):
        adapter = TypeAdapter(list[kind])
        assert adapter.validate_json(adapter.dump_json(declared)) == declared
        stored = json.dumps([each.as_dict() for each in declared], allow_nan=False)
        assert adapter.validate_json(stored) == declared
    assert list(ANNEALED.as_dict()) == ["name", "levels", "retired", "type"]


def chain(**whens):
    return Space([Choice(name, ["x", "y"], when=when) for name, when in whens.items()])


def restricted(**fixed):
    rules = [Forbid({"hours": 3})]
    return Space([ANNEALED, HOURS, Mixture({"a": (0, 1), "b": (0, 1)})], rules).restrict(fixed)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: chain(a={"b": "x"}, b={"c": "x"}, c={"a": "x"}), "'a' depends on 'b', which dep"),
        (lambda: chain(a={"a": "x"}), "cycle: 'a' depends on 'a'"),
        (lambda: chain(a={"bb": "x"}, b=None), "the when of 'a': unknown variable 'bb'. Did you"),
        (lambda: chain(a={"b": "z"}, b=None), "the when of 'a': unknown level of 'b' 'z'"),
        (lambda: chain(a=None, b={"a": "x"}, c={"a": "y", "b": "x"}), "'c' can never exist"),
        (lambda: chain(a="b"), "choice 'a': when needs {variable: a level"),
        (lambda: Forbid({"a": []}), "forbid: give 'a' a level or a list"),
        (lambda: Forbid({}), "forbid needs {variable"),
        (
            lambda: Space([ANNEALED, HOURS], [Forbid({"hours": 9})]),
            "1 (forbid hours = 9): 'hours' has no",
        ),
        (lambda: Space([HUMIDITY], [Forbid({"humidity": 9})]), "is a range without a step"),
        (
            lambda: Space([ANNEALED], [Forbid({"annealed": ["no", "yes"]})]),
            "no levels for 'annealed'",
        ),
        (lambda: Range("t", 0, 1, shared=True, context=True), "'t' is both shared and context"),
        (lambda: Mixture({"a": (0, 1)}, min_amount={"b": 1}), "min_amount: unknown component 'b'"),
        (lambda: Mixture({"a": (0, 1)}, min_amount={"a": 2}), "above its upper bound"),
        (lambda: Space([ANNEALED, HOURS]).encode([{"annealed": "yes"}]), "1: no value for 'hours'"),
        (lambda: restricted(hour=2), "fixed: unknown variable 'hour'. Did you mean 'hours'?"),
        (lambda: restricted(hours=9), "'hours' runs from 1 to 8; found 9"),
        (lambda: restricted(hours=3), "no design is left with hours = 3"),
        (lambda: restricted(hours=2, annealed="no"), "left with hours = 2 and annealed = no"),
        (lambda: restricted(a=0.7, b=0.7), "the lower bounds sum to 1.4"),
        (lambda: restricted(a=0.7).restrict({"a": 0.2}), "already fixed at 0.7"),
        (lambda: Choice("c", ["a", "b"], descriptors={"a": {"x": 1}}), "'c': no numbers for 'b'"),
        (lambda: Choice("c", ["a"], descriptors={"a": {"x": math.inf}}), "'x' of 'a' must be a"),
        (lambda: Choice("c", ["a"], descriptors="c.csv"), "give them as {level"),
    ],
)
def test_what_cannot_be_right_is_refused_with_its_place(build, message):
    with pytest.raises(InputError, match=re.escape(message)):
        build()


TABLES = {
    "wide": "id,name,cone,homo\nL1,XPhos,256,\nL2,PPh3,145,-0.2\nL3,other,1,1\n",
    "transposed": "property,PPh3,XPhos\ncone,145,256\nhomo,-0.2,\n",
    "long": "variable,option,descriptor,value\nligand,PPh3,cone,145\nligand,PPh3,homo,-0.2\n"
    "ligand,XPhos,cone,256\nimpurity,PPh3,cone,7\n",
}


@pytest.mark.parametrize("shape", TABLES)
def test_descriptors_come_from_a_table_of_any_shape(tmp_path, shape):
    (tmp_path / "ligands.csv").write_text(TABLES[shape])
    declared = {"name": "ligand", "levels": ["PPh3", "XPhos"], "descriptors": "ligands.csv"}
    choice = Choice(**with_tables([declared], tmp_path)[0])
    table = Space([ANNEALED, choice]).coding.descriptors[1]
    np.testing.assert_array_equal(table, [[145, -0.2], [256, np.nan]])
    for index in (None, 1 if shape == "wide" else 0)[: 1 + (shape != "long")]:
        frame = pd.read_csv(tmp_path / "ligands.csv", index_col=index)
        assert Choice("ligand", choice.levels, descriptors=frame) == choice


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,cone\nPPh3,145\n", "no numbers for 'XPhos'"),
        ("name,cone\nPPh3,145\nXPhos,2\nPPh3,146\n", "'PPh3' has two rows that differ in 'cone'"),
        ("name,cone\nwater,145\n", "no column holds the levels"),
    ],
)
def test_a_faulty_table_of_descriptors_is_named(tmp_path, text, message):
    (tmp_path / "ligands.csv").write_text(text)
    declared = {"name": "ligand", "levels": ["PPh3", "XPhos"], "descriptors": "ligands.csv"}
    with pytest.raises(InputError, match=f"ligands.csv: descriptors of 'ligand': {message}"):
        with_tables([declared], tmp_path)


def test_the_manual_declares_one_space_in_python_and_in_toml():
    page = (Path(__file__).parents[2] / "docs/spaces.md").read_text()
    names = {}
    for block in re.findall(r"^```python\n(.*?)^```", page, re.S | re.M):
        exec(block, names)
    declared = tomllib.loads(re.search(r"^```toml\n(.*?)^```", page, re.S | re.M)[1])
    variables = TypeAdapter(list[Variable]).validate_python(declared["variables"])
    rules = TypeAdapter(list[Rule]).validate_python(declared["constraints"])
    assert Space(variables, rules) == names["space"]
    assert (drawn(names["space"], 2000).annealed == "no").mean() == pytest.approx(0.25, abs=0.03)


def test_a_column_of_oddly_written_numbers_is_not_dropped(tmp_path):
    (tmp_path / "d.csv").write_text("level,mass,charge,cas\na,1,(1.5),7-1-2\nb,2,(2),8-1-2\n")
    choice = {"name": "c", "levels": ["a", "b"], "descriptors": "d.csv"}
    with pytest.raises(InputError, match=r"d\.csv.*charge"):
        with_tables([choice], tmp_path)
