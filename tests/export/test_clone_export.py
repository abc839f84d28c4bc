"""Exported clones give the controller's actions, to within a network's rounding."""

import numpy as np
import pytest
from exported import assert_exported, readings
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from toys import Sampler

import gym_features as gf
from gym_features.agents import BehaviorCloning

PLANE = Box(np.float32([-1, 0]), np.float32([1, 3]))
MIXED = Dict(
    a=Discrete(4, start=2), b=Tuple([PLANE, MultiBinary(2)]), c=MultiDiscrete([2, 3]), d=Discrete(2)
)
TORQUES = Box(np.float32([-2, 0.1]), np.float32([2, 0.7]))
GEARS = MultiDiscrete([4, 2, 3], start=[-1, 0, 5])


def scrambled(env, **settings):
    """Briefly fitted to samples, so that it has its scales, and then given random weights."""
    settings = {"net_arch": [9, 7], **settings}
    agent, rng = BehaviorCloning(env, seed=0, updates=1, **settings), np.random.default_rng(0)
    env.action_space.seed(0)
    seeds = range(20)
    agent.fit([env.reset(seed=n)[0] for n in seeds], [env.action_space.sample() for _ in seeds])
    for name, array in agent.policy.arrays().items():
        if name.endswith(("weight", "chosen")):
            array[...] = rng.normal(0, 1.5 * min(max(array.shape), 16) ** -0.5, array.shape)
    return agent


@pytest.mark.parametrize(
    ("head", "actions"),
    [
        ("gaussian", TORQUES),
        ("gaussian", Box(-5, 5, (1,), int)),
        ("categorical", Discrete(3, start=1)),
        ("categorical", TORQUES),
        ("autoregressive", GEARS),
        ("mixture", TORQUES),
        ("latent", TORQUES),
    ],
)
def test_each_head(head, actions, tmp_path):
    # With a narrow deviation, a random latent head's probes would all be equally crowded.
    agent = scrambled(Sampler(MIXED, actions), head=head, drop_inputs=[1, 5], min_std=0.5)
    assert_exported(agent, MIXED, tmp_path, near_ties=2, tolerance=1e-4)


@pytest.mark.parametrize("coding", [gf.TileCoding, gf.RadialBasis, gf.StateAggregation])
def test_a_clone_on_features(coding, tmp_path):
    agent = scrambled(coding(Sampler(PLANE, TORQUES)), standardize=True)
    assert_exported(agent, PLANE, tmp_path, tolerance=1e-4)


def test_a_clone_of_whole_readings_with_no_hidden_layer(tmp_path):
    space = Box(0, 200, (2,), np.uint8)
    agent = scrambled(Sampler(space, TORQUES), net_arch=[])
    points = readings(space)
    points[:1500] = points[:1500].round()
    assert_exported(agent, space, tmp_path, points[np.r_[:1600, 2000:2018]], tolerance=1e-4)


@pytest.mark.parametrize("memory", [{"history": 2}, {"lstm": 4}])
def test_a_clone_with_memory_is_refused(memory, tmp_path):
    with pytest.raises(ValueError, match="BehaviorCloning remembers earlier steps"):
        gf.export(BehaviorCloning(Sampler(PLANE), **memory), tmp_path / "policy.c")


def test_an_untrained_clone_is_refused(tmp_path):
    with pytest.raises(ValueError, match="not been trained"):
        gf.export(BehaviorCloning(Sampler(PLANE)), tmp_path / "policy.c")
