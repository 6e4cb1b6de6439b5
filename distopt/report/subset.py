"""The results that the model of a report is fitted to: all of them, or a bounded part."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from distopt.arrays import Bools, Floats, Ints
from distopt.goals import Goals
from distopt.report.answer import Experiments
from distopt.space import Design, Space
from distopt.study import Study

if TYPE_CHECKING:
    from distopt.surrogate.forecast import Suspect

MODELLED = 1_000
"""The most results that are modelled, since a GP takes n³ time."""
SCREENED = 5_000
"""The most results among which suspects are sought."""
_LEADERS, _REPLICATES, _EXTREMES = 50, 4, 10
_SEARCHED = 100_000
"""Among so many results, those far apart are sought."""
_CELLS = 10
"""Designs lie close together if each feature falls into the same of so many equal parts."""


@dataclass(frozen=True)
class Subset:
    """Measured experiments, in their order. `rows` says which of the experiments they are."""

    space: Space
    goals: Goals
    seed: int
    rows: Ints
    designs: list[Design]
    y: Floats

    @classmethod
    def of(cls, experiments: Experiments, rows: Ints, seed: int) -> "Subset":
        rows = np.sort(rows)
        designs = [experiments.designs[row] for row in rows]
        return cls(experiments.space, experiments.goals, seed, rows, designs, experiments.y[rows])

    @cached_property
    def groups(self) -> Ints:
        """A number for each row, shared by the replicates of a design."""
        x = self.space.encode(self.designs)
        return np.unique(x, axis=0, return_inverse=True)[1].ravel().astype(np.int64)

    def select(self, rows: Bools) -> list[Design]:
        return [self.designs[i] for i in np.flatnonzero(rows)]

    def study(self, rows: Bools) -> Study:
        """Return a study that has been told some of the results, to predict from them."""
        study = Study(self.space, "random", seed=self.seed, goals=self.goals)
        outcomes = [dict(zip(self.goals.names, y, strict=True)) for y in self.y[rows].tolist()]
        study.tell(self.select(rows), outcomes)
        return study

    @cached_property
    def whole(self) -> Study:
        return self.study(np.ones(len(self.rows), bool))

    @cached_property
    def suspects(self) -> list["Suspect"]:
        """The results that the others contradict, with `row` counted among all experiments."""
        found = self.whole.forecaster.suspects()
        return [replace(each, row=int(self.rows[each.row])) for each in found]

    @cached_property
    def is_suspect(self) -> Bools:
        """(rows, goals)"""
        marks = np.zeros(self.y.shape, bool)
        for each in self.suspects:
            marks[np.searchsorted(self.rows, each.row), self.goals.names.index(each.goal)] = True
        return marks


def apart(space: Space, designs: list[Design]) -> Ints:
    """Return the first design of each cluster.

    An optimiser spends most of its budget close to the best design. Without this thinning, that
    neighbourhood would stand for the whole space.
    """
    cells = np.floor(space.features(space.encode(designs)) * _CELLS)
    return np.sort(np.unique(cells, axis=0, return_index=True)[1])


def by_priority(experiments: Experiments, rng: np.random.Generator) -> Ints:
    """Order the measured rows: the leaders, each goal's extremes, designs far apart, the rest."""
    measured, standings = np.flatnonzero(experiments.measured), experiments.standings
    if len(measured) <= MODELLED:
        return measured
    leaders = [*standings.ranking[:_LEADERS], *standings.front[:_LEADERS]]
    parts = [np.asarray(standings.rows[k][:_REPLICATES], np.int64) for k in leaders]
    for values in experiments.y.T:
        # NaN sorts last in either direction.
        parts += [np.argsort(values)[:_EXTREMES], np.argsort(-values)[:_EXTREMES]]
    shuffled = rng.permutation(measured)[:_SEARCHED]
    spread = apart(experiments.space, [experiments.designs[row] for row in shuffled])
    rows: Ints = np.concatenate([*parts, shuffled[spread], shuffled])
    rows = rows[np.sort(np.unique(rows, return_index=True)[1])]
    return rows[experiments.measured[rows]]
