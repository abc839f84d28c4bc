"""A user's own environment and agent, whose returns are known in advance."""

import os
import random
import time
from pathlib import Path

import gymnasium as gym
import numpy as np


class Echo(gym.Env):
    """One step, which pays the action, plus noise."""

    observation_space = gym.spaces.Discrete(1)
    action_space = gym.spaces.Box(-1e6, 1e6, (1,), np.float64)

    def __init__(self, noise=0.0):
        self.noise = noise

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, float(action[0] + self.noise * self.np_random.normal()), True, False, {}


class Careless(gym.Env):
    """Draws from NumPy's global generator, whatever its seed."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (1,), np.float64)
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.random.randn(1), {}  # noqa: NPY002

    def step(self, action):
        return np.random.randn(1), 0.0, True, False, {}  # noqa: NPY002


class Climber:
    """Earns `skill` for every 100 steps of learning, plus `luck` times a global random number.

    On seeds that are a multiple of `every`, it meets `trouble` after 50 steps.
    """

    def __init__(self, env, seed, skill=1.0, luck=0.0, trouble=None, every=1, pause=0.0, log=None):
        self.skill, self.pause, self.log, self.seed = skill, pause, log, seed
        time.sleep(min(pause, 0.05))  # in which another thread could draw from `random`
        self.luck = luck * random.gauss(0, 1)
        self.trouble = trouble if seed % every == 0 else None
        self.num_timesteps = 0

    def learn(self, steps):
        if self.log and not self.num_timesteps:
            with Path(self.log).open("a") as log:
                log.write(f"{self.seed} {os.getpid()} {__file__}\n")
        if self.num_timesteps >= 50:
            self.meet(self.trouble)
        time.sleep(self.pause * steps / 100)
        self.num_timesteps += steps

    def meet(self, trouble):
        if trouble == "diverge":
            raise FloatingPointError("Too steep.")
        if trouble == "nan":
            self.skill = np.nan
        if trouble == "greed":
            self.num_timesteps += 1000
        if trouble == "die":
            os._exit(1)
        if trouble == "exit":
            raise SystemExit(3)
        if trouble == "interrupt" and Path("trouble").exists():
            raise KeyboardInterrupt
        if trouble == "file" and Path("trouble").exists():
            raise OSError("The <b>disk</b> is full.")

    def predict(self, observation, state=None, episode_start=None, deterministic=False):
        return np.array([self.skill * self.num_timesteps / 100 + self.luck]), None


class Ramp(gym.Env):
    """Episode k since the seeded reset lasts `length` steps, each of which pays k * action."""

    observation_space = gym.spaces.Discrete(1)

    def __init__(self, length=2, actions=1, legal=None):
        self.length, self.legal, self.episode = length, legal, 0
        self.action_space = gym.spaces.Discrete(actions, start=1)
        if legal:
            self.action_masks = lambda: np.array(legal, bool)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.episode, self.left = self.episode + 1 if seed is None else 1, self.length
        return 0, {}

    def step(self, action):
        self.left -= 1
        return 0, float(self.episode * action), self.left == 0, False, {}


class Plodder:
    """Takes one action for ever, and cannot count episodes."""

    def __init__(self, env, seed, action=1, mood="calm"):
        self.env, self.action, self.mood = env, action, mood

    def learn(self, steps):
        for _ in range(steps):
            if any(self.env.step(self.action)[2:4]):
                self.env.reset()

    def predict(self, observation, state=None, episode_start=None, deterministic=False):
        return self.action, None


class Mute:
    def __init__(self, env, seed):
        pass

    def learn(self, steps):
        pass


gym.register("Careless-v0", "compare_toys:Careless")
gym.register("Ramp-v0", "compare_toys:Ramp")
gym.register("Echo-v0", "compare_toys:Echo")
