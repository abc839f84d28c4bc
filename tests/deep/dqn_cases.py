"""Small environments and shorthands that the DQN tests share."""

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces

import gym_features as gf

WRAPPERS = {
    "tiles": lambda: gf.TileCoding(gym.make("MountainCar-v0"), tilings=4, tiles=4),
    "dense tiles": lambda: gf.TileCoding(gym.make("MountainCar-v0"), tiles=3, dense=True),
    "hashed tiles": lambda: gf.TileCoding(gym.make("MountainCar-v0"), hash_size=100),
    "coarse": lambda: gf.CoarseCoding(gym.make("MountainCar-v0"), fields=40, radius=0.3),
    "aggregation": lambda: gf.StateAggregation(gym.make("MountainCar-v0"), bins=5),
    "one-hot": lambda: gf.OneHot(gym.make("Blackjack-v1")),
    "radial": lambda: gf.RadialBasis(gym.make("MountainCar-v0"), centers=4),
    "fourier": lambda: gf.FourierBasis(gym.make("MountainCar-v0"), order=2),
}


def car(**coding):
    return gf.TileCoding(gym.make("MountainCar-v0"), **coding)


def weights(model):
    return torch.cat([p.detach().ravel() for p in model.q_net.parameters()]).numpy().copy()


def set_table(network, values):
    """Make a network without hidden layers give `values[state]`."""
    table = torch.tensor(values, dtype=torch.float32).T
    network.load_state_dict({"q_net.0.weight": table, "q_net.0.bias": torch.zeros(len(table))})


class Scripted(gym.Env):
    """Goes from state 0 to state 1 and stays. The rest is as given."""

    def __init__(self, actions=2, reward=0.0, terminated=False, truncated=False, masks=None):
        self.observation_space, self.action_space = spaces.Discrete(2), spaces.Discrete(actions)
        self.outcome = reward, terminated, truncated
        self.masks = masks
        self.taken = []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = 0
        return 0, self.info()

    def step(self, action):
        self.taken.append((self.state, int(action)))
        self.state = 1
        return 1, *self.outcome, self.info()

    def info(self):
        return {} if self.masks is None else {"action_mask": np.int8(self.masks[self.state])}


class Reusing(gym.Env):
    """Counts its steps in one array. Its mask, which forbids the count's parity, is one too."""

    action_space = spaces.Discrete(2)

    def __init__(self, as_dict=False, by_method=False):
        self.count, self.mask, self.by_method = np.zeros(1, np.float32), np.ones(2, bool), by_method
        box = spaces.Box(0, 9, (1,))
        self.observation_space = spaces.Dict(count=box) if as_dict else box
        self.seen = {"count": self.count} if as_dict else self.count
        if by_method:
            self.action_masks = lambda: self.mask

    def reset(self, *, seed=None, options=None):
        self.count[:] = 0
        return self.seen, self.info()

    def step(self, action):
        assert self.mask[action]
        self.count += 1
        return self.seen, 0.0, False, bool(self.count == 3), self.info()

    def info(self):
        self.mask[:] = np.arange(2) != self.count % 2
        return {} if self.by_method else {"action_mask": self.mask}
