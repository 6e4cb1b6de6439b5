"""Descriptors of a choice's levels, in the kernel."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import approx_fprime
from scipy.spatial.distance import pdist

from distopt import Choice, Range, Space, Study
from distopt.surrogate.embedding import coordinates
from distopt.surrogate.model import Observations
from distopt.surrogate.prior import Prior
from distopt.surrogate.regression import Regression

SIZES = np.random.default_rng(0).permutation(np.linspace(-1, 1, 24))
LEVELS = [f"L{i}" for i in range(24)]


def ligands(sizes):
    """Each ligand has its size, and two descriptors that mean nothing."""
    table = np.column_stack([sizes, np.random.default_rng(1).normal(size=(24, 2))]).tolist()
    rows = {
        level: dict(zip("abc", row, strict=True)) for level, row in zip(LEVELS, table, strict=True)
    }
    return Space([Choice("ligand", LEVELS, descriptors=rows), Range("t", 0, 1, step=0.1)])


def loss(x):
    return 3 * (SIZES[x[:, 0].astype(int)] - 0.3) ** 2 + x[:, 1]


@given(st.integers(0, 2**32), st.integers(3, 20), st.sampled_from([1, 5, 40, 1832]))
def test_coordinates_ignore_units_and_constant_or_empty_descriptors(seed, levels, width):
    rng = np.random.default_rng(seed)
    table = rng.normal(size=(levels, width))
    table[0, 1::3] = np.nan
    rescaled = (table + 7) * 10.0 ** rng.integers(-200, 200, width)
    padded = np.column_stack([rescaled, np.outer(np.ones(levels), [0, 0.1, np.nan])])
    distances = pdist(coordinates(table))
    np.testing.assert_allclose(pdist(coordinates(padded)), distances, atol=1e-6)
    assert np.mean(distances**2) == pytest.approx(2)
    assert coordinates(table).shape[1] <= 32


def test_descriptors_that_are_all_constant_change_nothing():
    def designs(descriptors):
        space = Space([Choice("c", list("xyz"), descriptors=descriptors), Range("t", 0, 1)])
        study = Study(space, initial=6)
        study.tell(study.ask(6), [3, 1, 4, 1.5, 9, 2])
        return study.ask(2)

    assert designs({level: {"charge": 1} for level in "xyz"}) == designs(None)


def error(space, kernel, tried, tested):
    x = space.values(np.random.default_rng(2).permutation(space.lattice.listing(1000)))
    seen, unseen = x[np.isin(x[:, 0], tried)][:40], x[np.isin(x[:, 0], tested)]
    regression = Regression(Prior(kernel, space.coding), warps=False)
    regression.tune(data := Observations.exact(space.features(seen), loss(seen)))
    fit = regression.condition(data)
    return np.std(fit.warp.inverse(fit.mean(space.features(unseen))) - loss(unseen))


@pytest.mark.parametrize(("kernel", "left"), [("structured", 0.3), ("matern", 0.7)])
def test_descriptors_predict_untried_levels_and_shuffled_ones_do_no_harm(kernel, left):
    plain = Space([Choice("ligand", LEVELS), Range("t", 0, 1, step=0.1)])
    tried, untried = range(16), range(16, 24)
    assert error(ligands(SIZES), kernel, tried, untried) < left * error(
        plain, kernel, tried, untried
    )
    every = range(24)
    assert error(ligands(SIZES[::-1]), kernel, every, every) < 1.15 * error(
        plain, kernel, every, every
    )


@pytest.mark.parametrize("kernel", ["isotropic", "matern", "structured"])
def test_the_gradient_by_the_features_passes_through_the_descriptors(kernel):
    space, rng = ligands(SIZES), np.random.default_rng(0)
    x = space.values(space.sample(rng, 20))
    fit = Regression(Prior(kernel, space.coding), False).condition(
        Observations.exact(space.features(x), loss(x))
    )
    point = rng.uniform(0, 0.2, 25)
    expected = approx_fprime(point, lambda each: fit.moments(each[None]).sum(), 1e-7)
    found = fit.gradient(point[None], np.ones(1), np.ones(1))[0]
    np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-4)
