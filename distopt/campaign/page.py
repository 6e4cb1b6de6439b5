"""The status as one HTML page that needs no other file and runs no script."""

from pathlib import Path

from distopt import __version__
from distopt.campaign.file import Campaign
from distopt.campaign.status import Status
from distopt.files import replacing
from distopt.progress import progress
from distopt.report.answer_figures import draw_answer
from distopt.report.templates import page_environment

GENERATOR = "distopt campaign status"


def page_path(campaign: Campaign, out: Path | None, *, overwrite: bool) -> Path:
    """Return where the page goes. It may replace an earlier status page, but nothing else."""
    path = out or campaign.path.with_name(f"{campaign.path.stem}-status.html")
    if path.is_file():
        with path.open("rb") as file:
            overwrite |= f'content="{GENERATOR}"'.encode() in file.read(500)
    campaign.check_output(path, overwrite=overwrite)
    return path


def write_page(status: Status, path: Path) -> None:
    template = page_environment(__package__).get_template("status.html")
    with progress("Drawing the figures"):
        figures = draw_answer(status.analysis)
    text = template.render(
        status=status,
        campaign=status.campaign,
        figures=figures,
        generator=GENERATOR,
        version=__version__,
    )
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")
