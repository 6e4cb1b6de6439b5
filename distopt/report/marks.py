"""How figures show results: as points, error bars and bounds, beside the goals' limits."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from distopt.arrays import Bools, Floats, Ints
from distopt.goals import Goal
from distopt.report.answer import Experiments
from distopt.report.canvas import Canvas, logarithmic, spans_decades

MOST_VECTORS = 300
"""More points than this are stored as an image, which keeps the page small and quick."""
MOST_NAMED = 6
"""The most suspects that a panel names."""
SUSPECT: dict[str, Any] = {"linestyle": "", "marker": "x", "markersize": 6, "color": "black"}

_POINTERS = {(0, -1): "v", (0, 1): "^", (-1, 0): "<", (1, 0): ">"}
"""The marker that points from a bound to the true value, by its sides across and up."""


@dataclass(frozen=True)
class Coordinates:
    """Some points' places on one axis, with their errors (or NaN) and their censoring."""

    values: Floats
    sd: Floats
    censored: Ints
    is_result: bool = True

    @classmethod
    def exact(cls, values: Floats, is_result: bool = False) -> "Coordinates":
        return cls(values, np.full(len(values), np.nan), np.zeros(len(values), np.int64), is_result)

    def __getitem__(self, rows: Bools | Ints) -> "Coordinates":
        return Coordinates(self.values[rows], self.sd[rows], self.censored[rows], self.is_result)

    def drawn_in(self, trusted: Bools) -> "Coordinates":
        """Move the results that would dwarf the trusted ones to just beyond those."""
        values = self.values
        if not (self.is_result and trusted.any() and (span := np.ptp(values[trusted]))):
            return self
        low, high = values[trusted].min(), values[trusted].max()
        far = (values < low - span) | (values > high + span)
        near = np.clip(values, low - span / 5, high + span / 5)
        return replace(self, values=np.where(far, near, values), sd=np.where(far, np.nan, self.sd))


def dots(colour: str, size: float = 3) -> dict[str, Any]:
    return {"linestyle": "", "marker": "o", "markersize": size, "mew": 0, "color": colour}


def scatter(canvas: Canvas, panel: Axes, label: str, x: Any, y: Any, look: dict[str, Any]) -> None:
    if len(x):
        panel.plot(x, y, rasterized=len(x) > MOST_VECTORS, **look)
        canvas.key(label, look | {"alpha": 1, "markersize": max(look["markersize"], 3)})


def results(
    canvas: Canvas, panel: Axes, label: str, x: Coordinates, y: Coordinates, look: dict[str, Any]
) -> None:
    """Draw results as points with bars for their known errors, and bounds as hollow triangles."""
    exact = (x.censored == 0) & (y.censored == 0)
    scatter(canvas, panel, label, x.values[exact], y.values[exact], look)
    bars = {"color": look["color"], "linewidth": 0.5, "zorder": look.get("zorder", 2)}
    for draw, along, other in ((panel.hlines, x, y), (panel.vlines, y, x)):
        if (rows := exact & (along.sd > 0)).any():
            middle, sd = along.values[rows], along.sd[rows]
            as_image = bool(rows.sum() > MOST_VECTORS)
            draw(other.values[rows], middle - sd, middle + sd, rasterized=as_image, **bars)
    hollow = look | {"mfc": "none", "mew": 0.6, "markersize": look["markersize"] + 1}
    for (across, up), marker in _POINTERS.items():
        rows = y.censored == up if up else (x.censored == across) & (y.censored == 0)
        side = "below" if across + up < 0 else "above"
        points = x.values[rows], y.values[rows]
        scatter(canvas, panel, f"Known only to lie {side}", *points, hollow | {"marker": marker})


def marks_caption(experiments: Experiments) -> str:
    bars = (
        " Bars are known errors, of one standard deviation." if (experiments.sd > 0).any() else ""
    )
    bounds = " A triangle points from a bound to the true value."
    return bars + (bounds if experiments.censored.any() else "")


def name_point(panel: Axes, text: str, x: float, y: float) -> None:
    """Write beside a point, on the side that has more room."""
    left, right = panel.get_xlim()
    leftwards = x > (np.sqrt(left * right) if panel.get_xscale() == "log" else (left + right) / 2)
    panel.annotate(
        text,
        (x, y),
        (-5 if leftwards else 5, 2),
        textcoords="offset points",
        ha="right" if leftwards else "left",
        fontsize=6.5,
        in_layout=False,
    )


def draw_limits(panel: Axes, goal: Goal, axis: str = "y") -> None:
    line = panel.axhline if axis == "y" else panel.axvline
    for limit in filter(np.isfinite, goal.limits):
        line(limit, color="black", linestyle=":", linewidth=0.8)
    if goal.target is not None:
        line(goal.target, color="black", linestyle="-.", linewidth=0.6)


def limits_caption(*goals: Goal) -> str:
    limits = " Dotted lines are limits." if any(goal.is_limited for goal in goals) else ""
    targets = any(goal.target is not None for goal in goals)
    return limits + (" Dashes and dots mark the target." if targets else "")


def frame(panel: Axes, y: Floats, bands: Floats) -> None:
    """Fit the vertical axis to the results, and to as much of the bands as leaves them legible."""
    least, most = float(y.min()), float(y.max())
    if spans_decades([least, most]):
        logarithmic(panel)
        panel.set_ylim(least / 2, most * 2)
    elif span := most - least:
        low, high = np.clip([bands.min(), bands.max()], least - span / 2, most + span / 2)
        panel.set_ylim(min(low, least) - span / 20, max(high, most) + span / 20)
