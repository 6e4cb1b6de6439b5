"""Replaying methods on a table."""

from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pytest
from campaigning import DUCTILE, STRONGEST, Lab, samples
from hypothesis import given
from hypothesis import strategies as st

from distopt.campaign.backtest import Scores
from distopt.campaign.savings import advice, random_picks


@given(st.integers(1, 9), st.data())
def test_random_picks_are_the_fewest_with_an_even_chance(size, data):
    good = data.draw(st.integers(1, size))

    def chance(picks):
        return np.mean([min(each) < good for each in combinations(range(size), picks)])

    assert random_picks(size, good) == next(n for n in range(1, size + 1) if chance(n) >= 0.5)


def advised(own, **picks_to_best):
    """Advise on 100 designs, where each run holds the 40th best until it finds the best."""
    runs = {
        label: SimpleNamespace(
            curves=lambda picks=picks: np.array(
                [[39.0] * (n - 1) + [0.0] * (31 - n) for n in picks]
            )
        )
        for label, picks in picks_to_best.items()
    }
    return "\n".join(advice(runs, own, np.arange(100.0), "minimize"))


def test_advice_changes_method_only_on_evidence():
    slow, quick = [30, 31, 29, 31, 30], [9, 10, 11, 10, 12]
    clear = advised("auto", random=slow, auto=[20, 22, 21, 23, 20], dqn=quick)
    assert "Use dqn" in clear
    assert "within 10 experiments. Random picks need 50 for the same: 40 experiments saved" in clear
    close = advised("auto", random=slow, auto=[12, 8, 13, 9, 12], dqn=quick)
    assert "Keep auto: the lead of dqn may be chance" in close
    assert "No saving" in advised("auto", random=slow, auto=[31, 29, 30, 30, 30])


def test_a_design_outside_the_limits_scores_below_all_inside(tmp_path):
    record = Lab(tmp_path, samples(30), goals=STRONGEST + DUCTILE).record()
    scores = Scores.of(record)
    inside = record.outcomes[:, 1] >= 30
    assert scores.values[~inside].max() < scores.values[inside].min()
    assert scores.values[inside].tolist() == record.outcomes[inside, 0].tolist()
    assert Scores.of(record, "ys").values.tolist() == record.outcomes[:, 0].tolist()


@pytest.mark.parametrize(
    ("rows", "flags", "message"),
    [
        (5, [], "needs 12 different designs"),
        (14, ["--goal", "UTS"], "unknown goal 'UTS'"),
        (14, ["--method", "dqm"], "Did you mean 'dqn'"),
    ],
)
def test_a_backtest_that_cannot_run_is_refused_before_it_starts(rows, flags, message, tmp_path):
    assert message in Lab(tmp_path, samples(rows)).run("backtest", *flags, code=2)
    assert not list(tmp_path.glob("*backtest*"))


def test_a_backtest_runs_and_reports(tmp_path):
    lab, out = Lab(tmp_path, samples(200), head="initial = 5"), tmp_path / "replay"
    flags = "--out", out, "--method", "auto", "--seeds", 5, "--budget", 13
    printed = lab.run("backtest", *flags)
    assert "Keep auto: it did best here" in printed
    assert "experiments saved" in printed
    assert "random" in (out / "report.html").read_text()
    lab.add(*samples(1, seed=1))
    assert "other data" in lab.run("backtest", *flags, code=2)
