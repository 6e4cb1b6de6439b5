"""The on-the-fly DQN: no surrogate, only real rewards."""

import math

import numpy as np

from distopt.arrays import Floats
from distopt.history import Diagnostics, History, distinct
from distopt.methods.base import Context, Proposal
from distopt.methods.random import RandomSearch
from distopt.methods.settings import OnlineSettings
from distopt.rl.agent import Agent
from distopt.rl.rollout import retrace

_SPARE_EPISODES = 8
"""Played beyond the designs wanted, since some episodes end in known designs."""
_UPDATES_A_PASS = 16
"""The most between two computations of the targets."""
_PENALTY = 3.0
"""For failing, and at most for missing the limits, in standard deviations of the first results."""
_REWARD_BOUNDS = (-10, 1e3)
"""One wild result must not swamp the squared error."""


class Online:
    """Every told design is one episode, whoever chose it, rewarded by its value at the end."""

    def __init__(self, settings: OnlineSettings, context: Context) -> None:
        self._settings = settings
        self._agent = Agent(context.space, settings, context.seed, context.team, blind=True)
        self._random = RandomSearch(context.space, context.seed)
        self._warmup = math.ceil(settings.warmup / self._agent.task.steps)
        self._absorbed = self._reference = 0

    def propose(self, history: History, n: int) -> Proposal:
        diagnostics, agent = Diagnostics(self._settings.name), self._agent
        if len(history.x) < self._warmup:
            diagnostics.epsilon = 1.0
            return Proposal(self._random.propose(history, n).levels, diagnostics)
        agent.begin(history.space, len(history), diagnostics)
        self._absorb(history, diagnostics)
        starts = np.tile(agent.task.fixed_start, (n + _SPARE_EPISODES, 1))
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
        task = self._agent.whole_task  # They were not chosen under the values now fixed.
        episodes = retrace(task, task.space.nearest(history.x[self._absorbed :]), rewards)
        diagnostics.transitions, self._absorbed = len(episodes), len(history.x)
        each = self._settings.updates
        updates = len(episodes) if each == "per-step" else each * len(rewards)
        left = range(updates, 0, -_UPDATES_A_PASS)
        self._agent.absorb(episodes, (min(count, _UPDATES_A_PASS) for count in left))

    def _rewards(self, history: History) -> Floats:
        """Standardise by the first designs learned from, so that stored rewards stay valid."""
        self._reference = self._reference or len(history.x)
        goals, first = history.goals, slice(self._reference)
        losses = goals.losses(history.y) @ goals.factors(history.y[first])
        known = losses[first][np.isfinite(losses[first])]
        centre, spread = (known.mean(), known.std() or 1.0) if len(known) else (0.0, 1.0)
        missed = np.minimum(goals.shortfall(history.y), 1)
        rewards: Floats = (centre - losses) / spread - _PENALTY * missed
        return np.nan_to_num(rewards, nan=-_PENALTY).clip(*_REWARD_BOUNDS)
