"""The user's own objective, a function or a command. `docs/simulators.md` says how it runs."""

from distopt.evaluation.objective import UserObjective
from distopt.evaluation.outputs import Evaluation, describe

__all__ = ["Evaluation", "UserObjective", "describe"]
