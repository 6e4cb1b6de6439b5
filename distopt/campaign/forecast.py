"""What the model expects of designs, as columns for a table and lines for the terminal."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from distopt.campaign.record import Record
from distopt.space import Choice, Design, Mixture
from distopt.study import Study
from distopt.words import limits, rounded, show

ENOUGH = 3
"""The fewest results of each goal from which predictions are given."""

LEAP = 0.25
"""A prediction extrapolates if it passes all results by more than this share of their span."""

TRACE = 0.8
"""An amount extrapolates if it is above 0, but below this share of the least that a sample has."""

SPACING_SAMPLE = 2000


@dataclass(frozen=True)
class Forecast:
    names: list[str]
    rows: list[list[object]]
    lines: list[str]
    """The same, a sentence for each design."""


def can_predict(record: Record) -> bool:
    return bool(np.isfinite(record.outcomes).sum(0).min() >= ENOUGH)


def forecast(record: Record, study: Study, designs: Sequence[Design]) -> Forecast:
    """Predict each goal and the chance of each limit; the cells are empty without enough data."""
    predictions = study.predict(designs) if can_predict(record) else {}
    columns: dict[str, Sequence[object]] = {}
    phrases = []
    reasons = extrapolation(record, designs)
    for goal, results in zip(record.campaign.goals, record.outcomes.T, strict=True):
        mean: Sequence[float | None] = [None] * len(designs)
        sd = chance = mean
        if predictions:
            prediction = predictions[goal.name]
            low, high = np.nanmin(results), np.nanmax(results)
            beyond = np.abs(prediction.mean - np.clip(prediction.mean, low, high))
            for i in np.flatnonzero(beyond > LEAP * (high - low) + 1e-6 * abs(high)):
                reasons[i] = reasons[i] or f"{goal.name} far beyond every result"
            spread = prediction.sd.tolist()
            mean = list(map(rounded, prediction.mean.tolist(), spread))
            sd = list(map(rounded, spread, spread))
            phrases.append(
                [f"{goal.name} {show(m)} ± {show(s)}" for m, s in zip(mean, sd, strict=True)]
            )
            if limits(goal):
                chances = prediction.chance(goal.at_least, goal.at_most)
                chance = chances.round(3).tolist()
                phrases.append([f"chance of {limits(goal)}: {each:.0%}" for each in chances])
        columns[f"predicted {goal.name}"] = mean
        columns[f"sd of {goal.name}"] = sd
        if limits(goal):
            columns[f"chance {goal.name} {limits(goal)}"] = chance
    columns["extrapolates"] = [f"yes: {reason}" if reason else "no" for reason in reasons]
    if predictions:
        phrases.append([f"extrapolates: {reason}" if reason else "" for reason in reasons])
    return Forecast(
        list(columns),
        [list(row) for row in zip(*columns.values(), strict=True)],
        ["; ".join(each[i] for each in phrases if each[i]) for i in range(len(designs))],
    )


def extrapolation(record: Record, designs: Sequence[Design]) -> list[str]:
    """Say why each design lies beyond the measured ones, or ``""`` where it does not.

    It does if a value is outside those measured, if it has a mere trace of a component, or if it
    is clearly further from its nearest sample than 95 % of the samples are from theirs.
    """
    space, measured = record.campaign.space, record.select(record.measured)
    if not measured:
        return ["nothing is measured yet"] * len(designs)
    unordered = {v.name for v in space.variables if isinstance(v, Choice) and not v.ordered}
    components = {name for v in space.variables if isinstance(v, Mixture) for name in v.names}
    outside: list[list[str]] = [[] for _ in designs]
    traces: list[list[str]] = [[] for _ in designs]
    for name in space.names:
        seen = {design[name] for design in measured}
        values = [design[name] for design in designs]
        if name in unordered:
            new = np.array([value not in seen for value in values])
        else:
            low, high = min(seen), max(seen)
            slack = 0.01 * (high - low) + 1e-9 * abs(high)
            new = (np.array(values) < low - slack) | (np.array(values) > high + slack)
        for i in np.flatnonzero(new):
            outside[i].append(name)
        if name in components:
            least = TRACE * min((amount for amount in seen if amount > 0), default=np.inf)
            for i in np.flatnonzero((np.array(values) > 0) & (np.array(values) < least)):
                traces[i].append(name)
    samples = np.unique(space.features(record.x[record.measured]), axis=0)
    tree = KDTree(samples)
    spacing = tree.query(samples[:: 1 + len(samples) // SPACING_SAMPLE], k=[2])[0]
    usual = np.quantile(spacing, 0.95) if len(samples) > 1 else 0.0
    nearest = np.ravel(tree.query(space.features(space.encode(designs)))[0])
    reasons = []
    for beyond, slight, distance in zip(outside, traces, nearest, strict=True):
        if beyond:
            reasons.append(f"beyond the measured values of {', '.join(beyond)}")
        elif slight:
            reasons.append(f"less {', '.join(slight)} than any sample that has some")
        else:
            reasons.append("far from every sample" if distance > 1.1 * usual + 1e-9 else "")
    return reasons
