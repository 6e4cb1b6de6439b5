"""A BoTorch model as the surrogate: a stock `SingleTaskGP`, or one that the user's function builds.

The model sees what BoTorch expects: `train_X` in the unit cube, and `train_Y` standardised, with
larger values better. Everything else in this package minimises, so the sign is turned here.
"""

import copy
import inspect
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import cloudpickle
import gpytorch
import numpy as np
import torch
from botorch.exceptions import BotorchWarning, ModelFittingError
from botorch.fit import fit_gpytorch_mll
from botorch.models import SingleTaskGP
from botorch.models.approximate_gp import ApproximateGPyTorchModel
from botorch.models.gpytorch import GPyTorchModel
from botorch.models.model import Model
from botorch.models.utils.gpytorch_modules import get_gaussian_likelihood_with_lognormal_prior
from botorch.posteriors import GPyTorchPosterior
from botorch.posteriors.ensemble import EnsemblePosterior
from botorch.posteriors.fully_bayesian import GaussianMixturePosterior
from gpytorch.likelihoods import FixedNoiseGaussianLikelihood
from gpytorch.mlls import ExactMarginalLogLikelihood, VariationalELBO
from gpytorch.models import ExactGP
from linear_operator.utils.errors import NanError, NotPSDError
from linear_operator.utils.warnings import NumericalWarning
from torch import Tensor

from distopt.arrays import Floats
from distopt.errors import DistoptError, InputError
from distopt.importing import load_object
from distopt.space.coding import Coding
from distopt.surrogate.embedding import Embedding
from distopt.surrogate.model import Observations
from distopt.surrogate.warp import Warp

_LEAST_VARIANCE = 1e-12
_JITTER = 1e-6
"""The noise of a pending design's imagined result: just enough to keep the system solvable."""
_JOINT_ROWS, _MEAN_ROWS = 256, 2048
"""Designs predicted at once. A joint posterior grows with their square; means alone do not."""
_USAGE = "It must take (train_X, train_Y) and return a BoTorch model with one output."


class BotorchModel:
    """A `surrogate.model.Model` that builds a BoTorch model anew for each set of data.

    A GP that comes back in training mode is fitted here. Between such fits, an exact GP takes over
    the last hyperparameters. Any other model is used as it comes.

    Args:
        name: "botorch", or the user's "module:function" or "file.py:function".
        coding: Says what the features are.
    """

    def __init__(self, name: str, coding: Coding) -> None:
        self._name, self._seed = name, 0
        self._to_inputs, names = _inputs(coding)
        self._build = _stock if name == "botorch" else _users(name, names)
        self.reset()

    def reset(self) -> None:
        """Forget the hyperparameters."""
        self._last: tuple[Observations, BotorchFit] | None = None

    def tune(self, data: Observations, rng: np.random.Generator) -> None:
        """Build a model and fit it."""
        self._seed = int(rng.integers(2**63))
        self._last = data, self._fit(data, tunes=True)

    def condition(self, data: Observations) -> "BotorchFit":
        """Return the model of `data`, under the last hyperparameters if it can take them."""
        if self._last is None or not _is_same(self._last[0], data):
            self._last = data, self._fit(data, tunes=False)
        return self._last[1]

    def _fit(self, data: Observations, tunes: bool) -> "BotorchFit":
        warp = Warp.of(data.y)
        columns = (-warp(data.y), (data.sd / warp.spread) ** 2)
        with _guarded(self._name, self._seed):
            inputs = torch.tensor(data.x @ self._to_inputs)
            model = self._build(inputs, *(torch.tensor(c[:, None]) for c in columns))
            _check(self._name, model)
            # Before any fit, as after one that failed, an exact GP keeps its initial values.
            keeps = not tunes and (self._last is None or _inherit(model, self._last[1].model))
            for part in list(model.modules()):
                if (objective := _fitting_objective(part, len(data), keeps)) is not None:
                    fit_gpytorch_mll(objective)
        model.eval().requires_grad_(False)
        fit = BotorchFit(self._name, model, self._to_inputs, warp, data.x, data.x[:0])
        if not np.isfinite(fit.fitted).all():
            raise InputError(f"surrogate {self._name!r} predicts NaN or infinity for its own data")
        return fit


@dataclass(frozen=True, eq=False)
class BotorchFit:
    """A `surrogate.model.Fit` that asks only for the model's `posterior`.

    Pending designs are conditioned on through the joint posterior, since not every model has
    `condition_on_observations`.
    """

    name: str
    model: Model
    to_inputs: Floats
    """Multiplies features into the model's inputs."""
    warp: Warp
    told: Floats
    pending: Floats

    @cached_property
    def fitted(self) -> Floats:
        return self.mean(self.told)

    def mean(self, features: Floats) -> Floats:
        with gpytorch.settings.skip_posterior_variances():
            return self._in_chunks(lambda x: _mean(self._posterior(x)), features, _MEAN_ROWS)

    def moments(self, features: Floats) -> Floats:
        return self._in_chunks(self._moments, features, _JOINT_ROWS, shape=(2,))

    def measurement(self, features: Floats) -> Floats:
        noisy = isinstance(self.model, GPyTorchModel)  # Other models know of no noise.
        options: dict[str, Any] = {"observation_noise": True} if noisy else {}
        return self._in_chunks(partial(self._moments, **options), features, _JOINT_ROWS, shape=(2,))

    def gradient(self, features: Floats, by_mean: Floats, by_variance: Floats) -> Floats:
        def slopes(rows: Tensor) -> Tensor:
            with torch.enable_grad():
                x = rows[:, 2:].clone().requires_grad_()
                total = (rows[:, :2].T * self._moments(x)).sum()
                if not total.requires_grad:  # as with a forest behind a BoTorch interface
                    return torch.zeros_like(x).T
                return torch.autograd.grad(total, x)[0].T

        rows = np.column_stack([by_mean, by_variance, features])
        return self._in_chunks(slopes, rows, _JOINT_ROWS, shape=features.shape[1:]).T

    def with_pending(self, features: Floats) -> "BotorchFit":
        return replace(self, pending=np.vstack([self.pending, features]))

    def _posterior(self, x: Tensor, **options: Any) -> Any:
        return self.model.posterior(x @ torch.tensor(self.to_inputs), **options)

    def _moments(self, x: Tensor, **options: Any) -> Tensor:
        """Return the means and variances, given the pending designs: (m, d) -> (2, m)."""
        posterior = self._posterior(torch.cat([x, torch.tensor(self.pending)]), **options)
        m, covariance = len(x), _covariance(posterior)
        variance = covariance.diagonal()[:m]
        if len(self.pending):
            among = covariance[m:, m:] + _JITTER * torch.eye(len(self.pending))
            cross = covariance[m:, :m]
            variance = variance - (cross * torch.linalg.solve(among, cross)).sum(0)
        return torch.stack([_mean(posterior)[:m], variance.clamp_min(_LEAST_VARIANCE)])

    def _in_chunks(
        self,
        compute: Callable[[Tensor], Tensor],
        rows: Floats,
        size: int,
        shape: tuple[int, ...] = (),
    ) -> Floats:
        """Apply `compute`, (m, ·) -> (*shape, m), to `size` rows at a time."""
        parts = [np.empty((*shape, 0))]
        with _guarded(self.name, seed=0), torch.no_grad():
            for start in range(0, len(rows), size):
                parts.append(compute(torch.tensor(rows[start : start + size])).numpy())
            return np.concatenate(parts, axis=-1)

    def __getstate__(self) -> dict[str, Any]:
        # A deep copy of a GP leaves its caches behind.
        return {**vars(self), "model": cloudpickle.dumps(copy.deepcopy(self.model))}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, model=cloudpickle.loads(state["model"]))


def _stock(x: Tensor, y: Tensor, variance: Tensor) -> Model:
    """Return BoTorch's default GP. Known errors add to the noise that it learns."""
    if variance.isnan().all():
        return SingleTaskGP(x, y)
    learned = get_gaussian_likelihood_with_lognormal_prior().noise_covar
    likelihood = FixedNoiseGaussianLikelihood(variance[:, 0].nan_to_num())
    likelihood.second_noise_covar = learned
    return SingleTaskGP(x, y, likelihood=likelihood)


def _users(name: str, names: list[str]) -> Callable[[Tensor, Tensor, Tensor], Any]:
    """Load the user's function, and give it those of our arguments that it takes."""
    function = load_object(name)
    if not callable(function):
        raise InputError(f"surrogate {name!r} is not a function. {_USAGE}")
    module, file = inspect.getmodule(function), Path(name.rpartition(":")[0]).resolve()
    if module and getattr(module, "__file__", None) == str(file):
        # Other processes cannot import a file by its module's name, so its classes travel whole.
        cloudpickle.register_pickle_by_value(module)
    takes = inspect.signature(function).parameters
    by_name = [each.name for each in takes.values() if each.kind is each.KEYWORD_ONLY]
    variance_as = [each for each in takes if each.lower().replace("_", "").endswith("yvar")]
    extras: dict[str, Any] = {"names": names} if "names" in takes else {}

    def build(x: Tensor, y: Tensor, variance: Tensor) -> Any:
        known = dict.fromkeys(variance_as, None if variance.isnan().any() else variance)
        if "train_X" in by_name:
            return function(train_X=x, train_Y=y, **known, **extras)
        return function(x, y, **known, **extras)

    return build


def _inputs(coding: Coding) -> tuple[Floats, list[str]]:
    """Return the matrix that appends descriptors to features, and the names of all the columns."""
    names = [
        column.name if column.width == 1 else f"{column.name}={column.decode(float(level))}"
        for column in coding.columns
        for level in range(column.width)
    ]
    embedding = Embedding(coding)
    matrix = np.hstack([np.eye(len(names)), embedding.matrix])
    for j, column in enumerate(embedding.columns):
        levels = matrix[coding.edges[column] : coding.edges[column + 1], len(names)]
        levels[:] = (levels - levels.min()) / np.ptp(levels)
        number = (embedding.columns[: j + 1] == column).sum()
        names.append(f"{coding.names[column]} descriptor {number}")
    return matrix, names


def _check(name: str, model: object) -> None:
    if not isinstance(model, Model):
        advice = _USAGE
        if isinstance(model, gpytorch.models.GP):
            advice = "Let its class also inherit from botorch.models.gpytorch.GPyTorchModel."
        raise InputError(f"surrogate {name!r} returned {type(model).__name__}. {advice}")
    if (outputs := getattr(model, "_num_outputs", 1)) != 1:
        raise InputError(f"surrogate {name!r} returned a model with {outputs} outputs. {_USAGE}")


def _fitting_objective(part: torch.nn.Module, rows: int, keeps: bool) -> Any:
    """Return what to maximise if `part` is a GP that is still to be fitted, or else None."""
    if not part.training or not any(each.requires_grad for each in part.parameters()):
        return None
    if isinstance(part, ApproximateGPyTorchModel):  # It holds its data only in its parameters.
        return VariationalELBO(part.likelihood, part.model, num_data=rows)
    if isinstance(part, ExactGP) and not keeps:
        return ExactMarginalLogLikelihood(part.likelihood, part)
    return None


def _inherit(model: Model, last: Model) -> bool:
    """Copy the hyperparameters of `last` to the unfitted exact GPs in `model`, if they match."""
    known = dict(last.named_parameters())
    wanted = {
        name: parameter
        for prefix, part in model.named_modules()
        if isinstance(part, ExactGP) and part.training
        for name, parameter in part.named_parameters(prefix)
        if parameter.requires_grad
    }
    if any(name not in known or known[name].shape != each.shape for name, each in wanted.items()):
        return False
    for name, parameter in wanted.items():
        parameter.data.copy_(known[name])
    return True


def _mean(posterior: Any) -> Tensor:
    """Return the means on our scale, where smaller is better: (m,)."""
    is_mixture = isinstance(posterior, GaussianMixturePosterior | EnsemblePosterior)
    mean: Tensor = posterior.mixture_mean if is_mixture else posterior.mean
    if mean.dim() != 2 or mean.shape[1] != 1:
        raise ValueError(f"its posterior mean has shape {tuple(mean.shape)}, not (designs, 1)")
    return -mean[:, 0].double()


def _covariance(posterior: Any) -> Tensor:
    """Return the covariance matrix; only its diagonal, for a posterior that knows no more."""
    if isinstance(posterior, GaussianMixturePosterior):
        covariance = posterior.mixture_covariance_matrix.to_dense()  # It comes lazy.
    elif isinstance(posterior, GPyTorchPosterior):
        covariance = posterior.distribution.covariance_matrix
    elif isinstance(posterior, EnsemblePosterior):
        deviations = (posterior.values - posterior.mixture_mean)[..., 0]
        covariance = deviations.T @ (posterior.weights[:, None] * deviations)
    else:
        covariance = posterior.variance[:, 0].diag()
    return torch.as_tensor(covariance, dtype=torch.float64)


def _is_same(a: Observations, b: Observations) -> bool:
    pairs = ((a.x, b.x), (a.y, b.y), (a.sd, b.sd))
    return all(np.array_equal(*pair, equal_nan=True) for pair in pairs)


@contextmanager
def _guarded(name: str, seed: int) -> Iterator[None]:
    """Seed torch without disturbing the caller's generator, and name the model in any failure."""
    try:
        with torch.random.fork_rng(devices=[]), warnings.catch_warnings():
            # They concern the scaling of the data and added jitter, which the user cannot change.
            warnings.simplefilter("ignore", BotorchWarning)
            warnings.simplefilter("ignore", NumericalWarning)
            torch.default_generator.manual_seed(seed)
            yield
    except (ModelFittingError, NotPSDError, NanError) as error:
        raise FloatingPointError(str(error)) from error
    except DistoptError:
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {error}".rstrip(".")
        raise InputError(f"surrogate {name!r} failed with {cause}. {_USAGE}") from error
