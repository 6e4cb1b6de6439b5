"""Tune holds each trial of an experiment in memory, so a long sweep must not be one experiment.

`benchmarks/cluster/overhead.py memory` measures the driver over thousands of trials.
"""

import json
import subprocess
import sys

from distopt.store import load

DRIVER = """
import gc, json, sys
from ray import tune
from ray.tune.experiment import Trial
from distopt.job import Job
from distopt.runtime import run, sweep

sweep._WAVE_TRIALS, sweep._WAVE_TRIALS_PER_CPU = 4, 1
fit, held = tune.Tuner.fit, []

def counting(self):
    results = fit(self)
    gc.collect()
    held.append(sum(type(each) is Trial for each in gc.get_objects()))
    return results

tune.Tuner.fit = counting
problems = [{"name": "ackley", "dims": [2]}]
run(Job(budget=2, seeds=16, methods=["random"], problems=problems), sys.argv[1], cpus=1)
print(json.dumps(held))
"""


def test_the_driver_holds_only_the_latest_trials(tmp_path):
    command = [sys.executable, "-c", DRIVER, str(tmp_path)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    held = json.loads(done.stdout.splitlines()[-1])
    assert len(held) >= 4
    assert 4 <= max(held) <= 8, held
    assert sorted(load(tmp_path).trials["seed"].to_pylist()) == list(range(16))
