"""What is particular to prioritized sweeping. The rest is in test_dyna.py."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from toys import Sampler

from gym_features.agents import PrioritizedSweeping

STATES = 6
states = st.integers(0, STATES - 1)
ending = st.sampled_from([False, False, False, True])
histories = st.lists(
    st.tuples(states, st.integers(0, 3), st.integers(-4, 4), states, ending),
    min_size=5,
    max_size=40,
)


def fed(history, **settings):
    env = Sampler(spaces.Discrete(STATES), spaces.Discrete(4))
    agent = PrioritizedSweeping(env, seed=0, **settings)
    for transition in history:
        agent.update(*transition)
    return agent


def naive_sweeping(history, alpha, gamma, steps, theta):
    """The algorithm of section 8.4. Of equal priorities, the pair that was seen first leads."""
    q, model, queue = np.zeros((STATES, 4)), {}, {}

    def error(pair):
        reward, next_state, terminated = model[pair]
        return reward + (0 if terminated else gamma * q[next_state].max()) - q[pair]

    def offer(pair):
        if abs(error(pair)) > theta or pair in queue:
            queue[pair] = abs(error(pair))

    for state, action, *outcome in history:
        model[state, action] = outcome
        offer((state, action))
        for _ in range(steps):
            pair = max(model, key=lambda pair: queue.get(pair, 0))
            if queue.get(pair, 0) <= theta:
                break
            del queue[pair]
            q[pair] += alpha * error(pair)
            for earlier, (_, next_state, terminated) in model.items():
                if next_state == pair[0] and not terminated:
                    offer(earlier)
    return q


# Halves keep the arithmetic exact, so that both see the same ties.
@given(histories, st.sampled_from([0.5, 1.0]), st.integers(1, 4))
def test_it_makes_the_updates_of_a_naive_version(history, alpha, steps):
    settings = {"planning_steps": steps, "threshold": 0.3, "model": "last"}
    agent = fed(history, learning_rate=alpha, gamma=0.5, **settings)
    np.testing.assert_array_equal(agent.weights, naive_sweeping(history, alpha, 0.5, steps, 0.3))


@given(histories, st.booleans())
def test_sweeping_to_the_end_solves_the_counted_model(history, afterwards):
    history = [(state, action % 2, *rest) for state, action, *rest in history]
    agent = fed(history, gamma=0.8, planning_steps=1 if afterwards else 10**5)
    if afterwards:
        agent.plan(10**9)
    exact = np.zeros((STATES, 4))
    state, action, reward, next_state, terminated = np.array(history).T
    for _ in range(120):
        totals, tries = np.zeros((2, STATES, 4))
        np.add.at(
            totals, (state, action), reward + 0.8 * exact[next_state].max(1) * (1 - terminated)
        )
        np.add.at(tries, (state, action), 1)
        exact = totals / np.maximum(tries, 1)
    np.testing.assert_allclose(agent.weights, exact, atol=1e-6)


def test_a_reward_runs_back_along_a_chain_with_one_update_a_link():
    chain = [(state, 0, 0.0, state + 1, False) for state in range(4)] + [(4, 0, 16.0, 5, True)]
    agent = fed(chain, gamma=0.5)
    assert agent.weights[:, 0].tolist() == [1, 2, 4, 8, 16, 0] and agent.planning_updates == 5
    assert fed(chain, gamma=0.5, planning_steps=2).weights[:, 0].tolist() == [0, 0, 0, 8, 16, 0]
    assert fed(chain, gamma=0.5, threshold=2).weights[:, 0].tolist() == [0, 0, 4, 8, 16, 0]


@pytest.mark.parametrize(
    "settings", [{"planning_steps": 0}, {"threshold": -1}, {"trace_decay": 0.5}]
)
def test_a_bad_setting_is_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        PrioritizedSweeping(gym.make("gym_features/DynaMaze-v0"), **settings)
