"""What a problem is: a space, and a function on it to optimise."""

from collections.abc import Callable
from dataclasses import dataclass

from distopt.direction import Direction
from distopt.space import Design, Space


@dataclass(frozen=True)
class Problem:
    """One instance of something to optimise.

    Args:
        name: What it is called in the results.
        dim: Its size there.
        space: The designs that may be tried.
        direction: `"minimize"` or `"maximize"`.
        objective: Takes a design, and returns a number.
        optimum: A value that no design beats, where one is known.
        noise_free: Where `objective` is noisy, the same without noise. It is for scoring a finished
            run, and no method may see it.

    Example:
        >>> from distopt import Range
        >>> bowl = Problem("bowl", 1, Space([Range("x", -1, 1)]), "minimize", lambda d: d["x"] ** 2)
        >>> bowl.objective({"x": 0.5})
        0.25
    """

    name: str
    dim: int
    space: Space
    direction: Direction
    objective: Callable[[Design], float]
    optimum: float | None = None
    noise_free: Callable[[Design], float] | None = None
