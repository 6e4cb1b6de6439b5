"""What each part of the surrogate is worth, to the search and to predictions.

    DISTOPT_DATA=... python -m benchmarks.arena.kernel_parts

Runs and fits are paired by seed. Regret is averaged in logarithms over evaluations 41 to 100 of the
five main functions. Errors are mean absolute ones, on 100 new results, of a fit to 15 or 40.
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any
from unittest.mock import patch

import numpy as np

from benchmarks import robustness
from benchmarks.arena import harness, tables
from benchmarks.arena.cases import MAIN, case
from benchmarks.arena.runs import play
from distopt import Space
from distopt.arrays import Floats
from distopt.direction import sign
from distopt.surrogate.model import Observations
from distopt.surrogate.options import SurrogateOptions
from distopt.surrogate.outcome import Outcome
from distopt.surrogate.prior import PRIORS

_BUDGET, _SIZES = 100, (15, 40)
_FLOOR = 0.3
"""Added to regret, so that an optimum has a logarithm: about one level's worth."""
_NONE = (1e-12, 0.1)
FUNCTIONS = [name for name in MAIN if name != "hea"]  # it has no known optimum

PARTS: dict[str, tuple[dict[str, Any], str | None]] = {
    "Nothing": ({}, None),
    "All structure": ({"kernel": "matern"}, None),
    "The samples": ({"kernel": "structured"}, None),
    "The warp": ({"warp": False}, None),
    "The one-variable terms": ({}, "rough"),
    "The shared curvature": ({}, "bowl"),
    "The pairwise terms": ({}, "pairs"),
}
"""Each part's removal: settings, or the word that its priors' names begin with."""


def _regrets(settings: dict[str, Any], seeds: range) -> Iterator[float]:
    for name, seed in product(FUNCTIONS, seeds):
        short = replace(case(name, seed), budget=_BUDGET)
        run = play(short, {"name": "auto", **settings}, seed, stop_early=True)
        yield np.log(run.curve(_BUDGET)[40:] + _FLOOR).mean()


def _error(settings: dict[str, Any], space: Space, x: Floats, losses: Floats, n: int) -> float:
    features = space.features(x)
    data = Observations.exact(features[:n], losses[:n])
    model = Outcome(SurrogateOptions(**settings), space.coding, 0).fit(data)
    errors = model.in_units(model.fit.mean(features[n:])) - losses[n:]
    return np.log(np.abs(errors).mean())


def _errors_on_functions(settings: dict[str, Any], seeds: range) -> Iterator[float]:
    for function, n, seed in product(robustness.FUNCTIONS.values(), _SIZES, seeds):
        x, y = function.draw(np.random.default_rng(seed), n + 100, 0.05)
        yield _error(settings, function.space, x, sign(function.direction) * y, n)


def _errors_on_tables(settings: dict[str, Any], seeds: range) -> Iterator[float]:
    for name in tables.NAMES:
        problem, (designs, y) = tables.table_case(name).problem, tables.measurements(name)
        for n, seed in product(_SIZES, seeds[::2]):
            rows = np.random.default_rng(seed).permutation(len(y))[: n + 100]
            x = problem.space.encode([designs[row] for row in rows])
            yield _error(settings, problem.space, x, sign(problem.direction) * y[rows], n)


def measure(part: str, seeds: range) -> list[Floats]:
    """Return the logarithms of the regrets, and of the errors on functions and on tables."""
    settings, word = PARTS[part]
    with patch.dict(PRIORS, {name: _NONE for name in PRIORS if word and name.startswith(word)}):
        scores = (_regrets, _errors_on_functions, _errors_on_tables)
        return [np.array(list(score(settings, seeds))) for score in scores]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=8)
    seeds = range(parser.parse_args().seeds)
    whole = measure("Nothing", seeds)
    header = ["Regret, times", "Error on smooth functions, times", "On tables, times"]
    print(harness.markdown(["Without", *header], []))
    for part in list(PARTS)[1:]:
        changes = (less - full for less, full in zip(measure(part, seeds), whole, strict=True))
        print("|", " | ".join([part, *map(harness.ratio, changes)]), "|", flush=True)


if __name__ == "__main__":
    main()
