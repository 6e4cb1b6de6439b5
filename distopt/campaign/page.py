"""The status as one HTML page that needs no other file and runs no script."""

from pathlib import Path

from distopt import __version__
from distopt.campaign.figures import draw
from distopt.campaign.file import Campaign
from distopt.campaign.status import Status
from distopt.campaign.trust import UNCHECKED
from distopt.files import replacing
from distopt.report.templates import page_environment
from distopt.words import show, wish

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
    environment = page_environment(__package__)
    environment.filters.update(show=show, wish=wish)
    text = environment.get_template("status.html").render(
        status=status,
        campaign=status.campaign,
        figures=draw(status),
        unchecked=UNCHECKED,
        generator=GENERATOR,
        version=__version__,
    )
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")
