import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

import gym_features as gf


class Tabled(gym.Env):
    def __init__(self, p):
        self.P = p
        self.observation_space, self.action_space = (
            spaces.Discrete(len(p)),
            spaces.Discrete(len(p[0])),
        )


def value_iteration(p, gamma, sweeps=400):
    values = [0.0] * len(p)
    for _ in range(sweeps):
        values = [
            max(
                sum(chance * (r + gamma * values[to] * (not end)) for chance, to, r, end in p[s][a])
                for a in range(len(p[s]))
            )
            for s in range(len(p))
        ]
    return values


@given(st.integers(0, 2**32))
def test_matches_value_iteration(seed):
    rng = np.random.default_rng(seed)

    def outcomes():
        chances = rng.dirichlet(np.ones(rng.integers(1, 4)))
        return [(c, rng.integers(5), rng.integers(-2, 3), rng.random() < 0.2) for c in chances]

    env = Tabled([[outcomes() for _ in range(3)] for _ in range(5)])
    expected = value_iteration(env.P, 0.9)
    np.testing.assert_allclose(gf.optimal_values(env, 0.9), expected, atol=1e-9)
    np.testing.assert_allclose(
        gf.optimal_values(env, 0.9, actions=True).max(axis=1), expected, atol=1e-9
    )
    np.testing.assert_allclose(
        gf.policy_values(env, gf.optimal_policy(env, 0.9), 0.9), expected, atol=1e-9
    )


@pytest.mark.parametrize(
    ("env_id", "options", "best"),
    [
        ("CliffWalking-v1", {}, -13),
        ("FrozenLake-v1", {}, 14 / 17),
        ("FrozenLake-v1", {"is_slippery": False}, 1),
        ("FrozenLake8x8-v1", {}, 1),
        ("Taxi-v4", {}, 7.93),
    ],
)
def test_undiscounted_policies_reach_the_known_best(env_id, options, best):
    env = gym.make(env_id, **options)
    start = env.unwrapped.initial_state_distrib
    assert gf.optimal_values(env) @ start == pytest.approx(best)
    assert gf.policy_values(env, gf.optimal_policy(env)) @ start == pytest.approx(best)


def test_a_policy_that_never_ends_has_an_infinite_value():
    values = gf.policy_values(gym.make("CliffWalking-v1"), np.full(48, 2))
    assert (values[0], values[11]) == (-np.inf, -3)


def test_circling_for_nothing_beats_ending_at_a_loss():
    env = Tabled([[[(1.0, 0, -1, True)], [(1.0, 0, 0, False)]]])
    assert (gf.optimal_values(env).tolist(), gf.optimal_policy(env).tolist()) == ([0], [1])


def test_a_trap_that_costs_for_ever_is_avoided():
    trap = [[(1.0, 2, -1, False)]] * 2
    env = Tabled(
        [
            [[(1.0, 2, 0, False)], [(1.0, 1, 0, False)]],
            [[(1.0, 2, 0, False)], [(1.0, 0, 3, True)]],
            trap,
        ]
    )
    assert gf.optimal_values(env).tolist() == [3, 3, -np.inf]


def test_what_cannot_be_solved_is_refused():
    with pytest.raises(ValueError, match="no table P"):
        gf.optimal_values(gym.make("MountainCar-v0"))
    with pytest.raises(ValueError, match=r"P\[0\]\[1\]"):
        gf.optimal_values(Tabled([[[(1.0, 0, 0, True)], [(1.0, 7, 0, False)]]]))
    with pytest.raises(TypeError, match=r"gym.make\(id\)"):
        gf.optimal_values("FrozenLake-v1")


def test_values_that_a_wrapper_would_change_are_refused():
    lake = gym.make("FrozenLake-v1")
    with pytest.raises(ValueError, match="TransformReward changes"):
        gf.policy_values(gf.OneHot(gym.wrappers.TransformReward(lake, lambda reward: 10 * reward)))
    assert gf.optimal_values(gf.OneHot(lake))[0] == pytest.approx(14 / 17)
