"""A job checked and spelled out: its cases, its contenders and the trials they make."""

import hashlib
import json
import os
import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import chdir, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from distopt import problems
from distopt.direction import Direction
from distopt.errors import InputError
from distopt.evaluation import UserObjective
from distopt.experiments import Experiment
from distopt.fidelities import KEY, Fidelities
from distopt.goals import Goal, Goals
from distopt.job import dependencies
from distopt.job.earlier import PriorResults, is_elsewhere, numbered, read_earlier, read_related
from distopt.job.file import MAX_TRIALS, Job, MethodEntry, Pace, ProblemSpec, ReadyProblem
from distopt.loop import check_refills
from distopt.methods import MethodSettings, resolve
from distopt.methods.external import ExternalSettings
from distopt.methods.initial import default_size
from distopt.problems import Problem
from distopt.settings import load_object, parse
from distopt.space import Choice, Mixture, Space
from distopt.space.foreign import widened
from distopt.spec import StudySpec
from distopt.store import Column, Folder, MethodRecord, ProblemRecord, TrialKey
from distopt.store.folder import Location, is_uri
from distopt.store.records import earlier_rows
from distopt.store.schema import Row


@dataclass(frozen=True)
class PlannedProblem:
    """A problem at one size: built in and drawn for each seed, `fixed`, or the user's own."""

    record: ProblemRecord
    fixed: Problem | None = None
    user_objective: UserObjective | None = None
    user_space: Space | None = None
    earlier: Sequence[tuple[str, Experiment]] = ()
    """The results that each trial starts from, with where each came from."""

    def build(self, seed: int) -> Problem:
        """Return a problem that is evaluated inside the trial."""
        return self.fixed or problems.build(self.record.name, self.record.dim, seed)

    @property
    def earlier_rows(self) -> list[Row]:
        return earlier_rows(self.record.name, self.record.dim, self.earlier)


@dataclass(frozen=True)
class Contender:
    """A method with its label and its allowance of evaluations."""

    record: MethodRecord
    settings: MethodSettings
    unsaid: frozenset[str] = frozenset()
    """The keys of its record that the job left to their defaults."""

    def spec(self, problem: ProblemRecord, seed: int) -> StudySpec:
        """Describe its study of a problem whose space is already built."""
        keys = self.record.model_dump(include={"initial", "initial_design"})
        keys |= {"goals": problem.goals, "fidelities": problem.fidelities}
        return StudySpec(method=self.settings.given(), seed=seed, **keys)


class Plan:
    """Checks all that can be checked of a job without running anything of the user's.

    A job that will run `elsewhere` may start from results that only the cluster can read.
    """

    def __init__(self, job: Job, elsewhere: bool = False) -> None:
        self.job, self._elsewhere = job, elsewhere
        self.notes: list[str] = []
        """What the user should hear at the start."""
        self.files: dict[str, Path] = {}
        """The files that a cluster needs, under the names that the job gives them."""
        with _place(job.where):
            with _place("files"):
                self._extras = self._take(dependencies.matching(job.folder, job.files))
            self._take([name for name in job.descriptor_tables if not is_elsewhere(name)])
            cases: list[PlannedProblem] = []
            for number, spec in enumerate(job.problems, 1):
                with _place(f"problems, entry {number}"):
                    cases += self._cases(spec)
            contenders = [
                self._contender(entry, f"methods, entry {number}", cases)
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

    @property
    def secrets(self) -> list[str]:
        """The environment variables that the objectives need."""
        return list(dict.fromkeys(name for each in self.job.problems for name in each.secrets))

    def adopt(self, defaults: Mapping[str, Any]) -> None:
        """Give the keys that the job leaves unsaid these values, in place of today's defaults."""
        for label, each in self.contenders.items():
            update = {key: value for key, value in defaults.items() if key in each.unsaid}
            self.contenders[label] = replace(each, record=each.record.model_copy(update=update))

    def check_output(self, out: Location) -> None:
        """Refuse to write the results into a folder that the job starts from."""
        target = Folder(out)
        specs = self.job.problems
        for source in (
            each for s in specs for each in (*s.start_from, *(k.table for k in s.sources))
        ):
            place = Folder(
                source if is_uri(source) else self.job.folder / os.path.expanduser(source)
            )
            if place.is_same(target):
                raise InputError(
                    f"{self.job.where}: `start_from` or a source names {target}, where the results "
                    "go. To go on there, remove it and raise `budget`. Or choose another --out."
                )

    def try_imports(self) -> None:
        """Check that the user's code loads on this machine."""
        with inside(self.job.folder):
            for label, contender in self.contenders.items():
                with _place(f"{self.job.where}: method {label!r}"):
                    for reference in dependencies.references(contender.record.settings):
                        load_object(reference)
            for case in self.cases.values():
                if case.user_objective:
                    with _place(f"{self.job.where}: problem {case.record.name!r}"):
                        case.user_objective.check()

    def _take(self, names: list[str]) -> dict[str, str]:
        """Note files to ship, and return their digests."""
        found = {name: self.job.folder / name for name in names}
        digests = {name: dependencies.digest(path) for name, path in found.items()}
        self.files |= found
        return digests

    def _cases(self, spec: ProblemSpec) -> list[PlannedProblem]:
        if isinstance(spec, ReadyProblem):
            space = spec.problem.space
            # A report reads designs through the box around a space, which must know of `when`.
            declared = [each.as_dict() for each in space.variables if space.coding.conditions]
            settings = {"variables": declared} if declared else None
            return [PlannedProblem(_describe(spec, spec.problem, settings), spec.problem)]
        if spec.kind == "built-in":
            return self._built_in(spec)
        folder = self.job.folder
        if spec.table is not None:
            from distopt.problems.table import table_problem

            options = spec.model_dump(include={"column", "inputs"}) | spec.reading
            problem = table_problem(
                folder / spec.table,
                spec.direction,
                name=spec.name,
                say=self.notes.append,
                **options,
            )
            return [
                PlannedProblem(_describe(spec, problem, options, self._take([spec.table])), problem)
            ]
        return [self._own(spec)]

    def _own(self, spec: ProblemSpec) -> PlannedProblem:
        job, command = self.job, tuple(spec.command or ())
        space = Space(spec.variables, spec.constraints)
        goals = Goals(spec.goals or [Goal("value", spec.direction)])
        for name in set(space.names) & {goal.name for goal in spec.goals}:
            raise InputError(f"{name!r} is both a variable and a goal. Keep one of them.")
        if spec.target is not None:
            goals.directed()
        fidelities = Fidelities(spec.fidelities, space.names)
        with _place("fixed"):
            fixed = dict(spec.fixed)
            if fidelities.costs and KEY in fixed:
                fidelities.check(fixed.pop(KEY))
            space.restrict(fixed)
        names = [*(keys.name for keys in spec.sources), *fidelities.costs]
        if names:
            _once(names, "sources", "Give each source and fidelity its own name.")
        settings = spec.model_dump(include={"objective", "command"})
        settings["variables"] = [each.as_dict() for each in space.variables]
        settings["constraints"] = [each.as_dict() for each in space.constraints]

        names = dependencies.of_objective(job.folder, spec.objective, command, spec.keep, spec.env)
        digests = self._take(names) | self._extras
        objective = UserObjective(
            spec.objective,
            command,
            spec.cpus,
            spec.gpus,
            spec.timeout,
            files=tuple(digests),
            keep=tuple(spec.keep),
            env=spec.env,
            secrets=tuple(spec.secrets),
            memory=spec.memory and int(spec.memory),
        )
        digests.pop(Path(job.where).name, None)  # Its budget may change.
        digests["timeout"] = str(spec.timeout)
        space, earlier = self._earlier(spec, space, goals)
        watched = {
            "env": spec.env,
            "start_from": [_content(each) for _, each in earlier if each.source is None],
            "[[sources]]": [(each.source, _content(each)) for _, each in earlier if each.source],
        }
        digests |= {key: _digest(content) for key, content in watched.items() if content}

        direction = goals.leading.direction or "minimize"
        record = _record(spec, space, len(space.names), direction, settings, digests)
        record.fidelities, record.fixed = fidelities.costs, spec.fixed
        return PlannedProblem(record, None, objective, space, earlier)

    def _earlier(
        self, spec: ProblemSpec, space: Space, goals: Goals
    ) -> tuple[Space, list[tuple[str, Experiment]]]:
        """Read `start_from` and `sources`; widen the space by the levels that only they have."""
        found: list[PriorResults] = []
        for origin in spec.start_from:
            if not (self._elsewhere and is_elsewhere(origin)):
                with _place("start_from"):
                    found.append(read_earlier(self.job.folder, origin, spec, goals))
        for keys in spec.sources:
            if not (self._elsewhere and is_elsewhere(keys.table)):
                with _place("sources"):
                    found.append(read_related(self.job.folder, keys, spec, goals))
        for each in found:
            self.notes += each.notes
            self.files |= {name: self.job.folder / name for name in each.files}
        earlier = numbered(found)
        designs = [each.design for _, each in earlier]
        space = widened(space, designs)
        plain = space.plain({name: design[name] for name in space.names} for design in designs)
        pairs = zip(earlier, plain, strict=True)
        return space, [(origin, replace(e, design=e.design | own)) for (origin, e), own in pairs]

    @staticmethod
    def _built_in(spec: ProblemSpec) -> list[PlannedProblem]:
        if not spec.dims:
            problems.check(spec.name, 10)
            raise InputError("'dims' is missing. Add the sizes to run, such as dims = [4, 10].")
        cases = []
        for dim in spec.dims:
            one, other = (problems.build(spec.name, dim, seed) for seed in (0, 1))
            record = _describe(spec, one)
            record.optimum = one.optimum if one.optimum == other.optimum else None
            cases.append(PlannedProblem(record))
        return cases

    def _contender(self, entry: Any, where: str, cases: list[PlannedProblem]) -> Contender:
        job, own = self.job, MethodEntry()
        if isinstance(entry, Mapping):
            keys = {key: entry[key] for key in MethodEntry.model_fields if key in entry}
            own = parse(MethodEntry, keys, where)
            entry = {key: value for key, value in entry.items() if key not in keys}
        said = {
            key: getattr(each, key)
            for each in (job, own)
            for key in Pace.model_fields.keys() & each.model_fields_set
        }
        if own.model_fields_set & {"batch", "parallel"}:  # Either replaces both of the job's.
            said |= {"batch": own.batch, "parallel": own.parallel}
        settings = resolve(entry, where)
        resolved = settings.model_dump(mode="json")
        with _place(where):
            if isinstance(settings, ExternalSettings):
                for case in cases:
                    settings.check(Goals(case.record.goals))
            for case in cases:
                if said.get("parallel") not in (None, 1) and case.user_space:
                    check_refills(case.user_space, case.record.fixed)
                real = case.record.fidelities.get(case.record.real_fidelity or "", 0)
                if (own.budget or job.budget) < real:
                    raise InputError(
                        f"with fidelities, `budget` counts cost, and one real evaluation of "
                        f"{case.record.name!r} costs {real:g}. Raise it."
                    )
            if said.get("parallel") == "auto" and not any(case.user_objective for case in cases):
                raise InputError(
                    'parallel = "auto" counts the slots for your own `objective` or `command`. '
                    "For these problems, give a number."
                )
            names = [
                name
                for reference in dependencies.references(resolved)
                for name in dependencies.of_reference(job.folder, reference)
            ]
            record = MethodRecord(
                label=own.label or settings.name,
                name=settings.name,
                budget=own.budget or job.budget,
                **Pace().model_dump() | said,
                settings=resolved,
                given=settings.given(),
                sources=self._take(names),
            )
        return Contender(record, settings, frozenset(Pace.model_fields.keys() - said.keys()))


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


def _content(experiment: Experiment) -> tuple[object, ...]:
    uncertainty = (
        (experiment.sd, experiment.censored) if experiment.sd or experiment.censored else ()
    )
    return (experiment.design, experiment.outcomes, *uncertainty)


def _digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]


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
    record = _record(spec, problem.space, problem.dim, problem.direction, settings, digests)
    record.optimum = problem.optimum
    return record


def _record(
    spec: ProblemSpec,
    space: Space,
    dim: int,
    direction: Direction,
    settings: dict[str, Any] | None,
    digests: dict[str, str] | None,
) -> ProblemRecord:
    columns = []
    for each in space.variables:
        if isinstance(each, Mixture):
            columns += [Column(name=n, low=lo, high=hi) for n, (lo, hi) in each.components.items()]
        elif isinstance(each, Choice) and each.ordered and space.candidates_only:
            columns.append(Column(name=each.name, low=min(each.levels), high=max(each.levels)))
        elif isinstance(each, Choice):
            columns.append(Column(name=each.name, levels=list(each.levels)))
        else:
            columns.append(Column(name=each.name, low=each.low, high=each.high, log=each.log))
    return ProblemRecord(
        name=spec.name,
        dim=dim,
        direction=direction,
        variables=columns,
        goals=spec.goals,
        default_initial=default_size(space),
        target=spec.target,
        settings=settings or {},
        sources=digests or {},
    )
