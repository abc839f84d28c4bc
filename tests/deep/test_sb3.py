"""Stock Stable-Baselines3 on our wrappers."""

import gymnasium as gym
import pytest
import stable_baselines3 as sb3
import torch
from deep.dqn_cases import WRAPPERS

import gym_features as gf

ENVIRONMENTS = WRAPPERS | {"acrobot": lambda: gf.TileCoding(gym.make("Acrobot-v1"))}
BRIEFLY = {
    sb3.DQN: {"learning_starts": 8, "batch_size": 8, "buffer_size": 100},
    sb3.PPO: {"n_steps": 16, "batch_size": 16, "n_epochs": 1},
    sb3.A2C: {"n_steps": 16},
}


@pytest.mark.parametrize("name", ENVIRONMENTS)
@pytest.mark.parametrize("algorithm", BRIEFLY)
def test_stock_algorithms_train_on_the_feature_vector(algorithm, name):
    env = ENVIRONMENTS[name]()
    options = {"policy_kwargs": {"net_arch": [8]}, **BRIEFLY[algorithm]}
    model = algorithm("MlpPolicy", env, seed=0, **options)
    before = model.policy.parameters_to_vector()
    assert (model.learn(16).policy.parameters_to_vector() != before).any()

    observation, _ = env.reset(seed=0)
    assert model.predict(observation)[0] in env.action_space
    tensor, _ = model.policy.obs_to_tensor(observation)
    seen = sb3.common.preprocessing.preprocess_obs(tensor, env.observation_space).ravel()
    assert seen.equal(torch.tensor(env.coder.features(env.raw_observation), dtype=torch.float32))
