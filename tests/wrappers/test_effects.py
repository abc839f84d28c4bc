"""What the dry run finds in wrappers as people write them. None of these has a source file."""

import logging
import textwrap
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers

from gym_features.wrappers.effects import UNSURE, effects_of
from gym_features.wrappers.stack import first_altering

WRAPPER = """
def flip(x):
    x[1] = -x[1]

class Flipper:
    def __call__(self, x):
        flip(x)

class Users(gym.Wrapper):
    def __init__(self, env):
        super().__init__(env)
        self.count, self.mode, self.file, self.seen, self.flip = 0, "off", None, LOG, flip
        self.flipper, self.bound, self.core = Flipper(), partial(flip), env.unwrapped

    def step(self, action):
        {before}
        obs, reward, terminated, truncated, info = self.env.step(action)
{after}
        return obs, reward, terminated, truncated, info

    def note(self, value, extra=LOG):
        extra.append(value)
        return value
"""


def users(after="pass", before="pass"):
    scope = {"gym": gym, "np": np, "logging": logging, "partial": partial, "LOG": []}
    exec(WRAPPER.format(before=before, after=textwrap.indent(after, " " * 8)), scope)
    return scope["Users"](gym.make("MountainCar-v0"))


@pytest.mark.parametrize(
    "code",
    [
        "self.count += 1; self.seen.append((obs, action, reward)); LOG.append(obs[0])",
        "x, v = obs\nif x > 0 or terminated: print(f'{x:.2f} %d' % self.count, reward)",
        "print('%d %.2f %s' % (action, reward, obs))",
        "with open('log.csv', 'a') as f: f.write(','.join(map(str, [*obs, reward])))",
        "if self.file is None: self.file = open('log.csv', 'w')\nprint(obs, file=self.file)",
        "import json; logging.getLogger().warning(json.dumps({'r': reward, 'o': obs.tolist()}))",
        "obs = self.note(obs); self.last = obs.copy(); self.last[0] = 0",
        "obs, reward, terminated = np.array(obs), float(reward), bool(terminated)",
        "info = {**info, 'steps': self.count}; info['x'] = self.unwrapped.state[0]",
        "self.queue.put(obs); self.meter.update(reward); self.frames.append(self.render())",
        "print(self.get_wrapper_attr('state'), getattr(self.unwrapped, 'goal', None))",
        "try: self.file.write(str(info['x']))\nexcept (KeyError, OSError) as e: print(e)",
        "if terminated is True or info.get('x') is not None: print(self.core.state)",
        "global STEPS; STEPS += 1",
        "truncated = truncated or self.count > 10",
        "assert np.isfinite(obs).all()\nif reward > 0: raise RuntimeError(reward)",
        "while len(self.seen) > 9: self.seen.pop()\nfor k, v in info.items(): self.seen[k] += v",
        "\n".join(f"if self.count % {n} == 0: print({n})" for n in range(2, 16)),
    ],
)
def test_a_logger_changes_nothing_and_logs_nothing(code, tmp_path, monkeypatch, capsys, caplog):
    monkeypatch.chdir(tmp_path)
    wrapper = users(code)
    assert effects_of(wrapper) == set()
    assert (wrapper.count, wrapper.seen, wrapper.file) == (0, [], None)
    assert not (capsys.readouterr().out or caplog.records or list(tmp_path.iterdir()))


@pytest.mark.parametrize(
    ("aspect", "code"),
    [
        ("observations", "obs = obs * [1, -1]"),
        ("observations", "obs[1] *= -1"),
        ("observations", "obs = obs.copy(); obs[1] = 0"),
        ("observations", "speed = obs[1:]; speed *= -1"),
        ("observations", "flip(obs)"),
        ("observations", "self.flip(np.asarray(obs))"),
        ("observations", "np.clip(obs, 0, 1, out=obs)"),
        ("observations", "np.negative(obs, obs)"),
        ("observations", "obs.ravel().fill(0)"),
        ("observations", "obs = obs[::-1]"),
        ("observations", "obs, self.last = self.last, obs"),
        ("observations", "if self.count > 10**6 and obs[0] > 0 and not truncated: obs = -obs"),
        ("observations", "if self.mode in {'a', 'b'}: obs = -obs"),
        ("observations", "if self.file is not None: obs = -obs"),
        ("observations", "if type(obs) is np.ndarray: obs = -obs"),
        ("observations", "self.flipper(obs)"),
        ("observations", "self.bound(obs)"),
        ("rewards", "if self.mode is logging.INFO: reward = 0"),
        ("rewards", "if info.get('is_success') is True: reward = 1"),
        ("rewards", "if truncated is True: reward = -1"),
        ("rewards", "try: info['bonus']\nexcept KeyError: reward = 0"),
        ("dynamics", "self.core.gravity = 0"),
        ("dynamics", "self.get_wrapper_attr('state')[0] = 0"),
        ("rewards", "reward -= 1"),
        ("rewards", "reward = int(reward)"),
        ("rewards", "if terminated is True and reward == 0: reward = -1"),
        ("rewards", "if self.file is None: reward = 0"),
        ("rewards", "if action in {0, 1}: reward += 1"),
        ("rewards", "if info.get('prob') is None: reward = 0"),
        ("dynamics", "terminated = terminated or obs[0] > 0"),
        ("dynamics", "terminated = False"),
        ("dynamics", "self.unwrapped.state[1] += 0.01"),
        ("dynamics", "self.env.unwrapped.gravity = 0"),
        ("dynamics", "info['action_mask'] = [1, 0, 1]"),
        ("dynamics", "info = {**info, 'action_mask': [1, 0, 1]}"),
        ("dynamics", "info.update(action_mask=[1, 0, 1])"),
    ],
)
def test_a_change_is_found_however_it_is_made(aspect, code):
    assert effects_of(users(code)) == {aspect}


@pytest.mark.parametrize(
    "code",
    [
        "action = 2 - action",
        "action = (2, 1, 0)[action]",
        "action = {0: 2}.get(action, action)",
        "if self.np_random.random() < 1e-9: action = 0",
        "for _ in range(self.count): self.env.step(action)",
    ],
)
def test_a_changed_action_is_found(code):
    assert "actions" in effects_of(users(before=code))


def test_a_change_at_reset_alone_is_found():
    class Blank(gym.Wrapper):
        def reset(self, **arguments):
            observation, info = super().reset(**arguments)
            return 0 * observation, info

    class Placed(gym.Wrapper):
        def reset(self, *, seed=None, options=None):
            return super().reset(seed=seed, options={"goal": 3})

    assert effects_of(Blank) == {"observations"}
    assert effects_of(Placed) == {"dynamics"}


def test_a_patched_step_is_judged_like_any_other():
    env = gym.make("FrozenLake-v1")
    step = env.step
    env.step = lambda action: step(action)
    assert first_altering(env) is None
    env.step = lambda action: step(3 - action)
    assert effects_of(env) == {"actions"}


def test_the_environments_own_methods_are_followed():
    class Windy(gym.Env):
        def blow(self):
            self.wind = 1

        def render(self):
            self.screen = [][0]

    wrapper = users("self.unwrapped.blow()")
    wrapper.env = Windy()
    assert effects_of(wrapper) == {"dynamics"}
    wrapper = users("self.env.render()")
    wrapper.env = Windy()
    assert effects_of(wrapper) == set()


@pytest.mark.parametrize(
    "code",
    [
        "{'a': 1}[self.mode]",
        "match info:\n    case {'crash': True}: reward = 0",
        "while info is not None: info = info['inner']",
    ],
)
def test_what_cannot_be_followed_may_change_anything(code):
    assert effects_of(users(code)) == UNSURE


def test_the_libraries_recorders_change_nothing():
    vec = pytest.importorskip("stable_baselines3.common.vec_env")
    from stable_baselines3.common.monitor import Monitor

    single = (
        wrappers.RecordEpisodeStatistics,
        wrappers.RecordVideo,
        wrappers.HumanRendering,
        Monitor,
    )
    vector = wrappers.vector.RecordEpisodeStatistics, wrappers.vector.DictInfoToList
    for kind in (*single, *vector, vec.VecMonitor, vec.VecCheckNan, vec.VecVideoRecorder):
        assert effects_of(kind) == set(), kind
    env = Monitor(wrappers.ClipReward(gym.make("FrozenLake-v1"), 0, 1))
    assert first_altering(vec.DummyVecEnv([lambda: env])) == "ClipReward"
    assert first_altering(env, "observations", "actions") is None
