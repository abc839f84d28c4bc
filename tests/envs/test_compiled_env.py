"""The public protocol: a user's own dynamics, and mistakes in using any compiled environment."""

import importlib.util
from pathlib import Path
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env
from toys import assert_same_run

import gym_features as gf
from gym_features.agents import Sarsa

MAZE = "gym_features/DynaMaze-v0"
EXAMPLE = Path(__file__).parents[2] / "examples" / "own_environment.py"


@pytest.mark.slow
def test_the_example_gets_the_gym_api_the_batched_form_and_the_compiled_path():
    spec = importlib.util.spec_from_file_location("own_environment", EXAMPLE)
    spec.loader.exec_module(importlib.util.module_from_spec(spec))
    try:
        check_env(gym.make("Docking-v0").unwrapped)
        native, sync = (gym.make_vec("Docking-v0", 3, mode) for mode in (None, "sync"))
        assert type(native).__name__ == "CompiledVectorEnv"
        for env in (native, sync):
            env.reset(seed=0)
        np.testing.assert_array_equal(native.step([0, 1, 2])[0], sync.step([0, 1, 2])[0])
        fast, slow = (Sarsa(gf.TileCoding(gym.make("Docking-v0")), seed=0) for _ in range(2))
    finally:
        del gym.registry["Docking-v0"]
    assert fast.learn(20_000).compiled and not slow.learn(20_000, compiled=False).compiled
    assert_same_run(fast, slow)
    assert fast.episode_returns[-50:].mean() > 0.5 * fast.episode_returns[:10].mean()


@gf.compiled
class Counter(NamedTuple):
    """Actions 1 and 2 add themselves to a count, and 2 is legal only when the count is even."""

    top: int

    def reset(self, state, rng):
        state.total = 0
        return 0

    def step(self, state, action, rng):
        state.total = min(state.total + action, self.top)
        return state.total, action, state.total == self.top

    def action_mask(self, state, legal):
        legal[0], legal[1] = True, state.total % 2 == 0


def counter(dynamics=None, state=None, **arguments):
    state = state or {"total": int}
    actions = spaces.Discrete(2, start=1)
    dynamics = Counter(3) if dynamics is None else dynamics
    return gf.CompiledEnv(dynamics, state, spaces.Discrete(4), actions, **arguments)


def test_masks_info_and_actions_that_do_not_start_at_zero():
    env = counter(info=["total"])
    np.testing.assert_equal(env.reset(seed=0), (0, {"total": 0, "action_mask": [1, 1]}))
    np.testing.assert_equal(env.step(1), (1, 1, False, False, {"total": 1, "action_mask": [1, 0]}))
    assert env.step(2)[:3] == (3, 2.0, True)
    with pytest.raises(ValueError, match="start=1"):
        env.step(0)


def test_a_missing_state_field_is_named():
    with pytest.raises(
        TypeError, match=r"state.total = 0\n.*no field 'total'\. The fields are: sum"
    ):
        counter(state={"sum": int}).reset()


def test_the_class_in_place_of_an_instance_is_refused():
    with pytest.raises(TypeError, match="must be an instance"):
        counter(Counter)


@pytest.mark.parametrize("action", [1, np.int64(1), np.uint8(1), np.array(1), True])
def test_any_kind_of_integer_is_an_action(action):
    env = gym.make(MAZE)
    env.reset()
    assert env.step(action)[0] == 19


@pytest.mark.parametrize("action", [4, -1, np.int64(4), 1.0, "1", None, [1], np.array([1, 2])])
def test_a_bad_action_is_refused(action):
    env = gym.make(MAZE).unwrapped
    env.reset()
    with pytest.raises(ValueError, match=r"must be in Discrete\(4\)"):
        env.step(action)


@pytest.mark.parametrize(
    "actions", [[0, 4], np.array([-1, 0]), np.array([0]), np.ones(2), [[0, 0]]]
)
def test_bad_batched_actions_move_nobody(actions):
    envs = gym.make_vec(MAZE, 2)
    envs.reset()
    with pytest.raises(ValueError, match="action"):
        envs.step(actions)
    assert envs.get_attr("clock") == (0, 0)


@pytest.mark.parametrize("actions", [[0, 2], np.array([0, 9, 2])[::2], np.int32([0, 2])])
def test_batched_actions_may_be_laid_out_in_any_way(actions):
    envs = gym.make_vec(MAZE, 2, render_mode="ansi")
    envs.reset()
    assert envs.step(actions)[0].tolist() == [9, 27]
    assert [text.replace("\n", "").index("A") for text in envs.render()] == [9, 27]
    assert [state.cell for state in envs.get_attr("state")] == [9, 27]


def test_a_step_needs_a_reset_first():
    for env, action in ((gym.make(MAZE).unwrapped, 0), (gym.make_vec(MAZE, 1), [0])):
        with pytest.raises(gym.error.ResetNeeded):
            env.step(action)
    envs = gym.make_vec(MAZE, 1, max_episode_steps=1, autoreset_mode="Disabled")
    envs.reset()
    envs.step([0])
    with pytest.raises(gym.error.ResetNeeded, match="reset_mask"):
        envs.step([0])


@pytest.mark.parametrize("arguments", [{"num_envs": 0}, {"num_envs": 10**9}, {"slip": 2}])
def test_a_bad_argument_of_the_batched_form_is_named(arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        gym.make_vec(MAZE, **arguments)
