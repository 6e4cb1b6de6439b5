import gpytorch
import numpy as np
import pytest
import torch
from botorch.acquisition import LogExpectedImprovement
from botorch.models import SingleTaskGP
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from distopt import Choice, Mixture, Range, Space
from distopt.surrogate.frame import Frame
from distopt.surrogate.improvement import folded, log_chance, log_ei
from distopt.surrogate.matern import matern
from distopt.surrogate.model import Kernel, log_density
from distopt.surrogate.posterior import Posterior
from distopt.surrogate.warp import Warp

pytestmark = pytest.mark.filterwarnings("ignore::botorch.exceptions.InputDataWarning")
KERNELS = ["isotropic", "matern", "structured", "adaptive"]
HEAT = Range("K", 0, 900, step=25)


def data(name, n=25, d=3):
    rng = np.random.default_rng(0)
    kernel = Kernel(name, d)
    kernel.raw.data = torch.tensor(rng.normal(0, 0.5, len(kernel.raw)))
    if kernel.adaptive:
        kernel.directions = torch.tensor(rng.normal(size=(d, 2)))
    x = torch.tensor(rng.random((n, d)))
    return kernel, x, torch.sin(6 * x).sum(1), torch.tensor(rng.random((7, d)))


def botorch_model(kernel, x, z):
    noise = kernel.unpack()[0].detach().expand(len(x), 1)
    mean = gpytorch.means.ZeroMean()
    return SingleTaskGP(
        x, z[:, None], noise, covar_module=kernel, mean_module=mean, outcome_transform=None
    )


def test_matern_is_gpytorchs_and_has_the_right_gradient():
    a, b = (
        torch.tensor(each, requires_grad=True)
        for each in np.random.default_rng(0).random((2, 6, 3))
    )
    reference = gpytorch.kernels.MaternKernel(2.5).double()
    reference.lengthscale = 1.0
    torch.testing.assert_close(matern(a, b), reference(a, b).to_dense())
    assert torch.autograd.gradcheck(matern, (a, b))


@pytest.mark.parametrize("name", KERNELS)
def test_the_cached_factor_predicts_as_botorch_does(name):
    kernel, x, z, new = data(name)
    posterior, model = Posterior(kernel, x, z), botorch_model(kernel, x, z)
    expected = model.posterior(new)
    mean, variance = posterior.moments(new)
    torch.testing.assert_close(mean, expected.mean[:, 0])
    torch.testing.assert_close(posterior.mean(new), mean)
    torch.testing.assert_close(variance, expected.variance[:, 0])
    torch.testing.assert_close(posterior.fitted, posterior.mean(x))
    reference = LogExpectedImprovement(model, z.min(), maximize=False)
    scores = torch.cat([reference(row[None]) for row in new])
    torch.testing.assert_close(log_ei(z.min() - mean, variance.sqrt()), scores)


@pytest.mark.parametrize("name", KERNELS)
def test_the_likelihood_and_its_gradient_are_exact(name):
    kernel, x, z, _ = data(name)
    ours = log_density(*kernel.covariance(x, x, kernel.terms(x, x)), z)
    matrix = kernel(x).to_dense() + kernel.unpack()[0] * torch.eye(len(x))
    exact = torch.distributions.MultivariateNormal(torch.zeros_like(z), matrix).log_prob(z)
    assert ours.item() == pytest.approx(exact.item() + len(x) / 2 * np.log(2 * np.pi))
    torch.testing.assert_close(*(torch.autograd.grad(each, kernel.raw) for each in (ours, exact)))


@pytest.mark.parametrize("name", KERNELS)
def test_assuming_designs_conditions_on_their_exact_means(name):
    kernel, x, z, new = data(name)
    joint = botorch_model(kernel, x, z).posterior(new).distribution
    c = joint.covariance_matrix.detach()
    left = c - c[:, :3] @ torch.linalg.solve(c[:3, :3] + 1e-6 * torch.eye(3), c[:3])
    found = Posterior(kernel, x, z).assuming(new[:3]).moments(new)
    torch.testing.assert_close(found, (joint.mean, left.diagonal()))


def test_the_first_direction_crosses_a_rotated_valley():
    x = torch.tensor(np.random.default_rng(0).random((80, 4)))
    across = torch.tensor([0.5, -0.5, 0.5, -0.5], dtype=x.dtype)
    directions = Posterior(Kernel("structured", 4), x, 10 * (x @ across) ** 2).directions(x)
    assert abs(directions[:, -1] @ across) > 0.95
    assert directions[:, :-1].norm(dim=0).max() < 0.5


def test_held_out_errors_equal_a_refit_without_those_rows():
    kernel, x, z, _ = data("structured")
    posterior, rest = Posterior(kernel, x, z), Posterior(kernel, x[2:], z[2:])
    errors, variances = posterior.held_out(torch.arange(2), posterior.precision())
    mean, variance = rest.moments(x[:2])
    torch.testing.assert_close((errors, variances), (z[:2] - mean, variance + rest.noise))


@given(
    st.lists(st.integers(-1000, 1000), min_size=2, max_size=20, unique=True), st.floats(-0.5, 2.5)
)
def test_a_warp_keeps_the_order_and_can_be_undone(values, power):
    values = np.sort(np.array(values, float))
    warp = Warp.of(values, power)
    assert (np.diff(warp(values)) > 0).all()
    np.testing.assert_allclose(warp.inverse(warp(values)), values, atol=1e-4)


@given(st.floats(-4, 4), st.floats(0.2, 3))
def test_normal_formulas_agree_with_scipy(mean, sd):
    normal = stats.norm(mean, sd)
    m, s = torch.tensor([mean, sd], dtype=torch.float64)
    for low, high in [(-np.inf, 1), (0.5, np.inf), (-1, 0.5)]:
        chance = log_chance(m, s, low, high).exp().item()
        assert chance == pytest.approx(normal.cdf(high) - normal.cdf(low), abs=1e-12)
    expected = stats.foldnorm(abs(mean) / sd, scale=sd).stats()
    assert [each.item() for each in folded(m, s**2)] == pytest.approx(expected)


def test_log_ei_stays_finite_and_ordered_far_into_both_tails():
    gaps = torch.tensor([-1e9, -1e5, -50, 0, 50, 1e9], dtype=torch.float64)
    scores = log_ei(gaps, torch.ones_like(gaps))
    assert scores.isfinite().all()
    assert (scores.diff() > 0).all()
    assert scores[-1].exp().item() == pytest.approx(1e9)


@given(st.integers(0, 2**32))
def test_the_frame_stretches_traces_of_components_and_nothing_else(seed):
    space = Space(
        [Choice("gas", ["Ar", "N2", "air"]), Mixture({"B": (0, 0.5), "Fe": (0.5, 1)}), HEAT]
    )
    features = space.features_at(space.sample(np.random.default_rng(seed), 20))
    features = features[np.argsort(features[:, 3])]
    seen = Frame.around(features, space.coding.amounts)(torch.tensor(features)).numpy()
    np.testing.assert_allclose(np.delete(seen, 3, 1), np.delete(features, 3, 1))
    assert (np.diff(seen[:, 3]) >= 0).all()
    assert (seen[:, 3] > features[:, 3])[(features[:, 3] > 0) & (features[:, 3] < 0.9)].all()
