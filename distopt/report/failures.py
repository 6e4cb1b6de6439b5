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

_NAMED, _LINES, _CHARACTERS = 4, 4, 240
"""The most that is shown of a group: evaluations, lines of each output, and characters a line."""
_CHANCE = 0.001
"""Failures are said to lie in a region only where chance would put them there less often."""

# An error is a cause, then the end of standard error, then that of standard output.
_OUTPUT = "its output ended: "
_CAUSE = re.compile(r"(?:ended with|timed out: |out of memory: )[^:\n]*|.*?, line \d+\)|.*")
_ADVICE = re.compile(r" \[[^\[]*`files`\.\]$")  # which may follow them all
_EXIT = re.compile(r"ended with (?:exit code|signal) \d+")
_PARTICULARS = re.compile(r"\S*[/\\]\S*|[-+]?\b(?:0x)?[\da-f]*\d[\w.]*(?:e[-+]\d+)?|[-+]?\d+")


@dataclass(frozen=True)
class Failure:
    """Evaluations that failed alike, each as a trial and a position in it."""

    case: Case
    members: list[tuple[Trial, int]]

    @property
    def _error(self) -> str | None:
        trial, position = self.members[0]
        return trial.text("error", position)

    @property
    def _advice(self) -> str:
        return "".join(_ADVICE.findall(self._error or ""))

    @property
    def message(self) -> str:
        """The first one's error: its cause, and the last lines that it printed."""
        cause, *streams = _parts(self._error)
        lines = [*cause, *(line for stream in streams for line in stream[-_LINES:])]
        return "\n".join(clipped(line, _CHARACTERS) for line in lines) + self._advice

    @property
    def reason(self) -> str:
        """The same on one line."""
        return (
            " | ".join(clipped(line, _CHARACTERS) for line in _reason(self._error)) + self._advice
        )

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
        return trial.place(trial.text("files", position))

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


def _parts(error: str | None) -> list[list[str]]:
    """Return the lines of an error's cause, its standard error and its standard output."""
    text, _, output = _ADVICE.sub("", error or "").strip().partition(_OUTPUT)
    cause = _CAUSE.findall(text)[0]
    parts = cause.strip() or "no message", text.removeprefix(cause).removeprefix(": "), output
    return [[line for line in part.splitlines() if line.strip()] for part in parts]


def _reason(error: str | None) -> list[str]:
    """Return the cause and, as an exit code alone says little, a program's last words."""
    (cause, *_), *streams = _parts(error)
    return [cause, *(lines[-1] for lines in streams if lines)] if _EXIT.match(cause) else [cause]


def _kind(error: str | None) -> tuple[str, ...]:
    reason = _reason(error)
    masked = (" ".join(_PARTICULARS.sub("#", line[:_CHARACTERS]).split()) for line in reason)
    return *_EXIT.findall(reason[0]), *masked


def _region(column: Column, failed: Floats, others: Floats) -> tuple[float, str]:
    """Return how likely the failures' values of a variable are to lie so close, and them in words.

    Some failures only mark out the region. Each of the others is a test of it.
    """
    if np.isnan(failed).any():  # The variable does not exist in some of them.
        return 1.0, ""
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
