"""The campaign file: where the table is, what may be varied, and what is wanted."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import Field, field_validator

from distopt.campaign.percents import settle_percents
from distopt.errors import InputError, check_version
from distopt.goals import Goal, Goals
from distopt.methods import resolve
from distopt.problems.designs import read_designs, with_retired
from distopt.problems.table_keys import TableKeys
from distopt.settings import parse, read_toml
from distopt.space import Design, Space, Variable
from distopt.spec import StudySpec
from distopt.study import Study
from distopt.tables import Table, read_table
from distopt.words import count

FORMAT = 1


class Candidates(TableKeys):
    """A table of candidates that needs keys of its own to be read."""

    table: str


class CampaignSettings(StudySpec, TableKeys):
    """The keys of a campaign file. Paths are relative to it."""

    format: int = FORMAT
    table: str | None = None
    candidates: Candidates | None = None
    cautious: bool = True
    variables: list[Variable] = Field(min_length=1)
    goals: list[Goal] = Field(min_length=1)

    @field_validator("candidates", mode="before")
    @classmethod
    def _only_a_path(cls, value: object) -> object:
        return {"table": value} if isinstance(value, str) else value

    def read(self, path: Path, keys: TableKeys, *, results: bool) -> Table:
        """Read the rows of a table that say anything of the variables or, too, of the `results`.

        What a word or a percentage means holds for all of a campaign's tables.
        """
        goals = self.goals if results else []
        names = [name for v in self.variables for name in v.names] + [g.name for g in goals]
        options: dict[str, Any] = {"percent": self.percent, "means": self.means} | keys.reading
        table = read_table(path, expect=names, **options).holding(names)
        return table if options["percent"] else settle_percents(table, self.variables, goals)


@dataclass(frozen=True)
class Campaign:
    """A campaign file, read and checked."""

    path: Path
    settings: CampaignSettings
    space: Space
    goals: Goals
    notes: tuple[str, ...]
    """What was left out of the candidates."""

    @classmethod
    def load(cls, path: Path) -> "Campaign":
        return cls.from_data(read_toml(path), path)

    @classmethod
    def from_data(cls, data: dict[str, Any], path: Path) -> "Campaign":
        check_version(path, data.get("format", FORMAT), FORMAT)
        settings = parse(CampaignSettings, data, str(path))
        resolve(settings.method, f"{path}: method")
        table = candidates = None
        if (keys := settings.candidates) is not None:
            table = settings.read(path.parent / keys.table, keys, results=False)
            candidates = read_designs(table, settings.variables)
        try:
            variables = with_retired(settings.variables, candidates or [])
            space = Space(variables, settings.constraints, candidates)
            goals = Goals(settings.goals)
            for name in set(space.names) & set(goals.names):
                raise InputError(f"{name!r} is both a variable and a goal. Keep one of them.")
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        notes = () if table is None else tuple(_left_out(table, space, candidates or []))
        return cls(path, settings, space, goals, notes)

    @property
    def names(self) -> list[str]:
        """Every column that the campaign reads: the variables, then the goals."""
        return [*self.space.names, *self.goals.names]

    @property
    def table(self) -> Path | None:
        return None if self.settings.table is None else self.path.parent / self.settings.table

    @property
    def pending_file(self) -> Path:
        return self.path.resolve().with_suffix(".pending.json")

    def knowing(self, designs: list[Design]) -> "Campaign":
        """Return the campaign with a space that can describe these designs."""
        variables = with_retired(self.space.variables, designs)
        if variables == self.space.variables:
            return self
        return replace(self, space=Space(variables, self.space.constraints, self.space.candidates))

    def new_study(self, method: str | None = None) -> Study:
        """Return an empty study of this campaign's space and goals."""
        spec = self.settings.model_copy(update={"method": method} if method else {})
        return Study.from_spec(spec, self.space)

    def check_output(self, out: Path, *, overwrite: bool) -> None:
        """Refuse to write over the campaign's own files, or over any other unless asked."""
        candidates = self.settings.candidates.table if self.settings.candidates else None
        inputs = [self.settings.table, candidates, self.path.name, self.pending_file]
        for own in (self.path.parent / name for name in inputs if name is not None):
            if out.resolve() == own.resolve() or (
                out.exists() and own.exists() and out.samefile(own)
            ):
                raise InputError(f"{out} belongs to the campaign itself. Choose another --out.")
        check_new(out, overwrite=overwrite)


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
