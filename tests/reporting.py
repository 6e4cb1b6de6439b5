"""Results folders for the report's tests, and ways to read what is made of them."""

import os
import re
import shutil
import subprocess

import pytest

from benchmarks.synthetic_sweep import add_simulations, method, simulator
from distopt.cli import main
from distopt.store import Folder, Manifest, TrialKey
from distopt.store.writer import writing

MARKUP = "_<script>document.title='x'</script>$\\x{$[/b]\x1b[2J合金"
HEAT = {"type": "range", "name": "T", "low": 0, "high": 100, "step": 1}


def run(*args, code=0):
    with pytest.raises(SystemExit) as stop:
        main([str(arg) for arg in args])
    assert stop.value.code == code


def words_of(page):
    return re.sub(r"<style>.*</style>|<[^>]*>", " ", page.read_text(encoding="utf-8"), flags=re.S)


def job(
    folder,
    trials,
    goals=(),
    variables=(HEAT,),
    earlier=(),
    ending="budget",
    fidelities=None,
    **settings,
):
    """Write a user's own problem. `trials` is {(label, seed): runs}, or the runs of one trial."""
    trials = trials if isinstance(trials, dict) else {("auto", 0): trials}
    record = simulator(variables, goals).model_copy(update={"fidelities": fidelities or {}})
    settings = {"budget": max(map(len, trials.values()))} | settings
    methods = [method(label, **settings) for label in dict.fromkeys(k[0] for k in trials)]
    with writing(Folder(folder)) as writer:
        writer.save_manifest(Manifest(problems=[record], methods=methods))
        names = {"problem": record.name, "dim": record.dim}
        writer.save_earlier([], [names | row for row in earlier])
        for (label, seed), runs in trials.items():
            key = TrialKey(record.name, record.dim, label, seed)
            add_simulations(writer, key, runs)
            if ending:
                writer.add_trial(key._asdict() | {"status": "ok", "stopped": ending})
        writer.flush()
    return folder


def at(heat, **outputs):
    return {"design": {"T": heat}, "outputs": outputs}


def in_chromium(page, scratch):
    """Open the page alone and without its ban on scripts, so that an unescaped label would run."""
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if not browser:
        pytest.skip("needs chromium on PATH")
    probe = """<script>onload = () => document.body.dataset.probe = [
        [...document.images].filter(image => image.naturalWidth > 300).length,
        document.images.length, document.scripts.length, document.title,
        document.documentElement.scrollWidth <= innerWidth,
        [...document.links].every(link => document.getElementById(link.hash.slice(1))),
        [...document.querySelectorAll("td")].some(td => td.innerText.startsWith("_<script>")),
    ].join()</script>"""
    text = page.read_text(encoding="utf-8")
    text, bans = re.subn(r'<meta http-equiv="Content-Security-Policy"[^>]*>', probe, text)
    assert bans == 1
    (scratch / "alone.html").write_text(text, encoding="utf-8")
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += ["--disable-background-networking", "--disable-component-update"]
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={scratch / 'profile'}"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")
    command = [browser, *flags, "--dump-dom", (scratch / "alone.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()
    (found,) = re.findall('data-probe="(.*?)"', dom)
    return found
