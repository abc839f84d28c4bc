"""The twins of Gymnasium's classic control tasks, step by step and to the last bit."""

import gymnasium as gym
import numpy as np
import pytest

import gym_features as gf
from gym_features.envs.compiled.simulation import simulation_of
from gym_features.jit import bind, kernel
from gym_features.wrappers.stack import layers


@kernel
def replay(world, actions, rewards, ends, observations):
    world.reset()
    for step in range(len(actions)):
        rewards[step], ends[step], truncated = world.step(actions[step])
        for index in range(len(world.observation)):
            observations[step, index] = world.observation[index]
        if ends[step] or truncated:
            world.reset()


def made(env_id, constants):
    env = gym.make(env_id)
    vars(env.unwrapped).update(constants)
    return env if hasattr(env.action_space, "n") else gf.DiscreteActions(env, levels=50)


@pytest.mark.parametrize(
    ("env_id", "constants"),
    [
        ("Acrobot-v1", {}),
        ("Pendulum-v1", {}),
        ("Pendulum-v1", {"g": 9.81, "m": 0.7, "l": 1.3, "max_torque": 1.7, "max_speed": 5}),
        ("MountainCarContinuous-v0", {}),
        ("MountainCarContinuous-v0", {"power": 0.03, "max_action": 0.7, "goal_velocity": 0.01}),
    ],
)
def test_a_twin_gives_the_same_bits(env_id, constants):
    real, copy = made(env_id, constants), made(env_id, constants)
    actions = np.random.default_rng(0).integers(real.action_space.n, size=300).repeat(10)
    real.reset(seed=0)
    expected = []
    for action in actions:
        observation, reward, terminated, truncated, _ = real.step(action)
        expected.append((reward, terminated, observation))
        if terminated or truncated:
            real.reset()
    expected = [np.array(column) for column in zip(*expected, strict=True)]

    start, found = copy.reset(seed=0), list(map(np.zeros_like, expected))
    with simulation_of(list(layers(copy))).running(start) as world:
        bind(replay, world, actions, *found)()
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs)
    np.testing.assert_array_equal(copy.unwrapped.state, real.unwrapped.state)


@pytest.mark.parametrize("constants", [{"m": np.float64(1)}, {"state": (0.0, 0.0)}])
def test_numbers_that_would_round_otherwise_have_no_twin(constants):
    assert simulation_of(list(layers(made("Pendulum-v1", constants)))) is None
