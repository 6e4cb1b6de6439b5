"""What every method promises."""

import numpy as np
import pytest
from scipy.spatial.distance import pdist

import distopt
from distopt import Choice, Constraint, InputError, Mixture, Range, Space, SpaceExhausted, Study
from distopt.methods import METHODS, resolve
from distopt.rl.network import Adam
from distopt.team import InlineTeam

SMALL_DQN = {"episodes": 8, "updates": 4, "passes": 2, "chunk": 2, "warmup": 4, "proposals": 16}
SMALL_DQN["head_start"] = 1
QUICK = {
    "dqn": SMALL_DQN,
    "dqn-paper": SMALL_DQN,
    "dqn-literal": {"episodes": 3, "warmup": 20},
    "dqn-online": {"hidden": [16, 16], "warmup": 12, "training_batch": 16},
    "hybrid": {"switch": 8, "second": {"name": "dqn", **SMALL_DQN}},
    "bo-ei": {"steps": 3},
    "bo-logei": {"steps": 3},
}
ALLOY = Mixture(
    {"Fe": (0, 0.6), "Co": (0, 0.5), "Ni": (0.1, 0.6), "Cr": (0, 0.3)}, max_components=3
)
VARIABLES = [ALLOY, Range("K", 773, 1373, step=25), Range("h", 0.1, 10, log=True)]
SPACES = {
    "mixed": Space([*VARIABLES, Choice("quench", ["air", "oil", "water"])]),
    "constrained": Space(VARIABLES, [Constraint({"Co": 1, "Ni": 1}, at_most=0.5)]),
    "candidates": Space.from_candidates(
        [{"a": i % 7, "b": i**0.5, "c": "xyz"[i % 3]} for i in range(60)]
    ),
}
every_method = pytest.mark.parametrize("name", METHODS)


def quick(name):
    return {"name": name, **QUICK.get(name, {})}


def bowl(design):
    return sum(len(v) if isinstance(v, str) else np.log1p(abs(v - 0.3)) for v in design.values())


def run(name, space=SPACES["mixed"], objective=bowl, budget=12, **options):
    study = Study(space, quick(name), initial=6, **options)
    rounds = list(study.rounds(lambda designs: list(map(objective, designs)), budget, batch=3))
    return study, rounds


@every_method
@pytest.mark.parametrize("kind", SPACES)
def test_designs_are_feasible_new_and_start_from_the_same_ones(name, kind):
    study, rounds = run(name, SPACES[kind])
    x = study.history.x
    assert len(np.unique(x, axis=0)) == 12
    assert study.space.contains(x).all()
    np.testing.assert_array_equal(x[:6], run("random", SPACES[kind])[0].history.x[:6])
    assert rounds[-1].diagnostics.method != "initial"
    assert [each.diagnostics.fallback for each in rounds] == [None] * 4


@every_method
def test_a_seed_gives_the_same_designs_at_any_worker_count(name):
    first = run(name, seed=3)[0].history.x
    np.testing.assert_array_equal(run(name, seed=3, team=InlineTeam(3))[0].history.x, first)
    assert not np.array_equal(run(name, seed=4)[0].history.x, first)


@every_method
def test_maximising_mirrors_minimising(name):
    mirrored = run(name, objective=lambda design: -bowl(design), direction="maximize")[0]
    np.testing.assert_array_equal(mirrored.history.x, run(name)[0].history.x)


@every_method
def test_a_small_space_is_used_up_exactly(name):
    study, _ = run(name, Space([Range("x", 0, 6, step=1), Choice("y", ["a", "b"])]), budget=50)
    assert len(np.unique(study.history.x, axis=0)) == len(study.history.x) == 14
    with pytest.raises(SpaceExhausted):
        study.ask()


@every_method
@pytest.mark.parametrize(
    "values", [[1.0] * 6, [1, 2, 3, 1e12, 2, 1], [1, np.nan, 2, np.inf, None, 3], [np.nan] * 6]
)
def test_awkward_values_do_not_stop_a_study(name, values):
    study = Study(SPACES["mixed"], quick(name), initial=6)
    study.tell(study.ask(6), values)
    assert len(study.ask(2) + study.ask(2)) == len(study.pending) == 4


@every_method
def test_several_goals_work_with_partial_results(name):
    goals = [
        distopt.Goal("a", "maximize"),
        distopt.Goal("b", target=1),
        distopt.Goal("c", at_most=0.3),
    ]

    def measure(d):
        return {"a": bowl(d) + 9 * d["Fe"], "b": d["h"], "c": d["Fe"] if d["K"] < 1300 else None}

    study, _ = run(name, objective=measure, goals=goals)
    assert len(np.unique(study.history.x, axis=0)) == 12
    designs = [result.design for result in study.results]
    within = [d for d in designs if d["K"] < 1300 and d["Fe"] <= 0.3]

    def front(designs):
        losses = np.array([[-measure(d)["a"], abs(d["h"] - 1)] for d in designs])
        beaten = ((losses <= losses[:, None]).all(2) & (losses < losses[:, None]).any(2)).any(1)
        return {str(d) for d, lost in zip(designs, beaten, strict=True) if not lost}

    assert {str(result.design) for result in study.front} == front(within) != front(designs)


@pytest.mark.parametrize("name", ["auto", "dqn", "bo-ei", "bo-logei"])
def test_models_beat_random_search(name):
    space = Space([Range(f"x{i}", 0, 20, step=1) for i in range(4)])

    def best(method):
        def distance(design):
            return sum((value - 3 * i - 4) ** 2 for i, value in enumerate(design.values()))

        return distopt.optimize(distance, space, 30, method, batch=2, initial=10).best.value

    assert best(name) <= 4 < best("random")


@pytest.mark.parametrize("name", ["auto", "dqn", "dqn-paper", "bo-ei", "bo-logei"])
def test_designs_that_are_out_together_can_be_told_apart(name):
    space = Space([Range("K", 300, 400), Range("bar", 1, 2)])
    study = Study(space, quick(name), initial=12)
    designs = study.ask(12) + [{"K": 330 + i / 50, "bar": 1.4 + i % 3 / 500} for i in range(9)]
    study.tell(designs, [(d["K"] - 330) ** 2 / 1e4 + (d["bar"] - 1.4) ** 2 for d in designs])
    out = study.ask(4) + [study.ask(1)[0] for _ in range(4)]
    assert pdist(space.features(space.encode(out)), "chebyshev").min() > 0.00999
    assert study.diagnostics.fallback is None


def test_the_agent_learns_the_surrogate():
    space = Space([Range(f"x{i}", 0, 10, step=1) for i in range(6)])

    def proposed(updates):
        method = {"name": "dqn", "updates": updates, "screen": False, "start": "fixed"}
        study = distopt.optimize(lambda d: sum(d.values()), space, 32, method, batch=4)
        return study.history.y[-4:].mean()

    assert proposed(200) < 8 < proposed(0)


def test_the_agent_improves_many_variables_at_once_and_only_if_it_is_trained():
    space = Space([Range(f"x{i}", 0, 50, step=1) for i in range(20)])

    def best(**settings):
        def distance(design):
            return sum((value - 2 * i - 5) ** 2 for i, value in enumerate(design.values()))

        method = {"name": "dqn", **settings}
        return distopt.optimize(distance, space, 84, method, batch=16, initial=20).best.value

    assert 30 * best() < best(updates=0)


@every_method
def test_fixed_values_hold_and_are_let_go_again(name):
    study, _ = run(name)
    held = study.ask(3, fixed={"K": 800, "Co": 0.2})
    assert {(each["K"], each["Co"]) for each in held} == {(800, 0.2)}
    assert study.diagnostics.fallback is None
    assert all(each["K"] != 800 for each in study.ask(3))


def test_the_online_agent_learns_from_real_rewards():
    space = Space([Range(f"x{i}", 0, 10, step=1) for i in range(4)])
    method = {"name": "dqn-online", "hidden": [32, 32], "updates": 4, "training_batch": 64}
    values = distopt.optimize(lambda d: sum(d.values()), space, 300, method, batch=5).history.y
    assert values.min() == 0  # One design in 14,641.
    assert values[-100:].mean() < 0.75 * values[:75].mean()


def test_the_literal_schedule_updates_once_a_step(monkeypatch):
    steps = []
    monkeypatch.setattr(Adam, "step", lambda self, gradient: steps.append(1))
    method = {"name": "dqn-literal", "episodes": 10}
    distopt.optimize(bowl, Space([Range(n, 0, 5, step=1) for n in "abc"]), 21, method, initial=20)
    assert len(steps) == 30


def test_the_hybrid_switches_inside_a_batch():
    study, rounds = run("hybrid")
    assert [each.diagnostics.method for each in rounds] == ["initial", "initial", "dqn", "dqn"]
    alone = Study(SPACES["mixed"], "bo-logei", initial=6)
    alone.tell([result.design for result in study.results[:6]], study.history.y[:6, 0])
    assert alone.ask(2) == rounds[2].designs[:2]


def test_a_failed_fit_is_survived_and_recorded(monkeypatch):
    study, _ = run("bo-logei")
    monkeypatch.setattr(
        "distopt.surrogate.evidence.Evidence.with_gradient", lambda self, theta: (np.nan, theta)
    )
    assert len(study.ask(2)) == 2
    assert "GP fit failed" in study.diagnostics.fallback
    assert len(study.results) == 12


class Stubborn:
    """Proposes its start three times, then moves on."""

    def __init__(self, space, seed, start):
        self.asked, self.start, self.told = 0, start, []
        Stubborn.latest = self

    def ask(self, n):
        self.asked += 1
        return [{"x": self.start + self.asked // 4}]

    def tell(self, designs, values):
        self.told += [(design["x"], value) for design, value in zip(designs, values, strict=True)]


def test_an_external_optimiser_never_pays_for_a_repeat():
    method = {"name": f"{__name__}:Stubborn", "start": 50.2}
    space = Space([Range("x", 0, 1000, step=1)])
    study = distopt.optimize(lambda d: d["x"], space, 4, method, direction="maximize", initial=2)
    assert study.history.x[2:, 0].tolist() == [50, 51]
    assert Stubborn.latest.told[2:] == [(50.2, -50)] * 3


@every_method
def test_resolved_settings_resolve_to_themselves(name):
    settings = resolve(quick(name))
    assert resolve(settings.model_dump(mode="json")) == settings


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("dqm", "Did you mean 'dqn'"),
        ({"name": "dqn", "update": 0}, "Did you mean 'updates'"),
        ({"name": "dqn", "episodes": 0}, "episodes"),
        ({"name": "hybrid", "first": "bo"}, "first.*unknown method"),
        ({"updates": 0}, "name"),
    ],
)
def test_bad_settings_are_refused(spec, message):
    with pytest.raises(InputError, match=message):
        resolve(spec)


def test_the_default_finds_the_bottom_of_a_bowl_before_a_quadratic_is_determined():
    space = Space([Range(f"x{i}", 0, 50, step=1) for i in range(10)])

    def distance(design):
        return sum((value - 3 * i - 9) ** 2 for i, value in enumerate(design.values()))

    def regrets(method):
        runs = (distopt.optimize(distance, space, 32, method, seed=seed) for seed in range(3))
        return [study.best.value for study in runs]

    assert 10 * np.median(regrets("auto")) < np.median(
        regrets({"name": "auto", "kernel": "matern"})
    )
