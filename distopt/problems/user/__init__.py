"""The user's own objective, a function or a command. `docs/simulators.md` says how it runs."""

from distopt.problems.user.objective import UserObjective
from distopt.problems.user.outputs import Evaluation, describe

__all__ = ["Evaluation", "UserObjective", "describe"]
