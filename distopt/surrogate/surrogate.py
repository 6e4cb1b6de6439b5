"""The surrogate: a GP for each goal, published as an immutable `Belief`."""

import numpy as np
import torch

from distopt.arrays import Bools, Floats
from distopt.goals import Goals
from distopt.randomness import Role, stream
from distopt.surrogate.belief import Aim, Belief, aim_at
from distopt.surrogate.options import SurrogateOptions
from distopt.surrogate.reach import Reach
from distopt.surrogate.regression import Regression

_RISK_MARGIN = 0.15


class Surrogate:
    """Holds the hyperparameters from round to round."""

    def __init__(
        self, options: SurrogateOptions, goals: Goals, amounts: Bools, seed: int, cautious: bool
    ) -> None:
        self._goals, self._seed, self._cautious = goals, seed, cautious
        # A warp keeps the order of values but not their distances, which sums and targets need.
        plain = options.model_copy(update={"warp": False})
        self._regressions = [
            Regression(options if goals.objectives == [j] and goal.direction else plain, amounts)
            for j, goal in enumerate(goals)
        ]
        self._failures = Regression(plain, amounts)

    def fit(self, features: Floats, y: Floats, pending: Floats) -> Belief:
        """Model the told designs; failed and pending ones count as already explored."""
        measured, x = ~np.isnan(y), torch.tensor(features)
        fits = [
            regression.fit(features[rows], goal.sign * values[rows])
            for regression, goal, values, rows in zip(
                self._regressions, self._goals, y.T, measured.T, strict=True
            )
        ]
        weights = np.zeros(len(fits))
        if objectives := self._goals.objectives:
            if self._goals.pareto:
                shares = stream(self._seed, Role.GOALS, len(y)).exponential(size=len(objectives))
            else:
                units = [fits[j].warp.unit * fits[j].warp.sd for j in objectives]
                shares = self._goals.factors(y) * units
            weights[objectives] = shares / shares.sum()
        aims = [aim_at(self._goals, j, fit, weights[j]) for j, fit in enumerate(fits)]
        told = [
            fit.posterior.fitted if rows.all() else fit.mean(x)
            for fit, rows in zip(fits, measured.T, strict=True)
        ]
        failed = measured.sum(1) == 0
        if failed.any():
            # The risk of failing is one more outcome, limited to a little above what successful
            # designs ran. That fences off a region that fails, and ignores scattered failures.
            risk = self._failures.fit(features, failed.astype(float))
            margin = _RISK_MARGIN / (risk.warp.unit * risk.warp.sd)
            most = float(risk.posterior.fitted[~failed].median()) + margin
            aims.append(Aim(risk, limits=(-np.inf, most)))
            told.append(
                torch.where(torch.tensor(failed), 1e3, risk.posterior.fitted.clamp_max(most))
            )
        reach = Reach.of(x[~failed]) if self._cautious else None
        belief = Belief(aims, self._goals, torch.stack(told, 1), reach)
        return belief.with_pending(np.vstack([pending, features[failed]]))
