import threading

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.envs.toy_text import FrozenLakeEnv
from hypothesis import given
from hypothesis import strategies as st

import gym_features as gf
from gym_features.agents import LinearTD, QLearning
from gym_features.envs import exact


class Tabled(gym.Env):
    def __init__(self, p):
        self.P = p
        self.observation_space, self.action_space = (
            spaces.Discrete(len(p)),
            spaces.Discrete(len(p[0])),
        )


def value_iteration(p, gamma, sweeps=250):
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


def random_task(seed):
    rng = np.random.default_rng(seed)

    def outcomes():
        chances = rng.dirichlet(np.ones(rng.integers(1, 4)))
        return [(c, rng.integers(5), rng.integers(-2, 3), rng.random() < 0.2) for c in chances]

    return Tabled([[outcomes() for _ in range(3)] for _ in range(5)])


@given(st.integers(0, 2**32))
def test_matches_value_iteration(seed):
    env = random_task(seed)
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


class Taxed(gym.Wrapper):
    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        return observation, reward - 1, *rest


class Logging(gym.Wrapper):
    steps = 0

    def step(self, action):
        self.steps += 1
        return self.env.step(action)


class TaxedLake(FrozenLakeEnv):
    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, reward - 1, *rest


class MirroredLake(FrozenLakeEnv):
    def step(self, action):
        return super().step(3 - action)


@pytest.mark.parametrize("solve", [gf.optimal_values, gf.policy_values, gf.optimal_policy])
def test_values_of_another_task_are_refused(solve):
    lake = gym.make("FrozenLake-v1", is_slippery=False)
    with pytest.raises(ValueError, match="Taxed may change"):
        solve(gf.OneHot(Taxed(lake)))
    with pytest.raises(ValueError, match="TransformReward may change"):
        solve(gym.wrappers.TransformReward(lake, lambda reward: 10 * reward))
    for subclass in (TaxedLake, MirroredLake):
        with pytest.raises(ValueError, match="P does not describe"):
            solve(subclass(is_slippery=False))


def test_logging_and_coding_are_no_obstacle():
    logged = Logging(gym.wrappers.RecordEpisodeStatistics(gym.make("FrozenLake-v1")))
    assert gf.optimal_values(gf.OneHot(logged))[0] == pytest.approx(14 / 17)
    assert logged.steps == 0


class Stairs(gym.Env):
    """Three steps. Actions pay 0, 1 and 10, with noise; the last is legal only on the top step."""

    observation_space, action_space = spaces.Discrete(4), spaces.Discrete(3)

    def __init__(self):
        self.lock, self.height = threading.Lock(), None
        self.P = {s: {a: [(1.0, s + 1, (0, 1, 10)[a], s == 2)] for a in range(3)} for s in range(3)}
        self.P[3] = {action: [(1.0, 3, 0, True)] for action in range(3)}

    def legal(self):
        return np.array([1, 1, self.height == 2], np.int8)

    def info(self):
        return {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.height = 0
        return 0, self.info()

    def step(self, action):
        self.height += 1
        reward = (0, 1, 10)[action] + self.np_random.normal()
        return self.height, reward, self.height == 3, False, self.info()


class MaskInInfo(Stairs):
    def info(self):
        return {"action_mask": self.legal()}


class MaskByMethod(Stairs):
    def action_masks(self):
        return self.legal()


class MaskByState(Stairs):
    def __init__(self):
        super().__init__()
        del self.P[0][2], self.P[1][2]

    def action_mask(self, state):
        return [True, True, state == 2]


@pytest.mark.parametrize("kind", [MaskInInfo, MaskByMethod, MaskByState])
def test_masks_are_obeyed_however_they_are_given(kind):
    env = kind()
    assert gf.optimal_values(env).tolist() == [12, 11, 10, 0]
    assert gf.optimal_values(env, actions=True)[0].tolist() == [11, 12, -np.inf]
    assert gf.optimal_policy(env)[:3].tolist() == [1, 1, 2]
    assert gf.policy_values(env)[0] == pytest.approx(0.5 + 0.5 + 11 / 3)
    assert gf.policy_values(env, [0, 0.2, 0.8])[0] == pytest.approx(1 + 1 + 8.2)
    with pytest.raises(ValueError, match="state 0 the policy takes only actions that the mask"):
        gf.policy_values(env, [2, 2, 2, 2])
    assert env.height is None


def test_masks_can_be_absent_ignored_or_unknowable():
    assert gf.optimal_values(Stairs())[0] == gf.optimal_values(MaskInInfo(), masks=False)[0] == 30
    env = MaskByMethod()
    env.P[0][0] = [(1 - 1e-9, 1, 0, False), (1e-9, 3, 0, False)]
    with pytest.raises(ValueError, match=r"did not reach state 3.*action_mask\(state\)"):
        gf.optimal_values(env)

    class Fickle(MaskInInfo):
        def legal(self):
            return np.array([1, 1, self.np_random.integers(2)], np.int8)

    with pytest.raises(ValueError, match="varies"):
        gf.optimal_values(Fickle())


def test_an_end_may_be_marked_by_a_state_that_is_never_left():
    env = Stairs()
    env.P[2] = {action: [(1.0, 3, pay, False)] for action, pay in enumerate((0, 1, 10))}
    assert gf.optimal_values(env)[0] == 30


@pytest.mark.slow
def test_values_of_the_uniform_policy_in_taxi_are_those_that_td_learns():
    taxi = gym.make("Taxi-v4")
    agent = LinearTD(taxi, 0.02, 0.9, seed=0).learn(2_000_000)
    starts = taxi.unwrapped.initial_state_distrib
    assert gf.policy_values(taxi, gamma=0.9) @ starts == pytest.approx(agent.weights @ starts, 0.01)
    assert gf.policy_values(taxi, gamma=0.9, masks=False) @ starts < -39


@pytest.mark.plain
def test_an_agent_or_a_function_serves_as_the_policy():
    lake = gym.make("FrozenLake-v1")
    best = gf.optimal_policy(lake, 0.9)
    agent = QLearning(gf.OneHot(lake))
    agent.weights = np.eye(4)[best]
    for env, policy in ((lake, agent), (agent.env, agent), (lake, lambda state: best[state])):
        np.testing.assert_allclose(gf.policy_values(env, policy, 0.9), gf.optimal_values(lake, 0.9))
    predictor = LinearTD(lake, policy=np.tile([0.1, 0.2, 0.3, 0.4], (16, 1)))
    expected = gf.policy_values(lake, [0.1, 0.2, 0.3, 0.4])
    np.testing.assert_allclose(gf.policy_values(lake, predictor), expected)


@pytest.mark.parametrize(
    "table",
    [
        np.full((2, 1, 2), 0.5),
        [[[(1.0, 1, 0.0)]], [[(1.0, 1, 0.0)]]],
        [[[(1.0, (0, 1), 0.0, False)]], [[(1.0, (0, 1), 0.0, True)]]],
        {(0, 0): [[(1.0, (0, 1), 0.0, False)]], (0, 1): [[(1.0, (0, 1), 0.0, True)]]},
        [[(1.0, 1, 0.0, False)], [(1.0, 1, 0.0, True)]],
        [[[(1, 0.5, 0.0, False)]], [[]]],
    ],
)
def test_another_layout_is_told_the_one_needed(table):
    env = Tabled([[None], [None]])
    env.P = table
    with pytest.raises(ValueError, match=r"must list \(probability, next_state, reward, term"):
        gf.optimal_values(env, 0.9)


def test_an_array_of_outcomes_is_a_table():
    assert gf.optimal_values(Tabled(np.array([[[(0.5, 0, 1, 0), (0.5, 0, 1, 1)]]]))).tolist() == [2]


def test_shares_of_steps_in_episodic_and_continuing_tasks():
    walk = gym.make("gym_features/RandomWalk-v0", size=5, jump=1)
    np.testing.assert_allclose(exact.on_policy_distribution(walk), np.array([1, 2, 3, 2, 1]) / 9)
    baird = gym.make("gym_features/Baird-v0")
    np.testing.assert_allclose(exact.on_policy_distribution(baird), [1 / 12] * 6 + [0.5], 1e-6)
    assert exact.on_policy_distribution(baird, [0, 1]).tolist() == [0] * 6 + [1]
    holes_and_goal = exact.on_policy_distribution(gym.make("FrozenLake-v1")) == 0
    assert np.flatnonzero(holes_and_goal).tolist() == [5, 7, 11, 12, 15]


def test_a_long_walk_is_solved():
    walk = gym.make("gym_features/RandomWalk-v0", size=10_000, jump=1)
    np.testing.assert_allclose(gf.optimal_values(walk), 1)
    np.testing.assert_allclose(gf.optimal_values(walk, 0.9)[:-500:-1], 0.9 ** np.arange(499))
    assert (gf.optimal_policy(walk) == 1).all()


def test_a_large_random_table_meets_bellmans_equation():
    rng = np.random.default_rng(0)
    table = np.full((10_000, 2, 2, 4), 0.5)
    table[..., 1] = targets = rng.integers(10_000, size=table.shape[:3])
    table[..., 2], table[..., 3] = rng.normal(size=targets.shape), 0
    values = gf.optimal_values(Tabled(table.tolist()), 0.9)
    backed_up = (table[..., 2] + 0.9 * values[targets]).mean(axis=2).max(axis=1)
    np.testing.assert_allclose(values, backed_up, atol=1e-9)
