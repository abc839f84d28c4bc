import inspect
import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import check_env
from toys import Sampler, tiled_car

import gym_features as gf
from gym_features.wrappers.coding import UnboundedWarning

CASES = [
    (gf.TileCoding, "MountainCar-v0", {"tilings": np.int64(3), "offsets": np.eye(3, 2) / 3}),
    (gf.TileCoding, "MountainCar-v0", {"dense": True, "groups": ((0,), (0, 1)), "periodic": (1,)}),
    (
        gf.CoarseCoding,
        "MountainCar-v0",
        {"fields": 50, "radius": np.float32([0.2, 0.3]), "seed": 3},
    ),
    (gf.StateAggregation, "MountainCar-v0", {"edges": [np.array([-0.5]), (0.0, 0.01)]}),
    (gf.RadialBasis, "MountainCar-v0", {"centers": 4, "low": [None, -0.05]}),
    (gf.FourierBasis, "MountainCar-v0", {"order": 2}),
    (gf.OneHot, "Blackjack-v1", {}),
]


@pytest.mark.filterwarnings("ignore:.*different from the unwrapped")
@pytest.mark.parametrize(("wrapper", "env_id", "settings"), CASES)
def test_passes_the_checker_and_survives_json(wrapper, env_id, settings):
    env = wrapper(gym.make(env_id), **settings)
    check_env(env, skip_render_check=True)
    raw, _ = gym.make(env_id).reset(seed=1)
    for again in (env, gym.make(env.spec), gym.make(EnvSpec.from_json(env.spec.to_json()))):
        assert again.get_wrapper_attr("coder") == env.coder
        np.testing.assert_array_equal(again.reset(seed=1)[0], env.coder.encode(raw))


def test_one_warning_names_the_unbounded_dimensions():
    with pytest.warns(UnboundedWarning, match="1 and 3.*low=.*high=") as caught:
        env = gf.TileCoding(gym.make("CartPole-v1"))
    assert len(caught) == 1
    assert env.reset(seed=0)[0] in env.observation_space
    with warnings.catch_warnings(action="error"):
        gf.TileCoding(gym.make("CartPole-v1"), low=[None, -3, None, -3], high=[None, 3, None, 3])


def test_the_arguments_are_shown_and_a_misspelt_one_is_named():
    assert {"env", "tilings", "low", "keys"} < set(inspect.signature(gf.TileCoding).parameters)
    with pytest.raises(TypeError, match="Did you mean 'tilings'"):
        gf.TileCoding(gym.make("MountainCar-v0"), num_tilings=4)


def test_a_batch_from_a_single_environment_is_refused():
    with pytest.raises(ValueError, match=r"\(2,\).*\(3, 2\)"):
        tiled_car().observation(np.zeros((3, 2)))


def test_estimated_bounds_hold_the_observations():
    space = spaces.Dict(
        noise=spaces.Box(-np.inf, np.inf, (1,)),
        share=spaces.Box(0, 1, (1,)),
        what=spaces.Discrete(3),
    )
    low, high = gf.estimate_bounds(Sampler(space), 4000, quantile=0.025, margin=0.25)
    np.testing.assert_allclose(low, [-1.96 * 1.5, 0, 0], atol=0.2)
    np.testing.assert_allclose(high, [1.96 * 1.5, 1, 2], atol=0.2)
    assert (low[1:].tolist(), high[1:].tolist()) == ([0, 0], [1, 2])


def test_discrete_actions_are_all_combinations():
    box = gf.DiscreteActions(Sampler(spaces.Discrete(2), spaces.Box(-1, 1, (2,))), levels=[2, 3])
    assert box.actions.tolist() == [[-1, -1], [-1, 0], [-1, 1], [1, -1], [1, 0], [1, 1]]
    multi = gf.DiscreteActions(Sampler(spaces.Discrete(2), spaces.MultiDiscrete([2, 4])))
    assert multi.action(6).tolist() == [1, 2]
    with pytest.raises(ValueError, match="limit"):
        gf.DiscreteActions(Sampler(spaces.Discrete(2), spaces.Box(-1, 1, (17,))))


@pytest.mark.parametrize("point", [0.3, [0.3, 0.6]])
def test_the_picture_shows_what_a_point_activates(point, tmp_path):
    coder = gf.coders.TileCoder(np.zeros_like(point), np.ones_like(point), tilings=4, tiles=4)
    (axes,) = gf.plot_coder(coder, point, path=tmp_path / "coder.png").axes
    assert axes.get_title().endswith("4 active")
    if np.ndim(point):
        assert axes.images[0].get_array()[240, 120] == 4
    else:
        highlighted = np.flatnonzero(axes.images[1].get_array().filled(0).any(axis=1))
        np.testing.assert_array_equal(highlighted, np.flatnonzero(coder.features(point)))
    assert (tmp_path / "coder.png").read_bytes().startswith(b"\x89PNG")
