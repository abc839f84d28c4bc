"""Cloning as a user meets it: in a plain install, from the command line, and on others' tasks."""

import subprocess
import sys
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from typer.testing import CliRunner

import gym_features as gf
from gym_features.agents import BehaviorCloning, DAgger
from gym_features.cli import app

pytestmark = pytest.mark.slow

WITHOUT_TORCH = """
import sys
sys.modules["torch"] = sys.modules["stable_baselines3"] = None
import gymnasium as gym, gym_features as gf
from gym_features.agents import BehaviorCloning, DAgger

car, lane = gym.make("MountainCar-v0"), gym.make("gym_features/LaneKeeping-v0")
linear = BehaviorCloning(gf.TileCoding(car), lambda x: 2 * int(x[1] > 0), net_arch=[], seed=0)
for agent, env in (linear, car), (DAgger(lane, seed=0), lane):
    agent.learn(1500).save("agent.npz")
    print(gf.evaluate(gf.load("agent.npz"), env, episodes=5).mean)
DAgger(lane, head="mixture")
"""


def test_only_the_richer_heads_need_torch(tmp_path):
    command = [sys.executable, "-c", WITHOUT_TORCH]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    car, lane = map(float, done.stdout.split())
    assert car > -140 and lane == pytest.approx(30)
    assert "head='mixture'" in done.stderr and 'pip install "gym-features[sb3]"' in done.stderr


@pytest.mark.parametrize("expert", ["pushing:right", "model.zip"])
def test_the_command_line_copies_a_function_or_an_sb3_model(expert, tmp_path, monkeypatch):
    from stable_baselines3 import PPO

    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "pushing.py").write_text("def right(observation):\n    return 2\n")
    model = PPO("MlpPolicy", "MountainCar-v0", seed=0, device="cpu")
    model.policy.action_net.bias.data[1] = 9
    model.save("model.zip")
    words = f"train MountainCar-v0 --agent dagger --steps 300 --episodes 0 --expert {expert}"
    result = CliRunner().invoke(app, [*words.split(), "--out", "run"])
    assert result.exit_code == 0, result.output
    assert set(gf.load("run").demonstrations.actions) == {2 if ":" in expert else 1}


@pytest.mark.parametrize("queries", [None, 100])
def test_the_search_keeps_the_cars_velocity(queries):
    env = gf.PreviousAction(gym.make("MountainCar-v0"))
    agent = BehaviorCloning(env, lambda seen: 2 * int(seen[1] > 0), updates=300, seed=0).learn(2400)
    before = gf.evaluate(agent, env, episodes=20).mean
    assert 1 not in agent.search_mask(queries=queries).dropped
    assert gf.evaluate(agent, env, episodes=20).mean > before - 3


def test_short_calls_of_learn_land_the_lander():
    pytest.importorskip("Box2D")
    from gymnasium.envs.box2d.lunar_lander import heuristic

    env = gym.make("LunarLanderContinuous-v3")
    agent = DAgger(env, partial(heuristic, env.unwrapped), updates=200, seed=0)
    for _ in range(30):
        agent.learn(100)
    assert np.max(agent.episode_lengths) > 100
    assert gf.evaluate(agent, gym.make(env.spec), episodes=10).mean > 200
