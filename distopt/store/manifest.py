"""What a results folder holds: the problems, the methods and their resolved settings."""

import json
import uuid
from collections.abc import Mapping
from typing import Any

import pydantic

from distopt.direction import Direction, sign
from distopt.errors import InputError

FILE = "manifest.json"
FORMAT_VERSION = 1


class Column(pydantic.BaseModel):
    """One entry of `x`. A choice has `levels`, and is stored as the index of one."""

    name: str
    low: float | None = None
    high: float | None = None
    log: bool = False
    levels: list[Any] | None = None


class ProblemRecord(pydantic.BaseModel):
    """A problem at one size. `optimum` is given only where every seed has the same."""

    name: str
    dim: int
    direction: Direction
    variables: list[Column]
    target: float | None = None
    optimum: float | None = None
    settings: dict[str, Any] = {}
    sources: dict[str, str] = {}  # a digest of each file that the problem is made from

    @property
    def sign(self) -> int:
        return sign(self.direction)


class MethodRecord(pydantic.BaseModel):
    """A method under its label, which is the `method` column of the tables."""

    label: str
    name: str
    budget: int
    batch: int
    initial: int
    settings: dict[str, Any] = {}
    sources: dict[str, str] = {}


class Manifest(pydantic.BaseModel):
    """Everything that any run has asked of the folder, finished or not."""

    format_version: int = FORMAT_VERSION
    id: str = pydantic.Field(default_factory=lambda: uuid.uuid4().hex)
    problems: list[ProblemRecord] = []
    methods: list[MethodRecord] = []
    seeds: list[int] = []
    libraries: dict[str, str] = {}  # of the latest run

    def problem(self, name: str, dim: int) -> ProblemRecord:
        return {(record.name, record.dim): record for record in self.problems}[name, dim]

    def method(self, label: str) -> MethodRecord:
        return {record.label: record for record in self.methods}[label]

    def to_bytes(self) -> bytes:
        return json.dumps(self.model_dump(), indent=1, ensure_ascii=False).encode() + b"\n"

    @classmethod
    def from_bytes(cls, data: bytes, where: str) -> "Manifest":
        try:
            content = json.loads(data)
            version = int(content["format_version"])
            if version <= FORMAT_VERSION:
                return cls.model_validate(content)
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"{where}/{FILE} is damaged, or is not distopt's. Restore it or use another folder."
            ) from error
        raise InputError(
            f"{where} holds results in format {version}, and this distopt reads format "
            f"{FORMAT_VERSION}. Upgrade distopt."
        )


def differences(old: Mapping[str, Any], new: Mapping[str, Any], prefix: str = "") -> list[str]:
    """Describe each setting whose value differs, nested ones by their dotted names."""
    found = []
    for key in dict.fromkeys([*old, *new]):
        before, after = old.get(key), new.get(key)
        if isinstance(before, Mapping) and isinstance(after, Mapping):
            found += differences(before, after, f"{prefix}{key}.")
        elif before != after:
            change = f"was {before!r} and is now {after!r}"
            found.append(f"{prefix}{key} {change if len(change) < 200 else 'has changed'}")
    return found
