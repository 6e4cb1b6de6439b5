"""Searches a trust region around one design, on local models of the goals."""

import numpy as np
from scipy.linalg import null_space
from scipy.spatial.distance import cdist

from distopt.acquisition.batch import Batch
from distopt.acquisition.local_model import LocalFit, LocalModel
from distopt.arrays import Bools, Floats, Ints
from distopt.goals import Goals
from distopt.history import History
from distopt.space import Design, Space
from distopt.space.coding import Scale
from distopt.surrogate.improvement import log_chance, log_ei

_RADIUS = 0.5
"""The region's radius, as a share of the distance within which the local model has enough results.
It so shrinks as poor steps gather near the centre, and grows along a trail of good ones."""
_NEAR, _FEWEST_NEAR = 0.4, 5
"""Its most, as a share of the distance that holds a result for every second dimension, and at
least so many, lest a trail of steps be unable to lengthen. Early on, enough results reach out to
the first designs, and steps that long nearly always fail."""
_SCATTER, _OVERREACH = 0.8, 1.6
"""How far candidates lie from the model's steps, and at most from the centre, in radii."""
_CANDIDATES = 128
"""The scattered designs that are scored for each one that is chosen."""
_STEP_LENGTHS = np.array([0.25, 0.5, 1])
"""The lengths of the model's steps, in radii."""
_LEAST_ROOM = 0.1
"""The share of its length that a step keeps when the way to a bound has used up the rest."""
_FAILURE_MARGIN = 1.5
"""A design lies this many times farther from any failure than from the nearest success."""
_WIDENINGS, _BOUND_PASSES = 4, 4
"""Tries with a doubled radius while every design is taken, and tries at keeping within bounds."""
_COLD_STEPS, _WARM_STEPS = 16, 3
"""Steps of the hyperparameters at the first fit; later, one for each new result up to this."""
_LADDER = np.logspace(-9, 0, 64)
"""Trial values of λ, as shares of one that is sure to be enough."""
_EXTRA_DRAWS, _FLAT = 64, 1e-3
"""Random designs beyond two for each feature, which show the directions that a space allows; and
the share of their spread below which a direction is mere rounding."""


class Subspace:
    """The numbers that a local model sees, and the directions in which they can differ.

    Attributes:
        labels: The features that a result must share with the centre.
        moving: The features that are modelled.
        held: Those of the modelled features that are fixed now, but differ among the results.
        basis: Orthonormal directions: (modelled features, dimensions).
    """

    def __init__(self, space: Space, parents: Design, held: Bools) -> None:
        self._space, self._given, coding = space, (parents, held.tolist()), space.coding
        ordered = [isinstance(c, Scale) and c.name not in parents for c in coding.columns]
        numeric, held = (np.repeat(each, np.diff(coding.edges)) for each in (ordered, held))
        branch, count = space.restrict(parents), 2 * len(numeric) + _EXTRA_DRAWS
        drawn = branch.features_at(branch.sample(np.random.default_rng(0), count))
        self.labels: Bools = ~numeric
        self.moving: Bools = numeric & (held | (np.ptp(drawn, axis=0) > 0))
        self.held: Bools = held[self.moving]
        # A mixture's total, or any other equality, shows as a direction in which no draws differ.
        _, sizes, axes = np.linalg.svd((drawn - drawn[0])[:, self.moving], full_matrices=False)
        free = axes[sizes > _FLAT * sizes.max(initial=0)].T
        self.basis: Floats = np.hstack([free, np.eye(len(free))[:, self.held]])
        self.size, self.is_point = self.basis.shape[1], free.shape[1] == 0
        self.key = self.labels.tobytes() + self.moving.tobytes() + self.held.tobytes()

    @classmethod
    def around(cls, history: History, centre: Ints, last: "Subspace | None" = None) -> "Subspace":
        """Return the subspace of the variables that exist at `centre`; `last`, if that is it."""
        space, x = history.space, history.space.values(centre[None])
        [design] = space.decode(x)
        names = [parent for each in space.coding.conditions.values() for parent in each]
        parents = {name: design[name] for name in names if design[name] is not None}
        fixed = [name for name in space.fixed if design[name] is not None]
        held = np.isin(space.names, fixed) & (history.x != x).any(0)
        if last and last._space is space and last._given == (parents, held.tolist()):
            return last
        return cls(space, parents, held)


class TrustRegion:
    """Proposes designs near a centre, with its labels. The models' metrics carry over."""

    def __init__(self, free: Subspace, goals: Goals) -> None:
        self._free, self._goals = free, goals
        self._limited = [j for j, goal in enumerate(self._goals) if goal.is_limited]
        self._models = [LocalModel(free.basis) for _ in range(1 + len(self._limited))]
        self._fitted_at = 0

    def fit(self, history: History, losses: Floats, centre: Ints) -> bool:
        """Model the `losses` around a design. False if the results there are too few.

        A loss is NaN where its result is not to be used.
        """
        self._space, self._centre = history.space, history.space.features_at(centre[None])[0]
        offsets, alike = self._offsets(history.features)
        self._told, self._failed = offsets[alike], history.failed[alike]
        usable = alike & ~np.isnan(losses)
        columns = [losses, *np.where(usable[:, None], history.y, np.nan).T[self._limited]]
        told = len(history) - len(history.pending_ids)
        steps = min(told - self._fitted_at, _WARM_STEPS) if self._fitted_at else _COLD_STEPS
        self._fits: list[LocalFit] = []
        for model, values in zip(self._models, columns, strict=True):
            rows = usable & ~np.isnan(values)
            if (offsets[rows] @ self._free.basis).any(1).sum() <= self._free.size:
                return False
            self._fits.append(model.fit(offsets[rows], values[rows], steps))
        self._fitted_at, self._assumed = told, 0
        gaps = np.sort(np.linalg.norm(offsets[usable] @ self._fits[0].whiten, axis=1))
        near = gaps[gaps > 0][: 1 + max(self._free.size // 2, _FEWEST_NEAR)]
        self._radius = min(_RADIUS, _NEAR * near[-1])
        self._expansion, held = self._fits[0].expansion(), self._free.held
        unwhiten = self._fits[0].unwhiten
        self._open = null_space(unwhiten.T[held]) if held.any() else np.eye(len(unwhiten))
        """The directions of u in which no fixed value changes."""
        self._assume(history.features[history.failed])
        self._assume(self._space.features(history.pending))
        return True

    def _offsets(self, features: Floats) -> tuple[Floats, Bools]:
        """Return the designs' offsets from the centre, and whether they have its labels."""
        offsets = features - self._centre
        return offsets[:, self._free.moving], ~offsets[:, self._free.labels].any(1)

    def _assume(self, features: Floats) -> None:
        offsets, alike = self._offsets(features)
        self._fits[0] = self._fits[0].with_pending(offsets[alike])

    def add(self, batch: Batch, rng: np.random.Generator) -> bool:
        """Add the most promising design, widening the region while all in it are taken."""
        if self._assumed < len(batch):
            self._assume(self._space.features_at(batch.levels[self._assumed :]))
            self._assumed = len(batch)
        for _ in range(_WIDENINGS):
            if batch.add_first(self._search(rng)):
                return True
            self._radius *= 2
        return False

    def _search(self, rng: np.random.Generator) -> Ints:
        """Rank designs scattered about the model's steps of several lengths."""
        radii = self._radius * _STEP_LENGTHS
        steps = self._steps(radii)
        d = self._open.shape[1]
        sizes = _SCATTER * self._radius / d**0.5 * rng.random((_CANDIDATES, 1))
        scattered = (
            rng.choice(steps, _CANDIDATES)
            + sizes * rng.normal(size=(_CANDIDATES, d)) @ self._open.T
        )
        features = np.tile(self._centre, (len(steps) + _CANDIDATES, 1))
        features[:, self._free.moving] += np.vstack([steps, scattered]) @ self._fits[0].unwhiten
        found = self._space.nearest(self._space.coding.invert(features.clip(0, 1)))
        scores = self._score(found)
        ranked: Ints = found[np.argsort(-scores, kind="stable")[: np.isfinite(scores).sum()]]
        return ranked

    def _steps(self, radii: Floats) -> Floats:
        """Minimise the quadratic within each radius, holding features at the bounds they pass."""
        gradient, hessian = self._expansion
        unwhiten, centre = self._fits[0].unwhiten, self._centre[self._free.moving]
        start, unheld = np.zeros(len(gradient)), self._open
        held, bounds = self._free.held, centre
        for _ in range(_BOUND_PASSES):
            room = np.sqrt(np.maximum(radii**2 - start @ start, (_LEAST_ROOM * radii) ** 2))
            slope, bend = unheld.T @ (gradient + hessian @ start), unheld.T @ hessian @ unheld
            steps: Floats = start + minimise_quadratic(slope, bend, room) @ unheld.T
            end = centre + steps[-1] @ unwhiten
            passed = ((end < 0) | (end > 1)) & ~held
            if not passed.any():
                break
            held, bounds = held | passed, np.where(passed, end.clip(0, 1), bounds)
            start = np.linalg.lstsq(unwhiten.T[held], (bounds - centre)[held])[0]
            if (unheld := null_space(unwhiten.T[held])).size == 0:
                return np.vstack([steps[:-1], start])
        return steps

    def _score(self, levels: Ints) -> Floats:
        """Log of the expected improvement × the chance of meeting the limits; −∞ if barred."""
        offsets, alike = self._offsets(self._space.features_at(levels))
        model, *limited = self._fits
        mean, sd = model.predict(np.vstack([np.zeros(offsets.shape[1]), offsets]))
        scores = log_ei(mean[0] - mean[1:], sd[1:])
        for j, fit in zip(self._limited, limited, strict=True):
            scores += log_chance(*fit.predict(offsets), *self._goals[j].limits)
        u = offsets @ model.whiten
        allowed = alike & (np.linalg.norm(u, axis=1) <= _OVERREACH * self._radius)
        if self._failed.any():
            gaps = cdist(u, self._told @ model.whiten)
            allowed &= gaps[:, self._failed].min(1) > _FAILURE_MARGIN * gaps[:, ~self._failed].min(
                1
            )
        return np.where(allowed, scores, -np.inf)


def minimise_quadratic(gradient: Floats, hessian: Floats, radii: Floats) -> Floats:
    """Return the s that minimises g·s + s·H s / 2 within each radius: (radii, d).

    It is −(H + λ I)⁻¹ g, for the least λ ≥ 0 that makes the matrix positive and the step short
    enough (Moré and Sorensen, 1983). λ is interpolated, since the radius need not be exact.
    """
    curvatures, axes = np.linalg.eigh(hessian)
    curvatures, slopes = curvatures - min(curvatures[0], 0), gradient @ axes
    if not slopes.any():
        return np.zeros((len(radii), len(slopes)))
    shifts = np.linalg.norm(slopes) / radii.min() * _LADDER
    lengths = np.linalg.norm(slopes / (curvatures + shifts[:, None]), axis=1)
    chosen = np.exp(np.interp(-np.log(radii), -np.log(lengths), np.log(shifts)))
    return np.asarray(-slopes / (curvatures + chosen[:, None]) @ axes.T)
