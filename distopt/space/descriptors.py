"""The descriptors of a choice's levels, from a mapping, a data frame or a table in a file."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from distopt.errors import InputError
from distopt.space.plain import as_mapping, is_missing, is_number, plain_list, plain_value

Descriptors = dict[Any, dict[str, float]]
"""`{level: {descriptor: number}}`, without the numbers that are missing."""
Columns = list[tuple[str, list[Any]]]

_LONG_FORM = ("descriptor", "value")
"""The columns of a table that has a row for each level and descriptor."""


def by_level(what: str, given: Any, levels: Sequence[Any], retired: Sequence[Any]) -> Descriptors:
    """Check the descriptors of the choice `what`, and return those of its own levels."""
    try:
        rows = _rows_of_frame(given, levels) if hasattr(given, "columns") else as_mapping(given)
        if rows is None:
            raise InputError(
                "give them as {level: {descriptor: number}}, as a data frame or, in a job or "
                f"campaign file, as the name of a table; found {given!r:.80}"
            )
        return _checked(rows, levels, retired)
    except InputError as error:
        raise InputError(f"{what}: descriptors: {error}") from None


def with_tables(variables: Any, folder: Path) -> Any:
    """Return the `variables` of a TOML file, with each `descriptors = "table"` read from `folder`.

    Whatever is not a well-formed choice passes unchanged, for validation to refuse.
    """
    if not isinstance(variables, list):
        return variables
    return [_with_table(each, folder) if _names_table(each) else each for each in variables]


def _names_table(variable: object) -> bool:
    return (
        isinstance(variable, dict)
        and isinstance(variable.get("descriptors"), str)
        and isinstance(variable.get("levels"), list)
    )


def _with_table(variable: dict[str, Any], folder: Path) -> dict[str, Any]:
    from distopt.tables import read_table  # Only files need the readers of workbooks.

    levels, retired = variable["levels"], plain_list(variable.get("retired")) or []
    table = read_table(folder / variable["descriptors"], summaries=())
    names = [name for name in table.names if table.names.count(name) == 1]
    texts = [(name, table.texts(name)) for name in names]
    try:
        key, keys = _level_column(texts, levels)
        numeric = [name for name in names if name != key and table.is_numeric(name)]
        columns = [(name, table.numbers(name).tolist()) for name in numeric]
        labels = [(name, cells) for name, cells in texts if name not in numeric and name != key]
        described = _checked(_rows(keys, columns, labels), levels, retired)
    except InputError as error:
        where = "" if str(table.path) in str(error) else f"{table.where}: "
        raise InputError(f"{where}descriptors of {variable.get('name')!r}: {error}") from None
    return variable | {"descriptors": described}


def _rows_of_frame(frame: Any, levels: Sequence[Any]) -> Mapping[Any, Any]:
    names = getattr(frame, "column_names", frame.columns)  # Arrow's differ.
    columns = [(str(name), plain_list(frame[name]) or []) for name in names]
    index = [("", plain_list(frame.index) or [])] if hasattr(frame, "index") else []
    key, keys = _level_column([*columns, *index], levels)
    numeric = {name for name, cells in columns if not any(isinstance(c, str) for c in cells)}
    others = [(name, cells) for name, cells in columns if name != key]
    return _rows(
        keys,
        [(name, cells) for name, cells in others if name in numeric],
        [(name, cells) for name, cells in others if name not in numeric],
    )


def _level_column(columns: Columns, levels: Sequence[Any]) -> tuple[str, list[Any]]:
    """Return the first column that holds the most levels, with its cells as those levels."""
    best: tuple[int, str, list[Any]] = (0, "", [])
    wanted = {_spelling(level): level for level in levels}
    for name, cells in columns:
        if (count := len(wanted.keys() & map(_spelling, cells))) > best[0]:
            best = (count, name, cells)
        if count == len(wanted):
            break
    if not best[0]:
        raise InputError(
            f"no column holds the levels ({', '.join(map(str, levels[:5]))}). Add a column that "
            "names each row's level."
        )
    return best[1], best[2]


def _rows(keys: list[Any], numbers: Columns, texts: Columns) -> Mapping[Any, Any]:
    return {key: {name: cells[i] for name, cells in numbers} for i, key in enumerate(keys)}


def _spelling(level: Any) -> Any:
    """Return what a level shares with its text: TOML, JSON and tables name levels by text."""
    if isinstance(level, bool):
        return str(level).lower()
    try:
        return float(level)
    except (TypeError, ValueError):
        return str(level)


def _checked(rows: Mapping[Any, Any], levels: Sequence[Any], retired: Sequence[Any]) -> Descriptors:
    spelled = {_spelling(plain_value(key)): row for key, row in rows.items()}
    described: Descriptors = {}
    for level in (*levels, *retired):
        given = rows[level] if level in rows else spelled.get(_spelling(level), {})
        if (row := as_mapping(given)) is None:
            raise InputError(f"give {level!r} {{descriptor: number}}; found {given!r:.80}")
        values = {str(name): plain_value(value) for name, value in row.items()}
        for name, value in values.items():
            if not (is_number(value) or isinstance(value, bool) or is_missing(value)):
                raise InputError(f"{name!r} of {level!r} must be a number; found {value!r:.80}")
        if numbers := {name: float(each) for name, each in values.items() if not is_missing(each)}:
            described[level] = numbers
    if lacking := [level for level in levels if level not in described]:
        raise InputError(
            f"no numbers for {', '.join(map(repr, lacking[:10]))}. Add a row for each level, "
            "spelled as in levels."
        )
    return described
