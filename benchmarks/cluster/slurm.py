"""Run `cluster/slurm.sh` on a real SLURM of two nodes, each in a network namespace of its own.

    python benchmarks/cluster/slurm.py

Needs root, and Debian's slurm-wlm, munge and iproute2. One job evaluates a plain command, `srun`
and `sbatch --wait`; the script checks where each ran, and that nothing is left afterwards.
"""

import json
import os
import re
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
from testbed import Network, wait_for

from distopt.store import load

SCRIPT = Path(__file__).parents[2] / "cluster/slurm.sh"
NODES = {"n1": "10.77.0.1", "n2": "10.77.0.2"}
BUDGET = 8
# The allocation takes half of each node, which leaves room for the jobs that `sbatch` submits.
ALLOCATION = ["--nodes=2", "--cpus-per-task=2", "--mem-per-cpu=1G"]
CONFIGURATION = """
ClusterName=test
SlurmctldHost=n1
SlurmUser=root
AuthInfo=socket={root}/munge.socket
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=1000
SlurmdParameters=config_overrides
StateSaveLocation={root}/state
SlurmctldPidFile={root}/controller.pid
SlurmctldLogFile={root}/controller.log
SlurmdSpoolDir={root}/spool-%n
SlurmdPidFile={root}/%n.pid
SlurmdLogFile={root}/%n.log
NodeName=n[1-2] CPUs=4 RealMemory=8000
PartitionName=all Nodes=ALL Default=YES
"""
COMMANDS = {
    "plain": "sh simulate.sh",
    "srun": "srun sh simulate.sh",
    "sbatch": "sbatch --quiet --wait --output=result --wrap 'sh simulate.sh' && cat result",
}
PROBLEM = """
[[problems]]
name = "{name}"
command = ["sh", "-c", {command}]
timeout = 120
env = {{ TMPDIR = "{root}/shared" }}
variables = [{{ type = "range", name = "t", low = 0, high = 99, step = 1 }}]
"""
SIMULATOR = """
begun=$(date +%s.%N)
sleep 3
printf '{"value": %s, "host": "%s", "home": "%s", "job": %s, "span": [%s, %s]}' \\
    "$(tr -dc 0-9 <design)" "$(hostname)" "$HOME" "$SLURM_JOB_ID" "$begun" "$(date +%s.%N)"
"""


class Slurm(Network):
    def __init__(self, root: Path) -> None:
        super().__init__()
        self.root = root
        self.environment = {
            **{name: value for name, value in os.environ.items() if not name.startswith("RAY_")},
            "HOME": str(root / "home"),
            "PATH": os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()]),
            "SLURM_CONF": str(root / "slurm.conf"),
            "RAY_worker_niceness": "0",
        }

    def start(self) -> None:
        root = self.root
        for name in ("home", "shared", "state", *(f"spool-{node}" for node in NODES)):
            (root / name).mkdir()
        (root / "slurm.conf").write_text(CONFIGURATION.format(root=root))
        (root / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")  # named, but never used
        hosts = {"localhost": "127.0.0.1", **NODES}
        (root / "hosts").write_text("".join(f"{ip} {name}\n" for name, ip in hosts.items()))
        (root / "munge.key").touch(0o600)
        (root / "munge.key").write_bytes(os.urandom(128))
        self.open()
        for name, address in NODES.items():
            self.plug(name, address)
        files = [f"--{each}-file={root}/munge.{each}" for each in ("key", "log", "pid", "seed")]
        self.run("n1", "munged", "--force", f"--socket={root}/munge.socket", *files)
        self.run("n1", "slurmctld")
        for name in NODES:
            self.run(name, "slurmd", "-N", name)
        wait_for(lambda: self.run("n1", "sinfo", "-h", "-o", "%D %t").strip() == "2 idle", 60)

    def run(self, host: str, *words: object) -> str:
        """Run a command under the host's own name, in the folder that the nodes share."""
        steps = f'hostname {host} && mount --bind hosts /etc/hosts && exec "$@"'
        command = self.command(host, "unshare", "--uts", "sh", "-c", steps, "sh", *words)
        return subprocess.check_output(command, env=self.environment, cwd=self.root, text=True)


def most_at_once(spans: list[list[float]]) -> int:
    return max(sum(start <= moment < end for start, end in spans) for moment, _ in spans)


def check(slurm: Slurm) -> None:
    root = slurm.root
    problems = (
        PROBLEM.format(name=name, command=json.dumps(f"cat >design; {command}"), root=root)
        for name, command in COMMANDS.items()
    )
    settings = f'budget = {BUDGET}\nparallel = 4\nmethods = ["random"]\nfiles = ["simulate.sh"]\n'
    (root / "job.toml").write_text(settings + "".join(problems))
    (root / "simulate.sh").write_text(SIMULATOR)
    before = set(Path("/tmp").glob("distopt.*"))
    submit = ["sbatch", "--parsable", "--output=log", *ALLOCATION, SCRIPT, "job.toml", "results"]
    job, log = int(slurm.run("n1", *submit)), root / "log"
    try:
        [address] = wait_for(lambda: log.exists() and re.findall("Metrics: (.*)", log.read_text()))
        token = (root / "home/.ray/auth_token").read_text()
        scrape = f"curl -s --noproxy '*' -H 'Authorization: Bearer {token}' {address}; sleep 2"
        wait_for(lambda: "ray_distopt_slots" in slurm.run("n2", "sh", "-c", scrape), 300)
        wait_for(lambda: not slurm.run("n1", "sh", "-c", "sleep 2; squeue -h"))
        assert "JobState=COMPLETED" in slurm.run("n1", "scontrol", "show", "job", job)
    finally:
        print(log.read_text())

    rows = load(root / "results").evaluations.to_pylist()
    print(slurm.run("n1", "sinfo", "--version").strip())
    for name in COMMANDS:
        own = [row for row in rows if row["problem"] == name]
        assert [row["error"] for row in own] == [None] * BUDGET, own
        assert all([row["value"]] == row["x"] for row in own)
        extras = [json.loads(row["extras"]) for row in own]
        hosts = sorted({each["host"] for each in extras})
        at_once = most_at_once([each["span"] for each in extras])
        print(f"{name}: {len(own)} evaluations on {' and '.join(hosts)}, up to {at_once} at once")
        assert {each["home"] for each in extras} == {str(root / "home")}
        assert {each["job"] == job for each in extras} == {name != "sbatch"}
        assert name == "sbatch" or (hosts == list(NODES) and at_once > 2)
    left = {psutil.Process(pid).name() for host in NODES for pid in slurm.pids(host)}
    assert left <= {"munged", "slurmctld", "slurmscriptd", "slurmd"}, left
    assert set(Path("/tmp").glob("distopt.*")) <= before


if __name__ == "__main__":
    with TemporaryDirectory(dir="/tmp") as folder, closing(Slurm(Path(folder))) as cluster:
        try:
            cluster.start()
        except (subprocess.CalledProcessError, TimeoutError):
            sys.exit("".join(each.read_text() for each in Path(folder).glob("*.log")))
        check(cluster)
