import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from toys import Sampler

import gym_features as gf
from gym_features.experiments.recipes import recipe_for


@pytest.mark.slow
@pytest.mark.parametrize(("env_id", "floor"), [("CartPole-v1", 490), ("Acrobot-v1", -75)])
def test_tuned_settings_solve_classic_control(env_id, floor):
    assert gf.evaluate(gf.train(env_id), env_id).mean > floor


@pytest.mark.parametrize("env_id", ["FrozenLake-v1", "Taxi-v4", "CliffWalking-v1"])
def test_tuned_settings_find_an_optimal_policy(env_id):
    env, agent = gym.make(env_id), gf.train(env_id)
    policy, _ = agent.predict(np.arange(env.observation_space.n), deterministic=True)
    shortfall = gf.optimal_values(env, agent.gamma) - gf.policy_values(env, policy, agent.gamma)
    assert shortfall @ env.unwrapped.initial_state_distrib < 1e-9


@pytest.mark.slow
def test_an_untuned_task_with_a_hidden_prize_is_learnt():
    agent = gf.train("MountainCarContinuous-v0", steps=100_000)
    assert gf.evaluate(agent, "MountainCarContinuous-v0", episodes=10).mean > 80


def test_tuned_bounds_are_dropped_when_a_wrapper_changes_the_observations():
    env = gym.wrappers.FrameStackObservation(gym.make("CartPole-v1"), 2)
    settings = recipe_for(env).coder_settings
    assert len(settings["low"]) == 8
    assert np.isfinite(settings["low"]).all()


def test_declared_bounds_are_kept_where_random_play_merely_stays_near_the_start():
    env = gym.Wrapper(gym.make("MountainCar-v0"))
    np.testing.assert_allclose(recipe_for(env).coder_settings["high"], [0.6, 0.07], rtol=1e-6)


def test_optimism_follows_the_scale_of_the_rewards():
    env = gym.wrappers.TransformReward(gym.make("CartPole-v1"), lambda reward: reward / 50)
    assert recipe_for(env).agent_settings["initial_value"] == 2


def test_a_coded_environment_is_not_coded_again():
    env = gf.TileCoding(gym.make("MountainCar-v0"), tilings=3)
    assert gf.train(env, steps=10).coder is env.coder


def test_text_in_a_dict_is_left_out_and_few_states_become_a_hashed_table():
    space = spaces.Dict(grid=spaces.Box(0, 1, (2, 3), np.uint8), mission=spaces.Text(9))
    agent = gf.train(Sampler(space), steps=10)
    assert list(agent.coder.input_space) == ["grid"]
    assert agent.interface.is_table
    assert len(gf.evaluate(agent, Sampler(space), episodes=2).returns) == 2


@pytest.mark.parametrize(
    ("env_id", "arguments"), [("Taxi-v4", {}), ("CliffWalking-v1", {"is_slippery": True})]
)
def test_an_untuned_table_is_solved_whether_or_not_it_is_random(env_id, arguments):
    env = gym.make(env_id, **arguments)
    agent = gf.train(gym.Wrapper(env), steps=60_000)
    policy, _ = agent.predict(np.arange(env.observation_space.n), deterministic=True)
    start = env.unwrapped.initial_state_distrib
    best = gf.optimal_values(env, agent.gamma) @ start
    assert gf.policy_values(env, policy, agent.gamma) @ start == pytest.approx(best, rel=0.05)


def test_tiles_reach_states_that_random_play_never_met():
    normal_readings = Sampler(spaces.Box(-np.inf, np.inf, (1,)))
    coder = gf.coders.TileCoder(**recipe_for(normal_readings).coder_settings)
    near, far, further = coder.encode([[5.0], [5.1], [6.0]])
    assert (near == far).mean() > 0.7
    assert (near != further).all()


def test_the_random_rollouts_are_not_logged_as_training():
    env = gym.wrappers.RecordEpisodeStatistics(gym.make("Pendulum-v1"))
    assert gf.train(env, steps=400).num_episodes == env.episode_count == 2


@pytest.mark.parametrize("size", [5, 9, 40, 400])
def test_every_dimension_is_tiled_in_bounded_memory(size):
    settings = recipe_for(Sampler(spaces.Box(-np.inf, np.inf, (size,)))).coder_settings
    assert set(np.ravel(settings["groups"])) == set(range(size))
    coder = gf.coders.TileCoder(**settings)
    assert coder.n_features <= 2**21


def test_a_picture_is_refused_before_any_rollout():
    with pytest.raises(ValueError, match="--agent dqn --coder none"):
        gf.train(Sampler(spaces.Box(0, 255, (96, 96, 3), np.uint8)))


def test_a_large_coding_of_the_users_own_gets_the_general_settings():
    env = gf.CoarseCoding(gym.make("MountainCar-v0"), fields=3000)
    assert recipe_for(env).agent_settings["gamma"] == 0.99


def test_tuned_settings_are_dropped_when_an_option_changes_the_task():
    def start(**arguments):
        return recipe_for("CartPole-v1", env_arguments=arguments).agent_settings["initial_value"]

    assert start() == start(render_mode="rgb_array") == 100
    assert start(sutton_barto_reward=True) == 0


def test_a_large_menu_gets_fewer_features():
    env = Sampler(spaces.Box(-np.inf, np.inf, (8,)), spaces.MultiDiscrete([16] * 3))
    assert recipe_for(env).coder_settings["hash_size"] * 16**3 <= 2**25


@pytest.mark.parametrize(
    ("task", "arguments"),
    [
        ("FrozenLake-v1", {"is_slippery": True, "desc": None, "reward_schedule": [1, 0, 0]}),
        ("MountainCar-v0", {"goal_velocity": 0, "render_mode": "rgb_array_list"}),
    ],
)
def test_spelling_out_a_default_keeps_the_tuned_settings(task, arguments):
    spelt, plain = recipe_for(task, env_arguments=arguments), recipe_for(task)
    assert vars(spelt) | {"env_arguments": {}} == vars(plain)
