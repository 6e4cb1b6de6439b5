"""What a study wants from its measured outcomes."""

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np
from pydantic import AliasChoices, Field

from distopt.arrays import Bools, Floats, Ints
from distopt.direction import Direction, sign
from distopt.errors import InputError, unknown
from distopt.measurements import Measurement
from distopt.space.plain import as_mapping, is_number, plain_list, plain_value, rows_of
from distopt.space.variables import Declared

MAX_PARETO_GOALS = 4
_ROUNDING = 1e-12
"""A mean of replicates that equals a limit may miss it by this share."""


@dataclass(frozen=True)
class Goal(Declared):
    """An outcome to push in a `direction`, bring to a `target`, or keep within limits.

    Goals with a direction or target are objectives. Several objectives that all have a `weight`
    are summed into a figure of merit, each divided by its `scale` (by default the standard
    deviation of its measurements). Several without weights ask for the Pareto front.

    Args:
        name: The outcome's key in a result, or its column in a table.
        direction: `"minimize"` or `"maximize"`.
        target: A value to come close to, in place of a direction.
        at_least: The least value that is acceptable.
        at_most: The greatest value that is acceptable.
        weight: Its share in a figure of merit.
        scale: What it is divided by there.
        sd: The known standard deviation of every measurement but a source's, or the key or column
            that holds each.

    Example:
        >>> goals = [Goal("strength", "maximize", sd=12), Goal("density", at_most=8)]
        >>> [goal.is_objective for goal in goals]
        [True, False]
    """

    # A campaign file may call it by the table's word.
    name: Annotated[str, Field(validation_alias=AliasChoices("name", "column"))]
    direction: Direction | None = None
    target: float | None = None
    at_least: float | None = None
    at_most: float | None = None
    weight: float | None = None
    scale: float | None = None
    sd: float | str | None = None

    def __post_init__(self) -> None:
        what = f"goal {self.name!r}"
        if self.direction not in (None, "minimize", "maximize"):
            raise unknown("direction", self.direction, ("minimize", "maximize"))
        for key in ("target", "at_least", "at_most", "weight", "scale"):
            object.__setattr__(self, key, value := plain_value(getattr(self, key)))
            if value is not None and not is_number(value):
                raise InputError(f"{what}: {key} must be a finite number; found {value!r}")
            if key in ("weight", "scale") and value is not None and value <= 0:
                raise InputError(f"{what}: {key} must be above 0; the direction gives the sign")
        object.__setattr__(self, "sd", sd := plain_value(self.sd))
        if not (
            sd is None or (isinstance(sd, str) and sd != self.name) or (is_number(sd) and sd >= 0)
        ):
            raise InputError(
                f"{what}: sd must be a number from 0, or name where the errors are; found {sd!r}"
            )
        if self.direction and self.target is not None:
            raise InputError(f"{what} has both a direction and a target. Keep one.")
        if not (self.is_objective or self.is_limited):
            raise InputError(
                f"{what} asks for nothing. Give a direction, target, at_least or at_most."
            )
        if self.weight and not self.is_objective:
            raise InputError(f"{what} has a weight but no direction or target. Add one.")
        if self.limits[0] >= self.limits[1]:
            raise InputError(f"{what}: at_least must be below at_most. For one value, use target.")

    @property
    def is_objective(self) -> bool:
        return self.direction is not None or self.target is not None

    @property
    def is_limited(self) -> bool:
        return self.at_least is not None or self.at_most is not None

    @property
    def limits(self) -> tuple[float, float]:
        return (
            -np.inf if self.at_least is None else self.at_least,
            np.inf if self.at_most is None else self.at_most,
        )

    @property
    def sign(self) -> float:
        """The factor that makes smaller better."""
        return sign(self.direction)

    def is_flattered(self, censored: Ints) -> Bools:
        """Tell the bounds that may hide a worse value, as "<5" does where more is better."""
        if self.target is not None:
            return np.asarray(censored != 0)
        return np.asarray((self.sign * censored > 0) & self.is_objective)

    def may_miss_limits(self, censored: Ints) -> Bools:
        """Tell the bounds that cannot show a limit to be met, as ">5" cannot for at most 8."""
        below, above = self.at_least is not None, self.at_most is not None
        return np.asarray(((censored < 0) & below) | ((censored > 0) & above))

    def loss(self, outcome: Floats) -> Floats:
        return self.sign * outcome if self.target is None else np.abs(outcome - self.target)


class Goals(tuple[Goal, ...]):
    """The goals of one study. `y` below is (designs, goals), NaN where not measured."""

    def __new__(cls, goals: Iterable[Goal]) -> "Goals":
        self = super().__new__(cls, goals)
        if not self or not all(isinstance(goal, Goal) for goal in self):
            raise InputError("give goals as a list of one or more Goal")
        if twice := [name for name in self.names if self.names.count(name) > 1]:
            raise InputError(f"{twice[0]!r} has two goals. One can hold a direction and limits.")
        if len({self[j].weight is None for j in self.objectives}) > 1:
            raise InputError(
                "only some objectives have a weight. Weigh all of them for a figure of merit, "
                "or none for the Pareto front."
            )
        if self.pareto and len(self.objectives) > MAX_PARETO_GOALS:
            raise InputError(
                f"a Pareto front takes at most {MAX_PARETO_GOALS} objectives. "
                "Give them weights, or turn some into limits."
            )
        return self

    @property
    def names(self) -> list[str]:
        return [goal.name for goal in self]

    @property
    def objectives(self) -> list[int]:
        return [j for j, goal in enumerate(self) if goal.is_objective]

    @property
    def leading(self) -> Goal:
        return leading_goal(self)

    @property
    def pareto(self) -> bool:
        return len(self.objectives) > 1 and self[self.objectives[0]].weight is None

    def directed(self) -> Goal:
        """Return the one objective, which a value to stop at needs."""
        if len(self.objectives) != 1 or not self[self.objectives[0]].direction:
            raise InputError("a target to stop at needs one objective with a direction")
        return self[self.objectives[0]]

    def on_any_scale(self) -> "Goals":
        """Return the goals for a source's results, to which no `sd` that is a number applies."""
        if not any(is_number(goal.sd) for goal in self):
            return self
        return Goals(replace(goal, sd=None) if is_number(goal.sd) else goal for goal in self)

    def listed(self, results: Any) -> list[Any]:
        """Split a list, array, column or data frame of results into one for each design."""
        if hasattr(results, "columns"):
            rows = rows_of(results)
            results = [[*row.values()] if len(row) == len(self) == 1 else row for row in rows]
        if isinstance(results, Mapping) or (listed := plain_list(results)) is None:
            raise InputError(f"give a list of values, one for each design; found {results!r:.80}")
        # One "<0.1" in a column makes pandas and NumPy hold all of its numbers as text.
        return list(map(_numbers_read, listed)) if any(map(_has_notation, listed)) else listed

    @property
    def error_names(self) -> list[str]:
        """The keys of a result that hold its errors."""
        return [goal.sd for goal in self if isinstance(goal.sd, str)]

    def read(self, result: Any, errors: Any = None) -> dict[str, Measurement]:
        """Return the goals that one result measured, each with its error if that is known.

        A result, and likewise its `errors`, is a number, `{goal name: number}` or a number for each
        goal in order. What is not finite, or left out, was not measured.
        """
        given, sds = self._by_name(result, "a result"), self._by_name(errors, "an sd")
        found = {}
        for goal in self:
            if not math.isfinite((measured := measurement(given.get(goal.name))).value):
                continue
            usual = given.get(goal.sd) if isinstance(goal.sd, str) else goal.sd
            if stated := [e for e in (sds.get(goal.name), measured.sd, usual) if e is not None]:
                known = [sd for each in stated if not math.isnan(sd := _number(each))]
                measured = replace(measured, sd=next(iter(known), None))
            found[goal.name] = measured
        return found

    def _by_name(self, given: Any, what: str) -> Mapping[str, Any]:
        if given is None:
            return {}
        if type(given) is not float:
            if (named := as_mapping(given)) is not None:
                if extra := named.keys() - self.names - set(self.error_names):
                    raise unknown("goal", min(extra, key=str), self.names)
                return named
            if (values := plain_list(given)) is not None and len(values) == len(self):
                return dict(zip(self.names, values, strict=True))
        if len(self) > 1 and math.isfinite(measurement(given).value):
            raise InputError(f"with several goals, {what} is {{goal: value}} for {self.names}")
        return {self[0].name: given}

    def losses(self, y: Floats) -> Floats:
        """Return each objective with smaller better: (designs, objectives)."""
        return np.column_stack([y[:, :0], *(self[j].loss(y[:, j]) for j in self.objectives)])

    def factors(self, y: Floats) -> Floats:
        """Return what each objective's loss is multiplied by in the figure of merit."""
        if len(self.objectives) == 1:
            return np.ones(1)
        goals = [(self[j], y[:, j]) for j in self.objectives]
        return np.array([(g.weight or 1) / (g.scale or _spread(values)) for g, values in goals])

    def shortfall(self, y: Floats) -> Floats:
        """Return how far each design is from all limits, in standard deviations; 0 meets them."""
        total = np.zeros(len(y))
        for goal, values in zip(self, y.T, strict=True):
            if goal.is_limited:
                gap = np.abs(values - np.clip(values, *goal.limits))
                gap[gap <= _ROUNDING * np.abs(values)] = 0
                total += np.nan_to_num(gap / _spread(values), nan=np.inf)
        return total

    def meet_limits(self, y: Floats, censored: Ints) -> Bools:
        """Tell which designs are known to lie within all limits."""
        unsure = [goal.may_miss_limits(own) for goal, own in zip(self, censored.T, strict=True)]
        return np.asarray((self.shortfall(y) == 0) & ~np.any(unsure, axis=0))

    def values(self, y: Floats, among: Floats | None = None) -> Floats:
        """Return what stands for each design: its one objective, or else the figure of merit.

        That is scaled by the results `among`, by default `y` itself.
        """
        if len(self) == 1 or len(self.objectives) == 1:
            return y[:, self.index(self.leading)]
        return -self.losses(y) @ self.factors(y if among is None else among)

    def ranking(self, y: Floats) -> Ints:
        """Order the designs that have every objective: by shortfall, then by figure of merit."""
        loss = self.losses(y) @ self.factors(y)
        order = np.lexsort((loss, self.shortfall(y)))
        return order[~np.isnan(loss[order]) & ~np.isnan(y[order]).all(1)]

    def leaders(self, y: Floats, count: int) -> Ints:
        """Return about `count` good rows: for a front, the best in several weightings."""
        if not self.pareto:
            return self.ranking(y)[:count]
        losses, shortfall = self.losses(y) * self.factors(y), self.shortfall(y)
        k = losses.shape[1]
        weightings = [np.ones(k), *(np.eye(k) * pull + 1 for pull in (2, 20))]
        scores = np.nan_to_num(losses @ np.vstack(weightings).T, nan=np.inf)
        share = count // scores.shape[1]
        return np.unique([np.lexsort((each, shortfall))[:share] for each in scores.T])


def leading_goal(goals: Sequence[Goal]) -> Goal:
    """Return the first objective or, where there are only limits, the first goal."""
    return next((goal for goal in goals if goal.is_objective), goals[0])


def _spread(values: Floats) -> float:
    measured = values[~np.isnan(values)]
    size = float(np.abs(measured).max(initial=0))  # The square of 1e300, for "very bad", overflows.
    return float((measured / size).std()) * size or 1.0 if size else 1.0


def measurement(value: Any) -> Measurement:
    """Read a number, None, a `Measurement`, or a text such as `"450 ± 12"` or `"<0.1"`."""
    if isinstance(value, Measurement):
        return replace(value, value=_number(value.value))
    if isinstance(value, str) and (parsed := Measurement.parse(value)):
        return parsed
    return Measurement(_number(value))


def _has_notation(result: Any) -> bool:
    """Say whether a result holds a text such as `"<0.1"`."""
    if isinstance(result, dict | list):
        return any(map(_has_notation, result.values() if isinstance(result, dict) else result))
    return isinstance(result, str) and Measurement.parse(result) is not None


def _numbers_read(result: Any) -> Any:
    """Return a result with a number for each text that is one."""
    if isinstance(result, dict):
        return {name: _numbers_read(each) for name, each in result.items()}
    if isinstance(result, list):
        return list(map(_numbers_read, result))
    with suppress(ValueError):
        return float(result) if isinstance(result, str) else result
    return result


def measured(goals: Goals, outputs: Mapping[str, Any]) -> dict[str, Measurement]:
    """Pick the goals out of a program's outputs. One that is no measurement is left out."""

    def plain(value: Any) -> Any:
        if isinstance(value, Mapping) and value.keys() == {"value", "sd", "censored"}:
            return Measurement(**value)  # as JSON carries one
        if isinstance(value, str):
            return Measurement.parse(value)
        return value if is_number(value) or isinstance(value, Measurement) else None

    return goals.read(
        {name: plain(outputs.get(name)) for name in (*goals.names, *goals.error_names)}
    )


def _number(value: Any) -> float:
    value = plain_value(value)
    if value is None or type(value).__name__ == "NAType":  # pandas' missing value
        return np.nan
    try:
        if isinstance(value, str | bytes):
            raise TypeError
        number = float(value)
    except (TypeError, ValueError):
        raise InputError(
            f"a value must be a number, or NaN for a failure; found {value!r:.80}"
        ) from None
    return number if np.isfinite(number) else np.nan
