"""Goals and variables as they are typed on the command line."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from distopt.campaign.bounds import tidy
from distopt.errors import InputError
from distopt.goals import Goal
from distopt.problems.table_keys import TableKeys
from distopt.settings import parse
from distopt.space import Choice, Mixture, Range
from distopt.tables import fold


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
            add(column, key, _number(value, text, form))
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


def read_keys(given: Mapping[str, Any]) -> TableKeys:
    """Gather the flags that say how a table is read."""
    flags = {name: given.get(name) for name in TableKeys.model_fields}
    for name in ("columns", "summaries"):
        if flags[name] is not None:
            flags[name] = read_names(flags[name]) if flags[name] else []
    pairs = [_split(text, "--means TEXT=VALUE") for text in flags["means"] or ()]
    flags["means"] = {text: _number_or_text(value) for text, value in pairs} or None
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
