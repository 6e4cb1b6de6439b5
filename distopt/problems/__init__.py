"""The built-in problems, by name."""

from distopt.errors import InputError, unknown
from distopt.problems import bbob, functions, hea
from distopt.problems.base import Problem
from distopt.space.space import MAX_FEATURES

__all__ = ["NAMES", "Problem", "build", "check"]

NAMES = (*functions.NAMES, "hea", *bbob.NAMES)


def check(name: str, dim: int) -> None:
    """Raise `InputError` unless `build` can make this problem. Loads nothing heavy."""
    if name not in NAMES:
        raise unknown("problem", name, NAMES)
    if name == "hea":
        hea.elements_of(dim)
        return
    fewest = 2 if name.startswith(("rosenbrock", "bbob")) or name.endswith("-mixed") else 1
    # Half of a mixed problem's variables are choices, and each counts for its five levels.
    most = MAX_FEATURES // 3 if name.endswith("-mixed") else MAX_FEATURES
    if not fewest <= dim <= most:
        raise InputError(
            f"Problem {name!r} cannot have {dim} variables. Use from {fewest} to {most}."
        )
    if name in bbob.NAMES:
        bbob.require_ioh()


def build(name: str, dim: int, seed: int) -> Problem:
    """Return the instance of a built-in problem that `seed` draws."""
    check(name, dim)
    if name == "hea":
        return hea.hea_problem(dim)
    if name in bbob.NAMES:
        return bbob.bbob_problem(name, dim, seed)
    return functions.function_problem(name, dim, seed)
