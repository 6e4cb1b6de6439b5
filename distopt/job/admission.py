"""Admit a job to a results folder: nothing already there may come from other settings."""

import json
import platform
from collections.abc import Callable
from contextlib import suppress
from importlib import metadata
from typing import Any, TypeVar

from distopt import __version__
from distopt.errors import InputError
from distopt.fidelities import Fidelities
from distopt.job.plan import Plan
from distopt.methods import resolve
from distopt.store import MethodRecord, ProblemRecord, TrialKey
from distopt.store.manifest import FORMAT_VERSION, Manifest, differences
from distopt.store.writer import Writer

AnyRecord = TypeVar("AnyRecord", ProblemRecord, MethodRecord)

_LIBRARIES = ("ray", "torch", "gpytorch", "botorch", "numpy", "scipy", "pyarrow")


def admit(plan: Plan, writer: Writer, accept_edits: bool = False) -> list[TrialKey]:
    """Record the job in the manifest, and return the trials that have something left to run.

    Settings may change only for a problem or method that has no successful evaluation yet. How
    long a method runs, and how many evaluations at once, may always change.
    """
    old, stale = writer.manifest, set[TrialKey]()
    plan.adopt(old.defaults)

    def compare(
        was: AnyRecord | None, new: AnyRecord, what: str, has: Callable[[TrialKey], bool]
    ) -> None:
        if was is None:
            return
        changed, edited = _changes(was, new), _edits(was, new, old)
        if not changed and (accept_edits or not edited):
            return
        if not any(map(has, writer.successful)):
            stale.update(filter(has, writer.started))
            return
        start = f"{plan.job.where}: {writer.folder} holds results of {what} under other settings"
        if changed:
            raise InputError(
                f"{start}: {'; '.join(list(dict.fromkeys(changed))[:5])}. "
                "Restore them, choose another --out folder, or give it a new name or label."
            )
        raise InputError(
            f"{start}: {', '.join(edited[:5])} changed. Choose another --out folder, "
            "or add --accept-edits if the stored values still hold."
        )

    problems = {(record.name, record.dim): record for record in old.problems}
    for name, case in plan.cases.items():
        what = f"problem {name[0]!r}"
        compare(problems.get(name), case.record, what, lambda key: key[:2] == name)  # noqa: B023
        problems[name] = case.record
    methods = {record.label: record for record in old.methods}
    for label, each in plan.contenders.items():
        what = f"method {label!r}"
        compare(methods.get(label), each.record, what, lambda key: key.method == label)  # noqa: B023
        methods[label] = each.record

    missing = [key for key in plan if key in stale or _has_more_to_do(key, plan, writer)]
    for was in () if missing else old.methods:  # They ran without this release's new defaults.
        methods[was.label] = methods[was.label].model_copy(update={"settings": was.settings})
    update = {
        "problems": list(problems.values()),
        "methods": list(methods.values()),
        "seeds": sorted({*old.seeds, *plan.job.seeds}),
        "libraries": _libraries() if missing else old.libraries,
    }
    # A folder of an older format stays as it is while there is nothing to add to it.
    if missing or accept_edits or old.format_version == FORMAT_VERSION:
        writer.upgrade()
        writer.discard(stale)
        if (new := writer.manifest.model_copy(update=update)) != writer.manifest:
            writer.save_manifest(new)
        writer.save_earlier(
            plan.cases, [row for c in plan.cases.values() for row in c.earlier_rows]
        )
    return missing


def _has_more_to_do(key: TrialKey, plan: Plan, writer: Writer) -> bool:
    if (row := writer.finished.get(key)) is None:
        return True
    budget = plan.contenders[key.method].record.budget
    fidelities = Fidelities(plan.cases[key.problem, key.dim].record.fidelities)
    left = budget - (row["cost"] if fidelities.costs else row["evaluations"] or 0)
    affordable = fidelities.affordable(left, fidelities.real) > 0
    return row["stopped"] in ("budget", "time_limit") and affordable


def _changes(was: AnyRecord, new: AnyRecord) -> list[str]:
    """Compare what the user declared, as this release reads it: a new default is no change."""
    before, after = (json.loads(json.dumps(_declared(each))) for each in (was, new))
    if isinstance(was, MethodRecord) and (was.parallel or new.parallel):
        del before["batch"], after["batch"]
    return differences(before.pop("settings"), after.pop("settings")) + differences(before, after)


def _declared(record: ProblemRecord | MethodRecord) -> dict[str, Any]:
    if isinstance(record, MethodRecord):
        settings = record.settings
        with suppress(InputError):  # a setting that this release lacks shows as a change
            settings = resolve(record.given).model_dump(mode="json")
        keys = {"name", "batch", "initial", "initial_design"}
        return {**record.model_dump(include=keys), "settings": settings}
    return {
        **record.model_dump(include={"direction", "target", "goals", "fidelities", "fixed"}),
        "variables": [each.model_dump(exclude={"log"}) for each in record.variables],
        "settings": record.settings
        | record.declaration.model_dump(exclude={"goals", "fidelities"}),
    }


def _edits(was: AnyRecord, new: AnyRecord, manifest: Manifest) -> list[str]:
    """Name the files, and the keys that count as files, that differ."""
    names = list(new.sources | was.sources)
    if manifest.format_version == 1:  # It watched other files, so one that a side lacks is no edit.
        shared = was.sources.keys() & new.sources.keys() | {"env", "start_from"}
        names = [name for name in names if name in shared]
    edited = [name for name in names if was.sources.get(name) != new.sources.get(name)]
    # The same bytes of a table may be read as other values by another release.
    if "inputs" in new.settings and getattr(was, "optimum", 0) != getattr(new, "optimum", 0):
        edited.append("the best value read from its table")
    return edited


def _libraries() -> dict[str, str]:
    versions = {"distopt": __version__, "python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions
