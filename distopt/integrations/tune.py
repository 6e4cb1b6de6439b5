"""A Ray Tune searcher."""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ray.tune import search
from ray.tune.result import DEFAULT_METRIC
from ray.tune.search import sample
from ray.tune.search.variant_generator import generate_variants

from distopt.errors import InputError, check_version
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
from distopt.randomness import Role, stream
from distopt.settings import Settings, parse
from distopt.space import Design
from distopt.space.axis import decimals
from distopt.study import Study
from distopt.study_file import read_json, write_json

FORMAT = 1
_NORMAL_SPAN = 3
"""A normal domain is searched within this many standard deviations, where 99.7 % of draws fall."""
_EXACT_DIGITS = 9
"""A bound that is a multiple of its step to this many decimals is one: 0.3 / 0.1 is 2.9999..."""
_DIRECTIONS = {"min": "minimize", "max": "maximize"}


class Searcher(search.Searcher):
    """Proposes the trials of a Tune experiment with one of distopt's methods.

    Args:
        space: The search space, unless the `Tuner` is given it as `param_space`.
        metric: The result to optimise, or a list of them. By default, that of `TuneConfig`.
        mode: "min" or "max", or a list with one for each metric.
        points_to_evaluate: Configurations to try first. What one leaves out is proposed.
        method: A method's name or settings, as for `distopt.Study`.
        seed: Makes an experiment repeatable if its trials run one at a time.
        initial: How many trials fill the space before the model chooses. By default 5 to 12.

    Example:
        >>> from ray import tune
        >>> from distopt.integrations.tune import Searcher
        >>> config = tune.TuneConfig(search_alg=Searcher(), metric="loss", mode="min")
        >>> searcher = Searcher({"x": tune.randint(0, 9)}, "loss", "min", [{"x": 4}])
        >>> searcher.suggest("first trial")
        {'x': 4}
    """

    def __init__(
        self,
        space: Mapping[str, Any] | None = None,
        metric: str | Sequence[str] | None = None,
        mode: str | Sequence[str] | None = None,
        points_to_evaluate: Sequence[Mapping[str, Any]] | None = None,
        *,
        method: MethodSpec = "auto",
        seed: int | None = None,
        initial: int | None = None,
    ) -> None:
        super().__init__()
        self._metric: Any = metric
        self._mode: Any = mode
        self._search = TrialSearch(method, seed, initial)
        self._tree = None if space is None else _parse(dict(space))
        self._has_own_space = space is not None
        self._points = list(points_to_evaluate or ())
        if not all(isinstance(each, Mapping) for each in self._points):
            raise InputError("points_to_evaluate must be a list of configurations, each a dict")
        self._suggested = 0
        self._latest: dict[str, dict[str, Any]] = {}
        """The last result of each running trial that had a metric."""
        self._earlier: list[tuple[Mapping[str, Any], Any]] = []
        """Evaluated points that await the space."""
        self._defined = False

    def set_search_properties(
        self, metric: str | None, mode: str | None, config: dict[str, Any], **spec: Any
    ) -> bool:
        """Take the `Tuner`'s space, metric and mode. False if this searcher has its own space."""
        with self._search.lock:
            if not isinstance(self._metric, list | tuple):  # TuneConfig names only one of several.
                self._metric, self._mode = metric or self._metric, mode or self._mode
            if not self._has_own_space:
                self._tree, self._defined = _parse(config), False
            return not self._has_own_space

    def suggest(self, trial_id: str) -> dict[str, Any]:
        """Return a configuration unlike all finished and running ones, if any is left."""
        with self._search.lock:
            tree, number = self._ready(), self._suggested
            point = self._points[number] if number < len(self._points) else {}
            levels, exact = _read(tree, point)
            config = _build(tree, self._search.propose(trial_id, levels), point)
            if _has_domains(config):
                rng = stream(self._search.seed, Role.INITIAL, number, 1)
                config = next(generate_variants(config, random_state=rng))[1]
            self._suggested += 1
            if exact:
                self._search.observe([Observation(trial_id, _read(tree, config)[0])])
            else:  # It has an option that the space lacks, so its result says nothing of the space.
                self._search.withdraw(trial_id)
            return dict(config)

    def on_trial_result(self, trial_id: str, result: dict[str, Any]) -> None:
        """Keep the metrics, in case the trial is stopped without a last result."""
        with self._search.lock:
            if outcomes := self._outcomes(result):
                self._latest[trial_id] = outcomes

    def on_trial_complete(
        self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False
    ) -> None:
        """Learn from a trial's last result, or from its failure."""
        with self._search.lock:
            outcomes = self._latest.pop(trial_id, {}) | self._outcomes(result or {})
            if not (outcomes or error or result):  # It was removed before it ran.
                self._search.withdraw(trial_id)
            elif known := self._search.experiment(trial_id):
                self._search.observe(
                    [Observation(trial_id, known.design, {} if error else outcomes)]
                )

    def add_evaluated_point(
        self,
        parameters: dict[str, Any],
        value: Any,
        error: bool = False,
        pruned: bool = False,
        intermediate_values: list[float] | None = None,
    ) -> None:
        """Learn from a configuration that ran elsewhere. For several metrics, give a list."""
        with self._search.lock:
            self._earlier.append((parameters, None if error else value))

    def save(self, checkpoint_path: str | os.PathLike[str]) -> None:
        """Write the trials as JSON, whatever the file's ending."""
        with self._search.lock:
            if self._tree is not None and self._mode:
                self._ready()
            study = self._search.study
            content = {
                "format": FORMAT,
                "study": study.to_dict() if study else None,
                "trials": self._search.ids,
                "suggested": self._suggested,
            }
            write_json(Path(checkpoint_path), content)

    def restore(self, checkpoint_path: str | os.PathLike[str]) -> None:
        """Go on from what `save` wrote. Give the space again: its options may be objects."""
        content = read_json(path := Path(checkpoint_path))
        check_version(path, content.get("format"), FORMAT)
        saved = parse(_SavedSearcher, content, str(path))
        study = Study.from_dict(saved.study, str(path)) if saved.study else None
        if set(saved.trials.values()) - (study.log.experiments.keys() if study else set()):
            raise InputError(f"{path} is damaged: it names trials that it lacks. Restore it.")
        with self._search.lock:
            self._search.study, self._search.ids = study, dict(saved.trials)
            self._suggested, self._defined = saved.suggested, False

    def _directions(self) -> dict[str, str]:
        metrics, modes = (
            [each] if isinstance(each, str) else list(each or ())
            for each in (self._metric or DEFAULT_METRIC, self._mode)
        )
        pairs = zip(metrics, modes, strict=False)
        directions = {metric: _DIRECTIONS[mode] for metric, mode in pairs if mode in _DIRECTIONS}
        if len(metrics) != len(modes) or not directions or set(modes) - {*_DIRECTIONS, "obs"}:
            raise InputError(
                f'each metric needs a mode, "min" or "max"; found metric={self._metric!r} and '
                f"mode={self._mode!r}. Give them to the Searcher or to TuneConfig."
            )
        return directions

    def _outcomes(self, result: Mapping[str, Any]) -> dict[str, Any]:
        return {name: result[name] for name in self._directions() if name in result}

    def _ready(self) -> Any:
        """Bring the search up to the space and the evaluated points, and return the space."""
        if self._tree is None:
            raise InputError("the Searcher has no space. Give the Tuner a `param_space`.")
        search, directions = self._search, self._directions()
        if not self._defined:
            known = search.observations()  # of a restored or earlier experiment
            search.define(list(_parameters(self._tree, None)), objectives(directions))
            search.observe(known)
            self._defined = True
        observations: list[Observation] = []
        for config, value in self._earlier:
            levels, exact = _read(self._tree, config)
            values = value if isinstance(value, list | tuple) else [value]
            if exact:
                key = f"evaluated {len(search.ids) + len(observations)}"
                outcomes = dict(zip(directions, values, strict=False))
                observations.append(Observation(key, levels, outcomes))
        self._earlier = []
        search.observe(observations)
        return self._tree


class _SavedSearcher(Settings):
    format: int
    study: dict[str, Any] | None
    trials: dict[str, int]
    suggested: int


# A space is a tree of dicts, lists and tuples. `_parse` puts a `_Slot` in place of each domain.


@dataclass(frozen=True)
class _Slot:
    name: str
    domain: sample.Domain
    values: Interval | Options
    branches: tuple[Any, ...] = ()
    """The parsed options of a choice, which may hold domains themselves."""


def _children(node: Any) -> list[tuple[Any, Any]]:
    if isinstance(node, Mapping):
        return list(node.items())
    return list(enumerate(node)) if isinstance(node, list | tuple) else []


def _rebuilt(node: Any, children: list[tuple[Any, Any]]) -> Any:
    if isinstance(node, Mapping):
        return dict(children)
    items = [each for _, each in children]
    return items if isinstance(node, list) else tuple(items)


def _has_domains(node: Any) -> bool:
    return isinstance(node, _Slot | sample.Domain) or any(
        _has_domains(each) for _, each in _children(node)
    )


def _parse(node: Any, name: str = "config") -> Any:
    if isinstance(node, Mapping) and node.keys() == {"grid_search"}:
        node = sample.Categorical(node["grid_search"])
        if any(isinstance(each, dict) for each in node.categories):  # Tune would merge the two.
            raise InputError(f"{name}: a searcher cannot take a grid of dicts. Use tune.choice.")
    if isinstance(node, sample.Categorical):
        if not node.categories:
            raise InputError(f"{name} has no options. Give it one or more.")
        branches = (_parse(each, f"{name}#{k}") for k, each in enumerate(node.categories))
        return _Slot(name, node, Options(node.categories), tuple(branches))
    if isinstance(node, sample.Float | sample.Integer) and (interval := _interval(node)):
        return _Slot(name, node, interval)
    children = [(key, _parse(each, f"{name}[{key!r}]")) for key, each in _children(node)]
    return _rebuilt(node, children) if any(_has_domains(each) for _, each in children) else node


def _interval(domain: sample.Float | sample.Integer) -> Interval | None:
    """Return the values that Tune would draw, or None if a sampler of the user's draws them."""
    sampler: Any = domain.get_sampler()  # type: ignore[no-untyped-call]
    step = None
    if isinstance(sampler, sample.Quantized):
        sampler, step = sampler.sampler, sampler.q
    low, high, whole = domain.lower, domain.upper, isinstance(domain, sample.Integer)
    if isinstance(sampler, sample.Normal):
        low, high = (sampler.mean + side * _NORMAL_SPAN * sampler.sd for side in (-1, 1))
        if step:
            low, high = (round(bound / step) * step for bound in (low, high))
    elif not isinstance(sampler, sample.Uniform | sample.LogUniform):
        return None
    if whole and step in (None, 1):  # Only a coarser step includes the upper bound.
        high, step = high - 1, 1
    if step:
        step = int(step) if whole else float(step)
        first, last = (round(bound / step, _EXACT_DIGITS) for bound in (low, high))
        low, high = (round(k * step, decimals(step)) for k in (math.ceil(first), math.floor(last)))
    return Interval(low, high, step, isinstance(sampler, sample.LogUniform))


def _parameters(node: Any, when: Condition) -> Iterator[Parameter]:
    if isinstance(node, _Slot):
        yield node.values.variable(node.name, when)
        if isinstance(node.values, Options):
            for level, branch in zip(node.values.levels, node.branches, strict=True):
                yield from _parameters(branch, {node.name: [level]})
    for _, child in _children(node):
        yield from _parameters(child, when)


_ABSENT = object()


def _child(given: Any, key: Any) -> Any:
    return dict(_children(given)).get(key, _ABSENT)


def _read(node: Any, given: Any) -> tuple[Design, bool]:
    """Return the levels that a configuration gives, and whether the space has all its options."""
    if given is _ABSENT:
        return {}, True
    if not isinstance(node, _Slot):
        found = [_read(each, _child(given, key)) for key, each in _children(node)]
        return {k: v for levels, _ in found for k, v in levels.items()}, all(ok for _, ok in found)
    if (level := node.values.level(given)) is not None:
        return {node.name: level}, True
    if isinstance(node.values, Options):
        for level, branch in zip(node.values.levels, node.branches, strict=True):
            if _has_domains(branch) and _could_give(branch, given):
                return {node.name: level} | _read(branch, given)[0], True
    return {}, False


def _could_give(node: Any, given: Any) -> bool:
    """Tell whether `given`, which may leave keys out, could have been drawn from `node`."""
    if isinstance(node, _Slot):
        return any(_could_give(each, given) for each in node.branches) or (
            isinstance(node.values, Interval)
            and node.values.level(given) is not None
            and node.domain.is_valid(given)
        )
    if not _has_domains(node):
        return Options([node]).level(given) is not None
    if isinstance(node, sample.Domain):
        return True
    own, theirs = dict(_children(node)), _children(given)
    return bool(theirs) and all(key in own and _could_give(own[key], each) for key, each in theirs)


def _build(node: Any, levels: Design, given: Any = _ABSENT) -> Any:
    """Return the configuration with these levels, and with all that is `given` as it is."""
    if isinstance(node, _Slot):
        if node.name not in levels:
            return node.domain if given is _ABSENT else given
        if isinstance(node.values, Options):
            branch = node.branches[node.values.levels.index(levels[node.name])]
            return _build(branch, levels, given)
        return node.values.value(levels[node.name]) if given is _ABSENT else given
    if not _children(node) or not _has_domains(node):
        return node if given is _ABSENT else given
    built = [(key, _build(each, levels, _child(given, key))) for key, each in _children(node)]
    return _rebuilt(
        node, built + [each for each in _children(given) if _child(node, each[0]) is _ABSENT]
    )
