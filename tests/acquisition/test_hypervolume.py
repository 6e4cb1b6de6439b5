"""The boxes behind the expected hypervolume improvement, against moocore's exact volumes."""

import moocore
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from distopt.surrogate.improvement import Hypervolume


@given(st.integers(0, 2**32), st.integers(2, 4), st.integers(1, 40), st.sampled_from([3, 1000]))
def test_a_certain_design_gains_exactly_the_volume_that_it_adds(seed, objectives, count, grid):
    rng = np.random.default_rng(seed)
    # The coarse grid makes ties, repeats and dominated rows.
    losses = np.round(grid * rng.dirichlet(np.ones(objectives), count)) / grid
    designs, worst = rng.uniform(-0.2, 0.7, (5, objectives)), np.ones(objectives)
    gains = np.exp(Hypervolume(losses, worst).log_gain(designs, np.full(designs.shape, 1e-18)))
    volumes = [moocore.hypervolume([*losses, each], ref=worst + 1e-3) for each in designs]
    before = moocore.hypervolume(losses, ref=worst + 1e-3)
    assert gains == pytest.approx(np.array(volumes) - before, abs=1e-7)
