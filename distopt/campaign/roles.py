"""Guessing which columns of a table are settings, and which are results, labels or notes.

A result taken for a setting would have the campaign ask for a sample of a given strength, so
every guess is reported with its reason and can be overruled.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from distopt.arrays import Floats
from distopt.campaign.propose import (
    find_mixture,
    propose_mixture,
    propose_number,
    zero_means_skipped,
)
from distopt.errors import InputError
from distopt.space import Choice, Variable
from distopt.tables import Table, fold, unit_of
from distopt.words import count

MOST_LEVELS = 20

LABELS = """id number no nr index sample specimen suggestion batch run replicate row date note notes
    remark remarks comment comments ref reference source url doi operator author status year"""
SETTINGS = """t temp temperature time duration pressure speed rate power anneal annealing ph dose
    concentration load voltage current flow ratio thickness"""
RESULTS = """ys uts el hv strength hardness elongation ductility modulus toughness density yield
    conductivity resistivity efficiency overpotential porosity roughness selectivity conversion
    lifetime measured result predicted std sd error uncertainty chance extrapolates total sum"""

_RESULT = "its name is that of a result"


@dataclass(frozen=True)
class Guess:
    """A proposed variable, or a column left out, with a remark for the campaign file."""

    name: str
    variable: Variable | None
    used: bool
    remark: str = ""


def guess_variables(
    table: Table, goals: Sequence[str], settled: Collection[str], keep: Collection[str]
) -> list[Guess]:
    """Judge every column but the `goals` and those `settled`; those in `keep` are variables."""
    names = [name for name in dict.fromkeys(table.names) if name not in (*goals, *settled)]
    guesses = [
        Guess(name, None, False, reason)
        for name in names
        if (reason := _unusable(table, name, name in keep))
    ]
    names = [name for name in names if all(name != guess.name for guess in guesses)]
    numbers = {name: table.numbers(name) for name in names if table.is_numeric(name)}
    # A column of mostly empty cells may be an element that few samples hold.
    mixed: list[str] = []
    while found := find_mixture({n: v for n, v in numbers.items() if n not in mixed}):
        members, total = found
        mixture = propose_mixture({name: numbers[name] for name in members}, total)
        remark = f"These columns sum to {total}. The bounds are the amounts seen so far."
        guesses.append(Guess(members[0], mixture, True, remark))
        mixed += members

    rest = [name for name in names if name not in mixed]
    layout = _Layout(table, goals, names, numbers, mixed)
    skipped = [values == 0 for name in rest if _skips(values := numbers.get(name, np.empty(0)))]
    for name in rest:
        variable, remark = _propose(table, name, numbers.get(name), skipped)
        doubt = "" if name in keep else layout.doubt(name)
        guesses.append(Guess(name, variable, not doubt, doubt or remark))
    return sorted(guesses, key=lambda guess: table.names.index(guess.name))


def _skips(values: Floats) -> bool:
    return zero_means_skipped(values[~np.isnan(values)])


def _says(name: str, vocabulary: str) -> bool:
    """Say whether a name, without its unit, holds one of these words."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", re.split(r"[(\[]", name)[0])
    return not {fold(word) for word in words}.isdisjoint(vocabulary.split())


def _unusable(table: Table, name: str, kept: bool) -> str:
    """Say why a column cannot be a variable at all, or return ``""``."""
    if table.names.count(name) > 1:
        return "several columns have this name"
    texts = [text for text in table.texts(name) if text]
    if not texts:
        return "it is empty"
    if kept:
        return ""
    numeric = table.is_numeric(name)
    if name == "#" or (_says(name, LABELS) and not _says(name, SETTINGS)):
        # "Number of passes" repeats its values; "Sample number" does not.
        counts = numeric and " of " in name.lower()
        if not counts:
            return "it looks like a label or a note"
    if numeric and _says(name, RESULTS) and not _says(name, SETTINGS):
        try:
            table.numbers(name)
        except InputError:  # A remark among results that nobody asked for stops nothing.
            return _RESULT
    if not numeric and len(set(map(fold, texts))) > min(MOST_LEVELS, 0.7 * len(texts)):
        return "its text rarely repeats"
    return ""


def _propose(
    table: Table, name: str, values: Floats | None, skipped: list[np.ndarray]
) -> tuple[Variable, str]:
    if values is None:
        spellings = {fold(text): text for text in reversed(table.texts(name)) if text}
        return Choice(name, sorted(spellings.values())), ""
    zeros = values == 0
    # An annealing time of 0 goes with an annealing temperature of 0.
    if any(np.array_equal(zeros, rows) for rows in skipped):
        remark = (
            f'0, in {count(zeros.sum(), "row")}, is taken for "step skipped". '
            "Those rows are used, but 0 is not suggested."
        )
        return propose_number(name, values[values > 0]), remark
    return propose_number(name, values[~np.isnan(values)]), ""


class _Layout:
    """Where the goals stand among the columns: results tend to be kept together, at one end."""

    def __init__(
        self,
        table: Table,
        goals: Sequence[str],
        names: Sequence[str],
        numbers: dict[str, Floats],
        mixed: Sequence[str],
    ) -> None:
        self._table, self._goals, self._numbers = table, goals, numbers
        spots = [table.names.index(goal) for goal in goals]
        left = [name for name in names if table.names.index(name) < min(spots)]
        right = [name for name in names if table.names.index(name) > max(spots)]
        # The side of the settings, from the far end towards the goals.
        self._side = max(
            left, right[::-1], key=lambda side: (sum(map(mixed.count, side)), len(side))
        )
        self._mixed = mixed

    def doubt(self, name: str) -> str:
        """Say why a column is probably no setting, or return ``""``."""
        texts = self._table.texts(name)
        values = self._numbers.get(name)
        missing = texts.count("") if values is None else int(np.isnan(values).sum())
        if missing:
            return f"it has no value in {count(missing, 'row')}"
        if len(set(map(fold, texts)) if values is None else set(values)) == 1:
            return "it never varies"
        if values is not None and len(values) > 5 and set(np.diff(values)) == {1}:
            return "it counts the rows"
        if _says(name, SETTINGS):
            return ""
        if _says(name, RESULTS):
            return _RESULT
        if name not in self._side:
            return "it stands among the results"
        if self._scattered(name):
            if unit_of(name) and fold(unit_of(name)) in (fold(unit_of(g)) for g in self._goals):
                return "it has a goal's unit, and its values rarely repeat"
            at = self._side.index(name)
            planned = [n for n in self._side[:at] if not self._scattered(n)]
            if len(planned) >= max(2, at - 2) and all(map(self._scattered, self._side[at:])):
                return "it stands beside the goals and, unlike the settings, rarely repeats"
        return ""

    def _scattered(self, name: str) -> bool:
        """Say whether a column's values rarely repeat, as is the way with measurements."""
        values = self._numbers.get(name)
        if values is None or name in self._mixed or _says(name, SETTINGS):
            return False
        return len(set(values)) > max(len(values) / 2, 12)
