"""The figures of an answer, for a campaign's status page and a job's report."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from distopt.arrays import Bools
from distopt.report.analysis import Analysis, Influences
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
from distopt.report.effect_figures import draw_effects, draw_ternaries
from distopt.report.marks import (
    MOST_NAMED,
    MOST_VECTORS,
    SUSPECT,
    Coordinates,
    dots,
    draw_limits,
    frame,
    limits_caption,
    marks_caption,
    name_point,
    results,
    scatter,
)
from distopt.report.trust import FOLDS, LEVEL
from distopt.space import Mixture
from distopt.words import show

MOST_BARS = 12
MOST_PAIRS = 45
"""Those of ten goals."""
_FEW_LEADERS = 30
"""A longer front gets small points, which do not hide each other."""
MOST_INTERVALS = 300
"""Past this many results, intervals would hide the points."""


@dataclass(frozen=True)
class Figures:
    """`importance`, `ternary` and `trust` cover every goal, and `effects` has an entry for each."""

    results: list[Picture]
    importance: Picture | None
    effects: list[Picture | None]
    ternary: Picture | None
    trust: Picture | None

    def __iter__(self) -> Iterator[Picture]:
        return filter(
            None, [*self.results, self.importance, *self.effects, self.ternary, self.trust]
        )


def draw_answer(analysis: Analysis, *, in_order: bool = True) -> Figures:
    """Draw what the results can fill. `in_order` says that their numbers form one sequence."""
    answer, influences = analysis.answer, analysis.influences
    goals, results = answer.experiments.goals, []
    with journal_style():
        if answer.best and len(goals) > 1:
            results.append(_trade_offs(answer))
        if in_order and shows_progress(answer):
            results.append(_progress(answer))
        return Figures(
            results,
            _importance(analysis),
            [draw_effects(analysis, j) for j in range(len(influences))],
            draw_ternaries(analysis),
            _trust([each for each in influences if len(each.trust.measured)]),
        )


def shows_progress(answer: Answer) -> bool:
    """Tell whether one number stands for each design, so that results can be drawn in order."""
    goals = answer.experiments.goals
    return bool(answer.best and goals.objectives) and not goals.pareto


def _samples(
    canvas: Canvas, panel: Axes, answer: Answer, across: Coordinates, up: Coordinates
) -> None:
    """Draw a point for each distinct design, and name the best and the suspects."""
    experiments = answer.experiments
    standings, x, y = experiments.standings, across.values, up.values
    known, met = np.isfinite(x) & np.isfinite(y), standings.meets_limits
    leaders = np.zeros(len(x), bool)
    leaders[standings.front if answer.front else standings.ranking[:1]] = True
    suspect = np.array([answer.is_suspect(k) for k in range(len(x))])
    trusted = known & ~suspect
    if spans_decades(y[trusted].tolist()):
        logarithmic(panel)
    if across.is_result and spans_decades(x[trusted].tolist()):
        logarithmic(panel, "x")
    across, up = across.drawn_in(trusted), up.drawn_in(trusted)
    limited = any(goal.is_limited for goal in experiments.goals)
    leading = "Pareto front" if answer.front else "Best" if met[leaders].all() else "Closest"
    size = 3 if len(x) <= MOST_VECTORS else 1.8
    layers: list[tuple[str, Bools, dict[str, Any]]] = [
        ("Outside the limits", ~met, dots(GREY, size)),
        ("Within the limits" if limited else "Designs", met, dots(BLUE, size)),
        (leading, leaders, dots(ORANGE, 5 if leaders.sum() < _FEW_LEADERS else 3)),
    ]
    for label, rows, look in layers:
        results(canvas, panel, label, across[rows & known], up[rows & known], look)
    marked = suspect & known
    scatter(canvas, panel, "Suspect", across.values[marked], up.values[marked], SUSPECT)
    best = [] if answer.front else standings.ranking[trusted[standings.ranking]][:1]
    for k in (*np.flatnonzero(marked)[:MOST_NAMED], *best):
        text = abridged(experiments.tag(standings.rows[k][0]), 10)
        if up.values[k] != y[k] or across.values[k] != x[k]:
            text += f": {show(float((y if up.values[k] != y[k] else x)[k]), 4)}"
        name_point(panel, text, across.values[k], up.values[k])


def _of_goal(answer: Answer, j: int) -> Coordinates:
    experiments = answer.experiments
    standings = experiments.standings
    return Coordinates(standings.y[:, j], experiments.mean_sd[:, j], standings.censored[:, j])


def _samples_caption(answer: Answer) -> str:
    edge = " A suspect far from the rest is drawn at the edge, with its value."
    caption = "A point for each design, with its replicates averaged."
    return caption + marks_caption(answer.experiments) + (edge if answer.suspects else "")


def _trade_offs(answer: Answer) -> Picture:
    """Draw every pair of goals, those with an objective first."""
    goals = answer.experiments.goals
    every = list(combinations(dict.fromkeys([*goals.objectives, *range(len(goals))]), 2))
    pairs = every[:MOST_PAIRS]
    canvas = Canvas([""] * len(pairs), height=2.6)
    for panel, (up, across) in zip(canvas.panels, pairs, strict=True):
        _samples(canvas, panel, answer, _of_goal(answer, across), _of_goal(answer, up))
        draw_limits(panel, goals[up])
        draw_limits(panel, goals[across], "x")
        panel.set(xlabel=short(goals[across].name), ylabel=short(goals[up].name))
    caption = _samples_caption(answer) + limits_caption(*goals)
    if len(every) > len(pairs):
        caption += f" These are the first {len(pairs)} of {len(every)} pairs."
    return canvas.finish("trade-offs", "The goals against each other", caption)


def _progress(answer: Answer) -> Picture:
    experiments = answer.experiments
    goals, standings = experiments.goals, experiments.standings
    by_cost = experiments.spent is not None
    along = experiments.numbers if experiments.spent is None else experiments.spent
    numbers = along[[rows[0] for rows in standings.rows]]
    values = standings.values
    canvas = Canvas([""], height=2.5)
    (panel,) = canvas.panels
    single = len(goals.objectives) == 1
    up = _of_goal(answer, goals.objectives[0]) if single else Coordinates.exact(values, True)
    _samples(canvas, panel, answer, Coordinates.exact(numbers.astype(float)), up)
    # A design led for a time if it came before all that rank above it.
    sound = standings.meets_limits & ~standings.flattered
    counts = [sound[k] and not answer.is_suspect(k) for k in standings.ranking]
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
    if single:
        goal = goals[goals.objectives[0]]
        name, caption = goal.name, caption + limits_caption(goal)
        draw_limits(panel, goal)
    panel.set(
        xlabel="Cost so far" if by_cost else experiments.noun.capitalize(), ylabel=short(name)
    )
    panel.locator_params(axis="x", integer=not by_cost)
    return canvas.finish("curves", "Results in order", caption)


def _importance(analysis: Analysis) -> Picture | None:
    influences = [each for each in analysis.influences if each.importance]
    if not influences:
        return None
    bars = min(MOST_BARS, len(influences[0].importance))
    titles = [each.goal.name for each in influences]
    canvas = Canvas(titles, min(2, len(titles)), height=0.8 + 0.17 * bars)
    for panel, each in zip(canvas.panels, influences, strict=True):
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


def _trust(influences: list[Influences]) -> Picture | None:
    if not influences:
        return None
    canvas = Canvas([each.goal.name for each in influences], height=2.7)
    for panel, each in zip(canvas.panels, influences, strict=True):
        trust = each.trust
        if len(trust.measured) <= MOST_INTERVALS:
            panel.vlines(trust.measured, trust.low, trust.high, GREY, linewidth=0.4, alpha=0.6)
        for label, rows, colour in (
            (f"Inside its {LEVEL:.0%} interval", trust.covered, BLUE),
            ("Outside", ~trust.covered, ORANGE),
        ):
            points = trust.measured[rows], trust.predicted[rows]
            scatter(canvas, panel, label, *points, dots(colour, 2.6))
        ends = [trust.measured.min(), trust.measured.max()]
        panel.plot(ends, ends, color="black", linewidth=0.6)
        if spans_decades(ends):
            logarithmic(panel, "x")
        frame(panel, np.append(ends, trust.predicted), np.array([trust.low, trust.high]))
        panel.set(xlabel="Measured", ylabel="Predicted")
    caption = (
        f"Each result is predicted by a model refitted without it ({FOLDS}-fold, replicates "
        "together). Suspect and censored results are not shown."
    )
    return canvas.finish("trust", "Predicted against measured", caption)
