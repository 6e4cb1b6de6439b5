"""A multilayer perceptron and Adam, in single precision on one flat vector of weights.

At these sizes autograd costs several times the arithmetic. Tests hold both to PyTorch's.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

Singles = NDArray[np.float32]

_BETAS, _EPSILON = (0.9, 0.999), 1e-8
"""Adam's constants, as in Kingma and Ba (2015)."""
_FLUSH_EVERY, _NEGLIGIBLE = 128, 1e-30
"""A dead unit's momentum decays to subnormal numbers, which are slow, unless it is set to 0."""


class Network:
    """The layout of a ReLU network. Its weights are passed in, so they travel as one array.

    Args:
        sizes: The widths of the input, each hidden layer and the output.
        skip: How many of the last inputs also feed the output directly.
    """

    def __init__(self, sizes: Sequence[int], skip: int = 0) -> None:
        self._sizes, self._skip = sizes, skip
        self._shapes = [shape for n, m in pairwise(sizes) for shape in [(n, m), (1, m)]]
        self._shapes.append((skip, sizes[-1]))
        self._edges = np.cumsum([0, *(n * m for n, m in self._shapes)]).tolist()

    def initial_weights(self, rng: np.random.Generator) -> Singles:
        """Draw weights as `torch.nn.Linear` does. The skip connection starts at 0."""
        layers = [rng.uniform(-1, 1, (n + 1) * m) / n**0.5 for n, m in pairwise(self._sizes)]
        return np.concatenate([*layers, np.zeros(self._shapes[-1]).ravel()], dtype=np.float32)

    def split(self, weights: Singles) -> list[Singles]:
        """Return views of each layer's matrix and bias, and last of the skip connection."""
        return [
            weights[start:stop].reshape(shape)
            for (start, stop), shape in zip(pairwise(self._edges), self._shapes, strict=True)
        ]

    def forward(self, parts: list[Singles], inputs: Singles) -> list[Singles]:
        """Return the activations of every layer, from the inputs to the outputs."""
        activations = [inputs]
        for matrix, bias in zip(parts[:-1:2], parts[1::2], strict=True):
            layer = activations[-1].dot(matrix)
            layer += bias
            if bias is not parts[-2]:  # NumPy vectorises the maximum with a row, not a scalar.
                np.maximum(layer, np.zeros(bias.shape, np.float32), out=layer)
            activations.append(layer)
        if self._skip:
            activations[-1] += inputs[:, -self._skip :].dot(parts[-1])
        return activations

    def backward(
        self,
        parts: list[Singles],
        activations: list[Singles],
        by_output: Singles,
        gradients: list[Singles],
    ) -> None:
        """Write the loss's gradient by each part to `gradients`, given that by the outputs."""
        delta, ones = by_output, np.ones((1, len(by_output)), np.float32)
        if self._skip:
            np.dot(activations[0][:, -self._skip :].T, delta, out=gradients[-1])
        for layer in reversed(range(len(activations) - 1)):
            np.dot(activations[layer].T, delta, out=gradients[2 * layer])
            np.dot(ones, delta, out=gradients[2 * layer + 1])
            if layer:
                delta = delta.dot(parts[2 * layer].T)
                delta *= activations[layer] > 0


class Adam:
    """Kingma and Ba's optimiser, which changes the weights in place.

    The learning rate is one number, or one for each weight.
    """

    def __init__(self, weights: Singles, learning_rate: float | Singles) -> None:
        self._weights, self._learning_rate = weights, learning_rate
        # The moments are kept as decayed sums: their factors 1 − β are applied as scalars.
        self._sum, self._squares, self._work = np.zeros((3, len(weights)), np.float32)
        self._steps = 0

    def step(self, gradient: Singles) -> None:
        self._steps += 1
        first, second = ((1 - beta) / (1 - beta**self._steps) for beta in _BETAS)
        work = self._work
        self._sum *= _BETAS[0]
        self._sum += gradient
        self._squares *= _BETAS[1]
        self._squares += np.square(gradient, out=work)
        np.sqrt(self._squares, out=work)
        work += _EPSILON / second**0.5
        np.divide(self._sum, work, out=work)
        work *= self._learning_rate * first / second**0.5
        self._weights -= work
        if self._steps % _FLUSH_EVERY == 0:
            self._sum[np.abs(self._sum) < _NEGLIGIBLE] = 0
