import shutil
import sys
from pathlib import Path

import pytest

import gym_features as gf
from gym_features.experiments.comparison.reporting import page


@pytest.fixture(autouse=True)
def lab(tmp_path, monkeypatch):
    """A user's folder, with their own module in it."""
    shutil.copy(Path(__file__).with_name("compare_toys.py"), tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path)])
    return tmp_path


@pytest.fixture(autouse=True)
def no_charts(request, monkeypatch):
    """Drawing would take most of the time. A test that wants it asks for `charts`."""
    if "charts" not in request.fixturenames:
        for name in ("curves_figure", "sensitivity_figure", "as_svg"):
            monkeypatch.setattr(page.charts, name, lambda *_: b"")


@pytest.fixture
def charts():
    pass


@pytest.fixture
def climb():
    """Compare `Climber`s, given as name=settings, in this process."""

    def run(seeds=5, out="out", options=(), top=(), **agents):
        experiment = {
            "envs": {"echo": {"id": "compare_toys:Echo-v0"}},
            "seeds": seeds,
            "steps": 100,
            "episodes": 2,
            "checkpoints": 4,
            "checkpoint_episodes": 1,
            "agents": {
                name: {"agent": "compare_toys:Climber", **settings}
                for name, settings in agents.items()
            },
        }
        return gf.compare(experiment | dict(top), out, **{"workers": 1, **dict(options)})

    return run
