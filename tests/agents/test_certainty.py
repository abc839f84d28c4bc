import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from toys import assert_same_run

import gym_features as gf
from gym_features.agents import CertaintyEquivalence


class Corridor(gym.Env):
    """Action 1 goes right, towards a prize, and the others left. Its cells are the space's last."""

    action_space = spaces.Discrete(4)  # as on the lake, so that the two share their kernels

    def __init__(self, length, prize, cost=0.0, states=None):
        self.observation_space = spaces.Discrete(states or length + 1)
        self.length, self.prize, self.cost = length, prize, cost
        self.first = self.observation_space.n - length - 1

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = 0
        return self.first, {}

    def step(self, action):
        self.cell = self.cell + 1 if action == 1 else max(self.cell - 1, 0)
        arrived = self.cell == self.length
        reward = self.prize if arrived else -self.cost * (action == 1)
        return self.first + self.cell, reward, arrived, False, {}


def lake():
    return gym.make("FrozenLake-v1")


@pytest.mark.plain
def test_its_values_solve_the_counted_model_with_untried_actions_last():
    agent = CertaintyEquivalence(lake(), gamma=0.5)
    agent.update(0, 1, -1.0, 1)
    agent.update(1, 2, -4.0, 0)
    agent.update(0, 2, -7.0, 3, terminated=True)
    # v0 = -1 + v1 / 2 and v1 = -4 + v0 / 2
    np.testing.assert_allclose(agent.weights[[0, 1, 0], [1, 2, 2]], [-4, -6, -7])
    assert agent.weights[0, 0] < -7
    assert agent.predict(np.arange(2), deterministic=True)[0].tolist() == [1, 2]


def test_it_explores_alike_at_any_scale_of_reward():
    envs = [gym.wrappers.TimeLimit(Corridor(40, 2.0**power), 200) for power in (-30, 0, 30)]
    agents = [gf.train(env, steps=3000) for env in envs]
    assert len({tuple(agent.episode_lengths) for agent in agents}) == 1
    assert gf.evaluate(agents[0], envs[0], episodes=1).lengths == [40]


def test_it_finds_a_prize_behind_costs_that_idling_avoids():
    env = gym.wrappers.TimeLimit(Corridor(20, 1.0, cost=0.01), 100)
    assert gf.evaluate(gf.train(env, steps=4000), env, episodes=1).mean == pytest.approx(0.81)


@pytest.mark.slow
def test_a_few_states_of_a_huge_space_stay_apart():
    env = gym.wrappers.TimeLimit(Corridor(9, 1.0, states=2**20 + 1), 50)
    assert gf.evaluate(gf.train(env, steps=500), env, episodes=1).lengths == [9]


def test_it_comes_near_the_exact_optimum_of_a_random_task():
    env = gym.make("FrozenLake8x8-v1")
    agent, start = gf.train(env), env.unwrapped.initial_state_distrib
    policy, _ = agent.predict(np.arange(env.observation_space.n), deterministic=True)
    best = gf.optimal_values(env, agent.gamma) @ start
    assert gf.policy_values(env, policy, agent.gamma) @ start == pytest.approx(best, rel=0.03)


def test_neither_the_path_nor_reading_its_values_changes_what_it_learns():
    plain = CertaintyEquivalence(lake(), seed=0).learn(2000)
    watched = CertaintyEquivalence(lake(), seed=0)
    watched.learn(2000, lambda agent: agent.weights, callback_interval=100, compiled=False)
    assert plain.compiled
    assert_same_run(plain, watched)


def test_a_saved_one_carries_on_as_it_would_have(tmp_path):
    agent = CertaintyEquivalence(lake(), seed=0).learn(1000)
    agent.save(tmp_path / "agent.npz")
    assert_same_run(gf.load(tmp_path / "agent.npz", lake()).learn(1000), agent.learn(1000))
