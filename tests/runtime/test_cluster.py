"""`distopt job` against the cluster of `cluster/local.py`, with processes killed under it.

`benchmarks/cluster/faults.py` does the same one fault at a time, on nodes in network namespaces.
"""

import json
import os
import re
import signal
import subprocess
import sys
import urllib.request
from collections import Counter
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import jsonschema
import pytest
import ray.autoscaler
import yaml
from processes import (
    alive,
    as_studied,
    descendants,
    designs_and_values,
    finish,
    free_port,
    psutil,
    start,
    stored,
    wait_for,
)

from distopt import Range, Space, optimize
from distopt.runtime.machine import JOB_CONFIG
from distopt.store import load

CLUSTER = Path(__file__).parents[2] / "cluster"
METHOD = {"name": "dqn-online", "warmup": 4}
JOB = """
budget = 24
initial = 2
batch = 2
placement = "actors"
rollout_workers = 1
files = ["offset.txt"]
methods = [{{ name = "dqn-online", warmup = 4 }}]

[[problems]]
name = "gated"
command = ["./gated.sh", "{state}"]
variables = [
    {{ type = "range", name = "a", low = 0, high = 30, step = 1 }},
    {{ type = "range", name = "b", low = 0, high = 30, step = 1 }},
]
"""
# Holds each evaluation past the number in the file `gate`, so that a test can choose its moment.
SCRIPT = """#!/bin/sh
read -r design
echo "$design" >> "$1/calls"
turn=$(sort -u "$1/calls" | wc -l)
while [ "$turn" -gt "$(cat "$1/gate")" ]; do sleep 0.2; done
echo "$design" | tr -c '0-9\\n' ' ' | awk -v c="$(cat offset.txt)" '{ print $1 - 2 * $2 + c }'
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder, dashboard, metrics = tmp_path_factory.mktemp("cluster"), free_port(), free_port()
    environment = {"RAY_AUTH_TOKEN": os.urandom(16).hex()}

    def script(*words):
        command = [sys.executable, CLUSTER / "local.py", *map(str, words), "--dir", folder]
        subprocess.run(command, env=os.environ | environment, check=True)

    def job(*words, **more):
        return start("job", *words, "--address", f"127.0.0.1:{dashboard}", **environment | more)

    def get(path, port=dashboard):
        headers = {"Authorization": f"Bearer {environment['RAY_AUTH_TOKEN']}"}
        request = urllib.request.Request(f"http://127.0.0.1:{port}{path}", headers=headers)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as answer:
            return answer.read().decode()

    def listed(kind):
        return json.loads(get(f"/api/v0/{kind}?limit=5000"))["data"]["result"]["result"]

    def reserved():
        usage = json.loads(get("/api/cluster_status"))["data"]["clusterStatus"]
        return usage["loadMetricsReport"]["usage"]["CPU"][0]

    ports = ("--port", 0, "--dashboard-port", dashboard, "--metrics-port", metrics)
    script("start", 2, "--cpus", 1, *ports)
    keeper = next(each for each in psutil.process_iter(["cmdline"]) if _serves(each, folder))
    yield SimpleNamespace(
        job=job,
        listed=listed,
        reserved=reserved,
        metrics=lambda: get("/metrics", metrics),
        pid=keeper.pid,
    )
    processes = descendants(keeper.pid)
    script("stop")
    wait_for(lambda: not any(alive(each.pid) for each in [keeper, *processes]), 20)


def _serves(process, folder):
    return {"--serve", str(folder)} <= set(process.info["cmdline"] or ())


def test_a_job_survives_every_kill_and_is_fetched_whole(cluster, tmp_path):
    (laptop := tmp_path / "laptop").mkdir()
    (laptop / "job.toml").write_text(JOB.format(state=tmp_path))
    (laptop / "gated.sh").write_text(SCRIPT)
    (laptop / "gated.sh").chmod(0o755)
    (laptop / "offset.txt").write_text("0.5")
    out, calls = tmp_path / "head", tmp_path / "calls"
    calls.touch()

    def run_to(count):
        (tmp_path / "new").write_text(str(count))
        (tmp_path / "new").replace(tmp_path / "gate")
        if count < 24:
            wait_for(lambda: stored(out) == count and len(set(calls.open())) > count)

    def submit():
        output = finish(cluster.job("submit", laptop / "job.toml", "--out", out))
        return re.search(r"Submitted (\S+)", output)[1]

    def actor(word):
        live = [each for each in cluster.listed("actors") if each["state"] == "ALIVE"]
        return next(each for each in live if word in each["name"] + each["class_name"])

    (tmp_path / "gate").write_text("0")
    first = submit()
    run_to(4)
    assert re.search(rf"{first}  RUNNING.*\n  0/1 trials", finish(cluster.job("status")))
    for role in ("rollout-0", "learner", "replay"):
        os.kill(actor(role)["pid"], signal.SIGKILL)
    run_to(8)
    for name in ("evaluations_total", "best_value", "replay_size", "loss", "busy_slots"):
        wait_for(lambda: f"ray_distopt_{name}{{" in cluster.metrics(), 60)  # noqa: B023
    assert "trial gated/2d/dqn-online/seed0" in {each["name"] for each in cluster.listed("tasks")}

    trial = psutil.Process(actor("DistoptTrial")["pid"])
    raylet = next(each for each in trial.parents() if each.name() == "raylet")
    for each in [raylet, *raylet.children(recursive=True)]:  # the trial, with its whole node
        with suppress(psutil.Error):
            each.kill()
    run_to(12)
    wait_for(lambda: cluster.reserved() == 1, 60)  # and the batch's other evaluation is queued

    [driver] = [
        each
        for each in descendants(cluster.pid)
        if (each.as_dict(["cmdline"])["cmdline"] or [])[1:4] == ["-m", "distopt_job", "run"]
    ]
    driver.kill()
    assert "retrying from evaluation" in finish(cluster.job("logs", first, "--follow"), 1)
    wait_for(lambda: cluster.reserved() == 0, 60)
    second = submit()
    run_to(16)
    assert "STOPPED" in finish(cluster.job("stop", second))
    run_to(24)
    assert "SUCCEEDED" in finish(cluster.job("submit", laptop / "job.toml", "--out", out, "-f"))

    finish(cluster.job("fetch", "--out", laptop / "results"))
    space = Space([Range("a", 0, 30, step=1), Range("b", 0, 30, step=1)])
    study = optimize(lambda d: d["a"] - 2 * d["b"] + 0.5, space, 24, METHOD, 2, initial=2)
    assert designs_and_values(laptop / "results", "gated", "dqn-online", 0) == as_studied(study)
    [row] = load(laptop / "results").trials.to_pylist()
    assert (row["status"], row["resumed"], row["diverged"]) == ("ok", 16, False)
    paid = Counter(tuple(json.loads(line).values()) for line in calls.open())
    again = {n for n, x in enumerate(study.history.x.tolist(), 1) if paid[tuple(x)] > 1}
    assert again <= {9, 10, 13, 14, 17, 18}  # those in flight at the three stops
    wait_for(lambda: cluster.reserved() == 0, 60)


def test_a_secret_arrives_and_neither_it_nor_a_fetch_stays_on_the_cluster(cluster, tmp_path):
    (tmp_path / "job.toml").write_text(
        'budget = 1\nmethods = ["random"]\n[[problems]]\nname = "keyed"\nsecrets = ["KEY"]\n'
        """command = ["sh", "-c", "echo $KEY > kept; echo ${#KEY}"]\nkeep = ["kept"]\n"""
        'variables = [{ type = "range", name = "t", low = 0, high = 1 }]'
    )
    key = os.urandom(8).hex()
    finish(cluster.job("submit", tmp_path / "job.toml", "--out", tmp_path / "out", "-f", KEY=key))
    finish(cluster.job("fetch", "--out", tmp_path / "copy"))
    assert load(tmp_path / "copy").evaluations["value"].to_pylist() == [16]
    assert next((tmp_path / "copy/files").rglob("kept")).read_text() == "*" * 16 + "\n"
    [server] = [each for each in descendants(cluster.pid) if each.name() == "gcs_server"]
    logs = Path(next(each.path for each in server.open_files() if "/logs/" in each.path)).parent
    assert {each.stat().st_size for each in logs.glob("job-driver-distopt-fetch-*")} == {0}
    assert not any(key.encode() in each.read_bytes() for each in logs.rglob("*") if each.is_file())


def test_a_wrong_token_is_refused_with_the_remedy(cluster):
    assert "ray get-auth-token" in finish(cluster.job("status", RAY_AUTH_TOKEN="wrong"), 2)


def test_an_evaluation_that_fits_no_node_is_an_error_not_a_hang(cluster, tmp_path):
    (tmp_path / "job.toml").write_text(
        'budget = 2\n[[problems]]\nname = "big"\ncommand = ["true"]\ncpus = 64\n'
        'variables = [{ type = "range", name = "t", low = 0, high = 1 }]'
    )
    words = ("submit", tmp_path / "job.toml", "--out", tmp_path / "out", "--wait", 0, "--follow")
    assert "needs 64 CPUs" in finish(cluster.job(*words), 1)


def test_a_relative_folder_is_refused_before_any_cluster_is_asked(tmp_path):
    assert "absolute folder" in finish(start("job", "submit", "job.toml", "--out", "results"), 2)


def test_rays_own_client_is_refused_a_relative_folder_too():
    submitted = {JOB_CONFIG: json.dumps({"runtime_env": {"working_dir": "gcs://package.zip"}})}
    assert "absolute folder" in finish(start("run", "job.toml", "--out", "out", **submitted), 2)


def test_the_launcher_file_meets_rays_schema():
    schema = json.loads((Path(ray.autoscaler.__file__).parent / "ray-schema.json").read_text())
    launcher = yaml.safe_load((CLUSTER / "aws.yaml").read_text())
    jsonschema.validate(launcher, schema)
    assert "--dashboard-host 127.0.0.1" in launcher["head_start_ray_commands"][-1]


def test_the_kubernetes_manifests_describe_one_closed_cluster():
    alone, job = (
        yaml.safe_load((CLUSTER / "kubernetes" / name).read_text())["spec"]
        for name in ("raycluster.yaml", "rayjob.yaml")
    )
    assert job["rayClusterSpec"] == alone
    assert alone["authOptions"] == {"mode": "token"}
    assert alone["headGroupSpec"]["serviceType"] == "ClusterIP"
