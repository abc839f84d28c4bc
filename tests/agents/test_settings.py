"""What the user sets is what runs, and what an agent keeps stays bounded."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from toys import Sampler, Script

import gym_features as gf
from gym_features.agents import LSTD, DifferentialSarsa, LinearTD, NStepSarsa, QLearning, Sarsa
from gym_features.agents.linear import history

pytestmark = pytest.mark.plain
ONE_STEP = [(0, 1.0, True, False)]
DECAYING = {"learning_rate": 1, "final_learning_rate": 0, "learning_rate_steps": 4}


def next_rates(agent, count):
    agent.weights = 0
    for state in range(count):
        agent.update(state, 0, 1.0, 0, terminated=True)
    return agent.weights[:count].tolist()


@pytest.mark.parametrize("steps", [2, 4])
def test_a_new_rate_takes_effect_during_a_decay_and_after_it(steps, tmp_path):
    agent = LinearTD(Script(ONE_STEP), **DECAYING).learn(steps)
    agent.save(tmp_path / "agent")
    agent.learning_rate = 0.9
    assert next_rates(agent, 3) == [0.9] * 3
    assert next_rates(gf.load(tmp_path / "agent", learning_rate=0.9), 3) == [0.9] * 3
    again = gf.load(tmp_path / "agent", **dict(reversed(DECAYING.items())))
    again.save(tmp_path / "agent")
    assert next_rates(gf.load(tmp_path / "agent"), 3) == [1, 0.75, 0.5]


@pytest.mark.parametrize(
    ("kind", "setting", "message"),
    [
        (Sarsa, "alpha", "mean learning_rate="),
        (Sarsa, "epsilon", r"mean exploration=EpsilonGreedy"),
        (Sarsa, "lam", "mean trace_decay="),
        (Sarsa, "gama", "mean gamma="),
        (NStepSarsa, "n", "mean n_steps="),
        (NStepSarsa, "trace_decay", "no use for trace_decay"),
        (DifferentialSarsa, "gamma", "no use for gamma"),
        (LSTD, "learning_rate", "no use for learning_rate"),
    ],
)
def test_a_setting_that_is_not_there_is_named(kind, setting, message):
    with pytest.raises(ValueError, match=message):
        kind(Script([]), **{setting: 0.1})


def test_lambda_matters_on_dense_features_in_a_vector():
    def learn(**settings):
        env = gf.vector.FourierBasis(gym.make_vec("MountainCar-v0", 2), order=1)
        return LinearTD(env, seed=0, **settings).learn(20).weights

    assert len({learn(trace_decay=decay).tobytes() for decay in (0, 0.9, 1)}) == 3
    with pytest.raises(ValueError, match="sparse features"):
        learn(trace_decay=0.9, trace="replacing")


def test_replacing_traces_on_the_users_dense_vectors_are_refused():
    agent = Sarsa(Sampler(spaces.Box(0, 1, (3,))), features="linear", trace="replacing")
    with pytest.raises(ValueError, match="sparse features"):
        agent.learn(1)


class Paying(Sampler):
    """The actions pay 0, 1 and 10, and `action_masks()` alone forbids the last."""

    def action_masks(self):
        return [True, True, False]

    def step(self, action):
        return self.observation_space.sample(), [0, 1, 10][action], True, False, {}


@pytest.mark.parametrize("coding", [gf.TileCoding, gf.StateAggregation])
def test_masks_from_a_method_are_obeyed_and_then_needed(coding, tmp_path):
    env = coding(Paying(spaces.Box(0, 1)))
    QLearning(env, initial_value=5, seed=0).learn(200).save(tmp_path / "agent")
    agent, observation = gf.load(tmp_path / "agent"), env.reset(seed=0)[0]
    assert agent.episode_returns.max() == 1
    assert gf.evaluate(agent, env, episodes=20).returns.max() == 1
    assert agent.predict(observation, deterministic=True, action_masks=[1, 1, 1])[0] == 2
    for ask in (lambda: agent.predict(observation), lambda: gf.controller(agent)([0.5])):
        with pytest.raises(ValueError, match="learnt with action masks"):
            ask()


def test_a_table_whose_masks_vary_needs_them():
    env = Script(ONE_STEP, mask=[0, 1, 1])
    agent = QLearning(env).learn(2)
    assert agent.predict(0)[0] != 0
    with pytest.warns(UserWarning, match="knows nothing of this state"):
        agent.predict(3)
    env.mask = [1, 0, 1]
    with pytest.raises(ValueError, match="learnt with action masks"):
        agent.learn(2).predict(0)


def test_a_reward_in_an_array_is_taken():
    agent = QLearning(Script([(0, np.array([2.0]), np.array(True), False)])).learn(2)
    assert agent.episode_returns.tolist() == [2, 2]


@pytest.mark.parametrize(
    ("last_step", "message"), [((0, None, True, False), "reward"), ((0, 1.0, True), "must return")]
)
def test_what_was_learnt_survives_a_faulty_environment(last_step, message, tmp_path):
    agent = Sarsa(Script([*ONE_STEP, last_step]), 1)
    with pytest.raises(ValueError, match=message):
        agent.learn(5)
    agent.save(tmp_path / "agent")
    assert gf.load(tmp_path / "agent", Script(ONE_STEP)).learn(1).episode_returns.tolist() == [1, 1]


def test_a_callback_for_each_episode():
    env, seen = Script([(1, 0.0, False, False), *ONE_STEP, *ONE_STEP]), []
    QLearning(env).learn(7, lambda agent: seen.append(agent.num_timesteps), callback_episodes=1)
    assert seen == [2, 3, 5, 6]


def test_old_episodes_make_way_and_the_reward_curve_covers_the_whole_life(monkeypatch, tmp_path):
    monkeypatch.setattr(history, "MAX_EPISODES", 1024)
    env, sizes = Script([(0, float(number), True, False) for number in range(3000)]), []
    agent = QLearning(env)
    for steps in (1100, 1401):
        agent.learn(steps).save(tmp_path / "agent")
        sizes.append((tmp_path / "agent").stat().st_size)
    agent = gf.load(tmp_path / "agent")
    assert sizes[0] == sizes[1]
    assert (agent.num_episodes, agent.total_reward) == (2501, sum(range(2501)))
    assert agent.episode_returns.tolist() == list(range(2501 - 1024, 2501))
    steps, rewards = agent.reward_curve
    assert steps.tolist() == [*range(4, 2501, 4), 2501]
    assert rewards.tolist() == [*(np.arange(0, 2500, 4) + 1.5), 2500]
