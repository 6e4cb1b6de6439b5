from pathlib import Path

import pytest
from processes import alive, wait_for

from distopt.errors import InputError
from distopt.problems.user import EvaluationFailed, UserObjective

CODE = """
import json, os, subprocess, sys, time

def f(design):
    print("chatter")
    how = design["how"]
    if how == "hang":
        child = subprocess.Popen(["sleep", "600"])
        open("child.pid", "w").write(str(child.pid))
        time.sleep(600)
    if how == "crash":
        print("last words", file=sys.stderr, flush=True)
        os.abort()
    if how == "raise":
        raise ValueError("did not converge")
    return {"nan": float("nan"), "none": None, "pid": os.getpid()}.get(how, 2.5)

if __name__ == "__main__":
    print(f(json.load(sys.stdin)))
"""
KINDS = {"function": {"function": "sim.py:f"}, "command": {"command": ("python", "sim.py")}}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("objective")
    (folder / "sim.py").write_text(CODE)
    return folder


@pytest.fixture(autouse=True)
def _inside(folder, monkeypatch):
    monkeypatch.chdir(folder)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("how", "message"),
    [
        ("nan", "nan, not a finite number"),
        ("none", "None"),
        ("raise", "ValueError: did not converge"),
        ("crash", "(?s)signal 6.*last words"),
    ],
)
def test_a_failure_has_its_message_and_the_next_evaluation_works(kind, how, message):
    objective = UserObjective(**KINDS[kind])
    with pytest.raises(EvaluationFailed, match=message):
        objective({"how": how})
    assert objective({"how": "well"}) == 2.5


@pytest.mark.parametrize("kind", KINDS)
def test_the_time_limit_ends_the_objective_and_all_it_started(kind):
    with pytest.raises(EvaluationFailed, match="time limit of 2 s"):
        UserObjective(**KINDS[kind], timeout=2)({"how": "hang"})
    child = int(Path("child.pid").read_text())
    wait_for(lambda: not alive(child))


def test_a_function_is_imported_once_for_each_job():
    objective = UserObjective("sim.py:f")
    first = objective({"how": "pid"})
    assert UserObjective("sim.py:f")({"how": "pid"}) != first
    assert objective({"how": "pid"}) == first


def test_a_function_with_a_gpu_does_not_outlive_its_evaluation():
    assert not alive(int(UserObjective("sim.py:f", gpus=1)({"how": "pid"})))


def test_a_command_meets_no_shell_and_may_answer_in_json():
    assert UserObjective(command=("echo", '{"value": 3, "note": "$(touch made); *"}'))({}) == 3
    assert not Path("made").exists()


def test_a_command_gets_as_many_threads_as_cpus():
    assert UserObjective(command=("printenv", "OMP_NUM_THREADS"), cpus=3)({}) == 3


@pytest.mark.parametrize(
    ("objective", "message"),
    [
        (UserObjective("sim.py:ff"), "Did you mean 'f'"),
        (UserObjective(command=("no-such-simulator",)), "cannot run 'no-such-simulator'"),
    ],
)
def test_what_cannot_start_is_refused(objective, message):
    with pytest.raises(InputError, match=message):
        objective.check()
