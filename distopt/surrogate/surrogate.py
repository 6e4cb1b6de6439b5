"""The surrogate: a GP for each goal, published as an immutable `Belief`."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from distopt.arrays import Bools, Floats, Ints
from distopt.goals import Goal, Goals
from distopt.history import History
from distopt.randomness import Role, stream
from distopt.space.coding import Coding
from distopt.surrogate.belief import Aim, Belief
from distopt.surrogate.model import Observations
from distopt.surrogate.options import SurrogateOptions
from distopt.surrogate.outcome import Outcome, OutcomeModel
from distopt.surrogate.reach import Reach
from distopt.surrogate.regression import GpFit
from distopt.surrogate.transfer import TransferFit

_RISK_MARGIN = 0.15
_FAILED = 1e3
"""The risk at which a failed design is ranked, in standard deviations: behind all others."""
_RECENT, _BY_CHANCE = (8, 16, 32), 2.7
"""A search has closed in once its latest designs outrank the others by so many standard errors."""
_ROWS_A_FEATURE, _UNEXPLAINED, _STANDING_OUT = 4, 0.8, 3.0
"""Results are noise if there are so many, this share of their variance is left when each is
predicted from the others, and the best lies within so many standard deviations of their mean."""


@dataclass(frozen=True)
class ResultArrays:
    """A history's arrays, which can travel to an actor without the rest of it."""

    features: Floats
    y: Floats
    sd: Floats
    censored: Ints

    @classmethod
    def of(cls, history: History) -> "ResultArrays":
        return cls(history.features, history.y, history.sd, history.censored)

    @classmethod
    def exact(cls, features: Floats, y: Floats) -> "ResultArrays":
        """Return results with no known errors and none censored."""
        return cls(features, y, np.full(y.shape, np.nan), np.zeros(y.shape, np.int64))

    def rows(self, goal: int) -> Ints:
        """Return the rows in which a goal was measured."""
        return np.flatnonzero(~np.isnan(self.y[:, goal]))

    def observations(self, goal: int) -> Observations:
        """Return the measurements of one goal."""
        y, sd, censored = self.y[:, goal], self.sd[:, goal], self.censored[:, goal]
        return Observations(self.features, y, sd, censored)[self.rows(goal)]


@dataclass(frozen=True)
class Knowledge:
    """All that a surrogate is fitted to. Designs are features."""

    results: ResultArrays
    pending: Floats
    sources: Mapping[str, ResultArrays] = field(default_factory=dict)
    cheaper: ResultArrays | None = None
    """A cheaper fidelity's results for every design in question. They replace `sources`."""
    attainable: Floats | None = None
    """Where values are fixed: each told, then each pending design, as it would be under them."""

    @classmethod
    def of(cls, history: History) -> "Knowledge":
        space, attainable = history.space, None
        if space.fixed:
            levels = np.vstack([history.levels, space.nearest(history.pending)])
            attainable = space.features_at(levels)
        sources = {name: ResultArrays.of(each) for name, each in history.sources.items()}
        return cls(
            ResultArrays.of(history), space.features(history.pending), sources, None, attainable
        )


class Surrogate:
    """Holds the hyperparameters from round to round."""

    def __init__(
        self,
        options: SurrogateOptions,
        goals: Goals,
        coding: Coding,
        seed: int,
        cautious: bool,
        auxiliary: bool = False,
    ) -> None:
        self._goals, self._seed, self._cautious = goals, seed, cautious
        # A warp keeps the order of values but not their distances, which sums and targets need.
        plain = options.model_copy(update={"warp": False})
        self._outcomes = []
        for j, goal in enumerate(goals):
            alone = goals.objectives == [j] and goal.direction
            summed = goal.is_objective and len(goals.objectives) > 1 and not goals.pareto
            may_log = options.warp and not summed and not alone
            own = options if alone else plain
            self._outcomes.append(
                Outcome(own, coding, seed, sign=goal.sign, may_log=may_log, auxiliary=auxiliary)
            )
        self._failures = Outcome(plain, coding, seed, screens=False)

    def can_start(self, knowledge: Knowledge) -> bool:
        """Say whether an objective has a promising source, and every goal can be modelled."""
        self._consult(knowledge)
        promising = False
        for j, (goal, outcome) in enumerate(zip(self._goals, self._outcomes, strict=True)):
            data = knowledge.results.observations(j)
            if len(data) < 2 and not (outcome.can_borrow(data) and _spans(goal, knowledge, j)):
                return False
            if goal.is_objective or not self._goals.objectives:
                promising |= any(each.is_promising for each in outcome.trends.values())
        return promising

    def _consult(self, knowledge: Knowledge) -> None:
        for j, outcome in enumerate(self._outcomes):
            if knowledge.cheaper:
                outcome.use_cheaper(knowledge.cheaper.observations(j))
            else:
                outcome.use_sources(
                    {name: each.observations(j) for name, each in knowledge.sources.items()}
                )

    def fit(self, knowledge: Knowledge) -> Belief:
        """Model the told designs; failed and pending ones count as already explored."""
        self._consult(knowledge)
        results, pending = knowledge.results, knowledge.pending
        features, y = results.features, results.y
        every = np.vstack([features, pending])
        attainable = every if knowledge.attainable is None else knowledge.attainable
        here = attainable[: len(y)]
        moved = (here != features).any(1)
        models, told, estimates = [], np.empty(y.shape), y.copy()
        suspect = np.zeros(y.shape, bool)
        for j, outcome in enumerate(self._outcomes):
            rows, data = results.rows(j), results.observations(j)
            models.append(
                model := (outcome.borrow if outcome.can_borrow(data) else outcome.fit)(data)
            )
            suspect[rows, j], estimates[rows, j] = ~model.trusted, model.estimates(data)
            told[:, j] = np.nan
            told[rows[model.trusted], j] = model.fit.fitted
            if (predicted := moved | np.isnan(told[:, j])).any():
                told[predicted, j] = model.fit.mean(here[predicted])
        trusted = np.where(suspect, np.nan, y)
        aims = list(map(_aim, self._goals, models, self._weights(models, trusted)))
        failed = np.asarray(np.isnan(y).all(1))
        if failed.any() and not failed.all():
            aim, risks = self._risk(features, failed)
            aims, told = [*aims, aim], np.column_stack([told, risks])
        belief = Belief(aims, self._goals.pareto, told, self._reach(here[~failed], models))
        belief.suspect, belief.estimates = np.asarray(suspect.any(1)), estimates
        belief.flat = not belief.borrowed and _is_flat(self._goals, trusted)
        belief.only_noise = all(_is_noise(model, features.shape[1]) for model in models)
        belief.unconfirmed = _unconfirmed(belief, models, y, told)
        explored = np.append(np.arange(len(y), len(every)), np.flatnonzero(failed))
        return belief.with_pending(every[explored], attainable[explored])

    def _reach(self, measured: Floats, models: list[OutcomeModel]) -> Reach | None:
        """What a source that has a say has made is within reach too."""
        if not self._cautious:
            return None
        fits = [model.fit for model in models if isinstance(model.fit, TransferFit)]
        return Reach.of(np.vstack([measured, *(t.designs for fit in fits for t in fit.trends)]))

    def _weights(self, models: list[OutcomeModel], y: Floats) -> Floats:
        weights = np.zeros(len(models))
        if objectives := self._goals.objectives:
            if self._goals.pareto:
                shares = stream(self._seed, Role.GOALS, len(y)).exponential(size=len(objectives))
            elif any(model.borrowed for model in models):
                shares = np.array([self._goals[j].weight or 1 for j in objectives])
            else:
                shares = self._goals.factors(y) * [models[j].fit.warp.spread for j in objectives]
            weights[objectives] = shares / shares.sum()
        return weights

    def _risk(self, features: Floats, failed: Bools) -> tuple[Aim, Floats]:
        """Model the risk of failing as one more outcome; return it with each told design's risk.

        It is limited to a little above what successful designs ran. That fences off a region that
        fails, and ignores scattered failures.
        """
        model = self._failures.fit(Observations.exact(features, failed.astype(float)))
        risks = model.fit.fitted
        most = float(np.median(risks[~failed])) + _RISK_MARGIN / model.fit.warp.spread
        return Aim(model, limits=(-np.inf, most), is_risk=True), np.where(
            failed, _FAILED, risks.clip(max=most)
        )


def _spans(goal: Goal, knowledge: Knowledge, j: int) -> bool:
    """Whether each source's values enclose the goal's target and limits, as in the same units."""
    marks = [each for each in (goal.target, goal.at_least, goal.at_most) if each is not None]
    columns = [each.observations(j).y for each in knowledge.sources.values()]
    return all(y.min() <= mark <= y.max() for y in columns if len(y) for mark in marks)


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
    best, due = belief.loss_of(told).min(initial=np.inf), set()
    for j, model in enumerate(models):
        for verdict in model.suspects:
            row = int(np.flatnonzero(~np.isnan(y[:, j]))[verdict.row])
            claimed = told[[row]]
            claimed[0, j] = model.standardise(y[row, j])
            waits = verdict.slipped and not _has_closed_in(belief.ranking, row)
            if belief.loss_of(claimed)[0] < best and not waits:
                due.add(row)
    return sorted(due)
