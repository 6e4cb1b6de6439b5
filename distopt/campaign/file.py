"""The campaign file: where the table is, what may be varied, and what is wanted."""

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from pydantic import Field, field_validator

from distopt.arrays import Bools
from distopt.campaign.percents import settle_percents
from distopt.errors import InputError, check_version
from distopt.fidelities import KEY as FIDELITY
from distopt.fidelities import Fidelities
from distopt.goals import Goal, Goals
from distopt.methods import resolve
from distopt.problems.designs import read_designs
from distopt.problems.sources import Source, read_source
from distopt.problems.table_keys import SourceTable, TableKeys
from distopt.settings import parse, read_toml
from distopt.space import Choice, Design, Mixture, Space, Variable
from distopt.space.descriptors import with_tables
from distopt.space.foreign import with_retired
from distopt.spec import StudySpec
from distopt.study import Study
from distopt.tables import Table, read_table
from distopt.words import count

FORMAT = 1

Keys = TypeVar("Keys", bound=TableKeys)


class Candidates(TableKeys):
    """A table of candidates that needs keys of its own to be read."""

    table: str


class CampaignSettings(StudySpec, TableKeys):
    """The keys of a campaign file. Paths are relative to it."""

    format: int = FORMAT
    table: str | None = None
    id: str | None = None
    """The column in which the user names the samples; "" for none. By default it is looked for."""
    candidates: Candidates | None = None
    sources: list[SourceTable] = Field(default=[])
    cautious: bool = True
    variables: list[Variable] = Field(min_length=1)
    goals: list[Goal] = Field(min_length=1)

    @field_validator("candidates", mode="before")
    @classmethod
    def _only_a_path(cls, value: object) -> object:
        return {"table": value} if isinstance(value, str) else value

    @field_validator("sources")
    @classmethod
    def _distinct_names(cls, sources: list[SourceTable]) -> list[SourceTable]:
        names = [each.name for each in sources]
        for name in (name for name in names if names.count(name) > 1):
            raise ValueError(f"two are named {name!r}. Give each its own name.")
        return sources

    def read(self, path: Path, keys: TableKeys, *, results: bool) -> Table:
        """Read the rows of a table that say anything of the variables or, too, of the `results`.

        A table of designs that are still to be made need not have their context.
        """
        goals = self.goals if results else []
        names = [name for v in self.variables for name in v.names] + [g.name for g in goals]
        keys = self._inherited(keys)
        table = read_table(path, expect=names, **keys.reading)
        if not results:
            contexts = [v.name for v in self.variables if not isinstance(v, Mixture) and v.context]
            table = table.with_defaults(dict.fromkeys(contexts, ""))
        table = table.holding(names)
        return table if keys.percent else settle_percents(table, self.variables, goals)

    def read_source(self, folder: Path, keys: SourceTable) -> Source:
        """Read one of `sources`. Its goals may be on any scale, so they settle no percentages."""
        keys = self._inherited(keys)

        def rescale(table: Table) -> Table:
            return table if keys.percent else settle_percents(table, self.variables, [])

        return read_source(folder, keys, self.variables, self.goals, rescale)

    def _inherited(self, keys: Keys) -> Keys:
        """What a word or a percentage means holds for all of a campaign's tables."""
        shared: dict[str, Any] = {"percent": self.percent, "means": self.means}
        return keys.model_copy(update={k: v for k, v in shared.items() if getattr(keys, k) is None})


@dataclass(frozen=True)
class Campaign:
    """A campaign file, read and checked, with its candidates and sources."""

    path: Path
    settings: CampaignSettings
    space: Space
    goals: Goals
    fidelities: Fidelities
    sources: tuple[Source, ...]
    notes: tuple[str, ...]
    """What was taken from the candidates and sources, and what was left out."""
    declared: Sequence[Mapping[str, Any]]
    """The variables as the file gives them."""

    @classmethod
    def load(cls, path: Path) -> "Campaign":
        return cls.from_data(read_toml(path), path)

    @classmethod
    def from_data(cls, data: dict[str, Any], path: Path) -> "Campaign":
        check_version(path, data.get("format", FORMAT), FORMAT)
        folder, declared = path.parent, data.get("variables", [])
        with _naming(path):
            described = {"variables": with_tables(declared, folder)} if declared else {}
        settings = parse(CampaignSettings, data | described, str(path))
        settings = settings.model_copy(update={"method": _beside(settings.method, folder)})
        resolve(settings.method, f"{path}: method")
        table, candidates = None, list[Design]()
        with _naming(path):
            if (keys := settings.candidates) is not None:
                table = settings.read(folder / keys.table, keys, results=False)
                candidates = read_designs(table, settings.variables)
            goals = Goals(settings.goals)
            names = [name for variable in settings.variables for name in variable.names]
            fidelities = Fidelities(settings.fidelities, [*names, *goals.names])
            _check_names(names, goals, settings.sources, fidelities)
            sources = tuple(settings.read_source(folder, each) for each in settings.sources)
            foreign = [design for source in sources for design in source.designs]
            variables = _widened(settings.variables, [*candidates, *foreign], declared, folder)
            space = Space(variables, settings.constraints, None if table is None else candidates)
        notes = [note for source in sources for note in source.notes]
        notes += [] if table is None else _left_out(table, space, candidates)
        return cls(path, settings, space, goals, fidelities, sources, tuple(notes), declared)

    @property
    def names(self) -> list[str]:
        """The columns of the variables, then of the goals."""
        return [*self.space.names, *self.goals.names]

    @property
    def more_columns(self) -> list[str]:
        """The other columns that the table needs: of errors, of the fidelity, and for `where`."""
        fidelity = [FIDELITY] if self.fidelities.costs else []
        return list(
            dict.fromkeys([*self.goals.error_names, *fidelity, *(self.settings.where or ())])
        )

    @cached_property
    def chosen(self) -> Bools:
        """Which of the space's columns are no context."""
        return np.array([name not in self.space.context for name in self.space.names])

    @property
    def table(self) -> Path | None:
        return None if self.settings.table is None else self.path.parent / self.settings.table

    @property
    def pending_file(self) -> Path:
        return self.path.resolve().with_suffix(".pending.json")

    def knowing(self, designs: list[Design]) -> "Campaign":
        """Return the campaign with a space that can describe these designs, or parts of designs."""
        variables = _widened(self.space.variables, designs, self.declared, self.path.parent)
        if variables == self.space.variables:
            return self
        with _naming(self.path):
            space = Space(variables, self.space.constraints, self.space.candidates)
        return replace(self, space=space)

    def new_study(self, method: str | None = None) -> Study:
        """Return an empty study of this campaign's space and goals."""
        spec = self.settings.model_copy(update={"method": method} if method else {})
        return Study.from_spec(spec, self.space)

    def check_output(self, out: Path, *, overwrite: bool) -> None:
        """Refuse to write over the campaign's own files, or over any other unless asked."""
        settings = self.settings
        tables = [
            settings.table,
            *(each.table for each in (settings.candidates, *settings.sources) if each),
            *(each.get("descriptors") for each in self.declared),
        ]
        inputs = [self.path.parent / name for name in tables if isinstance(name, str)]
        for own in (*inputs, self.path, self.pending_file):
            if out.resolve() == own.resolve() or (
                out.exists() and own.exists() and out.samefile(own)
            ):
                raise InputError(f"{out} belongs to the campaign itself. Choose another --out.")
        check_new(out, overwrite=overwrite)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Put the campaign file's name before any complaint."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _beside(method: Any, folder: Path) -> Any:
    """Let the user's code that a method names be found beside the campaign file."""
    if isinstance(method, dict):
        code = ("name", "surrogate")
        return {
            key: _beside(value, folder) if key in code or isinstance(value, dict) else value
            for key, value in method.items()
        }
    if not isinstance(method, str) or ":" not in method:
        return method
    place, _, name = method.rpartition(":")
    if place.endswith(".py"):
        return f"{file}:{name}" if (file := folder.resolve() / place).exists() else method
    if str(folder.resolve()) not in sys.path:
        sys.path.append(str(folder.resolve()))
    return method


def _widened(
    variables: Sequence[Variable],
    designs: Sequence[Design],
    declared: Sequence[Mapping[str, Any]],
    folder: Path,
) -> tuple[Variable, ...]:
    """Add the levels that only these designs have, with their descriptors if the file has them."""
    widened = list(with_retired(variables, designs))
    for j, (new, keys) in enumerate(zip(widened, declared, strict=True)):
        if isinstance(new, Choice) and new.descriptors and new is not variables[j]:
            (again,) = with_tables([{**keys, "retired": list(new.retired)}], folder)
            widened[j] = replace(new, descriptors=again["descriptors"])
    return tuple(widened)


def _check_names(
    variables: Sequence[str], goals: Goals, sources: Sequence[SourceTable], fidelities: Fidelities
) -> None:
    for name in set(variables) & set(goals.names):
        raise InputError(f"{name!r} is both a variable and a goal. Keep one of them.")
    for name in {*variables, *goals.names} & set(goals.error_names):
        raise InputError(f"{name!r} is a variable or a goal, so `sd` cannot name it. Name another.")
    for name in fidelities.costs.keys() & {source.name for source in sources}:
        raise InputError(f"{name!r} is both a source and a fidelity. Rename the source.")


def _left_out(table: Table, space: Space, candidates: list[Design]) -> Iterator[str]:
    yield from (f"{table.where}: {note}" for note in table.notes)
    if dropped := sum(space.dropped.values()):
        yield f"{table.where}: {dropped:,} of {count(len(candidates), 'candidate')} left out:"
        for cause, rows in space.breaches(space.encode(candidates)).items():
            yield f"  {rows.sum():,} {cause}: {table.name_rows(rows)}."


def check_new(out: Path, *, overwrite: bool) -> None:
    """Refuse a file that exists, unless asked to replace it, or that has no folder to go in."""
    if out.is_dir():
        raise InputError(f"{out} is a folder. Give --out the name of a file.")
    if out.exists() and not overwrite:
        raise InputError(f"{out} exists. Choose another --out, or replace it with --overwrite.")
    if not out.parent.is_dir():
        raise InputError(f"{out}: there is no folder {out.parent}. Create it first.")


def relative(path: Path, folder: Path) -> str:
    """Spell a path as the campaign's files store it: from `folder`, unless they share nothing."""
    path, folder = path.parent.resolve() / path.name, folder.resolve()
    related = path.parts[:2] == folder.parts[:2]
    return Path(os.path.relpath(path, folder) if related else path).as_posix()
