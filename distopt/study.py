"""The one ask/tell loop."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from distopt.arrays import Floats
from distopt.direction import Direction
from distopt.errors import DistoptError, InputError, SpaceExhausted
from distopt.goals import Goal, Goals
from distopt.history import Diagnostics, History
from distopt.methods import Context, Method, MethodSpec, resolve
from distopt.methods.random import RandomSearch
from distopt.randomness import Role
from distopt.space import Design, Space
from distopt.team import InlineTeam, Team
from distopt.threads import single_threaded

if TYPE_CHECKING:
    from distopt.surrogate.forecast import Forecaster, Prediction

Outcome = float | Mapping[str, float | None] | None
"""One design's result: a number, or one for each goal. NaN or None: failed, or not measured."""

MAX_OBSERVATIONS = 5_000
"""Limit on the designs of a study whose method fits a GP, which takes n² memory and n³ time."""
MAX_BATCH = 100_000


@dataclass(frozen=True)
class Result:
    """A told design. `value` is its one objective, or else its figure of merit; NaN if failed."""

    design: Design
    value: float
    outcomes: dict[str, float]
    meets_limits: bool


@dataclass(frozen=True)
class Round:
    """One batch, asked, evaluated and told. Rounds count from 0."""

    index: int
    designs: list[Design]
    x: Floats
    values: Floats
    diagnostics: Diagnostics


class Study:
    """Proposes designs from `space` and learns from their results.

    Random designs, the same for every method, fill the study until it holds `initial`, told and
    pending ones included. `goals` replaces `direction` where there are several outcomes. A
    `cautious` study keeps its proposals within reach of what it has measured, and apart.
    """

    def __init__(
        self,
        space: Space,
        method: MethodSpec = "auto",
        direction: Direction = "minimize",
        seed: int = 0,
        initial: int = 20,
        goals: Iterable[Goal] | None = None,
        team: Team | None = None,
        cautious: bool = False,
    ) -> None:
        if not isinstance(space, Space):
            raise InputError(
                f"space must be a Space, as in Space([Range(...)]); found {space!r:.80}"
            )
        self.space, self.method = space, resolve(method)
        self.seed, self.initial = _count("seed", seed, 0), _count("initial", initial, 0)
        self.goals = Goals([Goal("value", direction)] if goals is None else goals)
        self.history = History(space, self.goals)
        self.diagnostics = Diagnostics()
        """How the last `ask` went."""
        self._context = Context(space, self.goals, self.seed, team or InlineTeam(), cautious)
        self._random = RandomSearch(space, self.seed, Role.INITIAL)
        self._forecast = np.empty(0)

    @cached_property
    def _method(self) -> Method:
        return self.method.build(self._context)

    def ask(self, n: int = 1) -> list[Design]:
        """Return `n` feasible, new designs, now pending; fewer if fewer are left."""
        n, history = _count("n", n, 1, MAX_BATCH), self.history
        self.check_size(len(history) + n)
        before = len(history.pending)
        self.diagnostics, self._forecast = Diagnostics(), np.full(n, np.nan)
        try:
            informed = (np.isfinite(history.y).sum(0) >= 2).all()
            got = self._reserve_random(min(n, self.initial - len(history)) if informed else n)
            if informed and got < n:
                method = self._method
                with single_threaded():
                    proposal = method.propose(history, n - got)
                history.reserve(self.space.values(proposal.levels), proposal.levels)
                self.diagnostics = proposal.diagnostics
                if proposal.forecast is not None:
                    self._forecast[got : got + len(proposal.levels)] = proposal.forecast
                if extra := self._reserve_random(n - got - len(proposal.levels)):
                    self.diagnostics.fallback = f"{extra} random in place of repeated designs"
        except BaseException:
            history.withdraw(history.pending[before:])
            raise
        if len(history.pending) == before:
            raise SpaceExhausted(
                f"no new design is left: {len(history)} are told or pending. "
                "Widen the bounds, or use smaller steps."
            )
        return self.space.decode(history.pending[before:])

    def _reserve_random(self, n: int) -> int:
        if n <= 0:
            return 0
        levels = self._random.propose(self.history, n).levels
        self.history.reserve(self.space.values(levels), levels)
        return len(levels)

    def check_size(self, designs: int) -> None:
        """Refuse to grow to more designs than the method can model."""
        if self.method.uses_surrogate and designs > MAX_OBSERVATIONS:
            raise InputError(
                f"{self.method.name} models at most {MAX_OBSERVATIONS:,} designs, and this study "
                f"would hold {designs:,}. Keep fewer, or use 'dqn-online' or 'random'."
            )

    def tell(self, designs: Iterable[Mapping[str, Any]] | Mapping[str, Any], values: Any) -> None:
        """Record an `Outcome` for each design, asked for or not, feasible or not.

        If any design or value cannot be read, nothing is recorded.
        """
        if isinstance(designs, Mapping):
            designs, values = [designs], [values]
        x = self.space.encode(designs)
        if not isinstance(values, Iterable) or isinstance(values, Mapping | str):
            raise InputError(f"give a list of values, one for each design; found {values!r:.80}")
        y = np.array([self.goals.row(value) for value in values]).reshape(-1, len(self.goals))
        if len(x) != len(y):
            raise InputError(f"{len(x)} designs but {len(y)} values. Give one value for each.")
        self.history.record(x, y)
        self.__dict__.pop("forecaster", None)

    def reserve(self, designs: Iterable[Mapping[str, Any]]) -> None:
        """Mark designs as pending that were not asked for here."""
        self.history.reserve(self.space.encode(designs))

    def withdraw(self, designs: Iterable[Mapping[str, Any]]) -> None:
        """Give up pending designs; they may be proposed again."""
        self.history.withdraw(self.space.encode(designs))

    @property
    def pending(self) -> list[Design]:
        """The designs that await their results."""
        return self.space.decode(self.history.pending)

    @property
    def results(self) -> list[Result]:
        """Every told design, in order."""
        return self._results(range(len(self.history.x)))

    @property
    def best(self) -> Result:
        """The best told design that meets the limits; if none does, the closest."""
        ranking = self.goals.ranking(self.history.y)
        if len(ranking) == 0:
            raise DistoptError("there is no best design yet: none has been measured successfully")
        return self._results(ranking[:1])[0]

    @property
    def front(self) -> list[Result]:
        """The told designs that meet the limits and that no other beats in every objective."""
        return self._results(self.goals.front(self.history.y))

    def _results(self, rows: Iterable[int]) -> list[Result]:
        y, rows = self.history.y, list(rows)
        values, met = self.goals.values(y), self.goals.shortfall(y) == 0
        return [
            Result(
                design,
                float(values[i]),
                dict(zip(self.goals.names, y[i].tolist(), strict=True)),
                bool(met[i]),
            )
            for i, design in zip(rows, self.space.decode(self.history.x[rows]), strict=True)
        ]

    @cached_property
    def forecaster(self) -> "Forecaster":
        """The model behind `predict`, fitted to what has been told."""
        from distopt.surrogate.forecast import Forecaster

        return Forecaster(self.history)

    def predict(self, designs: Iterable[Mapping[str, Any]]) -> "dict[str, Prediction]":
        """Return, for each goal, what measuring the designs is likely to give."""
        return self.forecaster.predict(self.space.features(self.space.encode(designs)))

    def rounds(
        self,
        evaluate: Callable[[list[Design]], Sequence[Outcome]],
        budget: int,
        batch: int = 1,
        target: float | None = None,
    ) -> Iterator[Round]:
        """Ask, evaluate and tell until `budget` designs are told, `target` is met or none is left.

        The same seed and results give the same designs, so an interrupted run resumes by running
        again with an `evaluate` that answers from its log.
        """
        budget, batch = _count("budget", budget, 1), _count("batch", batch, 1, MAX_BATCH)
        self.check_size(budget)
        history, index = self.history, 0
        while len(history.x) < budget and not self._has_reached(target):
            n = min(batch, budget - len(history.x))
            try:
                designs = self.ask(min(n, max(self.initial - len(history), 0) or n))
            except SpaceExhausted:
                return
            diagnostics, new = self.diagnostics, slice(-len(designs), None)
            with diagnostics.timing("evaluate_s"):
                outcomes = evaluate([dict(design) for design in designs])
            self.tell(designs, outcomes)
            errors = history.y[new, 0] - self._forecast[: len(designs)]
            if len(errors := errors[np.isfinite(errors)]):
                diagnostics.gp_error = float(np.hypot.reduce(errors) / len(errors) ** 0.5)
            yield Round(
                index, designs, history.x[new], self.goals.values(history.y)[new], diagnostics
            )
            index += 1

    def _has_reached(self, target: float | None) -> bool:
        if target is None:
            return False
        if len(self.goals.objectives) != 1 or not self.goals[self.goals.objectives[0]].direction:
            raise InputError("a target to stop at needs one objective with a direction")
        y, sign = self.history.y, self.goals[self.goals.objectives[0]].sign
        close = sign * (self.goals.values(y) - target) <= 1e-12 * abs(target)
        return bool((close & (self.goals.shortfall(y) == 0)).any())


def optimize(
    objective: Callable[[Design], Outcome],
    space: Space,
    budget: int = 200,
    method: MethodSpec = "auto",
    batch: int = 1,
    seed: int = 0,
    direction: Direction = "minimize",
    initial: int = 20,
    target: float | None = None,
    goals: Iterable[Goal] | None = None,
) -> Study:
    """Evaluate `objective` on up to `budget` designs and return the study.

    NaN marks a failed evaluation. An exception from the objective ends the run, and carries the
    study with every finished evaluation as its `study` attribute.
    """
    study = Study(space, method, direction, seed, initial, goals)

    def evaluate(designs: list[Design]) -> list[Outcome]:
        outcomes: list[Outcome] = []
        try:
            outcomes.extend(objective(dict(design)) for design in designs)
        except BaseException:
            study.tell(designs[: len(outcomes)], outcomes)
            raise
        return outcomes

    try:
        for _ in study.rounds(evaluate, budget, batch, target):
            pass
    except BaseException as error:
        vars(error)["study"] = study
        error.add_note(f"The {len(study.history.x)} evaluations so far are in this error's .study")
        raise
    return study


def _count(name: str, value: object, least: int, most: float = np.inf) -> int:
    if (
        not isinstance(value, Integral)
        or isinstance(value, bool)
        or not least <= int(value) <= most
    ):
        limit = f" to {most:,}" if most < np.inf else ""
        raise InputError(f"{name} must be a whole number from {least}{limit}; found {value!r}")
    return int(value)
