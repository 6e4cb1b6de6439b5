"""Check a running sweep with a real Prometheus, and look at Ray's dashboard in Chromium.

    python benchmarks/cluster/monitoring.py [SCREENSHOT.png]

Needs `prometheus` on the PATH, and for a screenshot `chromium` and `pip install playwright`. It
scrapes with `cluster/monitoring/prometheus.yml`, and runs each query of the Grafana dashboard.
"""

import json
import os
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import requests
from testbed import sh, wait_for

CLUSTER = Path(__file__).parents[2] / "cluster"
JOB = """
budget = 40
batch = 4
seeds = 64
placement = "actors"
methods = ["random", "dqn"]
[[problems]]
name = "hea"
dims = [10]
"""


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def look(url: str, token: str, screenshot: str) -> None:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1500, "height": 2150})
        page.set_default_timeout(40_000)
        page.route(lambda address: "//127.0.0.1:" not in address, lambda route: route.abort())
        page.goto(url)
        page.get_by_role("dialog").locator("input").fill(token)
        page.keyboard.press("Enter")
        try:
            for table in ("Task Table", "Actor Table"):
                page.get_by_text(table).click()
            page.get_by_text("/learner").first.wait_for()
            page.get_by_text("hea/10d/dqn/seed").first.wait_for()
            for section in ("Task Table", "Task Timeline", "Cluster status", "Ray Core Overview"):
                page.get_by_text(section).first.click()  # folds it away
            page.mouse.wheel(0, -10_000)
            page.wait_for_timeout(1000)
        finally:
            page.screenshot(path=screenshot)
        browser.close()


def main() -> None:
    dashboard, metrics, prometheus = free_port(), free_port(), free_port()
    token = os.environ["RAY_AUTH_TOKEN"] = os.urandom(16).hex()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        (folder / "alloys.toml").write_text(JOB)
        (folder / "auth_token").write_text(token)
        scrape = (CLUSTER / "monitoring/prometheus.yml").read_text()
        (folder / "prometheus.yml").write_text(scrape.replace(":8080", f":{metrics}"))
        local = [sys.executable, CLUSTER / "local.py", "--dir", folder / "cluster"]
        ports = "--port", 0, "--dashboard-port", dashboard, "--metrics-port", metrics
        sh(*local, "start", 1, *ports)
        stack.callback(sh, *local, "stop")
        submit = [sys.executable, "-m", "distopt", "job", "submit", folder / "alloys.toml"]
        said = sh(*submit, "--out", folder / "out", "--address", f"127.0.0.1:{dashboard}")
        own = ["--config.file=prometheus.yml", "--storage.tsdb.path=data"]  # Debian's lie elsewhere
        server = subprocess.Popen(
            ["prometheus", *own, f"--web.listen-address=127.0.0.1:{prometheus}"],
            cwd=folder,
            stderr=subprocess.DEVNULL,
        )
        stack.callback(server.wait)
        stack.callback(server.terminate)

        def answer(query: str) -> list[str]:
            with suppress(requests.RequestException):
                api = f"http://127.0.0.1:{prometheus}/api/v1/query"
                found = requests.get(api, {"query": query}, timeout=10).json()["data"]["result"]
                return [each["value"][1] for each in found]
            return []

        for panel in json.loads((CLUSTER / "monitoring/grafana.json").read_text())["panels"]:
            for target in panel["targets"]:
                query = partial(answer, target["expr"].replace("$problem", ".*"))
                print(f"{panel['title']}:", *wait_for(query, 300), flush=True)
        if sys.argv[1:]:
            look(said.split()[-1], token, sys.argv[1])


if __name__ == "__main__":
    main()
