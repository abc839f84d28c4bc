import numpy as np
import pytest
from scipy.stats import norm
from toys import Script

from gym_features.agents import Boltzmann, EpsilonGreedy, QLearning, RandomNoise

DRAWS = 40_000


def shares(values, exploration, **options):
    agent = QLearning(Script([]), exploration=exploration, seed=0)
    agent.weights[0] = values
    return np.bincount(agent.predict(np.zeros(DRAWS, int), **options)[0], minlength=3) / DRAWS


@pytest.mark.parametrize(
    ("values", "exploration", "expected"),
    [
        ([1, 1, 0], EpsilonGreedy(0), [0.5, 0.5, 0]),
        ([0, 1, 0], EpsilonGreedy(0.3), [0.1, 0.8, 0.1]),
        ([1000, 1001, 0], Boltzmann(1), [0.269, 0.731, 0]),
        ([1000, 1001, 0], Boltzmann(1e-8), [0, 1, 0]),
        ([0, 1, -99], RandomNoise(2), [norm.cdf(-1 / 8**0.5), norm.cdf(1 / 8**0.5), 0]),
    ],
)
def test_actions_come_in_the_right_shares(values, exploration, expected):
    np.testing.assert_allclose(shares(values, exploration), expected, atol=0.01)


def test_deterministic_prediction_repeats():
    assert shares([1, 1, 0], EpsilonGreedy(1), deterministic=True).tolist() == [1, 0, 0]


@pytest.mark.parametrize("exploration", [EpsilonGreedy(1), Boltzmann(100), RandomNoise(100)])
def test_a_masked_action_is_never_chosen(exploration):
    found = shares([2, 1, 1], exploration, action_masks=[0, 1, 1])
    assert found[0] == 0
    assert found[1] == pytest.approx(0.5, abs=0.01)
    env = Script([(0, 1.0, False, False)], mask=[0, 1, 1])
    QLearning(env, exploration=exploration, seed=0).learn(300)
    assert set(env.actions) == {1, 2}


def test_ties_are_broken_at_random_in_training():
    env = Script([(0, 0.0, False, False)])
    QLearning(env, exploration=EpsilonGreedy(0), seed=0).learn(3000)
    np.testing.assert_allclose(np.bincount(env.actions), 1000, atol=100)


def test_a_decay_carries_on_over_calls_of_learn():
    decay = EpsilonGreedy(1.0, end=0.0, steps=2000)
    assert [decay.at(step) for step in (0, 500, 2000, 9999)] == [1, 0.75, 0, 0]
    env = Script([(0, 0.0, True, False)])
    agent = QLearning(env, learning_rate=1e-9, exploration=decay, seed=0)
    agent.weights[0] = [1, 0, 0]
    agent.learn(1000).learn(1000).learn(1000)
    explored = (np.reshape(env.actions, (3, -1)) != 0).mean(axis=1)
    np.testing.assert_allclose(explored, [0.75 * 2 / 3, 0.25 * 2 / 3, 0], atol=0.05)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: EpsilonGreedy(1.5), "epsilon"),
        (lambda: Boltzmann(-1), "temperature"),
        (lambda: RandomNoise(1, end=0.1), "steps="),
        (lambda: shares([0, 0, 0], EpsilonGreedy(), action_masks=[0, 0, 0]), "allows no action"),
        (lambda: shares([0, 0, 0], EpsilonGreedy(), action_masks=[1, 1]), "3 entries"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()
