"""What a study wants from its measured outcomes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import AliasChoices, Field

from distopt.arrays import Floats, Ints
from distopt.direction import Direction, sign
from distopt.errors import InputError, unknown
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
    """

    # A campaign file may call it by the table's word.
    name: Annotated[str, Field(validation_alias=AliasChoices("name", "column"))]
    direction: Direction | None = None
    target: float | None = None
    at_least: float | None = None
    at_most: float | None = None
    weight: float | None = None
    scale: float | None = None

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
        """The first objective or, where there are only limits, the first goal."""
        return self[(self.objectives or [0])[0]]

    @property
    def pareto(self) -> bool:
        return len(self.objectives) > 1 and self[self.objectives[0]].weight is None

    def directed(self) -> Goal:
        """Return the one objective, which a value to stop at needs."""
        if len(self.objectives) != 1 or not self[self.objectives[0]].direction:
            raise InputError("a target to stop at needs one objective with a direction")
        return self[self.objectives[0]]

    def listed(self, results: Any) -> list[Any]:
        """Split a list, array, column or data frame of results into one for each design."""
        if hasattr(results, "columns"):
            rows = rows_of(results)
            return [[*row.values()] if len(row) == len(self) == 1 else row for row in rows]
        if isinstance(results, Mapping) or (listed := plain_list(results)) is None:
            raise InputError(f"give a list of values, one for each design; found {results!r:.80}")
        return listed

    def row(self, told: Any) -> list[float]:
        """Read one result: a number, `{goal name: number}` or a number for each goal in order.

        What is not finite, or left out, was not measured.
        """
        if type(told) is not float and told is not None:
            if (named := as_mapping(told)) is not None:
                if extra := named.keys() - self.names:
                    raise unknown("goal", min(extra, key=str), self.names)
                return [_number(named.get(name)) for name in self.names]
            if (values := plain_list(told)) is not None and len(values) == len(self):
                return [_number(value) for value in values]
        if len(self) > 1 and not np.isnan(_number(told)):
            raise InputError(f"with several goals, a result is {{goal: value}} for {self.names}")
        return [_number(told)] * len(self)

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

    def values(self, y: Floats) -> Floats:
        """Return what stands for each design: its one objective, or else the figure of merit."""
        if len(self) == 1 or len(self.objectives) == 1:
            return y[:, self.index(self.leading)]
        return -self.losses(y) @ self.factors(y)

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


def _spread(values: Floats) -> float:
    measured = values[~np.isnan(values)]
    size = float(np.abs(measured).max(initial=0))  # The square of 1e300, for "very bad", overflows.
    return float((measured / size).std()) * size or 1.0 if size else 1.0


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
