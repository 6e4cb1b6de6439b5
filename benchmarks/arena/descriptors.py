"""What descriptors are worth on the tables that have them, and what shuffled ones cost.

    DISTOPT_DATA=... python -m benchmarks.arena.descriptors auto

Each figure is a ratio to the same seed without descriptors. Ranks are averaged in logarithms from
15 to 50 experiments. Errors are root mean squares, of a fit to 15 or 40 random results: on other
designs, and on the designs of a third of the largest choice's levels, which the fit never saw.
"""

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np

from benchmarks.arena import harness, tables
from benchmarks.arena.cases import Case
from benchmarks.arena.runs import Method
from distopt import Choice, Space
from distopt.arrays import Floats
from distopt.direction import sign
from distopt.surrogate.model import Observations
from distopt.surrogate.options import SurrogateOptions
from distopt.surrogate.outcome import Outcome

NAMES = ("arylation", "redoxmer-absorption", "redoxmer-solvation", "redoxmer-potential", "band-gap")
KINDS = ("none", "published", "shuffled")
_SIZES, _TESTED = (15, 40), 200

Descriptors = dict[str, dict[str, float]]
"""By level and name."""


@cache
def _published(file: str) -> Descriptors:
    """The descriptors of all the levels in a table."""
    found: Descriptors = defaultdict(dict)
    if file != "arylation":
        for _, level, name, value in tables.rows(f"{file.removeprefix('mf_')}_desc"):
            found[level][name] = float(value)
        return found
    for column, part in enumerate(("base", "ligand", "solvent")):
        level_of = {row[6 + column]: row[column] for row in tables.rows(file)}  # by SMILES
        for _, smiles, *cells in tables.rows(f"arylation_desc_{part}"):
            for number, cell in enumerate(cells):
                with suppress(ValueError):  # Some columns hold text.
                    found[level_of[smiles]][f"{part} {number}"] = float(cell)
    return found


def described(name: str, kind: str, seed: int) -> Case:
    """Return a table's problem with no descriptors, the published ones, or shuffled ones."""
    case = tables.table_case(name)
    if kind == "none":
        return case
    published, rng = _published(tables.SOURCES[name].file), np.random.default_rng(seed)
    space, variables = case.problem.space, []
    for each in space.variables:
        if isinstance(each, Choice) and not each.ordered:
            owners = rng.permutation(each.levels) if kind == "shuffled" else each.levels
            rows = {level: published[o] for level, o in zip(each.levels, owners, strict=True)}
            variables.append(Choice(each.name, each.levels, descriptors=rows))
        else:
            variables.append(each)
    space = Space(variables, candidates=space.candidates)
    return replace(case, problem=replace(case.problem, space=space))


def log_errors(case: Case, seed: int) -> Floats:
    """Return the logarithm of the error on tried and on untried levels, averaged over the sizes."""
    problem, rng = case.problem, np.random.default_rng(seed)
    space = problem.space
    x = space.values(rng.permutation(space.lattice.listing(10**6)))
    largest = x[:, np.diff(space.coding.edges).argmax()]
    levels = rng.permutation(np.unique(largest))
    untried = np.isin(largest, levels[: len(levels) // 3])
    seen, unseen = x[~untried][: max(_SIZES) + _TESTED], x[untried][:_TESTED]

    def losses(rows: Floats) -> Floats:
        return sign(problem.direction) * np.array([*map(problem.objective, space.decode(rows))])

    errors = []
    for n in _SIZES:
        outcome = Outcome(SurrogateOptions(), space.coding, seed, screens=False)
        model = outcome.fit(Observations.exact(space.features(seen[:n]), losses(seen[:n])))
        errors.append(
            [
                np.mean((model.in_units(model.fit.mean(space.features(rows))) - losses(rows)) ** 2)
                for rows in (seen[n:], unseen)
            ]
        )
    return np.log(errors).mean(0) / 2


def measure(name: str, kind: str, method: Method, seed: int) -> list[float]:
    """Return the logarithms of a run's rank and of the two errors."""
    case = described(name, kind, seed)
    ranks = tables.ranks_on(case, method, seed, own_start=True)
    return [np.log(ranks[14:]).mean(), *log_errors(case, seed)]


def main() -> None:
    arguments = harness.parser(__doc__, seeds=8).parse_args()
    seeds = harness.seeds(arguments)
    tasks = list(product(NAMES, KINDS, [arguments.method], seeds))
    logs = np.reshape(
        harness.in_pool(measure, tasks, arguments.processes), (len(NAMES), len(KINDS), -1, 3)
    )
    changes = logs[:, 1:] - logs[:, :1]
    rows = [
        [name, kind, *map(harness.ratio, each[..., k, :, :].reshape(-1, 3).T)]
        for name, each in [*zip(NAMES, changes, strict=True), ("All", changes)]
        for k, kind in enumerate(KINDS[1:])
    ]
    header = ["Table", "Descriptors", "Rank", "Error, tried levels", "Error, untried levels"]
    print(harness.markdown(header, rows))


if __name__ == "__main__":
    main()
