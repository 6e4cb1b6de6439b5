"""The descriptors of a choice's levels, from a mapping, a data frame or a table in a file.

A table has a row for each level, a column for each level, or a row for each level and descriptor.
Which it is, and where the levels are named, is found from its contents.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from distopt.errors import InputError
from distopt.space.plain import as_mapping, is_missing, is_number, plain_list, plain_value

Descriptors = dict[Any, dict[str, float]]
"""`{level: {descriptor: number}}`, without the numbers that are missing."""
Columns = dict[str, list[Any]]

_NUMBER_LIKE = re.compile(r"[-+(]?\d[\d.,]*[-)]?")


def by_level(name: str, given: Any, levels: Sequence[Any], retired: Sequence[Any]) -> Descriptors:
    """Check the descriptors of a choice, and return those of its own levels."""
    level_of = _matcher([*levels, *retired])
    try:
        if hasattr(given, "columns"):
            rows = _pivot(_columns_of(given), name, levels, level_of)
        elif (named := as_mapping(given)) is not None:
            rows = {level_of(plain_value(key)): row for key, row in named.items()}
        else:
            raise InputError(
                "give them as {level: {descriptor: number}}, as a data frame or, in a job or "
                f"campaign file, as the name of a table; found {given!r:.80}"
            )
        return _checked(rows, levels, retired)
    except InputError as error:
        raise InputError(f"descriptors of {name!r}: {error}") from None


def with_tables(variables: Any, folder: Path) -> Any:
    """Return the `variables` of a TOML file, with each `descriptors = "table"` read from `folder`.

    Whatever is not a well-formed choice passes unchanged, for validation to refuse.
    """
    if not isinstance(variables, list):
        return variables
    return [_with_table(each, folder) if _names_table(each) else each for each in variables]


def _names_table(variable: object) -> bool:
    if not isinstance(variable, dict) or not isinstance(variable.get("descriptors"), str):
        return False
    levels, retired = variable.get("levels"), variable.get("retired", [])
    if not isinstance(levels, list) or not isinstance(retired, list):
        return False
    return all(isinstance(each, str | int | float) for each in (*levels, *retired))


def _with_table(variable: dict[str, Any], folder: Path) -> dict[str, Any]:
    from distopt.tables import match_level, read_table  # Only files need the workbook readers.

    name, levels, retired = variable.get("name"), variable["levels"], variable.get("retired", [])
    table = read_table(folder / variable["descriptors"], summaries=())
    columns: Columns = {
        each: table.numbers(each).tolist()
        if table.is_numeric(each) or _has_odd_numbers(table.texts(each))
        else table.texts(each)
        for each in table.names
    }
    exact = _matcher([*levels, *retired])
    texts = [each for each in (*levels, *retired) if isinstance(each, str)]

    def level_of(cell: Any) -> Any:
        level = exact(cell)
        return match_level(cell, texts) if level is None and isinstance(cell, str) else level

    try:
        described = _checked(_pivot(columns, name, levels, level_of), levels, retired)
    except InputError as error:
        raise InputError(f"{table.where}: descriptors of {name!r}: {error}") from None
    return variable | {"descriptors": described}


def _has_odd_numbers(texts: Sequence[str]) -> bool:
    """Tell a column of numbers, most of which are written as `(1.5)` or `1.5-`, from text."""
    return any(texts) and all(_NUMBER_LIKE.fullmatch(each) for each in texts if each)


def _matcher(levels: Sequence[Any]) -> Callable[[Any], Any]:
    """Return a function that finds the level that a key or cell names, or None.

    TOML, JSON and tables name the level 2 as "2" or 2.0, and True as "true".
    """
    exact, spelled = {each: each for each in levels}, {_spelling(each): each for each in levels}

    def level_of(cell: Any) -> Any:
        if not isinstance(cell, str | int | float):
            return None
        return exact[cell] if cell in exact else spelled.get(_spelling(cell))

    return level_of


def _spelling(level: str | float) -> str | float:
    try:
        return float(level)
    except ValueError:
        return {"true": 1.0, "false": 0.0}.get(str(level).lower(), level)


def _columns_of(frame: Any) -> Columns:
    """Return a data frame's columns, and its index: first, unless it only counts the rows."""
    names = getattr(frame, "column_names", frame.columns)  # Arrow's differ.
    if len(set(names)) < len(names):
        raise InputError("two columns have the same name. Keep one of them.")
    columns = {str(name): plain_list(frame[name]) or [] for name in names}
    index = plain_list(getattr(frame, "index", ())) or []
    if not index:
        return columns
    return columns | {"": index} if index == list(range(len(index))) else {"": index} | columns


def _pivot(
    columns: Columns, choice: object, levels: Sequence[Any], level_of: Callable[[Any], Any]
) -> dict[Any, dict[str, Any]]:
    """Return a table as `{level: {descriptor: cell}}`."""
    wanted, key, most = set(levels), "", 0
    for name, cells in columns.items():
        if (count := len(wanted.intersection(map(level_of, cells)))) > most:
            key, most = name, count
        if most == len(wanted):
            break
    if most < len(wanted) and len(wanted.intersection(map(level_of, columns))) > most:
        labels = next((c for n, c in columns.items() if level_of(n) is None and _is_text(c)), None)
        return {
            level_of(name): dict(zip(map(str, labels or range(len(cells))), cells, strict=True))
            for name, cells in columns.items()
        }
    if not most:
        raise InputError(
            f"no column holds the levels ({', '.join(map(str, levels[:5]))}). Add a column that "
            "names each row's level."
        )
    others = {name: cells for name, cells in columns.items() if name not in (key, "")}
    texts = [cells for cells in others.values() if _is_text(cells)]
    numbers = {name: cells for name, cells in others.items() if not _is_text(cells)}
    owners = [level_of(cell) for cell in columns[key]]
    rows = [i for i, level in enumerate(owners) if level is not None]
    for cells in texts:  # One table may describe several choices, and name each in a column.
        rows = [i for i in rows if cells[i] == choice] or rows
    if len(numbers) == 1 and len({owners[i] for i in rows}) < len(rows):
        for cells in texts:
            distinct = len({(owners[i], cells[i]) for i in rows}) == len(rows)
            if distinct and len({cells[i] for i in rows}) < len(rows):
                (values,) = numbers.values()
                return _gathered([(owners[i], {cells[i]: values[i]}) for i in rows])
    return _gathered([(owners[i], {n: cells[i] for n, cells in numbers.items()}) for i in rows])


def _is_text(cells: Sequence[Any]) -> bool:
    """Tell a column of names or remarks from one of numbers, which may have a stray text."""
    filled = [each for each in cells if not is_missing(each)]
    return 2 * sum(not isinstance(each, int | float) for each in filled) > len(filled)


def _gathered(rows: Sequence[tuple[Any, dict[str, Any]]]) -> dict[Any, dict[str, Any]]:
    gathered: dict[Any, dict[str, Any]] = {}
    for level, row in rows:
        known = gathered.setdefault(level, {})
        for name, value in row.items():
            if not is_missing(value) and known.setdefault(name, value) != value:
                raise InputError(
                    f"{level!r} has two rows that differ in {name!r}. Keep one row for each level."
                )
    return gathered


def _checked(rows: Mapping[Any, Any], levels: Sequence[Any], retired: Sequence[Any]) -> Descriptors:
    """Return the numbers of each level, leaving out the descriptors that are text."""
    cells: dict[str, dict[Any, Any]] = {}
    for level in (each for each in (*levels, *retired) if each in rows):
        if (row := as_mapping(rows[level])) is None:
            raise InputError(f"give {level!r} {{descriptor: number}}; found {rows[level]!r:.80}")
        for name, value in row.items():
            if not is_missing(value := plain_value(value)):
                cells.setdefault(str(name), {})[level] = value
    described: Descriptors = {each: {} for each in (*levels, *retired)}
    for name, column in cells.items():
        for level, value in () if _is_text(list(column.values())) else column.items():
            if not (is_number(value) or isinstance(value, bool)):
                raise InputError(
                    f"{name!r} of {level!r} must be a finite number, or left out; "
                    f"found {value!r:.80}"
                )
            described[level][name] = float(value)
    if lacking := [level for level in levels if not described[level]]:
        raise InputError(
            f"no numbers for {', '.join(map(repr, lacking[:10]))}. Describe each level, spelled "
            "as in levels."
        )
    return {level: numbers for level, numbers in described.items() if numbers}
