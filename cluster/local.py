#!/usr/bin/env python3
"""Start or stop a Ray head and N worker nodes on this machine, listening on loopback only."""

import argparse
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil

MARK = "DISTOPT_CLUSTER"  # in the environment of each of the cluster's processes


def start(options: argparse.Namespace) -> None:
    if members(options.dir):
        sys.exit(f"error: a cluster is already running from {options.dir}. Stop it first.")
    for name in ("port", "dashboard_port", "metrics_port"):
        with socket.socket() as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            try:
                probe.bind(("127.0.0.1", getattr(options, name)))
            except OSError as error:
                sys.exit(f"error: --{name.replace('_', '-')}: {error.strerror}. Choose another.")
    options.dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    if options.dir.stat().st_uid != os.getuid():
        sys.exit(f"error: {options.dir} belongs to another user. Choose another --dir.")
    ready, log = options.dir / "cluster.json", options.dir / "cluster.log"
    ready.unlink(missing_ok=True)
    path = os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()])
    with log.open("w") as output:
        keeper = subprocess.Popen(
            [sys.executable, __file__, *sys.argv[1:], "--serve"],
            env={**os.environ, MARK: str(options.dir), "PATH": path},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        while not ready.exists():
            if keeper.poll() is not None:
                sys.exit(f"error: the cluster did not start. See {log}")
            time.sleep(0.1)
    except BaseException:
        stop(options)
        raise
    found = json.loads(ready.read_text())
    print(f"A head and {options.workers} workers are up at {found['address']}.")
    print(f"Dashboard: {found['dashboard']} (for its token, run: ray get-auth-token)")


def serve(options: argparse.Namespace) -> None:
    """Start the nodes, and keep them until told to stop."""
    from ray.cluster_utils import Cluster

    from distopt.files import replacing
    from distopt.runtime.session import offline

    scratch = Path(tempfile.mkdtemp(prefix="distopt", dir="/tmp"))
    os.environ["RAY_TMPDIR"] = str(scratch)  # for the workers too
    ended = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: ended.set())
    common = {"object_store_memory": 500 << 20, "dashboard_agent_listen_port": 0}
    try:
        with offline(scratch):
            cluster = Cluster(shutdown_at_exit=False)
            head = cluster.add_node(
                node_name="head",
                num_cpus=0,
                memory=1,  # keeps the trials that hold no CPU off the head too
                gcs_server_port=options.port,
                include_dashboard=True,
                dashboard_port=options.dashboard_port,
                metrics_export_port=options.metrics_port or None,
                **common,
            )
        for number in range(1, options.workers + 1):
            with offline(None):
                cluster.add_node(node_name=f"worker-{number}", num_cpus=options.cpus, **common)
        found = {"address": cluster.address, "dashboard": f"http://{head.webui_url}"}
        with replacing(options.dir / "cluster.json") as draft:
            draft.write_text(json.dumps(found))
        signal.signal(signal.SIGTERM, lambda *_: ended.set())  # Ray put its own in place
        ended.wait()
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def stop(options: argparse.Namespace) -> None:
    """End this cluster's processes. `ray stop` would end every Ray on the machine."""
    for number in (signal.SIGTERM, signal.SIGKILL):
        for process in members(options.dir):
            with suppress(psutil.Error):
                process.send_signal(number)
        deadline = time.monotonic() + 3
        while members(options.dir) and time.monotonic() < deadline:
            time.sleep(0.1)
    (options.dir / "cluster.json").unlink(missing_ok=True)


def members(folder: Path) -> list[psutil.Process]:
    """Find the marked processes, and their descendants: Ray's workers overwrite their marks."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get(MARK) == str(folder):
                found += [process, *process.children(recursive=True)]
    return list(dict.fromkeys(found))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["start", "stop"])
    parser.add_argument("workers", type=int, nargs="?", default=2, help="default: 2")
    parser.add_argument("--cpus", type=int, default=1, help="of each worker (default: 1)")
    parser.add_argument("--port", type=int, default=6379, help="for `distopt run --address`")
    parser.add_argument("--dashboard-port", type=int, default=8265)
    parser.add_argument("--metrics-port", type=int, default=8080, help="the head's")
    parser.add_argument(
        "--dir",
        type=lambda text: Path(text).resolve(),
        default=f"/tmp/distopt-cluster-{os.getuid()}",
        help="names the cluster, and holds its state (default: %(default)s)",
    )
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    (serve if options.serve else start if options.action == "start" else stop)(options)


if __name__ == "__main__":
    main()
