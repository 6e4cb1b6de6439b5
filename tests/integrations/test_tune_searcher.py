"""The searcher against Tune's contract, without Ray, and once in a real `Tuner`."""

import json
import math
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from ray import tune
from ray.tune.search import ConcurrencyLimiter, Repeater

from distopt import InputError
from distopt.integrations.tune import Searcher

PLANE = {"x": tune.uniform(-5, 5), "y": tune.uniform(-5, 5)}


def bowl(config):
    return (config["x"] - 1) ** 2 + (config["y"] + 2) ** 2


def drive(searcher, loss, trials, first=0):
    configs = []
    for number in range(first, first + trials):
        configs.append(config := searcher.suggest(f"t{number}"))
        searcher.on_trial_complete(f"t{number}", {"loss": loss(config)})
    return configs


def searching(space, **options):
    searcher = Searcher(seed=0, **options)
    assert searcher.set_search_properties("loss", "min", space)
    return searcher


@pytest.mark.parametrize(
    "domain",
    [
        tune.randint(-2, 5),
        tune.qrandint(1, 10, 3),
        tune.qrandint(0, 6, 1),
        tune.lograndint(1, 9),
        tune.qlograndint(2, 12, 2),
        tune.quniform(-0.3, 0.4, 0.1),
        tune.qloguniform(0.25, 2, 0.25),
        tune.choice([3, 1.5, 2]),
        tune.choice([True, 1, "1", None, (1, 2), len]),
    ],
)
def test_a_discrete_domain_gives_just_the_values_that_tune_draws(domain):
    def named(values):
        return sorted({repr(round(v, 9) + 0.0 if type(v) is float else v) for v in values})

    drawn = named(domain.sample(random_state=seed) for seed in range(300))
    configs = drive(searching({"v": domain}, method="random"), lambda _: 0, len(drawn) + 2)
    assert named(each["v"] for each in configs[: len(drawn)]) == drawn
    assert named(each["v"] for each in configs) == drawn


def test_continuous_nested_and_conditional_domains_are_optimised():
    space = {
        "fixed": {"name": "a", "table": np.arange(3)},
        "a/b": (tune.randn(10, 2), [tune.loguniform(1e-6, 1)]),
        "model": tune.choice([{"kind": "tree"}, {"kind": "net", "width": tune.qrandn(0, 3, 0.5)}]),
        "twice": tune.sample_from(lambda config: 2 * config["a/b"][0]),
    }

    def loss(config):
        (centre, [rate]), model = config["a/b"], config["model"]
        assert config["twice"] == 2 * centre
        assert list(config["fixed"]["table"]) == [0, 1, 2]
        assert ("width" in model) == (model["kind"] == "net")
        return (centre - 12) ** 2 + (math.log10(rate) + 4) ** 2 + (model.get("width", 9) - 2) ** 2

    assert min(map(loss, drive(searching(space), loss, 35))) < 0.3


def test_points_to_evaluate_come_first_whole_partial_or_outside_the_space():
    space = PLANE | {"m": tune.choice(["none", {"k": tune.randint(0, 5)}])}
    points = [{"x": 0.123456789, "y": 9, "m": {"k": 3}}, {"x": 2}, {"m": "other", "extra": 1}]
    searcher = searching(space, points_to_evaluate=points)
    configs = drive(searcher, bowl, 4)
    assert [config | point for config, point in zip(configs, points, strict=False)] == configs[:3]
    assert all(each.keys() >= space.keys() for each in configs)
    told = searcher._search.study.results
    assert [each.value for each in told] == [bowl(configs[k]) for k in (0, 1, 3)]
    assert told[0].design["config['m']#1['k']"] == 3


def test_each_way_that_a_trial_can_end():
    searcher = searching(PLANE)
    for name in "abcde":
        searcher.suggest(name)
    searcher.on_trial_result("a", {"loss": 1.0})
    searcher.on_trial_complete("a", error=True)
    searcher.on_trial_result("b", {"loss": 2.0})
    searcher.on_trial_result("b", {"other": 0})
    searcher.on_trial_complete("b")  # stopped while paused
    searcher.on_trial_complete("c", {"loss": math.nan})
    searcher.on_trial_complete("d")  # removed before it ran
    searcher.on_trial_complete("e", {"loss": np.float32(3)})
    searcher.on_trial_complete("e", {"loss": 4})
    searcher.on_trial_complete("unknown", {"loss": 5})
    result = {"loss": 6.0, "done": True}
    elsewhere = SimpleNamespace(config={"x": 0, "y": 0}, status="TERMINATED", last_result=result)
    searcher.add_evaluated_trials([elsewhere], "loss")
    searcher.suggest("f")
    ends = [(each.state, each.outcomes.get("loss")) for each in searcher._search.study.experiments]
    assert ends == [
        ("failed", None),
        ("done", 2),
        ("failed", None),
        ("withdrawn", None),
        ("done", 3),
        ("done", 6),
        ("pending", None),
    ]


def test_several_metrics_keep_their_modes():
    space = {"x": tune.uniform(0, 1), "waste": tune.uniform(0, 1)}
    searcher = Searcher(metric=["cost", "gain", "seen"], mode=["min", "max", "obs"], seed=0)
    searcher.set_search_properties("cost", "min", space)
    wastes = []
    for name in map(str, range(14)):
        x, waste = searcher.suggest(name).values()
        searcher.on_trial_complete(name, {"cost": x + waste, "gain": x - waste, "seen": 0})
        wastes.append(waste)
    assert searcher._search.study.goals.names == ["cost", "gain"]
    assert sorted(wastes)[3] < 0.02


def test_a_restored_searcher_goes_on_as_if_unbroken(tmp_path):
    points = [{"x": 0, "y": 0}]
    unbroken = drive(searching(PLANE, points_to_evaluate=points), bowl, 14)
    first = searching(PLANE, points_to_evaluate=points)
    drive(first, bowl, 9)
    running = first.suggest("t9")
    first.save_to_dir(tmp_path)
    [path] = tmp_path.iterdir()
    assert json.loads(path.read_text())["format"] == 1
    second = Searcher(points_to_evaluate=points)
    second.restore_from_dir(tmp_path)
    second.set_search_properties("loss", "min", PLANE)
    for searcher in (second, pickle.loads(pickle.dumps(first))):
        searcher.on_trial_complete("t9", {"loss": bowl(running)})
        assert drive(searcher, bowl, 4, first=10) == unbroken[10:]

    wider = searching(PLANE | {"x": tune.uniform(-9, 9)})
    wider.restore(path)
    wider.suggest("new")
    assert len(wider._search.study.results) == 9


def test_a_pickle_is_refused(tmp_path):
    (tmp_path / "state.pkl").write_bytes(pickle.dumps({"format": 1, "trials": {}, "suggested": 0}))
    with pytest.raises(InputError, match=r"state\.pkl"):
        Searcher().restore(tmp_path / "state.pkl")


def test_threads_and_tunes_wrappers():
    searcher = searching({"x": tune.randint(0, 8), "y": tune.randint(0, 8)})
    with ThreadPoolExecutor(4) as pool:
        batches = pool.map(lambda k: drive(searcher, bowl, 5, first=5 * k), range(4))
    assert len({str(config) for batch in batches for config in batch}) == 20

    limited = ConcurrencyLimiter(Repeater(inner := Searcher(), 2, set_index=False), 2)
    limited.set_search_properties("loss", "min", PLANE)
    assert limited.suggest("a") == limited.suggest("b")
    assert limited.suggest("c") is None
    limited.on_trial_complete("a", {"loss": 1})
    limited.on_trial_complete("b", {"loss": 3})
    assert inner._search.study.best.value == 2


def test_what_is_missing_is_named():
    with pytest.raises(InputError, match="param_space"):
        Searcher(metric="loss", mode="min").suggest("a")
    with pytest.raises(InputError, match="needs a mode"):
        Searcher(PLANE, "loss").suggest("a")
    assert not Searcher(PLANE).set_search_properties("loss", "min", PLANE)


SCRIPT = """
import json, pathlib, sys, tempfile
import ray
from ray import tune
from distopt.integrations.tune import Searcher
from distopt.runtime.session import offline

def trainable(config):
    loss = None if config["x"] == 3 else config["f"](config["twice"])
    return {"scores": {"loss": loss}}

space = {
    "x": tune.grid_search([-1, 2, 3]),
    "f": tune.choice([abs, float]),
    "twice": tune.sample_from(lambda config: 2 * config["x"]),
}
with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as scratch:
    with offline(pathlib.Path(scratch)):
        ray.init("local", num_cpus=1, include_dashboard=False)
    config = tune.TuneConfig(
        search_alg=Searcher(), metric="scores/loss", mode="min", num_samples=6, reuse_actors=True
    )
    run = tune.RunConfig("run", sys.argv[1], verbose=0)
    grid = tune.Tuner(trainable, param_space=space, tune_config=config, run_config=run).fit()
    ray.shutdown()
print(json.dumps([each.metrics["scores"]["loss"] or 0 for each in grid]))
"""


def test_a_real_tuner_runs_each_configuration_once(tmp_path):
    command = [sys.executable, "-c", SCRIPT, str(tmp_path)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert sorted(json.loads(done.stdout.splitlines()[-1])) == [-2, 0, 0, 2, 4, 4]
    (restored := Searcher()).restore_from_dir(tmp_path / "run")
    assert restored._search.study.best.value == -2
