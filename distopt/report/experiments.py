"""A job's evaluations, and the results that it started from, as the experiments of an answer."""

import json
from collections.abc import Sequence

import numpy as np

from distopt.fidelities import KEY
from distopt.goals import Goals
from distopt.history import History
from distopt.report.answer import Details, Experiments
from distopt.report.cases import Case, Earlier, Trial, arrays_of
from distopt.space import Space
from distopt.space.foreign import widened

EXACT = 12
"""The digits of a design that someone may want to evaluate again."""


def experiments_of(case: Case, trials: Sequence[Trial]) -> Experiments:
    """Gather some of a case's trials, after its earlier results."""
    problem, earlier = case.problem, case.earlier
    designs = [each.design for each in earlier]
    space = widened(problem.space(), designs + [each.design for each in case.related])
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

    goals, before = Goals(problem.goals), np.zeros(len(earlier), np.int64)
    own = ((np.where(t.real[:, None], t.outcomes, np.nan), t.sd, t.censored) for t in trials)
    y, sd, censored = map(np.vstack, zip(arrays_of(earlier, len(goals)), *own, strict=True))
    return Experiments(
        space,
        goals,
        designs,
        y,
        sd,
        np.where(np.isnan(y), 0, censored),
        "evaluation",
        np.concatenate([before, *(t.evaluation for t in trials)]),
        origin,
        details,
        EXACT,
        spent=np.concatenate([before, *(t.spent for t in trials)]) if problem.fidelities else None,
        sources=_sources(case, space, goals) if problem.is_own else {},
    )


def _sources(case: Case, space: Space, goals: Goals) -> dict[str, History]:
    """Return the results of each source and each cheaper fidelity."""
    groups: dict[str, list[Earlier]] = {}
    for each in case.related:
        groups.setdefault(each.source, []).append(each)
    for trial in (each for each in case.trials if not each.real.all()):
        cheap = np.flatnonzero(~trial.real)
        names, designs = (
            trial.column(KEY).take(cheap).to_pylist(),
            case.problem.designs(trial.x[cheap]),
        )
        arrays = (each[cheap].tolist() for each in (trial.outcomes, trial.sd, trial.censored))
        for result in map(Earlier, names, designs, *arrays):
            groups.setdefault(result.source, []).append(result)
    sources = {name: History(space, goals) for name in groups}
    for name, results in groups.items():
        y, sd, censored = arrays_of(results, len(goals))
        sources[name].record(space.encode([each.design for each in results]), y, (), sd, censored)
    return sources
