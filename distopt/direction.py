"""Whether low or high values are better. Inside, everything is minimised."""

from typing import Literal

Direction = Literal["minimize", "maximize"]


def sign(direction: Direction | None) -> int:
    """Return the factor that makes smaller better."""
    return -1 if direction == "maximize" else 1


def best(direction: Direction, *values: float) -> float:
    return min(values, key=lambda value: sign(direction) * value)
