"""Gradients against autograd, heads against known distributions, and the batches' bookkeeping."""

import copy

import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from imitation_cases import Spaces
from scipy import stats
from torch.nn.functional import cross_entropy

from gym_features.agents import BehaviorCloning
from gym_features.agents.imitation.batches import Batches
from gym_features.agents.imitation.labelled import Labelled, hold_out

LINE, SQUARE = spaces.Box(-1, 1, (1,)), spaces.Box(-1, 1, (2,))
MIXED = spaces.Tuple([spaces.Discrete(3, start=1), SQUARE, spaces.MultiDiscrete([2, 4])])


def at_first_weights(env, **settings):
    agent = BehaviorCloning(env, **settings)
    agent.training_loss = 0.0  # so that it predicts
    return agent


def sampled_rows(form, count):
    form.space.seed(0)
    return np.concatenate([form.checked_one(form.space.sample()) for _ in range(count)])


@pytest.mark.parametrize(
    ("head", "action_space", "lstm", "net_arch"),
    [
        ("categorical", spaces.Discrete(3), 0, []),
        ("categorical", spaces.MultiDiscrete([2, 5, 3]), 0, [8, 7, 6]),
        ("categorical", SQUARE, 4, [8]),
        ("gaussian", SQUARE, 0, [8, 7]),
        ("gaussian", SQUARE, 4, []),
        ("mixture", SQUARE, 0, [8, 7]),
        ("autoregressive", spaces.MultiDiscrete([2, 5, 3]), 4, [8, 7]),
    ],
)
@pytest.mark.parametrize("space", [SQUARE, MIXED])
def test_training_equals_that_of_a_plain_torch_network(space, head, action_space, lstm, net_arch):
    env, settings = Spaces(space, action_space), {"validation_fraction": 0, "standardize": False}
    # No error is above this `min_std`, so a Gaussian's deviation stays there.
    settings |= {"updates": 3, "learning_rate": 0.01, "min_std": 2, "seed": 0}
    agent = BehaviorCloning(env, head=head, lstm=lstm, net_arch=net_arch, **settings)
    policy, theirs = agent.policy, copy.copy(agent.policy)
    rows, actions = sampled_rows(policy.observations, 12), sampled_rows(policy.actions, 12)
    agent.fit(policy.observations.batch(rows), policy.actions.batch(actions), np.arange(12) == 0)

    flat = np.array([spaces.flatten(space, policy.observations.member(row)) for row in rows])
    # Our inputs have the numbers first.
    inputs = torch.tensor(flat[:, [3, 4, 0, 1, 2, *range(5, 11)]] if space is MIXED else flat)
    targets, top = torch.tensor(policy.targets(actions)), theirs.top
    layers = [[torch.from_numpy(a).requires_grad_() for a in layer] for layer in theirs.layers()]
    groups = [[part for layer in layers for part in layer]]
    if top:
        groups.append([*top.head.parameters(), *(top._lstm.parameters() if lstm else ())])
    optimizer = torch.optim.Adam([{"params": group} for group in groups])
    for update in range(3):
        outputs = inputs.float()
        for depth, (weight, bias) in enumerate(layers):
            outputs = outputs @ weight + bias
            outputs = outputs.relu() if depth < len(net_arch) else outputs
        outputs = top._lstm(outputs)[0] if lstm else outputs
        if head in ("mixture", "autoregressive"):
            loss = top.head(outputs, targets, None)
        else:
            loss = plain_loss(top.head.layer(outputs) if lstm else outputs, targets, action_space)
        optimizer.zero_grad()
        loss.backward()
        for group in optimizer.param_groups:
            group["lr"] = 0.01 * (1 - update / 3)
            torch.nn.utils.clip_grad_norm_(group["params"], 10)
        optimizer.step()
    assert agent.training_loss == pytest.approx(loss.item(), rel=1e-4)
    for name, array in policy.arrays().items():
        assert array == pytest.approx(theirs.arrays()[name], abs=2e-4), name


def plain_loss(outputs, targets, space):
    if targets.is_floating_point():
        return -torch.distributions.Normal(outputs, 2).log_prob(targets).sum(1).mean()
    logits = outputs.view(len(outputs), targets.shape[1], -1)
    sizes = getattr(space, "nvec", [logits.shape[2]] * logits.shape[1])
    losses = (cross_entropy(logits[:, d, :n], targets[:, d]) for d, n in enumerate(sizes))
    return sum(losses)


def fitted(action_space, actions, **settings):
    """An agent that has nothing to go on, and 2,000 of its actions."""
    blank = np.zeros((len(actions), 1))
    agent = BehaviorCloning(Spaces(LINE, action_space), seed=0, **{"updates": 400, **settings})
    return agent, agent.fit(blank, actions).predict(np.zeros((2000, 1)))[0]


def test_a_categorical_head_learns_the_frequencies_and_their_entropy():
    chances = [0.7, 0.2, 0.1]
    shown = np.random.default_rng(0).choice([-1, 0, 1], 20_000, p=chances)
    agent, drawn = fitted(spaces.Discrete(3, start=-1), shown)
    assert np.bincount(drawn + 1) / 2000 == pytest.approx(chances, abs=0.03)
    assert agent.validation_loss == pytest.approx(stats.entropy(chances), abs=0.03)
    assert agent.predict([0], deterministic=True)[0] == -1
    assert agent.predict([0], deterministic=True, action_masks=[0, 1, 1])[0] == 0
    assert set(agent.predict(np.zeros((99, 1)), action_masks=[0, 1, 1])[0]) == {0, 1}


@pytest.mark.parametrize("bound", [200, np.inf])
def test_a_gaussian_head_learns_the_mean_and_deviation(bound):
    shown = np.random.default_rng(0).normal(50, 30, (5000, 1))
    agent, drawn = fitted(spaces.Box(-bound, bound, (1,)), shown, learning_rate=0.03)
    assert (drawn.mean(), drawn.std()) == pytest.approx((50, 30), abs=2.5)
    assert agent.predict([0], deterministic=True)[0] == pytest.approx([50], abs=2)


@pytest.mark.parametrize(
    ("head", "least", "most"),
    [
        ("gaussian", 0, 0.3),
        ("categorical", 0.45, 0.55),
        ("mixture", 0.97, 1),
        ("autoregressive", 0.97, 1),
        ("latent", 0.8, 1),
    ],
)
def test_which_heads_keep_to_two_joint_modes(head, least, most):
    sides = np.random.default_rng(0).choice([-0.6, 0.6], (2000, 1))
    agent, drawn = fitted(SQUARE, sides * [1, -1], head=head)
    shares = [np.mean(np.abs(drawn - mode).max(1) < 0.35) for mode in ([0.6, -0.6], [-0.6, 0.6])]
    assert least <= sum(shares) <= most
    assert shares[0] == pytest.approx(shares[1], abs=0.15)
    greedy = np.abs(agent.predict([0], deterministic=True)[0])
    assert greedy == pytest.approx([0, 0] if head == "gaussian" else [0.6, 0.6], abs=0.08)


def test_an_autoregressive_head_learns_a_chain_of_unequal_choices():
    first = np.random.default_rng(0).integers(5, size=2000)
    space = spaces.MultiDiscrete([5, 2, 3])
    agent, drawn = fitted(space, np.c_[first, first % 2, first % 3], head="autoregressive")
    assert np.mean((drawn[:, 1:] == drawn[:, :1] % [2, 3]).all(1)) > 0.97
    assert agent.validation_loss == pytest.approx(np.log(5), abs=0.06)


def test_an_autoregressive_head_grows_linearly_with_the_dimensions():
    def weights(dimensions):
        env = Spaces(LINE, spaces.Box(-1, 1, (dimensions,)))
        arrays = BehaviorCloning(env, head="autoregressive").policy.arrays()
        return sum(array.size for array in arrays.values())

    assert weights(41) - weights(1) == 40 * (weights(2) - weights(1))


@pytest.mark.parametrize("memory", [{"history": 4}, {"lstm": 5}, {"history": 2, "lstm": True}])
def test_training_and_predict_remember_alike_and_forget_at_episode_starts(memory):
    agent = at_first_weights(Spaces(MIXED, LINE), seed=0, **memory)
    policy, episodes = agent.policy, np.repeat([0, 1, 2], [9, 7, 2])
    rows = sampled_rows(policy.observations, 18)
    state, predicted = None, []
    for row, start in zip(rows, np.diff(episodes, prepend=-1), strict=True):
        action, state = agent.predict(policy.observations.member(row), state, [start], True)
        predicted.append(action)
    every, trained = np.ones(18, bool), np.full((18, 1), np.nan)
    data = Labelled(rows, rows[:, :1], episodes, every, every)
    for numbers, outputs, _ in Batches(policy, data, 8, sequence_length=4).in_order(every):
        trained[numbers] = policy.head.act(outputs, None, None)
    assert np.array(predicted) == pytest.approx(trained, abs=1e-6)
    fresh = agent.predict(policy.observations.batch(rows), deterministic=True)[0]
    assert np.flatnonzero(np.abs(fresh - trained) < 1e-6).tolist() == [0, 9, 16]


def test_episode_start_clears_only_the_flagged_members():
    agent = at_first_weights(Spaces(LINE, LINE), history=3, lstm=4, seed=0)
    state = agent.predict(np.ones((2, 1)))[1]
    carried, fresh = (agent.predict([[0], [0]], s, deterministic=True)[0] for s in (state, None))
    mixed = agent.predict([[0], [0]], state, [False, True], deterministic=True)[0]
    assert mixed.tolist() == [carried[0].tolist(), fresh[1].tolist()] != fresh.tolist()
    with pytest.raises(ValueError, match="state does not fit"):
        agent.predict([0], state)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 30), min_size=1, max_size=20), st.floats(0, 0.9))
def test_validation_takes_its_share_and_splits_at_most_one_episode(lengths, fraction):
    episodes = np.repeat(np.arange(len(lengths)), lengths)
    held = hold_out(episodes, fraction, np.random.default_rng(0))
    assert held.sum() == int(fraction * len(episodes))
    assert len(set(episodes[held]) & set(episodes[~held])) <= 1


def test_a_hidden_input_has_no_effect():
    agent = at_first_weights(Spaces(MIXED, LINE), drop_inputs=[0, 2, -1], history=2, seed=0)
    rows = np.array(
        [[1, 0.5, 0.5, 0, 0], [3, 0.5, -1, 0, 3], [1, 0, 0.5, 0, 0], [1, 0.5, 0.5, 1, 0]]
    )
    actions = agent.predict(agent.policy.observations.batch(rows), deterministic=True)[0].ravel()
    assert np.isclose(actions, actions[0]).tolist() == [True, True, False, False]
