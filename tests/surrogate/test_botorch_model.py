"""BoTorch models as surrogates: the stock one, and those that users build."""

import pickle
import sys

import gpytorch
import numpy as np
import pytest
import torch
from botorch.fit import fit_gpytorch_mll
from botorch.models import ModelListGP, SingleTaskGP
from botorch.models.deterministic import GenericDeterministicModel
from botorch.models.ensemble import EnsembleModel
from botorch.models.map_saas import EnsembleMapSaasSingleTaskGP
from botorch.models.transforms import Normalize
from gpytorch.kernels import MaternKernel, ScaleKernel
from gpytorch.mlls import ExactMarginalLogLikelihood

from distopt import Choice, InputError, Range, Space, Study
from distopt.surrogate.botorch_model import BotorchModel
from distopt.surrogate.model import Observations

SPACE = Space([Range("x", 0, 1, step=0.05), Range("y", 0, 1, step=0.05)])
X, NEW = np.random.default_rng(0).random((2, 14, 2))
DATA = Observations.exact(X, 100 + 30 * np.sin(5 * X).sum(1))
SEEN = []


def mine(function):
    return f"{__name__}:{function}"


def tuned(name, data=DATA, space=SPACE):
    model = BotorchModel(name, space.coding)
    model.tune(data, np.random.default_rng(0))
    return model


@pytest.fixture(scope="module")
def stock():
    return tuned("botorch").condition(DATA)


def prefers_low_x(x, y):
    return GenericDeterministicModel(lambda x: -5 * x[..., :1])


def prefers_high_x(x, y):
    return GenericDeterministicModel(lambda x: 5 * x[..., :1])


def matern(x, y):
    kernel = ScaleKernel(MaternKernel())
    return SingleTaskGP(x, y, covar_module=kernel, input_transform=Normalize(x.shape[1]))


def listed(x, y):
    return ModelListGP(matern(x, y))


def mixture(x, y):
    return EnsembleMapSaasSingleTaskGP(x, y, num_taus=2).eval()


def ready(x, y):
    model = matern(x, y)
    model.covar_module.base_kernel.lengthscale = 0.123
    return model.eval()


def recording(*, train_X, train_Y, train_Yvar, names):
    SEEN.append((train_X, train_Y, train_Yvar, names))
    return prefers_low_x(train_X, train_Y)


class RandomPlanes(EnsembleModel):
    _num_outputs = 1

    def __init__(self, x, y):
        super().__init__()
        self.slopes = torch.randn(8, x.shape[1], 1, dtype=x.dtype)

    def forward(self, X):
        return X.unsqueeze(-3) @ self.slopes


def test_the_stock_model_is_botorchs_own(stock):
    model = SingleTaskGP(torch.tensor(X), torch.tensor(-stock.warp(DATA.y))[:, None])
    fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
    for ours, noise in ((stock.moments, False), (stock.measurement, True)):
        theirs = model.posterior(torch.tensor(NEW)[:, None], observation_noise=noise)
        expected = torch.stack([-theirs.mean.ravel(), theirs.variance.ravel()]).detach()
        np.testing.assert_allclose(ours(NEW), expected, 1e-6)
    np.testing.assert_allclose(stock.mean(NEW), expected[0], 1e-6)
    assert np.corrcoef(stock.fitted, DATA.y)[0, 1] > 0.99


def test_pending_designs_lose_their_variance_and_keep_the_mean(stock):
    before, after = stock.moments(NEW), stock.with_pending(NEW[:3]).moments(NEW)
    np.testing.assert_allclose(after[0], before[0])
    assert after[1, :3].max() < 1e-5 < 1e-3 < before[1, :3].min()
    assert (after[1] <= before[1]).all()


def test_a_mixture_of_gps_counts_as_one_model():
    fit = tuned(mine("mixture")).condition(DATA)
    theirs = fit.model.posterior(torch.tensor(NEW)[:, None])
    expected = torch.stack([-theirs.mixture_mean.ravel(), theirs.mixture_variance.ravel()])
    np.testing.assert_allclose(fit.moments(NEW), expected, 1e-6)
    assert fit.with_pending(NEW[:2]).moments(NEW[:2])[1].max() < 1e-5


def test_the_gradient_matches_differences(stock):
    fit, x, weights = stock.with_pending(NEW[:2]), NEW[2:], np.random.default_rng(1).random((2, 12))
    changes = [fit.moments(x + step) - fit.moments(x - step) for step in 1e-5 * np.eye(2)]
    expected = (weights * changes).sum(1).T / 2e-5
    np.testing.assert_allclose(fit.gradient(x, *weights), expected, 1e-4, 1e-6)


def test_any_number_of_designs_can_be_predicted(stock):
    many = np.tile(NEW, (20, 1))
    np.testing.assert_allclose(stock.moments(many), np.tile(stock.moments(NEW), 20))
    assert (stock.mean(NEW[:0]).shape, stock.moments(NEW[:0]).shape) == ((0,), (2, 0))


def test_a_large_known_error_discounts_its_result():
    y, sd = DATA.y + 100 * (np.arange(14) == 0), np.where(np.arange(14) == 0, 500, np.nan)
    data = Observations(X, y, sd, DATA.censored)
    fit = tuned("botorch", data).condition(data)
    assert abs(fit.warp.inverse(fit.fitted)[0] - DATA.y[0]) < 20


@pytest.mark.parametrize("function", ["matern", "listed"])
def test_an_unfitted_gp_is_fitted_and_keeps_its_hyperparameters_for_new_data(function):
    def parameters(model):
        return torch.cat([each.ravel() for each in model.parameters()])

    model = tuned(mine(function), DATA[:10])
    first, second = model.condition(DATA[:10]), model.condition(DATA)
    unfitted = globals()[function](torch.tensor(X), torch.tensor(X[:, :1]))
    assert not torch.allclose(parameters(first.model), parameters(unfitted))
    assert torch.equal(parameters(first.model), parameters(second.model))
    assert second.moments(X[10:])[1].max() < first.moments(X[10:])[1].min()


def test_a_fitted_gp_is_left_alone():
    kernel = tuned(mine("ready")).condition(DATA).model.covar_module.base_kernel
    assert kernel.lengthscale.item() == pytest.approx(0.123)


def test_a_function_gets_what_it_asks_for():
    masses = {"Ar": {"mass": 40}, "N2": {"mass": 28}, "He": {"mass": 4}}
    space = Space([Range("K", 0, 1), Choice("gas", list(masses), descriptors=masses)])
    x = space.features_at(space.sample(np.random.default_rng(0), 14))
    for sd in (np.full(14, 3.0), np.full(14, np.nan)):
        tuned(mine("recording"), Observations(x, DATA.y, sd, DATA.censored), space)
    (inputs, y, variance, names), (_, _, unknown, _) = SEEN[-2:]
    np.testing.assert_allclose(inputs, np.column_stack([x, x[:, 1:] @ [1, 24 / 36, 0]]))
    np.testing.assert_allclose(y[:, 0], (DATA.y.mean() - DATA.y) / DATA.y.std())
    np.testing.assert_allclose(variance, 9 / DATA.y.var())
    assert unknown is None
    assert names == ["K", "gas=Ar", "gas=N2", "gas=He", "gas descriptor 1"]


def test_a_random_model_repeats_under_the_seed_and_spares_the_callers_generator():
    def moments():
        return tuned(mine("RandomPlanes")).condition(DATA).with_pending(X[:1]).moments(NEW)

    first = moments()
    state = torch.manual_seed(7).get_state()
    np.testing.assert_array_equal(moments(), first)
    assert torch.equal(torch.get_rng_state(), state)
    assert first[1].min() > 1e-9


def test_a_fit_survives_pickling(stock):
    fit = stock.with_pending(X[:1])
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fit)).moments(NEW), fit.moments(NEW))


def test_a_class_from_a_file_is_unpickled_where_the_file_is_unknown(tmp_path):
    (path := tmp_path / "own.py").write_text(
        "from botorch.models import SingleTaskGP\nclass Own(SingleTaskGP): pass\n"
    )
    fit = tuned(f"{path}:Own").condition(DATA)
    data = pickle.dumps(fit)
    del sys.modules[type(fit.model).__module__]
    np.testing.assert_array_equal(pickle.loads(data).mean(NEW), fit.mean(NEW))


SMALL = {"auto": {}, "bo-ei": {"steps": 3}, "bo-logei": {"steps": 3}, "dqn": {}, "dqn-literal": {}}


def asked(name, surrogate, n=3):
    study = Study(SPACE, {"name": name, "surrogate": surrogate, **SMALL[name]}, initial=8)
    designs = study.ask(8)
    study.tell(designs, [(each["x"] - 0.5) ** 2 + (each["y"] - 0.5) ** 2 for each in designs])
    designs = study.ask(n)
    assert study.diagnostics.fallback is None
    return np.array([[each["x"], each["y"]] for each in designs])


@pytest.mark.parametrize("name", SMALL)
def test_the_users_model_decides_the_designs(name):
    low, high = (np.median(asked(name, mine(f))[:, 0]) for f in ("prefers_low_x", "prefers_high_x"))
    assert low < 0.3 < 0.7 < high


@pytest.mark.parametrize("name", ["auto", "bo-logei", "dqn"])
def test_the_stock_model_finds_the_bowl(name):
    assert np.abs(asked(name, "botorch", 2) - 0.5).max(1).min() < 0.21


@pytest.mark.parametrize("values", [[1.0, 1.0], [1.0, 2.0], [1e40, -1e40]])
def test_two_results_are_enough(values):
    data = Observations.exact(X[:2], np.array(values))
    assert np.isfinite(tuned("botorch", data).condition(data).moments(NEW)).all()


def nothing(x, y):
    SingleTaskGP(x, y)


def two_outputs(x, y):
    return SingleTaskGP(x, y.repeat(1, 2))


def only_gpytorch(x, y):
    return gpytorch.models.ExactGP(x, y[:, 0], gpytorch.likelihoods.GaussianLikelihood())


def raises(x, y):
    raise KeyError("kernel")


def no_arguments():
    pass


def not_a_number(x, y):
    return GenericDeterministicModel(lambda x: x[..., :1] * torch.nan)


def too_wide(x, y):
    return GenericDeterministicModel(lambda x: x)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        ("nothing", "returned NoneType. It must take"),
        ("two_outputs", "with 2 outputs"),
        ("only_gpytorch", "inherit from botorch.models.gpytorch.GPyTorchModel"),
        ("raises", "failed with KeyError: 'kernel'"),
        ("no_arguments", "takes 0 positional arguments"),
        ("not_a_number", "predicts NaN"),
        ("too_wide", r"shape \(14, 2\)"),
        ("SPACE", "is not a function"),
    ],
)
def test_a_wrong_function_is_named_with_its_fault(function, message):
    with pytest.raises(InputError, match=f"{function}.*{message}"):
        tuned(mine(function))
