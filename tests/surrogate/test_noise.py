"""Known errors and censored results, from the likelihood to a study's predictions."""

import numpy as np
import pytest
from scipy import stats
from scipy.optimize import approx_fprime

from distopt import Goal, Measurement, Range, Space, Study
from distopt.surrogate.evidence import Evidence
from distopt.surrogate.frame import Frame
from distopt.surrogate.kernel import Inputs
from distopt.surrogate.model import Observations
from distopt.surrogate.noise import Noise
from distopt.surrogate.prior import Prior
from distopt.surrogate.warp import Warp

LINE = Space([Range("t", 0, 1)])
T = np.linspace(0, 1, 16)


def at(values):
    return [{"t": float(value)} for value in values]


def predicted(study, t):
    return study.predict(at(t))["value"]


def test_the_gradient_of_the_likelihood_is_exact_with_errors_and_bounds():
    rng, prior, x = np.random.default_rng(0), Prior("structured", LINE.coding), T[:, None]
    data = Observations(x, np.exp(3 * T), np.where(T < 0.5, T, np.nan), (T > 0.8).astype(int))
    noise = Noise.of(data).with_share(T < 0.5, 0.02).with_sites(np.ones(3), np.eye(3), np.ones(3))
    inputs = Inputs(prior, Frame.around(x, prior.is_amount), x)
    evidence, theta = (
        Evidence(inputs, data.y, Warp.of(data.y), noise),
        rng.normal(0, 0.5, prior.size + 1),
    )
    expected = approx_fprime(theta, lambda each: evidence.with_gradient(each)[0], 1e-6)
    np.testing.assert_allclose(evidence.with_gradient(theta)[1], expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("mean", [[0.5, -1.0], [-3.0, -2.0], [4.0, -0.2]])
def test_the_stand_ins_for_bounds_give_the_moments_of_the_truncated_normal(mean):
    mean, covariance, sides = np.array(mean), np.array([[1, 0.6], [0.6, 2]]), np.array([1, -1])
    data = Observations(np.zeros((2, 1)), np.zeros(2), np.full(2, np.nan), sides)
    noise = Noise.of(data).with_sites(mean, covariance, sides)
    gain = covariance @ np.linalg.inv(covariance + np.diag(noise.slack))
    grid = np.stack(np.meshgrid(*[np.arange(0.01, 10, 0.02)] * 2), -1).reshape(-1, 2) * sides
    weights = stats.multivariate_normal(mean, covariance).pdf(grid)
    exact = np.average(grid, 0, weights)
    spread = np.average((grid - exact) ** 2, 0, weights) ** 0.5
    np.testing.assert_allclose(mean + gain @ (noise.shift - mean), exact, atol=0.02)
    np.testing.assert_allclose(np.diag(covariance - gain @ covariance) ** 0.5, spread, rtol=0.05)


@pytest.mark.parametrize("others", [None, 0.01])
@pytest.mark.parametrize("error", [3, 300])
def test_a_result_with_a_large_error_neither_misleads_nor_is_a_suspect(error, others):
    study = Study(LINE)
    study.tell(at(T), 4 * (T - 0.3) ** 2, sd=others)
    study.tell(at([0.83]), [-error], sd=[error])
    assert study.suspects == []
    assert predicted(study, [0.83]).mean == pytest.approx(4 * 0.53**2, abs=0.1)
    assert [each["t"] for each in study.ask(2)] == pytest.approx([0.3, 0.3], abs=0.15)


def test_a_typo_is_still_named_if_its_error_cannot_excuse_it():
    study = Study(LINE)
    study.tell(at(T), np.where(T[7] == T, 10, 1) * (5 + T), sd=0.02)
    assert [each.design["t"] for each in study.suspects] == [T[7]]


def test_precise_results_outweigh_scattered_ones():
    rng, study = np.random.default_rng(0), Study(LINE)
    scattered = rng.random(30)
    study.tell(at(scattered), np.sin(7 * scattered) + rng.normal(0, 0.6, 30))
    study.tell(at(T[::2]), np.sin(7 * T[::2]), sd=0.01)
    np.testing.assert_allclose(predicted(study, T[::2]).mean, np.sin(7 * T[::2]), atol=0.06)


@pytest.mark.parametrize("log", [False, True])
def test_an_interval_holds_the_usual_error_of_a_measurement(log):
    truth, study = np.exp(9 * T) if log else 3 * T, Study(LINE)
    sd = 0.2 * truth if log else np.full(len(T), 0.2)
    study.tell(at(T), truth, sd=sd)  # They happen to lie exactly on the curve.
    prediction = predicted(study, T[[8]])
    assert prediction.log == log
    assert prediction.sd == pytest.approx(sd[8], rel=0.5)


@pytest.mark.parametrize("direction", ["minimize", "maximize"])
@pytest.mark.parametrize("surrogate", ["gp", "botorch"])
def test_the_optimum_is_sought_behind_a_bound(direction, surrogate):
    sign, side = (1, "<") if direction == "minimize" else (-1, ">")
    losses = 10 * (T - 0.62) ** 2
    study = Study(LINE, {"name": "auto", "surrogate": surrogate}, direction)
    study.tell(
        at(T), [sign * v if v > 0.8 else Measurement(sign * 0.8, None, side) for v in losses]
    )
    assert study.suspects == []
    assert sign * predicted(study, [0.62]).mean < 0.4
    study.ask(1)
    assert sign * study.last_forecast[0] < 0.7


def test_a_loose_bound_says_nothing():
    study = Study(LINE, goals=[Goal("value", "minimize")])
    study.tell(at([*T, 0.31, 0.9]), [*(4 * (T - 0.3) ** 2), "<1e6", ">-50"])
    np.testing.assert_allclose(predicted(study, [0.31, 0.9]).mean, [0, 1.44], atol=0.05)
    assert study.suspects == []


@pytest.mark.parametrize(
    "values", [["<1"] * 6, ["<1", "<2", ">3", "<1", ">5", "<1"], ["1 ± 0"] * 6]
)
def test_results_that_are_all_bounds_or_all_alike_are_survived(values):
    study = Study(LINE)
    study.tell(at(T[::3]), values)
    assert len(study.ask(2)) == 2
    assert np.isfinite(predicted(study, [0.5]).interval()).all()
