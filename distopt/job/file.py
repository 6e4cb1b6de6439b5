"""The keys of a job file. `docs/jobs.md` describes each."""

import os
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ByteSize,
    Field,
    InstanceOf,
    PrivateAttr,
    field_validator,
    model_validator,
)

from distopt.direction import Direction
from distopt.errors import InputError
from distopt.problems import Problem
from distopt.problems.table_keys import SourceTable, TableKeys
from distopt.settings import Settings, parse, read_toml
from distopt.space.descriptors import with_tables
from distopt.spec import Declaration, InitialDesign

MAX_BUDGET = 100_000
MAX_TRIALS = 1_000_000
_LEAST_MEMORY = 16 << 20


def _printable(text: str) -> str:
    if not text.strip() or not text.isprintable() or len(text) > 200:
        raise ValueError(f"give up to 200 printable characters on one line; found {text!r:.80}")
    return text


Name = Annotated[str, AfterValidator(_printable)]
Count = Annotated[int, Field(strict=True, ge=1, le=MAX_BUDGET)]
Initial = Annotated[int, Field(strict=True, ge=0, le=MAX_BUDGET)]
Seed = Annotated[int, Field(strict=True, ge=0, lt=2**63)]
Number = Annotated[float, Field(strict=True, allow_inf_nan=False)]
Seconds = Annotated[Number, Field(gt=0)]


def _count_or_auto(value: object) -> object:
    if value == "auto" or (type(value) is int and 1 <= value <= MAX_BUDGET):
        return value
    raise ValueError(f'give a number from 1 to {MAX_BUDGET:,}, or "auto"; found {value!r:.80}')


Parallel = Annotated[int | Literal["auto"], BeforeValidator(_count_or_auto)]

# The keys that only one kind of problem may have.
_USER_KEYS = {
    *Declaration.model_fields,
    *("direction", "start_from", "sources", "fixed"),
    *("cpus", "gpus", "memory", "timeout", "keep", "env", "secrets"),
}
_KEYS = {
    "built-in": {"dims"},
    "objective": {"objective", *_USER_KEYS},
    "command": {"command", *_USER_KEYS},
    "table": {"table", "direction", "column", "inputs", *TableKeys.model_fields},
}


class ProblemSpec(Declaration, TableKeys):
    """One `[[problems]]` entry: a built-in problem, a function, a command or a table."""

    name: Name
    target: Number | None = None
    dims: list[Count] = Field(default=[])
    direction: Direction = "minimize"

    objective: str | None = None
    command: Annotated[list[str], Field(min_length=1)] | None = None
    start_from: list[str] = Field(default=[])
    sources: list[SourceTable] = Field(default=[])
    fixed: dict[str, Any] = Field(default={})
    cpus: Annotated[Number, Field(ge=0.01)] = 1.0
    gpus: Annotated[Number, Field(ge=0)] = 0.0
    memory: ByteSize | None = None
    timeout: Seconds | None = None
    keep: list[str] = Field(default=[])
    env: dict[str, str] = Field(default={})
    secrets: list[str] = Field(default=[])

    table: str | None = None
    column: str | None = None
    inputs: list[str] | None = None

    @property
    def kind(self) -> str:
        given = (key for key in ("objective", "command", "table") if getattr(self, key) is not None)
        return next(given, "built-in")

    @field_validator("command", mode="before")
    @classmethod
    def _no_shell(cls, value: object) -> object:
        if isinstance(value, str):
            raise ValueError('no shell is used: give a list, such as ["python", "simulate.py"]')
        return value

    @field_validator("start_from", "keep", "secrets", mode="before")
    @classmethod
    def _one_or_several(cls, value: object) -> object:
        return [value] if isinstance(value, str) else value

    @field_validator("env", mode="before")
    @classmethod
    def _numbers_as_text(cls, value: object) -> object:
        if not isinstance(value, Mapping):
            return value
        return {k: str(v) if type(v) in (int, float) else v for k, v in value.items()}

    @field_validator("memory")
    @classmethod
    def _with_a_unit(cls, value: ByteSize | None) -> ByteSize | None:
        if value is not None and value < _LEAST_MEMORY:
            raise ValueError(f'{value:,} bytes is too little. Give a unit, as in "8 GiB".')
        return value

    @field_validator("cpus", "gpus")
    @classmethod
    def _whole_above_one(cls, value: float) -> float:
        if value > 1 and not value.is_integer():
            raise ValueError(f"above 1, give a whole number; found {value}")
        return value

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        allowed = _KEYS[self.kind] | {"name", "target", "problem"}
        if self.start_from:
            allowed |= TableKeys.model_fields.keys()
        if stray := sorted(self.model_fields_set - allowed):
            if self.kind == "built-in":
                raise ValueError(
                    f"{stray[0]!r} is for your own problem. Add `objective`, `command` or `table` "
                    "to say how it is evaluated, or remove the key."
                )
            raise ValueError(f"{stray[0]!r} does not go with {self.kind!r}. Remove one of them.")
        if self.goals and "direction" in self.model_fields_set:
            raise ValueError("`goals` replaces `direction`. Give each goal its own.")
        return self


class ReadyProblem(ProblemSpec):
    """A `Problem` made in Python. Its objective is called inside each trial."""

    problem: InstanceOf[Problem]


class Pace(Settings):
    """How a trial begins, and how many evaluations it has at once."""

    initial: Initial | None = None
    initial_design: InitialDesign = "space-filling"
    batch: Count = 1
    parallel: Parallel | None = None

    @model_validator(mode="after")
    def _rounds_or_refills(self) -> Self:
        if self.parallel is not None and self.batch > 1:
            raise ValueError("`parallel` replaces `batch`. Keep one of them.")
        return self


class MethodEntry(Pace):
    """The keys of a `methods` entry that are the job's business, not the method's."""

    label: Name | None = None
    budget: Count | None = None


class Job(Pace):
    """Every method meets every problem, at each of its sizes, with each seed.

    Its arguments are the keys of a job file, which docs/jobs.md describes.

    Example:
        >>> job = Job(budget=60, seeds=3, problems=[{"name": "hea", "dims": [6]}])
        >>> job.seeds, job.methods
        ([0, 1, 2], ['auto'])
    """

    budget: Count
    time_limit: Seconds | None = None
    seeds: list[Seed] = Field(default=[0])
    placement: Literal["auto", "inline", "actors"] = "auto"
    rollout_workers: Annotated[int, Field(strict=True, ge=1, le=256)] = 2
    give_up_after: Count = 10
    files: list[str] = Field(default=[])
    methods: Annotated[list[Any], Field(min_length=1)] = Field(default=["auto"])
    problems: Annotated[list[ProblemSpec], Field(min_length=1)]

    _path: Path | None = PrivateAttr(None)
    _folder: Path = PrivateAttr(default_factory=Path.cwd)
    _descriptor_tables: list[str] = PrivateAttr(default_factory=list)

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> "Job":
        """Read a job file, and the tables of descriptors that it names."""
        content, folder = read_toml(Path(path)), Path(os.path.abspath(path)).parent
        problems, tables = content.get("problems"), []
        for problem in problems if isinstance(problems, list) else ():
            if isinstance(problem, dict) and isinstance(given := problem.get("variables"), list):
                try:
                    problem["variables"] = read = with_tables(given, folder)
                except InputError as error:
                    raise InputError(f"{os.fspath(path)}: {error}") from None
                tables += [a["descriptors"] for a, b in zip(given, read, strict=True) if a != b]
        job = parse(cls, content, os.fspath(path))
        job._path, job._folder, job._descriptor_tables = Path(path), folder, tables
        return job

    @property
    def descriptor_tables(self) -> list[str]:
        return self._descriptor_tables

    @property
    def where(self) -> str:
        """How messages refer to this job."""
        return str(self._path or "job")

    @property
    def folder(self) -> Path:
        """What the job's paths are relative to."""
        return self._folder

    @field_validator("seeds", mode="before")
    @classmethod
    def _count_or_list(cls, value: object) -> object:
        if type(value) is int and 1 <= value <= MAX_TRIALS:
            return list(range(value))
        if isinstance(value, list | tuple | range) and value:
            return list(value)
        raise ValueError(
            f"give a count from 1 to {MAX_TRIALS:,}, or a list of seeds; found {value!r:.80}"
        )

    @field_validator("seeds")
    @classmethod
    def _distinct(cls, seeds: list[int]) -> list[int]:
        seed, count = Counter(seeds).most_common(1)[0]
        if count > 1:
            raise ValueError(f"{seed} is listed {count} times. Keep one.")
        return seeds

    @model_validator(mode="before")
    @classmethod
    def _wrap_ready_problems(cls, data: Any) -> Any:
        if not isinstance(data, Mapping) or not isinstance(data.get("problems"), list):
            return data
        problems = [
            ReadyProblem(name=each.name, problem=each) if isinstance(each, Problem) else each
            for each in data["problems"]
        ]
        return {**data, "problems": problems}
