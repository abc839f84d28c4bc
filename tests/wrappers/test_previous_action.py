import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env

import gym_features as gf


class Constant(gym.Env):
    def __init__(self, action_space):
        self.observation_space, self.action_space = spaces.Box(0, 9, (1, 2)), action_space

    def reset(self, *, seed=None, options=None):
        return np.array([[7, 8]], np.float32), {}

    def step(self, action):
        return self.reset()[0], 0.0, False, False, {}


@pytest.mark.parametrize(
    ("space", "action", "appended"),
    [
        (spaces.Discrete(3, start=-1), 0, [0, 1, 0]),
        (spaces.MultiDiscrete([2, 3]), np.array([1, 0]), [0, 1, 1, 0, 0]),
        (spaces.Box(1, 2, (2,)), np.array([1.5, 5.0]), [1.5, 2]),
    ],
)
def test_the_action_is_appended_and_cleared_at_reset(space, action, appended):
    env = gf.PreviousAction(Constant(space))
    env.reset()
    after_step, after_reset = env.step(action)[0], env.reset()[0]
    assert after_step.tolist() == [7, 8, *appended]
    assert after_reset.tolist() == [7, 8] + [0] * len(appended)
    assert after_step in env.observation_space
    assert after_reset in env.observation_space


@pytest.mark.filterwarnings("ignore:.*different from the unwrapped")
@pytest.mark.parametrize(("env_id", "size"), [("Blackjack-v1", 47), ("Pendulum-v1", 4)])
def test_it_passes_the_checker_and_is_rebuilt_from_its_spec(env_id, size):
    env = gf.PreviousAction(gym.make(env_id))
    check_env(env, skip_render_check=True)
    assert gym.make(env.spec).observation_space.shape == (size,)


def test_what_it_cannot_wrap_is_refused():
    with pytest.raises(TypeError, match="wrappers="):
        gf.PreviousAction(gym.vector.SyncVectorEnv([lambda: gym.make("CartPole-v1")]))
    with pytest.raises(TypeError, match="fixed size"):
        gf.PreviousAction(Constant(spaces.Sequence(spaces.Discrete(2))))
