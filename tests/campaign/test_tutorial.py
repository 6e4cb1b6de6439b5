"""The tutorials and the campaign file in the manual, run as they are printed."""

import re
import runpy
import shlex
import tomllib
from pathlib import Path

from campaigning import command

from distopt.campaign.file import Campaign
from distopt.campaign.record import Record
from distopt.tables import read_table

ROOT = Path(__file__).parents[2]


def blocks(page):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    return re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL)


def follow(page):
    """Do what a page says, and return what its last command printed."""
    printed = ""
    for language, block in blocks(page):
        if language == "toml":
            with open("campaign.toml", "a") as file:
                file.write(block)
        elif language == "text":
            assert set(block.splitlines()) <= set(printed.splitlines())
        elif (words := shlex.split(block.replace("\\\n", "")))[0] == "python":
            runpy.run_path(ROOT / words[1])["main"](words[2:])
        else:
            printed = command(*words[2:])
    return printed


def test_the_tutorial_runs_and_finds_a_better_alloy(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert follow("tutorial.md") == "Withdrew S8.\n"
    assert read_table("second.xlsx").matrix(["Co (at%)", "Ni (at%)"]).sum(1).max() <= 55
    strength, elongation = read_table("alloys.xlsx").matrix(["Strength (MPa)", "Elongation (%)"]).T
    ductile = strength * (elongation >= 25)
    assert ductile[40:].max() > max(each for each in ductile[:40] if each > 0)


def test_the_reaction_keeps_its_rules_and_comes_close_to_the_best(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    follow("reaction.md")
    record = Record.read(Campaign.load(Path("campaign.toml")))
    space = record.campaign.space
    assert space.contains(record.x).tolist() == [True] * 12
    heats = [design["T (°C)"] for design in record.designs]
    assert heats == [heats[0]] * 4 + [heats[4]] * 4 + [100] * 4
    assert record.outcomes.max() >= 75

    example = runpy.run_path(ROOT / "examples/coupling.py")
    allowed = space.decode(space.values(space.lattice.listing(10_000)))
    yields = [example["true_yield"](example["CHLORIDE"], *each.values()) for each in allowed]
    assert (len(allowed), round(max(yields))) == (9216, 84)


def test_the_manuals_campaign_file_is_valid(tmp_path):
    text = "\n".join(block for language, block in blocks("campaigns.md") if language == "toml")
    campaign = Campaign.from_data(tomllib.loads(text), tmp_path / "campaign.toml")
    assert campaign.goals.names == ["YS (MPa)", "El (%)"]
