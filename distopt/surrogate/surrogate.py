"""The surrogate: a GP for each goal, published as an immutable `Belief`."""

import numpy as np

from distopt.arrays import Bools, Floats, Ints
from distopt.goals import Goal, Goals
from distopt.randomness import Role, stream
from distopt.space.coding import Coding
from distopt.surrogate.belief import Aim, Belief
from distopt.surrogate.options import SurrogateOptions
from distopt.surrogate.outcome import Outcome, OutcomeModel
from distopt.surrogate.reach import Reach
from distopt.surrogate.regression import GpFit

_RISK_MARGIN = 0.15
_FAILED = 1e3
"""The risk at which a failed design is ranked, in standard deviations: behind all others."""
_RECENT, _BY_CHANCE = (8, 16, 32), 2.7
"""A search has closed in once its latest designs outrank the others by so many standard errors."""
_ROWS_A_FEATURE, _UNEXPLAINED, _STANDING_OUT = 4, 0.8, 3.0
"""Results are noise if there are so many, this share of their variance is left when each is
predicted from the others, and the best lies within so many standard deviations of their mean."""


class Surrogate:
    """Holds the hyperparameters from round to round."""

    def __init__(
        self, options: SurrogateOptions, goals: Goals, coding: Coding, seed: int, cautious: bool
    ) -> None:
        self._goals, self._seed, self._cautious = goals, seed, cautious
        # A warp keeps the order of values but not their distances, which sums and targets need.
        plain = options.model_copy(update={"warp": False})
        self._outcomes = []
        for j, goal in enumerate(goals):
            alone = goals.objectives == [j] and goal.direction
            summed = goal.is_objective and len(goals.objectives) > 1 and not goals.pareto
            may_log = options.warp and not summed and not alone
            self._outcomes.append(
                Outcome(options if alone else plain, coding, seed, sign=goal.sign, may_log=may_log)
            )
        self._failures = Outcome(plain, coding, seed, screens=False)

    def fit(self, features: Floats, y: Floats, pending: Floats) -> Belief:
        """Model the told designs; failed and pending ones count as already explored."""
        measured = ~np.isnan(y)
        models, told = [], np.empty(y.shape)
        suspect = np.zeros(y.shape, bool)
        for j, outcome in enumerate(self._outcomes):
            rows = np.flatnonzero(measured[:, j])
            models.append(model := outcome.fit(features[rows], y[rows, j]))
            suspect[rows, j] = ~model.trusted
            fitted = measured[:, j] & ~suspect[:, j]
            told[fitted, j] = model.fit.fitted
            if not fitted.all():
                told[~fitted, j] = model.fit.mean(features[~fitted])
        trusted = np.where(suspect, np.nan, y)
        weights = self._weights(models, trusted)
        aims = list(map(_aim, self._goals, models, weights))
        failed = np.asarray(~measured.any(1))
        if failed.any():
            aim, risks = self._risk(features, failed)
            aims, told = [*aims, aim], np.column_stack([told, risks])
        reach = Reach.of(features[~failed]) if self._cautious else None
        belief = Belief(aims, self._goals.pareto, told, reach)
        belief.suspect = np.asarray(suspect.any(1))
        belief.flat = _is_flat(self._goals, trusted)
        belief.only_noise = all(_is_noise(model, features.shape[1]) for model in models)
        belief.unconfirmed = _unconfirmed(belief, models, y, told)
        return belief.with_pending(np.vstack([pending, features[failed]]))

    def _weights(self, models: list[OutcomeModel], y: Floats) -> Floats:
        weights = np.zeros(len(models))
        if objectives := self._goals.objectives:
            if self._goals.pareto:
                shares = stream(self._seed, Role.GOALS, len(y)).exponential(size=len(objectives))
            else:
                shares = self._goals.factors(y) * [models[j].fit.warp.spread for j in objectives]
            weights[objectives] = shares / shares.sum()
        return weights

    def _risk(self, features: Floats, failed: Bools) -> tuple[Aim, Floats]:
        """Model the risk of failing as one more outcome; return it with each told design's risk.

        It is limited to a little above what successful designs ran. That fences off a region that
        fails, and ignores scattered failures.
        """
        model = self._failures.fit(features, failed.astype(float))
        risks = model.fit.fitted
        most = float(np.median(risks[~failed])) + _RISK_MARGIN / model.fit.warp.spread
        return Aim(model, limits=(-np.inf, most), is_risk=True), np.where(
            failed, _FAILED, risks.clip(max=most)
        )


def _aim(goal: Goal, model: OutcomeModel, weight: float) -> Aim:
    """Carry a goal's target and limits to the scale of its fit."""
    edges = np.array(goal.limits)
    low, high = np.sort(np.where(np.isfinite(edges), model.standardise(edges), goal.sign * edges))
    target = None if goal.target is None else float(model.standardise(np.array(goal.target)))
    return Aim(model, weight, target, (float(low), float(high)) if goal.is_limited else None)


def _is_flat(goals: Goals, y: Floats) -> bool:
    """Whether most results tie and none is better, in every objective or in a limit not yet met."""

    def is_plateau(losses: Floats) -> bool:
        return bool((losses == losses.min()).mean() > 0.5)

    objectives = []
    for goal, column in zip(goals, y.T, strict=True):
        values = column[~np.isnan(column)]
        shortfall = np.abs(values - values.clip(*goal.limits))
        if shortfall.min() > 0 and is_plateau(shortfall):
            return True
        objectives.append(goal.is_objective and is_plateau(goal.loss(values)))
    return all(objectives)


def _is_noise(model: OutcomeModel, features: int) -> bool:
    """Whether many results cannot be predicted from each other, and none of them stands out."""
    if not isinstance(model.fit, GpFit):
        return False
    posterior = model.fit.members[0]
    n = len(posterior.z)
    if n < _ROWS_A_FEATURE * features or len(model.suspects) or posterior.z.min() < -_STANDING_OUT:
        return False
    errors = posterior.held_out(np.arange(n))[0]
    return bool(np.mean(errors**2) > _UNEXPLAINED)


def _has_closed_in(ranking: Ints, row: int) -> bool:
    """Whether the latest designs, told after `row`, outrank the others: Wilcoxon's rank sum."""
    n, places = len(ranking), ranking.argsort()
    return any(
        (n - 1) / 2 - places[-k:].mean() > _BY_CHANCE * ((n - k) * (n + 1) / (12 * k)) ** 0.5
        for k in _RECENT
        if row < n - k
    )


def _unconfirmed(belief: Belief, models: list[OutcomeModel], y: Floats, told: Floats) -> list[int]:
    """Return the suspects that would be best if they were right, and are due to be checked.

    One that a slip of the pen explains is hardly ever right. It waits until the search has closed
    in on something else.
    """
    best, due = belief.loss_of(told).min(), set()
    for j, model in enumerate(models):
        for verdict in model.suspects:
            row = int(np.flatnonzero(~np.isnan(y[:, j]))[verdict.row])
            claimed = told[[row]]
            claimed[0, j] = model.standardise(y[row, j])
            waits = verdict.slipped and not _has_closed_in(belief.ranking, row)
            if belief.loss_of(claimed)[0] < best and not waits:
                due.add(row)
    return sorted(due)
