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


@pytest.mark.parametrize("method", ["random", "auto"])
@pytest.mark.parametrize("fidelities", [None, {"cheap": 0.1, "real": 1}])
def test_a_shared_value_is_one_that_can_fill_the_batch(method, fidelities):
    stock = [{"T": t, "x": x} for t in range(10) for x in range(1 if t < 8 else 8)]
    variables = [Range("T", 0, 9, step=1, shared=True), Range("x", 0, 9, step=1)]
    study = Study(Space(variables, candidates=stock), method, fidelities=fidelities)
    rounds = list(study.rounds(lambda designs: [each["T"] for each in designs], 24, batch=4))
    assert [len(each.designs) for each in rounds[:4]] == [4] * 4
    assert all(len({design["T"] for design in each.designs}) == 1 for each in rounds)
    assert study.pending == []
    if not fidelities:
        assert len(study.results) == len(stock)


def test_in_a_large_space_a_shared_value_that_is_nearly_used_up_is_passed_over():
    variables = [Range("T", 0, 1, step=1e-5, shared=True), Range("x", 0, 4, step=1)]
    study = Study(Space(variables), initial=0)
    told = [{"T": t, "x": x} for t in (0, 0.3, 0.6, 1) for x in (0, 1, 3, 4)]
    study.tell(told, [each["T"] + (each["x"] - 2) ** 2 for each in told])
    batch = study.ask(4)
    assert (len(batch), len({each["T"] for each in batch})) == (4, 1)
    assert study.pending == batch


def test_a_context_that_drifts_does_not_make_a_design_new():
    space = Space([Range("x", 0, 11, step=1), Range("humidity", 0, 100, context=True)])
    days = iter(range(30, 60))
    study = optimize(lambda d: {"value": (d["x"] - 7) ** 2, "humidity": next(days)}, space, 14)
    made = [each.design["x"] for each in study.results]
    assert sorted(made[:12]) == list(range(12))
    assert len(made) == 14


@pytest.mark.parametrize("fixed", [{"T": 800}, {"T": 750}])
def test_a_design_that_was_made_a_little_otherwise_is_not_asked_for_again(fixed):
    study = Study(Space([Range("x", 0, 3, step=1), Range("T", 700, 900, step=100)]), "random")
    for _ in range(4):
        [design] = study.ask(1, fixed)
        study.tell({**design, "x": design["x"] + 0.01}, 1)
    assert study.pending == []
    with pytest.raises(SpaceExhausted):
        study.ask(1, fixed)


def test_a_neighbour_does_not_answer_a_design_between_the_steps():
    space = Space([Range("T", 700, 900, step=100), Range("humidity", 0, 100, context=True)])
    study = Study(space)
    asked = study.ask(1, {"T": 740})
    study.tell({"T": 700, "humidity": 50}, 1)
    assert study.pending == asked


def test_a_withdrawn_design_does_not_bring_its_context_back():
    study = Study(SPACE, "random")
    old, new = study.ask(1, {"humidity": 10}), study.ask(1, {"humidity": 80})
    study.tell(new, [1])
    study.withdraw(old)
    assert study.ask(1)[0]["humidity"] == 80


def test_a_study_of_a_restricted_space_stays_in_it_when_saved():
    study = Study(SPACE.restrict({"ligand": "b", "humidity": 10}), "random")
    designs = study.ask(3) + Study.from_dict(study.to_dict()).ask(3)
    assert {(each["ligand"], each["humidity"]) for each in designs} == {("b", 10)}
