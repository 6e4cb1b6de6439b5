"""What `best`, `report` and `export` make of fidelities, sources, errors and bounds."""

import csv
import json
import math
import re

import numpy as np
import pytest
from reporting import at, job, run, words_of

from distopt.goals import Goal
from distopt.report import load_cases

STIFF = Goal("modulus", "maximize")


def printed(capsys, *args):
    run(*args)
    return capsys.readouterr().out


def exported(folder):
    run("export", folder, "--out", folder / "all.csv")
    return list(csv.DictReader((folder / "all.csv").read_text(encoding="utf-8-sig").splitlines()))


def made(*steps):
    return [at(t, modulus=v) | {"fidelity": how} for t, (how, v) in enumerate(steps)]


def test_a_cheap_result_is_never_best(tmp_path, capsys):
    runs = made(("coarse", 900), ("fine", 5), ("coarse", 800), ("fine", 7))
    job(tmp_path, runs, [STIFF], fidelities={"coarse": 0.25, "fine": 1}, budget=3)
    text = printed(capsys, "best", tmp_path)
    assert "4 evaluations (2 coarse, 2 fine) at a cost of 2.5. Goals" in text
    assert re.findall(r"modulus = (\d+)", text) == ["7", "5"]
    assert [(r["fidelity"], r["cost"], r["modulus"], r["best"]) for r in exported(tmp_path)] == [
        ("coarse", "0.25", "900.0", ""),
        ("fine", "1.0", "5.0", "5.0"),
        ("coarse", "0.25", "800.0", "5.0"),
        ("fine", "1.0", "7.0", "7.0"),
    ]
    run("report", tmp_path)
    assert "900" not in words_of(tmp_path / "report.html")
    assert "Cost so far" in (tmp_path / "figures" / "curves-alloy.svg").read_text(encoding="utf-8")


@pytest.mark.parametrize("unit", [1, 100])
def test_methods_are_compared_at_equal_cost(tmp_path, capsys, unit):
    thrifty = made(*[("coarse", 99)] * 10, ("fine", 8), *[("coarse", 99)] * 10, ("fine", 9))
    plain = made(("fine", 1), ("fine", 2), ("fine", 3))
    fidelities = {"coarse": 0.1 * unit, "fine": 2 * unit}
    trials = {("thrifty", 0): thrifty, ("plain", 0): plain}
    job(tmp_path, trials, [STIFF], fidelities=fidelities, budget=7 * unit)
    (case,) = load_cases(tmp_path)
    curves = [runs.curves()[0] for runs in case.methods.values()]
    np.testing.assert_array_equal(
        curves, [[math.nan] * 2 + [8, 8, 8, 9, 9], [math.nan, 1, 1, 2, 2, 3, 3]]
    )
    assert case.methods["thrifty"].evaluations_to(9) == {0: 6}
    text = printed(capsys, "report", tmp_path, "--at", 4 * unit)
    assert f"After a cost of {4 * unit}, thrifty is ahead of plain" in text
    assert ">Cost<" in (tmp_path / "figures" / "curves-alloy.svg").read_text(encoding="utf-8")


def test_a_source_is_judged_but_never_best_or_counted(tmp_path, capsys):
    def wave(t):
        return math.sin(t / 9) + t / 50

    earlier = [
        {"source": "last year", "related": True, "design": json.dumps({"T": t})}
        | {"outcomes": {"modulus": 1000 + 50 * wave(t)}}
        for t in range(0, 100, 2)
    ]
    job(tmp_path, [at(t, modulus=wave(t)) for t in range(1, 100, 9)], [STIFF], earlier=earlier)
    text = printed(capsys, "best", tmp_path)
    assert "11 evaluations. Goals" in text
    assert "Best so far:\n  Evaluation 9:" in text
    assert "'last year' helps with modulus" in text
    assert re.search(r"T: best at 7\d: 2\.4", text)
    assert len(exported(tmp_path)) == 11


def test_errors_and_bounds_are_shown_as_what_they_are(tmp_path, capsys):
    runs = [
        at(1, modulus=50) | {"censored": {"modulus": "<"}},
        at(2, modulus=40) | {"sd": {"modulus": 3}},
        at(2, modulus=42) | {"sd": {"modulus": 4}},
        at(3, modulus=30) | {"censored": {"modulus": ">"}},
    ]
    text = printed(capsys, "best", job(tmp_path, runs, [STIFF]))
    assert re.findall(r": modulus (.*)", text) == ["= 41 ± 2.5", "> 30", "< 50"]
    assert [(row["modulus"], row["modulus sd"]) for row in exported(tmp_path)] == [
        ("<50.0", ""),
        ("40.0", "3.0"),
        ("42.0", "4.0"),
        (">30.0", ""),
    ]
    assert load_cases(tmp_path)[0].methods["auto"].best_at() == {0: 42}
