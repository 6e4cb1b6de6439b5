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
from distopt.space.relaxation import Relaxation
from distopt.team import InlineTeam


class Bo(Modelled):
    def __init__(self, settings: BoSettings, context: Context) -> None:
        super().__init__(settings.name, settings, context, InlineTeam())
        self._settings, self._relaxation = settings, Relaxation(context.space)

    def _fill(self, batch: Batch, history: History, n: int, diagnostics: Diagnostics) -> None:
        with diagnostics.timing("search_s"):
            for place in range(n):
                rng = stream(self._seed, Role.SEARCH, len(history) + place)
                batch.add_best(self._candidates(batch, history.levels[batch.prior.ranking[0]], rng))

    def _candidates(self, batch: Batch, best: Ints, rng: np.random.Generator) -> Ints:
        """The rounded local optima of the acquisition, and the neighbours of the highest."""
        settings, belief = self._settings, batch.belief

        def score(features: Floats) -> tuple[Floats, Floats]:
            log_ei, slopes = belief.log_ei_gradient(features)
            if settings.name == "bo-logei":
                return log_ei, slopes
            return np.exp(log_ei), np.exp(log_ei)[:, None] * slopes

        drawn = self._space.features_at(self._space.sample(rng, settings.raw_samples))
        order = np.argsort(-belief.log_ei(drawn), kind="stable")
        starts = self._relaxation.points(
            np.vstack([drawn[order[: settings.restarts - 1]], self._space.features_at(best[None])])
        )
        starts[-1] = np.clip(starts[-1] + rng.normal(0, 0.02, starts.shape[1]), 0, 1)
        optima = self._relaxation.levels(ascend(score, self._relaxation, starts, settings.steps))
        return np.vstack([optima, self._space.lattice.neighbours(optima[0], rng)])
