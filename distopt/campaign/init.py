"""Drafting a commented campaign file from a table's columns."""

import json
import tomllib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from distopt.campaign.bounds import skipped_together, tidy, with_midpoints
from distopt.campaign.file import FORMAT, Campaign, check_new, relative
from distopt.campaign.percents import means_stored
from distopt.campaign.record import ID_COLUMN, Record
from distopt.campaign.roles import Guess, guess_variables
from distopt.errors import InputError
from distopt.files import replacing
from distopt.goals import Goal
from distopt.problems.table_keys import TableKeys
from distopt.space import Choice, Mixture, Range, Variable
from distopt.tables import Table, check_format, fold, meaning, read_table, write_table
from distopt.text import printable
from distopt.words import count, wish


def init(
    source: Path,
    out: Path,
    goals: Sequence[Goal],
    *,
    declared: Sequence[Variable] = (),
    keep: Sequence[str] = (),
    ignore: Sequence[str] = (),
    keys: TableKeys | None = None,
    overwrite: bool = False,
    say: Callable[[str], None] = print,
) -> None:
    """Write a campaign file for `source`, which is created, empty, if it does not exist."""
    if out.suffix != ".toml":
        raise InputError(f"{out}: a campaign file's name ends in .toml. Choose another --out.")
    check_new(out, overwrite=overwrite)
    keys, is_new = keys or TableKeys(), not source.exists()
    named = [name for variable in declared for name in variable.names]
    wanted = [*named, *(goal.name for goal in goals)]
    table = _new_table(source, wanted, declared) if is_new else _old_table(source, wanted, keys)
    if not goals:
        numeric = [n for n in table.names if table.names.count(n) == 1 and table.is_numeric(n)]
        raise InputError(
            "say what is wanted, with --maximize COLUMN, --minimize COLUMN or --target "
            "COLUMN=VALUE."
            + (f" The columns of numbers are {', '.join(map(repr, numeric))}." if numeric else "")
        )
    goals = [replace(goal, name=table.find(goal.name)) for goal in goals]
    if keys.percent is None and table.dialect.percents:
        stored = means_stored(table, declared, goals)
        keys = keys.model_copy(update={"percent": "stored" if stored else "shown"})
        table = table.as_stored() if stored else table

    guesses = [Guess(variable.names[0], True, variable=variable) for variable in declared]
    if len(table):
        guesses += guess_variables(
            table,
            [goal.name for goal in goals],
            *([table.find(name) for name in names] for names in (named, keep, ignore)),
        )
    if not any(guess.used for guess in guesses):
        reasons = "".join(f"\n  {guess.name!r}: {guess.remark}" for guess in guesses)
        cause = "no column could be taken for a variable. Name them with --variable"
        raise InputError(
            f"{table.where}: {cause if len(table) else 'there are no rows. Add some'}, "
            f"or declare the variables with --mixture, --range and --choice.{reasons}"
        )

    head = {"table": relative(source, out.parent), **keys.reading}

    def draft(guesses: Sequence[Guess]) -> tuple[str, Record]:
        """Return the file's text, and the table as it will be read by it."""
        text = "\n".join(_document(head, guesses, goals)) + "\n"
        campaign = Campaign.from_data(tomllib.loads(text), out)
        return text, Record.of(campaign, table.holding(campaign.names))

    text, record = draft(guesses)
    if len(table) and _is_used_up(record):
        guesses = [g if g.variable in declared else _with_half_step(g) for g in guesses]
        text, record = draft(guesses)
    if is_new:
        write_table(source, table.names, [])
        say(f"Created {source}, for you to add a row for each sample.")
    with replacing(out) as file:
        file.write_text(text, encoding="utf-8")
    for line in _report(guesses, record, keys):
        say(line.replace("\n", " "))  # A header may be wrapped.
    say(f"Wrote {out}. Check its variables and bounds, then run `distopt campaign suggest` on it.")


def _new_table(source: Path, names: Sequence[str], declared: Sequence[Variable]) -> Table:
    if not declared:
        raise InputError(
            f"{source} does not exist. Check the path or, to start with no data, declare the "
            "variables with --mixture, --range and --choice."
        )
    check_format(source)
    check_new(source, overwrite=False)
    return Table.empty(source, [ID_COLUMN, *names])


def _old_table(source: Path, wanted: Sequence[str], keys: TableKeys) -> Table:
    """Read the table, of which any column may come to be used."""
    table = read_table(source, expect=wanted, **keys.reading)
    return replace(table, used=tuple(table.names))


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
        if guess.sure and guess.remark and not isinstance(variable, Mixture):
            yield f"  {guess.remark}"
        if isinstance(variable, Choice) and not variable.ordered:
            yield from _spellings(variable, record)
    for guess in (each for each in guesses if not each.used):
        yield f"Left out: {guess.name}, as {guess.remark}"
    for goal in record.campaign.goals:
        yield f"Goal: {wish(goal)}"
    if keys.percent:
        yield f"A cell that shows 31 % is read as {'31' if keys.percent == 'shown' else '0.31'}."
    yield record.counts()
    yield from (f"  {note}" for note in record.table.notes)


def _reversing(guess: Guess) -> str:
    """Return the flags that reverse a guess. A name is found whatever its spacing."""
    flags = [("ignore" if guess.used else "variable", guess.name), ("ignore", guess.rival)]
    return " ".join(f"--{flag} {_value(' '.join(name.split()))}" for flag, name in flags if name)


def _spellings(choice: Choice, record: Record) -> Iterator[str]:
    """Yield each spelling that was merged into a level, and the close ones that were not."""
    levels = (design[choice.name] for design in record.designs)
    for text, level in dict(zip(record.table.texts(choice.name), levels, strict=True)).items():
        if text != str(level):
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
    drawn = space.sample(np.random.default_rng(0), 500).tolist()
    return sum(tuple(each) in made for each in drawn) > 0.9 * len(drawn)


def _with_half_step(guess: Guess) -> Guess:
    variable = guess.variable
    if guess.skipped_in and isinstance(variable, Choice):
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
            return f"{variable.name}, from {variable.low:.9g} to {variable.high:.9g}{step}{scale}"
        case Choice():
            return f"{variable.name}, one of {', '.join(map(str, variable.levels))}"


def _document(
    head: Mapping[str, object], guesses: Sequence[Guess], goals: Sequence[Goal]
) -> Iterator[str]:
    yield "# A distopt campaign. Edit it freely: the table is read afresh, and never written."
    yield from _pairs({"format": FORMAT, **head})
    yield '# method = "auto"             # or dqn, bo-logei, hybrid, ...; `backtest` compares them'
    yield "# cautious = false            # also suggest designs far from every sample"
    yield '# candidates = "stock.csv"    # suggest only the rows of this table'
    for guess in guesses:
        yield ""
        if not guess.used:
            yield f"# Left out: {_value(guess.name)}, as {printable(guess.remark)}."
        elif not guess.sure:
            yield f"# Unsure: taken for a setting, as {guess.remark}. If not, delete it."
        elif guess.remark:
            yield f"# {guess.remark}"
        if guess.variable is not None:
            yield from (line if guess.used else f"# {line}" for line in _variable(guess.variable))
    yield from _steps(guesses)
    yield ""
    yield "# A linear limit, on a sum of amounts or a cost:"
    yield "# [[constraints]]"
    yield '# weights = { "a column" = 1, "another" = 1 }'
    yield "# at_most = 50"
    yield ""
    yield "# A goal has a direction or a target, limits (at_least, at_most), or both."
    yield "# Several directions ask for the Pareto front or, with weights, for a figure of merit."
    for number, goal in enumerate(goals):
        yield "\n[[goals]]" if number else "[[goals]]"
        yield from _pairs({"column": goal.name, **asdict(goal), "name": None})


def _steps(guesses: Sequence[Guess]) -> Iterator[str]:
    """Yield the constraints that tie the settings of each step that can be skipped."""
    steps: dict[tuple[int, ...], list[Choice]] = {}
    for guess in guesses:
        if guess.skipped_in and isinstance(guess.variable, Choice):
            steps.setdefault(guess.skipped_in, []).append(guess.variable)
    for constraint in (each for step in steps.values() for each in skipped_together(step)):
        first, second = map(_value, constraint.weights)
        yield f"\n# Where {second} is 0, so is {first}."
        yield "[[constraints]]"
        yield from _pairs({"weights": dict(constraint.weights), "at_most": 0})


def _variable(variable: Variable) -> Iterator[str]:
    yield "[[variables]]"
    yield f'type = "{variable.type}"'
    match variable:
        case Range():
            keys = {key: getattr(variable, key) for key in ("name", "low", "high", "step")}
            yield from _pairs({**keys, "log": variable.log or None})
        case Choice():
            yield from _pairs({"name": variable.name, "levels": variable.levels})
        case Mixture():
            yield from _pairs({"total": variable.total, "step": variable.step})
            most = variable.max_components
            yield (
                f"max_components = {most}   # the most in any sample so far"
                if most
                else f"# max_components = {max(len(variable.names) - 1, 1)}"
            )
            least = _value(variable.total / 20)
            yield f"# min_amount = {least}   # the least of a component that is present"
            yield "[variables.components]   # [least, most]"
            yield from (f"{_value(n)} = {_value(b)}" for n, b in variable.components.items())


def _pairs(keys: Mapping[str, object]) -> Iterator[str]:
    return (f"{key} = {_value(value)}" for key, value in keys.items() if value is not None)


def _value(value: object) -> str:
    """Spell a value in TOML, whose strings and arrays are JSON's but for the DEL character."""
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_value, value))}]"
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{_value(k)} = {_value(v)}' for k, v in value.items())} }}"
    plain = tidy(value) if isinstance(value, float) else value
    return json.dumps(plain, ensure_ascii=False).replace("\x7f", "\\u007f")
