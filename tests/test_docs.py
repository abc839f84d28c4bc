"""Every code sample in the manual and in docstrings runs, and so does every example."""

import doctest
import importlib
import re
import runpy
import sys
from pathlib import Path

import gymnasium as gym
import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
DOCUMENTED = [
    path for path in sorted(ROOT.glob("gym_features/**/*.py")) if "    >>> " in path.read_text()
]


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_script(path, monkeypatch):
    monkeypatch.setattr(sys, "argv", [str(path)])
    runpy.run_path(str(path), run_name="__main__")


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_samples_on_a_page_run(page, monkeypatch):
    samples = re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    Path("samples.py").write_text("\n".join(samples))
    run_script("samples.py", monkeypatch)


@pytest.mark.slow
@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_an_example_runs(script, monkeypatch, capsys):
    run_script(script, monkeypatch)
    assert capsys.readouterr().out


@pytest.mark.parametrize("path", DOCUMENTED, ids=lambda path: path.name)
def test_docstring_examples_hold(path):
    module = importlib.import_module(".".join(path.relative_to(ROOT).with_suffix("").parts))
    results = doctest.testmod(module, extraglobs={"gym": gym})
    assert (results.failed, results.attempted > 0) == (0, True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
