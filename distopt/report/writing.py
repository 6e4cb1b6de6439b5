"""Write a whole report: the page, the figures and the table of comparisons."""

import io
import os
import re
from collections.abc import Iterable, Sequence

import pyarrow.parquet as pq

from distopt.console import progress
from distopt.errors import InputError
from distopt.report.comparisons import to_table
from distopt.report.loading import load_cases
from distopt.report.summary import Summary
from distopt.store import Folder, read_manifest
from distopt.store.folder import Location

PAGE = "report.html"
COMPARISONS = "comparisons.parquet"
FIGURES = "figures"


def write_report(
    folders: Location | Sequence[Location],
    out: Location | None = None,
    at: int | None = None,
    *,
    overwrite: bool = False,
) -> list[Summary]:
    """Write `report.html`, `comparisons.parquet` and `figures/`. An earlier report is replaced.

    Args:
        folders: One results folder or several, as paths or URIs.
        out: Where to write; by default into the first folder.
        at: Compare no later than this evaluation or, with fidelities, this cost.
        overwrite: Whether files that no report wrote may be replaced.

    Returns:
        What the report says of each problem and size.

    Example:
        >>> write_report(["results/bo", "results/dqn"], out="results/both")  # doctest: +SKIP
    """
    from distopt.report.canvas import Palette
    from distopt.report.ownership import EarlierReport
    from distopt.report.page import Section, render_page

    if at is not None and at < 1:
        raise InputError(f"cannot compare at evaluation {at}. Evaluations count from 1.")
    sources = [folders] if isinstance(folders, str | os.PathLike) else list(folders)
    cases = load_cases(*sources)
    summaries = [Summary(case, at) for case in cases]
    destination = Folder(sources[0] if out is None else out)
    earlier = EarlierReport(destination, PAGE)
    if not overwrite:
        earlier.check([PAGE, COMPARISONS])

    palette = Palette(runs.method for case in cases for runs in case.methods.values())
    sections, files = [], dict[str, bytes]()
    slugs = _slugs(case.problem.name for case in cases)
    with progress("Writing the report", len(slugs) if len(slugs) > 1 else None) as update:
        for name, slug in slugs.items():
            own = [each for each in summaries if each.case.problem.name == name]
            sections.append(Section.of(name, slug, own, palette))
            for stem, picture in sections[-1].files.items():
                files |= {f"{FIGURES}/{stem}.{end}": data for end, data in picture.files.items()}
            update(advance=1)
    if not overwrite:
        earlier.check(files)

    buffer = io.BytesIO()
    pq.write_table(to_table([pair for each in summaries for pair in each.comparisons]), buffer)
    manifests = {str(Folder(source)): read_manifest(source) for source in sources}
    files |= {COMPARISONS: buffer.getvalue(), PAGE: render_page(sections, manifests).encode()}
    earlier.remove_figures(keep=files)
    for name, data in files.items():
        destination.write(name, data)
    return summaries


def _slugs(names: Iterable[str]) -> dict[str, str]:
    """Give each name a different stem that is safe in a file name."""
    slugs: dict[str, str] = {}
    for name in dict.fromkeys(names):
        slug = stem = re.sub(r"[^a-z0-9]+", "-", name.lower())[:60].strip("-") or "problem"
        count = 1
        while slug in slugs.values():
            count += 1
            slug = f"{stem}-{count}"
        slugs[name] = slug
    return slugs
