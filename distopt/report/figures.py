"""The figures of one problem. Each has a panel or a row for each size, and may be absent."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from distopt.arrays import Floats
from distopt.report.answer_figures import shows_progress
from distopt.report.canvas import (
    Canvas,
    Palette,
    Picture,
    journal_style,
    logarithmic,
    short,
    spans_decades,
)
from distopt.report.cases import Runs, cost_step
from distopt.report.statistics import mean_interval
from distopt.report.summary import Summary
from distopt.report.text import number, thinned

Sizes = Sequence[Summary]

MAX_POINTS = 500  # on a line or in a scatter, so that a figure's size does not grow with a budget


def draw_figures(sizes: Sizes, palette: Palette) -> Iterator[Picture]:
    """Yield every figure that the results can fill."""
    # The answer to the user's own problem has the curve of a lone trial, with all its results.
    curves = [s for s in sizes if s.compares or not _has_progress(s)]
    seeded = [summary for summary in sizes if summary.several_seeds]
    for draw, shown in (
        (_curves, curves),
        (_dimension, sizes),
        (_target, seeded),
        (_improvement, [s for s in sizes if s.compares or not s.case.problem.is_own]),
        (_spread, seeded),
        (_batch, sizes),
        (_cost, seeded),
    ):
        with journal_style():
            picture = draw(shown, palette)
        if picture:
            yield picture


def _has_progress(summary: Summary) -> bool:
    return summary.case.problem.is_own and shows_progress(summary.answer)


def _of_seeds(sizes: Sizes, several: str, one: str = "") -> str:
    """Choose a caption's words by whether there are seeds to average over."""
    return several if any(summary.several_seeds for summary in sizes) else one


def _means_caption(sizes: Sizes) -> str:
    means = _of_seeds(sizes, "The mean over seeds and its 95 % interval", "One seed")
    return f"{means}; {sizes[0].better} is better."


def _curves(sizes: Sizes, palette: Palette) -> Picture | None:
    sizes = [each for each in sizes if any(r.curves().size for r in each.case.methods.values())]
    if not sizes:
        return None
    canvas = Canvas([each.case.title for each in sizes], height=2.5)
    for panel, summary in zip(canvas.panels, sizes, strict=True):
        _best_so_far(canvas, panel, summary, summary.case.methods, palette)
    caption = "From the last of the initial designs on."
    if real := sizes[0].case.problem.real_fidelity:
        caption = f"Every evaluation adds to the cost, and only those at {real} can be best."
    caption += _of_seeds(
        sizes,
        " The mean over seeds and its 95 % interval. A method's line is from its finished trials "
        "or, while it has none, the furthest half.",
    )
    if any(runs.length > each.evaluation for each in sizes for runs in each.case.methods.values()):
        caption += " A dotted line marks the evaluation that the tables rank by."
    if not sizes[0].compares:
        caption = f"{caption} {sizes[0].case.measure.explanation}".strip()
    return canvas.finish("curves", f"{sizes[0].measure} so far", caption)


def _dimension(sizes: Sizes, palette: Palette) -> Picture | None:
    points: dict[str, dict[int, Floats]] = {}
    for summary in sizes:
        for label, runs in summary.case.methods.items():
            if values := runs.best_at(summary.evaluation):
                points.setdefault(label, {})[summary.case.problem.dim] = np.array(
                    [*values.values()]
                )
    if len(sizes) < 2 or not points:
        return None
    canvas = Canvas([sizes[0].case.problem.name], height=2.7)
    (panel,) = canvas.panels
    for label, by_dim in points.items():
        _means_with_bars(canvas, panel, label, by_dim, palette[label])
    counts = [summary.evaluation for summary in sizes]
    dims = [summary.case.problem.dim for summary in sizes]
    if len(set(counts)) == 1:
        panel.set_xticks(dims)
        panel.set(
            xlabel="Dimension",
            ylabel=short(f"{sizes[0].measure} after {sizes[0].case.after(counts[0])}"),
        )
    else:
        panel.set_xticks(dims, [f"{d}\n({c:,})" for d, c in zip(dims, counts, strict=True)])
        panel.set(xlabel="Dimension (evaluations)", ylabel=short(sizes[0].measure))
    return canvas.finish("dimension", "Final value against dimension", _means_caption(sizes))


def _target(sizes: Sizes, palette: Palette) -> Picture | None:
    targets = [(each, goal) for each in sizes if (goal := each.case.target(each.at)) is not None]
    if not targets:
        return None
    canvas = Canvas([each.case.title for each, _ in targets])
    for panel, (summary, target) in zip(canvas.panels, targets, strict=True):
        for label, runs in summary.case.methods.items():
            end = runs.end(summary.at)
            if len(needed := np.sort([*runs.evaluations_to(target, end).values()])):
                steps = np.unique([0, *needed[np.isfinite(needed)], end])
                share = 100 * np.searchsorted(needed, steps, side="right") / len(needed)
                steps = steps * cost_step(summary.case.problem)
                panel.step(steps, share, where="post", **_line(canvas, palette, label))
        reaching = f"Seeds reaching {number(target, summary.digits)} (%)"
        panel.set(xlabel=summary.case.axis, ylabel=reaching, xlim=(0, None), ylim=(-3, 103))
    caption = "The target is the job's or, where it sets none, the second best median final value."
    return canvas.finish("target", f"{sizes[0].case.axis} to reach a target", caption)


def _improvement(sizes: Sizes, palette: Palette) -> Picture | None:
    rows = []
    for summary in sizes:
        methods = summary.case.methods.items()
        if recorded := {k: runs for k, runs in methods if not runs.diagnostic("log_ei").empty}:
            rows.append((summary, recorded))
    if not rows:
        return None
    titles = [title for summary, _ in rows for title in (summary.case.title, "", "")]
    canvas = Canvas(titles, columns=3, height=2.0)
    for index, (summary, recorded) in enumerate(rows):
        best, plain, logged = canvas.panels[3 * index : 3 * index + 3]
        _best_so_far(canvas, best, summary, recorded, palette)
        for panel, name, title in (
            (plain, "ei", "EI (standard deviations)"),
            (logged, "log_ei", "log EI"),
        ):
            for label, runs in recorded.items():
                frame = runs.diagnostic(name).replace([-np.inf, np.inf], np.nan).dropna(how="all")
                if not frame.empty:
                    frame = frame.iloc[thinned(len(frame), MAX_POINTS)]
                    quartiles = np.nanpercentile(frame.to_numpy(), [50, 25, 75], axis=1)
                    _band(panel, frame.index.to_numpy(), quartiles, _line(canvas, palette, label))
            panel.set(xlabel="Evaluations", ylabel=title)
        if logged.get_ylim()[0] < -100:
            logarithmic(logged, scale="symlog", linthresh=10)
    caption = (
        "Left, the best value so far. Centre, the expected improvement (EI) of each round's first "
        "design, in standard deviations of the values so far; right, its natural logarithm."
    ) + _of_seeds(sizes, " Both give the median over seeds and the quartiles.")
    return canvas.finish("ei", "Decay of expected improvement", caption)


def _spread(sizes: Sizes, palette: Palette) -> Picture | None:
    rows = []
    for summary in sizes:
        measured = {k: runs.spread(summary.evaluation) for k, runs in summary.case.methods.items()}
        if spreads := {label: values for label, values in measured.items() if values}:
            rows.append((summary, spreads))
    if not rows:
        return None
    titles = [title for summary, _ in rows for title in (summary.case.title, "")]
    canvas = Canvas(titles, columns=2, height=_strip_height([each for _, each in rows], 2.2))
    for index, (summary, spreads) in enumerate(rows):
        strip, scatter = canvas.panels[2 * index : 2 * index + 2]
        _strips(strip, spreads, palette)
        strip.set(xlabel=f"Spread over {summary.case.after(summary.evaluation)}", xlim=(0, None))
        _projection(canvas, scatter, summary, spreads, palette)
    caption = (
        "Left, the root mean square distance between a trial's designs, per variable scaled to "
        "0–1: a dot a seed, and a bar at the median. Right, one seed's designs on their first two "
        "principal components. Both leave out the initial designs."
    )
    return canvas.finish("spread", "Spread of the sampled designs", caption)


def _batch(sizes: Sizes, palette: Palette) -> Picture | None:
    rows = [(summary, families) for summary in sizes if (families := _batch_families(summary))]
    if not rows:
        return None
    canvas = Canvas([summary.case.title for summary, _ in rows])
    for panel, (summary, families) in zip(canvas.panels, rows, strict=True):
        count = min(runs.end(summary.at) for family in families for runs in family.values())
        for family in families:
            first = family[min(family)].method
            alone = sum(each[min(each)].method.name == first.name for each in families) == 1
            values = {
                b: np.array([*runs.best_at(count).values()]) for b, runs in sorted(family.items())
            }
            name = first.name if alone else first.label
            _means_with_bars(canvas, panel, name, values, palette[first.label])
        logarithmic(panel, "x", base=2)
        panel.set_xticks(sorted({batch for family in families for batch in family}))
        panel.set(
            xlabel="Batch size",
            ylabel=short(f"{summary.measure} after {summary.case.after(count)}"),
        )
    caption = "Methods that differ only in batch size, on equal numbers of evaluations. "
    caption += _means_caption(sizes)
    return canvas.finish("batch", "Effect of batch size", caption)


def _cost(sizes: Sizes, palette: Palette) -> Picture | None:
    rows = []
    for summary in sizes:
        if costs := {k: runs.cost() for k, runs in summary.case.methods.items() if runs.cost()}:
            rows.append((summary, costs))
    if not rows:
        return None
    height = _strip_height([costs for _, costs in rows], 1.4)
    canvas = Canvas([summary.case.title for summary, _ in rows], min(2, len(rows)), height)
    for panel, (_, costs) in zip(canvas.panels, rows, strict=True):
        _strips(panel, costs, palette)
        if spans_decades([seconds for each in costs.values() for seconds in each.values()]):
            logarithmic(panel, "x")
        else:
            panel.set_xlim(left=0)
        panel.set_xlabel("CPU seconds a trial")
    caption = "Each method over its own budget: a dot a finished trial, and a bar at the median."
    return canvas.finish("cost", "Cost", caption)


def _best_so_far(
    canvas: Canvas, panel: Axes, summary: Summary, methods: Mapping[str, Runs], palette: Palette
) -> None:
    curves = {label: each for label, runs in methods.items() if (each := runs.curves()).size}
    problem, step = summary.case.problem, cost_step(summary.case.problem)
    panel.set(
        xlabel=summary.case.axis, ylabel=short(f"{summary.measure} ({summary.better} is better)")
    )
    if not curves:
        return
    initial = min(methods[label].method.initial_on(problem) for label in curves)
    initial = 0 if problem.fidelities else initial  # The first designs may all be cheap.
    first = max(initial - 1, 0) if initial < min(c.shape[1] for c in curves.values()) else 0
    means: list[float] = []
    for label, rows in curves.items():
        shown = first + thinned(rows.shape[1] - first, MAX_POINTS)
        estimate = mean_interval(rows[:, shown])
        _band(panel, (shown + 1) * step, estimate, _line(canvas, palette, label))
        means.extend(estimate[0][np.isfinite(estimate[0])])
    if summary.evaluation < max(rows.shape[1] for rows in curves.values()):
        panel.axvline(summary.evaluation * step, color="0.4", linewidth=0.6, linestyle=":")
    if spans_decades(means):
        logarithmic(panel)
        panel.set_ylim(min(means) / 2, max(means) * 2)


def _projection(
    canvas: Canvas,
    panel: Axes,
    summary: Summary,
    spreads: Mapping[str, Mapping[int, float]],
    palette: Palette,
) -> None:
    """Scatter the designs of the seed that most methods have."""
    seeds = sorted({seed for each in spreads.values() for seed in each})
    seed = max(seeds, key=lambda seed: sum(seed in each for each in spreads.values()))
    case, points = summary.case, {}
    for label in (label for label in spreads if seed in spreads[label]):
        x = case.methods[label].chosen(summary.evaluation)[seed]
        points[label] = x[thinned(len(x), MAX_POINTS)]
    pooled = np.vstack([*points.values()])
    centre = pooled.mean(axis=0)
    axes = np.linalg.svd(pooled - centre, full_matrices=False)[2][:2]
    for label in sorted(points, key=lambda label: -spreads[label][seed]):  # tight ones on top
        across, up = np.pad((points[label] - centre) @ axes.T, ((0, 0), (0, 2 - len(axes)))).T
        dots: dict[str, Any] = palette[label] | {"linestyle": ""}
        panel.plot(across, up, markersize=2.2, markeredgewidth=0.5, alpha=0.6, **dots)
    for label in points:
        canvas.key(label, palette[label] | {"linestyle": ""})
    panel.set(xlabel=f"Component 1 (seed {seed})", ylabel="Component 2")


def _batch_families(summary: Summary) -> list[dict[int, Runs]]:
    """Group, by batch size, the methods whose other settings are the same."""
    families: dict[str, dict[int, Runs]] = {}
    for runs in summary.case.methods.values():
        if runs.best_at(runs.end(summary.at)):
            settings = runs.method.model_dump_json(exclude={"label", "batch", "budget", "given"})
            families.setdefault(settings, {}).setdefault(runs.method.batch, runs)
    return [family for family in families.values() if len(family) > 1]


def _line(canvas: Canvas, palette: Palette, label: str) -> dict[str, Any]:
    """Enter a method in the legend, and return the look of its line."""
    look = palette[label] | {"marker": ""}
    canvas.key(label, look)
    return look


def _band(panel: Axes, x: ArrayLike, estimate: Iterable[Floats], look: dict[str, Any]) -> None:
    centre, low, high = estimate
    panel.fill_between(x, low, high, color=look["color"], alpha=0.16, linewidth=0)
    panel.plot(x, centre, **(look | {"marker": "."} if len(centre) == 1 else look))


def _means_with_bars(
    canvas: Canvas, panel: Axes, label: str, values: Mapping[int, Floats], look: dict[str, Any]
) -> None:
    mean, low, _ = np.array([mean_interval(each) for each in values.values()]).T
    panel.errorbar([*values], mean, mean - low, elinewidth=0.7, capsize=2, capthick=0.7, **look)
    canvas.key(label, look)


def _strips(panel: Axes, values: Mapping[str, Mapping[int, float]], palette: Palette) -> None:
    """Draw a row a method, with a dot a seed and a bar at the median."""
    for row, (label, by_seed) in enumerate(values.items()):
        dots = np.array([*by_seed.values()])
        shown = dots[thinned(len(dots), MAX_POINTS)]
        heights = row + np.linspace(-0.2, 0.2, len(shown) + 2)[1:-1]
        panel.plot(shown, heights, "o", color=palette.colour(label), alpha=0.6, markeredgewidth=0)
        panel.plot([np.median(dots)] * 2, [row - 0.3, row + 0.3], color="black", linewidth=0.9)
    panel.set_yticks(range(len(values)), [short(label, 22) for label in values])
    panel.set_ylim(len(values) - 0.4, -0.6)


def _strip_height(rows: Sequence[Mapping[str, object]], least: float) -> float:
    return max(least, 0.7 + 0.24 * max(map(len, rows)))
