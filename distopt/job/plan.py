"""A job checked and spelled out: its cases, its contenders and the trials they make."""

import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import chdir, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from distopt import problems
from distopt.errors import InputError
from distopt.job import sources
from distopt.job.file import MAX_TRIALS, Allowance, Job, ProblemSpec, ReadyProblem
from distopt.methods import MethodSettings, resolve
from distopt.problems import Problem
from distopt.problems.user import UserObjective
from distopt.settings import load_object, parse
from distopt.space import Choice, Mixture, Space
from distopt.store import Column, MethodRecord, ProblemRecord, TrialKey
from distopt.study import Study


@dataclass(frozen=True)
class Case:
    """A problem at one size. A built-in one is drawn for each seed; any other is `fixed`."""

    record: ProblemRecord
    fixed: Problem | None = None

    def build(self, seed: int) -> Problem:
        return self.fixed or problems.build(self.record.name, self.record.dim, seed)

    @property
    def user_objective(self) -> UserObjective | None:
        objective = self.fixed and self.fixed.objective
        return objective if isinstance(objective, UserObjective) else None


@dataclass(frozen=True)
class Contender:
    """A method with its label and its allowance of evaluations."""

    record: MethodRecord
    settings: MethodSettings


class Plan:
    """Checks all that can be checked of a job without running anything of the user's."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.files: dict[str, Path] = {}
        """The files that a cluster needs, under the names that the job gives them."""
        with _place(job.where):
            with _place("files"):
                self._extras = self._take(sources.matching(job.folder, job.files))
            cases: list[Case] = []
            for number, spec in enumerate(job.problems, 1):
                with _place(f"problems, entry {number}"):
                    cases += self._cases(spec)
            contenders = [
                self._contender(entry, f"methods, entry {number}", cases[0].build(0).space)
                for number, entry in enumerate(job.methods, 1)
            ]
            self.cases = {(case.record.name, case.record.dim): case for case in cases}
            self.contenders = {each.record.label: each for each in contenders}
            _once([each.record.label for each in contenders], "methods", "Give each a `label`.")
            _once(
                [f"{case.record.name} at size {case.record.dim}" for case in cases],
                "problems",
                "Keep one, or rename the others.",
            )
            if len(self) > MAX_TRIALS:
                raise InputError(
                    f"{len(self):,} trials is past the limit of {MAX_TRIALS:,}. Split the job."
                )

    def __len__(self) -> int:
        return len(self.cases) * len(self.contenders) * len(self.job.seeds)

    def __iter__(self) -> Iterator[TrialKey]:
        """Yield the trials seed by seed, so that a sweep cut short can still be paired."""
        for seed in self.job.seeds:
            for name, dim in self.cases:
                for label in self.contenders:
                    yield TrialKey(name, dim, label, seed)

    def try_imports(self) -> None:
        """Check that the user's code loads on this machine."""
        with inside(self.job.folder):
            for label, contender in self.contenders.items():
                with _place(f"{self.job.where}: method {label!r}"):
                    for reference in sources.references(contender.record.settings):
                        load_object(reference)
            for case in self.cases.values():
                if case.user_objective:
                    with _place(f"{self.job.where}: problem {case.record.name!r}"):
                        case.user_objective.check()

    def _take(self, names: list[str]) -> dict[str, str]:
        """Note files to ship, and return their digests."""
        found = {name: self.job.folder / name for name in names}
        digests = {name: sources.digest(path) for name, path in found.items()}
        self.files |= found
        return digests

    def _cases(self, spec: ProblemSpec) -> list[Case]:
        if isinstance(spec, ReadyProblem):
            return [Case(_describe(spec, spec.problem), spec.problem)]
        if spec.kind == "built-in":
            return self._built_in(spec)
        folder = self.job.folder
        if spec.table is not None:
            from distopt.problems.table import table_problem

            options = spec.model_dump(include={"column", "inputs", "sheet", "columns"})
            problem = table_problem(folder / spec.table, spec.direction, name=spec.name, **options)
            return [Case(_describe(spec, problem, options, self._take([spec.table])), problem)]
        space = Space(spec.variables, spec.constraints)
        objective = UserObjective(
            spec.objective, tuple(spec.command or ()), spec.cpus, spec.gpus, spec.timeout
        )
        problem = Problem(spec.name, len(space.names), space, spec.direction, objective)
        names = (
            sources.of_reference(folder, spec.objective)
            if spec.objective is not None
            else sources.of_command(folder, objective.command)
        )
        settings = spec.model_dump(include={"objective", "command"})
        settings["variables"] = [asdict(each) for each in space.variables]
        settings["constraints"] = [asdict(each) for each in space.constraints]
        digests = self._take(names) | self._extras | {"timeout": str(spec.timeout)}
        return [Case(_describe(spec, problem, settings, digests), problem)]

    @staticmethod
    def _built_in(spec: ProblemSpec) -> list[Case]:
        if not spec.dims:
            problems.check(spec.name, 10)
            raise InputError("'dims' is missing. Add the sizes to run, such as dims = [4, 10].")
        cases = []
        for dim in spec.dims:
            one, other = (problems.build(spec.name, dim, seed) for seed in (0, 1))
            record = _describe(spec, one)
            record.optimum = one.optimum if one.optimum == other.optimum else None
            cases.append(Case(record))
        return cases

    def _contender(self, entry: Any, where: str, space: Space) -> Contender:
        job, allowance = self.job, Allowance()
        if isinstance(entry, Mapping):
            own = {key: entry[key] for key in Allowance.model_fields if key in entry}
            allowance = parse(Allowance, own, where)
            entry = {key: value for key, value in entry.items() if key not in own}
        settings = resolve(entry, where)
        resolved = settings.model_dump(mode="json")
        with _place(where):
            names = [
                name
                for reference in sources.references(resolved)
                for name in sources.of_reference(job.folder, reference)
            ]
            record = MethodRecord(
                label=allowance.label or settings.name,
                name=settings.name,
                budget=allowance.budget or job.budget,
                batch=allowance.batch or job.batch,
                initial=job.initial if allowance.initial is None else allowance.initial,
                settings=resolved,
                sources=self._take(names),
            )
            Study(space, settings).check_size(record.budget)
        return Contender(record, settings)


@contextmanager
def inside(folder: Path) -> Iterator[None]:
    """Resolve the user's file and module names as if the process had started in `folder`."""
    sys.path.append(str(folder))
    try:
        with chdir(folder):
            yield
    finally:
        sys.path.remove(str(folder))


@contextmanager
def _place(where: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{where}: {error}") from None


def _once(names: list[str], where: str, remedy: str) -> None:
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise InputError(f"{where}: {name!r} appears {count} times. {remedy}")


def _describe(
    spec: ProblemSpec,
    problem: Problem,
    settings: dict[str, Any] | None = None,
    digests: dict[str, str] | None = None,
) -> ProblemRecord:
    columns = []
    for each in problem.space.variables:
        if isinstance(each, Mixture):
            columns += [Column(name=n, low=lo, high=hi) for n, (lo, hi) in each.components.items()]
        elif isinstance(each, Choice):
            columns.append(Column(name=each.name, levels=list(each.levels)))
        else:
            columns.append(Column(name=each.name, low=each.low, high=each.high, log=each.log))
    return ProblemRecord(
        name=spec.name,
        dim=problem.dim,
        direction=problem.direction,
        variables=columns,
        target=spec.target,
        optimum=problem.optimum,
        settings=settings or {},
        sources=digests or {},
    )
