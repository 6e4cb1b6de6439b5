"""How the surrogate bears mistyped results, and whether its intervals mean what they say.

    python -m benchmarks.robustness [typos alarms coverage peaks plateaus targets traces]

Every study is a cold start, as in a campaign. With DISTOPT_DATA set, published tables join in.
"""

import argparse
import math
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np

from benchmarks.arena import harness, tables
from distopt import Choice, Goal, Mixture, Range, Space, Study, optimize
from distopt.arrays import Floats
from distopt.direction import Direction, sign

Rows = Iterator[list[object]]


def cube(d: int) -> Space:
    return Space([Range(f"x{j}", 0, 1) for j in range(d)])


@dataclass(frozen=True)
class Function:
    """A function of a space's features, which lie in [0, 1]."""

    space: Space
    direction: Direction
    at: Callable[[Floats], Floats]

    def draw(self, rng: np.random.Generator, n: int, noise: float = 0) -> tuple[Floats, Floats]:
        """Return random designs and their results; `noise` is a share of the results' spread."""
        x = self.space.values(self.space.sample(rng, n + 200))
        y = self.at(self.space.features(x))
        return x[:n], y[:n] + noise * y.std() * rng.standard_normal(n)

    def study(self, x: Floats, y: Floats, seed: int = 0) -> Study:
        study = Study(self.space, direction=self.direction, seed=seed, initial=2)
        study.tell(self.space.decode(x), y)
        return study

    def losses(self, designs: list[dict[str, object]]) -> Floats:
        return sign(self.direction) * self.at(self.space.features(self.space.encode(designs)))


def _branin(u: Floats) -> Floats:
    a, b = 15 * u[:, 0] - 5, 15 * u[:, 1]
    return (b - 0.129 * a**2 + 1.59 * a - 6) ** 2 + 9.6 * np.cos(a) + 10


def _friedman(u: Floats) -> Floats:
    return 10 * np.sin(np.pi * u[:, 0] * u[:, 1]) + 20 * (u[:, 2] - 0.5) ** 2 + u[:, 3:5] @ [10, 5]


_ALLOY = Space([Mixture(dict.fromkeys("ABCD", (0, 1)), step=0.01), Range("K", 500, 900, step=10)])
_REACTION = Space([Choice("ligand", list("abcd")), Range("K", 300, 400), Range("h", 1, 9)])
FUNCTIONS = {
    "bowl": Function(cube(3), "maximize", lambda u: 1000 - 900 * ((u - 0.35) ** 2).sum(1)),
    "Branin": Function(cube(2), "minimize", _branin),
    "Friedman": Function(cube(6), "maximize", _friedman),
    "waves": Function(cube(2), "minimize", lambda u: np.sin(5 * u[:, 0]) + np.cos(4 * u[:, 1])),
    "alloy": Function(
        _ALLOY,
        "maximize",
        lambda u: 300 + 900 * u[:, 0] * u[:, 1] + 150 * u[:, 2] - 300 * (u[:, 4] - 0.6) ** 2,
    ),
    "reaction": Function(
        _REACTION,
        "maximize",
        lambda u: 5 + u[:, :4] @ [40, 90, 60, 25] * np.exp(-3 * ((u[:, 4:] - 0.6) ** 2).sum(1)),
    ),
    "cost": Function(
        cube(4), "minimize", lambda u: 20 + 30 * ((u - u[:, ::-1] / 2 - 0.3) ** 2).sum(1)
    ),
}
TYPOS = {"× 10": [10], "÷ 10": [0.1], "Wrong sign": [-1], "× 10 and ÷ 10": [10, 0.1], "× 3": [3]}
NOISES = (0.0, 0.05, 0.2)


def _harm(function: Function, study: Study, x: Floats, truth: Floats) -> Floats:
    """The logarithms of the next batch's mean regret, and of the error of predictions."""
    regret = function.losses(study.ask(4)).mean() - (sign(function.direction) * truth).min()
    errors = study.predict(function.space.decode(x[:100]))["value"].mean - truth[:100]
    return np.log(np.array([max(regret, 0), np.sqrt(np.mean(errors**2))]) + 0.01 * truth.std())


def typos(seeds: range) -> Rows:
    """Thirty results, some of them wrong, and the next batch of four."""
    yield [
        "Typo",
        "Regret of the batch, times",
        "Worst function",
        "Error, times",
        "Named",
        "Others named",
    ]
    found: dict[str, list[list[float]]] = {name: [] for name in TYPOS}
    for function, seed in product(FUNCTIONS.values(), seeds):
        rng = np.random.default_rng(seed)
        (x, y), (new, truth) = function.draw(rng, 30, NOISES[seed % 3]), function.draw(rng, 5000)
        clean = _harm(function, function.study(x, y, seed), new, truth)
        for name, factors in TYPOS.items():
            rows, typed = rng.choice(len(y), len(factors), replace=False), y.copy()
            typed[rows] *= factors
            study = function.study(x, typed, seed)
            named = {suspect.row for suspect in study.forecaster.suspects()}
            large = [row in named for row in rows if abs(typed[row] - y[row]) > 2 * y.std()]
            found[name].append(
                [
                    *(_harm(function, study, new, truth) - clean),
                    sum(large),
                    len(large),
                    len(named - set(rows)),
                ]
            )
    for name, each in found.items():
        regret, error, caught, large, others = np.transpose(each)
        by_function = np.exp(regret.reshape(len(FUNCTIONS), -1).mean(1))
        worst = f"{list(FUNCTIONS)[by_function.argmax()]}: {by_function.max():.2f}"
        yield [
            name,
            harness.ratio(regret),
            worst,
            harness.ratio(error),
            f"{caught.sum():.0f} of {large.sum():.0f}",
            f"{others.sum():.0f}",
        ]


def _published() -> Iterator[tuple[Space, list[dict[str, float | str]], Floats]]:
    for name in tables.NAMES if "DISTOPT_DATA" in os.environ else ():
        yield tables.table_case(name).problem.space, *tables.measurements(name)


def _studies(kind: str, n: int, seeds: range) -> Iterator[tuple[Study, list[dict], Floats]]:
    """Studies of `n` honest results, each with further designs and their results."""
    if kind == "Published tables":
        for (space, designs, y), seed in product(_published(), seeds[::4]):
            told, new = np.split(np.random.default_rng(seed).permutation(len(y))[: n + 100], [n])
            study = Study(space)
            study.tell([designs[row] for row in told], y[told])
            yield study, [designs[row] for row in new], y[new]
        return
    for (number, function), seed in product(enumerate(FUNCTIONS.values()), seeds):
        rng = np.random.default_rng([seed, n, number])
        x, y = function.draw(
            rng, n + 100, {"Exact": 0, "Noisy": NOISES[1 + seed % 2]}.get(kind, 0.1)
        )
        if kind == "Skewed":
            y = np.exp((1 + seed % 3) * (y - y.mean()) / y.std())
        elif kind == "Heavy-tailed noise":
            y += 0.15 * y.std() * rng.standard_t(3, len(y))
        yield function.study(x[:n], y[:n]), function.space.decode(x[n:]), y[n:]


KINDS = ("Exact", "Noisy", "Skewed", "Heavy-tailed noise", "Published tables")


def alarms(seeds: range) -> Rows:
    """The share of studies, and of their results, in which an honest result is named."""
    sizes = (8, 15, 30, 100)
    yield ["Results", *(f"{n} rows" for n in sizes)]
    for kind in KINDS:
        cells = []
        for n in sizes:
            named = [len(each[0].forecaster.suspects()) for each in _studies(kind, n, seeds)]
            cells.append(f"{sum(named)} in {len(named)} studies")
        yield [kind, *cells]


def coverage(seeds: range) -> Rows:
    """The share of new results inside their 90 % intervals."""
    sizes = (3, 4, 6, 8, 15, 30, 100)
    yield ["Results", *(f"{n} rows" for n in sizes)]
    for kind in KINDS:
        cells = []
        for n in sizes:
            inside = []
            for study, designs, y in _studies(kind, n, seeds):
                low, high = study.predict(designs)["value"].interval(0.9)
                inside.append(((low <= y) & (y <= high)).mean())
            cells.append(f"{np.mean(inside):.0%}" if inside else "")
        yield [kind, *cells]


def _peak(top: Floats, height: float, u: Floats) -> Floats:
    slope = 1.2 - 2 * ((u - 0.5) ** 2).mean(1)
    return slope + height * np.exp(-((u - top) ** 2).sum(1) / (2 * 0.03**2))


def peaks(seeds: range) -> Rows:
    """A narrow peak on a gentle slope, whose flank one of the first 20 designs has hit."""
    yield ["Variables", "Height over the slope's", "Climbed to 90 % in 40 more", "Still named"]
    for d, height in product((2, 4), (3, 10, 100)):
        climbed = named = 0
        for seed in seeds:
            rng, space = np.random.default_rng(seed), cube(d)
            x = rng.random((20, d))
            away = rng.standard_normal(d)
            top = (x[7] + 0.03 * away / np.linalg.norm(away)).clip(0, 1)

            peak = Function(space, "maximize", partial(_peak, top, height))
            while len(x) < 60:
                x = np.vstack([x, space.encode(peak.study(x, peak.at(x), seed).ask(4))])
            climbed += peak.at(x).max() > 0.9 * peak.at(top[None])[0]
            named += bool(peak.study(x, peak.at(x)).forecaster.suspects())
        yield [d, height, f"{climbed} of {len(seeds)}", named]


def finds_bump(d: int, noise: float, method: str, seed: int) -> bool:
    """Whether 48 evaluations find the ball that holds 5 % of an otherwise flat cube."""
    rng = np.random.default_rng(seed)
    radius = (0.05 * math.gamma(d / 2 + 1)) ** (1 / d) / math.pi**0.5
    top, heights = rng.uniform(radius, 1 - radius, d), []

    def measure(design: dict[str, float]) -> float:
        heights.append(max(1 - ((list(design.values()) - top) ** 2).sum() / radius**2, 0))
        return heights[-1] + noise * rng.standard_normal()

    optimize(measure, cube(d), 48, method, 4, seed, "maximize", target=0.2)
    return max(heights) > 0


def plateaus(seeds: range) -> Rows:
    """Flat but for a bump on 5 % of the space: runs that find it in 48 evaluations."""
    yield ["Variables", "Noise, of the height", "`auto`", "`random`"]
    for d, noise in product((2, 4), (0, 0.02)):
        found = (
            sum(finds_bump(d, noise, each, seed) for seed in seeds) for each in ("auto", "random")
        )
        yield [d, noise, *(f"{count} of {len(seeds)}" for count in found)]


def targets(seeds: range) -> Rows:
    """A positive result over six decades, 36 evaluations, and a target."""
    yield ["Variables", "Target", "Median miss", "Worst miss", "Least of any interval"]
    for d, target in product((2, 4), (0.05, 50)):
        misses, lows = [], []
        for seed in seeds:

            def rate(design: dict[str, float]) -> float:
                u = np.array(list(design.values()))
                return float(10 ** (6 * (0.7 * u[0] ** 1.5 + 0.3 * np.sin(1.5 * u[1:]).mean()) - 3))

            study = optimize(
                rate, cube(d), 36, batch=4, seed=seed, goals=[Goal("value", target=target)]
            )
            misses.append(abs(study.best.value / target - 1))
            anywhere = cube(d).decode(np.random.default_rng(seed).random((200, d)))
            lows.append(study.predict(anywhere)["value"].interval(0.9)[0].min())
        yield [d, target, f"{np.median(misses):.2%}", f"{max(misses):.2%}", f"{min(lows):.1g}"]


def traces(seeds: range) -> Rows:
    """Alloys of iron with a few additions: what 0.1 % of a new one is predicted to change."""
    yield [
        "True exponent",
        "Least amount measured",
        "True change",
        "Predicted change",
        "Error on new alloys",
    ]
    additions = ["Ni", "Co", "Cr", "V", "Cu"]
    space = Space(
        [Mixture({**dict.fromkeys(additions, (0, 20)), "Fe": (0, 100)}, total=100, step=0.1)]
    )
    for power, least in ((1, 2), (1, 0.1), (0.5, 0.1)):
        changes = []
        for seed in seeds:
            rng = np.random.default_rng(seed)
            amounts = least * (20 / least) ** rng.random((250, 5)) * (rng.random((250, 5)) < 0.6)
            amounts[-2:] = [[8, 4, 0, 0, 0], [8, 4, 0.1, 0, 0]]
            u = (amounts / 20) ** power
            y = u @ [1, -2, 6, 3, 1] + 4 * np.sin(3 * u[:, 0] + 2 * u[:, 1]) * (1 - u[:, 2])
            designs = space.decode(np.column_stack([amounts, 100 - amounts.sum(1)]))
            study = Study(space)
            study.tell(designs[:150], y[:150] + 0.1 * rng.standard_normal(150))
            mean = study.predict(designs[150:])["value"].mean
            changes.append([y[-1] - y[-2], mean[-1] - mean[-2], np.std(mean - y[150:])])
        yield [power, f"{least} %", *(f"{each:.3f}" for each in np.mean(changes, 0))]


PARTS = {
    each.__name__: each for each in (typos, alarms, coverage, peaks, plateaus, targets, traces)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--seeds", type=int, default=12)
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    for part in arguments.parts:
        header, *rows = PARTS[part](seeds)
        print(harness.markdown(list(map(str, header)), rows), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
