import gymnasium as gym
import numpy as np
import pytest

import gym_features  # noqa: F401


@pytest.mark.parametrize(
    "task", ["CausalDriving", "LaneKeeping", "OccludedCrossing", "ObstacleDriving"]
)
def test_the_batched_form_and_its_expert_equal_single_environments(task):
    batched, singles = (
        gym.make_vec(f"gym_features/{task}-v0", 3, vectorization_mode=mode)
        for mode in (None, "sync")
    )
    assert np.array_equal(batched.reset(seed=5)[0], singles.reset(seed=5)[0])
    for _ in range(320):
        actions = batched.unwrapped.expert_action()
        assert np.array_equal(actions, singles.call("expert_action"))
        for ours, theirs in zip(batched.step(actions)[:4], singles.step(actions)[:4], strict=True):
            assert np.array_equal(ours, theirs)
