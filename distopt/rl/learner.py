"""Double DQN."""

import numpy as np

from distopt.arrays import Ints
from distopt.rl.network import Adam, Singles
from distopt.rl.options import AgentOptions
from distopt.rl.task import Task, Transitions, best_output


class Learner:
    """Owns the network, its target and the optimiser; they live on from round to round."""

    def __init__(self, task: Task, options: AgentOptions, rng: np.random.Generator) -> None:
        self._options, self._network = options, task.network
        self._weights = self._network.initial_weights(rng)
        self._target_weights, self._gradient = self._weights.copy(), np.zeros_like(self._weights)
        self._online, self._target, self._gradients = map(
            self._network.split, (self._weights, self._target_weights, self._gradient)
        )
        self._adam = Adam(self._weights, options.learning_rate)
        self._passes = 0
        self._loss: float | None = None

    def weights(self) -> Singles:
        return self._weights.copy()

    def loss(self) -> float | None:
        """Return the mean squared error of the last pass."""
        return self._loss

    def learn(self, sample: tuple[Transitions, Ints]) -> Singles:
        """Take an Adam step on each batch, towards targets computed once; return the weights."""
        seen, batches = sample
        targets = self.targets(seen)
        below = seen.action.astype(np.int64)
        above_share = (seen.action - below).astype(np.float32)
        rows = np.arange(batches.shape[1]) * seen.allowed.shape[1]
        columns = (
            seen.state[batches],
            rows + below[batches],
            above_share[batches],
            targets[batches],
        )
        squares = [self._update(*batch) for batch in zip(*columns, strict=True)]
        self._loss, self._passes = sum(squares) / batches.size, self._passes + 1
        if self._passes % self._options.target_every == 0:
            self._target_weights[:] = self._weights
        return self.weights()

    def targets(self, seen: Transitions) -> Singles:
        """The network picks the next action, and its target values it."""
        going = np.flatnonzero(~seen.last)
        state = seen.next_state[going]
        q = self._network.forward(self._online, state)[-1]
        choice = best_output(q, seen.allowed[going])
        if self._passes % self._options.target_every:  # Otherwise the two are the same.
            q = self._network.forward(self._target, state)[-1]
        targets = seen.reward.copy()
        targets[going] += self._options.gamma * q[np.arange(len(going)), choice]
        return targets

    def _update(self, state: Singles, below: Ints, above_share: Singles, target: Singles) -> float:
        """Take one step on the mean squared error, and return the sum of squares."""
        activations = self._network.forward(self._online, state)
        q, above = activations[-1].reshape(-1), below + (above_share > 0)
        errors = q[below] + above_share * (q[above] - q[below]) - target
        slopes = errors * (2 / len(errors))
        q.fill(0)
        q[above] = slopes * above_share
        q[below] = slopes * (1 - above_share)
        self._network.backward(self._online, activations, activations[-1], self._gradients)
        if clip := self._options.clip:
            self._gradient.clip(-clip, clip, out=self._gradient)
        self._adam.step(self._gradient)
        return float(errors.dot(errors))
