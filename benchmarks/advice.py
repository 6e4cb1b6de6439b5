"""How often the advice comes true: each suggestion's chance, and "little is left to gain".

    DISTOPT_DATA=... python -m benchmarks.advice [--tuning] [--seeds N] [--out FILE]

`auto` runs each problem in batches of 5. After the first 10 designs, each batch is explained before
it is measured, and the outlook is set against the problem's true optimum or front.
"""

import argparse
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from benchmarks.arena import suite, tables
from benchmarks.arena.harness import markdown
from distopt import Goal, Space, Study
from distopt.advice import SURE
from distopt.arrays import Bools, Floats
from distopt.space import Design

INITIAL, BATCH, ROUNDS = 10, 5, 12
OPTIMA = (0.0, 100.0, -100.0)
"""Of a function, by seed. The model takes 0 for a floor, which would make that case easy."""
LIMIT = 0.3
"""A limit lets this share of a table pass, and a target lies at this share from its best."""

Name = tuple[str, ...]
"""A kind of goal, and the tables or the function that it is set on."""

TUNING: list[Name] = [
    *(("one", name) for name in tables.TUNED),
    ("front", "redoxmer-absorption", "redoxmer-potential"),
    ("front", "lipid-loading", "lipid-diameter"),
    ("limit", "redoxmer-absorption", "redoxmer-potential"),
    ("merit", "lipid-loading", "lipid-diameter"),
    ("target", "crossed-barrel"),
    *(("function", f"affine-{n}") for n in ("1/2/plain", "2/3/plain", "3/5/plain", "4/3/noise")),
    *(("function", f"affine-{n}") for n in ("5/4/choices", "6/3/mixture")),
    *(("function", f"bbob-{n}/plain") for n in ("1/4", "3/2", "8/3", "21/2", "22/4", "17/3")),
]
UNSEEN: list[Name] = [
    *(("one", name) for name in tables.NAMES if name not in tables.TUNED),
    ("front", "redoxmer-potential", "redoxmer-solvation"),
    ("front", "lipid-loading", "lipid-efficiency", "lipid-diameter"),
    ("limit", "redoxmer-solvation", "redoxmer-absorption"),
    ("limit", "lipid-efficiency", "lipid-diameter"),
    ("merit", "redoxmer-absorption", "redoxmer-potential", "redoxmer-solvation"),
    ("target", "oer-3851"),
    ("target", "band-gap"),
    *(("function", f"bbob-{n}/plain") for n in ("2/3", "7/4", "9/2", "14/5", "16/2", "20/3")),
    *(("function", f"bbob-{n}") for n in ("6/3/noise", "13/4/choices", "15/3/mixture")),
    *(("function", f"affine-{n}") for n in ("7/2/noise", "8/4/plain", "9/6/steps")),
]


@dataclass(frozen=True)
class Known:
    """A problem whose best outcomes are known. `attainable` is (designs, goals)."""

    space: Space
    goals: list[Goal]
    measure: Callable[[Design], list[float]]
    attainable: Floats


def build(kind: str, names: Sequence[str], seed: int) -> Known:
    if kind == "function":
        problem, least = suite.build(names[0], seed), OPTIMA[seed % len(OPTIMA)]
        goal, attainable = Goal("value", "minimize"), np.array([[least]])
        return Known(problem.space, [goal], lambda d: [least + problem.objective(d)], attainable)
    columns = [tables.table_case(name).problem for name in names]
    space = columns[0].space

    def measure(design: Design) -> list[float]:
        return [each.objective(design) for each in columns]

    y = np.array([measure(design) for design in space.candidates or ()])
    weight = 1 if kind == "merit" else None
    goals = [Goal(each.name, each.direction, weight=weight) for each in columns]
    last = goals[-1]
    level = last.sign * float(np.quantile(last.loss(y[:, -1]), LIMIT))
    if kind == "target":
        goals[-1] = Goal(last.name, target=level)
    elif kind == "limit":
        free = replace(last, direction=None, at_most=level)
        goals[-1] = free if last.sign > 0 else replace(free, at_least=level, at_most=None)
    return Known(space, goals, measure, y)


def gains(study: Study, y: Floats, margins: Floats | float) -> Bools:
    """Tell which outcomes meet the limits and beat every result so far by more than `margins`."""
    goals, told = study.goals, study.history.y
    factors = goals.factors(told)
    told = np.delete(told, [each.row for each in study.forecaster.suspects()], axis=0)
    old, new = goals.losses(told[goals.shortfall(told) == 0]) - margins, goals.losses(y)
    if not goals.pareto:
        old, new = (old @ factors)[:, None], (new @ factors)[:, None]
    return np.asarray((goals.shortfall(y) == 0) & ~(new[:, None] >= old).all(2).any(1))


def play(name: Name, seed: int) -> Iterator[dict[str, object]]:
    """Yield a row for each suggestion and each outlook: what was said, and whether it came true."""
    known = build(name[0], name[1:], seed)
    study = Study(known.space, seed=seed, goals=known.goals, initial=INITIAL)
    first = study.ask(INITIAL)
    study.tell(first, list(map(known.measure, first)))
    run = {"kind": name[0], "run": f"{name} {seed}"}
    for _ in range(ROUNDS):
        if outlook := study.outlook:
            left = gains(study, known.attainable, np.array([*outlook.margins.values()])).any()
            yield run | {"what": "outlook", "said": outlook.probability, "true": not left}
        designs = study.ask(BATCH)
        y = np.array(list(map(known.measure, designs)))
        for each, won in zip(study.explain(designs), gains(study, y, 0.0), strict=True):
            yield run | {"what": each.purpose, "said": each.chance, "true": won}
        study.tell(designs, y)


def reliability(rows: pd.DataFrame, by: object, heading: str) -> str:
    """Set the mean stated probability beside the share that came true, in groups."""
    lines = [
        [str(key), f"{len(part):,}", f"{part['said'].mean():.1%}", f"{part['true'].mean():.1%}"]
        for key, part in rows.groupby(by, observed=True)
    ]
    return markdown([heading, "Cases", "Stated", "Came true"], lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tuning", action="store_true", help="the problems of the calibration")
    parser.add_argument("--out", help="a CSV file for every statement and its outcome")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    names = TUNING if options.tuning else UNSEEN
    rows = pd.DataFrame(r for name in names for s in range(options.seeds) for r in play(name, s))
    if options.out:
        rows.to_csv(options.out, index=False)
    outlooks, designs = rows[rows["what"] == "outlook"], rows[rows["what"] != "outlook"]
    edges = [0, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 1]
    print(reliability(designs, pd.cut(designs["said"], edges, include_lowest=True), "Chance"))
    print(reliability(designs, "kind", "Goals"))
    print(reliability(designs, "what", "Purpose"))
    edges = [0, 0.2, 0.5, 0.8, SURE, 1]
    print(reliability(outlooks, pd.cut(outlooks["said"], edges), "Little is left"))
    claims = outlooks[outlooks["said"] >= SURE]
    print(reliability(claims, "kind", "Said to be little"))
    wrong = claims[~claims["true"]]
    print(
        f"Said {len(claims)} times in {claims['run'].nunique()} of {rows['run'].nunique()} runs, "
        f"and wrongly {len(wrong)} times in {sorted(set(wrong['run']))}. "
        f"It was true {outlooks['true'].sum()} times of {len(outlooks)}."
    )


if __name__ == "__main__":
    main()
