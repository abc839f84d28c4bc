"""ReplayQ's parts, against NumPy and numbers that can be worked out."""

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete
from hypothesis import given
from hypothesis import strategies as st

from gym_features.agents.replay.heads import Actions
from gym_features.agents.replay.inputs import center_and_spread
from gym_features.agents.replay.network import AVERAGE, LIVE, Adam, Shape, bound
from gym_features.jit import bind
from gym_features.jit.matrices import multiply


@given(st.integers(1, 5), st.integers(1, 70), st.integers(1, 4), st.integers(0, 99))
def test_products_are_numpys(rows, inner, columns, seed):
    rng = np.random.default_rng(seed)
    left = rng.normal(size=(4 * rows, inner)).astype(np.float32)
    right = rng.normal(size=(inner, 16 * columns)).astype(np.float32)
    product = np.zeros((4 * rows, 16 * columns), np.float32)
    bind(multiply, left, right, product, 4 * rows, False)()
    np.testing.assert_allclose(product, left @ right, atol=1e-4)


def naive_outputs(layers, inputs, plain):
    for depth, (weight, bias) in enumerate(layers[:-1]):
        sums = inputs @ weight + bias
        if depth == len(layers) - 2 and not plain:
            sums = sums / ((sums**2).mean(axis=1, keepdims=True) + 1e-6) ** 0.5
        inputs = sums * (sums > 0 if plain else (sums / 3 + 0.5).clip(0, 1))
    return inputs @ layers[-1][0] + layers[-1][1]


@pytest.mark.parametrize("plain", [False, True])
@pytest.mark.parametrize("active", [None, 3])
@pytest.mark.parametrize("hidden", [(), (7,), (32, 16), (20, 5, 33)])
def test_the_network_learns_as_a_naive_one_does_under_torchs_adam(hidden, active, plain):
    rng, count = np.random.default_rng(0), 9
    shape = Shape(40 if active else 5, active, hidden, 3, batch=10, plain=plain)
    weights, batch = shape.zeros(), shape.new_batch()
    ours = [part for layer in shape.layers(weights, LIVE) for part in layer]
    for part in ours:
        part[:] = rng.normal(0, 0.4, part.shape)
    padding, before = weights.parameters[LIVE] == 0, weights.parameters[LIVE].copy()
    theirs = [torch.tensor(part, dtype=torch.float64, requires_grad=True) for part in ours]
    optimizer = torch.optim.Adam(theirs, 0.01, (0.8, 0.95), 1e-3)
    network, average = shape.network(weights), np.zeros_like(before)
    forward, descend = bound(network, batch)
    # The same features are active each time, so that none misses an update.
    batch.rows[:] = rng.integers(20, size=batch.rows.shape)

    for _ in range(4):
        batch.values[:, : active or 5] = inputs = rng.normal(size=(len(batch.values), active or 5))
        if active:
            inputs = np.zeros((len(inputs), 40))
            np.add.at(inputs, (np.arange(len(inputs))[:, None], batch.rows), batch.values)
        layers = list(zip(theirs[::2], theirs[1::2], strict=True))
        outputs = naive_outputs(layers, torch.tensor(inputs[:count]), plain)
        forward(LIVE, count)
        np.testing.assert_allclose(network.outputs()[:count, :3], outputs.detach(), atol=1e-4)

        network.errors()[:count, :3] = errors = rng.normal(size=(count, 3))
        descend(Adam(0.01, 0.0, 0.25, (0.8, 0.95), 1e-3, 5.0))
        optimizer.zero_grad()
        outputs.backward(torch.tensor(errors))
        norm = torch.nn.utils.clip_grad_norm_(theirs, 5.0)
        optimizer.step()
        assert network.notes["norm"][0] == pytest.approx(norm.item(), rel=1e-4)
        average += 0.25 * (weights.parameters[LIVE] - average)

    for found, expected in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(found, expected.detach(), atol=2e-5)
    assert not weights.parameters[LIVE][padding].any()
    moved = weights.parameters[LIVE] != before
    np.testing.assert_allclose(weights.parameters[AVERAGE][moved], average[moved], atol=1e-6)


def test_a_sparse_feature_rests_while_it_is_not_active():
    shape = Shape(5, 2, (), 1)
    weights, batch = shape.zeros(), shape.new_batch()
    network = shape.network(weights)
    forward, descend = bound(network, batch)
    network.errors()[0, 0] = -1
    for feature in (0, 3):
        batch.rows[0], batch.values[0] = (feature, 0), (1, 0)
        forward(LIVE, 1)
        descend(Adam(0.5, betas=(0.0, 0.0)))
    ((weight, bias),) = shape.layers(weights, LIVE)
    assert (*weight[:, 0], *bias) == pytest.approx((0.5, 0, 0, 0.5, 0, 1))


SPACES = [
    Discrete(7, start=-2),
    MultiDiscrete([[2, 3], [9, 1]], start=[[0, 1], [-4, 5]]),
    MultiBinary(40),
    Box(-3, 9, (2,), np.int32),
]


@given(st.sampled_from(SPACES), st.integers(0, 999))
def test_a_finite_action_survives_as_a_number(space, seed):
    space.seed(seed)
    actions, action = Actions(space, 33), space.sample()
    back = actions.decode(actions.encode(action))
    assert space.contains(back[()])
    np.testing.assert_array_equal(back, action)


@given(st.integers(1, 38), st.integers(0, 999))
def test_a_continuous_action_goes_to_its_nearest_level(size, seed):
    space = Box(
        np.float32(-1e4), np.linspace(-1e3, 1e3, size, dtype=np.float32), (size,), seed=seed
    )
    actions, action = Actions(space, 33), space.sample()
    (levels,) = set(actions.heads.spans["count"].tolist())
    back = actions.decode(actions.encode(action))
    assert space.contains(back)
    np.testing.assert_array_equal(actions.decoder().action(actions.encode(action)), back)
    assert levels % 2 == 1
    assert levels == 33 or (levels + 2) ** size > 2**62 >= levels**size
    assert (abs(back - action) <= (space.high - space.low) / (levels - 1) / 1.99).all()
    assert actions.outputs <= 1 + 5 * size


@pytest.mark.parametrize(
    ("space", "cause"),
    [
        (Box(-np.inf, 1, (2,)), "no bounds"),
        (Box(0, 1, (100_000,)), "38 continuous|100,000"),
        (Box(0, 1, (39,)), "38 continuous"),
        (MultiBinary(63), "too many actions"),
        (Discrete(10**6), "65,536 in one"),
        (Dict(a=Discrete(2)), "ActionWrapper"),
    ],
)
def test_actions_that_it_cannot_take_are_refused(space, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        Actions(space, 33)


def test_a_spread_is_a_deviation_that_ignores_outliers_and_keeps_a_rare_flag():
    readings = np.random.default_rng(0).normal(5, 2, 20_000)
    readings[:20] = 1e30
    assert center_and_spread(readings) == pytest.approx((5, 2), rel=0.03)
    center, spread = center_and_spread(np.eye(1000)[7])
    assert (center, 0.5 < spread < 1) == (0, True)
    assert center_and_spread(np.full(9, 3.0)) == (3, 0)
