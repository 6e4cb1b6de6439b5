"""Drafting a campaign file from a table's columns."""

import tomllib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from distopt.campaign.bounds import tidy, with_midpoints
from distopt.campaign.columns import find_errors
from distopt.campaign.draft import document, quoted
from distopt.campaign.file import FORMAT, Campaign, check_new, relative
from distopt.campaign.percents import means_stored
from distopt.campaign.record import ID_COLUMN, Record
from distopt.campaign.roles import Guess, guess_variables, with_skipped_steps
from distopt.console import progress
from distopt.errors import InputError, unknown
from distopt.fidelities import KEY as FIDELITY
from distopt.files import replacing
from distopt.goals import Goal
from distopt.problems.table_keys import TableKeys
from distopt.space import Choice, Mixture, Range, Variable
from distopt.space.variables import in_words
from distopt.tables import Table, check_format, fold, meaning, read_table, write_table
from distopt.words import count, wish

FEW_ROWS = 10
"""From fewer rows little can be guessed, so those of the first source are added."""
_DRAWN = 500
_USED_UP = 0.9
"""The share of `_DRAWN` random designs that, if the table holds them, calls for finer steps."""


@dataclass(frozen=True)
class Overrides:
    """What the user says of the columns, in place of the guesses."""

    declared: Sequence[Variable] = ()
    keep: Sequence[str] = ()
    ignore: Sequence[str] = ()
    context: Sequence[str] = ()
    shared: Sequence[str] = ()
    descriptors: Mapping[str, Path] = field(default_factory=dict)
    """The table that describes the levels of each of these choices."""
    fidelities: Mapping[str, float | str] = field(default_factory=dict)


def init(
    path: Path,
    out: Path,
    goals: Sequence[Goal],
    overrides: Overrides | None = None,
    *,
    sources: Sequence[Path] = (),
    source_where: Mapping[str, Any] | None = None,
    keys: TableKeys | None = None,
    overwrite: bool = False,
    say: Callable[[str], None] = print,
) -> None:
    """Write a campaign file for a table.

    Args:
        path: The table. It is created, empty, if it does not exist.
        out: The campaign file.
        goals: What is wanted.
        overrides: What is known of the other columns.
        sources: Tables of results from elsewhere.
        source_where: Picks the rows of each source.
        keys: How the table is read.
        overwrite: Whether `out` may be replaced.
        say: Is given each line of the account.
    """
    if out.suffix != ".toml":
        raise InputError(f"{out}: a campaign file's name ends in .toml. Choose another --out.")
    if source_where and not sources:
        raise InputError("--source-where picks the rows of a source. Name one with --source.")
    check_new(out, overwrite=overwrite)
    given, keys, is_new = overrides or Overrides(), keys or TableKeys(), not path.exists()
    wanted = [*(name for v in given.declared for name in v.names), *(goal.name for goal in goals)]
    if is_new and not given.declared and not sources:
        raise InputError(
            f"{path} does not exist. Check the path or, to start with no data, declare the "
            "variables with --mixture, --range and --choice, or take them from a --source."
        )
    if is_new:
        check_format(path)
        check_new(path, overwrite=False)
    own = Table.empty(path, wanted) if is_new else _read(path, wanted, keys)
    entries = _source_entries(sources, source_where, path, keys)
    table = own
    if sources and len(own) < FEW_ROWS and not given.declared:
        source = _read(sources[0], wanted, TableKeys(**entries[0][1]))
        table = source if is_new else own.above(source)
    goals = _found(goals, table)
    if keys.percent is None and table.dialect.percents:
        stored = means_stored(table, given.declared, goals)
        keys = keys.model_copy(update={"percent": "stored" if stored else "shown"})
        own, table = (each.as_stored() if stored else each for each in (own, table))
    with progress("Judging the columns"):
        guesses = _guesses(table, goals, given, [*(keys.where or ()), *(source_where or ())])
    guesses = _with_roles(guesses, given, out.parent)

    head = {"format": FORMAT, "table": relative(path, out.parent), **keys.reading}
    head["fidelities"] = given.fidelities or None
    listed = [
        {"name": name, "table": relative(source, out.parent), **reading}
        for source, (name, reading) in zip(sources, entries, strict=True)
    ]

    def draft(guesses: Sequence[Guess]) -> tuple[str, Record]:
        """Return the file's text, and the table as it will be read by it."""
        text = document(head, with_skipped_steps(guesses), listed, goals)
        campaign = Campaign.from_data(tomllib.loads(text), out)
        columns = [ID_COLUMN, *campaign.names, *campaign.more_columns]
        rows = Table.empty(path, columns) if is_new else own.holding(campaign.names)
        return text, Record.of(campaign, rows)

    text, record = draft(guesses)
    if len(own) and _is_used_up(record):
        named = {variable.names for variable in given.declared}
        guesses = [g if g.variable and g.variable.names in named else _finer(g) for g in guesses]
        text, record = draft(guesses)
    if is_new:
        write_table(path, record.table.names, [])
        say(f"Created {path}, for you to add a row for each sample.")
    with replacing(out) as file:
        file.write_text(text, encoding="utf-8")
    if table is not own:
        say(f"The guesses draw on the rows of {sources[0]}.")
    for line in _report(guesses, record, keys):
        say(line.replace("\n", " "))  # A header may be wrapped.
    say(f"Wrote {out}. Check its variables and bounds, then run `distopt campaign suggest` on it.")


def _read(path: Path, wanted: Sequence[str], keys: TableKeys) -> Table:
    """Read a table, of which any column may come to be used."""
    table = read_table(path, expect=wanted, **keys.reading)
    return replace(table, used=tuple(table.names))


def _source_entries(
    sources: Sequence[Path], where: Mapping[str, Any] | None, own: Path, keys: TableKeys
) -> list[tuple[str, dict[str, Any]]]:
    """Name each source, and say how it is read: as the campaign's table is, if it is that file."""
    entries, stems = [], [source.stem for source in sources]
    for source in sources:
        is_own = source.resolve() == own.resolve()
        if is_own and not (where and keys.where):
            raise InputError(
                f"{source} is the campaign's own table. To take some of its rows for a source, "
                "tell them apart with --where and --source-where."
            )
        name = source.stem if stems.count(source.stem) == 1 else source.as_posix()
        reading = (keys.reading if is_own else {}) | ({"where": dict(where)} if where else {})
        entries.append(("other rows" if is_own else name, reading))
    return entries


def _found(goals: Sequence[Goal], table: Table) -> list[Goal]:
    """Return the goals as the table spells them, each with its column of errors if there is one."""
    if not goals:
        numeric = [n for n in table.names if table.names.count(n) == 1 and table.is_numeric(n)]
        raise InputError(
            "say what is wanted, with --maximize COLUMN, --minimize COLUMN or --target "
            "COLUMN=VALUE."
            + (f" The columns of numbers are {', '.join(map(repr, numeric))}." if numeric else "")
        )
    names = [table.find(goal.name) for goal in goals]
    found = []
    for goal, name in zip(goals, names, strict=True):
        sd = find_errors(table, name, names) if goal.sd is None else goal.sd
        sd = table.find(sd) if isinstance(sd, str) and sd in table else sd
        found.append(replace(goal, name=name, sd=sd))
    return found


def _guesses(
    table: Table, goals: Sequence[Goal], given: Overrides, selectors: Sequence[str]
) -> list[Guess]:
    """Return a verdict on each column that is no goal."""
    if len(table):
        settled = dict.fromkeys(selectors, "it picks the rows")
        settled |= {
            g.sd: f"it holds the errors of {g.name}" for g in goals if isinstance(g.sd, str)
        }
        settled |= {FIDELITY: "it names each row's fidelity"} if given.fidelities else {}
        settled = {table.find(name): why for name, why in settled.items() if name in table}
        settled |= {table.find(name): "--ignore says so" for name in given.ignore}
        keep = [table.find(name) for name in (*given.keep, *given.context, *given.shared)]
        keep += map(table.find, given.descriptors)
        settled = {name: why for name, why in settled.items() if name not in keep}
        guesses = guess_variables(table, [g.name for g in goals], given.declared, keep, settled)
    else:
        guesses = [Guess(each.names[0], True, variable=each) for each in given.declared]
    if not any(guess.used for guess in guesses):
        reasons = "".join(f"\n  {guess.name!r}: {guess.remark}" for guess in guesses)
        cause = "no column could be taken for a variable. Name them with --variable"
        raise InputError(
            f"{table.where}: {cause if len(table) else 'there are no rows. Add some'}, "
            f"or declare the variables with --mixture, --range and --choice.{reasons}"
        )
    return guesses


def _with_roles(guesses: Sequence[Guess], given: Overrides, folder: Path) -> list[Guess]:
    """Make variables contexts or shared, and give them descriptors, as the user said."""
    changed = list(guesses)

    def find(name: str, flag: str) -> tuple[int, Range | Choice]:
        found = {
            n: (k, g.variable)
            for k, g in enumerate(changed)
            if g.used and g.variable
            for n in g.variable.names
        }
        spelled = name if name in found else {fold(n): n for n in found}.get(fold(name))
        if spelled is None:
            raise InputError(
                f"{flag}: {unknown('variable', name, found)} A column with no values yet needs "
                "--range or --choice too."
            )
        k, variable = found[spelled]
        if isinstance(variable, Mixture):
            raise InputError(f"{flag} is for a range or a choice, and {name!r} is in a mixture.")
        return k, variable

    for name in given.context:
        k, variable = find(name, "--context")
        changed[k] = replace(changed[k], variable=replace(variable, context=True))
    for name in given.shared:
        k, variable = find(name, "--shared")
        changed[k] = replace(changed[k], variable=replace(variable, shared=True))
    for name, table in given.descriptors.items():
        k, variable = find(name, "--descriptors")
        if isinstance(variable, Range):
            raise InputError(f"--descriptors is for a choice. Declare {name!r} with --choice.")
        changed[k] = replace(changed[k], descriptors=relative(table, folder))
    return changed


def _report(guesses: Sequence[Guess], record: Record, keys: TableKeys) -> Iterator[str]:
    """Yield what was guessed, the doubtful guesses first."""
    doubts: dict[tuple[bool, str], list[Guess]] = {}
    for guess in (each for each in guesses if not each.sure):
        doubts.setdefault((guess.used, guess.remark), []).append(guess)
    for (used, remark), alike in doubts.items():
        taken, other = ("Taken for a variable", "result") if used else ("Left out", "setting")
        flags = " ".join(map(_reversing, alike))
        yield f"Unsure of {', '.join(guess.name for guess in alike)}. {taken}, as {remark}."
        yield f"  For a {other}, run again with --overwrite and its flag: {flags}"
    kept = [guess for guess in guesses if guess.used]
    for guess, variable in zip(kept, record.campaign.settings.variables, strict=True):
        yield f"Variable: {_summary(variable)}"
        if guess.sure and guess.remark and (guess.balance or not isinstance(variable, Mixture)):
            yield f"  {guess.remark}"
        if isinstance(variable, Choice) and not variable.ordered:
            yield from _spellings(variable, record)
    for guess in (each for each in guesses if not each.used):
        yield f"Left out: {guess.name}, as {guess.remark}"
    for goal in record.campaign.goals:
        errors = f", with the errors in {goal.sd}" if isinstance(goal.sd, str) else ""
        yield f"Goal: {wish(goal)}{errors}"
    if keys.percent:
        yield f"A cell that shows 31 % is read as {'31' if keys.percent == 'shown' else '0.31'}."
    yield record.counts()
    yield from (f"  {note}" for note in record.notes())
    yield from record.campaign.notes


def _reversing(guess: Guess) -> str:
    """Return the flags that reverse a guess. A name is found whatever its spacing."""
    flags = [("ignore" if guess.used else "variable", guess.name), ("ignore", guess.rival)]
    return " ".join(f"--{flag} {quoted(' '.join(name.split()))}" for flag, name in flags if name)


def _spellings(choice: Choice, record: Record) -> Iterator[str]:
    """Yield each spelling that was merged into a level, and the close ones that were not."""
    levels = (design[choice.name] for design in record.designs)
    for text, level in dict(zip(record.table.texts(choice.name), levels, strict=True)).items():
        if text and level is not None and text != str(level):
            yield f"  Merged: {text!r} is read as {level!r}"
    first: dict[str, str] = {}
    for level in map(str, choice.levels):
        if (other := first.setdefault(fold(level), level)) != level:
            remedy = f"If they are one, set {meaning(level, other)}"
            yield f"  Kept apart: {other!r} and {level!r}. {remedy}"


def _is_used_up(record: Record) -> bool:
    """Say whether the table holds nearly every design that the campaign allows."""
    space = record.campaign.space
    levels, on_lattice = space.locate(record.x)
    made = set(map(tuple, levels[on_lattice].tolist()))
    drawn = space.sample(np.random.default_rng(0), _DRAWN).tolist()
    return sum(tuple(each) in made for each in drawn) > _USED_UP * len(drawn)


def _finer(guess: Guess) -> Guess:
    """Halve a guessed variable's steps."""
    variable = guess.variable
    if guess.skips and isinstance(variable, Choice):
        return replace(guess, variable=with_midpoints(variable))
    if not (guess.used and isinstance(variable, Mixture | Range) and variable.step):
        return guess
    if isinstance(variable, Range) and variable.whole and variable.step % 2:
        return guess  # Whole numbers may be counts.
    remark = f"The table holds nearly every design in steps of {variable.step:g}: these are finer."
    finer = replace(variable, step=tidy(variable.step / 2))
    remark = f"{guess.remark} {remark}".strip() if guess.sure else guess.remark
    return replace(guess, variable=finer, remark=remark)


def _summary(variable: Variable) -> str:
    size = None if isinstance(variable, Choice) else variable.step
    step = f" in steps of {size:g}" if size else ""
    match variable:
        case Mixture():
            most = variable.max_components
            return f"{', '.join(variable.names)}, summing to {variable.total:g}{step}" + (
                f", at most {count(most, 'component')} at once" if most else ""
            )
        case Range():
            scale = ", on a logarithmic scale" if variable.log else ""
            values = f"from {variable.low:.9g} to {variable.high:.9g}{step}{scale}"
        case Choice():
            values = f"one of {', '.join(map(str, variable.levels))}"
    roles = {
        f"only when {in_words(variable.when or {})}": variable.when,
        "the same for a whole batch": variable.shared,
        "recorded, but never chosen": variable.context,
    }
    return "; ".join([f"{variable.name}, {values}", *(role for role, has in roles.items() if has)])
