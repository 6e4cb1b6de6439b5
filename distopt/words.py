"""Numbers, designs and goals in words, for the terminal and the page."""

import math
from collections.abc import Mapping
from typing import Any

from distopt.goals import Goal
from distopt.space import Mixture, Space


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def show(value: Any, digits: int = 6) -> str:
    """Return a measured or suggested value, short but as exact as people record them."""
    if isinstance(value, float):
        return "not measured" if math.isnan(value) else f"{float(f'{value:.{digits}g}'):.12g}"
    return str(value)


def rounded(value: float, sd: float) -> float:
    """Round to the third significant digit of an uncertainty."""
    return round(value, 2 - math.floor(math.log10(sd))) + 0.0 if 0 < sd < math.inf else value


def describe(design: Mapping[str, Any], space: Space, digits: int = 6) -> str:
    """List a design's values, without the components and variables that it lacks."""
    components = {n for v in space.variables if isinstance(v, Mixture) for n in v.names}
    present = [
        (name, value)
        for name, value in design.items()
        if value is not None and (value != 0 or name not in components)
    ]
    return ", ".join(f"{name} = {show(value, digits)}" for name, value in present) or "nothing"


def limits(goal: Goal) -> str:
    """Return a goal's limits, such as ``>= 20``, or ``""``."""
    sides = ((">=", goal.at_least), ("<=", goal.at_most))
    return " and ".join(f"{sign} {limit:g}" for sign, limit in sides if limit is not None)


def wish(goal: Goal) -> str:
    """Say what a goal asks for."""
    if goal.target is not None:
        aim = f"{goal.name} close to {goal.target:g}"
    elif goal.direction is not None:
        aim = f"{goal.direction} {goal.name}"
    else:
        return f"{goal.name} {limits(goal)}"
    weight = "" if goal.weight is None else f"weight {goal.weight:g}"
    details = ", ".join(filter(None, (weight, limits(goal))))
    return f"{aim} ({details})" if details else aim
