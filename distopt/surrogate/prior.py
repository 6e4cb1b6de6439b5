"""The hyperparameters of each kind of kernel, and what is believed of them before any data."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from distopt.arrays import Bools, Floats, Ints
from distopt.space.coding import Coding
from distopt.surrogate.embedding import Embedding
from distopt.surrogate.options import KernelName

ROUGH_LENGTHS = (0.03, 0.08, 0.25)
"""The length scales of the one-variable terms, as shares of a range."""
PRIORS = {
    "noise": (0.02, 2.5),
    "variance": (0.5, 1.4),  # of the Matérn
    "length": (0.18, 0.7),  # of the Matérn, over the root of the number of variables
    "relevance": (1.0, 0.6),  # each variable's factor on its distances and its levels' effects
    **{f"rough {length}": (0.02, 2.0) for length in ROUGH_LENGTHS},
    "linear": (1.5, 1.6),
    "levels": (4.0, 1.0),  # the effect of each level of a choice
    "square": (0.1, 2.0),  # each variable's own curvature
    "bowl": (0.3, 2.0),  # the curvature that all share, which a few designs can show
    "pairs": (0.3, 2.5),
    "power": (0.85, 0.25),  # to which the amounts in a mixture are raised
    "descriptors": (0.4, 0.9),  # a choice's factor on all of its descriptors
    "descriptor": (1.0, 0.7),  # each one's own factor
    "identity": (1.0, 0.6),  # the factor on what its descriptors do not say of a level
}
"""The structured kernels' log-normal priors: a median, and the sd of the logarithm. Variances are
in those of the standardised values."""
_LEAST_NOISE, _LEAST_PLAIN_NOISE = 1e-6, 1e-4
"""Variances that keep the covariance matrix positive definite. The second is BoTorch's."""
_DESCRIPTOR_DISTANCE = 12**-0.5
"""Brings levels as close to each other in their descriptors as draws from a range are."""
_DESCRIPTOR_SQUARE = 0.25
"""Gives a descriptor's square half the variance of its linear effect: the best level often lies in
the middle, as on a volcano plot."""


class Scales(NamedTuple):
    """The positive numbers that a kernel is computed from; those that it lacks are empty."""

    noise: Floats
    variance: Floats
    distance: Floats
    """Each feature's inverse length scale."""
    power: Floats
    rough: Floats
    linear: Floats
    """The sd of each feature's coefficient, and likewise for the next two."""
    square: Floats
    bowl: Floats
    pairs: Floats
    """The factor on each feature within the products of two."""


class Prior:
    """Maps hyperparameters to scales: log(scales) = centre + loading @ hyperparameters.

    Each hyperparameter is thus a standard normal, which suits both the optimiser and the sampler.
    """

    def __init__(self, name: KernelName, coding: Coding) -> None:
        widths = np.diff(coding.edges)
        self.structured = name in ("structured", "adaptive")
        self.embedding = Embedding(coding)
        described = self.embedding.columns
        self.is_level: Bools = np.append(np.repeat(widths > 1, widths), described >= 0)
        """Which inputs belong to a choice. The inputs are the features, then the descriptors."""
        self._is_descriptor = np.arange(len(self.is_level)) >= coding.edges[-1]
        self.is_amount: Bools = coding.amounts & self.structured
        self.numeric = np.flatnonzero(~self.is_level)
        self.curved = np.append(self.numeric, np.flatnonzero(self._is_descriptor))
        """The inputs that have a square in the trend."""
        self.least_noise = _LEAST_NOISE if self.structured else _LEAST_PLAIN_NOISE
        features = len(self.is_level)
        extra = [1, len(ROUGH_LENGTHS), features, len(self.curved), 1, features]
        edges = np.cumsum([0, 1, 1, features, *(extra if self.structured else [0] * len(extra))])
        self._slices = [slice(*pair) for pair in pairwise(edges)]
        self._centre = np.zeros(edges[-1])
        self._entries: list[tuple[Ints, Ints, Floats]] = []
        if self.structured:
            self._declare_structured(
                np.append(np.repeat(np.arange(len(widths)), widths), described)
            )
        else:
            self._declare_plain(name == "isotropic")
        # The loading is sparse, and too small to repay the overhead of SciPy's sparse arrays.
        self._rows, self._columns, self._loads = map(
            np.concatenate, zip(*self._entries, strict=True)
        )
        self.size = len(self._entries)

    def scales(self, hyperparameters: Floats) -> Scales:
        loaded = self._loads * hyperparameters[self._columns]
        return self._split(
            np.exp(self._centre + np.bincount(self._rows, loaded, len(self._centre)))
        )

    def gradient(self, by_log_scales: Scales) -> Floats:
        """Carry derivatives by the scales' logarithms to the hyperparameters."""
        loaded = self._loads * np.concatenate(by_log_scales)[self._rows]
        return np.bincount(self._columns, loaded).astype(float)

    def zeros(self) -> Scales:
        return self._split(np.zeros_like(self._centre))

    def _split(self, flat: Floats) -> Scales:
        return Scales(*(flat[part] for part in self._slices))

    def _declare(self, prior: tuple[float, float], **exponents: Floats | float) -> None:
        """Add a hyperparameter, which multiplies each named scale when raised to its exponent."""
        column = np.zeros_like(self._centre)
        for name, exponent in exponents.items():
            getattr(self._split(column), name)[:] = exponent
        if len(rows := np.flatnonzero(column)):
            self._centre += math.log(prior[0]) * column
            self._entries.append(
                (rows, np.full_like(rows, len(self._entries)), prior[1] * column[rows])
            )

    def _declare_plain(self, isotropic: bool) -> None:
        """BoTorch's defaults (Hvarfner et al., ICML 2024), as densities of the logarithms."""
        d = len(self.is_level)
        self._declare((math.exp(-5), 1.0), noise=1)
        self._declare((1.0, 1.0), variance=1)
        length = (math.exp(2**0.5 - 3) * (~self._is_descriptor).sum() ** 0.5, 3**0.5)
        if isotropic:
            self._declare(length, distance=-1)
            self._declare(PRIORS["descriptors"], distance=1.0 * self._is_descriptor)
            return
        for feature in range(d):
            self._declare(length, distance=-1.0 * (np.arange(d) == feature))

    def _declare_structured(self, variable_of: Ints) -> None:
        d, is_level = variable_of.max() + 1, self.is_level
        # The terms are sums over the variables, so each variable takes a share of their variance.
        fixed = self._split(self._centre)
        fixed.rough[:] = -math.log(d)
        for factors in (fixed.distance, fixed.linear, fixed.square, fixed.bowl, fixed.pairs):
            factors[:] = -math.log(d) / 2
        self._declare(PRIORS["noise"], noise=1)
        self._declare(PRIORS["variance"], variance=1)
        self._declare(PRIORS["length"], distance=-1)
        for variable in range(d):
            own = 1.0 * (variable_of == variable)
            self._declare(PRIORS["relevance"], distance=own, linear=own * is_level)
        if len(self.numeric):
            for length, own in zip(ROUGH_LENGTHS, np.eye(len(ROUGH_LENGTHS)), strict=True):
                self._declare(PRIORS[f"rough {length}"], rough=own)
            self._declare(PRIORS["bowl"], bowl=1 / 2)
        self._declare(PRIORS["linear"], linear=~is_level / 2)
        self._declare(PRIORS["levels"], linear=is_level / 2, square=is_level[self.curved] / 2)
        self._declare(PRIORS["square"], square=~is_level[self.curved] / 2)
        self._declare(PRIORS["pairs"], pairs=1 / 4)
        self._declare(PRIORS["power"], power=float(self.is_amount.any()))
        fixed.distance[self._is_descriptor] += math.log(_DESCRIPTOR_DISTANCE)
        fixed.square[len(self.numeric) :] += np.log(_DESCRIPTOR_SQUARE / self.embedding.sizes)
        for variable in np.unique(self.embedding.columns):
            own = variable_of == variable
            self._declare_factor("identity", own & ~self._is_descriptor)
            self._declare_factor("descriptors", own & self._is_descriptor)
        for descriptor in np.flatnonzero(self._is_descriptor):
            self._declare_factor("descriptor", np.arange(len(is_level)) == descriptor)

    def _declare_factor(self, name: str, inputs: Bools) -> None:
        """Add a hyperparameter that scales some inputs in every term."""
        own = inputs.astype(float)
        self._declare(PRIORS[name], distance=own, linear=own, square=own[self.curved], pairs=own)
