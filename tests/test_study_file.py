"""`Study.save` and `Study.load`."""

import copy
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from distopt import Choice, Constraint, Goal, InputError, Mixture, Range, Space, Study
from distopt.methods import METHODS

SPACE = Space(
    [
        Mixture({"Fe": (0, 1), "Ni": (0, 1), "Cr": (0, 0.3)}, step=0.01),
        Range("hours", 1, 9, step=1),
        Choice("passes", [8, 1, 2]),
        Choice("quench", ["air", "water"], retired=["oil"]),
    ],
    [Constraint({"Ni": 1, "Cr": 1}, at_most=0.8)],
)
SMALL = {"episodes": 4, "updates": 4, "head_start": 1, "proposals": 16}
SETTINGS = {
    "dqn": SMALL,
    "dqn-paper": SMALL,
    "dqn-literal": {"episodes": 3, "warmup": 20},
    "dqn-online": {"warmup": 4, "hidden": [8]},
    "hybrid": {"switch": 6, "second": {"name": "dqn", **SMALL}},
}


def measure(design):
    return design["Fe"] * design["hours"] - design["passes"] / 9 if design["hours"] != 5 else None


def act(study, step):
    """Do one of the things that a user can, and return all that can be seen afterwards."""
    pending = study.pending
    if step == "ask":
        study.ask(2)
    elif step == "tell":
        study.tell(pending[::-2], [measure(each) for each in pending[::-2]])
    elif step == "withdraw":
        study.withdraw(pending[:1])
    else:
        own = {"Fe": 0.333, "Ni": 0.6, "Cr": 0.1, "hours": 2.5, "passes": 3, "quench": "oil"}
        study.reserve(own) if step == "reserve" else study.tell(own, 1.0)
    return repr((study.experiments, study.pending, study.results))


@pytest.mark.parametrize("name", METHODS)
def test_a_loaded_study_goes_on_exactly_as_it_would_have(tmp_path, name):
    study = Study(SPACE, {"name": name, **SETTINGS.get(name, {})}, "maximize", seed=3, initial=4)
    for step in ["ask", "ask", "tell", "own", "tell", "ask", "withdraw", "tell", "ask", "ask"]:
        act(study, step)
    study.save(tmp_path / "study.json")
    loaded = Study.load(tmp_path / "study.json")
    for step in ["tell", "ask", "tell", "ask"]:
        assert act(loaded, step) == act(study, step)
    assert loaded.diagnostics.method == study.diagnostics.method != "initial"


@given(st.lists(st.sampled_from(["ask", "tell", "withdraw", "reserve", "own"]), max_size=8))
def test_saving_after_every_step_changes_nothing(tmp_path_factory, steps):
    path = tmp_path_factory.mktemp("study") / "study.json"
    study = Study(SPACE, "random", initial=3, initial_design="random")
    study.save(path)
    for step in steps:
        loaded = Study.load(path)
        assert act(loaded, step) == act(study, step)
        loaded.save(path)


def test_candidates_goals_and_caution_are_saved(tmp_path):
    space = Space.from_candidates([{"a": a / 7, "b": b} for a in range(9) for b in "xyz"])
    goals = [Goal("s", "maximize", weight=2), Goal("e", target=1, weight=1, at_least=0)]
    study = Study(space, goals=goals, cautious=True)
    designs = study.ask(8)
    study.tell(designs, [{"s": each["a"], "e": 2 * each["a"]} for each in designs])
    study.save(tmp_path / "study.json")
    loaded = Study.load(tmp_path / "study.json")
    assert (loaded.space, loaded.spec, loaded.best) == (space, study.spec, study.best)
    assert loaded.ask(2) == copy.deepcopy(study).ask(2) == study.ask(2)


def test_where_a_replayed_ask_differs_the_logged_designs_stand(tmp_path):
    study, path = Study(SPACE, initial=3), tmp_path / "study.json"
    for step in ["ask", "ask", "tell", "ask"]:
        act(study, step)
    study.save(path)
    path.write_text(path.read_text().replace('"seed": 0', '"seed": 1'))
    loaded = Study.load(path)
    [new] = loaded.start(1)
    assert loaded.experiments == [*study.experiments, new]
    assert (new.id, loaded.pending) == (7, [*study.pending, new.design])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text[:-9], "is damaged"),
        (lambda text: "[1]", "is damaged"),
        (lambda text: json.dumps(json.loads(text) | {"format": 3}), "format 3.*Upgrade"),
        (lambda text: text.replace('"hours": ', '"h": '), "unknown variable 'h'"),
        (lambda text: text.replace('"value": 1.0', '"other": 1.0'), "unknown goal 'other'"),
    ],
)
def test_a_spoilt_file_is_refused_by_name(tmp_path, spoil, message):
    study, path = Study(SPACE), tmp_path / "study.json"
    act(study, "own")
    study.save(path)
    path.write_text(spoil(path.read_text()))
    with pytest.raises(InputError, match=f"study.json.*{message}"):
        Study.load(path)
