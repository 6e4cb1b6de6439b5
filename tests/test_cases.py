"""Inputs that have tripped other optimisers, each with the behaviour that is right."""

import tracemalloc

import numpy as np
import pytest
from campaigning import DUCTILE, STRONGEST, Lab, design_of, read_csv, samples, write_csv
from scipy.linalg import lapack

from distopt import Choice, InputError, Mixture, Range, Space, Study, optimize

LINE = Space([Range("a", 0, 1, step=0.01), Range("b", 0, 1, step=0.01)])
FRACTIONS = """
[[variables]]
type = "mixture"
step = 0.05
components = { a = [0, 1], b = [0, 1], c = [0, 1] }
"""


def bowl(design):
    return (design["a"] - 0.3) ** 2 + (design["b"] - 0.6) ** 2


def amounts(designs):
    return np.array([list(design.values()) for design in designs])


def modelled_batch(mixture):
    """Return a batch that the default method chose, and the most memory that arrays took."""
    optimize(bowl, LINE, budget=4, initial=3)  # Loads the libraries, which are not the subject.
    tracemalloc.start()
    try:
        study = Study(Space([mixture]), initial=10)
        first = study.ask(10)
        study.tell(first, amounts(first) @ np.arange(len(mixture.names)))
        batch = amounts(study.ask(4))
        assert (study.diagnostics.method, study.diagnostics.fallback) == ("auto", None)
        return batch, tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_ten_elements_in_steps_of_one_percent_need_little_memory():
    batch, peak = modelled_batch(Mixture({f"e{j}": (0, 1) for j in range(10)}, step=0.01))
    np.testing.assert_allclose(batch.sum(1), [1] * 4)
    assert peak < 100 * 2**20


def test_forty_ingredients_with_at_most_four_in_use():
    mixture = Mixture({f"e{j}": (0, 1) for j in range(40)}, step=0.01, max_components=4)
    batch, peak = modelled_batch(mixture)
    np.testing.assert_allclose(batch.sum(1), [1] * 4)
    assert (batch > 0).sum(1).max() <= 4
    assert peak < 200 * 2**20


def test_narrow_bounds_are_sampled_directly():
    # Only 1,365 of the 5 × 10²⁶ points of this box are mixtures: rejection would never meet one.
    space = Space([Mixture({f"e{j}": (0.0, 0.0835) for j in range(12)}, step=0.0005)])
    found = amounts(Study(space, "random").ask(2000))
    assert len(np.unique(found, axis=0)) == len(found) == 1365
    np.testing.assert_allclose(found.sum(1), 1)
    assert found.max() <= 0.0835


@pytest.mark.parametrize(
    ("low", "step", "cause"),
    [(0.4, 0.1, "lower bounds sum to 1.2, past the total"), (0, 0.3, "does not divide the total")],
)
def test_a_mixture_that_cannot_be_is_refused_with_its_cause(low, step, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        Space([Mixture(dict.fromkeys("abc", (low, 1)), step=step)])
    variables = FRACTIONS.replace("0.05", str(step)).replace("[0,", f"[{low},")
    assert cause in Lab(tmp_path, variables=variables).run("suggest", code=2)


def test_a_sum_of_at_most_one_holds_from_the_first_suggestion():
    space = Space([Mixture(dict.fromkeys("abcd", (0, 1)), partial=True)])
    sums = amounts(Study(space).ask(50)).sum(1)
    assert sums.max() <= 1 + 1e-12
    assert sums.min() < 0.9


def test_rounding_and_a_trip_through_csv_are_accepted(tmp_path):
    mixture = Mixture(dict.fromkeys("abc", (0, 1)), step=0.1)
    space = Space([mixture, Range("t", 1e-3, 10, log=True), Choice("n", [0.1, 0.7])])
    study = Study(space)
    told = {"a": 0.7, "b": 0.2, "c": 0.1, "t": 10, "n": 0.1}
    study.tell([told], [1.0])
    assert space.contains(space.encode([told])).all()
    write_csv(tmp_path / "trip.csv", study.ask(10))
    back = [design_of(row, space.names) for row in read_csv(tmp_path / "trip.csv")]
    study.tell(back, range(10))
    assert study.pending == []
    assert space.contains(space.encode(back)).all()


def test_a_near_miss_is_kept_as_measured_and_a_percentage_is_named(tmp_path):
    lab = Lab(tmp_path, [{"a": 0.247, "b": 0.5, "c": 0.25, "YS": 1}], FRACTIONS)
    assert lab.record().study().best.design == {"a": 0.247, "b": 0.5, "c": 0.25}
    lab.add({"a": 25, "b": 0.5, "c": 0.25, "YS": 2})
    assert "lab.csv, row 3, column 'a': the mixture sums to 25.75" in lab.run("suggest", code=2)


def test_a_strength_without_an_elongation_is_kept(tmp_path):
    rows = samples()
    odd = {"Fe": 80, "Co": 0, "Ni": 20, "T": 700, "quench": "air"}
    lab = Lab(tmp_path, [*rows, *[odd | {"YS": 2000, "El": ""}] * 2], goals=STRONGEST + DUCTILE)
    study = lab.record().study()
    assert study.results[-1].outcomes["YS"] == 2000
    assert study.predict([odd])["YS"].mean[0] > max(row["YS"] for row in rows)


def test_a_failed_fit_loses_no_round_and_is_recorded(monkeypatch):
    study = Study(LINE, {"name": "auto", "refit_growth": 0}, initial=5)
    factorise = lapack.dpotrf
    failures = iter(range(5))  # one for each amount of jitter

    def failing(matrix, **options):
        factor, failed = factorise(matrix, **options)
        broken = len(study.results) == 29 and next(failures, None) is not None
        return factor, failed + broken

    monkeypatch.setattr(lapack, "dpotrf", failing)
    given = study.ask(27)
    study.tell(given, map(bowl, given))
    rounds = list(study.rounds(lambda designs: list(map(bowl, designs)), budget=32))
    assert [bool(each.diagnostics.fallback) for each in rounds] == [
        False,
        False,
        True,
        False,
        False,
    ]
    assert [each.design for each in study.results[:27]] == given
    assert len(study.results) == 32


@pytest.mark.parametrize("method", ["auto", "bo-logei", "dqn"])
@pytest.mark.parametrize("values", [[7.0] * 12, [1e12, *range(11)]], ids=["equal", "1e12"])
def test_degenerate_values_do_not_stop_a_study(method, values):
    study = Study(LINE, method, initial=12)
    study.tell(study.ask(12), values)
    list(study.rounds(lambda designs: [values[1]] * len(designs), budget=16, batch=2))
    assert len({tuple(each.design.values()) for each in study.results}) == 16
    assert [each.value for each in study.results[:12]] == values


@pytest.mark.parametrize("past", [0, 14])
def test_a_stop_between_two_asks_changes_nothing(past, tmp_path):
    lab = Lab(tmp_path, samples(past), head="")
    unbroken = lab.record().study()
    expected = unbroken.ask(5) + unbroken.ask(5)
    assert [design_of(row) for row in lab.suggest(5) + lab.suggest(5)] == expected
