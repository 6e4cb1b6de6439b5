import itertools
import math
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import distopt
from distopt import InputError, problems
from distopt.problems import functions
from distopt.problems.table import table_problem

seeds = st.integers(0, 2**32)


def designs(problem, n=5):
    space = problem.space
    return space.decode(space.values(space.sample(np.random.default_rng(0), n)))


def every_value(problem):
    space = problem.space
    levels = np.array(list(itertools.product(*map(range, space.lattice.high + 1))))
    every = space.decode(space.values(levels))
    return every, np.array([problem.objective(design) for design in every])


@pytest.mark.parametrize(
    ("name", "x", "expected"),
    [
        ("ackley", (1, 1), 3.6253849384403636),
        ("rastrigin", (1, 0.2), 1 + 10.04 - 10 * math.cos(0.4 * math.pi)),
        ("rosenbrock", (-5, 0), 4),  # the textbook function at (-1, 1)
        ("rosenbrock", (0, 5), 400),  # and at (1, 3)
    ],
)
def test_plain_functions_have_their_textbook_values(name, x, expected):
    problem = problems.build(name, 2, seed=3)
    assert problem.objective({"x1": x[0], "x2": x[1]}) == pytest.approx(expected)
    assert problem.objective({"x1": 0.0, "x2": 0.0}) == 0
    assert (problem.space.lattice.high + 1).tolist() == [51, 51]


@pytest.mark.parametrize("variant", ["shifted", "rotated", "mixed"])
@pytest.mark.parametrize("function", ["ackley", "rastrigin", "rosenbrock"])
def test_exactly_one_design_reaches_the_optimum(function, variant):
    problem = problems.build(f"{function}-{variant}", 2, seed=len(function))
    every, values = every_value(problem)
    assert values.min() == problem.optimum == 0
    assert (values == 0).sum() == 1
    assert abs(every[values.argmin()]["x1"]) <= 3


@given(seeds, st.sampled_from([0.1, 0.2]))
def test_the_shift_is_a_level_of_the_space(seed, step):
    problem = functions.function_problem("ackley-shifted", 1, seed, step)
    assert every_value(problem)[1].min() == 0


@given(seeds, st.integers(2, 12))
def test_rotating_turns_the_shifted_function_about_its_optimum(seed, dim):
    shifted, rotated = (problems.build(f"ackley-{v}", dim, seed) for v in ("shifted", "rotated"))
    turn = rotated.objective.rotation
    np.testing.assert_array_equal(rotated.objective.centre, shifted.objective.centre)
    np.testing.assert_allclose(turn @ turn.T, np.eye(dim), atol=1e-12)
    assert any(rotated.objective(d) != shifted.objective(d) for d in designs(shifted))


@given(st.sampled_from([name for name in functions.NAMES if "-" in name]), seeds)
def test_the_seed_alone_draws_the_instance(name, seed):
    first, again, other = (problems.build(name, 8, s) for s in (seed, seed, seed + 1))
    values = [[p.objective(d) for d in designs(first)] for p in (first, again, other)]
    assert values[0] == values[1] != values[2]


def test_noise_belongs_to_the_design_and_has_the_stated_size():
    noisy, clean = (problems.build(f"ackley-{v}", 6, seed=1) for v in ("noisy", "shifted"))
    some = designs(noisy, 400)
    values = np.array([noisy.objective(design) for design in some])
    assert [noisy.objective(design) for design in some[:5][::-1]] == values[:5][::-1].tolist()
    truth = [noisy.noise_free(design) for design in some]
    assert truth == [clean.objective(design) for design in some]
    assert np.mean(values - truth) == pytest.approx(0, abs=0.05)
    assert np.std(values - truth) == pytest.approx(0.3, rel=0.12)


def test_continuous_problems_have_no_step_and_mixed_ones_have_labels():
    assert problems.build("ackley-continuous", 1, 0).space.variables[0].step is None
    kinds = [v.type for v in problems.build("ackley-mixed", 3, 0).space.variables]
    assert kinds == ["range", "choice", "range"]


def test_bbob_is_the_ioh_function_on_the_lattice():
    ioh = pytest.importorskip("ioh")
    problem, original = problems.build("bbob-8", 3, seed=4), ioh.get_problem(8, 5, 3)
    assert (problem.space.lattice.high + 1).tolist() == [51] * 3
    for design in designs(problem):
        assert problem.objective(design) == original(list(design.values())) > problem.optimum
    assert problem.optimum == original.optimum.y


def test_bbob_without_ioh_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "ioh", None)
    with pytest.raises(InputError, match="pip install ioh"):
        problems.check("bbob-1", 10)


@pytest.mark.parametrize(
    ("name", "dim", "message"),
    [
        ("rastrigin-shfted", 4, "rastrigin-shifted"),
        ("hea", 5, "4, 6, 8 or 10"),
        ("ackley", 0, "from 1 to"),
        ("rosenbrock", 1, "from 2 to"),
        ("ackley-rotated", 10**6, "to 500"),
        ("ackley-mixed", 167, "to 166"),
    ],
)
def test_a_problem_that_cannot_be_built_is_refused(name, dim, message):
    with pytest.raises(InputError, match=message):
        problems.check(name, dim)


@pytest.mark.parametrize(("name", "dim"), [("ackley-shifted", 500), ("ackley-mixed", 166)])
def test_the_largest_size_that_is_accepted_can_be_built(name, dim):
    assert len(problems.build(name, dim, 0).space.names) == dim


def test_checking_loads_no_torch():
    code = "import sys, distopt.problems as p; p.check('hea', 10); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.fixture
def table(tmp_path):
    def write(text):
        path = tmp_path / "runs.csv"
        path.write_text(text)
        return path

    return write


def test_replicates_are_averaged(table):
    path = table("a,gas,y\n0.3,Ar,1\n0.30000000000000004,Ar,4\n0.3,Ar,\n0.3,N2,2\n0.5,Ar,7\n")
    problem = table_problem(path, "maximize")
    study = distopt.optimize(problem.objective, problem.space, budget=9, method="random")
    found = {tuple(result.design.values()): result.value for result in study.results}
    assert found == {(0.3, "Ar"): 2.5, (0.3, "N2"): 2, (0.5, "Ar"): 7}
    assert (problem.name, problem.dim, problem.optimum) == ("runs", 2, 7)
    assert table_problem(path).optimum == 2


def test_a_failed_design_stays_and_an_unmeasured_one_goes(table):
    problem = table_problem(table("a,y\n1,5\n2,failed\n3,\n4,failed\n4,6\n"))
    assert math.isnan(problem.objective({"a": 2}))
    assert problem.objective({"a": 4}) == 6
    assert problem.space.contains(np.array([[2.0], [3.0]])).tolist() == [True, False]
    with pytest.raises(InputError, match="not a row"):
        problem.objective({"a": 3})


def test_columns_can_be_chosen_or_named(table):
    problem = table_problem(table("Y,A,note\n5,1,x\n7,2,\n"), column="y", inputs=["a"])
    assert problem.objective({"A": 2}) == 7
    problem = table_problem(table("1,5\n2,7\n"), columns=["a", "y"])
    assert problem.objective({"a": 1}) == 5


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("1,5\n2,7\n", {}, "columns"),
        ("a,y\n1,5\n,7\n3,1\n", {}, "row 3, column 'a'"),
        ("a,note,y\n1,x,5\n2,,7\n", {}, "row 3, column 'note'.*`inputs`"),
        ("a,y\n1,5\n2,high\n3,4\n", {}, "row 3, column 'y'"),
        ("a,y\n1,\n2,\n", {"column": "y"}, "holds no number"),
        ("a,y,note\n1,5,ok\n", {}, "'note'.*Set `column`"),
        ("a,y\n1,5\n", {"inputs": ["a", "y"]}, "cannot be in `inputs`"),
        ("a,y\n1,5\n", {"inputs": []}, "needs a column"),
        ("a,yield\n1,5\n", {"column": "yeild"}, "yield"),
    ],
)
def test_a_bad_table_is_refused_with_its_place(table, text, options, message):
    with pytest.raises(InputError, match=f"runs.csv.*{message}"):
        table_problem(table(text), **options)


def test_the_examples_in_the_docs_run(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "problems.md").read_text()
    monkeypatch.chdir(tmp_path)
    Path("coatings.csv").write_text(re.search(r"```csv\n(.*?)```", page, re.DOTALL)[1])
    names = {}
    for block in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(block, names)
    assert names["study"].best.value == 12.5
