"""DQN on Taxi, with its action masks, Boltzmann exploration and prioritized replay."""

import gymnasium as gym

import gym_features as gf
from gym_features.agents import DQN, Boltzmann

model = DQN(
    "CodedPolicy",
    gym.make("Taxi-v4"),
    gamma=0.95,
    n_steps=1,
    exploration=Boltzmann(1.0, end=0.1, steps=20_000),
    prioritized=True,
    seed=0,
).learn(30_000)

print(gf.evaluate(model, "Taxi-v4", episodes=1000))
