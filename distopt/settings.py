"""Frozen, typed settings, and errors that say where a setting is wrong."""

import dataclasses
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, ValidationError

from distopt.errors import InputError, unknown
from distopt.importing import load_object

__all__ = ["Settings", "load_object", "parse", "read_toml"]

Parsed = TypeVar("Parsed", bound=BaseModel)


class Settings(BaseModel):
    """Base of every group of settings: immutable, and an unknown key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


def parse(cls: type[Parsed], data: object, where: str) -> Parsed:
    """Validate `data`, naming `where` and the key in every complaint."""
    try:
        return cls.model_validate(data)
    except ValidationError as error:
        lines = [f"{where}: {_complaint(cls, data, each)}" for each in error.errors()[:10]]
        raise InputError("\n".join(dict.fromkeys(lines))) from None


def read_toml(path: Path) -> dict[str, Any]:
    """Read a TOML file, as saved with or without a byte-order mark."""
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: not valid TOML: {error}. Correct that line.") from None


def _complaint(cls: type[BaseModel], data: object, error: Any) -> str:
    location = error["loc"]
    if error["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
        message = str(unknown("key", location[-1], _keys(cls, location[:-1])))
        location = location[:-1]
    elif error["type"] in ("missing", "missing_argument"):
        message = f"{location[-1]!r} is missing. Add it."
        location = location[:-1]
    elif error["type"] == "union_tag_not_found":
        message = f"{error['ctx']['discriminator']} is missing. Add it."
    elif error["type"] == "value_error":
        message = str(error["ctx"]["error"])
    else:
        message = f"{error['msg']}; found {error['input']!r:.80}"
    place = _place(data, location)
    return f"{place}: {message}" if place else message


def _place(data: Any, location: tuple[int | str, ...]) -> str:
    """Spell a location as the user wrote it, counting from 1 and skipping pydantic's own tags."""
    parts = []
    for key in location:
        if isinstance(data, Mapping) and key in data:
            parts.append(str(key))
            data = data[key]
        elif isinstance(data, list | tuple) and isinstance(key, int) and key < len(data):
            parts.append(f"entry {key + 1}")
            data = data[key]
    return ", ".join(parts)


def _keys(cls: type[BaseModel], location: tuple[int | str, ...]) -> list[str]:
    """List the keys that the table at `location` may have."""
    tables = [_fields(cls)]
    for key in location:
        inner = [each for table in tables if key in table for each in _tables(table[key])]
        tagged = [table for table in tables if key in get_args(table.get("type"))]
        tables = inner or tagged or tables
    return list(dict.fromkeys(key for table in tables for key in table))


def _tables(annotation: Any) -> Iterator[dict[Any, Any]]:
    if fields := _fields(annotation):
        yield fields
    for argument in get_args(annotation):
        yield from _tables(argument)


def _fields(cls: Any) -> dict[Any, Any]:
    if dataclasses.is_dataclass(cls):
        return {key: field.type for field in dataclasses.fields(cls) for key in _aliases(field)}
    return {name: field.annotation for name, field in getattr(cls, "model_fields", {}).items()}


def _aliases(field: dataclasses.Field[Any]) -> list[str]:
    aliases = (getattr(each, "validation_alias", None) for each in get_args(field.type))
    return next((list(each.choices) for each in aliases if each), [field.name])
