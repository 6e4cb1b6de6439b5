"""The status as one HTML page that needs no other file and runs no script."""

import base64
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from distopt import __version__
from distopt.campaign.figures import draw
from distopt.campaign.file import Campaign
from distopt.campaign.status import Status
from distopt.campaign.trust import UNCHECKED
from distopt.campaign.words import show, wish
from distopt.files import replacing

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
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        show=show, wish=wish, base64=lambda content: base64.b64encode(content).decode()
    )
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
