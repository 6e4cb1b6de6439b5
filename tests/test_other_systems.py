"""What Linux can show of a laptop: no Ray or torch, an ASCII locale, and nothing POSIX-only."""

import json
import ntpath
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from distopt import importing
from distopt.errors import InputError
from distopt.files import common_folder

LAPTOP = """
import json, sys, warnings
warnings.filterwarnings("error", category=EncodingWarning, module="distopt")

import distopt
from distopt.cli import main

space = distopt.Space([distopt.Range("\\u03c3", 0, 1), distopt.Choice("c", ["\\u03b1", "b"])])
for method in ("auto", "bo-logei", {"name": "dqn", "episodes": 8, "updates": 2}):
    distopt.optimize(lambda d: d["\\u03c3"], space, 4, method, initial=3).save("study.json")
goals = [distopt.Goal("a", "minimize"), distopt.Goal("b", "maximize")]
study = distopt.Study(space, goals=goals, initial=3)
study.tell(study.ask(3), [[1, 1], [2, 3], [3, 2]])
study.ask()
assert distopt.Study.load("study.json").space == space

for words in json.load(sys.stdin):
    try:
        main(words)
    except SystemExit as end:
        assert not end.code, words
assert not sys.modules.keys() & {"ray", "torch"}
"""
COMMANDS = [
    ["--help"],
    ["campaign", "init", "--help"],
    ["campaign", "init", "samples.csv", "--maximize", "σy (MPa)"],
    ["campaign", "suggest", "campaign.toml", "-n", "2", "--out", "next.csv"],
    ["campaign", "status", "campaign.toml"],
    ["campaign", "predict", "campaign.toml", "next.csv"],
    ["campaign", "withdraw", "campaign.toml", "S1"],
    ["campaign", "backtest", "campaign.toml", "--seeds", "2"],
    ["examples"],
]


def test_the_api_and_campaigns_need_no_ray_no_torch_and_no_unicode_locale(tmp_path):
    rows = [f"{t * t},{'αβ'[t % 3 % 2]},{t * (30 - t) + 7 * (t % 2)}\n" for t in range(3, 33)]
    (tmp_path / "samples.csv").write_text("".join(["T (°C),phase,σy (MPa)\n", *rows]), "utf-8")
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    done = subprocess.run(
        [sys.executable, "-X", "warn_default_encoding", "-c", LAPTOP],
        input=json.dumps(COMMANDS).encode(),
        env=os.environ | ascii_only | {"PYTHONPATH": os.pathsep.join(sys.path)},
        cwd=tmp_path,
        capture_output=True,
    )
    assert done.returncode == 0, done.stderr.decode()
    assert b"\\u03c3y (MPa)" in done.stdout
    assert "T (°C)" in (tmp_path / "next.csv").read_text("utf-8")


def test_only_the_users_objective_needs_posix():
    """`mypy --platform win32` is the thorough form of this."""
    posix_only = re.compile(
        r"import (fcntl|grp|pwd|resource|termios)|os\.(fork|get[eu]*[gsu]id|killpg|setsid|uname)"
        r"|SIG(ALRM|CHLD|HUP|KILL|PIPE|USR)|symlink(_to)?\(\w|pass_fds|preexec_fn|\"fork(server)?\""
    )
    package = Path(importing.__file__).parent
    found = {
        path.relative_to(package).parts[0]
        for path in package.rglob("*.py")
        if posix_only.search(path.read_text("utf-8"))
    }
    assert found == {"evaluation"}


def test_a_clusters_path_is_not_shipped_where_the_laptop_takes_it_for_relative(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(os.path, "isabs", lambda name: bool(ntpath.splitdrive(name)[0]))
    assert common_folder(tmp_path, ["/data/table.csv", "C:/a", "b"]) == (tmp_path, {tmp_path / "b"})


def test_a_missing_extra_is_named_with_its_command(monkeypatch):
    for name in ("botorch", "torch"):
        monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(InputError, match=r'it needs botorch.*pip install "\.\[botorch\]".*whl/cpu'):
        importing.require_extra("botorch", "it")
