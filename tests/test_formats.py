"""Files that a release wrote. Every later release must open them: never regenerate these."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import gym_features as gf
from gym_features.experiments.runs import saved_recipe

FIXTURES = Path(__file__).parent / "fixtures"
# What each agent gave for these MountainCar observations, before it was saved.
POINTS = [[-0.5, 0.0], [-0.9, -0.02], [-0.3, 0.02]]
RECORDED = json.loads((FIXTURES / "values.json").read_text())


@pytest.mark.parametrize("name", RECORDED)
def test_a_saved_agent_gives_the_same_values(name):
    agent, recorded = gf.load(FIXTURES / name), RECORDED[name]
    values = agent.q_values(agent.coder.encode(POINTS))
    np.testing.assert_allclose(values, recorded["values"], rtol=1e-6)
    assert (agent.num_timesteps, len(agent.episode_returns)) == (2000, 10)
    if recorded["pairs"]:
        assert sum(map(len, agent.P.values())) == recorded["pairs"]


def test_a_run_folder_opens():
    env = saved_recipe(FIXTURES / "run-1").raw_env()
    assert gf.evaluate(gf.load(FIXTURES / "run-1"), env).mean == 1


def test_a_comparison_opens(tmp_path):
    results = gf.report(shutil.copytree(FIXTURES / "results-1", tmp_path / "results"))
    assert results["FrozenLake-v1", "q-learning"].returns == {0: 0.64, 1: 0.76}


def test_a_predictor_keeps_its_policy_and_gains_a_reward_curve():
    """On FrozenLake it took action 2 with a chance of 0.7, in 100 episodes, and won one of them."""
    agent = gf.load(FIXTURES / "prediction-1.npz")
    np.testing.assert_allclose(agent.policy, np.tile([0.1, 0.1, 0.7, 0.1], (16, 1)))
    steps, rewards = agent.reward_curve
    assert (agent.num_episodes, agent.total_reward) == (100, 1)
    assert np.diff(steps, prepend=0) @ rewards == pytest.approx(1)


def test_replacing_traces_on_dense_features_become_ones_that_work():
    agent = gf.load(FIXTURES / "replacing-1.npz")
    assert (agent.trace, agent.trace_decay) == ("accumulating", 0.9)


def test_a_replay_agent_keeps_its_values_and_its_experience():
    agent = gf.load(FIXTURES / "replay-2.npz")
    recorded = [
        [-100.30112, -100.31387, -100.29662],
        [-99.78535, -99.80178, -99.75279],
        [-100.08005, -100.15914, -100.11699],
    ]
    np.testing.assert_allclose(agent.q_values(POINTS), recorded, atol=1e-3)
    assert (agent.num_timesteps, agent.experience.store.size()) == (600, 603)
