"""What a design is worth making: its chance of beating the best, its purpose, and what is left.

docs/report.md gives the method, and how often the chances come true.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal

import numpy as np

from distopt.arrays import Bools, Floats, Ints
from distopt.errors import InputError
from distopt.history import History, has_results, keys
from distopt.space import Space
from distopt.standings import Standings
from distopt.words import show

if TYPE_CHECKING:
    from distopt.surrogate.forecast import Forecaster, Prediction

Purpose = Literal["refines", "explores", "confirms"]

FEWEST_RESULTS = 3
"""Of each goal, before anything is predicted."""
FEWEST_DESIGNS = 10
"""Distinct measured designs, before what is left is judged."""
MARGIN = 0.05
"""A gain is little below this share of the way from the poorer quartile of results to the best."""
SURE = 0.95
"""How likely it must be that little is left, before that is said."""

_OFFSET, _SLOPE, _BY_EXCESS = -0.5, 0.66, -0.9
"""Platt scaling of a chance: its log odds become offset + slope × log odds + by_excess × the log of
`Adviser._excess`. A GP's own chances run high, since a search picks out its kindest errors."""
_FACTOR, _POWER, _FEWEST_GAINERS = 0.68, 0.2, 1e-9
"""The odds that more than a little is left are factor × (the expected number of designs that gain
more) ^ power. These and the Platt scaling are logistic fits to `benchmarks.advice --tuning`. No
model is trusted below the last number, which gives 99 %."""
_DRAWS, _GENERATOR = 101, 40
"""A Korobov lattice of the other goals' outcomes. The leading goal is integrated exactly."""
_SAME = 1e-7
"""Designs whose features differ by less are one."""
_TIE = 1e-9
"""A result must pass the best by this share of its size, so that a tie is no gain."""
_SHRINKAGE = 5
"""A correlation between two goals' errors counts half when it rests on so many results."""
_NEAR, _LEADERS = 0.5, 5
"""A design refines within this share of the distance between random designs of so many leaders."""
_LISTED, _SAMPLED = 2_500, 1_000
"""A space is searched whole up to the first size, and else from a sample of the second."""
_CLIMBS, _CLIMBERS, _STEPS = 3, 4, 300
"""Rounds of local search after that sample, their starting points, and the designs in each."""
_MOST_NEIGHBOURS = 10_000
"""A round draws its designs from about so many at most, as hundreds of variables have more."""


@dataclass(frozen=True)
class Explanation:
    """Why a design may be worth making.

    Attributes:
        chance: The probability that measuring it achieves `aim`; None while results are too few
            or all alike.
        purpose: "confirms" if it repeats a design that has a result, here or in a source;
            "refines" if it lies near one of the best designs and should do well; else "explores".
        aim: "beating the best", "extending the front" or, until a design does, "meeting the
            limits".

    Example:
        >>> print(Explanation(0.31, "refines", "beating the best"))
        refines; chance of beating the best: 31%
    """

    chance: float | None
    purpose: Purpose
    aim: str

    def __str__(self) -> str:
        if self.chance is None:
            return self.purpose
        return f"{self.purpose}; chance of {self.aim}: {percent(self.chance)}"


@dataclass(frozen=True)
class Outlook:
    """How much is left to gain.

    Attributes:
        probability: That no design in the space beats the best by more than `margins`.
        margins: What counts as little, by objective and in its units.
        reference: What is to be beaten, such as "the best" or "the front".

    Example:
        >>> print(Outlook(0.96, {"yield": 2.5}, "the best"))
        Little is left to gain: 96% sure that no design beats the best by more than 2.5 in yield.
    """

    probability: float
    margins: dict[str, float]
    reference: str

    @property
    def little_left(self) -> bool:
        """Whether it is at least 95 % sure that little is left."""
        return self.probability >= SURE

    def __str__(self) -> str:
        gaps = " and ".join(f"{show(gap, 2)} in {name}" for name, gap in self.margins.items())
        gain = f"beats {self.reference} by more than {gaps}"
        if self.little_left:
            sure = percent(self.probability)
            return f"Little is left to gain: {sure} sure that no design {gain}."
        return f"Chance that some design {gain}: {percent(1 - self.probability)}."


def percent(chance: float) -> str:
    """Word a probability, without claiming a certainty."""
    return "under 1%" if chance < 0.01 else "over 99%" if chance > 0.99 else f"{chance:.0%}"


class Adviser:
    """Judges designs against the best results that are not suspect.

    Args:
        history: The results.
        forecaster: The model of them.
        standings: Their distinct designs, whose `rows` index the history's.
        seed: Of the search for what is left.
    """

    def __init__(
        self, history: History, forecaster: "Forecaster", standings: Standings, seed: int = 0
    ) -> None:
        self._history, self._forecaster, self._standings = history, forecaster, standings
        self._goals, self._space, self._seed = history.goals, history.space, seed
        self._lead = self._goals.index(self._goals.leading)

    @property
    def can_predict(self) -> bool:
        return has_results(self._history.y, FEWEST_RESULTS)

    @property
    def _has_odds(self) -> bool:
        """Whether there is something to beat, and results that differ enough to give a scale."""
        y = self._history.y[:, self._goals.objectives or slice(None)]
        varies = bool((np.nanmax(y, 0) > np.nanmin(y, 0)).any())
        return varies and (self.aim == "meeting the limits" or len(self._incumbents) > 0)

    @property
    def aim(self) -> str:
        """What a design's chance is of."""
        limited = any(goal.is_limited for goal in self._goals)
        if not self._goals.objectives or (limited and not len(self._incumbents)):
            return "meeting the limits"
        return "extending the front" if self._goals.pareto else "beating the best"

    def explain(
        self, x: Floats, predictions: Mapping[str, "Prediction"] | None = None
    ) -> list[Explanation]:
        """Return the chance and the purpose of each design.

        Args:
            x: The designs, as `Space.encode` returns them.
            predictions: The forecaster's for them, if they are at hand.
        """
        chances: list[float | None] = [None] * len(x)
        refines = np.zeros(len(x), bool)
        if self.can_predict and len(x):
            features = self._space.features(x)
            predictions = predictions or self._forecaster.predict(features)
            if self._has_odds:
                chances = self._calibrated(predictions).tolist()
            refines = self._is_near_a_leader(features) & self._should_do_well(predictions)
        return [
            Explanation(chance, "confirms" if old else "refines" if near else "explores", self.aim)
            for chance, old, near in zip(chances, self._repeats(x), refines, strict=True)
        ]

    def outlook(self) -> Outlook | None:
        """Return how much is left to gain, in the context in which the best design was measured.

        It is None without an objective, while designs are too few or none meets the limits, while
        most results tie with the best, and if a bound may hide a better result.
        """
        if not (self.can_predict and self._goals.objectives and len(self._incumbents)):
            return None
        if len(self.ranking) < FEWEST_DESIGNS or not self._margins.all():
            return None
        sides = self._standings.censored[:, self._goals.objectives].any(1)
        if (sides & ~self._standings.flattered)[self._trusted.meets_limits].any():
            return None
        chances = self._chances_of_gain()
        odds = _FACTOR * max(float(chances.sum()), _FEWEST_GAINERS) ** _POWER
        names = [self._goals[j].name for j in self._goals.objectives]
        margins = dict(zip(names, self._margins.tolist(), strict=True))
        reference = "the front" if self._goals.pareto else "the best"
        claimed = self._standings.front if self._goals.pareto else self._standings.ranking[:1]
        if self._trusted.retired[claimed].any():
            reference += " that is not suspect"
        likeliest = self._platt(chances).max(initial=0)
        return Outlook(float(min(1 / (1 + odds), 1 - likeliest)), margins, reference)

    # What is to be beaten

    @cached_property
    def _trusted(self) -> Standings:
        """The standings, with each suspect design out of the running."""
        standings = self._standings
        if not self.can_predict:
            return standings
        suspects = {each.row for each in self._forecaster.suspects()}
        doubted = np.array([not suspects.isdisjoint(rows) for rows in standings.rows], bool)
        return replace(standings, retired=standings.retired | doubted)

    @property
    def ranking(self) -> Ints:
        """The standings' designs that are not suspect, best first."""
        return self._trusted.ranking

    @cached_property
    def _incumbents(self) -> Ints:
        """The front or the best design; nothing while no design meets the limits."""
        if self._goals.pareto:
            return self._trusted.front
        return self.ranking[self._trusted.meets_limits[self.ranking]][:1]

    @cached_property
    def _losses(self) -> Floats:
        """Of the standings' designs: (designs, objectives)."""
        return self._goals.losses(self._standings.y)

    @cached_property
    def _ties(self) -> Floats:
        sizes = np.abs(self._losses[self._incumbents]).max(0, initial=0)
        return np.asarray(np.maximum(_TIE * sizes, np.finfo(float).tiny))

    @cached_property
    def _margins(self) -> Floats:
        losses = self._losses[self.ranking]
        best, poorer_quartile = losses.min(0), np.quantile(losses, 0.75, axis=0)
        margins: Floats = MARGIN * (poorer_quartile - best)
        for k, goal in enumerate(self._goals[j] for j in self._goals.objectives):
            # Results that are modelled by their logarithms are judged by them too.
            if goal.direction and self._held_out[goal.name].log:
                margins[k] = best[k] - best[k] * (best[k] / poorer_quartile[k]) ** MARGIN
        return margins

    # Chances

    def _calibrated(self, predictions: Mapping[str, "Prediction"]) -> Floats:
        """Return each design's chance of its `aim`."""
        chances = self._chances(predictions, self._ties)
        if not (self._goals.objectives and len(self._incumbents)):
            return chances
        within = [predictions[goal.name].chance(*goal.limits) for goal in self._goals]
        return np.asarray(np.min([self._platt(chances), *within], 0))

    def _platt(self, chances: Floats) -> Floats:
        from scipy.special import expit, logit

        shift = _OFFSET + _BY_EXCESS * math.log(self._excess)
        return np.asarray(expit(shift + _SLOPE * logit(chances.clip(0, 1))))

    @cached_property
    def _held_out(self) -> dict[str, "Prediction"]:
        """Each row's prediction from the other designs; NaN where it lacks the goal."""
        predictions = {}
        for name, measured in zip(self._goals.names, ~np.isnan(self._history.y.T), strict=True):
            own, arrays = self._forecaster.held_out(name)[1], np.full((3, len(measured)), np.nan)
            arrays[:, measured] = np.broadcast_arrays(own.centre, own.width, own.ceiling)
            predictions[name] = replace(own, centre=arrays[0], width=arrays[1], ceiling=arrays[2])
        return predictions

    @cached_property
    def _excess(self) -> float:
        """How many measured designs the model would have expected to lead, over how many do.

        It is large where results level off, as at a yield near 100 %, and the model does not.
        """
        others = np.setdiff1d(self.ranking, self._incumbents)
        rows = [self._standings.rows[k][0] for k in others]
        expected = np.nansum(self._chances(self._held_out, self._ties)[rows])
        return float((1 + expected) / (1 + len(self._incumbents)))

    @cached_property
    def _deviates(self) -> tuple[Floats, float]:
        """Draw normal deviates of the goals' errors, correlated as their held-out errors are.

        Returns:
            The draws, (draws, goals), in which the leading goal has its mean given the others; and
            the standard deviation that is left to it.
        """
        from scipy.special import ndtri

        size = len(self._goals)
        if size == 1:
            return np.zeros((1, 1)), 1.0
        errors = np.full(self._history.y.shape, np.nan)
        for j, held_out in enumerate(self._held_out.values()):
            values, measured = self._history.y[:, j], ~np.isnan(self._history.y[:, j])
            values = np.log(np.maximum(values, np.finfo(float).tiny)) if held_out.log else values
            ranks = ((values - held_out.centre) / held_out.width)[measured].argsort().argsort()
            errors[measured, j] = ndtri((ranks + 0.5) / len(ranks))
        scores = np.nan_to_num(errors)
        products = scores.T @ scores + _SHRINKAGE * np.eye(size)
        scale = np.sqrt(products.diagonal())
        order = np.argsort(np.arange(size) == self._lead, kind="stable")
        factor = np.linalg.cholesky((products / np.outer(scale, scale))[np.ix_(order, order)])
        steps = [pow(_GENERATOR, j, _DRAWS) for j in range(size - 1)]
        nodes = ndtri((np.outer(steps, np.arange(_DRAWS)) % _DRAWS + 0.5) / _DRAWS)
        draws = np.empty((_DRAWS, size))
        draws[:, order] = (factor[:, :-1] @ nodes).T
        return draws, float(factor[-1, -1])

    def _chances(self, predictions: Mapping[str, "Prediction"], margins: Floats) -> Floats:
        """Return each design's chance of meeting the limits and gaining more than `margins`.

        Given the other goals' outcomes, that is the chance of an interval of the leading goal.
        """
        goals, lead = self._goals, self._goals.leading
        deviates, left = self._deviates
        own = predictions[lead.name]
        centre = own.centre + deviates[:, [self._lead]] * own.width  # (draws, designs)
        allowed, losses = np.ones(centre.shape, bool), []
        for j, goal in enumerate(goals):
            if j != self._lead:
                outcomes = predictions[goal.name].at(deviates[:, [j]])
                allowed &= (goal.limits[0] <= outcomes) & (outcomes <= goal.limits[1])
                if goal.is_objective:
                    losses.append(goal.loss(outcomes))
        most = self._loss_to_beat(losses, margins, centre.shape)
        if lead.target is not None:
            low, high = lead.target - most, lead.target + most
        else:
            unbounded = np.full(centre.shape, np.inf)
            low, high = (-unbounded, most) if lead.sign > 0 else (-most, unbounded)
        low, high = np.maximum(low, lead.limits[0]), np.minimum(high, lead.limits[1])
        given = replace(own, centre=centre, width=left * own.width)
        return np.asarray(np.where(allowed & (low < high), given.chance(low, high), 0).mean(0))

    def _loss_to_beat(
        self, others: list[Floats], margins: Floats, shape: tuple[int, ...]
    ) -> Floats:
        """Return the first objective's loss below which a design gains, given the others'."""
        most = np.full(shape, np.inf)
        if not self._goals.objectives:
            return most
        for first, *rest in self._losses[self._incumbents] - margins:
            if self._goals.pareto:
                behind = np.all([loss >= at for loss, at in zip(others, rest, strict=True)], 0)
                np.minimum(most, first, out=most, where=behind)
            else:
                own, *factors = self._goals.factors(self._standings.y)
                parts = zip(factors, rest, others, strict=True)
                most[:] = first + sum(factor * (at - loss) for factor, at, loss in parts) / own
        return most

    # Purposes

    @cached_property
    def _is_chosen(self) -> Bools:
        """Which features belong to no context."""
        space = self._space
        return np.repeat(~np.isin(space.names, space.context), np.diff(space.coding.edges))

    def _names(self, x: Floats) -> list[bytes]:
        """Name each design, whatever its context."""
        return keys(np.rint(self._space.features(x) * self._is_chosen / _SAME).astype(np.int64))

    def _repeats(self, x: Floats) -> list[bool]:
        """Tell which designs have a result already, in this study or in one of its sources."""
        parts = self._history, *self._history.sources.values()
        known = {name for each in parts for name in self._names(each.x[~each.failed])}
        return [name in known for name in self._names(x)]

    @cached_property
    def _leading_rows(self) -> list[int]:
        leaders = dict.fromkeys([*self._incumbents, *self.ranking[:_LEADERS]])
        return [self._standings.rows[k][0] for k in leaders]

    def _is_near_a_leader(self, features: Floats) -> Bools:
        from scipy.spatial.distance import cdist

        rng = np.random.default_rng(self._seed)
        chosen, leaders = self._is_chosen, self._history.features[self._leading_rows]
        spread = self._space.features_at(self._space.sample(rng, _DRAWS)).var(0) @ chosen
        gaps = cdist(features[:, chosen], leaders[:, chosen])
        return np.asarray(gaps.min(1, initial=np.inf) <= _NEAR * math.sqrt(2 * spread))

    def _should_do_well(self, predictions: Mapping[str, "Prediction"]) -> Bools:
        """Tell which designs are predicted to outdo the median result in some objective."""
        goals = self._goals
        y = np.column_stack([predictions[name].at(0) for name in goals.names])
        if not goals.objectives or not len(self.ranking):
            return np.asarray(goals.shortfall(y) == 0)
        return np.asarray((goals.losses(y) <= np.median(self._losses[self.ranking], 0)).any(1))

    # What is left

    @cached_property
    def _choosable(self) -> Space:
        """The space in the best design's context, so that a dry day does not count as a gain."""
        space = self._space
        (best,) = space.decode(self._history.x[self._leading_rows[:1]])
        try:
            return space.restrict({n: best[n] for n in space.context if best[n] is not None})
        except InputError:  # Nothing may be made in that context any more.
            return space

    def _chances_of_gain(self) -> Floats:
        """Search the space, and return the chance of more than a little gain at each new design."""
        space, rng = self._choosable, np.random.default_rng(self._seed)
        lattice, seen = space.lattice, set(self._names(self._history.x))

        def judge(levels: Ints) -> tuple[Ints, Floats]:
            places = dict(zip(self._names(space.values(levels)), range(len(levels)), strict=True))
            levels = levels[[place for name, place in places.items() if name not in seen]]
            seen.update(places)
            if not len(levels):
                return levels, np.empty(0)
            predictions = self._forecaster.predict(space.features_at(levels))
            return levels, self._chances(predictions, self._margins)

        if (listed := lattice.listing(_LISTED)) is not None:
            return judge(listed)[1]
        levels, chances = judge(space.sample(rng, _SAMPLED))
        starts = space.nearest(self._history.x[self._leading_rows[:_CLIMBERS]])
        for _ in range(_CLIMBS):
            starts = np.vstack([starts, levels[np.argsort(-chances)[:_CLIMBERS]]])
            moves = []
            for start in starts:
                moves.append(lattice.neighbours(start, rng))
                if sum(map(len, moves)) > _MOST_NEIGHBOURS:
                    break
            steps, found = judge(rng.permutation(np.vstack(moves))[:_STEPS])
            levels, chances = np.vstack([levels, steps]), np.append(chances, found)
            starts = starts[:0]
        return chances
