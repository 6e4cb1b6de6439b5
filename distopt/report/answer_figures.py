"""The figures of an answer, for a campaign's status page and a job's report."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from distopt.arrays import Bools, Floats
from distopt.goals import Goal
from distopt.report.analysis import Analysis, Explanation
from distopt.report.answer import Answer
from distopt.report.canvas import (
    BLUE,
    GREY,
    ORANGE,
    Canvas,
    Picture,
    abridged,
    journal_style,
    logarithmic,
    short,
    spans_decades,
)
from distopt.report.effects import MOST_EFFECTS, Effect
from distopt.report.text import thinned
from distopt.report.trust import FOLDS, LEVEL
from distopt.space import Choice, Mixture, Range
from distopt.words import show

MOST_BARS = 12
MOST_LEVELS = 12
MOST_INTERVALS = 300
"""Past this many results, intervals would hide the points."""
MOST_VECTORS = 300
"""More points than this are stored as an image, which keeps the page small and quick."""

_SUSPECT: dict[str, Any] = {"linestyle": "", "marker": "x", "markersize": 6, "color": "black"}


@dataclass(frozen=True)
class Figures:
    """`importance` and `trust` cover every goal, and `effects` has an entry for each."""

    results: list[Picture]
    importance: Picture | None
    effects: list[Picture | None]
    trust: Picture | None

    def __iter__(self) -> Iterator[Picture]:
        return filter(None, [*self.results, self.importance, *self.effects, self.trust])


def draw_answer(analysis: Analysis, *, in_order: bool = True) -> Figures:
    """Draw what the results can fill. `in_order` says that their numbers form one sequence."""
    answer, explanations = analysis.answer, analysis.explanations
    goals, results = answer.experiments.goals, []
    with journal_style():
        if answer.best and len(goals) > 1:
            results.append(_trade_offs(answer))
        if in_order and shows_progress(answer):
            results.append(_progress(answer))
        return Figures(
            results,
            _importance(analysis),
            [_effects(analysis, j) for j in range(len(explanations))],
            _trust(explanations),
        )


def shows_progress(answer: Answer) -> bool:
    """Tell whether one number stands for each design, so that results can be drawn in order."""
    goals = answer.experiments.goals
    return bool(answer.best and goals.objectives) and not goals.pareto


def _dots(colour: str, size: float = 3) -> dict[str, Any]:
    return {"linestyle": "", "marker": "o", "markersize": size, "mew": 0, "color": colour}


def _scatter(canvas: Canvas, panel: Axes, label: str, x: Any, y: Any, look: dict[str, Any]) -> None:
    if len(x):
        panel.plot(x, y, rasterized=len(x) > MOST_VECTORS, **look)
        canvas.key(label, look | {"alpha": 1, "markersize": max(look["markersize"], 3)})


def _samples(
    canvas: Canvas, panel: Axes, answer: Answer, x: Floats, y: Floats, *, x_is_goal: bool = True
) -> None:
    """Draw a point for each distinct design, and mark the leaders and the suspects."""
    standings = answer.experiments.standings
    known, met = np.isfinite(x) & np.isfinite(y), standings.meets_limits
    leaders = np.zeros(len(x), bool)
    leaders[standings.front if answer.front else standings.ranking[:1]] = True
    suspect = np.array([answer.is_suspect(k) for k in range(len(x))])
    trusted = known & ~suspect
    if spans_decades(y[trusted].tolist()):
        logarithmic(panel)
    if x_is_goal and spans_decades(x[trusted].tolist()):
        logarithmic(panel, "x")
    across, up = _drawn_in(x, trusted) if x_is_goal else x, _drawn_in(y, trusted)
    for k in np.flatnonzero(known & ((across != x) | (up != y))):
        value = show(float((y if up[k] != y[k] else x)[k]), 4)
        panel.annotate(value, (across[k], up[k]), (5, -2), textcoords="offset points", fontsize=7)
    limited = any(goal.is_limited for goal in answer.experiments.goals)
    leading = "Pareto front" if answer.front else "Best" if met[leaders].all() else "Closest"
    size = 3 if len(x) <= MOST_VECTORS else 1.8
    layers: list[tuple[str, Bools, dict[str, Any]]] = [
        ("Outside the limits", ~met, _dots(GREY, size)),
        ("Within the limits" if limited else "Designs", met, _dots(BLUE, size)),
        (leading, leaders, _dots(ORANGE, 5 if leaders.sum() < 30 else 3)),
        ("Suspect", suspect, _SUSPECT),
    ]
    for label, rows, look in layers:
        _scatter(canvas, panel, label, across[rows & known], up[rows & known], look)


def _drawn_in(values: Floats, trusted: Bools) -> Floats:
    """Move the values that would dwarf the trusted ones to just beyond those."""
    if not trusted.any() or not (span := np.ptp(values[trusted])):
        return values
    low, high = values[trusted].min(), values[trusted].max()
    far = (values < low - span) | (values > high + span)
    return np.where(far, np.clip(values, low - span / 5, high + span / 5), values)


def _samples_caption(answer: Answer) -> str:
    edge = " A suspect far from the rest is drawn at the edge, beside its value."
    return "A point for each design, with its replicates averaged." + edge * bool(answer.suspects)


def _limits(panel: Axes, goal: Goal, axis: str = "y") -> None:
    line = panel.axhline if axis == "y" else panel.axvline
    for limit in filter(np.isfinite, goal.limits):
        line(limit, color="black", linestyle=":", linewidth=0.8)
    if goal.target is not None:
        line(goal.target, color="black", linestyle="-.", linewidth=0.6)


def _lines_caption(*goals: Goal) -> str:
    limits = " Dotted lines are limits." if any(goal.is_limited for goal in goals) else ""
    targets = any(goal.target is not None for goal in goals)
    return limits + (" Dashes and dots mark the target." if targets else "")


def _trade_offs(answer: Answer) -> Picture:
    """Draw every pair of objectives, and the first objective against each other goal."""
    goals, y = answer.experiments.goals, answer.experiments.standings.y
    first, *others = dict.fromkeys([*goals.objectives, *range(len(goals))])
    pairs = [(first, other) for other in others]
    if goals.pareto:
        pairs += [(a, b) for a in goals.objectives[1:] for b in goals.objectives if a < b]
    canvas = Canvas([""] * len(pairs), height=2.6)
    for panel, (up, across) in zip(canvas.panels, pairs, strict=True):
        _samples(canvas, panel, answer, y[:, across], y[:, up])
        _limits(panel, goals[up])
        _limits(panel, goals[across], "x")
        panel.set(xlabel=short(goals[across].name), ylabel=short(goals[up].name))
    caption = _samples_caption(answer) + _lines_caption(*goals)
    return canvas.finish("trade-offs", "The goals against each other", caption)


def _progress(answer: Answer) -> Picture:
    experiments = answer.experiments
    goals, standings = experiments.goals, experiments.standings
    numbers = experiments.numbers[[rows[0] for rows in standings.rows]]
    values = standings.values
    canvas = Canvas([""], height=2.5)
    (panel,) = canvas.panels
    _samples(canvas, panel, answer, numbers.astype(float), values, x_is_goal=False)
    # A design led for a time if it came before all that rank above it.
    counts = [standings.meets_limits[k] and not answer.is_suspect(k) for k in standings.ranking]
    ranked = standings.ranking[counts]
    earliest, first = np.unique(np.minimum.accumulate(numbers[ranked]), return_index=True)
    if len(ranked):
        steps = [*earliest, numbers.max()], values[ranked[[*first, 0]]]
        panel.step(*steps, where="post", color=ORANGE)
    caption = f"{_samples_caption(answer)} The line is the best so far"
    caption += " that is not suspect." if answer.suspects else "."
    if not numbers.all():
        caption += " Earlier results stand at 0."
    name = "Figure of merit"
    if len(goals.objectives) == 1:
        goal = goals[goals.objectives[0]]
        name, caption = goal.name, caption + _lines_caption(goal)
        _limits(panel, goal)
    panel.set(xlabel=experiments.noun.capitalize(), ylabel=short(name))
    panel.locator_params(axis="x", integer=True)
    return canvas.finish("curves", "Results in order", caption)


def _importance(analysis: Analysis) -> Picture | None:
    explanations = [each for each in analysis.explanations if each.importance]
    if not explanations:
        return None
    bars = min(MOST_BARS, len(explanations[0].importance))
    titles = [each.trust.goal for each in explanations]
    canvas = Canvas(titles, min(2, len(titles)), height=0.8 + 0.17 * bars)
    for panel, each in zip(canvas.panels, explanations, strict=True):
        names = list(each.importance)[:bars]
        panel.barh(range(bars), [each.importance[name] for name in names], color=BLUE)
        panel.set_yticks(range(bars), [abridged(name, 14) for name in names])
        panel.invert_yaxis()
        panel.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        panel.set_xlabel("Share of the change in predictions")
    caption = (
        "How much predictions move when a variable is shuffled among the measured designs. This "
        "describes the model; it does not show a cause."
    )
    if any(isinstance(each, Mixture) for each in analysis.subset.space.variables):
        caption += " A mixture's component also counts for the others that it displaces."
    return canvas.finish("importance", "What matters", caption)


def _effects(analysis: Analysis, j: int) -> Picture | None:
    subset, anchor, goal = analysis.subset, analysis.anchor, analysis.subset.goals[j]
    shown, variables = analysis.explanations[j].effects, len(subset.space.names)
    if anchor is None or not shown:
        return None
    rows = np.isfinite(subset.y[:, j]) & ~subset.is_suspect[:, j]
    designs, y = subset.select(rows), subset.y[rows, j]
    canvas = Canvas([""] * len(shown), 4 if len(shown) > 9 else None, height=1.9, shared=True)
    for panel, effect in zip(canvas.panels, shown, strict=True):
        measured = [design[effect.name] for design in designs]
        draw = _levels if isinstance(effect.variable, Choice) else _line
        x, at = draw(canvas, panel, effect, measured, anchor.design[effect.name])
        look = _dots(GREY, 2.4 if len(x) <= MOST_VECTORS else 1.6) | {"zorder": 0.5}
        _scatter(canvas, panel, "Results", x[np.isfinite(x)], y[np.isfinite(x)], look)
        _scatter(canvas, panel, anchor.label, [at], [anchor.outcomes[j]], _dots(ORANGE, 5))
        _limits(panel, goal)
        panel.set_xlabel(short(effect.name, 26))
    canvas.figure.supylabel(short(goal.name), fontsize="medium")
    _frame(canvas.panels[0], y, np.concatenate([[each.low, each.high] for each in shown], axis=1))
    caption = (
        f"The prediction and the band that should hold {LEVEL:.0%} of new results, as one variable "
        "changes and the others stay at the marked design, the best that is not suspect. Grey "
        "results differ in other variables too. Dashes and hollow points lie beyond the measured "
        "values, and constraints are ignored."
    )
    if any(isinstance(each.variable, Mixture) for each in shown):
        caption += " In a mixture, the other components make room in proportion."
    if variables > MOST_EFFECTS:
        caption += f" These are the variables that matter most, of {variables}."
    if any(isinstance(e.variable, Choice) and len(e.values) > MOST_LEVELS for e in shown):
        caption += " A long choice shows some of its levels, from highest to lowest."
    title = f"Each variable's effect on {goal.name}"
    return canvas.finish(f"effects{j + 1 if j else ''}", title, caption + _lines_caption(goal))


def _frame(panel: Axes, y: Floats, bands: Floats) -> None:
    """Fit the shared axis to the results, and to as much of the bands as leaves them legible."""
    least, most = float(y.min()), float(y.max())
    if spans_decades([least, most]):
        logarithmic(panel)
        panel.set_ylim(least / 2, most * 2)
    elif span := most - least:
        low, high = np.clip([bands.min(), bands.max()], least - span / 2, most + span / 2)
        panel.set_ylim(min(low, least) - span / 20, max(high, most) + span / 20)


def _line(
    canvas: Canvas, panel: Axes, effect: Effect, measured: list[Any], at: Any
) -> tuple[Floats, float]:
    """Draw a number's effect, and return where the results and the anchor lie on its axis."""
    x = np.array(effect.values, float)
    panel.fill_between(x, effect.low, effect.high, color=BLUE, alpha=0.18, linewidth=0)
    panel.plot(x, effect.middle, color=BLUE, linestyle="--", linewidth=0.8)
    panel.plot(x[effect.tried], effect.middle[effect.tried], color=BLUE)
    canvas.key("Prediction", {"color": BLUE})
    if not (isinstance(effect.variable, Range) and effect.variable.log):
        panel.locator_params(axis="x", nbins=4)
    elif min(measured) > 0:
        logarithmic(panel, "x")
    else:
        logarithmic(panel, "x", "symlog", linthresh=10 ** np.floor(np.log10(x[0])))
    return np.array(measured, float), at


def _levels(
    canvas: Canvas, panel: Axes, effect: Effect, measured: list[Any], at: Any
) -> tuple[Floats, float]:
    """Draw a choice's effect, and return where the results and the anchor lie on its axis."""
    shown = np.arange(len(effect.values))
    if len(shown) > MOST_LEVELS:
        order = np.argsort(-effect.middle, kind="stable")
        kept = np.isin(shown, thinned(len(shown), MOST_LEVELS - 1))
        shown = order[kept | (order == effect.values.index(at))]
    places = {effect.values[level]: place for place, level in enumerate(shown)}
    x = np.arange(len(shown))
    panel.bar(x, (effect.high - effect.low)[shown], 0.7, effect.low[shown], color=BLUE, alpha=0.18)
    for rows, face in ((effect.tried[shown], BLUE), (~effect.tried[shown], "white")):
        panel.plot(x[rows], effect.middle[shown][rows], "D", color=BLUE, mfc=face, mew=0.7)
    canvas.key("Prediction", {"color": BLUE})
    labels = [abridged(show(level), 9) for level in places]
    slanted = len(labels) * (1 + max(map(len, labels))) > 24
    panel.set_xticks(x, labels)
    if slanted:
        for label in panel.get_xticklabels():
            label.set(rotation=50, ha="right", rotation_mode="anchor")
        canvas.deepen(panel, 0.04 * max(map(len, labels)))
    jitter = np.random.default_rng(0).uniform(-0.25, 0.25, len(measured))
    return np.array([places.get(level, np.nan) for level in measured]) + jitter, places[at]


def _trust(explanations: list[Explanation]) -> Picture | None:
    if not explanations:
        return None
    canvas = Canvas([each.trust.goal for each in explanations], height=2.7)
    for panel, each in zip(canvas.panels, explanations, strict=True):
        trust = each.trust
        if len(trust.measured) <= MOST_INTERVALS:
            panel.vlines(trust.measured, trust.low, trust.high, GREY, linewidth=0.4, alpha=0.6)
        for label, rows, colour in (
            (f"Inside its {LEVEL:.0%} interval", trust.covered, BLUE),
            ("Outside", ~trust.covered, ORANGE),
        ):
            points = trust.measured[rows], trust.predicted[rows]
            _scatter(canvas, panel, label, *points, _dots(colour, 2.6))
        ends = [trust.measured.min(), trust.measured.max()]
        panel.plot(ends, ends, color="black", linewidth=0.6)
        if spans_decades(ends):
            logarithmic(panel, "x")
        _frame(panel, np.append(ends, trust.predicted), np.array([trust.low, trust.high]))
        panel.set(xlabel="Measured", ylabel="Predicted")
    caption = (
        f"Each result is predicted by a model refitted without it ({FOLDS}-fold, replicates "
        "together). Suspect results are not shown."
    )
    return canvas.finish("trust", "Predicted against measured", caption)
