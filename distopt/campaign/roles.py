"""Guessing which columns of a table are settings, and which are results, labels or notes.

A result taken for a setting would have the campaign ask for a sample of a given strength, so
every guess has its reason, says whether it is sure, and can be overruled. Columns drop out in
four stages: labels and notes; those that cannot vary; those that follow from others; and results.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from distopt.campaign import relations
from distopt.campaign.bounds import (
    find_mixture,
    propose_mixture,
    propose_number,
    propose_skippable,
    tidy,
    zero_means_skipped,
)
from distopt.campaign.clues import FAIR, Clues
from distopt.campaign.columns import RESULTS, TAGS, DraftColumn
from distopt.campaign.conditions import Dependence, find_condition
from distopt.campaign.derived import Derivation, FreeColumns, names, plainness, same_mixture
from distopt.errors import InputError
from distopt.fidelities import KEY as FIDELITY
from distopt.problems.designs import SUM_TOLERANCE
from distopt.space import Choice, Mixture, Range, Variable
from distopt.tables import Table, is_blank, is_error, listing, match_level
from distopt.words import count

EXPORTED = ["problem", "dim", "method", "seed", "evaluation", "status", "value"]
"""How the header of `distopt export` starts. The variables stand between `best` and `error`."""
UNREPEATED = 0.9
"""A text whose distinct values exceed this share of its rows is a label, not a choice."""
MANY_ROWS = 30
"""In fewer rows, even the levels of a choice may hardly repeat."""
FEW_LABELS = 5
"""Up to so many batches, replicates or rows look like any short list of numbers."""


@dataclass(frozen=True)
class Guess:
    """A proposed variable, or a column left out, with the reason or a remark."""

    name: str
    used: bool
    remark: str = ""
    sure: bool = True
    variable: Variable | None = None
    """Of a column left out too, where it could be one."""
    rival: str | None = None
    """The column that this one would replace as a variable."""
    skipped_in: tuple[int, ...] = ()
    """The rows in which its 0 means that a step was skipped."""
    skips: bool = False
    """Whether it has the level 0, which decides the step's other settings."""
    descriptors: str | None = None
    """The table that describes its levels."""
    balance: bool = False
    """Whether it is a mixture that the table gives with "bal."."""


def guess_variables(
    table: Table,
    goals: Sequence[str],
    declared: Sequence[Variable],
    keep: Collection[str],
    settled: Mapping[str, str],
) -> list[Guess]:
    """Return a verdict on every column but the goals, with those `declared` first.

    Args:
        table: The samples.
        goals: The goals' columns.
        declared: Variables that need no guess, unless at their `when`.
        keep: Columns that are variables.
        settled: Columns that are none, each with the reason.
    """
    named = [table.find(name) for variable in declared for name in variable.names]
    guesses = [Guess(name, False, reason) for name, reason in settled.items()]
    judged = [n for n in dict.fromkeys(table.names) if n not in (*goals, *named, *settled)]
    if (exported := _exported(table, [*named, *keep, *settled])) is not None:
        keep = [*keep, *(name for name in exported if any(table.texts(name)))]
        reason = "`distopt export` does not list it as a variable"
        guesses += [Guess(name, False, reason) for name in judged if name not in keep]
        judged = [name for name in judged if name in keep]
    twice = [name for name in judged if table.names.count(name) > 1]
    guesses += [Guess(name, False, "several columns have this name", False) for name in twice]
    columns = [DraftColumn.of(table, name) for name in judged if name not in twice]
    own = {
        v.name: DraftColumn.of(table, table.find(v.name))
        for v in declared
        if not isinstance(v, Mixture)
    }
    choices = [_as_declared(own[v.name], v) for v in declared if isinstance(v, Choice)]
    outcomes = [DraftColumn.of(table, goal) for goal in goals]
    # A column whose parent is left out must be judged again, as one with gaps.
    barred: set[str] = set()
    while True:
        draft = _Draft(table, outcomes, columns, keep, choices, barred)
        found = list(draft.guesses())
        if not (lost := draft.lost_parents()):
            break
        barred |= lost
    first = [_declared(v, own.get(v.names[0]), draft.parents) for v in declared]
    return first + sorted(guesses + found, key=lambda guess: table.names.index(guess.name))


def with_skipped_steps(guesses: Sequence[Guess]) -> list[Guess]:
    """Tie the settings of a step that is 0 where it was skipped: its first decides the others."""
    first = {
        g.skipped_in: g.variable for g in guesses if g.skips and isinstance(g.variable, Choice)
    }
    tied = []
    for guess in guesses:
        parent, variable = first.get(guess.skipped_in), guess.variable
        if parent and variable is not parent and isinstance(variable, Range | Choice):
            guess = replace(
                guess, variable=replace(variable, when={parent.name: parent.levels[1:]})
            )
        tied.append(guess)
    return tied


def _as_declared(column: DraftColumn, choice: Choice) -> DraftColumn:
    """Return a choice's column with its name and its levels spelled as they were declared."""
    levels = list(map(str, choice.levels))
    spelled = {text: match_level(text, levels) or text for text in set(column.texts)}
    return replace(column, name=choice.name, texts=[spelled[text] for text in column.texts])


def _declared(
    variable: Variable, column: DraftColumn | None, parents: Sequence[DraftColumn]
) -> Guess:
    """Give a declared variable its `when`, if some levels go with cells that it cannot hold."""
    if column is None or isinstance(variable, Mixture):
        return Guess(variable.names[0], True, variable=variable)
    excludes_zero = isinstance(variable, Range) and variable.low > 0
    if excludes_zero or any(map(is_blank, column.texts)):
        others = [parent for parent in parents if parent.position != column.position]
        if condition := find_condition(column, others):
            variable = replace(variable, when=condition.when)
    return Guess(variable.names[0], True, variable=variable)


def _exported(table: Table, settled: Collection[str]) -> list[str] | None:
    """Return the variables of a table that `distopt export` wrote, or None for any other."""
    header = [*table.names, "error"]
    if header[: len(EXPORTED)] != EXPORTED or "best" not in header:
        return None
    problems = set(zip(table.texts("problem"), table.texts("dim"), strict=True))
    if len(problems) > 1 and "problem" not in settled:
        raise InputError(
            f"{table.where} holds several problems, whose results cannot be compared: "
            f"{listing(f'{name} with {dim} variables' for name, dim in sorted(problems))}. "
            "Export one, with --problem and --dim, or tell them apart with --variable problem."
        )
    return header[header.index("best") + 1 : header.index("error")]


class _Draft:
    """The columns that may yet be variables, and the verdicts on the others."""

    def __init__(
        self,
        table: Table,
        goals: list[DraftColumn],
        columns: Sequence[DraftColumn],
        keep: Collection[str],
        choices: Sequence[DraftColumn],
        barred: Collection[str],
    ) -> None:
        """`choices` are declared variables. No `when` may name a column that is `barred`."""
        self._table, self._goals, self._keep = table, goals, keep
        self._open, self._choices, self._barred = list(columns), choices, barred
        self._conditions: dict[str, Dependence] = {}
        self._mixtures: dict[tuple[DraftColumn, ...], float] = {}
        """The total of each."""
        self._out: list[Guess] = []
        self._labels: list[DraftColumn] = []

    def guesses(self) -> Iterator[Guess]:
        self._find_balanced_mixture()
        self._labels = [c for c in self._drop(self._label) if any(c.texts)]
        self._find_mixtures()
        self._find_conditions()
        self._drop(_fixed)
        self._drop(self._name_of_design)
        self._drop_derived()
        layout = self._clues(self._open)
        weighed = {
            c: _weighed(c, layout, conditional=c.name in self._conditions)
            for c in self._open
            if c.name not in self._keep
        }
        self._drop(lambda column: None if weighed[column].used else weighed[column])

        yield from self._out
        for members, total in self._mixtures.items():
            yield from _mixture(members, total)
        free = [c for c in self._open if c.name not in self._conditions]
        steps = [c for c in free if zero_means_skipped(c.values, c.unit)]
        for column in self._open:
            proposed = _variable(column, steps if column in free else [])
            condition, variable = self._conditions.get(column.name), proposed.variable
            if condition and isinstance(variable, Range | Choice):
                proposed = replace(proposed, variable=replace(variable, when=condition.when))
            guess = weighed.get(column, proposed)
            yield proposed if guess.sure else replace(proposed, remark=guess.remark, sure=False)

    @property
    def parents(self) -> list[DraftColumn]:
        """The columns that a `when` may name."""
        return [c for c in (*self._choices, *self._open) if c.name not in self._barred]

    def lost_parents(self) -> set[str]:
        """Return the columns that a variable's `when` names, but that were then left out."""
        named = {self._conditions[c.name].parent for c in self._open if c.name in self._conditions}
        return named - {parent.name for parent in self.parents}

    def _find_conditions(self) -> None:
        """Empty each column in the rows in which it does not exist."""
        parents = self.parents
        for k, column in enumerate(self._open):
            if condition := find_condition(column, parents):
                self._conditions[column.name] = condition
                self._open[k] = column.within(condition.rows)

    def _find_balanced_mixture(self) -> None:
        """Take out the columns that say "bal.", with the amounts that they are the balance of."""
        mains = [
            c for c in self._open if c.balance.any() and (c.numbers is not None or _only_balance(c))
        ]
        if not mains or not (others := _balanced_by(mains, self._open)):
            return
        members = sorted([*mains, *others], key=lambda column: column.position)
        given = np.nansum([c.numbers for c in members if c.numbers is not None], axis=0)
        total = 100 if given.max() > 1 + SUM_TOLERANCE or any("%" in c.unit for c in members) else 1

        def filled(column: DraftColumn) -> DraftColumn:
            numbers = np.nan if column.numbers is None else column.numbers
            return replace(column, numbers=np.where(column.balance, total - given, numbers))

        self._mixtures[tuple(map(filled, members))] = total
        self._open = [column for column in self._open if column not in members]

    def _drop(self, judge: Callable[[DraftColumn], Guess | None]) -> list[DraftColumn]:
        """Leave out and return each column on which `judge` has a verdict, unless it is kept."""
        dropped = []
        for column in list(self._open):
            kept = column.name in self._keep and column.distinct > 0
            if not kept and (guess := judge(column)):
                self._open.remove(column)
                dropped.append(column)
                offered = not guess.sure and not column.gaps and column.distinct > 0
                variable = _variable(column, []).variable if offered else None
                self._out.append(replace(guess, variable=variable))
        return dropped

    def _clues(self, columns: Sequence[DraftColumn]) -> Clues:
        components = [column for members in self._mixtures for column in members]
        return Clues(self._goals, columns, components, self._labels)

    def _label(self, column: DraftColumn) -> Guess | None:
        """Recognise labels and notes."""
        name, rows, values = column.name, len(column.texts) - column.gaps, column.values
        if not any(column.texts):
            return Guess(name, False, "it is empty")
        if all(map(is_error, filter(None, column.texts))):
            return Guess(name, False, "its formulas show no values", False)
        if column.is_dates:
            return Guess(name, False, "it holds dates")
        unnamed, unique = not self._table.heading(name).given, column.distinct == rows
        if column.numbers is None:
            if column.names_bookkeeping or (set(column.words) <= TAGS and column.is_tagged):
                # What was tested may be a choice, where a few samples fill many rows.
                sure = not column.says({"sample", "specimen", "name"}) or column.distinct > rows / 4
                return Guess(name, False, "it looks like a label or a note", sure)
            if column.distinct > max(UNREPEATED * rows, 2) and not column.names_a_category:
                numbered = all(any(map(str.isdigit, text)) for text in column.spellings)
                return Guess(name, False, "its text hardly repeats", numbered or rows > MANY_ROWS)
        elif column.is_whole and not column.names_a_setting:
            in_order = bool((np.diff(values) >= 0).all())
            named = column.is_tagged or column.names_bookkeeping
            counts = np.ptp(values) == rows - 1 or (in_order and not column.is_planned)
            if unique and (named or (counts and rows > FEW_LABELS and len(self._open) > 1)):
                return Guess(name, False, "it numbers the rows", named or unnamed)
            if column.names_bookkeeping:
                sure = in_order or column.distinct <= FEW_LABELS
                return Guess(name, False, "its whole numbers look like labels", sure)
        return Guess(name, False, "it has no header", column.numbers is None) if unnamed else None

    def _find_mixtures(self) -> None:
        """Take out the sets of columns with a fixed sum. An empty cell there is an amount of 0."""
        found: dict[tuple[DraftColumn, ...], float] = {}
        while True:
            amounts = {
                c.name: c.numbers
                for c in self._open
                if c.numbers is not None and (c.name in self._keep or not c.says(RESULTS))
            }
            if not (best := find_mixture(amounts, _kin(self._open))):
                break
            found[tuple(c for c in self._open if c.name in best[0])] = best[1]
            self._open = [c for c in self._open if c.name not in best[0]]
        for members in sorted(found, key=lambda members: members[0].position):
            twin = next((other for other in self._mixtures if same_mixture(other, members)), None)
            if twin is None or any(c.name in self._keep for c in members):
                self._mixtures[members] = found[members]
            else:
                reason = f"it gives the mixture of {names(twin)} in other units"
                self._out += [Guess(c.name, False, reason) for c in members]

    def _name_of_design(self, column: DraftColumn) -> Guess | None:
        """Recognise a text that names a whole design, or a composition, such as an alloy."""
        if column.numbers is not None:
            return None
        for members in self._mixtures:
            if relations.determines(column.codes, relations.grouping(members)):
                return Guess(column.name, False, f"it names the mixture of {names(members)}")
        others = [c for c in self._open if c is not column and c.is_planned and not c.gaps]
        if len(others) < 2 or column.names_a_category:
            return None
        finer = all(column.distinct > c.distinct for c in others)
        if finer and relations.surely_determines(column.codes, relations.grouping(others)):
            return Guess(column.name, False, "it names the whole design", False)
        return None

    def _drop_derived(self) -> None:
        """Go from the likeliest origins to the least, and leave out what follows from them."""
        if not self._open:
            return
        layout, origins = self._clues(self._open), FreeColumns(list(self._mixtures), self._open)

        def likeness_to_derived(column: DraftColumn) -> tuple[float, ...]:
            order: tuple[float, ...]
            if column.numbers is None or column.is_coded:  # The finer fixes the coarser.
                order = column.numbers is not None, -column.distinct, len(column.words)
            else:
                order = 2, column in layout.beyond, *plainness(column)
            return column.name not in self._keep, column.says(RESULTS), *order, layout.place(column)

        found: dict[DraftColumn, Derivation] = {}
        for column in sorted(self._open, key=likeness_to_derived):
            if column.gaps or column.unreadable:
                continue
            if column.name not in self._keep and (finding := origins.explain(column)):
                found[column] = finding
            elif column.is_planned or not (column.says(RESULTS) or column in layout.beyond):
                origins.add(column)
        # A column may have been judged before its origins, if they stand beyond the goals.
        for column in self._open:
            is_free = column not in found and column.numbers is not None and not column.gaps
            if is_free and column.is_planned and (finding := origins.from_a_pair(column)):
                found[column] = finding
        orderly = self._clues([c for c in self._open if c not in found]).orderly

        def verdict(column: DraftColumn) -> Guess | None:
            if column not in found:
                return None
            reason, sure, rival = found[column]
            if rival is None or rival.name in self._keep or column.says(RESULTS):
                return Guess(column.name, False, reason, sure)
            # Only their places can tell the two apart: what is derived comes after its origin.
            sure = sure and orderly and layout.place(rival) < layout.place(column)
            return Guess(column.name, False, reason, sure, rival=rival.name)

        self._drop(verdict)


def _only_balance(column: DraftColumn) -> bool:
    """Say whether a column of text is an amount, and not a choice with the level "base"."""
    texts = zip(column.texts, column.balance, strict=True)
    return all(is_balance or is_blank(text) for text, is_balance in texts)


def _balanced_by(mains: Sequence[DraftColumn], columns: Sequence[DraftColumn]) -> list[DraftColumn]:
    """Return the amounts that go with a balance: those named like it, or else its neighbours."""
    main = mains[0]
    amounts = [
        c
        for c in columns
        if c not in mains and c.numbers is not None and c.unit == main.unit and not c.says(RESULTS)
        if 0 <= c.values.min() <= c.values.max() <= 100
    ]
    if main.is_element and (elements := [c for c in amounts if c.is_element]):
        return elements
    places = {c.position: c for c in amounts if not (c.names_bookkeeping or c.is_tagged)}
    places = {j: c for j, c in places.items() if main.unit or not c.names_a_setting}
    found, own = [], {c.position for c in mains}
    for step in (-1, 1):
        j = main.position
        while (j := j + step) in places or j in own:
            found += [places[j]] if j in places else []
    return found


def _fixed(column: DraftColumn) -> Guess | None:
    if column.distinct > 1 or (column.distinct and column.unreadable):
        return None
    if 0 < column.gaps < len(column.texts):  # It may be a tick, or an additive that few have.
        return Guess(column.name, False, _gaps(column), column.says(RESULTS))
    return Guess(column.name, False, "it never varies")


def _weighed(column: DraftColumn, layout: Clues, *, conditional: bool) -> Guess:
    """Tell a setting from a result by the balance of the clues."""
    clues = list(layout.about(column))
    balance = sum(weight for weight, _ in clues)
    if balance <= 0 and column.gaps and not conditional:  # Those rows would describe no design.
        return Guess(column.name, False, _gaps(column), False)
    reasons = [reason for weight, reason in clues if (weight > 0) == (balance > 0)]
    remark = ", and ".join(reasons[:2]) or "nothing speaks against it"
    sure = abs(balance) >= FAIR and layout.can_settle(column)
    against = [reason for _, reason in clues if reason not in reasons]
    if against and not sure:
        remark += f", although {against[0]}"
    return Guess(column.name, balance <= 0, remark, sure)


def _kin(columns: Sequence[DraftColumn]) -> list[list[str]]:
    """Group the columns that are named alike: by their unit, and by being elements."""
    groups: dict[tuple[str, bool], list[str]] = {}
    for column in columns:
        groups.setdefault((column.unit, column.is_element), []).append(column.name)
    return list(groups.values())


def _gaps(column: DraftColumn) -> str:
    return f"it has no value in {count(column.gaps, 'row')}"


def _mixture(members: Sequence[DraftColumn], total: float) -> Iterator[Guess]:
    amounts = dict(zip((c.name for c in members), relations.terms_of(members).T, strict=True))
    variables = propose_mixture(amounts, total)
    balance = any(c.balance.any() for c in members)
    remark = f"These columns sum to {total:g}. The bounds are the amounts seen so far."
    if balance:
        remark = (
            f'"bal." is taken for the rest to {total:g}. The bounds are the amounts seen so far.'
        )
        if total == 1:
            remark += " If they are percentages, declare the mixture with --mixture."
    for variable in variables:
        own = remark if len(variables) == 1 else ""
        yield Guess(variable.names[0], True, own, True, variable, balance=balance)
    for name in amounts.keys() - {name for variable in variables for name in variable.names}:
        yield Guess(name, False, f"it is the balance to {total:g}")


def _variable(column: DraftColumn, steps: Sequence[DraftColumn]) -> Guess:
    """Propose the variable that holds a column's values. In `steps`, 0 means "skipped"."""
    name, values = column.name, column.values
    variable: Variable
    zeros: tuple[int, ...] = ()
    step: DraftColumn | None = None
    remark = ""
    if column.numbers is None:
        variable = Choice(name, sorted(set(column.spellings.values())))
        if column.words == [FIDELITY]:
            remark = "If these are ways to measure, give their costs with --fidelity NAME=COST."
    elif column.is_coded:
        variable = Choice(name, list(map(tidy, np.unique(values).tolist())))
        remark = "These numbers are taken for codes. If they are amounts, make this a range."
    # An annealing time of 0 goes with an annealing temperature of 0.
    elif step := next((each for each in steps if np.array_equal(each.zeros, column.zeros)), None):
        zeros = tuple(np.flatnonzero(column.zeros).tolist())
        if step is column:
            variable = propose_skippable(name, values)
            remark = (
                f'0, in {count(len(zeros), "row")}, is taken for "step skipped". '
                "Remove that level if the step must be made."
            )
        else:
            variable = propose_number(name, values[values != 0])
            remark = f"If you add a level to {step.name}, add it to this `when` too."
    else:
        variable = propose_number(name, values)
    return Guess(name, True, remark, True, variable, skipped_in=zeros, skips=step is column)
