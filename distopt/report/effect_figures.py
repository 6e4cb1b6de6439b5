"""The figures of the variables' effects: a line or a row of levels each, and ternary maps."""

from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.tri import Triangulation

from distopt.arrays import Floats, Ints
from distopt.report.analysis import MOST_EFFECTS, Analysis
from distopt.report.canvas import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    Canvas,
    Picture,
    abridged,
    logarithmic,
    short,
    spans_decades,
)
from distopt.report.effects import Effect, Ternary, is_scale
from distopt.report.marks import (
    MOST_VECTORS,
    Coordinates,
    dots,
    draw_limits,
    frame,
    limits_caption,
    marks_caption,
    results,
    scatter,
)
from distopt.report.subset import Subset
from distopt.report.text import thinned
from distopt.report.trust import LEVEL
from distopt.space import Choice, Mixture, Range
from distopt.words import show

MOST_LEVELS = 14
MOST_MAPS = 6
_JITTER = 0.25
"""How far a level's results are spread to each side, as a share of the distance between levels."""
_UPRIGHT = 24
"""The most characters that fit side by side under a panel."""
_SLANT, _INCHES_A_LETTER = 50, 0.04
_CORNERS = np.array([[0.5, 0.75**0.5], [0, 0], [1, 0]])
"""Of a ternary map: the component that matters most is on top."""

Placer = Callable[[Floats], Floats]
"""Puts a column of `x` on a panel's horizontal axis; NaN for a level that is not shown."""


def draw_effects(analysis: Analysis, j: int) -> Picture | None:
    """Draw the effects on the `j`th goal."""
    subset, goal = analysis.subset, analysis.subset.goals[j]
    shown, history = analysis.influences[j].effects[:MOST_EFFECTS], subset.history
    if not shown:
        return None
    y = Coordinates(history.y[:, j], history.sd[:, j], history.censored[:, j])
    trusted = np.isfinite(y.values) & ~subset.is_suspect[:, j]
    look = dots(GREY, 2.4 if trusted.sum() <= MOST_VECTORS else 1.6) | {"zorder": 0.5}
    canvas = Canvas([""] * len(shown), 4 if len(shown) > 9 else None, height=1.9, shared=True)
    for panel, effect in zip(canvas.panels, shown, strict=True):
        sweep = effect.sweep
        column = subset.space.coding.index[sweep.name]
        measured, at = history.x[:, column], subset.standings.rows[sweep.through][:1]
        if not is_scale(sweep.variable):
            place = _levels(canvas, panel, effect, sweep.x[:, column], measured[at[0]])
            jitter = np.random.default_rng(0).uniform(-_JITTER, _JITTER, len(measured))
            x = place(measured) + jitter
        else:
            x = (place := _line(canvas, panel, effect, measured))(measured)
        rows = trusted & subset.active[:, column] & np.isfinite(x)
        results(canvas, panel, "Results", Coordinates.exact(x[rows]), y[rows], look)
        mean = subset.standings.y[[sweep.through], j]
        scatter(canvas, panel, "Best design", place(measured[at]), mean, dots(ORANGE, 5))
        draw_limits(panel, goal)
        panel.set_xlabel(short(analysis.title(effect), 26))
    canvas.figure.supylabel(short(goal.name), fontsize="medium")
    bands = np.concatenate([[each.low, each.high] for each in shown], axis=1)
    frame(canvas.panels[0], y.values[trusted], bands)
    title, caption = f"Each variable's effect on {goal.name}", _caption(analysis, shown)
    return canvas.finish(f"effects{j + 1 if j else ''}", title, caption + limits_caption(goal))


def _caption(analysis: Analysis, shown: list[Effect]) -> str:
    subset, sweeps = analysis.subset, [each.sweep for each in shown]
    caption = (
        f"The prediction and the band that should hold {LEVEL:.0%} of new results, as one variable "
        f"changes and the others stay as in {subset.label(subset.leaders[0])}, the best design "
        "that is not suspect. Grey results differ in other variables too. Dashes and hollow "
        "diamonds lie beyond the measured values."
    )
    if any(each.through != subset.leaders[0] for each in sweeps):
        caption += " A variable that it lacks is changed in the best design that has it."
    if any(isinstance(each.variable, Mixture) for each in sweeps):
        caption += (
            " In a mixture, the other components make room in proportion, up to their bounds."
        )
    if (variables := len(subset.space.names)) > MOST_EFFECTS:
        caption += f" These are the variables that matter most, of {variables}."
    if any(not is_scale(each.variable) and len(each.values) > MOST_LEVELS for each in sweeps):
        caption += " A long choice shows its best levels, and some of the others."
    return caption + marks_caption(subset.experiments)


def _line(canvas: Canvas, panel: Axes, effect: Effect, measured: Floats) -> Placer:
    sweep = effect.sweep
    x = np.array(sweep.values, float)
    panel.fill_between(x, effect.low, effect.high, color=BLUE, alpha=0.18, linewidth=0)
    panel.plot(x, effect.middle, color=BLUE, linestyle="--", linewidth=0.8)
    panel.plot(x, np.where(sweep.tried, effect.middle, np.nan), color=BLUE)
    canvas.key("Prediction", {"color": BLUE})
    edges = np.concatenate([x[:1], (x[1:] + x[:-1]) / 2, x[-1:]])
    for start, stop in np.flatnonzero(np.diff(~sweep.allowed, prepend=0, append=0)).reshape(-1, 2):
        _rule_out(canvas, panel, edges[start], edges[stop])
    variable, positive = sweep.variable, x[x > 0]
    if isinstance(variable, Choice):
        _ring_best(canvas, panel, x, effect, np.arange(len(x)))
    doses = isinstance(variable, Choice) and x[0] >= 0 and spans_decades(positive.tolist())
    if not (doses or (isinstance(variable, Range) and variable.log)):
        panel.locator_params(axis="x", nbins=4)
    elif min(measured.min(), x[0]) > 0:
        logarithmic(panel, "x")
    else:
        logarithmic(panel, "x", "symlog", linthresh=10 ** np.floor(np.log10(positive[0])))
    return lambda values: values


def _ring_best(canvas: Canvas, panel: Axes, x: Floats | Ints, effect: Effect, shown: Ints) -> None:
    ring, best = dots(GREEN, 9) | {"mfc": "none", "mew": 1}, shown == effect.best
    scatter(canvas, panel, "Best level", x[best], effect.middle[shown][best], ring)


def _rule_out(canvas: Canvas, panel: Axes, left: float, right: float) -> None:
    panel.axvspan(left, right, color=ORANGE, alpha=0.12, linewidth=0, zorder=0)
    canvas.key("Not allowed", {"color": ORANGE, "alpha": 0.12, "linewidth": 7})


def _levels(canvas: Canvas, panel: Axes, effect: Effect, codes: Floats, at: float) -> Placer:
    """Draw a choice, whose levels are `codes` in `x`. Named levels stand in order of merit."""
    sweep = effect.sweep
    shown = np.concatenate([effect.order, np.flatnonzero(~sweep.allowed)])
    if len(shown) > MOST_LEVELS:
        half = MOST_LEVELS // 2
        kept = np.append(np.arange(half), half + thinned(len(shown) - half, half - 1))
        shown = shown[np.isin(np.arange(len(shown)), kept) | (codes[shown] == at)]
    if isinstance(sweep.variable, Choice) and sweep.variable.ordered:
        shown = np.sort(shown)
    x, middle = np.arange(len(shown)), effect.middle[shown]
    panel.bar(x, (effect.high - effect.low)[shown], 0.7, effect.low[shown], color=BLUE, alpha=0.18)
    for rows, face in ((sweep.tried[shown], BLUE), (~sweep.tried[shown], "white")):
        panel.plot(x[rows], middle[rows], "D", color=BLUE, mfc=face, mew=0.7)
    canvas.key("Prediction", {"color": BLUE})
    for place in x[~sweep.allowed[shown]]:
        _rule_out(canvas, panel, place - 0.5, place + 0.5)
    _ring_best(canvas, panel, x, effect, shown)
    labels = [abridged(show(sweep.values[level]), 9) for level in shown]
    panel.set_xticks(x, labels)
    if len(labels) * (1 + (longest := max(map(len, labels)))) > _UPRIGHT:
        for label in panel.get_xticklabels():
            label.set(rotation=_SLANT, ha="right", rotation_mode="anchor")
        canvas.deepen(panel, _INCHES_A_LETTER * longest)
    places = dict(zip(codes[shown].tolist(), x.tolist(), strict=True))
    return lambda values: np.array([places.get(each, np.nan) for each in values.tolist()])


def draw_ternaries(analysis: Analysis) -> Picture | None:
    """Draw a map for each goal, where a mixture has three components that vary."""
    if not (maps := analysis.ternaries[:MOST_MAPS]):
        return None
    canvas = Canvas([each.goal.name for each in maps], min(len(maps), 2), height=3.0)
    for panel, each in zip(canvas.panels, maps, strict=True):
        _ternary(canvas, panel, analysis.subset, each)
    labels = ", ".join(dict.fromkeys(analysis.subset.label(each.through) for each in maps))
    caption = (
        "The prediction as the three components that matter most share out what they add up to in "
        f"{labels}, the best design that has any, and all else stays. Each corner gives its "
        "component's amount there. Pale parts are not allowed. Results are placed by their "
        "proportions of the three, and may differ in other variables."
    )
    return canvas.finish("ternary", "The three components that matter most", caption)


def _ternary(canvas: Canvas, panel: Axes, subset: Subset, ternary: Ternary) -> None:
    lows, goal = ternary.corners.min(0), ternary.goal

    def project(amounts: Floats) -> Floats:
        free = np.maximum(amounts - lows, 0)
        return np.asarray((free / free.sum(1, keepdims=True) @ _CORNERS).T)

    j, history = subset.goals.index(goal), subset.history
    amounts = history.x[:, [subset.space.coding.index[name] for name in ternary.names]]
    rows = np.isfinite(history.y[:, j]) & ~subset.is_suspect[:, j] & (amounts > lows).any(1)
    mesh = Triangulation(*project(ternary.amounts))
    # The colours go to what can be made, since predictions far outside it may run wild.
    reachable = ternary.middle[ternary.allowed] if ternary.allowed.sum() > 1 else ternary.middle
    scale = Normalize(reachable.min(), reachable.max())
    colours = "viridis_r" if goal.direction == "minimize" else "viridis"
    surface = panel.tripcolor(
        mesh, ternary.middle, shading="gouraud", cmap=colours, norm=scale, rasterized=True
    )
    if not ternary.allowed.all():
        panel.tricontourf(mesh, 1.0 * ternary.allowed, [-1, 0.5], colors="white", alpha=0.8)
    panel.plot(*_CORNERS[[0, 1, 2, 0]].T, color="black", linewidth=0.6)
    look = dots("black", 2.4) | {"mfc": "white", "mew": 0.4}
    x, y = project(amounts[rows])
    scatter(canvas, panel, "Results", x, y, look)
    x, y = project(amounts[subset.standings.rows[ternary.through][:1]])
    scatter(canvas, panel, "Best design", x, y, dots(ORANGE, 6) | {"mec": "white", "mew": 0.6})
    corners = zip(ternary.names, ternary.corners.diagonal().tolist(), _CORNERS, strict=True)
    for (name, amount, corner), rise, side in zip(
        corners, (5, -11, -11), ("center", "left", "right"), strict=True
    ):
        text = f"{abridged(name, 8)} = {show(amount, 3)}"
        panel.annotate(text, corner, (0, rise), textcoords="offset points", ha=side)
    panel.set(aspect="equal", xlim=(-0.03, 1.03), ylim=(-0.08, 0.95))
    panel.set_axis_off()
    canvas.figure.colorbar(surface, ax=panel, shrink=0.7, label="Predicted")
