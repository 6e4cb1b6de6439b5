"""The look of the figures: page width, type, colours, panels, and saving."""

import io
import math
import textwrap
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, NullLocator

from distopt.console import printable
from distopt.report.text import number

if TYPE_CHECKING:
    from distopt.store import MethodRecord

WIDTH = 7.2  # inches: both columns of a journal's page
DPI = 300
CREATOR = "distopt.report"  # in the metadata of each file, by which a later report knows its own

# Okabe and Ito's colours, which colour-blind readers can tell apart, less their pale yellow.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
BLUE, ORANGE, GREEN, GREY = *_COLOURS[:3], "#A0A0A0"
_BASELINE = "#808080"
_LOG_RATIO = 300  # values that span more than this go on a logarithmic axis
_MARKERS = "osD^vPX<>"
_DASHES = ("-", "--", ":", "-.")
_STYLE = {
    "font.size": 8,
    "font.sans-serif": ["Arial", "Helvetica", "Liberation Sans", "DejaVu Sans"],
    "text.parse_math": False,  # a label's dollar signs are text
    "svg.fonttype": "none",
    "svg.hashsalt": "distopt",
    "axes.titlesize": 8,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.titley": 1.0,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "lines.linewidth": 1.2,
    "lines.markersize": 3.5,
    "legend.frameon": False,
    "legend.columnspacing": 1.2,
    "legend.handletextpad": 0.5,
}


@dataclass(frozen=True)
class Picture:
    """A finished figure."""

    kind: str
    title: str
    caption: str
    figure: Figure
    svg: bytes

    @cached_property
    def files(self) -> dict[str, bytes]:
        """Its bytes under "png" and "svg". A page needs only the second."""
        png, stamp = io.BytesIO(), {"Software": CREATOR}
        with journal_style():
            options = {"compress_level": 3}
            self.figure.savefig(png, format="png", dpi=DPI, metadata=stamp, pil_kwargs=options)
        # The artists and the old canvas hold the pixels, tens of megabytes.
        self.figure.clear()
        FigureCanvasAgg(self.figure)
        return {"png": png.getvalue(), "svg": self.svg}


class Palette:
    """Gives each method one colour, dash and marker for the whole report. Random search is grey."""

    def __init__(self, methods: Iterable["MethodRecord"]) -> None:
        names = {method.label: method.name for method in methods}
        baseline = next((label for label, name in names.items() if name == "random"), None)
        self._styles = {
            label: {
                "color": _COLOURS[index % len(_COLOURS)],
                "linestyle": _DASHES[index // len(_COLOURS) % len(_DASHES)],
                "marker": _MARKERS[index % len(_MARKERS)],
            }
            for index, label in enumerate(label for label in names if label != baseline)
        }
        if baseline is not None:
            self._styles[baseline] = {"color": _BASELINE, "linestyle": "--", "marker": "x"}

    def __getitem__(self, label: str) -> dict[str, Any]:
        return self._styles[label]

    def colour(self, label: str) -> str:
        return self._styles[label]["color"]


@contextmanager
def journal_style() -> Iterator[None]:
    """Draw in the report's style, whatever the user's own Matplotlib settings."""
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        warnings.filterwarnings("ignore", "overflow encountered")  # in an axis up to 1e300
        yield


class Canvas:
    """A figure of lettered panels, with one legend for all and, if `shared`, one vertical scale.

    A single column is narrower than the page, unless it is `wide`.
    """

    def __init__(
        self,
        titles: Sequence[str],
        columns: int | None = None,
        height: float = 2.3,
        *,
        shared: bool = False,
        wide: bool = False,
    ) -> None:
        columns = columns or (len(titles) if len(titles) < 4 else 2 if len(titles) == 4 else 3)
        rows = math.ceil(len(titles) / columns)
        size = (WIDTH if wide or columns > 1 else 0.62 * WIDTH, rows * height)
        self.figure = Figure(size, layout=ConstrainedLayoutEngine(h_pad=0.06, w_pad=0.08))
        FigureCanvasAgg(self.figure)
        self.panels: list[Axes] = []
        for index, title in enumerate(titles):
            first = self.panels[0] if shared and index else None
            panel = self.figure.add_subplot(rows, columns, index + 1, sharey=first)
            panel.tick_params(labelleft=not shared or index % columns == 0)
            letter = f"({chr(ord('a') + index)}) " if 1 < len(titles) <= 26 else ""
            panel.set_title(letter + short(title, 100 // max(columns, 2)))
            panel.locator_params(nbins=5)
            self.panels.append(panel)
        self._keys: dict[str, dict[str, Any]] = {}
        self._columns, self._depths = columns, [0.0] * rows

    def key(self, label: str, look: dict[str, Any]) -> None:
        """Put a line in the legend."""
        self._keys.setdefault(label, look)

    def deepen(self, panel: Axes, inches: float) -> None:
        """Make room for tall labels below a panel."""
        row = self.panels.index(panel) // self._columns
        self._depths[row] = max(self._depths[row], inches)

    def finish(self, kind: str, title: str, caption: str) -> Picture:
        figure = self.figure
        figure.set_figheight(figure.get_figheight() + sum(self._depths))
        if self._keys:
            labels = [short(label) for label in self._keys]
            inches = 0.5 + 0.06 * max(len(line) for each in labels for line in each.split("\n"))
            rows = math.ceil(len(labels) / max(1, figure.get_figwidth() // inches))
            columns = math.ceil(len(labels) / rows)
            lines = rows * max(each.count("\n") + 1 for each in labels)
            figure.set_figheight(figure.get_figheight() + 0.18 * lines)
            handles = [Line2D([], [], **look) for look in self._keys.values()]
            figure.legend(handles, labels, loc="outside lower center", ncols=columns)
        if engine := figure.get_layout_engine():
            engine.execute(figure)
            figure.set_layout_engine(None)  # or each format would be laid out again
        svg = io.BytesIO()
        figure.savefig(svg, format="svg", dpi=DPI, metadata={"Date": None, "Creator": CREATOR})
        return Picture(kind, title, caption, figure, svg.getvalue())


def short(label: str, width: int = 40) -> str:
    """Fit a user's label into two lines of a figure."""
    return textwrap.fill(abridged(label, width - 4), width)


def abridged(label: str, kept: int) -> str:
    """Keep so many characters of each end of a label, since either may tell it apart."""
    text = printable(label)
    return text if len(text) <= 2 * kept + 1 else f"{text[:kept]}…{text[-kept:]}"


def logarithmic(panel: Axes, axis: str = "y", scale: str = "log", **options: Any) -> None:
    """Make an axis logarithmic, with plain numbers for ticks, since mathematical text is off."""
    (panel.set_yscale if axis == "y" else panel.set_xscale)(scale, **options)
    line = panel.yaxis if axis == "y" else panel.xaxis
    line.set_major_formatter(FuncFormatter(lambda value, _: number(value)))
    line.set_minor_locator(NullLocator())


def spans_decades(values: Sequence[float]) -> bool:
    """Tell whether values belong on a logarithmic axis."""
    return bool(values) and 0 < _LOG_RATIO * min(values) < max(values)
