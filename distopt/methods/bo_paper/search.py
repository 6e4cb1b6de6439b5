"""A round of the authors' BO: fit, climb from random starts, round to the lattice."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import minimize

from distopt.acquisition.gradient import minimize_each
from distopt.arrays import Floats, Ints
from distopt.history import Diagnostics, History, distinct
from distopt.methods.base import Context, Proposal
from distopt.methods.bo_paper.gp import InterpolatingGP
from distopt.randomness import Role, stream
from distopt.space import Mixture, Space
from distopt.space.coding import Scale
from distopt.surrogate.improvement import log_ei
from distopt.surrogate.warp import LARGEST

Loss = Callable[[Floats], tuple[Floats, Floats]]

# The authors' settings. The two tolerances are SciPy's defaults.
_RANDOM_CANDIDATES = 10_000
_STARTS_A_VARIABLE = 16
_MIXTURE_STARTS = 10
_SLSQP_TOLERANCE = 1e-6
_LBFGSB_FACTR = 1e7

# What makes it fast enough for many seeds.
_REFIT_GROWTH = 1.1
"""The length scale is fitted again when the results have grown by this factor."""
_WAVE = 4
"""Designs of a batch that are taken from one search."""
_ROUNDINGS = 32
"""Of the 2^d designs around the best optimum, so many are drawn and scored."""
_STEPS = 50
"""Most iterations of L-BFGS-B. Later ones move an optimum by far less than a step."""


class PaperBo:
    """Fits the GP, climbs the acquisition and rounds; a batch is filled as a Kriging believer."""

    def __init__(self, name: str, in_logs: bool, context: Context) -> None:
        self._name, self._in_logs, self._seed = name, in_logs, context.seed
        coding = context.space.coding
        spans = [each.span if isinstance(each, Scale) else 1.0 for each in coding.columns]
        self._spans: Floats = np.repeat(spans, np.diff(coding.edges))
        """What turns features into points, which are in the variables' own units."""
        self._gp: InterpolatingGP | None = None
        self._refit_at = 0.0

    def propose(self, history: History, n: int) -> Proposal:
        diagnostics, window, space = Diagnostics(self._name), history.window(), history.space
        losses, chosen = _losses(window), history.levels[:0]
        if (measured := np.isfinite(losses)).sum() < 2:
            return Proposal(chosen, diagnostics)
        spread = float(losses[measured].std()) or 1.0
        z = (losses[measured] - losses[measured].mean()) / spread
        with diagnostics.timing("fit_s"):
            gp = self._condition(window.features[measured] * self._spans, z, len(history))
            unknown = np.vstack([window.features[~measured], space.features(window.pending)])
            gp, best = gp.with_pending(unknown * self._spans), float(z.min())
        with diagnostics.timing("search_s"):
            for start in range(0, n, _WAVE):
                count = min(_WAVE, n - start)
                rng = stream(self._seed, Role.SEARCH, len(history) + start)
                found = self._search(space, gp, best, spread, count, count / n, rng)
                found = distinct(np.vstack([chosen, found[history.is_new(found)]]))[len(chosen) :]
                points = space.features_at(found) * self._spans
                rows, scores, best = gp.choose(points, best, count)
                if diagnostics.log_ei is None and scores:
                    diagnostics.log_ei, diagnostics.ei = scores[0], math.exp(scores[0])
                chosen, gp = np.vstack([chosen, found[rows]]), gp.with_pending(points[rows])
        self._gp = gp
        return Proposal(chosen, diagnostics)

    def _condition(self, x: Floats, z: Floats, seen: int) -> InterpolatingGP:
        """Fit the GP, or extend the last one if `x` begins with its rows."""
        last = self._gp
        if last is None or seen >= self._refit_at:
            self._refit_at = _REFIT_GROWTH * seen
            return InterpolatingGP.fit(x, z, float(np.linalg.norm(self._spans)))
        if np.array_equal(last.x, x[: len(last.x)]):
            return last.with_pending(x[len(last.x) :]).with_values(z)
        return InterpolatingGP.of(last.length, x, z)

    def _search(
        self,
        space: Space,
        gp: InterpolatingGP,
        best: float,
        spread: float,
        count: int,
        share: float,
        rng: np.random.Generator,
    ) -> Ints:
        """Return candidates for `count` designs, which make up `share` of their batch."""

        def loss(points: Floats) -> tuple[Floats, Floats]:
            score, gradient = gp.log_ei(points, best)
            if self._in_logs:
                return -score, -gradient
            ei = spread * np.exp(score)
            return -ei, -ei[:, None] * gradient

        def draw(many: float) -> Floats:
            return space.features_at(space.sample(rng, math.ceil(many))) * self._spans

        def ranked(points: Floats) -> Floats:
            mean, variance = gp.moments(points)
            return points[np.argsort(-log_ei(best - mean, variance**0.5), kind="stable")]

        bounds = [(0.0, span) for span in self._spans]
        if any(isinstance(each, Mixture) for each in space.variables):
            optima = _slsqp(loss, draw(_MIXTURE_STARTS * count), bounds, space)
        else:
            starts = draw(_STARTS_A_VARIABLE * len(space.names) * share)
            optima, values = minimize_each(loss, starts, bounds, _STEPS, _LBFGSB_FACTR)
            lucky = ranked(draw(_RANDOM_CANDIDATES * share))[:count]
            optima = np.vstack([optima[np.argsort(values, kind="stable")], lucky])
        features, lattice = optima / self._spans, space.lattice
        steps = np.repeat(np.maximum(lattice.high - lattice.low, 1), np.diff(space.coding.edges))
        around = features[0] + rng.uniform(-0.5, 0.5, (_ROUNDINGS, len(steps))) / steps
        return space.nearest(space.coding.invert(np.vstack([features, around]).clip(0, 1)))


def _losses(history: History) -> Floats:
    """Return one number to minimise for each design: its figure of merit, plus any shortfall."""
    goals, y = history.goals, history.y.clip(-LARGEST, LARGEST)
    losses: Floats = goals.losses(y) @ goals.factors(y)
    known = losses[np.isfinite(losses)]
    spread = float(known.std()) if len(known) else 0.0
    return np.where(history.failed, np.nan, losses + (spread or 1.0) * goals.shortfall(y))


def _slsqp(loss: Loss, starts: Floats, bounds: list[tuple[float, float]], space: Space) -> Floats:
    """Minimise from each start, keeping each mixture's total; return the ends, best first."""
    constraints: list[Any] = []
    values, gradients = loss(starts)
    for mixture in (each for each in space.variables if isinstance(each, Mixture)):
        places = space.coding.edges[[space.names.index(name) for name in mixture.names]]
        row = np.zeros(starts.shape[1])
        row[places] = -1
        free = mixture.total - sum(low for low, _ in mixture.components.values())
        constraints.append(
            {
                "type": "ineq" if mixture.partial else "eq",
                "fun": lambda x, row=row, free=free: free + row @ x,
                "jac": lambda _, row=row: row,
            }
        )

    def single(point: Floats) -> tuple[float, Floats]:
        value, gradient = loss(point[None])
        return float(value[0]), gradient[0]

    ends = starts.copy()
    # SLSQP stops if its first step promises less than its tolerance, and that is at most the
    # square of the gradient. Such starts need no call.
    for i in np.flatnonzero(np.vecdot(gradients, gradients) >= _SLSQP_TOLERANCE):
        found = minimize(
            single, starts[i], jac=True, method="SLSQP", bounds=bounds, constraints=constraints
        )
        if found.success:
            ends[i], values[i] = found.x, found.fun
    return ends[np.argsort(values, kind="stable")]
