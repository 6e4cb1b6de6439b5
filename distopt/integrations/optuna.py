"""An Optuna sampler.

Optuna learns a space by running the objective, so the sampler infers ranges and conditions from
the trials in the study's storage. Those trials are all that it needs to go on in a new process.
"""

import statistics
import zlib
from collections import Counter, defaultdict, deque
from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import isfinite
from typing import Any

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.samplers import BaseSampler, RandomSampler
from optuna.trial import FrozenTrial, TrialState

from distopt.goals import Goal
from distopt.integrations.search import (
    Condition,
    Interval,
    Observation,
    Options,
    Parameter,
    TrialSearch,
    objectives,
)
from distopt.methods import MethodSpec
from distopt.space import Design

_RECENT = 10
"""A range that varies is searched over all that it spanned in this many of its latest trials."""
_MOST_PARENT_LEVELS = 16
"""An integer with at most this many values, such as a count of layers, may switch others on."""

Distributions = dict[str, BaseDistribution]


class Sampler(BaseSampler):
    """Proposes the trials of an Optuna study with one of distopt's methods.

    Threads may share one sampler, and processes that share a storage may each have their own.

    Args:
        method: A method's name or settings, as for `distopt.Study`.
        seed: Makes a study repeatable if its trials run one at a time.
        initial: How many trials fill the space before the model chooses. By default 5 to 12.

    Example:
        >>> import optuna
        >>> from distopt.integrations.optuna import Sampler
        >>> study = optuna.create_study(sampler=Sampler(seed=0))
        >>> study.optimize(lambda trial: (trial.suggest_int("x", -50, 50) - 7) ** 2, n_trials=15)
        >>> study.best_params
        {'x': 7}
    """

    def __init__(
        self, method: MethodSpec = "auto", *, seed: int | None = None, initial: int | None = None
    ) -> None:
        self._search = TrialSearch(method, seed, initial)
        self._following: object = None
        self._survey = _Survey()

    def infer_relative_search_space(self, study: optuna.Study, trial: FrozenTrial) -> Distributions:
        """Return every parameter that any trial has used."""
        with self._search.lock:
            self._trials(study)
            return self._survey.distributions()

    def sample_relative(
        self, study: optuna.Study, trial: FrozenTrial, search_space: Distributions
    ) -> dict[str, Any]:
        """Propose all parameters at once, given those that the trial has or was enqueued with."""
        with self._search.lock:
            return self._propose(self._search, study, trial, search_space)

    def sample_independent(
        self,
        study: optuna.Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> Any:
        """Choose a parameter whose proposal is outside this trial's range, or that has none."""
        with self._search.lock:
            space = self.infer_relative_search_space(study, trial)
            if space.get(param_name, param_distribution) != param_distribution:
                space[param_name] = param_distribution
                proposed = self._propose(self._search.fresh(), study, trial, space)
                if param_name in proposed:
                    return proposed[param_name]
        seed = zlib.crc32(repr((self._search.seed, trial.number, param_name)).encode())
        return RandomSampler(seed).sample_independent(study, trial, param_name, param_distribution)

    def _trials(self, study: optuna.Study) -> list[FrozenTrial]:
        # Under Hyperband, `study.get_trials` would give one bracket alone.
        trials = optuna.Study.get_trials(study, deepcopy=False)
        identity = study.study_name, trials[0].datetime_start if trials else None
        if identity != self._following:
            self._following, self._survey, self._search.study = identity, _Survey(), None
        self._survey.add(trials)
        return trials

    def _propose(
        self, search: TrialSearch, study: optuna.Study, trial: FrozenTrial, space: Distributions
    ) -> dict[str, Any]:
        trials = [each for each in self._trials(study) if each.number != trial.number]
        domains = {name: _domain(each) for name, each in space.items() if not each.single()}
        names = [f"objective {k}" for k in range(len(study.directions))]
        directions = [each.name.lower() for each in study.directions]
        goals = objectives(dict(zip(names, directions, strict=True)))
        goals += [Goal(f"constraint {name}", at_most=0) for name in self._survey.constraints]
        search.define(self._survey.parameters(domains), goals)
        search.observe(
            Observation(
                str(each.number), _levels(each.params, domains), self._outcomes(each, study)
            )
            for each in trials
            if not search.has_ended(str(each.number)) and self._is_informative(each, domains)
        )
        for each in trials:
            if each.state.is_finished():  # It used none of the parameters, if it is still pending.
                search.withdraw(str(each.number))
        given = trial.system_attrs.get("fixed_params", {}) | trial.params
        levels = search.propose(str(trial.number), _levels(given, domains))
        return {name: domains[name].value(level) for name, level in levels.items()}

    def _is_informative(self, trial: FrozenTrial, domains: Mapping[str, object]) -> bool:
        return trial.state != TrialState.WAITING and not domains.keys().isdisjoint(trial.params)

    def _outcomes(self, trial: FrozenTrial, study: optuna.Study) -> dict[str, float] | None:
        if trial.state == TrialState.RUNNING:
            return None
        values = trial.values if trial.state == TrialState.COMPLETE else []
        if trial.state == TrialState.PRUNED and trial.last_step is not None:
            # Its last report is of an unfinished run, and says only that it lagged behind the rest.
            last = trial.intermediate_values[trial.last_step]
            worse = max if study.direction == optuna.study.StudyDirection.MINIMIZE else min
            values = [worse(last, statistics.median(self._survey.values or [last]))]
        outcomes = {f"objective {k}": value for k, value in enumerate(values)}
        return outcomes | {f"constraint {name}": each for name, each in trial.constraints.items()}


class _Survey:
    """What the finished trials show of the space."""

    def __init__(self) -> None:
        self._seen: set[int] = set()
        self._recent: dict[str, deque[BaseDistribution]] = {}
        self._uses: Counter[str] = Counter()
        self._uses_with: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        """For a parameter and its value, how many complete trials used each parameter with it."""
        self.constraints: dict[str, None] = {}
        self.values: list[float] = []
        """The first objective of the complete trials."""

    def add(self, trials: Sequence[FrozenTrial]) -> None:
        for trial in trials:
            if trial.number in self._seen or not trial.state.is_finished():
                continue
            self._seen.add(trial.number)
            self.constraints |= dict.fromkeys(trial.constraints)
            for name, distribution in trial.distributions.items():
                self._recent.setdefault(name, deque(maxlen=_RECENT)).append(distribution)
            if trial.state == TrialState.COMPLETE:  # Others may have stopped before a parameter.
                self.values += filter(isfinite, trial.values[:1])
                self._uses.update(trial.params.keys())
                for name, distribution in trial.distributions.items():
                    if _as_parent(_domain(distribution)):
                        self._uses_with[name, repr(trial.params[name])].update(trial.params.keys())

    def distributions(self) -> Distributions:
        spans = {name: _span(recent) for name, recent in self._recent.items()}
        return {name: each for name, each in spans.items() if name and not each.single()}

    def parameters(self, domains: Mapping[str, Interval | Options]) -> list[Parameter]:
        """Return the variables, each under the condition that explains when it was used."""
        order = sorted(domains, key=lambda name: -self._uses[name])
        switches = {name: found for name in order if (found := _as_parent(domains[name]))}
        conditions = {name: self._condition(name, switches) for name in order}
        parents = {
            parent: switches[parent] for when in conditions.values() for parent in when or ()
        }
        return [parents.get(name, domains[name]).variable(name, conditions[name]) for name in order]

    def _condition(self, name: str, switches: Mapping[str, Options]) -> Condition:
        """Find a parameter whose value decided whether `name` was used, in all complete trials."""
        for parent, switch in switches.items():
            if not 0 < self._uses[name] < self._uses[parent]:
                continue
            counts = [self._uses_with[parent, repr(each)] for each in switch.options]
            # A value that no trial has had yet may need it too.
            used = [each[name] == each[parent] for each in counts]
            explained = sum(each[name] for each, on in zip(counts, used, strict=True) if on)
            if explained == self._uses[name] and not all(used):
                return {
                    parent: [level for level, on in zip(switch.levels, used, strict=True) if on]
                }
        return None


def _span(recent: Sequence[BaseDistribution]) -> BaseDistribution:
    """Return the latest distribution, widened to hold the others of its kind."""
    last = recent[-1]
    if not isinstance(last, FloatDistribution | IntDistribution):
        return last
    kind: Any = type(last)
    alike = [
        each
        for each in recent
        if isinstance(each, kind)
        and (each.log, each.step) == (last.log, last.step)
        and (not last.step or (each.low - last.low) % last.step == 0)
    ]
    low, high = min(each.low for each in alike), max(each.high for each in alike)
    return last if (low, high) == (last.low, last.high) else kind(low, high, last.log, last.step)


def _domain(distribution: BaseDistribution) -> Interval | Options:
    if isinstance(distribution, CategoricalDistribution):
        return Options(distribution.choices)
    assert isinstance(distribution, FloatDistribution | IntDistribution)
    interval = Interval(distribution.low, distribution.high, distribution.step, distribution.log)
    if isinstance(distribution, FloatDistribution) and distribution.step:
        return replace(interval, step=float(distribution.step))
    return interval


def _as_parent(domain: Interval | Options) -> Options | None:
    if isinstance(domain, Options):
        return domain
    if not isinstance(domain.step, int):
        return None
    few = (domain.high - domain.low) // domain.step < _MOST_PARENT_LEVELS
    return Options(range(int(domain.low), int(domain.high) + 1, domain.step)) if few else None


def _levels(params: Mapping[str, Any], domains: Mapping[str, Interval | Options]) -> Design:
    levels = {name: domains[name].level(value) for name, value in params.items() if name in domains}
    return {name: level for name, level in levels.items() if level is not None}
