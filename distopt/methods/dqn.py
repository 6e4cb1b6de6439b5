"""The model-based DQN: each round it trains on the surrogate, then builds the next designs."""

import math
from collections.abc import Iterator

import numpy as np

from distopt.acquisition.batch import Batch
from distopt.arrays import Floats, Ints
from distopt.history import Diagnostics, History, distinct
from distopt.methods.base import Context
from distopt.methods.modelled import Modelled
from distopt.methods.settings import DqnSettings
from distopt.randomness import Role
from distopt.rl.agent import Agent, Pass

_WARMER = 3
"""Factor on the temperatures once they give too few new designs."""


class Dqn(Modelled):
    def __init__(self, settings: DqnSettings, context: Context) -> None:
        super().__init__(settings.name, settings, context, context.team)
        self._settings = settings
        self._agent = Agent(context.space, settings, context.seed, context.team)
        self._repeats = settings.head_start

    def _fill(self, batch: Batch, history: History, n: int, diagnostics: Diagnostics) -> None:
        settings, agent = self._settings, self._agent
        agent.begin(history.space, len(history), diagnostics)
        best = history.levels[batch.prior.ranking[0]]
        diagnostics.transitions = 0
        agent.train(self._published, self._passes(best, diagnostics), settings.chunk, settings.lag)
        self._repeats = 1
        with diagnostics.timing("search_s"):
            self._choose(batch, best, n)

    def _passes(self, best: Ints, diagnostics: Diagnostics) -> Iterator[Pass]:
        """Divide a round's episodes and updates into passes."""
        settings, steps = self._settings, self._agent.task.steps
        random, episodes = math.ceil(settings.warmup / steps), settings.episodes
        diagnostics.transitions = (random + episodes * self._repeats) * steps
        if random:
            yield Pass(self._starts(best, random), np.ones(random), 0)
        updates = episodes * steps if settings.updates == "per-step" else settings.updates
        passes = min(settings.passes, episodes)
        for done in [*range(passes)] * self._repeats:
            first, last = (episodes * i // passes for i in (done, done + 1))
            yield Pass(
                self._starts(best, last - first),
                self._agent.epsilon(first, last - first),
                updates * (done + 1) // passes - updates * done // passes,
            )

    def _choose(self, batch: Batch, best: Ints, n: int) -> None:
        """Take new designs from the agent's episodes, exploring more while they only repeat."""
        settings = self._settings
        count = max(settings.proposals, 2 * n)
        for epsilon, temperature in self._exploration(count):
            designs = distinct(self._agent.build(self._starts(best, count), epsilon, temperature))
            add = batch.add_best if settings.screen else batch.add_first
            while len(batch) < n and add(designs):
                pass
            if len(batch) == n:
                return

    def _exploration(self, count: int) -> Iterator[tuple[Floats, Floats | None]]:
        """Yield the proposals' ε and temperatures. They warm up first, and then ε rises."""
        settings, temperature = self._settings, None
        epsilon = np.linspace(*settings.proposal_epsilon, count)
        if settings.temperature:
            temperature = np.geomspace(*settings.temperature, count)
            yield epsilon, temperature
            temperature = temperature * _WARMER
        for wider in self._agent.widening(epsilon):
            yield wider, temperature

    def _starts(self, best: Ints, count: int) -> Ints:
        settings = self._settings
        if settings.start == "fixed":
            return np.tile(self._agent.task.fixed_start, (count, 1))
        starts = np.tile(best, (count, 1))
        if roaming := settings.roaming if settings.start == "best" else 1:
            rng = self._agent.rng(Role.ROLLOUT)
            roams = rng.random(count) < roaming
            starts[roams] = self._space.sample(rng, int(roams.sum()))
        return starts
