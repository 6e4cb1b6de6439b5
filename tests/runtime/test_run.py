"""`distopt run` on its private Ray. Each test starts one, so each checks several things."""

import ipaddress
import os
import signal
import sys
from contextlib import suppress

import pyarrow.dataset
from processes import (
    alive,
    as_studied,
    descendants,
    designs_and_values,
    finish,
    psutil,
    start,
    stored,
    wait_for,
)

from distopt import Range, Space, optimize
from distopt.problems import build
from distopt.store import load

SWEEP = """
budget = 14
initial = 6
batch = 4
seeds = {seeds}
placement = "actors"
rollout_workers = 2
methods = ["random", {{ name = "dqn", episodes = 32, chunk = 4, updates = 8 }}]

[[problems]]
name = "rastrigin-shifted"
dims = [3]
"""

OWN = """
budget = 12
initial = 4
batch = 3
give_up_after = 4
methods = ["random", { name = "own.py:Faulty", label = "faulty" }]

[[problems]]
name = "furnace"
objective = "own.py:hardness"
direction = "maximize"
variables = [{ type = "range", name = "t", low = 0, high = 999, step = 1 }]

[[problems]]
name = "unlicensed"
command = ["false"]
variables = [{ type = "choice", name = "c", levels = [1, 2, 3, 4, 5, 6, 7, 8, 9] }]

[[problems]]
name = "measured"
table = "measured.csv"
"""
OWN_CODE = """
import os, pathlib, subprocess

def hardness(design):
    state = pathlib.Path(os.environ["STATE"])
    with open(state / "calls", "a") as calls:
        print(design["t"], file=calls)
    if (state / "hang").exists() and len((state / "calls").read_text().split()) > 5:
        subprocess.run(["sleep", "600"])
    return design["t"] if design["t"] % 4 else float("nan")

class Faulty:
    def __init__(self, space, seed):
        raise RuntimeError("out of ideas")
"""

# Notes each host that any of the run's Python processes looks up, and stops those elsewhere.
SITECUSTOMIZE = """
import os, sys

def audit(event, arguments):
    if event == "socket.getaddrinfo" and arguments[0]:
        with open(os.path.join(os.path.dirname(__file__), "hosts"), "a") as file:
            print(arguments[0], file=file)
        if arguments[0] not in ("127.0.0.1", "::1", "localhost"):
            raise OSError("not on this machine")

sys.addaudithook(audit)
"""


def test_a_sweep_on_actors_gives_the_designs_of_plain_studies(tmp_path):
    job, out = tmp_path / "job.toml", tmp_path / "out"
    job.write_text(SWEEP.format(seeds=2))
    (tmp_path / "sitecustomize.py").write_text(SITECUSTOMIZE)
    path = os.pathsep.join([str(tmp_path), *sys.path])
    words = ("run", job, "--out", out, "--cpus", 1)
    running = start(*words, RAY_ADDRESS="127.0.0.1:1", PYTHONPATH=path)
    wait_for(lambda: running.poll() is not None or stored(out))
    processes, addresses = descendants(running.pid), set()
    for process in [psutil.Process(running.pid), *processes]:
        with suppress(psutil.Error):
            for each in process.net_connections("inet"):
                addresses |= {
                    ipaddress.ip_address(end.ip) for end in (each.laddr, each.raddr) if end
                }
    output = finish(running)
    assert {*(tmp_path / "hosts").read_text().split()} <= {"127.0.0.1", "::1", "localhost"}
    assert addresses
    assert all((getattr(each, "ipv4_mapped", None) or each).is_loopback for each in addresses)
    wait_for(lambda: not any(alive(process.pid) for process in processes), 20)
    assert "Dashboard: http://127.0.0.1:" in output
    assert "4/4 trials" in output

    for seed in (0, 1):  # the second on the first's actors
        problem = build("rastrigin-shifted", 3, seed)
        method = {"name": "dqn", "episodes": 32, "chunk": 4, "updates": 8}
        study = optimize(problem.objective, problem.space, 14, method, 4, seed, initial=6)
        assert designs_and_values(out, problem.name, "dqn", seed) == as_studied(study)
    trials = pyarrow.dataset.dataset(out / "trials", partitioning="hive").to_table().to_pylist()
    assert sorted((row["method"], row["actors"]) for row in trials) == [
        *[("dqn", 5)] * 2,
        *[("random", 0)] * 2,
    ]
    assert "Nothing to run" in finish(start("run", job, "--out", out))


def test_ctrl_c_leaves_nothing_running_and_a_rerun_pays_only_for_the_rest(tmp_path, monkeypatch):
    monkeypatch.setenv("STATE", str(tmp_path))
    job, out, calls = tmp_path / "job.toml", tmp_path / "out", tmp_path / "calls"
    job.write_text(OWN.replace(', { name = "own.py:Faulty", label = "faulty" }', ""))
    (tmp_path / "own.py").write_text(OWN_CODE)
    (tmp_path / "measured.csv").write_text("t,wear\n" + "".join(f"{t},{t}\n" for t in range(7)))
    (tmp_path / "hang").touch()
    words = ("run", job, "--out", out, "--no-dashboard", "--cpus", 1)
    running = start(*words)

    def hanging():
        assert running.poll() is None, running.stdout.read()
        with suppress(psutil.Error):
            return any(each.name() == "sleep" for each in descendants(running.pid))

    wait_for(hanging)
    wait_for(lambda: len(designs_and_values(out, "furnace", "random", 0)) >= 4)
    assert "in use by another run" in finish(start(*words), 2)
    processes = descendants(running.pid)
    os.killpg(running.pid, signal.SIGINT)
    assert "Stopped." in finish(running, 130)
    wait_for(lambda: not any(alive(process.pid) for process in processes), 20)

    (tmp_path / "hang").unlink()
    in_flight = calls.read_text().split()[5:]
    job.write_text(OWN)
    output = finish(start(*words), 1)
    assert "4 of 6 trials failed" in output

    space = Space([Range("t", 0, 999, step=1)])
    study = optimize(lambda d: d["t"] if d["t"] % 4 else None, space, 12, "random", 3, initial=4)
    expected = [(x, y if y == y else None) for x, y in as_studied(study)]
    assert designs_and_values(out, "furnace", "random", 0) == expected
    faulty = designs_and_values(out, "furnace", "faulty", 0)
    paid = sorted(int(x[0]) for x, _ in expected + faulty)
    assert sorted(map(int, calls.read_text().split())) == sorted([*paid, *map(int, in_flight)])

    trials = {(row["problem"], row["method"]): row for row in load(out).trials.to_pylist()}
    assert load(out).trials.num_rows == 6
    assert "RuntimeError: out of ideas" in trials["furnace", "faulty"]["error"]
    assert "all 4 evaluations failed" in trials["unlicensed", "random"]["error"]
    assert trials["measured", "random"]["evaluations"] == 7


SIMULATION = """
budget = {budget}
parallel = "auto"
{limit}
[[problems]]
name = "alloy"
command = ["sh", "simulate.sh"]
cpus = 0.25
goals = [{{ name = "modulus", direction = "maximize" }}, {{ name = "density", at_most = 60 }}]
start_from = ["measured.csv"]
keep = ["*.xyz"]
env = {{ STATE = "{state}" }}
variables = [{{ type = "range", name = "t", low = 0, high = 99, step = 1 }}]
"""
# The first evaluation outlasts the next eight, and from number 13 on they are slow.
SIMULATOR = """
t=$(tr -dc 0-9)
echo "$t" > atoms.xyz
echo "$t" >> "$STATE/calls"
while [ "$DISTOPT_EVALUATION" = 1 ] && [ ! -e "$STATE/go" ]; do sleep 0.1; done
if [ "$DISTOPT_EVALUATION" -gt 12 ]; then sleep 2; fi
echo "{\\"modulus\\": $((2 * t)), \\"density\\": $(cat atoms.xyz), \\"steps\\": 7}"
"""


def test_slots_are_refilled_and_a_rerun_may_have_more_budget_and_less_time(tmp_path):
    job, out = tmp_path / "job.toml", tmp_path / "out"
    job.write_text(SIMULATION.format(budget=12, limit="", state=tmp_path))
    (tmp_path / "simulate.sh").write_text(SIMULATOR)
    (tmp_path / "measured.csv").write_text("t,modulus,density\n60,120,60\n99,198,99\n")
    words = ("run", job, "--out", out, "--no-dashboard", "--cpus", 1)
    running = start(*words)
    wait_for(lambda: running.poll() is not None or stored(out) == 11)
    assert 1 not in load(out).evaluations["evaluation"].to_pylist()
    (tmp_path / "go").touch()
    output = finish(running)
    assert "starts from 2 results" in output
    assert "modulus = 120, density = 60" in output

    job.write_text(SIMULATION.format(budget=90, limit="time_limit = 12", state=tmp_path))
    output = finish(start(*words))
    assert "The time limit ended 1 of 1 trials" in output
    assert "/4 slots busy" in output
    rows = load(out).evaluations.sort_by("evaluation").to_pylist()
    paid = (tmp_path / "calls").read_text().split()
    assert 12 < len(rows) == len(paid) == len({*paid, "60", "99"}) - 2 < 90
    assert load(out).trials["stopped"].to_pylist() == ["time_limit"]
    for row in rows:
        [t] = row["x"]
        assert dict(row["outcomes"]) == {"modulus": 2 * t, "density": t}
        assert float((out / row["files"] / "atoms.xyz").read_text()) == t
        assert (row["extras"], row["started"] < row["finished"]) == ('{"steps": 7}', True)
