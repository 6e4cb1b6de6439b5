"""A study that follows another library's trials, for the Optuna sampler and the Tune searcher.

That library owns the trials. It may change the space between them, run other values than were
proposed, or leave parameters out. A `Study` allows none of that, so `TrialSearch` stands between.
"""

import secrets
import threading
import warnings
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from distopt.errors import SpaceExhausted
from distopt.experiments import Experiment
from distopt.goals import MAX_PARETO_GOALS, Goal
from distopt.methods import MethodSpec, resolve
from distopt.randomness import Role, stream
from distopt.space import Choice, Design, Range, Space
from distopt.space.plain import is_number, plain_value
from distopt.space.space import MAX_FEATURES
from distopt.space.variables import MAX_LEVELS
from distopt.study import Study, whole_number

Parameter = Range | Choice
Condition = dict[str, list[Any]] | None


@dataclass(frozen=True)
class Interval:
    """Numbers from `low` to `high`, both included; with a `step`, only those on it."""

    low: float
    high: float
    step: float | None = None
    log: bool = False

    def variable(self, name: str, when: Condition = None) -> Range:
        """Steps too many to list are searched as a continuum, and `value` rounds to them."""
        listed = self.step and 1 <= round((self.high - self.low) / self.step) < MAX_LEVELS - 1
        return Range(name, self.low, self.high, self.step if listed else None, self.log, when=when)

    def value(self, level: float) -> float:
        if self.step:
            nearest = self.low + round((level - self.low) / self.step) * self.step
            # A level is rounded to its decimals, so it is 0.3 where the sum is 0.30000000000000004.
            if isinstance(nearest, int) or abs(nearest - level) > 1e-9 * self.step:
                level = nearest
        level = min(max(level, self.low), self.high)
        return level if isinstance(self.step, int) else float(level)

    def level(self, value: object) -> Any:
        return plain_value(value) if is_number(plain_value(value)) else None


class Options:
    """Any objects to choose from. Distinct numbers keep their order, and others get a label."""

    def __init__(self, options: Sequence[Any]) -> None:
        self.options = list(options)
        plain = [plain_value(each) for each in options]
        self.levels: list[Any] = plain
        if not all(map(is_number, plain)) or len(set(plain)) < len(plain):
            simple = str | int | float | None
            self.levels = [repr(each) if isinstance(each, simple) else "object" for each in plain]
            if len(set(self.levels)) < len(plain):
                self.levels = [f"{label} #{k}" for k, label in enumerate(self.levels)]

    def variable(self, name: str, when: Condition = None) -> Choice:
        return Choice(name, self.levels, when=when)

    def value(self, level: Any) -> Any:
        return self.options[self.levels.index(level)]

    def level(self, value: object) -> Any:
        """Return None for a value that is no option. True and 1 differ, if both are options."""
        equal = [k for k, each in enumerate(self.options) if _equal(each, value)]
        same = [k for k in equal if type(self.options[k]) is type(value)]
        return self.levels[(same or equal)[0]] if equal else None


def _equal(a: Any, b: Any) -> bool:
    try:
        return a is b or bool(a == b) or bool(a != a and b != b)  # NaN may be an option
    except (ValueError, RuntimeError):  # arrays have no one truth value
        return False


def objectives(directions: Mapping[str, Any]) -> list[Goal]:
    """Return a goal for each name. More than a Pareto front takes are weighed equally."""
    weight = 1.0 if len(directions) > MAX_PARETO_GOALS else None
    return [Goal(name, direction, weight=weight) for name, direction in directions.items()]


@dataclass(frozen=True)
class Observation:
    """What is known of the trial `key`: the levels of the parameters that it used, and its end."""

    key: str
    levels: Design
    outcomes: Mapping[str, Any] | None = None
    """None while it runs, and empty if it failed."""


class TrialSearch:
    """Callers hold `lock` around each series of calls."""

    def __init__(self, method: MethodSpec, seed: int | None, initial: int | None) -> None:
        self.seed = secrets.randbits(32) if seed is None else whole_number("seed", seed, 0)
        self._method = resolve(method).given()
        self._initial = initial if initial is None else whole_number("initial", initial, 0)
        self.lock = threading.RLock()
        self.study: Study | None = None
        self.ids: dict[str, int] = {}
        """The experiment of each trial."""

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, lock=threading.RLock())

    def fresh(self) -> "TrialSearch":
        """Return a search with the same settings and no trials."""
        return TrialSearch(self._method, self.seed, self._initial)

    def define(self, parameters: Sequence[Parameter], goals: Sequence[Goal]) -> None:
        """Set the space, conditions after their parents. A change forgets all trials."""
        variables, study = _within_limit(parameters), self.study
        if study and (study.space.variables, tuple(study.goals)) == (variables, tuple(goals)):
            return
        self.study, self.ids = None, {}
        if variables:
            space = Space(variables)
            self.study = Study(
                space, self._method, seed=self.seed, initial=self._initial, goals=goals
            )

    def experiment(self, key: str) -> Experiment | None:
        return self.study.log.experiments[self.ids[key]] if self.study and key in self.ids else None

    def observations(self) -> list[Observation]:
        """Return all that `observe` needs to carry the trials over to another space."""
        known = ((key, self.experiment(key)) for key in self.ids)
        return [
            Observation(key, each.design, each.outcomes if each.is_told else None)
            for key, each in known
            if each
        ]

    def has_ended(self, key: str) -> bool:
        return (known := self.experiment(key)) is not None and known.state != "pending"

    def propose(self, key: str, fixed: Design) -> Design:
        """Return levels for a trial. The caller draws at random whatever is missing from them."""
        if (study := self.study) is None:
            return dict(fixed)
        allowed = {
            each.name: fixed[each.name]
            for each in _parameters(study)
            if each.name in fixed and _admits(each, fixed[each.name]) and _is_active(each, fixed)
        }
        self.withdraw(key)
        try:
            [experiment] = study.start(1, fixed=allowed or None)
            self.ids[key], design = experiment.id, experiment.design
        except SpaceExhausted:  # The library still wants a trial, so one is repeated.
            rng, space = stream(self.seed, Role.SEARCH, zlib.crc32(key.encode())), study.space
            space = space.restrict(allowed)
            [design] = space.decode(space.values(space.sample(rng, 1)))
        return {name: level for name, level in design.items() if level is not None} | fixed

    def observe(self, observations: Iterable[Observation]) -> None:
        """Bring the study up to date. What repeats an earlier observation changes nothing."""
        if (study := self.study) is None:
            return
        new = [each for each in observations if not self.has_ended(each.key)]
        moved = []
        for each in new:
            known = self.experiment(each.key)
            design = _completed(_parameters(study), each.levels, known.design if known else {})
            if design is None:
                self.withdraw(each.key)
                continue
            if each.outcomes is None and known and known.design != design:
                self.withdraw(each.key)
            if each.outcomes is not None or each.key not in self.ids:
                moved.append((each, design))
        free, changed = study.log.free_ids(len(moved)), []
        for each, design in moved:
            if each.key not in self.ids:
                self.ids[each.key] = next(free)
            experiment = Experiment(self.ids[each.key], design)
            if each.outcomes is not None:
                result = {name: each.outcomes.get(name) for name in study.goals.names}
                experiment = experiment.ended(study.goals, result)
            changed.append(experiment)
        study.finish(changed)

    def withdraw(self, key: str) -> None:
        """Forget a trial that has not ended."""
        if self.study and (known := self.experiment(key)) and known.state == "pending":
            self.study.finish([replace(known, state="withdrawn")])
            del self.ids[key]


def _parameters(study: Study) -> list[Parameter]:
    return [each for each in study.space.variables if isinstance(each, Parameter)]


def _within_limit(parameters: Sequence[Parameter]) -> tuple[Parameter, ...]:
    """Leave out the choices with the most options, and then the last parameters, until all fit."""
    width = {
        each.name: len(each.levels) if isinstance(each, Choice) and not each.ordered else 1
        for each in parameters
    }
    total, left_out = sum(width.values()), set()
    for name in sorted(width, key=width.__getitem__)[::-1]:
        if total <= MAX_FEATURES:
            break
        left_out.add(name)
        total -= width[name]
    for each in parameters:
        if left_out & set(each.when or ()):
            left_out.add(each.name)
    if left_out:
        warnings.warn(
            f"distopt models at most {MAX_FEATURES} parameters and options, so these are drawn at "
            f"random: {', '.join(sorted(left_out)):.300}",
            stacklevel=1,
        )
    return tuple(each for each in parameters if each.name not in left_out)


def _admits(parameter: Parameter, level: Any) -> bool:
    if isinstance(parameter, Choice):
        return level in parameter.levels
    return bool(parameter.low <= level <= parameter.high)


def _is_active(parameter: Parameter, levels: Design) -> bool:
    return all(levels.get(name) in wanted for name, wanted in (parameter.when or {}).items())


def _completed(parameters: Sequence[Parameter], levels: Design, proposed: Design) -> Design | None:
    """Fill in the parameters that a trial did not use: as proposed, or else by a middle level.

    The result cannot depend on such a parameter, so any level makes a true observation. None stands
    for a trial with an option that the space no longer has.
    """
    design: Design = {}
    for each in parameters:
        known = (source.get(each.name) for source in (levels, proposed))
        level = next((level for level in known if level is not None), None)
        if not _is_active(each, design):
            level = None
        elif level is None and isinstance(each, Choice):
            level = each.levels[len(each.levels) // 2]
        elif level is None and isinstance(each, Range):
            level = (each.low * each.high) ** 0.5 if each.log else (each.low + each.high) / 2
        elif isinstance(each, Choice) and level not in each.levels:
            return None
        design[each.name] = level
    return design
