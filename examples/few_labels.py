"""An autoencoder, trained on unlabelled observations, makes 30 labels go further.

The car's three readings reach the learner only as 200 noisy mixtures, much as pixels would.
"""

import gymnasium as gym
import numpy as np

from gym_features.agents import BehaviorCloning, record_demonstrations

PIXELS, LABELS = 200, 30

rng = np.random.default_rng(0)
env = gym.make("gym_features/LaneKeeping-v0")
shown = record_demonstrations(env, episodes=10, seed=0, side_cameras=True)
order = rng.permutation(len(shown))
readings, steering = shown.observations[order], shown.actions[order]
pictures = readings / readings.std(axis=0) @ rng.normal(size=(3, PIXELS))
pictures += rng.normal(0, 4, pictures.shape)
env.observation_space = gym.spaces.Box(-np.inf, np.inf, (PIXELS,))

for pretrains in (False, True):
    agent = BehaviorCloning(env, updates=300, validation_fraction=0, seed=0)
    if pretrains:
        agent.pretrain(pictures[:8000])
    agent.fit(pictures[:LABELS], steering[:LABELS])
    errors = agent.predict(pictures[8000:], deterministic=True)[0] - steering[8000:]
    print(f"Pretrained: {pretrains}. Mean squared steering error: {np.mean(errors**2):.4f}")
