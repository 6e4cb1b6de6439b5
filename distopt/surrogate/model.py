"""The GPyTorch model and its hyperpriors. Inputs lie in [0, 1], and values are standardised."""

import math
from dataclasses import dataclass
from typing import Any

import gpytorch
import torch
from torch import Tensor

from distopt.surrogate.matern import matern
from distopt.surrogate.options import KernelName
from distopt.surrogate.structure import TERMS, term_matrices

OFFSET_VARIANCE = 1.0
"""Prior variance of the unknown constant mean, which is part of the kernel."""

Prior = tuple[float, float]
"""The median of a positive hyperparameter, and the standard deviation of its logarithm."""


def _priors(name: KernelName, d: int) -> dict[str, list[Prior]]:
    if name in ("structured", "adaptive"):
        return {
            "noise": [(5e-3, 2.5)],
            "variance": [(0.2, 1.5)],
            "length": [(0.3 * d**0.5, 1.0)],
            "stretches": [(1.0, 0.5)] * d,
            "weights": list(TERMS.values()),
            "turn": [(0.5, 1.5)] * (name == "adaptive"),
        }
    # BoTorch's defaults (Hvarfner et al., ICML 2024), as densities of the logarithms.
    length = (math.exp(2**0.5 - 3) * d**0.5, 3**0.5)
    return {
        "noise": [(math.exp(-5), 1.0)],
        "variance": [(1.0, 1.0)],
        "length": [length] * (d if name == "matern" else 1),
        "stretches": [],
        "weights": [],
        "turn": [],
    }


@dataclass(frozen=True)
class Metric:
    """Maps designs to where the Matérn measures their distance."""

    lengths: Tensor
    directions: Tensor | None

    def __call__(self, x: Tensor) -> Tensor:
        scaled = x / self.lengths
        return scaled if self.directions is None else torch.cat([scaled, x @ self.directions], 1)


class Kernel(gpytorch.kernels.Kernel):  # type: ignore[misc]
    """Constant + variance × Matérn 5/2 + the weighted terms of `structure`, if it has them.

    `raw` holds every hyperparameter of the model as its distance from the prior's median, in
    standard deviations. That makes the fit well scaled and its prior a standard normal.
    """

    def __init__(self, name: KernelName, d: int) -> None:
        super().__init__()
        priors = _priors(name, d)
        self._sizes = [len(each) for each in priors.values()]
        self.structured = bool(priors["weights"])
        flat = torch.tensor([p for each in priors.values() for p in each], dtype=torch.float64)
        self._centre, self._spread = flat[:, 0].log(), flat[:, 1]
        self._noise_floor = 1e-6 if self.structured else 1e-4
        self.adaptive = name == "adaptive"
        self.directions: Tensor | None = None
        """Columns along which distance counts for more; the fit decides how much more."""
        self.register_parameter("raw", torch.nn.Parameter(torch.zeros_like(self._centre)))

    def unpack(self) -> tuple[Tensor, Tensor, Metric, Tensor]:
        """Return the noise variance, the Matérn's variance and metric, and the terms' weights."""
        values = torch.addcmul(self._centre, self._spread, self.raw).exp()
        noise, variance, length, stretches, weights, turn = values.split(self._sizes)
        lengths = length * stretches if len(stretches) else length
        metric = Metric(lengths, None if self.directions is None else self.directions * turn)
        return noise + self._noise_floor, variance, metric, weights

    def terms(self, a: Tensor, b: Tensor) -> Tensor | None:
        """Return the part of the work that no hyperparameter changes."""
        return term_matrices(a, b).flatten(1) if self.structured else None

    def covariance(self, a: Tensor, b: Tensor, terms: Tensor | None) -> tuple[Tensor, Tensor]:
        """Return the kernel matrix, and the noise variance."""
        noise, variance, metric, weights = self.unpack()
        matrix = variance * matern(metric(a), metric(b)) + OFFSET_VARIANCE
        return matrix if terms is None else matrix + (weights @ terms).view_as(matrix), noise

    def forward(self, x1: Tensor, x2: Tensor, diag: bool = False, **params: Any) -> Tensor:
        if x1.dim() > 2:  # BoTorch's acquisitions ask for batches of matrices.
            return torch.stack([self.forward(a, b, diag) for a, b in zip(x1, x2, strict=True)])
        matrix = self.covariance(x1, x2, self.terms(x1, x2))[0]
        return matrix.diagonal() if diag else matrix


def log_density(matrix: Tensor, noise: Tensor, z: Tensor) -> Tensor:
    """Return log N(z; 0, matrix + noise I), up to a constant."""
    density: Tensor = _LogDensity.apply(matrix, noise, z)  # type: ignore[no-untyped-call]
    return density


def factorise(matrix: Tensor, noise: Tensor | float) -> Tensor:
    """Return the Cholesky factor of matrix + noise I, adding jitter if it must."""
    noisy = matrix.clone()
    noisy.diagonal().add_(noise)
    for jitter in (1e-8, 1e-6, 1e-4):
        factor, failed = torch.linalg.cholesky_ex(noisy)
        if not failed:
            return factor  # type: ignore[no-any-return]
        noisy.diagonal().mul_(1 + jitter)
    raise FloatingPointError("the covariance matrix is not positive definite")


class _LogDensity(torch.autograd.Function):
    """The exact likelihood without GPyTorch's lazy operators, which dominate at our sizes."""

    @staticmethod
    def forward(ctx: Any, matrix: Tensor, noise: Tensor, z: Tensor) -> Tensor:
        factor = factorise(matrix, noise)
        alpha = torch.cholesky_solve(z[:, None], factor)[:, 0]
        ctx.save_for_backward(factor, alpha)
        return -0.5 * (z @ alpha) - factor.diagonal().log().sum()

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        factor, alpha = ctx.saved_tensors
        scale = float(gradients[0])
        pull = torch.cholesky_inverse(factor).T.addr_(
            alpha, alpha, beta=-scale / 2, alpha=scale / 2
        )
        return pull, pull.trace()[None], -scale * alpha
