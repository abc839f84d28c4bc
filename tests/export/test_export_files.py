"""What export refuses, what it does with users' names and files, and the command."""

import re
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import onnx
import pytest
from exported import both_formats, compiled
from gymnasium.spaces import Box, Dict, Discrete
from toys import Sampler, Script, tiled_car

import gym_features as gf
from gym_features import cli
from gym_features.agents import LinearTD, QLearning, Sarsa
from gym_features.coders import TileCoder

pytestmark = pytest.mark.plain


class Stubborn(Sarsa):
    @staticmethod
    def greedy(agent, state):
        return 0


class Flipped(gym.ActionWrapper):
    def action(self, action):
        return 2 - action


class Shifted(TileCoder):
    pass


def car():
    return gym.make("MountainCar-v0")


def with_own_coder():
    env = tiled_car()
    env.coder = Shifted(space=env.coder.input_space)
    return Sarsa(env)


def diverged():
    agent = Sarsa(tiled_car())
    agent.weights[5] = np.nan
    return agent


def with_varying_masks():
    env = Script([(0, 0.0, False, False)], mask=[1, 1, 0])
    agent = QLearning(env, seed=0).learn(5)
    env.mask = [0, 1, 1]
    return agent.learn(5)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: len, "export needs an agent"),
        (lambda: LinearTD(tiled_car()), "LinearTD predicts"),
        (lambda: Stubborn(tiled_car()), "Stubborn chooses its actions by your own `greedy`"),
        (lambda: Sarsa(gf.TileCoding(Flipped(car()))), "under Flipped"),
        (
            lambda: Sarsa(gf.TileCoding(gym.wrappers.FrameStackObservation(car(), 2))),
            "remembers earlier steps, through FrameStackObservation",
        ),
        (with_own_coder, "Shifted is your own"),
        (diverged, "NaN or infinity"),
        (with_varying_masks, "takes no mask"),
    ],
)
def test_a_refusal_names_its_cause_and_leaves_the_file(make, cause, tmp_path):
    (path := tmp_path / "policy.c").write_text("mine")
    with pytest.raises((ValueError, TypeError), match=cause):
        gf.export(make(), path)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["mine"]


def test_users_names_stay_text(tmp_path):
    names = [
        "*/ #error out /*",
        "a\n#error line",
        "b??/",
        "c\\",
        "température\u202e\udc80",
        "{body}",
    ]
    space = Dict({name: Discrete(2) for name in names})
    agent = type("*/\n#error out *\\\n/", (QLearning,), {})(Sampler(space))
    agent.weights[-1, 2] = 1
    for run in both_formats(agent, tmp_path, 1):
        assert run([[0] * 6, [1] * 6]).tolist() == [[0], [2]]
    comment, _, code = (tmp_path / "policy.c").read_text("ascii").partition("*/")
    assert (comment.count("#error"), code.count("#error")) == (3, 0)
    assert "température" in onnx.load(tmp_path / "policy.onnx").doc_string


def test_without_the_extra_onnx_says_how_to_get_it(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    monkeypatch.delitem(sys.modules, "gym_features.exporting.onnx_model", raising=False)
    with pytest.raises(ImportError, match=r"gym-features\[onnx\]"):
        gf.export(Sarsa(tiled_car()), tmp_path / "policy.onnx")


def test_the_command(tmp_path, monkeypatch, capsys):
    def command(*arguments):
        monkeypatch.setattr(sys, "argv", ["gym-features", "export", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return stop.value.code or capsys.readouterr().out

    monkeypatch.setattr(sys, "path", sys.path[:])
    monkeypatch.setattr("gc.freeze", lambda: None)
    monkeypatch.setattr("warnings.formatwarning", None)
    agent, path = Sarsa(gf.TileCoding(Sampler(Box(0, 1, (1,))))), tmp_path / "new" / "policy.c"
    agent.weights[agent.coder.indices([0.9]), 2] = 1
    agent.save(run := tmp_path / "agent.npz")
    assert command(run, path) == f"Saved {path} ({path.stat().st_size:,} bytes)\n"
    assert compiled(path, 1)([[0.1], [0.9]]).tolist() == [[0], [2]]

    path.write_text("mine")
    assert re.match("Error: .* add --overwrite", command(run, path))
    assert re.match(r"Error: .*\.c or \.onnx", command(run, run, "--overwrite"))
    assert re.match("Error: There is no saved agent", command(tmp_path / "no", tmp_path / "a.c"))
    assert path.read_text() == "mine"
    assert command(tmp_path, path, "--overwrite").startswith("Saved")
    assert "void policy(" in path.read_text()

    old = Path(__file__).parents[1] / "fixtures" / "run-1"
    assert command(old, path, "--overwrite").startswith("Saved")
    best = gf.load(old).weights.argmax(axis=1)
    assert compiled(path, 1)(np.arange(16)[:, None]).ravel().tolist() == best.tolist()
