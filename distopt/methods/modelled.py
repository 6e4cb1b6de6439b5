"""The round that all methods with a surrogate share: fit, choose, report."""

import math
from abc import ABC, abstractmethod

from distopt.acquisition.batch import Batch
from distopt.history import Diagnostics, History
from distopt.methods.base import Context, Proposal
from distopt.surrogate.options import SurrogateOptions
from distopt.surrogate.surrogate import Surrogate
from distopt.team import Team


class Modelled(ABC):
    def __init__(self, name: str, options: SurrogateOptions, context: Context, team: Team) -> None:
        self._name, self._space, self._seed, self._team = name, context.space, context.seed, team
        amounts = context.space.coding.amounts
        self._surrogate = team.hire(
            "surrogate", Surrogate, options, context.goals, amounts, self._seed, context.cautious
        )

    def propose(self, history: History, n: int) -> Proposal:
        diagnostics = Diagnostics(self._name)
        with diagnostics.timing("fit_s"):
            pending = self._space.features(history.pending)
            self._published = self._surrogate.call(
                Surrogate.fit, history.features, history.y, pending
            )
            batch = Batch(history, self._team.get(self._published))
        self._fill(batch, history, n, diagnostics)
        features = self._space.features_at(batch.levels)
        diagnostics.fallback = batch.prior.fallback
        if len(batch) == 0:
            return Proposal(batch.levels, diagnostics)
        diagnostics.log_ei = float(batch.prior.log_ei(features[:1])[0])
        diagnostics.ei = math.exp(diagnostics.log_ei)
        return Proposal(batch.levels, diagnostics, batch.prior.forecast(features))

    @abstractmethod
    def _fill(self, batch: Batch, history: History, n: int, diagnostics: Diagnostics) -> None:
        """Add up to `n` designs to the batch."""
