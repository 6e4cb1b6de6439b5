"""The figures of the status page."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.ticker import PercentFormatter

from distopt.campaign.status import Status
from distopt.campaign.trust import FOLDS, Trust
from distopt.report.canvas import Canvas, Picture, journal_style, short

BLUE, ORANGE, GREY = "#0072B2", "#D55E00", "#A0A0A0"
MOST_BARS = 12
MOST_INTERVALS = 300
"""Past this many rows, intervals would hide the points."""


def draw(status: Status) -> dict[str, list[Picture]]:
    """Return the figures of the results, and those of the model."""
    with journal_style():
        return {
            "results": list(_results(status)),
            "model": [_trust(trust) for trust in status.trust],
        }


def _results(status: Status) -> Iterator[Picture]:
    goals = status.campaign.goals
    if not status.best:
        return
    order = goals.objectives + [j for j in range(len(goals)) if j not in goals.objectives]
    if len(goals) > 1:
        yield _trade_offs(status, order[0], order[1:])
    if not goals.pareto and goals.objectives:
        yield _progress(status)


def _dots(colour: str, size: float = 3) -> dict[str, Any]:
    return {"linestyle": "", "marker": "o", "markersize": size, "mew": 0, "color": colour}


def _trade_offs(status: Status, first: int, others: list[int]) -> Picture:
    goals = status.campaign.goals
    canvas = Canvas([""] * len(others), height=2.6)
    label, marked = ("Pareto front", status.front) if status.front else ("Best", status.best[:1])
    layers = [
        ("Outside the limits", [s for s in status.samples if not s.meets_limits], _dots(GREY)),
        ("Samples", [s for s in status.samples if s.meets_limits], _dots(BLUE)),
        (label, marked, _dots(ORANGE, 5)),
    ]
    for panel, other in zip(canvas.panels, others, strict=True):
        for name, samples, look in layers:
            if samples:
                y = np.array([sample.outcomes for sample in samples])
                panel.plot(y[:, other], y[:, first], **look)
                canvas.key(name, look)
        for line, goal in ((panel.axvline, goals[other]), (panel.axhline, goals[first])):
            for limit in filter(np.isfinite, goal.limits):
                line(limit, color="black", linestyle=":", linewidth=0.8)
        panel.set(xlabel=short(goals[other].name), ylabel=short(goals[first].name))
    caption = "A point for each design, with its replicates averaged."
    if any(goal.is_limited for goal in goals):
        caption += " Dotted lines are limits."
    return canvas.finish("trade-offs", "The goals against each other", caption)


def _progress(status: Status) -> Picture:
    goals = status.campaign.goals
    y = np.array([sample.outcomes for sample in status.samples])
    rows = np.array([sample.rows[0] for sample in status.samples])
    values, met = goals.values(y), goals.shortfall(y) == 0
    loss = np.where(met, goals.losses(y) @ goals.factors(y), np.nan)
    leaders = np.flatnonzero(loss == np.fmin.accumulate(loss))
    canvas = Canvas([""])
    panel = canvas.panels[0]
    panel.plot(rows[~met], values[~met], **_dots(GREY))
    panel.plot(rows[met], values[met], **_dots(BLUE))
    if len(leaders):
        steps = [*rows[leaders], rows[-1]], values[[*leaders, leaders[-1]]]
        panel.step(*steps, where="post", color=ORANGE)
    name = goals[goals.objectives[0]].name if len(goals.objectives) == 1 else "Figure of merit"
    panel.set(xlabel="Row of the table", ylabel=short(name))
    caption = "The line is the best so far, with replicates averaged."
    if not met.all():
        caption += " Grey designs do not meet the limits."
    return canvas.finish("progress", "Results in the order of the table", caption)


def _trust(trust: Trust) -> Picture:
    canvas = Canvas(["Predicted without that row", "What matters"], height=2.7)
    parity, bars = canvas.panels
    if len(trust.rows) <= MOST_INTERVALS:
        parity.vlines(trust.measured, trust.low, trust.high, color=GREY, linewidth=0.4, alpha=0.6)
    for label, rows, colour in (
        ("Inside its 90% interval", trust.covered, BLUE),
        ("Outside", ~trust.covered, ORANGE),
    ):
        parity.plot(trust.measured[rows], trust.predicted[rows], **_dots(colour, 2.6))
        canvas.key(label, _dots(colour, 4))
    centre = float(trust.measured.mean())
    parity.axline((centre, centre), slope=1, color="black", linewidth=0.6)
    parity.set(xlabel=f"Measured {short(trust.goal)}", ylabel="Predicted")
    names = list(trust.importance)[:MOST_BARS]
    bars.barh(range(len(names)), [trust.importance[name] for name in names], color=BLUE)
    bars.set_yticks(range(len(names)), [short(name, 24) for name in names])
    bars.invert_yaxis()
    bars.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    bars.set_xlabel("Share of the change in predictions")
    caption = (
        f"(a) Each row is predicted by a model refitted without it ({FOLDS}-fold, replicates "
        "together). (b) How much predictions move when a variable is shuffled. This describes "
        "the model; it does not show a cause."
    )
    return canvas.finish("trust", trust.goal, caption)
