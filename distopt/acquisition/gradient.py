"""Maximises an acquisition over the continuous relaxation of a space, with SciPy's L-BFGS-B."""

from collections.abc import Callable, Sequence

import numpy as np
from greenlet import getcurrent, greenlet
from scipy.optimize import fmin_l_bfgs_b

from distopt.arrays import Floats
from distopt.space.relaxation import Relaxation

_NUDGE = 1e-7
"""The step of a finite difference, in the unit cube."""
_FACTR = 1e10
"""L-BFGS-B stops once a step gains less than this many machine epsilons, about 2e-6."""


def ascend(
    score: Callable[[Floats], tuple[Floats, Floats]],
    relaxation: Relaxation,
    starts: Floats,
    steps: int,
) -> Floats:
    """Climb from each of `starts` at once, and return the local maxima, best first, as points."""

    def descent(points: Floats) -> tuple[Floats, Floats]:
        features, jacobian = _linearise(relaxation, points)
        values, slopes = score(features)
        if jacobian is not None:
            slopes = np.einsum("npf,nf->np", jacobian, slopes)
        return -values, -slopes

    optima, values = minimize_each(descent, starts, [(0.0, 1.0)] * starts.shape[1], steps)
    ordered: Floats = optima[np.argsort(values, kind="stable")]
    return ordered


def minimize_each(
    function: Callable[[Floats], tuple[Floats, Floats]],
    starts: Floats,
    bounds: Sequence[tuple[float, float]],
    steps: int,
    factr: float = _FACTR,
) -> tuple[Floats, Floats]:
    """Run SciPy's L-BFGS-B from each start; return the minima and their values.

    Each run is a coroutine that yields the point it wants, so one call of `function` serves all.
    """
    points, values = starts.copy(), np.empty(len(starts))
    caller = getcurrent()

    def run(row: int) -> None:
        points[row], values[row], _ = fmin_l_bfgs_b(
            caller.switch, starts[row], bounds=bounds, maxiter=steps, factr=factr
        )

    runs = [greenlet(run) for _ in starts]
    wanted = [each.switch(row) for row, each in enumerate(runs)]
    while runs:
        answers = zip(*function(np.array(wanted)), strict=True)
        wanted = [each.switch(answer) for each, answer in zip(runs, answers, strict=True)]
        wanted = [point for each, point in zip(runs, wanted, strict=True) if not each.dead]
        runs = [each for each in runs if not each.dead]
    return points, values


def _linearise(relaxation: Relaxation, points: Floats) -> tuple[Floats, Floats | None]:
    """The features and their Jacobian. The map is piecewise multilinear: differences are exact."""
    if relaxation.is_identity:
        return points, None
    n, d = points.shape
    nudges = np.where(points < 0.5, _NUDGE, -_NUDGE)[:, :, None]
    nudged = (points[:, None] + nudges * np.eye(d)).reshape(-1, d)
    features = relaxation.features(np.vstack([points, nudged]))
    return features[:n], (features[n:].reshape(n, d, d) - features[:n, None]) / nudges
