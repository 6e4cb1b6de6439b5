"""Sources: what they steer, what they must not, and what the user is told of them."""

import pickle

import numpy as np
import pytest

from distopt import Goal, Range, Space, Study
from distopt.goals import Goals
from distopt.surrogate.options import SurrogateOptions
from distopt.surrogate.surrogate import Knowledge, ResultArrays, Surrogate

CUBE = Space([Range(name, 0, 1, step=0.01) for name in "abc"])
OLD = np.random.default_rng(0).random((60, 3)).round(2)
NEW = np.random.default_rng(1).random((10, 3)).round(2)


def designs(x):
    return [dict(zip("abc", row, strict=True)) for row in x.tolist()]


def truth(x, shift=0.0):
    return ((x - [0.7 + shift, 0.25, 0.5]) ** 2).sum(1) + 0.1 * np.sin(6 * x[:, 1])


def with_source(values, method="auto", x=OLD, **options):
    study = Study(CUBE, method, **options)
    study.tell(designs(x), values, source="old")
    return study


def run(study, rounds):
    for _ in range(rounds):
        asked = study.ask(2)
        study.tell(asked, truth(CUBE.encode(asked)))
    return study.history.x


def share_better(x):
    return (truth(np.random.default_rng(2).random((2000, 3))) < truth(x).min()).mean()


SMALL_DQN = {"name": "dqn", "episodes": 16, "updates": 4, "head_start": 1, "proposals": 8}


@pytest.mark.parametrize(
    "method", ["auto", "bo-logei", SMALL_DQN, {"name": "auto", "surrogate": "botorch"}]
)
def test_a_related_source_steers_from_the_first_design(method):
    x = run(with_source(truth(OLD, 0.05), method), 3)
    assert share_better(x[:1]) < 0.02
    assert share_better(x[[3]]) > 0.5  # the control


def test_a_source_may_be_on_any_scale():
    plain, scaled = (run(with_source(a * truth(OLD, 0.05) + b), 2) for a, b in ((1, 0), (512, -64)))
    np.testing.assert_allclose(plain, scaled, atol=0.011)


def test_a_reversed_source_is_turned_around():
    study = with_source(-truth(OLD, 0.05))
    assert share_better(run(study, 4)) < 0.02
    assert [each.verdict for each in study.usefulness] == ["reversed"]


def test_a_shuffled_source_changes_nothing():
    study = with_source(np.random.default_rng(0).permutation(truth(OLD)))
    np.testing.assert_array_equal(run(study, 5), run(Study(CUBE), 5))


def test_each_source_is_judged_on_the_goals_that_it_has():
    study = Study(CUBE, goals=[Goal("y", "minimize"), Goal("z", at_most=0.5)])
    study.tell(designs(OLD), [{"y": each} for each in 30 * truth(OLD, 0.05)], source="close")
    study.tell(designs(OLD), [{"y": np.sin(9 * c), "z": a} for a, _, c in OLD], source="odd")
    assert {each.verdict for each in study.usefulness} == {"too early"}
    study.tell(designs(NEW), np.column_stack([truth(NEW), NEW[:, 0]]))
    found = {(each.source, each.goal): each for each in study.usefulness}
    assert {key: each.verdict == "helps" for key, each in found.items()} == {
        ("close", "y"): True,
        ("odd", "y"): False,
        ("odd", "z"): True,
    }
    assert found["close", "y"].correlation > 0.9
    assert len(study.ask(3)) == 3


def test_a_source_sharpens_predictions_and_their_intervals_hold():
    test, errors = np.random.default_rng(3).random((200, 3)), []
    for study in (Study(CUBE), with_source(truth(OLD, 0.05))):
        study.tell(designs(NEW[:6]), truth(NEW[:6]))
        prediction = study.predict(designs(test))["value"]
        errors.append(np.abs(prediction.mean - truth(test)).mean())
    low, high = prediction.interval()
    assert errors[1] < errors[0] / 2
    assert ((low < truth(test)) & (truth(test) < high)).mean() > 0.8


def test_a_result_that_a_source_foretells_is_no_suspect():
    def peaked(x):
        return x[:, 0] - 20 * np.exp(-((x[:, 2] / 0.05) ** 2))

    x = np.vstack([OLD[OLD[:, 2] > 0.2][:14], [0.5, 0.5, 0]])
    values, alone, informed = peaked(x), Study(CUBE), with_source(peaked(OLD))
    for study in (alone, informed):
        study.tell(designs(x), values)
    assert (len(alone.suspects), len(informed.suspects)) == (1, 0)


@pytest.mark.parametrize("shared", [False, True])
def test_the_gradient_of_log_ei_is_right_with_a_source(shared):
    x, goals = OLD[:10] if shared else NEW, Goals([Goal("y", "minimize")])
    own, old = (
        ResultArrays.exact(x, truth(x)[:, None]),
        ResultArrays.exact(OLD, truth(OLD, 0.1)[:, None]),
    )
    surrogate = Surrogate(SurrogateOptions(), goals, CUBE.coding, 0, False)
    belief = pickle.loads(pickle.dumps(surrogate.fit(Knowledge(own, x[:1] / 2, {"old": old}))))
    points, step = np.random.default_rng(4).random((2, 5, 3))
    gradient = belief.log_ei_gradient(points)[1]
    change = belief.log_ei(points + 1e-6 * step) - belief.log_ei(points - 1e-6 * step)
    assert belief.sourced
    np.testing.assert_allclose(2e-6 * (gradient * step).sum(1), change, rtol=1e-2)


@pytest.mark.parametrize("cautious", [False, True])
def test_a_front_starts_from_a_source_and_survives_failures(cautious):
    goals = [Goal("y", "minimize"), Goal("z", "maximize")]
    study = with_source(np.column_stack([truth(OLD), OLD[:, 2]]), goals=goals, cautious=cautious)
    study.tell(first := study.ask(2), [None, None])
    assert study.diagnostics.method == "auto"
    assert not any(each in first for each in study.ask(3))


def test_the_incumbent_is_what_can_be_had_under_the_fixed_values():
    space = Space([Range("t", 0, 1), Range("humidity", 0, 1, context=True)])
    study, x = Study(space), np.random.default_rng(0).random((14, 2))
    study.tell(space.decode(x), (x[:, 0] - 0.4) ** 2 + 3 * x[:, 1])
    [design] = study.ask(1, fixed={"humidity": 1})
    assert design["t"] == pytest.approx(0.4, abs=0.1)
    assert study.diagnostics.log_ei > -15  # A dry day's best would put it below -1000.
