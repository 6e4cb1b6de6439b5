"""The authors' BO: its GP is scikit-learn's, and its search stalls where theirs does."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime, minimize
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern

from distopt import Mixture, Range, Space, optimize
from distopt.methods.bo_paper.gp import InterpolatingGP
from distopt.methods.bo_paper.search import _slsqp
from distopt.surrogate.improvement import log_ei

RNG = np.random.default_rng(0)
X, NEW = RNG.uniform(0, 10, (40, 3)), RNG.uniform(0, 10, (12, 3))
Y = np.sin(X).sum(1)
Z = (Y - Y.mean()) / Y.std()


@pytest.fixture(scope="module")
def gp():
    return InterpolatingGP.fit(X, Z, diameter=300**0.5)


def test_the_gp_is_scikit_learns(gp):
    theirs = GaussianProcessRegressor(Matern(nu=2.5), alpha=1e-6).fit(X, Z)
    assert gp.length == pytest.approx(theirs.kernel_.length_scale, rel=0.02)
    mean, variance = InterpolatingGP.of(theirs.kernel_.length_scale, X, Z).moments(NEW)
    np.testing.assert_allclose([mean, variance**0.5], theirs.predict(NEW, return_std=True), 1e-6)


def test_extending_equals_conditioning_anew(gp):
    grown = InterpolatingGP.of(gp.length, X[:25], Z[:25]).with_pending(X[25:]).with_values(Z)
    np.testing.assert_allclose(grown.moments(NEW), gp.moments(NEW), 1e-7)


@pytest.mark.parametrize("best", [Z.min(), -20.0])
def test_the_gradient_matches_differences(gp, best):
    gp = gp.with_pending(NEW[:2])
    expected = [approx_fprime(x, lambda x: gp.log_ei(x[None], best)[0][0], 1e-6) for x in NEW[2:]]
    np.testing.assert_allclose(gp.log_ei(NEW[2:], best)[1], expected, 1e-3, 1e-3)


def test_a_batch_is_that_of_a_kriging_believer(gp):
    points = np.vstack([NEW, NEW + 0.05])
    rows, scores, _ = gp.choose(points, best := Z.min(), 4)
    for row, score in zip(rows, scores, strict=True):
        mean, variance = gp.moments(points)
        expected = log_ei(best - mean, variance**0.5)
        assert (row, score) == (expected.argmax(), pytest.approx(expected.max(), rel=1e-6))
        gp, best = gp.with_pending(points[[row]]), min(best, mean[row])


@pytest.mark.parametrize("scale", [1, 3e-3, 1e-3, 1e-4])
def test_skipping_flat_starts_changes_nothing_that_slsqp_finds(scale):
    space = Space([Mixture(dict.fromkeys("abc", (0, 1)))])
    starts, bounds = np.random.default_rng(1).dirichlet(np.ones(3), 8), [(0.0, 1.0)] * 3

    def loss(x):
        return scale * ((x - [0.2, 0.3, 0.5]) ** 2).sum(-1), 2 * scale * (x - [0.2, 0.3, 0.5])

    total = {"type": "eq", "fun": lambda x: x.sum() - 1}
    options = {"jac": True, "method": "SLSQP", "bounds": bounds, "constraints": total}
    expected = sorted(minimize(loss, start, **options).fun for start in starts)
    np.testing.assert_allclose(loss(_slsqp(loss, starts, bounds, space))[0], expected, atol=1e-9)


def test_ei_stalls_in_small_units_and_its_logarithm_does_not():
    space = Space([Mixture(dict.fromkeys("abcde", (0, 1)), step=0.001)])

    def best(acquisition, unit):
        def distance(design):
            return unit * sum((amount - 0.2) ** 2 for amount in design.values())

        method = {"name": "bo-paper", "acquisition": acquisition}
        return optimize(distance, space, 30, method, batch=2, initial=10).best.value / unit

    assert 5 * max(best("ei", 100), best("logei", 1e-6)) < best("ei", 1e-6)


def test_it_finds_the_bottom_of_a_bowl():
    space = Space([Range(f"x{i}", 0, 20, step=1) for i in range(4)])

    def distance(design):
        return sum((value - 3 * i - 4) ** 2 for i, value in enumerate(design.values()))

    assert optimize(distance, space, 36, "bo-paper", batch=2, initial=10).best.value <= 4
