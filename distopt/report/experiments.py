"""A job's evaluations, and the results that it started from, as the experiments of an answer."""

import json
from collections.abc import Sequence

import numpy as np

from distopt.goals import Goals
from distopt.problems.designs import with_retired
from distopt.report.answer import Details, Experiments
from distopt.report.cases import Case, Trial
from distopt.space import Space

EXACT = 12
"""The digits of a design that someone may want to evaluate again."""


def experiments_of(case: Case, trials: Sequence[Trial]) -> Experiments:
    """Gather some of a case's trials, after its earlier results."""
    problem, earlier = case.problem, case.earlier
    designs = [each.design for each in earlier]
    space = problem.space()
    if (variables := with_retired(space.variables, designs)) != space.variables:
        space = Space(variables, space.constraints)
    for trial in trials:
        designs += problem.designs(trial.x)
    starts = np.cumsum([len(earlier), *(len(trial.y) for trial in trials)])

    def find(row: int) -> tuple[Trial, int]:
        index = int(np.searchsorted(starts, row, side="right")) - 1
        return trials[index], int(row - starts[index])

    def origin(row: int) -> str:
        return earlier[row].source if row < len(earlier) else case.name_of(find(row)[0])

    def details(row: int) -> Details:
        if row < len(earlier):
            return Details()
        trial, position = find(row)
        extras, files = (trial.text(name, position) for name in ("extras", "files"))
        return Details(json.loads(extras or "{}"), trial.place(files))

    y = np.vstack([case.measure.earlier, *(trial.y for trial in trials)])
    numbers = np.concatenate([np.zeros(len(earlier), np.int64), *(t.evaluation for t in trials)])
    goals = Goals(problem.goals)
    return Experiments(space, goals, designs, y, "evaluation", numbers, origin, details, EXACT)
