"""Goals and variables as they are typed on the command line."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from distopt.campaign.bounds import tidy
from distopt.errors import InputError, unknown
from distopt.fidelities import KEY as FIDELITY
from distopt.goals import Goal
from distopt.problems.table_keys import TableKeys
from distopt.settings import parse
from distopt.space import Choice, Design, Mixture, Range, Space
from distopt.tables import fold, match_level


def read_goals(
    directions: Mapping[str, Sequence[str]], values: Mapping[str, Sequence[str]]
) -> list[Goal]:
    """Gather columns by direction, and ``COLUMN=VALUE`` by key, into one goal for each column."""
    goals: dict[str, dict[str, Any]] = {}

    def add(column: str, key: str, value: object) -> None:
        goal = goals.setdefault(fold(column), {"name": column})
        if goal.setdefault(key, value) != value:
            raise InputError(f"{column!r} has two values for its {key}. Keep one.")

    for direction, columns in directions.items():
        for column in columns:
            add(column, "direction", direction)
    for key, texts in values.items():
        for text in texts:
            form = f"--{key.replace('_', '-')} COLUMN=NUMBER"
            column, value = _split(text, form)
            add(column, key, _number_or_text(value) if key == "sd" else _number(value, text, form))
    return [Goal(**goal) for goal in goals.values()]


def read_range(text: str) -> Range:
    form = "--range NAME=LOW:HIGH or NAME=LOW:HIGH:STEP"
    name, value = _split(text, form)
    numbers = [_number(part, text, form) for part in value.split(":")]
    if len(numbers) not in (2, 3):
        raise _malformed(text, form)
    return Range(name, numbers[0], numbers[1], numbers[2] if numbers[2:] else None)


def read_choice(text: str) -> Choice:
    form = "--choice NAME=LEVEL,LEVEL"
    name, value = _split(text, form)
    levels = list(map(_number_or_text, read_names(value)))
    return Choice(name, read_names(value) if str in map(type, levels) else levels)


def read_mixture(text: str) -> Mixture:
    form = "--mixture NAME,NAME,NAME=TOTAL"
    names, value = _split(text, form) if "=" in text else (text, "100")
    total = _number(value, text, form)
    return Mixture(dict.fromkeys(read_names(names), (0, total)), step=total / 100, total=total)


def read_fixed(texts: Sequence[str], space: Space, fidelities: Sequence[str]) -> Design:
    """Read each ``NAME=VALUE`` of --fix. A context may have a level that is new."""
    form = "--fix NAME=VALUE"
    choices = {v.name: v for v in space.variables if isinstance(v, Choice) and not v.ordered}
    choices |= {FIDELITY: Choice(FIDELITY, fidelities)} if fidelities else {}
    names = list(dict.fromkeys([*space.names, *choices]))
    fixed: Design = {}
    for text in texts:
        name, typed = _named(text, names, form)
        value: object
        if choice := choices.get(name):
            levels = {str(level): level for level in choice.levels}
            if (level := match_level(typed, levels)) is None and not (choice.context and typed):
                raise InputError(f"--fix: {unknown(f'level of {name!r}', typed, levels)}")
            value = typed if level is None else levels[level]
        else:
            value = _number(typed, text, f"--fix NAME=NUMBER for {name!r}")
        if fixed.setdefault(name, value) != value:
            raise InputError(f"--fix gives {name!r} two values. Keep one.")
    return fixed


def _named(text: str, names: Sequence[str], form: str) -> tuple[str, str]:
    """Split at the equals sign that follows one of `names`. A SMILES has others."""
    folded = {fold(name): name for name in names}
    for i in (i for i, char in enumerate(text) if char == "="):
        if (name := text[:i].strip()) in names or fold(name) in folded:
            return name if name in names else folded[fold(name)], text[i + 1 :].strip()
    _split(text, form)
    raise InputError(f"{form}: {unknown('variable', text.partition('=')[0].strip(), names)}")


def read_pairs(texts: Sequence[str], form: str) -> dict[str, float | str]:
    """Read each ``NAME=VALUE``, whose value may be a number or text."""
    return {name: _number_or_text(value) for name, value in (_split(t, form) for t in texts)}


def read_where(texts: Sequence[str], flag: str) -> dict[str, Any] | None:
    """Read each ``COLUMN=VALUE``. A column that is named several times may have any of them."""
    found: dict[str, list[float | str]] = {}
    for text in texts:
        name, sign, value = text.partition("=")
        if not (name.strip() and sign):
            raise _malformed(text, f"{flag} COLUMN=VALUE")
        found.setdefault(name.strip(), []).append(_number_or_text(value))
    return {name: each[0] if len(each) == 1 else each for name, each in found.items()} or None


def read_keys(given: Mapping[str, Any]) -> TableKeys:
    """Gather the flags that say how a table is read."""
    flags: dict[str, Any] = {name: given.get(name) for name in TableKeys.model_fields}
    for name in ("columns", "summaries"):
        if flags[name] is not None:
            flags[name] = read_names(flags[name]) if flags[name] else []
    flags["means"] = read_pairs(flags["means"] or (), "--means TEXT=VALUE") or None
    flags["where"] = read_where(flags["where"] or (), "--where")
    return parse(TableKeys, flags, "the flags")


def _number_or_text(text: str) -> float | str:
    try:
        return _number(text, text, "")
    except InputError:
        return text.strip()


def read_names(text: str) -> list[str]:
    names = [name.strip() for name in text.split(",")]
    if not all(names) or len(set(names)) < len(names):
        raise InputError(f"{text!r} should be different names, with one comma between each two.")
    return names


def _split(text: str, form: str) -> tuple[str, str]:
    name, _, value = text.rpartition("=")
    if not name.strip():
        raise _malformed(text, form)
    return name.strip(), value


def _number(value: str, text: str, form: str) -> float:
    try:
        number = float(value)
    except ValueError:
        raise _malformed(text, form) from None
    if not math.isfinite(number):
        raise _malformed(text, form)
    return tidy(number)


def _malformed(text: str, form: str) -> InputError:
    return InputError(f"cannot read {text!r}. Write {form}.")
