"""The on-the-fly DQN: no surrogate, only real rewards."""

import math

import numpy as np

from distopt.arrays import Floats
from distopt.history import Diagnostics, History, distinct
from distopt.methods.base import Context, Proposal
from distopt.methods.random import RandomSearch
from distopt.methods.settings import OnlineSettings
from distopt.rl.agent import Agent
from distopt.rl.task import Task

_SPARE_EPISODES = 8
_UPDATES_A_PASS = 16


class Online:
    """Every told design is one episode, whoever chose it, rewarded by its value at the end."""

    def __init__(self, settings: OnlineSettings, context: Context) -> None:
        self._settings, self._task = settings, Task(context.space, settings, blind=True)
        self._agent = Agent(self._task, settings, context.seed, context.team, chunk=64)
        self._random = RandomSearch(context.space, context.seed)
        self._warmup = math.ceil(settings.warmup / self._task.steps)
        self._absorbed = self._reference = 0

    def propose(self, history: History, n: int) -> Proposal:
        diagnostics, agent = Diagnostics(self._settings.name), self._agent
        if len(history.x) < self._warmup:
            diagnostics.epsilon = 1.0
            return Proposal(self._random.propose(history, n).levels, diagnostics)
        agent.begin(len(history), diagnostics)
        self._absorb(history, diagnostics)
        starts = np.tile(self._task.fixed_start, (n + _SPARE_EPISODES, 1))
        epsilon = agent.epsilon(len(history) - self._warmup, len(starts))
        diagnostics.epsilon, designs = float(epsilon[0]), starts[:0]
        with diagnostics.timing("rollout_s"):
            for wider in agent.widening(epsilon):
                built = agent.build(starts, wider)
                designs = distinct(np.vstack([designs, built[history.is_new(built)]]))
                if len(designs) >= n:
                    break
        return Proposal(designs[:n], diagnostics)

    def _absorb(self, history: History, diagnostics: Diagnostics) -> None:
        """Learn from the designs told since the last round."""
        rewards = self._rewards(history)[self._absorbed :]
        if len(rewards) == 0:
            return
        transitions = self._task.retrace(history.levels[self._absorbed :], rewards)
        diagnostics.episode_return = self._agent.remember([transitions]) / len(rewards)
        diagnostics.transitions, self._absorbed = len(transitions), len(history.x)
        each = self._settings.updates
        updates = len(transitions) if each == "per-step" else each * len(rewards)
        for done in range(0, updates, _UPDATES_A_PASS):
            self._agent.learn(min(_UPDATES_A_PASS, updates - done))

    def _rewards(self, history: History) -> Floats:
        """Standardise by the first designs learned from, so that stored rewards stay valid."""
        self._reference = self._reference or len(history.x)
        goals, first = history.goals, slice(self._reference)
        losses = goals.losses(history.y) @ goals.factors(history.y[first])
        known = losses[first][np.isfinite(losses[first])]
        centre, spread = (known.mean(), known.std() or 1.0) if len(known) else (0.0, 1.0)
        rewards: Floats = (centre - losses) / spread - 3 * np.minimum(goals.shortfall(history.y), 1)
        return np.nan_to_num(rewards, nan=-3.0).clip(-10, 1e3)
