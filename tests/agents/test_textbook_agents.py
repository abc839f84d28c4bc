"""The agents beyond SARSA and Q-learning, against naive dense versions and exact values."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from scipy.special import softmax
from toys import Sampler, Script, plain_python

import gym_features as gf
from gym_features.agents import (
    LSTD,
    ActorCritic,
    DifferentialSarsa,
    DoubleQLearning,
    EmphaticTD,
    GradientTD,
    LinearTD,
    NStepSarsa,
    NStepTD,
    QLearning,
    Sarsa,
)

pytestmark = pytest.mark.plain
ALPHA, BETA, GAMMA, DECAY, SIZE = 0.02, 0.03, 0.9, 0.6, 12
POLICY, BEHAVIOR = np.array([0.5, 0.3, 0.2]), np.array([0.25, 0.25, 0.5])
TRACED = {"trace_decay": DECAY, "trace_tolerance": 0}
PREDICTORS = [LinearTD, NStepTD, LSTD, GradientTD, EmphaticTD]


def episodes(off_policy=False):
    """Each is a list of (x, action, reward, next x, next action, ratio), and whether it ends."""
    rng = np.random.default_rng(0)
    for length, terminates in ((12, True), (9, False), (1, True), (2, False), (15, True)):
        x = rng.normal(size=(length + 1, SIZE)) * (rng.random((length + 1, SIZE)) < 0.3)
        x[-1] *= not terminates
        actions, rewards = rng.integers(3, size=length + 1), rng.normal(size=length)
        ratios = (POLICY / BEHAVIOR)[actions] if off_policy else np.ones(length + 1)
        yield list(zip(x, actions, rewards, x[1:], actions[1:], ratios, strict=False)), terminates


def new(kind, off_policy=False, **settings):
    usual = {} if kind is LSTD else {"learning_rate": ALPHA}
    usual |= {} if kind is DifferentialSarsa else {"gamma": GAMMA}
    usual |= {"policy": POLICY, "behavior": BEHAVIOR} if off_policy else {}
    env = Sampler(spaces.Box(-np.inf, np.inf, (SIZE,), float))
    return kind(env, features="linear", seed=0, **usual, **settings)


def taught(kind, off_policy=False, **settings):
    agent = new(kind, off_policy, **settings)
    for steps, terminates in episodes():
        for t, (x, action, reward, after, next_action, _) in enumerate(steps, 1):
            ending = (t == len(steps) and terminates, t == len(steps) and not terminates)
            agent.update(x, action, reward, after, *ending, next_action=next_action)
    return agent


def assert_close(found, expected):
    assert np.any(expected)
    np.testing.assert_allclose(found, expected, atol=1e-11)


@pytest.mark.parametrize("n", [1, 3, 50])
def test_n_step_sarsa(n):
    w = np.zeros((SIZE, 3))
    for steps, _ in episodes():
        for t, (x, action, *_) in enumerate(steps):
            ahead = steps[t : t + n]
            target = sum(GAMMA**k * step[2] for k, step in enumerate(ahead))
            target += GAMMA ** len(ahead) * ahead[-1][3] @ w[:, ahead[-1][4]]
            w[:, action] += ALPHA * (target - x @ w[:, action]) * x
    assert_close(taught(NStepSarsa, n_steps=n).weights, w)


@pytest.mark.parametrize("off_policy", [False, True])
@pytest.mark.parametrize("n", [1, 3, 50])
def test_n_step_td(n, off_policy):
    w = np.zeros(SIZE)
    for steps, _ in episodes(off_policy):
        for t, (x, *_) in enumerate(steps):
            # The return, as a sum of TD errors weighted by the products of the ratios.
            weight, error = 1.0, 0.0
            for here, _, reward, after, _, ratio in steps[t : t + n]:
                error += weight * ratio * (reward + GAMMA * after @ w - here @ w)
                weight *= GAMMA * ratio
            w += ALPHA * error * x
    assert_close(taught(NStepTD, off_policy, n_steps=n).weights, w)


def test_double_q_learning():
    agent, rng, heads = new(DoubleQLearning), np.random.default_rng(1), 0
    agent.a, agent.b = rng.normal(size=(2, SIZE, 3))
    steps = [step for steps, _ in episodes() for step in steps if step[0].any()]
    for x, action, reward, after, *_ in steps:
        a, b = agent.a.copy(), agent.b.copy()
        agent.update(x, action, reward, after)
        q, other = (a, b) if (is_a := (agent.a != a).any()) else (b, a)
        future = after @ other[:, np.argmax(after @ q)]
        q[:, action] += ALPHA * (reward + GAMMA * future - x @ q[:, action]) * x
        assert_close([agent.a, agent.b], [a, b])
        heads += is_a
    assert 0.25 < heads / len(steps) < 0.75
    assert_close(agent.q_values(x), x @ (a + b) / 2)


def test_differential_sarsa():
    w, average = np.zeros((SIZE, 3)), 0.0
    for steps, _ in episodes():
        for x, action, reward, after, next_action, _ in steps:
            error = reward - average + after @ w[:, next_action] - x @ w[:, action]
            average += BETA * error
            w[:, action] += ALPHA * error * x
    agent = taught(DifferentialSarsa, average_reward_rate=BETA)
    assert_close(agent.weights, w)
    assert_close(agent.average_reward, average)


def test_actor_critic():
    theta, w = np.zeros((SIZE, 3)), np.zeros(SIZE)
    for steps, _ in episodes():
        z_theta = z_w = 0
        for x, action, reward, after, *_ in steps:
            error = reward + GAMMA * after @ w - x @ w
            z_w = GAMMA * DECAY * z_w + x
            z_theta = GAMMA * DECAY * z_theta + np.outer(x, np.eye(3)[action] - softmax(x @ theta))
            w, theta = w + BETA * error * z_w, theta + ALPHA * error * z_theta
    agent = taught(ActorCritic, critic_learning_rate=BETA, **TRACED)
    assert_close(agent.weights, theta)
    assert_close(agent.value(np.eye(SIZE)), w)
    assert_close(agent.action_probabilities(np.eye(SIZE)), softmax(theta, axis=1))


@pytest.mark.parametrize("off_policy", [False, True])
def test_lstd(off_policy):
    a, b = 0.5 * np.eye(SIZE), np.zeros(SIZE)
    for steps, _ in episodes(off_policy):
        z = 0
        for x, _, reward, after, _, ratio in steps:
            z = ratio * (GAMMA * DECAY * z + x)
            a, b = a + np.outer(z, x - GAMMA * after), b + reward * z
    agent = taught(LSTD, off_policy, regularization=0.5, **TRACED)
    assert_close(agent.value(np.eye(SIZE)), np.linalg.solve(a, b))
    agent.regularization = 1.5
    assert_close(agent.weights, np.linalg.solve(a + np.eye(SIZE), b))


@pytest.mark.parametrize("decay", [0, DECAY])
def test_gradient_td(decay):
    w, h = np.zeros((2, SIZE))
    for steps, _ in episodes(True):
        z = 0
        for x, _, reward, after, _, ratio in steps:
            error, z = reward + GAMMA * after @ w - x @ w, ratio * (GAMMA * decay * z + x)
            w = w + ALPHA * (error * z - GAMMA * (1 - decay) * (z @ h) * after)
            h = h + BETA * (error * z - ratio * (x @ h) * x)
    settings = {**TRACED, "trace_decay": decay, "correction_learning_rate": BETA}
    agent = taught(GradientTD, True, **settings)
    assert_close([agent.weights, agent.correction], [w, h])


@pytest.mark.parametrize("decay", [0, DECAY])
def test_emphatic_td(decay):
    w = np.zeros(SIZE)
    for steps, _ in episodes(True):
        z = followon = ratio_before = 0
        for x, _, reward, after, _, ratio in steps:
            followon, ratio_before = GAMMA * ratio_before * followon + 1, ratio
            z = ratio * (GAMMA * decay * z + (decay + (1 - decay) * followon) * x)
            w = w + ALPHA * (reward + GAMMA * after @ w - x @ w) * z
    assert_close(taught(EmphaticTD, True, **{**TRACED, "trace_decay": decay}).weights, w)


@pytest.mark.parametrize(("trace", "decay"), [(None, 0), (None, DECAY), ("accumulating", DECAY)])
def test_off_policy_td(trace, decay):
    """True online traces are in the form of van Hasselt, Mahmood and Sutton (2014)."""
    w = np.zeros(SIZE)
    for steps, _ in episodes(True):
        e, before = np.zeros(SIZE), w
        for x, _, reward, after, _, ratio in steps:
            error, fading = reward + GAMMA * after @ w - x @ w, GAMMA * decay
            e = ratio * (fading * e + ALPHA * (1 - (not trace) * ratio * fading * x @ e) * x)
            correction = (not trace) * (e - ALPHA * ratio * x) * ((w - before) @ x)
            before, w = w, w + error * e + correction
    agent = taught(LinearTD, True, trace=trace, trace_decay=decay, trace_tolerance=0)
    assert_close(agent.weights, w)


def test_each_feature_has_its_own_step_size():
    env = gf.FourierBasis(gym.make("MountainCar-v0"), order=2)
    agent = LinearTD(env, 0.5, GAMMA, trace_decay=DECAY, trace_tolerance=0)
    lengths = np.hypot(*np.indices((3, 3))).ravel().clip(1)  # Konidaris and others, 2011
    alphas = 0.5 / agent.coder.mean_squared_length / lengths
    x = env.coder.encode(np.random.default_rng(0).uniform([-1, -0.05], [0.5, 0.05], (6, 2)))
    w, e, old = np.zeros(9), np.zeros(9), 0.0
    for here, after in zip(x.astype(float), x[1:].astype(float), strict=False):
        agent.update(here, 0, -1.0, after)
        e = GAMMA * DECAY * e + (1 - GAMMA * DECAY * e @ here) * alphas * here
        value, next_value = here @ w, after @ w
        w = w + (-1 + GAMMA * next_value - old) * e - (value - old) * alphas * here
        old = next_value
    assert_close(agent.weights, w)


def assert_as_in_plain_python(make):
    compiled = make().learn(300)
    with plain_python():
        assert_close(make().learn(300).weights, compiled.weights)
    assert compiled.compiled


@pytest.mark.slow
@pytest.mark.compiled
@pytest.mark.parametrize("kind", PREDICTORS)
def test_default_predictors_find_another_policys_values(kind):
    env = gym.make("gym_features/RandomWalk-v0", size=5, jump=1)

    def make():
        return kind(env, gamma=0.9, policy=[0.3, 0.7], behavior="uniform", seed=0)

    agent, learnt = make().learn(20_000), []
    agent.learn(30_000, lambda agent: learnt.append(agent.weights.copy()), callback_interval=300)
    exact = gf.policy_values(env, np.tile([0.3, 0.7], (len(agent.weights), 1)), 0.9)
    np.testing.assert_allclose(
        np.mean(learnt, axis=0), exact, atol=0.1
    )  # a constant rate has a bias
    assert_as_in_plain_python(make)


@pytest.mark.slow
@pytest.mark.compiled
@pytest.mark.parametrize("kind", [NStepSarsa, DoubleQLearning, ActorCritic])
def test_default_controllers_cross_the_cliff(kind):
    env = gym.make("CliffWalking-v1")
    agent = kind(env, seed=0).learn(300_000)
    with plain_python():
        assert gf.evaluate(agent, episodes=1, max_steps=50).mean >= -19
    assert_as_in_plain_python(lambda: kind(env, seed=0))


@pytest.mark.slow
@pytest.mark.compiled
def test_differential_sarsa_finds_the_best_reward_per_step():
    env = gym.make("gym_features/AccessControl-v0")
    agent = DifferentialSarsa(env, seed=0).learn(1_000_000)
    steps, rewards = agent.reward_curve
    # Accepting everyone earns 2.18 a step, and the best policy 2.75.
    assert 2.55 < rewards[steps > 800_000].mean() < 2.8
    assert agent.average_reward == pytest.approx(2.7, abs=0.3)
    assert_as_in_plain_python(lambda: DifferentialSarsa(env, seed=0))


def test_on_bairds_counterexample_td_diverges_and_gradient_td_does_not():
    def error_after_learning(kind):
        env = gym.make("gym_features/Baird-v0")
        policies = {"policy": [0, 1], "behavior": [6 / 7, 1 / 7]}
        agent = kind(env, 0.01, features="linear", seed=0, **policies)
        agent.weights = [1, 1, 1, 1, 1, 1, 10, 1]
        return abs(agent.learn(1000).value(env.unwrapped.features)).max()

    assert error_after_learning(GradientTD) < 3
    assert error_after_learning(LinearTD) > 100


@pytest.mark.parametrize("coding", [gf.TileCoding, gf.StateAggregation])
def test_one_of_our_agents_is_followed_in_the_compiled_loop(coding):
    def car():
        return gym.make("MountainCar-v0")

    teacher = Sarsa(gf.TileCoding(car()), seed=0)
    teacher.weights = np.random.default_rng(0).normal(size=teacher.weights.shape)
    env, control = coding(car()), gf.controller(teacher)
    expected = LinearTD(env, policy=lambda _: control(env.raw_observation), seed=0).learn(250)
    agent = LinearTD(coding(car()), policy=teacher, seed=0).learn(250)
    assert (agent.compiled, expected.compiled) == (True, False)
    assert_close(agent.weights, expected.weights)


@pytest.mark.slow
@pytest.mark.compiled
def test_an_agent_as_behavior_explores():
    env = gym.make("FrozenLake-v1", is_slippery=False)
    teacher = QLearning(env, 1, 0.9, initial_value=1, exploration={"epsilon": 0.3}, seed=0)
    teacher.learn(20_000)
    agent = LinearTD(env, 0.5, 0.9, policy=teacher, behavior=teacher, seed=0).learn(20_000)
    assert agent.compiled
    assert agent.episode_returns.mean() < 0.9
    assert agent.weights[0] == pytest.approx(0.9**5)


@pytest.mark.parametrize("as_function", [False, True])
def test_a_policy_is_kept_to_the_legal_actions(as_function):
    env = Script([(0, 1.0, True, False)], mask=[1, 0, 1])
    policy = (lambda _: POLICY) if as_function else POLICY
    agent = LinearTD(env, policy=policy, seed=0).learn(700)
    assert np.bincount(env.actions) / 700 == pytest.approx([5 / 7, 0, 2 / 7], abs=0.06)
    assert_close(agent.action_probabilities(0, [1, 0, 1]), [5 / 7, 0, 2 / 7])


def test_functions_as_policy_and_behavior_are_weighed_as_arrays_are():
    env = Script([(0, 1.0, True, False)])
    agent = LSTD(env, policy=lambda _: 2, behavior=lambda _: BEHAVIOR, seed=0).learn(40)
    assert set(env.actions) == {0, 1, 2}
    assert agent.b[0] == env.actions.count(2) / BEHAVIOR[2]


def test_policies_that_are_data_are_saved(tmp_path):
    LinearTD(Script([]), policy=[2, 1, 0, 0], behavior="uniform").save(tmp_path / "agent")
    agent = gf.load(tmp_path / "agent")
    assert_close(agent.action_probabilities(1), [0, 1, 0])
    assert_close(agent.behavior_probabilities(1), [1 / 3] * 3)


@pytest.mark.parametrize(
    ("policies", "message"),
    [
        ({"policy": [1, 1, 1, 1]}, "mask forbids"),
        ({"policy": lambda _: 1}, "mask forbids"),
        ({"behavior": [1.0, 0.0, 0.0]}, "never takes"),
        ({"behavior": lambda _: 0}, "as probabilities"),
        ({"policy": [0.5, 0.5]}, "one probability for each"),
        ({"policy": "random"}, "uniform"),
    ],
)
def test_a_policy_that_cannot_be_evaluated_is_refused(policies, message):
    with pytest.raises(ValueError, match=message):
        LinearTD(Script([(0, 1.0, True, False)], mask=[1, 0, 1]), **policies).learn(1)
