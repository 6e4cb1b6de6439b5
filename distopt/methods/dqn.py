"""The model-based DQN: each round it trains on the surrogate, then builds the next designs."""

import math

import numpy as np

from distopt.acquisition.batch import Batch
from distopt.arrays import Ints
from distopt.history import Diagnostics, History, distinct
from distopt.methods.base import Context
from distopt.methods.modelled import Modelled
from distopt.methods.settings import DqnSettings
from distopt.randomness import Role
from distopt.rl.agent import Agent
from distopt.rl.task import Task


class Dqn(Modelled):
    def __init__(self, settings: DqnSettings, context: Context) -> None:
        super().__init__(settings.name, settings, context, context.team)
        self._settings, self._task = settings, Task(context.space, settings)
        self._agent = Agent(self._task, settings, context.seed, context.team, settings.chunk)
        self._repeats = settings.head_start

    def _fill(self, batch: Batch, history: History, n: int, diagnostics: Diagnostics) -> None:
        self._agent.begin(len(history), diagnostics)
        best = history.levels[batch.prior.ranking[0]]
        episodes = sum(self._train(best) for _ in range(self._repeats))
        diagnostics.transitions, self._repeats = episodes * self._task.steps, 1
        with diagnostics.timing("search_s"):
            self._choose(batch, best, n)

    def _train(self, best: Ints) -> int:
        """Refill the replay, whose rewards came from the last surrogate; count the episodes."""
        settings, agent, steps = self._settings, self._agent, self._task.steps
        agent.forget()
        if random := math.ceil(settings.warmup / steps):
            agent.explore(self._published, self._starts(best, random), np.ones(random))
        updates = settings.episodes * steps if settings.updates == "per-step" else settings.updates
        passes = min(settings.passes, settings.episodes)
        for done in range(passes):
            first, last = (settings.episodes * i // passes for i in (done, done + 1))
            epsilon = agent.epsilon(first, last - first)
            agent.explore(self._published, self._starts(best, last - first), epsilon)
            agent.learn(updates * (done + 1) // passes - updates * done // passes)
        return random + settings.episodes

    def _choose(self, batch: Batch, best: Ints, n: int) -> None:
        """Take new designs from the agent's episodes, exploring more while they only repeat."""
        settings = self._settings
        count = max(settings.proposals, 2 * n)
        for epsilon in self._agent.widening(np.linspace(*settings.proposal_epsilon, count)):
            designs = distinct(self._agent.build(self._starts(best, count), epsilon))
            add = batch.add_best if settings.screen else batch.add_first
            while len(batch) < n and add(designs):
                pass
            if len(batch) == n:
                return

    def _starts(self, best: Ints, count: int) -> Ints:
        settings = self._settings
        if settings.start == "fixed":
            return np.tile(self._task.fixed_start, (count, 1))
        rng = self._agent.rng(Role.ROLLOUT)
        roams = rng.random(count) < (settings.roaming if settings.start == "best" else 1)
        starts = np.tile(best, (count, 1))
        starts[roams] = self._space.sample(rng, int(roams.sum()))
        return starts
