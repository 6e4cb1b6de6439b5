"""One outcome's GP, kept up to date as measurements arrive."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor

from distopt.arrays import Bools, Floats
from distopt.surrogate.frame import Frame
from distopt.surrogate.model import Kernel, log_density
from distopt.surrogate.options import SurrogateOptions
from distopt.surrogate.posterior import Posterior
from distopt.surrogate.warp import Warp, box_cox, positive

FIT_UP_TO = 400
"""Hyperparameters are fitted on at most this many designs; predictions use all of them."""
_WARM_STEPS, _COLD_STEPS = 12, 30
_RESTART_GROWTH = 1.5
_POWER_SD = 0.5
_LARGEST = 1e50
"""Larger values, which stand for "very bad", would overflow when raised to a power."""


@dataclass(frozen=True)
class Fit:
    """A posterior with the maps that lead to its scales."""

    posterior: Posterior
    warp: Warp
    frame: Frame
    fallback: str | None = None

    def mean(self, features: Tensor) -> Tensor:
        return self.posterior.mean(self.frame(features))

    def moments(self, features: Tensor) -> tuple[Tensor, Tensor]:
        return self.posterior.moments(self.frame(features))

    def assuming(self, features: Tensor) -> "Fit":
        return replace(self, posterior=self.posterior.assuming(self.frame(features)))


class Regression:
    """Maximises the posterior density of the hyperparameters, starting from the last fit."""

    def __init__(self, options: SurrogateOptions, amounts: Bools) -> None:
        """`amounts` says of each feature whether it is a mixture's component that may be absent."""
        self._options, self._kernel = options, Kernel(options.kernel, len(amounts))
        self._amounts = amounts & self._kernel.structured
        self._raw = np.zeros(len(self._kernel.raw) + 1)  # The last entry gives the warp's power.
        self._fitted_at = self._restarted_at = 0
        self._last: Posterior | None = None
        self.evidence = -np.inf
        """The last fit's log posterior density, per design and in the units of the values."""

    def fit(self, features: Floats, values: Floats) -> Fit:
        """Model `values`, for which smaller is better. A numerical failure is survived."""
        values = values.clip(-_LARGEST, _LARGEST)
        frame = Frame.around(features, self._amounts)
        x, fallback = frame(torch.tensor(features)), None
        if len(x) > self._fitted_at * (1 + self._options.refit_growth) or self._is_upset(values):
            try:
                self._tune(x, values)
            except FloatingPointError as error:
                fallback = f"kept the last hyperparameters, because the GP fit failed: {error}"
        try:
            return Fit(*self._condition(x, values), frame, fallback)
        except FloatingPointError as error:
            self._raw = np.zeros_like(self._raw)
            fallback = f"reset the GP's hyperparameters, because {error}"
            return Fit(*self._condition(x, values), frame, fallback)

    def _is_upset(self, values: Floats) -> bool:
        """Whether a new value dwarfs those that the hyperparameters were fitted to."""
        return bool(np.ptp(values) > 5 * np.ptp(values[: self._fitted_at]))

    def _condition(self, x: Tensor, values: Floats) -> tuple[Posterior, Warp]:
        self._kernel.raw.data = torch.tensor(self._raw[:-1])
        warp = Warp.of(values, 1 + _POWER_SD * float(self._raw[-1]))
        self._last = Posterior(self._kernel, x, torch.tensor(warp(values)))
        return self._last, warp

    def _tune(self, x: Tensor, values: Floats) -> None:
        n, starts = len(x), [(self._raw, _WARM_STEPS)] * bool(self._fitted_at)
        if n > self._restarted_at * _RESTART_GROWTH:
            starts.append((np.zeros_like(self._raw), _COLD_STEPS))
            self._restarted_at = n
        self._fitted_at = n
        if np.ptp(values) == 0:
            return
        origin, unit = positive(values)
        rows = np.linspace(0, n - 1, min(n, FIT_UP_TO)).round().astype(int)
        rows = np.argsort(values, kind="stable")[rows]
        x, logs = x[rows], torch.tensor(np.log((values[rows] - origin) / unit))
        kernel, terms = self._kernel, self._kernel.terms(x, x)
        plain = logs.exp()
        if kernel.adaptive and self._last:
            kernel.directions = self._last.directions(x[: math.ceil(0.6 * len(x))])  # The best.

        def loss(raw: Floats) -> tuple[float, Floats]:
            kernel.raw.data, bend = (
                torch.tensor(raw[:-1]),
                torch.tensor(raw[-1], requires_grad=True),
            )
            with torch.enable_grad():
                bent = box_cox(logs, 1 + _POWER_SD * bend) if self._options.warp else plain
                sd, mean = torch.std_mean(bent, correction=0)
                density = log_density(*kernel.covariance(x, x, terms), (bent - mean) / sd)
                density = density + _POWER_SD * bend * logs.sum() - len(x) * sd.log()
                slopes = torch.autograd.grad(density, [kernel.raw, bend])
            slope = np.append(slopes[0].numpy(), slopes[1].item() * self._options.warp)
            if not np.isfinite(slope).all():
                raise FloatingPointError("the likelihood is not finite")
            return (raw @ raw / 2 - density.item()) / len(x) ** 0.5, (raw - slope) / len(x) ** 0.5

        bounds = [(-6.0, 6.0)] * (len(self._raw) - 1) + [(-3.0, 3.0)]
        results = [
            minimize(
                loss,
                start,
                jac=True,
                method="L-BFGS-B",
                bounds=bounds,
                options={"maxfun": steps, "ftol": 1e-5, "gtol": 0.02},
            )
            for start, steps in starts
        ]
        best = min(results, key=lambda result: float(result.fun))
        self._raw, self.evidence = best.x, -float(best.fun) / len(x) ** 0.5 - np.log(unit)
