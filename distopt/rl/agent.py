"""Drives the rollout workers, the replay and the learner, wherever the team has put them."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import cycle
from typing import NamedTuple

import numpy as np

from distopt.arrays import Floats, Ints
from distopt.history import Diagnostics
from distopt.randomness import Role, stream
from distopt.rl.duelling import BranchingRollout, DuellingLearner
from distopt.rl.learner import DoubleLearner, Learner
from distopt.rl.options import AgentOptions, BranchingOptions
from distopt.rl.replay import Experience, Replay
from distopt.rl.rollout import Rollout
from distopt.rl.task import Task
from distopt.space import Space
from distopt.team import Handle, Team, Ticket

_BUILT_AT_ONCE = 128
"""Episodes in a chunk when only their designs are wanted, which is cheap."""
_WIDENING = (0, 0.2, 0.5, 1)
"""How far ε moves towards 1 at each attempt to find new designs."""


class Pass(NamedTuple):
    """Episodes to play into the replay, and the Adam steps to take after them."""

    starts: Ints
    epsilon: Floats
    updates: int


class Agent:
    """Randomness is addressed by round and chunk, and chunks reach the replay in their order.

    So neither the placement nor the number of workers changes a result.
    """

    def __init__(
        self, space: Space, options: AgentOptions, seed: int, team: Team, blind: bool = False
    ) -> None:
        self._options, self._seed, self._team = options, seed, team
        duelling = isinstance(options, BranchingOptions) and options.branches > 1
        self.whole_task = self.task = Task(space, options, blind, duelling)
        learner = DuellingLearner if duelling else DoubleLearner
        rollout = BranchingRollout if duelling else Rollout
        self._learner = team.hire(
            "learner", learner, self.task, options, stream(seed, Role.NETWORK)
        )
        self._replay = team.hire("replay", Replay)
        self._workers = [
            team.hire(f"rollout-{i}", rollout, self.task, options)
            for i in range(team.rollout_workers)
        ]
        self._turns = cycle(self._workers)
        self._for_rollouts = self._learner.call(Learner.for_rollouts)
        self.begin(space, 0, Diagnostics())

    def begin(self, space: Space, round_: int, diagnostics: Diagnostics) -> None:
        """Start a round on `space`, which may be restricted. Its figures go to `diagnostics`."""
        self._round, self._draws, self._diagnostics = round_, 0, diagnostics
        if space is not self.task.space:
            self.task = self.whole_task.within(space)
            for worker in self._workers:
                worker.call(Rollout.take, self.task)

    def rng(self, role: Role) -> np.random.Generator:
        """Return the round's next generator."""
        self._draws += 1
        return stream(self._seed, role, self._round, self._draws)

    def epsilon(self, first: int, count: int) -> Floats:
        """Return ε for `count` episodes played together, the earliest being number `first`."""
        least, most = self._options.epsilon
        if self._options.epsilon_decay is None:
            return np.linspace(least, most, count)
        return np.maximum(
            most * self._options.epsilon_decay ** np.arange(first, first + count), least
        )

    @staticmethod
    def widening(epsilon: Floats) -> Iterator[Floats]:
        """Yield `epsilon`, then ever greater ones, for an agent that repeats old designs."""
        return (epsilon + (1 - epsilon) * share for share in _WIDENING)

    def train(self, belief: Ticket, passes: Iterable[Pass], chunk: int, lag: int) -> None:
        """Refill the replay from a new surrogate, and learn from it pass by pass.

        A pass is played with the weights from before the `lag` latest ones were learned, so it can
        run beside their learning. Every call is made before any is awaited.
        """
        self._replay.call(Replay.clear)
        versions = deque([self._for_rollouts], maxlen=lag + 1)
        for starts, epsilon, updates in passes:
            with self._diagnostics.timing("rollout_s"):
                receipts = []
                for worker, rows in self._share(len(starts), chunk):
                    arguments = (starts[rows], epsilon[rows], self.rng(Role.ROLLOUT))
                    played = worker.call(Rollout.explore, versions[0], belief, *arguments)
                    receipts.append(self._replay.call(Replay.add, played))
            self._learn(updates)
            versions.append(self._for_rollouts)
        with self._diagnostics.timing("rollout_s"):
            self._note_return(receipts, len(starts))
        self._diagnostics.epsilon = float(epsilon.mean())
        self._note_loss()

    def absorb(self, episodes: Experience, passes: Iterable[int]) -> None:
        """Add real episodes to the replay, and learn in passes of so many updates."""
        receipt = self._replay.call(Replay.add, episodes)
        self._note_return([receipt], len(episodes) // self.task.steps)
        for updates in passes:
            self._learn(updates)
        self._note_loss()

    def build(self, starts: Ints, epsilon: Floats, temperature: Floats | None = None) -> Ints:
        """Play episodes with the latest weights, only for the designs that they end in."""
        weights, chunks = self._learner.call(Learner.weights), []
        for worker, rows in self._share(len(starts), _BUILT_AT_ONCE):
            heat = None if temperature is None else temperature[rows]
            arguments = (starts[rows], epsilon[rows], heat, self.rng(Role.ROLLOUT))
            chunks.append(worker.call(Rollout.build, weights, *arguments))
        return np.vstack([self._team.get(chunk) for chunk in chunks])

    def _learn(self, updates: int) -> None:
        if updates:
            with self._diagnostics.timing("learn_s"):
                size, rng = self._options.training_batch, self.rng(Role.REPLAY)
                sample = self._replay.call(Replay.sample, updates, size, rng)
                self._for_rollouts = self._learner.call(Learner.learn, sample)

    def _note_return(self, receipts: list[Ticket], episodes: int) -> None:
        sizes, rewards = zip(*map(self._team.get, receipts), strict=True)
        self._diagnostics.replay_size = sizes[-1]
        self._diagnostics.episode_return = sum(rewards) / episodes

    def _note_loss(self) -> None:
        with self._diagnostics.timing("learn_s"):
            self._diagnostics.loss = self._team.get(self._learner.call(Learner.loss))

    def _share(self, episodes: int, chunk: int) -> Iterator[tuple[Handle[Rollout], slice]]:
        for start in range(0, episodes, chunk):
            yield next(self._turns), slice(start, start + chunk)
