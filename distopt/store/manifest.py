"""What a results folder holds: the problems, the methods and their resolved settings."""

import json
import math
import uuid
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self

import numpy as np
import pydantic

from distopt.arrays import Floats
from distopt.direction import Direction, sign
from distopt.errors import InputError
from distopt.goals import Goal, leading_goal
from distopt.space import Choice, Design, Range, Space
from distopt.spec import Declaration, InitialDesign
from distopt.store.migration import upgrade_manifest

FILE = "manifest.json"
FORMAT_VERSION = 2


class Column(pydantic.BaseModel):
    """One entry of `x`. A choice has `levels`, and is stored as the index of one.

    A variable that does not exist in a design is stored as NaN.
    """

    name: str
    low: float | None = None
    high: float | None = None
    log: bool = False
    levels: list[Any] | None = None

    def number(self, value: Any) -> float:
        if value is None:
            return math.nan
        return float(self.levels.index(value) if self.levels else value)


class ProblemRecord(pydantic.BaseModel):
    """A problem at one size. `optimum` is given only where every seed has the same.

    The stored `value` is the outcome of the `leading` goal, and `direction` is that goal's.
    """

    name: str
    dim: int
    direction: Direction
    variables: list[Column]
    goals: list[Goal] = []
    fidelities: dict[str, float] = {}
    """The cost of each, the cheapest first."""
    default_initial: int = 20
    """How many initial designs a method gets that does not say."""
    target: float | None = None
    fixed: Design = {}
    optimum: float | None = None
    settings: dict[str, Any] = {}
    sources: dict[str, str] = {}  # a digest of each file that the problem is made from

    @pydantic.model_validator(mode="after")
    def _one_goal_by_default(self) -> Self:
        self.goals = self.goals or [Goal("value", self.direction)]
        return self

    @property
    def sign(self) -> int:
        return sign(self.direction)

    @property
    def leading(self) -> Goal:
        return leading_goal(self.goals)

    @property
    def real_fidelity(self) -> str | None:
        return next(reversed(self.fidelities), None)

    def is_better(self, value: float, than: float | None) -> bool:
        """Compare two outcomes of the leading goal."""
        goal = self.leading
        if than is None or goal.target is None:
            return than is None or goal.sign * value < goal.sign * than
        return abs(value - goal.target) < abs(than - goal.target)

    @property
    def is_own(self) -> bool:
        """Whether the user's function or command evaluates it."""
        return bool(self.settings.get("objective") or self.settings.get("command"))

    @property
    def declaration(self) -> Declaration:
        """The variables and constraints of the user's own problem; of any other, none."""
        keys = Declaration.model_fields.keys() & self.settings.keys()
        return Declaration.model_validate({key: self.settings[key] for key in keys})

    def space(self) -> Space:
        """Return the declared space; of a table or a built-in problem, the box around it."""
        if (declared := self.declaration).variables:
            return Space(declared.variables, declared.constraints)
        return Space(
            Choice(each.name, each.levels)
            if each.levels
            else Range(each.name, each.low or 0.0, each.high or 0.0, log=each.log)
            for each in self.variables
        )

    def designs(self, x: Floats | Sequence[Sequence[float]]) -> list[Design]:
        """Return stored rows of `x` in the user's values."""
        declared = self.declaration.variables
        whole = {each.name for each in declared if isinstance(each, Range) and each.whole}
        names = [each.name for each in self.variables]
        columns = []
        for each, values in zip(self.variables, np.reshape(x, (-1, len(names))).T, strict=True):
            absent = np.isnan(values)
            present = np.where(absent, 0, values)
            if each.levels:
                column = [each.levels[index] for index in present.astype(int).tolist()]
            else:
                exact = each.name in whole and (present % 1 == 0).all()
                column = present.astype(int if exact else float).tolist()
            for row in np.flatnonzero(absent):
                column[row] = None
            columns.append(column)
        return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]

    def x(self, design: Design) -> list[float]:
        """Return a design as it is stored."""
        return [each.number(design[each.name]) for each in self.variables]


class MethodRecord(pydantic.BaseModel):
    """A method under its label, which is the `method` column of the tables."""

    label: str
    name: str
    budget: int
    batch: int
    parallel: int | Literal["auto"] | None = None
    initial: int | None
    initial_design: InitialDesign = "space-filling"
    settings: dict[str, Any] = {}
    given: dict[str, Any] = {}
    """The settings that the job spelled out. The others follow each release's defaults."""
    sources: dict[str, str] = {}

    def initial_on(self, problem: ProblemRecord) -> int:
        """Return how many initial designs it has on a problem."""
        return problem.default_initial if self.initial is None else self.initial


class Manifest(pydantic.BaseModel):
    """Everything that any run has asked of the folder, finished or not."""

    format_version: int = FORMAT_VERSION
    id: str = pydantic.Field(default_factory=lambda: uuid.uuid4().hex)
    problems: list[ProblemRecord] = []
    methods: list[MethodRecord] = []
    seeds: list[int] = []
    libraries: dict[str, str] = {}  # of the latest run
    defaults: dict[str, Any] = {}
    """Job keys whose default was another when the folder was begun, so that its runs stay alike."""
    parts: list[str] = []
    """The files of the tables. Each is listed once it has been written, and never removed."""

    def problem(self, name: str, dim: int) -> ProblemRecord:
        return {(record.name, record.dim): record for record in self.problems}[name, dim]

    def method(self, label: str) -> MethodRecord:
        return {record.label: record for record in self.methods}[label]

    def to_bytes(self) -> bytes:
        return (
            json.dumps(self.model_dump(mode="json"), indent=1, ensure_ascii=False).encode() + b"\n"
        )

    @classmethod
    def from_bytes(cls, data: bytes, where: str) -> "Manifest":
        try:
            content = json.loads(data)
            version = int(content["format_version"])
            if version <= FORMAT_VERSION:
                return cls.model_validate(upgrade_manifest(content) if version == 1 else content)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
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
