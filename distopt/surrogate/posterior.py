"""A fitted GP as an immutable value: hyperparameters, a Cholesky factor and weights."""

import copy
from collections.abc import Callable

import torch
from torch import Tensor

from distopt.surrogate.matern import matern
from distopt.surrogate.model import OFFSET_VARIANCE, Kernel, factorise
from distopt.surrogate.structure import Structure

_CELLS = 2**17
"""Entries of a cross-covariance made at once: small enough to stay in the processor's cache."""
_EXACT = 1e-6
_DIRECTIONS = 10


class Posterior:
    """The latent function given standardised values `z` at `x`, all on the model's scales."""

    def __init__(self, kernel: Kernel, x: Tensor, z: Tensor) -> None:
        with torch.no_grad():
            noise, variance, self._metric, self._weights = kernel.unpack()
        self.noise, self._variance = float(noise), float(variance)
        self._anchor(x)
        self._factor = factorise(self._in_parts(self._cross, x), self.noise)
        self._weigh(torch.cholesky_solve(z[:, None], self._factor))
        self.fitted = z - self.noise * self._alpha[:, 0]
        """The mean at `x`."""

    def _anchor(self, x: Tensor) -> None:
        self._x, self._scaled = x, self._metric(x)
        self._structure = Structure(x, self._weights) if len(self._weights) else None

    def _weigh(self, alpha: Tensor) -> None:
        self._alpha, self._offset = alpha, OFFSET_VARIANCE * float(alpha.sum())
        self._rough_mean = self._structure.table @ alpha if self._structure else alpha

    def _in_parts(self, compute: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
        rows = max(_CELLS // self._x.shape[0], 256)
        return compute(x) if x.shape[0] <= rows else torch.cat([compute(p) for p in x.split(rows)])

    def _smooth(self, x: Tensor) -> Tensor:
        correlation = matern(self._metric(x), self._scaled)
        if self._structure is None:
            return self._variance * correlation
        return self._structure.add_trend(correlation, x, self._variance)

    def _cross(self, x: Tensor) -> Tensor:
        cross = self._smooth(x).add_(OFFSET_VARIANCE)
        return (
            cross.add_(self._structure.rough(x, self._structure.table))
            if self._structure
            else cross
        )

    def _prior_variance(self, x: Tensor) -> Tensor | float:
        stationary = self._variance + OFFSET_VARIANCE
        return self._structure.variance(x) + stationary if self._structure else stationary

    def _whiten(self, cross: Tensor) -> Tensor:
        solved: Tensor = torch.linalg.solve_triangular(
            self._factor.T, cross, upper=True, left=False
        )
        return solved

    def mean(self, x: Tensor) -> Tensor:
        """(m, d) -> (m,); several times cheaper than `moments`."""
        mean = self._in_parts(lambda part: self._smooth(part) @ self._alpha, x)
        if self._structure:
            mean = mean + self._structure.rough(x, self._rough_mean)
        return mean[:, 0] + self._offset

    def moments(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Return the mean and the variance without noise, differentiable in `x`."""
        mean, explained = self._in_parts(self._project, x).unbind(1)
        return mean, (self._prior_variance(x) - explained).clamp_min(1e-12)

    def _project(self, x: Tensor) -> Tensor:
        """The mean, and the variance that the data explains: (m, d) -> (m, 2)."""
        cross = self._cross(x)
        whitened = self._whiten(cross)
        return torch.cat([cross @ self._alpha, (whitened * whitened).sum(1, keepdim=True)], 1)

    def assuming(self, x: Tensor) -> "Posterior":
        """Return the posterior after measuring `x` and finding just what was expected.

        The measurement is taken as exact: a noisy one would hardly discourage its own repeat.
        """
        grown, n = copy.copy(self), len(self._x)
        grown._anchor(torch.cat([self._x, x]))
        cross = grown._cross(x)
        left = self._whiten(cross[:, :n])
        grown._factor = torch.block_diag(
            self._factor, factorise(cross[:, n:] - left @ left.T, _EXACT)
        )
        grown._factor[n:, :n] = left
        grown._weigh(torch.cat([self._alpha, x.new_zeros(len(x), 1)]))
        return grown

    def directions(self, x: Tensor) -> Tensor:
        """Return the principal directions of the mean's gradient at `x`, the strongest of length 1.

        This is the average gradient outer product. Across a
        rotated valley it is large, and along it small.
        """
        with torch.enable_grad():
            x = x.clone().requires_grad_()
            slopes = torch.nn.functional.normalize(torch.autograd.grad(self.mean(x).sum(), x)[0])
        sizes, axes = torch.linalg.eigh(slopes.T @ slopes)
        scaled: Tensor = axes * (sizes / sizes[-1].clamp_min(1e-12)).clamp_min(0).sqrt()
        return scaled[:, -_DIRECTIONS:]

    def held_out(self, rows: Tensor, precision: Tensor) -> tuple[Tensor, Tensor]:
        """Return the errors and variances, with noise, of predicting `rows` from all the others."""
        covariance = torch.linalg.inv(precision[rows][:, rows])
        return covariance @ self._alpha[rows, 0], covariance.diagonal()

    def precision(self) -> Tensor:
        """Return the inverse of the data's covariance, which `held_out` needs."""
        return torch.cholesky_inverse(self._factor)
