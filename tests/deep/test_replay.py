import pickle

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import chisquare
from stable_baselines3.common.buffers import NStepReplayBuffer

from gym_features.agents.deep.dqn.replay import PRIORITY_FLOOR, Replay
from gym_features.agents.deep.dqn.sum_tree import SumTree
from gym_features.jit.randomness import new_stream

quick = settings(max_examples=60, deadline=None, derandomize=True, database=None)
NUMBERS, ACTIONS = spaces.Box(-np.inf, np.inf, (1,)), spaces.Discrete(2)


def stream():
    return new_stream(np.random.SeedSequence(0))


def buffer_of(capacity, **options):
    buffer = Replay(capacity, NUMBERS, ACTIONS, device="cpu", **options)
    buffer.stream = stream()
    return buffer


def add(buffer, names, rewards=0.0, endings=None):
    """A transition in each environment, from observation `name` to `name + 0.5`."""
    observations = np.array(names, np.float32).reshape(-1, 1)
    endings = endings or [""] * len(observations)
    infos = [{"TimeLimit.truncated": ending == "time-out"} for ending in endings]
    dones = np.array([bool(ending) for ending in endings])
    buffer.add(observations, observations + 0.5, np.zeros(len(dones)), rewards, dones, infos)


def filled(capacity, count, **options):
    buffer = buffer_of(capacity, **options)
    for name in range(count):
        add(buffer, name)
    return buffer


@quick
@given(st.lists(st.sampled_from([0, 0, 1e-12, 0.3, 1, 1e9]), min_size=1, max_size=600).filter(any))
def test_the_tree_draws_each_leaf_as_often_as_its_share(masses):
    tree, masses = SumTree(len(masses)), np.array(masses, float)
    tree.assign(np.arange(len(masses)), masses)
    leaves, drawn = tree.draw(1000, stream())
    assert tree.total == pytest.approx(masses.sum())
    assert (drawn == masses[leaves]).all()
    assert (drawn > 0).all()
    # One draw from each thousandth of the mass can miss a share by one at either end.
    assert (
        np.abs(np.bincount(leaves, minlength=len(masses)) - 1000 * masses / masses.sum()).max() <= 2
    )


@pytest.mark.parametrize(("leaf", "mass"), [(-1, 1), (5, 1), (0, -1), (0, np.nan), (0, np.inf)])
def test_the_tree_refuses_a_bad_entry_and_keeps_its_masses(leaf, mass):
    tree = SumTree(5)
    with pytest.raises(ValueError, match="slots from 0 to 4"):
        tree.assign([1, leaf], [1, mass])
    assert not tree.masses.any()


@pytest.mark.parametrize("n_envs", [1, 3])
@pytest.mark.parametrize(("alpha", "beta"), [(0.6, 0.4), (1, 1), (0, 1)])
def test_frequencies_and_weights_follow_the_formulas(alpha, beta, n_envs):
    buffer = buffer_of(30, alpha=alpha, n_envs=n_envs)
    for names in np.arange(6).reshape(-1, n_envs):
        add(buffer, names)
    errors = np.array([0.1, -0.5, 1, 2, -4, 8])
    buffer.update_priorities(np.arange(6), errors)
    buffer.beta = beta
    chances = (abs(errors) + PRIORITY_FLOOR) ** alpha
    chances /= chances.sum()
    batches = [buffer.draw(5) for _ in range(2000)]
    names = np.concatenate([batch.observations[:, 0] for batch in batches]).astype(int)
    assert chisquare(np.bincount(names), chances * len(names)).pvalue > 0.01
    for batch in batches[:50]:
        expected = (6 * chances[batch.observations[:, 0].astype(int)]) ** -beta
        assert batch.weights == pytest.approx(expected / expected.max(), rel=1e-5)


def test_uniform_draws_reach_every_environment_evenly():
    buffer = buffer_of(30, n_envs=3)
    for names in np.arange(12).reshape(4, 3):
        add(buffer, names)
    names = buffer.draw(12_000).observations[:, 0].astype(int)
    assert len(np.bincount(names)) == 12
    assert chisquare(np.bincount(names)).pvalue > 0.01


def test_only_filled_slots_are_drawn_after_many_updates():
    buffer, random = filled(1000, 10, alpha=0.6), np.random.default_rng(0)
    for _ in range(1000):
        batch = buffer.draw(100)
        assert batch.slots.max() < 10
        assert ((batch.weights > 0) & (batch.weights <= 1)).all()
        buffer.update_priorities(batch.slots, 10.0 ** random.uniform(-12, 12, 100))
    with pytest.raises(ValueError, match="Slot 10 is empty"):
        buffer.update_priorities([10], [1.0])


def test_the_oldest_goes_first_and_the_newest_gets_the_highest_priority():
    buffer = filled(4, 4, alpha=1)
    buffer.update_priorities(np.arange(4), np.array([9.0, 1, 2, 3]))
    buffer.update_priorities([0], [5.0])
    add(buffer, 4)
    add(buffer, 5)
    assert set(buffer.draw(200).observations[:, 0]) == {2, 3, 4, 5}
    assert buffer.priorities.masses == pytest.approx([9, 9, 2, 3], abs=1e-5)


steps_of_two_environments = st.lists(
    st.tuples(*[st.sampled_from(["", "", "", "terminal", "time-out"])] * 2), min_size=1, max_size=25
)


@quick
@given(steps_of_two_environments, st.integers(1, 8), st.integers(1, 5), st.sampled_from([None, 1]))
def test_n_step_returns_match_a_naive_walk(endings, capacity, n_steps, alpha):
    buffer = buffer_of(2 * capacity, n_envs=2, n_steps=n_steps, gamma=0.9, alpha=alpha)
    rewards = np.random.default_rng(0).normal(size=(len(endings), 2))
    masks = np.random.default_rng(1).integers(2, size=(len(endings), 2, 2))
    for time, ending in enumerate(endings):
        add(buffer, [2 * time, 2 * time + 1], rewards[time], ending)
        buffer.mask_newest(masks[time])
    batch = buffer.draw(40)
    for row, name in enumerate(batch.observations[:, 0]):
        start, env = divmod(int(name), 2)
        assert start >= len(endings) - capacity
        times = range(start, min(start + n_steps, len(endings)))
        last = next((time for time in times if endings[time][env]), times[-1])
        expected = sum(
            0.9 ** (time - start) * rewards[time, env] for time in range(start, last + 1)
        )
        assert batch.returns[row] == pytest.approx(expected, abs=1e-5)
        assert batch.discounts[row] == pytest.approx(0.9 ** (last + 1 - start))
        assert batch.terminated[row] == (endings[last][env] == "terminal")
        assert batch.next_observations[row, 0] == 2 * last + env + 0.5
        assert (batch.next_masks[row] == masks[last, env]).all()


def test_samples_are_those_of_sb3s_n_step_buffer():
    samples = []
    for kind in (Replay, NStepReplayBuffer):
        buffer = kind(20, NUMBERS, ACTIONS, device="cpu", n_envs=2, n_steps=3, gamma=0.9)
        for time in range(17):
            endings = ["terminal" * (time % 5 == 0), "time-out" * (time % 4 == 1)]
            add(buffer, [time, -time], np.array([time, 1.0]), endings)
        np.random.seed(0)  # noqa: NPY002
        samples.append(buffer.sample(100))
    for ours, theirs in zip(*samples, strict=True):
        np.testing.assert_allclose(ours.numpy(), theirs.numpy(), rtol=1e-6)


def test_a_pickled_buffer_carries_on_alike():
    buffer = filled(8, 5, alpha=0.6, n_steps=2)
    copy = pickle.loads(pickle.dumps(buffer))
    for each in (buffer, copy):
        add(each, 5, 3.0)
        each.update_priorities([1], [7.0])
    for ours, theirs in zip(buffer.draw(50), copy.draw(50), strict=True):
        assert (ours == theirs).all()
    assert copy.priorities.total == buffer.priorities.total


@pytest.mark.parametrize("alpha", [None, 1])
def test_a_buffer_that_was_reset_forgets_everything(alpha):
    buffer = filled(8, 8, alpha=alpha)
    buffer.draw(1)
    buffer.reset()
    with pytest.raises(ValueError, match="nothing to draw"):
        buffer.draw(1)
    add(buffer, 42)
    assert (buffer.draw(20).observations == 42).all()


def test_a_huge_dense_buffer_says_what_it_will_take():
    with pytest.warns(UserWarning, match=r"4,096 dense features will take 8\.2 GB.*Indices"):
        Replay(1_000_000, spaces.MultiBinary(4096), ACTIONS, device="cpu")
