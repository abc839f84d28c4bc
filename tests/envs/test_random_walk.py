import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gym_features as gf


def walk(**arguments):
    return gym.make("gym_features/RandomWalk-v0", **arguments).unwrapped


def test_the_exact_solution_is_the_known_one():
    env = walk()
    known = [-0.921960, -0.754177, -0.000943, 0.921960]
    np.testing.assert_allclose(env.true_values[[0, 99, 499, 999]], known, atol=1e-6)
    assert env.expected_visits.sum() == pytest.approx(83.152, abs=1e-3)
    assert env.reset() == (499, {})


def test_the_five_state_walk_can_be_solved_by_hand():
    env = walk(size=5, jump=1)
    np.testing.assert_allclose(env.true_values, np.arange(-2, 3) / 3, atol=1e-12)
    np.testing.assert_allclose(env.on_policy_distribution, np.array([1, 2, 3, 2, 1]) / 9)
    env.reset(seed=0)
    assert [env.step(0)[:3] for _ in range(3)] == [(1, 0, False), (0, 0, False), (0, -1, True)]
    env.reset()
    assert [env.step(1)[:3] for _ in range(3)] == [(3, 0, False), (4, 0, False), (4, 1, True)]


@given(st.integers(1, 25), st.integers(1, 30))
def test_p_has_the_same_solution_for_any_size_and_jump(size, jump):
    env = walk(size=size, jump=jump)
    np.testing.assert_allclose(gf.policy_values(env), env.true_values, atol=1e-9)
    arrivals = env.initial_state_distrib
    for state, row in env.P.items():
        for chance, target, _, ended in row[0] + row[1]:
            arrivals[target] += env.expected_visits[state] * chance / 2 * (not ended)
    np.testing.assert_allclose(arrivals, env.expected_visits)


def test_walkers_visit_states_by_the_on_policy_distribution():
    envs = gym.make_vec("gym_features/RandomWalk-v0", 200, autoreset_mode="SameStep")
    rng = np.random.default_rng(0)
    envs.reset(seed=0)
    visited = np.array([envs.step(rng.integers(2, size=200))[0] for _ in range(2500)])[200:]
    exact = walk().on_policy_distribution
    shares = np.bincount(visited.ravel(), minlength=1000) / visited.size
    np.testing.assert_allclose(*(x.reshape(10, -1).sum(1) for x in (shares, exact)), atol=0.006)
    assert shares[499] == pytest.approx(exact[499], rel=0.06)


def test_jumps_span_one_to_a_hundred_states():
    envs = gym.make_vec("gym_features/RandomWalk-v0", 1500)
    envs.reset(seed=0)
    assert set(envs.step(np.ones(1500, int))[0] - 499) == set(range(1, 101))


def test_text_shows_the_position():
    env = walk(size=5, render_mode="ansi")
    env.reset()
    assert env.render() == "-1 ..A.. +1  state 2\n"


@pytest.mark.parametrize("name", ["size", "jump"])
@pytest.mark.parametrize("value", [0, -1, 2.5, "9", 10**12])
def test_a_bad_argument_is_named(name, value):
    with pytest.raises(ValueError, match=name):
        walk(**{name: value})


def test_a_huge_walk_runs_but_is_not_solved():
    env = walk(size=10**7, jump=10**4)
    assert env.reset()[0] < env.step(1)[0]
    for name in ("P", "true_values"):
        with pytest.raises(ValueError, match=r"size \* jump"):
            getattr(env, name)
