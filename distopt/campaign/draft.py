"""The text of a drafted campaign file, with a comment on each guess and on what may be added."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any

import tomlkit
from tomlkit.items import Item, Table

from distopt.campaign.bounds import tidy
from distopt.campaign.roles import Guess
from distopt.console import printable
from distopt.goals import Goal
from distopt.space import Choice, Mixture, Range, Variable

_TITLE = "# A distopt campaign. Edit it freely: the table is read afresh, and never written.\n"
_OPTIONS = """\
# method = "auto"             # or dqn, bo-logei, hybrid, ...; `backtest` compares them
# cautious = false            # also suggest designs far from every sample
# candidates = "stock.csv"    # suggest only the rows of this table
"""
_VARIABLES = """\
# A range or a choice may also have:
#   when = { annealed = "yes" }   it exists only under that level of another variable
#   shared = true                 a whole batch gets one value of it
#   context = true                it is recorded and modelled, but never chosen
#   descriptors = "levels.csv"    for a choice: a table of numbers, with a row for each level
"""
_CONSTRAINTS = """\
# A linear limit, on a sum of amounts or a cost:
# [[constraints]]
# weights = { "a column" = 1, "another" = 1 }
# at_most = 50

# A combination that must not be made:
# [[constraints]]
# forbid = { "a column" = "a level", "another" = ["this", "that"] }
"""
_SOURCES = "# Results from elsewhere inform the model, on any scale, and never count as the best.\n"
_SOURCE = '# [[sources]]\n# name = "last year"\n# table = "earlier.xlsx"\n'
_GOALS = """\
# A goal has a direction or a target, limits (at_least, at_most), or both.
# Several directions ask for the Pareto front or, with weights, for a figure of merit.
# sd gives its known error, as a number or a column.
"""
_EXAMPLE_SHARE = 0.05
"""Of a mixture's total, for the `min_amount` that is shown as a comment."""


def document(
    head: Mapping[str, object],
    guesses: Sequence[Guess],
    sources: Sequence[Mapping[str, object]],
    goals: Sequence[Goal],
) -> str:
    """Return a campaign file whose top-level keys are `head`."""
    listed = [{"column": goal.name, **asdict(goal), "name": None} for goal in goals]
    blocks = [
        _TITLE + tomlkit.dumps(_table(head)) + _OPTIONS,
        _VARIABLES,
        *("".join(_guess(guess)) for guess in guesses),
        _CONSTRAINTS,
        _SOURCES + (_entries("sources", *map(_table, sources)) if sources else _SOURCE),
        _GOALS + _entries("goals", *map(_table, listed)),
    ]
    return "\n".join(blocks)


def quoted(text: str) -> str:
    """Return a text in quotation marks, on one line."""
    return tomlkit.string(text).as_string()


def _guess(guess: Guess) -> Iterator[str]:
    remark = printable(guess.remark)
    if not guess.used:
        yield f"# Left out: {quoted(guess.name)}, as {remark}.\n"
    elif not guess.sure:
        yield f"# Unsure: taken for a setting, as {remark}. If not, delete it.\n"
    elif remark:
        yield f"# {remark}\n"
    if guess.variable is not None:
        lines = _entries("variables", _variable(guess.variable, guess.descriptors)).split("\n")
        yield from (f"{line}\n" if guess.used else f"# {line}\n" for line in lines if line)


def _variable(variable: Variable, descriptors: str | None) -> Table:
    if isinstance(variable, Mixture):
        return _mixture(variable)
    keys: dict[str, object] = {"type": variable.type, "name": variable.name}
    match variable:
        case Range():
            keys |= {"low": variable.low, "high": variable.high, "step": variable.step}
            keys["log"] = variable.log or None
        case Choice():
            keys |= {"levels": variable.levels, "descriptors": descriptors}
    when = {name: v[0] if len(v) == 1 else v for name, v in (variable.when or {}).items()}
    roles = {"when": when, "shared": variable.shared, "context": variable.context}
    return _table(keys | {key: value for key, value in roles.items() if value})


def _mixture(mixture: Mixture) -> Table:
    table = _table({"type": mixture.type, "total": mixture.total, "step": mixture.step})
    if most := mixture.max_components:
        table["max_components"] = tomlkit.item(most).comment("the most in any sample so far")
    else:
        table.add(tomlkit.comment(f"max_components = {max(len(mixture.names) - 1, 1)}"))
    least = tidy(mixture.total * _EXAMPLE_SHARE)
    table.add(tomlkit.comment(f"min_amount = {least}   # if present; or {{ component = amount }}"))
    table["components"] = _table(mixture.components).comment("[least, most]")
    return table


def _entries(key: str, *tables: Table) -> str:
    """Return an array of tables, each under `[[key]]`."""
    entries = tomlkit.aot()
    entries.extend(tables)
    return tomlkit.dumps({key: entries})


def _table(keys: Mapping[str, object]) -> Table:
    table = tomlkit.table()
    table.update({key: _item(value) for key, value in keys.items() if value is not None})
    return table


def _item(value: Any) -> Item:
    """Return a value that fits on one line, with numbers as a person would type them."""
    if isinstance(value, Mapping):
        inline = tomlkit.inline_table()
        inline.update({key: _item(each) for key, each in value.items()})
        return inline
    if isinstance(value, list | tuple):
        return tomlkit.item(list(map(_item, value)))
    return tomlkit.item(tidy(value) if isinstance(value, float) else value)
