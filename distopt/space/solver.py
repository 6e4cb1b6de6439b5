"""Finds a point inside linear constraints by integer programming, or proves that there is none."""

from collections.abc import Mapping

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, OptimizeResult, milp
from scipy.sparse import dok_array

from distopt.arrays import Floats
from distopt.space.exclusions import LevelRuns, Masks
from distopt.space.limits import Box, Infeasible, Limits
from distopt.space.logic import Conditional, Logic
from distopt.space.product import Product
from distopt.space.simplex import Simplex

_NODES, _SECONDS = 20_000, 5
"""Branch and bound gives up after either."""
_INFEASIBLE = 2
"""SciPy's status for a proof that there is no solution."""


class _Programme:
    """Column j of `x` is `offsets[j] + sum(weight * unknown)` over `terms[j]`."""

    def __init__(self, product: Product, limits: Limits, box: Box) -> None:
        self.unknowns: list[tuple[float, float, bool]] = []
        self.rows: list[tuple[Mapping[int, float], float, float]] = []
        self.terms: list[dict[int, float]] = []
        self.offsets = Product.values(product, np.zeros_like(product.low))
        self._levels: dict[int, dict[int, float]] = {}
        """The level of a column likewise, without an offset."""
        logic = product.logic if isinstance(product, Conditional) else Logic({}, {}, [])
        for block, at in product.blocks:
            j = at.start
            if not limits.weights[:, at].any() and j not in logic.weights:
                self.terms += [{}] * block.width
            elif isinstance(block, Simplex):
                self._add_mixture(block)
            elif box.continuous[j]:
                low, high = (
                    block.numbers[[0, -1]] if box.conditional[j] else (box.low[j], box.high[j])
                )
                self.offsets[j] = low
                self.terms.append({self.add(0, 1, whole=False): high - low})
                self._levels[j] = dict.fromkeys(self.terms[-1], 1)
            elif block.step:
                self.terms.append({self.add(0, block.size - 1): block.step})
                self._levels[j] = dict.fromkeys(self.terms[-1], 1)
            else:
                self.terms.append({self.add(0, 1): gap for gap in block.numbers - self.offsets[j]})
                self.rows.append((dict.fromkeys(self.terms[-1], 1), 1, 1))
                self._levels[j] = {k: level for level, k in enumerate(self.terms[-1])}
        self._add_logic(logic)
        # The last unknown is the least distance from a limit, as a share of that row's reach.
        depth = self.add(0, 1, whole=False)
        reaches = limits.reach(box)
        for weights, low, high, reach in zip(
            limits.weights, limits.low, limits.high, reaches, strict=True
        ):
            row = {
                k: weights[j] * w for j in np.flatnonzero(weights) for k, w in self.terms[j].items()
            }
            # The solver's tolerance is absolute.
            unit = max(map(abs, row.values()), default=0) or 1
            scaled = {k: each / unit for k, each in row.items()}
            inset, shift = min(reach, (high - low) / 2) / unit, weights @ self.offsets
            self.rows.append(({**scaled, depth: -inset}, (low - shift) / unit, np.inf))
            self.rows.append(({**scaled, depth: inset}, -np.inf, (high - shift) / unit))

    def add(self, low: float, high: float, whole: bool = True) -> int:
        self.unknowns.append((low, high, whole))
        return len(self.unknowns) - 1

    def _add_logic(self, logic: Logic) -> None:
        """Give each run of levels an unknown that is 1 if the column lies in it."""
        named = [*logic.excluded, *logic.conditions.values()]
        picks: dict[int, list[tuple[int, int]]] = {}
        for j in sorted({j for masks in named for j in masks}):
            runs = LevelRuns(logic.weights[j], [masks[j] for masks in named if j in masks])
            picked = [self.add(0, 1) for _ in runs.first]
            self.rows.append((dict.fromkeys(picked, 1), 1, 1))
            for ends, low, high in ((runs.first, 0, np.inf), (runs.last, -np.inf, 0)):
                self.rows.append(
                    (self._levels[j] | dict(zip(picked, -ends, strict=True)), low, high)
                )
            picks[j] = list(zip(picked, runs.first, strict=True))

        def met(masks: Masks) -> dict[int, float]:
            return {k: 1 for j, mask in masks.items() for k, level in picks[j] if mask[level]}

        self.rows += [(met(rule), 0, len(rule) - 1) for rule in logic.excluded]
        for j, condition in logic.conditions.items():
            active = self.add(0, 1)
            self.rows.append((met(condition) | {active: -1}, -np.inf, len(condition) - 1))
            self.rows += [(met({i: mask}) | {active: -1}, 0, 1) for i, mask in condition.items()]
            self.rows.append((self._levels[j] | {active: -len(logic.weights[j])}, -np.inf, 0))
            self.terms[j], self.offsets[j] = self.terms[j] | {active: self.offsets[j]}, 0

    def _add_mixture(self, block: Simplex) -> None:
        amounts = [self.add(low, high) for low, high in zip(block.low, block.high, strict=True)]
        present = [self.add(0, 1) for _ in amounts]
        self.terms += [{k: block.step} for k in amounts]
        self.rows.append(
            (dict.fromkeys(amounts, 1), block.total * (not block.partial), block.total)
        )
        self.rows.append((dict.fromkeys(present, 1), 0, block.slots or block.width))
        for k, on, least, most in zip(amounts, present, block.least, block.high, strict=False):
            self.rows += [({k: 1, on: -least}, 0, np.inf), ({k: 1, on: -most}, -np.inf, 0)]


def interior_point(product: Product, limits: Limits, box: Box) -> Floats:
    """Return an `x` well inside the limits. Ranges without a step need not lie on their grid."""
    programme = _Programme(product, limits, box)
    matrix = dok_array((len(programme.rows), len(programme.unknowns)))
    for i, (entries, _, _) in enumerate(programme.rows):
        for k, each in entries.items():
            matrix[i, k] = each
    lows, highs = zip(*(row[1:] for row in programme.rows), strict=True)
    least, most, whole = np.array(programme.unknowns, float).T
    costs = np.zeros(len(whole))
    costs[-1] = -1

    def solve(integrality: Floats) -> OptimizeResult:
        return milp(
            costs,
            integrality=integrality.astype(int),
            bounds=Bounds(least, most),
            constraints=LinearConstraint(matrix.tocsr(), lows, highs),
            options={"node_limit": _NODES, "time_limit": _SECONDS, "mip_rel_gap": 0.5},
        )

    result = solve(whole)
    if result.x is None:
        raise Infeasible(result.status == _INFEASIBLE, solve(0 * whole).x is not None)
    found = np.where(whole, np.rint(result.x), result.x)
    sums = [sum(weight * found[k] for k, weight in terms.items()) for terms in programme.terms]
    return np.array(sums + programme.offsets, float)
