"""Dyna-Q, and what it shares with prioritized sweeping.

Nearly all tasks here are tables with four actions, so that they share compiled kernels.
"""

import copy
import tracemalloc

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from toys import Sampler, assert_same_run

import gym_features as gf
from gym_features.agents import DynaQ, EpsilonGreedy, PrioritizedSweeping, QLearning
from gym_features.storage import read_agent, write_agent

both = pytest.mark.parametrize("kind", [DynaQ, PrioritizedSweeping])


def maze(name="Dyna", **arguments):
    return gym.make(f"gym_features/{name}Maze-v0", **arguments)


def table_agent(kind, states=5, **settings):
    """An agent to be fed transitions by `update`."""
    env = Sampler(spaces.Discrete(states), spaces.Discrete(4))
    return kind(env, **{"seed": 0, **settings})


def test_with_no_planning_it_is_q_learning():
    dyna = DynaQ(maze(slip=0.1), planning_steps=0, bonus=0.1, seed=3).learn(20_000)
    assert_same_run(dyna, QLearning(maze(slip=0.1), seed=3).learn(20_000, compiled=False))
    assert dyna.planning_updates == 0


def test_one_direct_and_two_planned_updates_by_hand():
    agent = table_agent(DynaQ, learning_rate=0.5, planning_steps=2)
    agent.update(0, 1, 8.0, 1, terminated=True)
    assert agent.weights[0].tolist() == [0, 4 + 2 + 1, 0, 0]
    assert agent.planning_updates == 2


def test_every_pair_is_planned_with_equally_often():
    agent = table_agent(DynaQ, learning_rate=1e-6, planning_steps=0)
    for state, action in [(0, 0), (0, 1), (0, 2), (3, 1), *[(4, 0)] * 9]:
        agent.update(state, action, 1.0, 0, terminated=True)
    agent.weights = 0
    counts = -np.log1p(-agent.plan(100_000).weights) / 1e-6
    assert np.count_nonzero(counts) == 5
    np.testing.assert_allclose(counts[counts > 0], 20_000, rtol=0.025)


@both
@pytest.mark.parametrize(("model", "expected"), [(None, 0.3), ("last", 0.0)])
def test_a_pair_that_paid_three_times_in_ten(kind, model, expected):
    agent = table_agent(kind, learning_rate=1, model=model)
    for reward in [1] * 3 + [0] * 7:
        agent.update(0, 2, reward, 1, terminated=True)
    assert {0: {2: [(1, -1, pytest.approx(expected), True)]}} == agent.P
    assert agent.plan(10).weights[0, 2] == pytest.approx(expected)


def test_outcomes_are_sampled_by_their_counts():
    agent = table_agent(DynaQ, 8, learning_rate=1e-4, gamma=1, planning_steps=0)
    counts = [1, 7, 2, 5, 3, 2]
    for next_state in np.random.default_rng(0).permutation(np.repeat(range(1, 7), counts)):
        agent.update(0, 0, 0.0, next_state)
    for state, count in enumerate(counts, start=1):
        agent.weights = 0
        agent.weights[state] = 1
        assert agent.plan(200_000).weights[0, 0] == pytest.approx(count / 20, abs=0.015)


transitions = st.tuples(
    st.integers(0, 2), st.integers(0, 1), st.integers(-2, 2), st.integers(0, 11), st.booleans()
)


@given(st.lists(transitions, min_size=1, max_size=80))
def test_the_model_is_a_tally_of_what_happened(history):
    agent, seen = table_agent(DynaQ, 12), {}
    for state, action, reward, next_state, terminated in history:
        agent.update(state, action, reward, next_state, terminated)
        outcomes = seen.setdefault(state, {}).setdefault(action, {})
        outcomes.setdefault(-1 if terminated else next_state, []).append(reward)
    for state, row in seen.items():
        for action, outcomes in row.items():
            tries = sum(map(len, outcomes.values()))
            expected = [(len(r) / tries, to, np.mean(r), to < 0) for to, r in outcomes.items()]
            np.testing.assert_allclose(agent.P[state][action], expected, atol=1e-12)
    agent.model = "last"
    state, action, reward, next_state, terminated = history[-1]
    assert agent.P[state][action] == [(1, -1 if terminated else next_state, reward, terminated)]


@both
@pytest.mark.parametrize(("terminated", "target"), [(False, 10), (True, 1)])
def test_planning_looks_past_a_truncation_but_not_past_the_end(kind, terminated, target):
    agent = table_agent(kind, learning_rate=1, gamma=0.9)
    agent.weights[1] = 10
    agent.update(0, 0, 1.0, 1, terminated, truncated=True)
    assert agent.weights[0, 0] == target and agent.planning_updates > 0


@both
def test_planning_honours_masks_also_after_a_load(kind, tmp_path):
    agent = table_agent(kind, learning_rate=1, gamma=1)
    agent.weights[1] = [9, 1, 9, 0]
    agent.update(0, 0, 0.0, 1, action_masks=[0, 1, 0, 1])
    assert agent.weights[0, 0] == 1
    agent.weights[0, 0] = 0
    agent.save(tmp_path / "agent.npz")
    assert kind.load(tmp_path / "agent.npz").plan(5).weights[0, 0] == 1


class NoBumping(gym.Wrapper):
    """Masks the moves into a wall, and fails if one is tried."""

    def reset(self, **arguments):
        return self.masked(self.env.reset(**arguments))

    def step(self, action):
        assert self.legal[action]
        return self.masked(self.env.step(action))

    def masked(self, result):
        self.legal = np.int8(
            [to != result[0] for ((_, to, _, _),) in self.unwrapped.P[result[0]].values()]
        )
        return *result[:-1], {"action_mask": self.legal}


@both
def test_a_bonus_tempts_nobody_into_a_masked_action(kind):
    agent = kind(NoBumping(maze()), gamma=0.9, bonus=1e-3, seed=0).learn(3000)
    assert agent.num_episodes > 3
    assert agent.weights[18, 3] == 0 and (agent.weights[18, :3] > 0).all()


@both
def test_the_bonus_by_hand(kind):
    agent = table_agent(kind, learning_rate=1, gamma=0, bonus=0.5)
    agent.update(0, 0, 1.0, 1, terminated=True)
    for _ in range(9):
        agent.update(2, 0, 0.0, 1, terminated=True)
    never_tried = 0.5 * 10**0.5
    np.testing.assert_allclose(agent.plan(500).weights[0], [1 + 0.5 * 3, *[never_tried] * 3])
    assert list(agent.P[0]) == [0] and not agent.weights[1].any()
    agent.bonus = 0
    np.testing.assert_allclose(agent.plan(500).weights[0], [1, 0, 0, 0])


@both
def test_planning_without_the_bonus_gives_true_values_back(kind):
    env = maze("Shortcut")
    agent = kind(env, 1.0, 0.95, bonus=3e-3, seed=0).learn(20_000)
    assert agent.weights.max() > 1
    agent.bonus = 0
    assert agent.plan(10**6).weights[48].max() == pytest.approx(0.95**9)


def test_a_bonus_selects_the_last_outcome_unless_a_model_is_named():
    assert DynaQ(maze()).model == "counts"
    assert DynaQ(maze(), bonus=1e-3).model == "last"
    assert DynaQ(maze(), bonus=1e-3, model="counts").model == "counts"


@both
@pytest.mark.parametrize("settings", [{}, {"bonus": 1e-3}])
def test_both_paths_and_any_callbacks_give_one_result(kind, settings):
    def agent():
        return kind(maze("Blocking", slip=0.2, scale=2), seed=1, **settings)

    fast, slow = agent().learn(6000), agent().learn(6000, compiled=False)
    assert fast.compiled and not slow.compiled and np.isfinite(fast.weights).all()
    assert_same_run(fast, slow)
    assert_same_run(fast, agent().learn(6000, lambda agent: agent.P, callback_interval=1700))
    assert fast.P == slow.P


@both
def test_values_converge_to_the_exact_ones_where_moves_slip(kind):
    env = maze(layout=["S..", ".#.", "..G"], slip=0.4)
    decay = {"final_learning_rate": 0, "learning_rate_steps": 200_000} if kind is DynaQ else {}
    agent = kind(env, gamma=0.9, exploration=EpsilonGreedy(1), seed=0, **decay).learn(200_000)
    np.testing.assert_allclose(agent.weights, gf.optimal_values(env, 0.9, actions=True), atol=0.02)


@both
@pytest.mark.parametrize("settings", [{}, {"bonus": 1e-3, "model": "counts"}])
def test_a_loaded_agent_or_a_copy_carries_on_exactly(kind, settings, tmp_path):
    agent = kind(maze(slip=0.3, scale=2), planning_steps=2, seed=0, **settings).learn(15_000)
    agent.save(tmp_path / "agent.npz")
    loaded, twin = gf.load(tmp_path / "agent.npz", maze(slip=0.3, scale=2)), copy.deepcopy(agent)
    assert type(loaded) is kind and loaded.P == agent.P
    agent.learn(5000)
    for other in (loaded, twin):
        assert_same_run(other.learn(5000), agent)
        assert (other.P, other.planning_updates) == (agent.P, agent.planning_updates)


@both
def test_an_agent_that_has_seen_nothing_saves_and_plans(kind, tmp_path):
    kind(maze()).save(tmp_path / "agent.npz")
    loaded = kind.load(tmp_path / "agent.npz").plan(10)
    assert (loaded.P, loaded.planning_updates) == ({}, 0)


@both
def test_every_number_of_a_saved_model_is_checked(kind, tmp_path):
    path = tmp_path / "agent.npz"
    kind(maze(slip=0.3), seed=0).learn(500).save(path)
    header, arrays = read_agent(path)
    columns = [name for name in arrays if name.startswith(("pair_", "outcome_"))]
    assert len(columns) >= 10
    damages = [
        {"pair_state": arrays["pair_state"] * 0},
        {"pair_outcomes": arrays["pair_outcomes"] + 1},
    ]
    for name in columns:
        wild = (np.nan, np.inf) if arrays[name].dtype.kind == "f" else (10**6, -2, 0.5)
        damages += [{name: np.append(arrays[name][1:], value)} for value in wild]
        damages.append({name: arrays[name][1:]})
    for damage in damages:
        write_agent(path, header, arrays | damage)
        with pytest.raises(ValueError, match="damaged"):
            kind.load(path)


@pytest.mark.plain
def test_a_vector_environment_feeds_one_model():
    env = maze(layout=["S..", "#.G"])
    envs = gym.make_vec("gym_features/DynaMaze-v0", 100, layout=["S..", "#.G"])
    agent = DynaQ(envs, gamma=0.95, planning_steps=1, exploration=EpsilonGreedy(0.5), seed=0)
    exact = env.unwrapped.P
    assert sum(map(len, agent.learn(800).P.values())) == 4 * 4
    for state, row in agent.P.items():
        for action, outcomes in row.items():
            ((_, target, reward, ended),) = exact[state][action]
            assert outcomes == [(1, -1 if ended else target, reward, ended)]
    assert gf.evaluate(agent, env, episodes=1).lengths.tolist() == [3]


@both
def test_memory_follows_what_was_seen_not_the_states_squared(kind):
    env = maze(scale=40, slip=0.2)
    kind(env).learn(1)
    tracemalloc.start()
    agent = kind(env, seed=0).learn(5000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * agent.weights.nbytes


@both
def test_a_step_size_that_diverges_stops_with_an_error(kind):
    with pytest.raises(FloatingPointError, match="learning_rate"):
        kind(maze(), learning_rate=30, seed=0).learn(50_000)


@both
@pytest.mark.parametrize(
    "settings",
    [
        {"planning_steps": -1},
        {"planning_steps": 2.5},
        {"planning_steps": 10**9},
        {"bonus": -1},
        {"bonus": np.inf},
        {"model": "latest"},
        {"model": ""},
    ],
)
def test_a_bad_setting_is_named(kind, settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        kind(maze(), **settings)


@both
def test_overlapping_features_are_refused_with_the_line_to_type(kind):
    with pytest.raises(ValueError, match=r"gf\.StateAggregation\(env"):
        kind(gf.TileCoding(gym.make("gym_features/Pond-v0")))


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["dyna-q", "prioritized-sweeping"])
@pytest.mark.parametrize(("name", "length"), [("Dyna", 14), ("Blocking", 16), ("Shortcut", 10)])
def test_the_tuned_settings_find_the_final_shortest_path(agent, name, length):
    trained = gf.train(f"gym_features/{name}Maze-v0", agent)
    assert trained.model == ("counts" if name == "Dyna" else "last")
    assert gf.evaluate(trained, episodes=1).lengths.tolist() == [length]


@pytest.mark.slow
def test_an_aggregated_pond_is_solved():
    agent = gf.train("gym_features/Pond-v0", "dyna-q")
    assert agent.compiled and gf.evaluate(agent, episodes=2000).mean > 35
