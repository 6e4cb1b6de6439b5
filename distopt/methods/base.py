"""What every method is: something with one `propose` call, and its settings."""

from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

from distopt.arrays import Floats, Ints
from distopt.goals import Goals
from distopt.history import Diagnostics, History
from distopt.settings import Settings
from distopt.space import Space
from distopt.team import Team


@dataclass(frozen=True)
class Context:
    """All that a method knows of its study, apart from the history."""

    space: Space
    goals: Goals
    seed: int
    team: Team
    cautious: bool
    costs: dict[str, float] = field(default_factory=dict)
    """Each fidelity's cost, the cheapest first and the real one last; empty without fidelities."""


@dataclass(frozen=True)
class Proposal:
    levels: Ints
    """Feasible, new and distinct designs. The study tops up a short list with random ones."""
    diagnostics: Diagnostics
    forecast: Floats | None = None
    """What the model expects of the first goal at each design."""
    fidelities: list[str] | None = None
    """How each design is to be measured. None: at the real fidelity."""


class Method(Protocol):
    def propose(self, history: History, n: int) -> Proposal:
        """Choose up to `n` designs from `history.space`, which may differ from ask to ask.

        Every goal has at least two measurements in `history`.
        """


@runtime_checkable
class WarmStarting(Protocol):
    def can_start(self, history: History) -> bool:
        """Say whether the sources let it choose designs before the initial ones are in."""


class MethodSettings(Settings):
    """A method's name and settings, from which `methods.build` makes it."""

    name: str

    @property
    def uses_team(self) -> bool:
        """Whether the method has parts that can run on actors."""
        return False

    @property
    def uses_surrogate(self) -> bool:
        """Whether the method fits a GP."""
        return False

    def given(self) -> dict[str, Any]:
        """Return the name and the settings that were spelled out: what `resolve` needs."""
        return {"name": self.name, **self.model_dump(exclude_unset=True)}
