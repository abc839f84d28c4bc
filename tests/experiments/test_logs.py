import gymnasium as gym
import numpy as np
import pytest
from toys import Sampler

import gym_features as gf
from gym_features.agents import EpsilonGreedy, QLearning
from gym_features.experiments import runs


class Rows(dict):
    """Stands in for SB3's logger, and keeps each row by its step."""

    def record(self, key, value, exclude=None):
        vars(self)[key] = value

    def dump(self, step=0):
        self[step] = vars(self).copy()


def scalars(folder, key):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    return {each.step: each.value for each in EventAccumulator(str(folder)).Reload().Scalars(key)}


def test_rows_have_sb3s_keys_and_change_neither_the_path_nor_the_result():
    def learner():
        decays = {"final_learning_rate": 0.0, "learning_rate_steps": 40_000}
        exploration = EpsilonGreedy(1.0, end=0.0, steps=20_000)
        return QLearning(gym.make("FrozenLake-v1"), 0.2, exploration=exploration, seed=0, **decays)

    agent = learner().learn(2e4, logger=(rows := Rows()))
    half = learner().learn(10_000)
    assert agent.compiled
    assert list(rows) == list(range(100, 20_001, 100))
    np.testing.assert_array_equal(agent.weights, learner().learn(20_000).weights)
    row = rows[10_000]
    assert min(row.pop("time/fps"), row.pop("time/time_elapsed")) >= 0
    assert row == pytest.approx(
        {
            "rollout/ep_rew_mean": half.episode_returns[-100:].mean(),
            "rollout/ep_len_mean": half.episode_lengths[-100:].mean(),
            "rollout/exploration_rate": 0.5,
            "train/learning_rate": 0.15,
            "time/episodes": half.num_episodes,
            "time/total_timesteps": 10_000,
        }
    )


@pytest.mark.plain
def test_a_folder_gets_one_curve_across_a_resume(tmp_path, monkeypatch):
    monkeypatch.setattr(runs, "save_pictures", lambda *_: [])
    env, logs = Sampler(gym.spaces.Discrete(2)), tmp_path / "logs"
    agent = gf.train(env, "sarsa", steps=10, tuned=False, out=tmp_path / "run", logger=logs)
    agent.learn(20, logger=logs)  # as by a run that is killed after its last checkpoint
    agent = gf.train(env, resume=tmp_path / "run", steps=5, logger=logs)
    found = scalars(logs, "rollout/ep_rew_mean")
    assert list(found) == list(range(5, 16))
    assert found[15] == pytest.approx(agent.episode_returns.mean())


@pytest.mark.slow
@pytest.mark.parametrize("name", ["dqn", "bc"])
def test_the_other_agents_write_to_sb3s_logger_and_to_a_folder(tmp_path, name):
    from stable_baselines3.common.logger import configure

    settings = {"expert": lambda _: 1, "updates": 5} if name == "bc" else {}
    for logger in configure(str(tmp_path), ["csv"]), tmp_path:
        gf.train(Sampler(gym.spaces.Discrete(6)), name, steps=100, logger=logger, **settings)
    assert "rollout/ep_rew_mean" in (tmp_path / "progress.csv").read_text()
    assert set(scalars(tmp_path, "rollout/ep_len_mean").values()) == {5}
    gf.train(Sampler(gym.spaces.Discrete(6)), name, steps=40, logger=tmp_path, **settings)
    assert max(scalars(tmp_path, "rollout/ep_len_mean")) == 40


def test_a_logger_of_another_kind_is_refused():
    with pytest.raises(TypeError, match="folder for TensorBoard"):
        gf.train("FrozenLake-v1", logger=True)
