import itertools

import numpy as np
import pytest
from scipy.spatial.distance import pdist
from scipy.stats import qmc

from distopt import Choice, Constraint, Goal, Mixture, Range, Space, Study
from distopt.goals import Goals
from distopt.history import History
from distopt.methods.initial import SpaceFilling, default_size
from distopt.methods.random import RandomSearch


def empty(space):
    return History(space, Goals([Goal("value", "minimize")]))


def ask(method, history, n):
    levels = method.propose(history, n).levels
    history.reserve(history.space.values(levels), levels)
    return levels


def first(space, n, seed=0, kind=SpaceFilling):
    return ask(kind(space, seed), empty(space), n)


def box(width):
    return [Range(f"x{i}", 0, 1) for i in range(width)]


def labels(*sizes):
    return [Choice(f"c{i}", [f"l{j}" for j in range(size)]) for i, size in enumerate(sizes)]


def factorial(variables):
    space = Space(variables)
    return space.decode(space.values(space.lattice.listing(10**6)))


ALLOY = Mixture(dict.fromkeys("abcde", (0, 0.8)), step=0.01, max_components=3)
RARE = [row for row in factorial([*labels(8), *box(1)]) if row["c0"] == "l0" or row["x0"] == 0.5]
LIGANDS = {
    "mixed": Space([*labels(8, 4, 2), Range("t", 20, 120, 10), Range("c", 1e-3, 1, log=True)]),
    "constrained": Space([*labels(8), ALLOY], [Constraint({"a": 1, "b": 1}, at_least=0.95)]),
    "candidates": Space.from_candidates(factorial([*labels(8, 4), Range("t", 20, 40, 10)])),
    "rare candidates": Space.from_candidates(RARE),
    "doses": Space([Choice("dose", [0, *np.geomspace(1e-6, 1, 7)]), *box(2)]),
}


@pytest.mark.parametrize("name", LIGANDS)
def test_eight_runs_cover_eight_levels_in_every_seed(name):
    runs = [first(LIGANDS[name], 8, seed) for seed in range(4)]
    assert all(sorted(levels[:, 0]) == list(range(8)) for levels in runs)
    assert len({levels.tobytes() for levels in runs}) == 4


@pytest.mark.parametrize("as_candidates", [False, True])
def test_every_prefix_is_balanced_and_pairs_of_levels_seldom_repeat(as_candidates):
    sizes = (12, 4, 4, 3)
    space = Space(labels(*sizes), candidates=factorial(labels(*sizes)) if as_candidates else None)
    for seed in range(5):
        levels = first(space, 12, seed)
        for n, (j, size) in itertools.product(range(1, 13), enumerate(sizes)):
            assert np.ptp(np.bincount(levels[:n, j], minlength=size)) <= 1
        pairs = [len(np.unique(levels[:, at], axis=0)) for at in ([1, 2], [1, 3], [2, 3])]
        assert sum(pairs) >= 31  # of 36; random designs have 24


@pytest.mark.parametrize(("width", "n"), [(1, 8), (2, 5), (3, 16), (5, 100)])
def test_ranges_are_covered_far_more_evenly_than_at_random(width, n):
    space = Space(box(width))
    ours, random = (
        np.mean([qmc.discrepancy(space.values(first(space, n, seed, kind))) for seed in range(6)])
        for kind in (SpaceFilling, RandomSearch)
    )
    assert ours < 0.4 * random


@pytest.mark.parametrize(
    "space",
    [
        Space([Mixture(dict.fromkeys("abc", (0, 1)))]),
        Space(box(3), [Constraint({"x0": 1, "x1": 2, "x2": 3}, at_most=1)]),
    ],
)
def test_mixtures_and_constrained_designs_lie_further_apart_than_at_random(space):
    ours, random = (
        np.mean([pdist(space.features_at(first(space, 8, s, kind))).min() for s in range(6)])
        for kind in (SpaceFilling, RandomSearch)
    )
    assert ours > 1.5 * random


def test_rare_numbers_among_candidates_do_not_claim_the_first_designs():
    x = np.random.default_rng(0).random((300, 3))
    x[:, 0] = [0.01, 0.02, 0.5, *[0] * 297]
    space = Space.from_candidates([dict(zip("abc", row, strict=True)) for row in x])
    picks = np.vstack([first(space, 5, seed) for seed in range(10)])
    assert (picks[:, 0] > 0).sum() <= 5


def test_many_variables_do_not_drive_designs_into_corners():
    space = Space(box(30))
    assert np.abs(space.values(first(space, 12)) - 0.5).mean() == pytest.approx(0.25, abs=0.015)


@pytest.mark.parametrize("name", LIGANDS)
def test_batches_and_results_do_not_change_the_designs(name):
    space = LIGANDS[name]
    method, history, parts = SpaceFilling(space, 0), empty(space), []
    for n in (1, 3, 7, 19):
        parts.append(ask(method, history, n))
        history.record(space.values(parts[-1][-1:]), np.ones((1, 1)))
    np.testing.assert_array_equal(np.vstack(parts), first(space, 30))
    assert space.contains(space.values(np.vstack(parts))).all()


def test_designs_told_or_pending_count_and_withdrawn_ones_do_not():
    space = Space([*labels(8), *box(1)])
    method, history = SpaceFilling(space, 0), empty(space)
    ask(method, history, 4)
    history.withdraw(history.pending_ids)
    known = np.column_stack([np.arange(4), [0.01234567, 0.1, 0.2, 0.3]])
    history.record(known[:2], np.ones((2, 1)))
    history.reserve(known[2:])
    x = space.values(ask(method, history, 4))
    assert sorted(x[:, 0]) == [4, 5, 6, 7]
    assert x[:, 1].min() > 0.35


@pytest.mark.parametrize("kind", [SpaceFilling, RandomSearch])
@pytest.mark.parametrize("sizes", [(1,), (3, 4), (10, 10, 7)])
def test_a_small_space_is_used_up_without_a_repeat(kind, sizes):
    space = Space(labels(*sizes))
    method, history = kind(space, 0), empty(space)
    levels = np.vstack([ask(method, history, n) for n in (2, 600, 1000, 1)])
    assert len(np.unique(levels, axis=0)) == len(levels) == np.prod(sizes)


def test_random_search_looks_at_few_designs_however_long_the_history(monkeypatch):
    space = Space([Range("a", 1, 100, 1), Range("b", 1, 100, 1)])
    method, history = RandomSearch(space, 0), empty(space)
    ask(method, history, 9_800)
    looked, is_new = [], history.is_new
    monkeypatch.setattr(history, "is_new", lambda rows: looked.append(len(rows)) or is_new(rows))
    assert len(ask(method, history, 1)) == 1
    assert sum(looked) < 500


def test_the_default_size_is_small_and_grows_with_the_space():
    sizes = [default_size(Space(box(width))) for width in (1, 5, 10, 200)]
    assert sizes == [5, 5, 7, 12]
    assert [default_size(Space(labels(n, 3))) for n in (2, 11, 40)] == [8, 11, 8]
    assert default_size(Space.from_candidates([{"x": i} for i in range(50)])) == 8


def test_designs_spread_over_the_variables_that_exist_and_keep_fixed_values():
    hours = Range("hours", 1, 8, step=1, when={"annealed": "yes"})
    space = Space([Choice("annealed", ["no", "yes"]), hours, Range("t", 0, 1), Range("p", 0, 1)])
    study = Study(space, initial=16)
    free, fixed = study.ask(8), study.ask(8, fixed={"annealed": "yes", "p": 0.25})
    times = [design["hours"] for design in free if design["annealed"] == "yes"]
    assert len(set(times)) == len(times) == 4
    assert max(times) - min(times) >= 4
    assert {(design["annealed"], design["p"]) for design in fixed} == {("yes", 0.25)}
    assert set(times) | {design["hours"] for design in fixed} == set(range(1, 9))
