"""The campaign file: where the table is, what may be varied, and what is wanted."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import Field

from distopt.errors import InputError
from distopt.goals import Goal, Goals
from distopt.methods import resolve
from distopt.problems.designs import read_designs, with_retired
from distopt.settings import Settings, parse, read_toml
from distopt.space import Constraint, Design, Space, Variable
from distopt.study import Study
from distopt.tables import read_table

FORMAT = 1


class CampaignSettings(Settings):
    """The keys of a campaign file. Paths are relative to it."""

    format: int = FORMAT
    table: str | None = None
    sheet: str | None = None
    columns: list[str] | None = None
    candidates: str | None = None
    method: str | dict[str, Any] = "auto"
    seed: int = Field(0, ge=0)
    initial: int = Field(8, ge=0)
    cautious: bool = True
    variables: list[Variable] = Field(min_length=1)
    constraints: tuple[Constraint, ...] = ()
    goals: list[Goal] = Field(min_length=1)


@dataclass(frozen=True)
class Campaign:
    """A campaign file, read and checked."""

    path: Path
    settings: CampaignSettings
    space: Space
    goals: Goals
    candidates: list[Design] | None

    @classmethod
    def load(cls, path: Path) -> "Campaign":
        return cls.from_data(read_toml(path), path)

    @classmethod
    def from_data(cls, data: dict[str, Any], path: Path) -> "Campaign":
        check_version(path, data.get("format", FORMAT), FORMAT)
        settings = parse(CampaignSettings, data, str(path))
        resolve(settings.method, f"{path}: method")
        candidates = None
        if settings.candidates is not None:
            names = [name for variable in settings.variables for name in variable.names]
            table = read_table(path.parent / settings.candidates, expect=names)
            candidates = read_designs(table.holding(names), settings.variables)
        try:
            variables = with_retired(settings.variables, candidates or [])
            space = Space(variables, settings.constraints, candidates)
            goals = Goals(settings.goals)
            for name in set(space.names) & set(goals.names):
                raise InputError(f"{name!r} is both a variable and a goal. Keep one of them.")
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        return cls(path, settings, space, goals, candidates)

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
        return replace(self, space=Space(variables, self.space.constraints, self.candidates))

    def new_study(self, method: str | None = None) -> Study:
        """Return an empty study of this campaign's space and goals."""
        return Study(
            self.space,
            method=method or self.settings.method,
            goals=self.goals,
            seed=self.settings.seed,
            initial=self.settings.initial,
            cautious=self.settings.cautious,
        )

    def check_output(self, out: Path, *, overwrite: bool) -> None:
        """Refuse to write over the campaign's own files, or over any other unless asked."""
        inputs = [self.settings.table, self.settings.candidates, self.path.name, self.pending_file]
        for own in (self.path.parent / name for name in inputs if name is not None):
            if out.resolve() == own.resolve() or (
                out.exists() and own.exists() and out.samefile(own)
            ):
                raise InputError(f"{out} belongs to the campaign itself. Choose another --out.")
        check_new(out, overwrite=overwrite)


def check_new(out: Path, *, overwrite: bool) -> None:
    """Refuse a file that exists, unless asked to replace it, or that has no folder to go in."""
    if out.is_dir():
        raise InputError(f"{out} is a folder. Give --out the name of a file.")
    if out.exists() and not overwrite:
        raise InputError(f"{out} exists. Choose another --out, or replace it with --overwrite.")
    if not out.parent.is_dir():
        raise InputError(f"{out}: there is no folder {out.parent}. Create it first.")


def check_version(path: Path, found: object, known: int) -> None:
    """Refuse a file that a later distopt wrote."""
    if isinstance(found, int) and found > known:
        raise InputError(
            f"{path} has format {found}, and this distopt reads format {known}. Upgrade distopt."
        )


def relative(path: Path, folder: Path) -> str:
    """Spell a path as the campaign's files store it: from `folder`, unless they share nothing."""
    path, folder = path.parent.resolve() / path.name, folder.resolve()
    related = path.parts[:2] == folder.parts[:2]
    return Path(os.path.relpath(path, folder) if related else path).as_posix()
