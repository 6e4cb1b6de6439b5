"""The template environment of every HTML page, in which users' text stays text."""

import base64

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from distopt.advice import percent
from distopt.words import show, wish


def page_environment(package: str) -> Environment:
    """Return an escaping environment for the templates of `package`, and those that pages share."""
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(each, ".") for each in (package, "distopt.report")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    environment.filters.update(percent=percent, show=show, wish=wish)
    return environment
