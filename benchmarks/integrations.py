"""The same scripts with Optuna's and Tune's default search, and with distopt's in its place.

    python -m benchmarks.integrations optuna|tune|pace [SEEDS]

`optuna` and `tune` print the median best loss. `pace` times a trial in a long Optuna study.
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import optuna

from distopt.integrations.optuna import Sampler

TRIALS, EARLY = 50, 20
Config = dict[str, Any]


def valley(config: Config) -> float:
    """A rotated valley with ripples, whose least value is 0."""
    rng = np.random.default_rng(0)
    rotation, centre = np.linalg.qr(rng.normal(size=(6, 6)))[0], rng.uniform(-3, 3, 6)
    z = rotation @ ([config[f"x{k}"] for k in range(6)] - centre)
    return float(np.geomspace(1, 10, 6) @ z**2 + (1 - np.cos(3 * z)).sum())


def error(model: Any) -> float:
    """Return the mean squared error over three folds of scikit-learn's diabetes data."""
    from sklearn.datasets import load_diabetes

    x, y = load_diabetes(return_X_y=True)
    x, y = x / x.std(0), (y - y.mean()) / y.std()
    folds = [np.arange(len(y)) % 3 == k for k in range(3)]
    return float(
        np.mean([((model.fit(x[~f], y[~f]).predict(x[f]) - y[f]) ** 2).mean() for f in folds])
    )


def svr(config: Config) -> float:
    from sklearn.svm import SVR

    return error(SVR(C=config["C"], epsilon=config["epsilon"], max_iter=2000, **config["kernel"]))


def tree(config: Config) -> float:
    from sklearn.tree import DecisionTreeRegressor

    return error(DecisionTreeRegressor(random_state=0, **config))


def optuna_valley(trial: optuna.Trial) -> float:
    return valley({f"x{k}": trial.suggest_float(f"x{k}", -5, 5) for k in range(6)})


def optuna_svr(trial: optuna.Trial) -> float:
    kernel: Config = {"kernel": trial.suggest_categorical("kernel", ["linear", "rbf", "poly"])}
    if kernel["kernel"] == "rbf":
        kernel["gamma"] = trial.suggest_float("gamma", 1e-5, 10, log=True)
    if kernel["kernel"] == "poly":
        kernel["degree"] = trial.suggest_int("degree", 2, 4)
        kernel["coef0"] = trial.suggest_float("coef0", 0, 2)
    cost = trial.suggest_float("C", 1e-3, 100, log=True)
    return svr({"kernel": kernel, "C": cost, "epsilon": trial.suggest_float("epsilon", 0, 1)})


def optuna_tree(trial: optuna.Trial) -> float:
    trial.suggest_int("max_depth", 1, 20)
    trial.suggest_int("min_samples_leaf", 1, 100, log=True)
    trial.suggest_float("max_features", 0.1, 1, step=0.1)
    trial.suggest_categorical("splitter", ["best", "random"])
    return tree(trial.params)


def with_optuna(objective: Callable[[optuna.Trial], float], ours: bool, seed: int) -> list[float]:
    study = optuna.create_study(
        sampler=Sampler(seed=seed) if ours else optuna.samplers.TPESampler(seed=seed)
    )
    study.optimize(objective, n_trials=TRIALS)
    return [each.value for each in study.trials]


def tune_scripts() -> dict[str, tuple[Callable[[Config], float], Config]]:
    from ray import tune

    kernels = [
        {"kernel": "linear"},
        {"kernel": "rbf", "gamma": tune.loguniform(1e-5, 10)},
        {"kernel": "poly", "degree": tune.randint(2, 5), "coef0": tune.uniform(0, 2)},
    ]
    shared = {"C": tune.loguniform(1e-3, 100), "epsilon": tune.uniform(0, 1)}
    return {
        "valley": (valley, {f"x{k}": tune.uniform(-5, 5) for k in range(6)}),
        "svr": (svr, {"kernel": tune.choice(kernels), **shared}),
    }


def with_tune(script: tuple[Callable[[Config], float], Config], ours: bool, seed: int) -> Any:
    from ray import tune
    from ray.tune.search import BasicVariantGenerator

    from distopt.integrations.tune import Searcher

    loss, space = script
    search = Searcher(seed=seed) if ours else BasicVariantGenerator(random_state=seed)
    config = tune.TuneConfig("min", "loss", search, num_samples=TRIALS, reuse_actors=True)
    with TemporaryDirectory() as folder:
        grid = tune.Tuner(
            lambda each: {"loss": loss(each)},
            param_space=space,
            tune_config=config,
            run_config=tune.RunConfig(storage_path=folder, verbose=0),
        ).fit()
        return [each.metrics["loss"] for each in grid]


def compare(run: Callable[[Any, bool, int], Any], scripts: dict[str, Any], seeds: int) -> None:
    print(f"| Script | Default at {EARLY} | distopt | Default at {TRIALS} | distopt | Seeds won |")
    for name, script in scripts.items():
        losses = [[run(script, ours, seed) for seed in range(seeds)] for ours in (False, True)]
        best = np.minimum.accumulate(losses, axis=2)
        medians = np.median(best[:, :, [EARLY - 1, -1]], axis=1).T.ravel()
        won = (best[1, :, -1] < best[0, :, -1]).sum()
        print(
            f"| {name} |", *(f"{each:.4g} |" for each in medians), f"{won} of {seeds} |", flush=True
        )


def pace() -> None:
    print("| Stored trials | Sampler | CPU ms, first trial | CPU ms, each of the next 20 |")
    for size in (100, 1000):
        stored = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
        stored.optimize(optuna_valley, n_trials=size)
        for sampler in (optuna.samplers.TPESampler(seed=0), Sampler(seed=0)):
            study = optuna.create_study(sampler=sampler)
            study.add_trials(stored.trials)
            times = []
            for trials in (1, 20):
                start = time.process_time()
                study.optimize(optuna_valley, n_trials=trials)
                times.append(1000 * (time.process_time() - start) / trials)
            print(f"| {size} | {sampler} | {times[0]:.0f} | {times[1]:.0f} |")


def main(what: str, seeds: str = "10") -> None:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    if what == "pace":
        with_optuna(optuna_valley, True, 0)  # so that imports are not timed
        pace()
    elif what == "optuna":
        scripts = {"valley": optuna_valley, "svr": optuna_svr, "tree": optuna_tree}
        compare(with_optuna, scripts, int(seeds))
    else:
        import ray

        from distopt.runtime.session import offline

        with TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as scratch:
            with offline(Path(scratch)):
                ray.init("local", num_cpus=1, include_dashboard=False, log_to_driver=False)
            try:
                compare(with_tune, tune_scripts(), int(seeds))
            finally:
                ray.shutdown()


if __name__ == "__main__":
    main(*sys.argv[1:])
