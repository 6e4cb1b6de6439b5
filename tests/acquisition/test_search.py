"""The searches of `auto`, and how they take turns."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import distopt
from distopt import Choice, Constraint, Goal, Mixture, Range, Space, Study
from distopt.acquisition.local_model import LocalModel
from distopt.acquisition.searches import Evolution
from distopt.acquisition.trust_region import Subspace, minimise_quadratic
from distopt.surrogate.belief import Belief

GLOBAL = {"name": "auto", "turns": ["exploit", "far"]}
LOCAL = {"name": "auto", "turns": ["local"]}
seeds = st.integers(0, 2**32)


def box(d):
    return Space([Range(f"x{i}", -1, 1) for i in range(d)])


def valley(design):
    """A cone about 0.3 whose sides are a thousand times steeper across than along."""
    x = np.array([value for value in design.values() if not isinstance(value, str)]) - 0.3
    return float(np.sqrt(x @ x + 1e3 * x.sum() ** 2))


def fitted(rng, function, noise=0.0):
    offsets = np.vstack([np.zeros(3), rng.normal(0, 0.1, (40, 3))])
    values = function(offsets) + rng.normal(0, noise, len(offsets))
    return LocalModel(np.eye(3)).fit(offsets, values, steps=16)


def bowl(offsets):
    return np.square((offsets - 0.05) @ [[3, 1, 0], [0, 1, 2], [1, 0, 1]]).sum(1)


@given(seeds, st.floats(0.01, 10))
def test_no_point_within_the_radius_beats_the_step(seed, radius):
    rng = np.random.default_rng(seed)
    gradient, half = rng.normal(size=4), rng.normal(size=(4, 4))
    hessian = half @ half.T - rng.choice([0, 1]) * np.eye(4)
    [step] = minimise_quadratic(gradient, hessian, np.array([radius]))
    others = rng.normal(size=(500, 4))
    others *= np.linalg.norm(step) * rng.random((500, 1)) / np.linalg.norm(others, axis=1)[:, None]
    values = [each @ gradient + each @ hessian @ each / 2 for each in (step, *others)]
    assert np.linalg.norm(step) < 1.05 * radius
    assert values[0] == min(values)


@pytest.mark.parametrize("seed", range(3))
def test_the_expansion_holds_the_derivatives_of_the_mean(seed):
    fit = fitted(np.random.default_rng(seed), lambda x: bowl(x) + np.sin(9 * x).sum(1))
    gradient, hessian = fit.expansion()
    u = np.random.default_rng(seed).normal(0, 1e-3, 3)
    back, here, forth = fit.predict(np.outer([-1, 0, 1], u) @ fit.unwhiten)[0]
    # The expansion is in the model's own unit of value, which the ratio does not depend on.
    expected = u @ hessian @ u / (gradient @ u)
    assert (back - 2 * here + forth) / ((forth - back) / 2) == pytest.approx(expected, rel=0.02)


def test_a_quadratic_is_fitted_closely_and_noise_is_averaged():
    rng = np.random.default_rng(0)
    probes = rng.normal(0, 0.04, (50, 3))
    for noise, error in ((0, 1e-4), (0.02, 0.015)):
        mean, _ = fitted(rng, bowl, noise).predict(probes)
        assert np.sqrt(np.mean((mean - bowl(probes)) ** 2)) < error


def test_a_pending_design_narrows_the_doubt_and_keeps_the_mean():
    fit, probes = fitted(np.random.default_rng(0), lambda x: np.sin(30 * x).sum(1)), 0.1 * np.eye(3)
    (mean, sd), grown = fit.predict(probes), fit.with_pending(probes[:1]).with_pending(probes[1:2])
    np.testing.assert_allclose(grown.predict(probes)[0], mean)
    np.testing.assert_allclose(grown.predict(probes), fit.with_pending(probes[:2]).predict(probes))
    assert (grown.predict(probes)[1][:2] < 0.8 * sd[:2]).all()


def test_the_free_directions_leave_out_labels_totals_and_fixed_variables():
    mixture = Mixture({"a": (0, 1), "b": (0, 1), "c": (0, 0.2)})
    others = [Range("t", 1, 2), Range("p", 3, 3), Choice("gas", ["Ar", "N2", "air"])]
    free = Subspace(Space([mixture, *others]), {}, np.zeros(6, bool))
    assert free.size == 3
    np.testing.assert_allclose([1, 1, 0.2, 0] @ free.basis, 0, atol=1e-9)


def test_the_default_descends_a_narrow_valley_where_the_global_searches_stall():
    def regrets(method):
        return [distopt.optimize(valley, box(4), 80, method, seed=s).best.value for s in range(2)]

    assert 3 * np.median(regrets("auto")) < np.median(regrets(GLOBAL))


def distance(design):
    return sum((v - 0.3) ** 2 if not isinstance(v, str) else len(v) for v in design.values())


@pytest.mark.parametrize(
    ("space", "least"),
    [
        (Space([Range("a", 0.5, 1), Range("b", -1, 1), Range("c", 0.01, 10, log=True)]), 0.04),
        (Space([Mixture(dict.fromkeys("abcd", (0, 1)), step=0.001)]), 0.01),
        (Space(box(3).variables, [Constraint({"x0": 1, "x1": 1}, at_most=0.2)]), 0.08),
        (Space([*box(2).variables, Choice("gas", ["N", "Ar", "air"])]), 1),
    ],
)
def test_the_local_search_reaches_an_optimum_on_an_edge(space, least):
    study = distopt.optimize(distance, space, 50, LOCAL)
    assert space.contains(study.history.x).all()
    assert study.best.value == pytest.approx(least, abs=1e-3)


def test_the_local_search_follows_a_limit():
    def outcomes(design):
        return {"cost": design["x0"] + design["x1"], "size": design["x0"] ** 2 + design["x1"] ** 2}

    goals = [Goal("cost", "minimize"), Goal("size", at_most=0.5)]
    best = distopt.optimize(outcomes, box(2), 40, LOCAL, goals=goals).best
    assert best.meets_limits
    assert best.value < -0.995


def test_the_local_search_keeps_out_of_a_region_that_fails():
    def fragile(design):
        return None if design["x0"] > 0.1 else distance(design)

    study = distopt.optimize(fragile, box(2), 50, LOCAL)
    assert study.best.value < 0.1  # The edge has 0.04.
    assert study.history.failed[15:].mean() < 0.5


def test_a_study_built_anew_searches_near_the_best_design_and_not_near_a_typo():
    designs = Study(box(2), initial=30).ask(30)
    values = [1 + distance(design) for design in designs]
    values[np.argmax(values)] *= -1
    study = Study(box(2), LOCAL, cautious=True)
    study.tell(designs, values)
    assert distance(study.ask(3)[0]) < 0.01


def test_the_turns_rotate_and_one_that_passes_leaves_it_to_the_next(monkeypatch):
    taken, add = [], Evolution.add
    monkeypatch.setattr(Evolution, "add", lambda s, *rest: taken.append(s.draws) or add(s, *rest))
    method = {"name": "auto", "turns": ["exploit", "local", "far"]}
    distopt.optimize(distance, box(4), 15, method, initial=9)
    # The local search passes until it has 12 results. Only `far` draws random designs.
    assert taken == [0, 200, 200, 0, 200]


def test_a_small_space_is_searched_whole_for_its_greatest_expected_improvement(monkeypatch):
    scored, log_ei = [], Belief.log_ei
    monkeypatch.setattr(Belief, "log_ei", lambda s, x: scored.append(len(x)) or log_ei(s, x))
    space = Space([Choice(name, ["a", "bb", "ccc", "dddd"]) for name in "xyz"])
    distopt.optimize(distance, space, 10, initial=8)
    assert scored.count(4**3) == 2


def test_the_shortlist_picks_what_scoring_every_design_again_would(monkeypatch):
    space = Space([Range(name, 0, 1, step=0.1) for name in "xyz"])

    def batch():
        study = distopt.optimize(distance, space, 12, initial=12)
        return study.ask(10)

    lazy = batch()
    monkeypatch.setattr("distopt.acquisition.shortlist._CHUNK", 11**3)
    assert lazy == batch()


def test_the_local_search_finds_the_optimum_that_goes_with_a_context():
    space = Space([*box(3).variables, Range("humidity", -1, 1, context=True)])

    def loss(design):
        return (
            sum((design[f"x{i}"] - design["humidity"] / 2) ** 2 for i in range(3))
            + design["humidity"]
        )

    study, rng = Study(space, LOCAL), np.random.default_rng(0)
    for humidity in rng.uniform(-1, 1, 40).tolist():
        [design] = study.ask(1, fixed={"humidity": humidity})
        assert design["humidity"] == humidity
        study.tell([design], [loss(design)])
    assert loss(study.ask(1, fixed={"humidity": 0.5})[0]) == pytest.approx(0.5, abs=5e-3)


def test_the_local_search_moves_only_the_variables_that_exist():
    routes = [Range(f"{r}{i}", -1, 1, when={"route": r}) for r in ("a", "bbb") for i in range(3)]
    space = Space([Choice("route", ["a", "bbb"]), *routes])

    def loss(design):
        return distance({name: value for name, value in design.items() if value is not None})

    study = distopt.optimize(loss, space, 40, LOCAL)
    assert study.best.value == pytest.approx(1, abs=1e-4)
    best = study.history.levels[study.history.y.argmin()]
    assert Subspace.around(study.history, best).size == 3


@pytest.mark.parametrize("goals", [["f"], ["f", "g"]])
@pytest.mark.parametrize(
    "fixed", [{"a": 0.25}, {"t": 0.123456, "gas": "N"}, {"a": 0.2, "b": 0.3, "t": 0.5}]
)
def test_every_design_has_the_fixed_values(goals, fixed):
    mixture = Mixture(dict.fromkeys("abcd", (0, 1)), step=0.01)
    space = Space([mixture, Range("t", 0, 1), Choice("gas", ["N", "Ar"])])
    study = Study(space, goals=[Goal(name, "minimize") for name in goals], initial=24)
    for count, values in ((3, fixed), (21, {}), (4, fixed), (2, {})):
        designs = study.ask(count, fixed=values)
        assert len({tuple(each.values()) for each in designs}) == count
        assert all(each.items() >= values.items() for each in designs)
        assert study.diagnostics.fallback is None
        study.tell(
            designs, [dict(zip(goals, (distance(d), d["c"]), strict=False)) for d in designs]
        )
