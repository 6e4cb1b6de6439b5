"""One evaluation of the user's own function or command, without Ray."""

import json
import math
import os
import pickle
import signal
import subprocess
import sys
import time
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from processes import alive, wait_for

from distopt.errors import InputError
from distopt.evaluation import UserObjective, capture, outputs, sandbox, supervisor
from distopt.evaluation.secrets import Secrets

# Runs the code that it is given as its design.
SIMULATOR = """
import json, os, subprocess, sys, time
from pathlib import Path

HERE = Path(__file__).resolve().parent

def f(design):
    names = {**globals(), "result": 2.5}
    exec(design["code"], names)
    return names["result"]

if __name__ == "__main__":
    print(json.dumps(f(json.load(sys.stdin))))
"""
# Says that it is up, and on SIGTERM takes a moment to clean up, as one that cancels a batch job.
SUBMITTER = """#!/bin/sh
trap 'sleep 0.3; echo cancelled > "$1/cancelled"; exit 1' TERM
echo "$$ $PWD" > "$1/draft"; mv "$1/draft" "$1/up"
sleep 600
"""
KEY = 'hunter2/"s3cret"'
MIB = 1 << 20


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("job")
    write(folder, {"sim.py": SIMULATOR, "data/in.txt": "original", "submit.sh": SUBMITTER})
    write(folder, {"unlisted.txt": "7", "unlisted_model.py": "", "runs/old": ""})
    yield folder
    sandbox.close_idle()


@pytest.fixture(scope="module", params=["function", "command"])
def objective(request):
    how = {"function": "sim.py:f", "command": ("python", "-S", "sim.py")}
    files = ("sim.py", "data/in.txt", "submit.sh")
    return UserObjective(**{request.param: how[request.param]}, files=files)


@pytest.fixture
def run(objective, folder):
    def run(code, number=1, **keys):
        return replace(objective, **keys).evaluate({"code": code}, folder, number, "a/2d/bo/seed0")

    return run


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
        if text.startswith("#!"):
            (folder / name).chmod(0o755)


def shell(script, folder, **keys):
    return UserObjective(command=("sh", "-c", script), **keys).evaluate({}, folder, 1, "trial")


def test_an_evaluation_knows_its_id_and_gives_all_its_outputs(run):
    code = "e = os.environ; result = {'n': e['DISTOPT_EVALUATION'], 't': [e['DISTOPT_TRIAL']]}"
    assert run(code, 7).outputs == {"n": "7", "t": ["a/2d/bo/seed0"]}
    assert run(code, 8).outputs["n"] == "8"
    assert run("").outputs == {"value": 2.5}
    assert math.isnan(run("result = float('nan')").outputs["value"])


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (np.float32(0.5), {"value": 0.5}),
        (np.longdouble(0.5), {"value": 0.5}),
        (np.array([[2]]), {"value": 2.0}),
        (Decimal("1.5"), {"value": 1.5}),
        (namedtuple("Result", "a b")(np.True_, "x"), {"a": True, "b": "x"}),
        ({1: np.arange(2), "p": Path("a"), "s": "\udc80"}, {"1": [0, 1], "p": "a", "s": "?"}),
    ],
)
def test_what_a_function_returns_becomes_plain_json(value, expected):
    assert json.dumps(outputs.of_value(value)) == json.dumps(expected)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("result = None", "must"),
        ("result = [1, 2]", "[1, 2]"),
        ("raise ValueError('did not converge')", "ValueError: did not converge"),
        ("print('last words', file=sys.stderr); os.abort()", "signal 6 (Aborted): last words"),
        ("print('step\\n' * 999 + 'ERROR: lost atoms'); sys.exit(1)", "step\nERROR: lost atoms"),
        ("open('unlisted.txt')", "'unlisted.txt' lies beside the job"),
        ("open(HERE / 'unlisted.txt')", "'unlisted.txt' lies beside the job"),
        ("open('runs/out', 'w')", "without the folder 'runs'"),
        ("import unlisted_model", "'unlisted_model.py' lies beside the job"),
    ],
)
def test_a_failure_has_its_cause_and_the_next_evaluation_works(run, code, message):
    failed = run(code)
    assert message in failed.error
    assert len(failed.error) < 1500
    assert "evaluation-1-" not in failed.error  # or no two failures would read alike
    assert (failed.outputs, run("").error) == ({}, None)


@pytest.mark.parametrize(
    "harm",
    [
        "open('data/in.txt', 'w').write('tampered')",
        "(HERE / 'data/in.txt').open('a').write('!'); (HERE / 'out').touch()",
        "os.system('rm -r data; ln -s /nowhere data; mkdir -p a/b; chmod 0 a sim.py')",
        "os.chdir('/'); os.system(f'rm -r {HERE}/*; rmdir $(realpath {HERE})')",
    ],
)
def test_each_evaluation_has_a_fresh_folder(run, folder, harm):
    look = (
        "result = {'here': os.getcwd(), 'names': sorted(os.listdir()), "
        "'text': open('data/in.txt').read() + (HERE / 'data/in.txt').read_text()}"
    )
    before = run(look).outputs
    assert run(harm).error is None
    after = run(look).outputs
    assert after["names"] == ["data", "sim.py", "submit.sh"]
    assert after["text"] == 2 * (folder / "data/in.txt").read_text() == 2 * "original"
    assert after["here"] != before["here"]
    assert not any(os.path.exists(each["here"]) for each in (before, after))
    assert not (folder / "out").exists()


def test_an_edit_during_a_run_reaches_none_of_its_evaluations(tmp_path):
    write(tmp_path, {"job/in": "1"})
    objective = UserObjective(command=["sh", "-c", "cat in; rm in"], files=["in"])
    objective = objective.frozen(tmp_path / "job", tmp_path)
    write(tmp_path, {"job/in": "2"})
    for number in (1, 2):
        assert objective.evaluate({}, tmp_path / "job", number, "").outputs == {"value": 1}


def test_evaluations_at_the_same_time_keep_their_fixed_names_apart(run):
    code = "Path('out').write_text('{}'); time.sleep(0.3); result = int(Path('out').read_text())"
    with ThreadPoolExecutor(2) as pool:
        done = pool.map(lambda n: run(code.format(n)).outputs["value"], range(4))
    assert list(done) == [0, 1, 2, 3]


def test_a_module_is_imported_once_and_keeps_what_it_made_then(tmp_path):
    code = """
import os
open("table", "w").write("1")
log = open("log", "a", buffering=1)
def f(design):
    print(design, file=log)
    with open("table", "r+") as file:
        found = file.read()
        file.seek(0)
        file.write("2")
    return {"pid": os.getpid(), "table": found}
"""
    write(tmp_path, {"lib/own.py": code, "job/job.toml": ""})
    objective = UserObjective("../lib/own.py:f", files=["../lib/own.py"], keep=["log"])
    first, second = (objective.evaluate({"n": n}, tmp_path / "job", n, "") for n in (1, 2))
    assert first.outputs == second.outputs
    assert (second.outputs["table"], second.files) == ("1", {"log": b"{'n': 2}\n"})
    other = replace(objective, id="another job", gpus=1).evaluate({}, tmp_path / "job", 1, "")
    assert other.outputs["pid"] != first.outputs["pid"]
    assert not alive(other.outputs["pid"])  # or it would hold the GPU


def test_output_and_kept_files_come_back_even_after_a_time_out(run):
    code = (
        "os.makedirs('dump/deep'); print('out'); print('err', file=sys.stderr)\n"
        "for name in ('a.xyz', 'dump/deep/b', 'scratch'): Path(name).write_text(name)\n"
    )
    keep = ["*.xyz", "dump", "*.py", "absent"]
    expected = {"a.xyz": b"a.xyz", "dump/deep/b": b"dump/deep/b", "stderr.txt": b"err\n"}
    for done in (run(code, keep=keep), run(code + "time.sleep(600)", keep=keep, timeout=1)):
        assert done.files.pop("stdout.txt").startswith(b"out\n")
        assert done.files == expected
    assert "time limit of 1 s" in done.error


def test_what_is_too_large_to_keep_is_named(folder, monkeypatch):
    monkeypatch.setattr(capture, "MAX_BYTES", 1000)
    script = "seq 400000; seq 999 > big; echo own > stdout.txt; mkfifo pipe; ln -s nowhere link"
    done = shell(script, folder, keep=["*"])
    assert (done.outputs, done.left_out) == ({"value": 400000}, ("big",))
    assert done.files.pop("left-out.txt").startswith(b"big: 3,888 bytes")
    output = done.files.pop("distopt-stdout.txt")
    assert (output[:4], output[-7:]) == (b"1\n2\n", b"400000\n")
    assert b"left out" in output
    assert len(output) < MIB + 100
    assert done.files == {"stdout.txt": b"own\n"}


def test_a_time_out_lets_what_the_objective_started_clean_up(run, objective, tmp_path):
    code = (
        f"try: subprocess.run(['./submit.sh', '{tmp_path}'], start_new_session=True)\n"
        "finally: print('unwound')"
    )
    run("")
    done = run(code, timeout=1)
    assert (tmp_path / "cancelled").exists()
    assert not alive(int((tmp_path / "up").read_text().split()[0]))
    if objective.function:  # a script meets SIGTERM in its own way
        assert done.files["stdout.txt"] == b"unwound\n"


def test_what_ignores_sigterm_is_killed_after_the_grace_period(folder):
    began = time.monotonic()
    done = shell("trap '' TERM; (setsid sleep 600 & echo $!); sleep 600", folder, timeout=0.5)
    assert time.monotonic() - began > supervisor.GRACE_SECONDS
    assert not alive(int(done.files["stdout.txt"]))


def test_nothing_that_a_command_started_outlives_it(folder):
    assert not alive(int(shell("setsid sleep 600 & echo $!", folder).outputs["value"]))


def test_a_killed_worker_leaves_no_process_and_no_folder(folder, tmp_path):
    code = (
        "from distopt.evaluation import UserObjective\n"
        f"objective = UserObjective(command=['./submit.sh', '{tmp_path}'], files=['submit.sh'])\n"
        f"objective.evaluate({{}}, '{folder}', 1, '')"
    )
    with subprocess.Popen([sys.executable, "-c", code], start_new_session=True) as worker:
        wait_for((tmp_path / "up").exists, 60)
        os.killpg(worker.pid, signal.SIGKILL)
    pid, here = (tmp_path / "up").read_text().split()
    wait_for(lambda: not alive(int(pid)) and not Path(here).parent.exists(), 20)
    assert (tmp_path / "cancelled").exists()


def test_a_lost_supervisor_takes_its_program_along(folder):
    done = shell("echo $$; kill -9 $PPID; sleep 600", folder)
    assert "signal 9" in done.error
    wait_for(lambda: not alive(int(done.files["stdout.txt"])), 20)


def test_memory_is_limited_for_the_whole_tree_and_counts_only_what_is_used(run):
    hold = "import time; x = b'x' * (70 << 20); time.sleep(600)"
    several = f"[p.wait() for p in [subprocess.Popen(['python', '-Sc', {hold!r}]) for _ in 'abc']]"
    assert "out of memory" in run(several, memory=200 * MIB, timeout=60).error
    assert "`memory` is 200 MiB" in run("b'x' * (210 << 20)", memory=200 * MIB).error
    shared = (
        "import mmap; reserved = mmap.mmap(-1, 4 << 30); x = b'x' * (70 << 20)\n"
        "for _ in 'abc': os.fork() or (time.sleep(0.4), os._exit(0))\n"
        "for _ in 'abc': os.wait()"
    )
    assert run(shared, memory=200 * MIB).error is None


def test_the_evaluation_that_fills_a_node_is_the_one_that_is_stopped(monkeypatch):
    def fault(used, held):
        process = type("Process", (), {"memory_info": lambda _: SimpleNamespace(rss=held)})()
        tree = SimpleNamespace(children=lambda recursive: [process])
        monkeypatch.setattr(supervisor.psutil, "Process", lambda: tree)
        monkeypatch.setattr(supervisor, "machine_memory", lambda: (used, 1000))
        return supervisor.memory_fault(None, os.cpu_count() / 4)

    assert fault(used=945, held=600) == {"stopped": "machine", "held": 600, "total": 1000}
    assert fault(used=945, held=50) is None
    assert fault(used=900, held=800) is None


LAUNCHER = '#!/bin/sh\necho "$OMP_NUM_THREADS$MKL_NUM_THREADS"\n'


@pytest.mark.parametrize(
    ("command", "script", "env", "threads"),
    [
        ("./run.sh", "# no mpirun here\necho $OMP_NUM_THREADS$MKL_NUM_THREADS", {}, 44),
        ("mpirun -n 4 solver", "", {}, 11),
        ("srun --ntasks=2 solver", "", {}, 22),
        ("./run.sh", "{bin}/mpiexec -np 2 solver", {}, 22),
        ("./run.sh", "{bin}/mpiexec -np $DISTOPT_CPUS solver", {}, 11),
        ("./run.sh", "installed-library", {}, 11),
        ("mpirun -n 4 solver", "", {"OMP_NUM_THREADS": "3"}, 33),
        ("./run.sh", "installed-library", {"OMP_NUM_THREADS": "4"}, 44),
    ],
)
def test_ranks_and_threads_share_the_cpus(tmp_path, monkeypatch, command, script, env, threads):
    programs = dict.fromkeys(["mpirun", "mpiexec", "srun"], LAUNCHER)
    write(tmp_path / "bin", programs | {"installed-library": "#!/bin/sh\nmpirun -n 4 solver"})
    write(tmp_path, {"run.sh": "#!/bin/sh\n" + script.format(bin=tmp_path / "bin")})
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
    objective = UserObjective(command=command.split(), cpus=4, files=["run.sh"], env=env)
    assert objective.evaluate({}, tmp_path, 1, "").outputs == {"value": threads}


def test_a_secret_reaches_the_evaluation_and_nothing_that_comes_back(
    objective, folder, monkeypatch, capfd
):
    monkeypatch.setenv("API_KEY", KEY)
    shipped = pickle.dumps(replace(objective, secrets=["API_KEY"], keep=["*"], id="secretive"))
    monkeypatch.delenv("API_KEY")  # as on another node
    spill = "k = os.environ['API_KEY']; print(k); Path(k[:7]).mkdir(); Path(k).write_text(k); "
    for end in ("result = {k: [k], 'n': len(k)}", "result = k", "raise KeyError('x' * 975 + k)"):
        done = pickle.loads(shipped).evaluate({"code": spill + end}, folder, 1, "")
        assert done.files["*" * len(KEY)] == b"*" * len(KEY)
        assert done.error or done.outputs["n"] == len(KEY)
        assert "hunter" not in repr((done, pickle.loads(shipped), capfd.readouterr()))


def test_a_secret_may_be_an_argument_but_never_a_shells_code(folder, monkeypatch):
    monkeypatch.setenv("API_KEY", "$(echo injected)")
    script = 'test "$1" = "--key=$API_KEY" && test "$2" = \\$HOME && echo ${#API_KEY}'
    command = ["sh", "-c", script, "sh", "--key=${API_KEY}", "$HOME"]
    done = UserObjective(command=command, secrets=["API_KEY"]).evaluate({}, folder, 1, "")
    assert done.outputs == {"value": 16}


@given(st.integers(0, 200), st.integers(0, 200))
def test_no_cut_of_long_output_shows_part_of_a_secret(tmp_path_factory, before, after):
    path = tmp_path_factory.getbasetemp() / "stream"
    path.write_bytes(b"." * before + b"ABCDEFGHIJKLMNOPQRSTUVWXYZ" + b"." * after)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("API_KEY", "ABCDEFGHIJKLMNOPQRSTUVWXYZ")
        patch.setattr(capture, "STREAM_BYTES", 100)
        data = capture.drain(path, Secrets(["API_KEY"]))
    assert data == data.lower()


def test_a_command_meets_no_shell(folder):
    note = "$(touch made); *"
    command = ("echo", json.dumps({"value": 3, "note": note}))
    assert UserObjective(command=command).evaluate({}, folder, 1, "").outputs["note"] == note


def test_a_virtual_environment_beside_the_job_is_used_where_it_is(tmp_path):
    write(tmp_path, {".venv/pyvenv.cfg": "", ".venv/bin/tool": "#!/bin/sh\necho 5"})
    assert shell(".venv/bin/tool", tmp_path).outputs == {"value": 5}
    assert (tmp_path / ".venv/bin/tool").exists()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"function": "sim.py:ff", "files": ["sim.py"]}, "Did you mean 'f'"),
        ({"command": ["no-such-simulator"]}, "cannot run 'no-such-simulator'"),
        ({"command": ["true"], "secrets": ["NO_SUCH_KEY"]}, "NO_SUCH_KEY is not set"),
        ({"command": ["true"], "keep": ["../out"]}, "not within"),
        ({"command": ["true"], "env": {"A=B": ""}}, "cannot be an environment variable"),
    ],
)
def test_what_cannot_start_is_refused(folder, monkeypatch, keys, message):
    monkeypatch.chdir(folder)
    with pytest.raises(InputError, match=message):
        UserObjective(**keys).check()
