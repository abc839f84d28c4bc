"""Wrap your own environment: a Dict observation, badly scaled numbers and action masks.

Run it, or train from the command line:  gym-features train greenhouse:Greenhouse-v0
"""

import math

import gymnasium as gym
import numpy as np
from gymnasium import spaces

import gym_features as gf

IDLE, HEAT, VENT = range(3)


class Greenhouse(gym.Env):
    """Keep the air near 295 K through four days. The heater needs charge, which the sun gives."""

    def __init__(self):
        self.action_space = spaces.Discrete(3)
        self.observation_space = spaces.Dict(
            kelvin=spaces.Box(0, np.inf, (1,)),
            joules=spaces.Box(0, 5e7, (1,)),
            hour=spaces.Discrete(24),
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.kelvin, self.joules, self.hour = self.np_random.uniform(290, 300), 2e7, 0
        return self._observe()

    def step(self, action):
        if action == HEAT and self.joules < 2e6:
            raise ValueError("The battery is too low to heat.")
        sun = max(math.sin((self.hour - 6) * math.pi / 12), 0)
        leak = 0.3 if action == VENT else 0.1
        self.kelvin += leak * (283 - self.kelvin) + 4 * sun + 2 * (action == HEAT)
        self.kelvin += self.np_random.normal(0, 0.2)
        self.joules = min(self.joules + 2e6 * (sun - (action == HEAT)), 5e7)
        self.hour = (self.hour + 1) % 24
        observation, info = self._observe()
        return observation, -abs(self.kelvin - 295), False, False, info

    def _observe(self):
        readings = {"kelvin": np.float32([self.kelvin]), "joules": np.float32([self.joules])}
        mask = np.array([1, self.joules >= 2e6, 1], np.int8)
        return {**readings, "hour": self.hour}, {"action_mask": mask}


gym.register("Greenhouse-v0", Greenhouse, max_episode_steps=96)

if __name__ == "__main__":
    print("Doing nothing:", gf.evaluate(lambda observation: IDLE, "Greenhouse-v0"))
    print("Learnt:       ", gf.evaluate(gf.train("Greenhouse-v0", steps=10_000), "Greenhouse-v0"))
