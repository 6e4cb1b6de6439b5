"""The Matérn 5/2 correlation, with a backward pass that is two matrix products."""

from typing import Any

import torch
from torch import Tensor


def matern(a: Tensor, b: Tensor) -> Tensor:
    """Return (1 + r + r²/3) exp(−r) for r = √5 |a − b|: (m, d), (n, d) -> (m, n)."""
    correlation: Tensor = _Matern.apply(a, b)  # type: ignore[no-untyped-call]
    return correlation


class _Matern(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor) -> Tensor:
        squares = torch.addmm(b.square().sum(1), a, b.T, beta=5, alpha=-10)
        squares.add_(a.square().sum(1, keepdim=True), alpha=5).clamp_min_(0)
        r = squares.sqrt()
        decay = r.clamp_max(60).neg_().exp_()  # Subnormal numbers would slow all that follows.
        slope = r.add_(1).mul_(decay)
        ctx.save_for_backward(a, b, slope)
        return torch.addcmul(slope, squares, decay, value=1 / 3, out=squares)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, Tensor | None]:
        a, b, slope = ctx.saved_tensors
        pull = gradients[0] * slope  # dk/da = −5/3 (1 + r) exp(−r) (a − b)

        def towards(own: Tensor, other: Tensor, pull: Tensor) -> Tensor:
            return torch.addmm(
                pull.sum(1, keepdim=True) * own, pull, other, beta=-5 / 3, alpha=5 / 3
            )

        wants_a, wants_b = ctx.needs_input_grad
        return towards(a, b, pull) if wants_a else None, towards(b, a, pull.T) if wants_b else None
