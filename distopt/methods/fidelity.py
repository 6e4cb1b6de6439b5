"""Chooses each design, and how dearly to measure it.

The fidelities that have proved related form a ladder. The study's method searches on its lowest
rung, among values that are corrected to what the real fidelity would give. A design that has been
measured is promoted to a dearer rung when that promises more improvement for its cost than the
search does. Where no cheaper fidelity is of use, the ladder is the real one alone.
"""

import copy
import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.distance import cdist

from distopt.arrays import Bools, Floats, Ints
from distopt.fidelities import Fidelities
from distopt.history import ARRAYS as ARRAYS
from distopt.history import Diagnostics, History, distinct
from distopt.methods.base import Context, Method, Proposal, WarmStarting
from distopt.surrogate.belief import Belief
from distopt.surrogate.improvement import log_ei
from distopt.surrogate.options import SurrogateOptions
from distopt.surrogate.outcome import Outcome
from distopt.surrogate.regression import spread_evenly
from distopt.surrogate.surrogate import Knowledge, Results, Surrogate
from distopt.surrogate.transfer import level_evidence
from distopt.surrogate.warp import Warp

_LINEAR = SurrogateOptions(warp=False)
"""One fidelity is related to the next in their own units."""
_TRUSTED = 0.95
"""A rung is audited: it gets a design whenever those below have spent as much as it costs, which
bounds what a useless fidelity can waste. Once it follows them so surely, the audits thin out."""
_DOUBTED, _DISAGREEING = 0.85, -0.3
"""A rung is audited at once while the chance that it follows the one below is under this or, with
a single result, while the log Bayes factor of that result's level is."""
_ON_TRIAL = 5
"""With so many results above it, a fidelity that is still in doubt is dropped."""
_SHORTLIST = 4
"""So many of the best predicted designs compete for a promotion. With few results to go by, the
variance would otherwise send up hopeless designs for being unlike the others."""
_DEFERRABLE = 0.3
"""The share of its gain that a promotion counts. It could as well be made later, when the search
may have found a better design."""
_FIRST_GAIN, _DISCREPANCY = 1.0, 0.1
"""In standard deviations of the results: what a rung's first design is taken to gain, and how far
a rung is taken to differ from the one below until two results can show it."""


@dataclass(frozen=True)
class _Rung:
    """A fidelity, and what is expected of it at every design that any fidelity has measured."""

    name: str
    estimates: Floats
    below: "_Rung | None" = None
    belief: Belief | None = None
    """Of this fidelity given the rung below, once it has two results of each goal."""

    @property
    def ladder(self) -> list["_Rung"]:
        """The rungs up to this one, the lowest first."""
        return [*(self.below.ladder if self.below else []), self]

    def is_doubted(self, part: History, table: "_Table") -> bool:
        """Say whether its results so far cast doubt on the rung below."""
        if self.belief:
            return self.belief.related < _DOUBTED
        for own, estimates in zip(part.y.T, self.estimates.T, strict=True):
            known = estimates[~np.isnan(estimates)]
            if len(own) == 1 and len(known) and np.ptp(known):
                warp = Warp.of(known)
                if level_evidence(warp(own), warp(estimates[table.rows[self.name]])) < _DISAGREEING:
                    return True
        return False


class _Table:
    """The designs that any fidelity has measured, each once, in the order first seen."""

    def __init__(self, parts: dict[str, History]) -> None:
        places: dict[bytes, int] = {}
        self.rows: dict[str, Ints] = {
            name: np.array([places.setdefault(x.tobytes(), len(places)) for x in part.x], np.int64)
            for name, part in parts.items()
        }
        """Where each fidelity's results lie in the table."""
        first = np.unique(np.concatenate(list(self.rows.values())), return_index=True)[1]
        self.x, self.features, self.levels = (
            np.concatenate([getattr(part, array) for part in parts.values()])[first]
            for array in ("x", "features", "levels")
        )

    def holds(self, name: str) -> Bools:
        """Tell which designs a fidelity has measured."""
        return np.isin(np.arange(len(self.x)), self.rows[name])


class MultiFidelity:
    """Wraps a method that has a surrogate, and takes over every ask, the first ones included.

    Args:
        method: Searches among the corrected values.
        initial: Proposes the first designs.
        initial_size: How many of those the lowest rung gets.
        context: The study's, with its `costs`.
    """

    def __init__(self, method: Method, initial: Method, initial_size: int, context: Context):
        self._method, self._initial, self._initial_size = method, initial, initial_size
        self._context, self._costs = context, context.costs
        self._fidelities, self._real = Fidelities(context.costs), list(context.costs)[-1]
        self._calibrations: dict[tuple[str, str], Surrogate] = {}
        self._alone: dict[tuple[str, int], Outcome] = {}
        self._corrected: tuple[object, Floats] = (None, np.empty((0, len(context.goals))))
        """The lowest rung's corrected values, and the state of the others that they follow from."""

    def propose(self, history: History, n: int, only: str | None = None) -> Proposal:
        """Choose up to `n` designs, and their fidelities unless `only` one may be used.

        While the budget allows, its last measurement is a real one, of the design that leads.
        """
        parts = {name: history.part(name) for name in self._costs}
        table = _Table(parts)
        ladder = self._climb(parts, table)
        lowest, allowance = only or ladder[0].name, history.allowance
        reserve = 0 if only or lowest == self._real else self._costs[self._real]

        def room(name: str) -> int:
            return self._count(allowance - (0 if name == self._real else reserve), name, n)

        search = self._search(history, parts, table, ladder, room(lowest))
        fresh = list(search.levels[parts[lowest].is_new(search.levels)])
        gain = search.diagnostics.ei  # None for initial designs, which go first.
        rate = math.inf if gain is None else gain / self._costs[lowest]
        rungs = [each for each in ladder[1:] if only in (None, each.name)]
        promotions = [_Promotions(rung, parts, table, self._costs) for rung in rungs]
        levels, names = [], []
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

    def _climb(self, parts: dict[str, History], table: _Table) -> list[_Rung]:
        """Put each fidelity on the dearest cheaper one that its results follow, if any."""
        rungs: list[_Rung] = []
        for name, part in parts.items():
            stacked = (self._calibrate(name, part, table, below) for below in reversed(rungs))
            rung = next((each for each in stacked if each), None)
            rungs.append(rung or _Rung(name, self._estimate(name, part, table)))
        return rungs[-1].ladder

    def _calibrate(self, name: str, part: History, table: _Table, below: _Rung) -> _Rung | None:
        """Return the fidelity as a rung on another; None if its results say that it is not."""
        estimates, context = below.estimates, self._context
        if not _is_informed(part.y) or np.isnan(estimates).all():
            return _Rung(name, estimates, below)
        if (name, below.name) not in self._calibrations:
            self._calibrations[name, below.name] = Surrogate(
                _LINEAR, context.goals, context.space.coding, context.seed, False, auxiliary=True
            )
        knowledge = replace(
            Knowledge.of(part.window()), cheaper=Results.exact(table.features, estimates)
        )
        belief = self._calibrations[name, below.name].fit(knowledge)
        if belief.borrowed:
            return _Rung(name, estimates, below)
        if not belief.sourced or (len(part.x) >= _ON_TRIAL and belief.related < _DOUBTED):
            return None
        return _Rung(name, belief.forecast(table.features), below, belief)

    def _estimate(self, name: str, part: History, table: _Table) -> Floats:
        """A fidelity's results, with its own GP's predictions for what only others measured."""
        estimates = np.full((len(table.x), part.y.shape[1]), np.nan)
        if name == self._real:  # Nothing rests on it.
            return estimates
        results, coding = Results.of(part.window()), self._context.space.coding
        for j, column in enumerate(estimates.T):
            measured = ~np.isnan(part.y[:, j])
            rows = table.rows[name][measured]
            counts = np.bincount(rows, minlength=len(column))
            sums = np.bincount(rows, part.y[measured, j], len(column))
            np.divide(sums, counts, out=column, where=counts > 0)
            if len(rows) >= 2 and (missing := ~table.holds(name)).any():
                if (name, j) not in self._alone:
                    self._alone[name, j] = Outcome(
                        _LINEAR, coding, self._context.seed, auxiliary=True
                    )
                model = self._alone[name, j].fit(results.observations(j))
                column[missing] = model.in_units(model.fit.mean(table.features[missing]))
        return estimates

    def _search(
        self,
        history: History,
        parts: dict[str, History],
        table: _Table,
        ladder: list[_Rung],
        n: int,
    ) -> Proposal:
        """Propose designs for the lowest rung: initial ones, or else the method's."""
        lowest, real = parts[ladder[0].name], parts[self._real]
        view = self._view(parts, table, ladder) if len(ladder) > 1 else copy.copy(real)
        view.sources = {key: each for key, each in history.sources.items() if key not in parts}
        if n == 0:
            return Proposal(lowest.levels[:0], Diagnostics())
        # The real results calibrate a fidelity only where it has measured the same designs.
        pairs = max(self._initial_size, int(self._costs[self._real] / self._costs[ladder[0].name]))
        paired = real.levels[spread_evenly(history.goals.values(real.y), pairs)]
        paired = distinct(paired[lowest.is_new(paired)])
        if len(paired) and len(lowest) < pairs and not history.space.fixed:
            return Proposal(paired[:n], Diagnostics())
        starting = len(lowest) < self._initial_size or not _is_informed(view.y)
        steered = view.sources and isinstance(self._method, WarmStarting)
        if starting and not (steered and self._method.can_start(view)):
            proposal = self._initial.propose(lowest, n)
            if len(lowest.x) >= self._initial_size:  # A goal that only dearer rungs can measure.
                proposal.diagnostics.ei = 0.0
            return proposal
        return self._method.propose(view, n)

    def _view(self, parts: dict[str, History], table: _Table, ladder: list[_Rung]) -> History:
        """The lowest rung's history, with the values that the real fidelity is expected to give.

        They are revised only when a dearer result arrives, since a revision costs a refit.
        """
        name, top = ladder[0].name, ladder[-1]
        lowest, rows = parts[name], table.rows[name]
        state = [(each.name, len(parts[each.name].x)) for each in ladder[1:]], name
        kept = self._corrected[1] if self._corrected[0] == state else lowest.y[:0]
        corrected = np.vstack([kept, top.estimates[rows[len(kept) :]]])
        self._corrected = state, corrected
        real = parts[self._real]
        failed = lowest.failed | np.isin(rows, table.rows[self._real][real.failed])
        if top.belief:
            failed |= ~top.belief.permits(lowest.features)
        view, calibrated = copy.copy(lowest), any(each.belief for each in ladder)
        view.y = np.where(failed[:, None], np.nan, corrected if calibrated else lowest.y)
        if calibrated:  # A corrected value's error and bound are no longer the measured one's.
            view.sd, view.censored = np.full(view.y.shape, np.nan), np.zeros_like(lowest.censored)
        if top.belief:
            unpaired = ~np.isin(table.rows[self._real], rows)
            for array in ARRAYS:
                setattr(
                    view, array, np.vstack([getattr(real, array)[unpaired], getattr(view, array)])
                )
        return view


def _is_informed(y: Floats) -> bool:
    return bool((np.isfinite(y).sum(0) >= 2).all())


class _Promotions:
    """The measured designs that could go up to one rung, the most promising first."""

    def __init__(
        self, rung: _Rung, parts: dict[str, History], table: _Table, costs: dict[str, float]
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
            self._losses = losses / (losses.std() or 1 if len(losses) else 1) + goals.shortfall(
                filled
            )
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
        patience = count / 2 if self._trusted or self._designs >= _ON_TRIAL else 1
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
