"""The report as one HTML page that needs no other file and runs no script."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from distopt import __version__
from distopt.report.answer_figures import Figures, draw_answer
from distopt.report.canvas import CREATOR, Palette, Picture
from distopt.report.comparisons import ALPHA
from distopt.report.figures import draw_figures
from distopt.report.summary import Summary
from distopt.report.templates import page_environment
from distopt.report.text import MISSING, Listing
from distopt.report.timeline import draw_timelines, slot_use, timelines
from distopt.store import Manifest


@dataclass(frozen=True)
class Lead:
    """What comes first for the user's own problem: the answer, the failures and the slots."""

    summary: Summary
    figures: Figures
    slots: Listing
    timeline: Picture | None

    @classmethod
    def of(cls, summary: Summary) -> "Lead":
        lines = timelines(summary.case)
        figures = draw_answer(summary.analysis, in_order=not summary.compares)
        return cls(summary, figures, slot_use(lines), draw_timelines(lines) if lines else None)


@dataclass(frozen=True)
class Section:
    """One problem, at each of its sizes. `pictures` compare its methods."""

    name: str
    slug: str
    sizes: Sequence[Summary]
    leads: Sequence[Lead]
    pictures: Sequence[Picture]

    @classmethod
    def of(cls, name: str, slug: str, sizes: Sequence[Summary], palette: Palette) -> "Section":
        leads = [Lead.of(summary) for summary in sizes if summary.case.problem.is_own]
        return cls(name, slug, sizes, leads, list(draw_figures(sizes, palette)))

    @cached_property
    def files(self) -> dict[str, Picture]:
        """Each figure under the stem of its files."""
        files = {f"{picture.kind}-{self.slug}": picture for picture in self.pictures}
        for lead in self.leads:
            size = f"{lead.summary.case.problem.dim}d-" if len(self.sizes) > 1 else ""
            for picture in filter(None, [*lead.figures, lead.timeline]):
                files[f"{picture.kind}-{size}{self.slug}"] = picture
        return files

    def stem(self, picture: Picture) -> str:
        return next(stem for stem, each in self.files.items() if each is picture)


def render_page(sections: Sequence[Section], manifests: Mapping[str, Manifest]) -> str:
    summaries = [summary for section in sections for summary in section.sizes]
    trials = [trial for summary in summaries for trial in summary.case.trials]
    template = page_environment(__package__).get_template("page.html")
    return template.render(
        sections=sections,
        summaries=summaries,
        statuses=[trial.status for trial in trials],
        evaluations=f"{sum(len(trial.y) for trial in trials):,}",
        folders={name: (_settings(name, each), each.libraries) for name, each in manifests.items()},
        alpha=ALPHA,
        generator=CREATOR,
        version=__version__,
    )


def _settings(folder: str, manifest: Manifest) -> Listing:
    rows = []
    for method in manifest.methods:
        settings = (
            f"{k} = {json.dumps(v, ensure_ascii=False)}" for k, v in method.settings.items()
        )
        initial = sorted({method.initial_on(problem) for problem in manifest.problems})
        sizes = f"{method.budget:,}", ", ".join(map(str, initial)), f"{method.batch:,}"
        rows.append([method.label, *sizes, str(method.parallel or MISSING), ", ".join(settings)])
    header = ["Method", "Budget", "Initial", "Batch", "Parallel", "Settings"]
    return Listing(f"Methods in {folder}", header, rows, words=(0, 5))
