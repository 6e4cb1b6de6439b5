"""Every kind of space, with a landscape that no default was tuned on."""

import json
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from distopt import Choice, Constraint, Mixture, Range, Space
from distopt.space import Design, Variable
from distopt.tables import write_table


@dataclass(frozen=True)
class Input:
    """A kind of space at some size. The defaults are the usual size."""

    kind: str
    observations: int = 100
    variables: int = 8
    levels: int = 30
    components: int = 5
    candidates: int = 2000

    def grown(self, size: str) -> "Input":
        return replace(self, **{size: 10 * getattr(self, size)})

    def _declared(self) -> tuple[list[Variable], list[Constraint]]:
        names = [f"v{j}" for j in range(self.variables)]
        ranges: list[Variable] = [Range(name, 1, self.levels, step=1) for name in names]
        if self.kind == "mixture":
            bounds = {f"v{j}": (0, 0.6) for j in range(self.components)}
            return [Mixture(bounds, step=0.1 / self.levels, max_components=4)], []
        if self.kind == "choices":
            labels = [f"c{level}" for level in range(self.levels // 6)]
            return [Choice(name, labels) for name in names], []
        cheap = Constraint(dict.fromkeys(names, 1), at_most=0.45 * self.levels * self.variables)
        return ranges, [cheap] * (self.kind == "constrained")

    @cached_property
    def listed(self) -> list[Design] | None:
        return draw(Space(*self._declared()), self.candidates) if self.kind == "table" else None

    def space(self) -> Space:
        return Space(*self._declared(), self.listed)

    def measured(self) -> tuple[list[Design], list[float]]:
        space = self.space()
        designs = draw(space, self.observations)
        return designs, landscape(space, designs)

    def declaration(self) -> str:
        """The space as the keys of a job's problem or of a campaign file."""
        variables, constraints = self._declared()
        return (
            f"variables = {toml([each.as_dict() for each in variables])}\n"
            f"constraints = {toml([each.as_dict() for each in constraints])}\n"
        )


SIZES = {
    "ranges": ("observations", "variables", "levels"),
    "choices": ("variables", "levels"),
    "mixture": ("observations", "components", "levels"),
    "constrained": ("variables",),
    "table": ("candidates",),
}
"""What is made ten times as large, for each kind of space."""


def draw(space: Space, count: int) -> list[Design]:
    return space.decode(space.values(space.sample(np.random.default_rng(7), count)))


def landscape(space: Space, designs: list[Design]) -> list[float]:
    """A sum of twenty plane waves."""
    features = space.features(space.encode(designs))
    waves = np.random.default_rng(11).normal(size=(features.shape[1], 20))
    return list(np.sin(4 * features @ waves / len(space.names) ** 0.5).sum(1).tolist())


def write_designs(path: Path, designs: list[Design], values: list[float]) -> None:
    rows = ([*design.values(), value] for design, value in zip(designs, values, strict=True))
    write_table(path, [*designs[0], "y"], rows)


def toml(value: Any) -> str:
    if isinstance(value, dict):
        pairs = (f"{key} = {toml(each)}" for key, each in value.items() if each is not None)
        return f"{{ {', '.join(pairs)} }}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(toml, value))}]"
    return json.dumps(value)
