"""The GP's mathematics, held to GPyTorch, BoTorch and SciPy, and to its own derivatives."""

import pickle

import numpy as np
import pytest
import torch
from botorch.acquisition import LogExpectedImprovement
from botorch.models import SingleTaskGP
from botorch.utils.multi_objective.hypervolume import Hypervolume as ExactHypervolume
from gpytorch import kernels, means
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.optimize import approx_fprime

from distopt import Choice, Goal, Mixture, Range, Space
from distopt.goals import Goals
from distopt.surrogate.evidence import Evidence
from distopt.surrogate.frame import Frame
from distopt.surrogate.improvement import Hypervolume, folded, log_chance, log_ei
from distopt.surrogate.kernel import Inputs, Kernel
from distopt.surrogate.model import Observations
from distopt.surrogate.options import SurrogateOptions
from distopt.surrogate.outcome import Outcome
from distopt.surrogate.posterior import Posterior
from distopt.surrogate.prior import Prior
from distopt.surrogate.regression import Regression
from distopt.surrogate.surrogate import Knowledge, ResultArrays, Surrogate
from distopt.surrogate.warp import Warp

pytestmark = pytest.mark.filterwarnings("ignore::botorch.exceptions.InputDataWarning")
every_kernel = pytest.mark.parametrize("name", ["isotropic", "matern", "structured"])
ALLOY = Mixture({"B": (0, 0.5), "Fe": (0.5, 1)})
SPACE = Space([Choice("gas", ["Ar", "N2", "air"]), ALLOY, Range("K", 0, 900)])
CUBE = Space([Range(name, 0, 1) for name in "abcd"])


class Case:
    """Data, and a kernel with random hyperparameters."""

    def __init__(self, name, n=25):
        rng = np.random.default_rng(0)
        self.x = SPACE.features_at(SPACE.sample(rng, n))
        self.z, self.new = np.sin(3 * self.x).sum(1) - 2, rng.random((7, self.x.shape[1]))
        self.prior = Prior(name, SPACE.coding)
        self.frame = Frame.around(self.x, self.prior.is_amount)
        self.theta = np.append(rng.normal(0, 0.5, self.prior.size), 0)
        self.kernel = Kernel(self.prior, self.theta[:-1])
        self.posterior = Posterior(self.kernel, self.at(self.x), self.z)

    def at(self, features):
        return Inputs(self.prior, self.frame, features)

    def covariance(self, a, b):
        a, b = self.at(a), self.at(b)
        matrix = self.kernel.covariance(self.kernel.points(a), self.kernel.points(b))
        if a.knots:
            matrix += a.knots.look_up(b.knots.table(self.kernel.scales.rough))
        return matrix

    def noisy(self):
        return self.covariance(self.x, self.x) + self.kernel.noise * np.eye(len(self.x))


def test_the_plain_kernel_predicts_as_botorch_does():
    case = Case("matern")
    x, z, new = map(torch.tensor, (case.x, case.z[:, None], case.new))
    matern = kernels.ScaleKernel(kernels.MaternKernel(2.5, ard_num_dims=x.shape[1])).double()
    matern.base_kernel.lengthscale = torch.tensor(1 / case.kernel.scales.distance)
    matern.outputscale = torch.tensor(case.kernel.scales.variance[0])
    offset = kernels.ConstantKernel().double()
    offset.constant = torch.ones((), dtype=x.dtype)
    noise = torch.full_like(z, case.kernel.noise)
    model = SingleTaskGP(
        x,
        z,
        noise,
        covar_module=matern + offset,
        mean_module=means.ZeroMean(),
        outcome_transform=None,
    )
    with torch.no_grad():
        expected = model.posterior(new)
        scores = LogExpectedImprovement(model, z.min(), maximize=False)(new[:, None])
        mean, variance = case.posterior.moments(case.at(case.new))
        np.testing.assert_allclose(mean, expected.mean[:, 0].numpy(), rtol=1e-6)
        np.testing.assert_allclose(variance, expected.variance[:, 0].numpy(), rtol=1e-6)
    np.testing.assert_allclose(log_ei(case.z.min() - mean, variance**0.5), scores.numpy(), 1e-5)


@every_kernel
def test_predictions_are_the_textbook_ones_with_and_without_pending_designs(name):
    case = Case(name)
    cross = case.covariance(case.new, case.x)
    mean = cross @ np.linalg.solve(case.noisy(), case.z)
    joint = case.covariance(case.new, case.new) - cross @ np.linalg.solve(case.noisy(), cross.T)
    np.testing.assert_allclose(case.posterior.moments(case.at(case.new)), [mean, joint.diagonal()])
    np.testing.assert_allclose(
        case.posterior.fitted, case.posterior.mean(case.at(case.x)), atol=1e-9
    )
    grown = Posterior(case.kernel, case.at(case.x[:20]), case.z[:20] + 1).with_results(
        case.at(case.x[20:]), case.z
    )
    np.testing.assert_allclose(grown.moments(case.at(case.new)), [mean, joint.diagonal()])
    left = joint - joint[:, :3] @ np.linalg.solve(joint[:3, :3] + 1e-6 * np.eye(3), joint[:3])
    believer = case.posterior.with_pending(case.at(case.new[:2])).with_pending(
        case.at(case.new[2:3])
    )
    np.testing.assert_allclose(
        believer.moments(case.at(case.new)), [mean, left.diagonal()], atol=1e-9
    )
    np.testing.assert_allclose(believer.mean(case.at(case.new)), mean)


@every_kernel
def test_the_likelihood_and_its_gradient_are_exact(name):
    case = Case(name)
    evidence = Evidence(case.at(case.x), case.z, Warp.of(case.z))
    n, centre = len(case.z), np.full(len(case.z), case.z.mean())
    exact = stats.multivariate_normal(centre, case.z.var() * case.noisy()).logpdf(case.z)
    assert evidence.with_gradient(case.theta)[0] == pytest.approx(exact + n / 2 * np.log(2 * np.pi))
    theta = case.theta - 0.3
    expected = approx_fprime(theta, lambda each: evidence.with_gradient(each)[0], 1e-6)
    np.testing.assert_allclose(evidence.with_gradient(theta)[1], expected, rtol=1e-3, atol=1e-3)


def test_samples_of_the_hyperparameters_follow_their_posterior():
    case, rng = Case("isotropic", n=8), np.random.default_rng(0)
    evidence = Evidence(case.at(case.x), case.z, Warp.of(case.z))
    drawn = evidence.sample(np.zeros(4), 400, 2, rng)
    from_prior = rng.standard_normal((3000, 3))
    weights = np.exp([evidence.with_gradient(np.append(each, 0))[0] for each in from_prior])
    mean = np.average(from_prior, 0, weights)
    sd = np.average((from_prior - mean) ** 2, 0, weights) ** 0.5
    assert np.abs(mean).max() > 0.5  # or the prior itself would pass
    np.testing.assert_allclose([drawn.mean(0), drawn.std(0)], [mean, sd], atol=0.25)


GOALS = {
    "direction": [Goal("a", "maximize"), Goal("b", at_least=0.3, at_most=0.9)],
    "target": [Goal("a", target=1.5), Goal("b", at_most=0.8)],
    "sum": [Goal("a", "maximize", weight=1), Goal("b", target=0.4, weight=2)],
    "front": [Goal("a", "maximize"), Goal("b", "minimize")],
}


@pytest.mark.parametrize("kernel", ["matern", "adaptive"])
@pytest.mark.parametrize("goals", GOALS)
def test_the_gradient_of_log_ei_is_right_and_a_belief_can_travel(kernel, goals):
    case = Case(kernel, n=14)
    y = np.column_stack([case.z, case.x[:, -1] + 0.2 * np.sin(40 * case.x[:, 3])])
    y[3] = np.nan
    surrogate = Surrogate(
        SurrogateOptions(kernel=kernel), Goals(GOALS[goals]), SPACE.coding, 0, True
    )
    belief = surrogate.fit(Knowledge(ResultArrays.exact(case.x, y), case.new[:2]))
    buffers = []  # Ray hands arrays over as read-only buffers.
    sent = pickle.dumps(belief, protocol=5, buffer_callback=buffers.append)
    arrived = pickle.loads(sent, buffers=[bytes(each.raw()) for each in buffers])
    scores, gradient = arrived.log_ei_gradient(case.new[2:])
    assert arrived.with_pending(case.new[2:3]).log_ei(case.new[2:3]) < scores[0]
    np.testing.assert_allclose(scores, belief.log_ei(case.new[2:]))
    step = 1e-6 * np.random.default_rng(0).standard_normal(gradient.shape)
    change = belief.log_ei(case.new[2:] + step) - belief.log_ei(case.new[2:] - step)
    np.testing.assert_allclose(2 * (gradient * step).sum(1), change, rtol=1e-2)


def test_held_out_errors_equal_a_refit_without_those_rows():
    case = Case("structured")
    errors, variances = case.posterior.held_out(np.append(0, np.arange(24)))
    for rows in ([0, 1], [7]):
        rest = Posterior(case.kernel, case.at(np.delete(case.x, rows, 0)), np.delete(case.z, rows))
        mean, variance = rest.moments(case.at(case.x[rows]))
        np.testing.assert_allclose(errors[rows], case.z[rows] - mean)
        np.testing.assert_allclose(variances[rows], variance + rest.noise)


def test_refits_follow_the_new_results_not_the_number_given(monkeypatch):
    x = np.random.default_rng(0).random((160, 4))
    outcome, fits = Outcome(SurrogateOptions(), CUBE.coding, 0, screens=False), []
    tune = Regression.tune
    monkeypatch.setattr(Regression, "tune", lambda *given: fits.append(start) or tune(*given))
    for start in range(0, 50, 4):
        window = np.random.default_rng(start).permutation(x[start : start + 100])
        outcome.fit(Observations.exact(window, window.sum(1)))
    assert fits == [0, 16, 32, 48]


@given(
    st.lists(st.integers(-1000, 1000), min_size=4, max_size=20, unique=True),
    st.floats(-0.5, 2.5, allow_subnormal=False),
    st.booleans(),
)
def test_a_warp_keeps_the_order_and_can_be_undone_beyond_its_data(values, power, from_zero):
    values = np.sort(np.array(values, float))
    warp = Warp.of(values[1:-1], from_zero).bent(values[1:-1], power)
    assert (np.diff(warp(values)) > 0).all()
    np.testing.assert_allclose(warp.inverse(warp(values)), values, atol=1e-4)


@given(st.floats(-4, 4), st.floats(0.2, 3))
def test_normal_formulas_agree_with_scipy(mean, sd):
    normal = stats.norm(mean, sd)
    for low, high in [(-np.inf, 1), (0.5, np.inf), (-1, 0.5)]:
        chance = np.exp(log_chance(mean, sd, low, high))
        assert chance == pytest.approx(normal.cdf(high) - normal.cdf(low), abs=1e-12)
    assert folded(mean, sd**2) == pytest.approx(stats.foldnorm(abs(mean) / sd, scale=sd).stats())


def test_log_ei_stays_finite_and_ordered_far_into_both_tails():
    scores = log_ei(np.array([-1e9, -1e5, -50, 0, 50, 1e9]), np.ones(6))
    assert np.isfinite(scores).all()
    assert (np.diff(scores) > 0).all()
    assert np.exp(scores[-1]) == pytest.approx(1e9)


@pytest.mark.parametrize("objectives", [2, 3])
def test_the_expected_hypervolume_gain_is_that_of_simulated_outcomes(objectives):
    rng = np.random.default_rng(0)
    losses, worst = rng.dirichlet(np.ones(objectives), 4), np.ones(objectives)
    mean, variance = np.full((1, objectives), 0.3), np.full((1, objectives), 0.04)
    volume = ExactHypervolume(torch.tensor(-worst - 1e-3)).compute
    drawn = stats.qmc.MultivariateNormalQMC(mean[0], np.diag(variance[0]), rng=rng).random(128)
    volumes = [volume(torch.tensor(-np.vstack([losses, each.clip(max=1)]))) for each in drawn]
    gain = np.exp(Hypervolume(losses, worst).log_gain(mean, variance))
    assert gain == pytest.approx(np.mean(volumes) - volume(torch.tensor(-losses)), rel=0.05)


def test_the_frame_stretches_measured_traces_of_components_and_nothing_else():
    x = np.tile(np.linspace(0, 1, 1001)[:, None], 6)
    fine, coarse = (Frame.around(x[::step], SPACE.coding.amounts) for step in (1, 200))
    seen = fine.stretch(x, 0.5)
    np.testing.assert_array_equal(np.delete(seen, 3, 1), np.delete(x, 3, 1))
    np.testing.assert_allclose(seen[10:, 3], x[10:, 3] ** 0.5, rtol=0.01)
    assert coarse.stretch(x, 0.5)[1, 3] < 0.1 * seen[1, 3]


def test_the_gradient_is_right_where_a_component_is_absent():
    case, absent = Case("structured"), SPACE.coding.amounts
    designs = np.where(absent, 0, case.new)
    step = 1e-8 * np.tile(absent, (len(designs), 1))
    gradient = case.posterior.gradient(case.at(designs), np.ones(7), np.zeros(7))
    change = case.posterior.mean(case.at(designs + step)) - case.posterior.mean(case.at(designs))
    assert np.abs(change).min() > 0
    np.testing.assert_allclose((gradient * step).sum(1), change, rtol=1e-2)
