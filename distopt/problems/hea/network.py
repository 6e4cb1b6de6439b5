"""One property network, and how it is fitted."""

import copy
import math

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor, nn
from torch.nn.functional import elu, mse_loss

from distopt.arrays import Floats, Ints
from distopt.problems.hea.alloys import ELEMENTS, PROCESS

# The settings of Xian et al. (2025).
HIDDEN = 128
DROPOUT = 0.5
BATCH = 16
LEARNING_RATE = 5e-4


class PropertyNetwork(nn.Module):
    """Two convolutions with a residual connection, then a dense head (Xian et al. 2025).

    An alloy is a matrix with a row an element: its fraction, then its fixed features. A kernel
    spans one whole row, so a convolution is one linear map shared by the rows.
    """

    features: Tensor
    input_mean: Tensor
    input_sd: Tensor
    output_mean: Tensor
    output_sd: Tensor

    def __init__(self, features: Tensor, inputs: Tensor, outputs: Tensor) -> None:
        """Take the scaling from the training `inputs` (n, elements + process) and `outputs` (n)."""
        super().__init__()
        width = 1 + features.shape[1]
        self.register_buffer("features", features)
        self.register_buffer("input_mean", inputs.mean(dim=0))
        self.register_buffer("input_sd", _spread(inputs))
        self.register_buffer("output_mean", outputs.mean())
        self.register_buffer("output_sd", _spread(outputs))
        self.conv1 = nn.Linear(width, width, bias=False)
        self.norm1 = nn.BatchNorm1d(width)
        self.conv2 = nn.Linear(width, width, bias=False)
        self.norm2 = nn.BatchNorm1d(width)
        self.hidden = nn.Linear(len(ELEMENTS) * width + len(PROCESS), HIDDEN)
        self.dropout = nn.Dropout(DROPOUT)
        self.output = nn.Linear(HIDDEN, 1)

    def forward(self, inputs: Tensor) -> Tensor:
        """Predict the property in its own unit: (n, elements + process) -> (n)."""
        scaled = (inputs - self.input_mean) / self.input_sd
        fractions, process = scaled.tensor_split([len(ELEMENTS)], dim=1)
        features = self.features.expand(len(inputs), -1, -1)
        rows = torch.cat([fractions.unsqueeze(2), features], dim=2).flatten(0, 1)
        mixed = elu(self.norm1(self.conv1(rows)))
        rows = rows + elu(self.norm2(self.conv2(mixed)))
        flat = torch.cat([rows.view(len(inputs), -1), process], dim=1)
        standardised: Tensor = self.output(self.dropout(elu(self.hidden(flat)))).squeeze(1)
        return standardised * self.output_sd + self.output_mean

    def predict(self, inputs: Floats) -> Floats:
        with torch.no_grad():
            return np.asarray(self.eval()(_tensor(inputs)), dtype=np.float64)

    def loss(self, inputs: Tensor, outputs: Tensor) -> Tensor:
        return mse_loss(self(inputs), outputs) / self.output_sd**2


def fit_network(
    features: Floats,
    inputs: Floats,
    outputs: Floats,
    train: Ints,
    validation: Ints,
    epochs: int,
    seed: int,
) -> PropertyNetwork:
    """Fit to the `train` rows, and return the epoch that does best on the `validation` rows."""
    x, y = _tensor(inputs[train]), _tensor(outputs[train])
    held_out = _tensor(inputs[validation]), _tensor(outputs[validation])
    with torch.random.fork_rng(devices=[]), threadpool_limits(1):
        torch.manual_seed(seed)
        network = PropertyNetwork(_tensor(features), x, y)
        optimizer = torch.optim.Adam(network.parameters(), lr=LEARNING_RATE, fused=True)
        best, best_loss = network, math.inf
        for _ in range(epochs):
            network.train()
            for batch in torch.split(torch.randperm(len(x)), BATCH):
                optimizer.zero_grad()
                torch.autograd.backward(network.loss(x[batch], y[batch]))
                optimizer.step()
            with torch.no_grad():
                loss = float(network.eval().loss(*held_out))
            if loss < best_loss:
                best, best_loss = copy.deepcopy(network), loss
    return best


def _tensor(array: Floats) -> Tensor:
    return torch.tensor(array, dtype=torch.float32)


def _spread(values: Tensor) -> Tensor:
    """Return each column's standard deviation, or 1 where the column is constant."""
    return torch.where(values.amax(dim=0) > values.amin(dim=0), values.std(dim=0), 1.0)
