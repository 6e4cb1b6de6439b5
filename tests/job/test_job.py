"""Job files, and all that is decided before Ray starts."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from processes import finish, start

from distopt import DistoptError, InputError
from distopt.job import Job, Plan
from distopt.job.admission import admit
from distopt.methods import METHODS
from distopt.problems import build
from distopt.runtime import machine, placement, run, shipping
from distopt.store import Folder, TrialKey, load
from distopt.store.writer import writing

ROOT = Path(__file__).parents[2]
BUILT_IN = 'budget = 9\nmethods = ["random"]\n[[problems]]\nname = "ackley"\ndims = [2]\n'
OWN = """budget = 9
methods = ["random"]
[[problems]]
name = "own"
objective = "own.py:f"
variables = [{ type = "range", name = "t", low = 0, high = 9 }]
"""


@pytest.fixture
def write(tmp_path):
    (tmp_path / "own.py").write_text("def f(design):\n    return design['t']\n")

    def write(text):
        (tmp_path / "job.toml").write_text(text)
        return tmp_path / "job.toml"

    return write


@pytest.fixture
def no_ray(monkeypatch):
    monkeypatch.setitem(sys.modules, "distopt.runtime.session", None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("bugdet = 3\n" + BUILT_IN, "unknown key 'bugdet'. Did you mean 'budget'"),
        (BUILT_IN.replace("dims", "dim"), "problems, entry 1: unknown key 'dim'.*'dims'"),
        (BUILT_IN.replace("dims = [2]", ""), "entry 1: 'dims' is missing"),
        (BUILT_IN.replace("ackley", "akley"), "unknown problem 'akley'. Did you mean 'ackley'"),
        (BUILT_IN.replace('"ackley"', '"hea"'), "no size 2"),
        (BUILT_IN.replace('"random"', '"dnq"'), "methods, entry 1: unknown method 'dnq'"),
        (BUILT_IN.replace('"random"', '{ name = "dqn", update = 1 }'), "Did you mean 'updates'"),
        (BUILT_IN.replace('"random"', '{ name = "dqn", batch = 0 }'), "entry 1: batch"),
        (BUILT_IN.replace('"random"', '"random", "random"'), "Give each a `label`"),
        (BUILT_IN.replace('"random"', '"own.py:Missing"'), "unknown name in own.py 'Missing'"),
        ("batch = 4\nparallel = 4\n" + OWN, "`parallel` replaces `batch`"),
        ("parallel = 0\n" + OWN, 'parallel: give a number from 1 .* or "auto"'),
        ('parallel = "auto"\n' + BUILT_IN, "For these problems, give a number"),
        (OWN + "memory = 8", "8 bytes is too little"),
        (OWN + 'secrets = ["NO_SUCH_KEY"]', "NO_SUCH_KEY"),
        (OWN + 'goals = [{ name = "t", direction = "maximize" }]', "both a variable and a goal"),
        (OWN + 'goals = [{ name = "a", at_mots = 1 }]', "Did you mean 'at_most'"),
        (OWN + 'direction = "maximize"\ngoals = [{ name = "a", at_most = 1 }]', "replaces"),
        (OWN + 'target = 1\ngoals = [{ name = "a", at_most = 1 }]', "one objective"),
        (OWN + 'start_from = ["gone.csv"]', "start_from: .*gone.csv"),
        (BUILT_IN.replace("[2]", "[2, 2]"), "appears 2 times"),
        (BUILT_IN + 'direction = "maximize"', "'direction' is for your own problem"),
        ("seeds = 0\n" + BUILT_IN, "seeds: give a count"),
        ("seeds = 1000000000000\n" + BUILT_IN, "seeds: give a count"),
        ("seeds = [1, 1]\n" + BUILT_IN, "1 is listed 2 times"),
        ('placement = "ray"\n' + BUILT_IN, "placement: .*'inline'"),
        ('files = ["*.dat"]\n' + BUILT_IN, "matches no file"),
        (OWN.replace("high = 9", "high = -1"), "is empty"),
        (OWN.partition("variables")[0], "the space is empty"),
        (OWN.replace("own.py", "gone.py"), "gone.py: No such file"),
        (OWN.replace(":f", ":g"), "unknown name in own.py 'g'"),
        (OWN + 'command = ["true"]', "'command' does not go with 'objective'"),
        (OWN.replace('objective = "own.py:f"', 'command = "a | b"'), "no shell is used"),
        (OWN + "cpus = 4096", "needs 4096 CPUs"),
    ],
)
def test_a_bad_job_is_refused_before_ray_starts(write, tmp_path, no_ray, text, message):
    with pytest.raises(InputError, match=f"job.toml: .*{message}"):
        run(write(text), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_an_unwritable_folder_is_refused_before_ray_starts(write, no_ray):
    job = write(BUILT_IN)
    with pytest.raises(DistoptError, match="cannot write here"):
        run(job, job / "out")


def test_help_loads_neither_ray_nor_torch():
    code = "import sys, distopt.cli; print({'ray', 'torch', 'pyarrow'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize(("path", "trials"), [("quickstart.toml", 24), ("emt/job.toml", 1)])
def test_the_shipped_jobs_are_valid(path, trials):
    assert len(Plan(Job.read(ROOT / "jobs" / path))) == trials


def test_the_jobs_in_the_manual_are_valid(write, tmp_path):
    (tmp_path / "furnace.py").touch()
    (tmp_path / "simulate.py").touch()
    (tmp_path / "measured.csv").write_text("t,p,hardness\n1,2,3\n2,2,5\n")
    (tmp_path / "2026.csv").write_text("t,gain\n300,1\n500,2\n")
    manual = (ROOT / "docs/jobs.md").read_text().replace("results/argon", "2026.csv")
    examples = re.findall(r"(?s)```toml\n(.*?)```", manual)
    assert len(examples) > 2
    for text in examples:
        assert len(Plan(Job.read(write(text if "budget" in text else "budget = 9\n" + text))))


def test_a_method_may_have_its_own_allowance_and_a_problem_be_an_object():
    methods = ["random", {"name": "random", "label": "wide", "batch": 16, "budget": 48}]
    plan = Plan(Job(budget=9, seeds=[5], methods=methods, problems=[build("ackley", 2, 0)]))
    assert list(plan) == [("ackley", 2, "random", 5), ("ackley", 2, "wide", 5)]
    records = [each.record for each in plan.contenders.values()]
    assert [(each.batch, each.budget) for each in records] == [(1, 9), (16, 48)]


def admitted(job, value=1.0, stopped="exhausted", **options):
    """Admit a job, store its missing trials as run, and return those."""
    with writing(Folder(job.parent / "out")) as store:
        missing = admit(Plan(Job.read(job)), store, **options)
        store.reopen(missing)
        for key in missing:
            store.add_evaluations([{**key._asdict(), "evaluation": 1, "value": value}])
            ending = {"evaluations": 1, "stopped": stopped}
            store.add_trial({**key._asdict(), "status": "ok" if value else "failed", **ending})
        store.flush()
    return missing


def test_a_rerun_takes_only_what_was_added(write):
    admitted(write(BUILT_IN))
    more = 'seeds = 2\nplacement = "actors"\n' + BUILT_IN
    assert admitted(write(more)) == [TrialKey("ackley", 2, "random", 1)]
    assert admitted(write(more)) == []


@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        (BUILT_IN, "initial = 3\n" + BUILT_IN, "initial was None and is now 3"),
        (
            BUILT_IN.replace('"random"', '{ name = "dqn", updates = 0 }'),
            BUILT_IN.replace("random", "dqn"),
            "updates was 0",
        ),
        (OWN, OWN + "env = { A = 1 }", "env changed"),
        (OWN, OWN + 'goals = [{ name = "value", direction = "minimize", at_most = 1 }]', "goals"),
        (BUILT_IN, "batch = 2\n" + BUILT_IN, "batch was 1"),
        (BUILT_IN, BUILT_IN + "target = 1", "target was None"),
        (
            BUILT_IN.replace("random", "dqn"),
            BUILT_IN.replace('"random"', '{ name = "dqn", updates = 0 }'),
            "updates was",
        ),
        (OWN, OWN.replace("high = 9", "high = 9, step = 1"), "variables"),
        (OWN, OWN + 'direction = "maximize"', "direction was"),
        (OWN, OWN + "timeout = 5", "timeout changed"),
    ],
)
def test_changed_settings_are_refused_and_change_nothing(write, tmp_path, before, after, message):
    admitted(write(before))
    held = load(tmp_path / "out")
    with pytest.raises(InputError, match=message):
        admitted(write(after))
    assert load(tmp_path / "out") == held


@pytest.mark.parametrize(
    ("stopped", "again"), [("budget", 1), ("time_limit", 1), ("target", 0), ("exhausted", 0)]
)
def test_a_larger_budget_reopens_the_trials_that_could_go_on(write, stopped, again):
    admitted(write("batch = 2\n" + OWN.replace("9\n", "1\n", 1)), stopped=stopped)
    assert len(admitted(write("parallel = 4\n" + OWN))) == again


def test_a_setting_that_a_release_adds_or_changes_refuses_no_folder(write, monkeypatch):
    class Later(METHODS["dqn"][0]):
        duelling: bool = False
        episodes: int = 7

    job = write(BUILT_IN.replace('"random"', '"hybrid", { name = "dqn", updates = 3 }'))
    admitted(job)
    monkeypatch.setitem(METHODS, "dqn", (Later, {}))
    assert admitted(job) == []


def test_an_edited_objective_is_refused_unless_accepted_or_it_never_worked(write, tmp_path):
    job, script = write(OWN), tmp_path / "own.py"
    admitted(job, value=None)
    script.write_text("f = len")
    assert len(admitted(job)) == 1
    assert load(tmp_path / "out").evaluations["value"].to_pylist() == [1.0]
    script.write_text("f = sum")
    with pytest.raises(InputError, match=r"own\.py changed.*--accept-edits"):
        admitted(job)
    assert admitted(job, accept_edits=True) == []


def test_shipping_takes_the_named_files_and_no_others(write, tmp_path):
    (tmp_path / "jobs/data").mkdir(parents=True)
    for name in ("jobs/data/a.dat", "jobs/private.key"):
        (tmp_path / name).touch()
    job = tmp_path / "jobs/job.toml"
    job.write_text('files = ["data"]\n' + OWN.replace("own.py", "../own.py"))
    plan = Plan(Job.read(job))
    folder, _ = shipping.stage(plan.job.folder, plan.files, tmp_path / "staged")
    there = tmp_path / "staged" / shipping.PACKAGE / "files"
    assert (there / folder / "../own.py").is_file()
    assert (there / folder / "data/a.dat").is_file()
    assert not list(there.rglob("*.key"))


@pytest.mark.parametrize(("mask", "slurm", "expected"), [(128, "4", 4), (4, "", 4), (2, "64", 2)])
def test_only_the_allotted_cpus_are_used(monkeypatch, mask, slurm, expected):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(mask), raising=False)
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", slurm)
    monkeypatch.delenv("SLURM_CPUS_ON_NODE", raising=False)
    assert machine.allotted_cpus() == expected


def test_a_cluster_is_joined_only_on_purpose(monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "127.0.0.1:1")
    assert machine.choose(None, None, False).embedded
    monkeypatch.setenv(machine.JOB_CONFIG, "{}")
    assert machine.choose(None, None, False).address == "127.0.0.1:1"


@pytest.mark.parametrize(
    ("setting", "method", "large", "cpus", "expected"),
    [
        ("auto", "dqn", True, 8, (2, 2)),
        ("auto", "dqn", True, 7, (1, 0)),
        ("auto", "dqn", False, 8, (1, 0)),
        ("inline", "dqn", True, 8, (1, 0)),
        ("actors", "dqn", False, 1, (1, 2)),
        ("actors", "random", True, 8, (1, 0)),
    ],
)
def test_placement_of_four_trials(setting, method, large, cpus, expected):
    problem = {"name": "ackley", "dims": [placement.MIN_DIM_FOR_ACTORS - (not large)]}
    plan = Plan(Job(budget=9, placement=setting, methods=[method], problems=[problem]))
    [case], [contender] = plan.cases.values(), plan.contenders.values()
    assert placement.place(plan.job, case, contender, cpus, 4) == placement.Placement(*expected)


def test_the_examples_are_copied_whole_and_never_over_a_folder(tmp_path):
    assert "quickstart.toml" in finish(start("examples", tmp_path / "mine"))
    assert len(Plan(Job.read(tmp_path / "mine" / "emt" / "job.toml"))) > 0
    assert (tmp_path / "mine" / "emt" / "alloy.py").is_file()
    assert "Name another folder" in finish(start("examples", tmp_path / "mine"), 2)
