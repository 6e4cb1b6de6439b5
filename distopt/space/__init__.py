"""Spaces of designs: declared in the user's units, searched as integer levels."""

from distopt.space.coding import Design
from distopt.space.plain import is_design, plain_list, plain_value
from distopt.space.space import Space
from distopt.space.variables import Choice, Constraint, Forbid, Mixture, Range, Rule, Variable

__all__ = [
    "Choice",
    "Constraint",
    "Design",
    "Forbid",
    "Mixture",
    "Range",
    "Rule",
    "Space",
    "Variable",
    "is_design",
    "plain_list",
    "plain_value",
]
