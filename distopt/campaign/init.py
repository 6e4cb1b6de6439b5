"""Drafting a commented campaign file from a table's columns."""

import json
import tomllib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from distopt.campaign.file import FORMAT, Campaign, check_new, relative
from distopt.campaign.propose import tidy
from distopt.campaign.record import ID_COLUMN, Record
from distopt.campaign.roles import Guess, guess_variables
from distopt.errors import InputError
from distopt.files import replacing
from distopt.goals import Goal
from distopt.space import Choice, Mixture, Range, Variable
from distopt.tables import Table, check_format, read_table, write_table
from distopt.words import count, wish


def init(
    source: Path,
    out: Path,
    goals: Sequence[Goal],
    *,
    declared: Sequence[Variable] = (),
    keep: Sequence[str] = (),
    ignore: Sequence[str] = (),
    sheet: str | None = None,
    columns: Sequence[str] | None = None,
    overwrite: bool = False,
    say: Callable[[str], None] = print,
) -> None:
    """Write a campaign file for `source`, which is created, empty, if it does not exist."""
    if out.suffix != ".toml":
        raise InputError(f"{out}: a campaign file's name ends in .toml. Choose another --out.")
    check_new(out, overwrite=overwrite)
    named = [name for variable in declared for name in variable.names]
    wanted = [*named, *(goal.name for goal in goals)]
    is_new = not source.exists()
    if is_new and not declared:
        raise InputError(
            f"{source} does not exist. Check the path or, to start with no data, declare the "
            "variables with --mixture, --range and --choice."
        )
    if is_new:
        check_format(source)
        check_new(source, overwrite=False)
        table = Table(source, None, [ID_COLUMN, *wanted], [], [[] for _ in range(len(wanted) + 1)])
    else:
        table = read_table(source, sheet, columns, expect=wanted)
    if not goals:
        numeric = [n for n in table.names if table.names.count(n) == 1 and table.is_numeric(n)]
        raise InputError(
            "say what is wanted, with --maximize COLUMN, --minimize COLUMN or --target "
            "COLUMN=VALUE."
            + (f" The columns of numbers are {', '.join(map(repr, numeric))}." if numeric else "")
        )

    goals = [replace(goal, name=table.find(goal.name)) for goal in goals]
    guesses = [Guess(variable.names[0], variable, True) for variable in declared]
    if len(table):
        guesses += guess_variables(
            table.holding(table.names),
            [goal.name for goal in goals],
            settled=[table.find(name) for name in (*named, *ignore)],
            keep=[table.find(name) for name in keep],
        )
    if not any(guess.used for guess in guesses):
        reasons = "".join(f"\n  {guess.name!r}: {guess.remark}" for guess in guesses)
        raise InputError(
            f"{table.where}: no column could be taken for a variable. Name them with "
            f"--variable, or declare them with --mixture, --range and --choice.{reasons}"
        )

    head = {"table": relative(source, out.parent), "sheet": sheet, "columns": columns}
    text = "\n".join(_document(head, guesses, goals)) + "\n"
    campaign = Campaign.from_data(tomllib.loads(text), out)
    if len(table) and _is_used_up(campaign):
        guesses = [g if g.variable in declared else _with_half_step(g) for g in guesses]
        text = "\n".join(_document(head, guesses, goals)) + "\n"
        campaign = Campaign.from_data(tomllib.loads(text), out)
    if is_new:
        write_table(source, table.names, [])
        say(f"Created {source}, for you to add a row for each sample.")
    with replacing(out) as draft:
        draft.write_text(text, encoding="utf-8")

    for guess in guesses:
        if guess.used and guess.variable is not None:
            say(f"Variable: {_summary(guess.variable)}")
    for guess in guesses:
        if not guess.used:
            say(f"Left out: {guess.name}, as {guess.remark}")
    for goal in campaign.goals:
        say(f"Goal: {wish(goal)}")
    say(f"Wrote {out}. Check its variables and bounds, then run `distopt campaign suggest` on it.")
    say(Record.read(campaign).summary())


def _is_used_up(campaign: Campaign) -> bool:
    """Say whether the table holds nearly every design that the campaign allows."""
    try:
        history = Record.read(campaign).study("random").history
    except InputError:  # It is reported once the campaign file is there to be corrected.
        return False
    drawn = campaign.space.sample(np.random.default_rng(0), 500)
    return bool(history.is_new(drawn).mean() < 0.1)


def _with_half_step(guess: Guess) -> Guess:
    variable = guess.variable
    if not (guess.used and isinstance(variable, Mixture | Range) and variable.step):
        return guess
    if isinstance(variable, Range) and variable.whole and variable.step % 2:
        return guess  # Whole numbers may be counts.
    remark = f"The table holds nearly every design in steps of {variable.step:g}: these are finer."
    finer = replace(variable, step=tidy(variable.step / 2))
    return replace(guess, variable=finer, remark=f"{guess.remark} {remark}".strip())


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
            return f"{variable.name}, from {variable.low:g} to {variable.high:g}{step}"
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
            yield f"# Left out: {_value(guess.name)}, as {guess.remark}."
        elif guess.remark:
            yield f"# {guess.remark}"
        if guess.variable is not None:
            yield from (line if guess.used else f"# {line}" for line in _variable(guess.variable))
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
    plain = tidy(value) if isinstance(value, float) else value
    return json.dumps(plain, ensure_ascii=False).replace("\x7f", "\\u007f")
