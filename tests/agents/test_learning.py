import copy
import pickle
import random

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from toys import Sampler, Script, assert_same_run, tiled_car

import gym_features as gf
from gym_features.agents import EpsilonGreedy, LinearTD, QLearning, Sarsa

SPENT = {"final_learning_rate": 0, "learning_rate_steps": 1}


def test_the_default_settings_solve_mountain_car():
    env = tiled_car(tilings=8, tiles=8)
    assert gf.evaluate(Sarsa(env, seed=0).learn(1_000_000), env, episodes=100, seed=1).mean > -110


def test_prediction_converges_to_the_exact_values():
    env = gym.make("FrozenLake-v1")
    decay = {"learning_rate": 0.01, "final_learning_rate": 0, "learning_rate_steps": 10_000_000}
    for policy in (None, gf.optimal_policy(env, 0.9)):
        agent = LinearTD(env, gamma=0.9, policy=policy, seed=0, **decay).learn(10_000_000)
        exact = gf.policy_values(env, policy, 0.9)
        reached = np.delete(np.arange(16), 3)  # the optimal policy never enters the corner
        np.testing.assert_allclose(agent.value(reached), exact[reached], atol=0.015)


@pytest.mark.plain
def test_prediction_follows_a_policy_function():
    env = Script([(1, 0.0, False, False), (2, 0.0, True, False)])
    agent = LinearTD(env, policy=lambda state: state + 1).learn(4)
    assert env.actions == [1, 2, 1, 2]
    assert agent.predict(np.array([1, 0]))[0].tolist() == [2, 1]


@pytest.mark.plain
def test_prediction_takes_continuous_actions():
    runs = [LinearTD(Sampler(spaces.Discrete(4), spaces.Box(0, 1)), seed=0).learn(20) for _ in "ab"]
    assert_same_run(*runs)
    assert runs[0].predict(0)[0] in runs[0].action_space


def test_runs_repeat_whatever_the_global_state():
    def run(seed, global_seed):
        random.seed(global_seed)
        np.random.seed(global_seed)  # noqa: NPY002
        return Sarsa(tiled_car(), seed=seed).learn(2000)

    assert_same_run(run(0, 1), run(0, 2))
    assert (run(0, 1).weights != run(1, 1).weights).any()


@pytest.mark.parametrize("compiled", [True, False])
def test_watching_changes_nothing(compiled):
    seen = []

    def watch(agent):
        seen.append(agent.num_timesteps)
        agent.predict(np.zeros(8, int))
        gf.evaluate(agent, agent.env, episodes=1, deterministic=False, compiled=compiled)

    watched = Sarsa(tiled_car(), seed=0)
    watched.learn(1000, watch, progress_bar=True, callback_interval=330, compiled=compiled)
    assert seen == [330, 660, 990]
    assert_same_run(watched, Sarsa(tiled_car(), seed=0).learn(1000))


def test_a_callback_stops_the_run_by_returning_false():
    agent = Sarsa(tiled_car()).learn(10**9, lambda agent: agent.weights.min() > -0.05)
    assert agent.num_timesteps == 1000


def test_budgets_and_the_episode_log():
    script = [(1, 2.0, False, False), (2, 0.5, True, False)]
    agent = QLearning(Script(script)).learn(episodes=3000)
    assert agent.episode_returns.tolist() == [2.5] * 3000
    assert agent.episode_lengths.tolist() == [2] * 3000
    assert agent.learn(5, episodes=9).num_timesteps == 6005


@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda agent: pickle.loads(pickle.dumps(agent))]
)
def test_a_copy_learns_on_by_itself(duplicate):
    agent = Sarsa(tiled_car(), seed=0).learn(500)
    observation = agent.env.reset(seed=0)[0]
    before = agent.q_values(observation)
    twin = duplicate(agent).learn(500)
    np.testing.assert_array_equal(agent.q_values(observation), before)
    assert_same_run(agent.learn(500), twin)
    np.testing.assert_array_equal(agent.q_values(observation), twin.q_values(observation))


def test_an_agent_with_read_only_arrays_learns_on_a_copy():
    agent = Sarsa(tiled_car(), seed=0)
    state = agent.__getstate__() | {"_weights": np.broadcast_to(0.0, agent.weights.size)}
    agent.__setstate__(state)
    assert_same_run(agent.learn(300), Sarsa(tiled_car(), seed=0).learn(300))


def test_actions_count_from_the_start_of_their_space():
    env = Sampler(spaces.Discrete(4, start=7), spaces.Discrete(3, start=-5))
    agent = QLearning(env, seed=0).learn(50)
    assert agent.predict(7, deterministic=True)[0] == agent.weights[0].argmax() - 5


@pytest.mark.plain
def test_finite_spaces_are_one_joint_table():
    assert QLearning(gym.make("Blackjack-v1")).weights.shape == (704, 2)
    env = Sampler(spaces.Dict(a=spaces.MultiDiscrete([2, 3]), b=spaces.Discrete(5)))
    agent = QLearning(env, seed=0).learn(500)
    np.testing.assert_array_equal(agent.q_values({"a": [1, 2], "b": 3}), agent.weights[28])


def test_features_are_found_beneath_wrappers_that_leave_them_alone():
    assert Sarsa(gym.wrappers.RecordEpisodeStatistics(tiled_car())).weights.shape == (648, 3)


def test_the_users_own_loop_learns():
    env = gym.make("CliffWalking-v1")
    agent = QLearning(env, learning_rate=1, seed=0)
    for episode in range(100):
        observation, _ = env.reset(seed=episode)
        action, _ = agent.predict(observation)
        while action is not None:
            after, reward, terminated, truncated, _ = env.step(action)
            action = agent.update(observation, action, reward, after, terminated, truncated)
            observation = after
    assert gf.evaluate(agent, episodes=1).mean == -13
    assert len(agent.episode_returns) == 100


def test_divergence_stops_the_run_and_nothing_broken_is_saved(tmp_path):
    agent = Sarsa(tiled_car(), learning_rate=50, seed=0)
    with pytest.raises(FloatingPointError, match=r"diverged.*learning_rate"):
        agent.learn(100_000)
    agent.weights[0] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        agent.save(tmp_path / "agent.npz")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: QLearning(Script([(1, np.nan, False, False)])).learn(1), "reward must be"),
        (lambda: QLearning(Script([(4, 0.0, False, False)])).learn(1), "is 4.*from 0 to 3"),
        (lambda: QLearning(Script([(np.ones(2), 0.0, False, False)])).learn(1), "shape"),
        (lambda: QLearning(Script([], mask=[0, 0, 0])).learn(1), "allows no action"),
        (lambda: QLearning(Script([], mask=[1])).learn(1), "3 entries"),
        (lambda: QLearning(Script([])).update(0, 3, 0.0, 1), "action"),
        (
            lambda: Sarsa(tiled_car(dense=True)).update(np.ones(648), 0, 0.0, np.ones(648)),
            "more active",
        ),
        (lambda: QLearning(Script([(1, 0.0, True, False)]), **SPENT).learn(1).learn(1), "decayed"),
        (lambda: Sarsa(tiled_car()).learn(1000, lambda agent: agent.set_env(tiled_car())), "Stop"),
        (lambda: QLearning(Script([])).learn(), "how long"),
        (lambda: QLearning(Script([])).learn(-1), "total_timesteps"),
        (lambda: Sarsa(tiled_car()).predict(np.full(8, 81)), "from 0 to 80"),
        (lambda: Sarsa(tiled_car()).predict(np.zeros(2)), r"\(8,\).*\(2,\)"),
        (lambda: Sarsa(gym.make("MountainCar-v0")), r"env = gf\.TileCoding\(env\)"),
        (lambda: Sarsa(gf.TileCoding(gym.make("Pendulum-v1"))), r"gf\.DiscreteActions\(env\)"),
        (lambda: Sarsa(gym.wrappers.FlattenObservation(tiled_car())), "Move it inside"),
        (lambda: Sarsa(tiled_car(), features="linear"), "indices"),
        (lambda: Sarsa(tiled_car(), gamma=1.1), "gamma"),
        (lambda: Sarsa(tiled_car(), learning_rate=0), "learning_rate"),
        (lambda: Sarsa(tiled_car(), trace="dutch"), "true_online"),
        (lambda: Sarsa(tiled_car(), final_learning_rate=0), "learning_rate_steps"),
        (lambda: Sarsa(tiled_car(), exploration=EpsilonGreedy(), seed=-1), "seed"),
        (lambda: LinearTD(Script([]), policy=[0, 1, 2, 3]), r"policy\[3\]"),
    ],
)
def test_bad_input_is_explained(attempt, message):
    with pytest.raises(ValueError, match=message):
        attempt()
