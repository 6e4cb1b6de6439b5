import json
import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import distopt
from benchmarks.arena import ablation, harness, record, runs, score, suite
from benchmarks.arena.cases import GROUPS, PEERS, SUITE, case, function_case, ranked_case
from benchmarks.arena.peers.cube import Cube, unseen
from benchmarks.arena.peers.solvers import SOLVERS
from benchmarks.arena.runs import Run
from benchmarks.arena.standings import Standings, evaluations_to, speed_up
from distopt import Choice, InputError, Mixture, Range, Space
from distopt.job import Job
from distopt.problems import Problem, build
from distopt.settings import load_object

SPACE = Space(
    [
        Mixture({"a": (0.1, 0.6), "b": (0, 0.5), "c": (0, 0.9)}, step=0.01),
        Range("t", 300, 900, step=25),
        Range("rate", 0.01, 10, log=True),
        Choice("gas", ["Ar", "N2", "air"]),
        Choice("passes", [1, 2, 8]),
    ]
)
LINE = Space([Range("x", -5, 5, step=0.1)])


def peer(name, space, seed=0):
    if "optuna" in PEERS[name]:
        pytest.importorskip("optuna")
    if name == "cma-es":
        pytest.importorskip("cmaes")
    return load_object(PEERS[name])(space, seed)


def initial(space, n):
    return distopt.Study(space, "random").ask(n)


@pytest.fixture
def no_versions(monkeypatch):
    """Store runs of our random search under a peer's name, whichever packages are installed."""
    monkeypatch.setattr(runs, "version", lambda library: "1.0")
    monkeypatch.setitem(PEERS, "cma-es", "random")


@given(st.integers(0, 2**32))
def test_the_cube_keeps_designs_and_their_sums(seed):
    cube = Cube(SPACE)
    points = cube.sample(np.random.default_rng(seed), 4)
    np.testing.assert_allclose(cube.points(cube.designs(points)), points, atol=1e-9)
    [(axes, weights, total)] = cube.sums()
    np.testing.assert_allclose(points[:, axes] @ weights, total)
    np.testing.assert_array_equal(unseen(np.vstack([points, points]), points[:1]), points[1:])


@pytest.mark.parametrize("name", [name for name in PEERS if name not in SOLVERS])
def test_a_peer_proposes_feasible_designs_despite_a_failure(name, monkeypatch):
    from botorch.optim import optimize_acqf

    def brief(*args, **options):  # under a constraint, the full search takes seconds
        effort = {"raw_samples": 8, "options": {"n_burnin": 20, "maxiter": 3}}
        return optimize_acqf(*args, **options | effort, retry_on_optimization_warning=False)

    monkeypatch.setattr("benchmarks.arena.peers.botorch_loops.optimize_acqf", brief)
    optimiser, told = peer(name, SPACE), initial(SPACE, 12)
    optimiser.tell(told, [math.nan] + [design["a"] - design["b"] for design in told[1:]])
    asked = optimiser.ask(1)
    optimiser.tell(asked, [math.nan])
    assert len(asked) == 1
    assert SPACE.contains(SPACE.encode(asked)).all()


@pytest.mark.parametrize(
    ("name", "steps"),
    [
        ("botorch-logei", 2),
        ("botorch-turbo", 2),
        ("optuna-gp", 2),
        ("optuna-tpe", 12),
        ("cma-es", 40),
    ],
)
def test_a_peer_minimises(name, steps):
    optimiser = peer(name, LINE)
    designs, values = [{"x": x - 4.5} for x in range(10)], []
    for _ in range(steps + 1):
        values += [(design["x"] - 2) ** 2 for design in designs]
        optimiser.tell(designs, values[-len(designs) :])
        designs = optimiser.ask(1)
    assert min(values[10:]) < min(values[:10])
    assert np.median(values[10:]) < 6.25  # a random design's median


def test_logei_takes_distinct_new_candidates_from_a_pool():
    pool = Space.from_candidates([{"x": float(x)} for x in range(20)])
    optimiser, told = peer("botorch-logei", pool), [{"x": float(x)} for x in (0, 4, 9, 15, 19)]
    optimiser.tell(told, [(design["x"] - 12) ** 2 for design in told])
    asked = [design["x"] for design in optimiser.ask(2)]
    assert len(set(asked) - {0, 4, 9, 15, 19}) == 2
    assert 9 < asked[0] < 15


def test_the_trust_region_follows_the_recipe():
    region = load_object("benchmarks.arena.peers.botorch_loops:TrustRegion")(dim=10)
    for gain, times, length in [(0, 9, 0.8), (2, 9, 0.8), (2, 1, 1.6), (2, 10, 1.6), (0, 10, 0.8)]:
        for _ in range(times):
            region.update(gain, best=1, batch=1)
        assert region.length == length
    for _ in range(7 * 3):
        assert not region.collapsed
        region.update(0, best=1, batch=4)
    assert region.collapsed


def test_speed_up():
    peer_curve = np.linspace(199, 0, 200)
    assert speed_up(np.maximum(np.arange(49, -151, -1), 0), peer_curve) == 4
    assert speed_up(peer_curve, peer_curve) == 1
    assert speed_up(peer_curve + 100, peer_curve) == 0.5
    assert speed_up(peer_curve + 0.5, peer_curve) < 1
    assert evaluations_to(np.array([3, 1, 3, 1, 0]), 1) == 4


def test_a_noisy_run_is_scored_on_the_truth_of_what_looked_best():
    noisy = replace(case("ackley-noisy", 2), budget=150)
    problem = noisy.problem
    shared = {"initial": 20, "initial_design": "random"}
    study = distopt.optimize(problem.objective, problem.space, 150, "random", seed=2, **shared)
    results = study.results
    expected = [
        problem.noise_free(min(results[:n], key=lambda result: result.value).design)
        for n in range(1, 151)
    ]
    np.testing.assert_allclose(runs.play(noisy, "random", 2).curve(150), expected, rtol=1e-6)


def test_a_table_is_scored_by_rank():
    pool = Space.from_candidates([{"x": x} for x in range(60)])
    ranked = ranked_case(Problem("t", 1, pool, "maximize", lambda design: design["x"] ** 2))
    assert [ranked.score({"x": x}) for x in (59, 0)] == [1, 60]


def test_a_problem_outside_the_arena_is_refused():
    with pytest.raises(InputError, match="not in the arena"):
        case("bbob-25/10/plain", 0)


@pytest.mark.parametrize("form", suite.FORMS)
@pytest.mark.parametrize("family", ["bbob", "affine"])
def test_a_suite_problem_repeats_under_its_seed_and_has_no_negative_regret(family, form):
    pytest.importorskip("ioh")

    def values(seed):
        problem = suite.build(f"{family}-8/5/{form}", seed)
        designs = initial(problem.space, 10)
        assert all((problem.noise_free or problem.objective)(each) > 0 for each in designs)
        return [problem.objective(each) for each in designs]

    assert values(1) == values(1) != values(2)


@pytest.mark.parametrize("name", ["bbob-1/5/plain", "bbob-1/3/choices", "bbob-1/3/mixture"])
@pytest.mark.parametrize("solver", SOLVERS)
def test_a_solver_starts_like_us_and_spends_its_budget_on_new_designs(solver, name):
    pytest.importorskip("ioh")
    pytest.importorskip("cma")
    sphere, asked = case(name, 0), []

    def objective(design):
        asked.append(tuple(design.values()))
        return sphere.problem.objective(design)

    run = runs.play(
        replace(sphere, problem=replace(sphere.problem, objective=objective)), solver, 0
    )
    assert len(set(asked)) == len(asked) == sphere.budget
    assert runs.is_current(run, name, 0)
    assert run.steps[-1][1] < runs.play(sphere, "random", 0).steps[-1][1]


def test_a_ratio_has_an_interval_that_narrows_with_the_pairs():
    assert harness.ratio(np.log([2, 2])) == "2.00 (2.00 to 2.00)"
    assert harness.ratio(np.log([0.5, 2])) == "1.00 (0.50 to 2.00)"
    assert harness.ratio(np.log([0.5, 2] * 50)) == "1.00 (0.87 to 1.15)"


@pytest.mark.usefixtures("no_versions")
def test_recording_does_only_what_is_missing_or_stale(tmp_path):
    tasks = [("cma-es", "ackley-shifted", seed) for seed in (0, 1)]
    runs.save(tmp_path, *tasks[1], Run([(1, 0.0)], start=1.0))
    before = Standings(["ackley-shifted"], tmp_path)
    assert before.best("ackley-shifted") is None
    assert "(1 stored ones began from other designs)" in before.gaps()

    assert [record.record(tasks, tmp_path) for _ in range(2)] == [0, 0]
    assert len((tmp_path / "cma-es.jsonl").read_text().splitlines()) == 3
    after = Standings(["ackley-shifted"], tmp_path)
    assert after.best("ackley-shifted")[-1] > 0
    assert "cma-es: ackley-shifted (6)" in after.gaps()


@pytest.mark.usefixtures("no_versions")
def test_the_score_is_against_the_peer_that_ends_best(tmp_path):
    start = runs.play(case("ackley-shifted", 0), "random", 0).start
    for name, final in (("optuna-gp", 2.0), ("cma-es", 3.0)):
        runs.save(tmp_path, name, "ackley-shifted", 0, Run([(1, 9), (9, final)], start))
    ours = [Run([(1, 9.0), (40, 2.5), (at, 1.0)], start) for at in (45, 50, 190)]
    peers = Standings(["ackley-shifted", "ackley-rotated"], tmp_path)
    text = score.functions_table({"ackley-shifted": ours, "ackley-rotated": ours}, peers)
    assert "| ackley-shifted | 2 (1) | 3 (1) | 1 (3) | 50 | 4.00 |" in text
    assert "no peer run" in text
    assert "**4.00**, over 1 of 2 problems" in text


@pytest.mark.usefixtures("no_versions")
def test_the_suite_is_scored_against_the_best_peer_at_each_point(tmp_path):
    pytest.importorskip("ioh")
    name = SUITE["bbob"][0]
    start = runs.play(case(name, 0), "random", 0).start
    runs.save(tmp_path, "cobyqa", name, 0, Run([(1, 8.0), (100, 4.0)], start))
    runs.save(tmp_path, "lq-cma-es", name, 0, Run([(1, 16.0), (101, 0.002)], start))
    ours = {name: [Run([(1, 2.0), (150, 0.0)], start)]}
    text = score.suite_table(ours, range(1), Standings([name], tmp_path))
    assert "| 0.25 (0.25 to 0.25) | 0.50 (0.50 to 0.50) | 0.50 (0.50 to 0.50) |" in text


def test_a_newer_store_is_refused(tmp_path):
    (tmp_path / "cma-es.jsonl").write_text(json.dumps({"format": runs.FORMAT + 1}))
    with pytest.raises(InputError, match="line 1: format 2 is newer"):
        runs.load(tmp_path, "cma-es")


@pytest.mark.parametrize("name", ["ackley-shifted", "rosenbrock-mixed", "hea", "bbob-4/10/mixture"])
def test_the_stored_curves_began_from_todays_designs(name):
    pytest.importorskip("ioh")
    peers = Standings([name])
    assert peers.runs[name]
    assert peers.stale == 0


@pytest.mark.parametrize("group", ["main", "others"])
def test_a_job_file_holds_its_group_and_its_planned_peers(group):
    job = Job.read(runs.STORE.with_name("jobs") / f"{group}.toml")
    names = GROUPS[group]
    assert tuple(problem.name for problem in job.problems) == names
    planned = {peer: PEERS[peer] for peer, name, _ in record.plan() if name in names}
    assert {method["label"]: method["name"] for method in job.methods[1:]} == planned


def test_batching_optunas_line_search_changes_no_proposal():
    space = Space([Range(f"x{i}", -5, 5, step=0.2) for i in range(3)])
    peer("optuna-gp", space)  # skips if Optuna is absent
    from benchmarks.arena.peers.optuna_lines import whole_lines

    def designs():
        def ripples(design):
            return sum((x - 1) ** 2 + math.cos(5 * x) for x in design.values())

        return distopt.optimize(ripples, space, 15, PEERS["optuna-gp"], initial=12).history.x

    stock = designs()
    with whole_lines():
        np.testing.assert_array_equal(designs(), stock)


def test_each_removal_in_the_ablation_changes_the_search(monkeypatch):
    def short(name, seed):
        return replace(function_case(build("rastrigin-rotated", 4, seed), 36), initial=8)

    def designs(case, method, seed, stop_early):
        problem = case.problem
        study = distopt.optimize(problem.objective, problem.space, case.budget, method, initial=8)
        return study.history.x.tobytes()

    monkeypatch.setattr(ablation, "case", short)
    monkeypatch.setattr(ablation, "play", designs)
    whole, *others = (ablation.play_without(part, "", 0) for part in ablation.PARTS)
    assert whole not in others
