"""Maximises an acquisition over the continuous relaxation of a space, with BoTorch's L-BFGS-B."""

from collections.abc import Callable

import numpy as np
from botorch.optim.batched_lbfgs_b import fmin_l_bfgs_b_batched

from distopt.arrays import Floats
from distopt.space.relaxation import Relaxation

_NUDGE = 1e-7


def ascend(
    score: Callable[[Floats], tuple[Floats, Floats]],
    relaxation: Relaxation,
    starts: Floats,
    steps: int,
) -> Floats:
    """Climb from each of `starts` at once, and return the summits, best first; all as points."""

    def descent(points: Floats) -> tuple[Floats, Floats]:
        features, jacobian = _linearise(relaxation, points)
        values, slopes = score(features)
        if jacobian is not None:
            slopes = np.einsum("npf,nf->np", jacobian, slopes)
        return -values, -slopes

    bounds = [(0.0, 1.0)] * starts.shape[1]
    summits, depths, _ = fmin_l_bfgs_b_batched(descent, starts, bounds, maxiter=steps, factr=1e10)
    ordered: Floats = summits[np.argsort(depths, kind="stable")]
    return ordered


def _linearise(relaxation: Relaxation, points: Floats) -> tuple[Floats, Floats | None]:
    """The features and their Jacobian. The map is piecewise multilinear: differences are exact."""
    if relaxation.is_identity:
        return points, None
    n, d = points.shape
    nudges = np.where(points < 0.5, _NUDGE, -_NUDGE)[:, :, None]
    nudged = (points[:, None] + nudges * np.eye(d)).reshape(-1, d)
    features = relaxation.features(np.vstack([points, nudged]))
    return features[:n], (features[n:].reshape(n, d, d) - features[:n, None]) / nudges
