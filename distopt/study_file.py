"""A saved study: its description and its log, as JSON."""

import json
from pathlib import Path
from typing import Any

from pydantic import Field
from pydantic_core import PydanticSerializationError

from distopt.errors import DistoptError, InputError, check_version
from distopt.experiments import Event
from distopt.files import replacing
from distopt.settings import Settings, parse
from distopt.space import Design
from distopt.spec import StudySpec

FORMAT = 2
"""A file of format 1 lacks only keys that have defaults."""


class SavedStudy(Settings):
    format: int
    study: StudySpec
    candidates: list[Design] | None
    fixed: Design = Field(default={})
    """What the space was restricted to."""
    log: list[Event]

    def to_dict(self) -> dict[str, Any]:
        try:
            content = self.model_dump(mode="json", exclude={"log"})
            return content | self.model_dump(mode="json", include={"log"}, exclude_defaults=True)
        except PydanticSerializationError as error:
            raise InputError(f"only JSON values can be saved: {error}") from None

    @classmethod
    def from_dict(cls, content: Any, where: str) -> "SavedStudy":
        try:
            version, _ = int(content["format"]), content["study"]
        except (ValueError, KeyError, TypeError):
            raise _damaged(where) from None
        check_version(where, version, FORMAT)
        return parse(cls, content, where)


def write_json(path: Path, content: object) -> None:
    """Write a file whole or not at all."""
    try:
        with replacing(path) as draft:
            draft.write_text(json.dumps(content) + "\n", encoding="utf-8")
    except OSError as error:
        raise DistoptError(
            f"cannot write {path}: {error.strerror}. Choose a folder that you can write to."
        ) from error


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from None
    except (ValueError, RecursionError):
        raise _damaged(path) from None


def _damaged(where: object) -> InputError:
    return InputError(f"{where} is damaged, or is not what `Study.save` wrote. Restore it.")
