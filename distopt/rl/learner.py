"""Double DQN."""

import numpy as np
import torch
from torch import Tensor
from torch.optim.adam import adam

from distopt.arrays import Ints
from distopt.rl.network import Weights, best_output, initial_weights, q_values
from distopt.rl.options import AgentOptions
from distopt.rl.task import Task, Transitions


class Learner:
    """Owns the network, its target and the optimiser; they live on from round to round."""

    def __init__(self, task: Task, options: AgentOptions, rng: np.random.Generator) -> None:
        self._options, self._last_step = options, task.steps - 1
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
        columns = (seen.state, seen.step, outputs, shares, self._targets(seen))
        total = 0.0
        for state, step, output, share, target in zip(
            *(torch.tensor(each[batches]) for each in columns), strict=True
        ):
            with torch.enable_grad():  # type: ignore[no-untyped-call]
                q = q_values(self._online, state, step)
            error = (q.detach().gather(1, output) * share).sum(1) - target
            pull = torch.zeros_like(q).scatter_add_(
                1, output, share * error[:, None] * (2 / len(q))
            )
            self._step(list(torch.autograd.grad(q, self._online, pull)))
            total += float(error @ error) / len(q)
        self._loss, self._passes = total / len(batches), self._passes + 1
        if self._passes % self._options.target_every == 0:
            self._target = [each.detach().clone() for each in self._online]
        return self.weights()

    @torch.no_grad()
    def _targets(self, seen: Transitions) -> np.ndarray[tuple[int], np.dtype[np.float32]]:
        """The network picks the next action, and its target values it."""
        state = torch.tensor(seen.next_state)
        step = torch.tensor(np.minimum(seen.step + 1, self._last_step))
        q = q_values(self._online, state, step)
        choice = best_output(q, seen.allowed)
        if self._passes % self._options.target_every:  # Otherwise the two are the same.
            q = q_values(self._target, state, step)
        future = q.numpy()[np.arange(len(seen)), choice] * (seen.step < self._last_step)
        return (seen.reward + self._options.gamma * future).astype(np.float32)  # type: ignore[no-any-return]

    @torch.no_grad()
    def _step(self, gradients: list[Tensor]) -> None:
        if clip := self._options.clip:
            gradients = [each.clamp_(-clip, clip) for each in gradients]
        # The function, not the class: building a torch optimiser imports its compiler, for a second.
        adam(
            self._online, gradients, self._moments[0], self._moments[1], [], self._counts,
            fused=True, lr=self._options.learning_rate, beta1=0.9, beta2=0.999, eps=1e-8,
            weight_decay=0.0, amsgrad=False, maximize=False,
        )  # fmt: skip
