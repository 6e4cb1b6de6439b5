"""Find the best material design in the fewest experiments.

Names load on first use, so that importing the package costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from distopt.errors import DistoptError as DistoptError
    from distopt.errors import InputError as InputError
    from distopt.errors import SpaceExhausted as SpaceExhausted
    from distopt.experiments import Experiment as Experiment
    from distopt.goals import Goal as Goal
    from distopt.measurements import Measurement as Measurement
    from distopt.optimization import optimize as optimize
    from distopt.report import load_results as load_results
    from distopt.space import Choice as Choice
    from distopt.space import Constraint as Constraint
    from distopt.space import Forbid as Forbid
    from distopt.space import Mixture as Mixture
    from distopt.space import Range as Range
    from distopt.space import Space as Space
    from distopt.study import Study as Study

__version__ = "0.4.0"

_HOMES = {
    "Choice": "space",
    "Constraint": "space",
    "DistoptError": "errors",
    "Experiment": "experiments",
    "Forbid": "space",
    "Goal": "goals",
    "InputError": "errors",
    "Measurement": "measurements",
    "Mixture": "space",
    "Range": "space",
    "Space": "space",
    "SpaceExhausted": "errors",
    "Study": "study",
    "load_results": "report",
    "optimize": "optimization",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'distopt' has no attribute {name!r}")
    return getattr(import_module(f"distopt.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
