"""What a regression model must do to serve as the surrogate of one outcome."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from distopt.arrays import Bools, Floats, Ints
from distopt.surrogate.warp import Warp


@dataclass(frozen=True)
class Observations:
    """The measurements of one outcome, a row each. None of them is missing."""

    x: Floats
    """The designs' features, (n, d): in the unit cube, unless a design lies outside the bounds."""
    y: Floats
    sd: Floats
    """Each value's known standard error, in its units; NaN where it is unknown."""
    censored: Ints
    """-1 where the true value is below `y`, +1 where it is above, and otherwise 0."""

    @classmethod
    def exact(cls, x: Floats, y: Floats) -> "Observations":
        """Return observations with no known errors and none censored."""
        return cls(x, y, np.full(len(y), np.nan), np.zeros(len(y), np.int64))

    @property
    def is_plain(self) -> bool:
        """Whether no error is known and nothing is censored."""
        return bool(np.isnan(self.sd).all() and not self.censored.any())

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: Ints | Bools | slice) -> "Observations":
        return Observations(self.x[rows], self.y[rows], self.sd[rows], self.censored[rows])


class Fit(Protocol):
    """A model conditioned on data. It is immutable, and must survive pickling.

    It speaks of `warp(y)`, the standardised values. Designs are features, (m, d), and m may be 0.
    """

    @property
    def warp(self) -> Warp:
        """The map from values to the scale of the fit. `Warp.of(y)` is a plain standardisation."""

    @property
    def fitted(self) -> Floats:
        """The mean at each observation: (n,)."""

    def mean(self, features: Floats) -> Floats:
        """Return the predicted means: (m,)."""

    def moments(self, features: Floats) -> Floats:
        """Return the means and the variances, which are positive and leave out noise: (2, m)."""

    def measurement(self, features: Floats) -> Floats:
        """Return the mean and the variance of a new measurement, with its noise: (2, m)."""

    def gradient(self, features: Floats, by_mean: Floats, by_variance: Floats) -> Floats:
        """Return the gradient of by_mean × mean + by_variance × variance at each design: (m, d)."""

    def with_pending(self, features: Floats) -> "Fit":
        """Return the fit once these designs have turned out exactly as predicted."""


class Model(Protocol):
    """A regression whose hyperparameters carry over from one call to the next.

    `tune` and `condition` raise `FloatingPointError` on a numerical failure, which the study
    survives. Both must cope with values that are all alike.
    """

    def tune(self, data: Observations, rng: np.random.Generator) -> object:
        """Fit the hyperparameters, drawing any random numbers from `rng`."""

    def condition(self, data: Observations) -> Fit:
        """Return the fit to `data` under the present hyperparameters."""

    def reset(self) -> None:
        """Forget the hyperparameters."""
