"""Break a running sweep in each way, and compare what is fetched with an undisturbed run.

    sudo .venv/bin/python benchmarks/cluster/faults.py [--parallel] [FAULT ...]

Needs iproute2, iptables and curl; the store faults also need SeaweedFS's `weed` on the PATH.
Exits with 1 unless every table is whole, no evaluation that finished was lost or paid for twice,
and no CPU stays reserved. In rounds, the table must also be the undisturbed run's. The one
evaluation that ends on a node which Ray has given up for lost cannot be saved.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable

from testbed import HEAD, Testbed, sh, wait_for

from distopt.store import load

BUDGET, BATCH, GATE = 24, 4, 14
PARALLEL = "--parallel" in sys.argv
PACE = "parallel = 3" if PARALLEL else f"batch = {BATCH}"
JOB = """
budget = {budget}
initial = 8
{pace}
placement = "actors"
methods = ["dqn"]

[[problems]]
name = "simulation"
command = ["sh", "simulate.sh", "{state}"]
variables = [
    {{ type = "range", name = "a", low = 0, high = 50, step = 1 }},
    {{ type = "range", name = "b", low = 0, high = 50, step = 1 }},
    {{ type = "range", name = "c", low = 0, high = 50, step = 1 }},
]
"""
# Each call is logged as it starts and ends. Those after the first GATE wait while the file `hold`
# exists, so that the fault strikes in the middle of a batch, with evaluations in flight.
SCRIPT = f"""
read -r design
turn=$(flock "$1/calls" sh -c 'echo "$0" >> "$1/calls"; wc -l < "$1/calls"' "$design" "$1")
while [ "$turn" -gt {GATE} ] && [ -e "$1/hold" ]; do sleep 0.2; done
echo "$design" | tr -c '0-9\\n' ' ' | awk '{{ print ($1 - 17)^2 + ($2 - 31)^2 + 40 * sin($3) }}'
echo "$design" >> "$1/finished"
"""
S3 = f"s3://results/sweep?endpoint_override={HEAD}:8333&scheme=http&region=local"


class Sweep:
    """One submitted job, held at its gate."""

    def __init__(self, bed: Testbed, name: str, out: str | None = None) -> None:
        self.bed, self.name, self.out = bed, name, out or str(bed.results / name)
        self.state = bed.root / f"state-{name}"
        self.state.mkdir()
        (self.state / "calls").touch()
        (self.state / "hold").touch()
        (bed.laptop / "simulate.sh").write_text(SCRIPT)
        (bed.laptop / "job.toml").write_text(JOB.format(budget=BUDGET, pace=PACE, state=self.state))
        self.submit()
        wait_for(lambda: self.calls > GATE)
        time.sleep(3)  # for the two that finished to be stored, and the other two to start

    @property
    def calls(self) -> int:
        return len((self.state / "calls").read_text().splitlines())

    def submit(self) -> None:
        self.id = self.bed.submit("job.toml", self.out)

    def release(self) -> str:
        """Open the gate, and return the log of the job once it has ended."""
        (self.state / "hold").unlink(missing_ok=True)
        return self.bed.job("logs", self.id, "--follow", check=False)

    @property
    def finished(self) -> list[list[int]]:
        return [[*json.loads(line).values()] for line in (self.state / "finished").open()]

    def fetch(self) -> list[tuple[object, ...]]:
        self.bed.job("fetch", self.id, "--out", self.name)
        table = load(self.bed.laptop / self.name).evaluations.sort_by("evaluation")
        columns = ["evaluation", "x", "round", "value", "best", "status"]
        return [tuple(row.values()) for row in table.select(columns).to_pylist()]

    def actor(self, word: str) -> dict[str, object]:
        actors = self.bed.listed("actors")
        return next(each for each in actors if word in f"{each['name']} {each['class_name']}")

    def trial_host(self) -> str:
        node = self.actor("DistoptTrial")["node_id"]
        return next(
            each["node_name"] for each in self.bed.listed("nodes") if each["node_id"] == node
        )


def kill_actor(word: str) -> Callable[[Testbed, str], Sweep]:
    def fault(bed: Testbed, name: str) -> Sweep:
        sweep = Sweep(bed, name)
        os.kill(int(str(sweep.actor(word)["pid"])), signal.SIGKILL)
        return sweep

    return fault


def kill_node(bed: Testbed, name: str) -> Sweep:
    sweep = Sweep(bed, name)
    bed.kill(sweep.trial_host())
    return sweep


def cut_off(seconds: float) -> Callable[[Testbed, str], Sweep]:
    def fault(bed: Testbed, name: str) -> Sweep:
        sweep = Sweep(bed, name)
        bed.link(host := sweep.trial_host(), "down")
        (sweep.state / "hold").unlink()
        time.sleep(seconds)
        bed.link(host, "up")
        return sweep

    return fault


def kill_driver(bed: Testbed, name: str, out: str | None = None) -> Sweep:
    sweep = Sweep(bed, name, out)
    bed.kill_driver()
    expect("FAILED", bed.job("logs", sweep.id, "--follow", check=False))
    time.sleep(3)  # for the dead job's evaluations to be stopped
    sweep.submit()
    return sweep


def full_disk(bed: Testbed, name: str) -> Sweep:
    (disk := bed.results / name).mkdir()
    head = ("nsenter", "--mount", "--target", bed.pids("head")[0])
    sh(*head, "mount", "-t", "tmpfs", "-o", "size=1m", "none", disk)
    sweep = Sweep(bed, name)
    sh(*head, "sh", "-c", f"cat /dev/zero > {disk}/filler 2>/dev/null || true")
    expect("No space left on device", sweep.release())
    assert len(sweep.fetch()) >= GATE - BATCH, "the stored results cannot be read"
    sh(*head, "rm", disk / "filler")
    sweep.submit()
    return sweep


def start_store(bed: Testbed) -> subprocess.Popen[bytes]:
    (data := bed.root / "weed").mkdir(exist_ok=True)
    words = f"weed server -dir={data} -ip={HEAD} -volume.port=8390 -s3 -master.volumeSizeLimitMB=16"
    server = subprocess.Popen(
        bed.command("head", *words.split(), "-master.telemetry=false"),
        env=bed.environment,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    code = (
        "import sys, pyarrow.fs as f; fs, _ = f.FileSystem.from_uri(sys.argv[1]); "
        "fs.create_dir('results'); fs.open_output_stream('results/ready').close(); print('ready')"
    )
    uri = f"{S3}&allow_bucket_creation=true"
    wait_for(lambda: bed.run("head", "python", "-c", code, uri, check=False) == "ready\n")
    return server


def store_down(bed: Testbed, name: str) -> Sweep:
    server = start_store(bed)
    sweep = Sweep(bed, name, S3)
    second = bed.job("submit", "job.toml", "--out", S3, "--follow", check=False)
    expect("in use by another run", second)
    rule = ["INPUT", "-p", "tcp", "--dport", "8333", "-j", "REJECT", "--reject-with", "tcp-reset"]
    bed.run("head", "iptables-legacy", "-A", *rule)
    expect("error: s3://results/sweep: cannot", sweep.release())
    bed.run("head", "iptables-legacy", "-D", *rule)
    assert len(sweep.fetch()) >= GATE - BATCH, "the stored results cannot be read"
    assert server.poll() is None
    sweep.submit()  # has to outwait the lease that the first could not give back
    return sweep


def expect(words: str, log: str) -> None:
    assert words in log, f"expected {words!r} in:\n{log}"
    assert "Traceback" not in log, log


FAULTS = {
    "rollout": kill_actor("rollout-1"),
    "learner": kill_actor("learner"),
    "replay": kill_actor("replay"),
    "trial": kill_actor("DistoptTrial"),
    "node": kill_node,
    "driver": kill_driver,
    "cut-8s": cut_off(8),
    "cut-90s": cut_off(90),
    "full-disk": full_disk,
    "store-down": store_down,
}


def main() -> None:
    os.environ |= {"AWS_ACCESS_KEY_ID": "local", "AWS_SECRET_ACCESS_KEY": "local-secret"}
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--parallel", action="store_true", help="refill slots, in place of rounds")
    parser.add_argument("faults", nargs="*", default=list(FAULTS))
    faults, passed = parser.parse_args().faults, True
    with Testbed(3) as bed:
        calm = Sweep(bed, "undisturbed")
        expect("SUCCEEDED", calm.release())
        reference = calm.fetch()
        assert len(reference) == calm.calls == BUDGET
        print("Fault       Whole  Identical  Retries  Cut short  Finished but lost  CPUs held")
        for name in faults:
            for _ in range(4 - len(bed.listed("nodes"))):
                bed.add_worker()
            sweep = FAULTS[name](bed, name)
            expect("SUCCEEDED", log := sweep.release())
            rows, finished = sweep.fetch(), sweep.finished
            whole = [row[0] for row in rows] == [*range(1, BUDGET + 1)]
            whole &= all(row[1] in finished for row in rows)
            same = "" if PARALLEL else rows == reference
            cut, lost, held = sweep.calls - len(finished), len(finished) - BUDGET, bed.reserved()
            figures = f"{log.count('retrying'):<9}{cut:<11}{lost:<19}{held:g}"
            print(f"{name:<12}{whole!s:<7}{same!s:<11}{figures}", flush=True)
            passed &= whole and same is not False and lost <= (name == "cut-90s") and not held
    sys.exit(not passed)


if __name__ == "__main__":
    main()
