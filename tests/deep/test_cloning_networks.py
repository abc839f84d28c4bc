"""Gradients against autograd, heads against known distributions, and the batches' bookkeeping."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from imitation_cases import Spaces
from scipy import stats

from gym_features.agents import BehaviorCloning
from gym_features.agents.deep.imitation import backprop, mask_search
from gym_features.agents.deep.imitation.supervised import Batches, Labelled, hold_out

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
    ("head", "action_space", "lstm"),
    [
        ("categorical", spaces.Discrete(3), 0),
        ("categorical", spaces.MultiDiscrete([2, 5, 3]), 0),
        ("categorical", SQUARE, 4),
        ("gaussian", SQUARE, 0),
        ("mixture", SQUARE, 0),
        ("autoregressive", spaces.MultiDiscrete([2, 5, 3]), 4),
    ],
)
@pytest.mark.parametrize("space", [SQUARE, MIXED])
def test_gradients_equal_those_of_a_plain_torch_network(space, head, action_space, lstm):
    env = Spaces(space, action_space)
    policy = BehaviorCloning(env, head=head, lstm=lstm, net_arch=[8, 7, 6], seed=0).policy
    rows, actions = sampled_rows(policy.observations, 12), sampled_rows(policy.actions, 12)
    data = Labelled(rows, actions, np.zeros(12, int), np.zeros(12, bool))
    backprop._as_one_row(policy)
    loss = next(Batches(policy, data, 12, 12).losses(np.random.default_rng(0)))

    flat = np.array([spaces.flatten(space, policy.observations.member(row)) for row in rows])
    # Our inputs have the numbers first.
    features = torch.tensor(
        flat[:, [3, 4, 0, 1, 2, *range(5, 11)]] if space is MIXED else flat
    ).float()
    for layer in policy.encoder.layers:
        features = (features @ layer.weight + layer.bias).relu()
    features = policy.lstm(features)[0] if lstm else features
    expected = policy.head.loss(features, torch.tensor(policy.targets(actions)), None)
    assert loss == pytest.approx(expected.item(), rel=1e-5)
    parameters = list(policy.parameters())
    for parameter, gradient in zip(
        parameters, torch.autograd.grad(expected, parameters), strict=True
    ):
        torch.testing.assert_close(parameter.grad, gradient, atol=1e-5, rtol=1e-4)


def test_the_optimizer_equals_torchs_adam_with_clipping():
    ours, theirs = torch.nn.Linear(3, 2), torch.nn.Linear(3, 2)
    theirs.load_state_dict(ours.state_dict())

    def losses(layer):
        for size in (1, 30, 2, 1, 9):
            loss = (layer(torch.full((3,), float(size))) - 1).square().sum()
            loss.backward()
            yield loss.item()

    last = backprop.minimize([ours], losses(ours), 5, 0.1)
    optimizer = torch.optim.Adam(theirs.parameters())
    for update, loss in enumerate(losses(theirs)):  # noqa: B007
        optimizer.param_groups[0]["lr"] = 0.1 * (1 - update / 5)
        torch.nn.utils.clip_grad_norm_(theirs.parameters(), 10)
        optimizer.step()
        optimizer.zero_grad()
    assert last == pytest.approx(loss, rel=1e-4)
    torch.testing.assert_close(ours.weight, theirs.weight)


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
        return sum(
            map(torch.numel, BehaviorCloning(env, head="autoregressive").policy.parameters())
        )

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
    # Each row's number stands in for its action, and sequences are cut every 4 steps.
    data = Labelled(rows, np.arange(18)[:, None], episodes, np.ones(18, bool))
    trained = np.full((18, 1), np.nan)
    for features, _, numbers in Batches(policy, data, 8, 4).validation():
        trained[numbers.astype(int).ravel()] = policy.head.act(features, None, None)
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
    agent = at_first_weights(Spaces(MIXED, LINE), input_masks=True, history=2, seed=0)
    agent.policy.mask[:] = [False, True, False, True, False]
    rows = np.array(
        [[1, 0.5, 0.5, 0, 0], [3, 0.5, -1, 0, 3], [1, 0, 0.5, 0, 0], [1, 0.5, 0.5, 1, 0]]
    )
    actions = agent.predict(agent.policy.observations.batch(rows), deterministic=True)[0].ravel()
    assert np.isclose(actions, actions[0]).tolist() == [True, True, False, False]


@pytest.mark.parametrize("seed", range(5))
def test_the_search_finds_two_culprits_among_twenty_inputs(seed):
    rng = np.random.default_rng(seed)

    def score(mask):
        # Either culprit alone does nearly all the harm, so dropping one at a time shows little.
        return (
            2 * mask[:3].sum() - 6 * mask[[7, 13]].any() - mask[[7, 13]].sum() + rng.normal(0, 0.3)
        )

    found = mask_search.search(score, 20, 32, rng)
    assert len(found.masks) <= 128
    assert {7, 13} <= set(found.dropped) <= set(range(3, 20))
