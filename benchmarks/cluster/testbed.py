"""A head, workers and a laptop, each in a network namespace of its own. Needs root and iproute2.

The namespaces have no route to anything else. Workers see an empty folder in place of the
results, no node sees the laptop's files, and the laptop reaches only the dashboard's port.
"""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

HEAD = "10.77.0.1"
DASHBOARD = f"http://{HEAD}:8265"


def sh(*words: object) -> str:
    return subprocess.check_output(list(map(str, words)), text=True)


def wait_for(condition: Callable[[], Any], seconds: float = 600) -> Any:
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError("the awaited condition never came")
        time.sleep(0.1)
    return found


class Network:
    """Hosts on one switch. Closing it kills all that runs on them."""

    def __init__(self) -> None:
        self._prefix = f"distopt{os.getpid()}"
        self._hosts: list[str] = []

    def open(self) -> None:
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
        self._namespace("switch")
        self._ip("switch", "link add bridge type bridge")
        self._ip("switch", "link set bridge up")

    def close(self) -> None:
        for host in self._hosts:
            self.kill(host)
            sh("ip", "netns", "delete", self._name(host))

    def kill(self, host: str) -> None:
        """`kill -9` every process of a host."""
        while pids := self.pids(host):
            for pid in pids:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            time.sleep(0.1)

    def pids(self, host: str) -> list[int]:
        return list(map(int, sh("ip", "netns", "pids", self._name(host)).split()))

    def link(self, host: str, state: str) -> None:
        """Take a host's cable "down" or "up"."""
        self._ip("switch", f"link set {host} {state}")

    def command(self, host: str, *words: object) -> list[str]:
        return ["ip", "netns", "exec", self._name(host), *map(str, words)]

    def _name(self, host: str) -> str:
        return f"{self._prefix}-{host}"

    def _namespace(self, host: str) -> None:
        sh("ip", "netns", "add", self._name(host))
        self._hosts.append(host)
        self._ip(host, "link set lo up")

    def plug(self, host: str, address: str) -> None:
        self._namespace(host)
        self._ip("switch", f"link add {host} type veth peer name eth0 netns {self._name(host)}")
        self._ip("switch", f"link set {host} master bridge up")
        self._ip(host, f"address add {address}/24 dev eth0")
        self._ip(host, "link set eth0 up")

    def _ip(self, host: str, words: str) -> None:
        sh("ip", "-n", self._name(host), *words.split())


class Testbed(Network):
    def __init__(self, workers: int, cpus: int = 1) -> None:
        super().__init__()
        self._first_workers, self._cpus = workers, cpus
        self._addresses = 1
        self.workers: dict[str, str] = {}  # name by address

    def __enter__(self) -> "Testbed":
        self._folder = TemporaryDirectory(prefix="bed", dir="/tmp")
        self.root = Path(self._folder.name)
        self.results, self.laptop = self.root / "results", self.root / "laptop"
        for folder in (self.results, self.laptop, self.root / "ray"):
            folder.mkdir()
        (self.root / "ray_bootstrap_config.yaml").write_text("{}")  # no cloud metadata requests
        self.environment = {
            **os.environ,
            "HOME": str(self.root),
            "PATH": os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()]),
            "RAY_AUTH_TOKEN": os.urandom(16).hex(),
            "RAY_API_SERVER_ADDRESS": DASHBOARD,
            "XDG_STATE_HOME": str(self.root / "state"),
            "RAY_TMPDIR": str(self.root),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1",
            "RAY_worker_niceness": "0",
            "NO_PROXY": "*",
            "no_proxy": "*",
        }
        try:
            self.open()
            self.plug("head", HEAD)
            self.plug("laptop", "10.77.0.200")
            allow = f"-A OUTPUT -p tcp -d {HEAD} --dport 8265 -j ACCEPT"
            for rule in (allow, "-A OUTPUT -o eth0 -j REJECT"):
                self.run("laptop", "iptables-legacy", *rule.split())
            self._start_ray(
                "head",
                f"--head --node-ip-address {HEAD} --dashboard-host {HEAD} --num-cpus 0 --memory 1 "
                "--metrics-export-port 8080 --disable-usage-stats",
            )
            for _ in range(self._first_workers):
                self.add_worker()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
        self._folder.cleanup()

    def add_worker(self) -> str:
        """Start a node, and return its address."""
        self._addresses += 1
        address, name = f"10.77.0.{self._addresses}", f"worker{self._addresses - 1}"
        self.plug(name, address)
        options = f"--address {HEAD}:6379 --node-ip-address {address} --num-cpus {self._cpus}"
        self._start_ray(name, options)
        self.workers[address] = name
        return address

    def run(self, host: str, *words: object, check: bool = True) -> str:
        done = subprocess.run(
            self.command(host, *words),
            env=self.environment,
            cwd=self.laptop if host == "laptop" else self.root,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        if check and done.returncode:
            raise RuntimeError(f"{words} on {host} ended with {done.returncode}:\n{done.stdout}")
        return done.stdout

    def job(self, *words: object, check: bool = True) -> str:
        return self.run("laptop", "distopt", "job", *words, check=check)

    def submit(self, job: str, out: object) -> str:
        return re.findall(r"Submitted (\S+)", self.job("submit", job, "--out", out))[0]

    def get(self, url: str, host: str = "laptop") -> Any:
        token = f"Authorization: Bearer {self.environment['RAY_AUTH_TOKEN']}"
        return json.loads(self.run(host, "curl", "-sSfg", "-H", token, url))

    def listed(self, kind: str) -> list[dict[str, Any]]:
        """List the live "actors" or "nodes"."""
        url = (
            f"{DASHBOARD}/api/v0/{kind}?filter_keys=state&filter_predicates=%3D&filter_values=ALIVE"
        )
        return self.get(url)["data"]["result"]["result"]

    def reserved(self, seconds: float = 60) -> float:
        """Return how many CPUs are still reserved after Ray has had this long to free them."""
        deadline = time.monotonic() + seconds
        while True:
            time.sleep(6)  # The status is renewed every five seconds.
            status = self.get(f"{DASHBOARD}/api/cluster_status")["data"]["clusterStatus"]
            held = status["loadMetricsReport"]["usage"]["CPU"][0]
            if not held or time.monotonic() > deadline:
                return held

    def kill_driver(self) -> None:
        for pid in self.pids("head"):
            with suppress(OSError):
                if b"\0-m\0distopt_job\0run\0" in Path(f"/proc/{pid}/cmdline").read_bytes():
                    os.kill(pid, signal.SIGKILL)

    def _start_ray(self, host: str, options: str) -> None:
        hidden = [self.laptop] if host == "head" else [self.laptop, self.results]
        (own := self.root / f"disk-{host}").mkdir()
        steps = [f"mount -t tmpfs none {shlex.quote(str(folder))}" for folder in hidden]
        steps.append(f"mount --bind {own} {self.root / 'ray'}")
        steps.append(f"ray start {options} --node-name {host} --object-store-memory 200000000")
        log = self.root / f"{host}.log"
        self.run(host, "sh", "-c", f"({' && '.join(steps)}) >{log} 2>&1 || ! cat {log}")
