import gymnasium as gym
import numpy as np
import pytest

import gym_features as gf
from gym_features.envs.pond_values import pond_values

POND = "gym_features/Pond-v0"
UP, RIGHT, DOWN, LEFT = range(4)


def one_step(start, action, **arguments):
    env = gym.make(POND, start=start, **{"noise": 0, "current": 0, **arguments})
    np.testing.assert_allclose(env.reset(seed=0)[0], start)
    return env.step(action)[:3]


@pytest.mark.parametrize(
    ("start", "action", "expected"),
    [
        ((0.3, 0.3), UP, ((0.3, 0.35), -1, False)),
        ((0.3, 0.3), RIGHT, ((0.35, 0.3), -1, False)),
        ((0.3, 0.02), DOWN, ((0.3, 0), -1, False)),
        ((0.01, 1), LEFT, ((0, 1), -1, False)),
        ((0.26, 0.5), UP, ((0.26, 0.55), -10, False)),
        ((0.62, 0.3), RIGHT, ((0.67, 0.3), -10, False)),
        ((0.86, 0.77), UP, ((0.86, 0.82), 50, True)),
        ((0.5, 0.72), RIGHT, ((0.55, 0.72), -100, True)),
    ],
)
def test_a_stroke_in_still_water(start, action, expected):
    position, *outcome = one_step(start, action)
    np.testing.assert_allclose(position, expected[0], atol=1e-6)
    assert tuple(outcome) == expected[1:]


def test_the_current_runs_anticlockwise():
    np.testing.assert_allclose(one_step((0.5, 0), UP, current=0.03)[0], (0.53, 0.05), atol=1e-6)
    np.testing.assert_allclose(one_step((1, 0.5), LEFT, current=0.03)[0], (0.95, 0.53), atol=1e-6)


def test_the_noise_has_the_stated_size():
    envs = gym.make_vec(POND, 1000, start=(0.3, 0.3), noise=0.02)
    envs.reset(seed=0)
    positions = envs.step(np.zeros(1000, int))[0]
    np.testing.assert_allclose(positions.std(axis=0), 0.02, rtol=0.1)
    assert abs(np.corrcoef(positions.T)[0, 1]) < 0.1


def test_random_swimmers_earn_what_the_grid_solution_says():
    count, rng = 2000, np.random.default_rng(0)
    envs = gym.make_vec(POND, count)
    starts, _ = envs.reset(seed=0)
    assert not envs.single.dynamics.outcome(*starts.T)[1].any()
    returns, swimming = np.zeros(count), np.ones(count, bool)
    for step in range(100):
        _, rewards, terminated, _, _ = envs.step(rng.integers(4, size=count))
        returns += 0.9**step * rewards * swimming
        swimming &= ~terminated
    values = pond_values(gym.make(POND), 0.9)
    foreseen = values[tuple((starts.T * 200).astype(int))]
    assert abs(np.nanmean(returns - foreseen)) < 3 * np.nanstd(returns - foreseen) / count**0.5
    assert np.nanvar(returns - foreseen) < 0.7 * returns.var()
    assert np.nanmin(values) < -60 and np.nanmax(values) > 25


@pytest.mark.slow
def test_the_tuned_agent_nears_the_best_return_and_a_random_one_does_not():
    env = gym.make(POND)
    best = np.nanmean(pond_values(env, optimal=True))
    assert best == pytest.approx(36.3, abs=0.1)
    assert best - 1.5 < gf.evaluate(gf.train(POND), episodes=5000).mean < best + 0.5
    env.action_space.seed(0)
    assert gf.evaluate(lambda _: env.action_space.sample(), env, episodes=50).mean < -100


@pytest.mark.parametrize(
    "arguments",
    [
        {"noise": -1},
        {"noise": "low"},
        {"current": 2},
        {"start": (0.5,)},
        {"start": (0.5, 1.1)},
        {"start": (np.nan, 0)},
        {"start": (0.86, 0.86)},
    ],
)
def test_a_bad_argument_is_named(arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        gym.make(POND, **arguments)
