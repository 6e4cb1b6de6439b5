"""Guessing which columns of a table are settings, and which are results, labels or notes.

A result taken for a setting would have the campaign ask for a sample of a given strength, so
every guess has its reason, says whether it is sure, and can be overruled. Columns drop out in
four stages: labels and notes; those that cannot vary; those that follow from others; and results.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from distopt.campaign import relations
from distopt.campaign.bounds import (
    find_mixture,
    propose_mixture,
    propose_number,
    tidy,
    zero_means_skipped,
)
from distopt.campaign.columns import RESULTS, SETTINGS, TAGS, Column
from distopt.errors import InputError
from distopt.space import Choice, Variable
from distopt.tables import Table, fold, listing
from distopt.words import count

EXPORTED = ["problem", "dim", "method", "seed", "evaluation", "status", "value"]
"""How the header of `distopt export` starts. The variables stand between `best` and `error`."""
SURE = 2
"""The weight of clues, on balance, from which a guess is sure."""


@dataclass(frozen=True)
class Guess:
    """A proposed variable, or a column left out, with the reason or a remark."""

    name: str
    used: bool
    remark: str = ""
    sure: bool = True
    variable: Variable | None = None
    """Of a column left out too, where it could be one."""


def guess_variables(
    table: Table,
    goals: Sequence[str],
    declared: Collection[str],
    keep: Collection[str],
    ignore: Collection[str],
) -> list[Guess]:
    """Judge every column but the `goals` and those `declared`; those in `keep` are variables."""
    guesses = [Guess(name, False, "--ignore says so") for name in ignore]
    names = [n for n in dict.fromkeys(table.names) if n not in (*goals, *declared, *ignore)]
    if (exported := _exported(table, [*declared, *keep, *ignore])) is not None:
        keep = [*keep, *(name for name in exported if all(table.texts(name)))]
        reason = "`distopt export` does not list it as a variable"
        guesses += [Guess(name, False, reason) for name in names if name not in keep]
        names = [name for name in names if name in keep]
    twice = [name for name in names if table.names.count(name) > 1]
    guesses += [Guess(name, False, "several columns have this name", False) for name in twice]
    columns = [Column.of(table, name) for name in names if name not in twice]
    guesses += _Draft(table, [Column.of(table, goal) for goal in goals], columns, keep).guesses()
    return sorted(guesses, key=lambda guess: table.names.index(guess.name))


def _exported(table: Table, settled: Collection[str]) -> list[str] | None:
    """Return the variables of a table that `distopt export` wrote, or None for any other."""
    names = [*table.names, "error"]
    if names[: len(EXPORTED)] != EXPORTED or "best" not in names:
        return None
    problems = set(zip(table.texts("problem"), table.texts("dim"), strict=True))
    if len(problems) > 1 and "problem" not in settled:
        raise InputError(
            f"{table.where} holds several problems, whose results cannot be compared: "
            f"{listing(f'{name} with {dim} variables' for name, dim in sorted(problems))}. "
            "Export one, with --problem and --dim, or tell them apart with --variable problem."
        )
    return names[names.index("best") + 1 : names.index("error")]


class _Draft:
    """The columns that may yet be variables, and the verdicts on the others."""

    def __init__(
        self, table: Table, goals: list[Column], columns: list[Column], keep: Collection[str]
    ) -> None:
        self._table, self._goals, self._keep = table, goals, keep
        self._open = columns
        """From the far end of the table towards the goals, once `_orient` has run."""
        self._mixtures: list[tuple[list[Column], float]] = []
        self._out: list[Guess] = []
        self._sign = 1
        self._beyond: list[Column] = []
        """The columns on the other side of the goals than most settings, or between goals."""

    def guesses(self) -> Iterator[Guess]:
        self._drop(self._label)
        self._find_mixtures()
        self._drop(self._fixed)
        self._orient()
        self._drop(self._name_of_design)
        self._drop(self._redundant)
        weighed = {c: self._weigh(c) for c in self._open if c.name not in self._keep}
        self._drop(
            lambda c: self._with_gaps(c, weighed[c]) or (None if weighed[c].used else weighed[c])
        )
        yield from self._out
        for members, total in self._mixtures:
            yield from _mixture(members, total)
        skipped = [c.numbers == 0 for c in self._open if zero_means_skipped(c.values, c.unit)]
        for column in self._open:
            proposed = _variable(column, skipped)
            guess = weighed.get(column, proposed)
            yield proposed if guess.sure else replace(guess, variable=proposed.variable)

    def _drop(self, judge: Callable[[Column], Guess | None]) -> None:
        for column in list(self._open):
            usable = column.gaps < len(column.texts)
            if not (column.name in self._keep and usable) and (guess := judge(column)):
                self._open.remove(column)
                offered = usable and not guess.sure and not column.gaps
                variable = _variable(column, []).variable if offered else None
                self._out.append(replace(guess, variable=variable))

    @property
    def _mixed(self) -> list[Column]:
        return [column for members, _ in self._mixtures for column in members]

    def _label(self, column: Column) -> Guess | None:
        """Recognise labels and notes."""
        name, rows, values = column.name, len(column.texts) - column.gaps, column.values
        if not any(column.texts):
            return Guess(name, False, "it is empty")
        if column.is_dates:
            return Guess(name, False, "it holds dates")
        unique = column.distinct == rows
        tagged = column.says(TAGS) and "of" not in column.words and not column.names_a_category
        if column.numbers is None:
            if column.names_bookkeeping or (tagged and column.distinct > rows / 2):
                # What was tested may be a choice, where a few samples fill many rows.
                sure = not column.says("sample specimen") or column.distinct > rows / 4
                return Guess(name, False, "it looks like a label or a note", sure)
            if column.distinct > max(0.9 * rows, 2) and not column.names_a_category:
                numbered = all(any(map(str.isdigit, text)) for text in column.spellings)
                return Guess(name, False, "its text hardly repeats", numbered or rows > 30)
        elif column.is_whole and not column.says(SETTINGS):
            in_order = bool((np.diff(values) >= 0).all())
            counts = np.ptp(values) == rows - 1 or (in_order and not column.is_planned)
            if unique and (tagged or (counts and rows > 5 and not column.names_a_category)):
                return Guess(name, False, "it numbers the rows")
            if column.names_bookkeeping:
                sure = unique or in_order or column.distinct <= 5
                return Guess(name, False, "its whole numbers look like labels", sure)
        if not self._table.heading(name).given:
            return Guess(name, False, "it has no header", column.numbers is None)
        return None

    def _find_mixtures(self) -> None:
        """Take out the sets of columns with a fixed sum. An empty cell there is an amount of 0."""
        while True:
            amounts = {
                c.name: c.numbers
                for c in self._open
                if c.numbers is not None and (c.name in self._keep or not c.says(RESULTS))
            }
            if not (found := find_mixture(amounts)):
                return
            members = [c for c in self._open if c.name in found[0]]
            self._open = [c for c in self._open if c not in members]
            twin = next((m for m, _ in self._mixtures if _same_mixture(m, members)), None)
            if twin is None or any(c.name in self._keep for c in members):
                self._mixtures.append((members, found[1]))
            else:
                reason = f"it gives the mixture of {_names(twin)} in other units"
                self._out += [Guess(c.name, False, reason) for c in members]

    def _fixed(self, column: Column) -> Guess | None:
        if column.distinct > 1 or column.unreadable:
            return None
        if 0 < column.gaps < len(column.texts):  # It may be a tick, or an additive that few have.
            return Guess(column.name, False, _gaps(column), column.says(RESULTS))
        return Guess(column.name, False, "it never varies")

    def _orient(self) -> None:
        """Find the side of the goals on which the settings stand."""
        spots = [goal.position for goal in self._goals]
        chosen = [c for c in self._open if c.is_planned and not c.says(RESULTS)] + self._mixed
        everything = [*self._open, *self._mixed]
        left, right = (
            [sum(sign * (c.position - edge) > 0 for c in group) for group in (chosen, everything)]
            for sign, edge in ((-1, min(spots)), (1, max(spots)))
        )
        self._sign, edge = (1, min(spots)) if left >= right else (-1, max(spots))
        self._open.sort(key=self._place)
        self._beyond = [c for c in everything if self._place(c) > self._sign * edge]

    def _place(self, column: Column) -> int:
        return self._sign * column.position

    def _name_of_design(self, column: Column) -> Guess | None:
        """Recognise a text that names a whole design, or a composition, such as an alloy."""
        if column.numbers is not None:
            return None
        for members, _ in self._mixtures:
            if relations.determines(column.codes, relations.grouping(members)):
                return Guess(column.name, False, f"it names the mixture of {_names(members)}")
        others = [
            c for c in self._open if c is not column and c.is_planned and c not in self._beyond
        ]
        if len(others) > 1 and not column.names_a_category:
            designs = relations.grouping(others)
            finer = all(column.distinct > c.distinct for c in others)
            if finer and relations.surely_determines(column.codes, designs):
                return Guess(column.name, False, "it names the whole design", False)
        return None

    def _redundant(self, column: Column) -> Guess | None:
        """Recognise what follows from other columns, and so cannot be chosen."""
        if column.gaps or column.unreadable:
            return None
        # Of two columns that say the same, text is kept before numbers, and else the first.
        rank = {c: (c in self._beyond, c.numbers is not None, i) for i, c in enumerate(self._open)}
        before = [c for c in self._open if rank[c] < rank[column] and not c.gaps]
        before = [c for c in before if c.is_planned or not (c.says(RESULTS) or c in self._beyond)]
        found = self._follows_a_choice(column, before)
        return found or (None if column.numbers is None else self._computed(column, before))

    def _follows_a_choice(self, column: Column, before: list[Column]) -> Guess | None:
        planned = [c for c in self._open if c.is_planned]
        for other in (c for c in before if c.numbers is None or c.is_coded):
            if not relations.determines(other.codes, column.codes):
                continue
            same = other.distinct == column.distinct
            # Replicates are no evidence that one setting fixes another.
            designs = np.unique(relations.grouping(planned), return_index=True)[1]
            rows = slice(None) if same and column.distinct > 2 else designs
            akin = not set(other.words).isdisjoint(column.words)
            if (same and akin) or relations.surely_determines(
                other.codes[rows], column.codes[rows]
            ):
                sure = akin or not (column.says(SETTINGS) or column.names_a_category)
                return Guess(column.name, False, f"it follows from {other.name}", sure)
        return None

    def _computed(self, column: Column, before: list[Column]) -> Guess | None:
        for members, _ in self._mixtures:
            groups = relations.grouping(members)
            own = column.distinct > 0.7 * (groups.max() + 1) and not column.says(SETTINGS)
            if relations.is_computed(
                column, relations.with_entropy(relations.terms_of(members))
            ) or (own and relations.surely_determines(groups, column.codes)):
                return Guess(column.name, False, f"it is computed from {_names(members)}")
        numeric = [c for c in before if c.numbers is not None and not c.unreadable][-20:]
        for other in numeric:
            if relations.rises_or_falls_with(column, other):
                akin = not set(other.words).isdisjoint(column.words)
                sure = akin or not column.says(SETTINGS)
                return Guess(column.name, False, f"it moves in step with {other.name}", sure)
        positive = [c for c in numeric if c.values.min() > 0]
        for sources, log in ((numeric + self._mixed, False), (positive, True)):
            if _is_computed(column, sources, log):
                for each in list(sources):  # Name only those that it needs.
                    fewer = [c for c in sources if c is not each]
                    sources = fewer if _is_computed(column, fewer, log) else sources
                return Guess(column.name, False, f"it is computed from {_names(sources)}")
        return None

    def _weigh(self, column: Column) -> Guess:
        """Tell a setting from a result by the balance of the clues."""
        clues = list(self._clues(column))
        balance = sum(weight for weight, _ in clues)
        reasons = [reason for weight, reason in clues if (weight > 0) == (balance > 0)]
        remark = ", and ".join(reasons[:2]) or "nothing speaks against it"
        return Guess(column.name, balance <= 0, remark, abs(balance) >= SURE)

    def _clues(self, column: Column) -> Iterator[tuple[int, str]]:
        """Yield each clue's weight, above 0 for a result and below for a setting, and its words."""
        near = [c for c in self._open if c not in self._beyond]
        chosen = [c for c in near if c.is_planned and not c.says(RESULTS)] + self._mixed
        inner = any(self._place(c) > self._place(column) and c not in self._beyond for c in chosen)
        if column.says(RESULTS):
            yield 3, "its name is that of a result"
        elif column.says(SETTINGS) or column.names_a_category:
            yield -3, "its name is that of a setting"
        if column in self._beyond:
            yield 2, "it stands among the results"
        if column.numbers is None:
            yield -1 if column in self._beyond else -2, "its values repeat"
            return
        if column.is_planned:
            yield -3, "its values repeat or lie on a step"
            return
        if inner:
            yield -2, "it stands among the settings"
        if len(chosen) >= max(2, len([c for c in near if c not in chosen]) / 2):
            yield 1, "its values repeat less than those of the settings"
        if self._is_like_a_goal(column):
            yield 2, "it is named like a goal"
        earlier = [c for c in chosen or near if self._place(c) < self._place(column)]
        if earlier and not column.gaps and not column.unreadable:
            depends = relations.dependence(column, relations.terms_of(earlier))
            if depends:
                yield 2, "the settings predict it"
            elif depends is not None and column not in self._beyond:
                yield -2, "it varies freely of the other settings"

    def _is_like_a_goal(self, column: Column) -> bool:
        """Say whether it has a goal's unit, or its last word, as in "hse gap" and "gga gap"."""
        return any(
            (column.unit not in ("", "%") and fold(column.unit) == fold(goal.unit))
            or (len(column.words) > 1 and column.words[-1:] == goal.words[-1:])
            for goal in self._goals
        )

    def _with_gaps(self, column: Column, guess: Guess) -> Guess | None:
        """Leave out a setting that some rows lack, since they would describe no design."""
        return (
            Guess(column.name, False, _gaps(column), False) if guess.used and column.gaps else None
        )


def _gaps(column: Column) -> str:
    return f"it has no value in {count(column.gaps, 'row')}"


def _names(columns: Sequence[Column]) -> str:
    return ", ".join(c.name for c in columns[:3]) + (", ..." if len(columns) > 3 else "")


def _is_computed(column: Column, sources: Sequence[Column], log: bool) -> bool:
    """Test for a weighted sum of the sources or, with `log`, for a product of their powers."""
    if not sources:
        return False
    terms = relations.terms_of(sources)
    return relations.is_computed(column, np.log(terms) if log else terms, log=log)


def _same_mixture(one: Sequence[Column], other: Sequence[Column]) -> bool:
    """Say whether two mixtures differ only by a factor for each component, as at% and wt% do."""
    if len(one) != len(other):
        return False
    first, second = relations.terms_of(one), relations.terms_of(other)
    varying = (first.std(0) > 0) & (second.std(0) > 0)
    pairs = zip(first.T[varying], second.T[varying], strict=True)
    return len(first) > 4 and all(np.corrcoef(a, b)[0, 1] > 0.9 for a, b in pairs)


def _mixture(members: Sequence[Column], total: float) -> Iterator[Guess]:
    amounts = dict(zip((c.name for c in members), relations.terms_of(members).T, strict=True))
    variables = propose_mixture(amounts, total)
    remark = f"These columns sum to {total:g}. The bounds are the amounts seen so far."
    for variable in variables:
        yield Guess(variable.names[0], True, remark if len(variables) == 1 else "", True, variable)
    for name in amounts.keys() - {name for variable in variables for name in variable.names}:
        yield Guess(name, False, f"it is the balance to {total:g}")


def _variable(column: Column, skipped: Sequence[np.ndarray]) -> Guess:
    """Propose the variable that holds a column's values."""
    name, values = column.name, column.values
    variable: Variable
    remark = ""
    if column.numbers is None:
        variable = Choice(name, sorted(set(column.spellings.values())))
    elif column.is_coded:
        variable = Choice(name, list(map(tidy, np.unique(values).tolist())))
        remark = "These numbers are taken for codes. If they are amounts, make this a range."
    # An annealing time of 0 goes with an annealing temperature of 0.
    elif any(np.array_equal(column.numbers == 0, rows) for rows in skipped):
        variable = propose_number(name, values[values != 0])
        remark = (
            f'0, in {count(int((values == 0).sum()), "row")}, is taken for "step skipped". '
            "Those rows are used, but 0 is not suggested."
        )
    else:
        variable = propose_number(name, values)
    return Guess(name, True, remark, True, variable)
