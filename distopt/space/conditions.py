"""Conditions on levels: where a variable exists (`when`), and what is forbidden (`Forbid`)."""

from collections.abc import Iterable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any

from distopt.errors import InputError, unknown
from distopt.space.plain import is_number
from distopt.space.variables import Choice, Forbid, Mixture, Range, Variable, in_words

Condition = Mapping[str, Sequence[Any]]
"""Holds where each of its variables is at one of the levels listed for it."""

_WHOLE = 1e-9
"""A number within this many steps of a level of a range is that level."""


def when_of(variable: Variable) -> Condition:
    """Return a variable's own condition, which is empty if it always exists."""
    return {} if isinstance(variable, Mixture) else variable.when or {}


def parents_first(variables: Sequence[Variable]) -> list[Variable]:
    """Return the variables in their order, but each after those that its `when` names."""
    by_name = {name: each for each in variables for name in each.names}
    ordered: dict[str, Variable] = {}

    def place(variable: Variable) -> None:
        if variable.names[0] not in ordered:
            for parent in when_of(variable):
                place(by_name[parent])
            ordered[variable.names[0]] = variable

    for variable in variables:
        place(variable)
    return list(ordered.values())


def conditions_of(variables: Sequence[Variable]) -> dict[str, Condition]:
    """Return all that must hold for each conditional variable to exist; parents come first."""
    conditions: dict[str, Condition] = {}
    if any(map(when_of, variables)):
        for variable in filter(when_of, parents_first(variables)):
            conditions[variable.names[0]] = _with_ancestors(when_of(variable), conditions)
    return conditions


def forbidden(variables: Sequence[Variable], forbids: Iterable[Forbid]) -> list[Condition]:
    """Return the condition under which each rule is broken: its variables must also exist."""
    conditions = conditions_of(variables)
    return [_with_ancestors(each.forbid, conditions) for each in forbids]


def _with_ancestors(condition: Condition, conditions: Mapping[str, Condition]) -> Condition:
    joint = dict(condition)
    for ancestors in (conditions[name] for name in condition if name in conditions):
        for name, levels in ancestors.items():
            joint[name] = tuple(each for each in joint.get(name, levels) if each in levels)
    return joint


def check_conditions(variables: Sequence[Variable], rules: Sequence[object], listed: bool) -> None:
    """Refuse a `when` or `Forbid` that names what the space lacks, or that contradicts itself.

    Args:
        variables: The variables of the space.
        rules: Its constraints, of which the `Forbid`s are checked.
        listed: Whether the designs are candidates, whose every number is a level.
    """
    by_name = {name: each for each in variables for name in each.names}
    parents = {each.names[0]: when_of(each) for each in variables if when_of(each)}
    places = {f"the when of {name!r}": when for name, when in parents.items()}
    for number, rule in enumerate(rules, 1):
        if isinstance(rule, Forbid):
            places[f"constraint {number} (forbid {rule.label})"] = rule.forbid
    for place, condition in places.items():
        for name, levels in condition.items():
            try:
                if name not in by_name:
                    raise unknown("variable", name, by_name)
                _check_levels(by_name[name], name, levels, listed)
            except InputError as error:
                raise InputError(f"{place}: {error}") from None
    try:
        TopologicalSorter(parents).prepare()
    except CycleError as error:
        cycle = ", which depends on ".join(map(repr, reversed(error.args[1][:-1])))
        raise InputError(
            f"the conditions form a cycle: {error.args[1][0]!r} depends on {cycle}. "
            "Remove one when."
        ) from None
    for name, condition in conditions_of(variables).items():
        for parent in (parent for parent, levels in condition.items() if not levels):
            raise InputError(
                f"{name!r} can never exist: its when ({in_words(parents[name])}) and those of the "
                f"variables that it names ask for different levels of {parent!r}. Correct one."
            )


def _check_levels(variable: Variable, name: str, levels: Sequence[Any], listed: bool) -> None:
    if isinstance(variable, Choice):
        for level in (each for each in levels if each not in variable.every_level):
            raise unknown(f"level of {name!r}", level, variable.every_level)
    elif not listed and (isinstance(variable, Mixture) or variable.step is None):
        kind = (
            "a mixture's component" if isinstance(variable, Mixture) else "a range without a step"
        )
        raise InputError(
            f"{name!r} is {kind}, and has no levels to name. Name a choice or a range with a "
            "step; to limit an amount, use a constraint with weights."
        )
    for level in levels if not isinstance(variable, Choice) else ():
        if not is_number(level):
            raise InputError(f"{name!r} takes numbers; found {level!r}. Write it as a number.")
        if isinstance(variable, Range) and not _is_level(variable, level):
            raise InputError(
                f"{name!r} has no level {level!r}: it runs from {variable.low} to "
                f"{variable.high} in steps of {variable.step}. List each level that is meant."
            )


def _is_level(variable: Range, value: float) -> bool:
    if variable.step is None:
        return True
    steps = (value - variable.low) / variable.step
    return variable.low <= value <= variable.high and abs(steps - round(steps)) <= _WHOLE
