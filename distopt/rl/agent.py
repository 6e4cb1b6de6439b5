"""Drives the rollout workers, the replay and the learner, wherever the team has put them."""

from collections.abc import Iterator

import numpy as np

from distopt.arrays import Floats, Ints
from distopt.history import Diagnostics
from distopt.randomness import Role, stream
from distopt.rl.learner import Learner
from distopt.rl.options import AgentOptions
from distopt.rl.replay import Replay
from distopt.rl.rollout import Rollout
from distopt.rl.task import Task
from distopt.team import Handle, Team, Ticket


class Agent:
    """Randomness is addressed by round and chunk, and chunks reach the replay in their order.

    So neither the placement nor the number of workers changes a result.
    """

    def __init__(
        self, task: Task, options: AgentOptions, seed: int, team: Team, chunk: int
    ) -> None:
        self._options, self._seed, self._team, self._chunk = options, seed, team, chunk
        self._learner = team.hire("learner", Learner, task, options, stream(seed, Role.NETWORK))
        self._replay = team.hire("replay", Replay)
        self._workers = [
            team.hire(f"rollout-{i}", Rollout, task, options) for i in range(team.rollout_workers)
        ]
        self._weights = self._learner.call(Learner.weights)
        self.begin(0, Diagnostics())

    def begin(self, round_: int, diagnostics: Diagnostics) -> None:
        """Start a round, whose figures go to `diagnostics`."""
        self._round, self._draws, self._diagnostics = round_, 0, diagnostics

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
        return (epsilon + (1 - epsilon) * share for share in (0, 0.2, 0.5, 1))

    def forget(self) -> None:
        self._team.get(self._replay.call(Replay.clear))

    def remember(self, chunks: list[Ticket]) -> float:
        """Add transitions to the replay, and return the sum of their rewards."""
        receipts = [self._replay.call(Replay.add, chunk) for chunk in chunks]
        sizes, rewards = zip(*map(self._team.get, receipts), strict=True)
        self._diagnostics.replay_size = sizes[-1]
        return float(sum(rewards))

    def explore(self, belief: Ticket, starts: Ints, epsilon: Floats) -> None:
        """Play episodes against the surrogate, into the replay."""
        with self._diagnostics.timing("rollout_s"):
            chunks = [
                worker.call(
                    Rollout.explore,
                    self._weights,
                    belief,
                    starts[rows],
                    epsilon[rows],
                    self.rng(Role.ROLLOUT),
                )
                for worker, rows in self._share(len(starts))
            ]
            self._diagnostics.episode_return = self.remember(chunks) / len(starts)
            self._diagnostics.epsilon = float(epsilon.mean())

    def learn(self, updates: int) -> None:
        """Run one training pass."""
        if updates == 0:
            return
        with self._diagnostics.timing("learn_s"):
            size, rng = self._options.training_batch, self.rng(Role.REPLAY)
            sample = self._replay.call(Replay.sample, updates, size, rng)
            self._weights = self._learner.call(Learner.learn, sample)
            self._diagnostics.loss = self._team.get(self._learner.call(Learner.loss))

    def build(self, starts: Ints, epsilon: Floats) -> Ints:
        """Play episodes only for the designs that they end in."""
        chunks = [
            worker.call(
                Rollout.build, self._weights, starts[rows], epsilon[rows], self.rng(Role.ROLLOUT)
            )
            for worker, rows in self._share(len(starts), scale=4)
        ]
        return np.vstack([self._team.get(chunk) for chunk in chunks])

    def _share(self, episodes: int, scale: int = 1) -> Iterator[tuple[Handle[Rollout], slice]]:
        size = self._chunk * scale
        for index, start in enumerate(range(0, episodes, size)):
            yield self._workers[index % len(self._workers)], slice(start, start + size)
