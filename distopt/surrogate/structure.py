"""The structured kernel's extra terms: one-variable effects, and a quadratic trend.

Each term has a fixed shape and a learned weight, so a fit computes their matrices only once.
"""

from functools import cache, cached_property

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from distopt.surrogate.matern import matern

ROUGH_SCALES = (0.03, 0.08, 0.25)
TERMS = {
    **{f"rough {scale}": (0.02, 2.0) for scale in ROUGH_SCALES},
    "linear": (0.6, 2.0),
    "square": (0.1, 2.0),  # each variable's own curvature
    "bowl": (1.0, 1.5),  # the curvature that all share, which a few designs can show
    "pairs": (0.3, 2.5),
}
"""Each term's prior: the median of its weight, and the standard deviation of the logarithm."""
_KNOTS = 101


@cache
def _rough_kernels() -> Tensor:
    """One-variable Matérn kernels between the knots: (scales, knots, knots)."""
    knots = torch.linspace(0, 1, _KNOTS, dtype=torch.float64)[:, None]
    return torch.stack([matern(knots / scale, knots / scale) for scale in ROUGH_SCALES])


def _cells(x: Tensor) -> tuple[Tensor, Tensor]:
    """The knot below each coordinate, and how far it lies towards the next."""
    position = x.clamp(0, 1) * (_KNOTS - 1)
    below = position.detach().long().clamp_max_(_KNOTS - 2)
    return below, position - below


class Structure:
    """The weighted sum of the terms between any designs and fixed `anchors`, both in [0, 1].

    The one-variable kernels are interpolated between knots. Their values against the anchors are
    tabulated, so that a design costs a look-up a variable and no (m, n, d) array arises.
    """

    def __init__(self, anchors: Tensor, weights: Tensor) -> None:
        self._d, self._cells = anchors.shape[1], _cells(anchors.T)
        rough, self._trend = weights[: len(ROUGH_SCALES)], weights[len(ROUGH_SCALES) :].tolist()
        self._anchors = 2 * anchors - 1
        self._powers = self._trend_features(self._anchors).T
        self._profile = torch.tensordot(rough, _rough_kernels(), 1) / self._d

    @cached_property
    def table(self) -> Tensor:
        """The one-variable terms, a row for each knot and variable: (knots × d, n)."""
        below, share = (each.flatten() for each in self._cells)
        profile = self._profile.T.contiguous()
        table: Tensor = profile.index_select(1, below)
        table.lerp_(profile.index_select(1, below + 1), share)
        return table.view(_KNOTS * self._d, -1)

    def _trend_features(self, centred: Tensor) -> Tensor:
        linear, square, bowl, _ = ((weight / self._d) ** 0.5 for weight in self._trend)
        squares = 2 * centred.square() - 1
        return torch.cat([linear * centred, square * squares, bowl * squares.sum(1, True)], 1)

    def add_trend(self, base: Tensor, x: Tensor, scale: float = 1.0) -> Tensor:
        """Return `scale * base` plus the polynomial terms: (m, n), (m, d) -> (m, n)."""
        centred = 2 * x - 1
        products = centred @ self._anchors.T
        total = torch.addmm(base, self._trend_features(centred), self._powers, beta=scale)
        return total.addcmul_(products, products, value=self._trend[-1] / self._d**2)

    def rough(self, x: Tensor, table: Tensor) -> Tensor:
        """Look up the one-variable terms in `self.table`, or in its product with a matrix."""
        below, share = _cells(x)
        rows = below * self._d + torch.arange(self._d)
        shares = torch.cat([1 - share, share], 1)
        return embedding_bag(
            torch.cat([rows, rows + self._d], 1), table, per_sample_weights=shares, mode="sum"
        )

    def variance(self, x: Tensor) -> Tensor:
        """Return the sum of the terms between each design and itself."""
        share, centred = _cells(x)[1], 2 * x - 1
        same, adjacent = self._profile[0, :2].tolist()
        rough: Tensor = (same - 2 * (same - adjacent) * share * (1 - share)).sum(1)
        pairs: Tensor = self._trend[-1] * centred.square().mean(1).square()
        return rough + self._trend_features(centred).square().sum(1) + pairs


def term_matrices(a: Tensor, b: Tensor) -> Tensor:
    """Return each term at unit weight: (m, d), (n, d) -> (terms, m, n)."""
    zeros = a.new_zeros(len(a), len(b))

    def matrix(number: int, unit: Tensor) -> Tensor:
        term = Structure(b, unit)
        return term.rough(a, term.table) if number < len(ROUGH_SCALES) else term.add_trend(zeros, a)

    units = torch.eye(len(TERMS), dtype=a.dtype)
    return torch.stack([matrix(number, unit) for number, unit in enumerate(units)])
