"""The published tables as problems, and the scores on them."""

import numpy as np
import pytest

from benchmarks.arena import harness, tables


@pytest.fixture(autouse=True)
def in_this_process(data_dir, monkeypatch):
    monkeypatch.setattr(harness, "in_pool", lambda call, tasks, _: [call(*each) for each in tasks])


def test_each_halide_is_a_table_of_its_own_and_replicates_are_one_design():
    sizes = [len(tables.measurements(f"halide-{k}")[1]) for k in range(1, 16)]
    assert sum(sizes) == 4132
    case, (designs, _) = tables.table_case("crossed-barrel"), tables.measurements("crossed-barrel")
    assert sorted({case.score(design) for design in designs}) == list(range(1, 601))


def test_the_stored_runs_of_edbo_score_as_published():
    lines = tables.score_arylation("random", range(2), 1).splitlines()
    assert "| EDBO | 50 | 91.6 / 99.8 | 92% | 20 |" in lines


def test_the_default_finds_better_designs_than_chance():
    ours, chance = (
        np.log([tables.ranks("redoxmer-solvation", method, seed, True)[-1] for seed in range(3)])
        for method in ("auto", "random")
    )
    assert ours.mean() < chance.mean() - 1
