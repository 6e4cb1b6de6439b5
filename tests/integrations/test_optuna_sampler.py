"""The sampler against Optuna's own tests of a sampler, and on what those leave out."""

import math
import pickle
import threading

import optuna
import pytest
from optuna.testing import pytest_samplers
from optuna.trial import TrialState

from distopt.integrations.optuna import Sampler

optuna.logging.set_verbosity(optuna.logging.ERROR)


class TestOptunasContract(
    pytest_samplers.BasicSamplerTestCase,
    pytest_samplers.RelativeSamplerTestCase,
    pytest_samplers.MultiObjectiveSamplerTestCase,
):
    @pytest.fixture
    def sampler(self):
        return lambda: Sampler(seed=0, initial=2)


def run(objective, trials, **options):
    study = optuna.create_study(sampler=Sampler(seed=0), **options)
    study.optimize(objective, n_trials=trials, catch=(ZeroDivisionError,))
    return study


def modelled(study):
    return study.sampler._search.study


def bowl(trial):
    return sum((trial.suggest_float(name, -5, 5) - 1) ** 2 for name in "xy")


def test_every_kind_of_distribution_is_optimised_in_its_direction():
    def objective(trial):
        rate = trial.suggest_float("rate", 1e-6, 1, log=True)
        share = trial.suggest_float("share", 0.1, 0.9, step=0.1)
        count = trial.suggest_int("count", 1, 10**9, log=True)
        kind = trial.suggest_categorical("kind", [None, True, "a", float("nan")])
        assert type(count) is int
        logs = (math.log10(rate) + 4) ** 2 + (math.log10(count) - 3) ** 2
        return -logs - 20 * (share - 0.3) ** 2 - 3 * (kind is not None)

    study = run(objective, 40, direction="maximize")
    assert study.best_value > -0.3
    assert study.best_params["kind"] is None
    assert {each.params["share"] for each in study.trials[1:]} <= {k / 10 for k in range(1, 10)}


def test_conditions_are_inferred_from_choices_and_from_counts():
    def objective(trial):
        if trial.suggest_categorical("model", ["tree", "network"]) == "tree":
            return 2 + trial.suggest_float("depth", 0, 1)
        layers = trial.suggest_int("layers", 1, 2)
        return 1 / layers + sum(trial.suggest_float(f"w{k}", -1, 1) ** 2 for k in range(layers))

    study = run(objective, 35)
    conditions = {each.name: each.when for each in modelled(study).space.variables}
    assert conditions["depth"] == {"model": ("'tree'",)}
    assert conditions["w1"] == {"layers": (2,)}
    assert study.best_value < 0.55


def test_a_range_that_moves_is_still_searched_by_the_model():
    study = run(lambda t: (t.suggest_float("x", 0, 100) - 33) ** 2, 10)
    study.optimize(lambda t: (t.suggest_float("x", 40, 90) - 33) ** 2, n_trials=4)
    assert min(each.params["x"] for each in study.trials[10:]) < 40.1


def test_odd_spaces_run():
    def objective(trial):
        low = trial.suggest_int("low", 0, 20)
        odd = trial.suggest_int("seed", 0, 2**63) % 7 + trial.suggest_float("", 0, 1, step=1e-8)
        late = trial.suggest_float("late", 1, 1 + 1e-13) if trial.number > 5 else 0
        return odd + late + trial.suggest_int("dependent", low, 20)

    assert all(t.params["dependent"] >= t.params["low"] for t in run(objective, 12).trials)


def test_enqueued_trials_count_and_the_rest_of_one_suits_what_it_fixes():
    def objective(trial):
        x, y = trial.suggest_float("x", 0, 1), trial.suggest_float("y", 0, 1)
        return (x - y) ** 2 + 0.1 * x

    study = run(objective, 20)
    study.enqueue_trial({"x": 0.8})
    study.enqueue_trial({"x": 0.5, "y": 0.123456789})
    study.optimize(objective, n_trials=3)
    assert study.trials[20].params["y"] == pytest.approx(0.8, abs=0.15)
    assert [each.design for each in modelled(study).results] == [
        t.params for t in study.trials[:22]
    ]


def test_failures_are_avoided_and_a_pruned_trial_never_leads():
    def objective(trial):
        x = trial.suggest_float("x", 0, 1)
        if x > 0.75:
            trial.report(-100, step=0)
            raise optuna.TrialPruned
        return (x - 0.5) ** 2 / (x > 0.25)

    study = run(objective, 25)
    states = [each.state for each in study.trials]
    assert {TrialState.FAIL, TrialState.PRUNED} <= set(states)
    assert states[-12:].count(TrialState.COMPLETE) >= 8
    assert modelled(study).best.design["x"] == pytest.approx(0.5, abs=0.01)


def test_constraints_are_met():
    def objective(trial):
        x = trial.suggest_float("x", 0, 10)
        trial.set_constraint("floor", 4 - x)
        return x

    assert run(objective, 15).best_value == pytest.approx(4, abs=0.05)


@pytest.mark.parametrize("count", [2, 5])
def test_several_objectives_are_traded_off(count):
    def objective(trial):
        x, waste = trial.suggest_float("x", 0, 1), trial.suggest_float("waste", 0, 1)
        return [x + waste, x - waste, *[waste] * (count - 2)]

    study = run(objective, 14, directions=["minimize", "maximize", *["minimize"] * (count - 2)])
    assert sorted(each.params["waste"] for each in study.trials)[3] < 0.02


def test_a_study_goes_on_from_its_storage_or_from_a_pickled_sampler(tmp_path):
    storage = f"sqlite:///{tmp_path}/study.db"
    first = run(bowl, 12, storage=storage, study_name="bowl")
    assert [t.params for t in run(bowl, 12).trials] == [t.params for t in first.trials]
    for sampler, known in ((Sampler(), 12), (pickle.loads(pickle.dumps(first.sampler)), 13)):
        study = optuna.load_study(study_name="bowl", storage=storage, sampler=sampler)
        study.optimize(bowl, n_trials=1)
        assert len(modelled(study).results) == known


def test_a_sampler_forgets_one_study_for_the_next_and_sees_all_of_hyperbands_brackets():
    sampler = Sampler(seed=0)
    for trials in (3, 9):
        pruner = optuna.pruners.HyperbandPruner(max_resource=27)
        study = optuna.create_study(sampler=sampler, pruner=pruner, study_name="same")
        study.optimize(lambda t: t.report(1, 1) or t.should_prune() + bowl(t), n_trials=trials)
        assert [each.value for each in modelled(study).results] == [
            each.value for each in study.trials[:-1]
        ]


def test_threads_and_processes_never_run_the_same_parameters():
    together = threading.Barrier(4, timeout=60)

    def objective(trial):
        value = trial.suggest_int("x", 0, 30)
        together.wait()
        return value

    storage = optuna.storages.InMemoryStorage()
    study = run(lambda t: t.suggest_int("x", 0, 30), 1, storage=storage, study_name="shared")
    study.optimize(objective, n_trials=12, n_jobs=4)
    for _ in range(4):  # as from processes that have the same seed
        other = optuna.load_study(study_name="shared", storage=storage, sampler=Sampler(seed=0))
        other.ask().suggest_int("x", 0, 30)
    assert len({each.params["x"] for each in study.trials}) == 17


def test_a_space_that_is_used_up_or_too_wide_is_drawn_at_random():
    study = run(lambda t: t.suggest_int("x", 0, 3), 8)
    assert sorted(each.value for each in study.trials[:4]) == [0, 1, 2, 3]
    words = [f"word {k}" for k in range(600)]
    with pytest.warns(UserWarning, match="drawn at random: word"):
        study = run(lambda t: 0 * len(t.suggest_categorical("word", words)) + bowl(t), 3)
    assert modelled(study).space.names == ("x", "y")
