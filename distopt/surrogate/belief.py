"""What the GPs say about the goals: the one thing that model-based methods optimise."""

import copy
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from distopt.arrays import Floats, Ints
from distopt.goals import Goals
from distopt.surrogate.improvement import Hypervolume, folded, log_chance, log_ei
from distopt.surrogate.reach import Reach
from distopt.surrogate.regression import Fit

_PENALTY = 5.0
"""What missing a limit by one standard deviation adds to the loss."""


@dataclass(frozen=True)
class Aim:
    """One modelled outcome, and what is wanted of it on the model's scale."""

    fit: Fit
    weight: float = 0.0
    """Its share of the loss; 0 if it is only limited."""
    target: float | None = None
    limits: tuple[float, float] | None = None


class Belief:
    """Scores designs, given as features, for one or several goals. Smaller losses are better.

    `told` holds the mean of each aim at each told design. The incumbent is the best of these
    rather than the best measurement, so that noise is not chased.
    """

    def __init__(self, aims: list[Aim], goals: Goals, told: Tensor, reach: Reach | None) -> None:
        self._reach = reach
        self._aims, self._pareto, self._sign = aims, goals.pareto, goals[0].sign
        self._objectives = [j for j, aim in enumerate(aims) if aim.weight]
        self._weights = torch.tensor([aims[j].weight for j in self._objectives], dtype=told.dtype)
        self._known = told
        self.fallback = next((aim.fit.fallback for aim in aims if aim.fit.fallback), None)
        self.ranking: Ints = self._loss(told).argsort(stable=True).numpy()
        """The told designs, best first."""

    def loss(self, features: Floats) -> Floats:
        """Return the predicted figure of merit, plus a penalty for missing limits."""
        x = torch.tensor(features)
        loss = self._loss(torch.stack([aim.fit.mean(x) for aim in self._aims], 1))
        return (loss + self._reach.penalty(x) if self._reach else loss).numpy()

    def forecast(self, features: Floats) -> Floats:
        """Return the median prediction of the first goal, in the user's units."""
        fit = self._aims[0].fit
        return self._sign * fit.warp.inverse(fit.mean(torch.tensor(features)).numpy())

    def _log_ei(self, x: Tensor) -> Tensor:
        """Return log(expected improvement × chance of meeting the limits), differentiable."""
        means, variances = [], []
        score = -self._reach.penalty(x) if self._reach else x.new_zeros(())
        for aim in self._aims:
            mean, variance = aim.fit.moments(x)
            if aim.limits:
                score = score + log_chance(mean, variance.sqrt(), *aim.limits)
            if aim.target is not None:
                mean, variance = folded(mean - aim.target, variance)
            means += [mean] * bool(aim.weight)
            variances += [variance] * bool(aim.weight)
        if not means or len(self._feasible) == 0:
            return score
        if self._pareto:
            moments = torch.stack(means, 1), torch.stack(variances, 1)
            return score + self._hypervolume.log_gain(*moments)
        gap, variance = x.new_tensor(self._incumbent), x.new_zeros(())
        for weight, mean, part in zip(self._weights.tolist(), means, variances, strict=True):
            gap, variance = (
                gap.sub(mean, alpha=weight),
                variance.add(part, alpha=weight**2),
            )
        return score + log_ei(gap, variance.sqrt())

    def log_ei(self, features: Floats) -> Floats:
        """Return log(expected improvement × chance of meeting the limits)."""
        return self._log_ei(torch.tensor(features)).numpy()

    def log_ei_gradient(self, features: Floats) -> tuple[Floats, Floats]:
        """Return `log_ei` and its gradient: (m, d) -> (m,), (m, d)."""
        x = torch.tensor(features, requires_grad=True)
        with torch.enable_grad():
            values = self._log_ei(x)
            slopes = torch.autograd.grad(values.sum(), x)[0]
        return values.detach().numpy(), slopes.nan_to_num(0, 0, 0).numpy()

    def with_pending(self, features: Floats) -> "Belief":
        """Return the belief once pending designs have turned out as predicted."""
        if len(features) == 0:
            return self
        x, grown = torch.tensor(features), copy.copy(self)
        means = torch.stack([aim.fit.mean(x) for aim in self._aims], 1)
        grown._reach = self._reach and self._reach.assuming(x)
        grown._known = torch.cat([self._known, means])
        grown._aims = [Aim(a.fit.assuming(x), a.weight, a.target, a.limits) for a in self._aims]
        for name in ("_feasible", "_incumbent", "_hypervolume"):
            vars(grown).pop(name, None)
        return grown

    def _losses(self, means: Tensor) -> Tensor:
        targets = [self._aims[j].target for j in self._objectives]
        columns = zip(means[:, self._objectives].T, targets, strict=True)
        losses = [z if target is None else (z - target).abs() for z, target in columns]
        return torch.stack(losses, 1) if losses else means[:, :0]

    def _shortfall(self, means: Tensor) -> Tensor:
        limited = [
            (z, aim.limits) for z, aim in zip(means.T, self._aims, strict=True) if aim.limits
        ]
        return sum(
            ((z - z.clamp(*limits)).abs() for z, limits in limited), means.new_zeros(len(means))
        )

    def _loss(self, means: Tensor) -> Tensor:
        losses = self._losses(means)
        loss = losses @ self._weights
        if self._pareto:  # Chebyshev's form reaches the hollow parts of a front, too.
            ideal = self._losses(self._known).amin(0)
            loss = ((losses - ideal) * self._weights).amax(1) + 0.05 * loss
        return loss + _PENALTY * self._shortfall(means)

    @cached_property
    def _feasible(self) -> Tensor:
        return self._losses(self._known[self._shortfall(self._known) == 0])

    @cached_property
    def _incumbent(self) -> float:
        return float((self._feasible @ self._weights).min())

    @cached_property
    def _hypervolume(self) -> Hypervolume:
        return Hypervolume(self._feasible, self._losses(self._known).amax(0))


def aim_at(goals: Goals, j: int, fit: Fit, weight: float) -> Aim:
    """Carry goal j's target and limits to the scale of its model."""
    goal = goals[j]
    edges = np.sort(goal.sign * np.array(goal.limits))
    finite = np.isfinite(edges)
    edges[finite] = fit.warp(edges[finite])
    target = None if goal.target is None else float(fit.warp(np.array([goal.target]))[0])
    return Aim(fit, weight, target, (float(edges[0]), float(edges[1])) if goal.is_limited else None)
