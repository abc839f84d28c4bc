"""Masks, the boundary and the stream of transitions, on every kind of environment."""

import functools
from contextlib import closing

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

import gym_features as gf
from gym_features.agents.playing.stream import Stream
from gym_features.wrappers.boundary import reset_env, step_env
from gym_features.wrappers.masks import MaskFormat, MaskReader


class Counting(gym.Env):
    """Counts to `length` in one array that it reuses. Action `count % 4` is illegal."""

    observation_space, action_space = spaces.Box(0, 9, (1,)), spaces.Discrete(4, start=1)

    def __init__(self, length, source):
        self.length, self.source = length, source
        self.count, self.legal = np.zeros(1, np.float32), np.ones(4, bool)
        if source == "method":
            self.action_masks = lambda: self.legal

    def reset(self, *, seed=None, options=None):
        self.count[0] = 0
        return self.count, self.info()

    def step(self, action):
        self.count += 1
        ended = self.count[0] == self.length
        return self.count, 10 * self.count, ended and self.length == 2, ended, self.info()

    def info(self):
        self.legal[:] = np.arange(4) != self.count[0] % 4
        return {"action_mask": self.legal} if self.source == "info" else {}


def vector_of(kind, source):
    makers = [functools.partial(Counting, length, source) for length in (2, 3)]
    if kind == "sb3":
        return pytest.importorskip("stable_baselines3.common.vec_env").DummyVecEnv(makers)
    return gym.vector.SyncVectorEnv(makers, autoreset_mode=kind)


@pytest.mark.parametrize("source", ["info", "method"])
@pytest.mark.parametrize("kind", ["NextStep", "SameStep", "Disabled", "sb3"])
def test_every_vector_gives_the_same_transitions(kind, source):
    env, seen = vector_of(kind, source), ([], [])
    stream = Stream(env, 0, np.array, np.array)
    for _ in range(9):
        idle, before = stream.idle, (stream.points[:, 0], stream.masks.argmin(1), stream.starts)
        step = stream.step(np.array([1, 1]))
        after = step.points[:, 0], step.masks.argmin(1), step.rewards, step.terminated, step.ended
        for member in np.flatnonzero(~idle):
            seen[member].append([column[member] for column in (*before, *after)])
    for length, steps in zip((2, 3), seen, strict=True):
        episode = [
            [n - 1, n - 1, n == 1, n, n, 10 * n, n == length == 2, n == length]
            for n in range(1, length + 1)
        ]
        assert steps[:6] == episode * (6 // length)
    assert {type(member) for member in env.envs} == {Counting}


@pytest.mark.parametrize("source", ["method", None])
def test_workers_are_asked_only_for_masks_that_they_have(source):
    with closing(gym.vector.AsyncVectorEnv([lambda: Counting(2, source)])) as envs:
        masks = MaskReader(envs).read_all(envs.reset()[1])
        assert masks.tolist() == [[0, 1, 1, 1]] if source else masks is None


def test_an_action_must_pass_both_sources():
    env = Counting(2, "method")
    env.reset()
    assert MaskReader(env).read({"action_mask": [1, 1, 0, 1]}).tolist() == [0, 1, 0, 1]


class Masked(gym.Env):
    observation_space = spaces.Discrete(1)

    def __init__(self, space, mask, source):
        self.action_space, self.info = space, {"action_mask": mask} if source == "info" else {}
        if source == "method":
            self.action_masks = lambda: mask

    def reset(self, *, seed=None, options=None):
        return 0, self.info

    def step(self, action):
        return 0, 0.0, False, False, self.info


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.lists(st.lists(st.booleans(), min_size=1, max_size=3).filter(any), min_size=1, max_size=3),
    st.booleans(),
    st.sampled_from(["info", "method"]),
)
def test_a_menu_allows_the_actions_whose_parts_are_all_legal(parts, as_tuple, source):
    space = spaces.MultiDiscrete([len(part) for part in parts], start=[-1] * len(parts))
    mask = tuple(np.array(part, np.int8) for part in parts) if as_tuple else np.concatenate(parts)
    env = gf.DiscreteActions(Masked(space, mask, source))
    expected = [all(part[n + 1] for part, n in zip(parts, a, strict=True)) for a in env.actions]
    for info in (env.reset()[1], env.step(0)[4]):
        assert MaskReader(env).read(info).tolist() == expected
    masks = MaskFormat(space)
    action = masks.sample(masks.row(mask), np.random.default_rng(0))
    assert expected[env.actions.tolist().index(action.tolist())]


@pytest.mark.parametrize("mask", [[1, 0, 1, 1], np.array([0, 2], np.int8), ([1, 0], [1, 1])])
def test_bits_are_masked_in_either_librarys_form(mask):
    env = gf.DiscreteActions(Masked(spaces.MultiBinary(2), mask, "info"))
    assert env.reset()[1]["action_mask"].tolist() == [1, 1, 0, 0]


@pytest.mark.parametrize("mask", [[1, 0], [0, 1, 2], [0, -np.inf, 0], "abc", 1, {0: 1}, [None] * 3])
def test_what_is_no_mask_is_refused(mask):
    with pytest.raises(ValueError, match=r"mask for Discrete\(3\) has 3 entries"):
        MaskFormat(spaces.Discrete(3)).row(mask)


class Returning(gym.Env):
    observation_space, action_space = spaces.Box(0, 1, (3,)), spaces.Discrete(1)

    def __init__(self, result):
        self.result = result

    def reset(self, *, seed=None, options=None):
        return self.result

    def step(self, action):
        return self.result


@pytest.mark.parametrize("reward", [np.array([2.0]), [2], np.float32(2), np.array(2)])
@pytest.mark.parametrize("flags", [(1, 0), (np.array([True]), None), (1.0, np.False_)])
def test_plain_meanings_are_taken(reward, flags):
    outcome = step_env(Returning([0, reward, *flags, None]), 0)
    assert repr(outcome) == "(0, 2.0, True, False, {})"


@pytest.mark.parametrize(
    ("result", "named"),
    [
        *(((0, r, False, False, {}), "reward") for r in (None, np.nan, np.inf, "1", np.ones(2))),
        ((0, 1, "no", False, {}), "`terminated`"),
        ((0, 1, False, {}, {}), "`truncated`"),
        ((0, 1, False, False, 3), "info must be a dict"),
        ((0, 1, False, {}), "step must return"),
        (None, "step must return"),
    ],
)
def test_the_error_names_what_is_at_fault(result, named):
    for env in (Returning(result), gym.wrappers.TransformReward(Returning(result), lambda r: r)):
        with pytest.raises(ValueError, match=named):
            step_env(env, 0)


@pytest.mark.parametrize("result", [np.zeros(3), np.zeros(2), 0, (0, 1), None])
def test_a_reset_must_give_an_info_too(result):
    same = gym.wrappers.TransformObservation(Returning(result), lambda x: x, None)
    for env in (Returning(result), same):
        with pytest.raises(ValueError, match=r"reset must return \(observation, info\)"):
            reset_env(env)


@pytest.mark.filterwarnings("ignore")
def test_the_old_step_is_explained_beneath_the_wrappers_of_make():
    env = gym.make(gym.envs.registration.EnvSpec("Old-v0", lambda: Returning(None)))
    env.unwrapped.result = np.zeros(3, np.float32), {}
    env.reset()
    env.unwrapped.result = np.zeros(3, np.float32), 1.0, False, {}
    with pytest.raises(ValueError, match="step must return"):
        step_env(env, 0)


@pytest.mark.parametrize("rewards", [[[1], [2]], [1, np.nan], [1, 2, 3]])
def test_a_native_vectors_rewards_pass_the_boundary(rewards):
    class Native(gym.vector.VectorEnv):
        num_envs, single_action_space = 2, spaces.Discrete(1)

        def reset(self, *, seed=None, options=None):
            return np.zeros(2), {}

        def step(self, actions):
            return np.zeros(2), rewards, [0, 1], [0, 0], {}

    stream = Stream(Native(), 0, np.array, np.array)
    if np.ndim(rewards) == 2:
        step = stream.step([0, 0])
        assert (step.rewards.tolist(), step.ended.tolist()) == ([1, 2], [False, True])
    else:
        with pytest.raises(ValueError, match=r"reward must be|one result for each"):
            stream.step([0, 0])
