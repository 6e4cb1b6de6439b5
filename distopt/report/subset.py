"""The results that the model of a report is fitted to: all of them, or a bounded part."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from distopt.advice import Adviser
from distopt.arrays import Bools, Floats, Ints
from distopt.goals import Goals
from distopt.history import History
from distopt.report.answer import Experiments
from distopt.space import Space
from distopt.standings import Standings

if TYPE_CHECKING:
    from distopt.surrogate.forecast import Forecaster, Suspect

_MODELLED, _MODELLED_CELLS = 1_000, 200_000
"""The most results that are modelled, since a GP takes n³ time; and the most results × variables,
which its memory follows."""
SCREENED = 5_000
"""The most results among which suspects are sought."""
_LEADERS, _REPLICATES, _EXTREMES = 50, 4, 10
"""Always modelled: so many leaders, with so many replicates each, and each goal's extremes."""
_SEARCHED = 100_000
"""Among so many results, those far apart are sought."""
_CELLS = 10
"""Designs lie close together if each feature falls into the same of so many equal parts."""


@dataclass(frozen=True)
class Subset:
    """Some measured experiments and their model. `rows` says which they are, in order."""

    experiments: Experiments
    rows: Ints
    seed: int

    @property
    def space(self) -> Space:
        return self.experiments.space

    @property
    def goals(self) -> Goals:
        return self.experiments.goals

    @cached_property
    def history(self) -> History:
        experiments, rows = self.experiments, self.rows
        history = History(self.space, self.goals)
        history.sources = dict(experiments.sources)
        x = self.space.encode([experiments.designs[row] for row in rows])
        history.record(x, experiments.y[rows], (), experiments.sd[rows], experiments.censored[rows])
        return history

    @cached_property
    def forecaster(self) -> "Forecaster":
        from distopt.surrogate.forecast import Forecaster

        return Forecaster(self.history)

    def medians(self, x: Floats) -> dict[str, Floats]:
        """Predict each goal's median. A wide log-normal's mean would lie outside its own band."""
        return self.forecaster.median(self.space.features(x))

    @cached_property
    def standings(self) -> Standings:
        """The distinct designs, whose `rows` count within the subset."""
        designs, history = [self.experiments.designs[row] for row in self.rows], self.history
        return Standings.of(self.goals, self.space.variables, designs, history.y, history.censored)

    @cached_property
    def adviser(self) -> Adviser:
        return Adviser(self.history, self.forecaster, self.standings, self.seed)

    @cached_property
    def active(self) -> Bools:
        """Which variables exist in each row: (rows, columns)."""
        return self.space.coding.active(self.history.x)

    @cached_property
    def suspects(self) -> list["Suspect"]:
        """The results that the others contradict, with `row` counted among all experiments."""
        return [replace(each, row=int(self.rows[each.row])) for each in self.forecaster.suspects()]

    @cached_property
    def is_suspect(self) -> Bools:
        """(rows, goals)"""
        marks = np.zeros(self.history.y.shape, bool)
        for each in self.forecaster.suspects():
            marks[each.row, self.goals.names.index(each.goal)] = True
        return marks

    @cached_property
    def leaders(self) -> Ints:
        """The standings' designs that are not suspect, best first."""
        return self.adviser.ranking

    @cached_property
    def leading_rows(self) -> Ints:
        """The first row of each of the `leaders`."""
        return np.array([self.standings.rows[k][0] for k in self.leaders], np.int64)

    def label(self, design: int) -> str:
        """Name one of the standings' designs."""
        return self.experiments.label(self.rows[self.standings.rows[design]].tolist())


def most_analysed(space: Space) -> int:
    return min(_MODELLED, _MODELLED_CELLS // len(space.names))


def apart(features: Floats) -> Ints:
    """Return the first design of each cluster.

    An optimiser spends most of its budget close to the best design. Without this thinning, that
    neighbourhood would stand for the whole space.
    """
    return np.sort(np.unique(np.floor(features * _CELLS), axis=0, return_index=True)[1])


def by_priority(experiments: Experiments, rng: np.random.Generator) -> Ints:
    """Order the measured rows: the leaders, each goal's extremes, designs far apart, the rest."""
    measured, standings = np.flatnonzero(experiments.measured), experiments.standings
    if len(measured) <= most_analysed(experiments.space):
        return measured
    leaders = [*standings.ranking[:_LEADERS], *standings.front[:_LEADERS]]
    parts = [np.asarray(standings.rows[k][:_REPLICATES], np.int64) for k in leaders]
    for values in experiments.y.T:
        # NaN sorts last in either direction.
        parts += [np.argsort(values)[:_EXTREMES], np.argsort(-values)[:_EXTREMES]]
    shuffled, space = rng.permutation(measured)[:_SEARCHED], experiments.space
    spread = apart(space.features(space.encode([experiments.designs[row] for row in shuffled])))
    rows: Ints = np.concatenate([*parts, shuffled[spread], shuffled])
    rows = rows[np.sort(np.unique(rows, return_index=True)[1])]
    return rows[experiments.measured[rows]]
