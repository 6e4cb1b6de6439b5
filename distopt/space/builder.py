"""Builds the lattice of a space, whole or with some variables fixed."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from distopt.arrays import Bools, Floats
from distopt.errors import InputError, unknown
from distopt.space.axis import Axis
from distopt.space.candidates import admit, breaches, broken_rules, within
from distopt.space.coding import Coding, Scale
from distopt.space.conditions import Condition, forbidden, parents_first, when_of
from distopt.space.diagram import Contradiction
from distopt.space.embedded import Embedded
from distopt.space.exclusions import Masks
from distopt.space.lattice import Lattice
from distopt.space.logic import Logic
from distopt.space.plain import as_mapping, is_missing, plain_value
from distopt.space.pool import MAX_CANDIDATES, Crossed, Pool
from distopt.space.presolve import constrain
from distopt.space.product import Product
from distopt.space.variables import Choice, Constraint, Forbid, Mixture, Range, Rule, Variable

_CACHED = 16
"""How many restricted lattices a space keeps."""
_CONTEXT_LEVELS = 33
"""Until it is fixed, a fine context that rules tie to candidates takes so many of its levels."""
_SAME = 1e-9
"""A candidate has a fixed value if they differ by at most this share."""

Fixed = Mapping[str, Any]


class Builder:
    """Makes the lattices of the variables in any combination that the rules allow."""

    def __init__(
        self, variables: Sequence[Variable], rules: Sequence[Rule], coding: Coding
    ) -> None:
        self._variables, self._rules, self._coding = variables, rules, coding
        self._by_name = {name: each for each in variables for name in each.names}
        self._constraints = [each for each in rules if isinstance(each, Constraint)]
        self._forbidden = forbidden(variables, (each for each in rules if isinstance(each, Forbid)))
        self._weighed = {name for each in self._constraints for name in each.weights}
        named = [*self._forbidden, *map(when_of, variables)]
        self._tied = self._weighed | {name for condition in named for name in condition}
        self._tied |= {
            n for v in variables if when_of(v) or isinstance(v, Mixture) for n in v.names
        }
        """The variables whose value bears on others."""
        self._order = [coding.index[name] for v in parents_first(variables) for name in v.names]
        self._zeroed = [j for j in coding.conditions if coding.names[j] in self._weighed]
        self._axes: dict[str, Axis] = {}
        self._cache: dict[frozenset[tuple[str, Any]], Lattice] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_axes": {}, "_cache": {}}

    def checked(self, fixed: object) -> dict[str, Any]:
        """Return the fixed values as designs hold them, refusing what a variable cannot take."""
        if (given := as_mapping(fixed)) is None:
            raise InputError(f"give fixed as {{variable: value}}; found {fixed!r:.80}")
        try:
            return {name: self._checked(name, plain_value(each)) for name, each in given.items()}
        except InputError as error:
            raise InputError(f"fixed: {error}") from None

    def _checked(self, name: str, value: Any) -> Any:
        if name not in self._by_name:
            raise unknown("variable", name, self._by_name)
        variable, column = self._by_name[name], self._coding.columns[self._coding.index[name]]
        if is_missing(value) and when_of(variable):
            return None
        x = column.encode(value)
        value = column.decode(x)
        if not isinstance(variable, Mixture) and variable.context:
            return value  # A context is a fact, wherever it lies.
        if isinstance(variable, Choice) and value not in variable.levels:
            if value in variable.retired:
                raise InputError(f"{value!r} is a retired level of {name!r}. Fix another.")
            raise unknown(f"level of {name!r}", value, variable.levels)
        if isinstance(column, Scale) and not within(np.array(x), column):
            raise InputError(
                f"{name!r} runs from {column.low:.12g} to {column.high:.12g}; found {value!r}. "
                "Fix a value within these bounds, or widen them."
            )
        return value

    def lattice(self, fixed: Fixed) -> Lattice:
        """Return the lattice of the designs with the `checked` values."""
        pinned = {
            self._coding.index[name]: self._pin(name, value)
            for name, value in fixed.items()
            if self._is_pinned(name, value)
        }
        # A variable that bears on no other gives the same inner lattice at each of its values.
        key = frozenset(
            (name, value if name in self._tied or not self._is_pinned(name, value) else ...)
            for name, value in fixed.items()
        )
        if (inner := self._cache.get(key)) is None:
            inner = self._inner(fixed)
            self._cache = dict([*self._cache.items(), (key, inner)][-_CACHED:])
        if not pinned and not self._coding.conditions:
            return inner
        return Embedded(inner, self._order, self._coding, pinned, self._zeroed)

    def _is_pinned(self, name: str, value: Any) -> bool:
        """Tell whether a fixed variable has one level in the inner lattice, numbered 0."""
        return value is not None and not isinstance(self._by_name[name], Mixture)

    def _axis(self, name: str) -> Axis:
        if name not in self._axes:
            variable = self._by_name[name]
            assert not isinstance(variable, Mixture)
            self._axes[name] = Axis(variable, self._coding.columns[self._coding.index[name]])
        return self._axes[name]

    def _pin(self, name: str, value: Any) -> tuple[int, float]:
        x = self._coding.columns[self._coding.index[name]].encode(value)
        return int(self._axis(name).nearest(np.array(x))), x

    def _must_exist(self, name: str) -> bool:
        """Tell whether fixing a variable also asks for its `when` to hold."""
        variable = self._by_name[name]
        return isinstance(variable, Mixture) or not (variable.shared or variable.context)

    def _inner(self, fixed: Fixed) -> Lattice:
        variables = [with_values(each, fixed) for each in parents_first(self._variables)]
        try:
            logic = self._logic(fixed)
        except Contradiction as error:
            raise self._refusal(error) from None
        if self._constraints:
            return constrain(variables, self._constraints, logic)
        return logic.product(variables)

    def _logic(self, fixed: Fixed) -> Logic:
        """Write the conditions and rules as masks over the levels of the inner lattice."""
        coding, places = self._coding, np.argsort(self._order).tolist()
        weights: dict[int, Floats] = {}

        @cache
        def grid(name: str) -> tuple[int, Floats]:
            place, axis = places[coding.index[name]], self._axis(name)
            pinned = self._is_pinned(name, fixed.get(name))
            weights[place] = np.ones(1) if pinned else axis.weights
            return place, np.array([self._pin(name, fixed[name])[1]]) if pinned else axis.numbers

        @cache
        def mask(name: str, levels: tuple[Any, ...]) -> Bools:
            return coding.columns[coding.index[name]].is_among(grid(name)[1], levels)

        def masks(condition: Condition) -> Masks:
            return {grid(name)[0]: mask(name, tuple(each)) for name, each in condition.items()}

        conditions = {grid(coding.names[j])[0]: masks(c) for j, c in coding.conditions.items()}
        excluded = [masks(each) for each in self._forbidden if all(each.values())]
        for name, value in fixed.items():
            condition = conditions.get(places[coding.index[name]], {})
            if value is None:
                excluded.append(condition)
            elif self._must_exist(name):
                excluded += [{j: ~levels} for j, levels in condition.items()]
        return Logic(weights, conditions, excluded)

    def _refusal(self, error: Contradiction) -> InputError:
        names = [self._coding.names[self._order[i]] for i in error.columns]
        listed = ", ".join(map(repr, names[:10]))
        forbids = [each for each in self._rules if isinstance(each, Forbid)]
        said = [f"{each.label:.120}" for each in forbids if each.forbid.keys() & set(names)]
        verdict = "is empty" if error.proven else "seems empty after a long search"
        if not said:
            return InputError(f"the conditions on {listed} rule it out. Fix other values.")
        return InputError(
            f"the space {verdict}: the rules leave no levels for {listed} (forbidden: "
            f"{'; '.join(said[:5])}{'; ...' if len(said) > 5 else ''}). Remove or narrow a rule."
        )


def with_values(variable: Variable, fixed: Fixed) -> Variable:
    """Return the variable with no other values than the fixed ones."""
    values = {name: fixed[name] for name in variable.names if fixed.get(name) is not None}
    if not values:
        return variable
    if isinstance(variable, Mixture):
        for name, amount in values.items():
            if 0 < amount < (least := variable.min_amounts[name]):
                raise InputError(f"{name!r} is below its min_amount {least:g}. Fix 0, or more.")
        bounds = {name: (max(amount, 0), max(amount, 0)) for name, amount in values.items()}
        return replace(variable, components={**variable.components, **bounds})
    value = values[variable.name]
    if isinstance(variable, Choice):
        return replace(variable, levels=[value], retired=(), descriptors=None)
    return replace(variable, low=value, high=value, log=False)


class PoolBuilder(Builder):
    """Makes the lattices of a list of candidates, each under any values of the contexts."""

    def __init__(
        self, variables: Sequence[Variable], rules: Sequence[Rule], coding: Coding, x: Floats
    ) -> None:
        super().__init__(variables, rules, coding)
        self._order, self._zeroed = list(range(len(coding.names))), []
        self._contexts = [v.name for v in variables if not isinstance(v, Mixture) and v.context]
        rows = self._under_contexts(x, {})
        faults = {
            cause: broken.reshape(len(x), -1)
            for cause, broken in breaches(rows, variables, rules, coding).items()
        }
        kept, self.dropped = admit(len(x), faults)
        self._x = x[kept]
        self._grids = [np.unique(column) for column in self._x.T]

    def _is_pinned(self, name: str, value: Any) -> bool:
        return value is not None and name in self._contexts

    def _under_contexts(self, x: Floats, fixed: Fixed) -> Floats:
        """Repeat each candidate for each value of the contexts that rules tie to it."""
        for name in (each for each in self._contexts if each in self._tied):
            values = self._axis(name).numbers
            if fixed.get(name) is not None:
                values = np.array([self._pin(name, fixed[name])[1]])
            elif isinstance(self._by_name[name], Range) and len(values) > _CONTEXT_LEVELS:
                values = values[np.linspace(0, len(values) - 1, _CONTEXT_LEVELS).astype(int)]
            if len(x) * len(values) > MAX_CANDIDATES:
                raise InputError(
                    f"rules tie the context {name!r} to the candidates, and candidates × its "
                    f"levels is past the limit of {MAX_CANDIDATES:,}. List fewer of either."
                )
            x = np.repeat(x, len(values), axis=0)
            x[:, self._coding.index[name]] = np.resize(values, len(x))
        return self._coding.canonical(x)

    def _inner(self, fixed: Fixed) -> Lattice:
        coding, grids = self._coding, list(self._grids)
        x = self._under_contexts(self._x.copy(), fixed)
        kept, active = np.ones(len(x), bool), coding.active(x)
        if self._tied.intersection(self._contexts):
            for broken in broken_rules(x, self._variables, self._rules, coding).values():
                kept &= ~broken
        for name, value in fixed.items():
            j = coding.index[name]
            if value is None:
                kept &= ~active[:, j]
            elif name not in self._contexts:
                same = np.isclose(x[:, j], coding.columns[j].encode(value), rtol=_SAME, atol=0)
                kept &= np.where(active[:, j], same, not self._must_exist(name))
        if not kept.any():
            raise InputError("no candidate has these values and meets the rules. Fix others.")
        free: list[Variable] = []
        for name in self._contexts:
            j = coding.index[name]
            if fixed.get(name) is not None:
                x[:, j] = self._pin(name, fixed[name])[1]
                grids[j] = x[:1, j].copy()
            elif name in self._tied:
                grids[j] = self._axis(name).numbers
            else:
                free.append(self._by_name[name])
        pool = Pool(x[kept], coding, grids)
        if not free:
            return pool
        return Crossed(pool, Product(free), [coding.index[each.names[0]] for each in free])
