"""A case's failed evaluations, grouped by their reason."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from distopt.arrays import Floats
from distopt.report.cases import Case, Trial
from distopt.report.text import clipped, listed
from distopt.store import Column
from distopt.words import show

_NAMED, _LINES, _CHARACTERS = 4, 6, 240
_CHANCE = 0.001
"""Failures are said to lie in a region only where chance would put them there less often."""

_PARTICULARS = re.compile(r"\S*[/\\]\S*|[-+]?\b(?:0x)?[\da-f]*\d[\w.]*(?:e[-+]\d+)?|[-+]?\d+")


@dataclass(frozen=True)
class Failure:
    """Evaluations that failed alike, each as a trial and a position in it."""

    case: Case
    members: list[tuple[Trial, int]]

    @property
    def message(self) -> str:
        """The first one's error: how it begins, and its last lines."""
        trial, position = self.members[0]
        lines = _lines(trial.cell("error", position))
        if len(lines) > _LINES + 1:
            lines[1 : 1 - _LINES] = ["…"]
        return "\n".join(clipped(line, _CHARACTERS) for line in lines)

    @property
    def reason(self) -> str:
        """The message on one line."""
        first, *others = self.message.splitlines()
        return f"{first} … {others[-1]}" if others else first

    @property
    def evaluations(self) -> str:
        names = []
        for trial, position in self.members[:_NAMED]:
            name = self.case.name_of(trial)
            names.append(f"{trial.evaluation[position]}{f' ({name})' if name else ''}")
        more = len(self.members) - len(names)
        return listed([*names, f"{more:,} more"] if more else names)

    @property
    def files(self) -> str | None:
        """Where the first one's files are."""
        trial, position = self.members[0]
        return trial.place(trial.cell("files", position))

    @cached_property
    def region(self) -> str:
        """Say where they lie, if one variable sets them apart from the evaluations that worked."""
        failed = np.unique([trial.x[position] for trial, position in self.members], axis=0)
        others = np.vstack([np.delete(t.x, t.failed, axis=0) for t in self.case.trials])
        columns = self.case.problem.variables
        regions = [_region(*each) for each in zip(columns, failed.T, others.T, strict=True)]
        chance, words = min(regions)
        return words if len(columns) * chance < _CHANCE else ""


def failures(case: Case) -> list[Failure]:
    """Group by reason, whatever the numbers and paths in it. The commonest comes first."""
    groups: dict[tuple[str, ...], list[tuple[Trial, int]]] = {}
    for trial in case.trials:
        failed = trial.failed
        errors = trial.column("error").take(failed).to_pylist() if len(failed) else []
        for position, error in zip(failed.tolist(), errors, strict=True):
            groups.setdefault(_kind(error), []).append((trial, position))
    return [Failure(case, each) for each in sorted(groups.values(), key=len, reverse=True)]


def _lines(error: str | None) -> list[str]:
    return [line for line in (error or "").splitlines() if line.strip()] or ["no message"]


def _kind(error: str | None) -> tuple[str, ...]:
    """Return how the process ended, and its last words without their particulars."""
    lines = _lines(error)
    ending = re.findall(r"(?:exit code|signal) \d+", lines[0])
    return *ending, " ".join(_PARTICULARS.sub("#", lines[-1][-_CHARACTERS:]).split())


def _region(column: Column, failed: Floats, others: Floats) -> tuple[float, str]:
    """Return how likely the failures' values of a variable are to lie so close, and them in words.

    Some failures only mark out the region. Each of the others is a test of it.
    """
    if column.levels:
        used = np.unique(failed).astype(int)
        inside, marking = int(np.isin(others, used).sum()), len(used)
        words = f"= {' or '.join(show(column.levels[index]) for index in used)}"
    else:
        low, high = float(failed.min()), float(failed.max())
        inside, marking = int(((low <= others) & (others <= high)).sum()), 2
        words = f"= {show(low)}" if low == high else f"from {show(low)} to {show(high)}"
    share = (inside + len(failed)) / (len(others) + len(failed))
    chance = len(failed) * share ** (len(failed) - marking)
    successes = f"{f'{inside:,}' if inside else 'none'} of the {len(others):,} that succeeded"
    return chance, f"{column.name} {words}, as do {successes}"
