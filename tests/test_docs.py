"""The examples of the README and the manual run, and their links lead somewhere."""

import re
import runpy
import tomllib
from pathlib import Path

import pytest

import distopt
from distopt.methods import METHODS, resolve

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.S | re.M)


def run(page):
    names = {}
    for block in blocks(page, "python"):
        exec(block, names)
    return names


@pytest.mark.parametrize("page", ["README.md", "docs/python.md", "docs/knowledge.md"])
def test_python_examples_run(page):
    assert run(page)["study"].best.meets_limits


def test_the_integrations_page_runs():
    assert len(run("docs/integrations.md")["study"].trials) == 20


def test_the_api_reference_is_current():
    script = runpy.run_path(str(ROOT / "docs/make_api.py"))
    assert script["page"]() == script["PAGE"].read_text(encoding="utf-8"), "run docs/make_api.py"


def test_the_methods_page_is_current(tmp_path):
    for block in blocks("docs/methods.md", "toml"):
        assert resolve(tomllib.loads(block)["methods"][0])
    text = (ROOT / "docs/methods.md").read_text()
    settings = {key for name in METHODS for key in resolve(name).model_dump()} - {"name"}
    assert [key for key in [*METHODS, *settings] if f"`{key}`" not in text] == []

    (tmp_path / "darts.py").write_text(blocks("docs/methods.md", "python")[0])
    space = distopt.Space([distopt.Range("x", 0, 1)])
    study = distopt.optimize(lambda d: d["x"], space, 25, f"{tmp_path}/darts.py:Darts")
    assert (len(study.results), study.diagnostics.fallback) == (25, None)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    broken = []
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{path}#{anchor}")
    assert broken == []
