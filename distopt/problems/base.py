"""What a problem is: a space, and a function on it to optimise."""

from collections.abc import Callable
from dataclasses import dataclass

from distopt.direction import Direction
from distopt.space import Design, Space


@dataclass(frozen=True)
class Problem:
    """One instance of something to optimise.

    `optimum` is a value that no design beats, where one is known. `noise_free` is set only where
    `objective` is noisy: it is for scoring a finished run, and no method may see it.
    """

    name: str
    dim: int
    space: Space
    direction: Direction
    objective: Callable[[Design], float]
    optimum: float | None = None
    noise_free: Callable[[Design], float] | None = None
