"""Trains the network on the replay: what every agent does, and the double DQN."""

from abc import ABC, abstractmethod
from typing import Generic, TypeVar

import numpy as np

from distopt.arrays import Ints
from distopt.rl.network import Adam, Singles
from distopt.rl.options import AgentOptions
from distopt.rl.replay import Experience
from distopt.rl.rollout import Transitions
from distopt.rl.task import Task, best_output

E = TypeVar("E", bound=Experience)


class Learner(ABC, Generic[E]):
    """Owns the network, its target and the optimiser; they live on from round to round."""

    def __init__(
        self, task: Task, options: AgentOptions, weights: Singles, rates: float | Singles
    ) -> None:
        self._options, self._network, self._weights = options, task.network, weights
        self._target_weights, self._gradient = weights.copy(), np.zeros_like(weights)
        self._online, self._target, self._gradients = map(
            self._network.split, (weights, self._target_weights, self._gradient)
        )
        self._adam = Adam(weights, rates)
        self._passes = 0
        self._loss: float | None = None

    def weights(self) -> Singles:
        return self._weights.copy()

    def for_rollouts(self) -> Singles:
        """Return the weights that training episodes are played with."""
        return self.weights()

    def loss(self) -> float | None:
        """Return the mean squared error of the last pass."""
        return self._loss

    def learn(self, sample: tuple[E, Ints]) -> Singles:
        """Run one pass, an Adam step on each batch, and return `for_rollouts`."""
        self._loss, self._passes = self._train(*sample), self._passes + 1
        if self._passes % self._options.target_every == 0:
            self._target_weights[:] = self._weights
        return self.for_rollouts()

    @abstractmethod
    def _train(self, seen: E, batches: Ints) -> float:
        """Call `_descend` for each batch of rows, and return the mean squared error."""

    def _descend(self, activations: list[Singles], by_output: Singles) -> None:
        self._network.backward(self._online, activations, by_output, self._gradients)
        if clip := self._options.clip:
            self._gradient.clip(-clip, clip, out=self._gradient)
        self._adam.step(self._gradient)


class DoubleLearner(Learner[Transitions]):
    """Double DQN (van Hasselt et al. 2016), towards targets computed once a pass."""

    def __init__(self, task: Task, options: AgentOptions, rng: np.random.Generator) -> None:
        super().__init__(task, options, task.network.initial_weights(rng), options.learning_rate)

    def targets(self, seen: Transitions) -> Singles:
        """Return r + γ Q(s′, a′), where the network picks a′ and its target values it."""
        going = np.flatnonzero(~seen.last)
        state = seen.next_state[going]
        q = self._network.forward(self._online, state)[-1]
        choice = best_output(q, seen.allowed[going])
        if self._passes % self._options.target_every:  # Otherwise the two are the same.
            q = self._network.forward(self._target, state)[-1]
        targets = seen.reward.copy()
        targets[going] += self._options.gamma * q[np.arange(len(going)), choice]
        return targets

    def _train(self, seen: Transitions, batches: Ints) -> float:
        below = seen.action.astype(np.int64)
        above_share = (seen.action - below).astype(np.float32)
        flat = np.arange(batches.shape[1]) * seen.allowed.shape[1] + below[batches]
        columns = (seen.state[batches], flat, above_share[batches], self.targets(seen)[batches])
        return sum(self._update(*batch) for batch in zip(*columns, strict=True)) / batches.size

    def _update(self, state: Singles, below: Ints, above_share: Singles, target: Singles) -> float:
        """Take one step, and return the sum of squared errors. `below` indexes the flat outputs."""
        activations = self._network.forward(self._online, state)
        q, above = activations[-1].reshape(-1), below + (above_share > 0)
        errors = q[below] + above_share * (q[above] - q[below]) - target
        slopes = errors * (2 / len(errors))
        q.fill(0)  # From here on, it holds the gradient by the outputs.
        q[above] = slopes * above_share
        q[below] = slopes * (1 - above_share)
        self._descend(activations, activations[-1])
        return float(errors.dot(errors))
