import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

import gym_features as gf

NAMES = ["TileCoding", "CoarseCoding", "StateAggregation", "OneHot", "RadialBasis", "FourierBasis"]
NAMES += ["PolynomialBasis"]


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("name", NAMES)
def test_equals_a_vector_of_wrapped_members(name, mode):
    def make(**options):
        modes = {"autoreset_mode": mode}
        return gym.make_vec("Blackjack-v1", 3, "sync", vector_kwargs=modes, **options)

    outside, inside = getattr(gf.vector, name)(make()), make(wrappers=[getattr(gf, name)])
    assert outside.observation_space == inside.observation_space
    np.testing.assert_array_equal(outside.reset(seed=0)[0], inside.reset(seed=0)[0])
    finals = 0
    for actions in np.random.default_rng(0).integers(2, size=(12, 3)):
        ours, theirs = outside.step(actions), inside.step(actions)
        np.testing.assert_array_equal(ours[0], theirs[0])
        assert ours[0] in outside.observation_space
        for member in np.flatnonzero(theirs[4].get("_final_obs", [])):
            np.testing.assert_array_equal(
                ours[4]["final_obs"][member], theirs[4]["final_obs"][member]
            )
            finals += 1
        if mode is AutoresetMode.DISABLED and ours[2].any():
            restarts = [env.reset(options={"reset_mask": ours[2]})[0] for env in (outside, inside)]
            np.testing.assert_array_equal(*restarts)
    assert (finals > 0) == (mode is AutoresetMode.SAME_STEP)


def test_the_single_wrapper_points_to_the_vector_one():
    with pytest.raises(TypeError, match=r"gf\.vector\.TileCoding"):
        gf.TileCoding(gym.make_vec("MountainCar-v0", 2))
