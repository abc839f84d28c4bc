"""One use of each dependency. .ci/run runs these on the oldest releases that we declare."""

import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from onnxruntime import InferenceSession
from PIL import Image

import gym_features as gf
from gym_features.envs.registration import make_env

is_old = not hasattr(gym.vector, "AutoresetMode")
POLES = {"envs": ["CartPole-v1"], "seeds": 5, "steps": 10, "episodes": 3, "agents": ["random"]}


def command(*words):
    done = subprocess.run(
        [sys.executable, "-m", "gym_features", *map(str, words)], text=True, capture_output=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.skipif(not is_old, reason="the pass on Gymnasium 0.29.1 has run these")
class TestOldest:
    def test_the_command_line(self, tmp_path):
        assert "--steps" in command("train", "--help")
        command("train", "Pond-v0", "--out", tmp_path / "run")
        assert gf.evaluate(gf.load(tmp_path / "run"), gym.make("gym_features/Pond-v0")).mean > 30
        command("export", tmp_path / "run", tmp_path / "policy.onnx")
        seen = np.random.default_rng(0).random((50, 2))
        (actions,) = InferenceSession(tmp_path / "policy.onnx").run(None, {"observation": seen})
        assert actions[:, 0].tolist() == [*map(gf.controller(gf.load(tmp_path / "run")), seen)]
        command("record", tmp_path / "run", "--out", tmp_path / "pond.gif")
        assert Image.open(tmp_path / "pond.gif").n_frames > 1
        assert "[1, 4]" in command("reproduce", "two-tilings", "--out", tmp_path)

    def test_both_paths_learn_the_same(self):
        agents = [gf.agents.Sarsa(gym.make("FrozenLake-v1"), seed=0) for _ in range(2)]
        fast, slow = agents[0].learn(5000), agents[1].learn(5000, compiled=False)
        assert fast.compiled and fast.weights.any()
        np.testing.assert_array_equal(fast.weights, slow.weights)

    def test_a_time_limit_can_be_lifted(self):
        env = make_env("MountainCar-v0", {"max_episode_steps": -1})
        env.reset(seed=0)
        assert not any(env.step(1)[3] for _ in range(300))

    def test_exact_values(self):
        assert gf.optimal_values(gym.make("FrozenLake-v1"))[0] == pytest.approx(14 / 17)

    def test_a_comparison_on_cores_and_on_a_cluster(self, tmp_path):
        from distributed import LocalCluster

        local = gf.compare(POLES, tmp_path / "cores", workers=2)
        with LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address=None) as cluster:
            remote = gf.compare(POLES, tmp_path / "cluster", scheduler=cluster)
        here, there = (result["CartPole-v1", "random"].mean for result in (local, remote))
        assert here == there and here.mean > 10
        assert "<img" in (tmp_path / "cores/report.html").read_text("utf-8")

    @pytest.mark.filterwarnings("ignore::UserWarning")
    def test_cloning_a_minari_data_set(self, tmp_path, monkeypatch):
        import minari
        from minari.data_collector import EpisodeBuffer

        monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
        env, seen = gym.make("MountainCar-v0"), np.float32([[0, -0.05], [0, 0.05]] * 50)
        outcomes = {"rewards": [0.0] * 99, "terminations": [False] * 99, "truncations": [True] * 99}
        episode = EpisodeBuffer(observations=seen, actions=np.resize([0, 2], 99), **outcomes)
        data = minari.create_dataset_from_buffers("car-v0", [episode], env=env)
        clone = gf.agents.BehaviorCloning(env, seed=0, updates=200).fit(data)
        assert clone.predict(seen[:2], deterministic=True)[0].tolist() == [0, 2]


@pytest.mark.skipif(is_old, reason="they need Gymnasium 1.1 and Stable-Baselines3 2.7")
class TestVectorsAndDQN:
    @pytest.mark.parametrize("mode", ["vector_entry_point", "sync"])
    def test_learning_from_a_vector(self, mode):
        envs = gym.make_vec("gym_features/RandomWalk-v0", 4, mode, size=5, jump=1)
        agent = gf.agents.LinearTD(envs, 0.01, 1.0, seed=0).learn(30_000)
        np.testing.assert_allclose(agent.weights, np.arange(-2, 3) / 3, atol=0.15)

    def test_dqn_learns_and_is_saved(self, tmp_path):
        env = gf.TileCoding(gym.make("MountainCar-v0"))
        model = gf.agents.DQN("CodedPolicy", env, seed=0).learn(15_000)
        model.save(tmp_path / "model.zip")
        assert gf.evaluate(gf.load(tmp_path / "model.zip"), env, episodes=10).mean > -180
