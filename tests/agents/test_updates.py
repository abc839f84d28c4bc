"""Each update rule against hand-worked numbers and a naive dense version."""

import itertools

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from toys import Sampler, Script, tiled_car

import gym_features as gf
from gym_features.agents import Boltzmann, EpsilonGreedy, ExpectedSarsa, LinearTD, QLearning, Sarsa

pytestmark = pytest.mark.plain
ALPHA, GAMMA, EPSILON, SIZE = 0.05, 0.9, 0.3, 40


def linear_agent(kind, **settings):
    env = Sampler(spaces.Box(-np.inf, np.inf, (SIZE,), float))
    return kind(env, features="linear", learning_rate=ALPHA, gamma=GAMMA, seed=0, **settings)


def random_episodes(rng):
    for length, terminates in ((30, True), (25, False), (1, True), (40, True)):
        states = rng.normal(size=(length + 1, SIZE)) * (rng.random((length + 1, SIZE)) < 0.15)
        yield states, rng.integers(3, size=length + 1), rng.normal(size=length), terminates


def naive_episode(weights, kind, trace, decay, states, actions, rewards, terminates):
    traces, old = np.zeros_like(weights), 0.0
    for t, reward in enumerate(rewards):
        x = np.zeros_like(weights)
        x[:, actions[t]] = states[t]
        here, ahead = states[t] @ weights, states[t + 1] @ weights
        if kind is QLearning and here[actions[t]] < here.max():
            traces[:] = 0
        expected = (1 - EPSILON) * ahead.max() + EPSILON * ahead.mean()
        onward = {QLearning: ahead.max(), ExpectedSarsa: expected}.get(kind, ahead[actions[t + 1]])
        onward *= not (terminates and t == len(rewards) - 1)
        value = here[actions[t]]
        error = reward + GAMMA * onward - value
        traces *= GAMMA * decay
        if trace == "true_online":
            traces += (1 - ALPHA * (traces * x).sum()) * x
            weights += ALPHA * ((error + value - old) * traces - (value - old) * x)
            old = onward
        else:
            traces = traces + x if trace == "accumulating" else np.where(x != 0, x, traces)
            weights += ALPHA * error * traces


def teach(agent, states, actions, rewards, terminates):
    for t, reward in enumerate(rewards):
        last = t == len(rewards) - 1
        ending = (last and terminates, last and not terminates)
        agent.update(
            states[t], actions[t], reward, states[t + 1], *ending, next_action=actions[t + 1]
        )


@pytest.mark.compiled
@pytest.mark.parametrize(
    ("kind", "trace", "decay"),
    [
        *(
            (kind, "true_online", decay)
            for kind in (Sarsa, QLearning, ExpectedSarsa, LinearTD)
            for decay in (0, 0.8)
        ),
        (Sarsa, "accumulating", 0.8),
        (Sarsa, "replacing", 0.8),
        (QLearning, "accumulating", 0.8),
    ],
)
def test_matches_a_naive_dense_version(kind, trace, decay):
    exploring = {} if kind is LinearTD else {"exploration": EpsilonGreedy(EPSILON)}
    agent = linear_agent(kind, trace=trace, trace_decay=decay, trace_tolerance=0, **exploring)
    rng = np.random.default_rng(0)
    agent.weights = rng.normal(size=agent.weights.shape)
    weights = agent.weights.reshape(SIZE, -1).copy()
    for states, actions, rewards, terminates in random_episodes(rng):
        actions *= kind is not LinearTD
        teach(agent, states, actions, rewards, terminates)
        naive_episode(weights, kind, trace, decay, states, actions, rewards, terminates)
        np.testing.assert_allclose(agent.weights.reshape(SIZE, -1), weights, atol=1e-11)


def test_true_online_at_lambda_one_is_monte_carlo():
    agent = linear_agent(LinearTD, trace_decay=1, trace_tolerance=0)
    states, actions, rewards, _ = next(random_episodes(np.random.default_rng(1)))
    teach(agent, states, actions, rewards, True)
    weights = np.zeros(SIZE)
    for t, x in enumerate(states[:-1]):
        weights += ALPHA * (rewards[t:] @ GAMMA ** np.arange(30 - t) - x @ weights) * x
    np.testing.assert_allclose(agent.weights, weights, atol=1e-12)


def test_a_trace_is_cut_only_below_the_tolerance():
    agent = linear_agent(LinearTD, trace_decay=0.5 / GAMMA, trace_tolerance=1e-3)
    rewards = np.zeros(SIZE - 1)
    rewards[-1] = 1
    teach(agent, np.eye(SIZE), np.zeros(SIZE, int), rewards, True)
    traces = agent.weights[-2::-1] / ALPHA
    np.testing.assert_allclose(traces[:10], 0.5 ** np.arange(10))
    assert not traces[15:].any()


@pytest.mark.compiled
def test_traces_outgrow_their_first_room_intact():
    env = Sampler(spaces.Discrete(3000), spaces.Discrete(4))  # with the kernel of the lake
    agent = LinearTD(env, learning_rate=1, gamma=1, trace_decay=1)
    for state in range(2999):
        agent.update(state, 0, 1.0, state + 1, terminated=state == 2998)
    np.testing.assert_array_equal(agent.weights, np.arange(3000)[::-1])


@pytest.mark.compiled
@pytest.mark.parametrize("tolerance", [0, 1e-13])
def test_traces_that_share_places_in_their_hash_table_stay_apart(tolerance):
    """There are far more weights than places. States come back, also after they were pruned."""
    rng, env = np.random.default_rng(0), Sampler(spaces.Discrete(10**6), spaces.Discrete(4))
    states, path = rng.choice(10**6, 300, replace=False), rng.integers(300, size=2000)
    agent = LinearTD(
        env, ALPHA, GAMMA, trace_decay=0.9, trace="accumulating", trace_tolerance=tolerance
    )
    weights, traces = np.zeros((2, len(states)))
    for here, ahead in itertools.pairwise(path):
        agent.update(states[here], 0, 1.0, states[ahead])
        traces[here] += 1
        weights += ALPHA * (1 + GAMMA * weights[ahead] - weights[here]) * traces
        traces *= GAMMA * 0.9
    np.testing.assert_allclose(agent.weights[states], weights, atol=1e-11)


@pytest.mark.parametrize("kind", [QLearning, Sarsa])
@pytest.mark.parametrize(
    ("terminated", "truncated", "target"), [(False, True, 10), (True, False, 1), (True, True, 1)]
)
def test_only_termination_stops_the_bootstrap(kind, terminated, truncated, target):
    env = Script([(1, 1.0, terminated, truncated)])
    agent = kind(env, learning_rate=1, gamma=0.9)
    agent.weights[1] = 10
    assert agent.learn(1).weights[0, env.actions[0]] == target


@pytest.mark.parametrize("tilings", [1, 8, 32])
def test_half_a_step_moves_a_value_half_way(tilings):
    env = tiled_car(tilings=tilings)
    agent, (observation, _) = Sarsa(env, learning_rate=0.5), env.reset(seed=0)
    agent.update(observation, 2, 1.0, observation, terminated=True)
    assert agent.q_values(observation).tolist() == [0, 0, 0.5]


@pytest.mark.parametrize("ending", [(True, False), (False, True)])
def test_no_trace_reaches_into_the_next_episode(ending):
    script = [(1, 0.0, False, False), (2, 0.0, *ending), (3, 1.0, True, False)]
    agent = LinearTD(Script(script), learning_rate=1, gamma=1, trace_decay=1).learn(3)
    assert agent.weights.tolist() == [1, 0, 0, 0]


def test_no_trace_reaches_across_a_jump_in_the_users_loop():
    agent = LinearTD(Script([]), learning_rate=1, gamma=1, trace_decay=1)
    agent.update(0, 0, 0.0, 1)
    agent.update(2, 0, 1.0, 3, terminated=True)
    assert agent.weights.tolist() == [0, 0, 1, 0]


@pytest.mark.parametrize("kind", [QLearning, Sarsa])
def test_masked_values_stay_out_of_the_target(kind):
    env = Script([(1, 0.0, False, False)], mask=[0, 1, 0])
    agent = kind(env, learning_rate=1, gamma=1)
    agent.weights[1] = [9, 1, 9]
    assert agent.learn(1).weights[0].tolist() == [0, 1, 0]


def test_expected_sarsa_averages_over_the_legal_boltzmann_actions():
    agent = linear_agent(ExpectedSarsa, exploration=Boltzmann(2.0))
    agent.weights[1] = [9, 1, 3]
    agent.update(np.eye(SIZE)[0], 0, 0.0, np.eye(SIZE)[1], action_masks=[0, 1, 1])
    expected = np.average([1, 3], weights=np.exp([0.5, 1.5]))
    assert agent.weights[0, 0] == pytest.approx(ALPHA * GAMMA * expected)


def test_the_learning_rate_decays_in_a_straight_line():
    agent = LinearTD(
        Script([]), learning_rate=1, final_learning_rate=0.2, learning_rate_steps=2, trace_decay=1
    )
    for state in range(4):
        agent.update(state, 0, 1.0, 0, terminated=True)
    np.testing.assert_allclose(agent.weights, [1, 0.6, 0.2, 0.2])


@pytest.mark.parametrize(
    "wrapper", [gf.TileCoding, gf.StateAggregation, gf.CoarseCoding, gf.FourierBasis]
)
def test_an_optimistic_start_is_exact_under_any_coding(wrapper):
    env = wrapper(gym.make("MountainCar-v0"))
    np.testing.assert_allclose(Sarsa(env, initial_value=7).q_values(env.reset(seed=0)[0]), 7)
