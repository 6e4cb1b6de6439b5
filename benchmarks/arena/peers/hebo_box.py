"""HEBO with its defaults, on a box of ranges without steps."""

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch
from hebo.design_space.design_space import DesignSpace
from hebo.optimizers.hebo import HEBO

from distopt.space import Design, Space


class Hebo:
    """HEBO draws from the global generators of NumPy and torch, so those are seeded."""

    def __init__(self, space: Space, seed: int) -> None:
        np.random.seed(seed)
        torch.manual_seed(seed)
        ranges = [
            {"name": each.name, "type": "num", "lb": each.low, "ub": each.high}
            for each in space.variables
        ]
        self._optimiser = HEBO(DesignSpace().parse(ranges), scramble_seed=seed)

    def ask(self, n: int) -> list[Design]:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return self._optimiser.suggest(n).to_dict("records")

    def tell(self, designs: list[Design], values: Sequence[float]) -> None:
        self._optimiser.observe(pd.DataFrame(designs), np.array(values, float)[:, None])
