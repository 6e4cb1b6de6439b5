"""The Q-network, as a function of its weights so that they travel as plain arrays."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from distopt.arrays import Ints
from distopt.rl.options import AgentOptions
from distopt.rl.task import Singles, Task

Weights = list[Singles]
"""A matrix and a bias for each layer. The first bias, and maybe the last, has a row a step."""


def initial_weights(task: Task, options: AgentOptions, rng: np.random.Generator) -> Weights:
    """Draw weights as `torch.nn.Linear` does, but from our own generator."""
    weights, last = [], len(options.hidden)
    for layer, (inputs, outputs) in enumerate(
        pairwise([task.width, *options.hidden, task.outputs])
    ):
        # A bias for each step in the first layer is a one-hot input of the step.
        rows = task.steps if layer == 0 or (layer == last and options.step_bias) else 1
        bound = (inputs + task.steps * (layer == 0)) ** -0.5
        weights += [
            rng.uniform(-bound, bound, (n, outputs)).astype(np.float32) for n in (inputs, rows)
        ]
    return weights


def q_values(weights: Sequence[Tensor], states: Tensor, steps: Tensor) -> Tensor:
    """(n, features), (n,) -> (n, outputs)."""
    for layer in range(0, len(weights), 2):
        matrix, bias = weights[layer], weights[layer + 1]
        bias = bias.index_select(0, steps) if len(bias) > 1 else bias
        states = torch.addmm(bias, states.relu() if layer else states, matrix)
    return states


def best_output(q: Tensor, allowed: NDArray[np.bool_]) -> Ints:
    """Return the allowed output with the greatest Q in each row."""
    best: Ints = np.where(allowed, q.numpy(), -np.inf).argmax(1)
    return best
