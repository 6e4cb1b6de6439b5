"""Designs from elsewhere, which may have other levels than a space, or lack its contexts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import median
from typing import Any

from distopt.space.plain import is_missing, is_number, plain_value
from distopt.space.space import Space
from distopt.space.variables import Choice, Mixture, Range, Variable

UNRECORDED = "not recorded"
"""The level of a context in the rows that leave it empty."""

Designs = Sequence[Mapping[str, Any]]


def usual_context(context: Range | Choice, recorded: Sequence[Any]) -> float | str:
    """Return what stands in for a context where it is missing: the median of those `recorded`."""
    if isinstance(context, Choice) and not context.ordered:
        return UNRECORDED
    declared = context.levels if isinstance(context, Choice) else (context.low, context.high)
    return float(median([each for each in recorded if is_number(each)] or declared))


def with_contexts(space: Space, designs: Designs) -> Designs:
    """Return the designs, with the usual value for each context that they lack."""
    for each in space.variables:
        if not isinstance(each, Mixture) and each.context:
            values = [plain_value(design.get(each.name)) for design in designs]
            usual = usual_context(each, values)
            designs = [
                {**design, each.name: usual} if is_missing(value) else design
                for design, value in zip(designs, values, strict=True)
            ]
    return designs


def with_retired(variables: Sequence[Variable], designs: Designs) -> tuple[Variable, ...]:
    """Return the variables, with each level that the designs hold and no choice offers retired.

    A context gains such a level instead: nobody chooses it, and its results may be the best.
    Another spelling of a level is not added, so that it is refused and does not split the results.
    """

    def widen(choice: Choice) -> Choice:
        values = (plain_value(design.get(choice.name)) for design in designs)
        seen = dict.fromkeys(v for v in values if isinstance(v, str | bool) or is_number(v))
        new = [v for v in seen if v not in choice.every_level and not _spells_a_level(v, choice)]
        if not new:
            return choice
        if choice.context:
            return replace(choice, levels=[*choice.levels, *new])
        return replace(choice, retired=[*choice.retired, *new])

    return tuple(widen(v) if isinstance(v, Choice) and not v.ordered else v for v in variables)


def widened(space: Space, designs: Designs) -> Space:
    """Return a space `with_retired` levels for these designs: the same one, if it has them all."""
    if (variables := with_retired(space.variables, designs)) == space.variables:
        return space
    return Space(variables, space.constraints, space.candidates).restrict(space.fixed)


def _spells_a_level(value: object, choice: Choice) -> bool:
    from distopt.tables import match_level  # slow to load, and seldom needed here

    return match_level(str(value), map(str, choice.every_level)) is not None
