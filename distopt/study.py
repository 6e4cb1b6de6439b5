"""A study: asks a method for designs, and keeps the log of what became of them."""

import copy
import os
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, wraps
from itertools import count, groupby
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar, get_args

import numpy as np

from distopt.advice import Adviser, Explanation, Outlook
from distopt.arrays import Floats
from distopt.direction import Direction
from distopt.errors import InputError, SpaceExhausted, unknown
from distopt.experiments import Event, Experiment, Log, outcome_arrays
from distopt.fidelities import KEY, Fidelities
from distopt.findings import Findings, Result
from distopt.goals import Goal, Goals
from distopt.history import Diagnostics, History
from distopt.loop import Round, Together, drive, with_results
from distopt.measurements import Measurement
from distopt.methods import Context, MethodSpec, resolve
from distopt.methods.initial import default_size
from distopt.planner import Planner
from distopt.space import Design, Space
from distopt.space.foreign import widened, with_contexts
from distopt.space.plain import as_mapping, is_design, is_number, plain_value, rows_of
from distopt.spec import InitialDesign, StudySpec
from distopt.study_file import FORMAT, SavedStudy, read_json, write_json
from distopt.team import InlineTeam, Team

if TYPE_CHECKING:
    import pandas as pd

    from distopt.surrogate.forecast import Forecaster, Prediction, Usefulness

Value = float | str | Measurement | None
Outcome = Value | Mapping[str, Value]
"""One design's result: a value, or one for each goal. NaN or None: failed, or not measured."""

MAX_BATCH = 100_000

P = ParamSpec("P")
T = TypeVar("T")


def _locked(method: Callable[Concatenate["Study", P], T]) -> Callable[Concatenate["Study", P], T]:
    @wraps(method)
    def call(self: "Study", /, *args: P.args, **kwargs: P.kwargs) -> T:
        with self._lock:
            return method(self, *args, **kwargs)

    return call


class Study:
    """Proposes designs from `space` and learns from their results. Threads may share one.

    Args:
        space: The designs that may be tried.
        method: A method's name, or a dictionary of its `name` and settings.
        direction: `"minimize"` or `"maximize"`, for a study of one outcome.
        seed: The same seed and the same calls give the same designs.
        initial: How many designs, told and pending ones included, come before the method's own.
            None scales that to the space.
        goals: In place of `direction`, where there are several outcomes, limits or a target.
        team: Where the method's parts run; by default, in this process.
        cautious: Keep the proposals within reach of what has been measured, and apart.
        initial_design: `"space-filling"` or `"random"`.
        fidelities: The cost of each way to measure a design. The dearest is the real one.

    Example:
        >>> from distopt import Range, Space
        >>> study = Study(Space([Range("x", 0, 10, step=1)]), direction="maximize")
        >>> for _ in range(3):
        ...     designs = study.ask(3)
        ...     study.tell(designs, [-((each["x"] - 7) ** 2) for each in designs])
        >>> study.best.design
        {'x': 7}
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
        fidelities: Mapping[str, float] | None = None,
    ) -> None:
        if not isinstance(space, Space):
            raise InputError(
                f"space must be a Space, as in Space([Range(...)]); found {space!r:.80}"
            )
        if initial_design not in get_args(InitialDesign):
            raise unknown("initial_design", initial_design, get_args(InitialDesign))
        self.space, self.method, self.seed = space, resolve(method), whole_number("seed", seed, 0)
        self._given_initial = None if initial is None else whole_number("initial", initial, 0)
        self.initial_design = initial_design
        self.goals = Goals([Goal("value", direction)] if goals is None else goals)
        self.fidelities = Fidelities(fidelities, space.names)
        self._context = Context(
            space,
            self.goals,
            self.seed,
            team or InlineTeam(),
            bool(cautious),
            self.fidelities.costs,
        )
        self._lock = threading.RLock()
        self._reset()

    def _reset(self) -> None:
        given = self._given_initial
        self.initial = default_size(self.space) if given is None else given
        self.log, self.history = Log(), History(self.space, self.goals)
        self.history.sources = {k: History(self.space, self.goals) for k in self.fidelities.cheap}
        self.diagnostics = Diagnostics()
        """How the last `ask` went."""
        self.last_forecast: Floats = np.empty(0)
        """What the model expected of the first goal at the designs of the last `ask`."""
        self._planner = Planner(
            self.method, self._context, self._given_initial, self.initial_design
        )
        self._real: list[Experiment] = []
        """The experiments in the history's rows."""
        self._paid: Counter[str | None] = Counter()
        """How many results at each fidelity count against a budget."""
        self._last_context: Design = {}
        self._behind = False
        """Whether the log has asks that this study's method has not made."""
        vars(self).pop("_findings", None)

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
            fidelities=spec.fidelities,
        )

    @property
    def spec(self) -> StudySpec:
        return StudySpec(
            variables=list(self.space.variables),
            constraints=list(self.space.constraints),
            goals=list(self.goals),
            fidelities=self.fidelities.costs,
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

    def ask(self, n: int = 1, fixed: Mapping[str, Any] | None = None) -> list[Design]:
        """Propose designs, which are pending until they are told.

        Args:
            n: How many. Fewer come back only if fewer are left.
            fixed: Values that all of them must have: of any variable, or `"fidelity"`. A context
                that is not given here keeps its last recorded value.

        Returns:
            Feasible, new designs, each as `{name: value}`.

        Raises:
            SpaceExhausted: No new design is left.
        """
        return [dict(each.design) for each in self.start(n, fixed)]

    @_locked
    def start(
        self,
        n: int = 1,
        fixed: Mapping[str, Any] | None = None,
        allowance: float | None = None,
        expected: Mapping[str, Any] | None = None,
    ) -> list[Experiment]:
        """Like `ask`, but return the experiments, which have ids.

        With fidelities, they cost at most `allowance` in all. `expected` are values of contexts
        that stand in for the last recorded ones.
        """
        n = whole_number("n", n, 1, MAX_BATCH)
        held, contexts = _values("fixed", fixed), _values("expected", expected)
        for name in contexts.keys() - self.space.context:
            raise unknown("context", name, self.space.context)
        if self._behind:
            self._replay()
        allowance = allowance if self.fidelities.costs else None
        event = self._propose(Event((), n, held, allowance, contexts))
        self._append(event)
        if not event.experiments:
            remedy = "Fix fewer values" if held else "Widen the bounds, or use smaller steps"
            raise SpaceExhausted(
                f"no new design is left: {len(self.history)} are told or pending. {remedy}."
            )
        return list(event.experiments)

    def _usual_context(self) -> Design:
        """Return each context's last recorded value; before any, its middle or first level."""
        if len(self._last_context) == len(names := self.space.context):
            return self._last_context
        columns = [column for column in self.space.coding.columns if column.name in names]
        middles = {
            c.name: c.decode(c.invert(np.full((1, c.width), 0.5))[0].item()) for c in columns
        }
        return middles | self._last_context

    def _propose(self, request: Event) -> Event:
        """Choose the designs that an event asks for, and make them pending in the history."""
        given = request.fixed.keys() | self.space.fixed.keys()
        expected = self._usual_context() | request.expected
        assumed = {name: value for name, value in expected.items() if name not in given}
        ids = list(self.log.free_ids(request.asked))
        chosen = self._planner.choose(self.history, ids, request, assumed)
        self.diagnostics, self.last_forecast = chosen.diagnostics, np.array(chosen.forecast)
        return replace(request, experiments=tuple(map(Experiment, chosen.ids, chosen.designs)))

    def _replay(self) -> None:
        """Make the logged asks again, which restores all that the method had learned.

        Where it now proposes something else, the logged designs stand, and so do all later ones.
        """
        kept, events, faithful = dict(vars(self)), self.log.events, True
        self._reset()
        try:
            for event in events:
                if faithful and event.asked:
                    again = self._propose(event)
                    if faithful := again == event:
                        self._append(event)
                        continue
                    self.history.withdraw(each.id for each in again.experiments)
                self._apply(event)
        except BaseException:
            vars(self).update(kept)
            raise

    # Telling

    @_locked
    def tell(self, designs: Any, values: Any, sd: Any = None, source: str | None = None) -> None:
        """Record results, asked for or not, feasible or not. An error records none of them.

        Args:
            designs: Dictionaries or a data frame, or one design alone.
            values: For each, a number or `{goal: number}`. NaN or None marks a failure. In place
                of a number may stand a `Measurement`, or a text such as `"450 ± 12"` or `"<0.1"`.
            sd: Known errors of measurement, laid out like `values`; or one for all.
            source: Where the results come from, if they only inform the model. They may be on any
                scale, and never count as best, known or spent. Their designs may leave out a
                context. A level that only they have is added to the study's space as `retired`.
        """
        if is_design(designs):
            designs, values, sd = [designs], [values], None if sd is None else [sd]
        if source is None:
            experiments = self._identified(designs, History.answered_by)
            self._apply(Event(tuple(with_results(experiments, self.goals, values, sd))))
            return
        source, ids = self._source_name(source), count(self.log.lowest_id - 1, -1)
        rows = with_contexts(self.space, rows_of(designs))
        space = widened(self.space, rows)
        experiments = [Experiment(next(ids), each, source=source) for each in space.plain(rows)]
        event = Event(tuple(with_results(experiments, self.goals, values, sd)))
        if space is not self.space:
            self._move_to(space)
        self._apply(event)

    def _move_to(self, space: Space) -> None:
        """Go on in a space with more levels, as a study that was saved and loaded in it would."""
        events, self.space = self.log.events, space
        self._context = replace(self._context, space=space)
        self._reset()
        for event in events:
            self._apply(event)
        self._behind = True

    @_locked
    def finish(self, experiments: Iterable[Experiment]) -> None:
        """Record experiments that have ended: those that `start` gave, or stored ones."""
        if event := tuple(experiments):
            self._apply(Event(event))

    @_locked
    def reserve(self, designs: Any) -> None:
        """Mark designs as pending that were not asked for here."""
        found = self._identified(designs, _pending_ids)
        new = {
            tuple(e.design.values()): e.design for e in found if e.id not in self.log.experiments
        }
        self.finish(map(Experiment, list(self.log.free_ids(len(new))), new.values()))

    @_locked
    def withdraw(self, designs: Any) -> None:
        """Give up pending designs; they may be proposed again."""
        ids = dict.fromkeys(each.id for each in self._identified(designs, _pending_ids))
        known = self.log.experiments
        self.finish(replace(known[id], state="withdrawn") for id in ids if id in known)

    def encode(self, designs: Any) -> Floats:
        """Return the `x` of each design, whatever its fidelity."""
        if self.fidelities.costs:
            designs = [{k: v for k, v in row.items() if k != KEY} for row in rows_of(designs)]
        return self.space.encode(designs)

    def _identified(
        self, designs: Any, find: Callable[[History, Floats], list[Any]]
    ) -> list[Experiment]:
        """Give each design the id of the pending experiment that `find` names, or a new one."""
        rows = rows_of(designs)
        x = self.encode(rows)
        plain, parts = self.space.decode(x), {"": list(range(len(x)))}
        if self.fidelities.costs:
            parts = {}
            for number, (design, row) in enumerate(zip(plain, rows, strict=True)):
                design[KEY] = self.fidelities.check(plain_value(row.get(KEY)))
                parts.setdefault(design[KEY], []).append(number)
        ids: dict[int, Any] = {}
        for name, own in parts.items():
            ids.update(zip(own, find(self.history.part(name), x[own]), strict=True))
        fresh = self.log.free_ids(len(x))
        return [Experiment(ids[i] or next(fresh), design) for i, design in enumerate(plain)]

    def _apply(self, event: Event) -> None:
        """Add an event to the log, and bring the history up to it."""
        x, start = self.encode([each.design for each in event.experiments]), 0
        places = [(self._part_of(e), e.is_told or e.state) for e in event.experiments]
        for (name, state), group in groupby(places):
            rows = slice(start, start := start + len(list(group)))
            alike = event.experiments[rows]
            if alike[0].source and name not in self.history.sources:
                self.history.sources[name] = History(self.space, self.goals)
            history, ids = self.history.part(name), [each.id for each in alike]
            if state == "pending":
                history.reserve(x[rows], ids=ids)
            elif state == "withdrawn":
                history.withdraw(ids)
            else:
                y, sd, censored = outcome_arrays(alike, self.goals)
                history.record(x[rows], y, ids, sd, censored)
                self._real += alike if history is self.history else ()
                self._paid.update(self.fidelities.of(e) for e in alike if e.id > 0 and not e.source)
                vars(self).pop("_findings", None)
        self._append(event)

    def _part_of(self, experiment: Experiment) -> str:
        """Check an experiment, and return the name of its source or fidelity, if it has one."""
        known, source = self.log.experiments.get(experiment.id), experiment.source
        if known and known.state != "pending":
            raise InputError(f"experiment {experiment.id} has already ended")
        if stray := experiment.outcomes.keys() - self.goals.names:
            raise unknown("goal", min(stray), self.goals.names)
        return self.fidelities.of(experiment) or "" if source is None else self._source_name(source)

    def _source_name(self, source: Any) -> str:
        if not isinstance(source, str) or not source or source in self.fidelities.costs:
            raise InputError(f"a source needs a name, and not a fidelity's; found {source!r:.80}")
        return str(source)

    def _append(self, event: Event) -> None:
        self.log.append(event)
        for name in self.space.context:
            for each in event.experiments:
                stands = each.source is None and each.state != "withdrawn"
                if stands and each.design.get(name) is not None:
                    self._last_context[name] = each.design[name]

    # What is known

    @property
    @_locked
    def experiments(self) -> list[Experiment]:
        """Every experiment as it stands now, in the order begun."""
        return copy.deepcopy(list(self.log.experiments.values()))

    @property
    @_locked
    def spent(self) -> float:
        """How many results count against a budget or, with fidelities, what they cost."""
        return self.fidelities.total(self._paid)

    @property
    @_locked
    def pending(self) -> list[Design]:
        """The designs that await their results."""
        parts = (self.history, *self.history.sources.values())
        ids = sorted(id for part in parts for id in part.pending_ids)
        return [dict(self.log.experiments[id].design) for id in ids]

    @cached_property
    def _findings(self) -> Findings:
        return Findings(self.history, self._real, self.seed)

    @property
    @_locked
    def results(self) -> list[Result]:
        """Every told design with its own measurement, in order; none from a source."""
        return self._findings.as_told(self.log.told)

    @property
    @_locked
    def best(self) -> Result:
        """The best design that meets the limits, or else the closest; replicates are averaged."""
        return self._findings.best()

    @property
    @_locked
    def front(self) -> list[Result]:
        """The designs that meet the limits and that no other beats in every objective."""
        return self._findings.front()

    @property
    @_locked
    def suspects(self) -> list[Result]:
        """The results that the others contradict. They do not steer the model."""
        return self._findings.suspects()

    @_locked
    def has_reached(self, target: float | None, since: int = 0) -> bool:
        """Say whether the best design meets the limits and `target`.

        With `since`, only if a result from that row on does so itself, which is quick to see.
        """
        return target is not None and self._findings.has_reached(target, since)

    @property
    @_locked
    def forecaster(self) -> "Forecaster":
        """The model behind `predict`, fitted to what has been told."""
        return self._findings.forecaster

    @_locked
    def predict(self, designs: Any) -> "dict[str, Prediction]":
        """Return, for each goal, what measuring the designs (at the real fidelity) may give.

        Example:
            >>> from distopt import Range, Space
            >>> study = Study(Space([Range("x", 0, 10)]))
            >>> study.tell([{"x": x} for x in range(0, 11, 2)], range(0, 11, 2))
            >>> low, high = study.predict({"x": 5})["value"].interval(0.9)
            >>> bool(low[0] < 5 < high[0])
            True
        """
        return self.forecaster.predict(self.space.features(self.encode(designs)))

    @property
    @_locked
    def adviser(self) -> Adviser:
        """The judge behind `explain` and `outlook`."""
        return self._findings.adviser

    @_locked
    def explain(self, designs: Any) -> list[Explanation]:
        """Return each design's chance of beating the best, and its purpose."""
        return self.adviser.explain(self.encode(designs))

    @property
    @_locked
    def outlook(self) -> Outlook | None:
        """How much is left to gain; None while the results are too few to say."""
        return self.adviser.outlook()

    @property
    @_locked
    def usefulness(self) -> "list[Usefulness]":
        """What each source and each cheaper fidelity has proved worth, for each goal."""
        return self.forecaster.usefulness()

    def to_dataframe(self) -> "pd.DataFrame":
        """Return a row for each experiment, indexed by its id.

        The columns are the variables, the goals and `state`; and, where any experiment has them,
        `fidelity`, `GOAL sd`, `GOAL censored`, `source`, `error` and the extra outputs.
        """
        from distopt.dataframe import experiments_frame

        with self._lock:
            return experiments_frame(self.log.experiments.values(), self.space.names, self.goals)

    # Running and saving

    def round_size(self, batch: int) -> int:
        """Return how many designs the next round has: `batch`, cut at a given `initial`."""
        begun = len(self.history) + sum(len(self.history.part(k)) for k in self.fidelities.cheap)
        return min(batch, max((self._given_initial or 0) - begun, 0) or batch)

    def rounds(
        self,
        evaluate: Callable[[list[Design]], Sequence[Outcome]],
        budget: float,
        batch: int = 1,
        target: float | None = None,
        fixed: Design | None = None,
    ) -> Iterator[Round]:
        """Ask, evaluate and tell until `budget` is spent, `target` is met or no design is left.

        Args:
            evaluate: Takes a round's designs, and returns their results in order.
            budget: How many evaluations or, with fidelities, how much cost.
            batch: How many designs a round has.
            target: Stop once the best design is this good.
            fixed: Values that every design must have.

        Returns:
            An iterator that runs one round at each step, and yields its `designs` and `values`.
        """
        budget, batch = self.checked_budget(budget), whole_number("batch", batch, 1, MAX_BATCH)
        evaluator = Together(evaluate, self.goals)
        return drive(self, evaluator, budget, batch, target=target, fixed=fixed)

    def checked_budget(self, budget: float) -> float:
        """Check a budget: a number of evaluations or, with fidelities, a cost."""
        if self.fidelities.real is None:
            return whole_number("budget", budget, 1)
        if not is_number(budget) or budget < self.fidelities.cost(self.fidelities.real):
            raise InputError(
                f"budget must cover the cost of one {self.fidelities.real!r}; found {budget!r}"
            )
        return float(budget)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the study as JSON, whole or not at all."""
        with self._lock:
            write_json(Path(path), self.to_dict())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Study":
        """Return a saved study, which goes on exactly as it would have.

        Its first `ask` makes the earlier ones again, and takes as long as they did.
        """
        return cls.from_dict(read_json(Path(path)), os.fspath(path))

    @_locked
    def to_dict(self) -> dict[str, Any]:
        """Return what `save` writes."""
        saved = SavedStudy.model_construct(
            format=FORMAT,
            study=self.spec,
            candidates=self.space.candidates,
            fixed=dict(self.space.fixed),
            log=self.log.events,
        )
        return saved.to_dict()

    @classmethod
    def from_dict(cls, content: Mapping[str, Any], where: str = "the saved study") -> "Study":
        """Return the study that `to_dict` described. Errors call it `where`."""
        saved = SavedStudy.from_dict(content, where)
        spec = saved.study
        try:
            space = Space(spec.variables, spec.constraints, saved.candidates).restrict(saved.fixed)
            study = cls.from_spec(spec, space)
            for event in saved.log:
                study._apply(event)
        except InputError as error:
            raise InputError(f"{where}: {error}") from None
        study._behind = True
        return study


def _values(what: str, given: Any) -> Design:
    if (named := {} if given is None else as_mapping(given)) is None:
        raise InputError(f"give {what} as {{name: value}}; found {given!r:.80}")
    return {plain_value(name): plain_value(value) for name, value in named.items()}


def _pending_ids(history: History, x: Floats) -> list[Any]:
    return [history.pending_id(key) for key in history.identify(x)]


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
