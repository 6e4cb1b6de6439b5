"""Train the three property networks, and score them beside extra trees."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.metrics import r2_score

from distopt.arrays import Floats
from distopt.problems.hea.alloys import ELEMENTS
from distopt.problems.hea.features import elemental_features
from distopt.problems.hea.measurements import Split, composition_groups, folds, random_split
from distopt.problems.hea.network import PropertyNetwork, fit_network
from distopt.threads import single_threaded

TREES = 300


@dataclass(frozen=True)
class Score:
    """R² over rows that took no part in fitting or in choosing the epoch."""

    property: str
    split: str
    rows: int
    network: float
    extra_trees: float


@single_threaded()
def train(
    inputs: Floats,
    properties: dict[str, Floats],
    *,
    epochs: int,
    seed: int,
    cross_validate: bool,
    on_score: Callable[[Score], None] = lambda score: None,
) -> tuple[dict[str, dict[str, NDArray[np.float32]]], list[Score]]:
    """Return each property's weights, from the 70/15/15 split, and the scores.

    `inputs` is (alloys, elements + process): atomic fractions, then the process conditions.
    """
    features = elemental_features()
    schemes = {"test": [random_split(len(inputs), seed)]}
    if cross_validate:
        schemes["five-fold, by composition"] = folds(
            composition_groups(inputs[:, : len(ELEMENTS)]), seed
        )
        schemes["five-fold, at random"] = folds(np.arange(len(inputs)), seed)

    weights, scores = {}, []
    for scheme, splits in schemes.items():
        for name, outputs in properties.items():
            networks = [
                fit_network(features, inputs, outputs, split.train, split.validation, epochs, seed)
                for split in splits
            ]
            if scheme == "test":
                state = networks[0].state_dict()
                weights[name] = {k: v.numpy() for k, v in state.items() if v.is_floating_point()}
            scores.append(Score(name, scheme, *_score(networks, splits, inputs, outputs, seed)))
            on_score(scores[-1])
    return weights, scores


def _score(
    networks: Sequence[PropertyNetwork],
    splits: Sequence[Split],
    inputs: Floats,
    outputs: Floats,
    seed: int,
) -> tuple[int, float, float]:
    """Return the number of test rows, and the networks' and the trees' R² over them all."""
    measured: list[float] = []
    by_network: list[float] = []
    by_trees: list[float] = []
    for network, split in zip(networks, splits, strict=True):
        # Trees have no epoch to choose, so they learn from the validation rows too.
        known = np.concatenate([split.train, split.validation])
        trees = ExtraTreesRegressor(TREES, random_state=seed).fit(inputs[known], outputs[known])
        measured.extend(outputs[split.test])
        by_network.extend(network.predict(inputs[split.test]))
        by_trees.extend(trees.predict(inputs[split.test]))
    return len(measured), r2_score(measured, by_network), r2_score(measured, by_trees)
