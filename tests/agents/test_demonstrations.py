import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from imitation_cases import Counter, count_in_threes, counters, driving

import gym_features as gf
from gym_features.agents import (
    Demonstrations,
    QLearning,
    Sarsa,
    StateExpert,
    record_demonstrations,
)
from gym_features.agents.demonstrations import rollouts
from gym_features.coders.checked_layout import CheckedLayout

MODES = ["NextStep", "SameStep", "Disabled"]


def check_counts(shown):
    """Every episode counts up from 0, with the right labels, and ends where it led."""
    lengths, counts = shown.observations.T
    episodes = np.cumsum(shown.episode_starts) - 1
    assert np.array_equal(counts, np.concatenate([np.arange(n) for n in np.bincount(episodes)]))
    assert np.array_equal(shown.actions, counts % 3)
    assert np.array_equal(shown.rewards, shown.actions)
    assert np.array_equal(shown.last_observations[:, 1], np.bincount(episodes))
    assert np.array_equal(shown.last_observations[episodes, 0], lengths)
    assert np.array_equal(shown.terminated, np.equal(*shown.last_observations.T))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(st.integers(1, 6), min_size=1, max_size=4), st.sampled_from(MODES), st.integers(1, 30)
)
def test_every_autoreset_mode_records_exactly_what_is_asked(lengths, mode, amount):
    env = counters(lengths, autoreset_mode=mode)
    by_steps = record_demonstrations(env, steps=amount)
    check_counts(by_steps)
    assert len(by_steps) == amount
    by_episodes = record_demonstrations(env, episodes=amount)
    check_counts(by_episodes)
    # Dealt in turn: a member with short episodes gets no more of them than the others.
    assert by_episodes.last_observations[:, 0].tolist() == np.resize(lengths, amount).tolist()


class Predicts:
    def predict(self, observations):
        return observations[:, 1].astype(int) % 3


class PredictsInPlace:
    def predict(self, observations, deterministic=False):
        observations %= 3
        return observations[:, 1]


class AnswersInOneArray:
    answer = np.zeros((), int)

    def __call__(self, observation):
        self.answer[...] = count_in_threes(observation)
        return self.answer


class Remembers:
    def predict(self, observations, state=None, episode_start=None, deterministic=False):
        assert deterministic
        counts = np.where(episode_start, 0, 0 if state is None else state + 1)
        return counts % 3, counts


@pytest.mark.parametrize("mode", [None, *MODES])
@pytest.mark.parametrize(
    "expert",
    [
        None,
        count_in_threes,
        AnswersInOneArray(),
        Predicts(),
        PredictsInPlace(),
        Remembers(),
        Remembers().predict,
        StateExpert(lambda env: int(env.seen[1]) % 3),
        Counter().expert_action,
    ],
)
def test_each_kind_of_expert(expert, mode):
    env = Counter() if mode is None else counters([4, 5], autoreset_mode=mode)
    check_counts(record_demonstrations(env, expert, steps=23))


def test_members_in_other_processes_are_asked_by_name():
    env = gym.vector.AsyncVectorEnv([Counter, Counter], context="fork")
    try:
        check_counts(record_demonstrations(env, episodes=3))
        with pytest.raises(TypeError, match="other processes"):
            record_demonstrations(env, StateExpert(lambda env: 0), steps=1)
    finally:
        env.close()


def test_a_function_reads_each_member_of_a_batched_task():
    brakes = StateExpert(lambda env: int(env.state.crossed < env.state.crossing_steps))
    ours, scripted = (
        record_demonstrations(driving("CausalDriving", 3), expert, episodes=3, seed=0)
        for expert in (brakes, None)
    )
    assert ours.actions.any()
    assert np.array_equal(ours.actions, scripted.actions)


def test_the_autoreset_mode_is_the_vectors_own():
    env = counters([2, 3], autoreset_mode="SameStep")
    env.metadata["autoreset_mode"] = "NextStep"  # as Gymnasium 1.1 does on making a second vector
    check_counts(record_demonstrations(env, steps=20))


class Strict(Counter):
    """Allows one action in each state, and none in the last."""

    def reset(self, **options):
        return super().reset(**options)[0], self.info()

    def step(self, action):
        assert action == self.expert_action()
        return *super().step(action)[:4], self.info()

    def info(self):
        return {
            "action_mask": (np.arange(3) == self.expert_action()) & (self.seen[1] < self.length)
        }


@pytest.mark.parametrize("mode", MODES)
def test_each_member_keeps_its_own_mask_while_others_end(mode):
    class Obeys:
        def predict(self, observations, action_masks):
            assert action_masks.any(axis=1).all()
            return action_masks.argmax(axis=1)

    env = gym.vector.SyncVectorEnv([lambda: Strict(2), lambda: Strict(7)], autoreset_mode=mode)
    check_counts(record_demonstrations(env, Obeys(), steps=23))
    # The first member has its episode early, and must go on legally.
    check_counts(record_demonstrations(env, episodes=2))


def test_the_tasks_expert_is_refused_under_a_wrapper_that_changes_actions():
    with pytest.raises(ValueError, match="converts the action"):
        record_demonstrations(gym.wrappers.RescaleAction(driving("LaneKeeping"), -9, 9), steps=1)
    assert record_demonstrations(gym.wrappers.ClipAction(driving("LaneKeeping")), steps=1)


@pytest.mark.parametrize("number", [300, -1])
def test_an_observation_that_its_dtype_cannot_hold_is_refused(number):
    form = CheckedLayout(spaces.Box(0, 9, (2,), np.uint8), "observation")
    assert form.checked_one(np.array([0, 255])).tolist() == [[0, 255]]
    with pytest.raises(ValueError, match=f"holds {number} in column 1"):
        form.checked_one(np.array([0, number]))


def test_a_bad_row_is_found_far_into_a_long_array():
    rows = np.zeros((200_000, 3))
    rows[199_998, 2] = np.nan
    with pytest.raises(ValueError, match=r"Row 199998 .* column 2"):
        CheckedLayout(spaces.Box(0, 1, (3,)), "observation").checked(rows)


def test_an_agent_is_given_its_own_coding():
    raw = gym.make("MountainCar-v0")
    agent = Sarsa(gf.TileCoding(gym.make("MountainCar-v0")), seed=0)
    agent.weights[...] = np.random.default_rng(0).normal(size=agent.weights.shape)
    shown = record_demonstrations(raw, agent, steps=100, seed=0)
    assert len(set(shown.actions)) > 1
    assert np.array_equal(
        shown.actions, agent.q_values(agent.coder.encode(shown.observations)).argmax(1)
    )
    coded = record_demonstrations(agent.wrap(raw), agent, steps=100, seed=0)
    assert np.array_equal(coded.actions, shown.actions)
    with pytest.raises(ValueError, match="coded differently"):
        record_demonstrations(gf.TileCoding(raw, tilings=2), agent, steps=1)


def test_an_agent_is_given_the_action_masks():
    env = gym.make("Taxi-v4")
    shown = record_demonstrations(env, QLearning(env), steps=100, seed=0)
    steps = zip(shown.observations, shown.actions, strict=True)
    assert all(env.unwrapped.action_mask(state)[action] for state, action in steps)


@pytest.mark.parametrize("members", [None, 2])
def test_side_cameras_add_two_relabelled_episodes_for_each(members):
    env = driving("LaneKeeping", members)
    plain = record_demonstrations(env, episodes=2, seed=0)
    shown = record_demonstrations(env, episodes=2, seed=0, side_cameras=True)
    assert np.flatnonzero(shown.episode_starts).tolist() == list(range(0, 1800, 300))
    for view, shift in enumerate([0, 0.5, -0.5]):
        rows = slice(600 * view, 600 * (view + 1))
        assert shown.observations[rows] == pytest.approx(
            plain.observations + np.array([shift, shift / 5, 0]), abs=1e-6
        )
        assert shown.actions[rows] == pytest.approx(plain.actions - 1.1 * shift, abs=1e-6)


def test_sets_are_joined_with_their_episodes():
    both = record_demonstrations(Counter(4), episodes=2) + record_demonstrations(
        Counter(6), steps=6
    )
    check_counts(both)
    assert both.episode_returns.tolist() == [3, 3, 6]


@pytest.mark.parametrize(
    ("env", "expert", "options", "error", "message"),
    [
        (gym.make("CartPole-v1"), None, {}, ValueError, "no expert"),
        (Counter(), "expert.npz", {}, TypeError, "expert must be"),
        ("CartPole-v1", count_in_threes, {}, TypeError, "gym.make"),
        (
            Counter(),
            lambda seen: int(seen[1]),
            {},
            ValueError,
            "Row 3 of the actions from the expert",
        ),
        (Counter(), lambda seen: None, {}, ValueError, "gave no label"),
        (Counter(), lambda seen: (0, None, 1), {}, ValueError, "from the expert does not fit"),
        (Counter(), QLearning(gym.make("FrozenLake-v1")), {}, ValueError, "acts in Discrete.4."),
        (Counter(), None, {"episodes": 1}, ValueError, "either episodes= or steps="),
        (Counter(), None, {"side_cameras": True}, ValueError, "needs LaneKeeping"),
    ],
)
def test_mistakes_are_named(env, expert, options, error, message):
    with pytest.raises(error, match=message):
        record_demonstrations(env, expert, steps=9, **options)


def test_an_endless_episode_is_given_up(monkeypatch):
    monkeypatch.setattr(rollouts, "LONGEST_EPISODE", 50)
    with pytest.raises(ValueError, match="max_episode_steps"):
        record_demonstrations(Counter(1000), episodes=1)
    assert len(record_demonstrations(Counter(1000), steps=100)) == 100


def test_trajectories_need_whole_episodes():
    with pytest.raises(ValueError, match="last_observations"):
        Demonstrations([[1.0]], [0]).to_imitation()


LEAVES = st.sampled_from(
    [
        spaces.Box(-1, 1, ()),
        spaces.Box(-np.inf, np.inf, (2, 3), np.float64),
        spaces.Box(0, 255, (4,), np.uint8),
        spaces.Discrete(5, start=-2),
        spaces.MultiDiscrete([[2, 3], [4, 5]]),
        spaces.MultiBinary(3),
    ]
)


def nested(members):
    named = st.dictionaries(st.sampled_from("abc"), members, min_size=1).map(spaces.Dict)
    return named | st.lists(members, min_size=1, max_size=3).map(spaces.Tuple)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.recursive(LEAVES, nested, max_leaves=4))
def test_members_of_any_space_survive_being_rows(space):
    space.seed(0)
    member, form = space.sample(), CheckedLayout(space, "action")
    rows = form.checked_one(member)
    assert not form.is_batch(member)
    assert form.is_batch(form.batch(rows))
    assert np.array_equal(form.checked(form.batch(rows)), rows)
    assert form.member(rows[0]) in space
    assert np.array_equal(
        spaces.flatten(space, form.member(rows[0])), spaces.flatten(space, member)
    )


def stopping_at(count, error):
    asked = []

    def expert(observation):
        if len(asked) == count:
            raise error
        asked.append(observation)
        return count_in_threes(observation)

    return expert


@pytest.mark.parametrize("make", [Counter, lambda: counters([4, 9], autoreset_mode="SameStep")])
def test_a_recording_that_is_cut_short_keeps_its_steps(make):
    with pytest.warns(UserWarning, match="interrupted after 12 steps"):
        kept = [record_demonstrations(make(), stopping_at(12, KeyboardInterrupt), steps=99)]
    for error, partial in (OSError, True), (KeyboardInterrupt, False):
        with pytest.raises(error) as caught:
            record_demonstrations(make(), stopping_at(12, error), episodes=9, partial=partial)
        kept.append(caught.value.demonstrations)
    for shown in kept:
        assert len(shown) == 12
        check_counts(shown)


@pytest.mark.parametrize(
    "make",
    [
        lambda: gf.TileCoding(Counter()),
        lambda: gf.vector.TileCoding(counters([4, 5], autoreset_mode="SameStep")),
        lambda: gym.vector.SyncVectorEnv([lambda: gf.TileCoding(Counter())] * 2),
    ],
)
@pytest.mark.parametrize("expert", [count_in_threes, PredictsInPlace()])
def test_an_expert_sees_what_lies_beneath_the_coding(make, expert):
    shown, own = (record_demonstrations(make(), each, steps=23) for each in (expert, None))
    assert shown.observations.shape == (23, 8)
    assert shown.actions.tolist() == own.actions.tolist()


def test_an_action_beyond_the_bounds_is_clipped_as_the_environment_would():
    shown = record_demonstrations(
        gym.make("Pendulum-v1"), lambda seen: [-9 * seen[1]], steps=50, seed=0
    )
    assert shown.actions.ravel() == pytest.approx(np.clip(-9 * shown.observations[:, 1], -2, 2))
    assert np.abs(shown.actions).max() == 2
