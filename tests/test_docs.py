"""Every code sample in the manual and in docstrings runs, and so does every example."""

import doctest
import importlib
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import pytest

from gym_features.cli import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
TUTORIALS = [ROOT / "docs/tutorial-student.md", ROOT / "docs/tutorial-engineer.md"]
DOCUMENTED = [
    path for path in sorted(ROOT.glob("gym_features/**/*.py")) if "    >>> " in path.read_text()
]
# Added to a tutorial's commands, to keep them short.
BUDGETS = {"train": ["--steps", "4000"], "compare": ["--seeds", "5", "--workers", "1"]}


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def code_blocks(page):
    text = page.read_text(encoding="utf-8")
    return re.findall(r"^```(\w+)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def run_script(path, monkeypatch):
    monkeypatch.setattr(sys, "argv", [str(path)])
    runpy.run_path(str(path), run_name="__main__")


def run_command(line):
    program, *arguments = shlex.split(line)
    if program == "gym-features":  # in this process, which has loaded the kernels already
        assert not app([*arguments, *BUDGETS.get(arguments[0], [])], standalone_mode=False)
    else:
        print(subprocess.check_output(line, shell=True, text=True), end="")


def follow(tutorial):
    """Save the blocks that start with a file's name, and run the others. Gives their variables."""
    variables = {}
    for language, code in code_blocks(tutorial):
        if name := re.match(r"(?:#|//) (\w+\.\w+)\n", code):
            Path(name[1]).write_text(code, encoding="utf-8")
        elif language == "python":
            exec(code, variables)
        else:
            for line in code.splitlines():
                run_command(line)
    return variables


@pytest.mark.slow
def test_the_students_tutorial_learns_and_finds_that_traces_help(capsys):
    follow(TUTORIALS[0])
    output = capsys.readouterr().out
    by_hand, with_library = map(float, re.findall(r"^Mean return (\S+)", output, re.MULTILINE))
    assert by_hand > -170 and with_library > -130
    assert re.search(r"one-step .*worse", output)
    assert all(map(Path.exists, map(Path, ["values.png", "results/traces/report.html"])))


@pytest.mark.slow
def test_the_engineers_tutorial_ends_in_a_c_program_that_holds_the_oven(capsys, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    follow(TUTORIALS[1])
    temperatures = re.findall(r" W, +(\S+) C$", capsys.readouterr().out, re.MULTILINE)
    assert list(map(float, temperatures[-4:])) == pytest.approx([180] * 4, abs=10)
    assert {"curve.png", "values.png", "policy.png"} <= {p.name for p in Path("run").iterdir()}


@pytest.mark.slow
@pytest.mark.parametrize("page", [p for p in PAGES if p not in TUTORIALS], ids=lambda p: p.name)
def test_the_samples_on_a_page_run(page, monkeypatch):
    samples = [code for language, code in code_blocks(page) if language == "python"]
    Path("samples.py").write_text("\n".join(samples), encoding="utf-8")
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
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
