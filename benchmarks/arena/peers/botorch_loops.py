"""BoTorch as its documentation uses it: the logEI loop, and TuRBO-1."""

import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import gpytorch
import numpy as np
import torch
from botorch.acquisition import (
    AcquisitionFunction,
    LogExpectedImprovement,
    qLogExpectedImprovement,
)
from botorch.exceptions import ModelFittingError
from botorch.fit import fit_gpytorch_mll
from botorch.generation import MaxPosteriorSampling
from botorch.models import SingleTaskGP
from botorch.optim import optimize_acqf
from gpytorch.constraints import Interval
from gpytorch.kernels import MaternKernel, ScaleKernel
from gpytorch.likelihoods import GaussianLikelihood
from gpytorch.mlls import ExactMarginalLogLikelihood
from torch.quasirandom import SobolEngine

from benchmarks.arena.peers.cube import Cube, listed, unseen
from distopt.arrays import Floats
from distopt.space import Design, Space


class _Loop:
    """The record that both loops keep: points in the cube, and gains (BoTorch maximises)."""

    def __init__(self, space: Space, seed: int) -> None:
        self.cube = Cube(space)
        self.rng = np.random.default_rng(seed)
        self.points: Floats = np.empty((0, self.cube.dim))
        self.gains: Floats = np.empty(0)

    def ask(self, n: int) -> list[Design]:
        with self._seeded():
            return self.cube.designs(self._propose(n))

    def tell(self, designs: list[Design], values: Sequence[float]) -> None:
        self.points = np.vstack([self.points, self.cube.points(designs)])
        self.gains = np.append(self.gains, np.negative(values))

    def _propose(self, n: int) -> Floats:
        raise NotImplementedError

    def _measured(self, first: int = 0) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the points (n, dim) and gains (n, 1) from `first` on, without failures."""
        kept = first + np.flatnonzero(np.isfinite(self.gains[first:]))
        return torch.tensor(self.points[kept]), torch.tensor(self.gains[kept, None])

    @contextmanager
    def _seeded(self) -> Iterator[None]:
        """BoTorch draws from torch's global generator, and warns at most steps."""
        with torch.random.fork_rng(devices=[]), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            torch.manual_seed(int(self.rng.integers(2**31)))
            yield


def _fit(model: SingleTaskGP) -> SingleTaskGP:
    try:
        fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
    except ModelFittingError:  # BoTorch has retried and rolled back: one step on the prior's values
        model.eval()
    return model


class LogEI(_Loop):
    """At each step a new default `SingleTaskGP`, and logEI maximised by `optimize_acqf`.

    In a space of listed candidates, logEI is computed for every one that is left.
    """

    def __init__(self, space: Space, seed: int) -> None:
        super().__init__(space, seed)
        self.pool = space.features(listed(space)) if space.candidates_only else None

    def _propose(self, n: int) -> Floats:
        points, gains = self._measured()
        if not len(points):
            return self.cube.sample(self.rng, n)
        model = _fit(SingleTaskGP(points, gains))
        batch = self.points[:0]
        for _ in range(n):
            acquisition: AcquisitionFunction = (
                qLogExpectedImprovement(model, gains.max(), X_pending=torch.tensor(batch))
                if len(batch)
                else LogExpectedImprovement(model, gains.max())
            )
            batch = np.vstack([batch, self._best_new(acquisition, np.vstack([self.points, batch]))])
        return batch

    def _best_new(self, acquisition: AcquisitionFunction, seen: Floats) -> Floats:
        if self.pool is not None:
            return _highest(acquisition, unseen(self.pool, seen))
        peaks = self._peaks(acquisition)
        if len(fresh := unseen(self.cube.snap(peaks), seen)):
            return fresh[:1]
        # Every restart rounded to a known design: take the best new one around them.
        around = np.repeat(peaks, 50, axis=0)
        around = np.clip(around + self.rng.normal(0, 0.015, around.shape), 0, 1)
        others = np.vstack([self.cube.snap(around), self.cube.sample(self.rng, 100)])
        return _highest(acquisition, unseen(others, seen))

    def _peaks(self, acquisition: AcquisitionFunction) -> Floats:
        """Return where each restart ended, best first."""
        cube = self.cube
        sums = [
            (torch.tensor(axes), torch.tensor(weights), total)
            for axes, weights, total in cube.sums()
        ]
        peaks, heights = optimize_acqf(
            acquisition,
            bounds=torch.tensor([[0.0], [1.0]], dtype=torch.double).repeat(1, cube.dim),
            q=1,
            num_restarts=4 if sums else 10,  # a constraint brings in the far slower SLSQP
            raw_samples=512,
            equality_constraints=sums or None,
            return_best_only=False,
        )
        return np.asarray(peaks[heights.argsort(descending=True), 0].detach().numpy())


def _highest(acquisition: AcquisitionFunction, points: Floats) -> Floats:
    """Return the best of `points` as one row, or no row if there are none."""
    if not len(points):
        return points
    with torch.no_grad():
        return points[[int(acquisition(torch.tensor(points)[:, None]).argmax())]]


class TrustRegion:
    """The side of TuRBO's box, with the constants of BoTorch's TuRBO-1 tutorial."""

    def __init__(self, dim: int) -> None:
        self.dim = dim
        self.length = 0.8
        self._streak = 0  # successes in a row, or minus the failures

    @property
    def collapsed(self) -> bool:
        return self.length < 0.5**7

    def update(self, gain: float, best: float, batch: int) -> None:
        """Double after 10 successes in a row; halve after as many failed designs as variables."""
        success = gain > best + 1e-3 * abs(best)
        self._streak = max(self._streak, 0) + 1 if success else min(self._streak, 0) - 1
        if self._streak >= 10:
            self.length, self._streak = min(2 * self.length, 1.6), 0
        elif -self._streak >= math.ceil(max(4, self.dim) / batch):
            self.length, self._streak = self.length / 2, 0


class TuRBO(_Loop):
    """TuRBO-1 with Thompson sampling (Eriksson et al., NeurIPS 2019).

    Candidates are moved onto the space before the sample is drawn. When the region collapses, or
    holds no new design, the search forgets its data and starts again from 2 d random designs.
    """

    def __init__(self, space: Space, seed: int) -> None:
        super().__init__(space, seed)
        self.region = TrustRegion(self.cube.dim)
        self._first = 0  # the record before this belongs to abandoned regions
        self._needed = 2  # measurements before the region's model is used
        self._from_region = False

    def tell(self, designs: list[Design], values: Sequence[float]) -> None:
        if self._from_region:
            gain = -np.fmin.reduce(values)  # NaN, a failure, only if the whole batch failed
            self.region.update(gain, float(self._measured(self._first)[1].max()), len(designs))
        super().tell(designs, values)

    def _propose(self, n: int) -> Floats:
        points, gains = self._measured(self._first)
        self._from_region = False
        if len(points) >= self._needed:
            batch = points[:0].numpy() if self.region.collapsed else self._sample(points, gains, n)
            if len(batch):
                self._from_region = True
                return batch
            self.region = TrustRegion(self.cube.dim)
            self._first, self._needed = len(self.points), 2 * self.cube.dim
        return self.cube.sample(self.rng, n)

    def _sample(self, points: torch.Tensor, gains: torch.Tensor, n: int) -> Floats:
        kernel = MaternKernel(
            nu=2.5, ard_num_dims=self.cube.dim, lengthscale_constraint=Interval(0.005, 4.0)
        )
        model = SingleTaskGP(
            points,
            gains,
            covar_module=ScaleKernel(kernel),
            likelihood=GaussianLikelihood(noise_constraint=Interval(1e-8, 1e-3)),
        )
        with gpytorch.settings.max_cholesky_size(2**62):
            _fit(model)
            candidates = self._candidates(
                points[gains.argmax()].numpy(), kernel.lengthscale.detach().numpy().ravel()
            )
            if len(candidates) <= n:
                return candidates
            with torch.no_grad():
                sampler = MaxPosteriorSampling(model, replacement=False)
                return np.asarray(sampler(torch.tensor(candidates), num_samples=n).numpy())

    def _candidates(self, centre: Floats, lengthscales: Floats) -> Floats:
        """Fill the box about `centre`, moving about 20 variables at a time."""
        dim = self.cube.dim
        count = min(5000, max(2000, 200 * dim))
        half = self.region.length / 2 * lengthscales / np.exp(np.log(lengthscales).mean())
        low, high = np.clip(centre - half, 0, 1), np.clip(centre + half, 0, 1)
        sobol = SobolEngine(dim, scramble=True)  # type: ignore[no-untyped-call]
        box = low + (high - low) * sobol.draw(count).double().numpy()
        moved = self.rng.random((count, dim)) <= 20 / dim
        return unseen(self.cube.snap(np.where(moved, box, centre)), self.points)
