"""Finds designs inside tight linear constraints, or proves that there are none."""

from collections.abc import Mapping

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.sparse import dok_array

from distopt.arrays import Ints
from distopt.space.limits import Limits
from distopt.space.product import Product
from distopt.space.simplex import Simplex

_CORNERS = 8
_NODE_LIMIT = 20_000


def corners(product: Product, limits: Limits, rng: np.random.Generator) -> Ints:
    """Solve an integer programme in a few random directions. No rows: it has no solution."""
    width = len(product.low)
    low, high = product.low.tolist(), product.high.tolist()
    rows: list[tuple[Mapping[int, float], float, float]] = []
    # Column j's number is offsets[j] + sum(weight * unknown) over terms[j].
    terms: list[dict[int, float]] = []
    offsets = np.zeros(width)

    def switches(count: int) -> range:
        low.extend([0] * count)
        high.extend([1] * count)
        return range(len(low) - count, len(low))

    for block, at in product.blocks:
        columns = range(at.start, at.stop)
        if isinstance(block, Simplex):
            terms += [{j: block.step} for j in columns]
            present = switches(block.width)
            rows.append((dict.fromkeys(columns, 1), block.total * (not block.partial), block.total))
            rows.append((dict.fromkeys(present, 1), 0, block.slots or block.width))
            for j, on, least, most in zip(columns, present, block.least, block.high, strict=False):
                rows += [({j: 1, on: -least}, 0, np.inf), ({j: 1, on: -most}, -np.inf, 0)]
            continue
        gaps = np.diff(block.numbers)
        if at.start not in limits.columns or np.allclose(gaps, gaps[:1], atol=0):
            offsets[at.start] = block.numbers[0]
            terms.append({at.start: gaps[:1].sum()})
        else:
            chosen = switches(block.size)
            terms.append(dict(zip(chosen, block.numbers, strict=True)))
            rows.append((dict.fromkeys(chosen, 1), 1, 1))
            rows.append(({at.start: -1, **{on: level for level, on in enumerate(chosen)}}, 0, 0))
    for weights, least, most in zip(limits.weights, limits.low, limits.high, strict=True):
        row = {k: weights[j] * each for j in limits.columns for k, each in terms[j].items()}
        unit = max(map(abs, row.values()), default=0) or 1  # The solver's tolerance is absolute.
        shift = weights @ offsets
        scaled = {k: each / unit for k, each in row.items()}
        rows.append((scaled, (least - shift) / unit, (most - shift) / unit))

    matrix = dok_array((len(rows), len(low)))
    for i, (entries, _, _) in enumerate(rows):
        for k, each in entries.items():
            matrix[i, k] = each
    constraint = LinearConstraint(matrix.tocsr(), [r[1] for r in rows], [r[2] for r in rows])
    found = []
    for _ in range(_CORNERS):
        direction = np.zeros(len(low))
        direction[:width] = rng.normal(size=width) / np.maximum(product.high - product.low, 1)
        result = milp(
            direction,
            integrality=np.ones(len(low), int),
            bounds=Bounds(low, high),
            constraints=constraint,
            options={"node_limit": _NODE_LIMIT, "mip_rel_gap": 0.5},
        )
        if result.x is None:
            break
        found.append(np.rint(result.x[:width]))
    return np.array(found, np.int64).reshape(-1, width)
