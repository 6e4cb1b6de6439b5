"""Bayesian optimisation: EI or log EI, maximised by L-BFGS-B and moved onto the lattice."""

import numpy as np

from distopt.acquisition.batch import Batch
from distopt.acquisition.gradient import ascend
from distopt.arrays import Floats, Ints
from distopt.history import Diagnostics, History
from distopt.methods.base import Context
from distopt.methods.modelled import Modelled
from distopt.methods.settings import BoSettings
from distopt.randomness import Role, stream
from distopt.space import Space
from distopt.space.relaxation import Relaxation
from distopt.surrogate.belief import Belief
from distopt.team import InlineTeam

_OFF_BEST = 0.02
"""How far, as a share of each range, one start lies from the best design. At that design itself
the variance is least, so the gradient says little."""


class Bo(Modelled):
    """Chooses each design of a batch by a multi-start search of its own."""

    def __init__(self, settings: BoSettings, context: Context) -> None:
        super().__init__(settings.name, settings, context, InlineTeam())
        self._settings = settings

    def _fill(self, batch: Batch, history: History, n: int, diagnostics: Diagnostics) -> None:
        space, best = history.space, history.levels[batch.prior.ranking[0]]
        relaxation = Relaxation(space)
        with diagnostics.timing("search_s"):
            for place in range(n):
                rng = stream(self._seed, Role.SEARCH, len(history) + place)
                batch.add_best(self._candidates(batch.belief, space, relaxation, best, rng))

    def _candidates(
        self,
        belief: Belief,
        space: Space,
        relaxation: Relaxation,
        best: Ints,
        rng: np.random.Generator,
    ) -> Ints:
        """Return the acquisition's local maxima, rounded, and the neighbours of the highest."""
        settings = self._settings

        def score(features: Floats) -> tuple[Floats, Floats]:
            log_ei, slopes = belief.log_ei_gradient(features)
            if settings.name == "bo-logei":
                return log_ei, slopes
            return np.exp(log_ei), np.exp(log_ei)[:, None] * slopes

        drawn = space.features_at(space.sample(rng, settings.raw_samples))
        order = np.argsort(-belief.log_ei(drawn), kind="stable")
        starts = relaxation.points(
            np.vstack([drawn[order[: settings.restarts - 1]], space.features_at(best[None])])
        )
        starts[-1] = np.clip(starts[-1] + rng.normal(0, _OFF_BEST, starts.shape[1]), 0, 1)
        optima = relaxation.levels(ascend(score, relaxation, starts, settings.steps))
        return np.vstack([optima, space.lattice.neighbours(optima[0], rng)])
