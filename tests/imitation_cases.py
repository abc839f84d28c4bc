"""Small environments whose right answers are plain to see."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Spaces(gym.Env):
    """Only a pair of spaces, for `fit`."""

    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space = observation_space, action_space


class Counter(gym.Env):
    """Observes (length, steps so far) in one reused array, and pays the action that it is given."""

    observation_space = spaces.Box(0, 1000, (2,))
    action_space = spaces.Discrete(3)

    def __init__(self, length=5):
        self.length, self.taken = length, []
        self.seen = np.array([length, 0], np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seen[1] = 0
        return self.seen, {}

    def step(self, action):
        self.taken.append(int(action))
        self.seen[1] += 1
        ended = bool(self.seen[1] == self.length)
        # Gymnasium's own same-step reset would overwrite a reused last observation.
        return self.seen.copy() if ended else self.seen, float(action), ended, False, {}

    def expert_action(self):
        return count_in_threes(self.seen)


def count_in_threes(observation):
    return int(observation[1]) % 3


def counters(lengths, **options):
    return gym.vector.SyncVectorEnv([lambda n=n: Counter(n) for n in lengths], **options)


def driving(task, members=None, **arguments):
    env_id = f"gym_features/{task}-v0"
    if members is None:
        return gym.make(env_id, **arguments)
    return gym.make_vec(env_id, members, **arguments)
