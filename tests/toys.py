"""Small environments whose behaviour the tests know exactly."""

from unittest import mock

import gymnasium as gym
import numpy as np
from gymnasium import spaces

import gym_features as gf


class Sampler(gym.Env):
    """Observes samples of any space, pays a random reward, and ends after five steps."""

    def __init__(self, space, actions=None):
        self.observation_space = space
        self.action_space = actions or spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if seed is not None:
            self.observation_space.seed(seed)
        self.steps = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.steps += 1
        return self.observation_space.sample(), self.np_random.normal(), self.steps == 5, False, {}


class Script(gym.Env):
    """Starts in state 0 and plays (observation, reward, terminated, truncated) steps in a loop."""

    def __init__(self, steps, states=4, mask=None):
        self.observation_space = spaces.Discrete(states)
        self.action_space = spaces.Discrete(3)
        self.script, self.mask, self.actions = steps, mask, []

    def info(self):
        return {} if self.mask is None else {"action_mask": np.array(self.mask, np.int8)}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, self.info()

    def step(self, action):
        self.actions.append(int(action))
        return *self.script[(len(self.actions) - 1) % len(self.script)], self.info()


def plain_python():
    """A context in which new kernels run as plain Python."""
    return mock.patch("numba.config.DISABLE_JIT", True)


def tiled_car(**settings):
    return gf.TileCoding(gym.make("MountainCar-v0"), **settings)


def assert_same_run(one, other):
    np.testing.assert_array_equal(one.weights, other.weights)
    np.testing.assert_array_equal(one.episode_returns, other.episode_returns)
    np.testing.assert_array_equal(one.episode_lengths, other.episode_lengths)
    assert one.weights.any()
