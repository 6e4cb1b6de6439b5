"""Read one results folder or several, as tables or as cases."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from pathlib import PurePath
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from distopt import store
from distopt.arrays import Floats, Ints
from distopt.errors import InputError, unknown
from distopt.report.cases import Case, Runs, Trial
from distopt.store import KEYS, Folder, TrialKey
from distopt.store.folder import Location

_ORDER = {"evaluations": ["evaluation"], "rounds": ["round"], "trials": []}
_DIAGNOSTICS = [each.name for each in store.ROUNDS if pa.types.is_floating(each.type)]


def load_results(
    *folders: Location,
    table: Literal["evaluations", "rounds", "trials"] = "evaluations",
    pandas: bool = False,
) -> Any:
    """Return a stored table as a `pyarrow.Table`, or with `pandas=True` as a `DataFrame`.

    Rows are in order of problem, size, method, seed and evaluation. With several folders, a
    last column, `folder`, says where each row is from.
    """
    if table not in _ORDER:
        raise unknown("table", table, _ORDER)
    parts = []
    for folder in _folders(folders):
        store.read_manifest(folder)
        part = store.read_table(folder, table).combine_chunks()
        part = part.sort_by([(name, "ascending") for name in (*KEYS, *_ORDER[table])])
        if len(folders) > 1:
            part = part.append_column("folder", pa.repeat(str(folder), len(part)))
        parts.append(part)
    whole = pa.concat_tables(parts)
    return whole.to_pandas() if pandas else whole


def load_cases(*folders: Location) -> list[Case]:
    """Return every problem and size that has results, in the order of the jobs.

    Folders that share a name and its settings pool their seeds. A name that a later folder uses
    for other settings has that folder added to it, so that unlike runs are never mixed.
    """
    cases: dict[tuple[str, int], Case] = {}
    problem_names, method_labels = _Names(), _Names()
    for folder in _folders(folders):
        manifest, trials = _read(folder)
        for name in dict.fromkeys(record.name for record in manifest.problems):
            sizes = {record.dim: record for record in manifest.problems if record.name == name}
            shown = problem_names.claim(name, sizes, folder)
            for dim, record in sizes.items():
                problem = record.model_copy(update={"name": shown})
                case = cases.setdefault((shown, dim), Case(problem))
                for method in manifest.methods:
                    if found := trials.get((name, dim, method.label)):
                        label = method_labels.claim(method.label, {shown: method}, folder)
                        relabelled = method.model_copy(update={"label": label})
                        runs = case.methods.setdefault(label, Runs(problem, relabelled))
                        case.notes.extend(_pool(runs, found, folder))
                    else:
                        case.notes.append(f"{method.label}: {folder} has no results for it here.")
    order = {name: index for index, name in enumerate(dict.fromkeys(name for name, _ in cases))}
    keys = sorted(cases, key=lambda key: (order[key[0]], key[1]))
    return [cases[key] for key in keys if cases[key].methods]


class _Names:
    """Gives a name to what a folder defines, apart from any other definition of that name."""

    def __init__(self) -> None:
        self._taken: dict[str, dict[Any, object]] = {}

    def claim(self, name: str, definitions: Mapping[Any, object], folder: Folder) -> str:
        earlier = [taken for taken in self._taken if taken.startswith(f"{name} [")]
        fresh = [f"{name} [{place}]" for place in (PurePath(str(folder)).name, folder)]
        for candidate in (name, *earlier, *fresh):
            known = self._taken.setdefault(candidate, {})
            same_kind = candidate in (name, *fresh) or known.keys() & definitions.keys()
            if same_kind and all(known.get(k, v) == v for k, v in definitions.items()):
                known.update(definitions)
                return candidate
        raise InputError(f"{folder}: {name!r} is taken by other settings. Report on it alone.")


def _pool(runs: Runs, trials: Mapping[int, Trial], folder: Folder) -> Iterator[str]:
    """Add trials to `runs`; of two with one seed, keep the more complete, or else the first."""
    if repeated := len(runs.trials.keys() & trials.keys()):
        yield f"{runs.method.label}: {folder} repeats {repeated} of the seeds, each counted once."
    for seed, trial in trials.items():
        rivals = runs.trials.get(seed, trial), trial
        runs.trials[seed] = max(rivals, key=lambda each: (each.status == "ok", len(each.best)))


def _folders(locations: Iterable[Location]) -> list[Folder]:
    folders = [Folder(location) for location in locations]
    if not folders:
        raise InputError("give at least one results folder")
    return folders


def _read(folder: Folder) -> tuple[store.Manifest, dict[Hashable, dict[int, Trial]]]:
    """Return a folder's manifest, and its trials under (problem, dim, method) and seed."""
    store.read_manifest(folder)
    # In the reverse of the order of writing, so that a finished trial has all its rows.
    summaries = {TrialKey.of(row): row for row in store.read_table(folder, "trials").to_pylist()}
    rounds = store.read_table(folder, "rounds", [*KEYS, "evaluation", *_DIAGNOSTICS])
    table = store.read_table(folder, "evaluations", [*KEYS, "evaluation", "x", "value", "best"])
    manifest = store.read_manifest(folder)

    round_rows, rows = _rows_by_trial(rounds), _rows_by_trial(table)
    diagnostics = {name: _numbers(rounds[name]) for name in ("evaluation", *_DIAGNOSTICS)}
    counts, value, best = (_numbers(table[name]) for name in ("evaluation", "value", "best"))
    designs = table["x"].combine_chunks()
    flat, starts = _numbers(designs.values), designs.offsets.to_numpy()
    widths = {(record.name, record.dim): len(record.variables) for record in manifest.problems}

    trials: dict[Hashable, dict[int, Trial]] = defaultdict(dict)
    for key in dict.fromkeys([*rows, *summaries]):
        own = rows.get(key, np.arange(0))
        own = own[counts[own] == np.arange(1, len(own) + 1)]  # up to the first gap
        x = flat[starts[own, None] + np.arange(widths[key.problem, key.dim])]
        measured = {k: v[round_rows[key]] for k, v in diagnostics.items() if key in round_rows}
        trial = Trial(x, value[own], best[own], measured, summaries.get(key, {}))
        trials[key[:3]][key.seed] = trial
    return manifest, trials


def _rows_by_trial(table: pa.Table) -> dict[TrialKey, Ints]:
    """Return each trial's row numbers, in order of evaluation and without repeats."""
    frame = table.select(KEYS).to_pandas(strings_to_categorical=True)
    counts = table["evaluation"].to_numpy()
    return {
        TrialKey(problem, int(dim), method, int(seed)): rows[
            np.unique(counts[rows], return_index=True)[1]
        ]
        for (problem, dim, method, seed), rows in frame.groupby(KEYS, observed=True).indices.items()
    }


def _numbers(column: Any) -> Floats:
    return np.asarray(column.to_numpy(zero_copy_only=False), dtype=np.float64)
