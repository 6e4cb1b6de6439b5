"""The BBOB functions of the optional `ioh` package, on 51 levels in [-5, 5]."""

from importlib.util import find_spec
from typing import Any

from distopt.errors import InputError
from distopt.problems.base import Problem
from distopt.problems.functions import axes
from distopt.space import Design, Space

NAMES = tuple(f"bbob-{number}" for number in range(1, 25))
_INSTANCES = 100_000  # BBOB seeds its generator with 10,000 times the instance, in 32 bits


def require_ioh() -> None:
    """Raise `InputError` unless `ioh` is installed."""
    if find_spec("ioh") is None:
        raise InputError("The bbob problems need the 'ioh' package. Run: pip install ioh")


def bbob_problem(name: str, dim: int, seed: int) -> Problem:
    """Return instance `seed + 1` of `name`, one of `NAMES`.

    Its optimum is BBOB's own, which lies between the levels: no design quite reaches it.
    """
    import ioh

    function: Any = ioh.get_problem(int(name.removeprefix("bbob-")), seed % _INSTANCES + 1, dim)
    space = Space(axes(dim))

    def objective(design: Design) -> float:
        return float(function([float(design[variable]) for variable in space.names]))

    return Problem(name, dim, space, "minimize", objective, float(function.optimum.y))
