"""What the model expects of designs, as columns for a table and lines for the terminal."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from distopt.advice import FEWEST_RESULTS
from distopt.arrays import Bools, Floats
from distopt.campaign.answer import table_experiments
from distopt.campaign.record import Record
from distopt.report.analysis import source_lines
from distopt.report.answer import Answer
from distopt.space import Choice, Design, Mixture
from distopt.study import Study
from distopt.words import limits, rounded, show

LEAP = 0.25
"""A prediction extrapolates if it passes all results by more than this share of their span."""

TRACE = 0.8
"""An amount extrapolates if it is above 0, but below this share of the least that a sample has."""

SLACK = 0.01
"""A number lies beyond the measured ones if it passes them by this share of their span."""

USUAL, FAR = 0.95, 1.1
"""A design is far from the samples at this multiple of this quantile of their own spacing."""

SPACING_SAMPLE = 2000
"""The most samples on which that spacing is measured."""


@dataclass(frozen=True)
class Forecast:
    names: list[str]
    rows: list[list[object]]
    lines: list[str]
    """The same, a sentence for each design."""


def can_predict(record: Record) -> bool:
    return bool(np.isfinite(record.outcomes).sum(0).min() >= FEWEST_RESULTS)


def forecast(record: Record, study: Study, designs: Sequence[Design]) -> Forecast:
    """Predict and explain designs. Without enough results, the cells of numbers are empty."""
    x = study.space.encode(designs)
    predictions = study.forecaster.predict(study.space.features(x)) if can_predict(record) else {}
    columns: dict[str, Sequence[object]] = {}
    phrases = []
    reasons = extrapolation(record, x)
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
    explanations = study.adviser.explain(x, predictions)
    chances_of_aim = [each.chance and round(each.chance, 3) for each in explanations]
    columns[f"chance of {study.adviser.aim}"] = chances_of_aim
    columns["purpose"] = [each.purpose for each in explanations]
    columns["extrapolates"] = [f"yes: {reason}" if reason else "no" for reason in reasons]
    if predictions:
        phrases.append(list(map(str, explanations)))
        phrases.append([f"extrapolates: {reason}" if reason else "" for reason in reasons])
    return Forecast(
        list(columns),
        [list(row) for row in zip(*columns.values(), strict=True)],
        ["; ".join(each[i] for each in phrases if each[i]) for i in range(len(designs))],
    )


def remarks(record: Record, study: Study, awaited: Sequence[Design]) -> list[str]:
    """Name the suspects, say what each source is worth, and say so if little is left to gain.

    A suspect that leads comes with the offer of a repeat, unless it is among the `awaited`.
    """
    if not can_predict(record):
        return []
    told = np.flatnonzero(~record.waiting)
    suspects = [replace(each, row=int(told[each.row])) for each in study.forecaster.suspects()]
    lines = list(Answer(table_experiments(record, awaited, {}), suspects).doubts())
    lines += source_lines(study.adviser, study.forecaster)
    if (outlook := study.outlook) and outlook.little_left:
        lines.append(str(outlook))
    return lines


def extrapolation(record: Record, x: Floats) -> list[str]:
    """Say why each design lies beyond the measured ones, or ``""`` where it does not.

    It does if a value is outside those measured, if it has a mere trace of a component, or if it
    is clearly further from its nearest sample than 95 % of the samples are from theirs.
    """
    space, measured = record.campaign.space, record.x[record.measured]
    if not len(measured):
        return ["nothing is measured yet"] * len(x)
    unordered = {v.name for v in space.variables if isinstance(v, Choice) and not v.ordered}
    components = {name for v in space.variables if isinstance(v, Mixture) for name in v.names}
    outside, traces = np.zeros((2, *x.shape), bool)
    for j, (name, exists) in enumerate(
        zip(space.names, space.coding.active(measured).T, strict=True)
    ):
        seen, values = measured[exists, j], x[:, j]
        if name in unordered or not len(seen):
            outside[:, j] = ~np.isin(values, seen)
        else:
            slack = SLACK * np.ptp(seen) + 1e-9 * abs(seen.max())
            outside[:, j] = (values < seen.min() - slack) | (values > seen.max() + slack)
        if name in components:
            traces[:, j] = (values > 0) & (
                values < TRACE * seen.min(where=seen > 0, initial=np.inf)
            )
    names, reasons = np.array(space.names, object), []
    far = _is_far(space.features(measured), space.features(x))
    for beyond, slight, remote in zip(outside & space.coding.active(x), traces, far, strict=True):
        if beyond.any():
            reasons.append(f"beyond the measured values of {', '.join(names[beyond])}")
        elif slight.any():
            reasons.append(f"less {', '.join(names[slight])} than any sample that has some")
        else:
            reasons.append("far from every sample" if remote else "")
    return reasons


def _is_far(measured: Floats, features: Floats) -> Bools:
    samples = np.unique(measured, axis=0)
    tree = KDTree(samples)
    spacing = tree.query(samples[:: 1 + len(samples) // SPACING_SAMPLE], k=[2])[0]
    usual = np.quantile(spacing, USUAL) if len(samples) > 1 else 0.0
    return np.asarray(np.ravel(tree.query(features)[0]) > FAR * usual + 1e-9)
