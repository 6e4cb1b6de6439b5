"""What cheaper fidelities save: the cost at which the best design has had its real measurement.

    DISTOPT_DATA=... python -m benchmarks.knowledge.fidelities auto --seeds 20

A real measurement costs 1. Beside the method's own choice of fidelity stand the real one alone,
and "screen, then verify": measure every design cheaply, then verify them in that order. On a
function, where designs are countless, screening is 100 designs of the method's search.
"""

import math
import os
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.arena import harness
from benchmarks.arena.runs import Method
from benchmarks.arena.tables import SOURCES, measurements
from distopt import Range, Space, SpaceExhausted, Study, direction
from distopt.arrays import Floats
from distopt.space import Design

Function = Callable[[Design], float]
_SCREENED = 100


@dataclass(frozen=True)
class Case:
    """Something to minimise until its real value reaches `goal`."""

    space: Space
    functions: dict[str, Function]
    costs: dict[str, float]
    """The cheapest first, and "real" last."""
    goal: float
    budget: float


def _table(name: str, cheap_column: int, cost: float, budget: float) -> Case:
    sign = direction.sign(SOURCES[name].direction)
    designs, real = measurements(name)
    path = Path(os.environ["DISTOPT_DATA"], f"{SOURCES[name].file}.csv")
    cheap = np.loadtxt(path, delimiter=",", skiprows=1, usecols=cheap_column, quotechar='"')
    rows = {tuple(design.values()): row for row, design in enumerate(designs)}

    def reader(values: Floats) -> Function:
        return lambda design: sign * values[rows[tuple(design[key] for key in designs[0])]]

    functions = {"cheap": reader(cheap), "real": reader(real)}
    costs = {"cheap": cost, "real": 1}
    return Case(Space.from_candidates(designs), functions, costs, min(sign * real), budget)


def _cube(
    size: int, function: Callable[[Floats, float], float], **errors: float
) -> tuple[Space, dict[str, Function]]:
    """A function of the unit cube, and of how wrong each fidelity is."""
    space = Space([Range(f"x{j}", 0, 1) for j in range(size)])

    def at(error: float) -> Function:
        return lambda design: function(np.array([design[name] for name in space.names]), error)

    return space, {name: at(error) for name, error in (errors | {"real": 0}).items()}


def _branin(x: Floats, error: float) -> float:
    """Branin's function. An error moves its minima."""
    a, b = 15 * x[0] - 5, 15 * x[1]
    valley = (
        b - (5.1 / (4 * math.pi**2) - 0.02 * error) * a**2 + (5 / math.pi - 0.2 * error) * a - 6
    )
    return float(valley**2 + 10 * (1 - 1 / (8 * math.pi) - 0.1 * error) * math.cos(a) + 10)


_ROTATION = np.linalg.qr(np.random.default_rng(0).normal(size=(6, 6)))[0]


def _well(x: Floats, error: float) -> float:
    """A tilted well of depth 3. An error shifts it, and changes the scale and the level."""
    offsets = _ROTATION @ (x - np.linspace(0.3, 0.7, 6) + 0.02 * error)
    return float(error - (3 + error) / (1 + np.geomspace(2, 16, 6) @ offsets**2))


@cache
def case(name: str) -> Case:
    """Return a case; "<name> useless" has noise, with the same spread, for its cheap values."""
    name, _, useless = name.partition(" ")
    if useless:
        base = case(name)
        drawn = base.space.decode(
            base.space.values(base.space.sample(np.random.default_rng(0), 500))
        )
        values = list(map(base.functions["cheap"], drawn))

        def noise(design: Design) -> float:
            return values[zlib.crc32(repr([design[n] for n in base.space.names]).encode()) % 500]

        return replace(base, functions=base.functions | {"cheap": noise})
    two, three = {"cheap": 0.1, "real": 1}, {"cheap": 0.02, "medium": 0.15, "real": 1}
    makers: dict[str, Callable[[], Case]] = {
        "frameworks": lambda: _table("framework", 15, 0.065, 80),
        "perovskites": lambda: _table("band-gap", 3, 0.1, 60),
        "branin": lambda: Case(*_cube(2, _branin, cheap=1), two, 0.45, 50),
        "well": lambda: Case(*_cube(6, _well, cheap=1), two, -2.85, 80),
        "well-3": lambda: Case(*_cube(6, _well, cheap=2, medium=0.5), three, -2.85, 80),
    }
    return makers[name]()


NAMES = (
    *("frameworks", "perovskites", "branin", "well", "well-3"),
    *("frameworks useless", "perovskites useless", "branin useless"),
)


def _cost(problem: Case, designs: Iterable[Design]) -> float:
    """The cost up to the first real value that reaches the goal; at most the budget."""
    spent = 0.0
    for design in designs:
        spent += problem.costs[name := design.get("fidelity", "real")]
        if name == "real" and problem.functions[name](design) <= problem.goal:
            return spent
    return problem.budget


def _search(problem: Case, study: Study, batch: int, budget: float, only: str) -> Iterable[Design]:
    while study.spent < budget:
        try:
            designs = study.ask(batch)
        except SpaceExhausted:
            return
        yield from designs
        study.tell(
            designs, [problem.functions[each.get("fidelity", only)](each) for each in designs]
        )


def cost(name: str, method: Method, strategy: str, batch: int, seed: int) -> float:
    """Return what one run spends to reach the goal."""
    problem = case(name)
    costs = problem.costs if strategy == "chosen" else None
    study = Study(problem.space, method, seed=seed, fidelities=costs)
    if strategy != "screened":
        return _cost(problem, _search(problem, study, batch, problem.budget, "real"))
    designs = problem.space.candidates or list(_search(problem, study, 4, _SCREENED, "cheap"))
    ordered = sorted(designs, key=problem.functions["cheap"])
    return min(
        _cost(problem, [each | {"fidelity": "cheap"} for each in designs] + ordered), problem.budget
    )


def main() -> None:
    parser = harness.parser(__doc__, seeds=20)
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--problems", nargs="+", choices=NAMES, default=NAMES)
    arguments, rows = parser.parse_args(), []

    @cache
    def logs(name: str, strategy: str) -> Floats:
        tasks = [
            (name, arguments.method, strategy, arguments.batch, seed)
            for seed in harness.seeds(arguments)
        ]
        return np.log(harness.in_pool(cost, tasks, arguments.processes))

    for name in arguments.problems:
        alone = logs(name.partition(" ")[0].removesuffix("-3"), "alone")
        chosen, screened = logs(name, "chosen"), logs(name, "screened")
        shown = [f"{np.exp(each.mean()):.1f}" for each in (alone, screened, chosen)]
        rows.append([name, *shown, harness.ratio(chosen - alone)])
    header = ["Problem", "Real alone", "Screen, then verify", "Chosen", "Chosen over alone"]
    print(harness.markdown(header, rows))


if __name__ == "__main__":
    main()
