"""Exported networks give the controller's actions, unless two values all but tie."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from exported import assert_exported, both_formats, readings
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize
from toys import Sampler

import gym_features as gf
from gym_features.agents import DQN, ReplayQ
from gym_features.agents.replay.network import AVERAGE

PLANE = Box(np.float32([-1, 0]), np.float32([1, 3]))
MIXED = Dict(a=Discrete(4), b=PLANE, c=MultiDiscrete([2, 3]), d=MultiBinary(2))
TORQUES = Box(np.float32([-2, 0.1, 1]), np.float32([2, 0.7, 1]))


class Masked(gym.Wrapper):
    def __init__(self, env, mask):
        super().__init__(env)
        self.action_masks = mask


def scrambled_replay(env, habits=False):
    agent, rng = ReplayQ(env, seed=0, width=20), np.random.default_rng(0)
    agent.scales["center"] = rng.normal(size=len(agent.scales))
    agent.scales["factor"] = rng.uniform(0.5, 3, len(agent.scales))
    if habits:
        agent.habits, agent.units["caution"] = agent.shape.zeros(), 0.6
    for weights in [agent.network, agent.habits][: 1 + habits]:
        for weight, bias in agent.shape.layers(weights, AVERAGE):
            weight[...], bias[...] = (rng.normal(0, 0.5, each.shape) for each in (weight, bias))
    agent.rebuild_kernels()
    return agent


@pytest.mark.slow
@pytest.mark.parametrize(
    ("space", "actions", "habits"),
    [(MIXED, TORQUES, False), (MultiBinary(16), MultiDiscrete([9, 2, 1], start=[3, 0, -1]), True)],
    ids=["Box", "MultiDiscrete"],
)
def test_replay_q_on_raw_readings(space, actions, habits, tmp_path):
    assert_exported(scrambled_replay(Sampler(space, actions), habits), space, tmp_path, near_ties=2)
    assert (tmp_path / "policy.onnx").stat().st_size < 2**15


@pytest.mark.slow
def test_replay_q_on_features(tmp_path):
    assert_exported(scrambled_replay(gf.TileCoding(Sampler(PLANE))), PLANE, tmp_path, near_ties=2)


def scrambled_dqn(policy, env, steps=0, **layers):
    model = DQN(policy, env, seed=0, buffer_size=100, policy_kwargs=layers).learn(steps)
    with torch.no_grad():
        for weights in model.q_net.parameters():
            weights.normal_(0, 0.7 if weights.ndim == 2 else 0.1)
            weights -= weights.mean(-1, keepdim=True)
    return model


def finite(space):
    """SB3's own policies do not check what they are given."""
    points = readings(space)
    return points[:2000]


@pytest.mark.parametrize("activation", ["ReLU", "LeakyReLU", "ELU", "Tanh", "Sigmoid", "SiLU"])
def test_dqn_on_raw_readings(activation, tmp_path):
    env = gf.DiscreteActions(Sampler(PLANE, Box(-1, 1, (2,))))
    layers = {"net_arch": [9, 7], "activation_fn": getattr(torch.nn, activation)}
    model = scrambled_dqn("MlpPolicy", env, **layers)
    assert_exported(model, PLANE, tmp_path, 5 * finite(PLANE)[::2], near_ties=1)


def test_dqn_on_a_dict_that_is_partly_normalized(tmp_path):
    env = VecNormalize(DummyVecEnv([lambda: Sampler(MIXED)]), clip_obs=1.5, norm_obs_keys=["b"])
    model = scrambled_dqn("MultiInputPolicy", env, 30)
    assert_exported(model, MIXED, tmp_path, finite(MIXED), near_ties=1)
    for run in both_formats(model, tmp_path, 1):
        sound = [0, 0.5, 0.5, 0, 0, 0, 0]
        broken = np.where(np.eye(7), [4, np.nan, np.nan, 0.5, -1, 2, np.nan], sound)
        assert np.isnan(run([sound, *broken])).ravel().tolist() == [False] + [True] * 7


@pytest.mark.parametrize("coding", [gf.TileCoding, gf.FourierBasis, gf.StateAggregation])
def test_dqn_on_features(coding, tmp_path):
    model = scrambled_dqn("CodedPolicy", coding(Sampler(PLANE)))
    assert_exported(model, PLANE, tmp_path, near_ties=1)


def test_a_trained_dqn_brings_the_scales_of_its_readings(tmp_path):
    model = DQN("CodedPolicy", Sampler(PLANE), seed=0, buffer_size=300, learning_starts=50)
    assert (model.learn(300).q_net.q_net[0].scales["center"] != 0).all()
    assert_exported(model, PLANE, tmp_path, near_ties=1)


def test_dqn_keeps_to_a_mask_that_never_varied_and_refuses_one_that_did(tmp_path):
    model = scrambled_dqn(
        "MlpPolicy", Masked(Sampler(PLANE, Discrete(5)), lambda: [0, 1, 1, 0, 1]), 9
    )
    assert {0, 3} & set(model.q_values(finite(PLANE)).argmax(axis=1))
    assert_exported(model, PLANE, tmp_path, finite(PLANE), near_ties=1)
    rng = np.random.default_rng(0)
    model = scrambled_dqn(
        "MlpPolicy", Masked(Sampler(PLANE), lambda: rng.permutation([0, 1, 1])), 9
    )
    with pytest.raises(ValueError, match="an exported policy takes no mask"):
        gf.export(model, tmp_path / "policy.c")


def test_dqn_refuses_layers_and_images_by_name(tmp_path):
    model = scrambled_dqn("MlpPolicy", Sampler(PLANE), activation_fn=torch.nn.Softsign)
    with pytest.raises(ValueError, match="holds a Softsign"):
        gf.export(model, tmp_path / "policy.c")
    model = scrambled_dqn("MlpPolicy", Sampler(Box(0, 255, (4, 4, 3), np.uint8)))
    with pytest.raises(ValueError, match=r"images|VecTransposeImage"):
        gf.export(model, tmp_path / "policy.c")
