"""Builds the lattice of variables under constraints.

A range without a step stands for every number between its bounds, so its grid must not decide what
is feasible. It is solved from an equality, or else gets its grid where the constraints leave room.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from distopt.arrays import Floats, Ints
from distopt.errors import InputError
from distopt.space.axis import FINE_LEVELS
from distopt.space.coding import Coding
from distopt.space.constrained import Constrained, OffGrid
from distopt.space.elimination import Solved, Substitution
from distopt.space.lattice import Lattice
from distopt.space.limits import Box, Infeasible, Limits
from distopt.space.logic import Logic
from distopt.space.variables import Constraint, Mixture, Range, Variable

_REGRID_BELOW = 0.1
"""A range gets a finer grid where the constraints leave less than this share of it."""
_FOCUS_BELOW = 0.5
"""Its feature spans only that part where they leave less than this share."""
_POINT = 1e-10
"""A share of a number that is no more than rounding."""
_DRAWS = 64
"""The size of the samples by which a lattice is judged."""
_MAX_TRIES = 12
"""How many inequalities are tried as equalities; each try builds a lattice."""
_SHORT_MOVE = 0.01
"""Of a component's range. Designs that lie further apart than this are too coarse."""


def constrain(
    variables: Sequence[Variable], constraints: Sequence[Constraint], logic: Logic
) -> Lattice:
    """Return the designs that meet the constraints and the logic, or refuse if there is none."""
    try:
        limits = Limits.of(constraints, Coding(variables)).merged()
        return _with_mixtures(variables, limits, logic) if len(limits) else logic.product(variables)
    except Infeasible as error:
        raise _refusal(error, constraints, logic) from None


def windows(
    variables: Sequence[Variable], constraints: Sequence[Constraint]
) -> dict[str, tuple[float, float]]:
    """Return the ranges of which the constraints leave only a small part, and that part.

    On the scale of the declared bounds, a model would take all feasible designs for the same.
    """
    try:
        limits = Limits.of(constraints, Coding(variables)).merged()
        box = (limits + limits.totals(variables)).tighten(Box.of(variables))
    except Infeasible as error:
        raise _refusal(error, constraints) from None
    owners = [each for each in variables for _ in each.names]
    parts = [
        (each, max(low, each.low), min(high, each.high))
        for each, low, high in zip(owners, box.low.tolist(), box.high.tolist(), strict=True)
        if isinstance(each, Range)
    ]
    return {
        each.name: (low, high)
        for each, low, high in parts
        if 0 < _share(each, low, high) < _FOCUS_BELOW and high - low >= (each.step or 0)
    }


def _share(variable: Range, low: float, high: float) -> float:
    """Return how much of a range lies from `low` to `high`; 0 if that is only rounding."""
    size = high if variable.log else max(abs(variable.low), abs(variable.high))
    if high - low <= _POINT * size:
        return 0
    if variable.log:
        return math.log(high / low) / math.log(variable.high / variable.low)
    return (high - low) / (variable.high - variable.low)


def _with_mixtures(variables: Sequence[Variable], limits: Limits, logic: Logic) -> Lattice:
    """Where a mixture's default step leaves few designs on an equality, drop that step."""
    box = Box.of(variables)
    thin = limits[limits.thin(box)].columns
    starts = np.cumsum([0] + [len(each.names) for each in variables])
    loose: list[Variable] = []
    for each, start, stop in zip(variables, starts, starts[1:], strict=False):
        plain = isinstance(each, Mixture) and not (
            each.step or each.max_components or each.min_amount
        )
        if plain and ((start <= thin) & (thin < stop)).any():
            bounds = zip(each.names, box.low[start:stop], box.high[start:stop], strict=True)
            loose += [Range(name, low, high) for name, low, high in bounds]
        else:
            loose.append(each)
    if loose == list(variables):
        return _build(variables, limits, logic)
    with suppress(Infeasible):
        lattice = _build(variables, limits, logic)
        if _moves_finely(lattice, thin, box):
            return lattice
    return _build(loose, (limits + limits.totals(variables)).merged(), logic)


def _moves_finely(lattice: Lattice, columns: Ints, box: Box) -> bool:
    """Tell whether a design has close neighbours, in each of the columns that can vary."""
    rng = np.random.default_rng(0)
    drawn = lattice.sample(rng, _DRAWS)
    x = lattice.values(drawn)[:, columns]
    central = np.abs(x - x.mean(0)).sum(1).argmin()
    moves = np.abs(lattice.values(lattice.neighbours(drawn[central], rng))[:, columns] - x[central])
    short = moves[(moves <= _SHORT_MOVE * (box.high - box.low)[columns]).all(1)]
    varies = np.ptp(x, axis=0) > 0
    return bool(varies.any() and short.any(0)[varies].all())


def _build(variables: Sequence[Variable], limits: Limits, logic: Logic) -> Lattice:
    box = limits.tighten(Box.of(variables))
    least = np.minimum(limits.weights * box.low, limits.weights * box.high).sum(1)
    low, high = np.maximum(limits.low, least), np.minimum(limits.high, least + limits.reach(box))
    # A band less than two steps wide has no width that the grid could use: it is an equality.
    sums = np.full(len(limits), np.nan)
    for i in np.flatnonzero(np.isfinite(limits.high - limits.low)):
        weights, middle = np.abs(limits.weights[i]), (low[i] + high[i]) / 2
        steps = weights * box.extent(abs(middle) / np.where(weights, weights, 1)) / FINE_LEVELS
        if limits.high[i] - limits.low[i] <= 2 * steps[box.continuous & (weights > 0)].min(
            initial=np.inf
        ):
            sums[i] = np.clip(middle, limits.low[i], limits.high[i])
    return _with_implied_equalities(variables, limits, logic, sums, box)


def _with_implied_equalities(
    variables: Sequence[Variable], limits: Limits, logic: Logic, sums: Floats, box: Box
) -> Lattice:
    """Follow the inequalities that leave less room than the grid can use, as a <= b <= a does.

    They show in ranges that hardly vary. One after another is tried as an equality.
    """
    best, spread, x = _attempt(variables, limits, logic, sums, box)
    weights = np.abs(limits.weights) * box.continuous
    tries = 0
    for i in np.flatnonzero(np.isnan(sums) & weights.any(1)):
        if spread.min() >= _DRAWS / 4 or tries == _MAX_TRIES:
            break
        reached = x @ limits.weights[i]
        end = min(limits.low[i], limits.high[i], key=lambda end: np.abs(reached - end).max())
        if (np.abs(reached - end) > 2 * box.extent(x) @ weights[i] / FINE_LEVELS).any():
            continue
        pinned, tries = np.where(np.arange(len(sums)) == i, end, sums), tries + 1
        with suppress(Infeasible):
            lattice, wider, points = _attempt(variables, limits, logic, pinned, box)
            if wider.sum() >= spread.sum():
                best, spread, x, sums = lattice, wider, points, pinned
    if best is None:
        raise Infeasible(proven=False, between_steps=True)
    return best


def _attempt(
    variables: Sequence[Variable], limits: Limits, logic: Logic, sums: Floats, box: Box
) -> tuple[Lattice | None, Ints, Floats]:
    """Return the lattice if any, how many values each range has in a sample, and the sample."""
    ranges = np.flatnonzero(box.continuous & limits.weights.any(0))
    substitution = Substitution.of(limits, sums, box)
    try:
        lattice = _eliminated(variables, limits, logic, substitution, box)
    except OffGrid as miss:
        return None, np.zeros(1, int), (substitution.matrix @ miss.x + substitution.offsets)[None]
    x = lattice.values(lattice.sample(np.random.default_rng(0), _DRAWS))
    return lattice, np.array([_DRAWS, *(len(np.unique(x[:, j])) for j in ranges)]), x


def _eliminated(
    variables: Sequence[Variable],
    limits: Limits,
    logic: Logic,
    substitution: Substitution,
    box: Box,
) -> Lattice:
    declared = Box.of(variables)
    rest = substitution.apply(limits, declared)
    box = rest.tighten(box)
    free: list[Variable] = []
    j = 0
    for each in variables:
        if j in substitution.solved:
            free.append(Range(each.names[0], 0, 0))
        elif isinstance(each, Range) and box.continuous[j]:
            free.append(_regridded(each, box.low[j], box.high[j]))
        else:
            free.append(each)
        j += len(each.names)
    product = logic.product(free)
    lattice = Constrained(product, rest) if len(rest) else product
    if not substitution.solved:
        return lattice
    return Solved(lattice, substitution, limits + limits.totals(variables), declared)


def _regridded(variable: Range, low: float, high: float) -> Range:
    """Return the range over only `low` to `high`, if that is much less than the whole."""
    low, high = max(low, variable.low), min(high, variable.high)
    if low > high:  # Only a conditional range can be left no room: it is never active.
        return variable
    share = _share(variable, low, high)
    if share == 0:
        rounded = (float(f"{(low + high) / 2:.{digits}e}") for digits in range(17))
        point = next(
            each for each in (variable.low, variable.high, 0.0, *rounded) if low <= each <= high
        )
        return replace(variable, low=point, high=point)
    if share >= _REGRID_BELOW:
        return variable
    width = high - low
    low = _rounded(low, min(width, low) if variable.log else width, math.floor)
    high = _rounded(high, width, math.ceil)
    log = variable.log and high > 2 * low  # A log grid has only five digits.
    return replace(variable, low=max(low, variable.low), high=min(high, variable.high), log=log)


def _rounded(end: float, width: float, direction: Callable[[float], int]) -> float:
    """Round a bound at the second digit of `width`: bounds are levels, and users read them."""
    exponent = math.floor(math.log10(width)) - 1
    return float(f"{direction(end / 10.0**exponent)}e{exponent}")


def _refusal(
    error: Infeasible, constraints: Sequence[Constraint], logic: Logic | None = None
) -> InputError:
    listed = "; ".join(f"{each.label:.120}" for each in constraints[:5])
    listed += "; ..." if len(constraints) > 5 else ""
    if logic and logic.excluded:
        listed += "; and the other rules"
    if logic and logic.conditions:
        listed += "; a variable counts as 0 where its when does not hold"
    verdict = "the space is empty" if error.proven else "the space seems empty after a long search"
    if error.between_steps:
        return InputError(
            f"{verdict}: no design on the steps and levels meets the constraints ({listed}), "
            "though some between them do. Use smaller steps, leave out the step of a range "
            "that has no when, or allow a band between at_least and at_most."
        )
    return InputError(
        f"{verdict}: no design within the bounds meets all the constraints ({listed}). "
        "Loosen a constraint, or widen the bounds."
    )
