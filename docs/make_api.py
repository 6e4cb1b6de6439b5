"""Writes docs/api.md from the docstrings: `python docs/make_api.py`."""

import inspect
import re
import textwrap
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

PAGE = Path(__file__).with_name("api.md")
PUBLIC = {
    "Studies": "distopt: optimize Study Goal Measurement Experiment",
    "Spaces": "distopt: Space Range Choice Mixture Constraint Forbid",
    "What a study returns": "distopt.findings: Result; distopt.advice: Explanation Outlook; "
    "distopt.surrogate.forecast: Prediction Usefulness",
    "Jobs and their results": "distopt.job: Job; distopt.runtime: run; distopt: load_results; "
    "distopt.store: load; distopt.problems: Problem",
    "Ray Tune and Optuna": "distopt.integrations.tune: Searcher; "
    "distopt.integrations.optuna: Sampler",
    "Errors": "distopt: DistoptError InputError SpaceExhausted",
}
MEMBERS = {
    "Study": "ask tell start finish reserve withdraw rounds pending results experiments best front "
    "suspects spent predict explain outlook usefulness to_dataframe save load",
    "Space": "from_candidates restrict candidates dropped",
    "Measurement": "parse",
    "Experiment": "ended measurements",
    "Outlook": "little_left",
    "Prediction": "mean sd interval chance",
    "Job": "read",
}
_SECTION = re.compile(r"^(Args|Attributes|Returns|Raises|Example):\n", re.MULTILINE)


def signature(thing: object) -> str:
    """Return the arguments and their defaults, without annotations."""
    if not callable(thing) or (inspect.isclass(thing) and issubclass(thing, Exception)):
        return ""
    if hasattr(thing, "model_rebuild"):  # Settings have no signature until they are first used.
        thing.model_rebuild()
    shown = [
        each.replace(annotation=each.empty)
        for name, each in inspect.signature(thing).parameters.items()
        if name not in ("self", "type")
    ]
    return str(inspect.Signature(shown))


def markdown(docstring: str) -> Iterator[str]:
    """Yield the blocks of a docstring in Google's style."""
    summary, *sections = _SECTION.split(docstring)
    yield summary.strip()
    for title, indented in zip(sections[::2], sections[1::2], strict=True):
        body = textwrap.dedent(indented).strip()
        if title == "Example":
            yield f"```pycon\n{body}\n```"
        elif title == "Returns":
            yield f"Returns: {body}"
        else:
            entries = (
                " ".join(each.split()).split(": ", 1) for each in re.split(r"\n(?=\S)", body)
            )
            rows = (f"| `{name}` | {text.replace('|', '&#124;')} |" for name, text in entries)
            yield "\n".join([f"| {title} | |", "|---|---|", *rows])


def blocks() -> Iterator[str]:
    yield "# API reference"
    yield "`python docs/make_api.py` writes this page from the docstrings."
    for heading, modules in PUBLIC.items():
        yield f"## {heading}"
        for module, names in (each.split(": ") for each in modules.split("; ")):
            for name in names.split():
                thing = getattr(import_module(module), name)
                call = textwrap.fill(
                    f"{module}.{name}{signature(thing)}", 100, subsequent_indent="    "
                )
                yield f"### {name}\n\n```text\n{call}\n```"
                yield from markdown(inspect.getdoc(thing) or "")
                for key in MEMBERS.get(name, "").split():
                    member = getattr(thing, key)
                    yield f"#### `{name}.{key}{signature(member)}`"
                    yield from markdown(inspect.getdoc(member) or "")


def page() -> str:
    return "\n\n".join(filter(None, blocks())) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
