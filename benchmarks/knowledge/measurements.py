"""What known errors and bounds gain over taking each number at face value.

    python -m benchmarks.knowledge.measurements auto --seeds 5

A study is told 30 random results of a smooth function. With errors, a third of them are twenty
times as noisy as the rest. With bounds, the best third are only known to be below a limit. The
table gives the error of its predictions, and the regret of the best of its next four designs.
"""

import numpy as np

from benchmarks.arena import harness
from benchmarks.arena.runs import Method
from benchmarks.robustness import FUNCTIONS
from distopt import Measurement, Study
from distopt.arrays import Floats
from distopt.direction import sign

_TOLD, _TESTED, _BATCH, _FOR_OPTIMUM = 30, 300, 4, 20_000
_PRECISE, _ROUGH = 0.05, 1.0
"""The errors, in standard deviations of the function."""
_FLOOR = 0.01
"""Added to a regret, in those standard deviations, so that a lucky hit does not rule the mean."""


def trial(name: str, method: Method, kind: str, seed: int) -> Floats:
    """Return the log error, the log regret and the coverage: informed, then at face value."""
    function, rng = FUNCTIONS[name], np.random.default_rng(seed)
    space = function.space
    designs = space.decode(function.draw(rng, _TOLD + _TESTED)[0])
    truth = function.losses(designs)
    optimum = (sign(function.direction) * function.draw(rng, _FOR_OPTIMUM)[1]).min()
    sd = truth.std() * np.where(np.arange(len(truth)) % 3 == 0, _ROUGH, _PRECISE)
    sd = sd if kind == "errors" else np.full(len(truth), _PRECISE * truth.std())
    measured, limit = truth + sd * rng.standard_normal(len(sd)), np.quantile(truth, 1 / 3)
    told = [
        Measurement(y, error)
        if kind == "errors"
        else Measurement(max(y, limit), None, "<" if y < limit else None)
        for y, error in zip(measured[:_TOLD].tolist(), sd.tolist(), strict=False)
    ]
    found, usual = [], sd[_TOLD:] == sd.min()
    for values in (told, [each.value for each in told]):
        study = Study(space, method, seed=seed)
        study.tell(designs[:_TOLD], values)
        prediction = study.predict(designs[_TOLD:])["value"]
        low, high = prediction.interval()
        error = np.sqrt(np.mean((prediction.mean - truth[_TOLD:]) ** 2))
        regret = max(function.losses(study.ask(_BATCH)).min() - optimum, 0)
        inside = (low < measured[_TOLD:]) & (measured[_TOLD:] < high)
        found.append([np.log(error), np.log(regret + _FLOOR * truth.std()), inside[usual].mean()])
    return np.array(found)


def main() -> None:
    arguments, rows = harness.parser(__doc__, seeds=5).parse_args(), []
    for kind in ("errors", "bounds"):
        seeds = harness.seeds(arguments)
        tasks = [(name, arguments.method, kind, seed) for name in FUNCTIONS for seed in seeds]
        informed, plain = np.swapaxes(harness.in_pool(trial, tasks, arguments.processes), 0, 1)
        ratios = map(harness.ratio, (informed - plain).T[:2])
        rows.append([kind, *ratios, f"{informed[:, 2].mean():.0%} / {plain[:, 2].mean():.0%}"])
    header = ["Told", "Error, times", "Regret, times", "Inside 90 % intervals, with / without"]
    print(harness.markdown(header, rows))


if __name__ == "__main__":
    main()
