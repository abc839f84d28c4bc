"""The compiled path never changes a result."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.classic_control import MountainCarEnv
from hypothesis import given
from hypothesis import strategies as st
from toys import assert_same_run, tiled_car

import gym_features as gf
from gym_features.agents import Boltzmann, EpsilonGreedy, LinearTD, QLearning, RandomNoise, Sarsa

pytestmark = pytest.mark.filterwarnings("ignore::gym_features.wrappers.coding.UnboundedWarning")


def tiled(env_id, options=None, **constants):
    env = gym.make(env_id, **options or {})
    vars(env.unwrapped).update(constants)
    return gf.TileCoding(env)


def assert_paths_agree(make, kind, steps=3000, **settings):
    fast = kind(make(), seed=1, **settings).learn(steps).learn(episodes=2)
    slow = kind(make(), seed=1, **settings).learn(steps, compiled=False)
    slow.learn(episodes=2, compiled=False)
    assert fast.compiled
    assert not slow.compiled
    assert_same_run(fast, slow)
    return fast, slow


@pytest.mark.parametrize(
    "make",
    [
        tiled_car,
        lambda: tiled("MountainCar-v0", {"goal_velocity": 0.01}, gravity=0.001, force=0.002),
        lambda: tiled("MountainCar-v0", {"max_episode_steps": 17}),
        lambda: gym.wrappers.TimeLimit(tiled_car(dense=True, hash_size=64), 50),
        lambda: tiled("CartPole-v1"),
        lambda: tiled("CartPole-v1", {"sutton_barto_reward": True}, length=1.0, tau=0.03),
        lambda: tiled("Acrobot-v1"),
        lambda: tiled("Acrobot-v1", LINK_MASS_2=0.7, LINK_LENGTH_1=1.3, torque_noise_max=0.2),
        lambda: gf.DiscreteActions(tiled("Pendulum-v1")),
    ],
)
def test_classic_control(make):
    fast, slow = assert_paths_agree(make, Sarsa, trace_decay=0.9)
    np.testing.assert_allclose(fast.env.unwrapped.state, slow.env.unwrapped.state, atol=1e-7)


@pytest.mark.parametrize(
    ("env_id", "options"),
    [
        ("FrozenLake-v1", {}),
        ("FrozenLake-v1", {"map_name": "8x8", "success_rate": 0.8}),
        ("CliffWalking-v1", {"is_slippery": True}),
        ("Taxi-v4", {}),
        ("Taxi-v4", {"is_rainy": True}),
    ],
)
@pytest.mark.parametrize("masks", [True, False])
def test_toy_text(env_id, options, masks):
    settings = {"initial_value": 1, "masks": masks}
    fast, slow = assert_paths_agree(lambda: gym.make(env_id, **options), QLearning, **settings)
    assert fast.env.unwrapped.s == slow.env.unwrapped.s
    assert fast.env.unwrapped.np_random.random() == slow.env.unwrapped.np_random.random()


@given(
    st.fixed_dictionaries(
        {"tilings": st.integers(1, 9), "tiles": st.integers(1, 9), "dense": st.booleans()},
        optional={
            "hash_size": st.integers(20, 99),
            "periodic": st.just([0]),
            "groups": st.just([[1], [0, 1]]),
        },
    ),
    st.sampled_from([EpsilonGreedy, Boltzmann, RandomNoise]),
    st.floats(0.1, 1),
    st.floats(0, 0.5),
)
def test_any_tiling_and_exploration(coding, exploration, trace_decay, tolerance):
    settings = {"trace_decay": trace_decay, "trace_tolerance": tolerance, "gamma": 1}
    settings["exploration"] = exploration(1, end=0, steps=200)
    assert_paths_agree(lambda: tiled_car(**coding), Sarsa, 300, **settings)


def test_prediction():
    assert_paths_agree(lambda: gym.make("FrozenLake-v1"), LinearTD, initial_value=1)


@pytest.mark.parametrize(
    "wrapper", [gf.CoarseCoding, gf.RadialBasis, gf.FourierBasis, gf.StateAggregation]
)
def test_every_coding_agrees_with_reading_what_its_wrapper_emits(wrapper):
    fast = Sarsa(wrapper(gym.make("MountainCar-v0")), seed=1).learn(1000)
    slow = Sarsa(gym.Wrapper(wrapper(gym.make("MountainCar-v0"))), seed=1).learn(1000)
    assert (fast.compiled, slow.compiled) == (True, False)
    assert_same_run(fast, slow)


class Subclass(MountainCarEnv):
    pass


def patched_instance(layer):
    env = tiled_car()
    target = env if layer == "coding" else env.env if layer == "limit" else env.unwrapped
    target.step = lambda action, step=target.step: step(action)
    return env


@pytest.mark.plain
@pytest.mark.parametrize(
    "make",
    [
        lambda: gf.TileCoding(Subclass()),
        lambda: patched_instance("coding"),
        lambda: patched_instance("limit"),
        lambda: patched_instance("environment"),
        lambda: gym.wrappers.TransformReward(tiled_car(), lambda reward: 2 * reward),
        lambda: gf.TileCoding(gym.wrappers.RecordEpisodeStatistics(gym.make("MountainCar-v0"))),
        lambda: gf.TileCoding(gf.FourierBasis(gym.make("MountainCar-v0"), order=1)),
        lambda: tiled("MountainCar-v0", {"render_mode": "rgb_array"}),
        lambda: tiled("MountainCar-v0", force=np.float32(0.001)),
        lambda: tiled("CartPole-v1", kinematics_integrator="semi-implicit"),
        lambda: tiled("Acrobot-v1", book_or_nips="nips"),
    ],
)
def test_any_doubt_takes_the_gym_path(make):
    assert not Sarsa(make(), trace_decay=0.9).learn(5).compiled


@pytest.mark.plain
def test_a_fickle_passenger_takes_the_gym_path():
    assert not QLearning(gym.make("Taxi-v4", fickle_passenger=True)).learn(5).compiled


@pytest.mark.plain
def test_a_patched_class_takes_the_gym_path(monkeypatch):
    step = MountainCarEnv.step
    monkeypatch.setattr(MountainCarEnv, "step", lambda self, action: step(self, 1))
    assert not Sarsa(tiled_car(), trace_decay=0.9).learn(5).compiled


def test_changes_made_by_a_callback_reach_both_paths():
    def meddle(agent):
        agent.env.unwrapped.force *= 1.2
        agent.learning_rate /= 2
        if agent.num_timesteps == 2000:
            agent.env.unwrapped.render_mode = "rgb_array"

    runs = [Sarsa(tiled_car(), trace_decay=0.9, seed=0) for _ in range(3)]
    runs[0].learn(3500, meddle)
    runs[1].learn(3500, meddle, compiled=False)
    assert_same_run(*runs[:2])
    assert not runs[0].compiled
    assert (runs[2].learn(3500).weights != runs[0].weights).any()


def test_an_edited_table_is_read_again():
    env = gym.make("FrozenLake-v1")
    agent = QLearning(env, seed=0).learn(100)
    for action in range(4):
        env.unwrapped.P[0][action][:] = [(1.0, 15, 5.0, True)]
    assert agent.learn(episodes=3).episode_returns[-3:].tolist() == [5, 5, 5]
    assert agent.compiled
