"""Fixed values, contexts and shared settings, as every method must obey them."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from distopt import Choice, Forbid, InputError, Range, Space, SpaceExhausted, Study, optimize

SPACE = Space(
    [
        Choice("ligand", ["a", "b", "c"]),
        Choice("annealed", ["no", "yes"]),
        Range("hours", 1, 8, step=1, when={"annealed": "yes"}),
        Range("dose", 0, 1),
        Range("furnace", 700, 1200, step=25, shared=True),
        Range("humidity", 0, 100, step=5, context=True),
    ],
    [Forbid({"ligand": "a", "annealed": ["yes"]})],
)
SMALL = {"episodes": 16, "updates": 4, "head_start": 1, "proposals": 16}


def loss(design):
    best_dose = design["humidity"] / 100
    return (
        abs(design["furnace"] - 900) / 500
        + (design["dose"] - best_dose) ** 2
        - (design["hours"] or 0) / 20
    )


@pytest.mark.parametrize(
    "method",
    [
        "random",
        "auto",
        "bo-logei",
        {"name": "dqn", **SMALL},
        {"name": "hybrid", "switch": 10, "second": "auto"},
    ],
    ids=str,
)
def test_every_batch_obeys_the_rules(method):
    study, furnaces = Study(SPACE, method, initial=6), set()
    for humidity in (40, 42.5, None, 110):
        fixed = {} if humidity is None else {"humidity": humidity}
        designs = study.ask(4, fixed=fixed)
        assert len({tuple(each.values()) for each in designs}) == 4
        assert {each["humidity"] for each in designs} == {humidity or 42.5}
        [furnace] = {each["furnace"] for each in designs}
        furnaces.add(furnace)
        for each in designs:
            assert (each["hours"] is None) == (each["annealed"] == "no")
            assert (each["ligand"], each["annealed"]) != ("a", "yes")
        study.tell(designs, [*map(loss, designs)])
    assert study.pending == []
    assert len(furnaces) > 1


def test_a_context_that_turned_out_otherwise_still_answers_its_design():
    study = Study(SPACE)
    first, second = study.ask(2, fixed={"humidity": 40})
    study.tell(second | {"humidity": 63}, 1.0)
    assert study.pending == [first]
    assert study.results[0].design["humidity"] == study.ask(1)[0]["humidity"] == 63


def test_an_objective_may_report_the_context():
    readings = iter(range(10, 30))
    study = optimize(lambda d: {"value": loss(d), "humidity": next(readings)}, SPACE, 8, batch=4)
    assert [each.design["humidity"] for each in study.results] == list(range(10, 18))


def test_refills_cannot_share_a_setting():
    with pytest.raises(InputError, match="'furnace' is shared by a batch"):
        optimize(loss, SPACE, 8, parallel=2)
    study = optimize(loss, SPACE, 4, parallel=2, fixed={"furnace": 800})
    assert {each.design["furnace"] for each in study.results} == {800}


@settings(max_examples=10)
@given(st.floats(0, 10), st.sampled_from(["random", "auto"]), st.booleans())
def test_no_design_is_repeated_under_a_fixed_value(value, method, reloaded):
    study, seen = Study(Space([Range("a", 0, 10, step=1), Range("b", 0, 5, step=1)]), method), []
    for _ in range(3):
        designs = study.ask(2, fixed={"a": value})
        study.tell(designs, [each["b"] for each in designs])
        seen += designs
        if reloaded:
            told, study = study.results, Study(study.space, method)
            study.tell([each.design for each in told], [each.value for each in told])
    assert sorted(each["b"] for each in seen) == list(range(6))
    with pytest.raises(SpaceExhausted, match="Fix fewer values"):
        study.ask(1, fixed={"a": value})


def test_a_refused_ask_leaves_nothing_behind():
    study = Study(SPACE)
    for fixed in ({"ligand": "a", "annealed": "yes"}, {"lignad": "a"}, {"ligand": "z"}, ["a"]):
        with pytest.raises(InputError):
            study.ask(2, fixed=fixed)
    assert study.experiments == study.pending == study.log.events == []
