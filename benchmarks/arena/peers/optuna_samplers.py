"""Optuna's samplers at their defaults: the GP, TPE, and CMA-ES with margin."""

import math
import warnings
from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np
import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.samplers import BaseSampler, CmaEsSampler, GPSampler, TPESampler
from optuna.trial import TrialState

from benchmarks.arena.peers.cube import onto
from distopt.space import Choice, Design, Mixture, Space


class _Optuna:
    """Stepped variables are integers to Optuna, and a mixture is weights scaled to its total."""

    def __init__(self, space: Space, seed: int) -> None:
        self.space = space
        self._distributions: dict[str, BaseDistribution] = {}
        self._grids: dict[str, tuple[float, float]] = {}  # origin and step of each integer
        self._sorted: dict[str, list[float]] = {}  # a choice of numbers is searched by their rank
        for variable in space.variables:
            if isinstance(variable, Mixture):
                for name, (low, high) in variable.components.items():
                    self._add_number(name, low, high, variable.step)
            elif not isinstance(variable, Choice):
                self._add_number(
                    variable.name, variable.low, variable.high, variable.step, variable.log
                )
            elif not variable.ordered:
                levels = range(len(variable.levels))
                self._distributions[variable.name] = CategoricalDistribution(list(levels))
            else:
                self._add_number(variable.name, 0, len(variable.levels) - 1, 1)
                self._sorted[variable.name] = sorted(map(float, variable.levels))
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
            self.study = optuna.create_study(sampler=self._sampler(seed))
        self._open: deque[optuna.Trial] = deque()

    def _sampler(self, seed: int) -> BaseSampler:
        raise NotImplementedError

    def _add_number(
        self, name: str, low: float, high: float, step: float | None, log: bool = False
    ) -> None:
        if step is None or log:
            self._distributions[name] = FloatDistribution(low, high, log=log)
        else:
            self._distributions[name] = IntDistribution(0, math.floor((high - low) / step + 1e-9))
            self._grids[name] = (low, step)

    def ask(self, n: int) -> list[Design]:
        trials = [self.study.ask(self._distributions) for _ in range(n)]
        self._open.extend(trials)
        origin, step = np.array([self._grids.get(name, (0, 1)) for name in self.space.names]).T
        params = [[trial.params[name] for name in self.space.names] for trial in trials]
        x = origin + step * np.array(params, dtype=float)
        for name, levels in self._sorted.items():
            j = self.space.names.index(name)
            x[:, j] = np.take(levels, x[:, j].astype(int))
        return self.space.decode(onto(self.space, x))

    def tell(self, designs: list[Design], values: Sequence[float]) -> None:
        """Close the open trials in the order asked; other designs join as finished trials."""
        for x, value in zip(self.space.encode(designs), values, strict=True):
            failed = math.isnan(value)
            if self._open:
                state = TrialState.FAIL if failed else TrialState.COMPLETE
                self.study.tell(self._open.popleft(), None if failed else value, state)
            elif not failed:
                params = {n: self._param(n, v) for n, v in zip(self.space.names, x, strict=True)}
                self.study.add_trial(
                    optuna.trial.create_trial(
                        params=params, distributions=self._distributions, value=float(value)
                    )
                )

    def _param(self, name: str, value: float) -> Any:
        if isinstance(self._distributions[name], FloatDistribution):
            return float(value)
        if name in self._sorted:
            return self._sorted[name].index(value)
        origin, step = self._grids.get(name, (0, 1))
        return round((value - origin) / step)


class GP(_Optuna):
    """`GPSampler`."""

    def _sampler(self, seed: int) -> BaseSampler:
        return GPSampler(seed=seed)


class TPE(_Optuna):
    """`TPESampler`."""

    def _sampler(self, seed: int) -> BaseSampler:
        return TPESampler(seed=seed)


class CMA(_Optuna):
    """`CmaEsSampler` with the margin that keeps it moving on integers."""

    def _sampler(self, seed: int) -> BaseSampler:
        return CmaEsSampler(seed=seed, with_margin=True)
