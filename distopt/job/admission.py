"""Admit a job to a results folder: nothing already there may come from other settings."""

import json
import platform
from collections.abc import Callable
from contextlib import suppress
from importlib import metadata
from typing import TypeVar

from distopt import __version__
from distopt.errors import InputError
from distopt.job.plan import Plan
from distopt.store import MethodRecord, ProblemRecord, TrialKey
from distopt.store.manifest import differences
from distopt.store.writer import Writer

Record = TypeVar("Record", ProblemRecord, MethodRecord)

_LIBRARIES = ("ray", "torch", "gpytorch", "botorch", "numpy", "scipy", "pyarrow")


def admit(plan: Plan, writer: Writer, accept_edits: bool = False) -> list[TrialKey]:
    """Record the job in the manifest, and return the trials that are still to run.

    Settings may change only for a problem or method that has no successful evaluation yet.
    """
    stale: set[TrialKey] = set()

    def compare(
        old: Record | None, new: Record, what: str, has: Callable[[TrialKey], bool]
    ) -> None:
        if old is None:
            return
        before, after = (
            json.loads(each.model_dump_json(exclude={"sources", "optimum", "given", "initial_design"})) for each in (old, new)
        )
        changed = differences(before.pop("settings"), after.pop("settings"))
        changed += differences(before, after)
        edited = [name for name in new.sources | old.sources if _edited(old, new, name)]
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

    old = writer.manifest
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

    missing = [key for key in plan if key not in writer.finished]
    writer.discard(stale)
    update = {
        "problems": list(problems.values()),
        "methods": list(methods.values()),
        "seeds": sorted({*old.seeds, *plan.job.seeds}),
        "libraries": _libraries() if missing else old.libraries,
    }
    if (new := old.model_copy(update=update)) != old:
        writer.save_manifest(new)
    return missing


def _edited(old: Record, new: Record, name: str) -> bool:
    return old.sources.get(name) != new.sources.get(name)


def _libraries() -> dict[str, str]:
    versions = {"distopt": __version__, "python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions
