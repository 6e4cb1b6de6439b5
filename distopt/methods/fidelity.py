"""Chooses each design, and how dearly to measure it.

The study's method searches on the lowest rung of the ladder of fidelities, among corrected values.
A design that has been measured is promoted to a dearer rung when that promises more improvement for
its cost than the search does. Where no cheaper fidelity is of use, the real one is the only rung.
"""

import copy
import math
from dataclasses import replace

import numpy as np
from scipy.spatial.distance import cdist

from distopt.arrays import Ints
from distopt.fidelities import Fidelities
from distopt.history import Diagnostics, History, distinct, has_results
from distopt.methods.base import Context, Method, Proposal, WarmStarting
from distopt.methods.ladder import ON_TRIAL, Calibrator, MeasuredDesigns, Rung
from distopt.surrogate.improvement import log_ei
from distopt.surrogate.regression import spread_evenly

_TRUSTED = 0.95
"""A rung is audited: it gets a design whenever those below have spent as much as it costs, which
bounds what a useless fidelity can waste. Once it follows them so surely, the audits thin out."""
_SHORTLIST = 4
"""So many of the best predicted designs compete for a promotion. With few results to go by, the
variance would otherwise send up hopeless designs for being unlike the others."""
_DEFERRABLE = 0.3
"""The share of its gain that a promotion counts. It could as well be made later, when the search
may have found a better design."""
_FIRST_GAIN, _DISCREPANCY = 1.0, 0.1
"""In standard deviations of the results: what a rung's first design is taken to gain, and how far
a rung is taken to differ from the one below until two results can show it."""


class MultiFidelity:
    """Wraps a method that has a surrogate, and takes over every ask, the first ones included.

    Args:
        method: Searches among the corrected values.
        initial: Proposes the first designs.
        initial_size: How many of those the lowest rung gets.
        context: The study's, with its `costs`.
    """

    def __init__(
        self, method: Method, initial: Method, initial_size: int, context: Context
    ) -> None:
        self._method, self._initial, self._initial_size = method, initial, initial_size
        self._calibrator, self._costs = Calibrator(context), context.costs
        self._fidelities, self._real = Fidelities(context.costs), list(context.costs)[-1]

    def propose(self, history: History, n: int, only: str | None = None) -> Proposal:
        """Choose up to `n` designs, and their fidelities unless `only` one may be used.

        While the budget allows, its last measurement is a real one, of the design that leads.
        """
        parts = {name: history.part(name) for name in self._costs}
        table = MeasuredDesigns(parts)
        ladder = self._calibrator.climb(parts, table)
        lowest, allowance = only or ladder[0].name, history.allowance
        reserve = 0 if only or lowest == self._real else self._costs[self._real]

        def room(name: str) -> int:
            return self._count(allowance - (0 if name == self._real else reserve), name, n)

        search = self._search(history, parts, table, ladder, lowest, room(lowest))
        fresh = list(search.levels[parts[lowest].is_new(search.levels)])
        gain = search.diagnostics.ei  # None for initial designs, which go first.
        rate = math.inf if gain is None else gain / self._costs[lowest]
        rungs = [each for each in ladder[1:] if only in (None, each.name)]
        promotions = [_Promotions(rung, parts, table, self._costs) for rung in rungs]
        levels: list[Ints] = []
        names: list[str] = []
        while len(names) < n:
            searching = bool(fresh and room(lowest))
            able = [each for each in promotions if each.rate >= 0 and room(each.name)]
            # The last real measurement waits for the cheaper ones that there is room for.
            cheaper = searching or any(name != self._real for name in names)
            if cheaper and self._count(allowance, self._real, 2) < 2:
                able = [each for each in able if each.name != self._real]
            due = [each for each in able if each.is_due and gain is not None]
            best = due[0] if due else max(able, key=lambda each: each.rate, default=None)
            if best and (due or not searching or best.rate >= rate):
                levels.append(best.take())
                names.append(best.name)
            elif searching:
                levels.append(fresh.pop(0))
                names.append(lowest)
            else:
                break
            allowance -= self._costs[names[-1]]
        if names:
            return Proposal(np.array(levels), search.diagnostics, None, names)
        # With nothing to promote and no room to search, spread designs at one fidelity.
        name = only or self._real
        if room(name) == 0:
            return Proposal(history.levels[:0], Diagnostics(), None, [])
        spread = self._initial.propose(parts[name], room(name))
        return replace(spread, fidelities=[name] * len(spread.levels))

    def _count(self, allowance: float, name: str, most: int) -> int:
        """Count the measurements at a fidelity that can be paid for, up to `most`."""
        enough = (most + 1) * self._costs[name]
        return min(self._fidelities.affordable(min(max(allowance, 0), enough), name), most)

    def _search(
        self,
        history: History,
        parts: dict[str, History],
        table: MeasuredDesigns,
        ladder: list[Rung],
        name: str,
        n: int,
    ) -> Proposal:
        """Propose designs to measure at the fidelity `name`: initial ones, or else the method's.

        It is the lowest rung's, unless another has been fixed.
        """
        lowest, own, real = parts[ladder[0].name], parts[name], parts[self._real]
        view = self._calibrator.corrected(parts, table, ladder) if len(ladder) > 1 else real
        if own is not lowest and len(lowest.x) < self._initial_size and len(own) >= len(lowest.x):
            lowest = view = own  # The lowest rung has too little to search on, and gets no more.
        view = copy.copy(view) if own is lowest else view.proposing_for(own)
        view.sources = {key: each for key, each in history.sources.items() if key not in parts}
        if n == 0:
            return Proposal(lowest.levels[:0], Diagnostics())
        # The real results calibrate a fidelity only where it has measured the same designs.
        pairs = max(self._initial_size, int(self._costs[self._real] / self._costs[ladder[0].name]))
        paired = real.levels[spread_evenly(history.goals.values(real.y), pairs)]
        paired = distinct(paired[own.is_new(paired)])
        if len(paired) and len(lowest) < pairs and not history.space.fixed:
            return Proposal(paired[:n], Diagnostics())
        starting = len(lowest) < self._initial_size or not has_results(view.y)
        if starting and view.sources and isinstance(self._method, WarmStarting):
            starting = not self._method.can_start(view)
        if starting:
            proposal = self._initial.propose(own, n)
            if len(lowest.x) >= self._initial_size:  # A goal that only dearer rungs can measure.
                proposal.diagnostics.ei = 0.0
            return proposal
        return self._method.propose(view, n)


class _Promotions:
    """The measured designs that could go up to one rung, the most promising first."""

    def __init__(
        self, rung: Rung, parts: dict[str, History], table: MeasuredDesigns, costs: dict[str, float]
    ) -> None:
        self.name, self._belief = rung.name, rung.belief
        self._costs, self._table, part = costs, table, parts[rung.name]
        below = [each.name for each in rung.ladder[:-1]]
        self._spent_below = sum(len(parts[name]) * costs[name] for name in below)
        self._designs = len(part)
        space, goals = part.space, part.goals
        self._features = space.features_at(table.levels)
        self._open = np.zeros(len(table.x), bool)
        for name in below:
            self._open[table.rows[name][~parts[name].failed]] = True
        for name in list(costs)[list(costs).index(rung.name) :]:
            self._open &= parts[name].is_new(table.levels)
        # A context moves on by itself, but another fixed value makes another design.
        chosen = np.isin(space.names, [name for name in space.fixed if name not in space.context])
        self._open &= np.isclose(space.values(table.levels), table.x)[:, chosen].all(1)
        self._doubted = rung.is_doubted(part, table) and len(part.pending) == 0
        self._trusted = bool(rung.belief and rung.belief.related > _TRUSTED)
        if self._belief:
            j = goals.index(goals.leading)
            self._unit = self._belief.spreads()[j] / (np.nanstd(rung.estimates[:, j]) or 1)
        else:
            filled = np.nan_to_num(rung.estimates)
            losses = goals.losses(filled) @ goals.factors(rung.estimates)
            spread = losses.std() if len(losses) else 0
            losses, shortfall = losses / (spread or 1), goals.shortfall(filled)
            # However little a design misses the limits by, it comes after all that meet them.
            behind = np.ptp(losses) if len(losses) else 0
            self._losses = losses + shortfall + behind * (shortfall > 0)
            if part.failed.any():  # Until the risk can be modelled, keep well away from failures.
                gaps = cdist(self._features, part.features[part.failed]).min(1)
                self._open &= gaps >= gaps[self._open].max(initial=0) / 2
            self._best = self._losses[~part.is_new(table.levels)].min(initial=np.inf)
        self._rank()

    def _rank(self) -> None:
        """Find the next design."""
        self.rate = -1.0
        """Its expected improvement for its cost, in standard deviations; -1 if none is left."""
        if len(rows := np.flatnonzero(self._open)) == 0:
            return
        if self._belief:
            rows = rows[self._belief.loss(self._features[rows]).argsort()[:_SHORTLIST]]
            scores = self._belief.log_ei(self._features[rows])
            self._next, gain = rows[scores.argmax()], self._unit * math.exp(scores.max())
        else:
            self._next = rows[self._losses[rows].argmin()]
            gap = min(self._best - self._losses[self._next], _FIRST_GAIN)
            gain = math.exp(log_ei(np.array(gap), np.array(_DISCREPANCY)))
        self.rate = _DEFERRABLE * gain / self._costs[self.name]

    @property
    def is_due(self) -> bool:
        """Whether it is time to check on the rungs below, whatever the design may gain."""
        count = self._designs + 1
        patience = count / 2 if self._trusted or self._designs >= ON_TRIAL else 1
        return self._doubted or self._spent_below >= patience * count * self._costs[self.name]

    def take(self) -> Ints:
        """Return the next design, which then counts as pending."""
        row, levels = self._next, self._table.levels
        self._open &= (levels != levels[row]).any(1)
        self._designs, self._doubted = self._designs + 1, False
        if self._belief:
            self._belief = self._belief.with_pending(self._features[[row]])
        else:
            self._best = min(self._best, self._losses[row])
        self._rank()
        return np.asarray(levels[row])
