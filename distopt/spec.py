"""The description of a study, in the words that Python, job files and campaign files share."""

from typing import Annotated, Any, Literal

from pydantic import Field

from distopt.goals import Goal
from distopt.settings import Settings
from distopt.space import Rule, Variable

InitialDesign = Literal["space-filling", "random"]
Initial = Annotated[int, Field(strict=True, ge=0)]
Seed = Annotated[int, Field(strict=True, ge=0)]


class Declaration(Settings):
    """What may be varied, and what is wanted."""

    variables: list[Variable] = Field(default=[])
    constraints: list[Rule] = Field(default=[])
    goals: list[Goal] = Field(default=[])
    fidelities: dict[str, Annotated[float, Field(strict=True)]] = Field(default={})
    """The cost of each way to measure a design. The dearest is the real one."""


class StudySpec(Declaration):
    """That, and how it is searched. How long it is searched is no part of a study."""

    method: str | dict[str, Any] = "auto"
    seed: Seed = 0
    initial: Initial | None = None
    """How many designs come before the method's own. None: scaled to the space."""
    initial_design: InitialDesign = "space-filling"
    cautious: bool = False
