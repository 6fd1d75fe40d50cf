"""Run the examples of the README and of every page under docs/."""

import doctest
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import sparseggm as sg

ROOT = Path(__file__).parents[1]
EXAMPLE = re.compile(r"^```(python|pycon|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def assert_prints(command, expected):
    words = [sys.executable, "-m", *shlex.split(command)]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    output = subprocess.run(words, env=environment, capture_output=True, text=True).stdout
    assert rounded(output) == rounded(expected)


def rounded(text):
    """The last digits of a number depend on the processor."""
    return re.sub(r"\d+\.\d+", lambda number: f"{float(number[0]):.10g}", text)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if EXAMPLE.search(page.read_text("utf-8"))],
    ids=lambda p: p.name,
)
def test_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "graphs", tmp_path / "graphs")
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "example"}
    for kind, code in EXAMPLE.findall(page.read_text("utf-8")):
        if kind == "python":
            exec(compile(code, page.name, "exec"), names)
        elif kind == "console":
            for command, expected in re.findall(r"^\$ (.*)\n([^$]*)", code, re.MULTILINE):
                assert_prints(command, expected)
        else:
            example = doctest.DocTestParser().get_doctest(code, names, page.name, None, 0)
            assert doctest.DocTestRunner().run(example, clear_globs=False).failed == 0
            names = example.globs


def prose(page):
    return EXAMPLE.sub("", page.read_text("utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([\w./-]*)(?:#([\w-]+))?\)", prose(page)):
        target = page.parent / name if name else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_reference_lists_every_public_name():
    classes = (
        sg.GraphicalModel,
        sg.ConstrainedModel,
        sg.Gaussian,
        sg.GaussianDAG,
        sg.IndependenceGraph,
        sg.StateSpaceModel,
    )
    names = {name for cls in classes for name in dir(cls) if not name.startswith("_")}
    names |= {*sg.__all__, *sg.plot.__all__}
    assert not names - set(re.findall(r"\w+", (ROOT / "docs/reference.md").read_text("utf-8")))
