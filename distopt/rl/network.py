"""The Q-network, as a function of its weights so that they travel as plain arrays."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from distopt.arrays import Bools, Ints
from distopt.rl.options import AgentOptions
from distopt.rl.task import Singles, Task

Weights = list[Singles]
"""A matrix and a bias for each layer; then, if there is one, the bias of each step and action."""


def initial_weights(task: Task, options: AgentOptions, rng: np.random.Generator) -> Weights:
    """Draw weights as `torch.nn.Linear` does, but from our own generator."""
    weights = []
    for inputs, outputs in pairwise([task.width + task.steps, *options.hidden, task.outputs]):
        for shape in [(inputs, outputs), (outputs,)]:
            weights.append((rng.uniform(-1, 1, shape) / inputs**0.5).astype(np.float32))
    return weights + [np.zeros((task.steps, task.outputs), np.float32)] * options.step_bias


def q_values(weights: Sequence[Tensor], states: Tensor) -> Tensor:
    """(n, features + steps) -> (n, outputs)."""
    q = torch.addmm(weights[1], states, weights[0])
    for matrix, bias in zip(weights[2::2], weights[3::2], strict=False):
        q = torch.addmm(bias, q.relu_(), matrix)
    if len(weights) % 2:
        q = q.addmm_(states[:, -weights[-1].shape[0] :], weights[-1])
    return q


def best_output(q: Tensor, allowed: Bools) -> Ints:
    """Return the allowed output with the greatest Q in each row."""
    best: Ints = np.where(allowed, q.numpy(), -np.inf).argmax(1)
    return best
