"""DQN on Taxi, with its action masks, Boltzmann exploration and prioritized replay."""

import gymnasium as gym

import gym_features as gf
from gym_features.agents import DQN, Boltzmann

# DQN widens the gaps between actions' values, so it needs a hot start to keep exploring.
cooling = Boltzmann(10.0, end=0.1, steps=25_000)
model = DQN(env=gym.make("Taxi-v4"), exploration=cooling, prioritized=True, seed=0).learn(50_000)

print(gf.evaluate(model, "Taxi-v4", episodes=1000))  # the optimum is 7.9
