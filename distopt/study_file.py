"""A saved study: its description and its log, as JSON."""

import json
from pathlib import Path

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
    log: list[Event]

    def write(self, path: Path) -> None:
        try:
            content = self.model_dump(mode="json", exclude={"log"})
            content |= self.model_dump(mode="json", include={"log"}, exclude_defaults=True)
            with replacing(path) as draft:
                draft.write_text(json.dumps(content) + "\n", encoding="utf-8")
        except PydanticSerializationError as error:
            raise InputError(f"{path}: only JSON values can be saved: {error}") from None
        except OSError as error:
            raise DistoptError(
                f"cannot write {path}: {error.strerror}. Choose a folder that you can write to."
            ) from error

    @classmethod
    def read(cls, path: Path) -> "SavedStudy":
        try:
            content = json.loads(path.read_bytes())
            version, _ = int(content["format"]), content["study"]
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}. Check the path.") from None
        except (ValueError, KeyError, TypeError, RecursionError):
            raise InputError(
                f"{path} is damaged, or is not what `Study.save` wrote. Restore it."
            ) from None
        check_version(path, version, FORMAT)
        return parse(cls, content, str(path))
