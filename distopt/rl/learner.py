"""Double DQN."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import mse_loss
from torch.optim.adam import adam

from distopt.arrays import Ints
from distopt.rl.network import Weights, best_output, initial_weights, q_values
from distopt.rl.options import AgentOptions
from distopt.rl.task import Singles, Task, Transitions


class Learner:
    """Owns the network, its target and the optimiser; they live on from round to round."""

    def __init__(self, task: Task, options: AgentOptions, rng: np.random.Generator) -> None:
        self._options = options
        drawn = initial_weights(task, options, rng)
        self._online = [torch.tensor(each, requires_grad=True) for each in drawn]
        self._target = [torch.tensor(each) for each in drawn]
        self._moments = [[torch.zeros_like(each) for each in self._target] for _ in range(2)]
        self._counts = [torch.zeros(()) for _ in drawn]
        self._passes = 0
        self._loss: float | None = None

    def weights(self) -> Weights:
        return [each.detach().numpy().copy() for each in self._online]

    def loss(self) -> float | None:
        """Return the mean squared error of the last pass."""
        return self._loss

    def learn(self, sample: tuple[Transitions, Ints]) -> Weights:
        """Take an Adam step on each batch, towards targets computed once; return the weights."""
        seen, batches = sample
        below = np.floor(seen.action)
        outputs = np.column_stack([below, np.ceil(seen.action)]).astype(np.int64)
        shares = np.column_stack([1 - (seen.action - below), seen.action - below])
        columns = (seen.state, outputs, shares, self._targets(seen))
        errors = []
        for state, output, share, target in zip(
            *(torch.tensor(c[batches]) for c in columns), strict=True
        ):
            with torch.enable_grad():
                q = (q_values(self._online, state).gather(1, output) * share).sum(1)
                errors.append(mse_loss(q, target))
            self._step(list(torch.autograd.grad(errors[-1], self._online)))
        self._loss, self._passes = torch.stack(errors).mean().item(), self._passes + 1
        if self._passes % self._options.target_every == 0:
            self._target = [each.detach().clone() for each in self._online]
        return self.weights()

    @torch.no_grad()
    def _targets(self, seen: Transitions) -> Singles:
        """The network picks the next action, and its target values it."""
        state = torch.tensor(seen.next_state)
        q = q_values(self._online, state)
        choice = best_output(q, seen.allowed)
        if self._passes % self._options.target_every:  # Otherwise the two are the same.
            q = q_values(self._target, state)
        future = q.numpy()[np.arange(len(seen)), choice] * ~seen.last
        targets: Singles = seen.reward + np.float32(self._options.gamma) * future
        return targets

    @torch.no_grad()
    def _step(self, gradients: list[Tensor]) -> None:
        if clip := self._options.clip:
            gradients = [each.clamp_(-clip, clip) for each in gradients]
        # The function, not the class: an optimiser object spends a second on imports.
        adam(
            self._online, gradients, self._moments[0], self._moments[1], [], self._counts,
            fused=True, lr=self._options.learning_rate, beta1=0.9, beta2=0.999, eps=1e-8,
            weight_decay=0.0, amsgrad=False, maximize=False,
        )  # fmt: skip
