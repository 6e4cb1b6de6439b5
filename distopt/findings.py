"""What a study's results show: the best designs, the suspects, and the model's view of them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from distopt.advice import Adviser
from distopt.arrays import Floats, Ints
from distopt.errors import DistoptError
from distopt.experiments import Experiment, outcome_arrays
from distopt.history import History, has_results
from distopt.measurements import Censoring
from distopt.space import Design
from distopt.standings import Standings

if TYPE_CHECKING:
    from distopt.surrogate.forecast import Forecaster

_ROUNDING = 1e-12
"""A mean of replicates that equals a target may miss it by this share."""


@dataclass(frozen=True)
class Result:
    """A told design.

    Attributes:
        design: `{name: value}`, as it was told.
        value: Its one objective, or else its figure of merit. NaN if it failed.
        outcomes: Each goal's measurement, or NaN.
        meets_limits: Whether it is known to lie within the limits of every goal.
        ids: The experiments behind it: several where it is the mean of replicates.
        censored: The outcomes that are only bounds: "<" where the true value lies below.
    """

    design: Design
    value: float
    outcomes: dict[str, float]
    meets_limits: bool
    ids: tuple[int, ...]
    censored: dict[str, Censoring] = field(default_factory=dict)


class Findings:
    """Holds until the next result is told. `real` are the experiments in the history's rows."""

    def __init__(self, history: History, real: Sequence[Experiment], seed: int) -> None:
        self._history, self._goals, self._real = history, history.goals, real
        self._seed = seed

    @cached_property
    def standings(self) -> Standings:
        history, designs = self._history, [each.design for each in self._real]
        return Standings.of(
            self._goals, history.space.variables, designs, history.y, history.censored
        )

    @cached_property
    def forecaster(self) -> "Forecaster":
        from distopt.surrogate.forecast import Forecaster

        return Forecaster(self._history)

    @cached_property
    def adviser(self) -> Adviser:
        return Adviser(self._history, self.forecaster, self.standings, self._seed)

    def best(self) -> Result:
        if len(ranking := self.standings.ranking) == 0:
            raise DistoptError(
                "there is no best design yet: none that can be made has every objective measured"
            )
        return self._averaged(ranking[:1])[0]

    def front(self) -> list[Result]:
        return self._averaged(self.standings.front)

    def suspects(self) -> list[Result]:
        if not has_results(self._history.y):
            return []
        rows = dict.fromkeys(each.row for each in self.forecaster.suspects())
        return self.as_told([self._real[row] for row in rows])

    def as_told(self, experiments: Sequence[Experiment]) -> list[Result]:
        """Return each experiment with its own measurement."""
        y, _, censored = outcome_arrays(experiments, self._goals)
        values, met = self._goals.values(y, self._history.y), self._goals.meet_limits(y, censored)
        return [
            self._result([each], *own)
            for each, *own in zip(experiments, y, values, met, strict=True)
        ]

    def has_reached(self, target: float, since: int) -> bool:
        goals, y = self._goals, self._history.y[since:]
        sign = goals.directed().sign

        def reaches(value: Floats | float) -> Any:
            return sign * (value - target) <= _ROUNDING * abs(target)

        if not (reaches(goals.values(y)) & (goals.shortfall(y) == 0)).any():
            return False
        s = self.standings
        return any(
            s.meets_limits[k] and not s.flattered[k] and reaches(s.values[k]) for k in s.ranking[:1]
        )

    def _averaged(self, places: Ints) -> list[Result]:
        s, real = self.standings, self._real
        return [
            self._result([real[row] for row in s.rows[k]], s.y[k], s.values[k], s.meets_limits[k])
            for k in places
        ]

    def _result(self, told: Sequence[Experiment], y: Floats, value: float, met: bool) -> Result:
        outcomes = dict(zip(self._goals.names, y.tolist(), strict=True))
        ids = tuple(each.id for each in told)
        censored = {name: sign for each in told for name, sign in each.censored.items()}
        return Result(dict(told[0].design), float(value), outcomes, bool(met), ids, censored)
