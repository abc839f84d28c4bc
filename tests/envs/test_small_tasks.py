"""Maximization bias, access control, Baird's counterexample and Puddle World, by hand."""

import gymnasium as gym
import numpy as np
import pytest

import gym_features as gf


def make(name, **arguments):
    env = gym.make(f"gym_features/{name}-v0", **arguments).unwrapped
    env.reset(seed=0)
    return env


def test_going_left_leads_to_noisy_losses():
    env = make("MaximizationBias", actions=4)
    assert env.reset()[1]["action_mask"].tolist() == env.action_mask(0).tolist() == [1, 1, 0, 0]
    assert env.step(1)[1:3] == (0, True)
    rewards = []
    for episode in range(4000):
        env.reset()
        *outcome, info = env.step(0)
        rewards.append(env.step(episode % 4)[1])
    assert outcome == [1, 0, False, False]
    assert info["action_mask"].tolist() == env.action_mask(1).tolist() == [1, 1, 1, 1]
    assert (np.mean(rewards), np.std(rewards)) == pytest.approx((-0.1, 1), abs=0.05)
    assert gf.optimal_values(env) == pytest.approx([0, -0.1])


def test_customers_pay_by_priority_until_the_servers_run_out():
    env = make("AccessControl", servers=3, free_chance=0)
    state = env.reset()[0]
    assert env.step(0)[1] == 0
    state = env.state["index"]
    for free in (3, 2, 1, 0, 0):
        assert state // 4 == free
        payment = 2 ** (state % 4) if free else 0
        state, reward, terminated, _, _ = env.step(1)
        assert (reward, terminated) == (payment, False)


def test_busy_servers_come_free_one_by_one():
    last_free_server, chances = 4 * 1 + 3, np.zeros(11)
    for chance, state, reward, _ in make("AccessControl").P[last_free_server][1]:
        chances[state // 4] += chance
        assert reward == 8
    assert chances[:2] == pytest.approx([0.94**10, 10 * 0.06 * 0.94**9])


def test_bairds_features_are_the_books():
    env = make("Baird")
    assert (env.features @ np.arange(1, 9)).tolist() == [10, 12, 14, 16, 18, 20, 23]
    assert env.step(1)[0].tolist() == [0, 0, 0, 0, 0, 0, 1, 2]
    assert {env.step(0)[0].argmax() for _ in range(100)} == set(range(6))


@pytest.mark.parametrize(
    ("start", "action", "expected"),
    [
        ((0.2, 0.2), 0, (0.2, 0.25, -1, False)),
        ((0.2, 0.65), 0, (0.2, 0.7, -21, False)),
        ((0.02, 0.75), 3, (0, 0.75, -1, False)),
        ((0.48, 0.41), 2, (0.48, 0.36, -21, False)),  # 0.05 from the end of a centre line
        ((0.4, 0.75), 1, (0.45, 0.75, -81, False)),  # in both puddles
        ((0.9, 0.96), 1, (0.95, 0.96, -1, True)),
    ],
)
def test_a_stride_in_puddle_world(start, action, expected):
    env = make("PuddleWorld", noise=0)
    env.states[0] = start
    position, reward, terminated, _, _ = env.step(action)
    assert (*position, reward, terminated) == pytest.approx(expected, abs=1e-6)


def test_puddle_world_starts_anywhere_but_in_the_goal():
    starts, _ = gym.make_vec("gym_features/PuddleWorld-v0", 2000).reset(seed=0)
    assert 1.85 < starts.sum(axis=1).max() < 1.9
    np.testing.assert_allclose(starts.mean(axis=0), 0.5, atol=0.02)


@pytest.mark.parametrize(
    ("name", "argument", "value"),
    [
        ("MaximizationBias", "actions", 1),
        ("MaximizationBias", "noise", -1),
        ("AccessControl", "servers", 0),
        ("AccessControl", "free_chance", 6),
        ("PuddleWorld", "noise", "low"),
    ],
)
def test_a_bad_argument_is_named(name, argument, value):
    with pytest.raises(ValueError, match=argument):
        make(name, **{argument: value})
