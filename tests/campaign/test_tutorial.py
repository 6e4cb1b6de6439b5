"""The tutorial and the campaign file in the manual, run as they are printed."""

import re
import runpy
import shlex
import tomllib
from pathlib import Path

from campaigning import command

from distopt.campaign.file import Campaign
from distopt.tables import read_table

ROOT = Path(__file__).parents[2]


def blocks(page):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    return re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL)


def test_the_tutorial_runs_and_finds_a_better_alloy(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    printed = ""
    for language, block in blocks("tutorial.md"):
        if language == "toml":
            with open("campaign.toml", "a") as file:
                file.write(block)
        elif language == "text":
            assert set(block.splitlines()) <= set(printed.splitlines())
        elif (words := shlex.split(block))[0] == "python":
            runpy.run_path(ROOT / words[1])["main"](words[2:])
        else:
            printed = command(*words[2:])
    assert printed == "Withdrew S8.\n"
    assert read_table("second.xlsx").matrix(["Co (at%)", "Ni (at%)"]).sum(1).max() <= 55
    strength, elongation = read_table("alloys.xlsx").matrix(["Strength (MPa)", "Elongation (%)"]).T
    ductile = strength * (elongation >= 25)
    assert ductile[40:].max() > max(each for each in ductile[:40] if each > 0)


def test_the_manuals_campaign_file_is_valid(tmp_path):
    text = "\n".join(block for language, block in blocks("campaigns.md") if language == "toml")
    campaign = Campaign.from_data(tomllib.loads(text), tmp_path / "campaign.toml")
    assert campaign.goals.names == ["YS (MPa)", "El (%)"]
