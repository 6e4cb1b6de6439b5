"""What each kind of knowledge and rule adds to a batch of four, in Python and in a campaign."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import numpy as np

from benchmarks.arena.harness import markdown
from benchmarks.timing.clock import of_function
from benchmarks.timing.inputs import draw, landscape, toml, write_designs
from benchmarks.timing.rounds import suggesting
from distopt import Measurement, Space, Study
from distopt.space import Design
from distopt.spec import Declaration

FEATURES = [
    *("source", "fidelities", "descriptors", "errors", "censored"),
    *("when", "forbid", "shared", "context"),
]
LIGANDS = [f"L{number}" for number in range(12)]
COSTS = {"cheap": 0.1, "real": 1}


@dataclass(frozen=True)
class Laboratory:
    """Two choices and six ranges. Results, source rows, descriptors and rules grow with `scale`."""

    features: tuple[str, ...]
    scale: int

    def keys(self) -> dict[str, Any]:
        ligand = {"type": "choice", "name": "ligand", "levels": LIGANDS}
        dried = {"type": "choice", "name": "dried", "levels": ["no", "yes"]}
        ranges: list[dict[str, Any]] = [
            {"type": "range", "name": f"v{j}", "low": 1, "high": 30, "step": 1} for j in range(6)
        ]
        keys: dict[str, Any] = {"variables": [ligand, dried, *ranges], "constraints": []}
        if "descriptors" in self.features:
            table = np.random.default_rng(3).normal(size=(len(LIGANDS), 100 * self.scale)).round(3)
            rows = ({f"d{j}": each for j, each in enumerate(row)} for row in table.tolist())
            ligand["descriptors"] = dict(zip(LIGANDS, rows, strict=True))
        if "when" in self.features:
            ranges[0]["when"] = {"dried": "yes"}
        if "forbid" in self.features:
            pairs = ({"ligand": LIGANDS[k % 12], "v1": 1 + k % 29} for k in range(10 * self.scale))
            keys["constraints"] = [{"forbid": each} for each in pairs]
        ranges[2]["shared"] = "shared" in self.features
        ranges[3]["context"] = "context" in self.features
        if "fidelities" in self.features:
            keys["fidelities"] = COSTS
        return keys

    def space(self) -> Space:
        declared = Declaration.model_validate(self.keys())
        return Space(declared.variables, declared.constraints)

    def tables(self) -> tuple[tuple[list[Design], list[Any]], tuple[list[Design], list[float]]]:
        """Return the laboratory's own results, and a source's."""
        space, rows = self.space(), 100 * self.scale
        designs = draw(space, 2 * rows)
        values = np.array(landscape(space, designs))
        rough = (3 * values + np.random.default_rng(5).normal(size=2 * rows)).tolist()
        own, limit = designs[:rows], float(np.quantile(values, 0.7))
        results: list[Any] = values[:rows].tolist()
        if "fidelities" in self.features:
            own = [each | {"fidelity": "cheap" if i % 4 else "real"} for i, each in enumerate(own)]
            results = [rough[i] if i % 4 else each for i, each in enumerate(results)]
        for i, value in enumerate(results):
            if "censored" in self.features and value > limit:
                results[i] = str(Measurement(limit, censored=">"))
            elif "errors" in self.features:
                results[i] = str(Measurement(value, 0.1 + i % 3 / 10))
        return (own, results), (designs[rows:], rough[rows:])


def in_python(laboratory: Laboratory) -> Callable[[], object]:
    (own, source), costs = laboratory.tables(), laboratory.keys().get("fidelities")

    def work() -> None:
        study = Study(laboratory.space(), cautious=True, fidelities=costs)
        study.tell(*own)
        if "source" in laboratory.features:
            study.tell(*source, source="old")
        study.explain(study.ask(4))

    return work


def in_campaign(laboratory: Laboratory, scratch: Path) -> Callable[[], object]:
    folder, keys = Path(mkdtemp(dir=scratch)), laboratory.keys()
    for name, (designs, results) in zip(("table", "old"), laboratory.tables(), strict=True):
        write_designs(folder / f"{name}.csv", designs, results)
    keys |= {"table": "table.csv", "goals": [{"column": "y", "direction": "minimize"}]}
    if "source" in laboratory.features:
        keys["sources"] = [{"name": "old", "table": "old.csv"}]
    (folder / "c.toml").write_text("".join(f"{key} = {toml(each)}\n" for key, each in keys.items()))
    return suggesting(folder / "c.toml")


def table(scratch: Path) -> str:
    rows = []
    for name, features in {"none": (), **{f: (f,) for f in FEATURES}, "all": FEATURES}.items():
        sizes = [Laboratory(tuple(features), scale) for scale in (1, 10)]
        costs = [of_function(in_python, each) for each in sizes]
        costs += [of_function(in_campaign, each, scratch) for each in sizes]
        rows.append([name, *(f"{each.seconds:.2f}" for each in costs), f"{costs[-1].mib:.0f}"])
    return markdown(["In use", "Python", "× 10", "`suggest`", "× 10", "Peak MiB"], rows)
