"""Relates fidelities to each other, and corrects cheap results to what dearer ones would give.

The fidelities that have proved related form a ladder, with the real one at its top. Each rung is
modelled as a multiple of the one below, plus a GP (Kennedy and O'Hagan 2000).
"""

import copy
from dataclasses import dataclass, replace

import numpy as np

from distopt.arrays import Bools, Floats, Ints
from distopt.history import ARRAYS, History, has_results
from distopt.methods.base import Context
from distopt.surrogate.belief import Belief
from distopt.surrogate.options import SurrogateOptions
from distopt.surrogate.outcome import Outcome
from distopt.surrogate.surrogate import Knowledge, ResultArrays, Surrogate
from distopt.surrogate.transfer import level_evidence
from distopt.surrogate.warp import Warp

_LINEAR = SurrogateOptions(warp=False)
"""One fidelity is related to the next in their own units."""
_DOUBTED, _DISAGREEING = 0.85, -0.3
"""A rung is in doubt while the chance that it follows the one below is under this or, with a single
result, while the log Bayes factor of that result's level is."""
_ALL_FAILED = 10
"""A cheap fidelity is dropped if so many measurements have given no result at all."""
ON_TRIAL = 5
"""With so many results above it, a fidelity that is still in doubt is dropped."""


class MeasuredDesigns:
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


@dataclass(frozen=True)
class Rung:
    """A fidelity, and what is expected of it at every design that any fidelity has measured."""

    name: str
    estimates: Floats
    below: "Rung | None" = None
    belief: Belief | None = None
    """Of this fidelity given the rung below, once it has two results of each goal."""

    @property
    def ladder(self) -> list["Rung"]:
        """The rungs up to this one, the lowest first."""
        return [*(self.below.ladder if self.below else []), self]

    def is_doubted(self, part: History, table: MeasuredDesigns) -> bool:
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


class Calibrator:
    """Keeps the models between the fidelities from round to round."""

    def __init__(self, context: Context) -> None:
        self._context, self._real = context, list(context.costs)[-1]
        self._calibrations: dict[tuple[str, str], Surrogate] = {}
        self._alone: dict[tuple[str, int], Outcome] = {}
        self._corrected: tuple[object, Floats] = (None, np.empty((0, len(context.goals))))
        """The lowest rung's corrected values, and the state of the others that they follow from."""

    def climb(self, parts: dict[str, History], table: MeasuredDesigns) -> list[Rung]:
        """Put each fidelity on the dearest cheaper one that its results follow, if any."""
        rungs: list[Rung] = []
        for name, part in parts.items():
            stacked = (self._calibrate(name, part, table, below) for below in reversed(rungs))
            rung = next((each for each in stacked if each), None)
            if name == self._real or not (len(part.x) >= _ALL_FAILED and part.failed.all()):
                rungs.append(rung or Rung(name, self._estimate(name, part, table)))
        return rungs[-1].ladder

    def _calibrate(
        self, name: str, part: History, table: MeasuredDesigns, below: Rung
    ) -> Rung | None:
        """Return the fidelity as a rung on another; None if its results say that it is not."""
        estimates, context = below.estimates, self._context
        if not has_results(part.y) or np.isnan(estimates).all():
            return Rung(name, estimates, below)
        if (name, below.name) not in self._calibrations:
            self._calibrations[name, below.name] = Surrogate(
                _LINEAR, context.goals, context.space.coding, context.seed, False, auxiliary=True
            )
        knowledge = replace(
            Knowledge.of(part.window()), cheaper=ResultArrays.exact(table.features, estimates)
        )
        belief = self._calibrations[name, below.name].fit(knowledge)
        if belief.borrowed:
            return Rung(name, estimates, below)
        if not belief.sourced or (len(part.x) >= ON_TRIAL and belief.related < _DOUBTED):
            return None
        return Rung(name, belief.forecast(table.features), below, belief)

    def _estimate(self, name: str, part: History, table: MeasuredDesigns) -> Floats:
        """A fidelity's results, with its own GP's predictions for what only others measured."""
        estimates = np.full((len(table.x), part.y.shape[1]), np.nan)
        if name == self._real:  # Nothing rests on it.
            return estimates
        results, coding = ResultArrays.of(part.window()), self._context.space.coding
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

    def corrected(
        self, parts: dict[str, History], table: MeasuredDesigns, ladder: list[Rung]
    ) -> History:
        """Return the lowest rung's history, with the values expected of the real fidelity.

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
                joined = np.vstack([getattr(real, array)[unpaired], getattr(view, array)])
                setattr(view, array, joined)
        return view
