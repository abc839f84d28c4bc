"""DQN through our command line, the reproductions and the RL Zoo's command line."""

import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3 as sb3
from deep.dqn_cases import car, weights
from PIL import Image
from typer.testing import CliRunner

import gym_features as gf
from gym_features.agents import DQN, CodedPolicy, QLearning
from gym_features.cli import app
from gym_features.experiments.recipes import recipe_for
from gym_features.experiments.reproductions.dqn_curves import first_reaching

ZOO_CONFIG = Path(__file__).parents[2] / "examples" / "zoo_dqn.yml"


def run(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def test_train_evaluate_and_record(tmp_path):
    settings = "--set", "prioritized=true", "--set", "temperature=0.5", "--set", "tilings=4"
    options = "--agent", "dqn", "--steps", 800, "--episodes", 1, "--out", tmp_path
    assert "cut_returns=True" in run("train", "MountainCar-v0", *options, *settings)
    model = gf.load(tmp_path)
    assert (model.prioritized, model.exploration.temperature, model.coder.tilings) == (True, 0.5, 4)
    assert model.episode_lengths == [200] * 4
    assert (tmp_path / "curve.png").exists()
    expected = gf.evaluate(model, "MountainCar-v0", episodes=2)
    assert str(expected) in run("evaluate", tmp_path, "--episodes", 2)
    run("record", tmp_path, "--max-steps", 5)
    with Image.open(tmp_path / "agent.gif") as film:
        assert film.is_animated


@pytest.mark.parametrize("task", ["Blackjack-v1", "FrozenLake-v1", "Pendulum-v1", "CartPole-v1"])
def test_train_finds_a_coding_for_any_task(task):
    model = gf.train(task, "dqn", steps=64, learning_starts=16, train_freq=32)
    assert isinstance(model.policy, CodedPolicy)
    assert model.logger.name_to_value["train/n_updates"] == 6
    assert model.logger.name_to_value["train/learning_rate"] == pytest.approx(2e-4)


def test_a_short_run_trains_more_often_unless_the_user_says_how_often():
    def settings(steps, **given):
        return recipe_for("Pendulum-v1", "dqn", steps=steps, settings=given).agent_settings

    assert settings(6000) == {"train_freq": 4, "target_update_interval": 8}
    assert settings(6000, train_freq=10) == {"train_freq": 10}
    assert settings(50_000) == {}


def test_evaluating_in_a_callback_changes_nothing():
    def evaluate(scope, _):
        if scope["self"].num_timesteps == 70:
            gf.evaluate(scope["self"], episodes=1, max_steps=5)
        return True

    models = (DQN("CodedPolicy", car(), learning_starts=32, seed=0) for _ in range(2))
    plain, watched = (
        model.learn(160, each) for model, each in zip(models, (None, evaluate), strict=True)
    )
    assert (weights(plain) == weights(watched)).all()


@pytest.mark.slow
def test_the_tuned_settings_balance_the_pole():
    model = gf.train("CartPole-v1", "dqn", seed=0)
    assert gf.evaluate(model, episodes=10, seed=1).mean >= 475


def test_a_curve_reaches_a_threshold_at_its_first_crossing():
    curve = np.array([[10, 0.1, -200], [20, 0.2, -110], [30, 0.3, -150], [40, 0.4, -100]])
    assert first_reaching(curve, -110).tolist() == [20, 0.2]
    assert np.isinf(first_reaching(curve, -90)).all()


@pytest.fixture
def zoo_imported(monkeypatch):
    """Importing the Zoo swaps Gymnasium's time limit for good. This does so for one test only."""
    homes = (gym.wrappers, gym.wrappers.common, gym.envs.registration)
    for home in homes:
        monkeypatch.setattr(home, "TimeLimit", gym.wrappers.TimeLimit, raising=False)
    from rl_zoo3.gym_patches import PatchedTimeLimit

    for home in homes:
        home.TimeLimit = PatchedTimeLimit


@pytest.mark.parametrize(
    ("task", "agent"), [("MountainCar-v0", "sarsa"), ("FrozenLake-v1", "q-learning")]
)
def test_importing_the_zoo_changes_neither_settings_nor_path(task, agent, request):
    def choose_and_train():
        return recipe_for(task, steps=3000), gf.train(task, agent, steps=3000, seed=0)

    chosen, before = choose_and_train()
    request.getfixturevalue("zoo_imported")
    assert type(gym.make(task)).__module__.startswith("rl_zoo3")
    chosen_again, after = choose_and_train()
    assert (chosen_again, after.compiled) == (chosen, True)
    np.testing.assert_array_equal(after.weights, before.weights)


@pytest.mark.usefixtures("zoo_imported")
def test_both_paths_agree_under_the_zoos_time_limit():
    def learn(compiled):
        # Here episodes end in a hole, at the limit, and in a hole on the limit's own step.
        lake = gym.make("FrozenLake-v1", max_episode_steps=3)
        return QLearning(lake, initial_value=1, seed=0).learn(2000, compiled=compiled)

    fast, slow = learn(True), learn(False)
    assert (fast.compiled, slow.compiled) == (True, False)
    np.testing.assert_array_equal(fast.weights, slow.weights)
    np.testing.assert_array_equal(fast.episode_lengths, slow.episode_lengths)


@pytest.mark.slow
@pytest.mark.usefixtures("zoo_imported")  # loading one of its models imports it
def test_the_config_trains_through_the_rl_zoo(tmp_path):
    command = [sys.executable, "-m", "rl_zoo3.train", "--algo", "dqn", "--env", "MountainCar-v0"]
    command += ["--conf-file", ZOO_CONFIG, "-n", "800", "--seed", "0", "--eval-freq", "400"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    (path,) = tmp_path.glob("logs/dqn/*/MountainCar-v0.zip")
    model = sb3.DQN.load(path)
    assert isinstance(model.policy, CodedPolicy)
    assert model.observation_space == car(tilings=32).observation_space
    assert {int(state["step"]) for state in model.policy.optimizer.state.values()} == {76}
