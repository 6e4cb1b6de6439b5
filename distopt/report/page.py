"""The report as one HTML page that needs no other file and runs no script."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from distopt import __version__
from distopt.report.canvas import Picture
from distopt.report.comparisons import ALPHA
from distopt.report.summary import Summary, Table
from distopt.report.templates import page_environment
from distopt.store import Manifest


@dataclass(frozen=True)
class Section:
    """One problem, at each of its sizes."""

    name: str
    slug: str
    sizes: Sequence[Summary]
    pictures: Sequence[Picture]


def render_page(sections: Sequence[Section], manifests: Mapping[str, Manifest]) -> str:
    environment = page_environment(__package__)
    trials = [
        trial
        for section in sections
        for summary in section.sizes
        for runs in summary.case.methods.values()
        for trial in runs.trials.values()
    ]
    return environment.get_template("page.html").render(
        sections=sections,
        statuses=[trial.status for trial in trials],
        evaluations=f"{sum(len(trial.value) for trial in trials):,}",
        folders={name: (_settings(name, each), each.libraries) for name, each in manifests.items()},
        alpha=ALPHA,
        version=__version__,
    )


def _settings(folder: str, manifest: Manifest) -> Table:
    rows = []
    for method in manifest.methods:
        settings = (
            f"{k} = {json.dumps(v, ensure_ascii=False)}" for k, v in method.settings.items()
        )
        sizes = (f"{size:,}" for size in (method.budget, method.initial, method.batch))
        rows.append([method.label, *sizes, ", ".join(settings)])
    header = ["Method", "Budget", "Initial", "Batch", "Settings"]
    return Table(f"Methods in {folder}", header, rows, words=(0, 4))
