"""When a trial's evaluations ran, and how much of its slots' time they used."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
from matplotlib.collections import PolyCollection

from distopt.arrays import Bools, Floats, Ints
from distopt.report.canvas import BLUE, ORANGE, Canvas, Picture, journal_style
from distopt.report.cases import Case, Trial
from distopt.report.marks import MOST_VECTORS
from distopt.report.text import Listing, number
from distopt.store import PHASES

MOST_PANELS, MOST_ROWS = 4, 20
"""The most trials that are drawn, and that are listed."""
_PAUSE = 120.0
"""Seconds with nothing running, beyond the method's longest turn, that mean the job was stopped."""
_UNITS = {"hours": 3600.0, "minutes": 60.0, "seconds": 1.0}


@dataclass(frozen=True)
class Timeline:
    """One trial's evaluations in order of start, in seconds, without the pauses between runs."""

    name: str
    start: Floats
    finish: Floats
    failed: Bools
    run: Ints
    """Which run of the job started each, from 0."""
    asked: int
    """The slots that the latest run asked for; 0 where it took what fitted."""

    @classmethod
    def of(cls, case: Case, trial: Trial) -> "Timeline | None":
        """Return None where no times are stored."""
        start, finish = (_seconds(trial.column(name)) for name in ("started", "finished"))
        rows = np.flatnonzero(finish >= start)
        if not len(rows):
            return None
        rows = rows[np.argsort(start[rows], kind="stable")]
        resumed = (trial.summary.get("resumed") or 0) - (len(start) - len(rows))
        start, finish = start[rows], finish[rows]
        idle = np.append(0, start[1:] - np.maximum.accumulate(finish)[:-1])
        turns = [v for k, v in trial.diagnostics.items() if k in PHASES and k != "evaluate_s"]
        longest = np.nansum(turns, axis=0).max(initial=0)
        pause = (idle > _PAUSE + longest) | ((idle > 0) & (np.arange(len(rows)) == resumed))
        shift = start[0] + np.cumsum(idle * pause)
        method = case.methods[trial.key.method].method
        asked = 0 if method.parallel == "auto" else method.parallel or method.batch
        name = case.name_of(trial) or trial.key.method
        failed = np.isin(rows, trial.failed)
        return cls(name, start - shift, finish - shift, failed, np.cumsum(pause), int(asked))

    @cached_property
    def lanes(self) -> Ints:
        """The lowest slot that was free when each evaluation started."""
        busy: list[tuple[float, int]] = []
        free: list[int] = []
        lanes = []
        for start, finish in zip(self.start.tolist(), self.finish.tolist(), strict=True):
            while busy and busy[0][0] <= start + 1e-6:
                heapq.heappush(free, heapq.heappop(busy)[1])
            lanes.append(heapq.heappop(free) if free else len(busy))
            heapq.heappush(busy, (finish, lanes[-1]))
        return np.array(lanes)

    @cached_property
    def slots(self) -> list[int]:
        """Each run's slots: the most that ran at once, and for the latest what it asked for."""
        most = [int(self.lanes[self.run == run].max()) + 1 for run in range(self.run[-1] + 1)]
        return [*most[:-1], max(most[-1], self.asked)]

    def busy(self, *, to_the_end: bool = True) -> float:
        """Return the share of slot time used, to each run's end or else to its last start."""
        used = held = 0.0
        for run, slots in enumerate(self.slots):
            start, finish = self.start[self.run == run], self.finish[self.run == run]
            end = finish.max() if to_the_end else start.max()
            used += float((np.minimum(finish, end) - start).sum())
            held += slots * float(end - start[0])
        return used / held if held else np.nan


def timelines(case: Case) -> list[Timeline]:
    return list(filter(None, (Timeline.of(case, trial) for trial in case.trials)))


def slot_use(lines: Sequence[Timeline]) -> Listing:
    header = ["Trial", "Slots", "Most at once", "Busy", "Busy until the last start"]
    header += ["Wall time", "Median evaluation", "Longest"]
    rows = []
    for line in lines[:MOST_ROWS]:
        shares = (_share(line.busy(to_the_end=whole)) for whole in (True, False))
        took = line.finish - line.start
        times = map(_duration, (line.finish.max(), np.median(took), took.max()))
        rows.append(
            [line.name, f"{line.slots[-1]:,}", f"{line.lanes.max() + 1:,}", *shares, *times]
        )
    some = f", in the first {MOST_ROWS} of {len(lines):,} trials" if len(lines) > MOST_ROWS else ""
    return Listing(f"The share of slot time in which an evaluation ran{some}", header, rows)


def draw_timelines(lines: Sequence[Timeline]) -> Picture:
    shown = lines[:MOST_PANELS]
    unit, seconds = _unit(max(line.finish.max() for line in shown))
    with journal_style():
        titles = [f"{line.name}: {_share(line.busy())} busy" for line in shown]
        height = 0.9 + 0.06 * np.clip(max(max(line.slots) for line in shown), 4, 24)
        canvas = Canvas(titles, 1, float(height), wide=True)
        for panel, line in zip(canvas.panels, shown, strict=True):
            few = len(line.start) <= MOST_VECTORS
            half = 0.4 if max(line.slots) <= 64 else 0.5
            x = np.column_stack([line.start, line.finish])[:, [0, 0, 1, 1]] / seconds
            y = line.lanes[:, None] + 1 + half * np.array([-1, 1, 1, -1])
            for label, rows, colour in (
                ("Ran", ~line.failed, BLUE),
                ("Failed", line.failed, ORANGE),
            ):
                if rows.any():
                    bars = PolyCollection(list(np.stack([x, y], axis=2)[rows]), rasterized=not few)
                    bars.set(facecolor=colour, edgecolor="white", linewidth=0.4 if few else 0)
                    panel.add_collection(bars)
                    canvas.key(label, {"color": colour, "linewidth": 4})
            for resumed in line.start[1:][np.diff(line.run) > 0]:
                panel.axvline(resumed / seconds, color="black", linestyle=":", linewidth=0.8)
            panel.set(xlabel=unit.capitalize(), ylabel="Slot", ylim=(max(line.slots) + 0.6, 0.4))
            panel.set_xlim(0, max(each.finish.max() for each in shown) / seconds or 1)
            panel.locator_params(axis="y", integer=True, min_n_ticks=1)
        caption = "A bar for each evaluation; white is a slot that stood idle."
        if any(line.run[-1] for line in shown):
            caption += " At a dotted line the job was stopped and run again; that time is left out."
        if len(shown) < len(lines):
            caption += f" These are the first {len(shown)} of {len(lines):,} trials."
        return canvas.finish("timeline", "Timeline of the slots", caption)


def _seconds(times: pa.ChunkedArray) -> Floats:
    return np.asarray(times.cast(pa.int64()).to_numpy(), np.float64) / 1e6


def _unit(seconds: float) -> tuple[str, float]:
    return next(((n, s) for n, s in _UNITS.items() if seconds >= 3 * s), ("seconds", 1.0))


def _duration(seconds: float) -> str:
    unit, length = _unit(seconds)
    return f"{number(float(seconds / length), 3)} {unit}"


def _share(share: float) -> str:
    return number(share) if np.isnan(share) else f"{share:.0%}"
