"""Coders that users write, against the built-in ones that do the same."""

import inspect
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from toys import assert_same_run, plain_python

import gym_features as gf
from gym_features.agents import QLearning
from gym_features.wrappers.coding import coding_for


@gf.rules.coder("test-powers", scaled=True)
def Powers(x, order=2):
    return [x[0] ** i * x[1] ** j for i in range(order + 1) for j in range(order + 1)]


@gf.rules.coder("test-stripes", n_features=lambda dimensions, width: 10 // width)
def Stripes(x, width=1):
    return x[1] // width, x[0] // width


def car():
    return gym.make("MountainCar-v0")


def test_it_learns_as_the_built_in_coding_on_both_paths_and_after_loading(tmp_path):
    built_in = gf.PolynomialBasis(car(), order=1)
    fast, slow = (QLearning(Powers(car(), order=1), seed=0) for _ in range(2))
    assert fast.learn(500).compiled
    with plain_python():
        assert not slow.learn(500, compiled=False).compiled
    assert_same_run(fast, slow)
    assert fast.weights.any()
    points = np.random.default_rng(0).uniform([-1, -0.07], [0.5, 0.07], (9, 2))
    np.testing.assert_allclose(fast.coder.features(points), built_in.coder.features(points), 1e-6)
    assert fast.coder.mean_squared_length == pytest.approx(16 / 9, 0.01)

    fast.save(tmp_path / "agent.npz")
    for again in (gf.load(tmp_path / "agent.npz"), pickle.loads(pickle.dumps(fast))):
        code = again.wrap(car()).reset(seed=0)[0]
        np.testing.assert_array_equal(again.q_values(code), fast.q_values(code))
    envs = gym.make_vec("MountainCar-v0", 2, "sync")
    for vector in (Powers.vector(envs, order=1), fast.wrap(envs)):
        np.testing.assert_array_equal(vector.reset(seed=0)[0][0], code)


def test_indices_are_sorted_counted_once_and_checked():
    stripes = Stripes.coder_class(space=spaces.Box(0, 99, (2,)), width=2)
    assert stripes.output_space == spaces.MultiBinary(5)
    assert [each.tolist() for each in stripes.indices([[1, 9], [9, 1], [4, 5]])] == [
        [0, 4],
        [0, 4],
        [2],
    ]
    with pytest.raises(IndexError, match="n_features"):
        stripes.indices([[0, 10]])
    with pytest.raises(ValueError, match="Dimension 1 of the observation is NaN"):
        stripes.indices([[0, np.nan]])


def test_it_is_found_by_name_and_shows_its_settings():
    for name in ("test-powers", f"{__name__}:Powers", Powers, Powers.coder_class):
        assert coding_for(name) is Powers
    assert list(inspect.signature(Powers).parameters) == ["env", "order", "low", "high", "keys"]
    with pytest.raises(TypeError, match=r"Powers\.vector"):
        Powers(gym.make_vec("MountainCar-v0", 2, "sync"))
    with pytest.raises(ValueError, match="built-in"):
        gf.rules.coder("tiles")
    with pytest.raises(ValueError, match="No coder named 'absent'"):
        gf.coders.coder_from_settings({"kind": "absent"})
