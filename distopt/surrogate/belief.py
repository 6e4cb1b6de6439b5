"""What the GPs say about the goals: the one thing that model-based methods optimise."""

import copy
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from distopt.arrays import Bools, Floats, Ints
from distopt.surrogate.improvement import Hypervolume, folded, log_chance, log_ei
from distopt.surrogate.model import Fit
from distopt.surrogate.outcome import OutcomeModel
from distopt.surrogate.reach import Reach
from distopt.surrogate.transfer import TransferFit, predictions

_PENALTY = 5.0
"""What missing a limit by one standard deviation adds to the loss."""
_AUGMENTATION = 0.05
"""The weighted sum's share in Chebyshev's scalarisation (Knowles 2006)."""
_IDEAL = 3.0
"""How good an objective is taken to get, in standard deviations, before any design is known."""
_NUDGE = 1e-5


@dataclass(frozen=True)
class Aim:
    """One modelled outcome, and what is wanted of it on the scale of its fit."""

    model: OutcomeModel
    weight: float = 0.0
    """Its share of the loss; 0 if it is only limited."""
    target: float | None = None
    limits: tuple[float, float] | None = None
    is_risk: bool = False
    """Whether the outcome is the risk of failing, rather than a goal."""


class Belief:
    """Scores designs, given as features, for one or several goals. Smaller losses are better.

    `told` holds the mean of each aim at each told design. The incumbent is the best of these
    rather than the best measurement, so that noise is not chased.
    """

    def __init__(self, aims: list[Aim], pareto: bool, told: Floats, reach: Reach | None) -> None:
        self._aims, self._pareto, self._known, self._reach = aims, pareto, told, reach
        self._fits: list[Fit] = [aim.model.fit for aim in aims]
        self._objectives = [j for j, aim in enumerate(aims) if aim.weight]
        self._weights = np.array([aims[j].weight for j in self._objectives])
        self.borrowed = any(aim.model.borrowed for aim in aims)
        """Whether a goal is still on a source's scale, for lack of results of its own."""
        self.sourced = any(isinstance(fit, TransferFit) for fit in self._fits)
        """Whether a source has a say."""
        self.related = max((a.model.relation.chance for a in aims if a.model.relation), default=0)
        """The greatest chance that a goal follows the sources."""
        self.fallback = next((aim.model.fallback for aim in aims if aim.model.fallback), None)
        self.ranking: Ints = self.loss_of(told).argsort(kind="stable")
        """The told designs, best first."""
        self.suspect: Bools = np.zeros(len(told), bool)
        """The told designs with a result that the others contradict. The GPs leave it out."""
        self.unconfirmed: list[int] = []
        """The suspects that would be best if they were right, and are due to be checked."""
        self.estimates: Floats = np.empty((0, 0))
        """The results, with those that have errors or bounds moved towards the fit."""
        self.flat = False
        """Whether most results tie, and none is better."""
        self.only_noise = False
        """Whether the results vary as mere noise would."""

    def loss(self, features: Floats) -> Floats:
        """Return the predicted figure of merit, plus a penalty for missing limits."""
        loss = self.loss_of(self._means(features))
        return loss + self._reach.penalty(features)[0] if self._reach else loss

    def lower_bound(self, features: Floats, width: float) -> Floats:
        """Return the `loss` less `width` standard deviations of the weighted objectives."""
        means, variances = np.transpose([fit.moments(features) for fit in self._fits], (1, 2, 0))
        sd = np.sqrt(variances[:, self._objectives] @ self._weights**2)
        bound = self.loss_of(means) - width * sd
        return np.asarray(bound + self._reach.penalty(features)[0] if self._reach else bound)

    def permits(self, features: Floats) -> Bools:
        """Tell which designs are within reach and unlikely to fail, whatever they may gain."""
        permitted = np.ones(len(features), bool)
        if self._reach:
            permitted &= self._reach.penalty(features)[0] == 0
        for aim, fit in zip(self._aims, self._fits, strict=True):
            if aim.is_risk and aim.limits:
                permitted &= fit.mean(features) <= aim.limits[1]
        return permitted

    def forecast(self, features: Floats) -> Floats:
        """Return each goal's median prediction in the user's units, or NaN: (m, goals)."""
        return np.column_stack(
            [
                aim.model.in_units(fit.mean(features)) + (np.nan if aim.model.borrowed else 0)
                for aim, fit in zip(self._aims, self._fits, strict=True)
                if not aim.is_risk
            ]
        )

    @property
    def has_incumbent(self) -> bool:
        """Whether any design is told or pending, on which to improve."""
        return len(self._known) > 0

    def leads(self, count: int) -> Floats:
        """Return up to `count` designs of each source with a say, from the end that looks best."""
        return np.vstack(
            [
                trend.designs[:: 1 if weight > 0 else -1][:count]
                for fit in self._fits
                if isinstance(fit, TransferFit)
                for weight, trend in zip(fit.weights, fit.trends, strict=True)
            ]
        )

    def spreads(self) -> Floats:
        """Return what 1 on each goal's scale is in its units, if it is not warped."""
        return np.array([aim.model.fit.warp.spread for aim in self._aims if not aim.is_risk])

    def source_loss(self, features: Floats) -> Floats:
        """Return what the sources alone say of the objectives, each taken at its word."""
        loss = np.zeros(len(features))
        for aim, fit in zip(self._aims, self._fits, strict=True):
            if isinstance(fit, TransferFit) and aim.target is None:
                loss += aim.weight * predictions(fit.trends, features) @ np.abs(fit.weights)
        return loss

    def log_ei(self, features: Floats) -> Floats:
        """Return log(expected improvement × chance of meeting the limits)."""
        score = self._log_ei(np.array([fit.moments(features) for fit in self._fits]))
        return score - self._reach.penalty(features)[0] if self._reach else score

    def log_ei_gradient(self, features: Floats) -> tuple[Floats, Floats]:
        """Return `log_ei` and its gradient: (m, d) -> (m,), (m, d).

        The moments' gradients are exact. The score's derivatives by the moments are central
        differences, so that each kind of goal has its formula written once.
        """
        moments = np.array([fit.moments(features) for fit in self._fits])
        aims, _, m = moments.shape
        nudges = _NUDGE * np.stack([moments[:, 1] ** 0.5, moments[:, 1]], 1)
        each = np.eye(2 * aims).reshape(-1, aims, 2, 1) * nudges
        nudged = np.concatenate([moments, *(moments + each), *(moments - each)], axis=2)
        scores = self._log_ei(nudged)
        above, below = scores[m:].reshape(2, aims, 2, m)
        slopes = (above - below) / (2 * nudges)
        gradient = sum(
            fit.gradient(features, *by) for fit, by in zip(self._fits, slopes, strict=True)
        )
        penalty, push = self._reach.penalty(features) if self._reach else (0.0, 0.0)
        return scores[:m] - penalty, np.nan_to_num(gradient - push, posinf=0, neginf=0)

    def with_pending(self, features: Floats, attainable: Floats | None = None) -> "Belief":
        """Return the belief once pending designs have turned out as predicted.

        `attainable` are their counterparts under the present fixed values, if those differ.
        """
        if len(features) == 0:
            return self
        grown = copy.copy(self)
        attainable = features if attainable is None else attainable
        grown._known = np.vstack([self._known, self._means(attainable)])
        grown._reach = self._reach and self._reach.with_pending(features)
        grown._fits = [fit.with_pending(features) for fit in self._fits]
        for name in ("_feasible", "_hypervolume"):
            vars(grown).pop(name, None)
        return grown

    def loss_of(self, means: Floats) -> Floats:
        """Return the loss of given outcomes, on the scales of the fits: (m, aims) -> (m,)."""
        losses = self._losses(means)
        loss = losses @ self._weights
        if self._pareto:  # Chebyshev's form reaches the hollow parts of a front, too.
            known = self._losses(self._known)
            ideal = known.min(0) if len(known) else -_IDEAL
            loss = ((losses - ideal) * self._weights).max(1) + _AUGMENTATION * loss
        return np.asarray(loss + _PENALTY * self._shortfall(means))

    def _means(self, features: Floats) -> Floats:
        return np.column_stack([fit.mean(features) for fit in self._fits])

    def _log_ei(self, moments: Floats) -> Floats:
        """The score of given means and variances: (aims, 2, m) -> (m,)."""
        score, wanted = np.zeros(moments.shape[2]), []
        for aim, (mean, variance) in zip(self._aims, moments, strict=True):
            if aim.limits:
                score += log_chance(mean, variance**0.5, *aim.limits)
            if aim.target is not None:
                wanted.append(folded(mean - aim.target, variance))
            elif aim.weight:
                wanted.append((mean, variance))
        if not wanted or len(self._feasible) == 0:
            return score
        means, variances = np.transpose(wanted, (1, 2, 0))
        if self._pareto:
            return score + self._hypervolume.log_gain(means, variances)
        gap = (self._feasible @ self._weights).min() - means @ self._weights
        return score + log_ei(gap, (variances @ self._weights**2) ** 0.5)

    def _losses(self, means: Floats) -> Floats:
        losses = means[:, self._objectives]
        for column, j in zip(losses.T, self._objectives, strict=True):
            if (target := self._aims[j].target) is not None:
                column[:] = np.abs(column - target)
        return losses

    def _shortfall(self, means: Floats) -> Floats:
        shortfall = np.zeros(len(means))
        for z, aim in zip(means.T, self._aims, strict=True):
            if aim.limits:
                shortfall += np.abs(z - z.clip(*aim.limits))
        return shortfall

    @cached_property
    def _feasible(self) -> Floats:
        return self._losses(self._known[self._shortfall(self._known) == 0])

    @cached_property
    def _hypervolume(self) -> Hypervolume:
        return Hypervolume(self._feasible, self._losses(self._known).max(0))
