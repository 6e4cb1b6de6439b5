"""A study: asks a method for designs, and keeps the log of what became of them."""

import copy
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, wraps
from itertools import groupby
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar, get_args

import numpy as np

from distopt.arrays import Floats, Ints
from distopt.direction import Direction
from distopt.errors import DistoptError, InputError, SpaceExhausted, unknown
from distopt.experiments import Event, Experiment, Log
from distopt.goals import Goal, Goals
from distopt.history import Diagnostics, History
from distopt.loop import Round, Together, drive, with_results
from distopt.methods import Context, Method, MethodSpec, resolve
from distopt.methods.initial import SpaceFilling, default_size
from distopt.methods.random import RandomSearch
from distopt.randomness import Role
from distopt.space import Design, Space
from distopt.space.plain import is_design
from distopt.spec import InitialDesign, StudySpec
from distopt.standings import Standings
from distopt.study_file import FORMAT, SavedStudy
from distopt.team import InlineTeam, Team
from distopt.threads import single_threaded

if TYPE_CHECKING:
    from distopt.surrogate.forecast import Forecaster, Prediction

Outcome = float | Mapping[str, float | None] | None
"""One design's result: a number, or one for each goal. NaN or None: failed, or not measured."""

MAX_BATCH = 100_000

P = ParamSpec("P")
T = TypeVar("T")


@dataclass(frozen=True)
class Result:
    """A told design. `value` is its one objective, or else its figure of merit; NaN if failed."""

    design: Design
    value: float
    outcomes: dict[str, float]
    meets_limits: bool
    ids: tuple[int, ...]
    """The experiments behind it: several where it is the mean of replicates."""


def _locked(method: Callable[Concatenate["Study", P], T]) -> Callable[Concatenate["Study", P], T]:
    @wraps(method)
    def call(self: "Study", /, *args: P.args, **kwargs: P.kwargs) -> T:
        with self._lock:
            return method(self, *args, **kwargs)

    return call


class Study:
    """Proposes designs from `space` and learns from their results. Threads may share one.

    Initial designs, the same for every method, fill the study until it holds `initial`, told and
    pending ones included. `goals` replaces `direction` where there are several outcomes. A
    `cautious` study keeps its proposals within reach of what it has measured, and apart.
    """

    def __init__(
        self,
        space: Space,
        method: MethodSpec = "auto",
        direction: Direction = "minimize",
        seed: int = 0,
        initial: int | None = None,
        goals: Iterable[Goal] | None = None,
        team: Team | None = None,
        cautious: bool = False,
        initial_design: InitialDesign = "space-filling",
    ) -> None:
        if not isinstance(space, Space):
            raise InputError(
                f"space must be a Space, as in Space([Range(...)]); found {space!r:.80}"
            )
        if initial_design not in get_args(InitialDesign):
            raise unknown("initial_design", initial_design, get_args(InitialDesign))
        self.space, self.method, self.seed = space, resolve(method), whole_number("seed", seed, 0)
        self._given_initial = None if initial is None else whole_number("initial", initial, 0)
        self.initial = default_size(space) if initial is None else int(initial)
        self.initial_design = initial_design
        self.goals = Goals([Goal("value", direction)] if goals is None else goals)
        self._context = Context(space, self.goals, self.seed, team or InlineTeam(), bool(cautious))
        self._lock = threading.RLock()
        self._reset()

    def _reset(self) -> None:
        self.log, self.history = Log(), History(self.space, self.goals)
        self.diagnostics = Diagnostics()
        """How the last `ask` went."""
        self.last_forecast: Floats = np.empty(0)
        """What the model expected of the first goal at the designs of the last `ask`."""
        self._random = RandomSearch(self.space, self.seed, Role.INITIAL)
        self._behind = False
        """Whether the log has asks that this study's method has not made."""
        for name in ("_method", "_initial", "_standings", "_forecaster"):
            vars(self).pop(name, None)

    @classmethod
    def from_spec(
        cls, spec: StudySpec, space: Space | None = None, team: Team | None = None
    ) -> "Study":
        """Return the empty study that `spec` describes; on `space`, if that is already built."""
        return cls(
            space or Space(spec.variables, spec.constraints),
            spec.method,
            seed=spec.seed,
            initial=spec.initial,
            goals=spec.goals or None,
            team=team,
            cautious=spec.cautious,
            initial_design=spec.initial_design,
        )

    @property
    def spec(self) -> StudySpec:
        return StudySpec(
            variables=list(self.space.variables),
            constraints=list(self.space.constraints),
            goals=list(self.goals),
            method=self.method.given(),
            seed=self.seed,
            initial=self._given_initial,
            initial_design=self.initial_design,
            cautious=self._context.cautious,
        )

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.RLock())

    # Asking

    def ask(self, n: int = 1) -> list[Design]:
        """Return `n` feasible, new designs, now pending; fewer if fewer are left."""
        return [dict(each.design) for each in self.start(n)]

    @_locked
    def start(self, n: int = 1) -> list[Experiment]:
        """Like `ask`, but return the experiments, which have ids."""
        n = whole_number("n", n, 1, MAX_BATCH)
        if self._behind:
            self._replay()
        event = self._propose(n)
        self.log.append(event)
        if not event.experiments:
            raise SpaceExhausted(
                f"no new design is left: {len(self.history)} are told or pending. "
                "Widen the bounds, or use smaller steps."
            )
        return list(event.experiments)

    @cached_property
    def _method(self) -> Method:
        return self.method.build(self._context)

    @cached_property
    def _initial(self) -> Method:
        spread = self.initial_design == "space-filling"
        return SpaceFilling(self.space, self.seed) if spread else self._random

    def _propose(self, n: int) -> Event:
        """Choose up to `n` designs, and make them pending in the history."""
        history, ids = self.history, list(self.log.free_ids(n))
        self.diagnostics, self.last_forecast = Diagnostics(), np.full(n, np.nan)
        designs: list[Design] = []

        def take(levels: Ints) -> int:
            x = self.space.values(levels)
            history.reserve(x, levels, ids[len(designs) : len(designs) + len(x)])
            designs.extend(self.space.decode(x))
            return len(x)

        def take_from(source: Method, count: int) -> int:
            return take(source.propose(history, count).levels) if count > 0 else 0

        try:
            informed = (np.isfinite(history.y).sum(0) >= 2).all()
            got = take_from(self._initial, min(n, self.initial - len(history)) if informed else n)
            if informed and got < n:
                method = self._method  # Building it may load the libraries to be held.
                with single_threaded():
                    proposal = method.propose(history, n - got)
                take(proposal.levels)
                self.diagnostics = proposal.diagnostics
                if proposal.forecast is not None:
                    self.last_forecast[got : len(designs)] = proposal.forecast
                if extra := take_from(self._random, n - len(designs)):
                    self.diagnostics.fallback = f"{extra} random in place of repeated designs"
        except BaseException:
            history.withdraw(ids)
            raise
        return Event(tuple(map(Experiment, ids, designs)), asked=n)

    def _replay(self) -> None:
        """Make the logged asks again, which restores all that the method had learned.

        Where it now proposes something else, the logged designs stand, and so do all later ones.
        """
        kept, events, faithful = dict(vars(self)), self.log.events, True
        self._reset()
        try:
            for event in events:
                if faithful and event.asked:
                    again = self._propose(event.asked)
                    if faithful := again == event:
                        self.log.append(event)
                        continue
                    self.history.withdraw(each.id for each in again.experiments)
                self._apply(event)
        except BaseException:
            vars(self).update(kept)
            raise

    # Telling

    @_locked
    def tell(self, designs: Any, values: Any) -> None:
        """Record an `Outcome` for each design, asked for or not, feasible or not.

        If any design or value cannot be read, nothing is recorded.
        """
        if is_design(designs):
            designs, values = [designs], [values]
        x = self.space.encode(designs)
        fresh = self.log.free_ids(len(x))
        ids = [next(fresh) if id is None else id for id in self.history.answered_by(x)]
        experiments = list(map(Experiment, ids, self.space.decode(x)))
        self._apply(Event(tuple(with_results(experiments, self.goals, values))))

    @_locked
    def finish(self, experiments: Iterable[Experiment]) -> None:
        """Record experiments that have ended: those that `start` gave, or stored ones."""
        if event := tuple(experiments):
            self._apply(Event(event))

    @_locked
    def reserve(self, designs: Any) -> None:
        """Mark designs as pending that were not asked for here."""
        x = self.space.encode(designs)
        named = dict(zip(self.history.identify(x), self.space.decode(x), strict=True))
        new = [design for key, design in named.items() if self.history.pending_id(key) is None]
        self.finish(map(Experiment, list(self.log.free_ids(len(new))), new))

    @_locked
    def withdraw(self, designs: Any) -> None:
        """Give up pending designs; they may be proposed again."""
        ids = dict.fromkeys(
            map(self.history.pending_id, self.history.identify(self.space.encode(designs)))
        )
        known = self.log.experiments
        self.finish(replace(known[id], state="withdrawn") for id in ids if id is not None)

    def _apply(self, event: Event) -> None:
        """Add an event to the log, and bring the history up to it."""
        history, names = self.history, self.goals.names
        x, start = self.space.encode([each.design for each in event.experiments]), 0
        for each in event.experiments:
            if each.id in self.log.experiments and self.log.experiments[each.id].state != "pending":
                raise InputError(f"experiment {each.id} has already ended")
            if stray := each.outcomes.keys() - names:
                raise unknown("goal", min(stray), names)
        for state, group in groupby(event.experiments, lambda each: each.is_told or each.state):
            alike = list(group)
            ids, own = [each.id for each in alike], x[start : (start := start + len(alike))]
            if state == "pending":
                history.reserve(own, ids=ids)
            elif state == "withdrawn":
                history.withdraw(ids)
            else:
                y = [[each.outcomes.get(name, np.nan) for name in names] for each in alike]
                history.record(own, np.array(y), ids)
                vars(self).pop("_forecaster", None)
                vars(self).pop("_standings", None)
        self.log.append(event)

    # What is known

    @property
    @_locked
    def experiments(self) -> list[Experiment]:
        """Every experiment as it stands now, in the order begun."""
        return copy.deepcopy(list(self.log.experiments.values()))

    @property
    def spent(self) -> int:
        """How many results count against a budget."""
        return self.log.spent

    @property
    @_locked
    def pending(self) -> list[Design]:
        """The designs that await their results."""
        return [dict(self.log.experiments[id].design) for id in self.history.pending_ids]

    @property
    @_locked
    def results(self) -> list[Result]:
        """Every told design with its own measurement, in order."""
        return self._as_told(range(len(self.log.told)))

    @property
    @_locked
    def best(self) -> Result:
        """The best design that meets the limits, or else the closest; replicates are averaged."""
        if len(ranking := self._standings.ranking) == 0:
            raise DistoptError(
                "there is no best design yet: none that can be made has every objective measured"
            )
        return self._averaged(ranking[:1])[0]

    @property
    @_locked
    def front(self) -> list[Result]:
        """The designs that meet the limits and that no other beats in every objective."""
        return self._averaged(self._standings.front)

    @property
    @_locked
    def suspects(self) -> list[Result]:
        """The results that the others contradict. They do not steer the model."""
        if (np.isfinite(self.history.y).sum(0) < 2).any():
            return []
        return self._as_told(dict.fromkeys(each.row for each in self.forecaster.suspects()))

    @cached_property
    def _standings(self) -> Standings:
        designs = [each.design for each in self.log.told]
        return Standings.of(self.goals, self.space.variables, designs, self.history.y)

    def _as_told(self, rows: Iterable[int]) -> list[Result]:
        y = self.history.y
        values, met = self.goals.values(y), self.goals.shortfall(y) == 0
        return [self._result([row], y[row], values[row], met[row]) for row in rows]

    def _averaged(self, places: Ints) -> list[Result]:
        s = self._standings
        return [self._result(s.rows[k], s.y[k], s.values[k], s.meets_limits[k]) for k in places]

    def _result(self, rows: Sequence[int], y: Floats, value: float, met: bool) -> Result:
        told = [self.log.told[row] for row in rows]
        outcomes = dict(zip(self.goals.names, y.tolist(), strict=True))
        ids = tuple(each.id for each in told)
        return Result(dict(told[0].design), float(value), outcomes, bool(met), ids)

    @_locked
    def has_reached(self, target: float | None, since: int = 0) -> bool:
        """Say whether the best design meets the limits and `target`.

        With `since`, only if a result from that row on does so itself, which is quick to see.
        """
        if target is None:
            return False
        goals, y = self.goals, self.history.y[since:]
        sign = goals.directed().sign

        def reaches(value: Floats | float) -> Any:
            return sign * (value - target) <= 1e-12 * abs(target)

        if not (reaches(goals.values(y)) & (goals.shortfall(y) == 0)).any():
            return False
        leaders = self._averaged(self._standings.ranking[:1])
        return any(each.meets_limits and reaches(each.value) for each in leaders)

    @property
    @_locked
    def forecaster(self) -> "Forecaster":
        """The model behind `predict`, fitted to what has been told."""
        return self._forecaster

    @cached_property
    def _forecaster(self) -> "Forecaster":
        from distopt.surrogate.forecast import Forecaster

        return Forecaster(self.history)

    @_locked
    def predict(self, designs: Any) -> "dict[str, Prediction]":
        """Return, for each goal, what measuring the designs is likely to give."""
        return self.forecaster.predict(self.space.features(self.space.encode(designs)))

    # Running and saving

    def round_size(self, batch: int) -> int:
        """Return how many designs the next round has: `batch`, cut at a given `initial`."""
        return min(batch, max((self._given_initial or 0) - len(self.history), 0) or batch)

    def rounds(
        self,
        evaluate: Callable[[list[Design]], Sequence[Outcome]],
        budget: int,
        batch: int = 1,
        target: float | None = None,
    ) -> Iterator[Round]:
        """Ask, evaluate and tell until `budget` is spent, `target` is met or no design is left."""
        budget, batch = (
            whole_number("budget", budget, 1),
            whole_number("batch", batch, 1, MAX_BATCH),
        )
        return drive(self, Together(evaluate, self.goals), budget, batch, target=target)

    @_locked
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the study as JSON, whole or not at all."""
        saved = SavedStudy.model_construct(
            format=FORMAT, study=self.spec, candidates=self.space.candidates, log=self.log.events
        )
        saved.write(Path(path))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Study":
        """Return a saved study, which goes on exactly as it would have.

        Its first `ask` makes the earlier ones again, and takes as long as they did.
        """
        saved = SavedStudy.read(Path(path))
        spec = saved.study
        try:
            study = cls.from_spec(spec, Space(spec.variables, spec.constraints, saved.candidates))
            for event in saved.log:
                study._apply(event)
        except InputError as error:
            raise InputError(f"{os.fspath(path)}: {error}") from None
        study._behind = True
        return study


def whole_number(name: str, value: object, least: int, most: float = np.inf) -> int:
    """Check an argument that counts something."""
    if (
        not isinstance(value, Integral)
        or isinstance(value, bool)
        or not least <= int(value) <= most
    ):
        limit = f" to {most:,}" if most < np.inf else ""
        raise InputError(f"{name} must be a whole number from {least}{limit}; found {value!r}")
    return int(value)
