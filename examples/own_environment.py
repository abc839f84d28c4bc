"""Two small functions make an environment, with a batched form and the compiled path.

Run it with: python examples/own_environment.py
"""

from typing import NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import spaces

import gym_features as gf
from gym_features.agents import Sarsa


@gf.compiled
class Docking(NamedTuple):
    """A boat on a line must come to rest at the dock, at 0. The fields are its constants."""

    thrust: float
    gust: float

    def reset(self, boat, rng):
        boat.position, boat.velocity = rng.uniform(-1.0, 1.0), 0.0
        return boat.position, boat.velocity

    def step(self, boat, action, rng):
        push = (action - 1) * self.thrust + self.gust * rng.standard_normal()
        boat.velocity = min(max(boat.velocity + push, -0.2), 0.2)
        boat.position = min(max(boat.position + boat.velocity, -1.0), 1.0)
        docked = abs(boat.position) < 0.05 and abs(boat.velocity) < 0.02
        return (boat.position, boat.velocity), -1.0, docked


class DockingEnv(gf.CompiledEnv):
    def __init__(self, thrust=0.02, gust=0.002, render_mode=None):
        bounds = np.array([1.0, 0.2], np.float32)
        super().__init__(
            Docking(thrust, gust),
            state={"position": float, "velocity": float},
            observation_space=spaces.Box(-bounds, bounds),
            action_space=spaces.Discrete(3),
            render_mode=render_mode,
        )


gf.register("Docking-v0", DockingEnv, max_episode_steps=200)


def main():
    env = gym.make("Docking-v0")
    env.reset(seed=0)
    print("One step:", env.step(2))

    boats = gym.make_vec("Docking-v0", num_envs=1024)
    boats.reset(seed=0)
    observations, *_ = boats.step(boats.action_space.sample())
    print("One step of a batch:", observations.shape)

    agent = Sarsa(gf.TileCoding(env), seed=0).learn(300_000)
    print("Learnt on the compiled path:", agent.compiled)
    print(gf.evaluate(agent, episodes=1000, seed=1))


if __name__ == "__main__":
    main()
