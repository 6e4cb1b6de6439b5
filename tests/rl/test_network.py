"""The NumPy network and optimiser, held to PyTorch's."""

import numpy as np
import pytest

from distopt.rl.network import Adam, Network

torch = pytest.importorskip("torch")


@pytest.mark.parametrize(("sizes", "skip"), [([7, 16, 8, 5], 0), ([7, 9, 4], 3)])
def test_training_follows_autograd_and_torchs_adam(sizes, skip):
    rng, network = np.random.default_rng(0), Network(sizes, skip)
    weights = network.initial_weights(rng)
    start, gradient, adam = weights.copy(), np.zeros_like(weights), Adam(weights, 0.01)
    theirs = torch.tensor(weights, requires_grad=True)
    their_adam = torch.optim.Adam([theirs], lr=0.01)
    for _ in range(20):
        x, y = (rng.normal(size=(32, n)).astype(np.float32) for n in (sizes[0], sizes[-1]))
        activations = network.forward(network.split(weights), x)
        by_output = 2 * (activations[-1] - y) / y.size
        network.backward(network.split(weights), activations, by_output, network.split(gradient))

        *layers, direct = network.split(theirs)
        q = inputs = torch.tensor(x)
        for depth, (matrix, bias) in enumerate(zip(layers[::2], layers[1::2], strict=True)):
            q = (q.relu() if depth else q) @ matrix + bias
        q = q + inputs[:, sizes[0] - skip :] @ direct
        their_adam.zero_grad()
        torch.nn.functional.mse_loss(q, torch.tensor(y)).backward()

        np.testing.assert_allclose(gradient, theirs.grad, atol=1e-5)
        adam.step(gradient)
        their_adam.step()
    np.testing.assert_allclose(weights, theirs.detach(), atol=1e-4)
    assert np.abs(weights - start).max() > 0.05
