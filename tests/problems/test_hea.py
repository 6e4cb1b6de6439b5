import hashlib
import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import load_file, save_file

from benchmarks.hea_optimum import search
from distopt.cli import main
from distopt.errors import InputError
from distopt.problems.hea import Oracle, hea_fom, hea_problem
from distopt.problems.hea.alloys import ELEMENTS, PROCESS, PROPERTY_SCALES
from distopt.problems.hea.measurements import COMPOSITION, folds, random_split, read_alloys
from distopt.problems.hea.oracle import FORMAT_KEY, SHIPPED_WEIGHTS
from distopt.tables import write_table


def random_alloys(dim, n, seed=0):
    space = hea_problem(dim).space
    return space.values(space.sample(np.random.default_rng(seed), n))


def shipped_network(name):
    import torch

    from distopt.problems.hea.network import PropertyNetwork

    stored = load_file(SHIPPED_WEIGHTS)
    state = {k.split("/")[1]: torch.tensor(v) for k, v in stored.items() if k.startswith(name)}
    network = PropertyNetwork(state["features"], torch.rand(3, 14), torch.rand(3))
    network.load_state_dict(state)
    return network


def alloy_table(path, n=60, edit=None):
    """Made-up alloys whose properties are linear in their composition."""
    x = random_alloys(10, n)
    rows = [
        [*(100 * f).round(1).tolist(), *PROCESS.values()]
        + [float(v) for v in (300 + 2000 * f[5], 600 + 1500 * f[7], 10 + 90 * f[4])]
        for f in x
    ]
    if edit:
        edit(rows)
    write_table(path, [*COMPOSITION, *PROCESS, *PROPERTY_SCALES], rows)
    return path


@pytest.mark.parametrize(
    ("dim", "names"),
    [
        (4, "V Cr Mn Fe"),
        (6, "C Al V Cr Mn Fe"),
        (8, "C Al V Cr Mn Fe Co Ni"),
        (10, "C Al V Cr Mn Fe Co Ni Cu Mo"),
    ],
)
def test_a_problem_is_the_full_one_with_the_other_elements_at_zero(dim, names):
    problem = hea_problem(dim)
    assert list(problem.space.names) == names.split()
    assert problem.direction == "maximize"
    for design in problem.space.decode(random_alloys(dim, 5)):
        assert sum(design.values()) == pytest.approx(1)
        full = dict.fromkeys(ELEMENTS, 0.0) | design
        assert problem.objective(design) == hea_problem(10).objective(full)


def test_other_sizes_are_refused():
    with pytest.raises(InputError, match="4, 6, 8 or 10"):
        hea_problem(5)


def test_the_shipped_weights_are_those_that_published_figures_rest_on():
    digest = hashlib.sha256(SHIPPED_WEIGHTS.read_bytes()).hexdigest()
    assert digest == "d37d22ec5417bc469f9f4c4261c9254f6eda52c067918bc8f29423ea91e71dcf"


@given(st.integers(1, 300), st.integers(0, 1000))
def test_an_alloy_gets_the_same_bits_in_any_batch(n, seed):
    x = random_alloys(10, n, seed)
    oracle, row = Oracle(), seed % n
    assert oracle.properties(x)[row].tolist() == oracle.properties(x[[row]])[0].tolist()


def test_numpy_evaluation_matches_the_torch_networks():
    x = random_alloys(10, 50)
    inputs = np.hstack([x, np.tile(list(PROCESS.values()), (50, 1))])
    expected = np.column_stack([shipped_network(name).predict(inputs) for name in PROPERTY_SCALES])
    np.testing.assert_allclose(Oracle().properties(x), expected, rtol=1e-4, atol=1e-3)
    fom = (expected / [3016.873, 3088.03, 71.23679]).mean(axis=1)
    np.testing.assert_allclose(hea_fom(x), fom, atol=1e-5)


def test_evaluating_loads_no_torch():
    code = (
        "import sys; from distopt.problems.hea import hea_fom; hea_fom([[0.25] * 4]); "
        "sys.exit(bool({'torch', 'sklearn', 'mendeleev'} & set(sys.modules)))"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_foreign_and_newer_weights_are_refused(tmp_path):
    path = tmp_path / "weights.safetensors"
    path.write_text("not weights")
    with pytest.raises(InputError, match="cannot read oracle weights"):
        Oracle(path)
    save_file(load_file(SHIPPED_WEIGHTS), path, metadata={FORMAT_KEY: "2"})
    with pytest.raises(InputError, match="format 2"):
        Oracle(path)


@given(st.lists(st.integers(0, 60), max_size=100), st.integers(0, 99))
def test_folds_test_every_row_once_and_keep_groups_whole(extra, seed):
    groups = np.array([*range(20), *extra])
    splits = folds(groups, seed)
    assert sorted(np.concatenate([split.test for split in splits])) == list(range(len(groups)))
    for split in splits:
        assert all(len(part) for part in split)
        assert sum(len(set(groups[part])) for part in split) == len(set(groups))


def test_the_search_beats_every_random_alloy_with_a_feasible_one():
    found, problem = search(4, starts=8), hea_problem(4)
    assert problem.space.contains(problem.space.encode([found.design])).all()
    assert found.fom == problem.objective(found.design) > hea_fom(random_alloys(4, 2000)).max()


def test_the_model_card_gives_the_shipped_networks_test_scores(data_dir):
    inputs, properties = read_alloys(data_dir / "hea_wang2023.xlsx")
    test = random_split(len(inputs), 0).test
    assert (len(inputs), len(test)) == (501, 75)
    scores = []
    for name, measured in properties.items():
        errors = shipped_network(name).predict(inputs[test]) - measured[test]
        scores.append(f"{1 - np.mean(errors**2) / measured[test].var():.2f}")
    card = (SHIPPED_WEIGHTS.parents[3] / "docs" / "oracle.md").read_text(encoding="utf-8")
    assert f"| Shipped networks | {' | '.join(scores)} |" in card


def test_training_learns_and_writes_weights_that_load(tmp_path, capsys):
    pytest.importorskip("mendeleev")
    command = ["oracle", "train", str(alloy_table(tmp_path / "alloys.csv", n=120))]
    command += ["--out", str(tmp_path / "out"), "--epochs", "25"]
    with pytest.raises(SystemExit, match="0"):
        main(command)
    scores = json.loads((tmp_path / "out" / "scores.json").read_text())["r2"]
    assert [score["property"] for score in scores] == list(PROPERTY_SCALES)
    assert min(score["network"] for score in scores) > 0.7
    x = random_alloys(10, 100, seed=1)
    strength = Oracle(tmp_path / "out" / "oracle.safetensors").properties(x)[:, 0]
    assert np.corrcoef(strength, x[:, 5])[0, 1] > 0.9

    with pytest.raises(SystemExit, match="2"):
        main(command)
    assert "--overwrite" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda rows: rows[3].__setitem__(5, 250), "row 5: the elements sum to"),
        (lambda rows: rows[0].__setitem__(14, "high"), r"row 2, column 'YS\(Mpa\)'"),
        (lambda rows: rows.__delitem__(slice(10, None)), "10 different compositions"),
    ],
)
def test_a_bad_table_is_refused_with_its_place(tmp_path, edit, message):
    with pytest.raises(InputError, match=message):
        read_alloys(alloy_table(tmp_path / "alloys.csv", edit=edit))


def test_training_without_the_extra_says_how_to_install_it(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "mendeleev", None)
    with pytest.raises(SystemExit, match="2"):
        main(["oracle", "train", "alloys.csv", "--out", str(tmp_path)])
    assert 'pip install ".[oracle]"' in capsys.readouterr().err


def test_the_model_cards_example_runs():
    card = (SHIPPED_WEIGHTS.parents[3] / "docs" / "oracle.md").read_text(encoding="utf-8")
    exec(card.split("```python")[1].split("```")[0], {})
