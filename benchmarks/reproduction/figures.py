"""The figures of docs/reproduction.md."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from benchmarks.reproduction.results import Results
from distopt.report import mean_interval

COLOURS = {
    "bo-paper": "#E69F00",
    "bo-logei": "#D55E00",
    "dqn-literal": "#0072B2",
    "dqn-online": "#56B4E9",
    "hybrid-paper": "#CC79A7",
    "dqn": "#009E73",
}
"""From Okabe and Ito's palette: BO is warm, and the paper's agents are blue."""
TITLES = {"ackley": "Ackley", "rastrigin": "Rastrigin", "hea": "Alloy"}
DIMENSIONS = (4, 6, 8, 10)
PANEL_INCHES = (3.4, 2.9)


def draw(results: Results, folder: Path) -> None:
    """Write the curves of the best so far, the effect of the dimension, and the decay of EI."""
    folder.mkdir(parents=True, exist_ok=True)
    for stem, panel, names in (
        ("curves", _curves, ("ackley", "rastrigin", "hea")),
        ("dimensions", _dimensions, ("ackley", "rastrigin")),
        ("ei", _ei, ("rastrigin", "hea")),
    ):
        width, height = PANEL_INCHES
        figure = Figure((width * len(names), height), layout="constrained")
        lines = {}
        for name, axes in zip(names, figure.subplots(1, len(names)), strict=True):
            panel(axes, results, name)
            axes.spines[["top", "right"]].set_visible(False)
            lines |= {line.get_label(): line for line in axes.lines}
        figure.legend(lines.values(), lines, loc="outside lower center", ncols=6, frameon=False)
        figure.savefig(folder / f"paper-{stem}.png", dpi=150)


def _curves(axes: Axes, results: Results, name: str) -> None:
    for method in COLOURS:
        if runs := results.runs.get((name, 10, method)):
            start = runs.method.initial_on(runs.problem)
            curves = runs.curves()[:, start - 1 :]
            _band(axes, method, start + np.arange(curves.shape[1]), *mean_interval(curves))
    better = "Highest figure of merit" if name == "hea" else "Lowest value"
    axes.set(title=f"{TITLES[name]}, 10-D", xlabel="Evaluations", ylabel=better)


def _dimensions(axes: Axes, results: Results, name: str) -> None:
    for method in COLOURS:
        finals = [list(results.best(name, dim, method, 200).values()) for dim in DIMENSIONS]
        if all(finals):
            _band(axes, method, DIMENSIONS, *np.transpose([mean_interval(f) for f in finals]))
    axes.set(title=TITLES[name], xlabel="Variables", ylabel="Lowest value")
    axes.set_xticks(DIMENSIONS)


def _ei(axes: Axes, results: Results, name: str) -> None:
    for method in ("bo-paper", "bo-logei"):
        if runs := results.runs.get((name, 10, method)):
            rounds = runs.diagnostic("log_ei") / np.log(10)
            quartiles = rounds.quantile([0.5, 0.25, 0.75], axis=1).to_numpy()
            _band(axes, method, rounds.index, *quartiles)
    axes.set(title=f"{TITLES[name]}, 10-D", xlabel="Evaluations", ylabel="log₁₀ EI")


def _band(
    axes: Axes, method: str, x: ArrayLike, middle: ArrayLike, low: ArrayLike, high: ArrayLike
) -> None:
    axes.plot(x, middle, color=COLOURS[method], label=method)
    axes.fill_between(x, low, high, color=COLOURS[method], alpha=0.2, linewidth=0)
