"""How much a normally distributed outcome is expected to gain, in logarithms."""

import math
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from scipy.special import erfcx
from torch import Tensor


def log_ei(gap: Tensor, sd: Tensor) -> Tensor:
    """Return log E[max(0, G)] for G ~ N(gap, sd²), accurate far into the tail.

    With u = gap / sd, EI = sd φ(u) (1 + u Φ(u) / φ(u)), and the ratio is a scaled erfc (Ament et
    al., NeurIPS 2023). Past u = 20 EI is the gap, so raising sd there only prevents an overflow.
    """
    score: Tensor = _LogEi.apply(gap, sd)  # type: ignore[no-untyped-call]
    return score


class _LogEi(torch.autograd.Function):
    """One node in place of twenty: on the few designs of a gradient step, nodes are the cost."""

    @staticmethod
    def forward(ctx: Any, gap: Tensor, sd: Tensor) -> Tensor:
        gain = gap.detach().numpy()
        width = np.maximum(sd.detach().numpy(), gain / 20)
        u = gain / width
        near = np.maximum(u, -1e4)
        ctx.ratio = (math.pi / 2) ** 0.5 * erfcx(near * -(0.5**0.5))
        ctx.share = width * (1 + near * ctx.ratio)
        return torch.as_tensor(np.log(ctx.share) - 0.5 * (u * u + math.log(2 * math.pi)))

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor]:
        by_sd = gradients[0].numpy() / ctx.share  # dEI/dsd = φ(u), and dEI/dgap = Φ(u).
        return torch.as_tensor(by_sd * ctx.ratio), torch.as_tensor(by_sd)


def log_chance(mean: Tensor, sd: Tensor, low: float, high: float) -> Tensor:
    """Return log P(low < Y < high) for Y ~ N(mean, sd²)."""
    if math.isinf(low) or math.isinf(high):
        margin = high - mean if math.isinf(low) else mean - low
        return torch.special.log_ndtr(margin / sd)  # type: ignore[no-any-return]
    distance, half = (mean - (low + high) / 2).abs(), (high - low) / 2
    outer, inner = (torch.special.log_ndtr((edge - distance) / sd) for edge in (half, -half))
    return outer + torch.log(1e-300 - torch.expm1(inner - outer))  # type: ignore[no-any-return]


def folded(mean: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
    """Return the mean and variance of |Y| for a normal Y."""
    size = mean.abs() + 2 * log_ei(-mean.abs(), variance.sqrt()).exp()
    return size, (mean.square() + variance - size.square()).clamp_min(1e-12)


class Hypervolume:
    """BoTorch's expected hypervolume improvement over `losses`, for independent objectives.

    The volume is counted up to the worst loss of each objective.
    """

    def __init__(self, losses: Tensor, worst: Tensor) -> None:
        from botorch.acquisition.multi_objective import ExpectedHypervolumeImprovement
        from botorch.utils.multi_objective.box_decompositions import FastNondominatedPartitioning

        reference = -worst - 1e-3
        cells = FastNondominatedPartitioning(reference, -losses)
        self._gain = ExpectedHypervolumeImprovement(_Given(), reference.tolist(), cells)
        self._rows = max(1, 2**20 // (self._gain.cell_lower_bounds.numel() * 2 ** len(worst)))

    def log_gain(self, mean: Tensor, variance: Tensor) -> Tensor:
        """(m, objectives) twice -> (m,). Where the gain underflows, lower losses rank higher."""
        moments = torch.cat([-mean, variance], 1)[:, None]
        gain = torch.cat([self._gain(part) for part in moments.split(self._rows)])
        return torch.logaddexp(gain.clamp_min(1e-300).log(), -30 - mean.sum(1))


class _Given:
    """Stands in for a BoTorch model: its input is the means and variances themselves."""

    def posterior(self, moments: Tensor, **_: Any) -> SimpleNamespace:
        mean, variance = moments.chunk(2, -1)
        return SimpleNamespace(mean=mean, variance=variance)
