"""The trained property networks, stored as safetensors and evaluated in NumPy."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from distopt.arrays import Floats
from distopt.errors import InputError
from distopt.files import replacing
from distopt.problems.hea.alloys import ELEMENTS, PROCESS, PROPERTY_SCALES

SHIPPED_WEIGHTS = Path(__file__).with_name("oracle.safetensors")
FORMAT_KEY = "distopt_oracle_format"
FORMAT_VERSION = "1"

# Processors differ in the last bits of a sum; rounding keeps that out of the results.
_DECIMALS = 9
_CHUNK = 256  # alloys at once, which bounds the memory of the layers' outputs
_NORM_EPSILON = 1e-5  # torch.nn.BatchNorm1d's


class Oracle:
    """Predicts an alloy's properties under the standard treatment, `alloys.PROCESS`.

    Args:
        weights: A file that `distopt oracle train` wrote. By default, the shipped one.

    Example:
        >>> cantor = [0, 0, 0, 0.2, 0.2, 0.2, 0.2, 0.2, 0, 0]
        >>> Oracle().properties([cantor]).shape
        (1, 3)
    """

    def __init__(self, weights: Path = SHIPPED_WEIGHTS) -> None:
        stacked = _read_weights(weights)
        self._weights = stacked
        self._conv1 = _fold_norm(stacked, "conv1", "norm1")
        self._conv2 = _fold_norm(stacked, "conv2", "norm2")
        count, hidden = len(ELEMENTS), stacked["hidden.weight"]
        process = np.array([*PROCESS.values()]) - stacked["input_mean"][:, count:]
        process /= stacked["input_sd"][:, count:]
        by_row, by_process = np.split(hidden, [-len(PROCESS)], axis=2)
        self._hidden = np.ascontiguousarray(by_row)
        self._hidden_bias = stacked["hidden.bias"][..., None] + by_process @ process[..., None]

    def properties(self, fractions: ArrayLike) -> Floats:
        """Return yield and tensile strength (MPa) and elongation (%): (n, 10) -> (n, 3)."""
        alloys = np.asarray(fractions, dtype=np.float64)
        if alloys.ndim != 2 or alloys.shape[1] != len(ELEMENTS):
            raise InputError(
                f"Expected a row an alloy with the fractions of {', '.join(ELEMENTS)}; "
                f"received shape {alloys.shape}."
            )
        chunks = np.split(alloys, range(_CHUNK, len(alloys), _CHUNK))
        return np.concatenate([self._forward(chunk) for chunk in chunks])

    def fom(self, fractions: ArrayLike) -> Floats:
        """Return the figure of merit, the mean of the scaled properties: (n, 10) -> (n)."""
        scaled = self.properties(fractions) / list(PROPERTY_SCALES.values())
        return np.asarray(scaled.mean(axis=1).round(_DECIMALS))

    def _forward(self, fractions: Floats) -> Floats:
        """Evaluate `network.PropertyNetwork`, with axes (alloy, property, ...).

        Each product is a stack of one-alloy products, so a result does not depend on its batch.
        """
        weights, count = self._weights, len(ELEMENTS)
        features = weights["features"]
        rows = np.empty((len(fractions), *features.shape[:2], 1 + features.shape[2]))
        rows[..., 0] = fractions[:, None] - weights["input_mean"][:, :count]
        rows[..., 0] /= weights["input_sd"][:, :count]
        rows[..., 1:] = features
        mixed = _elu(rows @ self._conv1[0] + self._conv1[1])
        rows += _elu(mixed @ self._conv2[0] + self._conv2[1])
        flat = rows.reshape(*rows.shape[:2], self._hidden.shape[2], 1)
        hidden = _elu(self._hidden @ flat + self._hidden_bias)
        standardised = (weights["output.weight"] @ hidden)[..., 0, 0] + weights["output.bias"][:, 0]
        return np.asarray(standardised * weights["output_sd"] + weights["output_mean"])


@cache
def shipped_oracle() -> Oracle:
    return Oracle()


def write_weights(weights: Mapping[str, Mapping[str, NDArray[np.float32]]], path: Path) -> None:
    """Store each property's tensors under "property/tensor"."""
    flat = {f"{name}/{key}": array for name in weights for key, array in weights[name].items()}
    with replacing(path) as temporary:
        temporary.write_bytes(save(flat, metadata={FORMAT_KEY: FORMAT_VERSION}))


def _read_weights(path: Path) -> dict[str, Floats]:
    """Return each tensor of the networks, stacked over the properties."""
    remedy = "Write the weights again with `distopt oracle train`."
    try:
        with safe_open(path, framework="numpy") as stored:
            version = (stored.metadata() or {}).get(FORMAT_KEY)
            if version != FORMAT_VERSION:
                raise InputError(
                    f"{path}: oracle format {version}, but this distopt reads format "
                    f"{FORMAT_VERSION}. {remedy}"
                )
            names = stored.keys()
            return {
                key: np.array([stored.get_tensor(f"{p}/{key}") for p in PROPERTY_SCALES], float)
                for key in {name.rpartition("/")[2] for name in names}
            }
    except (OSError, SafetensorError) as error:
        raise InputError(f"{path}: cannot read oracle weights ({error}). {remedy}") from error


def _fold_norm(weights: Mapping[str, Floats], conv: str, norm: str) -> tuple[Floats, Floats]:
    """Merge a convolution and its batch normalisation into `rows @ matrix + offset`."""
    gain = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + _NORM_EPSILON)
    offset = weights[f"{norm}.bias"] - gain * weights[f"{norm}.running_mean"]
    matrix = np.ascontiguousarray(weights[f"{conv}.weight"].mT * gain[:, None])
    return matrix, offset[:, None]


def _elu(values: Floats) -> Floats:
    return np.asarray(np.maximum(values, np.exp(np.minimum(values, 0.0)) - 1.0))
