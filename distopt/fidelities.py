"""The ways in which a design can be measured, and what each costs."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from distopt.errors import InputError, unknown
from distopt.experiments import Experiment
from distopt.space.plain import as_mapping, is_number, plain_value

KEY = "fidelity"
"""Under which a design names its fidelity."""
_ROUNDING = 1e-9
"""Of a sum of costs, so that ten at 0.1 fit a budget of 1."""


class Fidelities:
    """Costs by name, the cheapest first. Without any, each experiment is real and costs 1."""

    def __init__(self, costs: Mapping[str, float] | None, variables: Iterable[str] = ()) -> None:
        if (given := {} if costs is None else as_mapping(costs)) is None:
            raise InputError(f"give fidelities as {{name: cost}}; found {costs!r:.80}")
        plain = {plain_value(name): plain_value(cost) for name, cost in given.items()}
        for name, cost in plain.items():
            if not (isinstance(name, str) and name and is_number(cost) and cost > 0):
                raise InputError(
                    f"a fidelity needs a name and a cost above 0; found {name!r}: {cost!r}"
                )
        self.costs: dict[str, float] = dict(sorted(plain.items(), key=lambda each: each[1]))
        names = list(self.costs)
        self.real = names[-1] if names else None
        """The dearest. Only its results can be the best."""
        self.cheap = names[:-1]
        if self.cheap and self.costs[names[-2]] == self.costs[names[-1]]:
            raise InputError(
                f"the fidelities {names[-2]!r} and {names[-1]!r} cost the same. "
                "Give the real one the highest cost."
            )
        if names and KEY in variables:
            raise InputError(f"with fidelities, no variable may be called {KEY!r}. Rename it.")

    def check(self, name: Any) -> str:
        """Return a fidelity's name, if it is one."""
        if name is None:
            raise InputError(f"no value for {KEY!r}. Add one of {list(self.costs)}.")
        if not isinstance(name, str) or name not in self.costs:
            raise unknown(KEY, name, self.costs)
        return str(name)

    def of(self, experiment: Experiment) -> str | None:
        return self.check(experiment.design.get(KEY)) if self.costs else None

    def is_real(self, experiment: Experiment) -> bool:
        return experiment.source is None and self.of(experiment) == self.real

    def cost(self, name: str | None) -> float:
        return 1 if name is None else self.costs[name]

    def total(self, counts: Mapping[str | None, int]) -> float:
        """Return the cost of so many experiments at each fidelity."""
        return sum(count * self.cost(name) for name, count in counts.items())

    def affordable(self, allowance: float, name: str | None = None) -> int:
        """Count the experiments that can be paid for at a fidelity, by default the cheapest."""
        return math.floor(allowance / self.cost(name or next(iter(self.costs), None)) + _ROUNDING)

    def must_wait(self, allowance: float, running: Mapping[str | None, int]) -> bool:
        """Say whether only one real measurement is left, which cheaper ones may still inform."""
        if not any(running.get(name) for name in self.cheap):
            return False
        spare = allowance - self.cost(self.real)
        return self.affordable(allowance, self.real) == 1 and self.affordable(spare) < 1
